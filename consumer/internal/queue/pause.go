package queue

import "github.com/rocketmq/rocketmq"

// SetPaused pauses or resumes these queues, or all if none is given. It also holds for queues that are acquired later.
func (s *Set) SetPaused(paused bool, queues []rocketmq.Queue) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pauses.set(paused, queues)
	for id, q := range s.queues {
		q.buffer.SetPaused(s.pauses.has(id))
	}
}

// pauses says which queues are paused, whether they are owned or not. The zero value pauses none.
type pauses struct {
	all        bool
	exceptions map[rocketmq.Queue]bool // the queues that differ from all
}

func (p *pauses) has(id rocketmq.Queue) bool { return p.all != p.exceptions[id] }

func (p *pauses) set(paused bool, queues []rocketmq.Queue) {
	if len(queues) == 0 {
		*p = pauses{all: paused}
		return
	}
	if p.exceptions == nil {
		p.exceptions = map[rocketmq.Queue]bool{}
	}
	for _, id := range queues {
		if paused == p.all {
			delete(p.exceptions, id)
		} else {
			p.exceptions[id] = true
		}
	}
}
