package consumer

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rocketmq/rocketmq/consumer/internal/dispatch"
	"github.com/rocketmq/rocketmq/internal/safe"
)

// A Failure is a handler's error that says how to retry. It may be wrapped.
type Failure struct {
	// Err is the cause.
	Err error
	// From is the index of the first message of a batch that failed. The messages before it succeeded, and the other
	// fields apply to all the rest. If From equals the length of the batch, all messages have succeeded. If it is
	// negative or larger, the whole batch fails. The default is 0, the first message. Only a BatchHandler can use it.
	From int
	// Delay is about how long to wait before the next attempt. If a Push or a Pull retries through a broker, it is
	// rounded up to one of Config.DelayLevels, and is at most the longest of them. A Pop rounds it only if the broker's
	// timer refuses it. The default is the delay that the consumer's options give.
	Delay time.Duration
	// DeadLetter makes the message a dead letter at once. With Broadcast the message is skipped instead, and OnError is
	// told. By default, the message is retried while it has attempts left.
	DeadLetter bool
}

// Error returns the text of Err, or a fixed text if Err is nil.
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

// A BatchFailure is an error of a BatchHandler that gives each message its own result. Return it as a pointer. You may
// wrap it. If it holds no error, the call has succeeded, and the interceptors get nil.
//
// With Orderly, a handler that wants to keep the order must also fail the messages after a failed one. With an
// OrderKey, it must fail only the later messages of the same key.
//
// If you join it with another error, as errors.Join does, that other error fails the messages whose entry is nil. If a
// *Failure wraps it, that Delay and DeadLetter apply to each failed message that has no *Failure of its own.
type BatchFailure struct {
	// Errs has one entry for each message, in the same order. An entry is nil if its message succeeded. It may be a
	// *Failure, whose From is then ignored. If the length is wrong, the whole batch fails, and the consumer logs that.
	Errs []error
}

// Error says how many messages failed, and gives the first error.
func (f *BatchFailure) Error() string {
	failed := f.Unwrap()
	if len(failed) == 0 {
		return "rocketmq: no message of the batch failed"
	}
	return fmt.Sprintf("rocketmq: %d of %d messages failed, the first with: %v", len(failed), len(f.Errs), failed[0])
}

// Unwrap returns the entries of Errs that are not nil.
func (f *BatchFailure) Unwrap() []error {
	if f == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(f.Errs), func(err error) bool { return err == nil })
}

// failureOf returns what err asks for, as the result of a call that had that many messages. err may be nil.
func failureOf(err error, messages int) dispatch.Failure {
	how := dispatch.Failure{Err: err}
	// An error whose own methods do not return, as those of a nil pointer may not, is a plain failure.
	_ = safe.Isolate("an error's method", func() error {
		var batch *BatchFailure
		if errors.As(err, &batch) {
			how = batch.failure(err, messages)
		} else {
			how = plainFailureOf(err, dispatch.Failure{})
		}
		return nil
	})
	return how
}

// plainFailureOf returns err with what its *Failure asks for, or with defaults if it has none.
func plainFailureOf(err error, defaults dispatch.Failure) dispatch.Failure {
	var f *Failure
	if errors.As(err, &f) && f != nil {
		return dispatch.Failure{Err: err, From: f.From, Delay: f.Delay, DeadLetter: f.DeadLetter}
	}
	return dispatch.Failure{Err: err, Delay: defaults.Delay, DeadLetter: defaults.DeadLetter}
}

// failure is failureOf for an error that is f, or that wraps it. f may be nil.
func (f *BatchFailure) failure(err error, messages int) dispatch.Failure {
	var errs []error
	if f != nil {
		errs = f.Errs
	}
	if len(errs) != messages {
		err = fmt.Errorf("rocketmq: the BatchFailure has %d entries for %d messages: %w", len(errs), messages, err)
		return dispatch.Failure{Err: err, WrongLength: true}
	}

	defaults, isJoined := wrappingOf(err)
	how := dispatch.Failure{Err: err, Each: make([]dispatch.Failure, messages)}
	for i, own := range errs {
		switch {
		case own != nil:
			how.Each[i] = plainFailureOf(own, defaults)
		case isJoined:
			how.Each[i] = dispatch.Failure{Err: err, Delay: defaults.Delay, DeadLetter: defaults.DeadLetter}
		}
	}
	return how
}

// wrappingOf follows err down to its BatchFailure. It returns what the first *Failure on the way asks for, and whether
// err holds another error beside the BatchFailure.
func wrappingOf(err error) (defaults dispatch.Failure, isJoined bool) {
	for err != nil {
		switch wrapper := err.(type) { //nolint:errorlint // errors.As would also search the entries of the BatchFailure
		case *BatchFailure:
			return defaults, false
		case *Failure:
			if defaults.Err == nil {
				defaults = plainFailureOf(wrapper, defaults)
			}
		case interface{ Unwrap() []error }:
			joined := wrapper.Unwrap()
			if len(joined) != 1 {
				return defaults, true
			}
			err = joined[0]
			continue
		}
		err = errors.Unwrap(err)
	}
	return defaults, true
}
