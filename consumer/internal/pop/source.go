package pop

import (
	"log/slog"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer/internal/dispatch"
	"github.com/rocketmq/rocketmq/consumer/internal/fault"
	"github.com/rocketmq/rocketmq/consumer/internal/retry"
)

// maxRetriesInPlace is how many of a broker's messages may wait here for their next attempt. They take no worker, so
// without a limit a member whose handler always fails would collect the whole backlog.
const maxRetriesInPlace = 256

// Take implements dispatch.Source.
func (b *buffer) Take(into *dispatch.Batch, quota dispatch.Quota, _ time.Time) (more bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.line) == 0 {
		return false
	}
	h := b.broker.topic.subscription.Load().handler
	size := b.nextBatchSizeLocked(h.BatchSize)
	size = min(size, quota(h, size))
	if size == 0 {
		return true
	}

	into.Queue = b.line[0].queue
	into.Handler = h
	into.FirstOffset = b.line[0].lease.receipt.Offset
	for _, e := range b.line[:size] {
		b.moveLocked(e, running)
		into.Messages = append(into.Messages, dispatch.Message{Ticket: e.ticket, Received: e.forUser(h.Topic)})
	}
	clear(b.line[:size])
	b.line = b.line[size:]
	return len(b.line) > 0
}

// nextBatchSizeLocked counts the first messages of the line that are from one queue, and ascend.
func (b *buffer) nextBatchSizeLocked(limit int) int {
	size := 1
	for ; size < min(limit, len(b.line)); size++ {
		last := b.line[size-1]
		next := b.line[size]
		if next.queue != last.queue || next.lease.receipt.Offset <= last.lease.receipt.Offset {
			break
		}
	}
	return size
}

// runningLocked returns nil if the message has been given back while its handler ran.
func (b *buffer) runningLocked(ticket dispatch.Ticket) *entry {
	e := b.entries[ticket]
	if e == nil || e.state != running {
		return nil
	}
	return e
}

// Finish implements dispatch.Source.
func (b *buffer) Finish(msgs []dispatch.Message) (more bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, m := range msgs {
		if e := b.runningLocked(m.Ticket); e != nil {
			b.broker.topic.meter.Handled(1)
			b.settleLocked(e, outcome{way: byAck, isFinished: true})
		}
	}
	return len(b.line) > 0
}

// Release implements dispatch.Source. A call is interrupted only when the consumer no longer wants its messages.
func (b *buffer) Release(msgs []dispatch.Message) (more bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, m := range msgs {
		if e := b.runningLocked(m.Ticket); e != nil {
			b.giveBackLocked(e, release)
		}
	}
	return len(b.line) > 0
}

// MarkPolled implements dispatch.Source. Popped messages are never polled.
func (b *buffer) MarkPolled([]dispatch.Message) (more bool) { return b.tally().waiting > 0 }

// Fail implements dispatch.Source. It returns without waiting for the broker.
func (b *buffer) Fail(msgs []dispatch.Message, how dispatch.Failure) (more bool) {
	set := b.broker.set
	reason := retry.ReasonOf(how.Err)
	for _, m := range msgs {
		about, isRunning := b.noteFailure(m.Ticket, how.Err)
		if !isRunning {
			continue
		}
		// These run the user's code, so no lock is held.
		set.env.Faults.LogMessage(slog.LevelWarn, "the handler failed", about, reason.Text)
		plan, err := set.opts.Retry.Plan(about.Attempt, retry.Failure{Delay: how.Delay, GiveUp: how.DeadLetter, StillRuns: how.StillRuns})
		if err != nil {
			set.env.Faults.Report(&rocketmq.OpError{Op: fault.OpHandle, Queue: about.Queue, Err: err})
		}
		b.follow(plan, m.Ticket, reason)
	}
	return b.tally().waiting > 0
}

func (b *buffer) noteFailure(ticket dispatch.Ticket, err error) (about fault.Message, isRunning bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	e := b.runningLocked(ticket)
	if e == nil {
		return about, false
	}
	b.broker.topic.meter.Failed(1)
	e.lastFailure = &rocketmq.OpError{Op: fault.OpHandle, Queue: e.queue, Err: err}
	return e.about(b.broker.id.Topic), true
}

// follow carries out the plan for a message that has failed.
func (b *buffer) follow(plan retry.Plan, ticket dispatch.Ticket, reason retry.Reason) {
	b.mu.Lock()
	defer b.mu.Unlock()
	e := b.runningLocked(ticket)
	if e == nil {
		return
	}
	mayStay := !b.isStopped && !e.lease.isLapsed && e.lease.mayChange && b.counts[retryWait] < maxRetriesInPlace
	switch {
	case plan.Action == retry.DeadLetter:
		b.deadLetterLocked(e, reason, plan.Pause)
	case plan.Action == retry.RetryInPlace && mayStay:
		e.attempt++
		b.moveLocked(e, retryWait)
		e.retryTimer = time.AfterFunc(plan.Pause, func() { b.endRetryWait(e) })
	default:
		b.giveBackLocked(e, change{after: plan.Pause})
	}
}

func (b *buffer) endRetryWait(e *entry) {
	b.mu.Lock()
	isDue := e.state == retryWait
	if isDue {
		b.enqueueLocked(e, time.Now())
		b.broker.demand.adjust(1, 0)
	}
	b.mu.Unlock()
	if isDue {
		b.feed.Ready()
	}
}
