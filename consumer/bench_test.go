package consumer

import (
	"context"
	"math"
	"runtime"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/remoting"
)

// answer returns the body of a pull of 32 messages of 1 KiB, each with a tag and a key.
func answer(offset int64) (body []byte) {
	rec := protocol.Record{
		Body: make([]byte, 1024), Topic: []byte("t"),
		Properties: []byte("KEYS\x01key-123456\x02UNIQ_KEY\x017F0000010C3B18B4AAC2457A6D3B0001\x02CLUSTER\x01DefaultCluster\x02TAGS\x01tag\x02"),
	}
	for i := range int64(32) {
		rec.QueueOffset = offset + i
		body = rec.Append(body)
	}
	return body
}

// A feed plays the part of the network, on an engine that has no connection.
type feed struct {
	e        *engine
	fetchers []*fetcher
	body     []byte
}

func newFeed(tb testing.TB, e *engine, h handlers) *feed {
	sub, err := e.newSubscription("t", rocketmq.Filter{}, h)
	require.NoError(tb, err)
	f := &feed{e: e, body: answer(0)}
	e.active = true
	for id := range 8 {
		q := &queue{id: rocketmq.Queue{Topic: "t", Broker: "b", ID: id}, sub: sub, phase: flowing, wake: make(chan struct{}, 1)}
		q.refund, e.queues[q.id] = e.budget.refund, q
		f.fetchers = append(f.fetchers, newFetcher(e, q))
	}
	tb.Cleanup(func() {
		e.mu.Lock()
		clear(e.queues)
		e.mu.Unlock()
		require.NoError(tb, e.close(context.Background()))
	})
	return f
}

// run has each queue's fetcher take in its part of n messages, and returns once they are finished.
func (f *feed) run(n int) {
	var fetching sync.WaitGroup
	for _, fetcher := range f.fetchers {
		fetching.Go(func() {
			ctx, q := context.Background(), fetcher.q
			for range max(n/32/len(f.fetchers), 1) {
				p := fetcher.awaitRoom(ctx)
				p.resp = &remoting.Command{Body: f.body}
				fetcher.admit(ctx, p, &protocol.PullResponse{OffsetDelta: p.offset, NextOffset: p.offset + 32, MaxOffset: math.MaxInt32})
			}
			for f.e.mu.Lock(); q.backlog() > 0; f.e.mu.Lock() {
				f.e.mu.Unlock()
				runtime.Gosched()
			}
			f.e.mu.Unlock()
		})
	}
	fetching.Wait()
}

var undialled = rocketmq.Config{NameServers: []string{"127.0.0.1:1"}}

func pushFeed(tb testing.TB, opts PushOptions, h handlers) *feed {
	opts.Group = "g"
	c, err := NewPush(undialled, opts)
	require.NoError(tb, err)
	return newFeed(tb, c.e, h)
}

var acceptOne = handlers{one: func(context.Context, *rocketmq.Received) error { return nil }}

// BenchmarkDispatch takes a message from the bytes of a pull to its end.
func BenchmarkDispatch(b *testing.B) {
	pass := func(ctx context.Context, _ *Delivery, next func(context.Context) error) error { return next(ctx) }
	for _, mode := range []struct {
		name string
		opts PushOptions
		h    handlers
	}{
		{"concurrent", PushOptions{}, acceptOne},
		{"orderly", PushOptions{Orderly: true}, acceptOne},
		{"batch", PushOptions{}, handlers{many: func(context.Context, []*rocketmq.Received) error { return nil }}},
		{"intercepted", PushOptions{Interceptors: []Interceptor{pass}}, acceptOne},
	} {
		b.Run(mode.name, func(b *testing.B) {
			f := pushFeed(b, mode.opts, mode.h)
			b.ReportAllocs()
			b.ResetTimer()
			f.run(b.N)
		})
	}
	b.Run("poll", func(b *testing.B) {
		c, err := NewPull(undialled, PullOptions{Group: "g"})
		require.NoError(b, err)
		f := newFeed(b, c.e, handlers{})
		go func() {
			for err == nil {
				_, err = c.Poll(context.Background(), 32)
			}
		}()
		b.ReportAllocs()
		b.ResetTimer()
		f.run(b.N)
	})
}

func TestDispatchAllocatesForEachPullAndNotForEachMessage(t *testing.T) {
	const n = 8 * 32 * 20
	f := pushFeed(t, PushOptions{}, acceptOne)
	assert.Less(t, testing.AllocsPerRun(3, func() { f.run(n) })/n, 0.5)
}
