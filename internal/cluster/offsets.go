package cluster

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/remoting"
)

// MinOffset returns the offset of the oldest message that q's master holds.
func (c *Client) MinOffset(ctx context.Context, q rocketmq.Queue) (int64, error) {
	h := c.Namespace().QueueRequest(q)
	return offsetIn(c.CallMaster(ctx, q, protocol.NewCommand(protocol.ReqMinOffset, &h, nil)))
}

// MaxOffset returns the offset that q's next message will get.
func (c *Client) MaxOffset(ctx context.Context, q rocketmq.Queue) (int64, error) {
	h := c.Namespace().QueueRequest(q)
	return offsetIn(c.CallMaster(ctx, q, protocol.NewCommand(protocol.ReqMaxOffset, &h, nil)))
}

// CommittedAt asks the broker at addr for a group's offset on q. Only the broker's own "not found" is taken as that.
// A 4.x broker answers 0 instead while the queue's first message is recent.
func (c *Client) CommittedAt(ctx context.Context, addr, group string, q rocketmq.Queue) (offset int64, found bool, err error) {
	ns := c.Namespace()
	h := protocol.QueryOffsetRequest{QueueRequest: ns.QueueRequest(q), Group: ns.Wrap(group), StoredOnly: true}
	offset, err = offsetIn(c.Call(ctx, addr, protocol.NewCommand(protocol.ReqQueryOffset, &h, nil)))
	if code, _ := Code(err); code == protocol.QueryNotFound {
		return 0, false, nil
	}
	c.Observe(q.Topic, err)
	return max(offset, 0), err == nil && offset >= 0, err
}

// CommitAt stores a group's offset for q on the broker at addr, and waits for the answer.
func (c *Client) CommitAt(ctx context.Context, addr, group string, q rocketmq.Queue, offset int64) error {
	ns := c.Namespace()
	h := protocol.UpdateOffsetRequest{QueueRequest: ns.QueueRequest(q), Group: ns.Wrap(group), Offset: offset}
	_, err := c.Call(ctx, addr, protocol.NewCommand(protocol.ReqUpdateOffset, &h, nil))
	c.Observe(q.Topic, err)
	return err
}

// Resolve returns the offset of a position in q. On a 4.x broker a time takes a pull, which is made as group.
func (c *Client) Resolve(ctx context.Context, group string, q rocketmq.Queue, p rocketmq.Position) (int64, error) {
	if n, ok := p.Offset(); ok {
		if n < 0 {
			return 0, fmt.Errorf("%w: AtOffset(%d) is negative", rocketmq.ErrInvalid, n)
		}
		return n, nil
	}
	if t, ok := p.Time(); ok {
		return c.offsetAt(ctx, group, q, t)
	}
	if p == rocketmq.Earliest() {
		offset, err := c.MinOffset(ctx, q)
		if errors.Is(err, rocketmq.ErrDenied) {
			// On 5.x asking takes a right that Java's consumers do without: they start at 0, and the first pull corrects it.
			return 0, nil
		}
		return offset, err
	}
	return c.MaxOffset(ctx, q)
}

func (c *Client) offsetAt(ctx context.Context, group string, q rocketmq.Queue, t time.Time) (int64, error) {
	addr, err := c.Master(ctx, q)
	if err != nil {
		return 0, err
	}
	v5, err := c.IsV5(ctx, addr)
	if err != nil {
		return 0, err
	}
	search := func(ms int64) (int64, error) {
		h := protocol.SearchOffsetRequest{QueueRequest: c.Namespace().QueueRequest(q), Time: max(ms, 0)}
		return offsetIn(c.CallMaster(ctx, q, protocol.NewCommand(protocol.ReqSearchOffset, &h, nil)))
	}
	if v5 {
		return search(t.UnixMilli())
	}

	// 4.x finds any message that is nearest in time. Aiming just before t never overshoots, so read on from there.
	offset, err := search(t.UnixMilli() - 1)
	for err == nil {
		var (
			msgs []protocol.Pulled
			next int64
		)
		msgs, next, err = c.Read(ctx, group, q, offset, 32)
		for i := range msgs {
			if !msgs[i].StoredAt.Before(t) {
				return msgs[i].Offset, nil
			}
		}
		if err == nil && next <= offset {
			return next, nil
		}
		offset = next
	}
	return 0, err
}

// Read makes one pull as group, which neither waits, filters nor commits. next is where to go on: offset itself at
// the end of the queue, and the nearest valid offset if that is out of range. Bodies are still packed.
func (c *Client) Read(ctx context.Context, group string, q rocketmq.Queue, offset int64, count int) (msgs []protocol.Pulled, next int64, err error) {
	ns := c.Namespace()
	resp, err := c.CallMaster(ctx, q, protocol.NewCommand(protocol.ReqPull, &protocol.PullRequest{
		QueueRequest: ns.QueueRequest(q), Group: ns.Wrap(group), Offset: offset, MaxMessages: int32(min(count, protocol.MaxBatchEntries)),
		SysFlag: protocol.PullSubscription, Expression: "*", ExpressionType: protocol.ExpressionTag,
	}, nil))
	if code, _ := Code(err); err != nil && (code < protocol.PullNotFound || code > protocol.PullOffsetMoved) {
		return nil, offset, err
	}
	var h protocol.PullResponse
	if err := protocol.DecodeFields(resp.Fields, &h); err != nil {
		return nil, offset, err
	}
	if msgs, err = protocol.DecodeMessages(resp.Body, ns, q); err != nil {
		return nil, offset, err
	}
	return msgs, h.NextOffset, nil
}

func offsetIn(resp *remoting.Command, err error) (int64, error) {
	var h protocol.OffsetResponse
	if err == nil {
		err = protocol.DecodeFields(resp.Fields, &h)
	}
	return h.Offset, err
}
