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
	"github.com/rocketmq/rocketmq/internal/test/testenv"
)

func retriesEndInDeadLetters(t *testing.T, env testenv.Env) {
	r := NewRig(t, env, 1)
	c := r.Push(consumer.PushOptions{MaxAttempts: 3}, FailFirst(100))
	sent := rocketmq.Message{Topic: r.Topic, Tag: "t", Keys: []string{"k"}, Body: []byte("poison"), Properties: map[string]string{"p": "v"}}
	id := r.Store(&sent)[0].ID

	letter := r.AwaitDeadLetters(1)[0]
	assert.Equal(t, id, letter.ID)
	calls := r.Calls.All()
	require.Len(t, calls, 3)
	for i, call := range calls {
		assert.Equal(t, sent, call.Message)
		assert.Equal(t, id, call.ID)
		if assert.Equal(t, i+1, call.Attempt); i > 0 {
			assert.Equal(t, protocol.RetryTopic(r.Group), call.Queue.Topic)
			assert.Equal(t, strconv.Itoa(2+i), call.System.Get(protocol.PropDelayLevel))
		}
	}
	r.AwaitCaughtUp()
	r.AwaitCommitted(calls[2].Queue, 2)
	stats := c.Stats()
	assert.Equal(t, []int64{0, 3, 1}, []int64{stats.Handled, stats.Failed, stats.DeadLettered})
}

func failurePicksTheWay(t *testing.T, env testenv.Env) {
	r := NewRig(t, env, 1)
	r.Push(consumer.PushOptions{}, func(_ context.Context, m *rocketmq.Received) error {
		if m.Attempt > 1 {
			return nil
		}
		return fmt.Errorf("wrapped: %w", &consumer.Failure{Err: ErrRefused, Delay: 90 * time.Second, DeadLetter: string(m.Body) == "0"})
	})
	r.Send(2)
	assert.Equal(t, "0", string(r.AwaitDeadLetters(1)[0].Body))
	retry := r.AwaitCalls(3)[2]
	assert.Equal(t, "1", string(retry.Body))
	assert.Equal(t, "6", retry.System.Get(protocol.PropDelayLevel))
}

func batchFailsInPart(t *testing.T, env testenv.Env) {
	r := NewRig(t, env, 1)
	r.Send(5, r.Queues[0])
	r.PushTo(consumer.PushOptions{}, consumer.Subscription{BatchHandler: func(_ context.Context, msgs []*rocketmq.Received) error {
		if msgs[0].Attempt > 1 {
			return nil
		}
		clear(msgs) // the slice is the handler's
		return &consumer.Failure{From: 3}
	}})
	calls := r.AwaitCalls(7)
	r.AwaitCommitted(calls[6].Queue, 2)
	assert.ElementsMatch(t, []string{"3", "4"}, Bodies(r.Calls.All()[5:]))
}

func retriesKeepTheirTopic(t *testing.T, env testenv.Env) {
	r := NewRigIn(t, env, 1, rocketmq.Config{Namespace: "ns"})
	other, otherQueues := r.NewTopic(1)
	handlerOf := func(topic string) consumer.Subscription {
		return consumer.Subscription{Topic: topic, Handler: func(ctx context.Context, m *rocketmq.Received) error {
			assert.Equal(t, topic, m.Topic)
			return FailFirst(1)(ctx, m)
		}}
	}
	r.PushTo(consumer.PushOptions{}, handlerOf(r.Topic), handlerOf(other))
	assert.False(t, r.TryLock(r.Group+".handover", r.Queues[0]), "the hand-over lock is in the namespace")
	r.Send(1, r.Queues[0])
	r.Send(1, otherQueues[0])

	var retried []string
	for _, call := range r.AwaitCalls(4) {
		if call.Attempt == 2 {
			assert.Equal(t, protocol.RetryTopic(r.Group), call.Queue.Topic)
			retried = append(retried, call.Topic)
		}
	}
	assert.ElementsMatch(t, []string{r.Topic, other}, retried)
}

func strayRetryIsHandedBack(t *testing.T, env testenv.Env) {
	r := NewRig(t, env, 1)
	r.AllowFaults("dispatch", "rebalance")
	other, _ := r.NewTopic(1)
	r.Send(1)
	first := r.Pull(consumer.PullOptions{})
	require.NoError(t, first.SendBack(r.Ctx, r.Poll(first, 1)[0].Received, ErrRefused))
	r.Close(first)

	c := r.PushTo(consumer.PushOptions{MaxAttempts: consumer.Unlimited}, consumer.Subscription{Topic: other})
	r.AwaitDue(t, time.Minute, "the retry to be turned away", func() bool { return len(r.FaultsOf("dispatch")) > 0 })
	r.Subscribe(c, consumer.Subscription{})
	call := r.AwaitCalls(1)[0]
	assert.Equal(t, r.Topic, call.Topic)
	assert.Greater(t, call.Attempt, 2)
}
