package dispatch

import (
	"time"

	"github.com/rocketmq/rocketmq/consumer/internal/meter"
)

// An attachment is a dispatcher's record of one source.
type attachment struct {
	source Source
	meter  *meter.Topic

	// These two belong to turns.
	listed bool
	next   *attachment
}

// turns decides which source is served next: each ready source gets one batch, and then goes to the back.
// Its dispatcher's lock guards it.
type turns struct {
	first, last *attachment
}

func (t *turns) empty() bool { return t.first == nil }

// add lists a source as ready, unless it is listed already.
func (t *turns) add(a *attachment) {
	if a.listed {
		return
	}
	a.listed = true
	if t.last == nil {
		t.first = a
	} else {
		t.last.next = a
	}
	t.last = a
}

// take fills an empty batch from the source whose turn it is, and returns that source. It returns nil if no source
// has a message.
func (t *turns) take(into *Batch, limit int, now time.Time) *attachment {
	for !t.empty() {
		a := t.removeFirst()
		more := a.source.Take(into, limit, now)
		if more {
			t.add(a)
		}
		if len(into.Messages) > 0 {
			return a
		}
	}
	return nil
}

func (t *turns) removeFirst() *attachment {
	a := t.first
	t.first = a.next
	if t.first == nil {
		t.last = nil
	}
	a.listed = false
	a.next = nil
	return a
}
