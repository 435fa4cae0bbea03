package consumer

import (
	"context"
	"sync/atomic"
)

// Close and Unsubscribe wait for handlers and for OnRebalance. This file keeps them from waiting for the very call
// that they are made from, which they know by its context.

// closeFromHandler is Close for a handler whose call is excused. Its queue is finished once it has returned.
func (c *Push) closeFromHandler(ctx context.Context) error {
	c.core.closeInBackground()
	waiting, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(c.core.env.Life.Draining, cancel)()

	held, err := c.pool.AwaitOthers(waiting, "")
	if err == nil {
		err = c.core.queues.AwaitAllBut(waiting, held)
	}
	if err == nil {
		err = c.core.pops.AwaitAllButRunning(waiting)
	}
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		c.core.closer.cutShort()
		return ctx.Err()
	case c.core.queues.Empty() && c.core.pops.Empty():
		return nil // the call has timed out, so Close has not waited for it
	default:
		return context.DeadlineExceeded // of DrainTimeout, or of another Close
	}
}

// awaitVacatedFromHandler is the wait of Unsubscribe for a handler whose call is excused.
func (c *Push) awaitVacatedFromHandler(ctx context.Context, topic string, reader reader) error {
	draining, cancel := context.WithTimeout(ctx, c.core.opts.DrainTimeout)
	defer cancel()
	held, _ := c.pool.AwaitOthers(draining, topic) // after DrainTimeout, AwaitAllBut goes on with the wait
	return reader.AwaitAllBut(ctx, held)
}

// rebalanceKey is the key under which the context of OnRebalance holds an *atomic.Bool, which is true during that call.
type rebalanceKey struct{ of *core }

// markingContext returns OnRebalance with a context that isInOnRebalance knows.
func (c *core) markingContext(onRebalance func(context.Context, Change)) func(context.Context, Change) {
	if onRebalance == nil {
		return nil
	}
	return func(ctx context.Context, change Change) {
		running := new(atomic.Bool)
		running.Store(true)
		defer running.Store(false)
		onRebalance(context.WithValue(ctx, rebalanceKey{c}, running), change)
	}
}

// isInOnRebalance reports whether ctx comes from a call of OnRebalance that has not returned. No queue can finish until it has.
func (c *core) isInOnRebalance(ctx context.Context) bool {
	running, _ := ctx.Value(rebalanceKey{c}).(*atomic.Bool)
	return running != nil && running.Load()
}
