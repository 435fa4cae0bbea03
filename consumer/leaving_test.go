package consumer_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/internal/test/testenv"
	"github.com/rocketmq/rocketmq/mockbroker"
	"github.com/rocketmq/rocketmq/remoting"
)

func TestUnsubscribeWaitsForACallThatARetryBegan(t *testing.T) {
	h := inParallel(t, 1)
	other := h.NewTopic(1)
	gate := harness.NewGate(t)
	c := h.PushTo(consumer.PushOptions{DrainTimeout: testenv.Patience}, consumer.Subscription{Topic: other},
		consumer.Subscription{Handler: func(ctx context.Context, m *rocketmq.Received) error {
			if m.Attempt == 1 {
				return harness.ErrRefused
			}
			return gate.Handle(ctx, m)
		}})
	h.Send(1)
	h.Await("the retry", func() bool {
		h.Mock.Advance(10 * time.Second)
		return len(h.Calls.All()) == 2
	})

	ctx, cancel := context.WithCancel(h.Ctx)
	returned := make(chan error, 1)
	go func() { returned <- c.Unsubscribe(ctx, h.Topic) }()
	h.Await("the topic's own queue to be given up", func() bool { return len(h.Mock.Locks(h.Group+".handover")) == 2 })
	h.Send(1, h.QueuesOf(other)...)
	h.AwaitCalls(3)
	cancel()
	assert.ErrorIs(t, <-returned, context.Canceled)
	gate.Open()
}

func TestARepeatedStartThatGivesUpLeavesTheConsumerRunning(t *testing.T) {
	h := inParallel(t, 1)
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
}

func TestCloseTriesAgainToReturnAnOrderlyLock(t *testing.T) {
	h, r := behindRelay(t)
	h.Faults.Allow("unlock")
	c := h.NewPush(consumer.PushOptions{Orderly: true})
	c.SetUnlockPatience(testenv.Patience)
	h.Subscribe(c, consumer.Subscription{})
	require.NoError(t, c.Start(h.Ctx))
	var tries atomic.Int32
	r.onAnswer(protocol.ReqUnlock, func(_, resp *remoting.Command) {
		if tries.Add(1) <= 3 {
			resp.Code = protocol.SystemBusy
		}
	})
	h.Close(c)
	assert.Greater(t, int(tries.Load()), 3)
}
