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

// PlanReset returns the offsets that Reset would set, and changes nothing. You can pass them to SetOffsets. An offset
// outside a queue becomes the queue's start or its end.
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

// SetOffsets moves a group to these offsets. It returns the offsets that the group had before, with which you can undo
// the call. It checks everything before it changes anything. It refuses an offset after a queue's end. An offset before
// a queue's start becomes that start.
//
// The result has only the queues that were moved. It leaves out a queue on which the group had no offset.
//
// The group may be running if the brokers have useServerSideResetOffset, as they do by default from 5.2.0. On other
// brokers, it may be running only if a Push or a Pull of this library owns each of the queues, or no member subscribes
// to their topic. Otherwise the error is ErrUnsupported, and nothing changes. On a static topic, the group must be
// stopped. A group that broadcasts cannot be moved, because its members keep their own offsets.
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

// Reset moves a group to a position in each queue of a topic, and returns the offsets that the group had before. It
// works as PlanReset and then SetOffsets do. For a group that no broker knows, it gives ErrGroupNotFound.
//
// Unlike SetOffsets, it can move the running push consumers of Java and other libraries on a broker without
// useServerSideResetOffset. That does not work with AtOffset, and a Java member needs 10 s or more to move. The broker
// then finds the offsets itself. With AtTime, a 4.x broker can choose earlier offsets than PlanReset does, but never
// later ones.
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
