package dispatch

import "time"

// starvedAfter is how long a ready topic or source may go without a turn before it gets an extra call.
const starvedAfter = time.Second

// A load is the running calls of a topic, or of a source. Its Pool's lock guards it.
//
// A free worker goes to the one that has the fewest calls. One whose calls are stuck may never have the fewest, though
// it has other messages. So one that is starved gets an extra call, but only one at a time.
type load struct {
	running  int
	hasExtra bool      // one of the running calls is an extra one
	lastTurn time.Time // when the last call began that was not an extra one
}

// isStarved reports whether an extra call is due. It never is if the others would be left without a worker.
func (l *load) isStarved(now time.Time, workers int) bool {
	if l.hasExtra || l.running == 0 || l.running >= workers-1 {
		return false
	}
	return now.Sub(l.lastTurn) >= starvedAfter
}

func (l *load) begin(now time.Time, isExtra bool) {
	l.running++
	if isExtra {
		l.hasExtra = true
	} else {
		l.lastTurn = now
	}
}

func (l *load) end(wasExtra bool) {
	l.running--
	if wasExtra {
		l.hasExtra = false
	}
}
