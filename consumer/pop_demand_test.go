package consumer_test

import (
	"bytes"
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
	"github.com/rocketmq/rocketmq/mockbroker"
	"github.com/rocketmq/rocketmq/producer"
)

func TestASlowPopTakesOnlyWhatItCanStart(t *testing.T) {
	inBubbleOn(t, mockbroker.Options{Brokers: 3}, 2, func(t *testing.T, h *harness.Harness) {
		h.Send(300)
		slow := h.Pop(consumer.PopOptions{Concurrency: 4}, sleeps(10*time.Second))
		quick := h.Pop(consumer.PopOptions{Concurrency: 4}, sleeps(time.Second))
		harness.Sleep(500 * time.Millisecond)
		for range 30 {
			assert.Equal(t, 4, held(slow))
			assert.Equal(t, 4, held(quick))
			harness.Sleep(time.Second)
		}
		assert.EqualValues(t, 4*3, slow.Stats().Handled)
		assert.EqualValues(t, 4*30, quick.Stats().Handled)
	})
}

// The time of a pop would otherwise come on top of each call's.
func TestAQuickPopKeepsItsWorkersBusyOnASlowLink(t *testing.T) {
	inBubble(t, 4, func(t *testing.T, h *harness.Harness) {
		const workers, callTime, period = 4, 10 * time.Millisecond, 2 * time.Second
		h.Send(2000)
		h.Mock.Broker(0).Inject(mockbroker.Fault{Op: mockbroker.Pop, Delay: 3 * callTime})
		c := h.Pop(consumer.PopOptions{Concurrency: workers}, sleeps(callTime))
		harness.Sleep(time.Second)
		before := c.Stats().Handled
		harness.Sleep(period)
		assert.InEpsilon(t, workers*int(period/callTime), c.Stats().Handled-before, 0.05)
		assert.Less(t, held(c), 60)
	})
}

func TestPopReleasesWhatFindsNoWorker(t *testing.T) {
	inBubble(t, 1, func(t *testing.T, h *harness.Harness) {
		bodies := h.Send(200)
		gate := harness.NewGate(t)
		defer gate.Open()
		hung := h.Pop(consumer.PopOptions{Concurrency: 1}, func(_ context.Context, m *rocketmq.Received) error {
			time.Sleep(time.Millisecond)
			if m.Offset == 50 {
				gate.Wait()
			}
			return nil
		})
		harness.Sleep(time.Second)
		require.Greater(t, held(hung), 10, "it has popped ahead")
		h.Pop(consumer.PopOptions{}, nil)
		harness.Sleep(6 * time.Second)

		assert.Equal(t, 1, held(hung))
		assert.ElementsMatch(t, bodies, harness.Bodies(h.Calls.All()))
		for _, c := range h.Calls.All() {
			require.Equal(t, 1, c.Attempt)
		}
	})
}

func TestASlowTopicOfAPopDoesNotHoldUpAQuickOne(t *testing.T) {
	inBubble(t, 1, func(t *testing.T, h *harness.Harness) {
		slowTopic := h.NewTopic(1)
		h.Send(100, h.QueuesOf(slowTopic)...)
		h.Send(3000)
		var quickCalls, slowCalls atomic.Int64
		counting := func(calls *atomic.Int64, d time.Duration) harness.Handler {
			return func(ctx context.Context, m *rocketmq.Received) error {
				calls.Add(1)
				return sleeps(d)(ctx, m)
			}
		}
		h.PopTo(consumer.PopOptions{Concurrency: 4},
			consumer.Subscription{Handler: counting(&quickCalls, 10*time.Millisecond)},
			consumer.Subscription{Topic: slowTopic, Handler: counting(&slowCalls, time.Second)})
		harness.Sleep(2 * time.Second) // either topic may have begun with every worker
		quickCalls.Store(0)
		slowCalls.Store(0)
		harness.Sleep(5 * time.Second)
		assert.InDelta(t, 2*500, quickCalls.Load(), 500)
		assert.InDelta(t, 2*5, slowCalls.Load(), 5)
	})
}

func TestPopKeepsToATopicsConcurrency(t *testing.T) {
	inBubble(t, 1, func(t *testing.T, h *harness.Harness) {
		h.Send(100)
		sub := consumer.Subscription{Concurrency: 2, Handler: sleeps(time.Second)}
		c := h.PopTo(consumer.PopOptions{}, sub)
		harness.Sleep(2500 * time.Millisecond)
		assert.Equal(t, 2, held(c))
		assert.Len(t, h.Calls.All(), 6)

		sub.Concurrency = 5
		h.Subscribe(c, sub)
		harness.Sleep(100 * time.Millisecond)
		assert.Equal(t, 5, held(c))
		assert.Len(t, h.Calls.All(), 9)
	})
}

// A pause is a Limiter that makes each message wait that long.
type pause time.Duration

func (p pause) Wait(ctx context.Context) error {
	select {
	case <-time.After(time.Duration(p)):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func TestPopTakesOneMessageForEachPermit(t *testing.T) {
	inBubble(t, 1, func(t *testing.T, h *harness.Harness) {
		const permitEvery = 100 * time.Second // longer than the invisible time
		h.Send(10)
		c := h.PopTo(consumer.PopOptions{}, consumer.Subscription{Limiter: pause(permitEvery)})
		harness.Sleep(3*permitEvery + time.Second)
		assert.Equal(t, []string{"0#1", "1#1", "2#1"}, deliveries(h))
		assert.LessOrEqual(t, held(c), 2)
	})
}

func TestPopKeepsToMaxBufferedBytes(t *testing.T) {
	for name, codec := range map[string]producer.Options{"plain": {Compression: producer.NoCompression}, "packed": {}} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, 4, func(t *testing.T, h *harness.Harness) {
				const messages, size, limit = 40, 256 << 10, 4 << 20
				h.Faults.Allow("buffer")
				p := h.Producer(codec)
				for range messages {
					harness.SendOne(t, p, &rocketmq.Message{Topic: h.Topic, Body: bytes.Repeat([]byte{'x'}, size)})
				}
				gate := harness.NewGate(t)
				defer gate.Open()
				c := h.Pop(consumer.PopOptions{Concurrency: 100, MaxBufferedBytes: limit}, gate.Handle)
				harness.Sleep(time.Minute)
				assert.Greater(t, held(c), 1)
				assert.LessOrEqual(t, held(c), limit/size)
				assert.ErrorContains(t, h.Faults.Await("buffer"), "MaxBufferedBytes")

				gate.Open()
				harness.Sleep(time.Minute)
				require.Len(t, h.Calls.All(), messages)
				for _, call := range h.Calls.All() {
					require.Equal(t, 1, call.Attempt)
					require.Len(t, call.Body, size)
				}
			})
		})
	}
}

func TestPopStopsWhileTheBrokerLagsWithItsAcks(t *testing.T) {
	inBubble(t, 4, func(t *testing.T, h *harness.Harness) {
		h.Send(3000)
		h.Mock.Broker(0).Inject(mockbroker.Fault{Op: mockbroker.Ack, Delay: 2 * time.Second})
		c := h.Pop(consumer.PopOptions{}, nil)
		harness.Sleep(time.Second)
		assert.Less(t, held(c), 1000)
		harness.Sleep(2 * time.Minute)
		assert.Len(t, h.Calls.All(), 3000)
	})
}

// Its quick calls make it pop ahead, and then some are slow.
func TestALimitedTopicOfAPopReservesOnlyItsOwnWorkers(t *testing.T) {
	inBubble(t, 1, func(t *testing.T, h *harness.Harness) {
		other := h.NewTopic(1)
		h.Send(3000)
		h.Send(3000, h.QueuesOf(other)...)
		var n, otherCalls atomic.Int64
		h.PopTo(consumer.PopOptions{Concurrency: 20},
			consumer.Subscription{Concurrency: 1, Handler: func(context.Context, *rocketmq.Received) error {
				time.Sleep(time.Millisecond)
				if n.Add(1)%100 < 4 {
					time.Sleep(time.Second)
				}
				return nil
			}},
			consumer.Subscription{Topic: other, Handler: func(context.Context, *rocketmq.Received) error {
				otherCalls.Add(1)
				time.Sleep(200 * time.Millisecond)
				return nil
			}})
		harness.Sleep(30 * time.Second)
		assert.Greater(t, otherCalls.Load(), int64(2500), "19 workers could make 2850 calls")
	})
}

func TestBrokersTakeTurnsAtAPopsLongJobs(t *testing.T) {
	inBubbleOn(t, mockbroker.Options{Brokers: 2}, 1, func(t *testing.T, h *harness.Harness) {
		h.Send(200)
		h.Pop(consumer.PopOptions{Concurrency: 1}, sleeps(19900*time.Millisecond))
		harness.Sleep(20 * time.Minute)
		by := map[string]int{}
		for _, c := range h.Calls.All() {
			by[c.Queue.Broker]++
		}
		assert.InDelta(t, by["broker-a"], by["broker-b"], 10, "%v", by)
	})
}

func TestTheGroupsRetryTopicDoesNotStarveAPoppedTopic(t *testing.T) {
	inBubble(t, 1, func(t *testing.T, h *harness.Harness) {
		h.Send(30)
		p := h.Push(consumer.PushOptions{}, harness.FailFirst(1))
		harness.Sleep(2 * time.Second)
		h.Close(p)
		harness.Sleep(time.Minute)
		h.Send(30)
		var fresh, retries atomic.Int64
		changes := inject(h, mockbroker.Ack, mockbroker.NoEffect)
		h.Pop(consumer.PopOptions{Concurrency: 1}, func(_ context.Context, m *rocketmq.Received) error {
			if m.Queue.Topic == protocol.RetryTopic(h.Group) {
				retries.Add(1)
			} else {
				fresh.Add(1)
			}
			time.Sleep(8 * time.Second)
			return nil
		})
		harness.Sleep(200 * time.Second)
		assert.Greater(t, fresh.Load(), int64(8), "retries %d, acks and releases %d", retries.Load(), changes.Hits())
	})
}

func TestAPopsFirstAnswerFitsAFrame(t *testing.T) {
	inBubble(t, 8, func(t *testing.T, h *harness.Harness) {
		p := h.Producer(producer.Options{Compression: producer.NoCompression})
		for _, q := range h.Queues {
			harness.SendOne(t, p, &rocketmq.Message{Topic: h.Topic, Target: q, Body: make([]byte, 3<<20)})
		}
		h.Pop(consumer.PopOptions{}, nil)
		harness.Sleep(5 * time.Minute)
		var attempts []int
		for _, c := range h.Calls.All() {
			attempts = append(attempts, c.Attempt)
		}
		assert.Equal(t, []int{1, 1, 1, 1, 1, 1, 1, 1}, attempts, "%v", h.Faults.All())
	})
}

func TestIdleTopicsTakeNoWorkersOfAPop(t *testing.T) {
	inBubble(t, 1, func(t *testing.T, h *harness.Harness) {
		const callTime, period = 200 * time.Millisecond, 10 * time.Second
		h.Send(200)
		h.Mock.Broker(0).Inject(mockbroker.Fault{Op: mockbroker.Pop, Delay: 10 * time.Millisecond})
		subs := []consumer.Subscription{{Handler: sleeps(callTime)}}
		for range 100 {
			subs = append(subs, consumer.Subscription{Topic: h.NewTopic(1)})
		}
		c := h.PopTo(consumer.PopOptions{Concurrency: 1}, subs...)
		harness.Sleep(2 * period)
		before := c.Stats().Handled
		harness.Sleep(period)
		assert.InEpsilon(t, int(period/callTime), c.Stats().Handled-before, 0.1)
	})
}
