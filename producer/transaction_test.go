package producer_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/test/harness"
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

func awaitSettled(h *harness.Harness) {
	testenv.Await(h.T, "a check to settle the message", func() bool { h.Mock.Advance(time.Minute); return len(h.Mock.Undecided(topic)) == 0 })
}

func TestAHalfMessageThatIsNotDurableIsRolledBack(t *testing.T) {
	t.Parallel()
	h := onOwnMock(t, mockbroker.Options{})
	injectSend(h, 0, mockbroker.Fault{Effect: mockbroker.NotDurable})
	_, err := newProducer(h, checking(producer.TxCommit)).SendTransaction(h.Ctx, message("x"), func(context.Context, producer.Result) (producer.TxState, error) {
		t.Error("the local transaction ran")
		return producer.TxCommit, nil
	})
	require.ErrorIs(t, err, rocketmq.ErrNotDurable)
	assert.Empty(t, h.Mock.Undecided(topic))
	assert.Empty(t, h.Mock.Messages(topic))
}

func TestALostDecisionIsReportedAndLeftToACheck(t *testing.T) {
	t.Parallel()
	h := onOwnMock(t, mockbroker.Options{})
	h.Faults.Allow("end transaction")
	ends := h.Mock.Broker(0).Inject(mockbroker.Fault{Op: mockbroker.EndTransaction})
	h.Mock.Broker(0).Inject(mockbroker.Fault{Op: mockbroker.EndTransaction, Times: 1, Effect: mockbroker.Fail})
	res, err := newProducer(h, checking(producer.TxCommit)).SendTransaction(h.Ctx, message("x"), producing.Says(producer.TxCommit, nil))
	require.NoError(t, err)
	assert.ErrorContains(t, h.Faults.Await("end transaction"), "the commit of message "+res.ID+" is left to a check")
	assert.Equal(t, 1, ends.Hits())
	awaitSettled(h)
	assert.Equal(t, "x", storedBodies(h)[0])
}

func TestTheDecisionIsSentEvenIfTheContextHasEnded(t *testing.T) {
	t.Parallel()
	h := onOwnMock(t, mockbroker.Options{})
	ctx, cancel := context.WithCancel(h.Ctx)
	defer cancel()
	_, err := newProducer(h, checking(producer.TxUnknown)).SendTransaction(ctx, message("x"), func(context.Context, producer.Result) (producer.TxState, error) {
		cancel()
		return producer.TxCommit, nil
	})
	require.NoError(t, err)
	assert.Equal(t, []string{"x"}, storedBodies(h))
}

func TestACheckDoesNotDecideARunningTransaction(t *testing.T) {
	t.Parallel()
	h := onOwnMock(t, mockbroker.Options{})
	p := newProducer(h, checking(producer.TxRollback))
	_, err := p.SendTransaction(h.Ctx, message("slow"), func(context.Context, producer.Result) (producer.TxState, error) {
		// Once a later message has been checked and rolled back, this one has been asked about too.
		_, err := p.SendTransaction(h.Ctx, message("marker"), producing.Says(producer.TxUnknown, nil))
		assert.ErrorIs(t, err, rocketmq.ErrOutcomeUnknown)
		testenv.Await(t, "the marker's check", func() bool { h.Mock.Advance(time.Minute); return len(h.Mock.Undecided(topic)) < 2 })
		if undecided := h.Mock.Undecided(topic); assert.Len(t, undecided, 1) {
			assert.Equal(t, "slow", string(undecided[0].Body))
		}
		return producer.TxCommit, p.Flush(h.Ctx)
	})
	require.NoError(t, err)
	assert.Equal(t, []string{"slow"}, storedBodies(h))
}

func TestAPanicInACheckIsReportedAndAskedAgain(t *testing.T) {
	t.Parallel()
	h := onOwnMock(t, mockbroker.Options{})
	h.Faults.Allow("check transaction")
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
	_, err := newProducer(h, opts).SendTransaction(h.Ctx, message("x"), producing.Says(producer.TxUnknown, nil))
	require.Error(t, err)
	awaitSettled(h)
	assert.ErrorContains(t, h.Faults.Await("check transaction"), "panic in CheckTransaction: boom")
	assert.Equal(t, "x", storedBodies(h)[0])
}

func TestChecksGoOnlyToProducersThatCanAnswer(t *testing.T) {
	t.Parallel()
	h := onOwnMock(t, mockbroker.Options{MaxChecks: 1})
	for range 4 {
		_, err := newProducer(h, producer.Options{Group: "g"}).Send(h.Ctx, &rocketmq.Message{Topic: "other", Body: []byte("x")})
		require.NoError(t, err)
	}
	p := newProducer(h, checking(producer.TxCommit))
	for range 5 {
		_, err := p.SendTransaction(h.Ctx, message("x"), producing.Says(producer.TxUnknown, nil))
		require.Error(t, err)
	}
	h.Mock.Advance(time.Minute)
	testenv.Await(t, "all five commits", func() bool { return len(h.Mock.Messages(topic)) == 5 })
}

func TestARequestWithNoReplyEndsAsStored(t *testing.T) {
	t.Parallel()
	h := onOwnMock(t, mockbroker.Options{})
	p := newProducer(h, producer.Options{})
	ctx, cancel := context.WithCancel(h.Ctx)
	defer cancel()
	failed := make(chan error)
	go func() { _, err := p.Request(ctx, message("ping")); failed <- err }()
	testenv.Await(t, "the request", func() bool { return p.Stats().Sent == 1 })
	cancel()
	err := <-failed
	assert.ErrorIs(t, err, context.Canceled)
	assert.ErrorIs(t, err, rocketmq.ErrOutcomeUnknown)

	_, err = p.Send(h.Ctx, message("plain"))
	require.NoError(t, err)
	assert.ErrorContains(t, p.Reply(h.Ctx, h.Mock.Messages(topic)[1], message("pong")), "was not sent as a request")
}
