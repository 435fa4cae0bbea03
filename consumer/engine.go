package consumer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"sync"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/cluster"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/internal/trace"
	"github.com/rocketmq/rocketmq/offsetstore"
)

const (
	// lastTry is how long Close goes on after its context has ended, to commit finished work.
	lastTry = time.Second
	// endRefresh is how old a queue's End may get while the queue is not pulled.
	endRefresh = 2 * time.Second
)

// A dispatcher takes messages from the engine's ready queues. engine.mu is held in each method.
type dispatcher interface {
	// accepts reports whether q, which has messages waiting, can give some now.
	accepts(q *queue) bool
	// wake says that a queue has become ready.
	wake()
	// interrupt cancels the calls that run on q's messages.
	interrupt(q *queue, cause error)
	// moved says that q's ledger was reset.
	moved(q *queue)
	// stop ends the dispatcher's goroutines and timers.
	stop()
}

// An engine is what Push and Pull share. Its goroutines are:
//
//   - the rebalancer, which decides which queues are this member's;
//   - one owner for each such queue, which acquires, fetches, drains, commits and releases it;
//   - one locker for each broker, and a housekeeper that starts commits and watches leases;
//   - lanes, which exist while they have work, and the dispatcher's own.
//
// One mutex guards their shared state. It is never held during I/O or a call of the user's code.
type engine struct {
	opts     PushOptions
	timing   timing
	polled   bool
	cluster  *cluster.Client
	ns       protocol.Namespace
	tracer   *trace.Tracer
	faults   faults
	dispatch dispatcher

	// The three contexts end in this order: when Close begins, when its context ends, and when all is let go.
	open, patient, life               context.Context
	beginClose, losePatience, endLife context.CancelFunc

	goroutines sync.WaitGroup
	joining    chan struct{} // held while subscriptions are taken to the brokers
	kick       chan struct{} // to the rebalancer
	unpacking  chan struct{} // bounds the bodies that are unpacked and not yet charged
	closed     chan struct{}

	mu      sync.Mutex
	changed sync.Cond // of the progress that Start, Subscribe, Unsubscribe, Seek and Close wait for

	store     offsetstore.Store      // nil for the brokers; fixed before the first queue is won
	file      *offsetstore.LocalFile // the store, if the engine opened it
	startedAt time.Time              // zero until the goroutines run
	active    bool                   // Start has joined the group, and has not failed since
	byHand    bool                   // queues come from Assign
	direct    int                    // calls that a broker asked for, and that are running
	closeErr  error
	cutShort  context.CancelFunc // ends the context of the first Close

	subs   map[string]*subscription
	queues map[rocketmq.Queue]*queue
	ready  readyList
	budget budget
	pauses pauses
	group  membership
	counts counts

	lockers    map[string]*locker
	commits    map[string]*lane[*queue]
	inquiries  map[string]*lane[*inquiry]
	announcing lane[announcement]
	comparing  lane[memberList]
}

func newEngine(cfg rocketmq.Config, opts PushOptions, polled bool) (*engine, error) {
	e := &engine{
		timing: defaultTiming(), polled: polled, store: opts.Offsets,
		joining: make(chan struct{}, 1), kick: make(chan struct{}, 1), closed: make(chan struct{}),
		unpacking: make(chan struct{}, runtime.GOMAXPROCS(0)),
		subs:      map[string]*subscription{}, queues: map[rocketmq.Queue]*queue{}, lockers: map[string]*locker{},
		commits: map[string]*lane[*queue]{}, inquiries: map[string]*lane[*inquiry]{},
	}
	id, err := clientID(opts)
	if err != nil {
		return nil, err
	}
	e.cluster, err = cluster.New(cfg, cluster.Options{
		ID: id, Groups: e.heartbeat, Serve: e.serve, OnChange: e.clusterChanged, OnError: opts.OnError,
	})
	if err != nil {
		return nil, err
	}
	e.ns = e.cluster.Namespace()
	if e.opts, err = opts.complete(e.ns); err != nil {
		return nil, err
	}
	if e.tracer, err = trace.New(cfg, e.cluster.Report); err != nil {
		return nil, err
	}
	e.life, e.endLife = context.WithCancel(context.Background())
	e.patient, e.losePatience = context.WithCancel(e.life)
	e.open, e.beginClose = context.WithCancel(e.patient)
	e.changed.L, e.budget.limit = &e.mu, e.opts.MaxBufferedBytes
	e.announcing.job, e.announcing.gather, e.comparing.job = e.callOnRebalance, e.gatherNews, e.compareMembers
	e.faults = faults{failing: map[source]cause{}, runs: map[cause]int{}, report: func(fault *rocketmq.OpError) {
		if e.life.Err() == nil {
			e.cluster.Report(fault)
		}
	}}
	return e, nil
}

// clientID names a broadcasting consumer after its host, so that its offset file survives a new address.
func clientID(opts PushOptions) (string, error) {
	if !opts.Broadcast {
		return cluster.ID(opts.Instance), nil
	}
	host, err := os.Hostname()
	if err != nil {
		return "", fmt.Errorf("rocketmq: a broadcasting consumer is named after its host: %w", err)
	}
	return host + "@" + cmp.Or(opts.Instance, "DEFAULT"), nil
}

// spawn runs f on a goroutine that Close waits for, unless the engine has ended. e.mu is held.
func (e *engine) spawn(f func()) bool {
	if e.life.Err() != nil {
		return false
	}
	e.goroutines.Go(f)
	return true
}

// await waits on cond, whose lock is e.mu and is held, until done or the end of ctx.
func (e *engine) await(ctx context.Context, cond *sync.Cond, done func() bool) error {
	if done() {
		return nil
	}
	defer context.AfterFunc(ctx, func() {
		e.mu.Lock()
		defer e.mu.Unlock()
		cond.Broadcast()
	})()
	for ctx.Err() == nil {
		if cond.Wait(); done() {
			return nil
		}
	}
	return ctx.Err()
}

func (e *engine) closing() bool { return e.open.Err() != nil }

// canSendBack reports whether the group has a retry topic that this consumer reads. e.mu is held.
func (e *engine) canSendBack() bool { return !e.opts.Broadcast && !e.byHand }

func (e *engine) requestTimeout() time.Duration { return e.cluster.Config().RequestTimeout }

// launch opens the store and starts the goroutines, the first time that it succeeds. e.joining is held.
func (e *engine) launch() error {
	if !e.startedAt.IsZero() {
		return nil
	}
	var file *offsetstore.LocalFile
	if e.opts.Broadcast && e.opts.Offsets == nil {
		var err error
		file, err = offsetstore.OpenLocalFile(offsetstore.FileOptions{ClientID: e.cluster.ID(), Group: e.opts.Group, Namespace: string(e.ns)})
		if err != nil {
			return err
		}
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.closing() {
		if file != nil {
			_ = file.Close() // nothing was written
		}
		return rocketmq.ErrClosed
	}
	if file != nil {
		e.store, e.file = file, file
	}
	e.startedAt = time.Now()
	e.spawn(e.rebalanceLoop)
	e.spawn(e.keepHouse)
	return nil
}

func (e *engine) keepHouse() {
	commits, looks := time.NewTicker(e.opts.CommitInterval), time.NewTicker(e.timing.tick)
	defer commits.Stop()
	defer looks.Stop()
	for {
		select {
		case <-e.life.Done():
			return
		case <-commits.C:
			e.commitChanged()
		case <-looks.C:
			e.lookOver()
		}
	}
}

// lookOver ends the leases that have run out, and has queues that are not being pulled ask for their end.
func (e *engine) lookOver() {
	now := time.Now()
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, q := range e.queues {
		e.checkLease(q)
		if q.stalled && now.Sub(q.endSeen) >= min(endRefresh, e.cluster.Config().RouteRefresh) {
			q.wantEnd = true
			signal(q.wake)
		}
	}
	for _, sub := range e.subs {
		sub.rates.age(now)
	}
	e.budget.headroom.age(e.budget.used, e.budget.limit)
}

// clusterChanged hears of new routes, and of brokers that may have restarted and forgotten their locks.
func (e *engine) clusterChanged() {
	signal(e.kick)
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, l := range e.lockers {
		l.renewSoon()
	}
}

func (e *engine) close(ctx context.Context) error {
	e.mu.Lock()
	if e.closing() {
		e.mu.Unlock()
		late := waitFor(ctx, e.closed)
		if late != nil {
			e.cutShort()
			<-e.closed
		}
		return late
	}
	defer close(e.closed)
	ctx, e.cutShort = context.WithCancel(ctx)
	defer e.cutShort()
	e.beginClose()
	for _, q := range e.queues {
		e.release(q, e.lastDrain())
	}
	e.changed.Broadcast()
	e.dispatch.wake()

	released := func() bool { return len(e.queues) == 0 && e.direct == 0 }
	late := e.await(ctx, &e.changed, released)
	if late != nil {
		for _, q := range e.queues {
			e.dispatch.interrupt(q, rocketmq.ErrClosed)
		}
		e.losePatience()
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), lastTry)
		defer cancel()
		_ = e.await(ctx, &e.changed, released)
	}
	e.endLife()
	e.dispatch.stop()
	e.budget.headroom = headroom{crowded: true}
	failures, file := e.closeErr, e.file
	e.mu.Unlock()

	stopped := make(chan struct{})
	go func() { e.goroutines.Wait(); close(stopped) }() // ends once the user's code has returned
	leaveErr, traceErr := e.cluster.Close(ctx), e.tracer.Close(ctx)
	if late != nil {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, cancelGrace)
		defer cancel()
	}
	late = cmp.Or(late, leaveErr, traceErr, waitFor(ctx, stopped))
	if file != nil {
		failures = errors.Join(failures, file.Close())
	}
	if failures == nil {
		return late
	}
	return errors.Join(late, failures)
}

// waitFor prefers a closed channel to a context that has ended.
func waitFor(ctx context.Context, done <-chan struct{}) error {
	select {
	case <-done:
	case <-ctx.Done():
		select {
		case <-done:
		default:
			return ctx.Err()
		}
	}
	return nil
}
