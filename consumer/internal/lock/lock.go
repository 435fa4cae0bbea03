// Package lock takes, renews and returns the brokers' locks on queues. A consumer uses one of three policies:
//
//   - [None] takes no lock.
//   - [Handover] makes a queue's next owner wait for the last commit of its previous owner. It is best effort.
//   - [Orderly] makes a member the only reader of a queue. The queue is read only while its lock is surely held.
//
// The package knows nothing of messages or offsets.
package lock

import (
	"context"
	"errors"
	"time"

	"github.com/rocketmq/rocketmq"
)

// ErrLost is the cause with which the calls on a queue are cancelled when its orderly lock can no longer be trusted.
var ErrLost = errors.New("rocketmq: the queue's lock was lost")

// A Policy makes the locks of one consumer.
type Policy interface {
	// NewLock returns a lock that is not yet asked for. A queue has one Lock at a time, and each is acquired once.
	NewLock(q rocketmq.Queue, h Holder) Lock
	// RenewSoon renews every lock now. Call it when a broker may have restarted, and so forgotten its locks.
	RenewSoon()
}

// A Lock is one queue's, for one period of ownership. Its methods are safe for concurrent use.
type Lock interface {
	// Acquire waits until the queue may be read, or until ctx ends.
	Acquire(ctx context.Context)
	// Release returns the lock, and waits for the first attempt. A failed return is repeated in the background.
	// During Close, an orderly lock waits for those repeats too, for up to Timing.UnlockFor.
	Release()
	// Abandon stops renewing the lock without returning it, so the broker keeps it until it expires.
	Abandon()

	// AllowsDelivery reports whether a handler call may begin. Once it is false, it stays false. It does not block.
	AllowsDelivery(now time.Time) bool
	// AllowsCommit is false once another member may have had the queue. It does not block.
	AllowsCommit(now time.Time) bool
	// GrantedAt is when the last request that got the lock was sent, or zero.
	GrantedAt() time.Time
}

// A Holder hears what happens to its Lock. It is called on a goroutine of this package, with no mutex held.
type Holder interface {
	// LockDelayed says that Acquire will take a while: another member has the lock, or the broker is down.
	// err is why an orderly lock could not be asked for, or nil.
	LockDelayed(err error)
	// LockLost says that AllowsDelivery has become false. The holder must cancel its calls and release the lock.
	LockLost(cause error)
}

// Timing holds the periods of locks. Only tests change them.
type Timing struct {
	// Renew lies between two renewals.
	Renew time.Duration
	// Lease is how long calls may begin after an orderly lock was last asked for and granted.
	Lease time.Duration
	// Expiry is how long the broker surely keeps a lock. A stock broker keeps it for a minute.
	Expiry time.Duration
	// UnlockFor is how long Close keeps trying to return an orderly lock.
	UnlockFor time.Duration
	// LateRequests is how long a broker that answers again may still run a request that it had left unanswered.
	LateRequests time.Duration
}

// DefaultTiming fits a stock broker.
func DefaultTiming() *Timing {
	return &Timing{
		Renew:        10 * time.Second,
		Lease:        30 * time.Second,
		Expiry:       55 * time.Second,
		UnlockFor:    time.Second,
		LateRequests: 5 * time.Second,
	}
}

// None returns the policy that takes no lock.
func None() Policy { return none{} }

// none is both the policy and its locks.
type none struct{}

func (none) NewLock(rocketmq.Queue, Holder) Lock { return none{} }
func (none) RenewSoon()                          {}
func (none) Acquire(context.Context)             {}
func (none) Release()                            {}
func (none) Abandon()                            {}
func (none) AllowsDelivery(time.Time) bool       { return true }
func (none) AllowsCommit(time.Time) bool         { return true }
func (none) GrantedAt() time.Time                { return time.Time{} }
