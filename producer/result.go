package producer

import (
	"errors"
	"fmt"

	"github.com/rocketmq/rocketmq"
)

// A Result says where a message was stored. After an error only ID may be set, unless it is rocketmq.ErrNotDurable.
type Result struct {
	// ID is what consumers see as Received.ID.
	ID    string
	Queue rocketmq.Queue
	// Offset is the position in Queue. For a delayed or transactional message it is that in the broker's own holding
	// queue instead.
	Offset int64

	offsetID string
}

// OffsetID is the broker's id for the stored copy: its address and the log offset.
func (r Result) OffsetID() string { return r.offsetID }

// ErrAborted is a message that was held back because an earlier one with its ShardingKey failed.
var ErrAborted = errors.New("producer: aborted, because an earlier message with the same sharding key failed")

// A BatchError says which messages of a batch failed. It matches whatever any of their errors match.
type BatchError struct {
	Errs []error // one for each message, nil where it was stored
}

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
