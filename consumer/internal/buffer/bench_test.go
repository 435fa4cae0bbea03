package buffer

import (
	"context"
	"math"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer/internal/budget"
	"github.com/rocketmq/rocketmq/consumer/internal/dispatch"
	"github.com/rocketmq/rocketmq/consumer/internal/fetch"
	"github.com/rocketmq/rocketmq/consumer/internal/filter"
	"github.com/rocketmq/rocketmq/consumer/internal/meter"
	"github.com/rocketmq/rocketmq/consumer/internal/part"
	"github.com/rocketmq/rocketmq/consumer/internal/task"
	"github.com/rocketmq/rocketmq/internal/cluster"
	"github.com/rocketmq/rocketmq/internal/protocol"
)

const (
	benchQueues   = 8
	benchPullSize = 32
)

// A cannedBroker answers each pull with the same 32 messages of 1 KiB, each with a tag and a key, up to end.
type cannedBroker struct {
	body []byte
	end  int64
}

func newCannedBroker() *cannedBroker {
	rec := protocol.Record{
		Body: make([]byte, 1024), Topic: []byte("t"),
		Properties: []byte("KEYS\x01key-123456\x02UNIQ_KEY\x017F0000010C3B18B4AAC2457A6D3B0001\x02CLUSTER\x01DefaultCluster\x02TAGS\x01tag\x02"),
	}
	b := new(cannedBroker)
	for i := range int64(benchPullSize) {
		rec.QueueOffset = i
		b.body = rec.Append(b.body)
	}
	return b
}

func (b *cannedBroker) Pull(ctx context.Context, _ string, req fetch.Request) (*fetch.Response, error) {
	if req.Offset >= b.end {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	next := req.Offset + benchPullSize
	// The backlog looks too short for pulls to go ahead, which would only measure goroutines.
	header := protocol.PullResponse{OffsetDelta: req.Offset, NextOffset: next, MaxOffset: next + benchPullSize}
	return &fetch.Response{PullResponse: header, Body: b.body}, nil
}

func (*cannedBroker) Addr() string                                       { return "" }
func (*cannedBroker) Answered(*fetch.Response) bool                      { return true }
func (*cannedBroker) TakeDoubt() bool                                    { return false }
func (*cannedBroker) OffsetAt(context.Context, time.Time) (int64, error) { return 0, nil }
func (*cannedBroker) Failed(context.Context, error)                      {}
func (b *cannedBroker) End(context.Context) (int64, error)               { return b.end, nil }

// A pipeline is a consumer's fetchers, buffers and dispatcher, with no network.
type pipeline struct {
	env      *part.Env
	meter    meter.Meter
	brokers  []*cannedBroker
	fetchers []*fetch.Fetcher
}

func newPipeline(tb testing.TB, order Order, h dispatch.Handler, newDispatcher func(*part.Env) dispatch.Dispatcher) *pipeline {
	client, err := cluster.New(rocketmq.Config{NameServers: []string{"127.0.0.1:1"}}, cluster.Options{}) // never dialled
	require.NoError(tb, err)
	everything, err := filter.New("t", rocketmq.Filter{})
	require.NoError(tb, err)

	p := &pipeline{env: part.NewEnv(client, "g")}
	dispatcher := newDispatcher(p.env)
	memory := budget.New(64 << 20)
	shared := fetch.NewShared(p.env, benchPullSize, nil)
	topicMeter := p.meter.AddTopic("t")
	h.Topic = "t"
	for id := range benchQueues {
		q := rocketmq.Queue{Topic: "t", Broker: "b", ID: id}
		wake := task.NewSignal()
		account := memory.Open(budget.Group{})
		b := New(Options{
			Queue: q, Subscription: Subscription{Filter: everything, Handler: &h}, Order: order, Dispatcher: dispatcher,
			Budget: account, Meter: topicMeter, Wake: wake, AllowsDelivery: func(time.Time) bool { return true },
		})
		broker := newCannedBroker()
		p.brokers = append(p.brokers, broker)
		p.fetchers = append(p.fetchers, fetch.New(shared, fetch.Options{Queue: q, Broker: broker, Buffer: b, Budget: account, Meter: topicMeter, Wake: wake}))
	}
	tb.Cleanup(func() {
		p.env.Life.End()
		dispatcher.Stop()
		<-p.env.Life.Stopped()
	})
	return p
}

// run fetches about n messages, and returns once they are finished.
func (p *pipeline) run(n int) {
	each := int64(max(n/benchPullSize/benchQueues, 1) * benchPullSize)
	total := p.meter.Totals().Handled + each*benchQueues
	ctx, stop := context.WithCancel(context.Background())
	var fetching sync.WaitGroup
	for i, f := range p.fetchers {
		p.brokers[i].end += each
		fetching.Go(func() { f.Run(ctx) })
	}
	for p.meter.Totals().Handled < total {
		time.Sleep(100 * time.Microsecond)
	}
	stop()
	fetching.Wait()
}

func pool(interceptors ...dispatch.Interceptor) func(*part.Env) dispatch.Dispatcher {
	return func(env *part.Env) dispatch.Dispatcher {
		chain := &dispatch.Chain{Group: env.Group, Interceptors: interceptors, Faults: env.Faults}
		return dispatch.NewPool(dispatch.PoolOptions{Life: env.Life, Chain: chain, Concurrency: 1, Timeout: 15 * time.Minute})
	}
}

// poller also starts the goroutine that polls.
func poller(env *part.Env) dispatch.Dispatcher {
	p := dispatch.NewPoller(env.Life, new(dispatch.Chain), true)
	env.Life.Go(func() {
		for {
			if _, err := p.Poll(context.Background(), 32); err != nil {
				return
			}
		}
	})
	return p
}

var acceptOne = dispatch.Handler{One: func(context.Context, *rocketmq.Received) error { return nil }, BatchSize: 1}

// BenchmarkDispatch takes a message from the bytes of a pull to its end.
func BenchmarkDispatch(b *testing.B) {
	acceptMany := dispatch.Handler{Many: func(context.Context, []*rocketmq.Received) error { return nil }, BatchSize: 32}
	pass := func(ctx context.Context, _ *dispatch.Delivery, next func(context.Context) error) error {
		return next(ctx)
	}
	for _, mode := range []struct {
		name       string
		order      Order
		handler    dispatch.Handler
		dispatcher func(*part.Env) dispatch.Dispatcher
	}{
		{"concurrent", AnyOrder, acceptOne, pool()},
		{"orderly", OneAtATime, acceptOne, pool()},
		{"batch", AnyOrder, acceptMany, pool()},
		{"intercepted", AnyOrder, acceptOne, pool(pass)},
		{"poll", AnyOrder, dispatch.Handler{BatchSize: math.MaxInt}, poller},
	} {
		b.Run(mode.name, func(b *testing.B) {
			p := newPipeline(b, mode.order, mode.handler, mode.dispatcher)
			b.ReportAllocs()
			b.ResetTimer()
			p.run(b.N)
		})
	}
}

func TestDispatchAllocatesForEachPullAndNotForEachMessage(t *testing.T) {
	const n = benchQueues * benchPullSize * 20
	p := newPipeline(t, AnyOrder, acceptOne, pool())
	assert.Less(t, testing.AllocsPerRun(3, func() { p.run(n) })/n, 0.5)
}
