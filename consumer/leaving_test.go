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
	"github.com/rocketmq/rocketmq/internal/test/suite/consuming"
	"github.com/rocketmq/rocketmq/internal/test/testenv"
	"github.com/rocketmq/rocketmq/mockbroker"
	"github.com/rocketmq/rocketmq/remoting"
)

func TestUnsubscribeWaitsForACallThatARetryBegan(t *testing.T) {
	b := newParallelBench(t, 1)
	other, _ := b.NewTopic(1)
	gate := consuming.NewGate(t)
	c := b.PushTo(consumer.PushOptions{DrainTimeout: testenv.Patience}, consumer.Subscription{Topic: other},
		consumer.Subscription{Handler: func(ctx context.Context, m *rocketmq.Received) error {
			if m.Attempt == 1 {
				return consuming.ErrRefused
			}
			return gate.Handle(ctx, m)
		}})
	b.Send(1)
	b.await("the retry", func() bool {
		b.mock.Advance(10 * time.Second)
		return len(b.Calls.All()) == 2
	})

	ctx, cancel := context.WithCancel(b.Ctx)
	returned := make(chan error, 1)
	go func() { returned <- c.Unsubscribe(ctx, b.Topic) }()
	b.await("the topic's own queue to be given up", func() bool { return len(b.mock.Locks(b.Group+".handover")) == 2 })
	b.Send(1, b.Resize(other, 1)...)
	b.AwaitCalls(3)
	cancel()
	assert.ErrorIs(t, <-returned, context.Canceled)
	gate.Open()
}

func TestARepeatedStartThatGivesUpLeavesTheConsumerRunning(t *testing.T) {
	b := newParallelBench(t, 1)
	b.AllowFaults("load offset")
	c := b.Push(consumer.PushOptions{}, nil)
	unanswered := b.inject(mockbroker.QueryOffset, mockbroker.Fail)
	queues := b.Resize(b.Topic, 2)
	b.await("a Start that has to wait for the new queue", func() bool {
		ctx, cancel := context.WithTimeout(b.Ctx, 100*time.Millisecond)
		defer cancel()
		return c.Start(ctx) != nil
	})
	unanswered.Clear()
	b.AwaitBodies(b.Send(2, queues...))
}

func TestCloseTriesAgainToReturnAnOrderlyLock(t *testing.T) {
	b, r := newRelayedBench(t)
	b.AllowFaults("unlock")
	c := b.Push(consumer.PushOptions{Orderly: true}, nil)
	c.SetUnlockPatience(testenv.Patience)
	var tries atomic.Int32
	r.onAnswer(protocol.ReqUnlock, func(_, resp *remoting.Command) {
		if tries.Add(1) <= 3 {
			resp.Code = protocol.SystemBusy
		}
	})
	b.Close(c)
	assert.Greater(t, int(tries.Load()), 3)
}
