// Package trace writes RocketMQ's message trace. Records wait in a bounded buffer and leave in the background over
// connections of their own, so tracing never blocks or fails the work that it describes.
package trace

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/cluster"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/internal/safe"
)

const (
	// maxBatches bounds the buffer at about 4 MiB. Records that find it full are dropped.
	maxBatches = 32
	// linger is how long a record waits for others to share its message.
	linger       = 200 * time.Millisecond
	closeTimeout = 2 * time.Second
	reportGap    = time.Minute
	// group is Java's, which access rules may name.
	group = "_INNER_TRACE_PRODUCER"
)

var errDropped = errors.New("the trace buffer is full, and records are being dropped")

// A Tracer is safe for concurrent use. The methods of a nil one do nothing.
type Tracer struct {
	cluster *cluster.Client
	topic   string
	ids     *protocol.IDSource
	owner   Owner

	life    context.Context // of the sender
	stop    context.CancelFunc
	wake    chan struct{} // a batch was begun
	closing chan struct{}
	done    chan struct{} // the sender has ended, or will never start

	mu         sync.Mutex
	batches    []*batch
	started    bool
	closed     bool
	dropped    bool
	lastReport time.Time

	faultIsOpen atomic.Bool // no batch has been stored since the last report
}

// An Owner is the cluster.Client of the producer or consumer that is traced.
type Owner interface {
	Report(*rocketmq.OpError)
	ReportEnd(op string, where rocketmq.Queue)
}

// New returns nil if cfg.TraceTopic is empty. owner hears of at most one fault a minute, and of its end.
func New(cfg rocketmq.Config, owner Owner) (*Tracer, error) {
	if cfg.TraceTopic == "" {
		return nil, nil
	}
	t := &Tracer{
		topic: cfg.TraceTopic, ids: protocol.NewIDSource(cluster.LocalIP()), owner: owner,
		wake: make(chan struct{}, 1), closing: make(chan struct{}), done: make(chan struct{}),
	}
	cfg.Namespace = "" // as in Java, the trace topic is outside it
	var err error
	if t.cluster, err = cluster.New(cfg, cluster.Options{OnError: t.fault}); err != nil {
		return nil, err
	}
	t.life, t.stop = context.WithCancel(context.Background())
	return t, nil
}

// Sent records a send. It keeps nothing of s.
func (t *Tracer) Sent(s Send) {
	if t != nil && s.Topic != t.topic {
		t.add(s.record())
	}
}

// Ended records the end of a transaction.
func (t *Tracer) Ended(e End) {
	if t != nil {
		t.add(e.record(time.Now()))
	}
}

// Recalled records a recall.
func (t *Tracer) Recalled(r Recall) {
	if t != nil {
		t.add(r.record(time.Now()))
	}
}

// Consuming records that a handler is about to get msgs. done, if not nil, takes the result of each message.
func (t *Tracer) Consuming(group string, msgs []*rocketmq.Received) (done func(errOf func(i int) error)) {
	if t == nil {
		return nil
	}
	start := time.Now()
	call, deliveries := t.ids.Next(start), make([]delivery, 0, len(msgs))
	for i, m := range msgs {
		if m.Topic != t.topic && m.System.Get(protocol.PropTraceOn) != "false" {
			d := newDelivery(group, call, m)
			d.index = i
			deliveries = append(deliveries, d)
			t.add(d.before(start))
		}
	}
	return func(errOf func(i int) error) {
		now := time.Now()
		for _, d := range deliveries {
			t.add(d.after(now, now.Sub(start)/time.Duration(len(deliveries)), outcomeOf(errOf(d.index))))
		}
	}
}

func outcomeOf(err error) outcome {
	if err == nil {
		return succeeded
	}
	how := failed
	_ = safe.Isolate("an error's method", func() error { // that of a nil pointer may panic
		switch {
		case errors.As(err, new(*safe.Panic)):
			how = panicked
		case errors.Is(err, context.DeadlineExceeded):
			how = timedOut
		}
		return nil
	})
	return how
}

func (t *Tracer) add(r record) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.closed {
		return
	}
	if n := len(t.batches); n == 0 || !t.batches[n-1].fits(r) {
		if n == maxBatches {
			t.dropped = true
			return
		}
		t.batches = append(t.batches, &batch{keys: map[string]struct{}{}})
		select {
		case t.wake <- struct{}{}:
		default:
		}
	}
	t.batches[len(t.batches)-1].add(r)
	if !t.started {
		t.started = true
		go t.run()
	}
}

// fault passes err on unless another was passed on lately, or Close has given up.
func (t *Tracer) fault(err error) {
	t.mu.Lock()
	quiet := !t.lastReport.IsZero() && time.Since(t.lastReport) < reportGap || t.life.Err() != nil
	if !quiet {
		t.lastReport = time.Now()
	}
	t.mu.Unlock()
	if quiet {
		return
	}
	if errors.Is(err, rocketmq.ErrTopicNotFound) {
		err = cluster.Explain(err, "%v; create Config.TraceTopic, or turn on the brokers' traceTopicEnable", rocketmq.ErrTopicNotFound)
	}
	t.faultIsOpen.Store(true)
	t.owner.Report(&rocketmq.OpError{Op: "trace", Queue: rocketmq.Queue{Topic: t.topic}, Err: err})
}

// endFault follows each batch that was stored.
func (t *Tracer) endFault() {
	wasOpen := t.faultIsOpen.Swap(false)
	if wasOpen {
		t.owner.ReportEnd("trace", rocketmq.Queue{Topic: t.topic})
	}
}

// Close gives the waiting records up to two seconds to leave. Only the end of ctx is an error.
func (t *Tracer) Close(ctx context.Context) error {
	if t == nil {
		return nil
	}
	t.mu.Lock()
	if !t.closed {
		t.closed = true
		close(t.closing)
		if !t.started {
			close(t.done)
		}
	}
	t.mu.Unlock()

	giveUp := time.AfterFunc(closeTimeout, t.stop)
	defer giveUp.Stop()
	var err error
	select {
	case <-t.done:
	case <-ctx.Done():
		err = ctx.Err()
	}
	t.stop()
	return cmp.Or(t.cluster.Close(ctx), err)
}
