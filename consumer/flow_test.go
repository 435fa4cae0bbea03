package consumer_test

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/internal/test/suite/consuming"
	"github.com/rocketmq/rocketmq/internal/test/testenv"
	"github.com/rocketmq/rocketmq/mockbroker"
)

var backlog = flag.Int("backlog", 20_000, "how many messages the test of a quick handler drains")

func TestAQuickHandlerDrainsABacklogToItsEnd(t *testing.T) {
	b := newParallelBench(t, 8)
	b.Send(*backlog)
	c, err := consumer.NewPush(b.Config, consumer.PushOptions{Group: b.Group, Start: rocketmq.Earliest(), CommitInterval: 20 * time.Millisecond})
	require.NoError(t, err)
	defer b.Close(c)
	require.NoError(t, c.Subscribe(b.Ctx, consumer.Subscription{Topic: b.Topic, Handler: consuming.Accept}))
	require.NoError(t, c.Start(b.Ctx))
	b.AwaitCaughtUp()
	assert.EqualValues(t, *backlog, c.Stats().Handled)
	assert.Zero(t, c.BufferedBytes())
}

func TestSlowHandlersGetAllWorkersFromOneQueueEvenAfterQuickOnes(t *testing.T) {
	t.Parallel()
	for name, wereQuick := range map[string]bool{"from the start": false, "after quick ones": true} {
		t.Run(name, func(t *testing.T) {
			b := newParallelBench(t, 1)
			c := b.Push(consumer.PushOptions{Concurrency: 300}, consuming.NewGate(t).Handle)
			if wereQuick {
				c.AssumeQuick()
			}
			b.Send(1000)
			b.AwaitCalls(300)
			b.await("the read-ahead to fill", func() bool { return consuming.StatsOf(c, b.Queues[0]).Buffered > 200 })
			assert.Len(t, b.Calls.All(), 300)
			assert.LessOrEqual(t, consuming.StatsOf(c, b.Queues[0]).Buffered, 256, "a queue reads only so far ahead")
		})
	}
}

func TestOneSlowMessageDoesNotStopItsQueue(t *testing.T) {
	b := newParallelBench(t, 1)
	gate := consuming.NewGate(t)
	b.Send(5000)
	c := b.Push(consumer.PushOptions{MaxBufferedBytes: 1 << 20}, func(_ context.Context, m *rocketmq.Received) error {
		if m.Offset == 0 {
			gate.Wait()
		}
		return nil
	})
	b.await("the rest", func() bool { return c.Stats().Handled == 4999 })
	assert.Zero(t, b.Committed(b.Queues[0]))
	gate.Open()
	b.AwaitCaughtUp()
}

func TestABatchLeavesAfterBatchWait(t *testing.T) {
	b := newParallelBench(t, 1)
	var sizes consuming.Log[int]
	b.Send(13)
	began := time.Now()
	b.PushTo(consumer.PushOptions{BatchSize: 10, BatchWait: 200 * time.Millisecond, Orderly: true}, consumer.Subscription{
		BatchHandler: func(_ context.Context, msgs []*rocketmq.Received) error { sizes.Add(len(msgs)); return nil },
	})
	b.AwaitCaughtUp()
	assert.Equal(t, []int{10, 3}, sizes.All())
	assert.GreaterOrEqual(t, time.Since(began), 200*time.Millisecond)
}

func TestABatchThatTheBudgetCannotFillDoesNotWait(t *testing.T) {
	b := newParallelBench(t, 2)
	b.Send(400)
	c := b.PushTo(consumer.PushOptions{BatchSize: 1000, BatchWait: time.Hour, MaxBufferedBytes: 32 << 10}, consumer.Subscription{
		BatchHandler: func(context.Context, []*rocketmq.Received) error { return nil },
	})
	b.await("most of them", func() bool { return c.Stats().Handled > 300 })
}

func TestInterceptorsNestAndSeeTheOutcome(t *testing.T) {
	b := newParallelBench(t, 1)
	b.AllowFaults("handle")
	type key struct{}
	var events consuming.Log[string]
	named := func(name string) consumer.Interceptor {
		return func(ctx context.Context, _ *consumer.Delivery, next func(context.Context) error) error {
			err := next(context.WithValue(ctx, key{}, name))
			events.Add(fmt.Sprint(name, " saw a panic: ", strings.Contains(fmt.Sprint(err), "panic in Handler")))
			if name == "outer" {
				return nil
			}
			return err
		}
	}
	b.Send(1)
	c := b.Push(consumer.PushOptions{Interceptors: []consumer.Interceptor{named("outer"), named("inner")}}, func(ctx context.Context, _ *rocketmq.Received) error {
		events.Add(fmt.Sprint("handler under ", ctx.Value(key{})))
		panic("a bug")
	})
	b.AwaitCaughtUp()
	assert.Equal(t, []string{"handler under inner", "inner saw a panic: true", "outer saw a panic: true"}, events.All())
	assert.EqualValues(t, 1, c.Stats().Handled)
	assert.Len(t, b.Faults(), 1)
}

func TestHandlerCallsAreTraced(t *testing.T) {
	b := newParallelBench(t, 1)
	b.Config.TraceTopic = rocketmq.DefaultTraceTopic
	id := b.Store(&rocketmq.Message{Body: []byte("traced")})[0].ID
	c := b.Push(consumer.PushOptions{}, nil)
	b.AwaitCaughtUp()
	b.Close(c)
	var records string
	for _, m := range b.mock.Messages(rocketmq.DefaultTraceTopic) {
		records += string(m.Body)
	}
	assert.Regexp(t, "SubBefore\x01.*"+id+".*SubAfter\x01.*"+id, records)
}

// It measures the heap of the process, so it runs alone.
func TestOneBudgetHoldsForAllQueues(t *testing.T) {
	const budget, size = 8 << 20, 1 << 20
	packed, err := protocol.Zstd.Pack(nil, make([]byte, size))
	require.NoError(t, err)
	for name, tc := range map[string]struct {
		codec protocol.Codec
		body  []byte
		each  int
		idle  bool
	}{
		"a backlog":                   {protocol.Plain, make([]byte, size), 1, false},
		"a backlog of packed bodies":  {protocol.Zstd, packed, 2, false},
		"pulls that the broker holds": {protocol.Plain, make([]byte, size), 1, true},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t, mockbroker.Options{}, 64)
			fill := func() {
				for _, q := range slices.Repeat(b.Queues, tc.each) {
					b.StoreRaw(q, tc.codec.SysFlag(), tc.body)
				}
			}
			if !tc.idle {
				fill()
			}
			c, err := consumer.NewPush(b.Config, consumer.PushOptions{Group: b.Group, Start: rocketmq.Earliest(), MaxBufferedBytes: budget, CommitInterval: 20 * time.Millisecond})
			require.NoError(t, err)
			t.Cleanup(func() { b.Close(c) })
			gate, before := consuming.NewGate(t), testenv.LiveHeap()
			require.NoError(t, c.Subscribe(b.Ctx, consumer.Subscription{Topic: b.Topic, Handler: func(ctx context.Context, m *rocketmq.Received) error {
				assert.Len(t, m.Body, size)
				assert.LessOrEqual(t, c.BufferedBytes(), budget)
				return gate.Handle(ctx, m)
			}}))
			require.NoError(t, c.Start(b.Ctx))
			if tc.idle {
				fill()
			}
			b.await("every queue to have been read", func() bool {
				return !slices.ContainsFunc(c.Stats().Queues, func(s consumer.QueueStats) bool { return s.Queue.Topic == b.Topic && s.End == 0 })
			})
			grown := testenv.LiveHeap() - before
			t.Logf("the heap grew by %.1f MiB under a budget of %d MiB", float64(grown)/size, budget/size)
			assert.Less(t, grown, 2*budget)

			gate.Open()
			b.AwaitCaughtUp()
			assert.EqualValues(t, 64*tc.each, c.Stats().Handled)
			assert.Zero(t, c.BufferedBytes())
		})
	}
}

func TestAMessageLargerThanTheBudgetIsStillDelivered(t *testing.T) {
	b := newParallelBench(t, 2)
	large := strings.Repeat("x", 100<<10)
	for _, q := range b.Queues {
		b.StoreRaw(q, 0, []byte(large))
		b.Store(&rocketmq.Message{Target: q, Body: []byte(large)}) // packed
	}
	b.Send(50)
	b.Push(consumer.PushOptions{MaxBufferedBytes: 1}, nil)
	b.AwaitCaughtUp()
	assert.Len(t, b.Calls.All(), 54)
}

// It counts the goroutines of the process, so it runs alone.
func TestAThousandQueuesCostOneGoroutineEachAndNoneStarves(t *testing.T) {
	b := newBench(t, mockbroker.Options{}, 1000)
	locks, before := b.inject(mockbroker.Lock, mockbroker.NoEffect), runtime.NumGoroutine()
	c := b.Push(consumer.PushOptions{MaxBufferedBytes: 64 << 10}, nil)
	b.await("the goroutines of the start to end", func() bool { return runtime.NumGoroutine()-before < 1050 })
	assert.Less(t, locks.Hits(), 500)
	b.Send(1000)
	b.await("every queue", func() bool { return c.Stats().Handled == 1000 })
}

func TestMessagesOfVeryDifferentSizesKeepTheirOrder(t *testing.T) {
	b := newParallelBench(t, 1)
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		codec := []protocol.Codec{protocol.Plain, protocol.LZ4}[random.IntN(2)]
		stored, err := codec.Pack(nil, make([]byte, 1<<random.IntN(17)))
		require.NoError(t, err)
		b.StoreRaw(b.Queues[0], codec.SysFlag(), stored)
	}
	c := b.Push(consumer.PushOptions{Orderly: true, MaxBufferedBytes: 200 << 10}, nil)
	b.AwaitCaughtUp()
	require.Len(t, b.Calls.All(), 200)
	for i, call := range b.Calls.All() {
		require.EqualValues(t, i, call.Offset)
	}
	assert.Zero(t, c.BufferedBytes())
}

func TestAnAnswerTooLargeForTheBudgetIsPulledInPartsBesideASlowMessage(t *testing.T) {
	b := newParallelBench(t, 2)
	slow, other, gate := b.Queues[0], b.Queues[1], consuming.NewGate(t)
	b.Send(1, slow)
	for range 10 {
		b.StoreRaw(other, 0, make([]byte, 20<<10))
	}
	c := b.NewPush(consumer.PushOptions{MaxBufferedBytes: 64 << 10})
	b.Subscribe(c, consumer.Subscription{Handler: func(_ context.Context, m *rocketmq.Received) error {
		if m.Queue == slow {
			gate.Wait()
		}
		return nil
	}})
	c.Pause(other)
	require.NoError(t, c.Start(b.Ctx))
	b.AwaitCalls(1)
	c.Resume()
	b.AwaitCommitted(other, 10)
}
