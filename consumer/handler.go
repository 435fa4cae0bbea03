package consumer

import (
	"context"
	"errors"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer/internal/dispatch"
	"github.com/rocketmq/rocketmq/internal/safe"
)

// A Subscription is a topic, a filter, and one of the two handlers.
//
// A handler that returns nil has finished its messages; an error or a panic asks for a retry, and a *Failure says how.
//
// Each call has its own context, which ends when the call returns. It ends earlier at HandlerTimeout, at the loss of an
// orderly lock, and when draining runs out of time; context.Cause tells which. It has no deadline, so a send inside
// the handler keeps its own SendTimeout.
type Subscription struct {
	Topic        string
	Filter       rocketmq.Filter
	Handler      func(context.Context, *rocketmq.Received) error
	BatchHandler func(context.Context, []*rocketmq.Received) error
}

// handler returns s as the dispatcher calls it.
func (s Subscription) handler(opts PushOptions) dispatch.Handler {
	if s.Handler != nil {
		return dispatch.Handler{One: s.Handler, BatchSize: 1}
	}
	return dispatch.Handler{Many: s.BatchHandler, BatchSize: opts.BatchSize, BatchWait: opts.BatchWait}
}

// A Failure is a handler's error that says how to retry. It may be wrapped.
type Failure struct {
	Err error
	// From says that a batch's messages before this index succeeded. The other fields apply to all the rest.
	// An index outside the batch fails all of it.
	From int
	// Delay is about how long to wait; a broker rounds it up as rocketmq.DelayLevelFor does. Zero leaves it to the
	// broker's back-off, or to RetryPause for a retry in place.
	Delay time.Duration
	// DeadLetter asks for no more attempts. With Broadcast the message is skipped, and OnError is told.
	DeadLetter bool
}

func (f *Failure) Error() string {
	if f == nil || f.Err == nil {
		return "rocketmq: the handler failed"
	}
	return f.Err.Error()
}

// Unwrap returns Err.
func (f *Failure) Unwrap() error {
	if f == nil {
		return nil
	}
	return f.Err
}

// failureOf returns err, with what it asks for.
func failureOf(err error) dispatch.Failure {
	var how dispatch.Failure
	// An error whose own methods panic, as those of a nil pointer may, is a plain failure.
	_ = safe.Call("an error's method", func() error {
		var f *Failure
		if errors.As(err, &f) && f != nil {
			how = dispatch.Failure(*f)
		}
		return nil
	})
	how.Err = err
	return how
}

// An Interceptor wraps each handler call and each Poll result. It calls next, with ctx or a context derived from it,
// and what it returns counts as the handler's result. A handler's panic reaches it as an error.
type Interceptor func(ctx context.Context, d *Delivery, next func(context.Context) error) error

// A Delivery is what an Interceptor sees. It must not change the slice.
type Delivery struct {
	Group    string
	Messages []*rocketmq.Received
}

func adaptInterceptors(interceptors []Interceptor) []dispatch.Interceptor {
	adapted := make([]dispatch.Interceptor, len(interceptors))
	for i, intercept := range interceptors {
		adapted[i] = func(ctx context.Context, d *dispatch.Delivery, next func(context.Context) error) error {
			return intercept(ctx, (*Delivery)(d), next)
		}
	}
	return adapted
}
