package cluster

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/protocol"
)

// Once a logical queue has moved, its leader gets some requests about offsets wrong. This file works around those.

// maxSegments bounds the walks over a logical queue's segments, in case a broker's answers never settle.
const maxSegments = 1000

// MappingAtLeader asks the leader of a logical queue what it knows of the queue's topic.
func (c *Client) MappingAtLeader(ctx context.Context, q rocketmq.Queue) (protocol.MappingDetail, error) {
	h := protocol.MappingRequest{Topic: c.Namespace().Wrap(q.Topic), Broker: c.BrokerFor(q).Name}
	resp, err := c.CallMaster(ctx, q, protocol.NewCommand(protocol.ReqTopicConfig, &h, nil))
	var mapping protocol.TopicMapping
	if err == nil {
		mapping, err = protocol.Unmarshal[protocol.TopicMapping](resp.Body)
	}
	if err != nil {
		return protocol.MappingDetail{}, fmt.Errorf("mapping of static topic %q: %w", q.Topic, err)
	}
	return mapping.Detail, nil
}

// Segments asks the leader of a logical queue for its segments. They are oldest first, and there is at least one.
func (c *Client) Segments(ctx context.Context, q rocketmq.Queue) ([]protocol.Segment, error) {
	mapping, err := c.MappingAtLeader(ctx, q)
	if err != nil {
		return nil, err
	}
	segments := mapping.Segments[q.ID]
	if len(segments) == 0 {
		return nil, fmt.Errorf("the name servers say that broker %q leads %v, but it does not know that queue", c.BrokerFor(q).Name, q)
	}
	return segments, nil
}

// dropLaterCommits follows a commit on a logical queue. Each segment keeps an offset of its own, and the leader answers
// with that of the newest segment that has one. So a commit that goes back over a gap counts only when the later
// segments have none. The newest goes last, which makes the change all at once.
func (c *Client) dropLaterCommits(ctx context.Context, group string, q rocketmq.Queue, committed int64) error {
	stored, _, err := c.CommittedAt(ctx, c.BrokerFor(q).Master, group, q)
	if err != nil || stored <= committed {
		return err
	}
	segments, err := c.Segments(ctx, q)
	if err != nil {
		return fmt.Errorf("go back to before the queue's move: %w", err)
	}
	for _, s := range segments[1:] { // the first one also takes the offsets before its start
		if s.LogicalStart <= committed {
			continue
		}
		physical := s.Queue(q.Topic)
		if _, err := c.CallMaster(ctx, physical, c.CommitRequest(group, physical, -1)); err != nil {
			return fmt.Errorf("go back to before the queue's move: %w", err)
		}
	}
	return nil
}

// lastSegment returns the offsets that a logical queue's last segment holds, from start up to end.
//
// During a move, ReqMaxOffset is answered with the end of another physical queue. And a pull tells the true end only
// in the last segment, and the start of a later segment elsewhere. So this pulls at each end that it is told, until two
// answers are from one segment.
func (c *Client) lastSegment(ctx context.Context, group string, q rocketmq.Queue) (start, end int64, err error) {
	end, _ = c.MaxOffset(ctx, q) // any offset will do, but this one spares the brokers of the old segments
	previousDelta := int64(-1)
	for range maxSegments {
		_, h, err := c.readOnce(ctx, group, q, max(end, 0), 1)
		if err != nil {
			return 0, 0, err
		}
		if h.OffsetDelta == previousDelta {
			return h.MinOffset, h.MaxOffset, nil
		}
		previousDelta = h.OffsetDelta
		end = h.MaxOffset
	}
	return 0, 0, fmt.Errorf("%v has more than %d segments", q, maxSegments)
}

// logicalOffsetAtTime is offsetAtTime for a logical queue. It searches with pulls, because the leader answers
// ReqSearchOffset with 0 for any time before the last segment's second message.
func (c *Client) logicalOffsetAtTime(ctx context.Context, group string, q rocketmq.Queue, t time.Time) (int64, error) {
	start, end, err := c.lastSegment(ctx, group, q)
	if err != nil {
		return 0, err
	}
	offset, err := c.searchBetween(ctx, group, q, t, start, end)
	if err != nil || offset > start {
		return offset, err
	}
	offset, err = c.searchBetween(ctx, group, q, t, 0, start)
	if err != nil {
		return 0, err
	}
	msgs, next, err := c.Read(ctx, group, q, offset, 1) // offset may be in a gap, or of a message that is deleted
	if len(msgs) > 0 {
		return msgs[0].Offset, nil
	}
	return next, err
}

// searchBetween returns the offset after the last message from low up to high that was stored before t, or else low.
func (c *Client) searchBetween(ctx context.Context, group string, q rocketmq.Queue, t time.Time, low, high int64) (int64, error) {
	isEarly := func(m protocol.Pulled) bool { return m.Err == nil && m.StoredAt.UnixMilli() < t.UnixMilli() }
	for low < high {
		middle := low + (high-low)/2
		msgs, _, err := c.Read(ctx, group, q, middle, 1)
		if err != nil {
			return 0, err
		}
		if slices.ContainsFunc(msgs, isEarly) {
			low = max(msgs[0].Offset, middle) + 1
		} else {
			high = middle
		}
	}
	return low, nil
}

// readLogical is Read for a logical queue. It goes on past gaps and deleted messages, so that only the end has no message.
func (c *Client) readLogical(ctx context.Context, group string, q rocketmq.Queue, offset int64, count int) ([]protocol.Pulled, int64, error) {
	for range maxSegments {
		msgs, h, err := c.readOnce(ctx, group, q, offset, count)
		if err != nil {
			return nil, offset, err
		}
		for i := range msgs {
			msgs[i].Queue = q
			msgs[i].Offset += h.OffsetDelta
		}
		if len(msgs) > 0 || h.NextOffset <= offset {
			return msgs, h.NextOffset, nil
		}
		offset = h.NextOffset
	}
	return nil, offset, fmt.Errorf("%v has more than %d segments", q, maxSegments)
}
