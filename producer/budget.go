package producer

import (
	"context"
	"fmt"
	"sync/atomic"

	"golang.org/x/sync/semaphore"
)

// pendingOverhead is the memory that a message needs besides its bytes: its pending, its id, and the pointer to it.
const pendingOverhead = 416

// A budget keeps the memory of unfinished messages within MaxBufferedBytes. Callers that wait are served in turn.
type budget struct {
	limit     int64
	available *semaphore.Weighted
	used      atomic.Int64
}

func newBudget(limit int) *budget {
	return &budget{limit: int64(limit), available: semaphore.NewWeighted(int64(limit))}
}

// costOf returns the bytes to reserve for m. A message that is larger than the whole budget takes all of it.
func (b *budget) costOf(m *pending) int64 { return min(int64(m.size()+pendingOverhead), b.limit) }

// tryReserve reserves the bytes of m if they are available now, and reports whether they were.
func (b *budget) tryReserve(m *pending) bool {
	cost := b.costOf(m)
	acquired := b.available.TryAcquire(cost)
	if acquired {
		b.used.Add(cost)
		m.reservedBytes = cost
	}
	return acquired
}

// reserve reserves the bytes of m. It waits for them until the deadline of m, or until ctx ends.
func (b *budget) reserve(ctx context.Context, m *pending) error {
	reserved := b.tryReserve(m)
	if reserved {
		return nil
	}
	ctx, cancel := context.WithDeadline(ctx, m.deadline)
	defer cancel()
	cost := b.costOf(m)
	if err := b.available.Acquire(ctx, cost); err != nil {
		return fmt.Errorf("producer: waiting for room in MaxBufferedBytes: %w", err)
	}
	b.used.Add(cost)
	m.reservedBytes = cost
	return nil
}

// refund gives back bytes that were reserved.
func (b *budget) refund(bytes int64) {
	b.used.Add(-bytes)
	b.available.Release(bytes)
}
