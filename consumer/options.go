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
	// Group is the name of the consumer group, and is required. Its members share the queues. They must all have the
	// same subscriptions and the same Strategy.
	Group string
	// Instance is the part of the client id after "@". By default it is unique. With Broadcast the default is
	// "DEFAULT", and it is part of the path of the offset file.
	Instance string
	// Broadcast gives every message to every member. A failed message is retried in place. After its last attempt, it
	// is reported and skipped. By default, the members share the messages.
	Broadcast bool
	// Orderly handles each queue one call at a time. Without Broadcast, the consumer holds the broker's lock on that
	// queue meanwhile. With a Subscription's OrderKey, it handles each key one call at a time. A failed message is
	// retried in place. By default, there is no order.
	Orderly bool
	// Start is where the group begins if it has no offset for the topic. The default is rocketmq.Latest. The retry
	// topic, and any queue that is created later, are read from their first message.
	Start rocketmq.Position
	// Strategy divides the queues among the members. The default is rebalance.Average.
	//
	// Its Assign may call the same methods as OnError. A panic or runtime.Goexit in it counts as an error.
	Strategy rebalance.Strategy
	// Offsets keeps the group's offsets. By default they are on the brokers, or with Broadcast in an
	// offsetstore.LocalFile.
	//
	// Its methods may call the same methods as OnError. A panic or runtime.Goexit in them counts as an error.
	Offsets offsetstore.Store
	// CommitInterval is how often the consumer commits the offsets that have changed. The default is 1 s.
	CommitInterval time.Duration
	// PullBatchSize is the most messages that one pull asks for. The default is 32, which is also the most that a
	// broker gives by default.
	PullBatchSize int
	// MaxBufferedBytes limits the memory of the messages that are fetched and not yet finished, for all queues
	// together. The default is 64 MiB. The decompressed size of a body counts too. One pull at a time
	// may exceed the limit. If unfinished messages fill it and so stop a queue, OnError is told.
	MaxBufferedBytes int
	// MaxAttempts is how many times a message is delivered before it becomes a dead letter. It is Java's
	// maxReconsumeTimes + 1. The default is 17. With Orderly, the default is Unlimited. With Broadcast and without
	// Orderly, the default is 1.
	MaxAttempts int
	// HandoverWait is how long a queue's new owner waits for the old owner to commit. The default is 5 s. A negative
	// value turns this wait off. With Orderly or Broadcast, there is no such wait.
	//
	// Give all members the same value. Shortly before that time, the old owner sends back the unfinished messages that
	// keep it from committing.
	HandoverWait time.Duration
	// OnRebalance is called when the consumer gets queues or gives them up. The default is no call. It gets a new queue
	// before that queue's first delivery. It gets a removed queue after its last call, while the consumer still holds
	// the lock.
	//
	// One rebalance may take several calls. Calls do not overlap, and the queues of a call wait until it returns. A
	// panic or runtime.Goexit in it goes to OnError.
	//
	// It may call Stats, Health, Pause, Resume and Ping. On a Pull, it may also call Commit, SendBack, Seek and Queues.
	// It may call Close and Unsubscribe with its own context, and they then do not wait. It must not call Start,
	// Subscribe, Assign or Poll, which would wait for it.
	OnRebalance func(context.Context, Change)
	// Interceptors wrap each handler call. The first is the outermost. The default is none.
	Interceptors []Interceptor
	// OnError gets each background fault as a *rocketmq.OpError. By default, those go to Config.Logger. It also gets a
	// handler's panic or timeout, and each message that Broadcast skips. Other errors of a handler are only logged.
	//
	// It may be called from several goroutines, and should return quickly. It may call Stats, Health, Pause, Resume and
	// Ping. Call any other method on a new goroutine, because that method may wait for OnError. A panic or
	// runtime.Goexit in it is logged.
	OnError func(error)

	// Concurrency is the number of workers, and so the most handler calls at once. The default is 20. All topics share
	// the workers. A free worker goes to the topic that has the fewest running calls.
	Concurrency int
	// BatchSize is the most messages in one call of a BatchHandler. The default is 32. They are all from one queue, in
	// the order of their offsets.
	BatchSize int
	// BatchWait is how long a message may wait for its batch to fill. By default it does not wait.
	BatchWait time.Duration
	// RetryPause is the delay between two attempts, with Orderly or Broadcast. The default is 1 s.
	RetryPause time.Duration
	// Backoff returns the delay after a failed attempt. The first attempt is 1. A result that is not positive means no
	// delay. By default the delays grow from 10 s to 2 h, or are RetryPause with Orderly or Broadcast.
	//
	// The message waits in this process if the delay is under a second, and always with Orderly or Broadcast. That uses
	// no worker. Otherwise a broker holds it. On 5.x, that delay is exact to the second. On 4.x, or if the broker's
	// timer refuses the message, it is rounded up to one of Config.DelayLevels.
	//
	// Backoff is called once for each failed message that has attempts left, unless a Failure gives a Delay or asks for
	// a dead letter. It is called from several goroutines. It may call the same methods as OnError. A panic or
	// runtime.Goexit in it goes to OnError, and that message gets the default delay.
	Backoff func(attempt int) time.Duration
	// OnDeadLetter is called for each dead letter of this consumer, after a broker has taken it. It gets the message as
	// it was received, with the number of its last attempt, and the error of that attempt. The default is no call.
	//
	// It may be called from several goroutines, and may call the same methods as OnError. It should return quickly,
	// because the message is finished only then. A panic or runtime.Goexit in it goes to OnError.
	OnDeadLetter func(*rocketmq.Received, error)
	// HandlerTimeout is how long one handler call may run. Then its context ends, and the call has failed. The default
	// is 15 minutes.
	HandlerTimeout time.Duration
	// DrainTimeout is how long running handlers may go on when the consumer gives up their queue, and when Run ends.
	// The default is 30 s. If you call Close yourself, its context sets that limit instead.
	DrainTimeout time.Duration
	// MaxAhead is how many messages after a queue's oldest unfinished one may start. It limits how many messages come
	// again if the process crashes while one is stuck. By default there is no limit, or 10,000 for a Subscription that
	// has an OrderKey.
	MaxAhead int

	// ReuseMessages makes a busy consumer faster, because later messages use the memory of earlier ones. It is off by
	// default.
	//
	// A Received is then valid only until its handler returns, and so are its Body, Keys and Properties. Copy what you
	// keep. Its strings, such as ID, stay valid. The same rule holds for OrderKey and for an Interceptor. An
	// Interceptor must not return before its next has returned.
	//
	// In a build with -race, the consumer overwrites the messages that it is done with. A test then finds a handler
	// that keeps one.
	ReuseMessages bool
}

// PullOptions configure a Pull. Only Group is required.
type PullOptions struct {
	// Group is the name of the consumer group, and is required. Its members share the queues. They must all have the
	// same subscriptions and the same Strategy.
	Group string
	// Instance is the part of the client id after "@". By default it is unique. With Broadcast the default is
	// "DEFAULT", and it is part of the path of the offset file.
	Instance string
	// Broadcast gives every message to every member. SendBack does not work with it. By default, the members share the
	// messages.
	Broadcast bool
	// Orderly holds the broker's lock on each queue, so that no other orderly member reads that queue at the same time.
	// With Broadcast, it takes no lock. It is off by default.
	Orderly bool
	// Start is where the group begins if it has no offset for the topic. The default is rocketmq.Latest. The retry
	// topic, and any queue that is created later, are read from their first message. With Assign, Start applies to each
	// queue that has no offset.
	Start rocketmq.Position
	// Strategy divides the queues among the members. The default is rebalance.Average.
	//
	// Its Assign may call the same methods as OnError. A panic or runtime.Goexit in it counts as an error.
	Strategy rebalance.Strategy
	// Offsets keeps the group's offsets. By default they are on the brokers, or with Broadcast in an
	// offsetstore.LocalFile.
	//
	// Its methods may call the same methods as OnError. A panic or runtime.Goexit in them counts as an error.
	Offsets offsetstore.Store
	// CommitInterval is how often the consumer commits the offsets that have changed. The default is 1 s.
	CommitInterval time.Duration
	// PullBatchSize is the most messages that one pull asks for. The default is 32, which is also the most that a
	// broker gives by default.
	PullBatchSize int
	// MaxBufferedBytes limits the memory of the messages that are fetched and not yet polled, for all queues together.
	// The default is 64 MiB.
	MaxBufferedBytes int
	// MaxAttempts is how many times a message is delivered before SendBack makes it a dead letter. The default is 17,
	// or Unlimited with Orderly.
	MaxAttempts int
	// HandoverWait is how long a queue's new owner waits for the old owner to commit. The default is 5 s. A negative
	// value turns this wait off. With Orderly, the new owner waits for the queue's lock instead. With Broadcast, there
	// is no such wait.
	//
	// The old owner waits up to HandoverWait for you to finish the polled messages of that queue. If the value is
	// negative, it waits 5 s.
	HandoverWait time.Duration
	// OnRebalance is called when the consumer gets queues or gives them up. The default is no call.
	// [PushOptions.OnRebalance] says which methods it may call.
	OnRebalance func(context.Context, Change)
	// Interceptors wrap each result of Poll. The first is the outermost. If one returns an error, Poll fails, and the
	// messages are polled again. The default is none.
	Interceptors []Interceptor
	// OnError gets each background fault as a *rocketmq.OpError. By default, those go to Config.Logger.
	//
	// It may be called from several goroutines, and should return quickly. It may call Stats, Health, Pause, Resume and
	// Ping. Call any other method on a new goroutine, because that method may wait for OnError. A panic or
	// runtime.Goexit in it is logged.
	OnError func(error)

	// ManualCommit says that only Commit and SendBack mark messages as finished. By default, each Poll also marks the
	// messages of the Poll before it. Close never marks any.
	ManualCommit bool
}

// A Change lists the queues that a consumer has got or has given up. It includes the queues of the retry topic.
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
