package pop

import (
	"fmt"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer/internal/fault"
)

const (
	// maxTick is the longest time between two looks at a buffer's messages.
	maxTick = time.Second
	// maxWait is how long a message may wait for a worker. It is then released, so that another member can have it.
	maxWait = 5 * time.Second
)

// keepTickingLocked sets the timer, unless it is set. One timer serves all of a buffer's deadlines, and runs only while
// the buffer has messages.
func (s *settler) keepTickingLocked() {
	if s.ticker == nil {
		s.ticker = time.AfterFunc(min(s.broker.set.opts.InvisibleTime/8, maxTick), s.tick)
	}
}

// tick renews the messages whose invisible time is half over, and repeats the requests that have failed.
func (s *settler) tick() {
	now := time.Now()
	b := s.buffer
	b.mu.Lock()
	defer b.mu.Unlock()
	s.ticker = nil

	lapsed := 0
	for _, e := range b.entries {
		if e.lease.isBusy {
			continue
		}
		left := e.lease.deadline.Sub(now)
		if left <= 0 && !e.lease.isLost {
			e.lease.isLost = true
			lapsed++
		}
		isRenewable := !e.lease.isLost && e.lease.mayChange
		if e.state == settling {
			s.proceedLocked(e)
		} else if isRenewable && left <= s.broker.set.opts.InvisibleTime/2 {
			s.requestLocked(e)
		}
	}
	s.releaseStaleLocked(now)
	s.reportLapsed(lapsed)

	if len(b.entries) > 0 {
		s.keepTickingLocked()
	} else {
		s.env.Faults.Forget(s.broker.id, fault.OpAck, fault.OpChange)
	}
}

// releaseStaleLocked lets go of the waiting messages that have found no worker, or that will come again anyway.
// It keeps the next two batches of a topic that has a Limiter, or the permits would be for messages that have gone.
func (s *settler) releaseStaleLocked(now time.Time) {
	kept := 0
	if h := s.broker.topic.subscription.Load().handler; h.Limiter != nil {
		kept = 2 * min(h.BatchSize, maxPending)
	}
	s.buffer.releaseWaitingLocked(func(place int, e *entry) bool {
		return e.lease.isLost || place >= kept && now.Sub(e.waitingSince) >= maxWait
	})
}

// reportLapsed may be called with the lock held, because it leaves the user's code to another goroutine.
func (s *settler) reportLapsed(messages int) {
	if messages == 0 {
		return
	}
	err := fmt.Errorf("the invisible time of %d messages has run out, so they will be delivered again", messages)
	s.env.Life.Go(func() { s.env.Faults.Report(&rocketmq.OpError{Op: fault.OpChange, Queue: s.broker.id, Err: err}) })
}
