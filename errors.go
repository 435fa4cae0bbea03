package rocketmq

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode"
)

// Errors to test for with errors.Is.
var (
	// ErrClosed is a call on a client that is closed, or one that Close cut short.
	ErrClosed = errors.New("rocketmq: client is closed")
	// ErrInvalid is a bad option, name, message or filter.
	ErrInvalid = errors.New("rocketmq: invalid input")
	// ErrTooLarge is a message or frame over a limit of the client or the broker.
	ErrTooLarge = errors.New("rocketmq: too large")
	// ErrTopicNotFound is a topic that no broker has.
	ErrTopicNotFound = errors.New("rocketmq: topic not found")
	// ErrDenied is a refusal by access control, or by a broker's or topic's permissions.
	ErrDenied = errors.New("rocketmq: denied")
	// ErrUnsupported is something that this broker, proxy or configuration cannot do.
	ErrUnsupported = errors.New("rocketmq: unsupported")

	// ErrOutcomeUnknown says that the message may be stored. A send error that does not match it means that the
	// message is not. Once one attempt may have stored the message, every later error for it matches.
	ErrOutcomeUnknown = errors.New("rocketmq: the message may be stored")
	// ErrNotDurable says that the master holds the message, but flushing or replicating it fell short.
	// The send's Result is filled in. It also matches ErrOutcomeUnknown.
	ErrNotDurable = fmt.Errorf("%w: the master has it, but flush or replication fell short", ErrOutcomeUnknown)
)

// A BrokerError is a refusal by a broker, name server or proxy. It matches the errors above through errors.Is.
type BrokerError struct {
	Code         int // RocketMQ's response code
	Remark, Addr string
}

// Error returns one line. It leaves out the link to RocketMQ's FAQ that ends many remarks.
func (e *BrokerError) Error() string {
	remark := faqLink.ReplaceAllString(e.Remark, "")
	words := strings.FieldsFunc(remark, func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) })
	return fmt.Sprintf("rocketmq: %s answered code %d: %s", e.Addr, e.Code, strings.Join(words, " "))
}

var faqLink = regexp.MustCompile(`,?\s*See https?://\S+ for further details\.`)

// Is reports whether target is the error of this package that e stands for.
func (e *BrokerError) Is(target error) bool { return target != nil && e.meaning() == target }

// meaning reads the remark where the code does not tell: 4.9 answers 1 to most things that it refuses.
func (e *BrokerError) meaning() error {
	switch e.Code {
	case 1:
		switch {
		case e.mentions("AclException"):
			return ErrDenied
		case e.mentions("size exceeded"):
			return ErrTooLarge
		case e.mentions("does not support consumer to filter message", "timerWheelEnable is false"):
			return ErrUnsupported
		case e.mentions("is illegal", "illegal characters", "is blank", "longer than", "conflict with system"):
			return ErrInvalid
		}
	case 3, 15:
		return ErrUnsupported
	case 13:
		if e.mentions("length") {
			return ErrTooLarge
		}
		return ErrInvalid
	case 16:
		if e.mentions("recall failed, operation is forbidden") { // a setting of the broker, and not a missing right
			return ErrUnsupported
		}
		return ErrDenied
	case 17:
		return ErrTopicNotFound
	case 23, 29:
		return ErrInvalid
	}
	return nil
}

func (e *BrokerError) mentions(phrases ...string) bool {
	for _, phrase := range phrases {
		if strings.Contains(e.Remark, phrase) {
			return true
		}
	}
	return false
}

// An OpError is a fault in background work. It goes to a client's OnError, or else to its logger.
type OpError struct {
	Op      string    // what was being done, such as "pull" or "commit"
	Queue   Queue     // as much of it as applies
	Message *Received // set when a message was skipped or could not be decoded
	Err     error
}

func (e *OpError) Error() string {
	where := e.Op
	switch {
	case e.Queue.Topic != "" && e.Queue.Broker != "":
		where += " " + e.Queue.String()
	case e.Queue != Queue{}:
		where += " " + e.Queue.Topic + e.Queue.Broker
	}
	if e.Message != nil {
		where += fmt.Sprintf(" at offset %d", e.Message.Offset)
	}
	return fmt.Sprintf("%s: %v", where, e.Err)
}

func (e *OpError) Unwrap() error { return e.Err }
