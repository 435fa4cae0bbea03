// Package meter counts a consumer's messages: the totals for Stats, and each topic's recent rates for RocketMQ's tools.
// Counting takes no lock.
package meter

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/rocketmq/rocketmq/internal/protocol"
)

// Period is how often Rotate must be called. A topic's rates cover the current period and the one before.
const Period = time.Minute

// A Meter belongs to one consumer. The zero value is ready to use.
type Meter struct {
	handled, failed, deadLettered atomic.Int64

	mu     sync.Mutex // guards topics, and the readings in each Topic
	topics map[string]*Topic
}

// Totals are counts of messages since the consumer was made.
type Totals struct{ Handled, Failed, DeadLettered int64 }

// Totals returns the counts over all topics, including those that were removed.
func (m *Meter) Totals() Totals {
	return Totals{Handled: m.handled.Load(), Failed: m.failed.Load(), DeadLettered: m.deadLettered.Load()}
}

// DeadLettered counts a message that the broker has taken for the dead-letter queue.
func (m *Meter) DeadLettered() { m.deadLettered.Add(1) }

// AddTopic begins to count a topic from zero.
func (m *Meter) AddTopic(name string) *Topic {
	start := reading{at: time.Now()}
	t := &Topic{meter: m, older: start, newer: start}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.topics == nil {
		m.topics = map[string]*Topic{}
	}
	m.topics[name] = t
	return t
}

// RemoveTopic takes a topic out of Rates. What its Topic counts afterwards still adds to the totals.
func (m *Meter) RemoveTopic(name string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.topics, name)
}

// Rotate begins a new period.
func (m *Meter) Rotate() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, t := range m.topics {
		t.older = t.newer
		t.newer = t.read()
	}
}

// Rates returns each topic's recent traffic, by the topic's name.
func (m *Meter) Rates() map[string]protocol.ConsumeStatus {
	m.mu.Lock()
	defer m.mu.Unlock()
	rates := make(map[string]protocol.ConsumeStatus, len(m.topics))
	for name, t := range m.topics {
		rates[name] = ratesBetween(t.older, t.read())
	}
	return rates
}

// A Topic counts the traffic on one topic's queues.
type Topic struct {
	meter *Meter

	fetched, handled, failed atomic.Int64
	timedPulls               atomic.Int64
	pulling, handling        atomic.Int64 // in nanoseconds

	older, newer reading // from the start of the last period and of this one
}

// Fetched counts the messages that a pull brought.
func (t *Topic) Fetched(messages int) { t.fetched.Add(int64(messages)) }

// PullTook times a pull. A pull that the broker was allowed to hold must not be timed.
func (t *Topic) PullTook(d time.Duration) {
	t.timedPulls.Add(1)
	t.pulling.Add(int64(d))
}

// CallTook times a handler call.
func (t *Topic) CallTook(d time.Duration) { t.handling.Add(int64(d)) }

// Handled counts messages that succeeded.
func (t *Topic) Handled(messages int) {
	t.handled.Add(int64(messages))
	t.meter.handled.Add(int64(messages))
}

// Failed counts one failed attempt for each of that many messages.
func (t *Topic) Failed(messages int) {
	t.failed.Add(int64(messages))
	t.meter.failed.Add(int64(messages))
}

// A reading is a Topic's counters at one moment.
type reading struct {
	at                                   time.Time
	fetched, handled, failed, timedPulls int64
	pulling, handling                    time.Duration
}

func (t *Topic) read() reading {
	return reading{
		at:         time.Now(),
		fetched:    t.fetched.Load(),
		handled:    t.handled.Load(),
		failed:     t.failed.Load(),
		timedPulls: t.timedPulls.Load(),
		pulling:    time.Duration(t.pulling.Load()),
		handling:   time.Duration(t.handling.Load()),
	}
}

func ratesBetween(from, to reading) protocol.ConsumeStatus {
	seconds := max(to.at.Sub(from.at).Seconds(), 1)
	handled := to.handled - from.handled
	failed := to.failed - from.failed
	return protocol.ConsumeStatus{
		PullMillis:   millisEach(to.pulling-from.pulling, to.timedPulls-from.timedPulls),
		PullRate:     float64(to.fetched-from.fetched) / seconds,
		HandleMillis: millisEach(to.handling-from.handling, handled+failed),
		HandledRate:  float64(handled) / seconds,
		FailedRate:   float64(failed) / seconds,
		Failed:       failed,
	}
}

func millisEach(total time.Duration, n int64) float64 {
	return total.Seconds() * 1000 / float64(max(n, 1))
}
