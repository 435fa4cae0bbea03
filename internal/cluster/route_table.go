package cluster

import (
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rocketmq/rocketmq/internal/protocol"
)

// A routeTable holds what the name servers have said: the routes of the topics in use, and the brokers' addresses.
// It makes no request. route_forget.go has its methods for idle topics.
type routeTable struct {
	refreshInterval time.Duration
	moveKeysAfter   time.Duration // see Options
	wakeMaintainer  func()        // never blocks, and takes no lock

	mu        sync.RWMutex // guards the next three and the topics' states, and lets only one goroutine at a time replace brokers or claims
	topics    map[string]*topicState
	forgotten map[string]forgottenRoute // by topic; none of these has a route in topics
	// masterChanges are those that have yet to be logged.
	masterChanges []masterChange
	// brokers holds each broker by name. Every request looks up a broker, so readers take no lock. A writer replaces
	// the whole map with a changed copy.
	brokers atomic.Pointer[map[string]*Broker]
	// claims holds the leaders of each static topic's queues, in the same way. Like brokers, it outlasts the routes.
	claims atomic.Pointer[map[string]claims]
}

func newRouteTable(refreshInterval, moveKeysAfter time.Duration, wakeMaintainer func()) *routeTable {
	rt := &routeTable{refreshInterval: refreshInterval, moveKeysAfter: moveKeysAfter, wakeMaintainer: wakeMaintainer}
	rt.topics = map[string]*topicState{}
	rt.forgotten = map[string]forgottenRoute{}
	rt.brokers.Store(&map[string]*Broker{})
	rt.claims.Store(&map[string]claims{})
	return rt
}

// knownBrokers returns every broker that a route has listed, by name. The caller must not change the map.
func (rt *routeTable) knownBrokers() map[string]*Broker { return *rt.brokers.Load() }

// route returns the stored route of a topic, or nil.
func (rt *routeTable) route(topic string) *Route {
	rt.mu.RLock()
	defer rt.mu.RUnlock()
	if t := rt.topics[topic]; t != nil {
		return t.route
	}
	return nil
}

// hold returns the stored route of a topic, and holds the topic. If there is no route, it returns nil and holds nothing.
func (rt *routeTable) hold(topic string) (*Route, *TopicUse) {
	rt.mu.RLock()
	defer rt.mu.RUnlock()
	t := rt.topics[topic]
	if t == nil || t.route == nil {
		return nil, nil
	}
	t.use.Hold()
	return t.route, t.use
}

// use is like route, and counts as a use of the topic.
func (rt *routeTable) use(topic string) *Route {
	r, use := rt.hold(topic)
	use.Release()
	return r
}

// store makes a route from a name server's answer, and keeps it. The route is a template if templateQueues is above
// zero. notify says that the topic is watched and its route has changed.
func (rt *routeTable) store(topic string, data *protocol.TopicRoute, templateQueues int) (r *Route, notify bool, err error) {
	rt.mu.Lock()
	defer rt.mu.Unlock()
	t := rt.findOrAddLocked(topic)
	previous := t.route
	isTemplate := templateQueues > 0
	if isTemplate && t.hasRealRoute() { // the topic was created while its template was being fetched
		return previous, false, nil
	}

	brokers := rt.storeBrokersLocked(data)
	wasPinned := rt.forgotten[topic].queues(topic)
	if previous != nil {
		wasPinned = previous.Pinned
	}
	r, err = newRoute(topic, data, brokers, wasPinned)
	if err != nil {
		return nil, false, fmt.Errorf("route of topic %q: %w", topic, err)
	}
	rt.storeClaimsLocked(topic, data, r)
	r.Template = isTemplate
	if previous != nil {
		r.continueAbsences(previous, rt.moveKeysAfter)
	}
	if r.equal(previous) {
		r = previous // so that a caller can see by the pointer that nothing has changed
	}
	delete(rt.forgotten, topic)
	if previous != nil && r != previous {
		rt.restoreForRetiredLocked(wasPinned, r.Pinned)
	}
	t.templateQueues = templateQueues
	t.setRoute(r, time.Now())
	if previous == nil {
		if !isTemplate {
			t.firstFound = t.lastFetch
		}
		t.earlyRefreshes = 0
		t.scheduleRegularRefresh(rt.refreshInterval)
	}
	rt.scheduleKeyMovesLocked(t)
	return r, t.watched && r != previous, nil
}

// scheduleKeyMovesLocked has a topic's route refreshed when the next broker is due to lose its keys.
func (rt *routeTable) scheduleKeyMovesLocked(t *topicState) {
	for _, since := range t.route.AwaySince {
		due := since.Add(rt.moveKeysAfter)
		if due.After(t.lastFetch) && due.Before(t.nextRefresh) {
			t.nextRefresh = due
			rt.wakeMaintainer()
		}
	}
}

// storeBrokers keeps the broker addresses from a name server's answer, and returns those brokers sorted by name.
func (rt *routeTable) storeBrokers(data *protocol.TopicRoute) []*Broker {
	rt.mu.Lock()
	defer rt.mu.Unlock()
	return rt.storeBrokersLocked(data)
}

func (rt *routeTable) storeBrokersLocked(data *protocol.TopicRoute) []*Broker {
	known := maps.Clone(rt.knownBrokers())
	listed := make([]*Broker, len(data.Brokers))
	for i, entry := range data.Brokers {
		listed[i] = newBroker(entry, known[entry.Name])
		if old := known[entry.Name]; old != nil && old.Addrs[masterID] != listed[i].Addrs[masterID] {
			rt.masterChanges = append(rt.masterChanges, masterChange{entry.Name, old.Addrs[masterID], listed[i].Addrs[masterID]})
		}
		known[entry.Name] = listed[i]
	}
	rt.brokers.Store(&known)
	slices.SortFunc(listed, func(a, b *Broker) int { return protocol.CompareJava(a.Name, b.Name) })
	return listed
}

// findOrAddLocked returns the state of a topic. The maintainer refreshes the topic's route until it is idle.
func (rt *routeTable) findOrAddLocked(topic string) *topicState {
	t := rt.topics[topic]
	if t == nil {
		t = &topicState{use: new(TopicUse), lastUsed: time.Now(), leftAt: map[string]time.Time{}}
		rt.topics[topic] = t
		rt.wakeMaintainer()
	}
	return t
}

// watch has the client stay connected to the brokers of a topic. If permanent is set, the topic is never idle.
func (rt *routeTable) watch(topic string, permanent bool) {
	rt.mu.Lock()
	defer rt.mu.Unlock()
	t := rt.findOrAddLocked(topic)
	t.permanent = t.permanent || permanent
	if !t.watched {
		t.watched = true
		rt.wakeMaintainer()
	}
}

func (rt *routeTable) remove(topic string) {
	rt.mu.Lock()
	defer rt.mu.Unlock()
	delete(rt.topics, topic)
}

// watchedBrokers yields the brokers of each watched topic. A broker appears once for each of its topics.
// The table is locked meanwhile.
func (rt *routeTable) watchedBrokers(yield func(*Broker) bool) {
	rt.mu.RLock()
	defer rt.mu.RUnlock()
	for _, t := range rt.topics {
		if !t.watched || t.route == nil {
			continue
		}
		for _, b := range t.route.Brokers {
			if !yield(b) {
				return
			}
		}
	}
}

// hasLeftARoute reports whether addr has recently left the route of some topic.
func (rt *routeTable) hasLeftARoute(addr string) bool {
	rt.mu.RLock()
	defer rt.mu.RUnlock()
	for _, t := range rt.topics {
		if _, left := t.leftAt[addr]; left {
			return true
		}
	}
	return false
}

// refreshEarly has the route of a topic refreshed before its regular time.
func (rt *routeTable) refreshEarly(topic string) {
	rt.mu.Lock()
	defer rt.mu.Unlock()
	t := rt.topics[topic]
	if t == nil {
		return
	}
	moved := t.scheduleEarlyRefresh()
	if moved {
		rt.wakeMaintainer()
	}
}

// brokerLost is called when a connection to the broker at addr has ended, or could not be opened. The maintainer then
// dials again, and refreshes early the routes that list addr.
func (rt *routeTable) brokerLost(addr string) {
	rt.mu.Lock()
	defer rt.mu.Unlock()
	for _, t := range rt.topics {
		if t.route != nil && slices.Contains(t.route.addrs(), addr) {
			t.scheduleEarlyRefresh()
		}
	}
	rt.wakeMaintainer()
}

// takeDue returns the topics whose routes must be refreshed now, and schedules their next refresh.
func (rt *routeTable) takeDue() []string {
	now := time.Now()
	rt.mu.Lock()
	defer rt.mu.Unlock()
	var due []string
	for topic, t := range rt.topics {
		if !t.nextRefresh.After(now) {
			t.beginRefresh(now, rt.refreshInterval)
			due = append(due, topic)
		}
	}
	return due
}

// recordRefresh takes the result of refreshing a topic that takeDue returned. templateQueues is above zero if the
// topic's route is a template.
func (rt *routeTable) recordRefresh(topic string, err error) (outcome refreshOutcome, templateQueues int) {
	rt.mu.Lock()
	defer rt.mu.Unlock()
	t := rt.topics[topic]
	if t == nil { // Unwatch was called during the refresh
		return refreshIsNoNews, 0
	}
	outcome = t.endRefresh(topic, err)
	return outcome, t.templateQueues
}

func (rt *routeTable) untilNextRefresh() time.Duration {
	rt.mu.RLock()
	defer rt.mu.RUnlock()
	wait := rt.refreshInterval
	for _, t := range rt.topics {
		wait = min(wait, time.Until(t.nextRefresh))
	}
	return wait
}
