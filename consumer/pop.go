package consumer

import (
	"cmp"
	"context"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer/internal/budget"
	"github.com/rocketmq/rocketmq/consumer/internal/fault"
	"github.com/rocketmq/rocketmq/consumer/internal/pop"
	"github.com/rocketmq/rocketmq/internal/protocol"
)

const (
	defaultInvisibleTime = time.Minute
	leastInvisibleTime   = time.Second
	mostInvisibleTime    = 24 * time.Hour
)

// PopOptions configure a Pop. Only Group is required.
type PopOptions struct {
	// Group is the name of the consumer group, and is required. Its members share the messages. They must all pop, and
	// have the same subscriptions.
	Group string
	// Instance is the part of the client id after "@". By default it is unique.
	Instance string
	// Start is where the group begins if it has no offset for the topic. The default is rocketmq.Latest.
	Start rocketmq.Position
	// Concurrency is the number of workers, and so the most handler calls at once. The default is 20. The member pops
	// only as many messages as its workers can begin soon.
	Concurrency int
	// BatchSize is the most messages in one call of a BatchHandler. The default is 32.
	BatchSize int
	// MaxAttempts is how many times a message is delivered before it becomes a dead letter. The default is 17.
	MaxAttempts int
	// MaxBufferedBytes limits the memory of the messages that are fetched and not yet finished. The default is 64 MiB.
	// A quarter of it is kept for the group's retry topic. A popped message needs twice its stored size.
	MaxBufferedBytes int
	// HandlerTimeout is how long one handler call may run. Then its context ends, and the call has failed. The default
	// is 15 minutes.
	HandlerTimeout time.Duration
	// DrainTimeout is how long running handlers may go on after Unsubscribe, and when Run ends. The default is 30 s. If
	// you call Close yourself, its context sets that limit instead.
	DrainTimeout time.Duration
	// Backoff returns the delay after a failed attempt. The first attempt is 1. By default the delays grow from 10 s to
	// 2 h. [PushOptions.Backoff] says how it is called.
	Backoff func(attempt int) time.Duration
	// OnDeadLetter is called for each dead letter of this consumer, after a broker has taken it. It gets the message as
	// it was received, with the number of its last attempt, and the error of that attempt. The default is no call.
	//
	// It may be called from several goroutines, and may call the same methods as OnError. It should return quickly,
	// because the message is finished only then. A panic or runtime.Goexit in it goes to OnError.
	OnDeadLetter func(*rocketmq.Received, error)
	// Interceptors wrap each handler call. The first is the outermost. The default is none.
	Interceptors []Interceptor
	// OnError gets each background fault as a *rocketmq.OpError. By default, those go to Config.Logger. It also gets a
	// handler's panic or timeout. Other errors of a handler are only logged.
	//
	// It may be called from several goroutines, and should return quickly. It may call Stats, Health and Ping. Call any
	// other method on a new goroutine, because that method may wait for OnError. A panic or runtime.Goexit in it is
	// logged.
	OnError func(error)

	// InvisibleTime is how long the broker hides a popped message from the other members. The default is 60 s, and it
	// may be from 1 s to 24 h.
	//
	// The consumer renews it while the handler runs, so it does not limit a handler. It sets how soon the messages of a
	// crashed member come again.
	InvisibleTime time.Duration
}

// A Pop calls handlers with the messages of its subscriptions, as a Push does, but owns none of their queues. The broker
// gives each message to whichever member asks. So a group can have more members than queues, and a member that hangs
// holds up only its own messages. There is no order. It needs RocketMQ 5.1.4 or later, without the proxy.
//
// It is safe for concurrent use.
type Pop struct {
	// push has a mode that pops the user's topics. It still pulls the group's retry topic, as Java's POP members do.
	// That holds the redriven dead letters, and the retries that POP itself cannot carry.
	push *Push
}

// NewPop validates its arguments, and connects to nothing yet.
func NewPop(cfg rocketmq.Config, opts PopOptions) (*Pop, error) {
	invisibleTime := cmp.Or(opts.InvisibleTime, defaultInvisibleTime)
	if invisibleTime < leastInvisibleTime || invisibleTime > mostInvisibleTime {
		return nil, fault.Invalid("InvisibleTime is %v, and must be from %v to %v", invisibleTime, leastInvisibleTime, mostInvisibleTime)
	}
	core, err := newCore(cfg, opts.asPush())
	if err != nil {
		return nil, err
	}
	retryBytes := max(core.opts.MaxBufferedBytes/4, 1)
	core.budget = budget.New(retryBytes)
	demand := pop.NewDemand(core.opts.Concurrency, max(core.opts.MaxBufferedBytes-retryBytes, 1))

	c := &Push{core: core, pool: core.newPool(demand)}
	core.assemble(front{dispatcher: c.pool, consumeType: protocol.ConsumePop, callFor: c.callFor, demand: demand, invisibleTime: invisibleTime})
	c.mode = core.pushMode()
	c.mode.pops = true
	core.modes = []*mode{c.mode}
	return &Pop{push: c}, nil
}

func (o PopOptions) asPush() PushOptions {
	return PushOptions{
		Group: o.Group, Instance: o.Instance, Start: o.Start, Concurrency: o.Concurrency, BatchSize: o.BatchSize,
		MaxAttempts: o.MaxAttempts, MaxBufferedBytes: o.MaxBufferedBytes, HandlerTimeout: o.HandlerTimeout,
		DrainTimeout: o.DrainTimeout, Backoff: o.Backoff, OnDeadLetter: o.OnDeadLetter, Interceptors: o.Interceptors,
		OnError: o.OnError,
	}
}

// Subscribe adds a topic. If the consumer has that topic already, it replaces the filter, the handler and the limits.
// On a running consumer, it returns once no later message of the topic can be missed. If it fails then, a new topic is
// not added. It refuses an OrderKey.
func (c *Pop) Subscribe(ctx context.Context, s Subscription) error {
	if s.OrderKey != nil {
		return fault.Invalid("the Subscription has an OrderKey, but POP keeps no order; use a Push with Orderly")
	}
	if protocol.IsRetryTopic(s.Topic) {
		return fault.Invalid("Topic %.200q is a retry topic, which cannot be popped", s.Topic)
	}
	return c.push.Subscribe(ctx, s)
}

// Unsubscribe stops a topic's deliveries, and releases the messages that no handler has begun. It waits until the
// running calls have returned, and returns an error if their messages could not be acknowledged. It also does if a
// broker may have forgotten a retry. If ctx ends first, that goes on in the background.
//
// A handler may call it with its own context, or one derived from that. It then does not wait for that call.
func (c *Pop) Unsubscribe(ctx context.Context, topic string) error {
	return c.push.Unsubscribe(ctx, topic)
}

// Start joins the group. No message that is sent after it has returned can be missed. It does not wait for a broker
// that is down. ctx limits only this call. If a topic does not exist, OnError is told, and the consumer reads it once
// it exists.
//
// On a broker older than 5.1.4, and through the proxy, the error matches rocketmq.ErrUnsupported. After an error, the
// consumer reads nothing. Call Start again, or Close.
func (c *Pop) Start(ctx context.Context) error { return c.push.Start(ctx) }

// Run starts the consumer, and runs until ctx ends or Close is called. When ctx ends, it closes the consumer, and gives
// the running handlers up to DrainTimeout. It returns nil after a clean stop.
func (c *Pop) Run(ctx context.Context) error { return c.push.Run(ctx) }

// Stats returns the consumer's counts, what it holds from each broker, and its queues of the group's retry topic. It
// makes no request.
func (c *Pop) Stats() Stats { return c.push.Stats() }

// Ping checks that a name server answers, and that a broker answers and accepts the credentials. Use it at start-up,
// and use Health for a readiness probe.
func (c *Pop) Ping(ctx context.Context) error { return c.push.Ping(ctx) }

// Close releases the messages that no handler has begun, which uses up no attempt. It waits for running handlers,
// acknowledges their messages, and leaves the group. It may be repeated.
//
// If ctx ends first, Close cancels the handlers, makes one short try to release their messages, frees everything and
// returns the context's error. It also returns an error if a handled message could not be acknowledged, or if a broker
// may have forgotten a retry.
//
// A handler may call Close with its own context. Close then does not wait for that handler; see [Push.Close].
func (c *Pop) Close(ctx context.Context) error { return c.push.Close(ctx) }
