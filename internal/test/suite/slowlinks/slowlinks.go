// Package slowlinks holds the test bodies for clients behind a slow link. They run in a bubble on the mock, and in real
// time on real RocketMQ. The harness fails each of them if any request times out.
package slowlinks

import (
	"context"
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer"
	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/internal/test/slowlink"
	"github.com/rocketmq/rocketmq/internal/test/testrun"
	"github.com/rocketmq/rocketmq/producer"
)

// Bodies are the tests, by name.
var Bodies = map[string]harness.Body{
	"large messages are drained at the rate of the link": largeMessagesAreDrained,
	"many queues are drained with no waste":              manyQueuesAreDrained,
	"a message that takes longer than a timeout arrives": slowMessageArrives,
	"a message that takes longer than a timeout is sent": slowMessageIsSent,
	"many sends are each stored once":                    manySendsAreStoredOnce,
}

// Behind puts the clients that h makes from now on behind a new link, and gives them the default RequestTimeout.
func Behind(h *harness.Harness, bytesPerSecond int) *slowlink.Link {
	link := slowlink.New(h.T, bytesPerSecond, h.Operator.Dial)
	h.Config.Dial = link.Dial
	h.Config.RequestTimeout = 0
	return link
}

// Noise returns count messages of that size, which do not compress. They go to the queues in turn.
func Noise(queues []rocketmq.Queue, count, size int) []*rocketmq.Message {
	random := rand.NewChaCha8([32]byte{})
	msgs := make([]*rocketmq.Message, count)
	for i := range msgs {
		q := queues[i%len(queues)]
		msgs[i] = &rocketmq.Message{Topic: q.Topic, Target: q, Body: make([]byte, size)}
		_, _ = random.Read(msgs[i].Body)
	}
	return msgs
}

// useQueues gives h a new topic that has this many queues on all brokers together.
func useQueues(h *harness.Harness, queues int) { h.UseNewTopic(queues / len(h.Brokers)) }

// requireLinkRate checks that the time since start is little more than the link needs for that many bytes. It checks
// nothing in real time, where a busy machine would fail it.
func requireLinkRate(t *testing.T, h *harness.Harness, start time.Time, bytes, bytesPerSecond int) {
	t.Helper()
	took := time.Since(start).Seconds()
	needed := float64(bytes) / float64(bytesPerSecond)
	t.Logf("%d bytes took %.2f s, of which the link needs %.2f s", bytes, took, needed)
	if h.Mock != nil {
		require.Less(t, took, 1.05*needed)
	}
}

// drain consumes count messages over a slow link. It checks that each comes once, and at the link's rate.
// It returns the bytes that the link carried to the consumer.
func drain(t *testing.T, h *harness.Harness, count, bytesPerSecond int) (carried int) {
	t.Helper()
	link := Behind(h, bytesPerSecond)
	start := time.Now()
	c := h.Push(consumer.PushOptions{}, nil)
	h.Await("every message", func() bool { return c.Stats().Handled >= int64(count) })
	carried = link.Down.Carried()
	requireLinkRate(t, h, start, carried, bytesPerSecond)

	h.AwaitCaughtUp()
	require.Len(t, h.Calls.All(), count)
	return carried
}

func largeMessagesAreDrained(t *testing.T, h *harness.Harness) {
	const size = 1 << 20
	count := testrun.Size(16, 24)
	useQueues(h, 16)
	h.Store(Noise(h.Queues, count, size)...)

	carried := drain(t, h, count, 10*slowlink.Mbit)
	require.Less(t, carried, count*size*101/100)
}

func manyQueuesAreDrained(t *testing.T, h *harness.Harness) {
	const size = 1 << 10
	count := 128 * testrun.Size(64, 128)
	useQueues(h, 128)
	h.Store(Noise(h.Queues, count, size)...)
	stored := 0
	for _, m := range h.Stored(h.Topic, count) {
		stored += recordBytes(m)
	}

	carried := drain(t, h, count, 10*slowlink.Mbit)
	t.Logf("of the traffic, %d%% was records and %d%% their bodies", 100*stored/carried, 100*count*size/carried)
	require.Greater(t, stored, carried*95/100)
}

// recordBytes is the size of a message as a broker stores and sends it.
func recordBytes(m *rocketmq.Received) int {
	const fixedFields = 91
	return fixedFields + len(m.Topic) + len(m.System) + len(m.Body)
}

func slowMessageArrives(t *testing.T, h *harness.Harness) {
	const size = 4 << 20
	h.UseNewTopic(1)
	h.Store(Noise(h.Queues, 1, size)...)

	carried := drain(t, h, 1, 4*slowlink.Mbit)
	require.Less(t, carried, size*101/100)
}

func slowMessageIsSent(t *testing.T, h *harness.Harness) {
	const size, rate = 4 << 20, 4 * slowlink.Mbit
	h.UseNewTopic(1)
	link := Behind(h, rate)
	p := h.Producer(producer.Options{})
	msg := Noise(h.Queues, 1, size)[0]
	msg.Target = rocketmq.Queue{}

	start := time.Now()
	_, err := p.Send(context.Background(), msg)
	require.NoError(t, err)
	requireLinkRate(t, h, start, size, rate)
	require.Less(t, link.Up.Carried(), size*101/100)
	require.Len(t, h.Stored(h.Topic, 1), 1)
}

func manySendsAreStoredOnce(t *testing.T, h *harness.Harness) {
	const rate = 10 * slowlink.Mbit
	count := testrun.Size(10_000, 25_000)
	useQueues(h, 64)
	link := Behind(h, rate)
	p := h.Producer(producer.Options{})
	ctx, cancel := context.WithTimeout(h.Ctx, 70*time.Second)
	defer cancel()

	start := time.Now()
	var acknowledged atomic.Int64
	for _, msg := range Noise(h.Queues, count, 1<<10) {
		require.NoError(t, p.SendAsync(ctx, msg, func(_ producer.Result, err error) {
			if err == nil {
				acknowledged.Add(1)
			}
		}))
	}
	require.NoError(t, p.Flush(h.Ctx))
	require.EqualValues(t, count, acknowledged.Load())
	requireLinkRate(t, h, start, link.Up.Carried(), rate)
	require.Zero(t, p.Stats().Retries)
	require.Len(t, h.Stored(h.Topic, count), count)
}
