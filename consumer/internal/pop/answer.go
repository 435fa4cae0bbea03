package pop

import (
	"bytes"
	"cmp"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer/internal/fault"
	"github.com/rocketmq/rocketmq/consumer/internal/filter"
	"github.com/rocketmq/rocketmq/consumer/internal/part"
	"github.com/rocketmq/rocketmq/consumer/internal/task"
	"github.com/rocketmq/rocketmq/internal/cluster"
	"github.com/rocketmq/rocketmq/internal/protocol"
)

const (
	// messageOverhead is about what a message takes in memory, beyond its bytes on the wire and a copy of its properties.
	messageOverhead = 768
	// propertyOverhead is the same for each entry in its map of properties.
	propertyOverhead = 128
	// accessLifetime is how long the client remembers whether it may change retried messages.
	accessLifetime = time.Minute
)

// An answer is the messages of one pop. They share their memory, so they are charged and refunded together.
type answer struct {
	entries []entry
	// records is a copy of what the broker sent. A handler may change a body, and a dead letter must not show that.
	records []byte

	bytes, perMessage int // in memory
	largest           int // the size of the largest message on the wire
	hasPriority       bool
	unfinished        int // the buffer's lock guards it
}

// recordOf returns the stored message that lies at a log offset. It is nil if that is damaged.
func (a *answer) recordOf(logOffset int64) []byte {
	for rest := a.records; len(rest) > 0; {
		var rec protocol.Record
		size, err := rec.Decode(rest)
		if size == 0 {
			break
		}
		if err == nil && rec.LogOffset == logOffset {
			return rest[:size]
		}
		rest = rest[size:]
	}
	return nil
}

// A rawAnswer is the answer to a pop as it came.
type rawAnswer struct {
	header        protocol.PopResponse
	records       []byte
	sentAt        time.Time
	receivedAt    time.Time
	filter        *filter.Filter
	reservedBytes int
}

// An answerReader turns what one broker sends into entries. It is safe for concurrent use.
type answerReader struct {
	broker *broker
	env    *part.Env
	link   *link
	// topics has the name of the topic that each marker stands for, as a Received shows it.
	topics [protocol.MarkerRetryV2 + 1]string

	hasSuspend atomic.Bool // the master has at least firstSuspendVersion
	rights     task.Cache[protocol.Marker, bool]
}

func newAnswerReader(b *broker, l *link) *answerReader {
	r := &answerReader{broker: b, env: b.set.env, link: l}
	for i := range r.topics {
		r.topics[i] = r.env.NS.Strip(protocol.Marker(i).Topic(r.env.WireGroup(), l.wireTopic()))
	}
	r.rights.Lifetime = accessLifetime
	return r
}

// read returns the messages that have a receipt. If some have none, the error says why. Those come again by themselves.
func (r *answerReader) read(p rawAnswer) (*answer, error) {
	a := new(answer)
	if len(p.records) == 0 {
		return a, nil
	}
	msgs, err := protocol.DecodeMessages(p.records, r.env.NS, r.broker.id)
	a.records = bytes.Clone(p.records)
	a.bytes = 2 * len(p.records)
	a.entries = make([]entry, 0, len(msgs))
	unpacking := unpacking{room: r.broker.set.opts.Demand.freeBytes() + p.reservedBytes - a.bytes}
	starts := startOffsets{header: &p.header}
	for i := range msgs {
		m := &msgs[i]
		receipt, receiptErr := r.receiptOf(m, &starts)
		if receiptErr != nil {
			err = cmp.Or(err, receiptErr)
			continue
		}
		a.entries = append(a.entries, r.newEntry(a, m, receipt, &p))
		e := &a.entries[len(a.entries)-1]
		a.largest = max(a.largest, protocol.MinRecordBytes+len(m.Body)+len(m.System)+len(m.Queue.Topic))
		e.fate = r.fateOf(e, m, p.filter, &unpacking)
		a.bytes += messageOverhead + len(m.System) + propertyOverhead*len(m.Properties)
		a.hasPriority = a.hasPriority || m.Properties[protocol.PropPriority] != ""
	}
	a.perMessage = a.bytes/max(len(msgs), 1) + unpacking.bytes/max(unpacking.bodies, 1)
	a.bytes += unpacking.bytes
	return a, err
}

func (r *answerReader) newEntry(a *answer, m *protocol.Pulled, receipt protocol.Receipt, p *rawAnswer) entry {
	m.Topic = r.broker.id.Topic
	m.Queue.Topic = r.topics[receipt.Marker]
	attempt := m.Attempt
	if receipt.Marker == protocol.MarkerPlain {
		attempt = 1 // a dead letter of another group has all its attempts again
	}
	return entry{
		msg: &m.Received, answer: a,
		queue: m.Queue, id: m.ID, logOffset: m.LogOffset, storedAt: m.StoredAt,
		attempt: attempt, storedAttempt: m.Attempt,
		hasDelayLevel: m.System.Get(protocol.PropDelayLevel) != "",
		lease: lease{
			receipt:    receipt,
			receivedAt: p.receivedAt,
			deadline:   p.sentAt.Add(r.broker.set.opts.InvisibleTime),
			mayChange:  r.mayChange(receipt.Marker),
			maySuspend: r.hasSuspend.Load(),
		},
	}
}

// startOffsets remembers the last lookup in an answer's header, because a queue's messages come together.
type startOffsets struct {
	header *protocol.PopResponse

	isKnown bool
	marker  protocol.Marker
	queueID int32
	offset  int64
}

func (s *startOffsets) of(marker protocol.Marker, queueID int32) (offset int64, err error) {
	if !s.isKnown || s.marker != marker || s.queueID != queueID {
		s.marker = marker
		s.queueID = queueID
		s.offset, err = s.header.StartOffset(marker, queueID)
		s.isKnown = err == nil
	}
	return s.offset, err
}

func (r *answerReader) receiptOf(m *protocol.Pulled, starts *startOffsets) (protocol.Receipt, error) {
	receipt := protocol.Receipt{
		Checkpoint: starts.header.Checkpoint, Marker: r.markerOf(m, starts.header.PopTime),
		Broker: r.broker.id.Broker, QueueID: int32(m.Queue.ID), Offset: m.Offset,
	}
	var err error
	receipt.StartOffset, err = starts.of(receipt.Marker, receipt.QueueID)
	return receipt, err
}

// markerOf finds the topic that m is stored in. A retried message names its retry topic, or else it names the topic that
// was asked for, and has a receipt of this pop among its properties. Which it is depends on the broker's settings.
func (r *answerReader) markerOf(m *protocol.Pulled, popTime int64) protocol.Marker {
	switch m.Queue.Topic {
	case r.topics[protocol.MarkerRetryV1]:
		return protocol.MarkerRetryV1
	case r.topics[protocol.MarkerRetryV2]:
		return protocol.MarkerRetryV2
	}
	text := m.System.Get(protocol.PropReceipt)
	if text == "" {
		return protocol.MarkerPlain
	}
	receipt, err := protocol.ParseReceipt(text)
	if err != nil || receipt.PopTime != popTime {
		return protocol.MarkerPlain
	}
	return receipt.Marker
}

// unpacking counts the bodies that one answer has decompressed.
type unpacking struct{ room, bodies, bytes int }

// fateOf decides whether a handler gets m, and decompresses it if so.
func (r *answerReader) fateOf(e *entry, m *protocol.Pulled, subscribed *filter.Filter, u *unpacking) fate {
	switch {
	case m.Err != nil:
	case !subscribed.MatchesTag(m.Tag), r.isOfAnotherGroup(e, m):
		return notWanted
	case m.Codec == protocol.Plain:
		return e.fateIfWanted()
	case u.bodies > 0 && u.bytes >= u.room:
		return toRelease
	case r.env.Cluster.Unpack(m) == nil:
		u.bodies++
		u.bytes += len(m.Body)
		return e.fateIfWanted()
	}
	shown := m.Received // a copy, since the user may change it
	r.env.Faults.Report(&rocketmq.OpError{Op: fault.OpDecode, Queue: m.Queue, Message: &shown, Err: m.Err})
	return damaged
}

func (e *entry) fateIfWanted() fate {
	if e.lease.mayChange {
		return toHandle
	}
	return toMove
}

// isOfAnotherGroup finds a retry that came only because two names collide: group a on topic b_c has the same retry
// topic as group a_b on topic c. Each group has an offset of its own there, so the other still gets it.
func (r *answerReader) isOfAnotherGroup(e *entry, m *protocol.Pulled) bool {
	if e.lease.receipt.Marker != protocol.MarkerRetryV1 || !r.hasSuspend.Load() {
		return false
	}
	group := m.System.Get(protocol.PropOriginGroup)
	return group != "" && group != r.env.WireGroup()
}

// mayChange reports whether access control lets the client change the invisible time of a message with that marker.
// A broker treats a retry topic as a group of that name, on which the usual account has no right.
//
// It asks with a change of offset -1. A broker checks the right first, and then refuses the offset, so nothing changes.
func (r *answerReader) mayChange(marker protocol.Marker) bool {
	if marker == protocol.MarkerPlain || r.env.Cluster.Config().Credentials == nil {
		return true
	}
	ctx := r.broker.requests
	isAllowed, _ := r.rights.Get(ctx, marker, func() (bool, error) {
		noMessage := protocol.Receipt{Marker: marker, Broker: r.broker.id.Broker, Offset: -1}
		_, err := r.link.change(ctx, noMessage, change{}, r.env.RequestTimeout())
		if errors.Is(err, rocketmq.ErrDenied) {
			r.env.Log(slog.LevelDebug, "retries of POP are moved to the group's retry topic, because access control forbids renewing them",
				"topic", r.broker.id.Topic, "broker", r.broker.id.Broker)
			return false, nil
		}
		_, isAnswered := cluster.Code(err)
		return isAnswered, nil // without an answer, moving them is the safe choice
	})
	return isAllowed
}
