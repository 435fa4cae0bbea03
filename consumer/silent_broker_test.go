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
	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/internal/test/testrun"
	"github.com/rocketmq/rocketmq/mockbroker"
)

func TestFailuresOnASilentBrokerDoNotSlowTheOtherBroker(t *testing.T) {
	inBubbleOn(t, mockbroker.Options{Brokers: 2}, 4, func(t *testing.T, h *harness.Harness) {
		h.Faults.AllowAny()
		silent, healthy := h.Queues[:4], h.Queues[4:]
		callTime := testrun.Size(100*time.Millisecond, 20*time.Millisecond)
		const period, periods = 5 * time.Second, 4 // they outlast several timeouts, and the end of the connection
		callsPerPeriod := 20 * int(period/callTime)
		h.Send(2*callsPerPeriod, silent...)
		h.Send((periods+1)*callsPerPeriod, healthy...)

		var calls atomic.Int64 // on the healthy broker's messages
		h.Push(consumer.PushOptions{}, func(_ context.Context, m *rocketmq.Received) error {
			time.Sleep(callTime)
			if m.Queue.Broker == healthy[0].Broker {
				calls.Add(1)
			}
			if m.Offset%20 == 0 && m.Attempt == 1 {
				return harness.ErrRefused
			}
			return nil
		})
		harness.Sleep(period)
		before := calls.Swap(0)
		require.InEpsilon(t, callsPerPeriod/2, before, 0.05)

		defer inject(h, mockbroker.AnyOp, mockbroker.Hang).Clear()
		for i := range periods {
			harness.Sleep(period)
			after := calls.Swap(0)
			t.Logf("period %d: %d calls, against %d before", i, after, before)
			assert.GreaterOrEqual(t, after, before*95/100)
		}
		assert.NotEmpty(t, h.Faults.Of("send back"))
	})
}

func TestACommitWaitsOnlyForTheBrokersOfItsMessages(t *testing.T) {
	inBubbleOn(t, mockbroker.Options{Brokers: 2}, 1, func(t *testing.T, h *harness.Harness) {
		h.Faults.AllowAny()
		silent, healthy := h.Queues[0], h.Queues[1]
		h.Send(2)
		c := h.Pull(consumer.PullOptions{ManualCommit: true})
		msgs := harness.Messages(h.Poll(c, 2))
		if msgs[0].Queue != silent {
			slices.Reverse(msgs)
		}

		silence := inject(h, mockbroker.AnyOp, mockbroker.Hang)
		require.Error(t, c.Commit(h.Ctx, msgs[0]))
		began := time.Now()
		assert.NoError(t, c.Commit(h.Ctx, msgs[1]))
		assert.Zero(t, time.Since(began))
		assert.EqualValues(t, 1, h.Committed(healthy))
		assert.Error(t, c.Commit(h.Ctx), "with no message, it waits for every queue")

		silence.Clear()
		h.AwaitCommitted(silent, 1)
	})
}
