package chaos

import (
	"context"
	"errors"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer"
)

const (
	// invisibleTime is short, so that faults outlast it, and the messages of a killed member come back soon.
	invisibleTime = 3 * time.Second
	// popBackoff stands in for the delay levels of the other groups, which POP does not use.
	popBackoff = time.Second
)

func (g group) popOptions() consumer.PopOptions {
	return consumer.PopOptions{
		Group: g.String(), Start: rocketmq.Earliest(), MaxAttempts: maxAttempts, DrainTimeout: closePatience,
		InvisibleTime: invisibleTime, Backoff: func(int) time.Duration { return popBackoff },
	}
}

// pop is push for the groups that pop.
func (r reader) pop(ctx context.Context) (err error) {
	opts := r.group.popOptions()
	if r.Bug == ackFailures {
		opts.Interceptors = []consumer.Interceptor{hideFailures}
	}
	c, err := consumer.NewPop(r.cfg, opts)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, closeSoon(c.Close)) }()
	for _, s := range append(r.otherSubscriptions(), r.plainSubscription()) {
		if err := c.Subscribe(ctx, s); err != nil {
			return err
		}
	}
	return c.Run(ctx)
}
