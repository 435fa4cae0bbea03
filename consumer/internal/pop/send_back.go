package pop

import (
	"time"

	"github.com/rocketmq/rocketmq/consumer/internal/fault"
	"github.com/rocketmq/rocketmq/consumer/internal/retry"
)

func (s *settler) sendBackLocked(e *entry) {
	e.isSendingBack = true
	s.sendBacks++
	m := e.forSender(s.broker.id.Topic)
	s.broker.set.opts.Sender.SendLater(s.broker.requests, []retry.Message{m}, func(_ int, err error) {
		if s.endSendBack(e, err) {
			s.buffer.feed.Ready()
		}
	})
}

// endSendBack reports whether the message waits for a handler after all.
func (s *settler) endSendBack(e *entry, err error) (isWaiting bool) {
	b := s.buffer
	b.mu.Lock()
	defer b.mu.Unlock()
	s.sendBacks--
	e.isSendingBack = false
	if e.state == absent {
		return false
	}
	if err == nil {
		s.succeeded++
		e.outcome = outcome{way: byAck, isFinished: true}
		s.proceedLocked(e)
		return false
	}

	e.outcome.failedSendBacks++
	mayTryAgain := e.outcome.failedSendBacks < maxFailedSendBacks || e.lease.mayBeForgotten
	if mayTryAgain && !b.isStopped {
		return false // the next tick tries again
	}
	s.env.Faults.Forget(e.queue, fault.OpSendBack)
	if e.fate == toMove && !b.isStopped && !e.lease.isLapsed {
		// A call without renewals is better than none. The message would only come again, to fail in the same way.
		e.fate = toHandle
		b.enqueueLocked(e, time.Now())
		s.broker.demand.adjust(1, 0)
		return true
	}
	e.outcome.failedSendBacks = maxFailedSendBacks
	s.chooseAgainLocked(e)
	s.proceedLocked(e)
	return false
}
