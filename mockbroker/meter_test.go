package mockbroker

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestAMeterKeepsItsSizeAndItsRateUnderSteadyLoad(t *testing.T) {
	t.Parallel()
	var m meter
	var now int64
	for ; now < (26 * time.Hour).Milliseconds(); now += 250 {
		m.add(now, 2)
	}
	for p := range periodCount {
		assert.LessOrEqual(t, len(m.buckets[p]), bucketsPerPeriod, p.length())
		assert.InEpsilon(t, 8, m.over(p, now).Rate, 0.03, p.length())
	}
}

func TestARunningTotalRemembersTheLastTwoMidnights(t *testing.T) {
	t.Parallel()
	noon := func(day int) int64 { return time.Date(2030, time.January, day, 12, 0, 0, 0, time.Local).UnixMilli() }
	var total runningTotal
	values := func(day int) []int64 {
		total.passMidnights(noon(day))
		return []int64{total.yesterdayMorning, total.thisMorning, total.current}
	}

	total.add(noon(1), 1)
	assert.Equal(t, []int64{0, 0, 1}, values(1))
	total.add(noon(2), 10)
	assert.Equal(t, []int64{0, 1, 11}, values(2))
	total.add(noon(3), 100)
	assert.Equal(t, []int64{1, 11, 111}, values(3))
	assert.Equal(t, []int64{111, 111, 111}, values(5), "after a day without messages")
}
