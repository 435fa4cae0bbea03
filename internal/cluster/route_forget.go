package cluster

import (
	"maps"
	"slices"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/protocol"
)

// These methods of the routeTable forget the topics that are idle, and bring them back.

// forgetAfter is how long a topic must be idle before the client forgets it.
const forgetAfter = 5 * time.Minute

// A forgottenRoute is all that a producer keeps of a forgotten topic. It is enough to rebuild Route.Pinned.
type forgottenRoute struct {
	pinned         []queueCount
	templateQueues int // as in topicState
	// static is the whole route of a static topic, whose queues do not name its brokers. It is nil for a plain topic.
	static *Route
}

func newForgottenRoute(t *topicState) forgottenRoute {
	f := forgottenRoute{pinned: countQueues(t.route.Pinned), templateQueues: t.templateQueues}
	if t.route.IsStatic() {
		f.static = t.route
	}
	return f
}

// A queueCount stands for a broker's queues with the ids 0 to count-1.
type queueCount struct {
	broker string
	count  int
}

// countQueues returns the short form of a route's Pinned.
func countQueues(pinned []rocketmq.Queue) []queueCount {
	var counts []queueCount
	for _, q := range pinned {
		if q.ID == 0 {
			counts = append(counts, queueCount{broker: q.Broker})
		}
		counts[len(counts)-1].count++
	}
	return counts
}

func (f forgottenRoute) queues(topic string) []rocketmq.Queue {
	var queues []rocketmq.Queue
	for _, entry := range f.pinned {
		queues = appendQueues(queues, topic, entry.broker, entry.count)
	}
	return queues
}

func (f forgottenRoute) hasBroker(name string) bool {
	return slices.ContainsFunc(f.pinned, func(entry queueCount) bool { return entry.broker == name })
}

// forgetIdle removes the topics that are idle, and returns their names and the TopicUse of each. If keepPinned is set,
// it keeps a forgottenRoute for each.
func (rt *routeTable) forgetIdle(keepPinned bool) (idle []string, uses map[*TopicUse]bool) {
	rt.mu.Lock()
	defer rt.mu.Unlock()
	idle = rt.idleTopicsLocked()
	if len(idle) == 0 {
		return nil, nil
	}
	uses = map[*TopicUse]bool{}
	for _, topic := range idle {
		t := rt.topics[topic]
		uses[t.use] = true
		delete(rt.topics, topic)
		if keepPinned && t.route != nil {
			rt.forgotten[topic] = newForgottenRoute(t)
		}
	}
	rt.markUnrefreshedBrokersLocked()
	return idle, uses
}

// idleTopicsLocked returns the topics to forget now. An idle topic of KeepConnected stays if it has a broker that no
// other watched topic leads to.
func (rt *routeTable) idleTopicsLocked() []string {
	now := time.Now()
	var idle []string
	for topic, t := range rt.topics {
		if rt.moveKeysAfter > 0 && t.route != nil && len(t.route.AwaySince) > 0 {
			t.use.markUsed() // only refreshes can show that the broker stays away until its keys move
		}
		t.sampleUse(now)
		if t.isIdle(now) {
			idle = append(idle, topic)
		}
	}
	if len(idle) == 0 {
		return nil
	}

	connected := map[string]bool{} // the brokers of the watched topics that stay
	for _, t := range rt.topics {
		if t.watched && !t.isIdle(now) {
			t.addBrokersTo(connected)
		}
	}
	slices.Sort(idle) // so that the same topics stay each time
	var forget []string
	for _, topic := range idle {
		t := rt.topics[topic]
		if t.watched && !t.hasOnlyBrokersIn(connected) {
			t.addBrokersTo(connected)
		} else {
			forget = append(forget, topic)
		}
	}
	return forget
}

// markUnrefreshedBrokersLocked marks the brokers that no remaining route lists.
func (rt *routeTable) markUnrefreshedBrokersLocked() {
	listed := map[string]bool{}
	for _, t := range rt.topics {
		t.addBrokersTo(listed)
	}
	known := maps.Clone(rt.knownBrokers())
	for name, b := range known {
		if !listed[name] {
			known[name] = b.withUnrefreshed(true)
		}
	}
	rt.brokers.Store(&known)
}

// isForgotten reports whether the table has a forgottenRoute for a topic.
func (rt *routeTable) isForgotten(topic string) bool {
	rt.mu.RLock()
	defer rt.mu.RUnlock()
	_, found := rt.forgotten[topic]
	return found
}

// restore gives a forgotten topic a route for sending, without the name servers, and has it refreshed at once. It returns
// the topic's route.
func (rt *routeTable) restore(topic string) *Route {
	rt.mu.Lock()
	defer rt.mu.Unlock()
	return rt.restoreLocked(topic)
}

func (rt *routeTable) restoreLocked(topic string) *Route {
	t := rt.findOrAddLocked(topic)
	f, found := rt.forgotten[topic]
	if !found { // another goroutine has fetched the route
		return t.route
	}
	delete(rt.forgotten, topic)
	if f.static != nil {
		t.route = f.static
		return t.route
	}

	queues := f.queues(topic)
	r := &Route{Write: queues, Pinned: queues, Template: f.templateQueues > 0}
	known := maps.Clone(rt.knownBrokers())
	for _, name := range slices.SortedFunc(maps.Keys(known), protocol.CompareJava) {
		if f.hasBroker(name) {
			known[name] = known[name].withUnrefreshed(false)
			r.Brokers = append(r.Brokers, known[name])
		}
	}
	rt.brokers.Store(&known)
	t.route = r
	t.templateQueues = f.templateQueues
	return r
}

// restoreForRetiredLocked restores the forgotten topics of each broker that is in before and not in after. Those are a
// topic's pinned queues, and such a broker has lost its write permission. The forgotten topics must see that before the
// broker leaves their routes, or their keys would stay with it for ever.
func (rt *routeTable) restoreForRetiredLocked(before, after []rocketmq.Queue) {
	remaining := forgottenRoute{pinned: countQueues(after)}
	for _, entry := range countQueues(before) {
		if remaining.hasBroker(entry.broker) {
			continue
		}
		for topic, f := range rt.forgotten {
			if f.hasBroker(entry.broker) {
				rt.restoreLocked(topic)
			}
		}
	}
}
