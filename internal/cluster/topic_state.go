package cluster

import (
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/protocol"
)

const (
	// The pause before an early refresh doubles from firstEarlyPause, earlyPauseSteps times, and is then maxEarlyPause.
	firstEarlyPause = 50 * time.Millisecond
	earlyPauseSteps = 6
	maxEarlyPause   = 2 * time.Second
	// expectReturnFor is how long a route that lost a broker is refreshed early, to see the broker come back.
	expectReturnFor = 10 * time.Minute
)

// A topicState is the route of one topic, and the schedule for refreshing it. The mutex of the routeTable guards it,
// and must be held for all its methods.
type topicState struct {
	route          *Route // nil until a route is found
	watched        bool   // the client stays connected to the route's brokers
	permanent      bool   // the topic is never idle
	templateQueues int    // while route is a template, the most queues that it may have on a broker; otherwise zero

	// These are for SendHealth, and last until a name server gives a route.
	whyNoRoute      error
	missingOnBroker bool // a broker has answered that it does not have the topic

	use      *TopicUse
	lastUsed time.Time // when the maintainer last saw that the topic was in use

	firstFound     time.Time // stays zero if the first route was a template
	lastFetch      time.Time
	nextRefresh    time.Time
	earlyRefreshes int                  // how many refreshes in a row were early
	failing        bool                 // the last refresh failed, and OnError has heard of it
	unanswered     bool                 // the last refresh failed in a way that may pass
	leftAt         map[string]time.Time // when each address that has left the route did so
}

// hasRealRoute reports whether the topic is known to exist.
func (t *topicState) hasRealRoute() bool { return t.route != nil && !t.route.Template }

// sampleUse brings lastUsed up to date. Users of a topic only set a flag, so that a send need not read the clock for it.
func (t *topicState) sampleUse(now time.Time) {
	wasUsed := t.use.takeUsed()
	if wasUsed {
		t.lastUsed = now
	}
}

// isIdle reports whether the topic may be forgotten. It must follow sampleUse. A route stays while the name servers are
// down, because it could not be fetched again.
func (t *topicState) isIdle(now time.Time) bool {
	return !t.permanent && !t.unanswered && now.Sub(t.lastUsed) >= forgetAfter
}

// addBrokersTo adds the names of the brokers whose addresses the topic's refreshes keep up to date.
func (t *topicState) addBrokersTo(names map[string]bool) {
	if t.route == nil || t.failing {
		return
	}
	for _, b := range t.route.Brokers {
		names[b.Name] = true
	}
}

// hasOnlyBrokersIn reports whether names has all the topic's brokers, also those that are away.
func (t *topicState) hasOnlyBrokersIn(names map[string]bool) bool {
	if t.route == nil {
		return true
	}
	hasOtherListed := slices.ContainsFunc(t.route.Brokers, func(b *Broker) bool { return !names[b.Name] })
	hasOtherPinned := slices.ContainsFunc(t.route.Pinned, func(q rocketmq.Queue) bool { return !protocol.IsLogical(q) && !names[q.Broker] })
	return !hasOtherListed && !hasOtherPinned
}

// setRoute stores a route that was fetched just now, and records which addresses have left it.
func (t *topicState) setRoute(r *Route, now time.Time) {
	if t.hasRealRoute() && t.route != r {
		for _, addr := range t.route.addrs() {
			t.leftAt[addr] = now
		}
		for _, addr := range r.addrs() {
			delete(t.leftAt, addr)
		}
	}
	maps.DeleteFunc(t.leftAt, func(_ string, left time.Time) bool { return now.Sub(left) > expectReturnFor })
	t.route = r
	t.lastFetch = now
	t.failing = false
	t.unanswered = false
	t.whyNoRoute = nil
	t.missingOnBroker = false
}

// scheduleRegularRefresh sets the next refresh to interval after the last fetch.
//
// A route that was found only recently is refreshed sooner, after a time equal to its age. It may lack a broker that
// was down when the client first asked, and no error would tell the client that this broker is back.
func (t *topicState) scheduleRegularRefresh(interval time.Duration) {
	age := max(t.lastFetch.Sub(t.firstFound), time.Second)
	t.nextRefresh = t.lastFetch.Add(min(age, interval))
}

// scheduleEarlyRefresh moves the next refresh to a short time after the last fetch. It reports whether that is earlier
// than before. The time grows with each early refresh in a row, to protect the name servers.
func (t *topicState) scheduleEarlyRefresh() bool {
	pause := maxEarlyPause
	if t.earlyRefreshes < earlyPauseSteps {
		pause = firstEarlyPause << t.earlyRefreshes
	}
	early := t.lastFetch.Add(pause)
	if !early.Before(t.nextRefresh) {
		return false
	}
	t.nextRefresh = early
	t.earlyRefreshes++
	return true
}

// beginRefresh records that the maintainer fetches the route now, and schedules the refresh after this one.
func (t *topicState) beginRefresh(now time.Time, interval time.Duration) {
	isRegular := t.nextRefresh.Sub(t.lastFetch) > maxEarlyPause
	if isRegular {
		t.earlyRefreshes = 0
	}
	t.lastFetch = now
	t.scheduleRegularRefresh(interval)
}

// A refreshOutcome is what the user must be told of a refresh.
type refreshOutcome uint8

const (
	refreshIsNoNews    refreshOutcome = iota // it failed as the one before it did, or the topic is no longer wanted
	refreshBeganToFail                       // it is the first of some failures in a row
	refreshWorked
)

// endRefresh records how the maintainer's fetch ended.
func (t *topicState) endRefresh(topic string, err error) refreshOutcome {
	notFound := errors.Is(err, rocketmq.ErrTopicNotFound)
	// The first send creates a topic that has a template route, and a group's first heartbeat creates its retry topic.
	hasTemplate := t.route != nil && t.route.Template
	notCreatedYet := notFound && (hasTemplate || protocol.IsRetryTopic(topic))

	failed := err != nil && !notCreatedYet
	failedBefore := t.failing
	t.failing = failed

	routeIsIncomplete := t.route == nil || len(t.leftAt) > 0
	errorMayPass := err != nil && !notFound && !errors.Is(err, rocketmq.ErrDenied)
	t.unanswered = errorMayPass
	if routeIsIncomplete || errorMayPass {
		t.lastFetch = time.Now()
		t.scheduleEarlyRefresh()
	}
	switch {
	case !failed:
		return refreshWorked
	case failedBefore:
		return refreshIsNoNews
	default:
		return refreshBeganToFail
	}
}
