package interop

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer"
	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/internal/test/testenv"
	"github.com/rocketmq/rocketmq/offsetstore"
	"github.com/rocketmq/rocketmq/producer"
)

var staticWithMQAdmin = flag.Bool("static.mqadmin", false, "run TestStaticTopicOfMQAdmin, which starts a cluster and mqadmin")

const trafficKeys = 8

// keyedTraffic sends bodies such as "k3 17": a sharding key, and a number that counts up for each key.
type keyedTraffic struct {
	h      *harness.Harness
	rounds atomic.Int64
	// stop returns the bodies, once all are stored.
	stop func() []string
}

func startKeyedTraffic(h *harness.Harness) *keyedTraffic {
	traffic := &keyedTraffic{h: h}
	p := h.Producer(producer.Options{})
	var (
		bodies   []string
		queueOf  sync.Map // by key
		sending  sync.WaitGroup
		stopping atomic.Bool
	)
	sending.Go(func() {
		tick := time.NewTicker(20 * time.Millisecond)
		defer tick.Stop()
		for seq := 0; !stopping.Load(); seq++ {
			for k := range trafficKeys {
				key := "k" + strconv.Itoa(k)
				body := fmt.Sprintf("%s %d", key, seq)
				bodies = append(bodies, body)
				msg := &rocketmq.Message{Topic: h.Topic, ShardingKey: key, Body: []byte(body)}
				assert.NoError(h.T, p.SendAsync(h.Ctx, msg, func(res producer.Result, err error) {
					assert.NoError(h.T, err)
					first, _ := queueOf.LoadOrStore(key, res.Queue)
					assert.Equal(h.T, first, res.Queue, "a key keeps its queue")
				}))
			}
			if seq%4 == 3 { // the sends between two ticks share requests
				traffic.rounds.Add(1)
				<-tick.C
			}
		}
	})
	traffic.stop = func() []string {
		stopping.Store(true)
		sending.Wait()
		assert.NoError(h.T, p.Flush(h.Ctx))
		return bodies
	}
	h.T.Cleanup(func() {
		stopping.Store(true)
		sending.Wait()
	})
	return traffic
}

func (k *keyedTraffic) awaitMore() {
	wanted := k.rounds.Load() + 10
	k.h.Await("more traffic", func() bool { return k.rounds.Load() >= wanted })
}

// requireEachKeyInOrder also fails for a body that is repeated, or is missing before its key's last one.
func requireEachKeyInOrder(t *testing.T, reader string, bodies []string) {
	t.Helper()
	next := map[string]int{}
	for _, body := range bodies {
		key, seq, _ := strings.Cut(body, " ")
		require.Equal(t, strconv.Itoa(next[key]), seq, "%s, key %s", reader, key)
		next[key]++
	}
}

// inOwnGroup returns a harness on h's topic, with a new group and its own record of calls.
func inOwnGroup(h *harness.Harness) *harness.Harness {
	own := h.For(h.T)
	own.Topic = h.Topic
	own.Queues = h.Queues
	return own
}

func TestStaticConsumersLoseNothingAndKeepOrderWhileQueuesMove(t *testing.T) {
	h := onStatic(t)
	s := useStaticTopic(h, 4)
	s.awaitForwarding(brokerA, brokerB)
	s.awaitForwarding(brokerB, brokerA)
	concurrent, orderly, broadcast, pulling := inOwnGroup(h), inOwnGroup(h), inOwnGroup(h), inOwnGroup(h)
	firstConcurrent := concurrent.Push(consumer.PushOptions{}, nil)
	firstOrderly := orderly.Push(consumer.PushOptions{Orderly: true}, nil)
	file, err := offsetstore.OpenLocalFile(offsetstore.FileOptions{Dir: t.TempDir(), Group: broadcast.Group})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, file.Close()) })
	firstBroadcast := broadcast.Push(consumer.PushOptions{Broadcast: true, Orderly: true, Offsets: file}, nil)
	pull := pulling.Pull(consumer.PullOptions{})

	traffic := startKeyedTraffic(h)
	traffic.awaitMore()
	s.move(brokerB)
	// These find the new leader at once. The first members wait in long polls on the old one, and hold their locks there.
	secondConcurrent := concurrent.Push(consumer.PushOptions{}, nil)
	secondOrderly := orderly.Push(consumer.PushOptions{Orderly: true}, nil)
	concurrent.AwaitDivided(firstConcurrent, secondConcurrent)
	orderly.AwaitDivided(firstOrderly, secondOrderly)
	traffic.awaitMore()
	s.move(brokerA)
	traffic.awaitMore()
	h.Close(firstConcurrent)
	h.Close(firstOrderly)
	h.Close(firstBroadcast)
	broadcast.Push(consumer.PushOptions{Broadcast: true, Orderly: true, Offsets: file}, nil)
	traffic.awaitMore()
	bodies := traffic.stop()

	for name, group := range map[string]*harness.Harness{"orderly": orderly, "broadcast": broadcast} {
		group.AwaitBodies(bodies)
		requireEachKeyInOrder(t, name, harness.Bodies(group.Calls.All()))
	}
	requireEachKeyInOrder(t, "pull", harness.Bodies(pulling.Poll(pull, len(bodies))))
	concurrent.AwaitBodies(bodies)
	assert.Equal(t, len(bodies), len(concurrent.Calls.All()), "a hand-over repeats nothing")
	h.Close(secondOrderly)
	orderly.AwaitCaughtUp()
}

func TestStaticOrderlyGroupIsSharedWithJavaWhileQueuesMove(t *testing.T) {
	t.Parallel()
	h := Shared(t, V5)
	s := useStaticTopic(h, 4)
	java := StartJavaPush(h, JavaPushOptions{JavaConsumerOptions: JavaSubscribe(h.Group, h.Topic), Orderly: true})
	c := h.Push(consumer.PushOptions{Orderly: true}, nil)
	h.Await("the members to divide the queues", func() bool {
		require.NoError(t, java.Rebalance(h.Ctx))
		owned, err := java.Owned(h.Ctx, h.Topic)
		require.NoError(t, err)
		var javaShare []rocketmq.Queue
		for _, q := range owned {
			javaShare = append(javaShare, rocketmq.Queue(q))
		}
		return harness.IsDivided(h.Queues, javaShare, harness.Owned(c, h.Topic))
	})
	javaProducer := StartJavaProducer(h, JavaProducerOptions{})
	javaQueues, err := javaProducer.Queues(h.Ctx, h.Topic)
	require.NoError(t, err)
	for i, q := range javaQueues {
		assert.Equal(t, h.Queues[i], rocketmq.Queue(q), "so both clients give a key the same queue")
	}

	s.awaitForwarding(brokerB, brokerA)
	traffic := startKeyedTraffic(h)
	traffic.awaitMore()
	s.move(brokerB)
	require.NoError(t, java.Rebalance(h.Ctx)) // Java would fetch the route only within 30 s
	traffic.awaitMore()
	bodies := traffic.stop()

	h.Await("every message", func() bool { return len(java.Deliveries())+len(h.Calls.All()) >= len(bodies) })
	type delivery struct {
		at   time.Time
		body string
	}
	var deliveries []delivery
	for _, d := range java.Deliveries() {
		deliveries = append(deliveries, delivery{d.Start, string(d.Body)})
	}
	for _, call := range h.Calls.All() {
		deliveries = append(deliveries, delivery{call.Began, string(call.Body)})
	}
	slices.SortStableFunc(deliveries, func(a, b delivery) int { return cmp.Compare(a.at.UnixMilli(), b.at.UnixMilli()) })
	var delivered []string
	for _, d := range deliveries {
		delivered = append(delivered, d.body)
	}
	requireEachKeyInOrder(t, "the group", delivered)
	assert.NotEmpty(t, java.Deliveries())
	assert.NotEmpty(t, h.Calls.All())
}

// An orderly member that is busy makes no pull, so it is late to learn of a move.
func TestStaticLockHoldsOnTheNewLeaderToo(t *testing.T) {
	h := onStatic(t)
	s := useStaticTopic(h, 1)
	gate := harness.NewGate(t)
	var running atomic.Int32
	handle := func(context.Context, *rocketmq.Received) error {
		assert.EqualValues(t, 1, running.Add(1), "calls at once")
		defer running.Add(-1)
		gate.Wait()
		return nil
	}
	s.awaitForwarding(brokerB, brokerA)
	h.Push(consumer.PushOptions{Orderly: true, Instance: "z"}, handle)
	bodies := h.Send(3)
	h.AwaitCalls(1)

	s.move(brokerB)
	second := h.Push(consumer.PushOptions{Orderly: true, Instance: "a"}, handle) // the queue is now in its share
	assert.Empty(t, harness.Owned(second, h.Topic), "it waits for the lock")
	gate.Open()
	bodies = append(bodies, h.Send(3)...)
	assert.Equal(t, bodies, harness.Bodies(h.AwaitCalls(len(bodies))))
}

func TestStaticTopicOfMQAdmin(t *testing.T) {
	if !*staticWithMQAdmin {
		t.Skip("needs -static.mqadmin")
	}
	h, cluster := Private(t, Options{Line: V5, Brokers: 2})
	h.Topic = testenv.Name("static")
	MQAdmin(h, "updateStaticTopic", "-t", h.Topic, "-c", ClusterName, "-qn", "4")
	h.Queues = h.QueuesOf(h.Topic)
	require.Len(t, h.Queues, 4)
	(&staticTopic{h: h}).awaitForwarding(brokerB, brokerA)
	(&staticTopic{h: h}).awaitForwarding(brokerA, brokerB)
	c := h.Push(consumer.PushOptions{Orderly: true}, nil)

	traffic := startKeyedTraffic(h)
	for _, broker := range []string{brokerB, brokerA} {
		MQAdmin(h, "remappingStaticTopic", "-t", h.Topic, "-b", broker)
		traffic.awaitMore()
	}
	bodies := traffic.stop()
	h.AwaitBodies(bodies)
	requireEachKeyInOrder(t, "orderly", harness.Bodies(h.Calls.All()))
	h.AwaitCaughtUp()
	a := h.Admin()
	for _, q := range h.Queues {
		lag := lagOf(h, a, q)
		assert.Greater(t, lag.End, int64(segmentBlock))
		assert.Zero(t, lag.Waiting())
	}
	t.Logf("%d messages", len(bodies))

	h.Faults.AllowAny()
	cluster.Brokers[1].Kill()
	h.AwaitBodies(h.Send(8))
	h.Close(c)
	h.Push(consumer.PushOptions{Orderly: true}, nil)
	h.AwaitBodies(h.Send(8))
	assert.Equal(t, len(bodies)+16, len(h.Calls.All()))
}
