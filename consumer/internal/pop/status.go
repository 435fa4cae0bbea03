package pop

import (
	"cmp"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer/internal/fault"
)

// UnknownRest is the Rest of a broker that has answered no pop yet.
const UnknownRest = -1

// A Status is one topic on one broker, at one moment.
type Status struct {
	// Queue has the id protocol.AllQueues.
	Queue rocketmq.Queue
	// Rest is how many messages the broker had left for the group at the last pop, or UnknownRest.
	Rest int64
	// Buffered messages wait for a call. InFlight ones are with a handler, or the broker is being told of their outcome.
	Buffered, InFlight int
	LastPop            time.Time
	// OldestStoredAt and Attempt are those of the message that was stored first.
	OldestStoredAt time.Time
	Attempt        int
	// Err is why the messages are not moving, or nil.
	Err error
}

// Statuses describes the brokers that are popped from, sorted. It makes no request.
func (s *Set) Statuses() []Status {
	var statuses []Status
	for _, b := range s.all() {
		if b.isGivenUp() {
			continue
		}
		status := b.buffer.status()
		status.Queue = b.id
		status.Rest = b.popper.rest.Load()
		if last := b.popper.lastAnswer.Load(); last != nil {
			status.LastPop = *last
		}
		status.Err = cmp.Or(
			s.env.Faults.Failing(b.id, fault.OpPop, fault.OpAck, fault.OpChange),
			s.env.Faults.Failing(rocketmq.Queue{Topic: b.id.Topic}, fault.OpLimit),
			status.Err,
			s.env.Faults.Failing(b.id, fault.OpBuffer),
		)
		statuses = append(statuses, status)
	}
	return statuses
}

func (b *buffer) status() Status {
	b.mu.Lock()
	defer b.mu.Unlock()
	status := Status{Buffered: b.counts[waiting] + b.counts[retryWait], InFlight: b.counts[running] + b.counts[settling]}
	var oldest *entry
	for _, e := range b.entries {
		if oldest == nil || e.logOffset < oldest.logOffset {
			oldest = e
		}
	}
	if oldest == nil {
		return status
	}
	status.OldestStoredAt = oldest.storedAt
	switch {
	case oldest.state == running || oldest.state == settling && oldest.isDelivered:
		status.Attempt = oldest.attempt
	case oldest.isDelivered:
		status.Attempt = oldest.attempt - 1 // the one that has failed in place
	}
	if oldest.lastFailure != nil && !oldest.outcome.isFinished {
		status.Err = oldest.lastFailure
	}
	return status
}
