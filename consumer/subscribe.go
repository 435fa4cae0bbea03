package consumer

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/internal/sql92"
)

// A subscription is a topic that the consumer reads. engine.mu guards it.
type subscription struct {
	topic string
	retry bool // the group's retry topic
	interest

	// unstarted holds the queues that begin at the Start option: those that the topic had when the group, new to it,
	// subscribed at the time since.
	unstarted map[rocketmq.Queue]bool
	since     time.Time
	promised  bool // Start or Subscribe has returned, so no later message may be missed

	share    map[rocketmq.Queue]bool // what the last division gave this member
	retrying int                     // calls of its handler with messages from a retry queue
	revision int                     // of interest
	divided  int                     // the revision that share was made for
	failures int                     // divisions that failed in a row
	err      error                   // of the last one
	rates    rates
}

// An interest is what the user asks of a topic. Subscribing again replaces it.
type interest struct {
	filter   *filter
	handlers handlers
	assigned []rocketmq.Queue // by hand
}

// A filter is never changed, but for checked, which engine.mu guards.
type filter struct {
	protocol.Subscription
	tags    map[string]bool // nil unless tags are named
	checked map[string]bool // brokers that have accepted the SQL
}

func (e *engine) newSubscription(topic string, f rocketmq.Filter, h handlers) (*subscription, error) {
	if err := e.ns.CheckTopic("Topic", topic); err != nil {
		return nil, err
	}
	if topic = e.ns.Strip(topic); topic == e.retryTopic() {
		return nil, invalid("Topic %q is the group's retry topic, which is read without a subscription", topic)
	}
	wire, err := protocol.NewSubscription(e.ns.Wrap(topic), f, time.Now().UnixMilli())
	if err != nil {
		return nil, err
	}
	compiled := &filter{Subscription: wire, checked: map[string]bool{}}
	if wire.Type == protocol.ExpressionSQL {
		// The broker has the last word, but a proxy passes anything.
		if _, err := sql92.Compile(wire.Expression, true); err != nil {
			return nil, fmt.Errorf("%w: Filter is not valid SQL92: %w", rocketmq.ErrInvalid, err)
		}
	} else if len(wire.Tags) > 0 {
		compiled.tags = setOf(wire.Tags)
	}
	return &subscription{topic: topic, rates: newRates(), interest: interest{filter: compiled, handlers: h}}, nil
}

func setOf[T comparable](items []T) map[T]bool {
	set := make(map[T]bool, len(items))
	for _, item := range items {
		set[item] = true
	}
	return set
}

func (e *engine) retryTopic() string { return protocol.RetryTopic(e.ns.Strip(e.opts.Group)) }

// exclusively runs f while nothing else changes the subscriptions, on a context that Close also ends.
func (e *engine) exclusively(ctx context.Context, f func(context.Context) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(e.open, cancel)()
	err := ctx.Err()
	if err == nil && !e.closing() {
		select {
		case e.joining <- struct{}{}:
			defer func() { <-e.joining }()
			err = f(ctx)
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	if e.closing() {
		return rocketmq.ErrClosed
	}
	return err
}

func (e *engine) start(ctx context.Context) error {
	repeated := false
	err := e.exclusively(ctx, func(ctx context.Context) error {
		if repeated = e.active; repeated {
			return nil
		}
		if err := e.launch(); err != nil {
			return err
		}
		for _, sub := range e.userSubs() {
			if err := e.prepare(ctx, sub); err != nil {
				return err
			}
		}
		e.setActive(true)
		err := e.introduce(ctx)
		if err != nil {
			e.setActive(false)
		}
		return err
	})
	if err != nil {
		return err
	}
	if err = e.awaitShares(ctx, e.userSubs()); err != nil && !repeated {
		_ = e.exclusively(context.WithoutCancel(ctx), func(context.Context) error { e.setActive(false); return nil })
	}
	return err
}

// setActive begins consuming, or undoes a Start that failed. e.joining is held.
func (e *engine) setActive(active bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.active = active
	e.syncRetryTopic()
	for _, sub := range e.subs {
		sub.revision++
		sub.failures, sub.err = 0, nil
		if !active {
			e.vacate(sub)
		}
	}
	e.changed.Broadcast()
}

func (e *engine) userSubs() []*subscription {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.DeleteFunc(e.sortedSubs(), func(sub *subscription) bool { return sub.retry })
}

// sortedSubs lists the subscriptions by topic. e.mu is held.
func (e *engine) sortedSubs() []*subscription {
	return slices.SortedFunc(maps.Values(e.subs), func(a, b *subscription) int { return protocol.CompareJava(a.topic, b.topic) })
}

// subscribe adds or replaces subscriptions. By hand, they replace all others.
func (e *engine) subscribe(ctx context.Context, byHand bool, subs ...*subscription) error {
	var added []*subscription
	active := false
	err := e.exclusively(ctx, func(ctx context.Context) error {
		if len(e.userSubs()) > 0 && byHand != e.byHand {
			return invalid("Subscribe and Assign cannot be used together")
		}
		if active = e.active; active {
			for _, sub := range subs {
				if err := e.prepare(ctx, sub); err != nil {
					return err
				}
			}
		}
		if added = e.install(byHand, subs); !active {
			return nil
		}
		return e.introduce(ctx)
	})
	if err == nil && active {
		err = e.awaitShares(ctx, subs)
	}
	if err != nil && len(added) > 0 {
		_ = e.exclusively(context.WithoutCancel(ctx), func(context.Context) error { e.remove(added...); return nil })
	}
	return err
}

// install returns the subscriptions that are new. It replaces the others, in subs, by those that they have updated.
func (e *engine) install(byHand bool, subs []*subscription) (added []*subscription) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.byHand = byHand
	for i, sub := range subs {
		if old := e.subs[sub.topic]; old == nil {
			e.subs[sub.topic], added = sub, append(added, sub)
		} else {
			// A broker only takes a filter whose version is higher.
			sub.filter.Version = max(sub.filter.Version, old.filter.Version+1)
			old.interest, subs[i] = sub.interest, old
			for q := range e.queuesOf(old) {
				e.unread(q)
				q.refetch()
			}
		}
		subs[i].revision++
	}
	if byHand {
		for _, old := range e.subs {
			if !slices.Contains(subs, old) {
				e.drop(old)
			}
		}
	}
	e.syncRetryTopic()
	return added
}

func (e *engine) unsubscribe(ctx context.Context, topic string) error {
	var sub *subscription
	err := e.exclusively(ctx, func(ctx context.Context) error {
		e.mu.Lock()
		sub = e.subs[e.ns.Strip(topic)]
		e.mu.Unlock()
		if sub == nil || sub.retry {
			return invalid("topic %.200q is not subscribed to", topic)
		}
		if e.remove(sub); e.active {
			_, _ = e.cluster.Heartbeat(ctx) // a broker that misses this gets the next
		}
		return nil
	})
	if err != nil {
		return err
	}
	draining, cancel := context.WithTimeout(ctx, e.opts.DrainTimeout)
	defer cancel()
	e.mu.Lock()
	defer e.mu.Unlock()
	// The retry queues stay, but calls that they began are this topic's.
	_ = e.await(draining, &e.changed, func() bool { return sub.retrying == 0 })
	return e.await(ctx, &e.changed, func() bool {
		for range e.queuesOf(sub) {
			return false
		}
		return sub.retrying == 0 || ctx.Err() == nil
	})
}

func (e *engine) remove(subs ...*subscription) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, sub := range subs {
		if e.subs[sub.topic] == sub {
			e.drop(sub)
		}
	}
	e.syncRetryTopic()
}

// drop ends a subscription. e.mu is held.
func (e *engine) drop(sub *subscription) {
	delete(e.subs, sub.topic)
	e.vacate(sub)
	e.faults.clear(rocketmq.Queue{Topic: sub.topic}, opRebalance)
	e.changed.Broadcast()
}

// vacate gives up a subscription's queues. e.mu is held.
func (e *engine) vacate(sub *subscription) {
	sub.share = nil
	for q := range e.queuesOf(sub) {
		e.release(q, e.ownDrain())
	}
	e.cluster.Unwatch(sub.topic)
	signal(e.kick)
}

// syncRetryTopic subscribes to the retry topic while anything else is subscribed to. e.mu is held.
func (e *engine) syncRetryTopic() {
	topic := e.retryTopic()
	switch sub := e.subs[topic]; {
	case sub != nil && len(e.subs) == 1:
		e.drop(sub)
	case sub == nil && len(e.subs) > 0 && e.canSendBack():
		all, _ := protocol.NewSubscription(e.ns.Wrap(topic), rocketmq.Filter{}, time.Now().UnixMilli()) // the zero Filter is valid
		e.subs[topic] = &subscription{topic: topic, rates: newRates(), retry: true, interest: interest{filter: &filter{Subscription: all}}}
	}
}
