package consumer

import (
	"context"
	"errors"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/safe"
)

// A Subscription is a topic, a filter, and one of the two handlers.
//
// A handler that returns nil has finished its messages; an error or a panic asks for a retry, and a *Failure says how.
// Its context is cancelled by HandlerTimeout, by the loss of an orderly lock, and when draining runs out of time;
// context.Cause tells which. It must not be used after the call returns.
type Subscription struct {
	Topic        string
	Filter       rocketmq.Filter
	Handler      func(context.Context, *rocketmq.Received) error
	BatchHandler func(context.Context, []*rocketmq.Received) error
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

// failureOf returns what err asks for.
func failureOf(err error) (how Failure) {
	// An error whose own methods panic, as those of a nil pointer may, is a plain failure.
	_ = safe.Call("an error's method", func() error {
		if f := (*Failure)(nil); errors.As(err, &f) && f != nil {
			how = *f
		}
		return nil
	})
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

// handlers are a subscription's. A Pull has neither.
type handlers struct {
	one  func(context.Context, *rocketmq.Received) error
	many func(context.Context, []*rocketmq.Received) error
}

// observed reports whether anything but the handler sees a delivery.
func (e *engine) observed() bool { return len(e.opts.Interceptors) > 0 || e.tracer != nil }

// deliver runs the trace, the interceptors and the handler.
func (e *engine) deliver(ctx context.Context, from rocketmq.Queue, h handlers, msgs []*rocketmq.Received) error {
	if !e.observed() {
		return e.handle(ctx, from, h, msgs)
	}
	traced := e.tracer.Consuming(e.opts.Group, msgs)
	d := &Delivery{Group: e.opts.Group, Messages: msgs}
	var step func(ctx context.Context, i int) error
	step = func(ctx context.Context, i int) error {
		if i == len(e.opts.Interceptors) {
			return e.handle(ctx, from, h, msgs)
		}
		return e.guard("Interceptor", from, func() error {
			return e.opts.Interceptors[i](ctx, d, func(ctx context.Context) error { return step(ctx, i+1) })
		})
	}
	err := step(ctx, 0)
	if traced != nil {
		traced(err)
	}
	return err
}

func (e *engine) handle(ctx context.Context, from rocketmq.Queue, h handlers, msgs []*rocketmq.Received) error {
	switch {
	case h.one != nil:
		return e.handleOne(ctx, from, h, msgs[0])
	case h.many != nil:
		return e.guard("BatchHandler", from, func() error { return h.many(ctx, msgs) })
	}
	return nil
}

func (e *engine) handleOne(ctx context.Context, from rocketmq.Queue, h handlers, msg *rocketmq.Received) error {
	return e.guard("Handler", from, func() error { return h.one(ctx, msg) })
}

// guard runs the user's code, and reports its panic besides returning it.
func (e *engine) guard(name string, about rocketmq.Queue, f func() error) error {
	returned := false
	err := safe.Call(name, func() error {
		err := f()
		returned = true
		return err
	})
	if !returned {
		e.cluster.Report(&rocketmq.OpError{Op: "handle", Queue: about, Err: err})
	}
	return err
}
