package mockbroker

import (
	"slices"
	"time"

	"github.com/rocketmq/rocketmq/internal/protocol"
)

// A period is a length of time, up to now, for which RocketMQ reports a sum or a rate.
type period int

const (
	last10Seconds period = iota
	lastMinute
	last10Minutes
	lastHour
	lastDay
	periodCount
)

func (p period) length() time.Duration {
	return [periodCount]time.Duration{10 * time.Second, time.Minute, 10 * time.Minute, time.Hour, 24 * time.Hour}[p]
}

// bucketsPerPeriod bounds a meter's memory. A bucket leaves its period whole, so a sum may lack up to one bucket's
// worth of its oldest messages.
const bucketsPerPeriod = 50

// A bucket holds the counts of a short time.
type bucket struct {
	start              int64
	messages, requests int64
}

// A meter counts messages over each period. It needs no timer: it drops old buckets as it adds new ones.
// The zero value has counted nothing. Times are in milliseconds.
type meter struct {
	buckets [periodCount][]bucket // oldest first
}

// add counts one request, which carried some messages.
func (m *meter) add(now int64, messages int) {
	for p := range periodCount {
		buckets, length := m.buckets[p], p.length().Milliseconds()
		if len(buckets) == 0 || now-buckets[len(buckets)-1].start >= length/bucketsPerPeriod {
			buckets = slices.DeleteFunc(buckets, func(b bucket) bool { return now-b.start >= length })
			buckets = append(buckets, bucket{start: now})
			m.buckets[p] = buckets
		}
		newest := &buckets[len(buckets)-1]
		newest.messages += int64(messages)
		newest.requests++
	}
}

// over returns the figures of a period. A nil meter has counted nothing.
func (m *meter) over(p period, now int64) protocol.StatsItem {
	if m == nil {
		return protocol.StatsItem{}
	}
	var messages, requests int64
	for _, b := range m.buckets[p] {
		if now-b.start < p.length().Milliseconds() {
			messages += b.messages
			requests += b.requests
		}
	}
	return protocol.StatsItem{
		Sum:     messages,
		Rate:    float64(messages) / p.length().Seconds(),
		Average: float64(messages) / float64(max(requests, 1)),
	}
}

// A runningTotal counts messages, and remembers its value at the last two midnights of local time.
type runningTotal struct {
	current, thisMorning, yesterdayMorning int64
	nextMidnight                           int64
}

func (t *runningTotal) add(now int64, messages int) {
	t.passMidnights(now)
	t.current += int64(messages)
}

// passMidnights brings the two remembered values up to a time.
func (t *runningTotal) passMidnights(now int64) {
	if now < t.nextMidnight {
		return
	}
	year, month, day := time.UnixMilli(now).Date()
	lastMidnight := time.Date(year, month, day, 0, 0, 0, 0, time.Local).UnixMilli()
	t.yesterdayMorning = t.thisMorning
	if t.nextMidnight < lastMidnight { // nothing was counted in all of yesterday
		t.yesterdayMorning = t.current
	}
	t.thisMorning = t.current
	t.nextMidnight = time.Date(year, month, day+1, 0, 0, 0, 0, time.Local).UnixMilli()
}
