package consumer

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/cluster"
	"github.com/rocketmq/rocketmq/internal/protocol"
)

// membership is what the consumer knows of its group. engine.mu guards it.
type membership struct {
	joined     bool                 // a heartbeat has announced the group
	brokers    map[string]string    // that may have heard it: names by address
	members    []string             // sorted
	departed   map[string]time.Time // recent members, whose hand-over locks may linger
	departures int
	complaint  string // the disagreement last reported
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

func (e *engine) noteMembers(list memberList) {
	members := list.members
	now, present := time.Now(), setOf(members)
	e.mu.Lock()
	defer e.mu.Unlock()
	g := &e.group
	maps.DeleteFunc(g.departed, func(id string, since time.Time) bool { return present[id] || now.Sub(since) > 2*e.timing.lockTTL })
	if slices.Equal(g.members, members) {
		return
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
	e.comparing.join(e, list)
}

// compareMembers reports what makes a group leave queues unread or filter wrongly.
func (e *engine) compareMembers(lists []memberList) {
	list := lists[len(lists)-1]
	var complaint string
	if first := slices.Index(list.members, e.cluster.ID()); slices.Contains(list.members[first+1:], e.cluster.ID()) {
		complaint = fmt.Sprintf("the group lists client id %q twice; unless this client has just reconnected, "+
			"two members read the same queues, so give each its own Instance", e.cluster.ID())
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
	e.mu.Lock()
	own := e.wireSubscriptions()
	e.mu.Unlock()
	resp, err := e.cluster.Call(e.open, list.addr, protocol.NewCommand(protocol.ReqConsumerConns, &protocol.GroupRequest{Group: e.wireGroup(), Broker: list.broker}, nil))
	if err != nil {
		return ""
	}
	group, err := protocol.Unmarshal[protocol.Connections](resp.Body)
	if err != nil || len(group.Subscriptions) == 0 || len(own) == 0 {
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
