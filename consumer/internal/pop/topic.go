package pop

import (
	"context"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer/internal/dispatch"
	"github.com/rocketmq/rocketmq/consumer/internal/fault"
	"github.com/rocketmq/rocketmq/consumer/internal/filter"
	"github.com/rocketmq/rocketmq/consumer/internal/meter"
	"github.com/rocketmq/rocketmq/consumer/internal/offset"
)

// A Topic is the part of a Set that belongs to one subscription. It is a membership.Reader.
type Topic struct {
	set          *Set
	name         string
	start        *offset.Start
	meter        *meter.Topic
	subscription atomic.Pointer[subscription]

	// The Set's lock guards these.
	brokers   map[*broker]bool   // those that are being given up too
	wanted    map[string]*broker // the others, by name
	vacateErr error
}

type subscription struct {
	filter  *filter.Filter
	handler *dispatch.Handler
}

// AddTopic returns a Topic that has no broker yet.
func (s *Set) AddTopic(name string, start *offset.Start, m *meter.Topic, f *filter.Filter, h *dispatch.Handler) *Topic {
	t := &Topic{set: s, name: name, start: start, meter: m, brokers: map[*broker]bool{}, wanted: map[string]*broker{}}
	t.Resubscribe(f, h)
	return t
}

// Resubscribe replaces the topic's filter and handler.
func (t *Topic) Resubscribe(f *filter.Filter, h *dispatch.Handler) {
	t.subscription.Store(&subscription{filter: f, handler: h})
	t.set.opts.Demand.setHandler(h)
}

// Assign takes all the topic's readable queues. It pops from their brokers, and gives up any other. It does not wait.
func (t *Topic) Assign(queues []rocketmq.Queue) {
	s := t.set
	if route := s.env.Cluster.Cached(t.name); route != nil && route.IsStatic() {
		queues = route.PhysicalRead() // a queue that has moved leaves its older messages with the former broker
	}
	names := map[string]bool{}
	for _, q := range queues {
		names[s.env.Cluster.BrokerFor(q).Name] = true
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if s.env.Life.Closing() {
		return // Close gives up all brokers
	}
	for name, b := range t.wanted {
		if !names[name] {
			delete(t.wanted, name)
			b.giveUp() // its calls go on, because no other member waits for them
		}
	}
	for name := range names {
		if t.wanted[name] == nil {
			b := newBroker(t, name)
			t.wanted[name] = b
			t.brokers[b] = true
			s.brokers[b] = true
			s.env.Life.Go(b.run)
		}
	}
	s.members.start()
}

// Vacate gives up all the topic's brokers, and cancels their calls after DrainTimeout. It does not wait.
func (t *Topic) Vacate() {
	s := t.set
	s.mu.Lock()
	defer s.mu.Unlock()
	clear(t.wanted)
	for b := range t.brokers {
		if b.drainTimer == nil {
			b.isVacated.Store(true)
			b.drainTimer = time.AfterFunc(s.opts.DrainTimeout, b.endCalls)
			b.giveUp()
		}
	}
}

func (t *Topic) all() []*broker {
	t.set.mu.Lock()
	defer t.set.mu.Unlock()
	return slices.Collect(maps.Keys(t.brokers))
}

// AwaitVacated waits until each of the topic's messages has been acknowledged or given back. It returns an error if
// finished messages will come again.
func (t *Topic) AwaitVacated(ctx context.Context) error {
	if err := t.set.changed.Await(ctx, func() bool { return len(t.all()) == 0 }); err != nil {
		return err
	}
	t.set.mu.Lock()
	defer t.set.mu.Unlock()
	return t.vacateErr
}

// AwaitAllButRunning is AwaitVacated in the manner of Set.AwaitAllButRunning.
func (t *Topic) AwaitAllButRunning(ctx context.Context) error { return awaitOnlyRunning(ctx, t.all()) }

// AwaitPopping waits until each of the topic's brokers has the group's start, or has failed once. It returns an error
// that trying again cannot cure.
func (t *Topic) AwaitPopping(ctx context.Context) error {
	for _, b := range t.all() {
		hasTried := func() bool { return b.isGivenUp() || b.popper.prepared.Load() != nil }
		if err := b.changed.Await(ctx, hasTried); err != nil {
			return err
		}
		last := b.popper.prepared.Load()
		if !b.isGivenUp() && last.of == t.subscription.Load() && fault.IsFinal(last.err) {
			return last.err
		}
	}
	return nil
}
