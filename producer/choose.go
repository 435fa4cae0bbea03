package producer

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/safe"
)

// chooseLane pins s to a queue's lane, or puts it in the free lane of its topic and class.
func (p *Producer) chooseLane(ctx context.Context, s *pending, msg *rocketmq.Message) (*lane, error) {
	if s.mode == ModeReply {
		return p.lane(laneKey{kind: direct, queue: msg.Target}), nil
	}
	route := p.cluster.Cached(msg.Topic)
	if route == nil {
		ctx, cancel := context.WithDeadline(ctx, s.deadline)
		defer cancel()
		var err error
		if route, err = p.cluster.SendRoute(ctx, msg.Topic, p.opts.NewTopicQueues); err != nil {
			return nil, err
		}
	}
	if len(route.Pinned) == 0 {
		p.cluster.Stale(msg.Topic)
		return nil, errNoQueue(msg.Topic)
	}

	q, chooser := msg.Target, "Target"
	if q == (rocketmq.Queue{}) {
		chooser = "the Selector's queue"
		var err error
		if q, err = p.selectQueue(ctx, msg, route.Pinned); err != nil {
			return nil, err
		}
	}
	switch {
	case q == rocketmq.Queue{} && len(route.Pinned) > 1:
		return p.freeLane(msg.Topic, s.class), nil
	case q == rocketmq.Queue{}:
		q = route.Pinned[0]
	case q.Topic == "":
		q.Topic = msg.Topic
	}

	key := laneKey{kind: pinned, queue: q}
	if l := p.findLane(key); l != nil && l.listedIn.Load() == route && q.Topic == msg.Topic {
		return l, nil
	}
	if !slices.Contains(route.Pinned, q) { // it may be new
		ctx, cancel := context.WithDeadline(ctx, s.deadline)
		defer cancel()
		var err error
		if route, err = p.cluster.Refresh(ctx, msg.Topic); err != nil {
			return nil, fmt.Errorf("producer: looking for %s %v: %w", chooser, q, err)
		}
		if !slices.Contains(route.Pinned, q) {
			return nil, invalid(fmt.Sprintf("%s %v is not a writable queue of topic %q", chooser, q, msg.Topic))
		}
	}
	l := p.lane(key)
	l.listedIn.Store(route)
	return l, nil
}

// selectQueue gives the user's Selector a copy, so that a sender's Message need not be on the heap.
func (p *Producer) selectQueue(ctx context.Context, msg *rocketmq.Message, queues []rocketmq.Queue) (q rocketmq.Queue, err error) {
	if p.opts.Selector == nil {
		return HashJava(ctx, msg, queues)
	}
	own := *msg
	err = safe.Call("Selector", func() (err error) {
		q, err = p.opts.Selector(ctx, &own, slices.Clip(queues))
		return err
	})
	return q, err
}

func errNoQueue(topic string) error {
	return fmt.Errorf("producer: topic %q has no writable queue: its masters are down, or it lacks the write permission", topic)
}

func (p *Producer) freeLane(topic string, c class) *lane {
	l := p.lastFree.Load()
	if l == nil || l.queue.Topic != topic || l.class != c {
		l = p.lane(laneKey{kind: free, queue: rocketmq.Queue{Topic: topic}, class: c})
		p.lastFree.Store(l)
	}
	return l
}

func (p *Producer) findLane(key laneKey) *lane {
	p.mu.RLock()
	defer p.mu.RUnlock()
	return p.lanes[key]
}

func (p *Producer) lane(key laneKey) *lane {
	if l := p.findLane(key); l != nil {
		return l
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.lanes[key] == nil {
		l := &lane{laneKey: key, p: p, wireTopic: p.cluster.Namespace().Wrap(key.queue.Topic), turn: uint(rand.Uint32())}
		if key.kind == direct {
			l.wireTopic = key.queue.Topic // a reply topic is the broker's own
		}
		p.lanes[key] = l
	}
	return p.lanes[key]
}

// pick returns the next queue, in turn, to which l may start a request. l.mu is held.
func (l *lane) pick(allowance int) (rocketmq.Queue, bool) {
	switch l.kind {
	case pinned:
		return l.queue, len(l.active) == 0
	case direct:
		return l.queue, len(l.active) < maxSinglesPerBroker
	}
	return l.nextQueue(func(q rocketmq.Queue) bool {
		onBroker := 0
		for _, r := range l.active {
			if r.queue == q && !l.class.alone {
				return false // so that a queue's completions come in the order of its offsets
			}
			if r.queue.Broker == q.Broker {
				onBroker++
			}
		}
		if l.class.alone {
			return onBroker < maxSinglesPerBroker
		}
		return onBroker < allowance
	})
}

// nextQueue returns the next queue, in turn, that suits. It passes over barred brokers unless there is no other.
func (l *lane) nextQueue(suits func(rocketmq.Queue) bool) (rocketmq.Queue, bool) {
	route := l.p.cluster.Cached(l.queue.Topic)
	queues := route.Write
	if len(queues) == 0 { // try where the masters were, and fail with the reason
		queues = route.Pinned
	}
	if len(queues) == 0 {
		return l.queue, len(l.active) == 0
	}
	barred := l.p.health.barred()
	if !slices.ContainsFunc(queues, func(q rocketmq.Queue) bool { return !barred[q.Broker] }) {
		barred = nil
	}
	for i := range uint(len(queues)) {
		if q := queues[(l.turn+i)%uint(len(queues))]; !barred[q.Broker] && suits(q) {
			l.turn += i + 1
			l.p.health.picked(q.Broker)
			return q, true
		}
	}
	return rocketmq.Queue{}, false
}

// move points a free request that failed at another broker, and reports whether there is one that is not barred.
func (l *lane) move(r *request) bool {
	if l.kind != free {
		return false
	}
	l.mu.Lock()
	defer l.unlock()
	barred, from := l.p.health.barred(), r.queue.Broker
	q, ok := l.nextQueue(func(q rocketmq.Queue) bool { return q.Broker != from })
	if !ok {
		q, ok = l.nextQueue(func(rocketmq.Queue) bool { return true })
	}
	if ok {
		r.queue, l.blockedAt = q, 0
		l.dispatch()
	}
	return r.queue.Broker != from && !barred[r.queue.Broker]
}

// hasOtherBroker reports whether a failed request could be moved.
func (l *lane) hasOtherBroker() bool {
	if l.kind != free {
		return false
	}
	queues := l.p.cluster.Cached(l.queue.Topic).Write
	return len(queues) > 0 && queues[0].Broker != queues[len(queues)-1].Broker
}
