package consumer_test

import (
	"cmp"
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
	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/internal/test/testenv"
	"github.com/rocketmq/rocketmq/internal/test/testrun"
	"github.com/rocketmq/rocketmq/mockbroker"
)

var backlogFlag = flag.Int("backlog", 0, "how many messages the test of a quick handler drains, if not the usual number")

func TestAQuickHandlerDrainsABacklogToItsEnd(t *testing.T) {
	h := inParallel(t, 8)
	backlog := cmp.Or(*backlogFlag, testrun.Size(3000, 20_000))
	h.Send(backlog)
	c, err := consumer.NewPush(h.Config, consumer.PushOptions{Group: h.Group, Start: rocketmq.Earliest(), CommitInterval: 20 * time.Millisecond})
	require.NoError(t, err)
	defer h.Close(c)
	require.NoError(t, c.Subscribe(h.Ctx, consumer.Subscription{Topic: h.Topic, Handler: harness.Accept}))
	require.NoError(t, c.Start(h.Ctx))
	h.AwaitCaughtUp()
	assert.EqualValues(t, backlog, c.Stats().Handled)
	assert.Zero(t, c.BufferedBytes())
}

func TestSlowHandlersGetAllWorkersFromOneQueueEvenAfterQuickOnes(t *testing.T) {
	t.Parallel()
	for name, quick := range map[string]int{"from the start": 0, "after quick ones": 1000} {
		t.Run(name, func(t *testing.T) {
			h := inParallel(t, 1)
			gate := harness.NewGate(t)
			c := h.Push(consumer.PushOptions{Concurrency: 300}, func(_ context.Context, m *rocketmq.Received) error {
				if m.Offset >= int64(quick) {
					gate.Wait()
				}
				return nil
			})
			h.Send(quick + 1000)
			h.AwaitCalls(quick + 300)
			h.Await("the read-ahead to fill", func() bool { return harness.StatsOf(c, h.Queues[0]).Buffered > 450 })
			assert.Len(t, h.Calls.All(), quick+300)
			assert.LessOrEqual(t, harness.StatsOf(c, h.Queues[0]).Buffered, 512, "a queue reads only so far ahead")
		})
	}
}

func TestOneSlowMessageDoesNotStopItsQueue(t *testing.T) {
	h := inParallel(t, 1)
	gate := harness.NewGate(t)
	count := testrun.Size(3000, 5000)
	h.Send(count)
	c := h.Push(consumer.PushOptions{MaxBufferedBytes: 1 << 20}, func(_ context.Context, m *rocketmq.Received) error {
		if m.Offset == 0 {
			gate.Wait()
		}
		return nil
	})
	h.Await("the rest", func() bool { return c.Stats().Handled == int64(count-1) })
	assert.Zero(t, h.Committed(h.Queues[0]))
	gate.Open()
	h.AwaitCaughtUp()
}

func TestABatchLeavesAfterBatchWait(t *testing.T) {
	inBubble(t, 1, func(t *testing.T, h *harness.Harness) {
		var sizes harness.Log[int]
		h.Send(13)
		h.PushTo(consumer.PushOptions{BatchSize: 10, BatchWait: time.Minute, Orderly: true}, consumer.Subscription{
			BatchHandler: func(_ context.Context, msgs []*rocketmq.Received) error { sizes.Add(len(msgs)); return nil },
		})
		harness.Sleep(time.Minute - time.Millisecond)
		assert.Equal(t, []int{10}, sizes.All())
		harness.Sleep(time.Millisecond)
		assert.Equal(t, []int{10, 3}, sizes.All())
		h.AwaitCaughtUp()
	})
}

func TestABatchThatTheBudgetCannotFillDoesNotWait(t *testing.T) {
	h := inParallel(t, 2)
	h.Send(400)
	c := h.PushTo(consumer.PushOptions{BatchSize: 1000, BatchWait: time.Hour, MaxBufferedBytes: 32 << 10}, consumer.Subscription{
		BatchHandler: func(context.Context, []*rocketmq.Received) error { return nil },
	})
	h.Await("most of them", func() bool { return c.Stats().Handled > 300 })
}

func TestInterceptorsNestAndSeeTheOutcome(t *testing.T) {
	h := inParallel(t, 1)
	h.Faults.Allow("handle")
	type key struct{}
	var events harness.Log[string]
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
	h.Send(1)
	c := h.Push(consumer.PushOptions{Interceptors: []consumer.Interceptor{named("outer"), named("inner")}}, func(ctx context.Context, _ *rocketmq.Received) error {
		events.Add(fmt.Sprint("handler under ", ctx.Value(key{})))
		panic("a bug")
	})
	h.AwaitCaughtUp()
	assert.Equal(t, []string{"handler under inner", "inner saw a panic: true", "outer saw a panic: true"}, events.All())
	assert.EqualValues(t, 1, c.Stats().Handled)
	assert.Len(t, h.Faults.All(), 1)
}

func TestAFailureThatAnInterceptorPassesOnIsRetried(t *testing.T) {
	h := inParallel(t, 1)
	pass := func(ctx context.Context, _ *consumer.Delivery, next func(context.Context) error) error {
		return next(ctx)
	}
	h.Send(1)
	h.Push(consumer.PushOptions{Interceptors: []consumer.Interceptor{pass}}, harness.FailFirst(1))
	assert.Equal(t, 2, h.AwaitCalls(2)[1].Attempt)
}

func TestHandlerCallsAreTraced(t *testing.T) {
	h := inParallel(t, 1)
	h.Config.TraceTopic = rocketmq.DefaultTraceTopic
	id := h.Store(&rocketmq.Message{Body: []byte("traced")})[0].ID
	c := h.Push(consumer.PushOptions{}, nil)
	h.AwaitCaughtUp()
	h.Close(c)
	var records string
	for _, m := range h.Mock.Messages(rocketmq.DefaultTraceTopic) {
		records += string(m.Body)
	}
	assert.Regexp(t, "SubBefore\x01.*"+id+".*SubAfter\x01.*"+id, records)
}

// It measures the heap of the process, so it runs alone.
func TestOneBudgetHoldsForAllQueues(t *testing.T) {
	queues := testrun.Size(20, 64)
	size := testrun.Size(256<<10, 1<<20)
	budget := 8 * size
	packed, err := new(protocol.Compressor).Pack(protocol.Zstd, nil, make([]byte, size))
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
			h := onOwnMock(t, mockbroker.Options{}, queues)
			fill := func() {
				for _, q := range slices.Repeat(h.Queues, tc.each) {
					h.StoreRaw(q, tc.codec.SysFlag(), tc.body)
				}
			}
			if !tc.idle {
				fill()
			}
			c, err := consumer.NewPush(h.Config, consumer.PushOptions{Group: h.Group, Start: rocketmq.Earliest(), MaxBufferedBytes: budget, CommitInterval: 20 * time.Millisecond})
			require.NoError(t, err)
			t.Cleanup(func() { h.Close(c) })
			gate, before := harness.NewGate(t), testenv.LiveHeap()
			require.NoError(t, c.Subscribe(h.Ctx, consumer.Subscription{Topic: h.Topic, Handler: func(ctx context.Context, m *rocketmq.Received) error {
				assert.Len(t, m.Body, size)
				assert.LessOrEqual(t, c.BufferedBytes(), budget)
				return gate.Handle(ctx, m)
			}}))
			require.NoError(t, c.Start(h.Ctx))
			if tc.idle {
				fill()
			}
			h.Await("every queue to have been read", func() bool {
				return !slices.ContainsFunc(c.Stats().Queues, func(s consumer.QueueStats) bool { return s.Queue.Topic == h.Topic && s.End <= 0 })
			})
			grown := testenv.LiveHeap() - before
			t.Logf("the heap grew by %.1f MiB under a budget of %d MiB", float64(grown)/(1<<20), budget>>20)
			assert.Less(t, grown, 2*budget)

			gate.Open()
			h.AwaitCaughtUp()
			assert.EqualValues(t, queues*tc.each, c.Stats().Handled)
			assert.Zero(t, c.BufferedBytes())
		})
	}
}

func TestAMessageLargerThanTheBudgetIsStillDelivered(t *testing.T) {
	h := inParallel(t, 2)
	large := strings.Repeat("x", 100<<10)
	for _, q := range h.Queues {
		h.StoreRaw(q, 0, []byte(large))
		h.Store(&rocketmq.Message{Target: q, Body: []byte(large)}) // packed
	}
	h.Send(50)
	h.Push(consumer.PushOptions{MaxBufferedBytes: 1}, nil)
	h.AwaitCaughtUp()
	assert.Len(t, h.Calls.All(), 54)
}

// It counts the goroutines of the process, so it runs alone.
func TestManyQueuesCostOneGoroutineEachAndNoneStarves(t *testing.T) {
	queues := testrun.Size(200, 1000)
	h := onOwnMock(t, mockbroker.Options{}, queues)
	locks, before := inject(h, mockbroker.Lock, mockbroker.NoEffect), runtime.NumGoroutine()
	c := h.Push(consumer.PushOptions{MaxBufferedBytes: 64 << 10}, nil)
	h.Await("the goroutines of the start to end", func() bool { return runtime.NumGoroutine()-before < queues+50 })
	assert.Less(t, locks.Hits(), queues/2)
	h.Send(queues)
	h.Await("every queue", func() bool { return c.Stats().Handled == int64(queues) })
}

func TestMessagesOfVeryDifferentSizesKeepTheirOrder(t *testing.T) {
	h := inParallel(t, 1)
	random := rand.New(rand.NewPCG(1, 2))
	count := testrun.Size(60, 200)
	for range count {
		codec := []protocol.Codec{protocol.Plain, protocol.LZ4}[random.IntN(2)]
		stored, err := h.Client.Pack(codec, nil, make([]byte, 1<<random.IntN(17)))
		require.NoError(t, err)
		h.StoreRaw(h.Queues[0], codec.SysFlag(), stored)
	}
	c := h.Push(consumer.PushOptions{Orderly: true, MaxBufferedBytes: 200 << 10}, nil)
	h.AwaitCaughtUp()
	require.Len(t, h.Calls.All(), count)
	for i, call := range h.Calls.All() {
		require.EqualValues(t, i, call.Offset)
	}
	assert.Zero(t, c.BufferedBytes())
}

func TestAnAnswerTooLargeForTheBudgetIsPulledInPartsBesideASlowMessage(t *testing.T) {
	h := inParallel(t, 2)
	slow, other, gate := h.Queues[0], h.Queues[1], harness.NewGate(t)
	h.Send(1, slow)
	for range 10 {
		h.StoreRaw(other, 0, make([]byte, 20<<10))
	}
	c := h.NewPush(consumer.PushOptions{MaxBufferedBytes: 64 << 10})
	h.Subscribe(c, consumer.Subscription{Handler: func(_ context.Context, m *rocketmq.Received) error {
		if m.Queue == slow {
			gate.Wait()
		}
		return nil
	}})
	c.Pause(other)
	require.NoError(t, c.Start(h.Ctx))
	h.AwaitCalls(1)
	c.Resume()
	h.AwaitCommitted(other, 10)
}
