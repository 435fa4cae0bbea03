package popping

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/admin"
	"github.com/rocketmq/rocketmq/consumer"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/internal/test/harness"
)

func retriesEndInADeadLetter(t *testing.T, h *harness.Harness) {
	h = h.In("ns")
	h.UseNewTopic(1)
	msg := &rocketmq.Message{Tag: "t", Keys: []string{"k"}, Properties: map[string]string{"p": "v"}, Body: []byte("poison")}
	sent := h.Store(msg)[0]
	var told harness.Log[*rocketmq.Received]
	c := h.Pop(consumer.PopOptions{
		MaxAttempts: 3, Backoff: oneSecond, InvisibleTime: shortTime,
		OnDeadLetter: func(m *rocketmq.Received, _ error) { told.Add(m) },
	}, withSentinel(shortTime, func(_ context.Context, m *rocketmq.Received) error {
		assert.Equal(t, *msg, m.Message, "attempt %d", m.Attempt)
		assert.Equal(t, sent.ID, m.ID)
		m.Body[0] = 'X' // the dead letter must not show this
		if len(h.Calls.All()) > 3 {
			return nil
		}
		return errors.New("it is bad")
	}))

	letter := deadLetters(h, 1)[0]
	assert.Equal(t, *msg, letter.Message)
	assert.Equal(t, sent.ID, letter.ID)
	assert.Equal(t, "it is bad", letter.DeadLetterReason())
	h.Await("OnDeadLetter", func() bool { return len(told.All()) == 1 })
	assert.Equal(t, *msg, told.All()[0].Message)
	assert.Equal(t, 3, told.All()[0].Attempt)

	require.NoError(t, h.Admin().Redrive(h.Ctx, h.Group, letter))
	awaitHandled(h, c, 1)
	assert.Equal(t, []string{"Xoison#1", "Xoison#2", "Xoison#3", "Xoison#1"}, attemptsOf(finalCalls(h)))
	assert.EqualValues(t, 1, c.Stats().DeadLettered)
}

// secondAttemptIsLong fails a message, takes well over shortTime to fail it again, and then accepts it.
func secondAttemptIsLong(ctx context.Context, m *rocketmq.Received) error {
	if m.Attempt == 2 {
		_ = takes(shortTime+3*time.Second)(ctx, m)
	}
	return harness.FailFirst(2)(ctx, m)
}

func retryIsRenewed(t *testing.T, h *harness.Harness) {
	h.UseNewTopic(1)
	h.Send(1)
	c := h.Pop(consumer.PopOptions{InvisibleTime: shortTime, Backoff: oneSecond}, withSentinel(shortTime, secondAttemptIsLong))
	awaitHandled(h, c, 1)
	calls := finalCalls(h)
	require.Equal(t, []string{"0#1", "0#2", "0#3"}, attemptsOf(calls))
	assert.GreaterOrEqual(t, calls[2].Began.Sub(calls[1].Began), shortTime+3*time.Second, "the calls do not overlap")
	for _, retry := range calls[1:] {
		_, marker := protocol.CutPopRetryTopic(retry.Queue.Topic, h.Group)
		assert.NotEqual(t, protocol.MarkerPlain, marker, "%v is a retry queue of POP", retry.Queue)
	}
}

// The account of WithTwoRights. It may subscribe to one topic, in one group, and do nothing else.
const (
	TwoRightsTopic = "popped-topic"
	TwoRightsGroup = "popping-group"
)

// TwoRights returns that account.
func TwoRights() rocketmq.Credentials {
	return rocketmq.Credentials{AccessKey: "popping-user", SecretKey: "hidden-popping"}
}

// WithTwoRights needs a cluster that has the account TwoRights. That account may not renew or delay POP's retries.
func WithTwoRights(t *testing.T, h *harness.Harness) {
	h.Config.Credentials = TwoRights()
	h.Topic = TwoRightsTopic
	h.Group = TwoRightsGroup
	require.NoError(t, h.Admin().CreateTopic(h.Ctx, h.Topic, admin.TopicOptions{QueuesPerBroker: 1}))
	h.Queues = h.QueuesOf(h.Topic)
	h.Start = rocketmq.Latest()
	h.Store(harness.Text(h.Topic, "too early"))

	var told harness.Log[*rocketmq.Received]
	c := h.Pop(consumer.PopOptions{
		InvisibleTime: shortTime, Backoff: oneSecond, MaxAttempts: 3,
		OnDeadLetter: func(m *rocketmq.Received, _ error) { told.Add(m) },
	}, withSentinel(shortTime, func(ctx context.Context, m *rocketmq.Received) error {
		if string(m.Body) == "poison" {
			return harness.ErrRefused
		}
		return secondAttemptIsLong(ctx, m)
	}))
	h.Store(harness.Text(h.Topic, "long"), harness.Text(h.Topic, "poison"))
	awaitHandled(h, c, 1)
	assert.Equal(t, h.Topic, deadLetters(h, 1)[0].Topic)
	assert.ElementsMatch(t, []string{"long#1", "long#2", "long#3", "poison#1", "poison#2", "poison#3"}, attemptsOf(finalCalls(h)))
	assert.Len(t, told.All(), 1)
}

func batchFailureGivesEachItsOutcome(t *testing.T, h *harness.Harness) {
	h.UseNewTopic(1)
	h.Send(3, h.Queues[0])
	outcomes := map[string]error{"1": harness.ErrRefused, "2": &consumer.Failure{Err: harness.ErrRefused, DeadLetter: true}}
	one := withSentinel(shortTime, func(_ context.Context, m *rocketmq.Received) error {
		if m.Attempt > 1 {
			return nil
		}
		return outcomes[string(m.Body)]
	})
	var sizes harness.Log[int]
	c := h.PopTo(consumer.PopOptions{InvisibleTime: shortTime, Backoff: oneSecond}, consumer.Subscription{
		BatchHandler: func(ctx context.Context, msgs []*rocketmq.Received) error {
			sizes.Add(len(msgs))
			failure := new(consumer.BatchFailure)
			for _, m := range msgs {
				failure.Errs = append(failure.Errs, one(ctx, m))
			}
			return failure
		},
	})
	awaitHandled(h, c, 2)
	assert.Equal(t, "2", string(deadLetters(h, 1)[0].Body))
	assert.Equal(t, []string{"0#1", "1#1", "2#1", "1#2"}, attemptsOf(finalCalls(h)))
	assert.Equal(t, 3, sizes.All()[0])
}

func attemptsInPlaceCount(t *testing.T, h *harness.Harness) {
	h.UseNewTopic(1)
	h.Send(1)
	backoff := func(attempt int) time.Duration {
		if attempt < 3 {
			return 10 * time.Millisecond
		}
		return time.Second
	}
	c := h.Pop(consumer.PopOptions{InvisibleTime: shortTime, Backoff: backoff}, withSentinel(shortTime, harness.FailFirst(3)))
	awaitHandled(h, c, 1)
	calls := finalCalls(h)
	require.Equal(t, []string{"0#1", "0#2", "0#3", "0#4"}, attemptsOf(calls))
	assert.Equal(t, calls[0].Queue, calls[2].Queue, "it has not left the process")
	assert.Equal(t, protocol.RetryTopic(h.Group), calls[3].Queue.Topic)
}

func delayLevelIsNotRepeated(t *testing.T, h *harness.Harness) {
	h.UseNewTopic(1)
	c := h.Pop(consumer.PopOptions{Backoff: oneSecond}, harness.FailFirst(1))
	_, err := h.Feeder.Send(h.Ctx, &rocketmq.Message{Topic: h.Topic, DelayLevel: 1, Body: []byte("delayed")})
	require.NoError(t, err)
	awaitHandled(h, c, 1)
	calls := h.Calls.All()
	require.Equal(t, []string{"delayed#1", "delayed#2"}, attemptsOf(calls))
	assert.Equal(t, "1", calls[0].System.Get(protocol.PropDelayLevel))
	assert.Empty(t, calls[1].System.Get(protocol.PropDelayLevel))
}

// leaveARetry has a member fail one message and leave. It returns the lag of the retry, once that is due.
func leaveARetry(h *harness.Harness) (waiting admin.QueueLag) {
	h.UseNewTopic(1)
	h.Send(1)
	c := h.Pop(consumer.PopOptions{Backoff: func(int) time.Duration { return 2 * time.Second }}, harness.FailFirst(1))
	h.AwaitCalls(1)
	h.Close(c)
	operator := h.Admin()
	h.Await("the retry to show in the lag", func() bool {
		lags, err := operator.Lag(h.Ctx, h.Group)
		require.NoError(h.T, err)
		lags = slices.DeleteFunc(lags, func(l admin.QueueLag) bool { return l.Waiting() == 0 || l.Queue.Topic == h.Topic })
		if len(lags) == 0 {
			return false
		}
		require.Len(h.T, lags, 1)
		waiting = lags[0]
		return true
	})
	return waiting
}

func lagCoversRetryTopics(t *testing.T, h *harness.Harness) {
	h = h.In("ns")
	lag := leaveARetry(h)
	assert.EqualValues(t, 1, lag.Waiting())
	assert.False(t, lag.OldestAt.IsZero())
	assert.True(t, strings.HasPrefix(lag.Queue.Topic, protocol.RetryTopic(h.Group)), lag.Queue)

	c := h.Pop(consumer.PopOptions{}, nil)
	awaitHandled(h, c, 1)
	assert.Equal(t, lag.Queue, h.Calls.All()[1].Queue)
	operator := h.Admin()
	h.Await("the lag to go, while a member is online", func() bool {
		lags, err := operator.Lag(h.Ctx, h.Group)
		require.NoError(t, err)
		i := slices.IndexFunc(lags, func(l admin.QueueLag) bool { return l.Queue == lag.Queue })
		require.GreaterOrEqual(t, i, 0, "the retry queue is listed")
		return lags[i].Committed == 1
	})
}

// This is how the proxy makes a dead letter for a gRPC client.
func brokersDeadLetterHasItsFirstTopic(t *testing.T, h *harness.Harness) {
	retryQueue := leaveARetry(h).Queue
	retries, _, err := h.Client.Read(h.Ctx, protocol.ToolsGroup, retryQueue, 0, 1)
	require.NoError(t, err)
	sendBack := protocol.SendBackRequest{Group: h.Group, LogOffset: retries[0].LogOffset, DelayLevel: -1, OriginTopic: h.Topic}
	h.Ask(retryQueue, protocol.NewCommand(protocol.ReqSendBack, &sendBack, nil))

	letter := deadLetters(h, 1)[0]
	assert.Equal(t, retryQueue.Topic, letter.System.Get(protocol.PropRetryTopic))
	assert.Equal(t, h.Topic, letter.Topic)
	assert.Empty(t, letter.Properties)
	require.NoError(t, h.Admin().Redrive(h.Ctx, h.Group, letter))
	h.Pop(consumer.PopOptions{}, nil)
	assert.ElementsMatch(t, []string{"0#1", "0#2", "0#1"}, attemptsOf(h.AwaitCalls(3)))
}

func retriesOfAPushAreHandled(t *testing.T, h *harness.Harness) {
	h.UseNewTopic(1)
	h.Send(1)
	push := h.Push(consumer.PushOptions{Backoff: func(int) time.Duration { return 2 * time.Second }}, harness.FailFirst(1))
	h.AwaitCalls(1)
	h.Close(push)
	h.Pop(consumer.PopOptions{}, nil)
	h.Send(1)
	assert.ElementsMatch(t, []string{"0#1", "0#2", "1#1"}, attemptsOf(h.AwaitCalls(3)))
}

// CollidingRetriesStayApart needs a broker that gives retry topics the names of the first version.
func CollidingRetriesStayApart(t *testing.T, h *harness.Harness) {
	other := h.For(t)
	other.Topic = h.Topic
	other.Group = h.Group + "_x"
	h.Topic = "x_" + other.Topic
	for _, each := range []*harness.Harness{h, other} {
		each.SetQueues(each.Topic, 1)
		each.Queues = each.QueuesOf(each.Topic)
	}
	h.Pop(consumer.PopOptions{InvisibleTime: shortTime}, withSentinel(shortTime, harness.Accept))
	c := other.Pop(consumer.PopOptions{Backoff: oneSecond}, harness.FailFirst(1))
	other.Send(1)
	awaitHandled(other, c, 1)
	assert.Empty(t, finalCalls(h))
	assert.Equal(t, []string{"0#1", "0#2"}, attemptsOf(other.Calls.All()))
}

// IsUnsupported needs a cluster of 4.9, or a proxy as the application's name server. why is part of the error.
func IsUnsupported(t *testing.T, h *harness.Harness, why string) {
	h.Start = rocketmq.Latest()
	missing := h.Topic
	h.UseNewTopic(1)
	for _, topic := range []string{h.Topic, missing} {
		c := h.NewPop(consumer.PopOptions{})
		h.Subscribe(c, consumer.Subscription{Topic: topic})
		err := c.Start(h.Ctx)
		require.ErrorIs(t, err, rocketmq.ErrUnsupported, topic)
		assert.ErrorContains(t, err, why)
		assert.Error(t, c.Health())
	}
}
