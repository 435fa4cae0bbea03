package producer

import (
	"errors"
	"fmt"
	"strings"

	"github.com/rocketmq/rocketmq"
)

// A Result says where a message was stored. It is also complete after rocketmq.ErrNotDurable. After any other error
// from storing the message, at most its ID is set. With a *TxError, it is complete and describes the half message.
type Result struct {
	// ID is what consumers see as Received.ID.
	ID    string
	Queue rocketmq.Queue
	// Offset is the position in Queue. For a delayed or transactional message, it is the position in the internal queue
	// where the broker holds the message until it is delivered. It is -1 if Queue is a static topic's, and is moving.
	Offset int64

	// brokerIDs is the offset id. If there is a recall handle, a space and that handle follow. Few messages have one, and
	// a field of its own would make every Result larger.
	brokerIDs string
}

func joinBrokerIDs(offsetID, recallHandle string) string {
	if recallHandle == "" {
		return offsetID
	}
	return offsetID + " " + recallHandle
}

// OffsetID is the broker's id for the stored copy. It is made of the broker's address and the commit log offset.
func (r Result) OffsetID() string {
	offsetID, _, _ := strings.Cut(r.brokerIDs, " ")
	return offsetID
}

// RecallHandle returns the text with which [Producer.Recall], or Java's recallMessage, cancels the message. It can be
// stored, and used by another process. It is empty unless the timer of a 5.x broker holds the message: a message needs
// a DeliverAt that is still to come, and a DelayLevel is not enough.
func (r Result) RecallHandle() string {
	_, handle, _ := strings.Cut(r.brokerIDs, " ")
	return handle
}

// isStored reports whether a broker said that it stored the message, durably or not.
func (r Result) isStored() bool { return r.brokerIDs != "" }

// ErrAborted is the error of a message that was not sent, because an earlier message with its ShardingKey failed. If an
// earlier attempt may have stored the message, the error also matches rocketmq.ErrOutcomeUnknown.
var ErrAborted = errors.New("producer: aborted, because an earlier message with the same sharding key failed")

// A BatchError says which messages of a batch failed. It matches every error that one of their errors matches.
type BatchError struct {
	Errs []error // one for each message, nil where it was stored
}

// Error says how many messages failed, and gives the first error.
func (e *BatchError) Error() string {
	failed := e.Unwrap()
	for i, err := range e.Errs {
		if err != nil {
			return fmt.Sprintf("producer: %d of %d messages failed; message %d: %v", len(failed), len(e.Errs), i, err)
		}
	}
	return "producer: no message failed"
}

// Unwrap returns the errors that are not nil.
func (e *BatchError) Unwrap() []error {
	var failed []error
	for _, err := range e.Errs {
		if err != nil {
			failed = append(failed, err)
		}
	}
	return failed
}
