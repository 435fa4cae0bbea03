package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/remoting"
)

// searchPageSize is how many messages one pull reads in the search for a time on a 4.x broker.
const searchPageSize = 32

// MinOffset returns the offset of the oldest message that q's master holds.
func (c *Client) MinOffset(ctx context.Context, q rocketmq.Queue) (int64, error) {
	h := c.QueueRequest(q)
	return decodeOffset(c.CallMaster(ctx, q, protocol.NewCommand(protocol.ReqMinOffset, &h, nil)))
}

// MaxOffset returns the offset that q's next message will get.
func (c *Client) MaxOffset(ctx context.Context, q rocketmq.Queue) (int64, error) {
	h := c.QueueRequest(q)
	return decodeOffset(c.CallMaster(ctx, q, protocol.NewCommand(protocol.ReqMaxOffset, &h, nil)))
}

// CommittedAt asks the broker at addr for a group's committed offset on q. With no error, found is false only if the
// broker itself says that there is none. A 4.x broker answers 0 instead while the queue's first message is recent.
func (c *Client) CommittedAt(ctx context.Context, addr, group string, q rocketmq.Queue) (offset int64, found bool, err error) {
	h := protocol.QueryOffsetRequest{QueueRequest: c.QueueRequest(q), Group: c.Namespace().Wrap(group), StoredOnly: true}
	offset, err = decodeOffset(c.callAbout(ctx, q, withHeartbeats(addr), protocol.NewCommand(protocol.ReqQueryOffset, &h, nil)))
	if code, _ := Code(err); code == protocol.QueryNotFound {
		return 0, false, nil
	}
	found = err == nil && offset >= 0
	return max(offset, 0), found, err
}

// CommitAt stores a group's offset for q on the broker at addr, and waits for the answer.
func (c *Client) CommitAt(ctx context.Context, addr, group string, q rocketmq.Queue, offset int64) error {
	_, err := c.callAbout(ctx, q, withHeartbeats(addr), c.CommitRequest(group, q, offset))
	if err == nil && protocol.IsLogical(q) && !slices.Contains(c.BrokerFor(q).Replicas(), addr) {
		return c.dropLaterCommits(ctx, group, q, offset)
	}
	return err
}

// CommitRequest returns the request that stores a group's offset for q.
func (c *Client) CommitRequest(group string, q rocketmq.Queue, offset int64) *remoting.Command {
	h := protocol.UpdateOffsetRequest{QueueRequest: c.QueueRequest(q), Group: c.Namespace().Wrap(group), Offset: offset}
	return protocol.NewCommand(protocol.ReqUpdateOffset, &h, nil)
}

// Resolve returns the offset of a position in q. On a 4.x broker or a static topic, it may pull messages in the name
// of group.
func (c *Client) Resolve(ctx context.Context, group string, q rocketmq.Queue, p rocketmq.Position) (int64, error) {
	if n, ok := p.Offset(); ok {
		if n < 0 {
			return 0, fmt.Errorf("%w: AtOffset(%d) is negative", rocketmq.ErrInvalid, n)
		}
		return n, nil
	}
	if t, ok := p.Time(); ok {
		return c.offsetAtTime(ctx, group, q, t)
	}
	if p == rocketmq.Earliest() {
		offset, err := c.MinOffset(ctx, q)
		if errors.Is(err, rocketmq.ErrDenied) {
			// On 5.x this request needs a permission that Java consumers do not need. They start at 0, and the
			// broker corrects that in the first pull. Do the same.
			return 0, nil
		}
		return offset, err
	}
	if protocol.IsLogical(q) {
		_, end, err := c.lastSegment(ctx, group, q)
		return end, err
	}
	return c.MaxOffset(ctx, q)
}

// offsetAtTime returns the offset of the first message in q that was stored at t or later.
func (c *Client) offsetAtTime(ctx context.Context, group string, q rocketmq.Queue, t time.Time) (int64, error) {
	if protocol.IsLogical(q) {
		return c.logicalOffsetAtTime(ctx, group, q, t)
	}
	addr, err := c.Master(ctx, q)
	if err != nil {
		return 0, err
	}
	isV5, err := c.IsV5(ctx, addr)
	if err != nil {
		return 0, err
	}
	if isV5 {
		return c.searchOffset(ctx, q, t.UnixMilli())
	}

	// A 4.x broker returns any one of the messages that are nearest in time. A search for the millisecond before t
	// never lands after the wanted message, so search for that and read forward.
	offset, err := c.searchOffset(ctx, q, t.UnixMilli()-1)
	if err != nil {
		return 0, err
	}
	for {
		msgs, next, err := c.Read(ctx, group, q, offset, searchPageSize)
		if err != nil {
			return 0, err
		}
		for i := range msgs {
			if !msgs[i].StoredAt.Before(t) {
				return msgs[i].Offset, nil
			}
		}
		if next <= offset { // the end of the queue
			return next, nil
		}
		offset = next
	}
}

func (c *Client) searchOffset(ctx context.Context, q rocketmq.Queue, unixMilli int64) (int64, error) {
	h := protocol.SearchOffsetRequest{QueueRequest: c.QueueRequest(q), Time: max(unixMilli, 0)}
	return decodeOffset(c.CallMaster(ctx, q, protocol.NewCommand(protocol.ReqSearchOffset, &h, nil)))
}

// Read pulls up to count messages from q in the name of group. It does not wait for new messages, filter or commit.
// The bodies are still compressed.
//
// next is the offset to read from next. At the end of the queue it equals offset. If offset is out of range, it is the
// nearest valid offset.
func (c *Client) Read(ctx context.Context, group string, q rocketmq.Queue, offset int64, count int) (msgs []protocol.Pulled, next int64, err error) {
	if protocol.IsLogical(q) {
		return c.readLogical(ctx, group, q, offset, count)
	}
	msgs, h, err := c.readOnce(ctx, group, q, offset, count)
	if err != nil {
		return nil, offset, err
	}
	return msgs, h.NextOffset, nil
}

// readOnce makes one pull for Read. The messages have the queue id and the offsets of their records.
func (c *Client) readOnce(ctx context.Context, group string, q rocketmq.Queue, offset int64, count int) (msgs []protocol.Pulled, h protocol.PullResponse, err error) {
	ns := c.Namespace()
	req := protocol.NewCommand(protocol.ReqPull, &protocol.PullRequest{
		QueueRequest:   c.QueueRequest(q),
		Group:          ns.Wrap(group),
		Offset:         offset,
		MaxMessages:    int32(min(count, protocol.MaxBatchEntries)),
		SysFlag:        protocol.PullSubscription,
		Expression:     "*",
		ExpressionType: protocol.ExpressionTag,
	}, nil)
	resp, err := c.CallMaster(ctx, q, req)
	if err != nil && !protocol.IsEmptyPull(resp) {
		return nil, h, err
	}
	if err := protocol.DecodeFields(resp.Fields, &h); err != nil {
		return nil, h, err
	}
	msgs, err = protocol.DecodeMessages(resp.Body, ns, q)
	return msgs, h, err
}

// QueueRequest returns the header fields that name q, and the broker that serves it. For a static topic, q may be a
// logical queue or a physical one.
func (c *Client) QueueRequest(q rocketmq.Queue) protocol.QueueRequest {
	h := c.Namespace().QueueRequest(q)
	h.Broker = c.BrokerFor(q).Name
	h.Physical = c.routes.knownClaims()[q.Topic] != nil && !protocol.IsLogical(q)
	return h
}

// decodeOffset takes the results of a call, and returns the offset in the response.
func decodeOffset(resp *remoting.Command, err error) (int64, error) {
	if err != nil {
		return 0, err
	}
	var h protocol.OffsetResponse
	err = protocol.DecodeFields(resp.Fields, &h)
	return h.Offset, err
}
