package consumer

import (
	"context"
	"errors"

	"github.com/rocketmq/rocketmq"
)

// A Push calls handlers with the messages of its subscriptions. It is safe for concurrent use.
type Push struct{ e *engine }

// NewPush validates its arguments, and connects to nothing yet.
func NewPush(cfg rocketmq.Config, opts PushOptions) (*Push, error) {
	e, err := newEngine(cfg, opts, false)
	if err != nil {
		return nil, err
	}
	e.dispatch = &pool{e: e, spell: 1}
	return &Push{e}, nil
}

// Subscribe adds a topic, or replaces its filter and handler. After Start it returns as Start does; if it then fails,
// a new topic is not added.
func (c *Push) Subscribe(ctx context.Context, s Subscription) error {
	if (s.Handler == nil) == (s.BatchHandler == nil) {
		return invalid("a Subscription needs either Handler or BatchHandler")
	}
	sub, err := c.e.newSubscription(s.Topic, s.Filter, handlers{s.Handler, s.BatchHandler})
	if err != nil {
		return err
	}
	return c.e.subscribe(ctx, false, sub)
}

// Unsubscribe stops a topic's deliveries, and waits until its queues are drained, committed and unlocked.
// If ctx ends first, that goes on in the background.
func (c *Push) Unsubscribe(ctx context.Context, topic string) error {
	return c.e.unsubscribe(ctx, topic)
}

// Start joins the group, and returns once the queues won so far have their offsets, so that no later message can be
// missed. ctx bounds only this. A topic that does not exist is reported, and read once it does.
//
// After an error the consumer reads nothing; call Start again, or Close.
func (c *Push) Start(ctx context.Context) error { return c.e.start(ctx) }

// Run starts the consumer, waits for ctx to end or for Close, and closes it within DrainTimeout.
// It returns nil after a clean stop.
func (c *Push) Run(ctx context.Context) error {
	err := c.Start(ctx)
	if err == nil {
		select {
		case <-ctx.Done():
		case <-c.e.closed:
		}
	} else if errors.Is(err, context.Canceled) && ctx.Err() != nil {
		err = nil // stopped while starting
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), c.e.opts.DrainTimeout)
	defer cancel()
	if closeErr := c.Close(ctx); closeErr != nil {
		return errors.Join(err, closeErr)
	}
	return err
}

// Pause starts no new call for these queues, or for any if none is given. Membership, locks and commits go on.
// A queue stays paused if it moves away and comes back.
func (c *Push) Pause(queues ...rocketmq.Queue) { c.e.setPaused(true, queues) }

// Resume undoes Pause for these queues, or for all if none is given.
func (c *Push) Resume(queues ...rocketmq.Queue) { c.e.setPaused(false, queues) }

// Stats returns the consumer's counts and queues. It makes no request.
func (c *Push) Stats() Stats { return c.e.stats() }

// Ping checks that a name server answers, and that a broker does and accepts the credentials.
func (c *Push) Ping(ctx context.Context) error { return c.e.cluster.Ping(ctx) }

// Close waits for running handlers, commits, unlocks and leaves the group. Messages that no handler has begun are
// left to their next owner. It may be repeated.
//
// If ctx ends first, Close cancels the handlers, makes one short try to commit what is finished, frees everything and
// returns the context's error.
func (c *Push) Close(ctx context.Context) error { return c.e.close(ctx) }
