package lock

import (
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/rocketmq/rocketmq/consumer/internal/fault"
	"github.com/rocketmq/rocketmq/consumer/internal/part"
	"github.com/rocketmq/rocketmq/internal/cluster"
	"github.com/rocketmq/rocketmq/remoting"
)

// handoverSuffix makes the group under which hand-over locks are kept. It must not be the real group: while that
// holds a lock, a 5.x broker dead-letters the retries that Java members send.
const handoverSuffix = ".handover"

// Handover returns the policy of concurrent members. Acquire waits at most wait, and a member that had to go on
// without the lock keeps asking for it. Failures are not reported, because access rules may forbid this lock.
// A denial is logged once.
func Handover(env *part.Env, timing *Timing, wait time.Duration, departed Departed) Policy {
	return &brokerPolicy{
		env:       env,
		timing:    timing,
		rules:     handover{timing, departed, new(atomic.Bool)},
		call:      env.Cluster.CallMaster,
		group:     env.WireGroup() + handoverSuffix,
		waitLimit: wait,
		lockers:   map[string]*locker{},
	}
}

type handover struct {
	timing       *Timing
	departed     Departed
	denialLogged *atomic.Bool
}

func (handover) hasLease() bool { return false }

func (handover) checkLeaseLocked(*brokerLock, time.Time) {}

func (handover) unlockDuringClose() time.Duration { return 0 }

func (handover) afterUnlock(*locker, error) {}

func (h handover) afterLock(l *locker, locks []*brokerLock, a answer) {
	_, requestRefused := cluster.Code(a.err)
	worthRetrying := a.err == nil || fault.IsUnanswered(a.err)
	longWait := a.err == nil || errors.Is(a.err, remoting.ErrNotSent) // another member has it, or the broker is down

	if fault.IsFinal(a.err) {
		h.logDenial(l, a.err)
	}

	var delayed []Holder
	l.mu.Lock()
	for _, b := range locks {
		if l.locks[b.queue] != b {
			continue // released during the request
		}
		if a.granted[b.queue] {
			b.grantedAt = a.askedAt
			b.missing = false
			b.unlockedFor = nil
			b.endWaitLocked()
			continue
		}
		// After twice a lock's life, another client must be renewing it. From then on, ask only at each renewal.
		withoutItFor := min(time.Since(b.since), time.Since(b.grantedAt))
		b.missing = worthRetrying && withoutItFor < 2*h.timing.Expiry
		if b.missing {
			l.wanted[b] = true
		}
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
	if a.err == nil {
		h.sweep(l)
	}
}

func (h handover) logDenial(l *locker, err error) {
	isFirst := h.denialLogged.CompareAndSwap(false, true)
	if isFirst {
		const msg = "the hand-over lock is denied, so a restart can repeat messages; give the lock's group the rights of the group"
		l.policy.env.Log(slog.LevelWarn, msg, "lock", l.policy.group, "broker", l.broker, "error", err)
	}
}
