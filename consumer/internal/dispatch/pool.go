package dispatch

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer/internal/fault"
	"github.com/rocketmq/rocketmq/consumer/internal/meter"
	"github.com/rocketmq/rocketmq/consumer/internal/task"
)

var errGoexit = errors.New("the handler or an interceptor called runtime.Goexit")

// PoolOptions configure a Pool.
type PoolOptions struct {
	Life  *task.Lifetime
	Chain *Chain
	// Concurrency is the most calls at once.
	Concurrency int
	// Timeout is how long a call may run before it is cancelled and fails.
	Timeout time.Duration
	// FailAtTimeout fails the messages of such a call at once, in case it never returns. Otherwise they fail when it
	// returns, so that their next attempt cannot run beside it.
	FailAtTimeout bool
	// Log writes a line to the user's logger. Its caller holds no lock.
	Log func(level slog.Level, msg string, attrs ...any)
	// Watcher may be nil.
	Watcher Watcher
}

// A Watcher hears when a worker is taken, and when it is free again. A call that has timed out keeps its worker until it
// returns. The methods are called under the Pool's lock, so they must not block.
type Watcher interface {
	CallBegan(from Source, b *Batch)
	CallEnded(from Source, b *Batch, began time.Time)
}

// A Pool runs handlers on workers, which it starts when they are needed.
//
// It wakes one worker at a time. A worker that takes a batch and leaves more behind wakes the next worker, so slow
// handlers soon all run.
type Pool struct {
	opts    PoolOptions
	callEnd task.Event // notified when a retry's call ends, and when any call ends while one is excused

	mu       sync.Mutex // guards the fields below, and each worker's call
	turns    *turns
	running  int // calls
	spare    spare
	workers  []*worker
	idle     []*worker
	waking   bool        // a worker has been woken, and has not yet looked for a batch
	watchdog *time.Timer // nil unless it is set
	stopped  bool

	direct  map[*callContext]bool // the calls of CallDirectly
	excused []*callContext        // a call is listed once for each Excuse
}

// A worker is one goroutine that calls handlers.
type worker struct {
	wake     task.Signal
	contexts contextBlock
	batch    Batch // reused from call to call
	call     call
}

// A call is the run of a handler on a worker's batch. It is zero between calls.
type call struct {
	from  *attachment
	topic *topic
	ctx   *callContext
	began time.Time
	// These say whether the call is the extra one of its topic's load, and of its source's.
	extraForTopic, extraForSource bool

	cancelled error // why ctx was cancelled, or nil
	timedOut  bool
}

func (c *call) isRunning() bool { return c.from != nil }

// cancel keeps the first cause.
func (c *call) cancel(cause error) {
	if c.isRunning() && c.cancelled == nil {
		c.cancelled = cause
		c.ctx.cancel(cause)
	}
}

// NewPool returns a Pool that has no worker yet.
func NewPool(opts PoolOptions) *Pool {
	p := &Pool{opts: opts, direct: map[*callContext]bool{}}
	p.turns = newTurns(p.allowLocked)
	return p
}

// Attach implements Dispatcher.
func (p *Pool) Attach(source Source, m *meter.Topic) Feed {
	return poolFeed{p, &attachment{source: source, meter: m}}
}

type poolFeed struct {
	pool *Pool
	from *attachment
}

func (f poolFeed) Ready() { f.pool.ready(f.from) }

func (f poolFeed) Interrupt(cause error) {
	f.pool.mu.Lock()
	defer f.pool.mu.Unlock()
	for _, w := range f.pool.workers {
		if w.call.from == f.from {
			w.call.cancel(cause)
		}
	}
}

// Retire implements Dispatcher.
func (p *Pool) Retire(topic string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.turns.retire(topic)
	p.opts.Chain.Faults.Forget(rocketmq.Queue{Topic: topic}, fault.OpLimit)
	p.wakeWorkerLocked()
}

// InterruptAll implements Dispatcher.
func (p *Pool) InterruptAll(cause error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, w := range p.workers {
		w.call.cancel(cause)
	}
}

// Stop implements Dispatcher.
func (p *Pool) Stop() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stopped = true
	for _, w := range p.idle {
		w.wake.Notify()
	}
	p.idle = nil
	if p.watchdog != nil {
		p.watchdog.Stop()
	}
	if p.spare.timer != nil {
		p.spare.timer.Stop()
	}
}

// AwaitRetries waits until topic's handler runs on no message from another topic's queue. Those are retries, whose
// queue stays when the topic's own queues are drained.
func (p *Pool) AwaitRetries(ctx context.Context, topic string) error {
	return p.callEnd.Await(ctx, func() bool {
		p.mu.Lock()
		defer p.mu.Unlock()
		return !slices.ContainsFunc(p.workers, func(w *worker) bool {
			return w.call.isRunning() && w.batch.Handler.Topic == topic && isRetry(&w.batch)
		})
	})
}

func (p *Pool) ready(a *attachment) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.turns.add(a)
	p.wakeWorkerLocked()
}

// wakeWorkerLocked sees to it that a worker comes for a topic that may begin a call, unless all workers are busy.
func (p *Pool) wakeWorkerLocked() {
	allBusy := len(p.idle) == 0 && len(p.workers) == p.opts.Concurrency
	if p.waking || p.stopped || allBusy {
		return
	}
	if next, _ := p.nextTopicLocked(); next == nil {
		return
	}
	if last := len(p.idle) - 1; last >= 0 {
		p.idle[last].wake.Notify()
		p.idle = p.idle[:last]
		p.waking = true
	} else {
		w := &worker{wake: task.NewSignal()}
		p.workers = append(p.workers, w)
		p.waking = p.opts.Life.Go(func() { p.work(w) })
	}
}

// work is a worker's goroutine. It holds the lock except while it sleeps, runs a handler, or settles a failure.
func (p *Pool) work(w *worker) {
	defer p.retire(w)
	p.mu.Lock()
	p.waking = false
	// Reading the clock is a large part of what a call costs. So a call that follows a success begins when that one ended.
	now := time.Now()
	for !p.stopped {
		if !p.beginCallLocked(w, now) {
			p.idle = append(p.idle, w)
			p.mu.Unlock()
			<-w.wake
			p.mu.Lock()
			p.waking = false
			now = time.Now()
			continue
		}

		p.mu.Unlock()
		endedAt, err := p.runCall(w)
		p.mu.Lock()
		now = endedAt

		ended := p.endCallLocked(w)
		ended.topic.quick = endedAt.Sub(ended.began) <= quickCall
		if err != nil || ended.timedOut {
			p.mu.Unlock()
			p.settleFailure(ended, &w.batch, err)
			p.mu.Lock()
			now = time.Now()
		} else if ended.from.source.Finish(w.batch.Messages) {
			p.turns.add(ended.from)
		}
		if !ended.topic.isReady() {
			p.spare.keepFor(ended.topic, endedAt)
		}
		w.batch.reset()
	}
	p.mu.Unlock()
}

// beginCallLocked gives w a batch, and reports whether there was one.
func (p *Pool) beginCallLocked(w *worker, now time.Time) bool {
	c := call{began: now}
	for c.from == nil {
		c.topic, c.extraForTopic = p.nextTopicLocked()
		if c.topic == nil {
			return false
		}
		c.extraForSource = p.chooseSourceLocked(c.topic, now)
		c.from = p.turns.take(c.topic, &w.batch, now)
		c.topic.spendPermits(len(w.batch.Messages))
	}
	c.ctx = w.contexts.next()
	w.call = c
	p.running++
	c.topic.begin(now, c.extraForTopic)
	c.from.begin(now, c.extraForSource)
	if p.opts.Watcher != nil {
		p.opts.Watcher.CallBegan(c.from.source, &w.batch)
	}
	if p.watchdog == nil {
		p.watchdog = time.AfterFunc(p.opts.Timeout, p.enforceTimeout)
	}
	p.wakeWorkerLocked()
	return true
}

// runCall needs no lock, because it reads only fields that w's own goroutine writes.
func (p *Pool) runCall(w *worker) (endedAt time.Time, err error) {
	defer w.call.ctx.end()
	err = p.opts.Chain.Call(w.call.ctx, &w.batch)
	took := time.Since(w.call.began)
	w.call.from.meter.CallTook(took)
	return w.call.began.Add(took), err
}

// endCallLocked returns w's call, which can then no longer be cancelled or time out.
func (p *Pool) endCallLocked(w *worker) call {
	ended := w.call
	w.call = call{}
	p.running--
	ended.topic.end(ended.extraForTopic)
	ended.from.end(ended.extraForSource)
	if p.opts.Watcher != nil {
		p.opts.Watcher.CallEnded(ended.from.source, &w.batch, ended.began)
	}
	if ended.topic.handler == nil {
		p.turns.forgetIfUnused(w.batch.Handler.Topic)
	}
	if isRetry(&w.batch) || len(p.excused) > 0 {
		p.callEnd.Notify()
	}
	return ended
}

// retire runs when a worker's goroutine ends. If a handler ended it, that call fails and another worker takes over.
func (p *Pool) retire(w *worker) {
	p.mu.Lock()
	var ended call
	if w.call.isRunning() {
		ended = p.endCallLocked(w)
	}
	p.workers = slices.DeleteFunc(p.workers, func(other *worker) bool { return other == w })
	p.wakeWorkerLocked()
	p.mu.Unlock()

	if ended.isRunning() {
		p.opts.Chain.Faults.Report(&rocketmq.OpError{Op: fault.OpHandle, Queue: w.batch.Queue, Err: errGoexit})
		p.settleFailure(ended, &w.batch, errGoexit)
	}
}
