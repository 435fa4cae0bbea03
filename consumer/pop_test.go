package consumer_test

import (
	"context"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/internal/test/suite/operating"
	"github.com/rocketmq/rocketmq/mockbroker"
)

// deliveries describes the calls so far as "body#attempt".
func deliveries(h *harness.Harness) (calls []string) {
	for _, c := range h.Calls.All() {
		calls = append(calls, string(c.Body)+"#"+strconv.Itoa(c.Attempt))
	}
	return calls
}

// sleeps returns a handler that takes that long, whatever becomes of its context.
func sleeps(d time.Duration) harness.Handler {
	return func(context.Context, *rocketmq.Received) error {
		time.Sleep(d)
		return nil
	}
}

// held counts the messages that a consumer has, with a handler or not.
func held(c *consumer.Pop) (messages int) {
	for _, q := range c.Stats().Queues {
		messages += q.Buffered + q.InFlight
	}
	return messages
}

func TestPopRefusesWhatItCannotDo(t *testing.T) {
	t.Parallel()
	cfg := rocketmq.Config{NameServers: []string{"127.0.0.1:1"}}
	for cause, opts := range map[string]consumer.PopOptions{
		"Group is empty":          {},
		"InvisibleTime is -1s":    {Group: "g", InvisibleTime: -time.Second},
		"InvisibleTime is 30ns":   {Group: "g", InvisibleTime: 30},
		"InvisibleTime is 72h":    {Group: "g", InvisibleTime: 72 * time.Hour},
		"Concurrency is negative": {Group: "g", Concurrency: -1},
	} {
		_, err := consumer.NewPop(cfg, opts)
		require.ErrorIs(t, err, rocketmq.ErrInvalid, cause)
		assert.ErrorContains(t, err, cause)
	}

	c, err := consumer.NewPop(cfg, consumer.PopOptions{Group: "g"})
	require.NoError(t, err)
	for cause, s := range map[string]consumer.Subscription{
		"POP keeps no order":      {Topic: "t", Handler: harness.Accept, OrderKey: consumer.ByShardingKey},
		"is a retry topic":        {Topic: "%RETRY%other", Handler: harness.Accept},
		"either Handler or Batch": {Topic: "t"},
	} {
		err := c.Subscribe(t.Context(), s)
		require.ErrorIs(t, err, rocketmq.ErrInvalid, cause)
		assert.ErrorContains(t, err, cause)
	}
	require.NoError(t, c.Close(t.Context()))
	assert.ErrorIs(t, c.Start(t.Context()), rocketmq.ErrClosed)
	assert.ErrorIs(t, c.Health(), rocketmq.ErrClosed)
}

func TestPopRetriesByDefaultAsJavaDoesAndThenKeepsTheMessage(t *testing.T) {
	inBubble(t, 1, func(t *testing.T, h *harness.Harness) {
		h.Send(1)
		c := h.Pop(consumer.PopOptions{}, harness.FailFirst(100))
		harness.Sleep(5 * time.Hour)

		calls := h.Calls.All()
		require.Len(t, calls, 17)
		for i, want := range map[int]time.Duration{1: 10 * time.Second, 2: 30 * time.Second, 3: time.Minute, 16: 2 * time.Hour} {
			assert.Equal(t, i+1, calls[i].Attempt)
			assert.InDelta(t, want, calls[i].Began.Sub(calls[i-1].Began), float64(time.Second), "before attempt %d", i+1)
		}
		letters := h.Mock.DeadLetters(h.Group)
		require.Len(t, letters, 1)
		assert.Equal(t, harness.ErrRefused.Error(), letters[0].DeadLetterReason())
		stats := c.Stats()
		assert.EqualValues(t, 17, stats.Failed)
		assert.EqualValues(t, 1, stats.DeadLettered)
	})
}

func TestPopGivesAnotherGroupsDeadLetterAllItsAttempts(t *testing.T) {
	inBubble(t, 1, func(t *testing.T, h *harness.Harness) {
		h.Send(1)
		h.Close(awaitDeadLetterOf(h, h.Pop(consumer.PopOptions{MaxAttempts: 3}, harness.FailFirst(3))))
		letters := consumer.Subscription{Topic: protocol.DeadLetterTopic(h.Group), Handler: harness.FailFirst(100)}
		h.Group = "readers"
		h.Calls = new(harness.Log[harness.Call])
		awaitDeadLetterOf(h, h.PopTo(consumer.PopOptions{MaxAttempts: 3}, letters))
		assert.Equal(t, []string{"0#4", "0#2", "0#3"}, deliveries(h))
	})
}

func awaitDeadLetterOf(h *harness.Harness, c *consumer.Pop) *consumer.Pop {
	h.Await("a dead letter", func() bool { return c.Stats().DeadLettered == 1 })
	return c
}

func TestPopAcknowledgesInBatchesAndAtOnce(t *testing.T) {
	inBubble(t, 4, func(t *testing.T, h *harness.Harness) {
		const messages, roundTrip = 2000, 10 * time.Millisecond
		h.Send(messages)
		acks := h.Mock.Broker(0).Inject(mockbroker.Fault{Op: mockbroker.Ack, Delay: roundTrip})
		c := h.Pop(consumer.PopOptions{}, nil)
		harness.Sleep(time.Second)
		require.Len(t, h.Calls.All(), messages)
		assert.Less(t, acks.Hits(), messages/50)

		before := acks.Hits()
		h.Send(1)
		harness.Sleep(roundTrip / 2)
		assert.Equal(t, before+1, acks.Hits(), "a lone message waits for no timer")
		harness.Sleep(roundTrip)
		assert.Zero(t, held(c))
		harness.Sleep(2 * time.Minute)
		assert.Len(t, h.Calls.All(), messages+1)
	})
}

func TestAnIdlePopMakesFewRequests(t *testing.T) {
	inBubble(t, 8, func(t *testing.T, h *harness.Harness) {
		tap := h.NewTap()
		h.Pop(consumer.PopOptions{}, nil)
		tap.Take()
		harness.Sleep(time.Minute)
		work := tap.Take()
		assert.InDelta(t, 18, work[protocol.ReqNotification].Requests, 7)
		assert.InDelta(t, 18, work[protocol.ReqPop].Requests, 7)

		sentAt := time.Now()
		h.Store(harness.Text("", "now"))
		assert.Less(t, h.AwaitCalls(1)[0].Began.Sub(sentAt), time.Millisecond)
	})
}

func TestPopRenewsUntilHandlerTimeout(t *testing.T) {
	inBubble(t, 1, func(t *testing.T, h *harness.Harness) {
		h.Faults.Allow("handle")
		h.Send(1)
		gate := harness.NewGate(t)
		defer gate.Open()
		hung := h.Pop(consumer.PopOptions{Concurrency: 1}, gate.Handle)
		h.AwaitCalls(1)
		h.Pop(consumer.PopOptions{}, nil)
		harness.Sleep(15*time.Minute + 20*time.Second)

		calls := h.Calls.All()
		require.Equal(t, []string{"0#1", "0#2"}, deliveries(h))
		assert.InDelta(t, 15*time.Minute+10*time.Second, calls[1].Began.Sub(calls[0].Began), float64(time.Second))
		assert.ErrorIs(t, h.Faults.Await("handle"), context.DeadlineExceeded)

		// The call still has the member's one worker.
		pops := h.Send(50)
		harness.Sleep(time.Second)
		assert.Zero(t, held(hung))
		assert.Len(t, h.Calls.All(), 2+len(pops))
	})
}

func TestPopStatsShowWhatItHoldsAndWhatIsLeft(t *testing.T) {
	inBubble(t, 2, func(t *testing.T, h *harness.Harness) {
		h.Send(10)
		gate := harness.NewGate(t)
		defer gate.Open()
		c := h.Pop(consumer.PopOptions{Concurrency: 3}, gate.Handle)
		harness.Sleep(time.Second)

		stats := c.Stats().Queues
		require.Len(t, stats, 2)
		assert.Equal(t, rocketmq.Queue{Topic: h.Topic, Broker: "broker-a", ID: -1}, stats[0].Queue)
		assert.EqualValues(t, 7, stats[0].End-stats[0].Committed)
		assert.Equal(t, 3, stats[0].InFlight)
		assert.Equal(t, 1, stats[0].Attempt)
		assert.False(t, stats[0].OldestPending.IsZero())
		assert.False(t, stats[0].LastFetch.IsZero())
		assert.Equal(t, protocol.RetryTopic(h.Group), stats[1].Queue.Topic)
		require.NoError(t, c.Ping(h.Ctx))

		h.Send(5)
		harness.Sleep(10 * time.Second)
		assert.EqualValues(t, 12, c.Stats().Queues[0].End, "while every worker is busy")
		assert.Equal(t, 3, held(c))
	})
}

func TestPopRunsInterceptorsAndTheTrace(t *testing.T) {
	inBubble(t, 1, func(t *testing.T, h *harness.Harness) {
		h.Config.TraceTopic = h.NewTopic(1)
		var lines harness.Lines
		h.Config.Logger = lines.Logger(0)
		var seen harness.Log[string]
		intercept := func(ctx context.Context, d *consumer.Delivery, next func(context.Context) error) error {
			seen.Add(d.Group + " " + d.Messages[0].Topic)
			return next(ctx)
		}
		sent := h.Store(harness.Text("", "traced"))[0]
		h.Pop(consumer.PopOptions{Interceptors: []consumer.Interceptor{intercept}}, harness.FailFirst(1))

		var kinds []string
		for _, fields := range operating.TraceOf(h, sent.ID, 4) {
			kinds = append(kinds, fields[0])
		}
		assert.ElementsMatch(t, []string{"SubBefore", "SubAfter", "SubBefore", "SubAfter"}, kinds)
		assert.Equal(t, slices.Repeat([]string{h.Group + " " + h.Topic}, 2), seen.All())
		assert.Len(t, lines.With("the handler failed"), 1)
	})
}

func TestPopReadsATopicThatAppearsLater(t *testing.T) {
	inBubble(t, 1, func(t *testing.T, h *harness.Harness) {
		h.Faults.AllowAny()
		h.Start = rocketmq.Latest()
		h.Topic = "later"
		c := h.Pop(consumer.PopOptions{}, nil)
		require.ErrorIs(t, c.Health(), rocketmq.ErrTopicNotFound)
		h.SetQueues(h.Topic, 2)
		h.AwaitBodies(h.Send(4, h.QueuesOf(h.Topic)...))
		assert.NoError(t, c.Health())
	})
}
