// Package fetch pulls one queue's messages from its broker, decodes them, and puts them in a [Buffer].
//
// It decides when to pull and how much, from the buffer's backlog and the consumer's memory budget. It does not know
// what happens to a message after that.
package fetch

import (
	"context"

	"github.com/rocketmq/rocketmq/consumer/internal/filter"
	"github.com/rocketmq/rocketmq/internal/protocol"
)

// UnknownEnd is the end of a queue whose broker does not tell it.
const UnknownEnd = -1

// A Buffer takes in what a Fetcher brings. Only the Fetcher's goroutine calls these methods.
//
// Pulls are made in rounds. A round ends when the buffer has moved to another offset or filter, so that the pulls
// under way are of no use. Each method that takes a round's context does nothing once that has ended.
type Buffer interface {
	// BeginFetching returns the context of a new round, which also ends with parent.
	BeginFetching(parent context.Context) context.Context
	// Demand says what to pull next.
	Demand() Demand
	// Stall says that no pull is under way, and that none can be made now. The buffer wakes the Fetcher once its
	// backlog is resumeAt or less. A negative resumeAt says that the Fetcher waits for something else.
	Stall(resumeAt int)
	// EndStall undoes Stall.
	EndStall()

	// Expects reports whether Add would take a pull that began at offset.
	Expects(round context.Context, offset int64) bool
	// Add takes a pull's messages, and reports whether it did. If so, the buffer refunds their bytes later.
	Add(round context.Context, f Fetched) bool
	// SetEnd notes the offset that the queue's next message will get, or UnknownEnd. byPull says that a pull's answer told it.
	SetEnd(end int64, byPull bool)

	// MoveTo follows an operator's reset.
	MoveTo(offset int64)
	// Correct follows a broker that does not have offset from, and has named offset to in its place.
	// It returns where the buffer goes on, or false if it did not expect a pull from that offset.
	Correct(round context.Context, from, to int64) (next int64, ok bool)
}

// A Demand is a Buffer's state at one moment.
type Demand struct {
	// Offset is where the next pull begins.
	Offset int64
	Filter *filter.Filter
	// Backlog counts the messages that wait for a delivery. It may leave out those that only their key holds up.
	Backlog int
	// BatchSize is how many messages one handler call can take.
	BatchSize int
	Paused    bool
	// Moves counts the resets, seeks and corrections that have discarded the Buffer's messages. Each ends a round.
	Moves int
}

// Fetched is what one pull brought.
type Fetched struct {
	// From is the offset that was asked for, and Next is where the pull after it begins.
	From, Next int64
	// Messages ascend, and may be none. One whose Err is set is damaged, and must not reach a handler.
	Messages []protocol.Pulled
	// Bytes is what they have been charged to the budget.
	Bytes int
	// Memory is nil unless the messages may be recycled.
	Memory *Memory
}
