package meter

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/rocketmq/rocketmq/internal/protocol"
)

func TestRatesCoverThisPeriodAndTheOneBefore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var m Meter
		topic := m.AddTopic("t")
		topic.Fetched(600)
		topic.PullTook(4 * time.Millisecond)
		topic.PullTook(2 * time.Millisecond)
		topic.Handled(240)
		topic.Failed(60)
		topic.CallTook(3 * time.Second)

		time.Sleep(Period)
		m.Rotate()
		want := protocol.ConsumeStatus{PullMillis: 3, PullRate: 10, HandleMillis: 10, HandledRate: 4, FailedRate: 1, Failed: 60}
		assert.Equal(t, want, m.Rates()["t"])

		topic.Handled(120)
		time.Sleep(Period)
		m.Rotate()
		assert.Equal(t, protocol.ConsumeStatus{HandledRate: 2}, m.Rates()["t"])
	})
}

func TestTotalsOutliveTheirTopic(t *testing.T) {
	var m Meter
	topic := m.AddTopic("t")
	topic.Handled(3)
	m.RemoveTopic("t")
	topic.Failed(2)
	m.DeadLettered()
	assert.Equal(t, Totals{Handled: 3, Failed: 2, DeadLettered: 1}, m.Totals())
	assert.Empty(t, m.Rates())
}
