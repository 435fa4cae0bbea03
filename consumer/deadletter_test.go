package consumer_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer"
	"github.com/rocketmq/rocketmq/internal/test/suite/consuming"
	"github.com/rocketmq/rocketmq/mockbroker"
)

func TestAnOrderlyQueueWaitsWhileItsDeadLetterIsRefused(t *testing.T) {
	b := newParallelBench(t, 1)
	b.AllowFaults("send back")
	q, refusals := b.Queues[0], b.inject(mockbroker.SendBack, mockbroker.Fail)
	b.Send(3)
	b.Push(consumer.PushOptions{Orderly: true, MaxAttempts: 1}, func(_ context.Context, m *rocketmq.Received) error {
		if m.Offset == 1 {
			return consuming.ErrRefused
		}
		return nil
	})
	require.NoError(t, refusals.Wait(b.Ctx, 3))
	b.AwaitCommitted(q, 1)
	assert.Equal(t, []string{"0", "1"}, consuming.Bodies(b.Calls.All()))
	assert.ErrorContains(t, b.AwaitFault("send back"), "offset 1 is kept")

	refusals.Clear()
	b.AwaitCommitted(q, 3)
	assert.Equal(t, []string{"0", "1", "2"}, consuming.Bodies(b.Calls.All()))
	assert.Len(t, b.mock.DeadLetters(b.Group), 1)
}
