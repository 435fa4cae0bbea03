package consumer_test

import (
	"context"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/internal/test/testrun"
	"github.com/rocketmq/rocketmq/mockbroker"
)

const (
	kib = 1 << 10
	mib = 1 << 20
)

// storeLarge stores a message in each of the queues whose body has that size once it is decompressed.
func storeLarge(h *harness.Harness, size int, queues ...rocketmq.Queue) {
	packed, err := h.Client.Pack(protocol.LZ4, nil, make([]byte, size))
	require.NoError(h.T, err)
	for _, q := range queues {
		h.StoreRaw(q, protocol.LZ4.SysFlag(), packed)
	}
}

// stuckOn returns a handler that waits for the gate with the messages of these queues.
func stuckOn(gate harness.Gate, queues ...rocketmq.Queue) harness.Handler {
	return func(_ context.Context, m *rocketmq.Received) error {
		if slices.Contains(queues, m.Queue) {
			gate.Wait()
		}
		return nil
	}
}

func TestAMessageAsLargeAsTheBudgetAndAStuckCallStopNoOtherQueue(t *testing.T) {
	inBubble(t, 3, func(t *testing.T, h *harness.Harness) {
		stuck, large, other := h.Queues[0], h.Queues[1], h.Queues[2]
		c := h.Push(consumer.PushOptions{MaxBufferedBytes: 2 * mib}, stuckOn(harness.NewGate(t), stuck))
		h.Send(1, stuck)
		harness.Sleep(time.Second)
		h.StoreRaw(large, 0, make([]byte, 2*mib))
		harness.Sleep(time.Second)
		h.Send(500, other)
		harness.Sleep(time.Second)
		assert.EqualValues(t, 501, c.Stats().Handled)
	})
}

func TestAStuckCallOnAMessageAsLargeAsTheBudgetStopsNoOtherQueue(t *testing.T) {
	inBubble(t, 2, func(t *testing.T, h *harness.Harness) {
		c := h.Push(consumer.PushOptions{MaxBufferedBytes: 2 * mib}, stuckOn(harness.NewGate(t), h.Queues[0]))
		storeLarge(h, 2*mib, h.Queues[0])
		h.AwaitCalls(1)
		h.Send(500, h.Queues[1])
		harness.Sleep(time.Second)
		assert.EqualValues(t, 500, c.Stats().Handled)
	})
}

func TestOrderlyPoisonMessagesThatFillTheBudgetAreReportedAndStopNoOtherQueue(t *testing.T) {
	inBubble(t, 20, func(t *testing.T, h *harness.Harness) {
		h.Faults.Allow("buffer")
		poisoned, healthy := h.Queues[:16], h.Queues[16:]
		size := testrun.Size(mib/2, 4*mib)
		opts := consumer.PushOptions{Orderly: true, MaxBufferedBytes: testrun.Size(16*size, 0)}
		c := h.Push(opts, func(_ context.Context, m *rocketmq.Received) error {
			if len(m.Body) == size {
				return harness.ErrRefused
			}
			return nil
		})
		storeLarge(h, size, poisoned...)
		harness.Sleep(time.Second)
		h.Send(1000, healthy...)
		harness.Sleep(time.Second)
		assert.EqualValues(t, 1000, c.Stats().Handled)
		assert.LessOrEqual(t, c.BufferedBytes(), 16*size)

		harness.Sleep(time.Minute)
		require.Len(t, h.Faults.All(), 1)
		report := h.Faults.Await("buffer")
		assert.ErrorContains(t, report, "MaxBufferedBytes")
		assert.Contains(t, poisoned, report.Queue)
	})
}

func TestAFullBudgetIsReportedEachTimeThatItStopsAQueue(t *testing.T) {
	inBubble(t, 2, func(t *testing.T, h *harness.Harness) {
		h.Faults.Allow("buffer")
		c := h.Push(consumer.PushOptions{MaxBufferedBytes: 100 * kib}, func(_ context.Context, m *rocketmq.Received) error {
			if m.Queue == h.Queues[0] {
				time.Sleep(time.Minute)
			}
			return nil
		})
		for round := range 2 {
			storeLarge(h, 60*kib, h.Queues[0])
			harness.Sleep(time.Second)
			storeLarge(h, 60*kib, h.Queues[1])
			harness.Sleep(9 * time.Second)
			assert.Len(t, h.Faults.All(), round)
			harness.Sleep(time.Second)
			assert.Len(t, h.Faults.All(), round+1)
			harness.Sleep(time.Minute)
			assert.EqualValues(t, 2*(round+1), c.Stats().Handled)
		}
	})
}

func TestQueuesThatTakeTurnsAtAFullBudgetAreNoFault(t *testing.T) {
	inBubble(t, 30, func(t *testing.T, h *harness.Harness) {
		storeLarge(h, 60*kib, h.Queues...)
		c := h.Push(consumer.PushOptions{MaxBufferedBytes: 100 * kib}, taking(time.Second, new(atomic.Int64)))
		harness.Sleep(30 * time.Second)
		assert.EqualValues(t, 30, c.Stats().Handled)
	})
}

func TestAQueueGoesOnInShorterPullsInTheRoomThatIsLeft(t *testing.T) {
	inBubble(t, 2, func(t *testing.T, h *harness.Harness) {
		c := h.Push(consumer.PushOptions{MaxBufferedBytes: mib}, stuckOn(harness.NewGate(t), h.Queues[0]))
		storeLarge(h, mib-16*kib, h.Queues[0])
		h.AwaitCalls(1)
		h.Send(200, h.Queues[1])
		harness.Sleep(time.Second)
		assert.EqualValues(t, 200, c.Stats().Handled)
	})
}

func TestASlowTopicsReadAheadLeavesMemoryForAQuickTopic(t *testing.T) {
	inBubble(t, 4, func(t *testing.T, h *harness.Harness) {
		slow := h.NewTopic(32)
		storeLarge(h, 64*kib, slices.Repeat(h.QueuesOf(slow), 3)...)
		var handled atomic.Int64
		h.PushTo(consumer.PushOptions{MaxBufferedBytes: mib},
			consumer.Subscription{Topic: slow, Handler: taking(5*time.Second, new(atomic.Int64))},
			consumer.Subscription{Handler: taking(0, &handled)})
		harness.Sleep(time.Second)
		storeLarge(h, 64*kib, slices.Repeat(h.Queues, 25)...)
		harness.Sleep(time.Second)
		assert.EqualValues(t, 100, handled.Load())
	})
}

func TestPullsToASilentBrokerLeaveMemoryForTheOtherBroker(t *testing.T) {
	inBubbleOn(t, mockbroker.Options{Brokers: 2}, 32, func(t *testing.T, h *harness.Harness) {
		h.Faults.AllowAny()
		silent, healthy := h.Queues[:32], h.Queues[32:]
		for _, q := range slices.Repeat(silent, 2) {
			h.StoreRaw(q, 0, make([]byte, 64*kib))
		}
		var handled atomic.Int64
		gate := harness.NewGate(t)
		h.Push(consumer.PushOptions{MaxBufferedBytes: mib}, func(_ context.Context, m *rocketmq.Received) error {
			gate.Wait()
			if slices.Contains(healthy, m.Queue) {
				handled.Add(1)
			}
			return nil
		})
		harness.Sleep(time.Second) // each queue of the first broker now knows how much its next pull needs
		defer inject(h, mockbroker.AnyOp, mockbroker.Hang).Clear()
		gate.Open()
		harness.Sleep(time.Second)

		storeLarge(h, 64*kib, slices.Repeat(healthy, 3)...)
		harness.Sleep(time.Second)
		assert.EqualValues(t, 96, handled.Load())
	})
}

// taking returns a handler that takes that long, and then counts its message.
func taking(d time.Duration, handled *atomic.Int64) harness.Handler {
	return func(context.Context, *rocketmq.Received) error {
		time.Sleep(d)
		handled.Add(1)
		return nil
	}
}
