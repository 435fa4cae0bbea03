package consumer

import (
	"context"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer/internal/dispatch"
	"github.com/rocketmq/rocketmq/consumer/internal/fault"
)

// A Subscription says which topic to read, and which handler gets its messages. It needs a Topic, and either a Handler
// or a BatchHandler.
//
// A handler returns nil when it has finished its messages. An error, a panic or runtime.Goexit asks for a retry. A
// *Failure says how to retry, and a *BatchFailure gives each message of a batch its own result.
//
// Each call has its own context, which ends when the call returns. It ends earlier after HandlerTimeout, when an
// orderly lock is lost, and when the time to drain the queue is over. context.Cause tells which. The context has no
// deadline, so a send inside the handler uses its own SendTimeout.
//
// A handler may call every method of its consumer but Run. It must give Close and Unsubscribe its own context, or one
// that is derived from it. Otherwise they wait for the handler itself. A handler that has unsubscribed from its own
// topic must not subscribe to it again.
type Subscription struct {
	// Topic is the topic to read, and is required.
	Topic string
	// Filter chooses the messages. The default matches all.
	Filter rocketmq.Filter
	// Handler gets one message in each call.
	Handler func(context.Context, *rocketmq.Received) error
	// BatchHandler gets up to the consumer's BatchSize messages in each call.
	BatchHandler func(context.Context, []*rocketmq.Received) error

	// OrderKey keeps the order only among the messages that have the same key. Different keys then run in parallel. It
	// needs Orderly. By default, an orderly consumer keeps the order of the whole queue.
	//
	// All messages of one key must be in one queue, as those of a ShardingKey are. All messages with an empty key count
	// as one key.
	//
	// OrderKey is called when a message is fetched, from several goroutines. It must be quick, and must always give the
	// same key for a message. It must not call the consumer. A panic or runtime.Goexit in it goes to OnError, and is a
	// failed attempt at that message. Later messages can then pass that one.
	OrderKey func(*rocketmq.Received) string

	// Concurrency is the most calls at once for this topic, with its retries. By default, only the consumer's
	// Concurrency limits them.
	Concurrency int
	// Limiter sets the rate of this topic's messages. The default is no limit. The consumer waits for it once before
	// each attempt at a message. A batch begins when all its messages are allowed. That wait uses no worker, and is not
	// part of HandlerTimeout.
	Limiter Limiter
}

// ByShardingKey is an OrderKey that returns the message's ShardingKey.
func ByShardingKey(m *rocketmq.Received) string { return m.ShardingKey }

// A Limiter sets the rate of a topic's messages. A *rate.Limiter of golang.org/x/time/rate is one.
//
// Wait returns nil when one more message may be handled. It must return when its context ends, which happens when the
// subscription is replaced or removed, and at Close. An error, a panic or runtime.Goexit goes to OnError, and Wait is
// called again after a pause. The message waits meanwhile, and uses up no attempt.
//
// Wait may call the consumer's Stats, Health, Pause, Resume and Ping. Any other method needs a goroutine of its own.
type Limiter interface{ Wait(context.Context) error }

func (s Subscription) check(opts PushOptions) error {
	if (s.Handler == nil) == (s.BatchHandler == nil) {
		return fault.Invalid("a Subscription needs either Handler or BatchHandler")
	}
	if s.Concurrency < 0 {
		return fault.Invalid("the Subscription's Concurrency is negative")
	}
	if s.OrderKey != nil && !opts.Orderly {
		return fault.Invalid("the Subscription has an OrderKey, which needs PushOptions.Orderly")
	}
	return nil
}

// handler returns s as the dispatcher calls it.
func (s Subscription) handler(opts PushOptions) dispatch.Handler {
	h := dispatch.Handler{One: s.Handler, Many: s.BatchHandler, BatchSize: 1, OrderKey: s.OrderKey, Concurrency: s.Concurrency, Limiter: s.Limiter}
	if s.BatchHandler != nil {
		h.BatchSize = opts.BatchSize
		h.BatchWait = opts.BatchWait
	}
	return h
}

// An Interceptor wraps each handler call, or each result of Poll. It calls next, with ctx or with a context that is
// derived from it. What it returns counts as the handler's result. If the handler panics, next returns an error.
//
// On a Push or a Pop, it may call the same methods as a handler. On a Pull, it may call every method but Poll. But
// Commit and SendBack accept its messages only after it has returned.
type Interceptor func(ctx context.Context, d *Delivery, next func(context.Context) error) error

// A Delivery is the messages of one call, as an Interceptor sees them. The Interceptor must not change the slice.
type Delivery struct {
	// Group is the consumer's group.
	Group string
	// Messages are what the handler gets, or what Poll returns.
	Messages []*rocketmq.Received
}

func adaptInterceptors(interceptors []Interceptor) []dispatch.Interceptor {
	adapted := make([]dispatch.Interceptor, len(interceptors))
	for i, intercept := range interceptors {
		adapted[i] = func(ctx context.Context, d *dispatch.Delivery, next func(context.Context) error) error {
			return intercept(ctx, (*Delivery)(d), next)
		}
	}
	return adapted
}
