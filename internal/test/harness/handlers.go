package harness

import (
	"context"
	"errors"
	"testing"

	"github.com/rocketmq/rocketmq"
)

// ErrRefused is what the tests' handlers fail with.
var ErrRefused = errors.New("the handler refuses")

// A Handler is what a Subscription takes.
type Handler = func(context.Context, *rocketmq.Received) error

// Accept is a handler that does nothing.
func Accept(context.Context, *rocketmq.Received) error { return nil }

// FailFirst returns a handler that fails each message's first attempts.
func FailFirst(attempts int) Handler {
	return func(_ context.Context, m *rocketmq.Received) error {
		if m.Attempt <= attempts {
			return ErrRefused
		}
		return nil
	}
}

// A Gate blocks handlers until it is opened, at the latest when the test ends.
type Gate struct {
	Open   func()
	opened <-chan struct{}
}

// NewGate returns a closed gate.
func NewGate(t testing.TB) Gate {
	ctx, cancel := context.WithCancel(t.Context())
	return Gate{cancel, ctx.Done()}
}

// Wait blocks until the gate is open.
func (g Gate) Wait() { <-g.opened }

// Handle is a handler that waits for the gate, whatever becomes of its context.
func (g Gate) Handle(context.Context, *rocketmq.Received) error {
	g.Wait()
	return nil
}
