package consumer

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/cluster"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/internal/safe"
	"github.com/rocketmq/rocketmq/rebalance"
)

// rebalanceEvery makes up for a notice that was lost, or never sent, as when a member expires.
const rebalanceEvery = 10 * time.Second

// membership is what the consumer knows of its group. engine.mu guards it.
type membership struct {
	joined     bool                 // a heartbeat has announced the group
	brokers    map[string]string    // that may have heard it: names by address
	members    []string             // sorted
	departed   map[string]time.Time // recent members, whose hand-over locks may linger
	departures int
	complaint  string // the disagreement last reported
}

func (e *engine) rebalanceLoop() {
	every := min(rebalanceEvery, e.cluster.Config().RouteRefresh)
	timer := time.NewTimer(every)
	defer timer.Stop()
	for failures := 0; ; {
		select {
		case <-e.open.Done():
			return
		case <-e.kick:
		case <-timer.C:
		}
		if err := e.rebalance(); err != nil {
			failures++
			timer.Reset(min(every, pauseAfter(failures, err)))
		} else {
			failures = 0
			timer.Reset(every)
		}
	}
}

// rebalance divides every topic. One that cannot be divided keeps its queues.
func (e *engine) rebalance() (failure error) {
	e.mu.Lock()
	subs, active, byHand := e.sortedSubs(), e.active, e.byHand
	asOf := make([]subscription, len(subs))
	for i, sub := range subs {
		asOf[i] = *sub
	}
	leave := e.group.joined && !e.isMember() && len(e.queues) == 0
	e.mu.Unlock()
	if leave {
		e.leaveGroup()
	}
	if !active {
		return nil
	}

	roster := newRoster(e)
	defer roster.close()
	var routes []*cluster.Route
	for i, sub := range subs {
		var (
			share []rocketmq.Queue
			err   error
		)
		if route := e.cluster.Cached(sub.topic); route != nil {
			routes = append(routes, route)
			switch {
			case byHand:
				share = asOf[i].assigned
			case e.opts.Broadcast || len(route.Read) == 0:
				share = route.Read
			default:
				share, err = e.divide(sub.topic, route, roster)
			}
			exists := setOf(route.Read)
			share = slices.DeleteFunc(slices.Clone(share), func(q rocketmq.Queue) bool { return !exists[q] })
		}
		if e.closing() {
			return nil
		}
		e.faults.note(opRebalance, rocketmq.Queue{Topic: sub.topic}, err)
		e.adopt(sub, asOf[i].revision, share, err)
		failure = errors.Join(failure, err)
	}
	e.noteBrokers(routes)
	if list, ok := roster.whole(); ok && e.noteMembers(list.members) {
		e.compareMembers(list)
	}
	return failure
}

func (e *engine) divide(topic string, route *cluster.Route, roster *roster) (share []rocketmq.Queue, err error) {
	members, err := roster.members(route)
	if err != nil {
		return nil, err
	}
	err = safe.Call("Strategy.Assign", func() (err error) {
		share, err = e.opts.Strategy.Assign(rebalance.Input{
			Namespace: string(e.ns), Group: e.opts.Group, Topic: topic, Self: e.cluster.ID(),
			Members: slices.Clone(members), Queues: slices.Clone(route.Read),
		})
		return err
	})
	return share, err
}

// adopt releases the queues that are not in share, and wins those that are.
func (e *engine) adopt(sub *subscription, revision int, share []rocketmq.Queue, err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	defer e.changed.Broadcast()
	if e.subs[sub.topic] != sub || sub.revision != revision || !e.active || e.closing() {
		return // whatever changed that starts another rebalance
	}
	if sub.err = err; err != nil {
		sub.failures++
		return
	}
	drain := e.opts.DrainTimeout
	if e.byHand {
		drain = e.ownDrain()
	}
	before := sub.share
	sub.share, sub.divided, sub.failures = setOf(share), revision, 0
	for id := range before {
		if q := e.queues[id]; q != nil && !sub.share[id] {
			e.release(q, drain)
		}
	}
	for _, id := range share {
		if e.queues[id] == nil { // one that is still being released is won again when that ends
			e.win(sub, id)
		}
	}
}

// noteBrokers remembers who hears the heartbeats. Each of them makes a retry queue, which the route may not show yet.
func (e *engine) noteBrokers(routes []*cluster.Route) {
	retry := e.cluster.Cached(e.retryTopic())
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.group.brokers == nil {
		e.group.brokers = map[string]string{}
	}
	for _, route := range routes {
		for _, b := range route.Brokers {
			if b.Addrs[0] != "" && !hasBroker(retry, b.Name) {
				e.cluster.Stale(e.retryTopic())
			}
			for _, addr := range b.Addrs {
				e.group.brokers[addr] = b.Name
			}
		}
	}
}

func hasBroker(route *cluster.Route, name string) bool {
	return route != nil && slices.ContainsFunc(route.Brokers, func(b *cluster.Broker) bool { return b.Name == name })
}

// noteMembers reports whether the group has changed.
func (e *engine) noteMembers(members []string) bool {
	now, present := time.Now(), setOf(members)
	e.mu.Lock()
	defer e.mu.Unlock()
	g := &e.group
	maps.DeleteFunc(g.departed, func(id string, since time.Time) bool { return present[id] || now.Sub(since) > 2*e.timing.lockTTL })
	if slices.Equal(g.members, members) {
		return false
	}
	for _, id := range g.members {
		if !present[id] {
			if g.departed == nil {
				g.departed = map[string]time.Time{}
			}
			g.departed[id] = now
			g.departures++
		}
	}
	g.members = members
	return true
}

// compareMembers reports what makes a group leave queues unread or filter wrongly.
func (e *engine) compareMembers(list memberList) {
	var complaint string
	if first := slices.Index(list.members, e.cluster.ID()); slices.Contains(list.members[first+1:], e.cluster.ID()) {
		complaint = fmt.Sprintf("the group lists client id %q twice, so some queues have two owners and some none; "+
			"unless this client has just reconnected, give each member its own Instance", e.cluster.ID())
	} else if len(list.members) > 1 {
		complaint = e.compareSubscriptions(list)
	}
	e.mu.Lock()
	repeated := complaint == e.group.complaint
	e.group.complaint = complaint
	e.mu.Unlock()
	if complaint != "" && !repeated {
		e.cluster.Report(&rocketmq.OpError{Op: opRebalance, Err: errors.New(complaint)})
	}
}

// compareSubscriptions holds this member's against the broker's table, which the latest heartbeat has shaped.
func (e *engine) compareSubscriptions(list memberList) (complaint string) {
	ctx, cancel := context.WithTimeout(e.open, hedgeAfter) // a warning is not worth holding up the next rebalance
	defer cancel()
	e.mu.Lock()
	own := e.wireSubscriptions()
	e.mu.Unlock()
	resp, err := e.cluster.Call(ctx, list.addr, protocol.NewCommand(protocol.ReqConsumerConns, &protocol.GroupRequest{Group: e.wireGroup(), Broker: list.broker}, nil))
	if err != nil {
		return ""
	}
	group, err := protocol.Unmarshal[protocol.Connections](resp.Body)
	if err != nil || len(group.Subscriptions) == 0 {
		return ""
	}
	differ := func(topic, how string) string {
		return fmt.Sprintf("members of group %q differ over topic %q, so messages may go unread: %s", e.opts.Group, e.ns.Strip(topic), how)
	}
	for _, mine := range own {
		theirs, listed := group.Subscriptions[mine.Topic]
		delete(group.Subscriptions, mine.Topic)
		switch {
		case protocol.IsRetryTopic(mine.Topic):
		case !listed:
			return differ(mine.Topic, "another does not subscribe to it")
		case !sameFilter(mine, theirs):
			return differ(mine.Topic, fmt.Sprintf("this one filters by %q and another by %q", mine.Expression, theirs.Expression))
		}
	}
	for _, topic := range slices.Sorted(maps.Keys(group.Subscriptions)) {
		if !protocol.IsRetryTopic(topic) {
			return differ(topic, "this one does not subscribe to it")
		}
	}
	return ""
}

func sameFilter(a, b protocol.Subscription) bool {
	if a.Type == protocol.ExpressionSQL || b.Type == protocol.ExpressionSQL {
		return a.Type == b.Type && a.Expression == b.Expression
	}
	return maps.Equal(setOf(a.Tags), setOf(b.Tags))
}

// leaveGroup is for a consumer that stays open with nothing to read, and must not be given a share.
func (e *engine) leaveGroup() {
	e.mu.Lock()
	brokers := e.group.brokers
	e.group = membership{}
	e.mu.Unlock()
	var calls sync.WaitGroup
	for addr, name := range brokers {
		calls.Go(func() {
			h := protocol.UnregisterRequest{ClientID: e.cluster.ID(), ConsumerGroup: e.wireGroup(), Broker: name}
			_, _ = e.cluster.Call(e.open, addr, protocol.NewCommand(protocol.ReqUnregister, &h, nil)) // or else the membership expires
		})
	}
	calls.Wait()
	e.mu.Lock()
	rejoined := e.isMember()
	e.mu.Unlock()
	if rejoined {
		_, _ = e.cluster.Heartbeat(e.open) // a broker that misses this gets the next
	}
}

// An announcement is one queue's part of a Change.
type announcement struct {
	queue rocketmq.Queue
	added bool
}

// announce waits for OnRebalance to hear of q.
func (e *engine) announce(q *queue, added bool) {
	if e.opts.OnRebalance == nil {
		return
	}
	e.mu.Lock()
	heard := e.announcing.join(e, announcement{q.id, added})
	e.mu.Unlock()
	_ = waitFor(e.patient, heard)
}

func (e *engine) callOnRebalance(news []announcement) {
	var change Change
	for _, n := range news {
		if n.added {
			change.Added = append(change.Added, n.queue)
		} else {
			change.Removed = append(change.Removed, n.queue)
		}
	}
	slices.SortFunc(change.Added, protocol.CompareQueues)
	slices.SortFunc(change.Removed, protocol.CompareQueues)
	if err := safe.Call("OnRebalance", func() error { e.opts.OnRebalance(e.patient, change); return nil }); err != nil {
		e.cluster.Report(&rocketmq.OpError{Op: opRebalance, Err: err})
	}
}
