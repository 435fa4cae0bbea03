package producer

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/rocketmq/rocketmq"
)

// A tracker counts work in progress, so that one can wait for what began earlier while more begins.
type tracker struct {
	mu      sync.Mutex
	closed  bool
	current *generation
}

// A generation is the work that began between two waits.
type generation struct {
	// open counts its work, one more while it is current, and one more until the generation before it is done.
	open atomic.Int64
	next *generation
	done chan struct{}
}

func newGeneration(open int64) *generation {
	g := &generation{done: make(chan struct{})}
	g.open.Store(open)
	return g
}

// enter begins a piece of work, which leave on the result ends.
func (t *tracker) enter() (*generation, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.closed {
		return nil, rocketmq.ErrClosed
	}
	if t.current == nil {
		t.current = newGeneration(1)
	}
	t.current.open.Add(1)
	return t.current, nil
}

func (g *generation) leave() {
	for ; g.open.Add(-1) == 0; g = g.next {
		close(g.done)
	}
}

// close refuses new work.
func (t *tracker) close() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.closed = true
}

// wait returns once all work that began before it has ended.
func (t *tracker) wait(ctx context.Context) error {
	t.mu.Lock()
	g := t.current
	if g == nil {
		t.mu.Unlock()
		return nil
	}
	g.next = newGeneration(2)
	t.current = g.next
	t.mu.Unlock()

	g.leave()
	select {
	case <-g.done:
		return nil
	default:
	}
	select {
	case <-g.done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
