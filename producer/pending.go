package producer

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/cluster"
	"github.com/rocketmq/rocketmq/internal/protocol"
)

// A class is what all messages of one request must have in common, because the request has one header for them all.
type class struct {
	codec       protocol.Codec
	hasKey      bool // the message has a ShardingKey
	noWaitStore bool
	alone       bool // the message never shares a request
}

// A pending is a message on its way through the producer.
//
// At first only the caller's goroutine uses it. From the time that an accumulator gets it until it is finished, the
// accumulator's mutex guards it. A finished message has its final result and err, which its caller may then read.
type pending struct {
	protocol.Entry // the encoded message

	// These do not change once an accumulator has the message, so a request may read them without the mutex.
	mode         Mode
	class        class
	hasDeliverAt bool // only a 5.x broker can store it
	noSender     bool // the provider has failed for its context
	blankKeys    bool // a compacted topic cannot store it
	shardingKey  string
	credentials  *rocketmq.Credentials // nil unless a provider may choose them by context; see credentials.go
	ctx          context.Context       // the caller's; only its values are used
	bornAt       time.Time
	deadline     time.Time
	accumulator  *accumulator
	topicUse     *cluster.TopicUse // the hold on its topic, or nil
	// SendBatch gives an accumulator several messages together. The first of them has their count and their size.
	partCount, partBytes int

	// The memory that the message holds.
	reservedBytes int64      // what it has reserved in the budget
	buffer        *[]byte    // the copy of an asynchronous message, until a batch request has copied it again
	smallProps    *[128]byte // holds the properties of other messages if they fit, and is recycled with the pending
	isAside       bool       // Body is a copy that has yet to be compressed; see compress_aside.go
	bodyIsCallers bool       // Body is the caller's memory, so nothing may read it after the message is finished

	// The state of the send.
	waiting     bool // it is in the accumulator's waitList
	inFlight    bool // it is part of an attempt that has not ended
	maybeStored bool // an earlier attempt may have stored it
	mustAbort   bool // an earlier message with its sharding key has failed
	finished    bool
	recyclable  bool // it is finished, and neither its accumulator nor its request points to it any more

	prevOfKey, nextOfKey *pending // see keyOrder

	result Result
	err    error // until the message is finished, the error of its last attempt

	// Who gets the result.
	observers  []func(Result, error) // from interceptors and from tracing
	waiter     *waiter               // nil for an asynchronous send
	callback   func(Result, error)   // only for an asynchronous send, and may be nil
	generation *generation           // only for an asynchronous send, which leaves it after the callback
}

var sparePendings = sync.Pool{New: func() any { return new(pending) }}

// newPending returns the pending for a send that begins at the time now.
func (p *Producer) newPending(ctx context.Context, mode Mode, now time.Time) *pending {
	deadline, ok := ctx.Deadline()
	if !ok {
		deadline = now.Add(p.opts.SendTimeout)
	}
	m := sparePendings.Get().(*pending)
	m.mode = mode
	m.ctx = ctx
	m.bornAt = now
	m.deadline = deadline
	return m
}

// recycle ends every send. It is called by whoever got the result of m, who must not use m afterwards. It releases the
// topic. m is reused only if nothing else points to it: a message that has failed may still be part of a request.
func (m *pending) recycle() {
	m.topicUse.Release()
	if m.recyclable {
		*m = pending{smallProps: m.smallProps}
		sparePendings.Put(m)
	}
}

// size returns how many bytes m takes in the body of a batch request.
func (m *pending) size() int { return protocol.EntryOverhead + len(m.Body) + len(m.Properties) }

func (m *pending) isFinished() bool { return m.finished }

// finalError returns the error for the caller if m fails now because of cause. It adds the error of the last attempt,
// and says if the message may be stored.
func (m *pending) finalError(cause error) error {
	if m.err != nil && !errors.Is(cause, m.err) {
		cause = fmt.Errorf("%w; the last attempt: %w", cause, m.err)
	}
	if m.maybeStored || m.inFlight {
		return fmt.Errorf("%w: %w", rocketmq.ErrOutcomeUnknown, cause)
	}
	return cause
}
