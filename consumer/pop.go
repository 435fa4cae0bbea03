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

// PopOptions configure a Pop. Only Group is required, and all but InvisibleTime are as in PushOptions.
type PopOptions struct {
	// Group shares the messages among its members, which must all pop, and have the same subscriptions.
	Group    string
	Instance string
	Start    rocketmq.Position
	// Concurrency also sets how much the member takes: it pops only what its workers can begin soon.
	Concurrency      int
	BatchSize        int
	MaxAttempts      int
	MaxBufferedBytes int
	HandlerTimeout   time.Duration
	// DrainTimeout is how long running handlers get after Unsubscribe and when Run ends; 30 s by default.
	DrainTimeout time.Duration
	Backoff      func(attempt int) time.Duration
	OnDeadLetter func(*rocketmq.Received, error)
	Interceptors []Interceptor
	OnError      func(error)

	// InvisibleTime is how long the broker hides a popped message from the other members; 60 s by default, and from
	// 1 s to 24 h. It is renewed while the handler runs. So it does not limit a handler, but sets how soon the messages
	// of a member that has crashed come again.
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

// Subscribe adds a topic, or replaces its filter, handler and limits. After Start it returns as Start does; if it then
// fails, a new topic is not added. It refuses an OrderKey.
func (c *Pop) Subscribe(ctx context.Context, s Subscription) error {
	if s.OrderKey != nil {
		return fault.Invalid("the Subscription has an OrderKey, but POP keeps no order; use a Push with Orderly")
	}
	if protocol.IsRetryTopic(s.Topic) {
		return fault.Invalid("Topic %.200q is a retry topic, which cannot be popped", s.Topic)
	}
	return c.push.Subscribe(ctx, s)
}

// Unsubscribe stops a topic's deliveries, and releases the messages that no handler has begun. It waits until the running
// calls have returned, and returns an error if their messages could not be acknowledged. If ctx ends first, that goes on in
// the background.
//
// A handler may call it with its own context, or one derived from that. It then does not wait for that call.
func (c *Pop) Unsubscribe(ctx context.Context, topic string) error {
	return c.push.Unsubscribe(ctx, topic)
}

// Start joins the group, and returns once no later message can be missed. A broker that is down does not hold it up.
// ctx bounds only this. A topic that does not exist is reported, and read once it does. On RocketMQ 4.9, and through the
// proxy, the error matches rocketmq.ErrUnsupported.
//
// After an error the consumer reads nothing; call Start again, or Close.
func (c *Pop) Start(ctx context.Context) error { return c.push.Start(ctx) }

// Run starts the consumer, waits for ctx to end or for Close, and closes it within DrainTimeout.
// It returns nil after a clean stop.
func (c *Pop) Run(ctx context.Context) error { return c.push.Run(ctx) }

// Stats returns the consumer's counts, and what it holds from each broker. It makes no request.
func (c *Pop) Stats() Stats { return c.push.Stats() }

// Ping checks that a name server answers, and that a broker does and accepts the credentials.
func (c *Pop) Ping(ctx context.Context) error { return c.push.Ping(ctx) }

// Close releases the messages that no handler has begun, which uses up no attempt. It waits for running handlers,
// acknowledges their messages, and leaves the group. It may be repeated.
//
// If ctx ends first, Close cancels the handlers, makes one short try to release their messages, frees everything and
// returns the context's error. It also returns an error if a handled message could not be acknowledged.
//
// A handler may call Close with its own context, as on a Push; see [Push.Close].
func (c *Pop) Close(ctx context.Context) error { return c.push.Close(ctx) }
