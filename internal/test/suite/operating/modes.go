package operating

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/admin"
	"github.com/rocketmq/rocketmq/consumer"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/internal/test/testenv"
	"github.com/rocketmq/rocketmq/offsetstore"
	"github.com/rocketmq/rocketmq/producer"
)

// EveryMode sends and consumes in each mode that a proxy serves too. What it varies is the harness: a namespace,
// credentials, TLS, the kind of address. It checks the names on the wire from outside the namespace.
func EveryMode(t *testing.T, h *harness.Harness) {
	h.Run(t, map[string]harness.Body{
		"PlainSendsArriveByPushPullAndBroadcast": plainSendsArriveByPushPullAndBroadcast,
		"ABatchSentTwiceIsPrefixedOnce":          aBatchSentTwiceIsPrefixedOnce,
		"RetriesReturnToTheirOwnTopicsHandler":   retriesReturnToTheirOwnTopicsHandler,
		"OrderHoldsThroughADeadLetter":           orderHoldsThroughADeadLetter,
		"DelayedMessagesArrive":                  delayedMessagesArrive,
		"TimersAreRecalledUntilTheyAreDue":       timersAreRecalledUntilTheyAreDue,
		"ARecallIsTraced":                        aRecallIsTraced,
		"TransactionsAreSettled":                 transactionsAreSettled,
	})
}

func wireName(h *harness.Harness, name string) string {
	if h.Config.Namespace == "" {
		return name
	}
	return h.Config.Namespace + "%" + name
}

func plainSendsArriveByPushPullAndBroadcast(t *testing.T, h *harness.Harness) {
	ctx, p, topic := testenv.Context(t), h.Producer(producer.Options{}), CreateTopic(h, admin.Normal)
	require.NoError(t, p.Ping(ctx))
	sent, want := harness.SendOne(t, p, harness.Text(topic, "sync")), []string{"sync", "oneway"}
	require.Equal(t, topic, sent.Queue.Topic)
	require.NoError(t, p.SendOneway(ctx, harness.Text(topic, "oneway")))
	for i := range 50 {
		want = append(want, fmt.Sprint("async ", i))
		require.NoError(t, p.SendAsync(ctx, harness.Text(topic, want[len(want)-1]), func(_ producer.Result, err error) { assert.NoError(t, err) }))
	}
	require.ElementsMatch(t, want, harness.Bodies(h.In("").Stored(wireName(h, topic), len(want))))

	for _, opts := range []consumer.PushOptions{{}, {Broadcast: true, Offsets: offsetstore.NewMemory()}} {
		got := Consume(h, opts, nil, topic).Await(len(want))
		require.ElementsMatch(t, want, harness.Bodies(got))
		m := got[slices.Index(harness.Bodies(got), "sync")]
		require.Equal(t, sent.ID, m.ID)
		require.Equal(t, sent.Queue, m.Queue)
		require.Equal(t, sent.OffsetID(), m.OffsetID())
	}

	group := testenv.Name("group")
	pull, err := consumer.NewPull(h.Config, consumer.PullOptions{Group: group, Start: rocketmq.Earliest(), ManualCommit: true})
	require.NoError(t, err)
	h.CloseWithTest(pull)
	require.NoError(t, pull.Subscribe(ctx, topic, rocketmq.Filter{}))
	require.NoError(t, pull.Start(ctx))
	var polled []*rocketmq.Received
	for len(polled) < len(want) {
		msgs, err := pull.Poll(ctx, 32)
		require.NoError(t, err)
		polled = append(polled, msgs...)
	}
	require.ElementsMatch(t, want, harness.Bodies(polled))
	require.NoError(t, pull.Commit(ctx, polled...))
	AwaitNoLag(h.In(""), wireName(h, group))
}

func aBatchSentTwiceIsPrefixedOnce(t *testing.T, h *harness.Harness) {
	p, topic := h.Producer(producer.Options{}), CreateTopic(h, admin.Normal)
	var (
		batch     []*rocketmq.Message
		want, got []rocketmq.Message
	)
	for i := range 10 {
		m := rocketmq.Message{Topic: topic, Tag: fmt.Sprint("tag", i), Keys: []string{fmt.Sprint("key", i)}, Body: fmt.Append(nil, i)}
		stored := m
		stored.Topic = wireName(h, topic)
		batch, want = append(batch, &m), append(want, stored, stored)
	}
	for range 2 {
		_, err := p.SendBatch(testenv.Context(t), batch)
		require.NoError(t, err)
		require.Equal(t, topic, batch[0].Topic)
	}
	for _, m := range h.In("").Stored(wireName(h, topic), 20) {
		got = append(got, m.Message)
	}
	require.ElementsMatch(t, want, got)
}

func retriesReturnToTheirOwnTopicsHandler(t *testing.T, h *harness.Harness) {
	p, group := h.Producer(producer.Options{}), testenv.Name("group")
	one, two := CreateTopic(h, admin.Normal), CreateTopic(h, admin.Normal)
	in := Consume(h, consumer.PushOptions{Group: group, MaxAttempts: 2}, func(context.Context, *rocketmq.Received) error {
		return errors.New("never")
	}, one, two)
	var want, got []string
	for _, topic := range []string{one, two} {
		id := harness.SendOne(t, p, harness.Text(topic, "x")).ID
		want = append(want, fmt.Sprintln(topic, id, 1, topic), fmt.Sprintln(topic, id, 2, "%RETRY%"+group))
	}
	for _, m := range in.Await(4) {
		got = append(got, fmt.Sprintln(m.Topic, m.ID, m.Attempt, m.Queue.Topic))
	}
	require.ElementsMatch(t, want, got)

	letters := AwaitDeadLetters(h.In(""), wireName(h, group), time.Time{}, 2)
	require.ElementsMatch(t, []string{wireName(h, one), wireName(h, two)}, []string{letters[0].Topic, letters[1].Topic})
}

func orderHoldsThroughADeadLetter(t *testing.T, h *harness.Harness) {
	ctx, p, topic := testenv.Context(t), h.Producer(producer.Options{}), CreateTopic(h, admin.FIFO)
	for i := range 6 {
		msg := &rocketmq.Message{Topic: topic, ShardingKey: "order-1", Body: fmt.Append(nil, i)}
		require.NoError(t, p.SendAsync(ctx, msg, func(_ producer.Result, err error) { assert.NoError(t, err) }))
	}
	opts := consumer.PushOptions{Group: testenv.Name("group"), Orderly: true, MaxAttempts: 2, RetryPause: time.Millisecond}
	in := Consume(h, opts, func(_ context.Context, m *rocketmq.Received) error {
		if string(m.Body) == "2" {
			return errors.New("never")
		}
		return nil
	}, topic)
	require.Equal(t, []string{"0", "1", "2", "2", "3", "4", "5"}, harness.Bodies(in.Await(7)))
	require.Equal(t, []string{"2"}, harness.Bodies(AwaitDeadLetters(h, opts.Group, time.Time{}, 1)))
}

func delayedMessagesArrive(t *testing.T, h *harness.Harness) {
	p, topic := h.Producer(producer.Options{}), CreateTopic(h, admin.Delay)
	want := []string{"level"}
	harness.SendOne(t, p, &rocketmq.Message{Topic: topic, Body: []byte("level"), DelayLevel: 1})
	if h.V5 {
		want = append(want, "timer")
		harness.SendOne(t, p, &rocketmq.Message{Topic: topic, Body: []byte("timer"), DeliverAt: time.Now().Add(2 * time.Second)})
	}
	require.ElementsMatch(t, want, harness.Bodies(Consume(h, consumer.PushOptions{}, nil, topic).Await(len(want))))
}

// Transactional returns a producer of a group that commits whatever it is asked about, unless its body is "rollback".
func Transactional(h *harness.Harness, group, topic string) (*producer.Producer, *harness.Log[*rocketmq.Received]) {
	checks := new(harness.Log[*rocketmq.Received])
	return h.Producer(producer.Options{
		Group: group, Topics: []string{topic},
		CheckTransaction: func(_ context.Context, m *rocketmq.Received) (producer.TxState, error) {
			checks.Add(m)
			if string(m.Body) == producer.TxRollback.String() {
				return producer.TxRollback, nil
			}
			return producer.TxCommit, nil
		},
	}), checks
}

// Undecided answers every check with TxUnknown.
func Undecided(context.Context, *rocketmq.Received) (producer.TxState, error) {
	return producer.TxUnknown, nil
}

// Transact sends a message whose local transaction ends in state, and whose body is the state's name.
func Transact(t *testing.T, p *producer.Producer, topic string, state producer.TxState) producer.Result {
	t.Helper()
	res, err := p.SendTransaction(testenv.Context(t), harness.Text(topic, state.String()), func(context.Context, producer.Result) (producer.TxState, error) {
		return state, nil
	})
	if state == producer.TxCommit {
		require.NoError(t, err)
	} else {
		require.ErrorAs(t, err, new(*producer.TxError))
	}
	return res
}

func transactionsAreSettled(t *testing.T, h *harness.Harness) {
	topic, group := CreateTopic(h, admin.Transaction), testenv.Name("group")
	p, checks := Transactional(h, group, topic)
	for _, state := range []producer.TxState{producer.TxRollback, producer.TxCommit, producer.TxUnknown} {
		Transact(t, p, topic, state)
	}
	in := Consume(h, consumer.PushOptions{}, nil, topic)
	// A check that races with a decision delivers a second copy, so count each body once.
	distinct := func() []string { return slices.Compact(slices.Sorted(slices.Values(harness.Bodies(in.All())))) }
	h.AwaitDue(t, time.Second, "two commits", func() bool { return len(distinct()) >= 2 })
	require.Equal(t, []string{"commit", "unknown"}, distinct())
	require.Equal(t, topic, checks.All()[0].Topic)
	require.Equal(t, wireName(h, group), checks.All()[0].System.Get(protocol.PropProducerGroup))
}

// Respond answers each request on a topic with "re: " and its body.
func Respond(h *harness.Harness, topic string) {
	p := h.Producer(producer.Options{})
	Consume(h, consumer.PushOptions{}, func(ctx context.Context, m *rocketmq.Received) error {
		return p.Reply(ctx, m, &rocketmq.Message{Body: append([]byte("re: "), m.Body...)})
	}, topic)
}

// RequestReply makes one call, which a proxy cannot carry.
func RequestReply(t *testing.T, h *harness.Harness) {
	topic := CreateTopic(h, "")
	Respond(h, topic)
	reply, err := h.Producer(producer.Options{}).Request(testenv.Context(t), harness.Text(topic, "ping"))
	require.NoError(t, err)
	require.Equal(t, "re: ping", string(reply.Body))
}

// Namespaced runs all that a namespace touches inside a new one.
func Namespaced(t *testing.T, h *harness.Harness) {
	h.In(testenv.Name("ns")).Run(t, map[string]harness.Body{
		"EveryMode": EveryMode, "Admin": Admin, "RequestReply": RequestReply, "Trace": Trace, "MissingTraceTopic": MissingTraceTopic,
	})
}
