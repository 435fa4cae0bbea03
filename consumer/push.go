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

// Subscribe adds a topic, or replaces its filter, handler and limits. After Start it returns as Start does; if it then
// fails, a new topic is not added.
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

// Unsubscribe stops a topic's deliveries, and waits until its queues are drained, committed and unlocked.
// If ctx ends first, that goes on in the background.
//
// A handler may call it with its own context, or one derived from that. It then does not wait for that call, whose
// queue is finished once it has returned. With the context of OnRebalance, it waits for no queue.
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

// Start joins the group, and returns once the queues won so far have their offsets, so that no later message can be
// missed. ctx bounds only this. A topic that does not exist is reported, and read once it does.
//
// After an error the consumer reads nothing; call Start again, or Close.
func (c *Push) Start(ctx context.Context) error { return c.core.subs.start(ctx) }

// Run starts the consumer, waits for ctx to end or for Close, and closes it within DrainTimeout.
// It returns nil after a clean stop.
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

// Pause starts no new call for these queues, or for any if none is given. Membership, locks and commits go on.
// A queue stays paused if it moves away and comes back.
func (c *Push) Pause(queues ...rocketmq.Queue) { c.core.queues.SetPaused(true, queues) }

// Resume undoes Pause for these queues, or for all if none is given.
func (c *Push) Resume(queues ...rocketmq.Queue) { c.core.queues.SetPaused(false, queues) }

// Stats returns the consumer's counts and queues. It makes no request.
func (c *Push) Stats() Stats { return c.core.stats() }

// Ping checks that a name server answers, and that a broker does and accepts the credentials.
func (c *Push) Ping(ctx context.Context) error { return c.core.env.Cluster.Ping(ctx) }

// Close waits for running handlers, commits, unlocks and leaves the group. Messages that no handler has begun are
// left to their next owner. It may be repeated.
//
// With an OrderKey or Broadcast, a queue first goes on with the messages below its highest finished one, because the next
// start would repeat the finished ones. That takes at most DrainTimeout, and at most three quarters of the time
// that ctx has left. A failed message gets the attempts that are due
// within half of DrainTimeout, and within half of the time that ctx has left.
//
// If ctx ends first, Close cancels the handlers, makes one short try to commit what is finished, frees everything and
// returns the context's error. Without Orderly or Broadcast, that try includes sending back the unfinished messages
// that lie before finished ones, which uses up no attempt.
//
// A handler may call Close with its own context, or one derived from that. Close then waits for the other calls,
// commits what is finished, and returns. The handler's result counts as usual: the rest of Close follows when the
// handler returns, or after DrainTimeout. With the context of OnRebalance, Close only begins, and returns at once.
// In both cases Run, or a Close with another context, waits for the end. So a goroutine that a handler starts, and that
// must wait for the end, needs a context that does not come from the handler's.
func (c *Push) Close(ctx context.Context) error {
	if end, isOwn := c.pool.Excuse(ctx); isOwn {
		defer end()
		return c.closeFromHandler(ctx)
	}
	return c.core.close(ctx)
}
