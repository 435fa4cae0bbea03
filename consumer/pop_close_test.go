package consumer_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer"
	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/mockbroker"
)

// unharnessedPop starts a consumer whose Close may fail.
func unharnessedPop(h *harness.Harness, opts consumer.PopOptions, handle harness.Handler) *consumer.Pop {
	opts.Group = h.Group
	opts.Start = rocketmq.Earliest()
	opts.OnError = func(error) {}
	c, err := consumer.NewPop(h.Config, opts)
	require.NoError(h.T, err)
	h.Subscribe(c, consumer.Subscription{Handler: handle})
	require.NoError(h.T, c.Start(h.Ctx))
	return c
}

func TestClosingAPopWaitsForItsCallsAndRenewsThem(t *testing.T) {
	inBubble(t, 1, func(t *testing.T, h *harness.Harness) {
		h.Send(3)
		c := h.Pop(consumer.PopOptions{Concurrency: 2}, sleeps(3*time.Minute))
		harness.Sleep(time.Second)
		began := time.Now()
		require.NoError(t, c.Close(h.Ctx))
		assert.Equal(t, 3*time.Minute-time.Second, time.Since(began))

		h.Pop(consumer.PopOptions{}, nil)
		harness.Sleep(5 * time.Minute)
		assert.ElementsMatch(t, []string{"0#1", "1#1", "2#1"}, deliveries(h))
	})
}

func TestTheAnswerToAPopDuringCloseIsReleased(t *testing.T) {
	inBubble(t, 1, func(t *testing.T, h *harness.Harness) {
		h.Send(2)
		h.Mock.Broker(0).Inject(mockbroker.Fault{Op: mockbroker.Pop, Delay: 2 * time.Second, Times: 1})
		c := h.Pop(consumer.PopOptions{}, nil)
		harness.Sleep(time.Second)
		h.Close(c)
		require.Empty(t, deliveries(h))

		h.Pop(consumer.PopOptions{}, nil)
		harness.Sleep(time.Second)
		assert.ElementsMatch(t, []string{"0#1", "1#1"}, deliveries(h))
	})
}

func TestACloseThatRunsOutOfTimeReleasesTheRunningMessages(t *testing.T) {
	inBubble(t, 1, func(t *testing.T, h *harness.Harness) {
		h.Send(2)
		gate := harness.NewGate(t)
		defer gate.Open()
		c := unharnessedPop(h, consumer.PopOptions{}, func(ctx context.Context, m *rocketmq.Received) error {
			if m.Offset == 0 {
				gate.Wait() // it ignores its context
			}
			<-ctx.Done()
			assert.ErrorIs(t, context.Cause(ctx), rocketmq.ErrClosed)
			return ctx.Err()
		})
		h.AwaitCalls(2)
		ctx, cancel := context.WithTimeout(h.Ctx, time.Second)
		defer cancel()
		require.ErrorIs(t, c.Close(ctx), context.DeadlineExceeded)

		h.Pop(consumer.PopOptions{}, nil)
		harness.Sleep(time.Second)
		assert.ElementsMatch(t, []string{"0#1", "1#1", "0#1", "1#1"}, deliveries(h))
	})
}

func TestCloseKeepsTheCountOfAttemptsInPlace(t *testing.T) {
	inBubble(t, 1, func(t *testing.T, h *harness.Harness) {
		h.Send(1)
		c := h.Pop(consumer.PopOptions{Backoff: func(int) time.Duration { return 400 * time.Millisecond }}, harness.FailFirst(2))
		harness.Sleep(600 * time.Millisecond)
		h.Close(c)
		h.Pop(consumer.PopOptions{}, nil)
		harness.Sleep(5 * time.Minute)
		assert.Equal(t, []string{"0#1", "0#2", "0#3"}, deliveries(h))
	})
}

func TestCloseSaysThatHandledMessagesAreNotAcknowledged(t *testing.T) {
	for _, effect := range []mockbroker.Effect{mockbroker.Busy, mockbroker.Hang} {
		t.Run("", func(t *testing.T) {
			inBubble(t, 1, func(t *testing.T, h *harness.Harness) {
				inject(h, mockbroker.Ack, effect)
				h.Send(2)
				c := unharnessedPop(h, consumer.PopOptions{}, nil)
				harness.Sleep(time.Second)
				began := time.Now()
				assert.ErrorContains(t, c.Close(h.Ctx), "2 finished messages may come again")
				assert.Equal(t, 7*time.Second, time.Since(began), "RequestTimeout and a second")
			})
		})
	}
}

func TestAPopTakesNothingAfterUnsubscribe(t *testing.T) {
	inBubble(t, 1, func(t *testing.T, h *harness.Harness) {
		h.Send(1)
		c := h.Pop(consumer.PopOptions{}, func(ctx context.Context, m *rocketmq.Received) error {
			<-ctx.Done()
			assert.ErrorContains(t, context.Cause(ctx), "DrainTimeout")
			return ctx.Err()
		})
		h.AwaitCalls(1)
		harness.Sleep(5 * time.Second) // so that the release does not come right after a renewal, and wait for it
		began := time.Now()
		require.NoError(t, c.Unsubscribe(h.Ctx, h.Topic))
		assert.Equal(t, 30*time.Second, time.Since(began))
		h.Send(1)
		harness.Sleep(time.Second)
		require.Len(t, h.Calls.All(), 1)

		h.Subscribe(c, consumer.Subscription{})
		harness.Sleep(5 * time.Minute)
		assert.ElementsMatch(t, []string{"0#1", "0#1", "1#1"}, deliveries(h))
	})
}

func TestAPopsHandlerMayCloseOrUnsubscribe(t *testing.T) {
	for name, stop := range map[string]func(context.Context, *consumer.Pop, string) error{
		"Close":       func(ctx context.Context, c *consumer.Pop, _ string) error { return c.Close(ctx) },
		"Unsubscribe": func(ctx context.Context, c *consumer.Pop, topic string) error { return c.Unsubscribe(ctx, topic) },
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, 1, func(t *testing.T, h *harness.Harness) {
				h.Send(3)
				c := h.NewPop(consumer.PopOptions{Concurrency: 2})
				var took harness.Log[time.Duration]
				h.Subscribe(c, consumer.Subscription{Handler: func(ctx context.Context, m *rocketmq.Received) error {
					began := time.Now()
					time.Sleep(time.Duration(1+m.Offset) * time.Second)
					if m.Offset == 0 {
						assert.NoError(t, stop(ctx, c, h.Topic))
						took.Add(time.Since(began))
					}
					return nil
				}})
				require.NoError(t, c.Start(h.Ctx))
				harness.Sleep(3 * time.Second)
				assert.Equal(t, []time.Duration{2 * time.Second}, took.All(), "it waits for the other call")
				assert.Len(t, h.Calls.All(), 2)

				h.Close(c)
				h.Pop(consumer.PopOptions{}, nil)
				harness.Sleep(5 * time.Minute)
				assert.ElementsMatch(t, []string{"0#1", "1#1", "2#1"}, deliveries(h))
			})
		})
	}
}

func TestRunOfAPopEndsCleanly(t *testing.T) {
	inBubble(t, 1, func(t *testing.T, h *harness.Harness) {
		h.Send(1)
		c := h.NewPop(consumer.PopOptions{})
		h.Subscribe(c, consumer.Subscription{})
		ctx, cancel := context.WithTimeout(h.Ctx, time.Second)
		defer cancel()
		began := time.Now()
		require.NoError(t, c.Run(ctx))
		assert.Equal(t, time.Second, time.Since(began), "it does not wait for its long poll")
		assert.Equal(t, []string{"0#1"}, deliveries(h))
		assert.Empty(t, h.Mock.Members(h.Group))
	})
}

// A message with a delay level would otherwise be released to the group's retry topic, which this member still reads.
func TestWhatAPopsUnsubscribeReleasesKeepsItsAttempts(t *testing.T) {
	inBubble(t, 1, func(t *testing.T, h *harness.Harness) {
		h.Faults.AllowAny()
		h.Store(&rocketmq.Message{Body: []byte("0"), DelayLevel: 1})
		c := h.PopTo(consumer.PopOptions{MaxAttempts: 3}, consumer.Subscription{Topic: h.NewTopic(1)}, consumer.Subscription{Limiter: pause(time.Hour)})
		harness.Sleep(10 * time.Second)
		require.Equal(t, 1, held(c))
		require.NoError(t, c.Unsubscribe(h.Ctx, h.Topic))
		harness.Sleep(5 * time.Minute)
		h.Subscribe(c, consumer.Subscription{})
		harness.Sleep(5 * time.Minute)
		assert.Equal(t, []string{"0#1"}, deliveries(h), "dead letters %d", len(h.Mock.DeadLetters(h.Group)))
	})
}

func TestAPopsUnsubscribeSaysThatAcksAreMissing(t *testing.T) {
	inBubble(t, 1, func(t *testing.T, h *harness.Harness) {
		h.Faults.AllowAny()
		inject(h, mockbroker.Ack, mockbroker.Busy)
		h.Send(2)
		c := h.Pop(consumer.PopOptions{}, nil)
		harness.Sleep(time.Second)
		assert.ErrorContains(t, c.Unsubscribe(h.Ctx, h.Topic), "2 finished messages may come again")
	})
}
