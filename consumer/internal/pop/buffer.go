package pop

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/rocketmq/rocketmq/consumer/internal/dispatch"
	"github.com/rocketmq/rocketmq/consumer/internal/retry"
	"github.com/rocketmq/rocketmq/consumer/internal/task"
)

// maxSettling is how many messages may wait for the broker's answer before no more are popped. So handlers that are
// quicker than the broker leave no more than it can take before the deadlines.
const maxSettling = 512

var errUndeliverable = errors.New("rocketmq: the message could not be decoded or unpacked")

// release gives a message back at once, and at no cost.
var release = change{costsNoAttempt: true}

// A buffer holds the messages that one broker has handed out to this member, until each is settled.
// It is a dispatch.Source, and is safe for concurrent use.
type buffer struct {
	broker  *broker
	feed    dispatch.Feed
	settler *settler
	// fewSettling is notified when the messages that are settling fall below maxSettling.
	fewSettling task.Event

	mu         sync.Mutex // guards the fields below, each entry, and the settler's fields
	entries    map[dispatch.Ticket]*entry
	line       []*entry // those that are waiting, in the order in which they start
	counts     [stateCount]int
	lastTicket dispatch.Ticket
	isStopped  bool // no call begins, and each message that no handler has is given back
	isDone     bool // nothing is left, and nothing more is taken
}

func newBuffer(b *broker, l *link) *buffer {
	buf := &buffer{broker: b, entries: map[dispatch.Ticket]*entry{}}
	buf.feed = b.set.opts.Dispatcher.Attach(buf, b.topic.meter)
	buf.settler = newSettler(buf, l)
	return buf
}

// add takes the messages of a pop.
func (b *buffer) add(a *answer) {
	b.broker.topic.meter.Fetched(len(a.entries))
	if b.admit(a) {
		b.feed.Ready()
	}
}

func (b *buffer) admit(a *answer) (isReady bool) {
	now := time.Now()
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.isDone {
		return false
	}
	a.unfinished = len(a.entries)
	waitedBefore := len(b.line)
	for i := range a.entries {
		e := &a.entries[i]
		b.lastTicket++
		e.ticket = b.lastTicket
		b.entries[e.ticket] = e
		switch {
		case e.fate == notWanted:
			b.settleLocked(e, outcome{way: byAck})
		case e.fate == damaged:
			b.deadLetterLocked(e, retry.Reason{Err: errUndeliverable, Text: errUndeliverable.Error()}, b.broker.set.opts.InvisibleTime)
		case e.fate != toHandle || b.isStopped:
			b.giveBackLocked(e, release)
		default:
			b.enqueueLocked(e, now)
		}
	}
	b.broker.demand.adjust(len(b.line)-waitedBefore, a.bytes)
	b.settler.keepTickingLocked()
	return len(b.line) > 0
}

// enqueueLocked leaves it to the caller to tell the Demand and the dispatcher.
func (b *buffer) enqueueLocked(e *entry, now time.Time) {
	b.moveLocked(e, waiting)
	e.waitingSince = now
	b.line = append(b.line, e)
}

// moveLocked is the one place that changes a message's state.
func (b *buffer) moveLocked(e *entry, to state) {
	if e.state == retryWait {
		e.retryTimer.Stop()
	}
	b.counts[e.state]--
	b.counts[to]++
	if e.state == settling && b.counts[settling] == maxSettling-1 {
		b.fewSettling.Notify()
	}
	e.state = to
	if b.isStopped {
		b.broker.changed.Notify()
	}
}

// settleLocked has the broker told of an outcome. The message must not be in the line.
func (b *buffer) settleLocked(e *entry, o outcome) {
	b.moveLocked(e, settling)
	e.outcome = o
	b.settler.proceedLocked(e)
}

func (b *buffer) giveBackLocked(e *entry, c change) {
	o := outcome{way: e.wayBack(c), change: c}
	if c.costsNoAttempt && b.broker.isVacated.Load() {
		// This member could get it from the group's retry topic, have no handler for it, and so use up all its attempts.
		o.way = byChange
		o.failedSendBacks = maxFailedSendBacks
		e.lease.isLapsed = e.lease.isLapsed || !e.lease.mayChange
	}
	b.settleLocked(e, o)
}

// deadLetterLocked has the message come again after orAfter, if no broker takes the dead letter.
func (b *buffer) deadLetterLocked(e *entry, why retry.Reason, orAfter time.Duration) {
	b.settleLocked(e, outcome{way: bySendBack, deadLetter: &why, change: change{after: orAfter}})
}

// removeLocked forgets a message that is not in the line.
func (b *buffer) removeLocked(e *entry) {
	b.moveLocked(e, absent)
	delete(b.entries, e.ticket)
	e.answer.unfinished--
	if e.answer.unfinished == 0 {
		b.broker.demand.adjust(0, -e.answer.bytes)
	}
}

// releaseWaitingLocked gives back the waiting messages that pass the test, which also gets their place in the line.
func (b *buffer) releaseWaitingLocked(test func(place int, e *entry) bool) {
	waitedBefore := len(b.line)
	for place, e := range b.line {
		if test(place, e) {
			b.giveBackLocked(e, release)
		}
	}
	b.line = slices.DeleteFunc(b.line, func(e *entry) bool { return e.state != waiting })
	if len(b.line) < waitedBefore {
		b.broker.demand.adjust(len(b.line)-waitedBefore, 0)
	}
}

// releaseAllLocked gives back the messages in a state other than waiting.
func (b *buffer) releaseAllLocked(in state) {
	for _, e := range b.entries {
		if e.state == in {
			b.giveBackLocked(e, release)
		}
	}
}

// stop begins no more calls, and gives back the messages that no handler has. It may be repeated.
func (b *buffer) stop() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.isStopped = true
	b.releaseWaitingLocked(func(int, *entry) bool { return true })
	b.releaseAllLocked(retryWait)
}

// releaseRunning gives back the messages of calls that have not returned in time. Their results then count for nothing.
func (b *buffer) releaseRunning() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.releaseAllLocked(running)
}

// abandon follows stop. It forgets the messages that are left, which come again at their deadlines.
func (b *buffer) abandon() leftovers {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.isDone = true
	for _, e := range b.entries {
		b.settler.dropLocked(e)
	}
	return b.settler.endLocked()
}

func (b *buffer) awaitFewSettling(ctx context.Context) error {
	areFew := func() bool { return b.tally().settling < maxSettling }
	if areFew() {
		return nil
	}
	return b.fewSettling.Await(ctx, areFew)
}

// A tally counts a buffer's messages at one moment.
type tally struct {
	waiting, running, retryWait, settling int
	// sendBacks are those under way, and settled counts the requests that have succeeded so far.
	sendBacks, settled int
}

func (t tally) total() int { return t.waiting + t.running + t.retryWait + t.settling }

func (b *buffer) tally() tally {
	b.mu.Lock()
	defer b.mu.Unlock()
	return tally{
		waiting: b.counts[waiting], running: b.counts[running], retryWait: b.counts[retryWait], settling: b.counts[settling],
		sendBacks: b.settler.sendBacks, settled: b.settler.succeeded,
	}
}
