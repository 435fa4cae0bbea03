package consumer

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/backoff"
	"github.com/rocketmq/rocketmq/internal/cluster"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/remoting"
)

const (
	// handoverSuffix makes the lock group of concurrent consumers. Under a lock of the real group, a 5.x broker
	// dead-letters the retries that Java sends it.
	handoverSuffix = ".handover"
	// A refused lock is asked for again after a pause that grows from the first to the last.
	firstLockPause = 10 * time.Millisecond
	lastLockPause  = 500 * time.Millisecond
	// reconnectGrace is how long a holder that has left the group gets to prove that it only lost its connection.
	reconnectGrace = 250 * time.Millisecond
)

var errLockLost = errors.New("rocketmq: the queue's lock was lost")

type lockState struct {
	wanted     bool      // the owner is waiting for it
	since      time.Time // from when
	missed     bool      // a hand-over lock is not held, and the next request may get it
	departures int       // membership.departures, when the locks of the departed were last broken
	grantedAt  time.Time // when the last request that got it began
	lost       bool      // another member may have had the queue since, so nothing may be committed
	lapsed     bool
	unlocked   bool // or at least that was tried
}

// sought reports whether the lock is asked for with each retry, rather than with each renewal.
func (s *lockState) sought() bool { return s.wanted || s.missed }

// A locker takes, renews and returns the locks on one broker. It makes one request at a time, so that no renewal can
// take back a lock that was returned. engine.mu guards its fields.
type locker struct {
	e      *engine
	broker string
	wake   chan struct{}

	queues           map[rocketmq.Queue]*queue
	returns          map[rocketmq.Queue]*queue // not yet acknowledged
	renewAt, retryAt time.Time
	retries          int

	// Only the locker's goroutine uses these.
	unanswered int // of the last requests that left
	doubtUntil time.Time
}

// exclusive reports whether queues need the group's own lock, rather than the hand-over's.
func (e *engine) exclusive() bool { return e.opts.Orderly && !e.opts.Broadcast }

// lockQueue waits for q's lock, if it takes one, and reports whether q is still owned.
func (e *engine) lockQueue(q *queue) bool {
	e.mu.Lock()
	if !e.exclusive() && (!e.canSendBack() || e.opts.HandoverWait < 0) {
		e.mu.Unlock()
		return q.owned.Err() == nil
	}
	l := e.lockers[q.id.Broker]
	if l == nil {
		l = &locker{
			e: e, broker: q.id.Broker, wake: make(chan struct{}, 1), renewAt: time.Now().Add(e.timing.renew),
			queues: map[rocketmq.Queue]*queue{}, returns: map[rocketmq.Queue]*queue{},
		}
		e.lockers[l.broker] = l
		e.spawn(l.run)
	}
	q.lock.wanted, q.lock.missed, q.lock.since = true, !e.exclusive(), time.Now()
	l.queues[q.id] = q
	delete(l.returns, q.id)
	l.retrySoon()
	e.mu.Unlock()

	limit := e.opts.HandoverWait
	if e.exclusive() {
		limit = untilClosed
	}
	e.waitUntil(q.owned, q, limit, func() bool { return !q.lock.wanted })
	e.mu.Lock()
	defer e.mu.Unlock()
	q.lock.wanted = false
	return !q.leaving
}

// unlockQueue waits for one attempt, or during Close for a few. The locker goes on trying, since the next owner would wait out the broker's minute.
func (e *engine) unlockQueue(q *queue) {
	e.mu.Lock()
	l := e.lockers[q.id.Broker]
	if l == nil || l.queues[q.id] != q {
		e.mu.Unlock()
		return
	}
	delete(l.queues, q.id)
	if e.exclusive() && !e.polled && q.inFlight > 0 {
		e.mu.Unlock()
		return // Close has given up on a call that still runs, so the lock is left to lapse
	}
	l.returns[q.id], q.lock.since = q, time.Now()
	l.retrySoon()
	e.mu.Unlock()
	e.waitUntil(e.life, q, untilClosed, func() bool { return q.lock.unlocked })
}

// checkLease gives up an orderly queue whose lock has gone unrenewed for too long. e.mu is held.
func (e *engine) checkLease(q *queue) {
	if !e.exclusive() || q.lock.grantedAt.IsZero() {
		return
	}
	if age := time.Since(q.lock.grantedAt); age > e.timing.lease {
		q.lock.lost = q.lock.lost || age > e.timing.lockTTL
		e.forfeit(q, fmt.Errorf("%w: it could not be renewed for %v", errLockLost, e.timing.lease))
	}
}

// forfeit cancels q's call and starts no other. If q is still this member's, it is acquired afresh. e.mu is held.
func (e *engine) forfeit(q *queue, why error) {
	if q.lock.lapsed {
		return
	}
	q.lock.lapsed = true
	e.release(q, 0)
	e.dispatch.interrupt(q, why)
	e.spawn(func() { e.faults.fail(opLease, rocketmq.Queue{Broker: q.id.Broker}, fmt.Errorf("%v: %w", q.id, why)) })
	signal(e.kick)
}

func (l *locker) retrySoon() {
	l.retryAt, l.retries = time.Time{}, 0
	signal(l.wake)
}

func (l *locker) renewSoon() {
	l.renewAt = time.Time{}
	l.retrySoon()
}

func (l *locker) run() {
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		select {
		case <-l.e.life.Done():
			return
		case <-l.wake:
		case <-timer.C:
		}
		returning, asking := l.due()
		l.giveBack(returning)
		l.breakAbandoned(asking)
		l.ask(asking)
		brake(l.e.life, l.unanswered)
		timer.Reset(l.untilDue())
	}
}

// due lists the work, and sets the times of the next round before it is done, so that news during it is not lost.
func (l *locker) due() (returning, asking []*queue) {
	now := time.Now()
	l.e.mu.Lock()
	defer l.e.mu.Unlock()
	renew, retry := !now.Before(l.renewAt), !now.Before(l.retryAt)
	if renew {
		l.renewAt = now.Add(l.e.timing.renew)
	}
	if retry {
		l.retries++
		l.retryAt = now.Add(backoff.Delay(l.retries, firstLockPause, lastLockPause))
		returning = slices.Collect(maps.Values(l.returns))
	}
	for _, q := range l.queues {
		if renew || retry && (q.lock.sought() || l.inDoubt()) {
			asking = append(asking, q)
		}
	}
	return returning, asking
}

// inDoubt reports whether the broker may still run a request that it did not answer, and so undo later ones. Until that
// is over, every lock is renewed and every return repeated with each retry.
func (l *locker) inDoubt() bool { return time.Now().Before(l.doubtUntil) }

func (l *locker) untilDue() time.Duration {
	l.e.mu.Lock()
	defer l.e.mu.Unlock()
	pending := len(l.returns) > 0
	for _, q := range l.queues {
		pending = pending || q.lock.sought() || l.inDoubt()
	}
	if pending {
		return min(time.Until(l.retryAt), time.Until(l.renewAt))
	}
	return time.Until(l.renewAt)
}

func (l *locker) giveBack(queues []*queue) {
	if len(queues) == 0 {
		return
	}
	mayOvertake := l.unanswered > 0
	_, err := l.call(protocol.ReqUnlock, l.e.cluster.ID(), queues)
	l.note(opUnlock, err)
	l.e.mu.Lock()
	defer l.e.mu.Unlock()
	for _, q := range queues {
		if l.returns[q.id] == q && (err == nil && !l.inDoubt() || isFinal(err) || time.Since(q.lock.since) > l.e.timing.lockTTL) {
			delete(l.returns, q.id)
		}
		// No locker outlives Close, and an orderly lock that is left holds up the next owner for a minute.
		q.lock.unlocked = l.returns[q.id] != q || err == nil && !mayOvertake ||
			!l.e.closing() || !l.e.exclusive() || time.Since(q.lock.since) > l.e.timing.unlock
		signal(q.wake)
	}
}

// breakAbandoned returns hand-over locks in the name of members that have left the group. That frees exactly those
// that such a member still held, however many rebalances this one has missed.
func (l *locker) breakAbandoned(asking []*queue) {
	if l.e.exclusive() {
		return
	}
	var stuck []*queue
	l.e.mu.Lock()
	for _, q := range asking {
		if q.lock.sought() && q.lock.departures != l.e.group.departures && time.Since(q.lock.since) > reconnectGrace {
			q.lock.departures, stuck = l.e.group.departures, append(stuck, q)
		}
	}
	departed := slices.Collect(maps.Keys(l.e.group.departed))
	l.e.mu.Unlock()
	if len(stuck) == 0 {
		return
	}
	for _, id := range departed {
		if _, err := l.call(protocol.ReqUnlock, id, stuck); err != nil {
			return // HandoverWait ends the wait instead
		}
	}
}

func (l *locker) ask(queues []*queue) {
	if len(queues) == 0 {
		return
	}
	e, asked := l.e, time.Now()
	granted, err := l.call(protocol.ReqLock, e.cluster.ID(), queues)
	l.note(opLock, err)
	if len(granted) > 0 {
		e.faults.clear(rocketmq.Queue{Broker: l.broker}, opLease)
	}
	_, refused := cluster.Code(err)

	e.mu.Lock()
	defer e.mu.Unlock()
	defer e.changed.Broadcast()
	if err != nil && e.exclusive() {
		again := time.Now().Add(min(pauseAfter(l.retries, err), e.timing.renew))
		if again.Before(l.renewAt) {
			l.renewAt = again
		}
		if !l.retryAt.IsZero() { // unless there is news
			l.retryAt = again
		}
	}
	for _, q := range queues {
		e.checkLease(q)
		// Without its lock, an owner cannot make the next one wait. Only a live rival keeps it for longer than it lasts.
		q.lock.missed = !e.exclusive() && !granted[q.id] && (err == nil || isUnanswered(err)) &&
			min(time.Since(q.lock.since), time.Since(q.lock.grantedAt)) < 2*e.timing.lockTTL
		switch {
		case granted[q.id]:
			q.lock.grantedAt = asked
		case !q.lock.wanted:
			if err == nil && e.exclusive() && !q.lock.grantedAt.IsZero() {
				q.lock.lost = true
				e.forfeit(q, fmt.Errorf("%w: the broker gave it to another client", errLockLost))
			}
		case e.exclusive():
			q.excused, q.obstacle = true, err
			continue
		case !refused:
			q.excused = q.excused || err == nil || errors.Is(err, remoting.ErrNotSent)
			continue
		}
		if q.lock.wanted {
			q.lock.wanted = false
			signal(q.wake)
		}
	}
}

// note reports a failure, unless it is only the hand-over's, which is best effort and which access rules may forbid.
func (l *locker) note(op string, err error) {
	if l.e.exclusive() {
		l.e.faults.note(op, rocketmq.Queue{Broker: l.broker}, err)
	}
}

func (l *locker) call(code int32, client string, queues []*queue) (granted map[rocketmq.Queue]bool, err error) {
	e := l.e
	body := protocol.LockRequest{ClientID: client, Group: e.wireGroup()}
	if !e.exclusive() {
		body.Group += handoverSuffix
	}
	for _, q := range queues {
		body.Queues = append(body.Queues, e.ns.WrapQueue(q.id))
	}
	resp, err := e.cluster.CallMaster(e.life, queues[0].id, protocol.NewCommand(code, &protocol.BrokerRequest{Broker: l.broker}, protocol.Marshal(body)))
	if !errors.Is(err, remoting.ErrNotSent) {
		if l.unanswered > 0 {
			l.doubtUntil = time.Now().Add(e.timing.doubt)
		}
		if l.unanswered++; !isUnanswered(err) {
			l.unanswered = 0
		}
	}
	if err != nil || code != protocol.ReqLock {
		return nil, err
	}
	answer, err := protocol.Unmarshal[protocol.LockResponse](resp.Body)
	if err != nil {
		return nil, fmt.Errorf("the broker's list of locks: %w", err)
	}
	granted = make(map[rocketmq.Queue]bool, len(answer.Queues))
	for _, q := range answer.Queues {
		granted[e.ns.StripQueue(q)] = true
	}
	return granted, nil
}

// isUnanswered reports whether a request left, and nothing came back.
func isUnanswered(err error) bool {
	_, answered := cluster.Code(err)
	return err != nil && !answered && !errors.Is(err, remoting.ErrNotSent)
}
