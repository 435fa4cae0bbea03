package budget

import (
	"slices"
	"time"

	"github.com/rocketmq/rocketmq/consumer/internal/task"
)

// A Claim waits for bytes. Once it is granted, its owner must refund them or withdraw it.
type Claim struct {
	account *Account
	bytes   int
	wake    task.Signal

	granted bool
	passed  int       // the bytes that have gone to later requests
	movedAt time.Time // when it was made, or an older claim was last granted
}

// Claim asks for bytes, and notifies wake once they are granted. Of the claims that fit, the oldest is granted first.
//
// It also notifies wake when the account refunds bytes, because its owner may go on with those and withdraw the claim.
func (a *Account) Claim(bytes int, wake task.Signal) *Claim {
	b := a.budget
	c := &Claim{account: a, bytes: bytes, wake: wake, movedAt: time.Now()}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.waiting = append(b.waiting, c)
	b.grantLocked()
	return c
}

// Bytes is how much the claim asks for.
func (c *Claim) Bytes() int { return c.bytes }

// Granted reports whether the claim's bytes have been charged.
func (c *Claim) Granted() bool {
	b := c.account.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	return c.granted
}

// StuckFor is how long the claim has waited without coming nearer to its turn.
func (c *Claim) StuckFor() time.Duration {
	b := c.account.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	return time.Since(c.movedAt)
}

// Withdraw gives up the claim, and refunds it if it was granted.
func (c *Claim) Withdraw() {
	b := c.account.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	if c.granted {
		c.account.refundLocked(c.bytes)
		return
	}
	b.waiting = slices.DeleteFunc(b.waiting, func(other *Claim) bool { return other == c })
}

// grantLocked grants every claim that can be granted now.
func (b *Budget) grantLocked() {
	var grantedAt time.Time // zero until a claim has been granted
	left := b.waiting[:0]
	for _, c := range b.waiting {
		if c.tryGrantLocked() {
			notePassed(left, c.bytes)
			grantedAt = time.Now()
			continue
		}
		if !grantedAt.IsZero() {
			c.movedAt = grantedAt
		}
		left = append(left, c)
	}
	clear(b.waiting[len(left):])
	b.waiting = left
}

func (c *Claim) tryGrantLocked() bool {
	b := c.account.budget
	if c.bytes > c.account.roomLocked(0) {
		// A claim that a whole budget of smaller requests has passed is no likelier to fit than one that is too large.
		needsOverdraft := c.bytes > b.limit || c.passed > b.limit
		if !needsOverdraft || b.overdraft.owner != nil {
			return false
		}
		b.overdraft = overdraft{owner: c.account, bytes: c.bytes}
	}
	c.account.chargeLocked(c.bytes)
	c.granted = true
	c.wake.Notify()
	return true
}

// notePassed tells waiting claims that a later request has got bytes before them.
func notePassed(claims []*Claim, bytes int) {
	for _, c := range claims {
		c.passed += bytes
	}
}
