// Package budget bounds the memory that a consumer's fetched messages take, over all its queues.
// It counts bytes, and knows nothing else.
package budget

import (
	"slices"
	"sync"

	"github.com/rocketmq/rocketmq/consumer/internal/task"
)

// A Budget is a number of bytes that several users share. Those who must wait are served in the order in which they
// came. It is safe for concurrent use.
type Budget struct {
	limit int

	mu      sync.Mutex // guards the fields below, and each Claim
	used    int
	users   int
	waiting []*Claim
}

// A Claim waits for bytes. Once it is granted, its owner must refund them or withdraw it.
type Claim struct {
	bytes   int
	wake    task.Signal
	granted bool
}

// Bytes is how much the claim asks for.
func (c *Claim) Bytes() int { return c.bytes }

// New returns a budget of limit bytes.
func New(limit int) *Budget { return &Budget{limit: limit} }

// Limit is the size of the budget.
func (b *Budget) Limit() int { return b.limit }

// Used is how much has been taken and not refunded.
func (b *Budget) Used() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.used
}

// Join counts one more user, for FairShare.
func (b *Budget) Join() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.users++
}

// Leave undoes Join.
func (b *Budget) Leave() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.users--
}

// FairShare is the limit divided by the number of users. It is advice: the budget does not enforce it.
func (b *Budget) FairShare() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.limit / max(b.users, 1)
}

// Take charges more bytes if they fit now. held is what the caller has taken before for the same piece of work.
// Work that holds some bytes already may pass the claims that wait. New work may not.
func (b *Budget) Take(more, held int) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if held == 0 && len(b.waiting) > 0 {
		return false
	}
	if !b.fitsLocked(more, held) {
		return false
	}
	b.used += more
	return true
}

// Refund gives bytes back.
func (b *Budget) Refund(bytes int) {
	if bytes == 0 {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.used -= bytes
	b.grantLocked()
}

// Claim asks for bytes, behind the claims that already wait. It notifies wake once they are granted.
func (b *Budget) Claim(bytes int, wake task.Signal) *Claim {
	b.mu.Lock()
	defer b.mu.Unlock()
	c := &Claim{bytes: bytes, wake: wake}
	b.waiting = append(b.waiting, c)
	b.grantLocked()
	return c
}

// Granted reports whether c's bytes have been charged.
func (b *Budget) Granted(c *Claim) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return c.granted
}

// Withdraw gives up a claim, and refunds it if it was granted.
func (b *Budget) Withdraw(c *Claim) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if c.granted {
		b.used -= c.bytes
	} else {
		b.waiting = slices.DeleteFunc(b.waiting, func(other *Claim) bool { return other == c })
	}
	b.grantLocked()
}

// fitsLocked lets one piece of work exceed the limit while it is alone. Otherwise a message that is larger than the
// budget could never be read.
func (b *Budget) fitsLocked(more, held int) bool {
	alone := b.used == held
	return alone || more <= b.limit-b.used
}

func (b *Budget) grantLocked() {
	for len(b.waiting) > 0 && b.fitsLocked(b.waiting[0].bytes, 0) {
		c := b.waiting[0]
		b.waiting = b.waiting[1:]
		b.used += c.bytes
		c.granted = true
		c.wake.Notify()
	}
}
