package consumer

import (
	"slices"
)

// A budget is the memory that all queues share. Queues that must wait for it are served in turn.
// engine.mu guards it.
type budget struct {
	limit, used int
	line        []*claim
	headroom    headroom
}

// A claim is a queue's place in the line. Once granted, its bytes are the queue's to refund.
type claim struct {
	bytes   int
	granted bool
	wake    chan struct{}
}

// fits lets one holder exceed the limit while it is alone, or else a large message could never be read.
func (b *budget) fits(more, held int) bool { return more <= b.limit-b.used || b.used == held }

// take charges more bytes to a pull that holds some already, or none. Only the former may pass the line.
func (b *budget) take(more, held int) bool {
	if held == 0 && len(b.line) > 0 || !b.fits(more, held) {
		return false
	}
	b.used += more
	b.headroom.yield(b.used, b.limit)
	return true
}

func (b *budget) enqueue(c *claim) {
	b.line = append(b.line, c)
	b.refund(0)
}

// withdraw gives up a claim, granted or not.
func (b *budget) withdraw(c *claim) {
	if c.granted {
		b.refund(c.bytes)
		return
	}
	b.line = slices.DeleteFunc(b.line, func(other *claim) bool { return other == c })
	b.refund(0)
}

func (b *budget) refund(bytes int) {
	b.used -= bytes
	for len(b.line) > 0 && b.fits(b.line[0].bytes, 0) {
		c := b.line[0]
		b.line, b.used, c.granted = dropFirst(b.line), b.used+c.bytes, true
		signal(c.wake)
	}
	b.headroom.yield(b.used, b.limit)
	b.headroom.pass(bytes, b.limit)
}

// signal leaves a token in a channel with room for one.
func signal(ch chan<- struct{}) {
	select {
	case ch <- struct{}{}:
	default:
	}
}
