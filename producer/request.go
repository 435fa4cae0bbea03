package producer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/backoff"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/remoting"
)

const (
	// The pause before a retry grows fourfold, from firstPause to maxPause. There is none before another broker.
	firstPause = 50 * time.Millisecond
	maxPause   = 2 * time.Second
	// minAttempt is the least to which an attempt is cut in order to leave time for another broker.
	minAttempt = 250 * time.Millisecond
)

// A request is some messages of a lane and the attempts to store them.
type request struct {
	lane   *lane
	caller context.Context // set when the sender of its one message makes the request itself
	queue  rocketmq.Queue  // guarded by the lane's mutex, as are the messages
	sends  []*pending      // nil again once all were stored together
	one    [1]*pending
	buffer *[]byte // holds the messages' bytes once they have been encoded
}

// run returns once all of r's messages are finished.
func (r *request) run(ctx context.Context) {
	if !r.deliver(ctx, r.sends) {
		// Refused as a whole. One at a time, only those at fault fail.
		for i := range r.sends {
			r.deliver(ctx, r.sends[i:i+1])
		}
	}
	putBuffer(r.buffer)
}

// deliver makes attempts until sends are finished, or returns false if they should be tried singly.
func (r *request) deliver(ctx context.Context, sends []*pending) bool {
	l, p := r.lane, r.lane.p
	for attempt := 1; ; attempt++ {
		out := r.attempt(ctx, sends, attempt)
		if len(out.sends) == 0 {
			return true
		}
		verdict := judge(out.err)
		if verdict == malformed && len(out.sends) == 1 ||
			verdict == retry && (attempt >= p.opts.MaxAttempts || out.sends[0].mode == ModeOneway) {
			verdict = refused
		}
		if !r.settle(ctx, out, verdict) {
			return true
		}
		if verdict == malformed {
			return false
		}
		if l.kind == free && isQueueGone(out.err) {
			refresh, cancel := context.WithTimeout(ctx, slowAnswer)
			_, _ = p.cluster.Refresh(refresh, l.queue.Topic) // or else the next attempt may fail likewise
			cancel()
		}
		if !l.move(r) {
			r.pause(ctx, backoff.Delay(2*attempt-1, firstPause, maxPause))
		}
	}
}

// pause may end early: the next attempt finds out why.
func (r *request) pause(ctx context.Context, d time.Duration) {
	if r.caller != nil {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, r.one[0].deadline)
		defer cancel()
		defer context.AfterFunc(r.lane.p.life, cancel)()
	}
	_ = backoff.Sleep(ctx, d)
}

// An outcome is how an attempt ended.
type outcome struct {
	sends   []*pending // those that took part, in order
	written bool       // the request may have reached the broker
	resp    *remoting.Command
	err     error
}

// attempt sends those of sends that are not finished.
func (r *request) attempt(ctx context.Context, sends []*pending, attempt int) (out outcome) {
	l, p, start := r.lane, r.lane.p, time.Now()
	l.mu.Lock()
	out.sends = r.alive(ctx, sends, start)
	q := r.queue
	l.unlock()
	if len(out.sends) == 0 {
		return out
	}
	if attempt > 1 {
		p.retries.Add(int64(len(out.sends)))
	}
	if r.caller == nil {
		ctx = withValues{ctx, out.sends[0].ctx}
	}
	limit := r.limit(out.sends, attempt, start)

	var to destination
	if to, out.err = p.connect(ctx, q, limit); out.err == nil {
		if out.sends[0].timed && !to.v5() {
			out.err = fmt.Errorf("%w: DeliverAt needs a 5.x broker, and %s would deliver at once; use DelayLevel", rocketmq.ErrUnsupported, q.Broker)
			return out
		}
		l.mu.Lock()
		var cmd *remoting.Command
		if out.sends = r.alive(ctx, sends, start); len(out.sends) > 0 {
			cmd = r.encode(out.sends, to)
		}
		l.unlock()
		if cmd == nil {
			return out
		}
		p.requests.Add(1)
		if out.sends[0].mode == ModeOneway {
			out.err = p.oneway(ctx, to.addr, cmd, limit)
		} else {
			out.resp, out.err = p.cluster.CallFor(ctx, to.addr, cmd, limit-time.Since(start))
		}
		out.written = !errors.Is(out.err, remoting.ErrNotSent)
	}

	// Neither a caller who gave up nor a requester who has gone says anything about the broker.
	if took := time.Since(start); l.kind != direct && (ctx.Err() == nil || took >= slowAnswer) {
		p.health.observe(q.Broker, took, judge(out.err) == retry && !isQueueGone(out.err))
		p.cluster.Observe(q.Topic, out.err)
	}
	return out
}

// limit is how long an attempt may take. A neighbour's short deadline does not cut it short.
func (r *request) limit(sends []*pending, attempt int, now time.Time) time.Duration {
	p := r.lane.p
	var left time.Duration
	for _, s := range sends {
		left = max(left, s.deadline.Sub(now))
	}
	limit := p.cluster.Config().RequestTimeout
	if left < 2*limit && attempt < p.opts.MaxAttempts && sends[0].mode != ModeOneway && r.lane.hasOtherBroker() {
		limit = min(limit, max(left/2, minAttempt))
	}
	if r.caller != nil {
		limit = min(limit, left)
	}
	return limit
}

// alive returns those of sends that should still be sent, and finishes the others. The lane's mutex is held.
func (r *request) alive(ctx context.Context, sends []*pending, now time.Time) []*pending {
	l, ended := r.lane, ctx.Err()
	if l.p.life.Err() != nil {
		ended = rocketmq.ErrClosed
	}
	for _, s := range sends {
		switch {
		case s.finished:
		case ended != nil:
			l.fail(s, ended)
		case !now.Before(s.deadline):
			l.fail(s, context.DeadlineExceeded)
		case s.orphaned:
			l.finish(s, s.endedBy(ErrAborted))
		}
	}
	l.abortOrphans()
	if finished := func(s *pending) bool { return s.finished }; slices.ContainsFunc(sends, finished) {
		return slices.DeleteFunc(slices.Clone(sends), finished)
	}
	return sends
}

// settle applies an attempt's outcome to its messages, and reports whether any is left to send.
func (r *request) settle(ctx context.Context, out outcome, v verdict) (more bool) {
	l := r.lane
	var stored protocol.SendResponse
	if v == accepted && out.resp != nil {
		err := protocol.DecodeFields(out.resp.Fields, &stored)
		if err != nil && out.sends[0].mode != ModeReply { // a broker need not keep a reply
			v, out.err = refused, fmt.Errorf("producer: the broker's answer: %w", err)
		} else if out.err != nil {
			out.err = fmt.Errorf("%w: %w", rocketmq.ErrNotDurable, out.err)
		}
	}

	l.mu.Lock()
	defer l.unlock()
	for _, s := range out.sends {
		if s.written = false; s.finished {
			l.free(s)
		}
	}
	if l.lastErr = out.err; v == accepted {
		l.p.health.learn(r.queue.Broker, &stored)
		r.accept(out, &stored)
		return false
	}
	unknown := out.written && mayHaveStored(out.err)
	for _, s := range out.sends {
		if s.finished {
			continue
		}
		if s.unknown, s.err = s.unknown || unknown, out.err; v == refused && ctx.Err() == nil {
			l.fail(s, out.err)
		}
	}
	return len(r.alive(ctx, out.sends, time.Now())) > 0
}

// accept gives each stored message its result.
func (r *request) accept(out outcome, stored *protocol.SendResponse) {
	q, ids := r.queue, stored.OffsetIDs
	if ids != "" {
		q.ID = int(stored.QueueID)
	}
	whole := len(out.sends) == len(r.sends)
	for i, s := range out.sends {
		id, rest, several := strings.Cut(ids, ",")
		if several {
			ids = rest
		}
		if !s.finished {
			s.res.Queue, s.res.Offset, s.res.offsetID = q, stored.QueueOffset+int64(i), id
			putBuffer(s.buffer)
			s.released = whole
			r.lane.finish(s, out.err)
		}
	}
	if whole {
		r.sends = nil
	}
}

// withValues is a context with the values of another, which reach Config.Credentials.
type withValues struct {
	context.Context
	values context.Context
}

func (c withValues) Value(key any) any {
	if v := c.Context.Value(key); v != nil { // first, so that package context finds its own
		return v
	}
	return c.values.Value(key)
}
