package consumer

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/rocketmq/rocketmq"
)

var errNotStarted = errors.New("rocketmq: the consumer has not started")

// Health returns nil if the consumer has started, and can read each of its queues. It makes no request, so use it for a
// readiness probe.
//
// Otherwise the error wraps the cause. The consumer may be closed, or a topic may not exist. Or its pulls, locks,
// commits or rebalances are denied, or have failed for 5 s.
//
// A failing handler does not make the consumer unhealthy. It shows in QueueStats.Err. Nor is the consumer unhealthy
// while only the name servers are down.
func (c *Push) Health() error { return c.core.health() }

// Health returns nil if the consumer has started, and can read each of its queues. It makes no request, so use it for a
// readiness probe. [Push.Health] lists the errors.
func (c *Pull) Health() error { return c.core.health() }

// Health returns nil if the consumer has started, and can pop from each broker of its topics. It makes no request, so
// use it for a readiness probe. [Push.Health] lists the errors. Pops and acknowledgements that keep failing count too.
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
