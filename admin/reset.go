package admin

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/cluster"
	"github.com/rocketmq/rocketmq/internal/protocol"
)

type queueOffset struct {
	queue  rocketmq.Queue
	offset int64
}

func byQueue(list []queueOffset) map[rocketmq.Queue]int64 {
	offsets := make(map[rocketmq.Queue]int64, len(list))
	for _, o := range list {
		offsets[o.queue] = o.offset
	}
	return offsets
}

// PlanReset returns the offsets that would put a group at a position in each queue of a topic, for SetOffsets.
// It changes nothing. An offset outside a queue becomes its nearer end.
func (c *Client) PlanReset(ctx context.Context, group, topic string, to rocketmq.Position) (map[rocketmq.Queue]int64, error) {
	if err := c.ns.CheckGroup("group", group); err != nil {
		return nil, err
	}
	queues, err := c.Queues(ctx, topic)
	if err != nil {
		return nil, err
	}
	ctx = rememberOutages(ctx)
	plan, err := gatherQueues(ctx, c, queues, func(q rocketmq.Queue) ([]queueOffset, error) {
		var start, end int64
		// A pull in the group's own name could create the group, move it, or use up a reset that waits for a member.
		offset, err := c.cluster.Resolve(ctx, protocol.ToolsGroup, q, to)
		if err == nil {
			start, end, err = c.extent(ctx, q)
		}
		if err != nil {
			return nil, fmt.Errorf("find %v in %v: %w", to, q, err)
		}
		return []queueOffset{{q, min(max(offset, start), end)}}, nil
	})
	return byQueue(plan), err
}

// SetOffsets moves a group, and returns the offsets that it had on the queues that were moved, which undo the call.
// Everything is checked before anything changes. An offset past a queue's end is refused, and one before its start
// becomes the start.
//
// The group may be running if the brokers have useServerSideResetOffset, as they do by default from 5.2.0. On other
// brokers it may be running if each of the queues is owned by a Push or a Pull of this library. Any other member would
// overwrite the change, so the error is then ErrUnsupported, and nothing changes. The same holds for a static topic
// while the group has any member. A group that broadcasts keeps its offsets in its members' files, and cannot be moved from here.
func (c *Client) SetOffsets(ctx context.Context, group string, offsets map[rocketmq.Queue]int64) (previous map[rocketmq.Queue]int64, err error) {
	ctx = rememberOutages(ctx)
	g, err := c.describe(ctx, group)
	if err != nil {
		return nil, err
	}
	moves, err := c.planMoves(ctx, group, g, offsets)
	if err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(moves, move.isByTime); i >= 0 {
		return nil, errNoExactMove(moves[i])
	}
	return c.applyMoves(ctx, group, moves)
}

// Reset moves a group to a position in each queue of a topic, and returns the offsets that it had there. It is PlanReset
// and then SetOffsets, except that a group which no broker knows gives ErrGroupNotFound.
//
// It can also move running push consumers of other libraries, such as Java's, on a broker without
// useServerSideResetOffset, unless the position is an offset. That broker then finds the offsets itself. For a time, a
// 4.x broker can choose earlier ones than PlanReset does, but no later ones. A Java member needs 10 s to move.
func (c *Client) Reset(ctx context.Context, group, topic string, to rocketmq.Position) (previous map[rocketmq.Queue]int64, err error) {
	ctx = rememberOutages(ctx)
	g, err := c.describe(ctx, group)
	if err != nil {
		return nil, err
	}
	// An account may have the right to reset a group, and none to list the groups.
	if _, err := c.findGroup(ctx, group, g); err != nil && !errors.Is(err, rocketmq.ErrDenied) {
		return nil, err
	}
	offsets, err := c.PlanReset(ctx, group, topic, to)
	if err != nil {
		return nil, err
	}
	moves, err := c.planMoves(ctx, group, g, offsets)
	if err != nil {
		return nil, err
	}
	exact, byTime := splitByTime(moves)
	if err := checkByTime(byTime, to); err != nil {
		return nil, err
	}
	previous, exactErr := c.applyMoves(ctx, group, exact)
	before, err := gather(byTime, func(ofBroker []move) ([]queueOffset, error) { return c.resetByTime(ctx, group, ofBroker, to) })
	maps.Copy(previous, byQueue(before))
	return previous, cluster.JoinErrors(exactErr, err)
}

// checkQueues refuses a queue that its topic's route lacks.
func (c *Client) checkQueues(ctx context.Context, queues ...rocketmq.Queue) error {
	fetched, exists := map[string]bool{}, map[rocketmq.Queue]bool{}
	for _, q := range queues {
		if !fetched[q.Topic] {
			routed, err := c.Queues(ctx, q.Topic)
			if err != nil {
				return err
			}
			fetched[q.Topic] = true
			for _, q := range routed {
				exists[q] = true
			}
		}
		if !exists[q] {
			return fmt.Errorf("%w: %q is not a readable queue of its topic", rocketmq.ErrInvalid, q)
		}
	}
	return nil
}
