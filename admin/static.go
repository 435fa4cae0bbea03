package admin

import (
	"context"
	"fmt"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/cluster"
	"github.com/rocketmq/rocketmq/internal/protocol"
)

// An offsetRange is the offsets from start up to, but not including, end.
type offsetRange struct{ start, end int64 }

// heldRanges returns the offsets that have a message in q, oldest first. There is one range, unless q is a logical
// queue that has moved. It leaves out the messages of a move that is not complete, which have no offsets yet.
func (c *Client) heldRanges(ctx context.Context, q rocketmq.Queue) ([]offsetRange, error) {
	if !protocol.IsLogical(q) {
		held, err := c.physicalRange(ctx, q)
		return []offsetRange{held}, err
	}
	segments, err := c.cluster.Segments(ctx, q)
	if err != nil {
		return nil, err
	}
	var ranges []offsetRange
	for _, s := range segments {
		if !s.HasOffsets() {
			continue
		}
		held, err := c.physicalRange(ctx, s.Queue(q.Topic))
		if err != nil {
			return nil, err
		}
		ranges = append(ranges, offsetRange{s.Logical(held.start), s.Logical(held.end)})
	}
	if len(ranges) == 0 {
		return nil, fmt.Errorf("rocketmq: no segment of %v has offsets", q)
	}
	return ranges, nil
}

func (c *Client) physicalRange(ctx context.Context, q rocketmq.Queue) (offsetRange, error) {
	start, err := c.cluster.MinOffset(ctx, q)
	if err != nil {
		return offsetRange{}, err
	}
	end, err := c.cluster.MaxOffset(ctx, q)
	return offsetRange{max(start, 0), max(end, 0)}, err
}

// gapsFrom counts the offsets from one on that lie between two ranges.
func gapsFrom(offset int64, ranges []offsetRange) (count int64) {
	for i := 1; i < len(ranges); i++ {
		count += max(ranges[i].start-max(ranges[i-1].end, offset), 0)
	}
	return count
}

// showLogicalQueues gives the messages that were found in a static topic their logical queues and offsets. A message
// keeps its physical ones while it has no others, as during a move.
func (c *Client) showLogicalQueues(ctx context.Context, route *cluster.Route, msgs []*rocketmq.Received) error {
	if !route.IsStatic() || len(msgs) == 0 {
		return nil
	}
	type placement struct {
		logical rocketmq.Queue
		segment protocol.Segment
	}
	byPhysical := map[rocketmq.Queue]placement{}
	asked := map[string]bool{} // the leaders, by name
	var failures []error
	mappings := map[string]protocol.MappingDetail{}
	for _, q := range route.Read {
		leader := c.cluster.BrokerFor(q).Name
		if !asked[leader] {
			asked[leader] = true
			mapping, err := c.cluster.MappingAtLeader(ctx, q)
			mappings[leader] = mapping
			failures = append(failures, err)
		}
		for _, s := range mappings[leader].Segments[q.ID] {
			byPhysical[s.Queue(c.ns.Strip(q.Topic))] = placement{q, s}
		}
	}
	for _, m := range msgs {
		if p, found := byPhysical[m.Queue]; found && p.segment.HasOffsets() {
			m.Queue = p.logical
			m.Offset = p.segment.Logical(m.Offset)
		}
	}
	return cluster.JoinErrors(failures...)
}

func errStaticGroupOnline(group, topic string) error {
	return fmt.Errorf("%w: topic %q is static, so its brokers cannot tell the members of group %q of a reset; stop them first",
		rocketmq.ErrUnsupported, topic, group)
}
