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
	// ErrClosed says that the client is closed, or that Close has ended the call.
	ErrClosed = errors.New("rocketmq: client is closed")
	// ErrInvalid says that an option, a name, a message or a filter is wrong.
	ErrInvalid = errors.New("rocketmq: invalid input")
	// ErrTooLarge says that a message, a request or an answer is over a limit of the client or the broker.
	ErrTooLarge = errors.New("rocketmq: too large")
	// ErrTopicNotFound says that no broker has the topic.
	ErrTopicNotFound = errors.New("rocketmq: topic not found")
	// ErrDenied says that access control has refused a request, or that a broker's or a topic's permissions have.
	ErrDenied = errors.New("rocketmq: denied")
	// ErrUnsupported says that this broker, proxy or configuration cannot do what you asked.
	ErrUnsupported = errors.New("rocketmq: unsupported")

	// ErrOutcomeUnknown says that the message may be stored. After any other error of a send, the message is not
	// stored. If one attempt may have stored the message, the error of the whole send matches ErrOutcomeUnknown.
	ErrOutcomeUnknown = errors.New("rocketmq: the message may be stored")
	// ErrNotDurable says that the master has the message, but its disk or its replica may not. The send's Result is
	// filled in. This error also matches ErrOutcomeUnknown.
	ErrNotDurable = fmt.Errorf("%w: the master has it, but flush or replication fell short", ErrOutcomeUnknown)
)

// A BrokerError is a refusal by a broker, a name server or a proxy. With errors.Is, it matches the error of this
// package that has the same meaning, such as ErrDenied.
type BrokerError struct {
	// Code is RocketMQ's response code.
	Code int
	// Remark is the server's own text, and Addr is the server's address.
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

// An OpError is a background fault: an error in work that no call of yours waits for. It goes to the client's OnError,
// or else to its logger. The calls of package admin that read messages also return one, such as for a message that
// cannot be decoded.
type OpError struct {
	// Op says what the client was doing, such as "pull" or "commit".
	Op string
	// Queue says where. Only the fields that apply are set.
	Queue Queue
	// Message is set if a message was skipped, or could not be decoded.
	Message *Received
	// Err is the cause.
	Err error
}

// Error says what failed, where, and why.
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

// Unwrap returns Err.
func (e *OpError) Unwrap() error { return e.Err }
