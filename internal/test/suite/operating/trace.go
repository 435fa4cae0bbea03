package operating

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/admin"
	"github.com/rocketmq/rocketmq/consumer"
	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/internal/test/testenv"
	"github.com/rocketmq/rocketmq/producer"
)

// TraceOf returns the fields of each record that mentions id, once there are at least n, in messages that have id as a key.
func TraceOf(h *harness.Harness, id string, n int) (records [][]string) {
	t := h.T
	t.Helper()
	outside := h.In("")
	h.Await("the trace of "+id, func() bool {
		msgs := slices.DeleteFunc(outside.Stored(h.Config.TraceTopic, 0), func(m *rocketmq.Received) bool { return !slices.Contains(m.Keys, id) })
		records = nil
		for record := range strings.SplitSeq(strings.Join(harness.Bodies(msgs), ""), "\x02") {
			if fields := strings.Split(record, "\x01"); slices.Contains(fields, id) {
				records = append(records, fields)
			}
		}
		return len(records) >= n
	})
	return records
}

// Trace follows a transaction from its send, through a failed attempt, to the retry that succeeds.
func Trace(t *testing.T, h *harness.Harness) {
	h.Config.TraceTopic = CreateTopic(h.In(""), "")
	topic, senders := CreateTopic(h, admin.Transaction), testenv.Name("senders")
	p := h.Producer(producer.Options{
		Group: senders, Topics: []string{topic}, CheckTransaction: Undecided,
		CheckAfter: 24 * time.Hour, // a check that raced with the decision would add records
	})
	sent := Transact(t, p, topic, producer.TxCommit)
	followTrace(h, sent, [][]string{
		{"Pub", senders, topic, "6", "1", sent.OffsetID(), "true"},
		{"EndTransaction", senders, topic, "COMMIT_MESSAGE"},
	})
}

// PlainTrace is Trace for an ordinary message.
func PlainTrace(t *testing.T, h *harness.Harness) {
	h.Config.TraceTopic = CreateTopic(h.In(""), "")
	topic, senders := CreateTopic(h, admin.Normal), testenv.Name("senders")
	sent := harness.SendOne(t, h.Producer(producer.Options{Group: senders}), harness.Text(topic, "plain"))
	followTrace(h, sent, [][]string{{"Pub", senders, topic, "5", "0", sent.OffsetID(), "true"}})
}

// followTrace consumes a message at its second attempt, and expects the records of that beside those of its sending.
func followTrace(h *harness.Harness, sent producer.Result, sending [][]string) {
	t := h.T
	readers := testenv.Name("readers")
	Consume(h, consumer.PushOptions{Group: readers}, harness.FailFirst(1), sent.Queue.Topic).Await(2)
	want := slices.Concat(sending, [][]string{
		{"SubBefore", readers, "0"}, {"SubAfter", "false", "4", readers},
		{"SubBefore", readers, "1"}, {"SubAfter", "true", "0", readers},
	})
	shown := map[string][]int{"Pub": {0, 3, 4, 9, 11, 12, 13}, "EndTransaction": {0, 3, 4, 11}, "SubBefore": {0, 3, 6}, "SubAfter": {0, 4, 6, 8}}
	var got [][]string
	for _, fields := range TraceOf(h, sent.ID, len(want)) {
		var picked []string
		for _, i := range shown[fields[0]] {
			picked = append(picked, fields[i])
		}
		got = append(got, picked)
	}
	require.ElementsMatch(t, want, got)
}

// MissingTraceTopic checks that tracing to a topic that does not exist costs one report and nothing else.
func MissingTraceTopic(t *testing.T, h *harness.Harness) {
	h.Config.TraceTopic = testenv.Name("absent")
	tracingFails(t, h, CreateTopic(h, ""), "", rocketmq.ErrTopicNotFound)
}

func tracingFails(t *testing.T, h *harness.Harness, topic, group string, cause error) {
	var sending, consuming harness.Log[error]
	p := h.Producer(producer.Options{OnError: sending.Add})
	in := Consume(h, consumer.PushOptions{Group: group, OnError: consuming.Add}, harness.FailFirst(1), topic)
	harness.SendOne(t, p, harness.Text(topic, "before"))
	h.Await("a report", func() bool { return len(sending.All()) > 0 })
	harness.SendOne(t, p, harness.Text(topic, "after"))
	in.Await(4)

	ctx := testenv.Context(t)
	require.NoError(t, errors.Join(p.Close(ctx), in.Close(ctx)))
	for _, faults := range [][]error{sending.All(), consuming.All()} {
		require.Len(t, faults, 1)
		var fault *rocketmq.OpError
		require.ErrorAs(t, faults[0], &fault)
		require.Equal(t, "trace", fault.Op)
		require.ErrorIs(t, fault, cause)
	}
}
