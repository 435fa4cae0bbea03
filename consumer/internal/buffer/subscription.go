package buffer

import (
	"time"

	"github.com/rocketmq/rocketmq/consumer/internal/dispatch"
	"github.com/rocketmq/rocketmq/consumer/internal/filter"
)

// A Subscription is what the user asks of the queue's topic.
type Subscription struct {
	Filter *filter.Filter
	// Handler gets the messages. It is nil on a retry queue, whose messages come from several topics.
	Handler *dispatch.Handler
	// HandlerOf then returns the handler of a message's first topic, or nil. It is called with the Buffer's lock held.
	HandlerOf func(topic string) *dispatch.Handler
}

// handlerFor returns nil if no handler is to get e.
func (s *Subscription) handlerFor(e *entry) *dispatch.Handler {
	switch {
	case e.undeliverable:
		return nil
	case s.Handler != nil:
		return s.Handler
	default:
		return s.HandlerOf(e.topic)
	}
}

// nextBatchSize returns how many messages the next call can count on. On a retry queue that is one, because the
// message after it may be another topic's.
func (s *Subscription) nextBatchSize(l *ledger) int {
	if s.Handler == nil {
		return 1
	}
	return min(l.counts[waiting], s.Handler.BatchSize)
}

// batchWait returns how much longer first is to wait for its batch to fill. Retries never wait.
func (s *Subscription) batchWait(first *entry, l *ledger) time.Duration {
	h := s.Handler
	if h == nil || h.BatchWait == 0 {
		return 0
	}
	full := l.counts[waiting] >= h.BatchSize
	triedBefore := first.ticket < l.firstUntaken
	if full || triedBefore {
		return 0
	}
	return h.BatchWait - time.Since(first.chunk.arrived)
}
