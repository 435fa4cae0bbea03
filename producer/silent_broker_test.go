package producer_test

import (
	"context"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/internal/test/suite/producing"
	"github.com/rocketmq/rocketmq/internal/test/testrun"
	"github.com/rocketmq/rocketmq/mockbroker"
	"github.com/rocketmq/rocketmq/producer"
)

// Among the four queues of two brokers, these keys hash to each in turn. The first two are on broker-a.
var keysOfEachQueue = []string{"d", "e", "f", "g"}

const overShare = "share of MaxBufferedBytes"

// silence makes a broker answer nothing, until the result is called.
func silence(h *harness.Harness, broker int) (heal func()) {
	h.Faults.AllowAny()
	return h.Mock.Broker(broker).Inject(mockbroker.Fault{Effect: mockbroker.Hang}).Clear
}

func connectToBothBrokers(h *harness.Harness, p *producer.Producer) {
	for _, key := range keysOfEachQueue {
		harness.SendOne(h.T, p, &rocketmq.Message{Topic: topic, ShardingKey: key, Body: []byte("connect")})
	}
}

// toBroker returns a message of size bytes for the first queue of a broker.
func toBroker(broker string, size int) *rocketmq.Message {
	return &rocketmq.Message{Topic: topic, Target: rocketmq.Queue{Broker: broker}, Body: producing.Noise(1, size)}
}

// outcomes are the errors of some asynchronous sends, in the order of the calls.
type outcomes struct {
	errs        []*error      // each is final after Flush
	longestCall time.Duration // of SendAsync
}

func (o *outcomes) send(p *producer.Producer, msg *rocketmq.Message) {
	outcome := new(error)
	o.errs = append(o.errs, outcome)
	began := time.Now()
	if err := p.SendAsync(context.Background(), msg, func(_ producer.Result, err error) { *outcome = err }); err != nil {
		*outcome = err
	}
	o.longestCall = max(o.longestCall, time.Since(began))
}

func (o *outcomes) failures() (errs []error) {
	for _, err := range o.errs {
		if *err != nil {
			errs = append(errs, *err)
		}
	}
	return errs
}

func TestKeyedSendsToTheHealthyBrokerGoOnWhileTheOtherIsSilent(t *testing.T) {
	inBubble(t, mockbroker.Options{Brokers: 2}, func(t *testing.T, h *harness.Harness) {
		// The quick size has a fiftieth of both the rate and the buffer.
		perSecond := testrun.SizeWithoutRace(100, 5000)
		p := newProducer(h, producer.Options{MaxBufferedBytes: testrun.SizeWithoutRace(32<<20/50, 0)})
		connectToBothBrokers(h, p)
		silence(h, 0)

		var silent, healthy outcomes
		body, began := producing.Noise(1, 1024), time.Now()
		for range 45 * 5 {
			for i := range perSecond / 5 {
				to := &healthy
				if i%4 < 2 {
					to = &silent
				}
				to.send(p, &rocketmq.Message{Topic: topic, ShardingKey: keysOfEachQueue[i%4], Body: body})
			}
			harness.Sleep(time.Second / 5)
		}
		assert.Equal(t, 45*time.Second, time.Since(began), "the sender was never held up")
		require.NoError(t, p.Flush(h.Ctx))
		assert.Zero(t, len(healthy.failures()))
		assert.Equal(t, len(silent.errs), len(silent.failures()))
		assert.Zero(t, p.Stats().BufferedBytes)
	})
}

func TestASilentBrokerThatFilledTheBufferGivesBackHalfAfterOneAttempt(t *testing.T) {
	t.Parallel()
	const limit = 256 << 10
	for name, c := range map[string]struct {
		topics, queues    int // of the silent broker's messages
		size, healthySize int
	}{
		"one queue":                      {1, 1, 1024, 1024},
		"several topics":                 {10, 2, 1024, 1024},
		"all of it in requests":          {1, 32, limit / 16, 1024},
		"a healthy message of over half": {1, 2, 1024, limit * 3 / 4},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, mockbroker.Options{Brokers: 2}, func(t *testing.T, h *harness.Harness) {
				for i := range c.topics {
					h.SetQueues(topic+strconv.Itoa(i), c.queues)
				}
				p := newProducer(h, producer.Options{MaxBufferedBytes: limit, Compression: producer.NoCompression})
				connectToBothBrokers(h, p)
				silence(h, 0)

				var silent, healthy outcomes
				began, msg := time.Now(), toBroker("broker-a", c.size)
				for i := range 2 * limit / c.size {
					msg.Topic, msg.Target.ID = topic+strconv.Itoa(i%c.topics), i/c.topics%c.queues
					silent.send(p, msg)
				}
				for range 5 {
					healthy.send(p, toBroker("broker-b", c.healthySize))
				}
				assert.Equal(t, 6*time.Second, time.Since(began), "how long the sender was held up")
				require.NoError(t, p.Flush(h.Ctx))
				assert.Empty(t, healthy.failures())
				assert.Zero(t, p.Stats().BufferedBytes)
			})
		})
	}
}

func TestMessagesBeyondTheShareAreNotStoredAndTheOthersKeepTheirOrder(t *testing.T) {
	inBubble(t, mockbroker.Options{Brokers: 2}, func(t *testing.T, h *harness.Harness) {
		const limit = 64 << 10
		p := newProducer(h, producer.Options{MaxBufferedBytes: limit})
		connectToBothBrokers(h, p)
		heal := silence(h, 0)
		var sent outcomes
		for i := range 300 {
			sent.send(p, keyed("k", strconv.Itoa(i)))
			synctest.Wait() // so that only the first is ever written
		}
		assert.Equal(t, 6*time.Second, sent.longestCall)
		assert.InDelta(t, limit/2, p.Stats().BufferedBytes, 600, "it keeps its share")

		for mode, send := range map[string]sendMode{"sync": bySend, "async": bySendAsync, "batch": bySendBatch, "one-way": byOneway} {
			began := time.Now()
			err := send(h.Ctx, p, keyed("k", "refused, with a longer body"))
			require.ErrorContains(t, err, overShare, mode)
			assert.ErrorContains(t, err, "broker-a", mode)
			assert.NotErrorIs(t, err, rocketmq.ErrOutcomeUnknown, mode)
			assert.Zero(t, time.Since(began), mode)
		}

		heal()
		require.NoError(t, p.Flush(h.Ctx))
		var acknowledged []string
		for i, err := range sent.errs {
			if *err == nil {
				require.Len(t, acknowledged, i, "no message passes one that failed")
				acknowledged = append(acknowledged, strconv.Itoa(i))
			} else {
				require.ErrorContains(t, *err, overShare)
				require.NotErrorIs(t, *err, rocketmq.ErrOutcomeUnknown)
			}
		}
		assert.NotEmpty(t, acknowledged)
		assert.Equal(t, acknowledged, storedBodies(h)[len(keysOfEachQueue):])
		requireWholeBuffer(h, p, limit)
	})
}

func byOneway(ctx context.Context, p *producer.Producer, msg *rocketmq.Message) error {
	return p.SendOneway(ctx, msg)
}

// requireWholeBuffer checks that broker-a can fill the buffer while it is slow, and that no send fails.
func requireWholeBuffer(h *harness.Harness, p *producer.Producer, limit int64) {
	defer injectSend(h, 0, mockbroker.Fault{Delay: 2 * time.Second}).Clear()
	var sent outcomes
	var mostBuffered int64
	for range 3 * limit / 1024 {
		sent.send(p, toBroker("broker-a", 1024))
		mostBuffered = max(mostBuffered, p.Stats().BufferedBytes)
	}
	require.NoError(h.T, p.Flush(h.Ctx))
	require.Empty(h.T, sent.failures())
	require.Greater(h.T, mostBuffered, limit-2048)
}

func TestSendsWaitAsUsualUnlessOneBrokerFailsForLongAndAnotherWorks(t *testing.T) {
	t.Parallel()
	const limit = 64 << 10
	for name, c := range map[string]struct {
		brokers int
		before  func(*harness.Harness, *producer.Producer)
	}{
		"a slow broker": {2, func(*harness.Harness, *producer.Producer) {}},
		"a dropped connection": {2, func(h *harness.Harness, _ *producer.Producer) {
			injectSend(h, 0, mockbroker.Fault{Skip: 1, Times: 1, Effect: mockbroker.Disconnect})
		}},
		"the only broker misses an answer": {1, func(h *harness.Harness, _ *producer.Producer) {
			injectSend(h, 0, mockbroker.Fault{Times: 1, Effect: mockbroker.Hang})
		}},
		"a failure long ago": {2, func(h *harness.Harness, p *producer.Producer) {
			heal := silence(h, 0)
			require.Error(h.T, bySend(h.Ctx, p, toBroker("broker-a", 1)))
			heal()
			harness.Sleep(time.Minute)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, mockbroker.Options{Brokers: c.brokers}, func(t *testing.T, h *harness.Harness) {
				h.Faults.Allow("route", "heartbeat")
				p := newProducer(h, producer.Options{MaxBufferedBytes: limit})
				c.before(h, p)
				requireWholeBuffer(h, p, limit)
			})
		})
	}
}

func TestABatchLargerThanTheBufferReachesTheHealthyBroker(t *testing.T) {
	inBubble(t, mockbroker.Options{Brokers: 2}, func(t *testing.T, h *harness.Harness) {
		p := newProducer(h, producer.Options{MaxBufferedBytes: 64 << 10})
		connectToBothBrokers(h, p)
		silence(h, 0)
		msgs := make([]*rocketmq.Message, 2000)
		for i := range msgs {
			msgs[i] = &rocketmq.Message{Topic: topic, ShardingKey: keysOfEachQueue[i%4], Body: []byte("x")}
		}
		_, err := p.SendBatch(context.Background(), msgs)
		var failed *producer.BatchError
		require.ErrorAs(t, err, &failed)
		for i, err := range failed.Errs {
			require.Equal(t, i%4 < 2, err != nil, "message %d: %v", i, err)
		}
	})
}

func TestCallersThatWaitForASilentBrokerDoNotRefillTheBuffer(t *testing.T) {
	inBubble(t, mockbroker.Options{Brokers: 2}, func(t *testing.T, h *harness.Harness) {
		p := newProducer(h, producer.Options{MaxBufferedBytes: 64 << 10})
		connectToBothBrokers(h, p)
		silence(h, 0)
		var callers sync.WaitGroup
		defer callers.Wait()
		for range 200 {
			callers.Go(func() { assert.Error(t, bySend(context.Background(), p, toBroker("broker-a", 2048))) })
		}
		harness.Sleep(time.Second)
		began := time.Now()
		require.NoError(t, bySend(context.Background(), p, toBroker("broker-b", 2048)))
		assert.Equal(t, 5*time.Second, time.Since(began))
	})
}

func TestATopicThatIsOnlyOnTheSilentBrokerLeavesRoomForAnother(t *testing.T) {
	inBubble(t, mockbroker.Options{Brokers: 2}, func(t *testing.T, h *harness.Harness) {
		h.Mock.Broker(1).Stop()
		harness.SendOne(t, h.Feeder, harness.Text("lonely", "creates the topic"))
		require.NoError(t, h.Mock.Broker(1).Start())
		p := newProducer(h, producer.Options{MaxBufferedBytes: 64 << 10})
		connectToBothBrokers(h, p)
		silence(h, 0)

		var silent, healthy outcomes
		began := time.Now()
		for range 500 {
			silent.send(p, harness.Text("lonely", "unpinned"))
			healthy.send(p, toBroker("broker-b", 10))
		}
		assert.Equal(t, 6*time.Second, time.Since(began))
		require.NoError(t, p.Flush(h.Ctx))
		assert.Empty(t, healthy.failures())
	})
}

func TestABrokerThatRecoversGetsMessagesWhileAnotherHoldsTheShare(t *testing.T) {
	inBubble(t, mockbroker.Options{Brokers: 3}, func(t *testing.T, h *harness.Harness) {
		p := newProducer(h, producer.Options{MaxBufferedBytes: 64 << 10})
		silence(h, 0)
		heal := silence(h, 1)
		require.Error(t, bySend(h.Ctx, p, toBroker("broker-b", 10)))
		var silent outcomes
		for range 200 {
			silent.send(p, toBroker("broker-a", 10))
		}
		require.ErrorContains(t, bySendAsync(h.Ctx, p, toBroker("broker-a", 10)), overShare)
		heal()
		assert.NoError(t, bySend(h.Ctx, p, toBroker("broker-b", 1024)))
	})
}
