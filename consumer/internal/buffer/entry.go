package buffer

import (
	"cmp"
	"time"
	"weak"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer/internal/dispatch"
	"github.com/rocketmq/rocketmq/consumer/internal/fetch"
	"github.com/rocketmq/rocketmq/internal/protocol"
)

// A state is where a message is on its way. Only ledger.move changes it.
type state uint8

const (
	waiting     state = iota // for its turn
	running                  // in a handler call, or in a Poll's interceptors
	polled                   // with the user of a Pull
	sendingBack              // on its way to the retry topic or the dead-letter queue
	retryWait                // waiting for the time of an attempt in place
	finished                 // handled, taken back by the broker, or skipped
	stateCount
)

// An entry is the consumer's own record of a message. It repeats fields of the Received, since the user may change that.
type entry struct {
	msg    *rocketmq.Received // nil once ledger.dropMessage has let go of it
	chunk  *chunk
	ticket dispatch.Ticket

	topic             string // the one it was first sent to
	offset, logOffset int64
	storedAtMillis    int64
	attempt           int
	retryAtNanos      int64 // when its attempt in place is due; zero unless it waits for one

	failure *handlerFailure // nil unless an attempt has failed here

	// Only the order by key uses these.
	key    keyHash
	line   *line
	hasKey bool

	state         state
	charged       bool // it still counts against the budget
	delivered     bool // msg has been given to the user
	hasFailed     bool // an attempt has failed here, and the next is to be made in place
	undeliverable bool // no handler is to get it: it is damaged
}

// lacksKey reports whether OrderKey has failed on the message.
func (e *entry) lacksKey() bool { return e.line != nil && !e.hasKey }

// forUser returns the message to deliver. From the second delivery on it is a copy, since the first is the user's to keep.
func (e *entry) forUser() *rocketmq.Received {
	if !e.delivered {
		e.delivered = true
		return e.msg
	}
	again := *e.msg
	again.Topic = e.topic
	again.Offset = e.offset
	again.Attempt = e.attempt
	return &again
}

// A chunk is the messages of one pull. They share their memory, so they are charged and refunded together.
type chunk struct {
	entries []entry // ascending, and never empty once it is in the ledger
	arrived time.Time

	// answer has the messages as they were received. Once the chunk is no longer charged, the user of a Pull decides
	// how long that stays in memory, and only weakAnswer is left.
	answer     *protocol.Answer
	weakAnswer weak.Pointer[protocol.Answer]
	// memory is recycled once every message is finished. It is nil if something may read a message after that.
	memory *fetch.Memory

	unfinished int
	charged    int // the entries that still count against the budget
	bytes      int // charged to the budget; zero after the refund

	keyErrs map[int64]error // how OrderKey failed when they were fetched, by offset

	// discarded says that the queue has moved to another offset, so these messages no longer affect its position.
	discarded bool
}

// has reports whether one of the chunk's entries has that ticket.
func (c *chunk) has(t dispatch.Ticket) bool {
	first := c.entries[0].ticket
	return first <= t && t < first+dispatch.Ticket(len(c.entries))
}

func (c *chunk) noteKeyErr(e *entry, err error) {
	if c.keyErrs == nil {
		c.keyErrs = map[int64]error{}
	}
	c.keyErrs[e.offset] = err
}

// takeKeyErr returns that error only once.
func (c *chunk) takeKeyErr(e *entry) error {
	err := c.keyErrs[e.offset]
	delete(c.keyErrs, e.offset)
	return err
}

// releaseAnswer is for a chunk that no longer counts against the budget.
func (c *chunk) releaseAnswer() {
	if c.unfinished > 0 {
		c.weakAnswer = weak.Make(c.answer)
	}
	c.answer = nil
}

// findAnswer returns nil if the answer is no longer in memory.
func (c *chunk) findAnswer() *protocol.Answer { return cmp.Or(c.answer, c.weakAnswer.Value()) }
