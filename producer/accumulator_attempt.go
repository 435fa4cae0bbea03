package producer

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/cluster"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/remoting"
)

// A request calls these methods, in this order, for each attempt. They are the steps that need the accumulator's mutex.

// beginAttempt returns those of msgs that must still be sent, and where r sends them.
func (a *accumulator) beginAttempt(ctx context.Context, r *request, msgs []*pending, now time.Time) ([]*pending, destination) {
	a.mu.Lock()
	defer a.mu.Unlock()
	msgs = a.keepSendableLocked(ctx, msgs, now)
	a.noteAttemptLocked(now)
	r.to = a.picker.destinationOf(r.to.queue) // the queue may have moved to another broker
	a.returnResultsLocked()
	return msgs, r.to
}

// encodeAttempt returns those of msgs that must still be sent, and the command that sends them. They are in flight from
// now on. The command is nil if no message is left.
//
// The mutex is held while the bodies are read. So no caller can give up in that time, return, and reuse its body.
func (a *accumulator) encodeAttempt(ctx context.Context, r *request, msgs []*pending, now time.Time, to master) ([]*pending, *remoting.Command) {
	a.mu.Lock()
	defer a.mu.Unlock()
	msgs = a.keepSendableLocked(ctx, msgs, now)
	var cmd *remoting.Command
	if len(msgs) > 0 {
		cmd = r.encodeLocked(msgs, to)
		for _, m := range msgs {
			m.inFlight = true
		}
	}
	a.returnResultsLocked()
	return msgs, cmd
}

// endStoredAttempt finishes the messages of an attempt that the broker has stored. err is nil, or says that they are
// not durable.
func (a *accumulator) endStoredAttempt(r *request, msgs []*pending, stored *protocol.SendResponse, err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.endFlightLocked(msgs, err)
	a.noteSuccessLocked(r.to.broker.Name)

	q := r.to.queue
	offsetIDs := stored.OffsetIDs // one for each message, with commas between them; or one for all; or none
	if offsetIDs != "" {
		q.ID = int(stored.QueueID)
	}
	isWholeRequest := len(msgs) == len(r.msgs)
	for i, m := range msgs {
		offsetID, rest, hasMore := strings.Cut(offsetIDs, ",")
		if hasMore {
			offsetIDs = rest
		}
		if m.finished { // it timed out or was cancelled while it was in flight
			continue
		}
		m.result.Queue = q
		m.result.Offset = stored.QueueOffset
		if stored.QueueOffset >= 0 { // a logical queue has no offsets for new messages while it moves
			m.result.Offset += int64(i)
		}
		m.result.brokerIDs = joinBrokerIDs(offsetID, stored.RecallHandle)
		m.recyclable = isWholeRequest
		putBuffer(m.buffer)
		a.finishLocked(m, err)
	}
	if isWholeRequest {
		r.msgs = nil // the request must not point to messages that are recycled
	}
	a.returnResultsLocked()
}

// endFailedAttempt records the failure of an attempt in its messages, and fails them if isFinal is set. It reports
// whether any message must be sent again.
func (a *accumulator) endFailedAttempt(ctx context.Context, result attemptResult, isFinal bool) (sendAgain bool) {
	maybeStored := result.written && cluster.MayHaveStored(result.err)

	a.mu.Lock()
	defer a.mu.Unlock()
	a.endFlightLocked(result.msgs, result.err)
	for _, m := range result.msgs {
		if m.finished {
			continue
		}
		m.maybeStored = m.maybeStored || maybeStored
		m.err = result.err
		// If ctx has ended, that is the better reason to give. keepSendableLocked then fails the message.
		if isFinal && ctx.Err() == nil {
			a.failLocked(m, result.err)
		}
	}
	remaining := a.keepSendableLocked(ctx, result.msgs, time.Now())
	a.returnResultsLocked()
	return len(remaining) > 0
}

// redirect gives r another queue after an attempt has failed, if its messages are unpinned. It reports whether that
// queue is on another broker, and one that is not avoided. The next attempt then needs no pause.
func (a *accumulator) redirect(r *request) (toGoodBroker bool) {
	if a.kind != unpinned {
		return false
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	// Look at the avoidList first. Picking a broker whose time on the list is over puts it back on the list.
	avoided := a.producer.avoidList.current()
	failedBroker := r.to.broker.Name
	to, ok := a.picker.pickForRetry(failedBroker)
	if !ok {
		return false
	}
	r.to = to
	a.blockedAtLimit = 0
	a.startWorkerLocked() // another request can now use the queue that r has left
	return to.broker.Name != failedBroker && !avoided[to.broker.Name]
}

// endFlightLocked records that the attempt with msgs has ended with err.
func (a *accumulator) endFlightLocked(msgs []*pending, err error) {
	a.lastErr = err
	for _, m := range msgs {
		m.inFlight = false
		if m.finished { // it was finished in flight, when the request still needed its bytes
			a.finished.addRefund(m)
		}
	}
}

// keepSendableLocked fails those of msgs that must not be sent any more, and returns the unfinished ones. It does not
// change the slice msgs.
func (a *accumulator) keepSendableLocked(ctx context.Context, msgs []*pending, now time.Time) []*pending {
	stopCause := ctx.Err()
	if a.producer.isStopped() {
		stopCause = rocketmq.ErrClosed
	}
	for _, m := range msgs {
		if m.finished {
			continue
		}
		switch {
		case stopCause != nil:
			a.failLocked(m, stopCause)
		case !now.Before(m.deadline):
			a.failLocked(m, context.DeadlineExceeded)
		case m.mustAbort:
			a.finishLocked(m, m.finalError(ErrAborted))
		}
	}
	a.abortFollowersLocked()

	if !slices.ContainsFunc(msgs, (*pending).isFinished) {
		return msgs
	}
	return slices.DeleteFunc(slices.Clone(msgs), (*pending).isFinished)
}
