package consumer_test

import (
	"context"
	"runtime"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer"
	"github.com/rocketmq/rocketmq/internal/test/harness"
)

// sendKeys stores a message for each key in the first queue. An empty key is left out of its message.
func sendKeys(h *harness.Harness, keys ...string) {
	msgs := make([]*rocketmq.Message, len(keys))
	for i, key := range keys {
		msgs[i] = &rocketmq.Message{Target: h.Queues[0], Body: []byte(strconv.Itoa(i))}
		if key != "" {
			msgs[i].Properties = map[string]string{"key": key}
		}
	}
	h.Store(msgs...)
}

func byKeyProperty(m *rocketmq.Received) string { return m.Properties["key"] }

// distinctKeys returns n keys that differ from each other.
func distinctKeys(n int) []string {
	keys := make([]string, n)
	for i := range keys {
		keys[i] = "key " + strconv.Itoa(i)
	}
	return keys
}

// pushByKey starts an orderly consumer of the messages from sendKeys.
func pushByKey(h *harness.Harness, opts consumer.PushOptions, handle harness.Handler) *consumer.Push {
	opts.Orderly = true
	return h.PushTo(opts, consumer.Subscription{OrderKey: byKeyProperty, Handler: handle})
}

func calledOffsets(h *harness.Harness) (offsets []int64) {
	for _, c := range h.Calls.All() {
		offsets = append(offsets, c.Offset)
	}
	return offsets
}

func sleeping(d time.Duration) harness.Handler {
	return func(context.Context, *rocketmq.Received) error {
		time.Sleep(d)
		return nil
	}
}

// blockingOffsetZero waits for the gate on a queue's first message.
func blockingOffsetZero(gate harness.Gate) harness.Handler {
	return func(_ context.Context, m *rocketmq.Received) error {
		if m.Offset == 0 {
			gate.Wait()
		}
		return nil
	}
}

func TestOrderKeyNeedsOrderlyAndMaxAheadIsNotNegative(t *testing.T) {
	h := inParallel(t, 1)
	sub := consumer.Subscription{Topic: h.Topic, Handler: harness.Accept, OrderKey: consumer.ByShardingKey}
	err := h.NewPush(consumer.PushOptions{}).Subscribe(h.Ctx, sub)
	require.ErrorIs(t, err, rocketmq.ErrInvalid)
	require.ErrorContains(t, err, "needs PushOptions.Orderly")

	_, err = consumer.NewPush(h.Config, consumer.PushOptions{Group: h.Group, MaxAhead: -1})
	require.ErrorIs(t, err, rocketmq.ErrInvalid)
	require.ErrorContains(t, err, "MaxAhead is negative")
}

func TestKeysOfOneQueueRunInParallelUpToConcurrency(t *testing.T) {
	inBubble(t, 1, func(t *testing.T, h *harness.Harness) {
		sendKeys(h, slices.Repeat(distinctKeys(600), 2)...)
		pushByKey(h, consumer.PushOptions{Concurrency: 400}, sleeping(time.Second))
		for second := 1; second <= 3; second++ {
			harness.Sleep(900 * time.Millisecond)
			assert.Len(t, h.Calls.All(), 400*second)
			harness.Sleep(100 * time.Millisecond)
		}
	})
}

func TestMessagesWithNoKeyShareOne(t *testing.T) {
	inBubble(t, 1, func(t *testing.T, h *harness.Harness) {
		sendKeys(h, "", "", "a", "")
		pushByKey(h, consumer.PushOptions{}, sleeping(time.Second))
		harness.Sleep(500 * time.Millisecond)
		assert.ElementsMatch(t, []int64{0, 2}, calledOffsets(h))
		harness.Sleep(2 * time.Second)
		assert.Equal(t, []int64{1, 3}, calledOffsets(h)[2:])
	})
}

func TestABlockedOrHotKeyDoesNotStarveTheKeysBehindIt(t *testing.T) {
	t.Parallel()
	for name, onFirstKey := range map[string]harness.Handler{
		"it fails":   harness.FailFirst(1000),
		"it is slow": sleeping(time.Second),
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, 1, func(t *testing.T, h *harness.Harness) {
				sendKeys(h, slices.Concat(slices.Repeat([]string{"first"}, 3000), distinctKeys(100))...)
				var others atomic.Int32
				pushByKey(h, consumer.PushOptions{DrainTimeout: time.Second}, func(ctx context.Context, m *rocketmq.Received) error {
					if byKeyProperty(m) == "first" {
						return onFirstKey(ctx, m)
					}
					others.Add(1)
					return nil
				})
				harness.Sleep(500 * time.Millisecond)
				assert.EqualValues(t, 100, others.Load())
				assert.Zero(t, h.Committed(h.Queues[0]))
			})
		})
	}
}

func TestKeysThatWaitForAWorkerEndTheReadAhead(t *testing.T) {
	inBubble(t, 1, func(t *testing.T, h *harness.Harness) {
		sendKeys(h, slices.Repeat(distinctKeys(100), 20)...)
		gate := harness.NewGate(t)
		c := pushByKey(h, consumer.PushOptions{}, gate.Handle)
		harness.Sleep(time.Second)
		assert.Less(t, statsOfTopic(h, c).Buffered, 700)
	})
}

// statsOfTopic returns the stats of the first queue.
func statsOfTopic(h *harness.Harness, c *consumer.Push) consumer.QueueStats {
	queues := c.Stats().Queues
	i := slices.IndexFunc(queues, func(q consumer.QueueStats) bool { return q.Queue == h.Queues[0] })
	require.GreaterOrEqual(h.T, i, 0, "the consumer does not have the queue")
	return queues[i]
}

func TestMaxAheadBoundsWhatPassesAStuckMessage(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		opts     consumer.PushOptions
		orderKey func(*rocketmq.Received) string
		passing  int
	}{
		"by key, by default":     {consumer.PushOptions{Orderly: true}, byKeyProperty, 10_000},
		"by key":                 {consumer.PushOptions{Orderly: true, MaxAhead: 100}, byKeyProperty, 100},
		"concurrent":             {consumer.PushOptions{MaxAhead: 100}, nil, 100},
		"broadcast":              {consumer.PushOptions{Broadcast: true, MaxAhead: 1}, nil, 1},
		"concurrent, by default": {consumer.PushOptions{}, nil, 10_999},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, 1, func(t *testing.T, h *harness.Harness) {
				messages := min(test.passing+1000, 11_000)
				sendKeys(h, distinctKeys(messages)...)
				gate := harness.NewGate(t)
				c := h.PushTo(test.opts, consumer.Subscription{OrderKey: test.orderKey, Handler: blockingOffsetZero(gate)})
				harness.Sleep(5 * time.Second)
				assert.Equal(t, 1+test.passing, len(h.Calls.All()))
				assert.LessOrEqual(t, statsOfTopic(h, c).Buffered, 512)

				gate.Open()
				harness.Sleep(5 * time.Second)
				assert.EqualValues(t, messages, statsOfTopic(h, c).Committed)
			})
		})
	}
}

func TestMaxAheadCountsMessagesAndNotOffsets(t *testing.T) {
	inBubble(t, 1, func(t *testing.T, h *harness.Harness) {
		for i := range 100 {
			h.Store(&rocketmq.Message{Tag: strconv.Itoa(i % 10), Body: []byte("body")})
		}
		sub := consumer.Subscription{Filter: rocketmq.Tags("0"), Handler: blockingOffsetZero(harness.NewGate(t))}
		c := h.PushTo(consumer.PushOptions{MaxAhead: 5}, sub)
		harness.Sleep(time.Second)
		c.Pause() // what it drops and fetches again must not count twice
		c.Resume()
		harness.Sleep(time.Second)
		assert.ElementsMatch(t, []int64{0, 10, 20, 30, 40, 50}, calledOffsets(h))
	})
}

func TestOneKeyIsNotFetchedPastMaxAhead(t *testing.T) {
	inBubble(t, 1, func(t *testing.T, h *harness.Harness) {
		sendKeys(h, slices.Repeat([]string{"only"}, 2000)...)
		c := pushByKey(h, consumer.PushOptions{MaxAhead: 500}, harness.NewGate(t).Handle)
		harness.Sleep(time.Second)
		assert.InDelta(t, 650, statsOfTopic(h, c).Buffered, 150) // the pulls under way may add 256
	})
}

func TestADrainCatchesUpWithTheHighestFinishedMessageAndStartsNoneAbove(t *testing.T) {
	inBubble(t, 1, func(t *testing.T, h *harness.Harness) {
		sendKeys(h, "slow", "slow", "slow", "quick", "slow", "slow")
		c := pushByKey(h, consumer.PushOptions{}, func(_ context.Context, m *rocketmq.Received) error {
			if byKeyProperty(m) == "slow" {
				time.Sleep(9 * time.Second) // together they take more than half of DrainTimeout
			}
			return nil
		})
		harness.Sleep(time.Second)
		h.Close(c)
		assert.ElementsMatch(t, []int64{0, 1, 2, 3}, calledOffsets(h))
		assert.EqualValues(t, 4, h.Committed(h.Queues[0]))
	})
}

func TestADrainGivesUpOnABlockedKey(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		delay time.Duration
		takes time.Duration
	}{
		"it fails each second":   {takes: 15 * time.Second},
		"its retry is due later": {delay: time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, 1, func(t *testing.T, h *harness.Harness) {
				sendKeys(h, "a", "blocked", "a", "blocked", "b")
				c := pushByKey(h, consumer.PushOptions{}, func(_ context.Context, m *rocketmq.Received) error {
					if byKeyProperty(m) == "blocked" {
						return &consumer.Failure{Err: harness.ErrRefused, Delay: test.delay}
					}
					return nil
				})
				harness.Sleep(100 * time.Millisecond)
				began := time.Now()
				require.NoError(t, c.Close(h.Ctx))
				assert.InDelta(t, test.takes, time.Since(began), float64(time.Second))
				assert.NotContains(t, calledOffsets(h), int64(3))
				assert.EqualValues(t, 1, h.Committed(h.Queues[0]))
			})
		})
	}
}

func TestAFailingOrderKeyFailsOnlyItsMessage(t *testing.T) {
	t.Parallel()
	for name, fail := range map[string]func(){"panic": func() { panic("no key") }, "Goexit": runtime.Goexit} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, 1, func(t *testing.T, h *harness.Harness) {
				h.Faults.Allow("handle")
				sendKeys(h, "", "always", "", "once", "always", "")
				orderKey := func(m *rocketmq.Received) string {
					key := byKeyProperty(m)
					if key == "always" || key == "once" && m.Attempt == 1 {
						fail()
					}
					return ""
				}
				c := h.PushTo(consumer.PushOptions{Orderly: true, MaxAttempts: 3}, consumer.Subscription{OrderKey: orderKey})
				harness.Sleep(500 * time.Millisecond)
				assert.Equal(t, []int64{0, 2, 5}, calledOffsets(h))

				h.AwaitCommitted(h.Queues[0], 6)
				assert.Equal(t, []int64{0, 2, 5, 3}, calledOffsets(h))
				assert.Equal(t, 2, h.Calls.All()[3].Attempt)
				assert.Len(t, h.AwaitDeadLetters(2), 2)
				assert.EqualValues(t, 3+1+3, c.Stats().Failed)
				faults := h.Faults.Of("handle")
				require.Len(t, faults, 3+1+3)
				assert.ErrorContains(t, faults[0], "OrderKey")
				assert.EqualValues(t, 1, faults[0].Message.Offset)
			})
		})
	}
}

func TestANewSubscriptionsKeysWaitForTheMessagesOfTheOldOne(t *testing.T) {
	t.Parallel()
	byBody := func(m *rocketmq.Received) string { return string(m.Body) }
	for name, test := range map[string]struct {
		before, after func(*rocketmq.Received) string
		atOnce        int
	}{
		"a first OrderKey": {nil, byBody, 3},
		"another OrderKey": {byKeyProperty, byBody, 3},
		"no more OrderKey": {byKeyProperty, nil, 1},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, 1, func(t *testing.T, h *harness.Harness) {
				sendKeys(h, "a", "a", "a", "a")
				c := h.PushTo(consumer.PushOptions{Orderly: true}, consumer.Subscription{OrderKey: test.before, Handler: sleeping(10 * time.Second)})
				harness.Sleep(time.Second)
				h.Subscribe(c, consumer.Subscription{OrderKey: test.after, Handler: sleeping(10 * time.Second)})
				harness.Sleep(8 * time.Second)
				assert.Len(t, h.Calls.All(), 1)
				harness.Sleep(2 * time.Second)
				assert.Len(t, h.Calls.All(), 1+test.atOnce)
				harness.Sleep(time.Minute)
			})
		})
	}
}

func TestAKeysCallThatOutlivesAResetStillHoldsItsKey(t *testing.T) {
	inBubble(t, 1, func(t *testing.T, h *harness.Harness) {
		sendKeys(h, "a", "b", "a")
		gate := harness.NewGate(t)
		pushByKey(h, consumer.PushOptions{}, blockingOffsetZero(gate))
		harness.Sleep(time.Second)
		_, err := h.Admin().SetOffsets(h.Ctx, h.Group, map[rocketmq.Queue]int64{h.Queues[0]: 1})
		require.NoError(t, err)
		harness.Sleep(20 * time.Second)
		assert.ElementsMatch(t, []int64{0, 1, 1}, calledOffsets(h))

		gate.Open()
		h.AwaitCommitted(h.Queues[0], 3)
	})
}
