package producer

import (
	"context"
	"fmt"
	"slices"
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

// expire ends the messages whose deadline has passed.
func (l *lane) expire() {
	l.mu.Lock()
	defer l.unlock()
	l.alarmAt = time.Time{}
	now := time.Now()
	l.sweep(func(s *pending) error {
		if now.Before(s.deadline) {
			l.wakeBy(s.deadline)
			return nil
		}
		if s.err == nil && l.lastErr != nil {
			return fmt.Errorf("producer: %w behind a request that failed: %s", context.DeadlineExceeded, l.lastErr.Error())
		}
		return fmt.Errorf("producer: waiting for the broker: %w", context.DeadlineExceeded)
	})
}

// cancel ends the messages that w waits for.
func (l *lane) cancel(w *waiter, cause error) {
	l.mu.Lock()
	defer l.unlock()
	l.sweep(func(s *pending) error {
		if s.waiter != w {
			return nil
		}
		return cause
	})
}

// close ends all messages. The producer's life has ended, so no more will be lined up.
func (l *lane) close() {
	l.mu.Lock()
	defer l.unlock()
	l.sweep(func(*pending) error { return rocketmq.ErrClosed })
	if l.alarm != nil {
		l.alarm.Stop()
	}
}

// sweep ends each message for which cause gives an error, and aborts those waiting behind it with its key.
// A request goes on for the messages that it has left. l.mu is held.
func (l *lane) sweep(cause func(*pending) error) {
	var failed keySet
	for _, r := range l.active {
		for _, s := range r.sends {
			if s.finished {
				continue
			}
			if err := cause(s); err != nil {
				l.fail(s, err, &failed)
			}
		}
	}
	l.sweepWaiting(cause, failed)
}

func (l *lane) sweepWaiting(cause func(*pending) error, failed keySet) {
	l.waiting = slices.DeleteFunc(l.waiting, func(s *pending) bool {
		err := cause(s)
		if err == nil && failed[s.key] {
			err = ErrAborted
		}
		if err != nil {
			l.waitingBytes -= s.size()
			l.fail(s, err, &failed)
		}
		return err != nil
	})
}

// fail ends s for cause, and adds its key to failed if the order of that key is now broken.
func (l *lane) fail(s *pending, cause error, failed *keySet) {
	if l.finish(s, s.endedBy(cause)); l.breaksOrder(s) {
		failed.add(s.key)
	}
}

// breaksOrder reports whether s is finished, has a key, and may be missing from its queue.
func (l *lane) breaksOrder(s *pending) bool {
	return l.kind == pinned && s.key != "" && s.finished && s.err != nil && s.res.offsetID == ""
}

type keySet map[string]bool

func (k *keySet) add(key string) {
	if *k == nil {
		*k = keySet{}
	}
	(*k)[key] = true
}
