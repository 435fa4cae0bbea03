package lock

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer/internal/fault"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/remoting"
)

// A broker grants the lock of a static topic's queue whether or not it leads that queue, and a lock does not move with
// its queue. So just after a move, two members could each hold the lock, on different brokers.
//
// A member therefore takes the lock on all the topic's brokers. The leader must grant it, as for a Java member. Any other
// broker can only keep a member from getting the lock, and only by a refusal, so one that is down holds nobody up.

// One locker has all the logical queues, whichever broker leads them. These limits keep a silent broker from costing
// the other brokers' queues their leases.
const (
	leaderTimeout      = 5 * time.Second
	otherBrokerTimeout = time.Second
)

// A spread has the locks that one request to each broker names, by the broker's name.
type spread map[string][]*brokerLock

// lockEverywhere asks the leaders first. So of two members that want one queue, one gets all its locks.
func (l *locker) lockEverywhere(locks []*brokerLock) answer {
	a := answer{askedAt: time.Now(), granted: map[rocketmq.Queue]bool{}, refused: map[rocketmq.Queue]bool{}}
	leaders, others := l.spreadOf(locks)
	for broker, r := range l.askEach(protocol.ReqLock, l.policy.env.Cluster.ID(), leaders, leaderTimeout) {
		a.err = cmp.Or(a.err, r.err)
		for _, b := range leaders[broker] {
			a.granted[b.queue] = r.granted[b.queue]
			a.refused[b.queue] = r.err == nil && !r.granted[b.queue]
		}
	}
	l.noteOutcome(a.err)

	others = others.only(a.granted)
	results := l.askEach(protocol.ReqLock, l.policy.env.Cluster.ID(), others, otherBrokerTimeout)
	l.mu.Lock()
	defer l.mu.Unlock()
	for broker, r := range results {
		for _, b := range others[broker] {
			if b.isWantedLocked() && r.err == nil && !r.granted[b.queue] {
				a.granted[b.queue] = false
			}
		}
	}
	maps.DeleteFunc(a.granted, func(_ rocketmq.Queue, granted bool) bool { return !granted })
	return a
}

// unlockEverywhere returns the leaders' locks last, so that the next owner finds the others free.
func (l *locker) unlockEverywhere(clientID string, locks []*brokerLock) (err error) {
	leaders, others := l.spreadOf(locks)
	for _, r := range l.askEach(protocol.ReqUnlock, clientID, others, otherBrokerTimeout) {
		if !errors.Is(r.err, remoting.ErrNotSent) && !fault.IsFinal(r.err) { // a broker forgets its locks when it stops
			err = cmp.Or(r.err, err)
		}
	}
	for _, r := range l.askEach(protocol.ReqUnlock, clientID, leaders, leaderTimeout) {
		err = cmp.Or(r.err, err)
	}
	return err
}

// spreadOf lists each lock under its queue's leader, and under each other broker of its topic.
func (l *locker) spreadOf(locks []*brokerLock) (leaders, others spread) {
	c := l.policy.env.Cluster
	leaders, others = spread{}, spread{}
	for _, b := range locks {
		leader := c.BrokerFor(b.queue).Name
		leaders[leader] = append(leaders[leader], b)
		route := c.Cached(b.queue.Topic)
		if route == nil {
			continue
		}
		for _, broker := range route.Brokers {
			if broker.Name != leader {
				others[broker.Name] = append(others[broker.Name], b)
			}
		}
	}
	return leaders, others
}

// only returns the part of s that is about some queues.
func (s spread) only(queues map[rocketmq.Queue]bool) spread {
	part := spread{}
	for broker, locks := range s {
		for _, b := range locks {
			if queues[b.queue] {
				part[broker] = append(part[broker], b)
			}
		}
	}
	return part
}

// askEach makes the requests of a spread at the same time, and returns each broker's answer.
func (l *locker) askEach(code int32, clientID string, s spread, limit time.Duration) map[string]*answer {
	ctx, cancel := context.WithTimeout(l.policy.env.Life.Alive, limit)
	defer cancel()
	answers := map[string]*answer{}
	var requests sync.WaitGroup
	for broker, locks := range s {
		a := new(answer)
		answers[broker] = a
		at := locks[0].queue
		at.Broker = broker
		requests.Go(func() {
			var resp *remoting.Command
			resp, a.err = l.policy.call(ctx, at, l.newRequest(code, broker, clientID, locks))
			if a.err == nil && code == protocol.ReqLock {
				a.granted, a.err = l.grantedIn(resp)
			}
		})
	}
	requests.Wait()
	return answers
}
