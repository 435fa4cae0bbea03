// Package task holds the tools with which the consumer's parts start goroutines and wait for each other.
// It knows nothing of RocketMQ. Its locks are private and are never held while other code runs.
package task

import (
	"context"
	"sync"
)

// A Lifetime owns a consumer's goroutines, and tells them how far Close has come.
// Its three contexts end in the order in which they are declared.
type Lifetime struct {
	// Open ends when Close begins. Work that only serves new deliveries runs under it.
	Open context.Context
	// Draining ends when Close stops waiting for the user's code.
	Draining context.Context
	// Alive ends when Close has committed and unlocked what it could. Commits and unlocks run under it.
	Alive context.Context

	endOpen, endDraining, endAlive context.CancelFunc

	mu         sync.Mutex // keeps Go from starting a goroutine after End
	goroutines sync.WaitGroup
}

// NewLifetime returns the lifetime of a consumer that is open.
func NewLifetime() *Lifetime {
	l := new(Lifetime)
	l.Alive, l.endAlive = context.WithCancel(context.Background())
	l.Draining, l.endDraining = context.WithCancel(l.Alive)
	l.Open, l.endOpen = context.WithCancel(l.Draining)
	return l
}

// BeginClose ends Open.
func (l *Lifetime) BeginClose() { l.endOpen() }

// EndDraining ends Open and Draining.
func (l *Lifetime) EndDraining() { l.endDraining() }

// End ends all three contexts. Go starts nothing after it.
func (l *Lifetime) End() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.endAlive()
}

// Closing reports whether Close has begun.
func (l *Lifetime) Closing() bool { return l.Open.Err() != nil }

// Ended reports whether End has been called.
func (l *Lifetime) Ended() bool { return l.Alive.Err() != nil }

// WhileOpen returns a context that ends with ctx, and also when Close begins.
func (l *Lifetime) WhileOpen(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	unlink := context.AfterFunc(l.Open, cancel)
	return ctx, func() {
		unlink()
		cancel()
	}
}

// Go runs f on a new goroutine. After End it does nothing, and returns false.
func (l *Lifetime) Go(f func()) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.Ended() {
		return false
	}
	l.goroutines.Go(f)
	return true
}

// Stopped returns a channel that is closed once every goroutine has returned. Call it after End.
// A handler that never returns keeps the channel open.
func (l *Lifetime) Stopped() <-chan struct{} {
	stopped := make(chan struct{})
	go func() {
		l.goroutines.Wait()
		close(stopped)
	}()
	return stopped
}
