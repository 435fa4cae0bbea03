package producing

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/internal/test/testenv"
	"github.com/rocketmq/rocketmq/internal/test/testrun"
	"github.com/rocketmq/rocketmq/producer"
)

// Numbered returns n messages whose bodies count from 0.
func Numbered(topic string, n int) []*rocketmq.Message {
	msgs := make([]*rocketmq.Message, n)
	for i := range msgs {
		text := strconv.Itoa(i)
		msgs[i] = &rocketmq.Message{Topic: topic, Tag: "tag" + text, Keys: []string{"key" + text}, Body: []byte(text)}
	}
	return msgs
}

func sendEach(t *testing.T, p *producer.Producer, msgs []*rocketmq.Message) (results []producer.Result) {
	t.Helper()
	for _, msg := range msgs {
		results = append(results, harness.SendOne(t, p, msg))
	}
	return results
}

func syncSendsCarryEveryField(t *testing.T, h *harness.Harness, read Reader) {
	topic := h.NewTopic(2)
	msgs := []*rocketmq.Message{
		{Topic: topic, Body: []byte{0}},
		{Topic: topic, Body: []byte("你好"), Tag: "订单", Keys: []string{"键", "k2"}, Properties: map[string]string{"名": "值 \"😀\"\n", "n": "1"}, Flag: -7},
		{Topic: topic, Body: []byte("x"), ShardingKey: "客户-1", NoWaitStore: true},
		{Topic: topic, Body: []byte("x"), Properties: map[string]string{"long": string(bytes.Repeat([]byte("p"), 31600))}},
		{Topic: topic, Body: Noise(1, 4<<20)},
	}
	requireStored(h, read, topic, msgs, sendEach(t, h.Producer(producer.Options{}), msgs))
}

func firstSendCreatesTopic(t *testing.T, h *harness.Harness, read Reader) {
	topic, p := testenv.Name("new"), h.Producer(producer.Options{NewTopicQueues: 3})
	_, err := p.Queues(testenv.Context(t), topic)
	require.ErrorIs(t, err, rocketmq.ErrTopicNotFound)

	msgs := Numbered(topic, 6)
	for i, msg := range msgs {
		msg.ShardingKey = string(rune('a' + i)) // consecutive hashes, so one for each queue
	}
	results := sendEach(t, p, msgs)
	other := h.Producer(producer.Options{})
	h.Await("both brokers to register the topic", func() bool {
		queues, _ := other.Queues(testenv.Context(t), topic)
		return len(queues) == 6
	})
	requireStored(h, read, topic, msgs, results)
}

func asyncSendsAreCoalesced(t *testing.T, h *harness.Harness, read Reader) {
	topic, p := h.NewTopic(2), h.Producer(producer.Options{})
	msgs := Numbered(topic, 2000)
	for _, got := range requireStored(h, read, topic, msgs, harness.SendAll(t, p, msgs)) {
		require.NotEmpty(t, got.System.Get("CLUSTER"), "Java's reply code needs it")
		if h.V5 {
			require.Equal(t, "DefaultRegion", got.System.Get("MSG_REGION"), "Java's trace code needs it")
		}
	}
	stats := p.Stats()
	assert.Equal(t, producer.Stats{Sent: 2000, Requests: stats.Requests}, stats)
	assert.Less(t, stats.Requests, int64(2000))
}

func onewaySendsArrive(t *testing.T, h *harness.Harness, read Reader) {
	topic, p := h.NewTopic(2), h.Producer(producer.Options{})
	msgs := Numbered(topic, 50)
	for _, msg := range msgs {
		require.NoError(t, p.SendOneway(testenv.Context(t), msg))
	}
	stored := read(h, topic, len(msgs))
	require.Len(t, stored, len(msgs))
	for _, got := range stored {
		i, _ := strconv.Atoi(string(got.Body))
		require.NotNil(t, msgs[i], "stored twice")
		requireSame(t, msgs[i], got)
		msgs[i] = nil
	}
}

func keysKeepOrder(t *testing.T, h *harness.Harness, read Reader) {
	topic := h.NewTopic(3)
	msgs := Numbered(topic, 1000)
	for i, msg := range msgs {
		msg.ShardingKey, msg.NoWaitStore = fmt.Sprintf("订单-%d", i%10), i%97 == 0
	}
	results := harness.SendAll(t, h.Producer(producer.Options{}), msgs)
	requireStored(h, read, topic, msgs, results)
	for i := 10; i < len(results); i++ {
		require.Equal(t, results[i-10].Queue, results[i].Queue)
		require.Less(t, results[i-10].Offset, results[i].Offset)
	}
}

func targetsAndSelectorsPin(t *testing.T, h *harness.Harness, read Reader) {
	topic := h.NewTopic(2)
	p := h.Producer(producer.Options{Selector: func(_ context.Context, _ *rocketmq.Message, queues []rocketmq.Queue) (rocketmq.Queue, error) {
		return queues[len(queues)-1], nil
	}})
	queues, err := p.Queues(testenv.Context(t), topic)
	require.NoError(t, err)
	require.Len(t, queues, 4)

	msgs := Numbered(topic, 40)
	for _, msg := range msgs[:20] {
		msg.Target = rocketmq.Queue{Broker: queues[1].Broker, ID: queues[1].ID}
	}
	results := harness.SendAll(t, p, msgs)
	requireStored(h, read, topic, msgs, results)
	for i, res := range results {
		require.Equal(t, queues[1+i/20*2], res.Queue)
		require.EqualValues(t, i%20, res.Offset)
	}
}

func largeBodiesAreCompressed(t *testing.T, h *harness.Harness, read Reader) {
	topic := h.NewTopic(1)
	var (
		all     []*rocketmq.Message
		results []producer.Result
	)
	var want []protocol.Codec // of each result
	for compression, codec := range map[producer.Compression]protocol.Codec{producer.Zlib: protocol.Zlib, producer.Zstd: protocol.Zstd, producer.LZ4: protocol.LZ4} {
		msgs := Numbered(topic, 7)
		for i, msg := range msgs {
			msg.Body = bytes.Repeat(fmt.Appendf(nil, "压缩 %d ", i), testrun.Size(3000, 30_000))
		}
		p := h.Producer(producer.Options{Compression: compression})
		alone := sendEach(t, p, msgs[:1])
		batched, err := p.SendBatch(testenv.Context(t), msgs[1:4])
		require.NoError(t, err)
		async := harness.SendAll(t, p, msgs[4:])
		all = append(all, msgs...)
		results = slices.Concat(results, alone, batched, async)
		want = append(want, slices.Repeat([]protocol.Codec{codec}, len(msgs))...)
	}
	requireStored(h, read, topic, all, results)

	// A reader decompresses, so only the stored form shows what was sent.
	ctx := testenv.Context(t)
	for i, res := range results {
		stored, _, err := h.Client.Read(ctx, "reader", res.Queue, res.Offset, 1)
		require.NoError(t, err)
		require.Len(t, stored, 1)
		assert.Equal(t, want[i], stored[0].Codec, "message %d", i)
		assert.Less(t, len(stored[0].Body), len(all[i].Body)/10, "message %d", i)
	}
}

func delayLevelHoldsBack(t *testing.T, h *harness.Harness, read Reader) {
	topic := h.NewTopic(1)
	msg := &rocketmq.Message{Topic: topic, Body: []byte("later"), DelayLevel: 2}
	requireHeldBack(t, h, read, msg, 3*time.Second)
}

func deliverAt(t *testing.T, h *harness.Harness, read Reader) {
	msg := &rocketmq.Message{Topic: h.NewTopic(1), Body: []byte("later"), DeliverAt: time.Now().Add(4 * time.Second)}
	if h.V5 {
		requireHeldBack(t, h, read, msg, 0)
		return
	}
	p := h.Producer(producer.Options{})
	_, err := p.Send(testenv.Context(t), msg)
	require.ErrorIs(t, err, rocketmq.ErrUnsupported)
	require.NotErrorIs(t, err, rocketmq.ErrOutcomeUnknown)
	require.Zero(t, p.Stats().Requests)
}

// requireHeldBack goes by the broker's own store time. Timers have a precision of one second.
func requireHeldBack(t *testing.T, h *harness.Harness, read Reader, msg *rocketmq.Message, delay time.Duration) {
	due := time.Now().Add(delay - 10*time.Millisecond)
	if delay == 0 {
		due = msg.DeliverAt.Add(-2 * time.Second)
	}
	res := sendEach(t, h.Producer(producer.Options{}), []*rocketmq.Message{msg})[0]
	var stored []*rocketmq.Received
	h.AwaitDue(t, time.Second, "the delivery", func() bool { stored = read(h, msg.Topic, 0); return len(stored) > 0 })
	require.Len(t, stored, 1)
	requireSame(t, msg, stored[0])
	assert.Equal(t, res.ID, stored[0].ID)
	assert.Equal(t, res.Queue, stored[0].Queue)
	assert.False(t, stored[0].StoredAt.Before(due), "stored at %v, before %v", stored[0].StoredAt, due)
}

func requestGetsReply(t *testing.T, h *harness.Harness, read Reader) {
	ctx, topic := testenv.Context(t), h.NewTopic(1)
	requester, responder := h.Producer(producer.Options{}), h.Producer(producer.Options{})
	answer := &rocketmq.Message{Tag: "answer", Body: bytes.Repeat([]byte("pong "), 2000), Properties: map[string]string{"k": "v"}}

	var reply *rocketmq.Received
	requested := make(chan error, 1)
	go func() {
		var err error
		reply, err = requester.Request(ctx, &rocketmq.Message{Topic: topic, Body: []byte("ping")})
		requested <- err
	}()
	request := read(h, topic, 1)[0]
	require.NoError(t, responder.Reply(ctx, request, answer))
	require.NoError(t, <-requested)
	require.NotNil(t, reply)
	answer.Topic = reply.Topic
	requireSame(t, answer, reply)

	require.NoError(t, requester.Close(ctx))
	require.ErrorAs(t, responder.Reply(ctx, request, answer), new(*rocketmq.BrokerError), "the broker says that the requester has gone")
}

func freeMessagesSurviveAShrinkingTopic(t *testing.T, h *harness.Harness, read Reader) {
	topic, p := h.NewTopic(8), h.Producer(producer.Options{})
	_, err := p.Queues(testenv.Context(t), topic)
	require.NoError(t, err)
	require.NoError(t, h.CreateTopic(topic, 1))
	msgs := Numbered(topic, 300)
	requireStored(h, read, topic, msgs, append(sendEach(t, p, msgs[:2]), harness.SendAll(t, p, msgs[2:])...))
	assert.Positive(t, p.Stats().Retries, "a queue that had gone was tried")
}
