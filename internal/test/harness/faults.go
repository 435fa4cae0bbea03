package harness

import (
	"errors"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/test/testenv"
)

// Faults records what clients pass to OnError. When the test ends, each fault fails it unless Allow or AllowAny
// covers that fault. Reading a fault, or waiting for one, does not allow it.
type Faults struct {
	t          testing.TB
	reported   Log[error]
	allowedOps Log[string]
	allowAny   atomic.Bool
}

// newFaults must come before the clients are made, so that its check runs after they are closed.
func newFaults(t testing.TB) *Faults {
	f := &Faults{t: t}
	t.Cleanup(func() { assert.Empty(t, f.unexpected(), "background faults that the test did not allow") })
	return f
}

// Allow allows the faults whose [rocketmq.OpError] has one of these values of Op.
func (f *Faults) Allow(ops ...string) {
	for _, op := range ops {
		f.allowedOps.Add(op)
	}
}

// AllowAny is for a test that breaks a whole broker or connection, so that any work in progress may fail.
func (f *Faults) AllowAny() { f.allowAny.Store(true) }

// All returns the faults so far.
func (f *Faults) All() []error { return f.reported.All() }

// Of returns the faults so far that have this Op.
func (f *Faults) Of(op string) (faults []*rocketmq.OpError) {
	f.t.Helper()
	for _, err := range f.All() {
		var fault *rocketmq.OpError
		require.ErrorAs(f.t, err, &fault)
		if fault.Op == op {
			faults = append(faults, fault)
		}
	}
	return faults
}

// Await returns the first fault that has this Op, once there is one.
func (f *Faults) Await(op string) *rocketmq.OpError {
	f.t.Helper()
	testenv.Await(f.t, "a report about "+op, func() bool { return len(f.Of(op)) > 0 })
	return f.Of(op)[0]
}

func (f *Faults) unexpected() []error {
	if f.allowAny.Load() {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(f.All()), func(err error) bool {
		var fault *rocketmq.OpError
		return errors.As(err, &fault) && slices.Contains(f.allowedOps.All(), fault.Op)
	})
}

// orRecord returns the test's own OnError if it has one, and otherwise one that records.
func (f *Faults) orRecord(onError func(error)) func(error) {
	if onError != nil {
		return onError
	}
	return f.reported.Add
}
