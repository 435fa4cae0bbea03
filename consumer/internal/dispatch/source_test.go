package dispatch

import (
	"sync"
	"time"

	"github.com/rocketmq/rocketmq"
)

// A listSource gives out numbered messages in order, and records what becomes of them.
type listSource struct {
	queue   rocketmq.Queue
	handler *Handler
	feed    Feed

	mu       sync.Mutex
	next     Ticket
	end      Ticket
	outcomes outcomes
}

type outcomes struct {
	finished, failed, released, polled []Ticket
	failure                            Failure // the last
}

func (s *listSource) add(messages int) {
	s.mu.Lock()
	s.end += Ticket(messages)
	s.mu.Unlock()
	s.feed.Ready()
}

func (s *listSource) result() outcomes {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.outcomes
}

func (s *listSource) Take(into *Batch, quota Quota, _ time.Time) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.next == s.end {
		return false
	}
	limit := quota(s.handler, min(int(s.end-s.next), s.handler.BatchSize))
	into.Queue = s.queue
	into.Handler = s.handler
	for s.next < s.end && len(into.Messages) < min(limit, s.handler.BatchSize) {
		into.Messages = append(into.Messages, Message{s.next, &rocketmq.Received{Queue: s.queue, Offset: int64(s.next)}})
		s.next++
	}
	return s.next < s.end
}

func (s *listSource) Finish(msgs []Message) bool  { return s.record(&s.outcomes.finished, msgs) }
func (s *listSource) Release(msgs []Message) bool { return s.record(&s.outcomes.released, msgs) }

func (s *listSource) MarkPolled(msgs []Message) bool { return s.record(&s.outcomes.polled, msgs) }

func (s *listSource) Fail(msgs []Message, how Failure) bool {
	s.mu.Lock()
	s.outcomes.failure = how
	s.mu.Unlock()
	return s.record(&s.outcomes.failed, msgs)
}

func (s *listSource) record(list *[]Ticket, msgs []Message) (more bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, m := range msgs {
		*list = append(*list, m.Ticket)
	}
	return s.next < s.end
}
