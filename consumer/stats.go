package consumer

import (
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer/internal/fetch"
)

// Stats describe a consumer at one moment. The counts are numbers of messages, since the consumer was made.
type Stats struct {
	// Handled counts the messages that have succeeded. On a Pull, those are the messages that Poll or Commit has marked
	// as finished. Failed counts each failed attempt.
	Handled, Failed int64
	// DeadLettered counts the dead letters of this consumer.
	DeadLettered int64
	// Queues are the queues that the consumer owns and has an offset for, sorted. They include those of the retry
	// topic. A Pop first lists one entry for each topic and broker that it pops from.
	Queues []QueueStats
}

// QueueStats describe one queue. Its lag is End - Committed. If End is -1, the lag is unknown.
//
// A Pop describes all of a topic's queues on one broker together, with the queue id -1. Committed is then 0, and End is
// how many messages that broker had left for the group at the last pop.
//
// On a static topic, a move leaves a gap in the offsets. The lag includes that gap until the group has committed past
// it.
type QueueStats struct {
	// Queue is the queue that the other fields describe.
	Queue rocketmq.Queue
	// Committed is the offset that was last committed. It does not move while a message is stuck.
	Committed int64
	// End is the offset that the queue's next message will get. The consumer also keeps it up to date while it is
	// paused, or while its memory is full. It is -1 while the broker does not tell it.
	End int64
	// Buffered counts the messages that wait in this consumer. InFlight counts those that a handler has, or that are
	// polled and unfinished. It also counts those that are being sent back or acknowledged.
	Buffered, InFlight int
	// OldestPending is when the oldest unfinished message in this consumer was stored. It is zero if there is none.
	OldestPending time.Time
	// LastFetch is when a pull or a pop was last answered, with or without messages.
	LastFetch time.Time
	// Err says why the queue is not moving, or is nil. It is a *rocketmq.OpError. It wraps a background fault, or else
	// the handler's last error on the oldest unfinished message.
	Err error `json:"-"`
	// Attempt is the running attempt at the oldest unfinished message, or else its last failed attempt. It is zero if
	// there is no such message, or if that message still waits for its first call.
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
