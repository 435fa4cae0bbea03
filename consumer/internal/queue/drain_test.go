package queue_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq/consumer/internal/dispatch"
	"github.com/rocketmq/rocketmq/consumer/internal/queue"
	"github.com/rocketmq/rocketmq/consumer/internal/task"
	"github.com/rocketmq/rocketmq/consumer/internal/test/parttest"
)

func TestADrainStartsNoMessageAndWaitsForThoseThatTheUserHas(t *testing.T) {
	r := newFakedSet(t, patient)
	r.read(r.q)
	msgs := r.take(2)

	r.assign()
	assert.Empty(t, r.takeNow(1))
	require.NoError(t, r.commit(msgs[0]), "a queue that drains may commit")
	statuses := r.set.Statuses()
	require.Len(t, statuses, 1)
	assert.True(t, statuses[0].GivenUp)
	assert.Empty(t, r.interrupts.All())

	r.source().Finish(msgs[1:])
	r.awaitEmpty()
	r.assertSteps("save 1", "removed", "save 2", "unlock")
}

func TestEachWayOfGivingUpHasItsOwnLimit(t *testing.T) {
	t.Parallel()
	const short, never = 50 * time.Millisecond, task.Forever
	for name, test := range map[string]struct {
		drain  queue.Drain
		giveUp func(*fakedSet)
	}{
		"rebalance":   {queue.Drain{OnRebalance: short, OnUnsubscribe: never, OnClose: never}, func(r *fakedSet) { r.assign() }},
		"unsubscribe": {queue.Drain{OnRebalance: never, OnUnsubscribe: short, OnClose: never}, func(r *fakedSet) { r.topic.Vacate() }},
		"close":       {queue.Drain{OnRebalance: never, OnUnsubscribe: never, OnClose: short}, (*fakedSet).beginClose},
	} {
		t.Run(name, func(t *testing.T) {
			r := newFakedSet(t, test.drain)
			r.read(r.q)
			msgs := r.take(3)
			r.source().Finish([]dispatch.Message{msgs[0], msgs[2]})

			began := time.Now()
			test.giveUp(r)
			r.awaitEmpty()
			assert.GreaterOrEqual(t, time.Since(began), short)
			assert.Len(t, r.interrupts.All(), 1)
			r.assertSteps("removed", "save 1", "unlock")
		})
	}
}

func TestALimitOfZeroEndsADrainThatHasBegun(t *testing.T) {
	r := newFakedSet(t, queue.Drain{OnRebalance: task.Forever, OnClose: 0})
	r.read(r.q)
	r.take(1)
	r.assign()
	r.beginClose()
	r.awaitEmpty()
	r.assertSteps("removed", "unlock")
}

func TestACancelledCallThatEndsInTimeIsCommitted(t *testing.T) {
	t.Parallel()
	for name, drain := range map[string]queue.Drain{"Grace": {Grace: task.Forever}, "HoldLock": {HoldLock: true}} {
		t.Run(name, func(t *testing.T) {
			r := newFakedSet(t, drain)
			r.read(r.q)
			msgs := r.take(2)
			r.assign()
			r.Await("the calls to be cancelled", func() bool { return len(r.interrupts.All()) > 0 })
			require.NoError(t, r.commit(msgs[0]))

			r.source().Finish(msgs[1:])
			r.awaitEmpty()
			r.assertSteps("save 1", "removed", "save 2", "unlock")
		})
	}
}

func TestAHeldLockIsLeftToExpireIfACallOutlivesClose(t *testing.T) {
	r := newFakedSet(t, queue.Drain{HoldLock: true})
	r.read(r.q)
	r.source().Finish(r.take(2)[:1])
	r.beginClose()
	r.env.Life.EndDraining()
	r.awaitEmpty()
	assert.Subset(t, r.steps.All(), []string{"save 1", "abandon"})
	assert.NotContains(t, r.steps.All(), "unlock")
}

func TestAQueueThatIsAssignedAgainWhileItDrainsIsAcquiredAfterThat(t *testing.T) {
	r := newFakedSet(t, patient)
	r.read(r.q)
	msgs := r.take(1)
	r.assign()
	r.assign(r.q)
	assert.Len(t, r.locks.All(), 1)
	assert.ErrorIs(t, r.set.AwaitReading(parttest.Ended(), []*queue.Topic{r.topic}), context.Canceled)

	r.source().Finish(msgs)
	require.NoError(t, r.awaitReading())
	r.assertSteps("removed", "save 1", "unlock", "lock", "load", "added")
	assert.EqualValues(t, 1, r.take(1)[0].Received.Offset)
}

func TestCloseAcquiresNoQueue(t *testing.T) {
	r := newFakedSet(t, patient)
	r.read(r.q)
	r.beginClose()
	r.assign(r.Queues...)
	r.awaitEmpty()
	r.assertSteps("removed", "unlock")
}

func TestTheLastCommitIsTriedFourTimesAndOnlyCloseKeepsItsError(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		failures int32
		giveUp   func(*fakedSet)
		want     error
	}{
		"the last try succeeds": {3, (*fakedSet).beginClose, nil},
		"all fail during Close": {4, (*fakedSet).beginClose, assert.AnError},
		"all fail before Close": {4, func(r *fakedSet) { r.assign() }, nil},
	} {
		t.Run(name, func(t *testing.T) {
			r := newFakedSet(t, patient)
			r.read(r.q)
			r.source().Finish(r.take(1))
			r.saveFailures.Store(test.failures)
			test.giveUp(r)
			r.awaitEmpty()
			r.assertSteps("removed", "save 1", "save 1", "save 1", "save 1", "unlock")
			assert.ErrorIs(t, r.set.CloseErr(), test.want)
		})
	}
}
