package cluster

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/protocol"
)

// distrustOlderFor is how long a queue stays with its leader when a route names a leader of an older epoch. Such a route
// was overtaken, or is from a name server that is behind. If it lasts, the topic has been made again.
const distrustOlderFor = time.Minute

// A staticRoute is what the Route of a static topic has beyond that of a plain one.
type staticRoute struct {
	leaders      map[rocketmq.Queue]string // the broker's name, for each logical queue that one claims
	physicalRead []rocketmq.Queue
}

func (s *staticRoute) equal(other *staticRoute) bool {
	if s == nil || other == nil {
		return s == other
	}
	return maps.Equal(s.leaders, other.leaders) && slices.Equal(s.physicalRead, other.physicalRead)
}

// IsStatic reports whether the topic is a static one. Read, Write and Pinned then have its logical queues, whose broker
// name is that of no broker. Brokers has the real brokers in either case.
func (r *Route) IsStatic() bool { return r.static != nil }

// PhysicalRead returns the readable queues as their brokers store them. For a plain topic, that is Read.
func (r *Route) PhysicalRead() []rocketmq.Queue {
	if r.static == nil {
		return r.Read
	}
	return r.static.physicalRead
}

// useLogicalQueues replaces the physical queues of a new route. Read and Pinned get every logical queue, whether or not
// it has a leader. So neither the members' shares nor the sharding keys change while a queue moves.
func (r *Route) useLogicalQueues(topic string, mappings map[string]protocol.MappingInfo) error {
	queues, err := logicalQueues(topic, mappings)
	if err != nil {
		return err
	}
	isWritable := map[string]bool{}
	for _, q := range r.Write {
		isWritable[q.Broker] = true
	}
	r.static = &staticRoute{leaders: map[rocketmq.Queue]string{}, physicalRead: r.Read}
	for q, c := range claimsIn(topic, mappings) {
		r.static.leaders[q] = c.broker
	}
	r.Read = queues
	r.Pinned = slices.Clone(queues)
	r.Write = slices.DeleteFunc(slices.Clone(queues), func(q rocketmq.Queue) bool { return !isWritable[r.static.leaders[q]] })
	return nil
}

// logicalQueues returns a static topic's queues, sorted. While queues are being added, the brokers disagree on their
// number. The highest counts, as in the Java client.
func logicalQueues(topic string, mappings map[string]protocol.MappingInfo) ([]rocketmq.Queue, error) {
	totals := map[string]int{} // by logical broker
	for broker, m := range mappings {
		if m.TotalQueues < 0 {
			return nil, fmt.Errorf("broker %.200q gives the static topic %d queues", broker, m.TotalQueues)
		}
		name := protocol.LogicalBroker(m.Scope)
		totals[name] = max(totals[name], m.TotalQueues)
	}
	var entries []protocol.QueueData
	for _, name := range slices.SortedFunc(maps.Keys(totals), protocol.CompareJava) {
		entries = append(entries, protocol.QueueData{Broker: name, ReadQueues: totals[name]})
	}
	if err := checkQueueCount(entries); err != nil {
		return nil, err
	}
	var queues []rocketmq.Queue
	for _, entry := range entries {
		queues = appendQueues(queues, topic, entry.Broker, entry.ReadQueues)
	}
	return queues, nil
}

// A claim is a broker's word that it leads a logical queue.
type claim struct {
	broker string
	epoch  int64
	seenAt time.Time
}

// claims has the claim that counts for each logical queue of one topic.
type claims map[rocketmq.Queue]claim

// claimsIn reads a route's claims. Two brokers claim a queue while it moves, and the higher epoch wins.
func claimsIn(topic string, mappings map[string]protocol.MappingInfo) claims {
	found := claims{}
	now := time.Now()
	for _, broker := range slices.Sorted(maps.Keys(mappings)) { // so that all clients break a tie alike
		m := mappings[broker]
		for id := range m.Led {
			q := rocketmq.Queue{Topic: topic, Broker: protocol.LogicalBroker(m.Scope), ID: id}
			rival, hasRival := found[q]
			exists := 0 <= id && id < m.TotalQueues
			if exists && (!hasRival || rival.epoch < m.Epoch) {
				found[q] = claim{broker: broker, epoch: m.Epoch, seenAt: now}
			}
		}
	}
	return found
}

// knownClaims returns the claims of every static topic that the client has seen. The caller must not change them.
func (rt *routeTable) knownClaims() map[string]claims { return *rt.claims.Load() }

// storeClaims keeps the leaders that a name server's answer gives a topic. The answer's brokers must be stored already.
func (rt *routeTable) storeClaims(topic string, data *protocol.TopicRoute, r *Route) {
	rt.mu.Lock()
	defer rt.mu.Unlock()
	rt.storeClaimsLocked(topic, data, r)
}

// storeClaimsLocked leaves a queue that nobody claims with its last leader. It also keeps a queue from going back to a
// former leader, which takes sends for a moment after the new one has begun to. Those would be read out of order.
func (rt *routeTable) storeClaimsLocked(topic string, data *protocol.TopicRoute, r *Route) {
	before, wasStatic := rt.knownClaims()[topic]
	if !wasStatic && !r.IsStatic() {
		return
	}
	all := maps.Clone(rt.knownClaims())
	delete(all, topic)
	if r.IsStatic() {
		after := claimsIn(topic, data.Mappings)
		for _, q := range r.Read {
			old, wasClaimed := before[q]
			current, isClaimed := after[q]
			isOvertaken := current.epoch < old.epoch && time.Since(old.seenAt) < distrustOlderFor
			if wasClaimed && (!isClaimed || isOvertaken) {
				after[q] = old
			}
		}
		all[topic] = after
	}
	rt.claims.Store(&all)
}
