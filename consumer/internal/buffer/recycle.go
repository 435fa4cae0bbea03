package buffer

import "sync"

// With ReuseMessages, a chunk is recycled only if each of its messages has taken the plain way: it has waited, has had
// one call, and has succeeded. Every other way is rare, and may leave the message with someone: with a handler that has
// timed out, with a send-back, or in an error. Such a chunk is left to the garbage collector.

// spareEntries holds the entries of recycled chunks, as *[]entry. They are zero.
var spareEntries sync.Pool

// recycledEntries returns that many zero entries.
func recycledEntries(count int) []entry {
	spare, found := spareEntries.Get().(*[]entry)
	if !found || cap(*spare) < count || cap(*spare) > 2*count {
		return make([]entry, count)
	}
	return (*spare)[:count]
}

// forbidRecycling says that something may read the chunk's messages or entries after they have finished.
func (c *chunk) forbidRecycling() { c.memory = nil }

// noteMove follows each change of an entry's state.
func (c *chunk) noteMove(e *entry, from, to state) {
	starts := from == waiting && to == running
	succeeds := from == running && to == finished && e.failure == nil
	if !starts && !succeeds {
		c.forbidRecycling()
	}
}

// recycle is for a chunk that has left the ledger, because all its messages are finished. Its entries are void afterwards.
func (c *chunk) recycle() {
	if c.memory == nil {
		return
	}
	c.memory.Recycle()
	entries := c.entries
	*c = chunk{}
	clear(entries)
	spareEntries.Put(&entries)
}
