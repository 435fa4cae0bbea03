package cluster

import (
	"context"
	"slices"
	"sync"

	"github.com/rocketmq/rocketmq"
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
	waiting turns[chan lane]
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

// takeForBacklog waits for a free lane to q's broker. Topics take turns. Unless it fails, the caller must give the lane back.
//
// The wait needs no time limit of its own, because each pull that has a lane times out on silence.
func (l *proxyLanes) takeForBacklog(ctx context.Context, q rocketmq.Queue) (lane, error) {
	granted := make(chan lane, 1)
	l.mu.Lock()
	lanes := l.ofBrokerLocked(q.Broker)
	lanes.waiting.push(q.Topic, granted)
	lanes.grant(q.Broker)
	l.mu.Unlock()

	select {
	case taken := <-granted:
		return taken, nil
	case <-ctx.Done():
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	select {
	case taken := <-granted:
		l.giveBackLocked(taken)
	default:
		lanes.waiting.remove(q.Topic, granted)
	}
	return lane{}, ctx.Err()
}

func (l *proxyLanes) giveBack(taken lane) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.giveBackLocked(taken)
}

func (l *proxyLanes) giveBackLocked(taken lane) {
	if taken.broker == "" {
		l.longPolls[taken.number-1]--
		return
	}
	lanes := l.backlogs[taken.broker]
	lanes.busy[taken.number-1] = false
	lanes.grant(taken.broker)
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
func (b *brokerLanes) grant(broker string) {
	i := slices.Index(b.busy[:], false)
	if i < 0 || b.waiting.isEmpty() {
		return
	}
	b.busy[i] = true
	b.waiting.pop() <- lane{broker: broker, number: i + 1}
}
