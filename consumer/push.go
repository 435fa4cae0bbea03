package consumer

import (
	"context"
	"errors"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer/internal/dispatch"
	"github.com/rocketmq/rocketmq/consumer/internal/operator"
	"github.com/rocketmq/rocketmq/internal/protocol"
)

// A Push calls handlers with the messages of its subscriptions. It is safe for concurrent use.
type Push struct {
	core *core
	pool *dispatch.Pool
	mode *mode
}

// NewPush validates its arguments, and connects to nothing yet.
func NewPush(cfg rocketmq.Config, opts PushOptions) (*Push, error) {
	core, err := newCore(cfg, opts)
	if err != nil {
		return nil, err
	}
	c := &Push{core: core, pool: core.newPool(nil)}
	core.assemble(front{dispatcher: c.pool, consumeType: protocol.ConsumePush, callFor: c.callFor})
	c.mode = core.pushMode()
	core.modes = []*mode{c.mode}
	return c, nil
}

// newPool returns the workers of a Push or a Pop. watcher may be nil.
func (c *core) newPool(watcher dispatch.Watcher) *dispatch.Pool {
	return dispatch.NewPool(dispatch.PoolOptions{
		Life:          c.env.Life,
		Chain:         c.chain(),
		Concurrency:   c.opts.Concurrency,
		Timeout:       c.opts.HandlerTimeout,
		FailAtTimeout: retriesThroughBroker(c.opts),
		Log:           c.env.Cluster.LogLimited,
		Watcher:       watcher,
	})
}

// callFor lets an operator have a message handled.
func (c *Push) callFor(topic string) operator.Call {
	h := c.core.queues.HandlerOf(topic)
	if h == nil {
		return nil
	}
	return func(msg *rocketmq.Received) error { return c.pool.CallDirectly(h, msg) }
}

// Subscribe adds a topic. If the consumer has that topic already, it replaces the filter, the handler and the limits.
// On a running consumer, it returns once no later message of the topic can be missed. If it fails then, a new topic is
// not added.
func (c *Push) Subscribe(ctx context.Context, s Subscription) error {
	if err := s.check(c.core.opts); err != nil {
		return err
	}
	r, err := c.core.subs.newRequest(s.Topic, s.Filter, s.handler(c.core.opts))
	if err != nil {
		return err
	}
	return c.core.subs.subscribe(ctx, c.mode, r)
}

// Unsubscribe stops the deliveries of a topic. It waits until the running calls have ended, and the queues are
// committed and unlocked. If ctx ends first, that goes on in the background.
//
// A handler may call Unsubscribe with its own context, or one that is derived from it. Unsubscribe then does not wait
// for that handler, whose queue is given up when it returns. With the context of OnRebalance, it waits for no queue.
func (c *Push) Unsubscribe(ctx context.Context, topic string) error {
	reader, err := c.core.subs.unsubscribe(ctx, topic)
	if err != nil || c.core.isInOnRebalance(ctx) {
		return err
	}
	if end, isOwn := c.pool.Excuse(ctx); isOwn {
		defer end()
		return c.awaitVacatedFromHandler(ctx, c.core.env.NS.Strip(topic), reader)
	}
	// The retry queues stay, but the calls that they have begun on this topic's handler get their time too.
	draining, cancel := context.WithTimeout(ctx, c.core.opts.DrainTimeout)
	defer cancel()
	if c.pool.AwaitRetries(draining, c.core.env.NS.Strip(topic)) != nil && ctx.Err() != nil {
		return ctx.Err()
	}
	return reader.AwaitVacated(ctx)
}

// Start joins the group, and returns once its queues have offsets. It does not wait for a queue whose broker is down,
// or whose lock another member holds. No message that is sent after Start has returned can be missed. ctx limits only
// this call. If a topic does not exist, OnError is told, and the consumer reads it once it exists.
//
// After an error, the consumer reads nothing. Call Start again, or Close.
func (c *Push) Start(ctx context.Context) error { return c.core.subs.start(ctx) }

// Run starts the consumer, and runs until ctx ends or Close is called. When ctx ends, it closes the consumer, and gives
// the running handlers up to DrainTimeout. It returns nil after a clean stop.
func (c *Push) Run(ctx context.Context) error {
	wasOpen := !c.core.env.Life.Closing()
	err := c.Start(ctx)
	if wasOpen && errors.Is(err, rocketmq.ErrClosed) {
		err = nil // closed while starting, perhaps by the handler of the first message
	}
	if err == nil {
		select {
		case <-ctx.Done():
		case <-c.core.closer.done:
		}
	} else if errors.Is(err, context.Canceled) && ctx.Err() != nil {
		err = nil // stopped while starting
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), c.core.opts.DrainTimeout)
	defer cancel()
	if closeErr := c.Close(ctx); closeErr != nil {
		return errors.Join(err, closeErr)
	}
	return err
}

// Pause starts no new handler call for these queues, until Resume. The consumer stays in its group, keeps its locks,
// and goes on committing. A queue stays paused if it moves to another member and comes back.
//
// Warning: if you give no queue, Pause pauses all queues. So check that a list which you have computed is not empty.
func (c *Push) Pause(queues ...rocketmq.Queue) { c.core.queues.SetPaused(true, queues) }

// Resume undoes Pause for these queues. If you give no queue, it resumes all queues.
func (c *Push) Resume(queues ...rocketmq.Queue) { c.core.queues.SetPaused(false, queues) }

// Stats returns the consumer's counts and queues. It makes no request.
func (c *Push) Stats() Stats { return c.core.stats() }

// Ping checks that a name server answers, and that a broker answers and accepts the credentials. Use it at start-up,
// and use Health for a readiness probe.
func (c *Push) Ping(ctx context.Context) error { return c.core.env.Cluster.Ping(ctx) }

// Close waits for the running handlers, commits, unlocks the queues and leaves the group. Messages that no handler has
// begun are left for the next owner. You may call Close more than once.
//
// If ctx ends first, Close cancels the handlers, tries once more to commit, frees everything, and returns the context's
// error. Without Orderly or Broadcast, it first sends back the unfinished messages that lie before finished ones. That
// uses up no attempt.
//
// With an OrderKey or Broadcast, a queue first handles the unfinished messages that lie before its last finished one.
// Otherwise the finished ones would come again. That takes at most DrainTimeout, and at most three quarters of the time
// that ctx has left. A failed message is retried for half of DrainTimeout, or for half of the time that ctx has left,
// if that is shorter.
//
// A handler may call Close with its own context, or one that is derived from it. Close then waits for the other calls,
// commits what is finished, and returns. The consumer finishes closing when that handler returns, or after
// DrainTimeout. The handler's result counts as usual. With the context of OnRebalance, Close returns at once.
//
// In those two cases, wait for the end with Run, or with a Close that has another context. That context must not be
// derived from a handler's.
func (c *Push) Close(ctx context.Context) error {
	if end, isOwn := c.pool.Excuse(ctx); isOwn {
		defer end()
		return c.closeFromHandler(ctx)
	}
	return c.core.close(ctx)
}
