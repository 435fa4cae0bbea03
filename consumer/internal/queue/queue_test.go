package queue_test

import (
	"context"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer/internal/dispatch"
	"github.com/rocketmq/rocketmq/consumer/internal/fault"
	"github.com/rocketmq/rocketmq/consumer/internal/fetch"
	"github.com/rocketmq/rocketmq/consumer/internal/lock"
	"github.com/rocketmq/rocketmq/consumer/internal/queue"
	"github.com/rocketmq/rocketmq/consumer/internal/test/parttest"
	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/internal/test/testrun"
	"github.com/rocketmq/rocketmq/remoting"
)

func TestAQueueIsLockedBeforeItsLoadAndUnlockedAfterItsLastCommit(t *testing.T) {
	r := newFakedSet(t, patient)
	r.read(r.q)
	r.assertSteps()
	r.source().Finish(r.take(2))

	r.topic.Vacate()
	require.NoError(t, r.topic.AwaitVacated(r.Ctx))
	r.assertSteps("removed", "save 2", "unlock")
	assert.Zero(t, r.budget.Used())
	assert.EqualValues(t, 1, r.rebalances.Load(), "an empty Set lets its member leave the group")
}

func TestNothingIsReadUntilTheStartIsStored(t *testing.T) {
	r := newFakedSet(t, patient)
	r.saveFailures.Store(2)
	r.read(r.q)
	assert.Equal(t, []string{"lock", "load", "save 0", "save 0", "save 0", "added"}, r.steps.All())
}

func TestAQueueIsNotReadUntilOnRebalanceHasReturnedOrPanicked(t *testing.T) {
	r := newFakedSet(t, patient)
	gate := harness.NewGate(t)
	r.onRebalance = func() {
		gate.Wait()
		panic("no thanks")
	}
	r.assign(r.q)
	r.awaitStep("added")
	require.NoError(t, r.set.Seek(r.Ctx, r.q, rocketmq.AtOffset(1)), "OnRebalance may seek")
	assert.ErrorIs(t, r.set.AwaitReading(parttest.Ended(), []*queue.Topic{r.topic}), context.Canceled)

	gate.Open()
	assert.EqualValues(t, 1, r.take(1)[0].Received.Offset)
	assert.ErrorContains(t, r.Reports.Await(t, fault.OpRebalance), "no thanks")
}

func TestAQueueThatNeverGotItsLockCommitsNothing(t *testing.T) {
	r := newFakedSet(t, patient)
	r.lockIsTaken.Store(true)
	r.assign(r.q)
	r.awaitStep("lock")
	assert.True(t, r.set.Reset(r.q, 2))
	assert.Empty(t, r.set.Statuses())
	assert.ErrorIs(t, r.set.Seek(parttest.Ended(), r.q, rocketmq.Earliest()), context.Canceled)

	// The queues share a writer, so the first commit of another comes after any that the reset has begun.
	r.lockIsTaken.Store(false)
	r.assign(r.Queues...)
	r.awaitStep("added")
	r.assign()
	r.awaitEmpty()
	_, found, err := r.offsets.Load(r.Ctx, r.q)
	require.NoError(t, err)
	assert.False(t, found)
}

func TestAQueueThatIsGivenUpWhileItLoadsStoresItsStartUnannounced(t *testing.T) {
	r := newFakedSet(t, patient)
	r.onLoad = func() error {
		r.assign()
		return nil
	}
	r.assign(r.q)
	r.awaitEmpty()
	assert.Equal(t, []string{"lock", "load", "save 0", "unlock"}, r.steps.All())
}

func TestAResetDuringTheLoadWins(t *testing.T) {
	r := newFakedSet(t, patient)
	r.onLoad = func() error {
		r.set.Reset(r.q, 2)
		return nil
	}
	r.read(r.q)
	assert.EqualValues(t, 2, r.take(1)[0].Received.Offset)
	assert.False(t, r.set.Reset(r.Queues[1], 2))
}

func TestAwaitReadingEndsOnADelayOrOnAnErrorThatWillStay(t *testing.T) {
	t.Parallel()
	t.Run("another member has the lock", func(t *testing.T) {
		r := newFakedSet(t, patient)
		r.lockIsTaken.Store(true)
		r.assign(r.q)
		holder := r.locks.All()[0].holder
		assert.ErrorIs(t, r.set.AwaitReading(parttest.Ended(), []*queue.Topic{r.topic}), context.Canceled)
		holder.LockDelayed(nil)
		assert.NoError(t, r.awaitReading())
		holder.LockDelayed(rocketmq.ErrDenied)
		assert.ErrorIs(t, r.awaitReading(), rocketmq.ErrDenied)
	})
	for cause, want := range map[error]error{remoting.ErrNotSent: nil, rocketmq.ErrDenied: rocketmq.ErrDenied} {
		t.Run(cause.Error(), func(t *testing.T) {
			r := newFakedSet(t, patient)
			r.onLoad = func() error { return cause }
			r.assign(r.q)
			assert.ErrorIs(t, r.awaitReading(), want)
			assert.NoError(t, r.Ctx.Err(), "the wait ends by itself")
			assert.Len(t, r.Reports.Of(fault.OpLoad), 1)
		})
	}
}

func TestAQueueWhoseLockIsLostCommitsNothingAndIsAcquiredAfresh(t *testing.T) {
	r := newFakedSet(t, patient)
	r.read(r.q)
	msgs := r.take(2)
	r.source().Finish(msgs[:1])

	lost := r.locks.All()[0]
	lost.lost.Store(true)
	assert.True(t, r.set.Statuses()[0].LeaseOver)
	assert.ErrorIs(t, r.commit(msgs[1]), queue.ErrNotAssigned)
	lost.holder.LockLost(lock.ErrLost)
	assert.ErrorIs(t, r.interrupts.All()[0], lock.ErrLost)

	require.NoError(t, r.awaitReading())
	r.assertSteps("removed", "unlock", "lock", "load", "added")
	assert.Zero(t, r.take(1)[0].Received.Offset)
}

func TestFinishedWorkIsCommittedAtTheInterval(t *testing.T) {
	r := newFakedSet(t, patient)
	r.env.Life.Go(func() { r.set.CommitEvery(time.Millisecond) })
	r.read(r.q)
	r.source().Finish(r.take(2))
	r.Await("the commit", func() bool { return r.set.Statuses()[0].Committed == 2 })
	r.assertSteps("save 2")
}

func TestAQueueThatIsNotOwnedTakesNoCommitSeekOrSendBack(t *testing.T) {
	r := newFakedSet(t, patient)
	r.read(r.q)
	foreign := dispatch.Message{Received: &rocketmq.Received{Queue: r.Queues[1]}}
	assert.ErrorIs(t, r.commit(foreign, r.take(1)[0]), queue.ErrNotAssigned)
	r.assertSteps("save 1")
	assert.ErrorIs(t, r.set.Seek(r.Ctx, r.Queues[1], rocketmq.Earliest()), queue.ErrNotAssigned)
	assert.ErrorIs(t, r.set.SendBack(r.Ctx, foreign.Received, dispatch.Failure{}), queue.ErrNotAssigned)

	r.beginClose()
	r.awaitEmpty()
	assert.ErrorIs(t, r.commit(), rocketmq.ErrClosed)
	assert.ErrorIs(t, r.set.Seek(r.Ctx, r.q, rocketmq.Earliest()), rocketmq.ErrClosed)
}

func TestAPauseAlsoHoldsForQueuesThatAreAcquiredLater(t *testing.T) {
	r := newFakedSet(t, patient)
	r.set.SetPaused(true, nil)
	r.set.SetPaused(false, r.Queues[1:])
	r.read(r.Queues...)
	paused := func() (each []bool) {
		for _, source := range r.sources.All() {
			each = append(each, source.(fetch.Buffer).Demand().Paused)
		}
		return each
	}
	assert.Equal(t, []bool{true, false}, paused())
	r.set.SetPaused(true, r.Queues[1:])
	assert.Equal(t, []bool{true, true}, paused())
	r.set.SetPaused(false, r.Queues[:1])
	assert.Equal(t, []bool{false, true}, paused())
	r.set.SetPaused(false, nil)
	assert.Equal(t, []bool{false, false}, paused(), "a call for all queues forgets the exceptions")
}

func TestAwaitReadingFindsAFinalErrorBehindAQueueThatStillWaits(t *testing.T) {
	r := newFakedSet(t, patient)
	r.lockIsTaken.Store(true)
	r.assign(r.Queues...)
	r.locks.All()[1].holder.LockDelayed(rocketmq.ErrDenied)
	for range 200 { // the queues are looked at in random order
		require.ErrorIs(t, r.set.AwaitReading(parttest.Ended(), []*queue.Topic{r.topic}), rocketmq.ErrDenied)
	}
}

func TestAResetNeverCommitsAQueueThatIsGivenUpBeforeItIsLocked(t *testing.T) {
	r := newFakedSet(t, patient)
	r.lockIsTaken.Store(true)
	r.env.Life.Go(func() {
		for !r.env.Life.Ended() {
			r.set.Reset(r.q, 2)
			runtime.Gosched()
		}
	})
	for range testrun.Size(1000, 20_000) {
		r.assign(r.q)
		r.assign()
		r.awaitEmpty()
	}
	_, found, err := r.offsets.Load(r.Ctx, r.q)
	require.NoError(t, err)
	assert.False(t, found)
}
