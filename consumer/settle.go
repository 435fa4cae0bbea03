package consumer

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/backoff"
	"github.com/rocketmq/rocketmq/internal/protocol"
)

// noRetry parks messages for good: their queue is going to another owner.
const noRetry time.Duration = -1

// finish ends messages that were taken. e.mu is held, and the caller sees to it that q is offered again.
func (e *engine) finish(q *queue, refs ...ref) {
	for _, r := range refs {
		q.finish(r)
	}
	if q.leaving && q.inFlight == 0 {
		signal(q.wake)
	}
}

// succeed is finish for messages that the user has handled.
func (e *engine) succeed(q *queue, refs ...ref) {
	e.counts.handled += int64(len(refs))
	q.sub.rates.now.handled += int64(len(refs))
	e.finish(q, refs...)
}

// countFailures is for messages that the user has failed. e.mu is held.
func (e *engine) countFailures(q *queue, n int) {
	e.counts.failed += int64(n)
	q.sub.rates.now.failed += int64(n)
}

// park keeps taken messages unfinished, and offers them again after pause. e.mu is held.
func (e *engine) park(q *queue, refs []ref, pause time.Duration) {
	for _, r := range refs {
		q.park(r)
	}
	if q.leaving {
		signal(q.wake)
		return
	}
	if len(refs) == 0 || pause == noRetry {
		return
	}
	if q.retries == nil {
		q.retries = map[*time.Timer]bool{}
	}
	refs = slices.Clone(refs)
	var timer *time.Timer
	timer = time.AfterFunc(pause, func() {
		e.mu.Lock()
		defer e.mu.Unlock()
		delete(q.retries, timer)
		for _, r := range refs {
			q.revive(r)
		}
		e.offer(q)
	})
	q.retries[timer] = true
}

// isLast reports whether a failure of s is its last.
func (e *engine) isLast(s *slot, how Failure) bool {
	return how.DeadLetter || s.doomed || e.opts.MaxAttempts != Unlimited && s.attempt >= e.opts.MaxAttempts
}

// dispose deals with taken messages that failed, or that no handler is to get, which a nil reason says.
// Each is handed back to the broker, skipped, or kept for another attempt here. e.mu is not held.
func (e *engine) dispose(q *queue, refs []ref, reason error) {
	how := failureOf(reason)
	inPlace := reason != nil && (e.opts.Orderly || e.opts.Broadcast)
	pause := e.opts.RetryPause
	if inPlace && how.Delay > 0 {
		pause = how.Delay
	}
	e.mu.Lock()
	canSendBack := e.canSendBack()
	e.mu.Unlock()

	var (
		kept    []ref
		refusal error
	)
	for _, r := range refs {
		s := r.slot()
		last := e.isLast(s, how)
		e.mu.Lock()
		moot := r.b.dropped
		e.mu.Unlock()
		switch {
		case moot:
		case last && !canSendBack:
			if !s.doomed { // a damaged message was reported when it was read
				err := fmt.Errorf("skipped after attempt %d: %w", s.attempt, reason)
				e.cluster.Report(&rocketmq.OpError{Op: "handle", Queue: q.id, Message: s.message(), Err: err})
			}
		case inPlace && !last, refusal != nil:
			kept = append(kept, r)
			continue
		default:
			if refusal = e.sendBack(e.life, q, s, last, how.Delay); refusal != nil {
				e.faults.fail(opSendBack, q.id, fmt.Errorf("the message at offset %d is kept: %w", s.offset, refusal))
				kept = append(kept, r)
				continue
			}
		}
		e.mu.Lock()
		e.finish(q, r)
		e.mu.Unlock()
	}

	e.mu.Lock()
	defer e.mu.Unlock()
	for _, r := range kept {
		if s := r.slot(); e.isLast(s, how) {
			s.doomed = true
		} else if reason != nil {
			s.attempt++
		}
	}
	if refusal != nil {
		q.refusals++
		pause = max(pause, backoff.Delay(q.refusals, 20*time.Millisecond, 5*time.Second))
	}
	e.park(q, kept, pause)
	q.sending = false
	e.offer(q)
}

var errNoLogOffset = errors.New("it is too damaged to be named to the broker; reset the offset past it")

// sendBack has the broker copy a message to the retry topic or, if last, to the dead-letter queue.
func (e *engine) sendBack(ctx context.Context, q *queue, s *slot, last bool, delay time.Duration) error {
	if s.logOffset < 0 {
		return errNoLogOffset
	}
	limit := int32(math.MaxInt32)
	if e.opts.MaxAttempts != Unlimited {
		limit = int32(min(e.opts.MaxAttempts-1, math.MaxInt32))
	}
	h := protocol.SendBackRequest{
		Group: e.wireGroup(), LogOffset: s.logOffset, Broker: q.id.Broker,
		OriginTopic: e.ns.Wrap(s.topic), // 5.5 cannot dead-letter without it
		DelayLevel:  int32(rocketmq.DelayLevelFor(delay)), MaxReconsumes: &limit,
	}
	if last {
		h.DelayLevel = -1
	}
	if _, err := e.cluster.CallMaster(ctx, q.id, protocol.NewCommand(protocol.ReqSendBack, &h, nil)); err != nil {
		return err
	}
	e.faults.clear(q.id, opSendBack)
	if retry := e.retryTopic(); !last && !hasBroker(e.cluster.Cached(retry), q.id.Broker) {
		e.cluster.Stale(retry)
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if q.refusals = 0; last {
		e.counts.deadLettered++
	}
	return nil
}

// recipient returns the subscription that is to get s, or nil if s can only be disposed of. e.mu is held.
func (e *engine) recipient(q *queue, s *slot) *subscription {
	switch {
	case s.doomed:
		return nil
	case !q.sub.retry:
		return q.sub
	}
	if sub := e.subs[s.topic]; sub != nil && !sub.retry {
		return sub
	}
	return nil
}

// turnAway disposes of a message that has no recipient.
func (e *engine) turnAway(q *queue, r ref) {
	if s := r.slot(); !s.doomed {
		e.faults.fail(opDispatch, q.id, fmt.Errorf("retries of topic %q are handed back, since it is not subscribed to here", s.topic))
	}
	e.dispose(q, []ref{r}, nil)
}
