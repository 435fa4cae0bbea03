package consumer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rocketmq/rocketmq"
)

const (
	// After quickStreak calls in a row that each took less than quickCall, one worker does better than many.
	quickCall   = 10 * time.Microsecond
	quickStreak = 32
	// patience is how long messages may then wait without a break before all workers are called again.
	patience = time.Millisecond
)

var errGoexit = errors.New("the handler called runtime.Goexit")

// A pool is the dispatcher of a Push, concurrent or orderly. engine.mu guards it.
//
// A worker that takes a message and leaves more behind wakes another, so slow handlers soon all run. Handlers that
// have proved quick are left to one worker, which costs no wake-up and no look at the clock, and a timer notices if
// that stops being enough.
type pool struct {
	e       *engine
	workers []*worker
	idle    []*worker
	waking  bool // one is on its way, and will wake the next

	streak  int  // of quick calls; they are timed only while it is below quickStreak
	spell   int  // counts the times that handlers stopped being quick, from 1
	brisk   int  // workers that are awake, and took their last message in this spell of quickness
	emptied bool // nothing was waiting at some moment since the timer was set

	impatience, watchdog alarm
}

// An alarm is a timer that is set again only once it has rung.
type alarm struct {
	timer *time.Timer
	set   bool
}

func (a *alarm) arm(d time.Duration, ring func()) {
	if a.set = true; a.timer == nil {
		a.timer = time.AfterFunc(d, ring)
	} else {
		a.timer.Reset(d)
	}
}

// A worker keeps its context from call to call, until something cancels it.
type worker struct {
	wake   chan struct{}
	ctx    context.Context
	cancel context.CancelCauseFunc
	spell  int

	q         *queue        // nil unless a handler runs
	borrower  *subscription // the handler's, if q is a retry queue
	refs      []ref
	cancelled error
	timedOut  bool
	abandoned bool // the watchdog has taken over the messages

	calls, seenCalls uint64 // for the watchdog, which times a call from when it first sees it
	seenAt           time.Time
}

func (p *pool) quick() bool { return p.streak >= quickStreak }

func (p *pool) accepts(q *queue) bool {
	o := &p.e.opts
	if o.Orderly && q.inFlight+q.parked > 0 {
		return false
	}
	if o.BatchWait == 0 || q.sub.handlers.many == nil || q.waiting >= o.BatchSize || len(q.again) > 0 || q.stalled {
		return true
	}
	left := o.BatchWait - time.Since(q.peek().b.arrived)
	switch {
	case left <= 0:
		return true
	case q.linger != nil:
		q.linger.Reset(left)
	default:
		q.linger = time.AfterFunc(left, func() {
			p.e.mu.Lock()
			defer p.e.mu.Unlock()
			p.e.offer(q)
		})
	}
	return false
}

func (p *pool) wake() {
	switch {
	case p.waking || p.e.ready.head == nil:
	case p.brisk > 0:
		if !p.impatience.set {
			p.emptied = false
			p.impatience.arm(patience, p.reconsider)
		}
	case len(p.idle) > 0:
		w := p.idle[len(p.idle)-1]
		p.idle, p.waking = p.idle[:len(p.idle)-1], true
		signal(w.wake)
	case len(p.workers) < p.e.opts.Concurrency:
		w := &worker{wake: make(chan struct{}, 1)}
		p.workers, p.waking = append(p.workers, w), p.e.spawn(func() { p.work(w) })
	}
}

// reconsider calls all workers if messages have been waiting ever since the timer was set.
func (p *pool) reconsider() {
	p.e.mu.Lock()
	defer p.e.mu.Unlock()
	if p.impatience.set = false; !p.emptied && p.e.ready.head != nil {
		p.streak, p.brisk = 0, 0
		p.spell++
	}
	p.wake()
}

func (p *pool) work(w *worker) {
	e := p.e
	defer p.retire(w)
	e.mu.Lock()
	for p.waking = false; ; {
		if q := e.nextReady(); q != nil {
			p.serve(w, q)
			continue
		}
		p.emptied = true
		p.rest(w)
		if e.life.Err() != nil {
			e.mu.Unlock()
			return
		}
		p.idle = append(p.idle, w)
		e.mu.Unlock()
		<-w.wake
		e.mu.Lock()
		p.waking = false
	}
}

func (p *pool) rest(w *worker) {
	if w.spell == p.spell {
		p.brisk--
	}
	w.spell = 0
}

// retire ends a worker. If a handler ended its goroutine, that call has failed and another worker takes over.
func (p *pool) retire(w *worker) {
	p.e.mu.Lock()
	defer p.e.mu.Unlock()
	if w.q != nil {
		p.conclude(w, errGoexit, false)
	}
	if w.cancel != nil {
		w.cancel(rocketmq.ErrClosed)
	}
	p.rest(w)
	p.workers = slices.DeleteFunc(p.workers, func(other *worker) bool { return other == w })
	p.wake()
}

// serve makes one call with q's next messages. e.mu is held, but not during the call.
func (p *pool) serve(w *worker, q *queue) {
	e := p.e
	first := q.take()
	sub := e.recipient(q, first.slot())
	var h handlers
	if w.refs = append(w.refs[:0], first); sub != nil {
		h = sub.handlers
	}
	for h.many != nil && len(w.refs) < e.opts.BatchSize && q.waiting > 0 && e.recipient(q, q.peek().slot()) == sub {
		w.refs = append(w.refs, q.take())
	}
	e.took(q)
	timed := !p.quick()
	if !timed && w.spell != p.spell {
		w.spell = p.spell
		p.brisk++
	}
	if e.ready.head == nil {
		p.emptied = true
	} else {
		p.wake()
	}
	if sub == nil {
		e.mu.Unlock()
		e.turnAway(q, first)
		e.mu.Lock()
		return
	}

	if w.ctx == nil || w.cancelled != nil {
		w.ctx, w.cancel = context.WithCancelCause(context.Background())
		w.cancelled, w.timedOut, w.abandoned = nil, false, false
	}
	if w.q = q; sub != q.sub {
		w.borrower = sub
		sub.retrying++
	}
	if w.calls++; !p.watchdog.set {
		p.watchdog.arm(p.watchEvery(), p.watch)
	}
	var began time.Time
	if timed {
		began = time.Now()
		q.lastTaken = began
	}
	var err error
	if h.one != nil && !e.observed() {
		msg := first.slot().message()
		e.mu.Unlock()
		err = e.handleOne(w.ctx, q.id, h, msg)
	} else {
		msgs := make([]*rocketmq.Received, len(w.refs))
		for i, r := range w.refs {
			msgs[i] = r.slot().message()
		}
		e.mu.Unlock()
		err = e.deliver(w.ctx, q.id, h, msgs)
	}
	var took time.Duration
	if timed {
		took = time.Since(began)
	}

	e.mu.Lock()
	if q.sub.rates.now.handling += took; timed && !p.quick() {
		if p.streak++; took >= quickCall {
			p.streak = 0
		}
	}
	p.conclude(w, err, h.many != nil)
}

// conclude settles the messages of w's call. e.mu is held, but not while they are handed back.
func (p *pool) conclude(w *worker, err error, batched bool) {
	e, q, refs := p.e, w.q, w.refs
	if w.q = nil; w.borrower != nil {
		w.borrower.retrying--
		w.borrower = nil
		e.changed.Broadcast()
	}
	defer clear(w.refs) // or an idle worker would pin its last pull
	switch {
	case w.abandoned:
		return
	case w.timedOut:
		err = w.cancelled
	case err == nil:
		e.succeed(q, refs...)
		e.enlist(q)
		return
	}

	// Looking into the error runs the user's code.
	cancelled := w.cancelled != nil && !w.timedOut
	e.mu.Unlock()
	from := failureOf(err).From
	e.mu.Lock()
	if batched && from > 0 && from <= len(refs) {
		e.succeed(q, refs[:from]...)
		refs = refs[from:]
	}
	if cancelled {
		e.park(q, refs, noRetry)
		return
	}
	e.countFailures(q, len(refs))
	e.mu.Unlock()
	e.dispose(q, refs, err)
	e.mu.Lock()
}

func (p *pool) watchEvery() time.Duration {
	return min(max(p.e.opts.HandlerTimeout/16, time.Millisecond), time.Second)
}

// watch enforces HandlerTimeout. It runs only while handlers do.
func (p *pool) watch() {
	e, now := p.e, time.Now()
	e.mu.Lock()
	defer e.mu.Unlock()
	p.watchdog.set = false
	for _, w := range p.workers {
		if w.q == nil || w.cancelled != nil || e.life.Err() != nil {
			continue
		}
		if !p.watchdog.set {
			p.watchdog.arm(p.watchEvery(), p.watch)
		}
		if w.seenCalls != w.calls {
			w.seenCalls, w.seenAt = w.calls, now
		} else if now.Sub(w.seenAt) >= e.opts.HandlerTimeout {
			p.timeOut(w)
		}
	}
}

// timeOut fails w's call. Messages that can go back to the broker do so now, in case the handler never returns.
func (p *pool) timeOut(w *worker) {
	e, q, refs := p.e, w.q, slices.Clone(w.refs)
	err := fmt.Errorf("the call from offset %d ran past the HandlerTimeout of %v: %w", refs[0].slot().offset, e.opts.HandlerTimeout, context.DeadlineExceeded)
	abandon := !e.opts.Orderly && !e.opts.Broadcast
	w.cancelled, w.timedOut, w.abandoned = err, true, abandon
	w.cancel(err)
	if abandon {
		e.countFailures(q, len(refs))
	}
	e.spawn(func() {
		e.cluster.Report(&rocketmq.OpError{Op: "handle", Queue: q.id, Err: err})
		if abandon {
			e.dispose(q, refs, err)
		}
	})
}

func (p *pool) interrupt(q *queue, cause error) {
	for _, w := range p.workers {
		if w.q == q && w.cancelled == nil {
			w.cancelled = cause
			w.cancel(cause)
		}
	}
}

func (p *pool) moved(*queue) {}

func (p *pool) stop() {
	for _, w := range p.idle {
		signal(w.wake)
	}
	p.idle = nil
	for _, a := range []alarm{p.impatience, p.watchdog} {
		if a.timer != nil {
			a.timer.Stop()
		}
	}
}
