package group

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/admin"
)

// offsetsOf returns the offsets of the queues 0, 1 and so on.
func offsetsOf(offsets ...int64) map[rocketmq.Queue]int64 {
	byQueue := map[rocketmq.Queue]int64{}
	for id, offset := range offsets {
		byQueue[rocketmq.Queue{Topic: "orders", Broker: "broker-a", ID: id}] = offset
	}
	return byQueue
}

func TestAPlanToGoForwardSetsNoQueueBack(t *testing.T) {
	p := newPlan("billing", "orders", offsetsOf(5, 5, 5, 5), offsetsOf(2, 9, 9, 5))
	assert.Equal(t, 2, p.dropPassed(offsetsOf(12, 7, 12, 6)))
	assert.Equal(t, offsetsOf(2, 9), p.targets())
}

func TestAResetThatMovesNothingDoesNotHideTheOneBeforeIt(t *testing.T) {
	folder := undoFolder{path: t.TempDir(), about: undoFile{Format: undoFormat, Group: "billing", Topic: "orders"}}
	reset := func(from, to int64, outcome error) error {
		return newPlan("billing", "orders", offsetsOf(from), offsetsOf(to)).carryOut(folder, func() (map[rocketmq.Queue]int64, error) {
			if outcome != nil {
				return nil, outcome
			}
			return offsetsOf(from), nil
		})
	}
	require.NoError(t, reset(3, 9, nil))
	require.NoError(t, reset(9, 9, nil))
	require.ErrorIs(t, reset(9, 0, rocketmq.ErrDenied), errNothingChanged)
	require.ErrorContains(t, reset(9, 0, assert.AnError), "--undo-file")

	saved, err := folder.read("")
	require.NoError(t, err)
	assert.Equal(t, offsetsOf(3), saved.offsets())
}

func TestASecondSkipWaitsUntilTheOwnerHasFollowedTheFirst(t *testing.T) {
	q := admin.GroupQueue{Owners: []admin.Owner{{ID: "a", Offset: 2, Attempt: 1, Stuck: "refused"}}}
	q.Committed = 2
	require.NoError(t, checkFollowed(q))
	q.Committed = 3
	assert.ErrorContains(t, checkFollowed(q), "member a has yet to follow")
}
