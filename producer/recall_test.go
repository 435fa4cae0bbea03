package producer_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/mockbroker"
	"github.com/rocketmq/rocketmq/producer"
)

// sendTimer sends a message to the first broker, to be delivered after the delay. It returns the handle.
func sendTimer(h *harness.Harness, p *producer.Producer, delay time.Duration) string {
	msg := message("later")
	msg.Target = rocketmq.Queue{Broker: "broker-a"}
	msg.DeliverAt = time.Now().Add(delay)
	return harness.SendOne(h.T, p, msg).RecallHandle()
}

// injectRecall spoils the requests that name the topic, which are the recalls once the test has stopped sending.
func injectRecall(h *harness.Harness, f mockbroker.Fault) *mockbroker.Injection {
	f.Topic = topic
	return h.Mock.Broker(0).Inject(f)
}

func TestRecallRefusesWhatIsNotAHandleOfItsNamespace(t *testing.T) {
	inBubble(t, mockbroker.Options{}, func(t *testing.T, h *harness.Harness) {
		const id = "7F00000100002A9F0000000000000001"
		handle := func(topic, broker string) string {
			return protocol.RecallHandle{Topic: topic, Broker: broker, Deadline: time.Now().Add(time.Hour).UnixMilli(), ID: id}.String()
		}
		good := handle("shop%orders", "broker-a")
		p := h.In("shop").Producer(producer.Options{})
		lookups := h.Mock.NameServer(0).Inject(mockbroker.Fault{})
		for text, want := range map[string]string{
			"":                                      "is empty",
			" \n":                                   "is empty",
			id:                                      "is not a recall handle",
			strings.Repeat("é", 1<<20):              "is not a recall handle",
			good[:64]:                               "has lost its end",
			handle("shop%or/ders", "broker-a"):      "contains '/'",
			handle("shop%orders", ""):               "names no broker",
			handle("orders", "broker-a"):            `not in Config.Namespace "shop"`,
			handle("bank%orders", "broker-a"):       `not in Config.Namespace "shop"`,
			handle("%RETRY%shop%group", "broker-a"): "retries and dead letters",
			handle("%DLQ%shop%group", "broker-a"):   "retries and dead letters",
		} {
			err := p.Recall(h.Ctx, text)
			require.ErrorIs(t, err, rocketmq.ErrInvalid, "%.80q", text)
			assert.ErrorContains(t, err, want)
			assert.Less(t, len(err.Error()), 200)
		}
		for n := range len(strings.TrimRight(good, "=")) {
			require.ErrorIs(t, p.Recall(h.Ctx, good[:n]), rocketmq.ErrInvalid, "the first %d characters", n)
		}
		assert.Zero(t, lookups.Hits())
		require.ErrorIs(t, p.Recall(h.Ctx, good), rocketmq.ErrTopicNotFound)
	})
}

func TestRecallRetriesOnlyWhatMaySucceed(t *testing.T) {
	for name, c := range map[string]struct {
		fault     mockbroker.Fault
		attempts  int
		want      string // in the error, or empty for success
		unknown   bool
		delivered bool
	}{
		"busy twice":         {fault: mockbroker.Fault{Effect: mockbroker.Busy, Times: 2}, attempts: 3},
		"a lost connection":  {fault: mockbroker.Fault{Effect: mockbroker.Disconnect, Times: 1}, attempts: 2},
		"one lost answer":    {fault: mockbroker.Fault{Effect: mockbroker.LoseReply, Times: 1}, attempts: 2},
		"every answer lost":  {fault: mockbroker.Fault{Effect: mockbroker.LoseReply}, attempts: 3, want: "may have recalled", unknown: true},
		"always busy":        {fault: mockbroker.Fault{Effect: mockbroker.Busy}, attempts: 3, want: "code 2", delivered: true},
		"a right is missing": {fault: mockbroker.Fault{Effect: mockbroker.Denied}, attempts: 1, want: "code 16", delivered: true},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, mockbroker.Options{}, func(t *testing.T, h *harness.Harness) {
				h.Faults.Allow("heartbeat")
				p := h.Producer(producer.Options{})
				handle := sendTimer(h, p, time.Minute)
				attempts := injectRecall(h, mockbroker.Fault{})
				injectRecall(h, c.fault)
				err := p.Recall(h.Ctx, handle)
				if c.want == "" {
					require.NoError(t, err)
				} else {
					require.ErrorContains(t, err, c.want)
				}
				assert.Equal(t, c.unknown, errors.Is(err, rocketmq.ErrOutcomeUnknown), "the outcome is unknown")
				assert.Equal(t, c.attempts, attempts.Hits())
				harness.Sleep(2 * time.Minute)
				assert.Equal(t, c.delivered, len(storedBodies(h)) > 0, "it is delivered")
			})
		})
	}
}

func TestARecallThatIsTooLateAfterALostAnswerMayHaveWorked(t *testing.T) {
	inBubble(t, mockbroker.Options{}, func(t *testing.T, h *harness.Harness) {
		p := h.Producer(producer.Options{})
		handle := sendTimer(h, p, 3*time.Second)
		injectRecall(h, mockbroker.Fault{Effect: mockbroker.LoseReply, Times: 1})
		err := p.Recall(h.Ctx, handle)
		assert.ErrorIs(t, err, producer.ErrTooLate)
		assert.ErrorIs(t, err, rocketmq.ErrOutcomeUnknown)
		assert.Empty(t, storedBodies(h))
	})
}

func TestRecallFindsTheNewMaster(t *testing.T) {
	inBubble(t, mockbroker.Options{Replicas: true}, func(t *testing.T, h *harness.Harness) {
		h.Faults.Allow("heartbeat")
		handle := sendTimer(h, h.Feeder, time.Minute)
		// This producer knows the old master from the route of another topic.
		p := h.Producer(producer.Options{})
		harness.SendOne(t, p, harness.Text(h.NewTopic(1), "other"))
		require.NoError(t, h.Mock.Failover(0))
		require.NoError(t, p.Recall(h.Ctx, handle))
		harness.Sleep(2 * time.Minute)
		assert.Empty(t, storedBodies(h))
	})
}

func TestRecallCancelsTheCopiesOfARetriedSendOnItsOwnBrokerOnly(t *testing.T) {
	for name, c := range map[string]struct {
		target    rocketmq.Queue
		delivered int
	}{"with a Target": {rocketmq.Queue{Broker: "broker-a"}, 0}, "with none": {rocketmq.Queue{}, 1}} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, mockbroker.Options{Brokers: 2}, func(t *testing.T, h *harness.Harness) {
				p := h.Producer(producer.Options{})
				lost := injectSend(h, 0, mockbroker.Fault{Effect: mockbroker.LoseReply, Times: 1})
				for lost.Hits() == 0 {
					sent := harness.SendOne(t, p, &rocketmq.Message{Topic: topic, Body: []byte("x"), Target: c.target, DeliverAt: time.Now().Add(time.Minute)})
					require.NoError(t, p.Recall(h.Ctx, sent.RecallHandle()))
				}
				harness.Sleep(2 * time.Minute)
				assert.Len(t, storedBodies(h), c.delivered)
			})
		})
	}
}

func TestATimerThatIsNotDurableHasItsHandle(t *testing.T) {
	inBubble(t, mockbroker.Options{}, func(t *testing.T, h *harness.Harness) {
		p := h.Producer(producer.Options{})
		injectSend(h, 0, mockbroker.Fault{Effect: mockbroker.NotDurable})
		sent, err := p.Send(h.Ctx, &rocketmq.Message{Topic: topic, Body: []byte("x"), DeliverAt: time.Now().Add(time.Minute)})
		require.ErrorIs(t, err, rocketmq.ErrNotDurable)
		require.NoError(t, p.Recall(h.Ctx, sent.RecallHandle()))
	})
}

func TestRecallEndsWithItsContextOrSendTimeout(t *testing.T) {
	inBubble(t, mockbroker.Options{}, func(t *testing.T, h *harness.Harness) {
		p := h.Producer(producer.Options{SendTimeout: 2 * time.Second})
		handle := sendTimer(h, p, time.Hour)
		hung := injectRecall(h, mockbroker.Fault{Effect: mockbroker.Hang})
		require.ErrorIs(t, p.Recall(cancelled(), handle), context.Canceled)
		assert.Zero(t, hung.Hits())

		start := time.Now()
		require.ErrorIs(t, p.Recall(context.Background(), handle), context.DeadlineExceeded)
		assert.Equal(t, 2*time.Second, time.Since(start))

		ctx, cancel := context.WithTimeout(h.Ctx, 5*time.Second)
		defer cancel()
		require.ErrorIs(t, p.Recall(ctx, handle), context.DeadlineExceeded)
		assert.Equal(t, 7*time.Second, time.Since(start))
	})
}

func TestCloseWaitsForARecallUntilItsContextEnds(t *testing.T) {
	for name, c := range map[string]struct {
		limit, took       time.Duration
		ofClose, ofRecall error
	}{
		"enough time": {limit: time.Minute, took: 2 * time.Second},
		"too little":  {limit: time.Second, took: time.Second, ofClose: context.DeadlineExceeded, ofRecall: rocketmq.ErrClosed},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, mockbroker.Options{}, func(t *testing.T, h *harness.Harness) {
				p := h.Producer(producer.Options{})
				handle := sendTimer(h, p, time.Hour)
				slow := injectRecall(h, mockbroker.Fault{Delay: 2 * time.Second})
				recalled := make(chan error, 1)
				go func() { recalled <- p.Recall(h.Ctx, handle) }()
				require.NoError(t, slow.Wait(h.Ctx, 1))

				start := time.Now()
				ctx, cancel := context.WithTimeout(h.Ctx, c.limit)
				defer cancel()
				assert.ErrorIs(t, p.Close(ctx), c.ofClose)
				assert.ErrorIs(t, <-recalled, c.ofRecall)
				assert.Equal(t, c.took, time.Since(start))
				assert.ErrorIs(t, p.Recall(h.Ctx, handle), rocketmq.ErrClosed)
			})
		})
	}
}
