package producer

import (
	"context"
	"fmt"
	"sync/atomic"

	"golang.org/x/sync/semaphore"
)

const (
	// pendingOverhead is the memory that a message needs besides its bytes: its pending, its id, and the pointer to it.
	pendingOverhead = 416
	// A body that is still to be compressed is large from largeBodyBytes. Large ones take turns; see beginCompressing.
	largeBodyBytes = 64 << 10
)

// A budget keeps the memory of unfinished messages within MaxBufferedBytes. Callers that wait are served in turn.
type budget struct {
	limit     int64
	available *semaphore.Weighted
	used      atomic.Int64

	failing      atomic.Int64 // how much of used is in failing accumulators; see share.go
	waiters      atomic.Int64 // the messages that wait for room
	largeWaiters atomic.Int64 // those of them that need more room than the failing accumulators must leave

	compressingLimit int64
	compressing      *semaphore.Weighted // in bytes of large bodies
}

func newBudget(limit int) *budget {
	b := &budget{limit: int64(limit), compressingLimit: max(int64(limit)/2, 1)}
	b.available = semaphore.NewWeighted(b.limit)
	b.compressing = semaphore.NewWeighted(b.compressingLimit)
	return b
}

// costOf returns the bytes to reserve for a message of that size. One that is larger than the budget takes all of it.
func (b *budget) costOf(size int) int64 { return min(int64(size+pendingOverhead), b.limit) }

// tryReserve reserves cost bytes for m if they are available now, and reports whether they were.
func (b *budget) tryReserve(m *pending, cost int64) bool {
	acquired := b.available.TryAcquire(cost)
	if acquired {
		b.used.Add(cost)
		m.reservedBytes = cost
	}
	return acquired
}

// reserve reserves cost bytes for m. It waits for them until the deadline of m, or until ctx ends. It first calls
// makeRoom, when m already counts as waiting.
func (b *budget) reserve(ctx context.Context, m *pending, cost int64, makeRoom func()) error {
	b.waiters.Add(1)
	defer b.waiters.Add(-1)
	if cost > b.limit-b.failingShare() {
		b.largeWaiters.Add(1)
		defer b.largeWaiters.Add(-1)
	}
	makeRoom()
	if err := waitForRoom(ctx, m, b.available, cost); err != nil {
		return err
	}
	b.used.Add(cost)
	m.reservedBytes = cost
	return nil
}

// failingShare returns how many bytes the failing accumulators may hold together.
func (b *budget) failingShare() int64 { return b.limit / 2 }

// fitsFailingShare reports whether a failing accumulator may have cost more bytes. An empty one may go somewhat beyond
// the share, because only an attempt can show that its broker has recovered.
func (b *budget) fitsFailingShare(cost int64, isEmpty bool) bool {
	held := b.failing.Load()
	if isEmpty {
		return held == 0 || held+cost <= b.limit/4*3
	}
	return held+cost <= b.failingShare()
}

// allowedForFailing returns how many bytes the messages that wait for room can leave to the failing accumulators.
// isExceeded says that some message waits, and that those accumulators hold more.
func (b *budget) allowedForFailing() (allowed int64, isExceeded bool) {
	if b.largeWaiters.Load() == 0 {
		allowed = b.failingShare()
	}
	return allowed, b.waiters.Load() > 0 && b.failing.Load() > allowed
}

// shrink refunds what m has reserved beyond cost.
func (b *budget) shrink(m *pending, cost int64) {
	if excess := m.reservedBytes - cost; excess > 0 {
		m.reservedBytes = cost
		b.refund(excess)
	}
}

// beginCompressing waits until m may reserve room for its uncompressed body. If it succeeds, endCompressing must follow.
// If beforeWait is not nil, it is called before any wait.
//
// Large bodies may claim only half of the budget in this way. Otherwise a crowd of them would wait for room, and every
// small message would wait behind that crowd, though the compressed bodies may need very little.
func (b *budget) beginCompressing(ctx context.Context, m *pending, beforeWait func()) error {
	turn := b.turnOf(m)
	if turn == 0 {
		return nil
	}
	acquired := b.compressing.TryAcquire(turn)
	if acquired {
		return nil
	}
	if beforeWait != nil {
		beforeWait()
	}
	return waitForRoom(ctx, m, b.compressing, turn)
}

// turnOf returns how much m claims while it is compressed. Its body must not be compressed yet.
func (b *budget) turnOf(m *pending) int64 {
	if len(m.Body) < largeBodyBytes {
		return 0
	}
	return min(int64(len(m.Body)), b.compressingLimit)
}

func (b *budget) endCompressing(turn int64) {
	if turn > 0 {
		b.compressing.Release(turn)
	}
}

// waitForRoom acquires bytes from room. It waits until the deadline of m, or until ctx ends.
func waitForRoom(ctx context.Context, m *pending, room *semaphore.Weighted, bytes int64) error {
	ctx, cancel := context.WithDeadline(ctx, m.deadline)
	defer cancel()
	if err := room.Acquire(ctx, bytes); err != nil {
		return fmt.Errorf("producer: waiting for room in MaxBufferedBytes: %w", err)
	}
	return nil
}

// refund gives back bytes that were reserved.
func (b *budget) refund(bytes int64) {
	b.used.Add(-bytes)
	b.available.Release(bytes)
}
