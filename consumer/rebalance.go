package consumer

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/cluster"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/internal/safe"
	"github.com/rocketmq/rocketmq/rebalance"
)

const (
	// rebalanceEvery makes up for a notice that was lost, or never sent, as when a member expires.
	rebalanceEvery = 10 * time.Second
	// gatherFor is how long a queue waits for others to share its call of OnRebalance.
	gatherFor = 100 * time.Millisecond
)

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
			brake(e.open, failures)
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
	if list, ok := roster.whole(); ok {
		e.noteMembers(list)
	}
	return failure
}

func (e *engine) divide(topic string, route *cluster.Route, roster *roster) (share []rocketmq.Queue, err error) {
	members, err := roster.members(route)
	if err != nil {
		return nil, err
	}
	// A broker may list a member's lost connection for two more minutes, and the others leave that listing a share.
	self := e.cluster.ID()
	for listing, rest := 0, members[slices.Index(members, self):]; listing < len(rest) && rest[listing] == self; listing++ {
		err := safe.Call("Strategy.Assign", func() error {
			part, err := e.opts.Strategy.Assign(rebalance.Input{
				Namespace: string(e.ns), Group: e.opts.Group, Topic: topic, Self: self, Listing: listing,
				Members: slices.Clone(members), Queues: slices.Clone(route.Read),
			})
			share = append(share, part...)
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return share, nil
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
	q.announced = added
	e.changed.Broadcast()
	e.mu.Unlock()
	_ = waitFor(e.patient, heard)
}

// gatherNews lets the queues of one rebalance share a call, unless some are slow.
func (e *engine) gatherNews() {
	ctx, cancel := context.WithTimeout(e.patient, gatherFor)
	defer cancel()
	_ = e.await(ctx, &e.changed, func() bool {
		for _, q := range e.queues {
			if q.announced == q.leaving {
				return false
			}
		}
		return true
	})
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
