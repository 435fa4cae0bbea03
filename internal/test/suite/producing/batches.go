package producing

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/internal/test/testenv"
	"github.com/rocketmq/rocketmq/internal/test/testrun"
	"github.com/rocketmq/rocketmq/producer"
)

func hugeBatchArrivesWhole(t *testing.T, h *harness.Harness, read Reader) {
	topic, random := h.NewTopic(2), rand.New(rand.NewPCG(1, 2))
	var msgs []*rocketmq.Message
	for rest := Noise(2, testrun.Size(5<<20, 50<<20)); len(rest) > 0; {
		n := min(1+random.IntN(1<<(8+random.IntN(13))), len(rest))
		msgs, rest = append(msgs, &rocketmq.Message{Topic: topic, Body: rest[:n]}), rest[n:]
	}
	// Trying to compress noise is slow under the race detector, and changes nothing that is sent.
	p := h.Producer(producer.Options{Compression: producer.Snappy})
	results, err := p.SendBatch(testenv.Context(t), msgs)
	require.NoError(t, err)
	requireStored(h, read, topic, msgs, results)
	assert.Less(t, p.Stats().Requests, testrun.Size[int64](8, 30), "no request was refused and repeated singly")
}

func batchSplitsAtLimit(t *testing.T, h *harness.Harness, read Reader) {
	perEntry := 22 + len("UNIQ_KEY\x01\x02") + 32
	if h.V5 {
		perEntry += len("CLUSTER\x01DefaultCluster\x02MSG_REGION\x01DefaultRegion\x02")
	}
	for over, requests := range []int64{1, 2} {
		topic, p := h.NewTopic(1), h.Producer(producer.Options{Compression: producer.NoCompression})
		msgs := make([]*rocketmq.Message, 4)
		for i := range msgs {
			msgs[i] = &rocketmq.Message{Topic: topic, Body: Noise(uint64(i), 1<<20-perEntry+over*(i/3))}
		}
		results, err := p.SendBatch(testenv.Context(t), msgs)
		require.NoError(t, err)
		assert.Equal(t, requests, p.Stats().Requests, "4 MiB and %d bytes", over)
		requireStored(h, read, topic, msgs, results)
	}
}

func batchSplitsByCount(t *testing.T, h *harness.Harness, read Reader) {
	topic, p := h.NewTopic(1), h.Producer(producer.Options{})
	msgs := Numbered(topic, 2049)
	results, err := p.SendBatch(testenv.Context(t), msgs)
	require.NoError(t, err)
	assert.EqualValues(t, 3, p.Stats().Requests)
	requireStored(h, read, topic, msgs, results)
}

func batchWithOddMembers(t *testing.T, h *harness.Harness, read Reader) {
	topic, other, later := h.NewTopic(2), h.NewTopic(1), h.NewTopic(1)
	msgs := Numbered(topic, 9)
	msgs[1].Body = make([]byte, 4<<20+1)
	msgs[2].Topic = other
	msgs[3].Topic, msgs[3].DelayLevel = later, 1
	msgs[4] = nil
	msgs[5].ShardingKey = "key"
	msgs[6].Body = bytes.Repeat([]byte("z"), 5000)

	results, err := h.Producer(producer.Options{}).SendBatch(testenv.Context(t), msgs)
	var failed *producer.BatchError
	require.ErrorAs(t, err, &failed)
	require.ErrorIs(t, failed.Errs[1], rocketmq.ErrTooLarge)
	require.ErrorIs(t, failed.Errs[4], rocketmq.ErrInvalid)
	require.Len(t, failed.Unwrap(), 2)

	requireStored(h, read, topic, slices.Concat(msgs[:1], msgs[5:]), slices.Concat(results[:1], results[5:]))
	requireStored(h, read, other, msgs[2:3], results[2:3])
	h.AwaitDue(t, time.Second, "the delayed member", func() bool { return len(read(h, later, 0)) > 0 })
	assert.Equal(t, "1", read(h, later, 1)[0].System.Get("DELAY"), "it went by way of the schedule")
}

func oversizedRequestGoesSingly(t *testing.T, h *harness.Harness, read Reader) {
	topic := h.NewTopic(1)
	p := h.Producer(producer.Options{MaxMessageBytes: 8 << 20, Compression: producer.NoCompression})
	msgs := Numbered(topic, 3)
	msgs[1].Body = make([]byte, 4<<20+1)

	results, err := p.SendBatch(testenv.Context(t), msgs)
	var failed *producer.BatchError
	require.ErrorAs(t, err, &failed)
	require.ErrorIs(t, failed.Errs[1], rocketmq.ErrTooLarge)
	require.NotErrorIs(t, err, rocketmq.ErrOutcomeUnknown)
	assert.EqualValues(t, 4, p.Stats().Requests)
	requireStored(h, read, topic, []*rocketmq.Message{msgs[0], msgs[2]}, []producer.Result{results[0], results[2]})
}

// coalescingDoesNotShow is a property: any mix of messages is stored alike with and without coalescing.
func coalescingDoesNotShow(t *testing.T, h *harness.Harness, read Reader) {
	for seed := range testrun.Size[uint64](1, 4) {
		var requests [2]int64
		for i, opts := range []producer.Options{{}, {DisableCoalescing: true}} {
			topic, p := h.NewTopic(2), h.Producer(opts)
			msgs := randomMessages(seed, topic, 250)
			requireStored(h, read, topic, msgs, harness.SendAll(t, p, msgs))
			requests[i] = p.Stats().Requests
		}
		require.Less(t, requests[0], requests[1], "seed %d", seed)
		require.EqualValues(t, 250, requests[1], "seed %d", seed)
	}
}

func randomMessages(seed uint64, topic string, n int) []*rocketmq.Message {
	random := rand.New(rand.NewPCG(seed, 0))
	word := func() string {
		return fmt.Sprint([]string{"a", "订单", "😀", "x=y,z"}[random.IntN(4)], random.IntN(5))
	}
	msgs := make([]*rocketmq.Message, n)
	for i := range msgs {
		msg := &rocketmq.Message{Topic: topic, Body: Noise(random.Uint64(), 1+random.IntN(200)), NoWaitStore: random.IntN(8) == 0}
		for _, maybe := range []func(){
			func() { msg.Tag = word() },
			func() { msg.Keys = []string{word(), word()}[:1+random.IntN(2)] },
			func() { msg.Properties = map[string]string{word(): word(), word(): word()} },
			func() { msg.ShardingKey = word() },
			func() { msg.Flag = random.Int32() - 1<<30 },
			func() { msg.Body = bytes.Repeat(msg.Body, 1+random.IntN(100)) },
		} {
			if random.IntN(3) == 0 {
				maybe()
			}
		}
		msgs[i] = msg
	}
	return msgs
}
