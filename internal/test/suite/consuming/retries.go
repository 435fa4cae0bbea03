package consuming

import (
	"context"
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/internal/test/harness"
)

func retriesEndInDeadLetters(t *testing.T, h *harness.Harness) {
	h.UseNewTopic(1)
	c := h.Push(consumer.PushOptions{MaxAttempts: 3}, harness.FailFirst(100))
	sent := rocketmq.Message{Topic: h.Topic, Tag: "t", Keys: []string{"k"}, Body: []byte("poison"), Properties: map[string]string{"p": "v"}}
	id := h.Store(&sent)[0].ID

	letter := h.AwaitDeadLetters(1)[0]
	assert.Equal(t, id, letter.ID)
	calls := h.Calls.All()
	require.Len(t, calls, 3)
	for i, call := range calls {
		assert.Equal(t, sent, call.Message)
		assert.Equal(t, id, call.ID)
		assert.Equal(t, i+1, call.Attempt)
		if i > 0 {
			assert.Equal(t, protocol.RetryTopic(h.Group), call.Queue.Topic)
			assert.Equal(t, strconv.Itoa(2+i), call.System.Get(protocol.PropDelayLevel))
		}
	}
	h.AwaitCaughtUp()
	h.AwaitCommitted(calls[2].Queue, 2)
	stats := c.Stats()
	assert.Equal(t, []int64{0, 3, 1}, []int64{stats.Handled, stats.Failed, stats.DeadLettered})
}

func failurePicksTheWay(t *testing.T, h *harness.Harness) {
	h.UseNewTopic(1)
	h.Push(consumer.PushOptions{}, func(_ context.Context, m *rocketmq.Received) error {
		if m.Attempt > 1 {
			return nil
		}
		return fmt.Errorf("wrapped: %w", &consumer.Failure{Err: harness.ErrRefused, Delay: 90 * time.Second, DeadLetter: string(m.Body) == "0"})
	})
	h.Send(2)
	assert.Equal(t, "0", string(h.AwaitDeadLetters(1)[0].Body))
	retry := h.AwaitCalls(3)[2]
	assert.Equal(t, "1", string(retry.Body))
	assert.Equal(t, "6", retry.System.Get(protocol.PropDelayLevel))
}

func batchFailsInPart(t *testing.T, h *harness.Harness) {
	h.UseNewTopic(1)
	h.Send(5, h.Queues[0])
	h.PushTo(consumer.PushOptions{}, consumer.Subscription{BatchHandler: func(_ context.Context, msgs []*rocketmq.Received) error {
		if msgs[0].Attempt > 1 {
			return nil
		}
		clear(msgs) // the slice is the handler's
		return &consumer.Failure{From: 3}
	}})
	calls := h.AwaitCalls(7)
	h.AwaitCommitted(calls[6].Queue, 2)
	assert.ElementsMatch(t, []string{"3", "4"}, harness.Bodies(h.Calls.All()[5:]))
}

func retriesKeepTheirTopic(t *testing.T, h *harness.Harness) {
	h = h.In("ns")
	h.UseNewTopic(1)
	other := h.NewTopic(1)
	otherQueues := h.QueuesOf(other)
	handlerOf := func(topic string) consumer.Subscription {
		return consumer.Subscription{Topic: topic, Handler: func(ctx context.Context, m *rocketmq.Received) error {
			assert.Equal(t, topic, m.Topic)
			return harness.FailFirst(1)(ctx, m)
		}}
	}
	h.PushTo(consumer.PushOptions{}, handlerOf(h.Topic), handlerOf(other))
	assert.False(t, canLock(h, h.Group+".handover", h.Queues[0]), "the hand-over lock is in the namespace")
	h.Send(1, h.Queues[0])
	h.Send(1, otherQueues[0])

	var retried []string
	for _, call := range h.AwaitCalls(4) {
		if call.Attempt == 2 {
			assert.Equal(t, protocol.RetryTopic(h.Group), call.Queue.Topic)
			retried = append(retried, call.Topic)
		}
	}
	assert.ElementsMatch(t, []string{h.Topic, other}, retried)
}

func strayRetryIsSentBack(t *testing.T, h *harness.Harness) {
	h.UseNewTopic(1)
	h.Faults.Allow("dispatch", "rebalance")
	other := h.NewTopic(1)
	h.Send(1)
	first := h.Pull(consumer.PullOptions{})
	require.NoError(t, first.SendBack(h.Ctx, h.Poll(first, 1)[0].Received, harness.ErrRefused))
	h.Close(first)

	c := h.PushTo(consumer.PushOptions{MaxAttempts: consumer.Unlimited}, consumer.Subscription{Topic: other})
	h.AwaitDue(t, time.Minute, "the retry to be turned away", func() bool { return len(h.Faults.Of("dispatch")) > 0 })
	h.Subscribe(c, consumer.Subscription{})
	call := h.AwaitCalls(1)[0]
	assert.Equal(t, h.Topic, call.Topic)
	assert.Greater(t, call.Attempt, 2)
}
