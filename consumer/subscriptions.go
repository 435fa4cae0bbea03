package consumer

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer/internal/fault"
	"github.com/rocketmq/rocketmq/consumer/internal/filter"
	"github.com/rocketmq/rocketmq/consumer/internal/membership"
	"github.com/rocketmq/rocketmq/consumer/internal/offset"
	"github.com/rocketmq/rocketmq/consumer/internal/part"
)

// subscriptions carries out Start, Subscribe, Assign and Unsubscribe. Each takes three steps:
//
//  1. Check the topics with the brokers, and decide where a new group starts.
//  2. Give the topics to the queues and to the group.
//  3. Send a heartbeat, and wait until the queues have followed.
//
// Only one call at a time is in the second step, which makes no request. So a call that waits for a silent broker holds
// up no other. The exception is Start, which runs alone until its heartbeat is accepted.
type subscriptions struct {
	env     *part.Env
	group   *membership.Group
	readers readers
	loader  *offset.Loader
	launch  func() error

	mode    atomic.Pointer[mode] // of the current topics; nil before the first change
	started atomic.Bool          // a Start has succeeded

	// changeLock guards the fields below. It is a channel, because Start holds it during requests, so a context must be
	// able to end the wait for it.
	changeLock chan struct{}
	topics     map[string]*topic // the user's
	retryTopic reader            // nil unless it is read
}

// A topic is one that is subscribed to. Subscribing again replaces only its request.
type topic struct {
	request
	start  *offset.Start
	reader reader
}

func newSubscriptions(env *part.Env, group *membership.Group, r readers, loader *offset.Loader, launch func() error) *subscriptions {
	return &subscriptions{
		env: env, group: group, readers: r, loader: loader, launch: launch,
		changeLock: make(chan struct{}, 1), topics: map[string]*topic{},
	}
}

// withLock runs f while nothing else changes the subscriptions. Close ends f's context.
func (s *subscriptions) withLock(ctx context.Context, f func(context.Context) error) error {
	return s.whileOpen(ctx, func(ctx context.Context) error {
		if err := ctx.Err(); err != nil {
			return err
		}
		select {
		case s.changeLock <- struct{}{}:
			defer func() { <-s.changeLock }()
			return f(ctx)
		case <-ctx.Done():
			return ctx.Err()
		}
	})
}

// whileOpen runs f with a context that Close ends. If Close has begun by then, the result is ErrClosed.
func (s *subscriptions) whileOpen(ctx context.Context, f func(context.Context) error) error {
	if s.env.Life.Closing() {
		return rocketmq.ErrClosed
	}
	ctx, cancel := s.env.Life.WhileOpen(ctx)
	defer cancel()
	err := f(ctx)
	if s.env.Life.Closing() {
		return rocketmq.ErrClosed
	}
	return err
}

// undo runs f with the lock, even though ctx may have ended.
func (s *subscriptions) undo(ctx context.Context, f func()) {
	_ = s.withLock(context.WithoutCancel(ctx), func(context.Context) error {
		f()
		return nil
	})
}

func (s *subscriptions) start(ctx context.Context) error {
	var (
		wasActive bool
		change    change
	)
	err := s.withLock(ctx, func(ctx context.Context) error {
		wasActive = s.group.Active()
		change = s.changeOfLocked(s.sortedLocked())
		if wasActive {
			return nil
		}
		return s.activateLocked(ctx)
	})
	if err != nil {
		return err
	}
	err = s.await(ctx, change)
	if err != nil && !wasActive {
		s.undo(ctx, func() {
			s.group.SetActive(false)
			s.started.Store(false)
		})
	}
	if err == nil {
		s.started.Store(true)
	}
	return err
}

func (s *subscriptions) activateLocked(ctx context.Context) error {
	if err := s.launch(); err != nil {
		return err
	}
	var checks []topicCheck
	for _, t := range s.sortedLocked() {
		checks = append(checks, topicCheck{t.request, t.start, s.mode.Load()})
	}
	if err := checkAll(ctx, s.env, checks); err != nil {
		return err
	}
	s.group.SetActive(true)
	err := s.group.Join(ctx)
	if err != nil {
		s.group.SetActive(false)
	}
	return err
}

// subscribe adds topics, or replaces their requests. In a mode where the user assigns, they replace all others.
// If it fails, the topics that it added are removed again.
func (s *subscriptions) subscribe(ctx context.Context, m *mode, requests ...request) error {
	u, err := s.checkAndPut(ctx, m, requests)
	if err != nil || !u.active {
		return err
	}
	err = s.whileOpen(ctx, func(ctx context.Context) error { return s.group.Announce(ctx, u.toAnnounce) })
	if err == nil {
		err = s.await(ctx, u.toAwait)
	}
	if err != nil && len(u.added) > 0 {
		s.undo(ctx, func() {
			stillThere := slices.DeleteFunc(u.added, func(t *topic) bool { return s.topics[t.topic] != t })
			s.updateGroupLocked(nil, stillThere)
		})
	}
	return err
}

// An update is what the second step of subscribe has done.
type update struct {
	active     bool // if it is false, Start takes the other steps
	added      []*topic
	toAnnounce membership.Change
	toAwait    change
}

// checkAndPut takes the first two steps. Other calls go on during the first. So it looks again afterwards, and repeats
// the check of a topic that has been removed meanwhile.
func (s *subscriptions) checkAndPut(ctx context.Context, m *mode, requests []request) (u update, err error) {
	starts := map[string]*offset.Start{} // of the topics that were found to be new
	for checked := false; ; checked = true {
		var due []topicCheck
		err = s.withLock(ctx, func(context.Context) error {
			if len(s.topics) > 0 && s.mode.Load() != m {
				return fault.Invalid("Subscribe and Assign cannot be used together")
			}
			active := s.group.Active()
			for _, r := range requests {
				needsStart := s.topics[r.topic] == nil && starts[r.topic] == nil
				if needsStart {
					starts[r.topic] = s.loader.NewStart(r.topic, m.start, m.startRule)
				}
				if active && (needsStart || !checked) {
					due = append(due, topicCheck{r, starts[r.topic], m})
				}
			}
			if len(due) == 0 {
				u = s.putAllLocked(m, requests, starts)
			}
			return nil
		})
		if err != nil || len(due) == 0 {
			return u, err
		}
		err = s.whileOpen(ctx, func(ctx context.Context) error { return checkAll(ctx, s.env, due) })
		if err != nil {
			return u, err
		}
	}
}

func (s *subscriptions) putAllLocked(m *mode, requests []request, starts map[string]*offset.Start) update {
	s.mode.Store(m)
	u := update{active: s.group.Active()}
	var put []*topic
	for _, r := range requests {
		isNew := s.topics[r.topic] == nil
		t := s.putLocked(r, starts[r.topic])
		put = append(put, t)
		if isNew {
			u.added = append(u.added, t)
		}
	}
	var replaced []*topic
	if m.userAssigns() {
		kept := part.SetOf(put)
		replaced = slices.DeleteFunc(s.sortedLocked(), func(t *topic) bool { return kept[t] })
	}
	u.toAnnounce = s.updateGroupLocked(put, replaced)
	u.toAwait = s.changeOfLocked(put)
	return u
}

// unsubscribe removes a topic, and returns its reader, which is still draining.
func (s *subscriptions) unsubscribe(ctx context.Context, name string) (reader reader, err error) {
	var (
		active  bool
		removal membership.Change
	)
	err = s.withLock(ctx, func(context.Context) error {
		t := s.topics[s.env.NS.Strip(name)]
		if t == nil {
			return fault.Invalid("topic %.200q is not subscribed to", name)
		}
		reader = t.reader
		active = s.group.Active()
		removal = s.updateGroupLocked(nil, []*topic{t})
		return nil
	})
	if err != nil || !active {
		return reader, err
	}
	return reader, s.whileOpen(ctx, func(ctx context.Context) error {
		s.group.AnnounceRemoval(ctx, removal)
		return nil
	})
}

// putLocked gives a request to the queues. start is used only if the topic is new.
func (s *subscriptions) putLocked(r request, start *offset.Start) *topic {
	t := s.topics[r.topic]
	if t == nil {
		t = &topic{request: r, start: start, reader: s.readers.add(s.mode.Load(), r, start)}
		s.topics[r.topic] = t
		return t
	}
	r.filter.Supersede(t.filter)
	t.request = r
	t.reader.Resubscribe(r.filter, r.handler)
	return t
}

// updateGroupLocked tells the group of topics that were put, and removes others. The retry topic comes with the first
// topic, and goes with the last.
func (s *subscriptions) updateGroupLocked(put, remove []*topic) membership.Change {
	m := s.mode.Load()
	var toPut []membership.Subscription
	for _, t := range put {
		toPut = append(toPut, membership.Subscription{Topic: t.topic, Filter: t.filter.Wire, Assigner: m.assignerOf(t.request), Reader: t.reader})
	}
	toRemove := map[string]reader{}
	for _, t := range remove {
		delete(s.topics, t.topic)
		toRemove[t.topic] = t.reader
	}

	needsRetryTopic := m.readsRetries && len(s.topics) > 0
	if needsRetryTopic && s.retryTopic == nil {
		toPut = append(toPut, s.addRetryTopicLocked(m))
	} else if !needsRetryTopic && s.retryTopic != nil {
		toRemove[s.env.RetryTopic()] = s.retryTopic
		s.retryTopic = nil
	}

	updated := s.group.Update(toPut, slices.Collect(maps.Keys(toRemove)))
	// The handlers go last. Otherwise a retry queue that is about to be given up could find its message's handler gone.
	for _, reader := range toRemove {
		reader.Remove()
	}
	return updated
}

func (s *subscriptions) addRetryTopicLocked(m *mode) membership.Subscription {
	name := s.env.RetryTopic()
	everything, _ := filter.New(s.env.NS.Wrap(name), rocketmq.Filter{}) // the zero Filter is valid
	start := s.loader.NewStart(name, rocketmq.Earliest(), offset.Always)
	s.retryTopic = s.readers.queues.AddTopic(name, m.queue, start, everything, nil)
	return membership.Subscription{Topic: name, Filter: everything.Wire, Assigner: m.assigner, Reader: s.retryTopic}
}

func (s *subscriptions) sortedLocked() []*topic {
	return slices.SortedFunc(maps.Values(s.topics), func(a, b *topic) int { return strings.Compare(a.topic, b.topic) })
}

// A change is what the third step waits for. It is a copy, because that step holds no lock.
type change struct {
	names       []string
	readers     []reader
	starts      []*offset.Start
	userAssigns bool
}

func (s *subscriptions) changeOfLocked(topics []*topic) change {
	m := s.mode.Load()
	c := change{userAssigns: m != nil && m.userAssigns()}
	for _, t := range topics {
		c.names = append(c.names, t.topic)
		c.readers = append(c.readers, t.reader)
		c.starts = append(c.starts, t.start)
	}
	return c
}

// await is the third step. When it returns nil, each of this member's queues has its offset, or a reason to wait.
func (s *subscriptions) await(ctx context.Context, c change) error {
	return s.whileOpen(ctx, func(ctx context.Context) error {
		if err := s.group.AwaitAssigned(ctx, c.names); err != nil {
			return err
		}
		if err := s.readers.awaitReading(ctx, c.readers); err != nil {
			return err
		}
		if !s.group.Active() {
			return membership.ErrInactive
		}
		if c.userAssigns {
			return s.readers.queues.AwaitDrained(ctx) // the user may hand those queues to another consumer next
		}
		for _, start := range c.starts {
			start.Promise()
		}
		return nil
	})
}
