package producer

import (
	"context"
	"fmt"
	"slices"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/cluster"
)

// chooseAccumulator sets the accumulator of m. A pinned message goes to the accumulator of its queue. Any other message
// goes to the accumulator of its topic and class, which picks a queue later.
func (p *Producer) chooseAccumulator(ctx context.Context, m *pending, msg *rocketmq.Message) error {
	if m.mode == ModeReply {
		m.accumulator = p.accumulators.findOrAdd(accumulatorID{kind: forReplies, queue: msg.Target})
		return nil
	}
	route, err := p.topicRoute(ctx, m, msg.Topic)
	if err != nil {
		return err
	}
	if route.IsStatic() {
		if err := checkForStaticTopic(msg, m.mode); err != nil {
			return err
		}
	}
	q, chosenBy, err := p.pinnedQueue(ctx, m, msg, route.Pinned)
	if err != nil {
		return err
	}
	if q == (rocketmq.Queue{}) {
		m.accumulator = p.accumulators.forUnpinned(msg.Topic, m)
		return nil
	}

	id := accumulatorID{kind: pinned, queue: q, topicUse: m.topicUse}
	a := p.accumulators.find(id)
	alreadyChecked := a != nil && a.checkedRoute.Load() == route && q.Topic == msg.Topic
	if alreadyChecked {
		m.accumulator = a
		return nil
	}
	if !slices.Contains(route.Pinned, q) { // the queue may be newer than the route
		route, err = p.refreshRoute(ctx, m, msg.Topic)
		if err != nil {
			return fmt.Errorf("producer: looking for %s %v: %w", chosenBy, q, err)
		}
		if !slices.Contains(route.Pinned, q) {
			return invalid(fmt.Sprintf("%s %v is not a writable queue of topic %q", chosenBy, q, msg.Topic))
		}
	}
	m.accumulator = p.accumulators.findOrAdd(id)
	m.accumulator.checkedRoute.Store(route)
	return nil
}

// topicRoute returns a route that has a queue to send to. For a new topic it waits until the deadline of m.
// m holds the topic from then on, until it is recycled.
func (p *Producer) topicRoute(ctx context.Context, m *pending, topic string) (*cluster.Route, error) {
	route, use := p.cluster.Hold(topic)
	for route == nil {
		if err := p.fetchRoute(ctx, m, topic); err != nil {
			return nil, err
		}
		route, use = p.cluster.Hold(topic)
	}
	m.topicUse = use
	if len(route.Pinned) == 0 {
		p.cluster.Stale(topic)
		return nil, cluster.NoWritableQueueError(topic)
	}
	return route, nil
}

// fetchRoute gets the route of a topic that has none, and waits until the deadline of m.
func (p *Producer) fetchRoute(ctx context.Context, m *pending, topic string) error {
	ctx, cancel := context.WithDeadline(ctx, m.deadline)
	defer cancel()
	_, err := p.cluster.SendRoute(ctx, topic, p.opts.NewTopicQueues)
	return err
}

// refreshRoute asks the name servers for the route now, and waits until the deadline of m.
func (p *Producer) refreshRoute(ctx context.Context, m *pending, topic string) (*cluster.Route, error) {
	ctx, cancel := context.WithDeadline(ctx, m.deadline)
	defer cancel()
	return p.cluster.Refresh(ctx, topic)
}

// pinnedQueue returns the queue that msg must go to, or the zero Queue if it may go to any of queues. chosenBy says who
// chose the queue, for the error if that queue does not exist.
func (p *Producer) pinnedQueue(ctx context.Context, m *pending, msg *rocketmq.Message, queues []rocketmq.Queue) (q rocketmq.Queue, chosenBy string, err error) {
	q = msg.Target
	chosenBy = "Target"
	if q == (rocketmq.Queue{}) {
		chosenBy = "the Selector's queue"
		q, err = p.runSelector(ctx, m, msg, queues)
		if err != nil {
			return q, chosenBy, err
		}
	}

	isChosen := q != rocketmq.Queue{}
	switch {
	case isChosen && q.Topic == "":
		q.Topic = msg.Topic
	case !isChosen && len(queues) == 1: // a topic with only one queue keeps the order of all its messages
		q = queues[0]
	}
	return q, chosenBy, nil
}

func (p *Producer) runSelector(ctx context.Context, m *pending, msg *rocketmq.Message, queues []rocketmq.Queue) (q rocketmq.Queue, err error) {
	if p.opts.Selector == nil {
		return HashJava(ctx, msg, queues)
	}
	// The user's function gets a copy. If it got msg, the compiler would put every caller's Message on the heap.
	msgCopy := *msg
	err = p.callBeforeSend(m, "Selector", func() (err error) {
		q, err = p.opts.Selector(ctx, &msgCopy, slices.Clip(queues))
		return err
	})
	return q, err
}
