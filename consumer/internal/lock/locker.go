package lock

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer/internal/fault"
	"github.com/rocketmq/rocketmq/consumer/internal/task"
	"github.com/rocketmq/rocketmq/internal/backoff"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/remoting"
)

// A refused lock is asked for again after a pause that grows from the first of these to the last.
const (
	firstRetryPause = 10 * time.Millisecond
	lastRetryPause  = 500 * time.Millisecond
)

// A locker makes all of this member's lock requests to one broker, for all its queues together. It makes one request at a time, so a
// renewal cannot take back a lock that was just returned.
//
// It works in rounds. A renewal asks for every lock. A retry asks only for the locks that are missing, and returns
// those that were released.
type locker struct {
	policy *brokerPolicy
	broker string
	// isLogical says that the queues are those of static topics, and that broker is their logical name. See static.go.
	isLogical bool
	wake      task.Signal

	mu        sync.Mutex // guards the fields up to the next comment, and each brokerLock
	locks     map[rocketmq.Queue]*brokerLock
	wanted    map[*brokerLock]bool           // those of locks that may be awaited or missing, so that a retry need not look at all
	unlocking map[rocketmq.Queue]*brokerLock // released, but perhaps still held on the broker
	renewAt   time.Time
	retryAt   time.Time // zero if something has happened that calls for a retry at once
	retries   int       // since then
	sweeper   sweeper

	// Only the locker's goroutine uses these.
	unanswered int       // the requests in a row that were sent and got no answer
	lateUntil  time.Time // until when such a request may still take effect
	master     string    // the address of the last request
	demotedAt  time.Time // when that last changed
}

// newLocker returns the locker for q, and for all queues with its broker name.
func newLocker(p *brokerPolicy, q rocketmq.Queue) *locker {
	return &locker{
		policy:    p,
		broker:    q.Broker,
		isLogical: protocol.IsLogical(q),
		wake:      task.NewSignal(),
		locks:     map[rocketmq.Queue]*brokerLock{},
		wanted:    map[*brokerLock]bool{},
		unlocking: map[rocketmq.Queue]*brokerLock{},
		renewAt:   time.Now().Add(p.timing.Renew),
	}
}

func (l *locker) add(b *brokerLock) {
	l.mu.Lock()
	defer l.mu.Unlock()
	b.since = time.Now()
	b.awaited = true
	b.missing = true
	l.locks[b.queue] = b
	l.wanted[b] = true
	delete(l.unlocking, b.queue)
	l.retrySoonLocked()
}

func (l *locker) beginUnlock(b *brokerLock) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.removeLocked(b)
	b.since = time.Now()
	l.unlocking[b.queue] = b
	l.retrySoonLocked()
}

func (l *locker) removeLocked(b *brokerLock) {
	delete(l.locks, b.queue)
	delete(l.wanted, b)
	if b.leaseTimer != nil {
		b.leaseTimer.Stop()
	}
}

func (l *locker) renewSoon() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.renewAt = time.Time{}
	l.retrySoonLocked()
}

// retryOnce brings the next retry forward. The pauses after it do not begin again at the shortest.
func (l *locker) retryOnce() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.retryAt = time.Time{}
	l.wake.Notify()
}

func (l *locker) retrySoonLocked() {
	l.retryAt = time.Time{}
	l.retries = 0
	l.wake.Notify()
}

func (l *locker) run() {
	alive := l.policy.env.Life.Alive
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		select {
		case <-alive.Done():
			return
		case <-l.wake:
		case <-timer.C:
		}
		toUnlock, toLock := l.beginRound()
		if len(toUnlock) > 0 {
			l.unlock(toUnlock)
		}
		if len(toLock) > 0 {
			l.lock(toLock)
		}
		fault.SlowDown(alive, l.unanswered)
		timer.Reset(l.untilNextRound())
	}
}

// beginRound lists the work that is due. It sets the time of the next round now, and not after the requests, so that
// a call for a retry that comes during the requests is not overwritten.
func (l *locker) beginRound() (toUnlock, toLock []*brokerLock) {
	now := time.Now()
	l.mu.Lock()
	defer l.mu.Unlock()
	renew := !now.Before(l.renewAt)
	if renew {
		l.renewAt = now.Add(l.policy.timing.Renew)
	}
	retry := !now.Before(l.retryAt)
	if retry {
		l.retries++
		l.retryAt = now.Add(backoff.Delay(l.retries, firstRetryPause, lastRetryPause))
		toUnlock = slices.Collect(maps.Values(l.unlocking))
	}
	switch {
	case renew || retry && l.expectsLateRequests():
		toLock = slices.Collect(maps.Values(l.locks))
	case retry:
		l.pruneWantedLocked()
		toLock = slices.Collect(maps.Keys(l.wanted))
	}
	return toUnlock, toLock
}

func (l *locker) pruneWantedLocked() {
	maps.DeleteFunc(l.wanted, func(b *brokerLock, _ bool) bool { return !b.isWantedLocked() })
}

// expectsLateRequests reports whether the broker may still run a request that it did not answer. A broker runs one
// connection's requests on several threads, so that request could undo a later one. Until this is over, each retry
// asks for every lock and repeats every unlock.
func (l *locker) expectsLateRequests() bool { return time.Now().Before(l.lateUntil) }

func (l *locker) untilNextRound() time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.pruneWantedLocked()
	needsRetry := len(l.unlocking) > 0 || len(l.wanted) > 0 || len(l.locks) > 0 && l.expectsLateRequests()
	if needsRetry {
		return min(time.Until(l.retryAt), time.Until(l.renewAt))
	}
	return time.Until(l.renewAt)
}

func (l *locker) lock(locks []*brokerLock) {
	if l.isLogical {
		l.policy.rules.afterLock(l, locks, l.lockEverywhere(locks))
		return
	}
	a := answer{askedAt: time.Now()}
	a.granted, a.err = l.requestLocks(locks)
	l.policy.rules.afterLock(l, locks, a)
}

func (l *locker) unlock(locks []*brokerLock) {
	p := l.policy
	followsUnanswered := l.unanswered > 0
	l.noteMaster(locks[0].queue)
	err := l.sendUnlock(p.env.Cluster.ID(), locks)
	l.noteOutcome(err)
	p.rules.afterUnlock(l, err)
	l.unlockOnFormerMaster(locks)

	// Close ends the locker, so only then does Release wait for more than one attempt.
	var keepWaitingFor time.Duration
	if p.env.Life.Closing() && (err != nil || followsUnanswered) {
		keepWaitingFor = p.rules.unlockDuringClose()
	}
	settled := err == nil && !l.expectsLateRequests() || fault.IsFinal(err)

	l.mu.Lock()
	defer l.mu.Unlock()
	for _, b := range locks {
		tryingFor := time.Since(b.since)
		if l.unlocking[b.queue] == b && (settled || tryingFor > p.timing.Expiry) {
			delete(l.unlocking, b.queue)
		}
		if l.unlocking[b.queue] != b || tryingFor >= keepWaitingFor {
			b.released = true
			b.wake.Notify()
		}
	}
}

// unlockOnFormerMaster returns the locks that a demoted master may still hold. If it became the master again, they
// would hold up the queues' next owner.
func (l *locker) unlockOnFormerMaster(locks []*brokerLock) {
	env := l.policy.env
	if !l.isLogical && time.Since(l.demotedAt) < l.policy.timing.Expiry {
		_ = env.Cluster.TellReplicas(env.Life.Alive, locks[0].queue, l.newRequest(protocol.ReqUnlock, l.broker, env.Cluster.ID(), locks))
	}
}

func (l *locker) noteMaster(q rocketmq.Queue) {
	master := l.policy.env.Cluster.BrokerFor(q).Master
	if l.master != "" && l.master != master {
		l.demotedAt = time.Now()
	}
	l.master = master
}

func (l *locker) requestLocks(locks []*brokerLock) (granted map[rocketmq.Queue]bool, err error) {
	l.noteMaster(locks[0].queue)
	resp, err := l.send(protocol.ReqLock, l.policy.env.Cluster.ID(), locks)
	l.noteOutcome(err)
	if err != nil {
		return nil, err
	}
	return l.grantedIn(resp)
}

func (l *locker) grantedIn(resp *remoting.Command) (granted map[rocketmq.Queue]bool, err error) {
	list, err := protocol.Unmarshal[protocol.LockResponse](resp.Body)
	if err != nil {
		return nil, fmt.Errorf("the broker's list of locks: %w", err)
	}
	granted = make(map[rocketmq.Queue]bool, len(list.Queues))
	for _, q := range list.Queues {
		granted[l.policy.env.NS.StripQueue(q)] = true
	}
	return granted, nil
}

// sendUnlock unlocks in the name of a client id. No mutex is held.
func (l *locker) sendUnlock(clientID string, locks []*brokerLock) error {
	if l.isLogical {
		return l.unlockEverywhere(clientID, locks)
	}
	_, err := l.send(protocol.ReqUnlock, clientID, locks)
	return err
}

// send locks or unlocks in the name of a client id. No mutex is held.
func (l *locker) send(code int32, clientID string, locks []*brokerLock) (*remoting.Command, error) {
	return l.policy.call(l.policy.env.Life.Alive, locks[0].queue, l.newRequest(code, l.broker, clientID, locks))
}

func (l *locker) newRequest(code int32, broker, clientID string, locks []*brokerLock) *remoting.Command {
	env := l.policy.env
	body := protocol.LockRequest{ClientID: clientID, Group: l.policy.group}
	for _, b := range locks {
		body.Queues = append(body.Queues, env.NS.WrapQueue(b.queue))
	}
	return protocol.NewCommand(code, &protocol.BrokerRequest{Broker: broker}, protocol.Marshal(body))
}

// noteOutcome notes whether the broker answered a request in this client's own name. Only the locker's goroutine calls it.
func (l *locker) noteOutcome(err error) {
	if errors.Is(err, remoting.ErrNotSent) {
		return
	}
	if l.unanswered > 0 {
		l.lateUntil = time.Now().Add(l.policy.timing.LateRequests)
	}
	if fault.IsUnanswered(err) {
		l.unanswered++
	} else {
		l.unanswered = 0
	}
}
