package producing

import (
	"context"
	"errors"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/internal/test/testenv"
	"github.com/rocketmq/rocketmq/producer"
)

// These bodies are about what a 5.x broker does only for a single message, and not for the entries of a batch.

// A bulkSend sends messages so that they could share requests, and returns a result and an error for each.
type bulkSend func(*harness.Harness, *producer.Producer, []*rocketmq.Message) ([]producer.Result, []error)

type bulkBody func(*testing.T, *harness.Harness, bulkSend)

func sendAsBatch(h *harness.Harness, p *producer.Producer, msgs []*rocketmq.Message) ([]producer.Result, []error) {
	results, err := p.SendBatch(h.Ctx, msgs)
	var failed *producer.BatchError
	if errors.As(err, &failed) {
		return results, failed.Errs
	}
	require.NoError(h.T, err)
	return results, make([]error, len(msgs))
}

func sendAsync(h *harness.Harness, p *producer.Producer, msgs []*rocketmq.Message) ([]producer.Result, []error) {
	results, errs := make([]producer.Result, len(msgs)), make([]error, len(msgs))
	for i, msg := range msgs {
		require.NoError(h.T, p.SendAsync(h.Ctx, msg, func(res producer.Result, err error) { results[i], errs[i] = res, err }))
	}
	require.NoError(h.T, p.Flush(h.Ctx))
	return results, errs
}

// inEachBulk runs body with concurrent sends, with SendAsync and with SendBatch.
func inEachBulk(t *testing.T, h *harness.Harness, body bulkBody) {
	for name, send := range map[string]bulkSend{"concurrent": sendTogether, "SendAsync": sendAsync, "SendBatch": sendAsBatch} {
		t.Run(name, func(t *testing.T) { body(t, h.For(t), send) })
	}
}

// singleFateBodies returns the bodies for what the cluster's release has.
func singleFateBodies(h *harness.Harness) map[string]bulkBody {
	const version551 = 515 // no earlier release that is tested has lite topics or priorities
	version, err := h.Client.Connect(h.Ctx, h.Brokers[0].Addr, testenv.Patience)
	require.NoError(h.T, err)
	bodies := map[string]bulkBody{}
	if version >= protocol.FirstV5Version {
		bodies["a compacted topic needs keys"] = compactedTopicNeedsKeys
	}
	if version >= version551 {
		bodies["a lite topic is applied"] = liteTopicIsApplied
		bodies["a priority is applied"] = priorityIsApplied
		bodies["a priority is applied among plain messages for one queue"] = priorityIsAppliedAmongPlainMessages
	}
	return bodies
}

const bulkSize = 200

func liteTopicIsApplied(t *testing.T, h *harness.Harness, send bulkSend) {
	h.UseNewTopic(2)
	msgs := Numbered(h.Topic, bulkSize)
	for _, msg := range msgs {
		msg.Properties = map[string]string{protocol.PropLiteTopic: "lite"}
	}
	_, errs := send(h, h.Producer(producer.Options{}), msgs)
	require.NoError(t, errors.Join(errs...))
	applied := 0
	for _, m := range h.Stored(h.Topic, bulkSize) {
		if m.System.Get(protocol.PropMultiDispatch) == "%LMQ%$"+h.Topic+"$lite" {
			applied++
		}
	}
	assert.Equal(t, bulkSize, applied, "messages that the broker has addressed to the lite topic")
}

func priorityIsApplied(t *testing.T, h *harness.Harness, send bulkSend) {
	const queues = 4
	h.UseNewTopic(queues)
	msgs := Numbered(h.Topic, bulkSize)
	for i, msg := range msgs {
		msg.Properties = map[string]string{protocol.PropPriority: strconv.Itoa(i % queues)}
	}
	results, errs := send(h, h.Producer(producer.Options{}), msgs)
	require.NoError(t, errors.Join(errs...))
	requireStored(h, (*harness.Harness).Stored, h.Topic, msgs, results)
	applied := 0
	for i, res := range results {
		if res.Queue.ID == i%queues {
			applied++
		}
	}
	assert.Equal(t, bulkSize, applied, "messages in the queue of their priority")
}

// The priority comes from an interceptor, so it is not yet there when the producer first sees the message.
func priorityIsAppliedAmongPlainMessages(t *testing.T, h *harness.Harness, send bulkSend) {
	const beyondTheLastQueue, lastQueue = "9", 3
	h.UseNewTopic(lastQueue + 1)
	prioritize := func(_ context.Context, info *producer.SendInfo) (func(producer.Result, error), error) {
		if info.Message.Tag == "urgent" {
			info.Message.Properties[protocol.PropPriority] = beyondTheLastQueue
		}
		return nil, nil
	}
	msgs := Numbered(h.Topic, 60)
	want := make([]int, len(msgs))
	for i, msg := range msgs {
		msg.Target = rocketmq.Queue{Broker: h.Brokers[0].Name}
		if i%3 == 0 {
			msg.Tag = "urgent"
			want[i] = lastQueue
		}
	}
	results, errs := send(h, h.Producer(producer.Options{Interceptors: []producer.Interceptor{prioritize}}), msgs)
	require.NoError(t, errors.Join(errs...))
	var got []int
	for _, res := range results {
		got = append(got, res.Queue.ID)
	}
	assert.Equal(t, want, got, "the queue of each message")
}

// UseCompactedTopic creates the harness's topic as a compacted one.
func UseCompactedTopic(h *harness.Harness) {
	createTopic(h, func(topic *protocol.CreateTopicRequest) { topic.Attributes = "+cleanup.policy=COMPACTION" })
}

func compactedTopicNeedsKeys(t *testing.T, h *harness.Harness, send bulkSend) {
	UseCompactedTopic(h)
	p := h.Producer(producer.Options{})
	msgs := Numbered(h.Topic, bulkSize)
	for i, msg := range msgs {
		msg.Keys = [][]string{nil, {"\t"}, nil, {"key" + strconv.Itoa(i)}}[i%4]
	}
	_, errs := send(h, p, msgs)
	refused := 0
	for i, err := range errs {
		if i%4 == 3 {
			require.NoError(t, err)
		} else if errors.Is(err, rocketmq.ErrInvalid) && !errors.Is(err, rocketmq.ErrOutcomeUnknown) {
			refused++
		}
	}
	require.Equal(t, bulkSize*3/4, refused, "messages with no key that were refused")

	before := p.Stats().Requests
	_, err := p.SendBatch(h.Ctx, []*rocketmq.Message{msgs[3], msgs[7]})
	require.NoError(t, err)
	assert.Equal(t, before+1, p.Stats().Requests, "messages with keys still share a request")
}
