package consumer

import (
	"context"
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer/internal/dispatch"
	"github.com/rocketmq/rocketmq/consumer/internal/fault"
	"github.com/rocketmq/rocketmq/consumer/internal/filter"
	"github.com/rocketmq/rocketmq/consumer/internal/offset"
	"github.com/rocketmq/rocketmq/consumer/internal/part"
	"github.com/rocketmq/rocketmq/consumer/internal/pop"
	"github.com/rocketmq/rocketmq/internal/cluster"
)

// parallelChecks is how many topics one call checks at once. Each may have to wait for a broker that is silent.
const parallelChecks = 64

// A request is what the user asks of one topic.
type request struct {
	topic    string
	filter   *filter.Filter
	handler  *dispatch.Handler
	assigned []rocketmq.Queue // by Assign
}

// newRequest validates a topic and a filter. It fills in the handler's topic.
func (s *subscriptions) newRequest(name string, f rocketmq.Filter, h dispatch.Handler) (request, error) {
	if err := s.env.NS.CheckTopic("Topic", name); err != nil {
		return request{}, err
	}
	name = s.env.NS.Strip(name)
	if name == s.env.RetryTopic() {
		return request{}, fault.Invalid("Topic %q is the group's retry topic, which is read without a subscription", name)
	}
	compiled, err := filter.New(s.env.NS.Wrap(name), f)
	if err != nil {
		return request{}, err
	}
	h.Topic = name
	return request{topic: name, filter: compiled, handler: &h}, nil
}

// A topicCheck is the first step of Start or Subscribe for one topic.
type topicCheck struct {
	request
	start *offset.Start // nil if the topic is being read already
	mode  *mode
}

// checkAll returns the first failure, which ends the other checks.
func checkAll(ctx context.Context, env *part.Env, checks []topicCheck) error {
	all, ctx := errgroup.WithContext(ctx)
	all.SetLimit(parallelChecks)
	for _, c := range checks {
		all.Go(func() error { return c.run(ctx, env) })
	}
	return all.Wait()
}

func (c topicCheck) run(ctx context.Context, env *part.Env) error {
	route, err := env.Cluster.Route(ctx, c.topic)
	if errors.Is(err, rocketmq.ErrTopicNotFound) {
		// Watching the topic reports that, and all its queues will be read from their first message.
		return c.checkSupport(ctx, env, nil)
	}
	if err != nil {
		return err
	}
	if err := c.checkSupport(ctx, env, route); err != nil {
		return err
	}
	for _, q := range c.assigned {
		if !slices.Contains(route.Read, q) {
			return fault.Invalid("queue %.200q is not a readable queue of its topic", q)
		}
	}
	for _, b := range route.Brokers {
		// A broker that cannot be reached now is asked before its first pull.
		if err := c.filter.CheckWith(ctx, env, b.Name, b.Master); fault.IsFinal(err) {
			return err
		}
	}
	if c.start == nil {
		return nil
	}
	return c.start.Decide(ctx, route.Read)
}

// checkSupport takes a nil route for a topic that does not exist.
func (c topicCheck) checkSupport(ctx context.Context, env *part.Env, route *cluster.Route) error {
	if !c.mode.pops {
		return nil
	}
	return pop.CheckSupport(ctx, env, route)
}
