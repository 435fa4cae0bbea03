package lock

import (
	"fmt"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer/internal/fault"
	"github.com/rocketmq/rocketmq/consumer/internal/part"
	"github.com/rocketmq/rocketmq/consumer/internal/task"
)

// Orderly returns the policy of orderly members. It takes the same locks as Java's orderly consumer.
// Acquire waits for as long as it takes.
func Orderly(env *part.Env, timing *Timing) Policy {
	return &brokerPolicy{
		env:       env,
		timing:    timing,
		rules:     orderly{env, timing},
		call:      env.Cluster.CallMasterAside,
		group:     env.WireGroup(),
		waitLimit: task.Forever,
		lockers:   map[string]*locker{},
	}
}

type orderly struct {
	env    *part.Env
	timing *Timing
}

func (orderly) hasLease() bool { return true }

func (o orderly) checkLeaseLocked(b *brokerLock, now time.Time) {
	if b.grantedAt.IsZero() {
		return
	}
	age := now.Sub(b.grantedAt)
	if age >= o.timing.Expiry {
		b.lost = true
	}
	if age >= o.timing.Lease && !b.leaseOver {
		o.endLeaseLocked(b, fmt.Errorf("%w: it could not be renewed for %v", ErrLost, o.timing.Lease))
	}
}

// endLeaseLocked tells the holder on a new goroutine, because whoever noticed may hold the holder's own mutex.
func (o orderly) endLeaseLocked(b *brokerLock, cause error) {
	if b.leaseOver {
		return
	}
	b.leaseOver = true
	o.env.Life.Go(func() {
		b.holder.LockLost(cause)
		o.env.Faults.Fail(fault.OpRenewLock, rocketmq.Queue{Broker: b.locker.broker}, fmt.Errorf("%v: %w", b.queue, cause))
	})
}

// unlockDuringClose is worth a wait, because a lock that is left behind holds up the next owner for a minute.
func (o orderly) unlockDuringClose() time.Duration { return o.timing.UnlockFor }

func (o orderly) afterUnlock(l *locker, err error) {
	o.env.Faults.Note(fault.OpUnlock, rocketmq.Queue{Broker: l.broker}, err)
}

func (o orderly) afterLock(l *locker, locks []*brokerLock, a answer) {
	broker := rocketmq.Queue{Broker: l.broker}
	o.env.Faults.Note(fault.OpLock, broker, a.err)
	if len(a.granted) > 0 {
		o.env.Faults.Clear(broker, fault.OpRenewLock)
	}

	var delayed []Holder
	l.mu.Lock()
	if a.err != nil {
		o.planRepeatLocked(l, a.err)
	}
	for _, b := range locks {
		if l.locks[b.queue] != b {
			continue // released during the request
		}
		o.checkLeaseLocked(b, time.Now()) // a grant does not undo a lease that ended before it came
		switch {
		case a.granted[b.queue]:
			o.grantLocked(b, a.askedAt)
		case b.awaited:
			delayed = append(delayed, b.holder)
		case (a.err == nil || a.refused[b.queue]) && !b.grantedAt.IsZero():
			b.lost = true
			o.endLeaseLocked(b, fmt.Errorf("%w: the broker gave it to another client", ErrLost))
		}
	}
	l.mu.Unlock()

	for _, holder := range delayed {
		holder.LockDelayed(a.err)
	}
}

// planRepeatLocked brings the next renewal forward after a failed request, so that one failure does not cost a lease.
func (o orderly) planRepeatLocked(l *locker, err error) {
	again := time.Now().Add(min(fault.PauseAfter(l.retries, err), o.timing.Renew))
	if again.Before(l.renewAt) {
		l.renewAt = again
	}
	if !l.retryAt.IsZero() {
		l.retryAt = again
	}
}

// grantLocked starts a new lease. Its timer ends the lease even while no message asks and the locker waits for an answer.
func (o orderly) grantLocked(b *brokerLock, askedAt time.Time) {
	b.grantedAt = askedAt
	b.missing = false
	b.endWaitLocked()

	left := o.timing.Lease - time.Since(askedAt)
	if b.leaseTimer != nil {
		b.leaseTimer.Reset(left)
		return
	}
	b.leaseTimer = time.AfterFunc(left, func() {
		b.locker.mu.Lock()
		defer b.locker.mu.Unlock()
		o.checkLeaseLocked(b, time.Now())
	})
}
