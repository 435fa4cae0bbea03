package consumer

import (
	"cmp"
	"slices"
	"time"

	"github.com/rocketmq/rocketmq"
)

type slotState uint8

const (
	waiting slotState = iota
	taken             // with a handler, or being handed back
	lent              // with the caller of Poll
	parked            // waiting for the time of a retry in place
	finished
)

// A slot is the consumer's own record of a message, since the user may change the Received.
type slot struct {
	msg               *rocketmq.Received
	topic             string
	offset, logOffset int64
	storedAt          int64 // in milliseconds
	attempt           int
	state             slotState
	delivered         bool // msg has been given to the user
	doomed            bool // only the dead-letter queue is left for it
}

// message returns what the user gets: a copy from the second delivery on, since the first is the user's to keep.
func (s *slot) message() *rocketmq.Received {
	if s.delivered {
		again := *s.msg
		again.Topic, again.Offset, again.Attempt = s.topic, s.offset, s.attempt
		return &again
	}
	s.delivered = true
	return s.msg
}

// A batch is what one pull brought.
type batch struct {
	slots   []slot // ascending, never empty
	first   int64  // the offset of slots[0]
	open    int    // slots not finished
	bytes   int    // charged to the budget
	arrived time.Time
	dropped bool // by a move of the queue's position, so that nothing in it counts any more
}

// A ref points at a slot.
type ref struct {
	b *batch
	i int
}

func (r ref) slot() *slot { return &r.b.slots[r.i] }

// A ledger tracks one queue's messages from their fetching to their end, and so knows what may be committed.
// Finished batches leave it wherever they lie, so one slow message holds up nothing but the offset.
type ledger struct {
	next    int64    // where fetching goes on
	batches []*batch // those with an unfinished message, ascending
	fresh   []*batch // the last of them, with messages never taken
	at      int      // the first such message of fresh[0]
	again   []ref    // to be taken before the fresh ones, ascending

	waiting, inFlight, parked int
	refund                    func(bytes int)
}

// add appends a pull's messages, which may be none, and moves on to next.
func (l *ledger) add(slots []slot, bytes int, next int64, now time.Time) {
	l.next = next
	if len(slots) == 0 {
		l.refund(bytes)
		return
	}
	b := &batch{slots: slots, first: slots[0].offset, open: len(slots), bytes: bytes, arrived: now}
	l.batches, l.fresh = append(l.batches, b), append(l.fresh, b)
	l.waiting += len(slots)
}

// backlog counts the messages that have yet to be taken.
func (l *ledger) backlog() int { return l.waiting + l.parked }

// peek returns what take would. Something must be waiting.
func (l *ledger) peek() ref {
	if len(l.again) > 0 {
		return l.again[0]
	}
	return ref{l.fresh[0], l.at}
}

// take hands out the waiting message with the lowest offset.
func (l *ledger) take() ref {
	r := l.peek()
	if len(l.again) > 0 {
		l.again = dropFirst(l.again)
	} else if l.at++; l.at == len(r.b.slots) {
		l.fresh, l.at = dropFirst(l.fresh), 0
	}
	r.slot().state = taken
	l.waiting--
	l.inFlight++
	return r
}

// finish ends a message that was taken.
func (l *ledger) finish(r ref) {
	r.slot().state = finished
	l.inFlight--
	if r.b.open--; r.b.open == 0 && !r.b.dropped {
		l.remove(r.b)
	}
}

// park keeps a message that was taken, unfinished, until revive.
func (l *ledger) park(r ref) {
	r.slot().state = parked
	l.inFlight--
	if !r.b.dropped {
		l.parked++
	}
}

func (l *ledger) revive(r ref) {
	if r.b.dropped {
		return
	}
	r.slot().state = waiting
	l.parked--
	l.waiting++
	i, _ := slices.BinarySearchFunc(l.again, r.slot().offset, func(r ref, offset int64) int { return cmp.Compare(r.slot().offset, offset) })
	l.again = slices.Insert(l.again, i, r)
}

// uncharge returns a batch's bytes to the budget.
func (l *ledger) uncharge(b *batch) {
	l.refund(b.bytes)
	b.bytes = 0
}

// unchargeIfTaken does so once each of its messages has been taken.
func (l *ledger) unchargeIfTaken(b *batch) {
	if len(l.fresh) == 0 || l.fresh[0].first > b.first {
		l.uncharge(b)
	}
}

func (l *ledger) remove(b *batch) {
	l.uncharge(b)
	if i := l.batchOf(b.first); i == 0 {
		l.batches = dropFirst(l.batches)
	} else {
		l.batches = slices.Delete(l.batches, i, i+1)
	}
}

// batchOf returns the index of the last batch that starts at or before offset, or -1.
func (l *ledger) batchOf(offset int64) int {
	i, found := slices.BinarySearchFunc(l.batches, offset, func(b *batch, offset int64) int { return cmp.Compare(b.first, offset) })
	if found {
		return i
	}
	return i - 1
}

// find returns the message at offset, unless its batch has left the ledger.
func (l *ledger) find(offset int64) (ref, bool) {
	i := l.batchOf(offset)
	if i < 0 {
		return ref{}, false
	}
	b := l.batches[i]
	j, found := slices.BinarySearchFunc(b.slots, offset, func(s slot, offset int64) int { return cmp.Compare(s.offset, offset) })
	return ref{b, j}, found
}

// oldest returns the unfinished message with the lowest offset, or nil.
func (l *ledger) oldest() *slot {
	if len(l.batches) > 0 {
		for i := range l.batches[0].slots {
			if s := &l.batches[0].slots[i]; s.state != finished {
				return s
			}
		}
	}
	return nil
}

// position is the offset that may be committed.
func (l *ledger) position() int64 {
	if s := l.oldest(); s != nil {
		return s.offset
	}
	return l.next
}

// unread gives up the messages that were never taken, to be fetched again, and reports whether there were any.
func (l *ledger) unread() bool {
	if len(l.fresh) == 0 {
		return false
	}
	l.next = l.fresh[0].slots[l.at].offset
	for _, b := range l.fresh {
		// The slice keeps its length, since whoever has taken a slot reads it without the lock.
		for i := l.at; i < len(b.slots); i++ {
			b.slots[i].state = finished
			b.open--
			l.waiting--
		}
		if l.at = 0; b.open == 0 {
			l.remove(b)
		}
	}
	l.fresh = nil
	return true
}

// reset forgets every message and goes on from offset. Those in flight still count as such until they end.
func (l *ledger) reset(offset int64) {
	for _, b := range l.batches {
		b.dropped = true
		l.uncharge(b)
	}
	*l = ledger{next: offset, inFlight: l.inFlight, refund: l.refund}
}

// dropFirst does not leave the element behind in the array, where it would pin a pull's memory.
func dropFirst[T any](s []T) []T {
	clear(s[:1])
	if len(s) == 1 {
		return s[:0]
	}
	return s[1:]
}
