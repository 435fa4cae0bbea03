package task

import (
	"context"
	"sync"
	"time"
)

// Forever, as a time limit, never passes.
const Forever time.Duration = -1

// WithLimit is context.WithTimeout for a limit that may be Forever.
func WithLimit(ctx context.Context, limit time.Duration) (context.Context, context.CancelFunc) {
	if limit == Forever {
		return context.WithCancel(ctx)
	}
	return context.WithTimeout(ctx, limit)
}

// Every calls f at that interval, until ctx ends.
func Every(ctx context.Context, interval time.Duration, f func()) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			f()
		}
	}
}

// AwaitClosed waits until done is closed, or returns ctx's error. If both have happened, it returns nil.
func AwaitClosed(ctx context.Context, done <-chan struct{}) error {
	select {
	case <-done:
		return nil
	case <-ctx.Done():
	}
	select {
	case <-done:
		return nil
	default:
		return ctx.Err()
	}
}

// A Signal wakes one goroutine, which receives from it. A notice that comes early is kept, and several count as one.
type Signal chan struct{}

// NewSignal returns a Signal that holds no notice.
func NewSignal() Signal { return make(Signal, 1) }

// Notify never blocks.
func (s Signal) Notify() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// Await asks done now and after each notice, until it holds. It returns ctx's error if ctx ends before that.
func (s Signal) Await(ctx context.Context, done func() bool) error {
	for !done() {
		if err := ctx.Err(); err != nil {
			return err
		}
		select {
		case <-s:
		case <-ctx.Done():
		}
	}
	return nil
}

// An Event wakes any number of goroutines. The zero value is ready to use.
//
// It is a sync.Cond that takes a context, and whose condition may span several locks.
type Event struct {
	mu   sync.Mutex
	next chan struct{} // closed by the next Notify; nil while nobody waits
}

// Notify says that a condition may have changed. Call it after the change.
func (e *Event) Notify() {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.next != nil {
		close(e.next)
		e.next = nil
	}
}

// Await asks done now and after each Notify, until it holds. It returns ctx's error if ctx ends before that.
// No lock is held while done runs.
func (e *Event) Await(ctx context.Context, done func() bool) error {
	for {
		notified := e.subscribe() // before asking, so that no change is missed
		if done() {
			return nil
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		select {
		case <-notified:
		case <-ctx.Done():
		}
	}
}

func (e *Event) subscribe() <-chan struct{} {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.next == nil {
		e.next = make(chan struct{})
	}
	return e.next
}
