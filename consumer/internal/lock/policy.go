package lock

import (
	"context"
	"sync"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer/internal/part"
	"github.com/rocketmq/rocketmq/consumer/internal/task"
	"github.com/rocketmq/rocketmq/remoting"
)

// brokerPolicy is what the Handover and Orderly policies share. It keeps one locker for each broker.
type brokerPolicy struct {
	env    *part.Env
	timing *Timing
	rules  rules
	call   func(context.Context, rocketmq.Queue, *remoting.Command) (*remoting.Command, error) // to the queue's master

	group     string        // under which the broker keeps the locks, with its namespace
	waitLimit time.Duration // of Acquire

	mu      sync.Mutex         // guards lockers
	lockers map[string]*locker // by the broker name of their queues, which a move does not change
}

// rules are what differs between the two policies. The locker's goroutine calls the last two, with no mutex held.
type rules interface {
	// hasLease reports whether a lock can stop its queue's deliveries.
	hasLease() bool
	// checkLeaseLocked marks a lock that has not been renewed in time. The locker's mutex is held.
	checkLeaseLocked(b *brokerLock, now time.Time)
	// unlockDuringClose is how long Close waits for a lock to be returned, beyond the first attempt.
	unlockDuringClose() time.Duration

	afterLock(l *locker, locks []*brokerLock, a answer)
	afterUnlock(l *locker, err error)
}

// An answer is the result of one lock request.
type answer struct {
	askedAt time.Time
	granted map[rocketmq.Queue]bool
	// refused has the queues that their own brokers have refused, where err is about another broker.
	refused map[rocketmq.Queue]bool
	err     error
}

func (p *brokerPolicy) NewLock(q rocketmq.Queue, h Holder) Lock {
	return &brokerLock{queue: q, holder: h, locker: p.lockerFor(q), wake: task.NewSignal()}
}

func (p *brokerPolicy) lockerFor(q rocketmq.Queue) *locker {
	p.mu.Lock()
	defer p.mu.Unlock()
	l := p.lockers[q.Broker]
	if l == nil {
		l = newLocker(p, q)
		p.lockers[q.Broker] = l
		p.env.Life.Go(l.run)
	}
	return l
}

func (p *brokerPolicy) RenewSoon() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, l := range p.lockers {
		l.renewSoon()
	}
}

// A brokerLock is the Lock of both policies. Its locker's mutex guards the fields below wake.
type brokerLock struct {
	queue  rocketmq.Queue
	holder Holder
	locker *locker
	wake   task.Signal // to Acquire and Release

	since     time.Time // when Acquire began, and later when Release began
	grantedAt time.Time
	awaited   bool // Acquire is waiting
	missing   bool // it is not held, and so is asked for with each retry, and not only with each renewal
	released  bool // Release may return

	// For the Handover policy.
	unlockedFor map[departure]bool // in whose names the sweeper has unlocked it, since it was last held

	// For the Orderly policy.
	leaseTimer *time.Timer
	leaseOver  bool // no call may begin
	lost       bool // nothing may be committed
}

func (b *brokerLock) Acquire(ctx context.Context) {
	l := b.locker
	l.add(b)
	ctx, cancel := task.WithLimit(ctx, l.policy.waitLimit)
	defer cancel()
	_ = b.wake.Await(ctx, func() bool {
		l.mu.Lock()
		defer l.mu.Unlock()
		return !b.awaited
	})
	l.mu.Lock()
	defer l.mu.Unlock()
	b.awaited = false
}

// isWantedLocked reports whether each retry asks for the lock.
func (b *brokerLock) isWantedLocked() bool { return b.awaited || b.missing }

// endWaitLocked lets Acquire return.
func (b *brokerLock) endWaitLocked() {
	b.awaited = false
	b.wake.Notify()
}

func (b *brokerLock) Release() {
	l := b.locker
	l.beginUnlock(b)
	_ = b.wake.Await(l.policy.env.Life.Alive, func() bool {
		l.mu.Lock()
		defer l.mu.Unlock()
		return b.released
	})
}

func (b *brokerLock) Abandon() {
	b.locker.mu.Lock()
	defer b.locker.mu.Unlock()
	b.locker.removeLocked(b)
}

func (b *brokerLock) AllowsDelivery(now time.Time) bool {
	if !b.locker.policy.rules.hasLease() {
		return true // this is asked for each message, so it spares the mutex
	}
	b.locker.mu.Lock()
	defer b.locker.mu.Unlock()
	b.locker.policy.rules.checkLeaseLocked(b, now)
	return !b.leaseOver
}

func (b *brokerLock) AllowsCommit(now time.Time) bool {
	b.locker.mu.Lock()
	defer b.locker.mu.Unlock()
	b.locker.policy.rules.checkLeaseLocked(b, now)
	return !b.lost
}

func (b *brokerLock) GrantedAt() time.Time {
	b.locker.mu.Lock()
	defer b.locker.mu.Unlock()
	return b.grantedAt
}
