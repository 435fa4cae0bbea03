package pop

import "time"

const (
	// paceWindow is how far ahead a topic pops. A call that takes longer is not popped ahead for.
	paceWindow = 100 * time.Millisecond
	// maxAhead is the most messages that a topic pops ahead. It keeps several pops under way.
	maxAhead = 256
)

// A pace counts the messages that a topic's quick calls have finished lately. About as many will be finished next.
type pace struct {
	since             time.Time // when the current window began
	current, previous int
}

func (p *pace) noteCall(messages int, began, now time.Time) {
	if now.Sub(began) >= paceWindow {
		return
	}
	p.advance(now)
	p.current += messages
}

// ahead returns how many messages may wait for a worker that is busy now.
func (p *pace) ahead(now time.Time) int {
	p.advance(now)
	return min(max(p.current, p.previous), maxAhead)
}

func (p *pace) advance(now time.Time) {
	switch age := now.Sub(p.since); {
	case age >= 2*paceWindow:
		*p = pace{since: now}
	case age >= paceWindow:
		*p = pace{since: now, previous: p.current}
	}
}
