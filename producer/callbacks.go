package producer

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rocketmq/rocketmq/internal/backoff"
)

const (
	// maxBacklog is how many completions may wait for slow callbacks before SendAsync pushes back.
	maxBacklog = 16 << 10
	// If no callback returns for stallAfter, the running one may itself be the sender that is being held back, so
	// stallAllowance more are let in.
	stallAfter     = 20 * time.Millisecond
	stallAllowance = 16
)

// callbacks runs the completions of asynchronous sends one at a time, in order, on a goroutine that lasts while there
// are any. They hold no room and no lane, so that they may send.
type callbacks struct {
	run func(*pending)

	mu      sync.Mutex
	queue   []*pending
	running bool

	added, ran, allowance atomic.Int64
}

func (c *callbacks) add(sends []*pending) {
	c.added.Add(int64(len(sends)))
	c.mu.Lock()
	defer c.mu.Unlock()
	c.queue = append(c.queue, sends...)
	if !c.running {
		c.running = true
		go c.drain()
	}
}

func (c *callbacks) drain() {
	var batch []*pending
	for {
		c.mu.Lock()
		if len(c.queue) == 0 {
			c.running = false
			c.allowance.Store(0)
			c.mu.Unlock()
			return
		}
		batch, c.queue = c.queue, batch[:0]
		c.mu.Unlock()
		for i, s := range batch {
			batch[i] = nil
			// One more may be sent for each that starts, so that a callback which sends does not wait for itself.
			if ran := c.ran.Add(1); c.added.Load()-ran > maxBacklog {
				c.allowance.Add(1)
			}
			c.run(s)
		}
	}
}

// admit holds a sender back while the callbacks are far behind.
func (c *callbacks) admit(ctx context.Context, deadline time.Time) error {
	for {
		ran := c.ran.Load()
		if c.added.Load()-ran <= maxBacklog || c.allowance.Add(-1) >= 0 {
			return nil
		}
		c.allowance.Add(1)
		err := backoff.Sleep(ctx, stallAfter)
		if err == nil && time.Now().After(deadline) {
			err = context.DeadlineExceeded
		}
		if err != nil {
			return fmt.Errorf("producer: waiting for earlier callbacks to return: %w", err)
		}
		if c.ran.Load() == ran {
			c.allowance.Add(stallAllowance)
			return nil
		}
	}
}
