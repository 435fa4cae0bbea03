package producer

import (
	"errors"
	"strings"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/cluster"
	"github.com/rocketmq/rocketmq/internal/protocol"
)

// A verdict is what to do after an attempt.
type verdict uint8

const (
	accepted  verdict = iota // stored, perhaps not durably
	retry                    // another attempt may do better
	malformed                // the broker will not take the request in this form
	refused                  // the messages have failed
)

// judge is the one retry policy of all modes.
func judge(err error) verdict {
	if err == nil {
		return accepted
	}
	switch code, _ := cluster.Code(err); {
	case code == protocol.FlushDiskTimeout, code == protocol.SlaveNotAvailable, code == protocol.FlushSlaveTimeout:
		return accepted
	case isQueueGone(err):
		return retry
	case errors.Is(err, rocketmq.ErrInvalid), errors.Is(err, rocketmq.ErrTooLarge), errors.Is(err, rocketmq.ErrUnsupported):
		return malformed
	case errors.Is(err, rocketmq.ErrDenied), errors.Is(err, rocketmq.ErrClosed), code == protocol.GroupNotExist:
		return refused
	}
	return retry
}

// isQueueGone reports whether a broker refused a queue id, which happens when a topic has just lost queues.
func isQueueGone(err error) bool {
	var answer *rocketmq.BrokerError
	return err != nil && errors.As(err, &answer) && strings.Contains(answer.Remark, "queueId[")
}

// mayHaveStored reports whether a request that was written, and ended in err, may have been carried out.
func mayHaveStored(err error) bool {
	var answer *rocketmq.BrokerError
	if !errors.As(err, &answer) {
		return true
	}
	// Code 1 is any exception, also one after the message was appended. 4.9 also gives it for a busy store.
	return answer.Code == protocol.SystemError && judge(err) == retry && !isQueueGone(err) &&
		!strings.Contains(answer.Remark, "[PC_SYNCHRONIZED]")
}
