package cli

import (
	"errors"
	"fmt"

	"github.com/rocketmq/rocketmq"
)

// The exit statuses. Scripts depend on them, and docs/cli.md lists them.
const (
	statusOK          = 0
	statusFailed      = 1
	statusUsage       = 2
	statusPartial     = 3
	statusAlert       = 4
	statusInterrupted = 130
)

// A statusError is an error with an exit status of its own.
type statusError struct {
	error
	status int
}

func (e *statusError) Unwrap() error { return e.error }

func withStatus(err error, status int) error {
	if err == nil {
		return nil
	}
	return &statusError{err, status}
}

// Usage marks an error in the command line, for exit status 2. Nil stays nil.
func Usage(err error) error { return withStatus(err, statusUsage) }

// Usagef is Usage of a new error.
func Usagef(format string, args ...any) error { return Usage(fmt.Errorf(format, args...)) }

// Failure marks an error for exit status 1, even if it matches rocketmq.ErrInvalid. Nil stays nil.
func Failure(err error) error { return withStatus(err, statusFailed) }

// Partial marks the error of a command that has printed or done what it could, for exit status 3. Nil stays nil.
func Partial(err error) error { return withStatus(err, statusPartial) }

// Alertf says that the command worked and found a problem, such as too much lag, for exit status 4.
func Alertf(format string, args ...any) error {
	return withStatus(fmt.Errorf(format, args...), statusAlert)
}

// statusOf returns the exit status of a command that has returned err. Of joined errors, the first marked one counts.
func statusOf(err error) int {
	var marked *statusError
	switch {
	case err == nil:
		return statusOK
	case errors.As(err, &marked):
		return marked.status
	case errors.Is(err, rocketmq.ErrInvalid):
		return statusUsage
	}
	return statusFailed
}
