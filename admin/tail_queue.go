package admin

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/backoff"
	"github.com/rocketmq/rocketmq/internal/cluster"
	"github.com/rocketmq/rocketmq/internal/filtercheck"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/remoting"
)

const (
	// tailHold is how long a broker may keep a pull that finds no message.
	tailHold = 10 * time.Second
	// holdSlack is how much longer a broker can keep it, because it looks at the waiting pulls only every 5 s.
	holdSlack = 5 * time.Second
	// tailLeastWait is the least time between two long polls that bring nothing.
	tailLeastWait = 200 * time.Millisecond
	// tailPullSize is the most messages that a pull asks for. By default a broker gives 32.
	tailPullSize = 256
)

// A follower reads one queue for a tail. Only its own goroutine uses it.
type follower struct {
	tail  *tail
	queue rocketmq.Queue
	from  rocketmq.Position
	// backlogTurns has an item for each follower that holds the messages of a pull other than a long poll.
	backlogTurns chan struct{}

	isPlaced   bool // offset is set
	offset     int64
	isAtEnd    bool   // the next pull is a long poll
	wasServed  bool   // a pull has been answered
	filteredBy string // the address of the broker that has accepted the SQL filter
	failures   int    // in a row
	failingOn  string // the broker under which the tail counts those failures
}

func (f *follower) run(ctx context.Context) {
	for ctx.Err() == nil {
		err := f.step(ctx)
		switch {
		case err == nil:
			f.noteSuccess()
		case f.isFinal(err):
			f.tail.send(ctx, tailBatch{err: fmt.Errorf("read %v: %w", f.queue, err)})
			return
		default:
			f.noteFailure(ctx, err)
			_ = backoff.Sleep(ctx, backoff.Delay(f.failures, 50*time.Millisecond, 2*time.Second)) // the loop looks at ctx
		}
	}
}

// isFinal takes a refusal for final only on a queue that has never been served. Otherwise an operator has changed
// something, and may change it back.
func (f *follower) isFinal(err error) bool {
	isRefusal := errors.Is(err, rocketmq.ErrDenied) || errors.Is(err, rocketmq.ErrInvalid) || errors.Is(err, rocketmq.ErrUnsupported)
	return errors.Is(err, rocketmq.ErrClosed) || errors.Is(err, rocketmq.ErrTooLarge) || isRefusal && !f.wasServed
}

func (f *follower) noteSuccess() {
	if f.failures > 0 {
		f.tail.failing.remove(f.failingOn)
	}
	f.failures = 0
}

func (f *follower) noteFailure(ctx context.Context, err error) {
	f.isAtEnd = false // a pull that is answered at once shows sooner that the outage is over
	f.failures++
	if f.failures > 1 {
		return
	}
	f.failingOn = f.tail.client.cluster.BrokerFor(f.queue).Name
	if f.tail.failing.add(f.failingOn) {
		f.report(ctx, fmt.Errorf("broker %s: %w", f.failingOn, err))
	}
}

func (f *follower) report(ctx context.Context, err error) {
	f.tail.send(ctx, tailBatch{err: &rocketmq.OpError{Op: "pull", Queue: f.queue, Err: err}})
}

// step makes one pull, and hands on its messages.
func (f *follower) step(ctx context.Context) error {
	if readable := *f.tail.readable.Load(); !readable[f.queue] {
		return errors.New("rocketmq: the name servers no longer list the queue as readable")
	}
	addr, err := f.tail.client.cluster.Master(ctx, f.queue)
	if err != nil {
		return err
	}
	if err := f.place(ctx); err != nil {
		return err
	}
	if err := f.checkFilter(ctx, addr); err != nil {
		return err
	}
	if !f.isAtEnd {
		select {
		case f.backlogTurns <- struct{}{}:
			defer func() { <-f.backlogTurns }()
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return f.pull(ctx, addr)
}

// place finds the first offset.
func (f *follower) place(ctx context.Context) error {
	if f.isPlaced {
		return nil
	}
	c, from := f.tail.client.cluster, f.from
	f.from = f.tail.fromLater // for the next attempt
	offset, err := c.Resolve(ctx, protocol.ToolsGroup, f.queue, from)
	if err != nil {
		return err
	}
	if _, isOffset := from.Offset(); isOffset { // a broker would answer an offset past the end with the queue's start
		end, err := c.Resolve(ctx, protocol.ToolsGroup, f.queue, rocketmq.Latest())
		if err != nil {
			return err
		}
		offset = min(offset, end)
	}
	f.offset = offset
	f.isPlaced = true
	return nil
}

func (f *follower) checkFilter(ctx context.Context, addr string) error {
	if f.tail.filter.Type != protocol.ExpressionSQL || f.filteredBy == addr {
		return nil
	}
	c := f.tail.client.cluster
	if err := filtercheck.OnBroker(ctx, c, c.BrokerFor(f.queue).Name, addr, protocol.ToolsGroup, f.tail.filter); err != nil {
		return err
	}
	f.filteredBy = addr
	return nil
}

func (f *follower) request() cluster.Pull {
	c := f.tail.client.cluster
	h := protocol.PullRequest{
		QueueRequest: c.QueueRequest(f.queue), Group: protocol.ToolsGroup, Offset: f.offset, MaxMessages: tailPullSize,
		SysFlag: protocol.PullSubscription, Expression: f.tail.filter.Expression, ExpressionType: f.tail.filter.Type, SubVersion: f.tail.filter.Version,
	}
	pull := cluster.Pull{Queue: f.queue, Timeout: c.Config().RequestTimeout, ExpectedBytes: cluster.UnknownSize}
	if f.isAtEnd {
		h.SysFlag |= protocol.PullSuspend
		h.SuspendMillis = tailHold.Milliseconds()
		pull.Timeout += tailHold + holdSlack
		pull.ExpectedBytes = 0
	}
	pull.Request = protocol.NewCommand(protocol.ReqPull, &h, nil)
	return pull
}

func (f *follower) pull(ctx context.Context, addr string) error {
	c, start := f.tail.client.cluster, time.Now()
	resp, err := c.FollowMoves(ctx, f.queue, addr, func(addr string) (*remoting.Command, error) { return c.Pull(ctx, addr, f.request()) })
	if err != nil && !protocol.IsEmptyPull(resp) {
		return err
	}
	var h protocol.PullResponse
	if err := protocol.DecodeFields(resp.Fields, &h); err != nil {
		return err
	}
	if resp.Code == protocol.PullOffsetMoved && f.wasServed && !protocol.IsLogical(f.queue) {
		f.report(ctx, fmt.Errorf("rocketmq: offset %d is out of range, as when messages expire; going on at %d", f.offset, h.NextOffset))
	}
	isIdle := h.NextOffset == f.offset
	if isIdle && f.isAtEnd { // a broker does not hold every long poll, as while a static topic's queue moves
		_ = backoff.Sleep(ctx, tailLeastWait-time.Since(start)) // the loop looks at ctx
	}
	f.wasServed = true
	f.isAtEnd = isIdle || h.NextOffset >= h.MaxOffset
	f.deliver(ctx, resp.Body, h)
	return nil
}

func (f *follower) skip(ctx context.Context, cause error) {
	skipped := &rocketmq.Received{Queue: f.queue, Offset: f.offset}
	f.tail.send(ctx, tailBatch{err: &rocketmq.OpError{Op: "decode", Queue: f.queue, Message: skipped, Err: cause}})
	f.offset++
}

// deliver hands on the messages of an answer, and moves past them.
func (f *follower) deliver(ctx context.Context, body []byte, h protocol.PullResponse) {
	pulled, cutShort := protocol.DecodeMessages(body, f.tail.client.ns, f.queue)
	for i := range pulled {
		pulled[i].Queue = f.queue // a static topic's records have their physical queue and offset
		pulled[i].Offset += h.OffsetDelta
	}
	switch {
	case cutShort == nil:
		f.offset = h.NextOffset
	case len(pulled) > 0: // the next pull begins with the damaged record
		f.offset = max(f.offset, pulled[len(pulled)-1].Offset) + 1
	default:
		f.skip(ctx, cutShort)
	}
	if len(pulled) > 0 {
		f.tail.send(ctx, tailBatch{pulled: pulled})
	}
}
