package pop

import (
	"fmt"
	"math"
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
	if s.tickTimer == nil {
		s.tickTimer = time.AfterFunc(min(s.broker.set.opts.InvisibleTime/8, maxTick), s.tick)
	}
}

// tick renews the messages whose invisible time is half over, and repeats the requests that have failed.
func (s *settler) tick() {
	now := time.Now()
	b := s.buffer
	b.mu.Lock()
	defer b.mu.Unlock()
	s.tickTimer = nil

	hasFailedChange := false
	for _, e := range b.entries {
		hasFailedChange = hasFailedChange || e.lease.hasFailedChange && !e.lease.isLapsed
		s.tendLocked(e, now)
	}
	s.releaseStaleLocked(now)
	s.reportLapsed(s.lapsed)
	s.lapsed = 0

	// Changes are rare, so the next one that could end their fault may be far off.
	if !hasFailedChange && s.succeeded > s.succeededAtTick {
		s.env.Faults.Forget(s.broker.id, fault.OpChange)
	}
	s.succeededAtTick = s.succeeded
	if len(b.entries) > 0 {
		s.keepTickingLocked()
	} else {
		s.env.Faults.Forget(s.broker.id, fault.OpAck, fault.OpChange)
	}
}

func (s *settler) tendLocked(e *entry, now time.Time) {
	if e.lease.isBusy {
		return
	}
	s.checkDeadlineLocked(e, now)
	isHalfOver := e.lease.deadline.Sub(now) <= s.broker.set.opts.InvisibleTime/2
	isRenewable := !e.lease.isLapsed && e.lease.mayChange
	if isHalfOver && isRenewable && e.needsRenewals() {
		s.requestLocked(e)
	} else if e.state == settling {
		s.proceedLocked(e)
	}
}

// releaseStaleLocked lets go of the waiting messages that have found no worker, or that will come again anyway.
func (s *settler) releaseStaleLocked(now time.Time) {
	kept, keptFor := s.keptLonger()
	s.buffer.releaseWaitingLocked(func(place int, e *entry) bool {
		limit := maxWait
		if place < kept {
			limit = keptFor
		}
		return e.lease.isLapsed || now.Sub(e.waitingSince) >= limit
	})
}

// keptLonger returns how many of the first waiting messages may wait beyond maxWait, and for how long. They are sure to be
// next. If they were released, their successors would be too, and none might ever start.
func (s *settler) keptLonger() (messages int, limit time.Duration) {
	opts := &s.broker.set.opts
	h := s.broker.topic.subscription.Load().handler
	batch := min(h.BatchSize, maxPending)
	switch {
	case h.Limiter != nil: // they wait for permits, and not for a worker
		return 2 * batch, math.MaxInt64
	case opts.Demand.hasPulledCalls(): // the worker that they were popped for may have taken a retry first
		return batch, max(opts.HandlerTimeout, maxWait)
	default:
		return 0, maxWait
	}
}

// reportLapsed may be called with the lock held, because it leaves the user's code to another goroutine.
func (s *settler) reportLapsed(messages int) {
	if messages == 0 {
		return
	}
	err := fmt.Errorf("the invisible time of %d messages has run out, so they will be delivered again", messages)
	s.env.Life.Go(func() { s.env.Faults.Report(&rocketmq.OpError{Op: fault.OpChange, Queue: s.broker.id, Err: err}) })
}
