package mockbroker_test

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/mockbroker"
	"github.com/rocketmq/rocketmq/mockbroker/internal/store"
	"github.com/rocketmq/rocketmq/remoting"
)

const (
	invisible  = time.Hour
	popRetries = "%RETRY%billing_orders"
)

// wireInBubble runs body in a bubble, with a cluster that has the topic. Each call of dial gives a wire to its first broker.
func wireInBubble(t *testing.T, body func(t *testing.T, c *mockbroker.Cluster, dial func() *wire)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		c := mockbroker.Run(t, mockbroker.Options{InMemory: true})
		require.NoError(t, c.CreateTopic(topic, 1))
		body(t, c, func() *wire { return connectBy(t, c.Config().Dial, c.Broker(0)) })
	})
}

func popHeader(wait time.Duration) *protocol.PopRequest {
	return &protocol.PopRequest{
		QueueRequest: protocol.QueueRequest{Topic: topic, QueueID: protocol.AllQueues}, Group: group,
		MaxMessages: protocol.MaxPopMessages, InvisibleMillis: invisible.Milliseconds(), PollMillis: wait.Milliseconds(),
	}
}

func pop(wait time.Duration) *remoting.Command {
	return protocol.NewCommand(protocol.ReqPop, popHeader(wait), nil)
}

// A popped is a message from a pop's answer.
type popped struct {
	protocol.Receipt
	body       string
	reconsumes int32
}

// pop returns what a pop that does not wait finds.
func (w *wire) pop() []popped {
	w.t.Helper()
	return w.poppedIn(w.call(pop(0)))
}

func (w *wire) poppedIn(resp *remoting.Command) (all []popped) {
	w.t.Helper()
	require.Contains(w.t, []int32{protocol.Success, protocol.PollingTimeout}, resp.Code, resp.Remark)
	var h protocol.PopResponse
	require.NoError(w.t, protocol.DecodeFields(resp.Fields, &h))
	for data := resp.Body; len(data) > 0; {
		var rec protocol.Record
		size, err := rec.Decode(data)
		require.NoError(w.t, err)
		data = data[size:]
		r := protocol.Receipt{Checkpoint: h.Checkpoint, Broker: "broker-a", QueueID: rec.QueueID, Offset: rec.QueueOffset}
		if text := store.Property(&rec, protocol.PropReceipt); text != "" {
			r, err = protocol.ParseReceipt(text)
		} else {
			_, r.Marker = protocol.CutPopRetryTopic(string(rec.Topic), group)
			r.StartOffset, err = h.StartOffset(r.Marker, r.QueueID)
		}
		require.NoError(w.t, err)
		all = append(all, popped{r, string(rec.Body), rec.Reconsumes})
	}
	return all
}

func poppedBodies(msgs []popped) (all []string) {
	for _, m := range msgs {
		all = append(all, m.body)
	}
	return all
}

// begin starts a call, and gives its answer, or nil if the connection ends first.
func (w *wire) begin(req *remoting.Command) <-chan *remoting.Command {
	answer := make(chan *remoting.Command, 1)
	go func() {
		resp, _ := w.Call(w.t.Context(), req)
		answer <- resp
	}()
	return answer
}

func ackHeader(m popped) *protocol.AckRequest {
	queue := protocol.QueueRequest{Topic: m.Marker.Topic(group, topic), QueueID: m.QueueID}
	return &protocol.AckRequest{QueueRequest: queue, Group: group, Offset: m.Offset, Receipt: m.String()}
}

func ack(m popped) *remoting.Command { return protocol.NewCommand(protocol.ReqAck, ackHeader(m), nil) }

func batchAck(msgs ...popped) *remoting.Command {
	var receipts []protocol.Receipt
	for _, m := range msgs {
		receipts = append(receipts, m.Receipt)
	}
	return protocol.NewCommand(protocol.ReqBatchAck, nil, protocol.Marshal(protocol.NewBatchAcks("broker-a", group, topic, slices.Values(receipts))))
}

func change(m popped, d time.Duration, suspend bool) *remoting.Command {
	return protocol.NewCommand(protocol.ReqChangeInvisible,
		&protocol.ChangeInvisibleRequest{AckRequest: *ackHeader(m), InvisibleMillis: d.Milliseconds(), Suspend: suspend}, nil)
}

// change changes a message's invisible time, and returns it with its new receipt.
func (w *wire) change(m popped, d time.Duration) popped {
	w.t.Helper()
	var c protocol.Checkpoint
	require.NoError(w.t, protocol.DecodeFields(w.ok(change(m, d, false)).Fields, &c))
	m.Receipt = m.Changed(c)
	return m
}

func (w *wire) sendAll(bodies ...string) {
	w.t.Helper()
	for _, body := range bodies {
		w.ok(send(topic, body))
	}
}

// sendTimed sends a message whose id is its body, and returns the request that recalls it.
func (w *wire) sendTimed(body string, d time.Duration) *remoting.Command {
	w.t.Helper()
	resp := w.ok(send(topic, body, append(deliverAt(d), protocol.PropID, body)...))
	return protocol.NewCommand(protocol.ReqRecall, &protocol.RecallRequest{Topic: topic, Handle: resp.Fields.Get("recallHandle")}, nil)
}
