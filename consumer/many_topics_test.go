package consumer_test

import (
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/internal/test/testrun"
	"github.com/rocketmq/rocketmq/mockbroker"
)

// A cost is what some calls took. The allocations include the mock's.
type cost struct{ requests, bytesSent, allocations, bytesAllocated int }

// costOfEach calls f for each topic in turn.
func costOfEach(tap *harness.Tap, topics []string, f func(topic string)) cost {
	var before, after runtime.MemStats
	tap.Take()
	runtime.ReadMemStats(&before)
	for _, topic := range topics {
		f(topic)
		synctest.Wait()
	}
	runtime.ReadMemStats(&after)
	sent := harness.Total(tap.Take())
	return cost{sent.Requests, sent.Bytes, int(after.Mallocs - before.Mallocs), int(after.TotalAlloc - before.TotalAlloc)}
}

func assertNoDearer(t *testing.T, amongMany, amongFew cost) {
	t.Helper()
	t.Logf("among few topics %+v, among many %+v", amongFew, amongMany)
	const slack = 1.5 // a few heartbeats make up most of the bytes, so one more or less shows
	assert.LessOrEqual(t, float64(amongMany.requests), slack*float64(amongFew.requests), "requests")
	assert.LessOrEqual(t, float64(amongMany.bytesSent), slack*float64(amongFew.bytesSent), "bytes sent")
	assert.LessOrEqual(t, float64(amongMany.allocations), slack*float64(amongFew.allocations), "allocations")
	assert.LessOrEqual(t, float64(amongMany.bytesAllocated), slack*float64(amongFew.bytesAllocated), "bytes allocated")
}

func newTopics(h *harness.Harness, n int) (topics []string) {
	for range n {
		topics = append(topics, h.NewTopic(1))
	}
	return topics
}

// It is not parallel, because it counts the allocations of the whole process.
func TestEachSubscribeAndUnsubscribeCostsTheSameAmongManyTopics(t *testing.T) {
	harness.InBubble(t, mockbroker.Options{Brokers: testrun.SizeWithoutRace(1, 2), Replicas: true}, func(t *testing.T, h *harness.Harness) {
		topics := newTopics(h, testrun.SizeWithoutRace(128, 500))
		sample := testrun.SizeWithoutRace(32, 100)
		few, between, many := topics[:sample], topics[sample:len(topics)-sample], topics[len(topics)-sample:]
		tap := h.NewTap()
		c := withTopics(h, 16) // with fewer, a change costs less still

		subscribe := func(topic string) { h.Subscribe(c, consumer.Subscription{Topic: topic}) }
		amongFew := costOfEach(tap, few, subscribe)
		costOfEach(tap, between, subscribe)
		assertNoDearer(t, costOfEach(tap, many, subscribe), amongFew)

		h.AwaitBodies(h.Send(2, h.QueuesOf(many[sample-1])...))

		unsubscribe := func(topic string) { require.NoError(t, c.Unsubscribe(h.Ctx, topic)) }
		amongMany := costOfEach(tap, many, unsubscribe)
		costOfEach(tap, between, unsubscribe)
		assertNoDearer(t, amongMany, costOfEach(tap, few, unsubscribe))
	})
}

// enoughTopics make a consumer put off the heartbeat of one more.
const enoughTopics = 40

func withTopics(h *harness.Harness, n int) *consumer.Push {
	var subs []consumer.Subscription
	for _, topic := range newTopics(h, n) {
		subs = append(subs, consumer.Subscription{Topic: topic})
	}
	return h.PushTo(consumer.PushOptions{}, subs...)
}

func brokerHasSubscription(h *harness.Harness) bool {
	resp := h.Ask(h.Queues[0], protocol.NewCommand(protocol.ReqConsumerConns, &protocol.GroupRequest{Group: h.Group}, nil))
	group, err := protocol.Unmarshal[protocol.Connections](resp.Body)
	require.NoError(h.T, err)
	_, has := group.Subscriptions[h.Topic]
	return has
}

func TestAHeartbeatThatWasPutOffComesASecondAfterTheLastChange(t *testing.T) {
	inBubble(t, 1, func(t *testing.T, h *harness.Harness) {
		c := withTopics(h, enoughTopics)
		h.Subscribe(c, consumer.Subscription{})
		harness.Sleep(time.Second - time.Millisecond)
		assert.False(t, brokerHasSubscription(h))
		harness.Sleep(time.Millisecond)
		assert.True(t, brokerHasSubscription(h))

		require.NoError(t, c.Unsubscribe(h.Ctx, h.Topic))
		harness.Sleep(time.Second)
		assert.False(t, brokerHasSubscription(h))
	})
}

func TestAnAccountHearsAtOnceThatOneMoreTopicIsDenied(t *testing.T) {
	inBubble(t, 1, func(t *testing.T, h *harness.Harness) {
		h.Config.Credentials = rocketmq.Credentials{AccessKey: "reader", SecretKey: "reader-secret"}
		c := withTopics(h, enoughTopics)
		h.Mock.Broker(0).Inject(mockbroker.Fault{Op: mockbroker.Heartbeat, Topic: h.Topic, Effect: mockbroker.Denied})
		assert.ErrorIs(t, c.Subscribe(h.Ctx, consumer.Subscription{Topic: h.Topic, Handler: harness.Accept}), rocketmq.ErrDenied)
		harness.Sleep(3 * time.Minute) // longer than a member stays listed without a heartbeat
		assert.Len(t, h.Mock.Members(h.Group), 1)
	})
}

func TestCloseWaitsForAHeartbeatThatWouldListTheMemberAgain(t *testing.T) {
	inBubble(t, 1, func(t *testing.T, h *harness.Harness) {
		c := withTopics(h, enoughTopics)
		h.Subscribe(c, consumer.Subscription{})
		heartbeats := h.Mock.Broker(0).Inject(mockbroker.Fault{Op: mockbroker.Heartbeat, Delay: 100 * time.Millisecond})
		require.NoError(t, heartbeats.Wait(h.Ctx, 1))
		h.Close(c)
		harness.Sleep(time.Second)
		assert.Empty(t, h.Mock.Members(h.Group))
	})
}
