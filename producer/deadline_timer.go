package producer

import "time"

// minExpiryInterval limits how often the timer fires, because the accumulator then reads all its messages.
const minExpiryInterval = 5 * time.Millisecond

// A deadlineTimer fires at the earliest deadline of an accumulator's messages, so that no message needs a timer of its
// own. The accumulator's mutex guards it.
type deadlineTimer struct {
	onExpiry func() // runs on a goroutine of its own, and must call markFired
	timer    *time.Timer
	setFor   time.Time // zero while the timer is not set
}

// fireBy sets the timer for deadline, unless it is already set for that time or an earlier one.
func (t *deadlineTimer) fireBy(deadline time.Time) {
	isSet := !t.setFor.IsZero()
	if isSet && !deadline.Before(t.setFor) {
		return
	}
	t.setFor = deadline
	wait := max(time.Until(deadline), minExpiryInterval)
	if t.timer == nil {
		t.timer = time.AfterFunc(wait, t.onExpiry)
	} else {
		t.timer.Reset(wait)
	}
}

// markFired records that the timer is no longer set.
func (t *deadlineTimer) markFired() { t.setFor = time.Time{} }

func (t *deadlineTimer) stop() {
	if t.timer != nil {
		t.timer.Stop()
	}
}
