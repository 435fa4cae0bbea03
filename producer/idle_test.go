package producer_test

import (
	"context"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/internal/test/suite/producing"
	"github.com/rocketmq/rocketmq/internal/test/testenv"
	"github.com/rocketmq/rocketmq/internal/test/testrun"
	"github.com/rocketmq/rocketmq/mockbroker"
	"github.com/rocketmq/rocketmq/producer"
)

// untilForgotten is the 5 minutes for which a topic must be idle, and the two refreshes that see them begin and end.
const untilForgotten = 6 * time.Minute

// routeRequestsInAMinute lets a minute pass. Each route in use is refreshed twice in that time.
func routeRequestsInAMinute(tap *harness.Tap) int {
	tap.Take()
	harness.Sleep(time.Minute)
	return tap.Take()[protocol.ReqRoute].Requests
}

func withKey(key string) *rocketmq.Message {
	return &rocketmq.Message{Topic: topic, ShardingKey: key, Body: []byte("x")}
}

func requireForgotten(t *testing.T, p *producer.Producer) {
	harness.Sleep(untilForgotten)
	require.Zero(t, producer.AccumulatorCount(p))
}

func TestTopicsThatWereSentToOnceAreForgotten(t *testing.T) {
	inBubble(t, mockbroker.Options{}, func(t *testing.T, h *harness.Harness) {
		topics := testrun.Size(12, 100)
		modes := []sendMode{bySend, bySendAsync, bySendBatch, byOneway}
		tap := h.NewTap()
		p := newProducer(h, producer.Options{})
		for i := range topics {
			msg := &rocketmq.Message{Topic: topic + strconv.Itoa(i), ShardingKey: []string{"", "", "k"}[i%3], Body: []byte("x")}
			require.NoError(t, modes[i%len(modes)](h.Ctx, p, msg))
		}
		harness.Sleep(3 * time.Minute)
		assert.Equal(t, 2*topics, routeRequestsInAMinute(tap))
		assert.Equal(t, topics, producer.AccumulatorCount(p))

		harness.Sleep(2 * time.Minute)
		assert.Zero(t, routeRequestsInAMinute(tap))
		assert.Zero(t, producer.AccumulatorCount(p))

		harness.SendOne(t, p, harness.Text(topic+"0", "again"))
		harness.Sleep(2 * time.Minute)
		assert.Equal(t, 2, routeRequestsInAMinute(tap))
	})
}

func TestASendThatFailedDoesNotKeepItsTopic(t *testing.T) {
	inBubble(t, mockbroker.Options{}, func(t *testing.T, h *harness.Harness) {
		tap := h.NewTap()
		p := newProducer(h, producer.Options{})
		byRequest := func(ctx context.Context, p *producer.Producer, msg *rocketmq.Message) error {
			_, err := p.Request(ctx, msg)
			return err
		}
		noSuchQueue := toBroker("broker-z", 1)
		injectSend(h, 0, mockbroker.Fault{Effect: mockbroker.Fail})
		for _, send := range []sendMode{bySend, bySendAsync, bySendBatch, byRequest} {
			require.ErrorIs(t, send(h.Ctx, p, noSuchQueue), rocketmq.ErrInvalid)
			_ = send(h.Ctx, p, message("x")) // only an asynchronous send has not failed yet
		}
		require.NoError(t, p.Flush(h.Ctx))
		require.EqualValues(t, 8, p.Stats().Failed)
		requireForgotten(t, p)
		assert.Zero(t, routeRequestsInAMinute(tap))
	})
}

func TestATopicInUseIsNotForgotten(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		opts producer.Options
		use  func(*harness.Harness, *producer.Producer)
	}{
		"listed in Topics": {producer.Options{Topics: []string{"another", topic}}, func(*harness.Harness, *producer.Producer) {}},
		"sent to again": {producer.Options{}, func(h *harness.Harness, p *producer.Producer) {
			harness.Sleep(4 * time.Minute)
			harness.SendOne(h.T, p, message("x"))
		}},
		"a message is unfinished": {producer.Options{MaxAttempts: 1000}, func(h *harness.Harness, p *producer.Producer) {
			injectSend(h, 0, mockbroker.Fault{Effect: mockbroker.Hang})
			sendAsync(h, h.Ctx, p, message("x"))
		}},
		"the name servers are down": {producer.Options{}, func(h *harness.Harness, _ *producer.Producer) {
			h.Faults.Allow("route")
			h.Mock.NameServer(0).Stop()
		}},
		"a Selector is running": {producer.Options{Selector: selectSlowly}, func(h *harness.Harness, p *producer.Producer) {
			go func() { _ = bySend(h.T.Context(), p, withKey("slow")) }()
		}},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, mockbroker.Options{}, func(t *testing.T, h *harness.Harness) {
				h.SetQueues("another", 1)
				p := newProducer(h, c.opts)
				harness.SendOne(t, p, message("x"))
				began := time.Now()
				c.use(h, p)
				harness.Sleep(time.Until(began.Add(untilForgotten)))
				assert.Equal(t, 1, producer.AccumulatorCount(p))
			})
		})
	}
}

// selectSlowly pins no message. For one with a key, it first waits until the test ends.
func selectSlowly(ctx context.Context, msg *rocketmq.Message, _ []rocketmq.Queue) (rocketmq.Queue, error) {
	if msg.ShardingKey != "" {
		<-ctx.Done()
	}
	return rocketmq.Queue{}, ctx.Err()
}

func TestKeysStayWithABrokerThatIsAwayWhenAForgottenTopicIsUsedAgain(t *testing.T) {
	inBubble(t, mockbroker.Options{Brokers: 2}, func(t *testing.T, h *harness.Harness) {
		h.Faults.Allow("route", "heartbeat")
		p := newProducer(h, producer.Options{})
		queueOf := map[string]rocketmq.Queue{}
		for _, key := range keysOfEachQueue {
			queueOf[key] = harness.SendOne(t, p, withKey(key)).Queue
		}
		requireForgotten(t, p)
		h.Mock.Broker(0).Stop()

		for range 2 { // the second time, the topic was forgotten while the broker was away
			for key, q := range queueOf {
				res, err := p.Send(h.Ctx, withKey(key))
				if q.Broker == "broker-a" {
					require.Error(t, err, key)
				} else {
					require.NoError(t, err, key)
					require.Equal(t, q, res.Queue, key)
				}
			}
			requireForgotten(t, p)
		}

		require.NoError(t, h.Mock.Broker(0).Start())
		for key, q := range queueOf {
			assert.Equal(t, q, harness.SendOne(t, p, withKey(key)).Queue, key)
		}
	})
}

func TestAForgottenTopicCanBeSentToWhileTheNameServersGiveNoRoute(t *testing.T) {
	t.Parallel()
	for name, effect := range map[string]mockbroker.Effect{"failing": mockbroker.Fail, "silent": mockbroker.Hang} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, mockbroker.Options{Brokers: 2}, func(t *testing.T, h *harness.Harness) {
				h.Faults.Allow("route")
				p := newProducer(h, producer.Options{})
				before := harness.SendOne(t, p, withKey("g")).Queue
				requireForgotten(t, p)
				h.Mock.NameServer(0).Inject(mockbroker.Fault{Effect: effect})

				began := time.Now()
				assert.Equal(t, before, harness.SendOne(t, p, withKey("g")).Queue)
				harness.SendOne(t, p, message("unpinned"))
				assert.LessOrEqual(t, time.Since(began), time.Second)
				assert.Equal(t, topic, h.Faults.Await("route").Queue.Topic)
			})
		})
	}
}

func TestAForgottenTopicLearnsThatABrokerIsRetired(t *testing.T) {
	inBubble(t, mockbroker.Options{Brokers: 2}, func(t *testing.T, h *harness.Harness) {
		a, b := master(h, 0), master(h, 1)
		both, onlyB := routeOver(a, b), routeOver(b)
		data, err := protocol.Unmarshal[protocol.TopicRoute](both)
		require.NoError(t, err)
		data.Queues[0].Perm = protocol.PermRead
		aIsReadOnly := protocol.Marshal(data)

		var route atomic.Pointer[[]byte]
		route.Store(&both)
		routeBy(h, func() []byte { return *route.Load() })
		p := newProducer(h, producer.Options{Topics: []string{"busy"}})
		require.Equal(t, a.Name, harness.SendOne(t, p, withKey("d")).Queue.Broker)
		requireForgotten(t, p)

		route.Store(&aIsReadOnly)
		harness.Sleep(time.Minute)
		route.Store(&onlyB)
		harness.Sleep(time.Minute)
		assert.Equal(t, b.Name, harness.SendOne(t, p, withKey("d")).Queue.Broker)
	})
}

func TestChecksArriveAfterATransactionsTopicHasGoneIdle(t *testing.T) {
	inBubble(t, mockbroker.Options{Brokers: 2}, func(t *testing.T, h *harness.Harness) {
		h.Faults.Allow("route", "heartbeat")
		h.Mock.Broker(1).Stop()
		harness.SendOne(t, h.Feeder, harness.Text("listed", "creates the topic on broker-a only"))
		require.NoError(t, h.Mock.Broker(1).Start())

		var decided atomic.Bool
		tap := h.NewTap()
		p := newProducer(h, producer.Options{Group: "g", Topics: []string{"listed"}, CheckTransaction: func(context.Context, *rocketmq.Received) (producer.TxState, error) {
			if decided.Load() {
				return producer.TxCommit, nil
			}
			return producer.TxUnknown, nil
		}})
		topics := []string{topic, "second", "third"}
		for _, name := range topics {
			h.SetQueues(name, 2)
			msg := toBroker("broker-b", 1)
			msg.Topic = name
			_, err := p.SendTransaction(h.Ctx, msg, producing.Says(producer.TxUnknown, nil))
			require.ErrorAs(t, err, new(*producer.TxError))
		}
		harness.Sleep(untilForgotten)
		assert.Equal(t, 2*2, routeRequestsInAMinute(tap), "the listed topic, and one that leads to broker-b")

		h.Mock.Broker(1).DropConnections()
		harness.Sleep(time.Second)
		decided.Store(true)
		for _, name := range topics {
			testenv.Await(t, "a check to commit the message", func() bool { h.Mock.Advance(time.Minute); return len(h.Mock.Messages(name)) > 0 })
		}
	})
}
