package mockbroker_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/mockbroker"
)

func TestARecallIsTooLateByTheClustersClock(t *testing.T) {
	wireInBubble(t, func(t *testing.T, c *mockbroker.Cluster, dial func() *wire) {
		w := dial()
		c.Advance(24*time.Hour + 300*time.Millisecond)
		inTime, late := w.sendTimed("early", time.Hour), w.sendTimed("late", time.Hour)

		c.Advance(time.Hour - 300*time.Millisecond) // to the start of the second in which both are due
		w.ok(inTime)
		assert.Equal(t, []string{"late"}, bodies(c.Scheduled(topic)))
		c.Advance(time.Millisecond)
		assert.Equal(t, protocol.RecallBadDeadline, w.call(late).Remark)

		c.Advance(time.Hour)
		assert.Equal(t, []string{"late"}, bodies(c.Messages(topic)))
		assert.Empty(t, c.Scheduled(topic))
	})
}

func TestARecallOutlivesAFailover(t *testing.T) {
	t.Parallel()
	c, old := startPair(t, mockbroker.Options{})
	old.ok(old.sendTimed("before", time.Hour))
	after := old.sendTimed("after", time.Hour)
	old.sendTimed("kept", time.Hour)
	require.NoError(t, c.Failover(0))
	connect(t, c.Broker(0)).ok(after)
	c.Advance(2 * time.Hour)
	assert.Equal(t, []string{"kept"}, bodies(c.Messages(topic)))
}
