package producing

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/internal/test/testenv"
	"github.com/rocketmq/rocketmq/producer"
)

// Says returns a local transaction that ends so.
func Says(state producer.TxState, err error) func(context.Context, producer.Result) (producer.TxState, error) {
	return func(context.Context, producer.Result) (producer.TxState, error) { return state, err }
}

// A ledger answers checks by the message's body, and remembers them.
type ledger struct {
	answers map[string]producer.TxState
	asked   sync.Map // body to *rocketmq.Received
}

func (l *ledger) options(group, topic string) producer.Options {
	return producer.Options{Group: group, Topics: []string{topic}, CheckTransaction: func(_ context.Context, m *rocketmq.Received) (producer.TxState, error) {
		l.asked.Store(string(m.Body), m)
		return l.answers[string(m.Body)], nil
	}}
}

func (l *ledger) wasAsked(body string) bool { _, ok := l.asked.Load(body); return ok }

// distinctBodies allows for repeats, since a broker that checks every second may check a commit on its way.
func distinctBodies(h *harness.Harness, read Reader, topic string) map[string]string {
	ids := map[string]string{}
	for _, m := range read(h, topic, 0) {
		ids[string(m.Body)] = m.ID
	}
	return ids
}

func transactionsEndAsDecided(t *testing.T, h *harness.Harness, read Reader) {
	ctx, topic := testenv.Context(t), h.NewTopic(1)
	p := h.Producer(new(ledger).options(testenv.Name("tx"), topic)) // no check commits
	target := rocketmq.Queue{Broker: h.Brokers[0].Name}

	declined := errors.New("no funds")
	_, err := p.SendTransaction(ctx, &rocketmq.Message{Topic: topic, Body: []byte("dropped"), Target: target}, Says(producer.TxRollback, declined))
	var txErr *producer.TxError
	require.ErrorAs(t, err, &txErr)
	assert.Equal(t, producer.TxRollback, txErr.State)
	assert.ErrorIs(t, err, declined)
	assert.NotErrorIs(t, err, rocketmq.ErrOutcomeUnknown)

	msg := &rocketmq.Message{Topic: topic, Tag: "t", Body: []byte("kept"), Properties: map[string]string{"k": "v"}, Target: target}
	var seen producer.Result
	res, err := p.SendTransaction(ctx, msg, func(_ context.Context, half producer.Result) (producer.TxState, error) {
		assert.Empty(t, read(h, topic, 0), "a half message is hidden")
		seen = half
		return producer.TxCommit, nil
	})
	require.NoError(t, err)
	assert.Equal(t, seen, res)
	requireSame(t, msg, read(h, topic, 1)[0])
	assert.Equal(t, map[string]string{"kept": res.ID}, distinctBodies(h, read, topic))
}

func undecidedIsChecked(t *testing.T, h *harness.Harness, read Reader) {
	ctx, topic := testenv.Context(t), h.NewTopic(1)
	l := &ledger{answers: map[string]producer.TxState{"unknown": producer.TxCommit, "panic": producer.TxCommit, "undone": producer.TxRollback}}
	p := h.Producer(l.options(testenv.Name("tx"), topic))

	ids := map[string]string{}
	began := time.Now().Truncate(time.Millisecond)
	for body, local := range map[string]func(context.Context, producer.Result) (producer.TxState, error){
		"unknown": Says(producer.TxUnknown, nil),
		"undone":  Says(producer.TxUnknown, nil),
		"panic":   func(context.Context, producer.Result) (producer.TxState, error) { panic("boom") },
	} {
		res, err := p.SendTransaction(ctx, &rocketmq.Message{Topic: topic, Body: []byte(body)}, local)
		var txErr *producer.TxError
		require.ErrorAs(t, err, &txErr)
		require.Equal(t, producer.TxUnknown, txErr.State)
		require.ErrorIs(t, err, rocketmq.ErrOutcomeUnknown)
		ids[body] = res.ID
		if body == "panic" {
			require.ErrorContains(t, err, "boom")
			require.ErrorContains(t, err, "transactions.go", "the stack")
		}
	}
	sent := time.Now()

	h.AwaitDue(t, time.Second, "the checks", func() bool { return l.wasAsked("undone") && len(distinctBodies(h, read, topic)) >= 2 })
	asked, _ := l.asked.Load("undone")
	assert.Equal(t, ids["undone"], asked.(*rocketmq.Received).ID)
	assert.Equal(t, topic, asked.(*rocketmq.Received).Topic)
	assert.WithinRange(t, asked.(*rocketmq.Received).BornAt, began, sent, "sqltx compares this time with that of its records")
	delete(ids, "undone")
	assert.Equal(t, ids, distinctBodies(h, read, topic))
}

func restartedProducerIsAsked(t *testing.T, h *harness.Harness, read Reader) {
	ctx, topic, group := testenv.Context(t), h.NewTopic(1), testenv.Name("tx")
	opts := new(ledger).options(group, topic)
	lost := make(chan error, 1)
	opts.OnError = func(err error) { lost <- err }
	dying := h.Producer(opts)

	gone, cancel := context.WithCancel(ctx)
	cancel()
	res, err := dying.SendTransaction(ctx, &rocketmq.Message{Topic: topic, Body: []byte("orphan")}, func(context.Context, producer.Result) (producer.TxState, error) {
		assert.ErrorIs(t, dying.Close(gone), context.Canceled)
		return producer.TxCommit, nil
	})
	require.NoError(t, err)
	require.ErrorIs(t, <-lost, rocketmq.ErrClosed, "the decision was never sent")

	l := &ledger{answers: map[string]producer.TxState{"orphan": producer.TxCommit}}
	heir := h.Producer(l.options(group, topic))
	h.AwaitDue(t, time.Second, "the check", func() bool { return len(distinctBodies(h, read, topic)) > 0 })
	assert.Equal(t, map[string]string{"orphan": res.ID}, distinctBodies(h, read, topic))
	assert.True(t, l.wasAsked("orphan"))
	assert.Zero(t, heir.Stats().Requests)
}
