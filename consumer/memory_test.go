package consumer_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer"
	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/internal/test/testenv"
	"github.com/rocketmq/rocketmq/internal/test/testrun"
	"github.com/rocketmq/rocketmq/mockbroker"
)

// It measures the heap of the process, so it runs alone.
func TestABusyConsumersLiveHeapIsItsMessages(t *testing.T) {
	const size, slack = 64 << 10, 4 << 20
	count := testrun.Size[int64](128, 512)
	h := onOwnMock(t, mockbroker.Options{}, 1)
	for range count {
		h.StoreRaw(h.Queues[0], 0, make([]byte, size))
	}
	c, err := consumer.NewPush(h.Config, consumer.PushOptions{Group: h.Group, Start: rocketmq.Earliest(), Concurrency: 1})
	require.NoError(t, err)
	h.CloseWithTest(c)

	before := testenv.LiveHeap()
	measured := harness.NewGate(t)
	require.NoError(t, c.Subscribe(h.Ctx, consumer.Subscription{Topic: h.Topic, Handler: func(_ context.Context, m *rocketmq.Received) error {
		if m.Offset == count-1 { // more than the slack has just passed, and nothing is being fetched
			grown := testenv.LiveHeap() - before
			t.Logf("the heap grew by %d KiB, and the messages are charged %d KiB", grown>>10, c.BufferedBytes()>>10)
			assert.Less(t, grown, c.BufferedBytes()+slack)
			measured.Open()
		}
		return nil
	}}))
	require.NoError(t, c.Start(h.Ctx))
	measured.Wait()
}

// It measures the heap of the process, so it runs alone.
func TestPolledMessagesThatAreNotCommittedCostConstantMemory(t *testing.T) {
	const warmUp = 2000
	count := testrun.SizeWithoutRace(8000, 300_000)
	h := onOwnMock(t, mockbroker.Options{}, 1)
	q := h.Queues[0]
	h.Send(warmUp)
	c := h.Pull(consumer.PullOptions{ManualCommit: true})
	first := harness.Messages(h.Poll(c, warmUp))
	h.Send(count)
	h.Await("the queue to read ahead", func() bool { return harness.StatsOf(c, q).Buffered > 0 })

	before := testenv.LiveHeap()
	for polled := 0; polled < count; {
		msgs, err := c.Poll(h.Ctx, 100)
		require.NoError(t, err)
		polled += len(msgs)
	}
	grown := testenv.LiveHeap() - before
	t.Logf("the heap grew by %d KiB for %d messages", grown>>10, count)
	assert.Less(t, grown, 128<<10)
	assert.Equal(t, warmUp+count, harness.StatsOf(c, q).InFlight)

	require.NoError(t, c.Commit(h.Ctx, first[2:]...))
	require.NoError(t, c.SendBack(h.Ctx, first[1], &consumer.Failure{DeadLetter: true}))
	assert.Equal(t, first[1].Body, h.AwaitDeadLetters(1)[0].Body)
	assert.Zero(t, h.Committed(q))
	require.NoError(t, c.Commit(h.Ctx, first[0]))
	assert.EqualValues(t, warmUp, h.Committed(q))
}
