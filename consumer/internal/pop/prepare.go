package pop

import (
	"context"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/rocketmq/rocketmq/consumer/internal/filter"
)

// A preparation is the outcome of one try to prepare a broker for a subscription.
type preparation struct {
	of  *subscription
	err error
}

// prepare checks the master, and stores the group's start. It makes no request once that is done.
func (p *popper) prepare(ctx context.Context, subscribed *filter.Filter) error {
	name := p.broker.id.Broker
	addr, err := p.link.master(ctx)
	if err != nil {
		return err
	}
	version, err := versionOf(ctx, p.env, name, addr)
	if err != nil {
		p.env.Cluster.Observe(p.broker.id.Topic, err)
		return err
	}
	p.reader.hasSuspend.Store(version >= firstSuspendVersion)
	if err := subscribed.CheckWith(ctx, p.env, name, addr); err != nil {
		return err
	}
	if p.hasStart {
		return nil
	}
	if err := p.link.checkQueueType(ctx); err != nil {
		return err
	}
	err = p.storeStart(ctx)
	p.hasStart = err == nil
	return err
}

func (p *popper) storeStart(ctx context.Context) error {
	route, err := p.env.Cluster.Route(ctx, p.broker.id.Topic)
	if err != nil {
		return err
	}
	isLate := p.prepared.Load() != nil
	queues, ctx := errgroup.WithContext(ctx)
	queues.SetLimit(maxRequests)
	for _, q := range route.Read {
		if p.env.Cluster.BrokerFor(q).Name == p.broker.id.Broker {
			queues.Go(func() error { return p.broker.topic.start.Prepare(ctx, q, isLate) })
		}
	}
	if err := queues.Wait(); err != nil {
		return fmt.Errorf("store the group's start: %w", err)
	}
	return nil
}
