package protocol_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq/internal/protocol"
)

func TestAReceiptHasJavasForm(t *testing.T) {
	const text = "10 1700000000000 60000 3 1 b 2 12"
	r, err := protocol.ParseReceipt(text)
	require.NoError(t, err)
	require.Equal(t, protocol.Receipt{
		Checkpoint:  protocol.Checkpoint{PopTime: 1700000000000, InvisibleMillis: 60000, ReviveQueue: 3},
		StartOffset: 10, Marker: protocol.MarkerRetryV1, Broker: "b", QueueID: 2, Offset: 12,
	}, r)
	require.Equal(t, text, r.String())
	changed := r.Changed(protocol.Checkpoint{PopTime: 1700000000500, InvisibleMillis: 9000, ReviveQueue: 3})
	require.Equal(t, "12 1700000000500 9000 3 1 b 2 12", changed.String())

	for _, malformed := range []string{"", "10 1 6 3 1 b 2", "10 1 6 3 7 b 2 12", "10 1 6 3 1  2 12", "x 1 6 3 1 b 2 12"} {
		_, err := protocol.ParseReceipt(malformed)
		require.ErrorContains(t, err, "malformed", malformed)
	}
}

func TestAStartOffsetIsFoundByMarkerAndQueue(t *testing.T) {
	h := protocol.PopResponse{StartOffsets: "0 2 10;1 0 3;0 0 7"}
	offset, err := h.StartOffset(protocol.MarkerPlain, 0)
	require.NoError(t, err)
	require.EqualValues(t, 7, offset)
	offset, err = h.StartOffset(protocol.MarkerRetryV1, 0)
	require.NoError(t, err)
	require.EqualValues(t, 3, offset)
	_, err = h.StartOffset(protocol.MarkerRetryV2, 0)
	require.ErrorContains(t, err, "no entry")
}

func TestABatchAckHasAnEntryForEachCheckpoint(t *testing.T) {
	var receipts []protocol.Receipt
	for _, text := range []string{"10 17 60000 3 0 b 2 10", "0 17 60000 3 1 b 0 9", "10 17 60000 3 0 b 2 12"} {
		r, err := protocol.ParseReceipt(text)
		require.NoError(t, err)
		receipts = append(receipts, r)
	}
	data := protocol.Marshal(protocol.NewBatchAcks("b", "G", "T", slices.Values(receipts)))
	require.JSONEq(t, `{"brokerName":"b","acks":[
		{"c":"G","t":"T","r":"0","so":10,"q":2,"rq":3,"pt":17,"it":60000,"b":"BQ=="},
		{"c":"G","t":"T","r":"1","so":0,"q":0,"rq":3,"pt":17,"it":60000,"b":"AAI="}]}`, string(data))

	body, err := protocol.Unmarshal[protocol.BatchAcks](data)
	require.NoError(t, err)
	var decoded []protocol.Receipt
	for _, ack := range body.Acks {
		decoded = slices.AppendSeq(decoded, ack.Receipts(body.Broker))
	}
	require.ElementsMatch(t, receipts, decoded)
}

func TestPopRetryTopicsAreToldFromOtherNames(t *testing.T) {
	for _, m := range []protocol.Marker{protocol.MarkerPlain, protocol.MarkerRetryV1, protocol.MarkerRetryV2} {
		topic, marker := protocol.CutPopRetryTopic(m.Topic("ns%G", "ns%a_b"), "ns%G")
		require.Equal(t, "ns%a_b", topic)
		require.Equal(t, m, marker)
	}
	for _, name := range []string{"%RETRY%G", "%RETRY%G_", "%RETRY%Go_T", "G_T", "%RETRY%H_T"} {
		topic, marker := protocol.CutPopRetryTopic(name, "G")
		require.Equal(t, name, topic)
		require.Equal(t, protocol.MarkerPlain, marker)
	}
}
