package queue

import (
	"cmp"
	"context"
	"strings"
	"sync"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer/internal/buffer"
	"github.com/rocketmq/rocketmq/consumer/internal/dispatch"
	"github.com/rocketmq/rocketmq/consumer/internal/fault"
	"github.com/rocketmq/rocketmq/consumer/internal/filter"
	"github.com/rocketmq/rocketmq/consumer/internal/meter"
	"github.com/rocketmq/rocketmq/consumer/internal/offset"
	"github.com/rocketmq/rocketmq/consumer/internal/part"
	"github.com/rocketmq/rocketmq/internal/protocol"
)

// A Topic is the part of a Set that belongs to one subscription. It is a membership.Reader.
type Topic struct {
	set   *Set
	name  string
	mode  Mode
	start *offset.Start
	meter *meter.Topic

	// The Set's lock guards these.
	subscription buffer.Subscription
	share        map[rocketmq.Queue]bool
	queues       map[rocketmq.Queue]*queue // those that are being given up too
}

// AddTopic returns a Topic that has no queue yet. h is nil for the group's retry topic, each of whose messages goes to
// the handler of the topic that it was first sent to. An earlier Topic of that name must have been removed.
func (s *Set) AddTopic(name string, mode Mode, start *offset.Start, f *filter.Filter, h *dispatch.Handler) *Topic {
	t := &Topic{set: s, name: name, mode: mode, start: start, meter: s.opts.Meter.AddTopic(name), queues: map[rocketmq.Queue]*queue{}}
	t.Resubscribe(f, h)
	return t
}

// Meter counts the topic's traffic.
func (t *Topic) Meter() *meter.Topic { return t.meter }

// Resubscribe replaces the topic's filter and handler.
func (t *Topic) Resubscribe(f *filter.Filter, h *dispatch.Handler) {
	t.set.mu.Lock()
	defer t.set.mu.Unlock()
	t.subscription = buffer.Subscription{Filter: f, Handler: h, HandlerOf: t.set.handlers.forRetry}
	t.set.handlers.put(t.name, h)
	for _, q := range t.queues {
		q.buffer.Resubscribe(t.subscription)
	}
	t.set.opts.Dispatcher.Retire(t.name)
}

// Remove ends the topic's retries, limits and rates. Call it after Vacate.
func (t *Topic) Remove() {
	t.set.handlers.put(t.name, nil)
	t.set.opts.Dispatcher.Retire(t.name)
	t.set.opts.Meter.RemoveTopic(t.name)
}

// Assign gives up the queues that are not in share, and acquires those that are. It does not wait for either.
func (t *Topic) Assign(share []rocketmq.Queue) {
	s := t.set
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.env.Life.Closing() {
		return // Close gives up all queues, with a drain of its own
	}
	before := t.share
	t.share = part.SetOf(share)
	for id := range before {
		if t.share[id] {
			continue
		}
		delete(s.assigned, id)
		if q := t.queues[id]; q != nil {
			q.noteWanted(true)
			q.giveUp(t.mode.Drain.OnRebalance)
		}
	}
	for _, id := range share {
		s.assigned[id] = t
		if s.queues[id] == nil { // one that is still being given up is acquired again when that is over
			s.acquireLocked(t, id)
		}
	}
	s.changed.Notify()
}

// Vacate gives up all the topic's queues, and does not wait.
func (t *Topic) Vacate() {
	s := t.set
	s.mu.Lock()
	defer s.mu.Unlock()
	for id := range t.share {
		delete(s.assigned, id)
	}
	t.share = nil
	for _, q := range t.queues {
		q.giveUp(t.mode.Drain.OnUnsubscribe)
	}
	s.changed.Notify()
}

// AwaitVacated waits until each of the topic's queues has been committed and unlocked.
func (t *Topic) AwaitVacated(ctx context.Context) error {
	return t.set.changed.Await(ctx, func() bool {
		t.set.mu.Lock()
		defer t.set.mu.Unlock()
		return len(t.queues) == 0
	})
}

// AwaitReading waits until each queue of the topics' shares is being read, or is blocked by another member or by a
// broker that is down. It fails at once on an error that trying again cannot cure.
func (s *Set) AwaitReading(ctx context.Context, topics []*Topic) error {
	var lastErr error
	ctxErr := s.changed.Await(ctx, func() bool {
		var settled bool
		settled, lastErr = s.areReading(topics)
		return settled || fault.IsFinal(lastErr)
	})
	return fault.WhileRetrying(ctxErr, lastErr)
}

// areReading also returns the error of a queue that is not. It prefers a final error.
func (s *Set) areReading(topics []*Topic) (all bool, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	all = true
	for _, t := range topics {
		for id := range t.share {
			q := s.queues[id]
			if q == nil {
				return false, nil // the consumer is closing
			}
			switch state := q.snapshot(); {
			case state.givenUp:
				all = false // it is acquired again after its drain
			case fault.IsFinal(state.err):
				return false, state.err
			case state.phase != reading && !state.blocked:
				all = false
				err = cmp.Or(err, state.err)
			}
		}
	}
	return all, err
}

// AwaitDrained waits until no queue is being given up any more.
func (s *Set) AwaitDrained(ctx context.Context) error {
	return s.changed.Await(ctx, func() bool {
		return s.every(func(q state) bool { return !q.givenUp })
	})
}

// HandlerOf returns the handler of a subscribed topic, or nil.
func (s *Set) HandlerOf(topic string) *dispatch.Handler { return s.handlers.get(topic) }

// A handlerTable has each subscribed topic's handler, for the messages of retry queues.
// It has a lock of its own, because a buffer asks it with the dispatcher's lock held.
type handlerTable struct {
	mu      sync.Mutex
	byTopic map[string]*dispatch.Handler
	// first is the first topic that had a handler, and several says that another has had one since.
	first   string
	several bool
}

func (t *handlerTable) get(topic string) *dispatch.Handler {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.byTopic[topic]
}

// forRetry is get for the topic that a retry names. When a Java member sends back a message of another group's dead
// letters or retries, the retry names the topic that the other group read. If this consumer has never read anything but
// those, the retry is taken for one of theirs.
func (t *handlerTable) forRetry(topic string) *dispatch.Handler {
	t.mu.Lock()
	defer t.mu.Unlock()
	isSecondHand := protocol.IsRetryTopic(t.first) || strings.HasPrefix(t.first, protocol.DeadLetterPrefix)
	if isSecondHand && !t.several {
		return t.byTopic[t.first]
	}
	return t.byTopic[topic]
}

// put removes the topic if h is nil.
func (t *handlerTable) put(topic string, h *dispatch.Handler) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if h == nil {
		delete(t.byTopic, topic)
		return
	}
	t.first = cmp.Or(t.first, topic)
	t.several = t.several || topic != t.first
	if t.byTopic == nil {
		t.byTopic = map[string]*dispatch.Handler{}
	}
	t.byTopic[topic] = h
}
