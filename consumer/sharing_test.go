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
	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/internal/test/testrun"
	"github.com/rocketmq/rocketmq/mockbroker"
)

// topicWithBacklog creates a topic that has that many queues, and that many messages.
func topicWithBacklog(h *harness.Harness, queues, messages int) string {
	topic := h.NewTopic(queues)
	h.Send(messages, h.QueuesOf(topic)...)
	return topic
}

// An occupancy is a handler that takes some time, and knows how many of its calls run at once.
type occupancy struct {
	callTime      time.Duration
	running       atomic.Int64
	runningAtCall harness.Log[int64] // as each call began, that call included
}

func (o *occupancy) handle(context.Context, *rocketmq.Received) error {
	o.runningAtCall.Add(o.running.Add(1))
	defer o.running.Add(-1)
	time.Sleep(o.callTime)
	return nil
}

func TestAQuickTopicBesideASlowOneIsNearlyAsQuickAsAlone(t *testing.T) {
	inBubble(t, 4, func(t *testing.T, h *harness.Harness) {
		count := testrun.Size(4000, 40_000)
		h.Send(count)
		slow := consumer.Subscription{Topic: topicWithBacklog(h, 4, 1000), Handler: taking(time.Second, new(atomic.Int64))}
		h.Mock.Broker(0).Inject(mockbroker.Fault{Op: mockbroker.Pull, Delay: 20 * time.Millisecond})

		// drain returns how long the quick topic takes from its subscription on, and gives up after 12 s.
		drain := func(group string, others ...consumer.Subscription) time.Duration {
			c := h.PushTo(consumer.PushOptions{Group: group}, others...)
			defer h.Close(c)
			harness.Sleep(500 * time.Millisecond)
			var handled atomic.Int64
			began := time.Now()
			h.Subscribe(c, consumer.Subscription{Handler: taking(0, &handled)})
			for handled.Load() < int64(count) && time.Since(began) < 12*time.Second {
				harness.Sleep(10 * time.Millisecond)
			}
			require.EqualValues(t, count, handled.Load())
			return time.Since(began)
		}
		alone, beside := drain("alone"), drain("beside", slow)
		t.Logf("%v alone, and %v beside the slow topic", alone, beside)
		assert.LessOrEqual(t, beside, alone+600*time.Millisecond, "it waits for a slow call only once, for its first worker")
	})
}

func TestQuickQueuesBesideASlowQueueOfTheirTopicKeepTheirRate(t *testing.T) {
	inBubble(t, 4, func(t *testing.T, h *harness.Harness) {
		const perQueue = 500
		h.Send(4 * perQueue)
		var quickCalls atomic.Int64
		h.PushTo(consumer.PushOptions{}, consumer.Subscription{Handler: func(_ context.Context, msg *rocketmq.Received) error {
			if msg.Queue == h.Queues[0] {
				time.Sleep(time.Second)
			} else {
				quickCalls.Add(1)
			}
			return nil
		}})
		harness.Sleep(5 * time.Second)
		assert.EqualValues(t, 3*perQueue, quickCalls.Load())
	})
}

func TestTopicsShareTheWorkersEquallyWhateverTheirQueuesAndCallTimes(t *testing.T) {
	inBubble(t, 1, func(t *testing.T, h *harness.Harness) {
		wide, narrow := &occupancy{callTime: time.Second}, &occupancy{callTime: 300 * time.Millisecond}
		h.Send(200)
		h.PushTo(consumer.PushOptions{},
			consumer.Subscription{Topic: topicWithBacklog(h, 16, 400), Handler: wide.handle},
			consumer.Subscription{Handler: narrow.handle})
		harness.Sleep(3 * time.Second)
		assert.EqualValues(t, 10, wide.running.Load())
		assert.EqualValues(t, 10, narrow.running.Load())

		harness.Sleep(7 * time.Second)
		assert.EqualValues(t, 20, wide.running.Load(), "a topic that has no message leaves all workers to the other")
	})
}

func TestStuckCallsOnOneQueueDoNotCostATopicItsTurns(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ stuck, busyTopics int }{
		"half of the workers are stuck": {stuck: 10, busyTopics: 1},
		"more topics than free workers": {stuck: 1, busyTopics: 20},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, 2, func(t *testing.T, h *harness.Harness) {
				gate := make(chan struct{})
				defer close(gate)
				var healthy atomic.Int64
				stuckQueue := h.Queues[0]
				subs := []consumer.Subscription{{Handler: func(_ context.Context, m *rocketmq.Received) error {
					if m.Queue == stuckQueue {
						<-gate
					}
					healthy.Add(1)
					return nil
				}}}
				for range c.busyTopics {
					subs = append(subs, consumer.Subscription{Topic: h.NewTopic(1), Handler: taking(time.Second, new(atomic.Int64))})
				}
				h.Send(c.stuck, stuckQueue)
				h.PushTo(consumer.PushOptions{}, subs...)
				harness.Sleep(time.Second)
				for _, busy := range subs[1:] {
					h.Send(400/c.busyTopics, h.QueuesOf(busy.Topic)...)
				}
				harness.Sleep(time.Second)

				h.Send(5, h.Queues[1])
				harness.Sleep(12 * time.Second)
				assert.EqualValues(t, 5, healthy.Load())
			})
		})
	}
}

func TestStuckCallsDoNotCostTheirQueueItsTurns(t *testing.T) {
	inBubble(t, 2, func(t *testing.T, h *harness.Harness) {
		const stuck, behindThem = 12, 50
		gate := make(chan struct{})
		defer close(gate)
		var handled atomic.Int64
		busyQueue := h.Queues[1]
		h.Send(stuck, h.Queues[0])
		h.PushTo(consumer.PushOptions{}, consumer.Subscription{Handler: func(_ context.Context, m *rocketmq.Received) error {
			switch {
			case m.Queue == busyQueue:
				time.Sleep(time.Second)
			case m.Offset < stuck:
				<-gate
			default:
				handled.Add(1)
			}
			return nil
		}})
		harness.Sleep(time.Second)
		h.Send(200, busyQueue)
		harness.Sleep(time.Second)

		h.Send(behindThem, h.Queues[0])
		harness.Sleep(10 * time.Second)
		assert.EqualValues(t, behindThem, handled.Load())
	})
}

func TestPollServesTopicsInTurnWhateverTheirQueues(t *testing.T) {
	inBubble(t, 1, func(t *testing.T, h *harness.Harness) {
		h.Send(200)
		c := h.Pull(consumer.PullOptions{})
		require.NoError(t, c.Subscribe(h.Ctx, topicWithBacklog(h, 16, 800), rocketmq.Filter{}))
		harness.Sleep(time.Second)
		polled := map[string]int{}
		for range 20 {
			for _, m := range h.Poll(c, 10) {
				polled[m.Topic]++
			}
		}
		assert.InDelta(t, 100, polled[h.Topic], 10)
	})
}
