package producer

import (
	"context"
	"fmt"
	"time"

	"github.com/rocketmq/rocketmq"
)

// sweepGap spaces out the passes over a lane, each of which reads all of it.
const sweepGap = 5 * time.Millisecond

// wakeBy has expire run no later than deadline. One timer serves the lane, so a message needs none. l.mu is held.
func (l *lane) wakeBy(deadline time.Time) {
	if !l.alarmAt.IsZero() && !deadline.Before(l.alarmAt) {
		return
	}
	l.alarmAt = deadline
	if wait := max(time.Until(deadline), sweepGap); l.alarm == nil {
		l.alarm = time.AfterFunc(wait, l.expire)
	} else {
		l.alarm.Reset(wait)
	}
}

// expire ends the messages whose deadline has passed. A request goes on for those that it has left.
func (l *lane) expire() {
	l.mu.Lock()
	defer l.unlock()
	l.alarmAt = time.Time{}
	now := time.Now()
	for s := range l.unfinished {
		switch {
		case now.Before(s.deadline):
			l.wakeBy(s.deadline)
		case s.err == nil && l.lastErr != nil:
			l.fail(s, fmt.Errorf("producer: %w behind a request that failed: %s", context.DeadlineExceeded, l.lastErr.Error()))
		default:
			l.fail(s, fmt.Errorf("producer: waiting for the broker: %w", context.DeadlineExceeded))
		}
	}
}

// cancel ends those of sends that are not finished.
func (l *lane) cancel(cause error, sends ...*pending) {
	l.mu.Lock()
	defer l.unlock()
	for _, s := range sends {
		if !s.finished {
			l.fail(s, cause)
		}
	}
}

// close ends all messages. The producer's life has ended, so no more will be lined up.
func (l *lane) close() {
	l.mu.Lock()
	defer l.unlock()
	for s := range l.unfinished {
		l.fail(s, rocketmq.ErrClosed)
	}
	if l.alarm != nil {
		l.alarm.Stop()
	}
}

// unfinished yields the lane's messages in order. l.mu is held.
func (l *lane) unfinished(yield func(*pending) bool) {
	each := func(sends []*pending) bool {
		for _, s := range sends {
			if !s.finished && !yield(s) {
				return false
			}
		}
		return true
	}
	for _, r := range l.active {
		if !each(r.sends) {
			return
		}
	}
	each(l.line)
}
