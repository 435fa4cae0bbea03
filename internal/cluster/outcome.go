package cluster

import (
	"errors"
	"slices"
	"strings"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/remoting"
)

// MayHaveStored reports whether a broker may have stored a send that ended in err. It is false only if the request was
// not sent, or got an answer that a broker is known to give before it appends anything.
func MayHaveStored(err error) bool {
	var refusal *rocketmq.BrokerError
	if !errors.As(err, &refusal) {
		return !errors.Is(err, remoting.ErrNotSent)
	}
	switch refusal.Code {
	case protocol.SystemError:
		// A broker answers this after any exception, and when DLedger has appended the message but has no quorum for it.
		// RocketMQ 4.9 also answers it to most requests that it refuses, and only the remark tells those apart.
		refusals := []error{rocketmq.ErrDenied, rocketmq.ErrInvalid, rocketmq.ErrTooLarge, rocketmq.ErrUnsupported}
		return !slices.ContainsFunc(refusals, refusal.Is)
	case protocol.SystemBusy:
		// This remark comes from the store. DLedger gives it also when it has appended a part of a batch.
		return strings.Contains(refusal.Remark, "[PC_SYNCHRONIZED]")
	case protocol.NotSupported, protocol.MessageIllegal, protocol.ServiceNotAvailable, protocol.VersionNotSupported,
		protocol.NoPermission, protocol.TopicNotExist, protocol.GroupNotExist, protocol.InvalidParameter, protocol.GoAway,
		protocol.NotLeaderForQueue:
		return false
	default:
		return true
	}
}
