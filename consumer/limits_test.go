package consumer_test

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer"
	"github.com/rocketmq/rocketmq/internal/test/harness"
)

type limiterFunc func(context.Context) error

func (f limiterFunc) Wait(ctx context.Context) error { return f(ctx) }

// A pacer is a Limiter that lets one message through in each interval, and saves nothing up.
type pacer struct {
	interval time.Duration
	permits  atomic.Int64
	next     time.Time
}

func perSecond(n int) *pacer { return &pacer{interval: time.Second / time.Duration(n)} }

func (p *pacer) Wait(ctx context.Context) error {
	select {
	case <-time.After(time.Until(p.next)):
	case <-ctx.Done():
		return ctx.Err()
	}
	p.next = time.Now().Add(p.interval)
	p.permits.Add(1)
	return nil
}

// A closedLimiter lets nothing through.
type closedLimiter struct{ waiting atomic.Int64 }

func (l *closedLimiter) Wait(ctx context.Context) error {
	l.waiting.Add(1)
	defer l.waiting.Add(-1)
	<-ctx.Done()
	return ctx.Err()
}

func TestANegativeConcurrencyOfATopicIsInvalid(t *testing.T) {
	h := inParallel(t, 1)
	err := h.NewPush(consumer.PushOptions{}).Subscribe(h.Ctx, consumer.Subscription{Topic: h.Topic, Handler: harness.Accept, Concurrency: -1})
	assert.ErrorIs(t, err, rocketmq.ErrInvalid)
	assert.ErrorContains(t, err, "Concurrency")
}

func TestATopicsConcurrencyLeavesTheOtherWorkersToOtherTopics(t *testing.T) {
	inBubble(t, 4, func(t *testing.T, h *harness.Harness) {
		limited, other := &occupancy{callTime: time.Second}, &occupancy{callTime: time.Second}
		h.Send(100)
		h.PushTo(consumer.PushOptions{},
			consumer.Subscription{Handler: limited.handle, Concurrency: 3},
			consumer.Subscription{Topic: topicWithBacklog(h, 4, 200), Handler: other.handle, Concurrency: 100})
		harness.Sleep(5 * time.Second)
		assert.EqualValues(t, 3, limited.running.Load())
		assert.EqualValues(t, 17, other.running.Load())
		h.AwaitCaughtUp()
		assert.EqualValues(t, 3, slices.Max(limited.runningAtCall.All()))
	})
}

func TestTheCallsOfAReplacedHandlerCountAgainstTheNewConcurrency(t *testing.T) {
	inBubble(t, 1, func(t *testing.T, h *harness.Harness) {
		calls := &occupancy{callTime: 10 * time.Second}
		h.Send(20)
		c := h.PushTo(consumer.PushOptions{}, consumer.Subscription{Handler: calls.handle, Concurrency: 3})
		for _, step := range []struct{ limit, running int }{{2, 3}, {5, 5}} {
			harness.Sleep(time.Second)
			h.Subscribe(c, consumer.Subscription{Handler: calls.handle, Concurrency: step.limit})
			harness.Sleep(time.Second)
			assert.EqualValues(t, step.running, calls.running.Load())
		}
	})
}

func TestRetriesCountAgainstTheLimitsOfTheirFirstTopic(t *testing.T) {
	inBubble(t, 2, func(t *testing.T, h *harness.Harness) {
		limiter, calls := perSecond(50), &occupancy{callTime: time.Second}
		h.Send(30)
		c := h.PushTo(consumer.PushOptions{},
			consumer.Subscription{Topic: topicWithBacklog(h, 1, 30), Handler: harness.FailFirst(1)},
			consumer.Subscription{Concurrency: 2, Limiter: limiter, Handler: func(ctx context.Context, m *rocketmq.Received) error {
				_ = calls.handle(ctx, m)
				return harness.FailFirst(1)(ctx, m)
			}})
		harness.Sleep(time.Minute)
		assert.EqualValues(t, 60, c.Stats().Handled)
		assert.EqualValues(t, 60, limiter.permits.Load())
		assert.EqualValues(t, 2, slices.Max(calls.runningAtCall.All()))
	})
}

func TestALimitedTopicKeepsItsRateAndDoesNotSlowAnother(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		workers      int
		callTime     time.Duration
		callsAtLeast int64 // in 5 s
	}{
		"quick calls have every worker":   {2, 10 * time.Millisecond, 1000},
		"slow calls have all but the one": {20, time.Second, 95},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, 4, func(t *testing.T, h *harness.Harness) {
				var limited, other atomic.Int64
				h.Send(400)
				h.PushTo(consumer.PushOptions{Concurrency: tc.workers},
					consumer.Subscription{Handler: taking(0, &limited), Limiter: perSecond(50)},
					consumer.Subscription{Topic: topicWithBacklog(h, 4, 1500), Handler: taking(tc.callTime, &other)})
				harness.Sleep(2*time.Second + 5*time.Millisecond)
				limited.Store(0)
				other.Store(0)
				harness.Sleep(5 * time.Second)
				assert.InDelta(t, 250, limited.Load(), 1, "one message may wait for a worker across either end of the 5 s")
				assert.GreaterOrEqual(t, other.Load(), tc.callsAtLeast)
			})
		})
	}
}

func TestALimitedTopicsReadAheadLeavesMemoryForAnotherTopic(t *testing.T) {
	inBubble(t, 4, func(t *testing.T, h *harness.Harness) {
		const budget = 256 * kib
		limited := h.NewTopic(32)
		storeLarge(h, 16*kib, slices.Repeat(h.QueuesOf(limited), 5)...)
		var slow, quick atomic.Int64
		c := h.PushTo(consumer.PushOptions{MaxBufferedBytes: budget},
			consumer.Subscription{Topic: limited, Handler: taking(0, &slow), Limiter: perSecond(50)},
			consumer.Subscription{Handler: taking(0, &quick)})
		harness.Sleep(time.Second)
		require.Greater(t, c.BufferedBytes(), budget*3/4, "the limited topic holds all that it may")

		storeLarge(h, 16*kib, slices.Repeat(h.Queues, 50)...)
		harness.Sleep(100 * time.Millisecond)
		assert.EqualValues(t, 200, quick.Load())
		assert.Less(t, slow.Load(), int64(100))
	})
}

func TestATopicThatWaitsForItsLimiterHoldsNoWorker(t *testing.T) {
	inBubble(t, 4, func(t *testing.T, h *harness.Harness) {
		limiter, other := new(closedLimiter), &occupancy{callTime: time.Second}
		h.Send(100)
		c := h.PushTo(consumer.PushOptions{}, consumer.Subscription{Limiter: limiter})
		harness.Sleep(time.Millisecond)
		h.Subscribe(c, consumer.Subscription{Topic: topicWithBacklog(h, 1, 100), Handler: other.handle})
		harness.Sleep(500 * time.Millisecond)
		assert.EqualValues(t, 1, limiter.waiting.Load())
		assert.EqualValues(t, 20, other.running.Load())
	})
}

func TestALimiterIsWaitedOnOnceForEachMessageOfABatch(t *testing.T) {
	inBubble(t, 1, func(t *testing.T, h *harness.Harness) {
		limiter := perSecond(10)
		var sizes, permits harness.Log[int]
		h.Send(25)
		h.PushTo(consumer.PushOptions{BatchSize: 10, Orderly: true}, consumer.Subscription{
			Limiter: limiter,
			BatchHandler: func(_ context.Context, msgs []*rocketmq.Received) error {
				sizes.Add(len(msgs))
				permits.Add(int(limiter.permits.Load()))
				return nil
			},
		})
		harness.Sleep(time.Minute)
		assert.Equal(t, []int{10, 10, 5}, sizes.All())
		assert.Equal(t, []int{10, 20, 25}, permits.All())
	})
}

func TestALimitedOrderlyTopicKeepsItsOrderAndWaitsForEachAttempt(t *testing.T) {
	inBubble(t, 1, func(t *testing.T, h *harness.Harness) {
		limiter := perSecond(50)
		h.Send(3)
		h.PushTo(consumer.PushOptions{Orderly: true}, consumer.Subscription{Limiter: limiter, Handler: harness.FailFirst(1)})
		h.AwaitCaughtUp()
		assert.Equal(t, []string{"0", "0", "1", "1", "2", "2"}, harness.Bodies(h.Calls.All()))
		assert.EqualValues(t, 6, limiter.permits.Load())
	})
}

func TestAnIdleOrPausedTopicSavesNoPermit(t *testing.T) {
	inBubble(t, 1, func(t *testing.T, h *harness.Harness) {
		limiter := perSecond(1)
		c := h.PushTo(consumer.PushOptions{}, consumer.Subscription{Limiter: limiter})
		harness.Sleep(time.Minute)
		assert.Zero(t, limiter.permits.Load())

		h.Send(5)
		harness.Sleep(500 * time.Millisecond)
		c.Pause() // while the second message's permit is on its way
		harness.Sleep(time.Minute)
		assert.EqualValues(t, 2, limiter.permits.Load())
		c.Resume()
		harness.Sleep(500 * time.Millisecond)
		assert.Len(t, h.Calls.All(), 2)
	})
}

func TestALimiterThatFailsIsReportedOnceAndAskedAgainSlowly(t *testing.T) {
	t.Parallel()
	for report, fail := range map[string]func() error{
		"out of order":     func() error { return errors.New("out of order") },
		"context canceled": func() error { return context.Canceled },
		"panic in Limiter": func() error { panic("a bug") },
		"Goexit":           func() error { runtime.Goexit(); return nil },
	} {
		t.Run(report, func(t *testing.T) {
			inBubble(t, 1, func(t *testing.T, h *harness.Harness) {
				h.Faults.Allow("limit")
				var waits atomic.Int64
				repairedAt := time.Now().Add(time.Minute)
				bodies := h.Send(3)
				c := h.PushTo(consumer.PushOptions{Concurrency: 1}, consumer.Subscription{Limiter: limiterFunc(func(context.Context) error {
					waits.Add(1)
					if time.Now().Before(repairedAt) {
						return fail()
					}
					return nil
				})})
				harness.Sleep(59 * time.Second)
				assert.Empty(t, h.Calls.All())
				assert.Less(t, waits.Load(), int64(50))
				require.Len(t, h.Faults.All(), 1)
				assert.ErrorContains(t, h.Faults.Await("limit"), report)
				assert.Equal(t, h.Topic, h.Faults.Await("limit").Queue.Topic)

				harness.Sleep(3 * time.Second)
				assert.Equal(t, bodies, harness.Bodies(h.Calls.All()))
				assert.Zero(t, c.Stats().Failed)
			})
		})
	}
}

func TestTheWaitForALimiterEndsWithItsSubscription(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		end     func(*harness.Harness, *consumer.Push)
		handled int
	}{
		"Close":       {func(h *harness.Harness, c *consumer.Push) { h.Close(c) }, 0},
		"Unsubscribe": {func(h *harness.Harness, c *consumer.Push) { require.NoError(h.T, c.Unsubscribe(h.Ctx, h.Topic)) }, 0},
		"Subscribe":   {func(h *harness.Harness, c *consumer.Push) { h.Subscribe(c, consumer.Subscription{}) }, 3},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, 1, func(t *testing.T, h *harness.Harness) {
				limiter := new(closedLimiter)
				h.Send(3)
				c := h.PushTo(consumer.PushOptions{}, consumer.Subscription{Limiter: limiter})
				harness.Sleep(time.Minute)
				require.EqualValues(t, 1, limiter.waiting.Load())

				began := time.Now()
				tc.end(h, c)
				assert.Less(t, time.Since(began), 100*time.Millisecond)
				harness.Sleep(2 * time.Second)
				assert.Zero(t, limiter.waiting.Load())
				assert.Len(t, h.Calls.All(), tc.handled)
				assert.EqualValues(t, tc.handled, h.Committed(h.Queues[0]))
			})
		})
	}
}

func TestARetryQueueGoesOnWhenTheTopicWhoseLimiterItWaitsForIsRemoved(t *testing.T) {
	inBubble(t, 1, func(t *testing.T, h *harness.Harness) {
		h.Faults.Allow("dispatch")
		other := h.NewTopic(1)
		h.Send(1)
		c := h.PushTo(consumer.PushOptions{},
			consumer.Subscription{Handler: harness.FailFirst(1)},
			consumer.Subscription{Topic: other, Handler: harness.FailFirst(1)})
		harness.Sleep(time.Second)
		limiter := new(closedLimiter)
		h.Subscribe(c, consumer.Subscription{Limiter: limiter})
		h.Send(1, h.QueuesOf(other)...)
		harness.Sleep(time.Minute)
		require.EqualValues(t, 1, limiter.waiting.Load())

		require.NoError(t, c.Unsubscribe(h.Ctx, h.Topic))
		harness.Sleep(time.Second)
		assert.EqualValues(t, 1, c.Stats().Handled)
	})
}
