package producer

import (
	"errors"
	"strings"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/cluster"
	"github.com/rocketmq/rocketmq/internal/protocol"
)

// An action is what a request does after an attempt.
type action uint8

const (
	actionSucceed action = iota // the messages are stored, though perhaps not durably
	actionRetry                 // another attempt may succeed
	actionSplit                 // the broker refuses something in the request, so send each message by itself
	actionFail                  // no other attempt can succeed
)

// actionFor returns the action that the error of an attempt calls for. It is the retry policy of all modes.
func actionFor(err error) action {
	if err == nil {
		return actionSucceed
	}
	code, _ := cluster.Code(err)
	switch {
	case code == protocol.FlushDiskTimeout, code == protocol.SlaveNotAvailable, code == protocol.FlushSlaveTimeout:
		return actionSucceed
	case isQueueGone(err), isClosedBroker(err):
		return actionRetry
	case errors.Is(err, rocketmq.ErrInvalid), errors.Is(err, rocketmq.ErrTooLarge), errors.Is(err, rocketmq.ErrUnsupported):
		return actionSplit
	case errors.Is(err, rocketmq.ErrDenied), errors.Is(err, rocketmq.ErrClosed), code == protocol.GroupNotExist:
		return actionFail
	default:
		return actionRetry
	}
}

// isQueueGone reports whether a broker refused the queue id. That happens when a topic has just lost some queues.
func isQueueGone(err error) bool {
	var refusal *rocketmq.BrokerError
	return errors.As(err, &refusal) && strings.Contains(refusal.Remark, "queueId[")
}

// isClosedBroker reports whether a broker refused the send because of its own settings, which other brokers need not
// share. It is read-only, or takes no transactions. The code is the same as when access control denies a send.
func isClosedBroker(err error) bool {
	var refusal *rocketmq.BrokerError
	return errors.As(err, &refusal) && refusal.Code == protocol.NoPermission && strings.HasPrefix(refusal.Remark, "the broker[")
}

// isAnswer reports whether err is a broker's answer, and not the lack of one.
func isAnswer(err error) bool {
	_, answered := cluster.Code(err)
	return answered
}

// isBrokerFault reports whether err says that the broker is in trouble, and not that the request was wrong.
func isBrokerFault(err error) bool {
	return actionFor(err) == actionRetry && !isQueueGone(err) && !cluster.IsNotLeader(err)
}
