package cluster

import (
	"container/list"
	"sync"
	"time"
)

const (
	// linkDelay is how long the answers to pulls should keep a link busy, beyond its round trips. A commit, a lock or
	// a heartbeat waits about this long behind them.
	linkDelay = 500 * time.Millisecond
	// maxRoundTrip is the longest round trip that is believed. A longer one is more likely a broker that was busy.
	maxRoundTrip = 500 * time.Millisecond
	// minWindow is the first limit of a window, and the smallest.
	minWindow = 256 << 10
	// maxWindow is the largest limit. It is enough for 1 Gbit/s with a round trip of 500 ms.
	maxWindow = 64 << 20

	// A pull stops counting when the link has been idle for idleAfter, beyond its round trips. It also does when a
	// pull that was sent overtakenAfter later has its answer. Either shows that the broker is late, and not the link.
	idleAfter      = 250 * time.Millisecond
	overtakenAfter = 100 * time.Millisecond
)

// A pullWindow bounds the bytes that the pulls on one connection have asked for, and not yet received.
//
// A broker writes its answers in turn, and the client cannot see how many wait there. So the window measures how fast
// answers arrive, and asks for no more than the link carries in linkDelay. Topics take turns for the room.
type pullWindow struct {
	lastRead  func() time.Time // of the connection
	roundTrip time.Duration    // of the connection when it was idle

	mu       sync.Mutex // guards the fields below, and those of every windowShare
	limit    int
	used     int
	counted  list.List // of the *windowShare that are in used, oldest first
	waiting  turns[*windowShare]
	recheck  *time.Timer // runs while pulls wait; nil at first
	guess    int         // the size of an answer for a pull that does not know it
	received int64       // the bytes of all answers so far
	answered time.Time   // when the newest pull that has its answer was sent
}

// A windowShare is one pull's part in a window.
type windowShare struct {
	topic string
	bytes int           // of its answer, as expected; UnknownSize until it is admitted
	ready chan struct{} // nil unless it had to wait; closed when it is admitted

	sentAt         time.Time // zero until it is admitted
	receivedBefore int64
	place          *list.Element // in counted; nil if it does not count
}

func newPullWindow(lastRead func() time.Time, roundTrip time.Duration) *pullWindow {
	return &pullWindow{lastRead: lastRead, roundTrip: min(roundTrip, maxRoundTrip), limit: minWindow, guess: minWindow / 2}
}

// enter returns the share of a new pull. If its ready is not nil, the pull must wait for that. A pull that expects no
// bytes never waits. The caller must call leave in every case.
func (w *pullWindow) enter(topic string, expectedBytes int) *windowShare {
	s := &windowShare{topic: topic, bytes: expectedBytes}
	w.mu.Lock()
	defer w.mu.Unlock()
	if expectedBytes == 0 || (w.waiting.isEmpty() && w.hasRoomLocked()) {
		w.admitLocked(s)
		return s
	}
	s.ready = make(chan struct{})
	w.waiting.push(topic, s)
	w.admitWaitingLocked()
	return s
}

// leave ends a pull. bytes is the size of its answer, if it got one.
func (w *pullWindow) leave(s *windowShare, bytes int, answered bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if s.sentAt.IsZero() {
		w.waiting.remove(s.topic, s)
	} else if answered {
		w.learnLocked(s, bytes)
	}
	w.stopCountingLocked(s)
	w.admitWaitingLocked()
}

// hasRoomLocked lets the last pull exceed the limit, so that the link stays busy.
func (w *pullWindow) hasRoomLocked() bool { return w.used < w.limit }

func (w *pullWindow) admitLocked(s *windowShare) {
	if s.bytes == UnknownSize {
		s.bytes = w.guess
	}
	s.sentAt = time.Now()
	s.receivedBefore = w.received
	if s.bytes > 0 {
		s.place = w.counted.PushBack(s)
		w.used += s.bytes
	}
}

func (w *pullWindow) stopCountingLocked(s *windowShare) {
	if s.place != nil {
		w.counted.Remove(s.place)
		s.place = nil
		w.used -= s.bytes
	}
}

// admitWaitingLocked admits the waiting pulls for which there is room. If some are left, it will run again when the
// link may have become idle.
func (w *pullWindow) admitWaitingLocked() {
	if !w.waiting.isEmpty() {
		w.forgetLateLocked()
	}
	for !w.waiting.isEmpty() && w.hasRoomLocked() {
		s := w.waiting.pop()
		w.admitLocked(s)
		close(s.ready)
	}

	if w.waiting.isEmpty() {
		if w.recheck != nil {
			w.recheck.Stop()
		}
		return
	}
	untilIdle := time.Until(w.idleAt(w.oldestLocked()))
	if w.recheck == nil {
		w.recheck = time.AfterFunc(untilIdle, w.admitWaiting)
	} else {
		w.recheck.Reset(untilIdle)
	}
}

func (w *pullWindow) admitWaiting() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.admitWaitingLocked()
}

// forgetLateLocked stops counting the pulls whose answers are not on the link, so that they hold up no others.
func (w *pullWindow) forgetLateLocked() {
	now := time.Now()
	for w.counted.Len() > 0 {
		s := w.oldestLocked()
		isOvertaken := w.answered.Sub(s.sentAt) >= overtakenAfter
		if !isOvertaken && now.Before(w.idleAt(s)) {
			return
		}
		w.stopCountingLocked(s)
	}
}

func (w *pullWindow) oldestLocked() *windowShare { return w.counted.Front().Value.(*windowShare) }

// idleAt returns when the link has been idle for too long while s waits for its answer, if nothing arrives until then.
func (w *pullWindow) idleAt(s *windowShare) time.Time {
	since := w.lastRead()
	if since.Before(s.sentAt) {
		since = s.sentAt
	}
	return since.Add(idleAfter + 2*w.roundTrip)
}

// learnLocked adapts the window to the answer that s has got.
func (w *pullWindow) learnLocked(s *windowShare, bytes int) {
	w.received += int64(bytes)
	if s.sentAt.After(w.answered) {
		w.answered = s.sentAt
	}
	// The guess rises at once and falls slowly, so that a few empty queues do not let all the full ones in together.
	w.guess = max(bytes, w.guess-w.guess/8, 1)
	if s.place == nil {
		return // only a pull that the broker answered without delay tells the rate of the link
	}

	target := linkDelay + 2*w.roundTrip
	took := max(time.Since(s.sentAt), time.Microsecond)
	perSecond := float64(w.received-s.receivedBefore) / took.Seconds()
	carried := perSecond * target.Seconds()
	switch {
	case carried > float64(w.limit):
		// A link may let a short burst through at a far higher rate. So the limit at most doubles in a round trip.
		w.limit = int(min(carried, float64(w.limit+bytes), maxWindow))
	case took > target:
		w.limit = max(int(carried), minWindow)
	}
}
