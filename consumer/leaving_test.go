package consumer_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/mockbroker"
	"github.com/rocketmq/rocketmq/remoting"
)

func TestUnsubscribeWaitsForACallThatARetryBegan(t *testing.T) {
	inBubble(t, 1, func(t *testing.T, h *harness.Harness) {
		other := h.NewTopic(1)
		gate := harness.NewGate(t)
		c := h.PushTo(consumer.PushOptions{}, consumer.Subscription{Topic: other},
			consumer.Subscription{Handler: func(ctx context.Context, m *rocketmq.Received) error {
				if m.Attempt == 1 {
					return harness.ErrRefused
				}
				return gate.Handle(ctx, m)
			}})
		h.Send(1)
		h.AwaitCalls(2)

		ctx, cancel := context.WithCancel(h.Ctx)
		returned := make(chan error, 1)
		go func() { returned <- c.Unsubscribe(ctx, h.Topic) }()
		h.Await("the topic's own queue to be given up", func() bool { return len(h.Mock.Locks(h.Group+".handover")) == 2 })
		h.Send(1, h.QueuesOf(other)...)
		h.AwaitCalls(3)
		cancel()
		assert.ErrorIs(t, <-returned, context.Canceled)
		gate.Open()
	})
}

func TestARepeatedStartThatGivesUpLeavesTheConsumerRunning(t *testing.T) {
	inBubble(t, 1, func(t *testing.T, h *harness.Harness) {
		h.Faults.Allow("load offset")
		c := h.Push(consumer.PushOptions{}, nil)
		unanswered := inject(h, mockbroker.QueryOffset, mockbroker.Fail)
		h.SetQueues(h.Topic, 2)
		queues := h.QueuesOf(h.Topic)
		h.Await("a Start that has to wait for the new queue", func() bool {
			ctx, cancel := context.WithTimeout(h.Ctx, 100*time.Millisecond)
			defer cancel()
			return c.Start(ctx) != nil
		})
		unanswered.Clear()
		h.AwaitBodies(h.Send(2, queues...))
	})
}

func TestCloseTriesAgainToReturnAnOrderlyLock(t *testing.T) {
	behindRelay(t, func(t *testing.T, h *harness.Harness, r *relay) {
		h.Faults.Allow("unlock")
		c := h.Push(consumer.PushOptions{Orderly: true}, nil)
		var tries atomic.Int32
		r.onAnswer(protocol.ReqUnlock, func(_, resp *remoting.Command) {
			if tries.Add(1) <= 3 {
				resp.Code = protocol.SystemBusy
			}
		})
		h.Close(c)
		assert.Greater(t, int(tries.Load()), 3)
	})
}
