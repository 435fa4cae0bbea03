package consumer

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/rocketmq/rocketmq"
)

var errNotStarted = errors.New("rocketmq: the consumer has not started")

// Health returns nil if the consumer has started, and each queue that it should read is being read or is idle.
// It makes no request, so it suits a readiness probe.
//
// Otherwise the error wraps the cause: the consumer is closed, a topic does not exist, or pulls, locks, commits or
// rebalances keep failing. That means for 5 s, or at once if they are denied. A failing handler shows only in
// QueueStats.Err. An outage of the name servers alone does not make a consumer unhealthy.
func (c *Push) Health() error { return c.core.health() }

// Health returns nil if the consumer has started, and each queue that it should read is being read or is idle.
// It makes no request. [Push.Health] lists the errors.
func (c *Pull) Health() error { return c.core.health() }

// Health returns nil if the consumer has started, and each broker that it should pop from is being read or is idle.
// It makes no request. [Push.Health] lists the errors. Here they also cover pops and acknowledgements that keep failing.
func (c *Pop) Health() error { return c.push.Health() }

func (c *core) health() error {
	switch {
	case c.env.Life.Closing():
		return rocketmq.ErrClosed
	case !c.subs.started.Load():
		return errNotStarted
	}
	if err := cmp.Or(c.group.Health(), c.pops.Health(), c.queues.Health()); err != nil {
		return fmt.Errorf("group %q is not being read: %w", c.opts.Group, err)
	}
	return nil
}
