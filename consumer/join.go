package consumer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/backoff"
	"github.com/rocketmq/rocketmq/internal/cluster"
	"github.com/rocketmq/rocketmq/internal/protocol"
)

// maxJoinFailures is how often joining or dividing a topic may fail, for a reason that could pass, before Start gives up.
const maxJoinFailures = 6

// prepare checks a subscription with the brokers, before the consumer has joined the group for it.
func (e *engine) prepare(ctx context.Context, sub *subscription) error {
	route, err := e.cluster.Route(ctx, sub.topic)
	if errors.Is(err, rocketmq.ErrTopicNotFound) {
		return nil // watching it reports that, and all its queues will count as added later
	} else if err != nil {
		return err
	}
	for _, q := range sub.assigned {
		if !slices.Contains(route.Read, q) {
			return invalid("queue %.200q is not a readable queue of its topic", q)
		}
	}
	for _, b := range route.Brokers {
		// A broker that cannot be reached now is asked before its first pull.
		if err := e.checkSQL(ctx, sub.filter, b.Name, b.Master); isFinal(err) {
			return err
		}
	}
	// Only the first look counts, which for a topic subscribed to again, or after a failed Start, is past.
	if current := e.subs[sub.topic]; current != nil && current != sub || !sub.since.IsZero() {
		return nil
	}
	since := time.Now()
	unstarted, err := e.findUnstarted(ctx, sub, route)
	if err != nil {
		return err
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	sub.unstarted, sub.since = unstarted, since
	return nil
}

// checkSQL has a broker compile the filter, once, because in a pull one that fails to compile filters nothing.
func (e *engine) checkSQL(ctx context.Context, f *filter, broker, addr string) error {
	if f.Type != protocol.ExpressionSQL {
		return nil
	}
	e.mu.Lock()
	checked := f.checked[broker]
	e.mu.Unlock()
	if checked {
		return nil
	}
	body := protocol.CheckClientConfig{ClientID: e.cluster.ID(), Group: e.wireGroup(), Subscription: f.Subscription}
	req := protocol.NewCommand(protocol.ReqCheckClientConfig, &protocol.BrokerRequest{Broker: broker}, protocol.Marshal(body))
	if _, err := e.cluster.Call(ctx, addr, req); errors.Is(err, rocketmq.ErrUnsupported) {
		return fmt.Errorf("an SQL Filter needs enablePropertyFilter=true on the broker: %w", err)
	} else if err != nil {
		return fmt.Errorf("check the SQL of Filter: %w", err)
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	f.checked[broker] = true
	return nil
}

func (e *engine) wireGroup() string { return e.ns.Wrap(e.opts.Group) }

// introduce tells the brokers of the subscriptions, and starts a rebalance. e.joining is held.
func (e *engine) introduce(ctx context.Context) error {
	subs := e.userSubs()
	for _, sub := range subs {
		e.cluster.Watch(sub.topic)
		if route := e.cluster.Cached(sub.topic); route != nil {
			e.noteBrokers([]*cluster.Route{route})
		}
	}
	accepted, err := e.cluster.Heartbeat(ctx)
	// A connection that broke just now, or a busy broker, is no reason to fail.
	for try, began := 1, time.Now(); err != nil && accepted == 0 && !isFinal(err) && try < maxJoinFailures; try++ {
		if time.Since(began) > e.requestTimeout() || backoff.Sleep(ctx, pauseAfter(try, err)) != nil {
			break
		}
		accepted, err = e.cluster.Heartbeat(ctx)
	}
	if err != nil && (accepted == 0 || errors.Is(err, rocketmq.ErrDenied)) {
		return fmt.Errorf("join group %q: %w", e.opts.Group, err)
	}
	if len(subs) > 0 && e.canSendBack() {
		e.cluster.Watch(e.retryTopic()) // only now, since the heartbeat creates it
	}
	signal(e.kick)
	return nil
}

// awaitShares waits until the subscriptions have been divided, and each queue won has its offset or a reason to wait.
func (e *engine) awaitShares(ctx context.Context, subs []*subscription) error {
	var failure, obstacle error
	awaited := setOf(subs)
	settled := func() bool {
		for _, sub := range subs {
			if e.subs[sub.topic] == sub && sub.divided != sub.revision {
				if obstacle = sub.err; isFinal(sub.err) || sub.failures >= maxJoinFailures {
					failure = sub.err
				}
				return failure != nil
			}
		}
		for _, q := range e.queues {
			switch sub := e.subs[q.id.Topic]; {
			case q.leaving && (e.byHand || awaited[sub] && sub.share[q.id]): // to wait for its commit, or to be won again
				return false
			case q.leaving || !awaited[sub]:
			case isFinal(q.obstacle):
				failure = q.obstacle
				return true
			case q.phase != flowing && !q.excused:
				obstacle = q.obstacle
				return false
			}
		}
		return true
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	err := e.await(ctx, &e.changed, func() bool { return e.closing() || !e.active || settled() })
	switch {
	case e.closing():
		return rocketmq.ErrClosed
	case !e.active:
		return errors.New("rocketmq: a concurrent Start failed")
	case err != nil && obstacle != nil:
		return fmt.Errorf("%w, while retrying: %w", err, obstacle)
	case err != nil:
		return err
	case failure != nil:
		return failure
	}
	for _, sub := range subs {
		sub.promised = !e.byHand
	}
	return nil
}

// heartbeat announces the group. Queues assigned by hand make no member, which would take a share from the others.
func (e *engine) heartbeat() protocol.Heartbeat {
	e.mu.Lock()
	defer e.mu.Unlock()
	if !e.isMember() {
		return protocol.Heartbeat{}
	}
	e.group.joined = true
	data := protocol.ConsumerData{
		Group: e.wireGroup(), Type: e.consumeType(), Model: protocol.Clustering, From: protocol.FromLastOffset,
		Subscriptions: e.wireSubscriptions(),
	}
	if e.opts.Broadcast {
		data.Model = protocol.Broadcasting
	}
	if _, timed := e.opts.Start.Time(); timed {
		data.From = protocol.FromTimestamp
	} else if e.opts.Start != rocketmq.Latest() {
		data.From = protocol.FromFirstOffset
	}
	return protocol.Heartbeat{Consumers: []protocol.ConsumerData{data}}
}

func (e *engine) isMember() bool { return e.active && !e.byHand && len(e.subs) > 0 }

func (e *engine) wireSubscriptions() []protocol.Subscription {
	subs := make([]protocol.Subscription, 0, len(e.subs))
	for _, sub := range e.sortedSubs() {
		subs = append(subs, sub.filter.Subscription)
	}
	return subs
}

func (e *engine) consumeType() string {
	if e.polled {
		return protocol.ConsumePull
	}
	return protocol.ConsumePush
}

// readable returns a broker's addresses in the order in which to try them for reading.
func readable(b *cluster.Broker) []string {
	if b == nil {
		return nil
	}
	switch replicas := b.Replicas(); {
	case b.Addrs[0] != "":
		return append([]string{b.Master}, replicas...)
	case b.Master != "":
		return append(replicas, b.Master)
	default:
		return replicas
	}
}
