package consumer

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer/internal/dispatch"
	"github.com/rocketmq/rocketmq/consumer/internal/fault"
	"github.com/rocketmq/rocketmq/consumer/internal/filter"
	"github.com/rocketmq/rocketmq/consumer/internal/membership"
	"github.com/rocketmq/rocketmq/consumer/internal/offset"
	"github.com/rocketmq/rocketmq/consumer/internal/part"
	"github.com/rocketmq/rocketmq/consumer/internal/queue"
)

// subscriptions carries out Start, Subscribe, Assign and Unsubscribe. Each takes three steps:
//
//  1. Check the topics with the brokers, and decide where a new group starts.
//  2. Give the topics to the queues and to the group, and send a heartbeat.
//  3. Wait until the queues have followed.
//
// Only one call at a time is in the first two steps. Any number may be in the third.
type subscriptions struct {
	env    *part.Env
	group  *membership.Group
	queues *queue.Set
	loader *offset.Loader
	launch func() error

	mode atomic.Pointer[mode] // of the current topics; nil before the first change

	// changeLock guards the fields below. It is a channel, because it is held during requests, so a context must be
	// able to end the wait for it.
	changeLock chan struct{}
	topics     map[string]*topic // the user's
	retryTopic *queue.Topic      // nil unless it is read
}

// A request is what the user asks of one topic.
type request struct {
	topic    string
	filter   *filter.Filter
	handler  *dispatch.Handler
	assigned []rocketmq.Queue // by Assign
}

// A topic is one that is subscribed to. Subscribing again replaces only its request.
type topic struct {
	request
	start  *offset.Start
	reader *queue.Topic
}

func newSubscriptions(env *part.Env, group *membership.Group, queues *queue.Set, loader *offset.Loader, launch func() error) *subscriptions {
	return &subscriptions{
		env: env, group: group, queues: queues, loader: loader, launch: launch,
		changeLock: make(chan struct{}, 1), topics: map[string]*topic{},
	}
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
		s.undo(ctx, func() { s.group.SetActive(false) })
	}
	return err
}

func (s *subscriptions) activateLocked(ctx context.Context) error {
	if err := s.launch(); err != nil {
		return err
	}
	for _, t := range s.sortedLocked() {
		if err := s.check(ctx, t.request, t.start); err != nil {
			return err
		}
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
	var (
		active bool
		added  []*topic
		change change
	)
	err := s.withLock(ctx, func(ctx context.Context) error {
		if len(s.topics) > 0 && s.mode.Load() != m {
			return fault.Invalid("Subscribe and Assign cannot be used together")
		}
		active = s.group.Active()
		starts := map[string]*offset.Start{} // of the topics that are new
		for _, r := range requests {
			if s.topics[r.topic] == nil {
				starts[r.topic] = s.loader.NewStart(r.topic, m.start, m.startRule)
			}
			if !active {
				continue // Start checks it
			}
			if err := s.check(ctx, r, starts[r.topic]); err != nil {
				return err
			}
		}

		s.mode.Store(m)
		var put []*topic
		for _, r := range requests {
			t := s.putLocked(r, starts[r.topic])
			put = append(put, t)
			if starts[r.topic] != nil {
				added = append(added, t)
			}
		}
		var replaced []*topic
		if m.userAssigns() {
			replaced = slices.DeleteFunc(s.sortedLocked(), func(t *topic) bool { return slices.Contains(put, t) })
		}
		s.updateGroupLocked(put, replaced)
		change = s.changeOfLocked(put)
		if !active {
			return nil
		}
		return s.group.Join(ctx)
	})
	if err == nil && active {
		err = s.await(ctx, change)
	}
	if err != nil && len(added) > 0 {
		s.undo(ctx, func() {
			stillThere := slices.DeleteFunc(added, func(t *topic) bool { return s.topics[t.topic] != t })
			s.updateGroupLocked(nil, stillThere)
		})
	}
	return err
}

// unsubscribe removes a topic, and returns its reader, which is still draining.
func (s *subscriptions) unsubscribe(ctx context.Context, name string) (reader *queue.Topic, err error) {
	err = s.withLock(ctx, func(ctx context.Context) error {
		t := s.topics[s.env.NS.Strip(name)]
		if t == nil {
			return fault.Invalid("topic %.200q is not subscribed to", name)
		}
		reader = t.reader
		s.updateGroupLocked(nil, []*topic{t})
		if s.group.Active() {
			_, _ = s.env.Cluster.Heartbeat(ctx) // a broker that misses this one gets the next
		}
		return nil
	})
	return reader, err
}

// check is the first step for one topic. start is nil if the topic is being read already.
func (s *subscriptions) check(ctx context.Context, r request, start *offset.Start) error {
	route, err := s.env.Cluster.Route(ctx, r.topic)
	if errors.Is(err, rocketmq.ErrTopicNotFound) {
		return nil // watching the topic reports that, and all its queues will be read from their first message
	}
	if err != nil {
		return err
	}
	for _, q := range r.assigned {
		if !slices.Contains(route.Read, q) {
			return fault.Invalid("queue %.200q is not a readable queue of its topic", q)
		}
	}
	for _, b := range route.Brokers {
		// A broker that cannot be reached now is asked before its first pull.
		if err := r.filter.CheckWith(ctx, s.env, b.Name, b.Master); fault.IsFinal(err) {
			return err
		}
	}
	if start == nil {
		return nil
	}
	return start.Decide(ctx, route.Read)
}

// putLocked gives a request to the queues. start is nil unless the topic is new.
func (s *subscriptions) putLocked(r request, start *offset.Start) *topic {
	t := s.topics[r.topic]
	if t == nil {
		t = &topic{request: r, start: start, reader: s.queues.AddTopic(r.topic, s.mode.Load().queue, start, r.filter, r.handler)}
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
func (s *subscriptions) updateGroupLocked(put, remove []*topic) {
	m := s.mode.Load()
	var toPut []membership.Subscription
	for _, t := range put {
		assigner := m.assigner
		if m.userAssigns() {
			assigner = membership.Fixed(t.assigned)
		}
		toPut = append(toPut, membership.Subscription{Topic: t.topic, Filter: t.filter.Wire, Assigner: assigner, Reader: t.reader})
	}
	toRemove := map[string]*queue.Topic{}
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

	s.group.Update(toPut, slices.Collect(maps.Keys(toRemove)))
	// The handlers go last. Otherwise a retry queue that is about to be given up could find its message's handler gone.
	for _, reader := range toRemove {
		reader.Remove()
	}
}

func (s *subscriptions) addRetryTopicLocked(m *mode) membership.Subscription {
	name := s.env.RetryTopic()
	everything, _ := filter.New(s.env.NS.Wrap(name), rocketmq.Filter{}) // the zero Filter is valid
	start := s.loader.NewStart(name, rocketmq.Earliest(), offset.Always)
	s.retryTopic = s.queues.AddTopic(name, m.queue, start, everything, nil)
	return membership.Subscription{Topic: name, Filter: everything.Wire, Assigner: m.assigner, Reader: s.retryTopic}
}

func (s *subscriptions) sortedLocked() []*topic {
	return slices.SortedFunc(maps.Values(s.topics), func(a, b *topic) int { return strings.Compare(a.topic, b.topic) })
}

// A change is what the third step waits for. It is a copy, because that step holds no lock.
type change struct {
	names       []string
	readers     []*queue.Topic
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
		if err := s.queues.AwaitReading(ctx, c.readers); err != nil {
			return err
		}
		if !s.group.Active() {
			return membership.ErrInactive
		}
		if c.userAssigns {
			return s.queues.AwaitDrained(ctx) // the user may hand those queues to another consumer next
		}
		for _, start := range c.starts {
			start.Promise()
		}
		return nil
	})
}
