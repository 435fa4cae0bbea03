package consumer

import (
	"cmp"
	"context"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer/internal/fault"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/offsetstore"
	"github.com/rocketmq/rocketmq/rebalance"
)

// Unlimited, as MaxAttempts, never gives up on a message.
const Unlimited = -1

// PushOptions configure a Push. Only Group is required.
type PushOptions struct {
	// Group shares the queues among its members, which must all have the same subscriptions and Strategy.
	Group string
	// Instance is the client id after "@". It is unique by default, and "DEFAULT" with Broadcast, where it names the
	// offset file.
	Instance string
	// Broadcast gives every member every message. Failures are retried in place, and then reported and skipped.
	Broadcast bool
	// Orderly handles each queue one call at a time, under the broker's lock, and retries failures in place.
	// With a Subscription's OrderKey, it handles each key one call at a time.
	Orderly bool
	// Start is where a group that is new to a topic begins. Retry queues, and queues that appear later, begin at
	// their first message.
	Start rocketmq.Position
	// Strategy divides the queues; rebalance.Average by default.
	// Its Assign may call what OnError may. A panic or runtime.Goexit in it counts as an error.
	Strategy rebalance.Strategy
	// Offsets keeps the progress. Nil keeps it on the brokers, or in an offsetstore.LocalFile with Broadcast.
	// Its methods may call what OnError may. A panic or runtime.Goexit in them counts as an error.
	Offsets offsetstore.Store
	// CommitInterval is how often changed offsets are stored; 1 s by default.
	CommitInterval time.Duration
	// PullBatchSize is the most messages asked for at once; 32 by default, which is also what a stock broker gives.
	PullBatchSize int
	// MaxBufferedBytes bounds the messages fetched and not yet finished, unpacked, over all queues; 64 MiB by default.
	// One pull at a time may exceed it. If unfinished messages fill it and so stop a queue, OnError is told.
	MaxBufferedBytes int
	// MaxAttempts is how often a message is delivered before it is dead-lettered: Java's maxReconsumeTimes + 1.
	// By default it is 17, Unlimited if Orderly, and otherwise 1 with Broadcast.
	MaxAttempts int
	// HandoverWait is how long a member waits for a queue's previous owner to commit; 5 s by default.
	// Shortly before that, the previous owner sends back the messages that keep it from committing, so all members
	// need the same value. A negative value turns the hand-over off.
	HandoverWait time.Duration
	// OnRebalance hears of queues before their first delivery, and again once they are drained but still locked.
	// Queues that are ready within moments of each other share a call, so one rebalance may take several.
	// Calls do not overlap, and those queues wait for it. A panic or runtime.Goexit in it goes to OnError.
	//
	// It may call Stats, Health, Pause, Resume and Ping, and a Pull's Commit, SendBack, Seek and Queues. It may call Close and
	// Unsubscribe with its own context, and they then do not wait. Start, Subscribe, Assign and Poll would wait for it.
	OnRebalance func(context.Context, Change)
	// Interceptors wrap each handler call, the first outermost.
	Interceptors []Interceptor
	// OnError gets background faults, each a *rocketmq.OpError, in place of the logger. It may be called from several
	// goroutines, and should return quickly. A panic or runtime.Goexit in it goes to the logger.
	//
	// It may call Stats, Health, Pause, Resume and Ping. Any other method may wait for the work that has failed, and so needs a
	// goroutine of its own.
	OnError func(error)

	// Concurrency is the most handler calls at once; 20 by default. The topics share them: a free worker goes to the
	// topic that has the fewest calls.
	Concurrency int
	// BatchSize is the most messages in a BatchHandler call, all from one queue and ascending; 32 by default.
	BatchSize int
	// BatchWait is how long a message may wait for its batch to fill.
	BatchWait time.Duration
	// RetryPause lies between the attempts of an Orderly or Broadcast consumer; 1 s by default.
	RetryPause time.Duration
	// Backoff returns the delay after a failed attempt, of which the first is 1. It replaces the broker's back-off and
	// RetryPause, but not the Delay of a Failure. A result that is not positive is no delay.
	//
	// A delay under a second is waited out in this process, without a worker, and so is any delay with Orderly or
	// Broadcast. A 5.x broker keeps a longer one to the second. A 4.x broker, or a 5.x broker whose timer refuses the
	// message, gets it rounded up to one of Config.DelayLevels.
	//
	// It is called once for each failed message that has attempts left, from several goroutines. It may call what
	// OnError may. A panic or runtime.Goexit in it goes to OnError, and that message is delayed as if Backoff were nil.
	Backoff func(attempt int) time.Duration
	// OnDeadLetter hears of each message that this consumer has dead-lettered, after the broker has taken it. It gets
	// the message as it was received, with the number of its last attempt, and that attempt's error.
	//
	// It may be called from several goroutines, and may call what OnError may. It should return quickly, because the
	// message's offset is not committed until it has. A panic or runtime.Goexit in it goes to OnError.
	OnDeadLetter func(*rocketmq.Received, error)
	// HandlerTimeout cancels a handler's context and fails the call; 15 minutes by default.
	HandlerTimeout time.Duration
	// DrainTimeout is how long running handlers get when a queue is given up and when Run ends; 30 s by default.
	DrainTimeout time.Duration
	// MaxAhead is how many messages past a queue's oldest unfinished one may start. So it bounds what one stuck message
	// makes a crash repeat. Zero is no limit, or 10,000 for a Subscription that has an OrderKey.
	MaxAhead int

	// ReuseMessages makes a consumer faster, because later messages use the memory of earlier ones. It is off by default.
	//
	// A Received is then valid only until its handler returns, and so are its Body, Keys and Properties. Copy what you
	// keep. Its strings, such as ID, stay valid. The same holds for OrderKey, and for an Interceptor, which must not
	// return before its next has returned.
	//
	// In a build with -race, the consumer overwrites the messages that it is done with, so that a test finds a handler
	// that keeps one.
	ReuseMessages bool
}

// PullOptions configure a Pull. Only Group is required, and all but ManualCommit are as in PushOptions.
type PullOptions struct {
	Group     string
	Instance  string
	Broadcast bool
	// Orderly holds the broker's lock on each queue, so that no other orderly member reads it at the same time.
	Orderly          bool
	Start            rocketmq.Position
	Strategy         rebalance.Strategy
	Offsets          offsetstore.Store
	CommitInterval   time.Duration
	PullBatchSize    int
	MaxBufferedBytes int
	MaxAttempts      int
	// HandoverWait is also how long a queue that moves to another member waits for polled messages to be done.
	HandoverWait time.Duration
	OnRebalance  func(context.Context, Change)
	// Interceptors wrap each result of Poll. If one fails, so does Poll, and the messages are polled again.
	Interceptors []Interceptor
	OnError      func(error)

	// ManualCommit leaves it to Commit and SendBack to mark messages as done. Otherwise each Poll does so for what the
	// one before it returned. Close never does.
	ManualCommit bool
}

// A Change lists queues that a consumer has won or given up, retry queues among them.
type Change struct{ Added, Removed []rocketmq.Queue }

const defaultHandoverWait = 5 * time.Second

// asPush returns the options of the core that a Pull shares with a Push.
func (o PullOptions) asPush() PushOptions {
	return PushOptions{
		Group: o.Group, Instance: o.Instance, Broadcast: o.Broadcast, Orderly: o.Orderly, Start: o.Start,
		Strategy: o.Strategy, Offsets: o.Offsets, CommitInterval: o.CommitInterval, PullBatchSize: o.PullBatchSize,
		MaxBufferedBytes: o.MaxBufferedBytes, MaxAttempts: o.MaxAttempts, HandoverWait: o.HandoverWait,
		OnRebalance: o.OnRebalance, Interceptors: o.Interceptors, OnError: o.OnError,
		DrainTimeout: cmp.Or(max(o.HandoverWait, 0), defaultHandoverWait),
	}
}

// complete validates o and fills in its defaults.
func (o PushOptions) complete(ns protocol.Namespace) (PushOptions, error) {
	if err := ns.CheckGroup("Group", o.Group); err != nil {
		return o, err
	}
	if err := o.check(); err != nil {
		return o, err
	}
	if o.Strategy.Assign == nil {
		o.Strategy = rebalance.Average()
	}
	o.MaxAttempts = cmp.Or(o.MaxAttempts, o.defaultMaxAttempts())
	o.Interceptors = append([]Interceptor(nil), o.Interceptors...)
	o.CommitInterval = cmp.Or(o.CommitInterval, time.Second)
	o.PullBatchSize = cmp.Or(o.PullBatchSize, 32)
	o.MaxBufferedBytes = cmp.Or(o.MaxBufferedBytes, 64<<20)
	o.HandoverWait = cmp.Or(o.HandoverWait, defaultHandoverWait)
	o.Concurrency = cmp.Or(o.Concurrency, 20)
	o.BatchSize = cmp.Or(o.BatchSize, 32)
	o.RetryPause = cmp.Or(o.RetryPause, time.Second)
	o.HandlerTimeout = cmp.Or(o.HandlerTimeout, 15*time.Minute)
	o.DrainTimeout = cmp.Or(o.DrainTimeout, 30*time.Second)
	return o, nil
}

func (o PushOptions) defaultMaxAttempts() int {
	switch {
	case o.Orderly:
		return Unlimited
	case o.Broadcast:
		return 1
	default:
		return 17
	}
}

func (o PushOptions) check() error {
	start, _ := o.Start.Offset()
	for _, field := range []struct {
		name  string
		value int64
	}{
		{"Start", start}, {"CommitInterval", int64(o.CommitInterval)}, {"PullBatchSize", int64(o.PullBatchSize)},
		{"MaxBufferedBytes", int64(o.MaxBufferedBytes)}, {"Concurrency", int64(o.Concurrency)},
		{"BatchSize", int64(o.BatchSize)}, {"BatchWait", int64(o.BatchWait)}, {"RetryPause", int64(o.RetryPause)},
		{"HandlerTimeout", int64(o.HandlerTimeout)}, {"DrainTimeout", int64(o.DrainTimeout)},
		{"MaxAhead", int64(o.MaxAhead)},
	} {
		if field.value < 0 {
			return fault.Invalid("%s is negative", field.name)
		}
	}
	for i, intercept := range o.Interceptors {
		if intercept == nil {
			return fault.Invalid("Interceptors[%d] is nil", i)
		}
	}
	unfit := func(r rune) bool { return unicode.IsControl(r) || r == '/' || r == '\\' }
	switch {
	case o.MaxAttempts < Unlimited:
		return fault.Invalid("MaxAttempts is %d; use a positive number or Unlimited", o.MaxAttempts)
	case o.PullBatchSize > protocol.MaxBatchEntries:
		return fault.Invalid("PullBatchSize is %d, and the limit is %d", o.PullBatchSize, protocol.MaxBatchEntries)
	case o.Strategy.Name != "" && o.Strategy.Assign == nil:
		return fault.Invalid("Strategy %q has no Assign", o.Strategy.Name)
	case len(o.Instance) > 200 || !utf8.ValidString(o.Instance) || strings.ContainsFunc(o.Instance, unfit):
		return fault.Invalid("Instance %.40q must be at most 200 bytes of UTF-8, with no slash or control character", o.Instance)
	}
	return nil
}
