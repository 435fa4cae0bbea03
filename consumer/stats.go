package consumer

import (
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer/internal/fetch"
)

// Stats describe a consumer at one moment. The counts are of messages, since it was made.
type Stats struct {
	// Handled were finished by a handler or marked as done, and Failed counts each failed attempt.
	Handled, Failed int64
	// DeadLettered were sent to the dead-letter queue by this consumer.
	DeadLettered int64
	// Queues are those that it owns and has an offset for, retry queues among them, sorted.
	// Before them, a Pop lists one for each topic and broker that it pops from.
	Queues []QueueStats
}

// QueueStats describe one queue. Its lag is End - Committed, unless End is -1. On a static topic, that includes the gap
// in the offsets that a move leaves, until the group has committed past it.
//
// A Pop describes all of a topic's queues on one broker together, with the queue id -1. Committed is then 0, and End is
// how many messages that broker had left for the group at the last pop.
type QueueStats struct {
	Queue rocketmq.Queue
	// Committed is the offset last stored. A message that blocks the queue shows as one that does not move.
	Committed int64
	// End is the offset that the queue's next message will get. It stays fresh while the consumer is paused or full.
	// It is -1 while the broker does not tell it, so that an unknown lag does not look like 0.
	End int64
	// Buffered messages wait here for a delivery. InFlight ones are with a handler, or polled and not yet done.
	Buffered, InFlight int
	// OldestPending is when the oldest of those was stored, or zero if there is none.
	OldestPending time.Time
	// LastFetch is when a pull was last answered, with or without messages.
	LastFetch time.Time
	// Err is why the queue is not moving, or nil. It is a *rocketmq.OpError that wraps a background fault, or the
	// handler's last error on the oldest unfinished message.
	Err error `json:"-"`
	// Attempt is that of the oldest unfinished message: the one under way, or else the last that has failed.
	// It is zero if there is no such message, or if it still waits for its first call.
	Attempt int
}

func (c *core) stats() Stats {
	var queues []QueueStats
	for _, b := range c.pops.Statuses() {
		queues = append(queues, QueueStats{
			Queue:         b.Queue,
			End:           b.Rest,
			Buffered:      b.Buffered,
			InFlight:      b.InFlight,
			OldestPending: b.OldestStoredAt,
			LastFetch:     b.LastPop,
			Err:           b.Err,
			Attempt:       b.Attempt,
		})
	}
	for _, q := range c.queues.Statuses() {
		end := q.End
		if end != fetch.UnknownEnd {
			end = max(end, q.Committed)
		}
		queues = append(queues, QueueStats{
			Queue:         q.Queue,
			Committed:     q.Committed,
			End:           end,
			Buffered:      q.Backlog,
			InFlight:      q.InFlight,
			OldestPending: q.OldestStoredAt,
			LastFetch:     q.LastFetch,
			Err:           q.Err,
			Attempt:       q.Attempt,
		})
	}
	totals := c.meter.Totals() // after the queues, so that it counts every message that they show as finished
	return Stats{Handled: totals.Handled, Failed: totals.Failed, DeadLettered: totals.DeadLettered, Queues: queues}
}
