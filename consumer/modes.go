package consumer

import (
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer/internal/buffer"
	"github.com/rocketmq/rocketmq/consumer/internal/lock"
	"github.com/rocketmq/rocketmq/consumer/internal/membership"
	"github.com/rocketmq/rocketmq/consumer/internal/offset"
	"github.com/rocketmq/rocketmq/consumer/internal/part"
	"github.com/rocketmq/rocketmq/consumer/internal/queue"
	"github.com/rocketmq/rocketmq/consumer/internal/retry"
	"github.com/rocketmq/rocketmq/consumer/internal/task"
	"github.com/rocketmq/rocketmq/internal/protocol"
)

// This file turns the options into the policies that the parts follow. No part tests Broadcast or Orderly to decide
// what to do.

// cancelGrace is how long a handler gets to return after its context is cancelled, before the consumer goes on without it.
const cancelGrace = 100 * time.Millisecond

// A mode is one way of reading topics. A Push has one, and so has a Pop. A Pull has one for Subscribe and one for Assign.
type mode struct {
	// assigner says which queues are this member's. It is nil if the user names them.
	assigner membership.Assigner
	// readsRetries says that the group's retry topic is read beside the user's topics.
	readsRetries bool
	// pops says that the user's topics are popped. The rest of the mode then applies only to the group's retry topic.
	pops bool

	start     rocketmq.Position
	startRule offset.StartRule
	queue     queue.Mode
}

func (m *mode) userAssigns() bool { return m.assigner == nil }

// assignerOf returns the assigner of one of the user's topics.
func (m *mode) assignerOf(r request) membership.Assigner {
	switch {
	case m.userAssigns():
		return membership.Fixed(r.assigned)
	case m.pops:
		return membership.All()
	default:
		return m.assigner
	}
}

func (c *core) pushMode() *mode {
	m := c.memberMode()
	m.queue.Drain = queue.Drain{
		OnRebalance:   c.opts.DrainTimeout,
		OnUnsubscribe: c.opts.DrainTimeout,
		OnClose:       task.Forever,
		Grace:         cancelGrace,
	}
	m.queue.MaxAhead = c.opts.MaxAhead
	retries := c.opts.DrainTimeout / 2 // for the failed messages, where no retry topic can take them
	if c.opts.Broadcast {
		m.queue.Drain.CatchUp = buffer.CatchUp{Limit: retries, Retries: retries}
	}
	if c.opts.Orderly {
		m.queue.Order = buffer.OneAtATime
		m.queue.Retry.Retry = retry.RetryInPlace
		m.queue.Drain.CatchUp = buffer.CatchUp{Limit: c.opts.DrainTimeout, Retries: retries}
		m.queue.Drain.HoldLock = true
	}
	if retriesThroughBroker(c.opts) {
		m.queue.Drain.SendBack = true
		m.queue.Drain.HandoverWait = max(c.opts.HandoverWait, 0)
	}
	return m
}

// pullSubscribeMode waits for polled messages only when another member takes the queue. In the other cases the user
// has asked for the change and waits for it, and so cannot finish any message meanwhile.
func (c *core) pullSubscribeMode(manualCommit bool) *mode {
	m := c.memberMode()
	m.queue.Drain = queue.Drain{OnRebalance: c.opts.DrainTimeout}
	m.queue.ManualCommit = manualCommit
	return m
}

// pullAssignMode uses the group's offsets without being a member. So it has no retry topic, and no hand-over.
func (c *core) pullAssignMode(manualCommit bool) *mode {
	m := &mode{start: c.opts.Start, startRule: offset.Always}
	m.queue = queue.Mode{Locks: lock.None(), Order: buffer.AnyOrder, Retry: c.retryPolicy(retry.RetryInPlace, retry.Skip)}
	m.queue.ManualCommit = manualCommit
	if c.opts.Orderly && !c.opts.Broadcast {
		m.queue.Locks = c.orderlyLocks
	}
	return m
}

// memberMode is what the modes of a group's members have in common.
func (c *core) memberMode() *mode {
	if c.opts.Broadcast {
		return &mode{
			assigner:  membership.All(),
			start:     c.opts.Start,
			startRule: offset.IfGroupIsNew,
			queue:     queue.Mode{Locks: lock.None(), Order: buffer.AnyOrder, Retry: c.retryPolicy(retry.RetryInPlace, retry.Skip)},
		}
	}
	return &mode{
		assigner:     membership.ByStrategy(c.env, c.opts.Strategy),
		readsRetries: true,
		start:        c.opts.Start,
		startRule:    offset.IfGroupIsNew,
		queue: queue.Mode{
			Locks:   c.clusteringLocks(),
			Order:   buffer.AnyOrder,
			Retry:   c.retryPolicy(retry.SendBack, retry.DeadLetter),
			Sharing: offset.Shared,
		},
	}
}

func (c *core) clusteringLocks() lock.Policy {
	switch {
	case c.opts.Orderly:
		return c.orderlyLocks
	case c.opts.HandoverWait < 0:
		return lock.None()
	default:
		return lock.Handover(c.env, lock.DefaultTiming(), c.opts.HandoverWait, c.group.Departed)
	}
}

func (c *core) retryPolicy(whileAttemptsLast, afterTheLast retry.Action) retry.Policy {
	return retry.Policy{
		MaxAttempts: c.opts.MaxAttempts, Retry: whileAttemptsLast, GiveUp: afterTheLast,
		Pause: c.opts.RetryPause, Backoff: c.opts.Backoff, Levels: c.env.Cluster.Config().DelayLevels,
	}
}

// retriesThroughBroker reports whether a Push's failed message leaves the process before its next attempt.
func retriesThroughBroker(opts PushOptions) bool { return !opts.Orderly && !opts.Broadcast }

func offsetStore(env *part.Env, opts PushOptions) offset.Store {
	switch {
	case opts.Offsets != nil:
		return offset.InStore(env, opts.Offsets)
	case opts.Broadcast:
		return offset.InFile(env)
	default:
		return offset.OnBrokers(env)
	}
}

// maxNoticeDelay is a small part of HandoverWait, because a queue's next owner may be waiting meanwhile.
func maxNoticeDelay(opts PushOptions) time.Duration { return max(opts.HandoverWait, 0) / 25 }

func messageModel(opts PushOptions) string {
	if opts.Broadcast {
		return protocol.Broadcasting
	}
	return protocol.Clustering
}

// consumeFrom is the nearest of the starts that a heartbeat can name. Only RocketMQ's tools read it.
func consumeFrom(start rocketmq.Position) string {
	if _, isTime := start.Time(); isTime {
		return protocol.FromTimestamp
	}
	if start == rocketmq.Latest() {
		return protocol.FromLastOffset
	}
	return protocol.FromFirstOffset
}
