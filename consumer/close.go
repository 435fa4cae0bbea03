package consumer

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer/internal/task"
)

// lastTry is how long Close goes on after its context has ended, to commit the work that is finished.
const lastTry = time.Second

// A closer lets the first Close do the work, and the others wait for it.
type closer struct {
	once     sync.Once
	cutShort context.CancelFunc // ends the context of the first Close
	done     chan struct{}      // closed when the first Close has done its work
	// backgroundErr is the result of a first Close that went on in the background. It is set before done is closed.
	backgroundErr error
}

// close may be called from several goroutines. If the context of any of them ends, the first stops waiting too.
func (c *core) close(ctx context.Context) error {
	if c.isInOnRebalance(ctx) {
		c.closeInBackground()
		return nil
	}
	if first, isFirst := c.beginClose(ctx); isFirst {
		defer close(c.closer.done)
		defer c.closer.cutShort()
		return c.shutDown(first)
	}
	err := task.AwaitClosed(ctx, c.closer.done)
	if err != nil {
		c.closer.cutShort()
		<-c.closer.done
		return err
	}
	return c.closer.backgroundErr
}

// beginClose returns once every queue has begun to drain. The first caller gets the context with which it must call shutDown.
func (c *core) beginClose(ctx context.Context) (first context.Context, isFirst bool) {
	c.closer.once.Do(func() {
		first, c.closer.cutShort = context.WithCancel(ctx)
		c.env.Life.BeginClose()
		c.queues.GiveUpAll(ctx)
		c.pops.GiveUpAll()
		if c.group.IsRebalanceDue() {
			c.queues.MembersChanged() // that rebalance will not happen now
		}
	})
	return first, first != nil
}

// closeInBackground is for the user's code that Close would wait for. Its goroutine ends within DrainTimeout and
// lastTry, and any later Close waits for it.
func (c *core) closeInBackground() {
	ctx, cancel := context.WithTimeout(context.Background(), c.opts.DrainTimeout)
	first, isFirst := c.beginClose(ctx)
	if !isFirst {
		cancel()
		return
	}
	go func() {
		defer close(c.closer.done)
		defer cancel()
		c.closer.backgroundErr = c.shutDown(first)
	}()
}

func (c *core) shutDown(ctx context.Context) error {
	life := c.env.Life
	ctxErr := c.awaitDrained(ctx)
	goroutinesLimit := task.Forever
	if ctxErr != nil || ctx.Err() != nil { // with no queue, the last try is for leaving the group
		c.dispatcher.InterruptAll(rocketmq.ErrClosed)
		life.EndDraining()
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), lastTry)
		defer cancel()
		_ = c.awaitDrained(ctx)
		goroutinesLimit = cancelGrace // a handler may be stuck
	}
	life.End()
	c.dispatcher.Stop()

	leaveErr := c.env.Cluster.Close(ctx)
	c.group.LogLeaving()
	traceErr := c.tracer.Close(ctx)
	ctx, cancel := task.WithLimit(ctx, goroutinesLimit)
	defer cancel()
	goroutinesErr := task.AwaitClosed(ctx, life.Stopped())

	// Each of these is a context's error, so one is enough. It is returned bare if nothing else went wrong.
	ctxErr = cmp.Or(ctxErr, leaveErr, traceErr, goroutinesErr)
	failures := errors.Join(c.queues.CloseErr(), c.pops.CloseErr(), c.store.Close())
	if failures == nil {
		return ctxErr
	}
	return errors.Join(ctxErr, failures)
}

// awaitDrained waits until every queue is committed and unlocked, every popped message is settled, no offset is being
// written, and no handler runs for an operator.
func (c *core) awaitDrained(ctx context.Context) error {
	if err := c.queues.AwaitEmpty(ctx); err != nil {
		return err
	}
	if err := c.pops.AwaitEmpty(ctx); err != nil {
		return err
	}
	if err := c.loader.AwaitWrites(ctx); err != nil {
		return err
	}
	return c.operator.AwaitDirectCalls(ctx)
}
