package producer_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/test/suite/producing"
	"github.com/rocketmq/rocketmq/internal/test/testenv"
	"github.com/rocketmq/rocketmq/mockbroker"
	"github.com/rocketmq/rocketmq/producer"
)

// checking returns the options of a transactional producer that answers every check so.
func checking(state producer.TxState) producer.Options {
	return producer.Options{Group: "g", Topics: []string{topic}, CheckTransaction: func(context.Context, *rocketmq.Received) (producer.TxState, error) {
		return state, nil
	}}
}

func (r *rig) awaitSettled() {
	testenv.Await(r.t, "a check to settle the message", func() bool { r.Advance(time.Minute); return len(r.Undecided(topic)) == 0 })
}

func TestAHalfMessageThatIsNotDurableIsRolledBack(t *testing.T) {
	t.Parallel()
	r := newRig(t, mockbroker.Options{})
	r.injectSend(0, mockbroker.Fault{Effect: mockbroker.NotDurable})
	_, err := r.producer(checking(producer.TxCommit)).SendTransaction(r.ctx, message("x"), func(context.Context, producer.Result) (producer.TxState, error) {
		t.Error("the local transaction ran")
		return producer.TxCommit, nil
	})
	require.ErrorIs(t, err, rocketmq.ErrNotDurable)
	assert.Empty(t, r.Undecided(topic))
	assert.Empty(t, r.Messages(topic))
}

func TestALostDecisionIsReportedAndLeftToACheck(t *testing.T) {
	t.Parallel()
	r := newRig(t, mockbroker.Options{})
	ends := r.Broker(0).Inject(mockbroker.Fault{Op: mockbroker.EndTransaction})
	r.Broker(0).Inject(mockbroker.Fault{Op: mockbroker.EndTransaction, Times: 1, Effect: mockbroker.Fail})
	res, err := r.producer(checking(producer.TxCommit)).SendTransaction(r.ctx, message("x"), producing.Says(producer.TxCommit, nil))
	require.NoError(t, err)
	assert.ErrorContains(t, r.awaitFault(), "the commit of message "+res.ID+" is left to a check")
	assert.Equal(t, 1, ends.Hits())
	r.awaitSettled()
	assert.Equal(t, "x", r.bodies()[0])
}

func TestTheDecisionIsSentEvenIfTheContextHasEnded(t *testing.T) {
	t.Parallel()
	r := newRig(t, mockbroker.Options{})
	ctx, cancel := context.WithCancel(r.ctx)
	defer cancel()
	_, err := r.producer(checking(producer.TxUnknown)).SendTransaction(ctx, message("x"), func(context.Context, producer.Result) (producer.TxState, error) {
		cancel()
		return producer.TxCommit, nil
	})
	require.NoError(t, err)
	assert.Equal(t, []string{"x"}, r.bodies())
}

func TestACheckDoesNotDecideARunningTransaction(t *testing.T) {
	t.Parallel()
	r := newRig(t, mockbroker.Options{})
	p := r.producer(checking(producer.TxRollback))
	_, err := p.SendTransaction(r.ctx, message("slow"), func(context.Context, producer.Result) (producer.TxState, error) {
		// Once a later message has been checked and rolled back, this one has been asked about too.
		_, err := p.SendTransaction(r.ctx, message("marker"), producing.Says(producer.TxUnknown, nil))
		assert.ErrorIs(t, err, rocketmq.ErrOutcomeUnknown)
		testenv.Await(t, "the marker's check", func() bool { r.Advance(time.Minute); return len(r.Undecided(topic)) < 2 })
		if undecided := r.Undecided(topic); assert.Len(t, undecided, 1) {
			assert.Equal(t, "slow", string(undecided[0].Body))
		}
		return producer.TxCommit, p.Flush(r.ctx)
	})
	require.NoError(t, err)
	assert.Equal(t, []string{"slow"}, r.bodies())
}

func TestAPanicInACheckIsReportedAndAskedAgain(t *testing.T) {
	t.Parallel()
	r := newRig(t, mockbroker.Options{})
	var asked atomic.Int32
	opts := checking(0)
	opts.CheckAfter = 1500 * time.Millisecond
	opts.CheckTransaction = func(_ context.Context, m *rocketmq.Received) (producer.TxState, error) {
		assert.Equal(t, "2", m.System.Get("CHECK_IMMUNITY_TIME_IN_SECONDS"))
		if asked.Add(1) == 1 {
			panic("boom")
		}
		return producer.TxCommit, nil
	}
	_, err := r.producer(opts).SendTransaction(r.ctx, message("x"), producing.Says(producer.TxUnknown, nil))
	require.Error(t, err)
	r.awaitSettled()
	assert.ErrorContains(t, r.awaitFault(), "panic in CheckTransaction: boom")
	assert.Equal(t, "x", r.bodies()[0])
}

func TestChecksGoOnlyToProducersThatCanAnswer(t *testing.T) {
	t.Parallel()
	r := newRig(t, mockbroker.Options{MaxChecks: 1})
	for range 4 {
		_, err := r.producer(producer.Options{Group: "g"}).Send(r.ctx, &rocketmq.Message{Topic: "other", Body: []byte("x")})
		require.NoError(t, err)
	}
	p := r.producer(checking(producer.TxCommit))
	for range 5 {
		_, err := p.SendTransaction(r.ctx, message("x"), producing.Says(producer.TxUnknown, nil))
		require.Error(t, err)
	}
	r.Advance(time.Minute)
	testenv.Await(t, "all five commits", func() bool { return len(r.Messages(topic)) == 5 })
}

func TestARequestWithNoReplyEndsAsStored(t *testing.T) {
	t.Parallel()
	r := newRig(t, mockbroker.Options{})
	p := r.producer(producer.Options{})
	ctx, cancel := context.WithCancel(r.ctx)
	defer cancel()
	failed := make(chan error)
	go func() { _, err := p.Request(ctx, message("ping")); failed <- err }()
	testenv.Await(t, "the request", func() bool { return p.Stats().Sent == 1 })
	cancel()
	err := <-failed
	assert.ErrorIs(t, err, context.Canceled)
	assert.ErrorIs(t, err, rocketmq.ErrOutcomeUnknown)

	_, err = p.Send(r.ctx, message("plain"))
	require.NoError(t, err)
	assert.ErrorContains(t, p.Reply(r.ctx, r.Messages(topic)[1], message("pong")), "was not sent as a request")
}
