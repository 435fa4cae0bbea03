package consumer_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer"
	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/mockbroker"
)

func TestAnOrderlyQueueWaitsWhileItsDeadLetterIsRefused(t *testing.T) {
	inBubble(t, 1, func(t *testing.T, h *harness.Harness) {
		h.Faults.Allow("send back")
		q, refusals := h.Queues[0], inject(h, mockbroker.SendBack, mockbroker.Fail)
		h.Send(3)
		h.Push(consumer.PushOptions{Orderly: true, MaxAttempts: 1}, func(_ context.Context, m *rocketmq.Received) error {
			if m.Offset == 1 {
				return harness.ErrRefused
			}
			return nil
		})
		require.NoError(t, refusals.Wait(h.Ctx, 3))
		h.AwaitCommitted(q, 1)
		assert.Equal(t, []string{"0", "1"}, harness.Bodies(h.Calls.All()))
		assert.ErrorContains(t, h.Faults.Await("send back"), "offset 1 is kept")

		refusals.Clear()
		h.AwaitCommitted(q, 3)
		assert.Equal(t, []string{"0", "1", "2"}, harness.Bodies(h.Calls.All()))
		assert.Len(t, h.Mock.DeadLetters(h.Group), 1)
	})
}
