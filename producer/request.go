package producer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/backoff"
	"github.com/rocketmq/rocketmq/internal/cluster"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/remoting"
)

const (
	// The pause before a retry starts at firstRetryPause, and is four times as long each time, up to maxRetryPause.
	// There is no pause before a retry on another broker.
	firstRetryPause = 50 * time.Millisecond
	maxRetryPause   = 2 * time.Second
	// minAttemptTime is the shortest limit that an attempt gets in order to leave time for another broker.
	minAttemptTime = 250 * time.Millisecond
)

// A request is some messages of one accumulator that are sent together, in one attempt or several.
//
// One goroutine runs it, and only that goroutine changes it. Other goroutines read to and msgs, so those are changed
// only by the accumulator, under its mutex.
type request struct {
	accumulator *accumulator
	to          destination
	msgs        []*pending // nil again once all of them were stored together
	buffer      *[]byte    // the body of the last batch that was encoded; the messages point into it

	// callerMsg is set only if the request has one message, and the caller of that message runs the request. It is then
	// the array behind msgs, which saves an allocation.
	callerMsg [1]*pending
}

func (r *request) isRunByCaller() bool { return r.callerMsg[0] != nil }

// run returns when all messages of r are finished.
func (r *request) run(ctx context.Context) {
	mustSplit := r.sendWithRetries(ctx, r.msgs)
	if mustSplit {
		// The broker refused the request as a whole, or would let a bad message pass in it. If each message goes by
		// itself, only the bad ones fail.
		for i := range r.msgs {
			r.sendWithRetries(ctx, r.msgs[i:i+1])
		}
	}
	putBuffer(r.buffer)
}

// sendWithRetries makes attempts until msgs are finished. It stops earlier, and returns true, if each of them must be
// sent by itself.
func (r *request) sendWithRetries(ctx context.Context, msgs []*pending) (mustSplit bool) {
	for attempt := 1; ; attempt++ {
		result := r.attempt(ctx, msgs, attempt)
		if len(result.msgs) == 0 {
			return result.mustSplit
		}
		next := r.actionAfter(result, attempt)
		if next == actionSucceed {
			r.finishStored(ctx, result)
			return false
		}
		if cluster.IsNotLeader(result.err) && r.awaitNewLeader(ctx, result) {
			sendAgain := r.accumulator.endFailedAttempt(ctx, result, false)
			if !sendAgain {
				return false
			}
			attempt-- // a move is no failure, so it costs no attempt
			continue
		}
		result.err = r.explainAbsence(cluster.ExplainNotLeader(r.to.queue, result.err))
		sendAgain := r.accumulator.endFailedAttempt(ctx, result, next == actionFail)
		r.accumulator.noteFailure(ctx, r.to.broker.Name, result.err)
		if !sendAgain {
			return false
		}
		if next == actionSplit {
			return true
		}
		r.prepareRetry(ctx, result.err, attempt)
	}
}

// An attemptResult is how an attempt ended.
type attemptResult struct {
	msgs      []*pending // the messages of the attempt, in order; empty if all were finished before it, or mustSplit is set
	mustSplit bool       // nothing was sent, because the messages may not share a request to this broker
	written   bool       // the request may have reached the broker
	addr      string     // where it went
	resp      *remoting.Command
	err       error
}

// attempt sends those of msgs that are not finished, once. The first attempt has the number 1.
func (r *request) attempt(ctx context.Context, msgs []*pending, number int) attemptResult {
	a := r.accumulator
	p := a.producer
	start := time.Now()
	msgs, to := a.beginAttempt(ctx, r, msgs, start)
	if len(msgs) == 0 {
		return attemptResult{}
	}
	if number > 1 {
		p.counters.retries.Add(int64(len(msgs)))
	}
	if !r.isRunByCaller() {
		ctx = withValues{ctx, msgs[0].ctx}
	}
	limit := r.timeLimit(msgs, number, start)

	server, err := p.connect(ctx, to, limit)
	if err != nil {
		r.recordAttempt(ctx, start, err)
		return attemptResult{msgs: msgs, err: err}
	}
	if msgs[0].hasDeliverAt && !server.isV5() {
		err := fmt.Errorf("%w: DeliverAt needs a 5.x broker, and %s would deliver at once; use DelayLevel", rocketmq.ErrUnsupported, to.broker.Name)
		return attemptResult{msgs: msgs, err: err}
	}
	mayBatch, err := r.mayBatch(ctx, msgs, server, limit)
	if err != nil {
		r.recordAttempt(ctx, start, err)
		return attemptResult{msgs: msgs, err: err}
	}
	if !mayBatch {
		return attemptResult{mustSplit: true}
	}

	msgs, cmd := a.encodeAttempt(ctx, r, msgs, start, server) // some may have been finished during connect
	if len(msgs) == 0 {
		return attemptResult{}
	}
	p.counters.requests.Add(1)
	resp, err := r.send(ctx, server.addr, cmd, msgs, start.Add(limit))
	r.recordAttempt(ctx, start, err)
	return attemptResult{msgs: msgs, written: !errors.Is(err, remoting.ErrNotSent), addr: server.addr, resp: resp, err: err}
}

// send sends cmd, which holds msgs. It gives up on a silent broker at timeout. While a slow link makes progress, it
// goes on for as long as one of msgs has time left.
func (r *request) send(ctx context.Context, addr string, cmd *remoting.Command, msgs []*pending, timeout time.Time) (*remoting.Command, error) {
	deadline := latestDeadline(msgs)
	if deadline.Before(timeout) {
		deadline = timeout
	}
	ctx, cancel := context.WithDeadlineCause(ctx, deadline, cluster.ErrNoAnswer)
	defer cancel()
	c := r.accumulator.producer.cluster
	// Only an answer tells that a logical queue has moved. Its old leader would drop every message until the next route.
	if msgs[0].mode == ModeOneway && !protocol.IsLogical(r.to.queue) {
		return nil, c.OnewayFor(ctx, addr, cmd, time.Until(timeout))
	}
	return c.CallFor(ctx, addr, cmd, time.Until(timeout))
}

func latestDeadline(msgs []*pending) (latest time.Time) {
	for _, m := range msgs {
		if m.deadline.After(latest) {
			latest = m.deadline
		}
	}
	return latest
}

// timeLimit returns how long an attempt waits for a silent broker. It goes by the latest deadline of msgs, so that the
// short deadline of one message does not make the others fail.
func (r *request) timeLimit(msgs []*pending, attempt int, now time.Time) time.Duration {
	timeLeft := max(latestDeadline(msgs).Sub(now), 0)
	limit := r.accumulator.producer.cluster.Config().RequestTimeout
	isShortOfTime := timeLeft < 2*limit
	if isShortOfTime && r.mayRetry(msgs, attempt) && r.hasOtherBroker() {
		// If this broker hangs, half of the time is left for another one.
		limit = min(limit, max(timeLeft/2, minAttemptTime))
	}
	if r.isRunByCaller() {
		// The caller is busy with the attempt, so it could not return at its deadline otherwise.
		limit = min(limit, timeLeft)
	}
	return limit
}

// mayRetry reports whether msgs may have another attempt after this one.
func (r *request) mayRetry(msgs []*pending, attempt int) bool {
	return attempt < r.accumulator.producer.opts.MaxAttempts && msgs[0].mode != ModeOneway
}

// hasOtherBroker reports whether a retry could go to another broker.
func (r *request) hasOtherBroker() bool {
	a := r.accumulator
	if a.kind != unpinned {
		return false
	}
	c := a.producer.cluster
	route := c.Cached(a.queue.Topic)
	if len(route.Brokers) < 2 || len(route.Write) == 0 {
		return false
	}
	first := c.BrokerFor(route.Write[0]).Name
	for _, q := range slices.Backward(route.Write) { // the list is sorted, so the last queue usually decides
		if c.BrokerFor(q).Name != first {
			return true
		}
	}
	return false
}

// recordAttempt passes on what an attempt has shown about the broker and the route.
func (r *request) recordAttempt(ctx context.Context, start time.Time, err error) {
	if r.accumulator.kind == forReplies {
		return // a reply also fails when the requester is gone, which is no fault of the broker
	}
	took := time.Since(start)
	if ctx.Err() != nil && took < slowAnswer {
		return // the caller gave up early
	}
	p := r.accumulator.producer
	p.avoidList.recordAttempt(r.to.broker.Name, took, isBrokerFault(err))
	p.cluster.Observe(r.to.queue.Topic, err)
}

// actionAfter returns what to do after an attempt. Unlike actionFor, it knows whether a split or a retry is possible.
func (r *request) actionAfter(result attemptResult, attempt int) action {
	next := actionFor(result.err)
	switch {
	case next == actionSplit && len(result.msgs) == 1:
		return actionFail
	case next == actionRetry && !r.mayRetry(result.msgs, attempt):
		return actionFail
	default:
		return next
	}
}

// explainAbsence adds to the error of pinned messages that their broker is away, if it is, and what can be done about it.
func (r *request) explainAbsence(err error) error {
	a := r.accumulator
	route := a.producer.cluster.Cached(a.queue.Topic)
	if a.kind != pinned || route == nil {
		return err
	}
	since, isAway := route.AwaySince[r.to.broker.Name]
	if !isAway {
		return err
	}
	remedy := "set Options.MoveKeysAfter to let them move"
	if after := a.producer.opts.MoveKeysAfter; after > 0 {
		remedy = fmt.Sprintf("Options.MoveKeysAfter moves them after %v", after)
	}
	return fmt.Errorf("%w; the master of %q has been away for %v, and its sharding keys stay with it: %s",
		err, r.to.broker.Name, time.Since(since).Round(time.Second), remedy)
}

// finishStored reads the answer to an attempt that succeeded, and finishes its messages.
func (r *request) finishStored(ctx context.Context, result attemptResult) {
	a := r.accumulator
	var stored protocol.SendResponse
	if result.resp != nil { // a one-way request has no answer
		err := protocol.DecodeFields(result.resp.Fields, &stored)
		// A broker need not store a reply, so its answer to one may lack the fields.
		if err != nil && result.msgs[0].mode != ModeReply {
			result.err = fmt.Errorf("producer: the broker's answer: %w", err)
			a.endFailedAttempt(ctx, result, true)
			return
		}
		if result.err != nil { // the broker has the messages, but not yet on its disk or on a replica
			result.err = fmt.Errorf("%w: %w", rocketmq.ErrNotDurable, result.err)
		}
	}
	a.producer.traceSettings.update(r.to.broker.Name, &stored)
	a.endStoredAttempt(r, result.msgs, &stored, result.err)
}

// prepareRetry moves r to another broker after a failed attempt. If it cannot, it pauses.
func (r *request) prepareRetry(ctx context.Context, err error, attempt int) {
	a := r.accumulator
	if a.kind == unpinned && isQueueGone(err) {
		// With the old route, the next attempt could pick another queue that is gone.
		refreshCtx, cancel := context.WithTimeout(ctx, slowAnswer)
		_, _ = a.producer.cluster.Refresh(refreshCtx, a.queue.Topic)
		cancel()
	}
	toGoodBroker := a.redirect(r)
	if !toGoodBroker {
		r.pause(ctx, backoff.Delay(2*attempt-1, firstRetryPause, maxRetryPause))
	}
}

// pause waits for d. It ends early if the messages can no longer be sent, and the next attempt then fails them.
func (r *request) pause(ctx context.Context, d time.Duration) {
	if r.isRunByCaller() {
		// The caller's context knows neither SendTimeout nor Close.
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, r.callerMsg[0].deadline)
		defer cancel()
		stopWatching := context.AfterFunc(r.accumulator.producer.lifetime, cancel)
		defer stopWatching()
	}
	_ = backoff.Sleep(ctx, d)
}
