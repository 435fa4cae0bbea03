package dispatch

import (
	"math"
	"time"
)

const (
	// spareFor is how long a worker stays free for a topic that has just run out of messages. It covers a pull.
	spareFor = 250 * time.Millisecond
	// quickCall is the longest call that may borrow the spare worker.
	quickCall = 10 * time.Millisecond
)

// A spare is the Pool's last free worker, while that is kept for a topic whose next message is probably near.
//
// A quick topic runs out of messages between two pulls, or two permits. If a slow topic then took its last worker,
// each such gap would last as long as a slow call.
type spare struct {
	topic *topic // nil before the first
	until time.Time
	timer *time.Timer // wakes a worker at until; nil unless it is set
}

// keepFor keeps the worker for t, unless it is kept for a topic that has fewer calls.
func (s *spare) keepFor(t *topic, now time.Time) {
	if s.topic == nil || t.running <= s.topic.running || now.After(s.until) {
		s.topic = t
		s.until = now.Add(spareFor)
	}
}

// keptFrom returns how much longer t may not have the worker. It may have it now if that is not positive.
func (s *spare) keptFrom(t *topic) time.Duration {
	if s.topic == nil || t.running <= s.topic.running || t.quick {
		return 0
	}
	return time.Until(s.until)
}

// nextTopicLocked returns the topic for a free worker: of those that may begin a call, the one that has the fewest, or
// one that is starved. It returns nil if there is none.
func (p *Pool) nextTopicLocked() (next *topic, isExtra bool) {
	hasRivals := len(p.turns.ready) > 1
	for _, t := range p.turns.ready {
		isStarved := hasRivals && t.isStarved(time.Now(), p.opts.Concurrency)
		isBetter := next == nil || t.running < next.running || isStarved
		if !isBetter || !p.mayBeginLocked(t) {
			continue
		}
		if isStarved || t.running == 0 {
			return t, isStarved // so the search passes no more topics than have a call or wait for a limiter
		}
		next = t
	}
	return next, false
}

// chooseSourceLocked gives t's turn to its ready source that has the fewest calls, or to one that is starved. With plain
// turns, a source whose calls are slow would soon have every worker.
func (p *Pool) chooseSourceLocked(t *topic, now time.Time) (isExtra bool) {
	if t.first == t.last {
		return false
	}
	chosen := t.first
	var before, beforeChosen *attachment
	for a := t.first; a != nil; a = a.next {
		isExtra = a.isStarved(now, p.opts.Concurrency)
		if isExtra || a.running < chosen.running {
			chosen = a
			beforeChosen = before
		}
		if isExtra || a.running == 0 {
			break // so the search passes no more sources than there are workers
		}
		before = a
	}
	if beforeChosen != nil {
		t.moveToFront(beforeChosen)
	}
	return isExtra
}

// mayBeginLocked sees to it that a worker is woken later, if only the spare worker keeps t from a call.
func (p *Pool) mayBeginLocked(t *topic) bool {
	if t.permits.awaited || t.isAtConcurrency() {
		return false
	}
	if p.running < p.opts.Concurrency-1 {
		return true
	}
	wait := p.spare.keptFrom(t)
	if wait > 0 && p.spare.timer == nil {
		p.spare.timer = time.AfterFunc(wait, p.endSpare)
	}
	return wait <= 0
}

func (p *Pool) endSpare() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.spare.timer = nil
	p.wakeWorkerLocked()
}

func (t *topic) isAtConcurrency() bool {
	return t.handler != nil && t.handler.Concurrency > 0 && t.running >= t.handler.Concurrency
}

// allowLocked is the Pool's turns.allow. It begins the wait for the limiter, if the messages need that.
func (p *Pool) allowLocked(t *topic, waiting int) int {
	switch {
	case t.isAtConcurrency(): // the source has named a new handler, with a lower limit
		return 0
	case t.handler.Limiter == nil:
		return math.MaxInt
	case t.permits.granted == 0:
		p.awaitPermitsLocked(t, waiting)
		p.spare.keepFor(t, time.Now())
	}
	return t.permits.granted
}
