package fetch

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer/internal/budget"
	"github.com/rocketmq/rocketmq/consumer/internal/fault"
	"github.com/rocketmq/rocketmq/consumer/internal/filter"
	"github.com/rocketmq/rocketmq/consumer/internal/meter"
	"github.com/rocketmq/rocketmq/consumer/internal/part"
	"github.com/rocketmq/rocketmq/consumer/internal/task"
	"github.com/rocketmq/rocketmq/internal/backoff"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/remoting"
)

const (
	// maxPullsInFlight is how many pulls of one queue may be under way.
	maxPullsInFlight = 8
	// quickAnswer is the time below which an empty answer shows that the broker did not hold the pull.
	quickAnswer = holdTime / 10
)

// Shared is what all the Fetchers of one consumer have in common.
type Shared struct {
	env           *part.Env
	pullBatchSize int
	recycler      *Recycler // nil unless messages are reused
	everything    *filter.Filter
	// decompressing holds a token for each pull that is being decompressed. A body can be charged to the budget only
	// once its size is known, so this bounds the memory that is not yet charged.
	decompressing chan struct{}
	// access holds each broker's refusal to let the group read a topic, or nil.
	access task.Cache[topicAt, *rocketmq.BrokerError]
}

// NewShared returns the common part of Fetchers that ask for at most pullBatchSize messages at once. recycler may be nil.
func NewShared(env *part.Env, pullBatchSize int, recycler *Recycler) *Shared {
	everything, _ := filter.New("", rocketmq.Filter{}) // the zero Filter is valid, and a pull does not use its topic
	s := &Shared{env: env, pullBatchSize: pullBatchSize, recycler: recycler, everything: everything}
	s.decompressing = make(chan struct{}, runtime.GOMAXPROCS(0))
	s.access.Lifetime = accessLifetime
	return s
}

// Options describe one queue to its Fetcher.
type Options struct {
	Queue  rocketmq.Queue
	Broker Broker
	Buffer Buffer
	Budget *budget.Account
	Meter  *meter.Topic
	// Wake is what the Buffer notifies when there may be room to pull.
	Wake task.Signal
}

// A Fetcher pulls one queue. Only the goroutine that calls Run uses it, so it has no lock.
type Fetcher struct {
	*Shared
	Options

	addr     string  // where the pulls in flight went
	inFlight []*pull // by offset
	senders  senders
	sizes    sizes
	stride   stride
	end      queueEnd
	history  history

	logicalEnd logicalEnd

	mayHold      bool // the last pull was answered, so the next may be a long poll
	failures     int  // in a row
	emptyAnswers int  // in a row, that came at once and made no progress
}

// A pull is one request and its answer.
type pull struct {
	Request
	reserved int // the bytes of the budget that it holds

	sentAt time.Time
	resp   *Response
	err    error
	done   chan struct{} // nil unless the pull has its own goroutine
}

// New returns a Fetcher that has not begun.
func New(shared *Shared, opts Options) *Fetcher {
	return &Fetcher{Shared: shared, Options: opts, sizes: sizes{perMessage: firstGuessPerMessage}, history: newHistory(0)}
}

// Run pulls until ctx ends. When it returns, no pull is under way, and it holds nothing of the budget.
func (f *Fetcher) Run(ctx context.Context) {
	defer f.senders.stop()
	for ctx.Err() == nil {
		round := f.Buffer.BeginFetching(ctx)
		if moves := f.Buffer.Demand().Moves; moves != f.history.moves {
			f.history = newHistory(moves)
		}
		f.mayHold = false
		f.stride.forget()
		for round.Err() == nil || len(f.inFlight) > 0 {
			f.step(round)
		}
	}
}

// step takes in one answer. Where the offsets of the next pulls can be foreseen, it keeps those under way meanwhile.
func (f *Fetcher) step(ctx context.Context) {
	if len(f.inFlight) == 0 {
		f.senders.stop()
		p := f.awaitRoom(ctx)
		if p == nil {
			return
		}
		f.addr = f.Broker.Addr()
		if !f.checkHistory(ctx, p) {
			f.Budget.Refund(p.reserved)
			return
		}
		if !f.stride.isKnown() {
			f.send(ctx, f.addr, p)
			f.receive(ctx, p)
			return
		}
		f.sendInBackground(ctx, p)
	}
	for p := f.planAhead(ctx); p != nil; p = f.planAhead(ctx) {
		f.sendInBackground(ctx, p)
	}
	oldest := f.inFlight[0]
	f.inFlight = slices.Delete(f.inFlight, 0, 1)
	<-oldest.done
	f.receive(ctx, oldest)
}

// sendInBackground sends p on another goroutine. step waits for it.
func (f *Fetcher) sendInBackground(ctx context.Context, p *pull) {
	p.done = make(chan struct{})
	f.inFlight = append(f.inFlight, p)
	addr := f.addr
	f.senders.run(len(f.inFlight), func() {
		defer close(p.done)
		f.send(ctx, addr, p)
	})
}

// send reads no field of f that changes.
func (f *Fetcher) send(ctx context.Context, addr string, p *pull) {
	p.sentAt = time.Now()
	p.resp, p.err = f.Broker.Pull(ctx, addr, p.Request)
}

func (f *Fetcher) receive(ctx context.Context, p *pull) {
	progressed := false
	switch {
	case p.err != nil:
	case p.resp.isReset(p.Offset):
		f.stride.forget()
		f.followReset(p.resp)
	case p.resp.Code == protocol.PullOffsetMoved:
		f.stride.forget()
		p.err = f.followMovedOffset(ctx, p)
	default:
		progressed = f.admit(ctx, p)
	}
	f.Budget.Refund(p.reserved)
	p.reserved = 0

	switch {
	case ctx.Err() != nil:
	case p.err != nil:
		f.afterFailure(ctx, p)
	default:
		f.afterAnswer(ctx, p, progressed)
	}
}

func (f *Fetcher) afterAnswer(ctx context.Context, p *pull, progressed bool) {
	sameAddr := f.Broker.Answered(p.resp)
	if !sameAddr || len(f.history.doubted) > 0 {
		f.stride.forget() // an address is chosen, and the queue is checked, only while no pull is under way
	}
	if p.resp.IsSample {
		f.stride.forget() // the broker may well give more at once
	}
	p.resp = nil // an answer that was thrown away must not stay in memory during the sleep
	f.mayHold = true
	f.failures = 0

	// A broker that keeps answering at once with nothing must not be asked at full speed.
	if progressed || time.Since(p.sentAt) > quickAnswer {
		f.emptyAnswers = 0
		return
	}
	f.emptyAnswers++
	if tooMany := f.emptyAnswers - maxPullsInFlight; tooMany > 0 {
		_ = backoff.Sleep(ctx, backoff.Delay(tooMany, 5*time.Millisecond, quickAnswer))
	}
}

func (f *Fetcher) afterFailure(ctx context.Context, p *pull) {
	f.stride.forget()
	if len(f.inFlight) > 0 {
		return // this pull is made again after the others, and counts if it fails then
	}
	f.mayHold = false
	f.failures++
	f.doubtEnd(ctx, p.err) // first, so that whoever hears of the fault sees no false lag
	f.Broker.Failed(ctx, p.err)
	_ = backoff.Sleep(ctx, f.pauseAfter(p))
}

// pauseAfter returns how long to wait before a failed pull is made again. An answer that is too large crosses the link
// for nothing each time, so it may take only a small part of the link's time.
func (f *Fetcher) pauseAfter(p *pull) time.Duration {
	if !errors.Is(p.err, remoting.ErrFrameTooLarge) {
		return fault.PauseAfter(f.failures, p.err)
	}
	forTheLink := min(20*time.Since(p.sentAt), 10*time.Minute)
	return max(forTheLink, backoff.Delay(f.failures, time.Second, 25*time.Second))
}
