package lock

import (
	"errors"
	"time"

	"github.com/rocketmq/rocketmq/consumer/internal/fault"
	"github.com/rocketmq/rocketmq/consumer/internal/part"
	"github.com/rocketmq/rocketmq/internal/cluster"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/remoting"
)

const (
	// handoverSuffix makes the group under which hand-over locks are kept. It must not be the real group: while that
	// holds a lock, a 5.x broker dead-letters the retries that Java members send.
	handoverSuffix = ".handover"
	// reconnectGrace is how long a member that has left the group gets to show that it only lost its connection.
	reconnectGrace = 250 * time.Millisecond
)

// Departed returns the client ids that have recently left the group, and a count that grows with each departure.
type Departed func() (clientIDs []string, departures int)

// Handover returns the policy of concurrent members. Acquire waits at most wait, and a member that had to go on
// without the lock keeps asking for it. Failures are not reported, because access rules may forbid this lock.
func Handover(env *part.Env, timing *Timing, wait time.Duration, departed Departed) Policy {
	return &brokerPolicy{
		env:       env,
		timing:    timing,
		rules:     handover{timing, departed},
		group:     env.WireGroup() + handoverSuffix,
		waitLimit: wait,
		lockers:   map[string]*locker{},
	}
}

type handover struct {
	timing   *Timing
	departed Departed
}

func (handover) checkLeaseLocked(*brokerLock, time.Time) {}

func (handover) unlockDuringClose() time.Duration { return 0 }

func (handover) afterUnlock(*locker, error) {}

// beforeLock unlocks the missing locks in the name of each departed member. The broker ignores an unlock from a client
// that is not the holder, so this frees exactly the locks that such a member left behind.
func (h handover) beforeLock(l *locker, locks []*brokerLock) {
	clientIDs, departures := h.departed()
	var blocked []*brokerLock
	l.mu.Lock()
	for _, b := range locks {
		notHeld := b.awaited || b.missing
		if notHeld && b.departures != departures && time.Since(b.since) > reconnectGrace {
			b.departures = departures
			blocked = append(blocked, b)
		}
	}
	l.mu.Unlock()
	if len(blocked) == 0 {
		return
	}
	for _, id := range clientIDs {
		if _, err := l.request(protocol.ReqUnlock, id, blocked); err != nil {
			return // the limit of Acquire ends the wait instead
		}
	}
}

func (h handover) afterLock(l *locker, locks []*brokerLock, a answer) {
	_, requestRefused := cluster.Code(a.err)
	worthRetrying := a.err == nil || fault.IsUnanswered(a.err)
	longWait := a.err == nil || errors.Is(a.err, remoting.ErrNotSent) // another member has it, or the broker is down

	var delayed []Holder
	l.mu.Lock()
	for _, b := range locks {
		if a.granted[b.queue] {
			b.grantedAt = a.askedAt
			b.missing = false
			b.endWaitLocked()
			continue
		}
		// After twice a lock's life, another client must be renewing it. From then on, ask only at each renewal.
		withoutItFor := min(time.Since(b.since), time.Since(b.grantedAt))
		b.missing = worthRetrying && withoutItFor < 2*h.timing.Expiry
		if requestRefused {
			b.endWaitLocked()
		} else if b.awaited && longWait {
			delayed = append(delayed, b.holder)
		}
	}
	l.mu.Unlock()

	for _, holder := range delayed {
		holder.LockDelayed(nil)
	}
}
