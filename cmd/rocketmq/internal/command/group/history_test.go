package group

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// lagOf returns a group with one queue for each pair of a committed offset and an end.
func lagOf(offsets ...[2]int64) []groupLag {
	g := groupLag{Group: "g"}
	for id, pair := range offsets {
		g.Queues = append(g.Queues, queueLag{
			queueName: queueName{Topic: "t", ID: id}, Committed: pair[0], End: pair[1], backlog: backlog{Waiting: pair[1] - pair[0]},
		})
	}
	return []groupLag{g}
}

func TestRatesTrendAndTimeLeft(t *testing.T) {
	start := time.Now()
	for name, c := range map[string]struct {
		then    [2]int64
		after   time.Duration
		in, out float64
		trend   trend
		left    string
	}{
		"it catches up":      {[2]int64{300, 1100}, 10 * time.Second, 10, 30, falling, "40s"},
		"it falls behind":    {[2]int64{100, 1300}, 10 * time.Second, 30, 10, rising, "never"},
		"it keeps its pace":  {[2]int64{1000, 2010}, 10 * time.Second, 101, 100, steady, "never"},
		"it has caught up":   {[2]int64{1000, 1000}, 10 * time.Second, 0, 100, caughtUp, ""},
		"it awaits a commit": {[2]int64{0, 1000}, 4 * time.Second, 0, 0, steady, "never"},
		"it does not move":   {[2]int64{0, 1000}, rateWindow, 0, 0, stuck, "never"},
	} {
		var h history
		first := h.add(lagOf([2]int64{0, 1000}), start)[0]
		assert.Nil(t, first.InRate, name)
		assert.Empty(t, first.catchUpCell(), name)

		got := h.add(lagOf(c.then), start.Add(c.after))[0]
		assert.InDelta(t, c.in, *got.InRate, 0.01, name)
		assert.InDelta(t, c.out, *got.OutRate, 0.01, name)
		assert.Equal(t, c.trend, got.Trend, name)
		assert.Equal(t, c.left, got.catchUpCell(), name)
	}
}

func TestABrokerThatReturnsIsNotTraffic(t *testing.T) {
	var h history
	start := time.Now()
	h.add(lagOf([2]int64{0, 10}), start)
	got := h.add(lagOf([2]int64{5, 10}, [2]int64{90_000, 90_020}), start.Add(time.Second))[0]
	assert.EqualValues(t, 25, got.Waiting)
	assert.Zero(t, *got.InRate)
	assert.InDelta(t, 5, *got.OutRate, 0.01)
}

func TestRatesForgetWhatIsLongAgo(t *testing.T) {
	var h history
	start := time.Now()
	h.add(lagOf([2]int64{0, 1}), start)
	var got watchedTopic
	for second := range int64(100) {
		got = h.add(lagOf([2]int64{5000, 6000 + second}), start.Add(time.Duration(1+second)*time.Second))[0]
	}
	assert.InDelta(t, 1, *got.InRate, 0.01)
	assert.Equal(t, stuck, got.Trend)
	require.LessOrEqual(t, len(h.looks), 32)
}
