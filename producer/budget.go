package producer

import (
	"context"
	"fmt"
	"sync/atomic"

	"golang.org/x/sync/semaphore"
)

// pendingOverhead is what a message costs beyond its bytes: its record, its id and the queue's pointer to it.
const pendingOverhead = 416

// A budget is the room for pending messages. Those who wait for it are served in turn.
type budget struct {
	limit int64
	free  *semaphore.Weighted
	used  atomic.Int64
}

func newBudget(limit int) *budget {
	return &budget{limit: int64(limit), free: semaphore.NewWeighted(int64(limit))}
}

// tryTake gives s its room, if there is some now.
func (b *budget) tryTake(s *pending) bool {
	s.cost = min(int64(s.size()+pendingOverhead), b.limit)
	if !b.free.TryAcquire(s.cost) {
		return false
	}
	b.used.Add(s.cost)
	return true
}

// take waits for room until s's deadline.
func (b *budget) take(ctx context.Context, s *pending) error {
	if b.tryTake(s) {
		return nil
	}
	ctx, cancel := context.WithDeadline(ctx, s.deadline)
	defer cancel()
	if err := b.free.Acquire(ctx, s.cost); err != nil {
		return fmt.Errorf("producer: waiting for room in MaxBufferedBytes: %w", err)
	}
	b.used.Add(s.cost)
	return nil
}

func (b *budget) give(bytes int64) {
	b.used.Add(-bytes)
	b.free.Release(bytes)
}
