package fetch_test

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer/internal/budget"
	"github.com/rocketmq/rocketmq/consumer/internal/fetch"
	"github.com/rocketmq/rocketmq/consumer/internal/filter"
	"github.com/rocketmq/rocketmq/consumer/internal/meter"
	"github.com/rocketmq/rocketmq/consumer/internal/task"
	"github.com/rocketmq/rocketmq/consumer/internal/test/parttest"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/internal/test/testrun"
)

func TestMain(m *testing.M) { testrun.Main(m) }

const (
	pullSize = 4
	kib      = 1 << 10
	mib      = 1 << 20
)

var someQueue = rocketmq.Queue{Topic: "orders", Broker: "broker-a"}

// A fakedFetcher is a running Fetcher on a fake clock, between a fake Broker and a fake Buffer.
//
// The test acts only while the Fetcher is blocked, and each method of the fakedFetcher returns when it is blocked again.
// The fakes' lock is there because the race detector does not know that.
type fakedFetcher struct {
	t       *testing.T
	budget  *budget.Budget
	account *budget.Account // the Fetcher's
	reports *parttest.Reports
	wake    task.Signal

	// The queue on the broker.
	end    int64
	record func(offset int64) []byte

	mu sync.Mutex
	seen
}

// seen is the state of the fakes.
type seen struct {
	// As the Broker.
	pulls    []*pull // that are not answered
	failures int
	endAsked int
	endErr   error

	// As the Buffer.
	demand     fetch.Demand
	endAttempt context.CancelFunc
	messages   []protocol.Pulled
	bytes      int // not yet refunded
	stalled    bool
	resumeAt   int
	knownEnd   int64
}

type pull struct {
	fetch.Request
	answer chan *fetch.Response // nil is a failure
}

// withFetcher runs body on a queue of 1000 small messages. Afterwards the Fetcher must hold nothing of the budget.
func withFetcher(t *testing.T, budgetBytes int, body func(*testing.T, *fakedFetcher)) {
	withFetcherOf(t, someQueue, budgetBytes, body)
}

func withFetcherOf(t *testing.T, q rocketmq.Queue, budgetBytes int, body func(*testing.T, *fakedFetcher)) {
	synctest.Test(t, func(t *testing.T) {
		env, reports := parttest.Offline(t)
		r := &fakedFetcher{t: t, budget: budget.New(budgetBytes), reports: reports, wake: task.NewSignal(), end: 1000, record: ofSize(10)}
		r.demand = fetch.Demand{Filter: compile(t, rocketmq.Filter{}), BatchSize: 1}
		r.account = r.budget.Open(budget.Group{Topic: someQueue.Topic})
		fetcher := fetch.New(fetch.NewShared(env, pullSize, nil), fetch.Options{
			Queue: q, Broker: r, Buffer: r, Budget: r.account, Meter: new(meter.Meter).AddTopic(someQueue.Topic), Wake: r.wake,
		})
		ctx, cancel := context.WithCancel(t.Context())
		returned := parttest.Go(t, func() int {
			fetcher.Run(ctx)
			return len(r.peek().pulls)
		})
		synctest.Wait()

		body(t, r)
		cancel()
		assert.Zero(t, returned(), "pulls under way after Run")
		assert.Equal(t, r.look().bytes, r.budget.Used(), "only the buffer may hold bytes after Run")
	})
}

func compile(t *testing.T, f rocketmq.Filter) *filter.Filter {
	t.Helper()
	compiled, err := filter.New(someQueue.Topic, f)
	require.NoError(t, err)
	return compiled
}

func encode(offset int64, rec protocol.Record) []byte {
	rec.Topic = []byte(someQueue.Topic)
	rec.QueueOffset = offset
	rec.LogOffset = 1000 + offset
	return rec.Append(nil)
}

func ofSize(bodyBytes int) func(int64) []byte {
	return func(offset int64) []byte { return encode(offset, protocol.Record{Body: make([]byte, bodyBytes)}) }
}

func (r *fakedFetcher) locked(f func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	f()
}

func (r *fakedFetcher) peek() (s seen) {
	r.locked(func() {
		s = r.seen
		s.pulls = slices.Clone(s.pulls)
	})
	slices.SortFunc(s.pulls, func(a, b *pull) int { return cmp.Compare(a.Offset, b.Offset) })
	return s
}

// look returns the state once the Fetcher is blocked.
func (r *fakedFetcher) look() seen {
	synctest.Wait()
	return r.peek()
}

// change changes the buffer, and wakes the Fetcher.
func (r *fakedFetcher) change(f func()) {
	r.locked(f)
	r.wake.Notify()
	synctest.Wait()
}

// consume finishes all the messages in the buffer.
func (r *fakedFetcher) consume() {
	r.change(func() {
		r.account.Refund(r.bytes)
		r.bytes = 0
		r.demand.Backlog = 0
	})
}

// underWay returns the offsets of the pulls that are not answered.
func (r *fakedFetcher) underWay() (offsets []int64) {
	for _, p := range r.look().pulls {
		offsets = append(offsets, p.Offset)
	}
	return offsets
}

// buffered returns the offsets of all the messages that the buffer has taken.
func (r *fakedFetcher) buffered() (offsets []int64) {
	for _, m := range r.look().messages {
		offsets = append(offsets, m.Offset)
	}
	return offsets
}

// first returns the pull under way that has the lowest offset.
func (r *fakedFetcher) first() *pull {
	r.t.Helper()
	pulls := r.look().pulls
	require.NotEmpty(r.t, pulls, "no pull is under way")
	return pulls[0]
}

func (r *fakedFetcher) reply(p *pull, resp *fetch.Response) {
	p.answer <- resp
	synctest.Wait()
}

// give answers p with at most n messages of the queue.
func (r *fakedFetcher) give(p *pull, n int) {
	resp := &fetch.Response{Code: protocol.PullNotFound}
	resp.MaxOffset = r.end
	resp.NextOffset = min(p.Offset+int64(min(n, p.Count)), r.end)
	for offset := p.Offset; offset < resp.NextOffset; offset++ {
		resp.Code = protocol.Success
		resp.Body = append(resp.Body, r.record(offset)...)
	}
	r.reply(p, resp)
}

// serve answers pulls until there is none, or the queue has no more messages.
func (r *fakedFetcher) serve() {
	r.t.Helper()
	for range 1000 {
		if len(r.underWay()) == 0 || r.first().Offset == r.end {
			return
		}
		r.give(r.first(), pullSize)
	}
	r.t.Fatal("the Fetcher keeps pulling")
}

// occupy takes bytes of the budget for another topic, and returns the function that refunds them.
func (r *fakedFetcher) occupy(bytes int) (refund func()) {
	r.t.Helper()
	other := r.budget.Open(budget.Group{})
	require.True(r.t, other.Take(bytes, 0))
	return func() {
		other.Refund(bytes)
		other.Close()
	}
}

// upTo returns the offsets before n.
func upTo(n int64) (offsets []int64) {
	for offset := range n {
		offsets = append(offsets, offset)
	}
	return offsets
}

// The methods of fetch.Broker.

func (r *fakedFetcher) Addr() string                  { return "" }
func (r *fakedFetcher) Answered(*fetch.Response) bool { return true }
func (r *fakedFetcher) TakeDoubt() bool               { return false }
func (r *fakedFetcher) Failed(context.Context, error) { r.locked(func() { r.failures++ }) }

func (r *fakedFetcher) Pull(ctx context.Context, _ string, req fetch.Request) (*fetch.Response, error) {
	p := &pull{Request: req, answer: make(chan *fetch.Response)}
	r.locked(func() { r.pulls = append(r.pulls, p) })
	defer r.locked(func() { r.pulls = slices.DeleteFunc(r.pulls, func(other *pull) bool { return other == p }) })
	select {
	case resp := <-p.answer:
		if resp == nil {
			return nil, assert.AnError
		}
		return resp, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (r *fakedFetcher) OffsetAt(context.Context, time.Time) (int64, error) { return r.end, nil }

// End answers 2001 the first time, and one more each time after that.
func (r *fakedFetcher) End(context.Context) (int64, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.endAsked++
	return 2000 + int64(r.endAsked), r.endErr
}

// The methods of fetch.Buffer.

func (r *fakedFetcher) Demand() fetch.Demand     { return r.peek().demand }
func (r *fakedFetcher) EndStall()                { r.locked(func() { r.stalled = false }) }
func (r *fakedFetcher) SetEnd(end int64, _ bool) { r.locked(func() { r.knownEnd = end }) }

func (r *fakedFetcher) BeginFetching(parent context.Context) context.Context {
	attempt, cancel := context.WithCancel(parent)
	r.locked(func() { r.endAttempt = cancel })
	return attempt
}

func (r *fakedFetcher) Stall(resumeAt int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stalled = true
	r.resumeAt = resumeAt
}

func (r *fakedFetcher) Expects(attempt context.Context, offset int64) bool {
	d := r.Demand()
	return attempt.Err() == nil && offset == d.Offset && !d.Paused
}

func (r *fakedFetcher) Add(attempt context.Context, f fetch.Fetched) bool {
	if !r.Expects(attempt, f.From) {
		return false
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.messages = append(r.messages, f.Messages...)
	r.bytes += f.Bytes
	r.demand.Backlog += len(f.Messages)
	r.demand.Offset = f.Next
	return true
}

func (r *fakedFetcher) MoveTo(offset int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.demand.Offset = offset
	r.endAttempt()
}

func (r *fakedFetcher) Correct(attempt context.Context, from, to int64) (int64, bool) {
	if !r.Expects(attempt, from) {
		return 0, false
	}
	r.MoveTo(to)
	return to, true
}
