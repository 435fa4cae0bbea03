package consumer

import (
	"context"
	"errors"
	"iter"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/backoff"
	"github.com/rocketmq/rocketmq/remoting"
)

const (
	// untilClosed is a drain that only Close's context ends.
	untilClosed time.Duration = -1
	// cancelGrace is how long cancelled handlers get to return before their queue is committed without them.
	cancelGrace = 100 * time.Millisecond
)

var errReleased = errors.New("rocketmq: the queue was given up, and DrainTimeout has passed")

type phase uint8

const (
	locking phase = iota
	loading       // won, so that it may be committed once it is placed
	fixed         // the store holds its position
	flowing
	sealed // the last commit is under way or over, and nothing else may cause one
)

// A queue is one spell of ownership, which engine.own takes through its phases. engine.mu guards it.
type queue struct {
	id  rocketmq.Queue
	sub *subscription
	ledger

	owned   context.Context // ends on release
	disown  context.CancelFunc
	refetch context.CancelFunc // abandons the pulls under way
	wake    chan struct{}      // to the owner

	phase     phase
	placed    bool  // the ledger has a position
	excused   bool  // Start need not wait for it: another member holds it, or its broker is down
	obstacle  error // the last failure to acquire it
	announced bool  // OnRebalance has heard, or is about to, that it was added and not that it was removed
	leaving   bool
	drain     time.Duration

	listed    bool // in engine.ready
	nextReady *queue
	paused    bool
	rewound   bool // by a pause, under a pull that may be held
	sending   bool // a poller's dead letter is on its way
	lent      int  // of the messages in flight
	linger    *time.Timer
	retries   map[*time.Timer]bool
	refusals  int // send-backs that failed in a row

	stalled  bool // the owner waits for room to pull
	resumeAt int  // the backlog at which there is room, or -1 if it waits for something else
	wantEnd  bool
	end      int64

	endSeen, lastFetch, lastTaken time.Time

	saved   int64 // -1 until the store is known to hold something
	resave  bool  // the store may hold something else
	saveErr error

	lock lockState
}

// win starts a spell of ownership. e.mu is held.
func (e *engine) win(sub *subscription, id rocketmq.Queue) {
	q := &queue{id: id, sub: sub, wake: make(chan struct{}, 1), refetch: func() {}, saved: -1, paused: e.pauses.has(id)}
	q.refund = e.budget.refund
	q.owned, q.disown = context.WithCancel(e.life)
	e.queues[id] = q
	e.spawn(func() { e.own(q) })
}

// queuesOf yields a subscription's queues, those being released too. e.mu is held.
func (e *engine) queuesOf(sub *subscription) iter.Seq[*queue] {
	return func(yield func(*queue) bool) {
		for _, q := range e.queues {
			if q.sub == sub && !yield(q) {
				return
			}
		}
	}
}

// ownDrain is the drain of a release that the user asked for. A poller that asks cannot finish anything meanwhile.
func (e *engine) ownDrain() time.Duration {
	if e.polled {
		return 0
	}
	return e.opts.DrainTimeout
}

func (e *engine) lastDrain() time.Duration {
	if e.polled {
		return 0
	}
	return untilClosed
}

// release stops new deliveries at once, and has the owner do the rest. e.mu is held.
func (e *engine) release(q *queue, drain time.Duration) {
	if !q.leaving || drain == 0 {
		q.leaving, q.drain = true, drain
		e.unread(q)
		q.disown()
		signal(q.wake)
	}
}

// unread is the ledger's. What remains of a batch that a poller has begun is the user's memory. e.mu is held.
func (e *engine) unread(q *queue) bool {
	if e.polled && len(q.fresh) > 0 {
		q.uncharge(q.fresh[0])
	}
	return q.unread()
}

func (e *engine) own(q *queue) {
	if e.lockQueue(q) {
		if e.place(q) {
			e.announce(q, true)
			e.advance(q, flowing)
			newFetcher(e, q).run()
			e.drain(q)
			e.announce(q, false)
		}
		e.commitLast(q)
	}
	e.unlockQueue(q)
	e.faults.clear(q.id, opPull, opLoad, opCommit, opSendBack, opDispatch)

	e.mu.Lock()
	defer e.mu.Unlock()
	q.phase, q.placed = sealed, false
	q.discard(q.next)
	delete(e.queues, q.id)
	if sub := e.subs[q.id.Topic]; sub != nil && sub.share[q.id] && !e.closing() {
		e.win(sub, q.id)
	}
	if len(e.queues) == 0 {
		signal(e.kick) // which may be the moment to leave the group
	}
	e.changed.Broadcast()
}

func (e *engine) advance(q *queue, to phase) {
	e.mu.Lock()
	defer e.mu.Unlock()
	q.phase, q.obstacle = to, nil
	e.changed.Broadcast()
}

// place finds where q goes on and sees that stored, for as long as it takes. It reports whether q is still owned.
func (e *engine) place(q *queue) bool {
	e.advance(q, loading)
	for failures := 0; ; {
		// A release does not cut an attempt short: the next owner is to find the start that this one chose.
		err := e.load(e.open, q, failures > 0)
		if e.closing() {
			return false
		}
		if e.faults.note(opLoad, q.id, err); err == nil {
			err = e.commit(e.open, q)
		}
		if err == nil {
			e.advance(q, fixed)
			return q.owned.Err() == nil
		}
		e.mu.Lock()
		q.obstacle, q.excused = err, q.excused || errors.Is(err, remoting.ErrNotSent) && !isFinal(err)
		e.changed.Broadcast()
		e.mu.Unlock()
		if failures++; backoff.Sleep(q.owned, pauseAfter(failures, err)) != nil {
			return false
		}
	}
}

// waitUntil blocks the owner until done, which runs under e.mu. It reports false if ctx ends or limit passes first;
// a negative limit never does.
func (e *engine) waitUntil(ctx context.Context, q *queue, limit time.Duration, done func() bool) bool {
	var expired <-chan time.Time
	if limit >= 0 {
		expired = time.After(limit)
	}
	for over := false; ; {
		e.mu.Lock()
		ok := done()
		e.mu.Unlock()
		if ok || over {
			return ok
		}
		select {
		case <-q.wake:
		case <-expired:
			over = true
		case <-ctx.Done():
			over = true
		}
	}
}

// drain waits for the messages in flight. They were taken in order, so once they end nothing finished lies beyond
// the position.
func (e *engine) drain(q *queue) {
	e.mu.Lock()
	limit := q.drain
	e.mu.Unlock()
	idle := func() bool { return q.inFlight == 0 }
	e.waitUntil(e.patient, q, limit, func() bool { return idle() || q.drain == 0 })
	if e.polled {
		return
	}
	e.mu.Lock()
	e.dispatch.interrupt(q, errReleased)
	e.mu.Unlock()
	if e.opts.Orderly {
		e.waitUntil(e.patient, q, untilClosed, idle)
	}
	e.waitUntil(e.life, q, cancelGrace, idle)
}

// discard forgets q's messages and timers, and goes on from offset.
func (q *queue) discard(offset int64) {
	q.reset(offset)
	for t := range q.retries {
		t.Stop()
	}
	clear(q.retries)
	if q.linger != nil {
		q.linger.Stop()
	}
}

// moveTo is a reset or a seek. Calls and pulls under way have no effect on the position after it. e.mu is held.
func (e *engine) moveTo(q *queue, offset int64) {
	if q.phase == sealed {
		return
	}
	q.discard(offset)
	q.placed, q.resave = true, true
	q.refetch()
	e.dispatch.moved(q)
	e.commitLane(q).join(e, q)
	signal(q.wake)
}
