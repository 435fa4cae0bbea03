package consumer

import (
	"github.com/rocketmq/rocketmq"
)

// A readyList holds the queues that may have something to deliver, in turn.
type readyList struct{ head, tail *queue }

func (l *readyList) push(q *queue) {
	if q.listed = true; l.tail == nil {
		l.head = q
	} else {
		l.tail.nextReady = q
	}
	l.tail = q
}

func (l *readyList) pop() *queue {
	q := l.head
	if l.head = q.nextReady; l.head == nil {
		l.tail = nil
	}
	q.listed, q.nextReady = false, nil
	return q
}

func (e *engine) deliverable(q *queue) bool {
	return q.waiting > 0 && !q.leaving && !q.paused && e.dispatch.accepts(q)
}

// enlist puts q in line if it can deliver. e.mu is held, here and below.
func (e *engine) enlist(q *queue) bool {
	if q.listed || !e.deliverable(q) {
		return false
	}
	e.ready.push(q)
	return true
}

func (e *engine) offer(q *queue) {
	if e.enlist(q) {
		e.dispatch.wake()
	}
}

// nextReady returns the queue whose turn it is, or nil. After taking from it, call took.
func (e *engine) nextReady() *queue {
	for e.ready.head != nil {
		q := e.ready.pop()
		if e.checkLease(q); e.deliverable(q) {
			return q
		}
	}
	return nil
}

func (e *engine) took(q *queue) {
	if q.stalled && q.backlog() <= q.resumeAt {
		q.stalled = false
		signal(q.wake)
	}
	e.enlist(q)
}

// pauses says which queues are paused, owned or not.
type pauses struct {
	all    bool
	except map[rocketmq.Queue]bool
}

func (p *pauses) has(q rocketmq.Queue) bool { return p.all != p.except[q] }

func (e *engine) setPaused(paused bool, queues []rocketmq.Queue) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if len(queues) == 0 || e.pauses.except == nil {
		e.pauses = pauses{all: paused && len(queues) == 0, except: map[rocketmq.Queue]bool{}}
	}
	for _, id := range queues {
		if paused == e.pauses.all {
			delete(e.pauses.except, id)
		} else {
			e.pauses.except[id] = true
		}
	}
	for _, q := range e.queues {
		if q.paused == e.pauses.has(q.id) {
			continue
		}
		// A paused queue leaves its memory to the others. Its pull is let be, since that may bring word of a reset.
		if q.paused = !q.paused; q.paused {
			q.rewound = e.unread(q) || q.rewound
		} else if q.rewound {
			q.refetch()
		}
		e.offer(q)
		signal(q.wake)
	}
}
