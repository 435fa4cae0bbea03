package buffer

import (
	"cmp"
	"slices"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer/internal/dispatch"
	"github.com/rocketmq/rocketmq/consumer/internal/fetch"
)

// A ledger follows each message of a queue from its pull to its end, and so knows which offset may be committed.
// It has no lock of its own.
//
// A chunk leaves the ledger as soon as all its messages are finished, wherever it lies. So one slow message holds back
// the committed offset, but not the memory of the messages after it.
type ledger struct {
	order  order
	refund func(bytes int)
	// ofDeadLetters says that the messages come with the attempts that another group has used up.
	ofDeadLetters bool

	next         int64           // the offset at which fetching goes on
	finishedUpTo int64           // the offset after the highest message that has finished
	chunks       []*chunk        // those with an unfinished message, ascending
	counts       [stateCount]int // of the entries in each state; that of finished means nothing

	// Runs stand for the oldest polled messages, which then have no entry. They still count as polled.
	runs   []*run // ascending, and none is empty
	folded int    // the messages that they have

	// Tickets number the messages in the order of their offsets. One that was taken is never used again.
	nextTicket   dispatch.Ticket
	firstUntaken dispatch.Ticket // no message from this ticket on was ever taken

	// leftovers are the entries of discarded chunks whose call or send-back is still under way.
	leftovers map[dispatch.Ticket]*entry
}

// newChunk returns the entries of a pull's messages, which may be none. It needs no lock.
func (l *ledger) newChunk(f fetch.Fetched, now time.Time) *chunk {
	msgs := f.Messages
	c := &chunk{arrived: now, memory: f.Memory, unfinished: len(msgs), charged: len(msgs), bytes: f.Bytes}
	if f.Memory != nil {
		c.entries = recycledEntries(len(msgs))
	} else {
		c.entries = make([]entry, len(msgs))
	}
	for i := range msgs {
		m := &msgs[i]
		c.answer = m.Answer
		c.entries[i] = entry{
			msg:            &m.Received,
			chunk:          c,
			topic:          m.Topic,
			offset:         m.Offset,
			logOffset:      m.LogOffset,
			storedAtMillis: m.StoredAt.UnixMilli(),
			charged:        true,
			attempt:        l.attemptOf(&m.Received),
			undeliverable:  m.Err != nil,
		}
		if m.Err != nil {
			c.forbidRecycling() // OnError has got the message already
		}
	}
	return c
}

// add appends a new chunk, and goes on at next. The ledger will refund the chunk's bytes.
func (l *ledger) add(c *chunk, next int64) {
	l.next = next
	if len(c.entries) == 0 {
		l.refund(c.bytes)
		return
	}
	for i := range c.entries {
		c.entries[i].ticket = l.nextTicket
		l.nextTicket++
		l.order.add(&c.entries[i])
	}
	l.chunks = append(l.chunks, c)
	l.counts[waiting] += len(c.entries)
}

// attemptOf returns the number of the first attempt that this group makes of a message that it has just pulled.
func (l *ledger) attemptOf(m *rocketmq.Received) int {
	if l.ofDeadLetters {
		return 1
	}
	return m.Attempt
}

// move changes an unfinished entry's state, and keeps the counts, the order and the budget in step.
// An entry of a discarded chunk can only end, so it is finished instead of waiting for another attempt.
func (l *ledger) move(e *entry, to state) {
	c := e.chunk
	from := e.state
	if c.discarded {
		to = finished
		delete(l.leftovers, e.ticket)
	}
	e.state = to
	e.retryAtNanos = 0
	l.counts[from]--
	l.counts[to]++
	c.noteMove(e, from, to)

	switch {
	case from == waiting:
		l.order.start(e)
		l.firstUntaken = max(l.firstUntaken, e.ticket+1)
	case to == waiting:
		l.order.waitAgain(e)
	}
	if to == finished {
		l.order.end(e)
		c.unfinished--
	}
	if to == finished && !c.discarded {
		l.finishedUpTo = max(l.finishedUpTo, e.offset+1)
	}
	if to == finished || to == polled {
		l.dropMessage(e)
	}
}

// dropMessage lets go of the memory of a message that is not to be delivered from here again. The entry stays.
func (l *ledger) dropMessage(e *entry) {
	e.msg = nil
	if e.charged {
		e.charged = false
		e.chunk.charged--
	}
	l.tidy(e.chunk)
}

// tidy lets go of what a chunk no longer needs.
func (l *ledger) tidy(c *chunk) {
	if c.charged == 0 && c.bytes > 0 {
		l.refund(c.bytes)
		c.bytes = 0
		c.releaseAnswer()
	}
	if c.unfinished > 0 || c.discarded {
		return
	}
	l.chunks = dropAt(l.chunks, l.chunkOfTicket(c.entries[0].ticket))
	c.recycle()
}

// backlog counts the messages that wait for a delivery.
func (l *ledger) backlog() int { return l.counts[waiting] + l.counts[retryWait] }

// inFlight counts the messages whose result has yet to come, those of discarded chunks too.
func (l *ledger) inFlight() int { return l.counts[running] + l.counts[polled] + l.counts[sendingBack] }

// bytes is what the ledger has yet to refund.
func (l *ledger) bytes() (total int) {
	for _, c := range l.chunks {
		total += c.bytes
	}
	return total
}

// byTicket returns an entry, or nil if the ledger has let go of it.
func (l *ledger) byTicket(t dispatch.Ticket) *entry {
	i := l.chunkOfTicket(t)
	if i < 0 {
		return l.leftovers[t] // their tickets are below those of all chunks
	}
	c := l.chunks[i]
	if !c.has(t) {
		return nil
	}
	return &c.entries[t-c.entries[0].ticket]
}

// chunkOfTicket returns the index of the last chunk that begins at or before t, or -1.
func (l *ledger) chunkOfTicket(t dispatch.Ticket) int {
	if len(l.chunks) > 0 && l.chunks[0].has(t) {
		return 0 // the usual case needs no search
	}
	return lastAtOrBefore(l.chunks, t, func(c *chunk, t dispatch.Ticket) int { return cmp.Compare(c.entries[0].ticket, t) })
}

// withUser returns the entry of a message that a handler or the user of a Pull still has, or nil.
func (l *ledger) withUser(t dispatch.Ticket) *entry {
	e := l.byTicket(t)
	if e == nil || e.state != running && e.state != polled {
		return nil
	}
	return e
}

// polledAt returns the entry at offset if the user of a Pull has its message, or nil. It does not look in the runs.
func (l *ledger) polledAt(offset int64) *entry {
	i := lastAtOrBefore(l.chunks, offset, func(c *chunk, offset int64) int { return cmp.Compare(c.entries[0].offset, offset) })
	if i < 0 {
		return nil
	}
	entries := l.chunks[i].entries
	j, found := slices.BinarySearchFunc(entries, offset, func(e entry, offset int64) int { return cmp.Compare(e.offset, offset) })
	if !found || entries[j].state != polled {
		return nil
	}
	return &entries[j]
}

// oldestEntry returns the unfinished entry with the lowest offset, or nil. It does not look in the runs.
func (l *ledger) oldestEntry() *entry {
	if len(l.chunks) == 0 {
		return nil
	}
	entries := l.chunks[0].entries
	i := 0
	for entries[i].state == finished {
		i++
	}
	return &entries[i]
}

// isWithin reports whether a ticket is at most that many messages past the oldest unfinished one.
func (l *ledger) isWithin(t dispatch.Ticket, messages int) bool {
	if len(l.chunks) == 0 {
		return true
	}
	isNear := func(e *entry) bool { return t-e.ticket <= dispatch.Ticket(messages) }
	return isNear(&l.chunks[0].entries[0]) || isNear(l.oldestEntry()) // the first is quicker, and is usually enough
}

// oldest describes the unfinished message with the lowest offset. It returns false if there is none.
func (l *ledger) oldest() (offset, storedAtMillis int64, ok bool) {
	if e := l.oldestEntry(); e != nil && (len(l.runs) == 0 || e.offset < l.runs[0].first) {
		return e.offset, e.storedAtMillis, true
	}
	if len(l.runs) > 0 {
		return l.runs[0].first, l.runs[0].storedAtMillis, true
	}
	return 0, 0, false
}

// position is the offset that may be committed.
func (l *ledger) position() int64 {
	if offset, _, ok := l.oldest(); ok {
		return offset
	}
	return l.next
}

// rewind drops the messages after the last one that was ever taken, so that they are fetched again.
// It reports whether there were any.
func (l *ledger) rewind() bool {
	first := l.byTicket(l.firstUntaken)
	if first == nil {
		return false
	}
	l.next = first.offset
	l.order.dropFrom(first.ticket)
	for _, c := range slices.Clone(l.chunks[l.chunkOfTicket(first.ticket):]) {
		kept := 0
		if c == first.chunk {
			kept = int(first.ticket - c.entries[0].ticket)
		}
		dropped := len(c.entries) - kept
		l.counts[waiting] -= dropped
		c.unfinished -= dropped
		c.charged -= dropped
		c.forbidRecycling() // this loop still reads its entries
		l.tidy(c)
		c.entries = c.entries[:kept]
	}
	l.nextTicket = l.firstUntaken
	return true
}

// discard forgets every message, and goes on at offset. The calls and send-backs that are under way still count as in
// flight until they end. Polled messages do not, since the user could only name them by an offset that is now void.
func (l *ledger) discard(offset int64) {
	l.order.dropFrom(0)
	l.counts[waiting] = 0
	for _, c := range l.chunks {
		c.discarded = true
		l.refund(c.bytes)
		c.bytes = 0
		for i := range c.entries {
			l.discardEntry(&c.entries[i])
		}
	}
	l.chunks = nil
	l.counts[polled] -= l.folded
	l.folded = 0
	l.runs = nil
	l.next = offset
	l.finishedUpTo = 0
	l.firstUntaken = l.nextTicket
}

func (l *ledger) discardEntry(e *entry) {
	switch e.state {
	case running, sendingBack:
		if l.leftovers == nil {
			l.leftovers = map[dispatch.Ticket]*entry{}
		}
		l.leftovers[e.ticket] = e
	case polled, retryWait:
		l.move(e, finished)
	}
}

// lastAtOrBefore returns the index of the last element of a sorted slice that is not after target, or -1.
func lastAtOrBefore[E, T any](sorted []E, target T, compare func(E, T) int) int {
	i, found := slices.BinarySearchFunc(sorted, target, compare)
	if found {
		return i
	}
	return i - 1
}

// dropAt moves no other element if it drops the first, which is the usual case.
func dropAt[T any](s []T, i int) []T {
	if i == 0 {
		return dropFirst(s)
	}
	return slices.Delete(s, i, i+1)
}

// dropFirst clears the element that it drops, which would otherwise keep a whole pull in memory.
func dropFirst[T any](s []T) []T {
	clear(s[:1])
	if len(s) == 1 {
		return s[:0] // keeps the capacity
	}
	return s[1:]
}
