package buffer

import (
	"context"
	"time"

	"github.com/rocketmq/rocketmq/consumer/internal/fetch"
)

// fetching is what a Buffer knows of its fetcher. The methods in this file implement fetch.Buffer.
type fetching struct {
	cancelRound context.CancelFunc // nil before the first
	rewound     bool               // by a pause, during this round
	moves       int

	stalled  bool // no pull is under way, and none can be made now
	resumeAt int  // the backlog at which a stalled fetcher is woken

	// crowdsOthers is what the budget said when the fetcher last asked for the demand.
	crowdsOthers bool

	end        int64
	endWasSet  bool
	beganAt    time.Time // of the first round
	lastAnswer time.Time
}

// firstAnswerWait is how long a new queue's end counts as 0, and not as unknown. Programs compare End and Committed just
// after Start, and a healthy broker has answered long before this.
const firstAnswerWait = time.Second

// knownEnd returns the queue's end, or fetch.UnknownEnd.
func (f *fetching) knownEnd() int64 {
	if !f.endWasSet && !f.beganAt.IsZero() && time.Since(f.beganAt) >= firstAnswerWait {
		return fetch.UnknownEnd
	}
	return f.end
}

// endRound abandons the pulls under way. The fetcher then begins again from the Buffer's offset and filter.
func (f *fetching) endRound() {
	if f.cancelRound != nil {
		f.cancelRound()
	}
	f.rewound = false
}

// readAhead counts the messages that make it needless to fetch more. Those that wait behind a message of their own key
// do not count, or one busy key would keep all the others from being fetched. They do count once they have reached
// maxAhead, or take the memory that other queues need.
func (f *fetching) readAhead(s *Subscription, maxAhead int, l *ledger) int {
	if s.orderKey() != nil && !f.crowdsOthers && s.isWithinMaxAhead(l.nextTicket, maxAhead, l) {
		return l.order.startable()
	}
	return l.backlog()
}

// BeginFetching implements fetch.Buffer.
func (b *Buffer) BeginFetching(parent context.Context) context.Context {
	round, cancel := context.WithCancel(parent)
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.fetching.cancelRound == nil {
		b.fetching.beganAt = time.Now()
	}
	b.fetching.cancelRound = cancel
	return round
}

// Demand implements fetch.Buffer.
func (b *Buffer) Demand() fetch.Demand {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.fetching.crowdsOthers = b.subscription.orderKey() != nil && b.opts.Budget.CrowdsOthers()
	d := fetch.Demand{
		Offset:    b.ledger.next,
		Filter:    b.subscription.Filter,
		Backlog:   b.fetching.readAhead(&b.subscription, b.opts.MaxAhead, &b.ledger),
		BatchSize: 1,
		Moves:     b.fetching.moves,
		Paused:    b.paused || b.stopped || b.reordering,
	}
	if h := b.subscription.Handler; h != nil && h.Many != nil {
		d.BatchSize = h.BatchSize
	}
	return d
}

// Stall implements fetch.Buffer.
func (b *Buffer) Stall(resumeAt int) {
	b.mu.Lock()
	b.fetching.stalled = true
	b.fetching.resumeAt = resumeAt
	b.wakeOwnerLocked() // the backlog may have shrunk since the fetcher looked
	b.mu.Unlock()
	b.offer() // a batch that waits to fill would now wait in vain
}

// EndStall implements fetch.Buffer.
func (b *Buffer) EndStall() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.fetching.stalled = false
}

// wakeOwnerLocked notifies the queue's goroutine if what it waits for has come: room to pull, or the end of a drain.
func (b *Buffer) wakeOwnerLocked() {
	if b.reordering && b.ledger.backlog() == 0 && b.ledger.inFlight() == 0 {
		b.reordering = false
		b.ledger.order = b.subscription.newOrder(b.opts.Order)
		b.opts.Wake.Notify()
	}
	if b.fetching.stalled && b.fetching.readAhead(&b.subscription, b.opts.MaxAhead, &b.ledger) <= b.fetching.resumeAt {
		b.fetching.stalled = false
		b.opts.Wake.Notify()
	}
	if b.stopped && b.ledger.inFlight() == 0 {
		b.opts.Wake.Notify()
	}
}

// Expects implements fetch.Buffer.
func (b *Buffer) Expects(round context.Context, offset int64) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.expectsLocked(round, offset)
}

func (b *Buffer) expectsLocked(round context.Context, offset int64) bool {
	return round.Err() == nil && offset == b.ledger.next && !b.paused && !b.stopped && !b.reordering
}

// Add implements fetch.Buffer.
func (b *Buffer) Add(round context.Context, f fetch.Fetched) bool {
	c := b.ledger.newChunk(f, time.Now())
	b.mu.Lock()
	orderKey := b.subscription.orderKey()
	if orderKey != nil && b.expectsLocked(round, f.From) {
		b.mu.Unlock()
		b.keys.findAll(c, orderKey) // a new subscription meanwhile ends the round
		b.mu.Lock()
	}
	expected := b.expectsLocked(round, f.From)
	if expected {
		b.ledger.add(c, f.Next)
	}
	b.mu.Unlock()
	b.offer()
	return expected
}

// SetEnd implements fetch.Buffer.
func (b *Buffer) SetEnd(end int64, byPull bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.fetching.end = end
	b.fetching.endWasSet = true
	if byPull {
		b.fetching.lastAnswer = time.Now()
	}
}

// Correct implements fetch.Buffer.
func (b *Buffer) Correct(round context.Context, from, to int64) (next int64, ok bool) {
	b.mu.Lock()
	if round.Err() != nil || from != b.ledger.next {
		b.mu.Unlock()
		return 0, false
	}
	if to > from {
		// The broker has deleted old messages. Those that were fetched before that are still to be handled.
		b.ledger.next = to
		b.mu.Unlock()
		return to, true
	}
	// The queue has lost its tail. Unfinished messages may lie before the new end, and must not be skipped.
	to = min(to, b.ledger.position())
	b.moveToLocked(to)
	b.mu.Unlock()
	b.afterMove()
	return to, true
}
