package membership

import (
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer/internal/fault"
	"github.com/rocketmq/rocketmq/consumer/internal/part"
	"github.com/rocketmq/rocketmq/internal/cluster"
	"github.com/rocketmq/rocketmq/internal/protocol"
)

// rebalanceEvery makes up for a broker's notice that was lost, or that was never sent, as when a member expires.
const rebalanceEvery = 10 * time.Second

// Rebalance asks Run to divide the queues again. It takes no lock, and does not wait.
func (g *Group) Rebalance() { g.wake.Notify() }

// Run is the goroutine that rebalances. It returns when Close begins.
func (g *Group) Run() {
	open := g.env.Life.Open
	period := min(rebalanceEvery, g.env.Cluster.Config().RouteRefresh)
	timer := time.NewTimer(period)
	defer timer.Stop()
	for failures := 0; ; {
		select {
		case <-open.Done():
			return
		case <-g.wake:
		case <-timer.C:
		}
		if g.shouldLeave() {
			g.leave()
		}
		err := g.rebalanceAll()
		if err == nil {
			failures = 0
			timer.Reset(period)
			continue
		}
		failures++
		timer.Reset(min(period, fault.PauseAfter(failures, err)))
		fault.SlowDown(open, failures)
	}
}

// A topicSnapshot is a topic as a rebalance found it. The rebalance makes requests, so it cannot hold the lock.
type topicSnapshot struct {
	Subscription
	of       *topic
	revision int
}

// snapshot returns the topics by name, or none while the Group is inactive.
func (g *Group) snapshot() []topicSnapshot {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.active {
		return nil
	}
	var snapshots []topicSnapshot
	for _, t := range g.sortedLocked() {
		snapshots = append(snapshots, topicSnapshot{t.Subscription, t, t.revision})
	}
	return snapshots
}

// rebalanceAll divides every topic. A topic that cannot be divided keeps its queues.
func (g *Group) rebalanceAll() (failures error) {
	finder := newMemberFinder(g.env)
	defer finder.close()
	var routes []*cluster.Route
	for _, t := range g.snapshot() {
		var (
			share []rocketmq.Queue
			err   error
		)
		if route := g.env.Cluster.Cached(t.Topic); route != nil {
			routes = append(routes, route)
			share, err = t.Assigner.share(t.Topic, route, finder)
			share = onlyReadable(share, route)
		}
		if g.env.Life.Closing() {
			return nil
		}
		g.env.Faults.Note(fault.OpRebalance, rocketmq.Queue{Topic: t.Topic}, err)
		g.apply(t, share, err)
		failures = errors.Join(failures, err)
	}
	g.noteBrokers(routes...)
	if list, ok := finder.longestList(); ok {
		g.peers.update(list)
	}
	return failures
}

func onlyReadable(queues []rocketmq.Queue, route *cluster.Route) []rocketmq.Queue {
	readable := part.SetOf(route.Read)
	return slices.DeleteFunc(slices.Clone(queues), func(q rocketmq.Queue) bool { return !readable[q] })
}

// apply passes a share to the topic's Reader, or notes why there is none.
func (g *Group) apply(snapshot topicSnapshot, share []rocketmq.Queue, err error) {
	defer g.changed.Notify()
	g.mu.Lock()
	defer g.mu.Unlock()
	t := snapshot.of
	if g.topics[t.Topic] != t || t.revision != snapshot.revision {
		return // the topic has changed meanwhile, and that change starts another rebalance
	}
	t.err = err
	if err != nil {
		t.failures++
		return
	}
	t.failures = 0
	t.assignedRevision = t.revision
	t.Reader.Assign(share)
}

// noteBrokers remembers which brokers hear the heartbeats. Each master makes a retry queue when it does, so the retry
// topic's route is fetched again if it lacks that master.
func (g *Group) noteBrokers(routes ...*cluster.Route) {
	retryTopic := g.env.RetryTopic()
	retryRoute := g.env.Cluster.Cached(retryTopic)
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, route := range routes {
		for _, b := range route.Brokers {
			masterIsListed := b.Addrs[0] != ""
			if masterIsListed && !retryRoute.HasBroker(b.Name) {
				g.env.Cluster.Stale(retryTopic)
			}
			for _, addr := range b.Addrs {
				g.brokers[addr] = b.Name
			}
		}
	}
}

// shouldLeave is true of a consumer that stays open with nothing to read. If it stayed listed, it would get a share.
// It leaves only after its last commit, or the other members would take its queues too early.
func (g *Group) shouldLeave() bool {
	g.mu.Lock()
	listedButNoMember := g.joined && !g.isMemberLocked()
	g.mu.Unlock()
	return listedButNoMember && g.opts.OwnsNoQueue()
}

func (g *Group) leave() {
	g.mu.Lock()
	brokers := g.brokers
	g.brokers = map[string]string{}
	g.joined = false
	g.mu.Unlock()
	g.peers.forget()

	open := g.env.Life.Open
	var calls sync.WaitGroup
	for addr, name := range brokers {
		calls.Go(func() {
			h := protocol.UnregisterRequest{ClientID: g.env.Cluster.ID(), ConsumerGroup: g.env.WireGroup(), Broker: name}
			_, _ = g.env.Cluster.Call(open, addr, protocol.NewCommand(protocol.ReqUnregister, &h, nil)) // or else the listing expires
		})
	}
	calls.Wait()

	// If the user has subscribed meanwhile, the requests above may have undone that heartbeat.
	g.mu.Lock()
	memberAgain := g.isMemberLocked()
	g.mu.Unlock()
	if memberAgain {
		_, _ = g.env.Cluster.Heartbeat(open) // a broker that misses this one gets the next
	}
}
