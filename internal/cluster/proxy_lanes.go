package cluster

import (
	"slices"
	"sync"
)

const (
	// backlogLanes is how many pulls that expect messages may be under way through a proxy, for each broker.
	backlogLanes = 4
	// longPollLanes is how many connections to a proxy carry long polls. Any further long polls share them.
	longPollLanes = 32
)

// A lane names one of the connections to a proxy that carry only pulls. The zero lane is none of them.
type lane struct {
	broker string // whose backlog it carries; empty for long polls
	number int    // from 1
}

// proxyLanes gives each pull through a proxy a connection to itself.
//
// A proxy drops any answer, without an error, while more than 64 KiB wait to be written to that connection. One answer
// to a pull is enough for that. So no commit, lock, heartbeat or other pull can safely share its connection.
//
// Each broker has its own lanes for backlogs, so that a silent one does not hold up the others. The zero value is ready to use.
type proxyLanes struct {
	mu        sync.Mutex // guards the fields below
	backlogs  map[string]*brokerLanes
	longPolls [longPollLanes]int // how many each lane carries
}

// brokerLanes are the lanes for one broker's backlog.
type brokerLanes struct {
	busy    [backlogLanes]bool
	waiting turns[*laneClaim]
}

// A laneClaim is one pull's place in the line for a broker's lanes.
type laneClaim struct {
	topic, broker string
	ready         chan struct{} // closed once lane is set
	lane          lane
}

// takeForLongPoll returns the lane that carries the fewest long polls. The caller must give it back.
func (l *proxyLanes) takeForLongPoll() lane {
	l.mu.Lock()
	defer l.mu.Unlock()
	counts := l.longPolls[:]
	i := slices.Index(counts, slices.Min(counts))
	counts[i]++
	return lane{number: i + 1}
}

func (l *proxyLanes) giveBackLongPoll(taken lane) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.longPolls[taken.number-1]--
}

// claim asks for a lane to a broker. Topics take turns. The caller must call release in every case.
func (l *proxyLanes) claim(topic, broker string) *laneClaim {
	c := &laneClaim{topic: topic, broker: broker, ready: make(chan struct{})}
	l.mu.Lock()
	defer l.mu.Unlock()
	lanes := l.ofBrokerLocked(broker)
	lanes.waiting.push(topic, c)
	lanes.grant()
	return c
}

// release frees the claim's lane, or its place in the line.
func (l *proxyLanes) release(c *laneClaim) {
	l.mu.Lock()
	defer l.mu.Unlock()
	lanes := l.backlogs[c.broker]
	if c.lane == (lane{}) {
		lanes.waiting.remove(c.topic, c)
		return
	}
	lanes.busy[c.lane.number-1] = false
	lanes.grant()
}

func (l *proxyLanes) ofBrokerLocked(broker string) *brokerLanes {
	if l.backlogs == nil {
		l.backlogs = map[string]*brokerLanes{}
	}
	if l.backlogs[broker] == nil {
		l.backlogs[broker] = new(brokerLanes)
	}
	return l.backlogs[broker]
}

// grant gives a free lane, if there is one, to the pull whose turn it is.
func (b *brokerLanes) grant() {
	i := slices.Index(b.busy[:], false)
	if i < 0 || b.waiting.isEmpty() {
		return
	}
	b.busy[i] = true
	c := b.waiting.pop()
	c.lane = lane{broker: c.broker, number: i + 1}
	close(c.ready)
}
