package consumer

import (
	"slices"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/protocol"
)

// Stats describe a consumer at one moment. The counts are of messages, since it was made.
type Stats struct {
	// Handled were finished by a handler or marked as done, and Failed counts each failed attempt.
	Handled, Failed int64
	// DeadLettered were sent to the dead-letter queue by this consumer.
	DeadLettered int64
	// Queues are those that it owns and has an offset for, retry queues among them, sorted.
	Queues []QueueStats
}

// QueueStats describe one queue. Its lag is End - Committed.
type QueueStats struct {
	Queue rocketmq.Queue
	// Committed is the offset last stored. A message that blocks the queue shows as one that does not move.
	Committed int64
	// End is the offset that the queue's next message will get. It stays fresh while the consumer is paused or full.
	End int64
	// Buffered messages wait here for a delivery. InFlight ones are with a handler, or polled and not yet done.
	Buffered, InFlight int
	// OldestPending is when the oldest of those was stored, or zero if there is none.
	OldestPending time.Time
	// LastFetch is when a pull was last answered, with or without messages.
	LastFetch time.Time
}

type counts struct{ handled, failed, deadLettered int64 }

func (q *queue) established() bool { return q.phase == fixed || q.phase == flowing }

func (e *engine) stats() Stats {
	e.mu.Lock()
	stats := Stats{Handled: e.counts.handled, Failed: e.counts.failed, DeadLettered: e.counts.deadLettered}
	for _, q := range e.queues {
		if !q.established() {
			continue
		}
		s := QueueStats{Queue: q.id, Committed: q.saved, End: max(q.end, q.saved), Buffered: q.backlog(), InFlight: q.inFlight, LastFetch: q.lastFetch}
		if oldest := q.oldest(); oldest != nil {
			s.OldestPending = time.UnixMilli(oldest.storedAt)
		}
		stats.Queues = append(stats.Queues, s)
	}
	e.mu.Unlock()
	slices.SortFunc(stats.Queues, func(a, b QueueStats) int { return protocol.CompareQueues(a.Queue, b.Queue) })
	return stats
}

// rates are a topic's recent traffic, for RocketMQ's tools: that of this minute and the one before.
type rates struct{ before, now traffic }

type traffic struct {
	since                    time.Time
	fetched, handled, failed int64
	pulls                    int64 // those that were not held
	pulling, handling        time.Duration
}

func (r *rates) pulled(messages int, took time.Duration, held bool) {
	if r.now.fetched += int64(messages); !held {
		r.now.pulls++
		r.now.pulling += took
	}
}

func (r *rates) age(now time.Time) {
	if now.Sub(r.now.since) >= time.Minute {
		r.before, r.now = r.now, traffic{since: now}
	}
}

func (r *rates) status() protocol.ConsumeStatus {
	a, b := r.before, r.now
	seconds := max(time.Since(a.since).Seconds(), 1)
	millisEach := func(d time.Duration, n int64) float64 { return d.Seconds() * 1000 / float64(max(n, 1)) }
	handled, failed := a.handled+b.handled, a.failed+b.failed
	return protocol.ConsumeStatus{
		PullMillis: millisEach(a.pulling+b.pulling, a.pulls+b.pulls), PullRate: float64(a.fetched+b.fetched) / seconds,
		HandleMillis: millisEach(a.handling+b.handling, handled+failed),
		HandledRate:  float64(handled) / seconds, FailedRate: float64(failed) / seconds, Failed: failed,
	}
}

func newRates() rates {
	start := traffic{since: time.Now()}
	return rates{start, start}
}
