package pop

import (
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer/internal/dispatch"
	"github.com/rocketmq/rocketmq/consumer/internal/fault"
	"github.com/rocketmq/rocketmq/consumer/internal/retry"
	"github.com/rocketmq/rocketmq/internal/protocol"
)

// A state is where a message is on its way through a buffer.
type state uint8

const (
	absent    state = iota // not in the buffer: not yet, or no longer
	waiting                // for a worker
	running                // a handler has it
	retryWait              // for the time of an attempt in place
	settling               // the broker is to hear of its outcome
	stateCount
)

// A fate is what is to become of a message that has just been popped.
type fate uint8

const (
	toHandle  fate = iota
	notWanted      // it is acknowledged at once
	toRelease      // it is given back at once
	toMove         // it cannot be renewed, so it goes to the group's retry topic, where a handler may take its time
	damaged        // it is dead-lettered at once
)

// An entry is the consumer's own record of a popped message. It repeats fields of the Received, since the user may
// change that. Its buffer's lock guards it.
type entry struct {
	msg    *rocketmq.Received
	answer *answer
	ticket dispatch.Ticket

	queue         rocketmq.Queue // where it is stored, which may be a retry topic
	id            string
	logOffset     int64
	storedAt      time.Time
	attempt       int
	storedAttempt int // the attempt that the broker has counted; those in place come on top
	// hasDelayLevel says that a broker would hold each retry of it for that level again.
	hasDelayLevel bool

	fate         fate
	state        state
	waitingSince time.Time
	isDelivered  bool        // msg has been given to the user
	retryTimer   *time.Timer // ends retryWait
	lastFailure  *rocketmq.OpError

	lease   lease
	outcome outcome // while it is settling
	// isSendingBack says that a retry.Sender has it. That needs no receipt, so the lease is renewed meanwhile.
	isSendingBack bool
}

// A lease is a member's hold on a popped message.
type lease struct {
	receipt    protocol.Receipt
	receivedAt time.Time // when the receipt arrived
	// deadline is the earliest time at which the message may come again, on this host's clock.
	deadline time.Time
	// isBusy says that a request about the message waits or is under way. Only one may be, as each can replace the receipt.
	isBusy bool
	// isLapsed says that the message will come again whatever the member does, so that a change would only add a copy.
	// The deadline has passed, or a change got no answer.
	isLapsed bool
	// mayBeForgotten says that the broker may have no checkpoint of the message, so it would not come again by itself.
	// Such a lease does not lapse. Its change is repeated until it succeeds, because a copy is better than a loss.
	mayBeForgotten bool
	// hasFailedChange says that the last change was refused, or was not sent.
	hasFailedChange bool

	mayChange  bool // by access control
	maySuspend bool // by the broker's version
}

// replace takes the receipt that a change has brought.
func (l *lease) replace(receipt protocol.Receipt, receivedAt, deadline time.Time) {
	l.receipt = receipt
	l.receivedAt = receivedAt
	l.deadline = deadline
	l.mayBeForgotten = false
}

// A way is a request that can settle a message.
type way uint8

const (
	byAck      way = iota
	byChange       // the broker retries it through POP's retry topic
	bySendBack     // it goes to the group's retry topic or dead-letter queue, and is then acknowledged
)

// An outcome is how a message is settled.
type outcome struct {
	way        way
	isFinished bool   // it is acknowledged because a handler has finished it, or a broker has taken it back
	change     change // when it is to come again
	deadLetter *retry.Reason
	// failedSendBacks counts those that no broker took.
	failedSendBacks int
}

// forUser returns the message to deliver. From the second delivery on it is a copy, since the first is the user's to keep.
func (e *entry) forUser(topic string) *rocketmq.Received {
	if !e.isDelivered {
		e.isDelivered = true
		return e.msg
	}
	again := *e.msg
	again.Topic = topic
	again.Offset = e.lease.receipt.Offset
	again.Attempt = e.attempt
	return &again
}

func (e *entry) about(topic string) fault.Message {
	return fault.Message{Topic: topic, Queue: e.queue, Offset: e.lease.receipt.Offset, ID: e.id, Attempt: e.attempt}
}

// longestChange is well within the three days that a broker's timer reaches.
const longestChange = 24 * time.Hour

// wayBack chooses how the message is to come again. A change is cheap, and lets any member have the retry. But it does
// not always give the message its delay, or its count of attempts.
func (e *entry) wayBack(c change) way {
	keepsDelay := c.after <= longestChange && !e.hasDelayLevel
	keepsCount := e.attempt == e.storedAttempt && (!c.costsNoAttempt || e.lease.maySuspend)
	if e.lease.mayChange && keepsDelay && keepsCount {
		return byChange
	}
	return bySendBack
}

// needsRenewals reports whether the message must stay hidden. The other ways to settle it end its lease at once.
func (e *entry) needsRenewals() bool { return e.state != settling || e.outcome.way == bySendBack }

// forSender describes the message and its outcome to a retry.Sender.
func (e *entry) forSender(topic string) retry.Message {
	m := retry.Message{
		Queue: e.queue, Offset: e.lease.receipt.Offset, LogOffset: e.logOffset, Topic: topic,
		Answer: &protocol.Answer{Records: e.answer.recordOf(e.logOffset)}, IsPopped: true,
		Attempt: e.attempt,
	}
	if reason := e.outcome.deadLetter; reason != nil {
		m.DeadLetter = true
		m.Reason = *reason
	} else {
		m.Unfinished = e.outcome.change.costsNoAttempt
		m.Delay = retry.Delay{Length: max(e.outcome.change.after, time.Second), ToTheSecond: true}
	}
	return m
}
