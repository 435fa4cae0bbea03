package interop

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/internal/test/testenv"
)

// javaModes drive the Java client alone. Real RocketMQ shows that the expectations are right.
var javaModes = map[string]harness.Body{
	"sync":         func(t *testing.T, h *harness.Harness) { javaSends(t, h, Sync) },
	"async":        func(t *testing.T, h *harness.Harness) { javaSends(t, h, Async) },
	"oneway":       func(t *testing.T, h *harness.Harness) { javaSends(t, h, Oneway) },
	"batch":        func(t *testing.T, h *harness.Harness) { javaSends(t, h, Batch) },
	"compressed":   javaCompresses,
	"ordered":      javaKeepsOrder,
	"delayed":      javaDelays,
	"transactions": javaTransacts,
	"filters":      javaFilters,
	"lite pull":    javaPolls,
	"broadcast":    javaBroadcasts,
	"dead letters": javaRetries,
	"namespace":    javaUsesNamespace,
}

func TestJavaWorksInEveryMode(t *testing.T) {
	t.Parallel()
	onMockAndReal(t, func(t *testing.T, h *harness.Harness) {
		h.Run(t, javaModes)
	})
}

// onMockAndReal runs body on each line's shared cluster, and on a mock of that line.
func onMockAndReal(t *testing.T, body harness.Body) {
	t.Run("mock", func(t *testing.T) {
		t.Parallel()
		ForEachLine(t, func(t *testing.T, line Line) { body(t, Mock(t, line)) })
	})
	t.Run("real", func(t *testing.T) {
		t.Parallel()
		OnBothLines(t, body)
	})
}

// numberedForJava returns messages whose bodies and one key are "m0", "m1" and so on.
func numberedForJava(topic string, n int) []JavaMessage {
	msgs := make([]JavaMessage, n)
	for i := range msgs {
		name := fmt.Sprint("m", i)
		msgs[i] = JavaMessage{Topic: topic, Keys: []string{name}, Body: []byte(name)}
	}
	return msgs
}

func sendFromJava(t *testing.T, h *harness.Harness, mode SendMode, msgs []JavaMessage) []JavaResult {
	t.Helper()
	results, err := StartJavaProducer(h, JavaProducerOptions{}).Send(testenv.Context(t), mode, msgs...)
	require.NoError(t, err)
	return results
}

func deliveredBodies(deliveries []JavaDelivery) (bodies []string) {
	for _, d := range deliveries {
		bodies = append(bodies, string(d.Body))
	}
	return bodies
}

func javaSends(t *testing.T, h *harness.Harness, mode SendMode) {
	topic := h.NewTopic(2)
	msgs := numberedForJava(topic, 40)
	for i := range msgs {
		msgs[i].Tag, msgs[i].Flag = "订单", int32(i)
		msgs[i].Properties = map[string]string{"城市": "杭州😀", "$ref": "$"}
	}
	results := sendFromJava(t, h, mode, msgs)
	stored := map[string]JavaReceived{}
	for _, m := range JavaReadAll(h, topic, len(msgs)) {
		stored[string(m.Body)] = m
	}
	require.Len(t, stored, len(msgs))
	for i, want := range msgs {
		got := stored[string(want.Body)]
		assert.Equal(t, want, JavaMessage{Topic: got.Topic, Tag: got.Tag, Keys: got.Keys, Body: got.Body, Properties: got.Properties, Flag: got.Flag})
		assert.Equal(t, results[i].ID, got.ID)
		if mode != Oneway {
			assert.Equal(t, JavaResult{ID: got.ID, OffsetID: got.OffsetID, Queue: got.Queue, Offset: got.Offset, Status: "SEND_OK"}, results[i])
		}
	}
}

func javaCompresses(t *testing.T, h *harness.Harness) {
	topic, body := h.NewTopic(1), strings.Repeat("压缩", 5000)
	flags := map[string]int32{"LZ4": 0x101, "ZSTD": 0x201, "ZLIB": 0x301}
	for codec := range flags {
		_, err := StartJavaProducer(h, JavaProducerOptions{Compression: codec}).
			Send(testenv.Context(t), Sync, JavaMessage{Topic: topic, Tag: codec, Body: []byte(body)})
		require.NoError(t, err)
	}
	for _, m := range JavaReadAll(h, topic, len(flags)) {
		assert.Equal(t, body, string(m.Body))
		assert.Equal(t, flags[m.Tag]&0x700, m.SysFlag&0x700, m.Tag)
	}
}

func javaKeepsOrder(t *testing.T, h *harness.Harness) {
	topic := h.NewTopic(2)
	msgs := numberedForJava(topic, 30)
	want, got := map[string][]string{}, map[string][]string{}
	for i := range msgs {
		key := fmt.Sprint("key", i%5)
		msgs[i].ShardingKey, msgs[i].Tag = key, key
		want[key] = append(want[key], string(msgs[i].Body))
		if i == 7 {
			want[key] = append(want[key], "m7")
		}
	}
	sendFromJava(t, h, Sync, msgs)
	c := StartJavaPush(h, JavaPushOptions{JavaConsumerOptions: JavaSubscribe("", topic), Orderly: true, Failures: map[string]int{"m7": 1}})
	for _, d := range c.Await(t, len(msgs)+1) {
		got[d.Tag] = append(got[d.Tag], string(d.Body))
	}
	assert.Equal(t, want, got)
	owned, err := c.Owned(testenv.Context(t), topic)
	require.NoError(t, err)
	assert.Len(t, owned, 2*len(h.Brokers))
}

func javaDelays(t *testing.T, h *harness.Harness) {
	topic := h.NewTopic(1)
	c := StartJavaPush(h, JavaPushOptions{JavaConsumerOptions: JavaSubscribe("", topic)})
	sent := sendFromJava(t, h, Sync, []JavaMessage{{Topic: topic, Body: []byte("later"), DelayLevel: 2}})
	got := c.Await(t, 1)[0]
	assert.Equal(t, sent[0].ID, got.ID)
	assert.GreaterOrEqual(t, got.StoredAt.Sub(got.BornAt), 3*time.Second)
}

func javaTransacts(t *testing.T, h *harness.Harness) {
	topic := h.NewTopic(1)
	p := StartJavaProducer(h, JavaProducerOptions{})
	send := func(body string, local, check TxState) JavaResult {
		r, err := p.SendTransaction(testenv.Context(t), JavaMessage{Topic: topic, Body: []byte(body)}, local, check)
		require.NoError(t, err)
		return r
	}
	send("rolled back", TxRollback, TxRollback)
	send("committed", TxCommit, TxUnknown)
	refused, accepted := send("refused on check", TxUnknown, TxRollback), send("accepted on check", TxUnknown, TxCommit)
	testenv.Await(t, "both checks", func() bool {
		checked := map[string]bool{}
		for _, m := range p.Checks() {
			checked[m.System["UNIQ_KEY"]] = true
		}
		return checked[refused.ID] && checked[accepted.ID]
	})
	// A check can cross the decision, and then a broker stores the message twice.
	visible := map[string]bool{}
	testenv.Await(t, "both commits", func() bool {
		for _, m := range JavaReadAll(h, topic, 2) {
			visible[string(m.Body)] = true
		}
		return len(visible) >= 2
	})
	assert.Equal(t, map[string]bool{"committed": true, "accepted on check": true}, visible)
}

func javaFilters(t *testing.T, h *harness.Harness) {
	topic := h.NewTopic(1)
	msgs := numberedForJava(topic, 6)
	for i := range msgs {
		msgs[i].Tag, msgs[i].Properties = []string{"a", "b", "丙"}[i%3], map[string]string{"n": fmt.Sprint(i)}
		msgs[i].ShardingKey = "one queue"
	}
	sendFromJava(t, h, Sync, msgs)
	for sub, want := range map[JavaSubscription][]string{
		{Topic: topic, Tags: "a || 丙"}:               {"m0", "m2", "m3", "m5"},
		{Topic: topic, SQL: "n > 1 AND TAGS <> 'a'"}: {"m2", "m4", "m5"},
	} {
		c := StartJavaPush(h, JavaPushOptions{JavaConsumerOptions: JavaConsumerOptions{Subscriptions: []JavaSubscription{sub}}, Threads: 1})
		assert.Equal(t, want, deliveredBodies(c.Await(t, len(want))))
	}
}

func javaPolls(t *testing.T, h *harness.Harness) {
	topic, ctx := h.NewTopic(1), testenv.Context(t)
	queue := JavaQueue{Topic: topic, Broker: h.Brokers[0].Name}
	msgs := numberedForJava(topic, 4)
	for i := range msgs {
		msgs[i].Target = queue
	}
	poll := func(c JavaPull, n int) (bodies []string) {
		for len(bodies) < n {
			got, err := c.Poll(ctx, 100*time.Millisecond)
			require.NoError(t, err)
			for _, m := range got {
				bodies = append(bodies, string(m.Body))
			}
		}
		return bodies
	}
	opts := JavaPullOptions{JavaConsumerOptions: JavaSubscribe(testenv.Name("group"), topic)}
	sendFromJava(t, h, Sync, msgs[:3])
	first := StartJavaPull(h, opts)
	assert.Equal(t, []string{"m0", "m1", "m2"}, poll(first, 3))
	require.NoError(t, first.Commit(ctx))
	require.NoError(t, first.Close(ctx))

	sendFromJava(t, h, Sync, msgs[3:])
	opts.Assign = []JavaQueue{queue}
	second := StartJavaPull(h, opts)
	assert.Equal(t, []string{"m3"}, poll(second, 1))
	require.NoError(t, second.Seek(ctx, queue, 2))
	assert.Equal(t, []string{"m2", "m3"}, poll(second, 2))
}

func javaBroadcasts(t *testing.T, h *harness.Harness) {
	topic := h.NewTopic(2)
	opts := JavaPushOptions{JavaConsumerOptions: JavaSubscribe(testenv.Name("group"), topic)}
	opts.Broadcast = true
	members := []*JavaPush{StartJavaPush(h, opts), StartJavaPush(h, opts)}
	sendFromJava(t, h, Sync, numberedForJava(topic, 4))
	for _, c := range members {
		assert.ElementsMatch(t, []string{"m0", "m1", "m2", "m3"}, deliveredBodies(c.Await(t, 4)))
	}
}

func javaRetries(t *testing.T, h *harness.Harness) {
	topic, group, ctx := h.NewTopic(1), testenv.Name("group"), testenv.Context(t)
	// Java would find the retry topic, which its first heartbeat creates, only after half a minute.
	require.NoError(t, h.CreateTopic("%RETRY%"+group, 1))
	c := StartJavaPush(h, JavaPushOptions{JavaConsumerOptions: JavaSubscribe(group, topic), Failures: map[string]int{"*": 99}, MaxReconsumeTimes: 2})
	id := sendFromJava(t, h, Sync, numberedForJava(topic, 1))[0].ID
	dead := JavaReadAll(h, "%DLQ%"+group, 1)
	assert.Equal(t, id, dead[0].ID)
	assert.Equal(t, topic, dead[0].System["RETRY_TOPIC"])
	require.NoError(t, c.Close(ctx))
	require.Len(t, c.Deliveries(), 3)
	for i, d := range c.Deliveries() {
		assert.Equal(t, id, d.ID)
		assert.Equal(t, topic, d.Topic)
		assert.Equal(t, i, d.ReconsumeTimes)
	}
}

func javaUsesNamespace(t *testing.T, h *harness.Harness) {
	topic, cfg := testenv.Name("topic"), JavaConfig{Namespace: "ns"}
	require.NoError(t, h.CreateTopic("ns%"+topic, 1))
	_, err := StartJavaProducer(h, JavaProducerOptions{JavaConfig: cfg}).Send(testenv.Context(t), Sync, numberedForJava(topic, 1)...)
	require.NoError(t, err)
	opts := JavaPushOptions{JavaConsumerOptions: JavaSubscribe("", topic)}
	opts.JavaConfig = cfg
	assert.Equal(t, topic, StartJavaPush(h, opts).Await(t, 1)[0].Topic)
	assert.Equal(t, "ns%"+topic, JavaReadAll(h, "ns%"+topic, 1)[0].Topic)
}
