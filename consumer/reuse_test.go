package consumer_test

import (
	"bytes"
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer"
	"github.com/rocketmq/rocketmq/internal/backoff"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/mockbroker"
)

// storeAlike stores messages whose bodies all have one size, so that each pull fits in the memory of an earlier one.
func storeAlike(h *harness.Harness, first, count int) {
	msgs := make([]*rocketmq.Message, count)
	for i := range msgs {
		msgs[i] = &rocketmq.Message{Body: alikeBody(first + i), Keys: []string{fmt.Sprint("key-", first+i)}}
	}
	h.Store(msgs...)
}

func alikeBody(n int) []byte { return bytes.Repeat(fmt.Appendf(nil, "%05d", n), 20) }

// drainMore has many pulls go through the consumer after the first, which has 32 messages.
func drainMore(h *harness.Harness) {
	storeAlike(h, 32, 1000)
	harness.Sleep(time.Second)
}

func assertIsFirstMessage(t *testing.T, m *rocketmq.Received) {
	t.Helper()
	assert.Equal(t, string(alikeBody(0)), string(m.Body))
	assert.Equal(t, []string{"key-0"}, m.Keys)
}

func isFirstDelivery(h *harness.Harness, m *rocketmq.Received) bool {
	return m.Queue.Topic == h.Topic && m.Offset == 0 && m.Attempt == 1
}

func TestAMessageIsTheHandlersToKeepByDefault(t *testing.T) {
	inBubble(t, 1, func(t *testing.T, h *harness.Harness) {
		storeAlike(h, 0, 32)
		var kept harness.Log[*rocketmq.Received]
		h.Push(consumer.PushOptions{Concurrency: 1}, func(_ context.Context, m *rocketmq.Received) error {
			kept.Add(m)
			return nil
		})
		drainMore(h)
		assertIsFirstMessage(t, kept.All()[0])
	})
}

func TestLaterMessagesUseTheMemoryOfEarlierOnes(t *testing.T) {
	inBubble(t, 1, func(t *testing.T, h *harness.Harness) {
		const count = 6400
		storeAlike(h, 0, count)
		records := map[*rocketmq.Received]bool{}
		bodies := map[*byte]bool{}
		h.Push(consumer.PushOptions{ReuseMessages: true, Concurrency: 1}, func(_ context.Context, m *rocketmq.Received) error {
			records[m] = true
			bodies[&m.Body[0]] = true
			return nil
		})
		h.AwaitCaughtUp()
		synctest.Wait()
		// Under the race detector, a sync.Pool drops a quarter of what it gets.
		assert.Less(t, len(records), count*3/4)
		assert.Less(t, len(bodies), count*3/4)
	})
}

func TestAMessageIsNotReusedWhileItsHandlerRuns(t *testing.T) {
	for name, happen := range map[string]func(*harness.Harness, *consumer.Push){
		"it is only slow": func(*harness.Harness, *consumer.Push) {},
		"it has timed out, and its retry has succeeded": func(h *harness.Harness, _ *consumer.Push) {
			harness.Sleep(5 * time.Minute)
			h.AwaitCaughtUp()
		},
		"the queue was reset": func(h *harness.Harness, _ *consumer.Push) {
			_, err := h.Admin().Reset(h.Ctx, h.Group, h.Topic, rocketmq.Latest())
			require.NoError(h.T, err)
			harness.Sleep(20 * time.Second)
		},
		"the queue was paused": func(_ *harness.Harness, c *consumer.Push) {
			c.Pause()
			harness.Sleep(time.Second)
			c.Resume()
		},
		"it was sent back at a hand-over": func(h *harness.Harness, _ *consumer.Push) {
			other := h.Push(lastMemberTakesAll("b"), nil)
			harness.Sleep(10 * time.Second)
			require.NotEmpty(h.T, sentBack(h))
			h.Close(other)
		},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, 1, func(t *testing.T, h *harness.Harness) {
				h.Faults.Allow("handle")
				storeAlike(h, 0, 32)
				gate := harness.NewGate(t)
				var held harness.Log[*rocketmq.Received]
				opts := lastMemberTakesAll("a")
				opts.ReuseMessages = true
				opts.HandlerTimeout = time.Minute
				c := h.Push(opts, func(_ context.Context, m *rocketmq.Received) error {
					if isFirstDelivery(h, m) {
						held.Add(m)
						gate.Wait()
					}
					return nil
				})
				harness.Sleep(time.Second)
				happen(h, c)
				drainMore(h)
				assertIsFirstMessage(t, held.All()[0])
				gate.Open()
			})
		})
	}
}

func TestAMessageIsNotReusedWhileItIsSentBack(t *testing.T) {
	inBubble(t, 1, func(t *testing.T, h *harness.Harness) {
		h.Faults.AllowAny()
		storeAlike(h, 0, 32)
		refusals := []*mockbroker.Injection{
			inject(h, mockbroker.SendBack, mockbroker.Fail),
			h.Mock.Broker(0).Inject(mockbroker.Fault{Op: mockbroker.Send, Topic: protocol.RetryTopic(h.Group), Effect: mockbroker.Fail}),
		}
		var retried harness.Log[string]
		h.Push(consumer.PushOptions{ReuseMessages: true}, func(_ context.Context, m *rocketmq.Received) error {
			if isFirstDelivery(h, m) {
				return harness.ErrRefused
			}
			if m.Attempt > 1 {
				retried.Add(string(m.Body))
			}
			return nil
		})
		drainMore(h)
		for _, refusal := range refusals {
			refusal.Clear()
		}
		harness.Sleep(time.Minute)
		assert.Equal(t, []string{string(alikeBody(0))}, retried.All())
	})
}

func TestAMessageInAnErrorIsNotReused(t *testing.T) {
	inBubble(t, 1, func(t *testing.T, h *harness.Harness) {
		h.Faults.Allow("handle")
		storeAlike(h, 0, 32)
		opts := consumer.PushOptions{ReuseMessages: true, Broadcast: true, Instance: h.Group}
		h.Push(opts, func(_ context.Context, m *rocketmq.Received) error {
			if isFirstDelivery(h, m) {
				return harness.ErrRefused // and so it is skipped
			}
			return nil
		})
		drainMore(h)
		assertIsFirstMessage(t, h.Faults.Await("handle").Message)
	})
}

// oncePerSecond is a consumer.Limiter.
type oncePerSecond struct{}

func (oncePerSecond) Wait(ctx context.Context) error { return backoff.Sleep(ctx, time.Second) }

func TestAPauseInTheMiddleOfAReusedPullLosesNothing(t *testing.T) {
	inBubble(t, 1, func(t *testing.T, h *harness.Harness) {
		storeAlike(h, 0, 40)
		c := h.PushTo(consumer.PushOptions{ReuseMessages: true}, consumer.Subscription{Limiter: oncePerSecond{}})
		harness.Sleep(5500 * time.Millisecond)
		c.Pause() // between two calls, so that all that is left of the pull has finished
		c.Resume()
		harness.Sleep(time.Minute)
		assert.Len(t, h.Calls.All(), 40)
		assert.EqualValues(t, 40, h.Committed(h.Queues[0]))
	})
}
