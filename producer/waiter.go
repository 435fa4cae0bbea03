package producer

import (
	"context"
	"sync"
)

// A waiter lets one caller wait until its messages are finished.
type waiter struct {
	allDone chan struct{} // gets a token when unfinished falls to zero

	mu         sync.Mutex // guards unfinished and failedKeys
	unfinished int
	failedKeys map[failedKey]bool // only for a batch
}

// A failedKey is a sharding key whose message has failed in that accumulator.
type failedKey struct {
	accumulator *accumulator
	shardingKey string
}

func newWaiter(unfinished int) *waiter {
	return &waiter{unfinished: unfinished, allDone: make(chan struct{}, 1)}
}

// A waiterPool holds spare waiters, for callers that send one message. Each producer has its own, because a channel
// that was made inside a testing/synctest bubble must not be used outside it.
type waiterPool struct{ spare sync.Pool }

func (p *waiterPool) get() *waiter {
	if w, ok := p.spare.Get().(*waiter); ok {
		return w
	}
	return newWaiter(0)
}

func (p *waiterPool) put(w *waiter) { p.spare.Put(w) }

// add counts n more messages to wait for.
func (w *waiter) add(n int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.unfinished += n
}

// done says that n messages are finished.
func (w *waiter) done(n int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.unfinished -= n
	if w.unfinished == 0 {
		w.allDone <- struct{}{}
	}
}

// wait returns when all messages are finished. If ctx ends first, it calls cancel, which must finish them.
func (w *waiter) wait(ctx context.Context, cancel func(cause error)) {
	select {
	case <-w.allDone:
	case <-ctx.Done():
		cancel(ctx.Err())
		<-w.allDone
	}
}

// recordFailedKey remembers that m has failed. A large batch may not have submitted all its messages yet, and those
// with the sharding key of m must be aborted when it does.
func (w *waiter) recordFailedKey(m *pending) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.failedKeys == nil {
		w.failedKeys = map[failedKey]bool{}
	}
	w.failedKeys[failedKey{m.accumulator, m.shardingKey}] = true
}

// keyHasFailed reports whether an earlier message with the accumulator and the sharding key of m has failed.
func (w *waiter) keyHasFailed(m *pending) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.failedKeys[failedKey{m.accumulator, m.shardingKey}]
}
