package pop

import (
	"errors"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer/internal/fault"
	"github.com/rocketmq/rocketmq/internal/backoff"
	"github.com/rocketmq/rocketmq/internal/cluster"
	"github.com/rocketmq/rocketmq/internal/protocol"
)

// A broker runs a change in two steps: it stores a new checkpoint, and then it acknowledges the old one. If it cannot
// tell the two apart, it acknowledges the new one, and the message is lost. Each engine has its own way to mix them up:
//
//   - The default engine knows a checkpoint by the millisecond in which it was made. So a change waits until the broker's
//     clock has moved on from its receipt, and from any change of a lookalike.
//   - The KV engine before 5.5.1 knows it by the millisecond in which it ends. A client cannot prevent that, because it
//     does not know when its request will run. But the answer shows it, and one more change stores the checkpoint again.

// brokerClockStep is a time in which a broker's clock is sure to move, even if it moves in steps of 16 ms, as on Windows.
const brokerClockStep = 20 * time.Millisecond

// makeChange waits for the answer until the deadline, because only the answer has the new receipt.
func (s *settler) makeChange(r request) {
	done, err := s.awaitTimeToChange(r)
	if err != nil {
		return // no answer is awaited any more, and the buffer is abandoned
	}
	if !s.isStillInTime(r.entry) {
		done()
		return
	}
	sentAt := time.Now()
	limit := max(s.env.RequestTimeout(), r.deadline.Sub(sentAt))
	receipt, err := s.link.change(s.broker.requests, r.receipt, r.change, limit)
	receivedAt := time.Now()
	done()
	s.note(fault.OpChange, err)

	s.buffer.mu.Lock()
	defer s.buffer.mu.Unlock()
	e := r.entry
	e.lease.isBusy = false
	e.lease.hasFailedChange = err != nil
	switch {
	case e.state == absent:
		return
	case err == nil && r.isRenewal:
		e.lease.replace(receipt, receivedAt, sentAt.Add(r.change.after))
	case err == nil && receipt.EndMillis() == r.receipt.EndMillis():
		e.lease.replace(receipt, receivedAt, sentAt.Add(r.change.after))
		e.lease.mayBeForgotten = true
	case err == nil:
		s.succeeded++
		s.buffer.removeLocked(e)
		return
	case mayHaveChanged(err, receivedAt.Sub(sentAt)) && !e.lease.mayBeForgotten:
		e.lease.isLapsed = true
	case errors.Is(err, rocketmq.ErrDenied):
		e.lease.mayChange = false
	case !r.isRenewal:
		return // until the next tick
	}
	if e.state == settling {
		s.chooseAgainLocked(e)
		s.proceedLocked(e)
	}
}

// awaitTimeToChange waits until the default engine can tell r's new checkpoint from the others. The caller calls done
// when its request has ended.
func (s *settler) awaitTimeToChange(r request) (done func(), err error) {
	if wait := brokerClockStep - time.Since(r.receivedAt); wait > 0 {
		if err := backoff.Sleep(s.broker.requests, wait); err != nil {
			return nil, err
		}
	}
	return s.lookalikes.awaitTurn(s.broker.requests, r.receipt)
}

// isStillInTime follows the wait, which may have been long. If the deadline has passed, it ends the message's request.
func (s *settler) isStillInTime(e *entry) bool {
	s.buffer.mu.Lock()
	defer s.buffer.mu.Unlock()
	s.checkDeadlineLocked(e, time.Now())
	if !e.lease.isLapsed {
		return true
	}
	s.skipRequestLocked(e)
	return false
}

// mayHaveChanged reports whether a broker may have run a change that ended in err after that long.
//
// A broker gives SystemError at once if its store refuses, as that of a former master does. It gives the same answer when
// it has waited for its store in vain, and the change may then still be stored.
func mayHaveChanged(err error, took time.Duration) bool {
	const brokerWaitsForStore = 3 * time.Second
	code, _ := cluster.Code(err)
	return fault.IsUnanswered(err) || code == protocol.SystemError && took >= brokerWaitsForStore
}
