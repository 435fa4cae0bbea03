package admin

import (
	"context"
	"fmt"
	"slices"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/cluster"
	"github.com/rocketmq/rocketmq/internal/protocol"
)

// This file moves a running group on a broker without useServerSideResetOffset. There, only a queue's owner can move it.

// adoptAttempts bounds how often a commit of the owner may come between the new offset and the request to adopt it.
const adoptAttempts = 8

// chooseOwners finds the way for each move that is still byCommit.
func (c *Client) chooseOwners(moves []move, members []memberState) error {
	for _, member := range members {
		if member.err != nil {
			return fmt.Errorf("a member that may own a queue would overwrite its offset: %w", member.err)
		}
	}
	for i, m := range moves {
		if m.way != byCommit {
			continue
		}
		owner, err := soleOwner(c.ns.WrapQueue(m.queue), members)
		if err != nil {
			return fmt.Errorf("set offset of %v: %w", m.queue, err)
		}
		moves[i].owner = owner
		switch {
		case owner == nil:
		case owner.info.Properties[protocol.InfoAdoptsOffset] == "true":
			moves[i].way = byOwner
		default:
			moves[i].way = byTime
		}
	}
	return nil
}

// soleOwner returns nil if no member subscribes to q's topic.
func soleOwner(q protocol.MessageQueue, members []memberState) (*memberState, error) {
	var owners []*memberState
	isRead := false
	for i, member := range members {
		if member.pops(q.Topic) {
			return nil, fmt.Errorf("%w: member %s pops, and the broker has useServerSideResetOffset off; stop the group first", rocketmq.ErrUnsupported, member.ID)
		}
		isRead = isRead || member.subscribes(q.Topic)
		if _, has := member.info.Queues[q]; has {
			owners = append(owners, &members[i])
		}
	}
	switch {
	case len(owners) == 1 && !owners[0].info.Queues[q].Dropped:
		return owners[0], nil
	case len(owners) == 0 && !isRead:
		return nil, nil
	default:
		return nil, fmt.Errorf("%w: the queue does not have exactly one owner, as during a rebalance; try again, or stop the group first", rocketmq.ErrUnsupported)
	}
}

// moveOwner stores the offset, and has the owner adopt it. If that fails, it stores the old offset again.
func (c *Client) moveOwner(ctx context.Context, group string, m move) error {
	err := c.storeAndAdopt(ctx, group, m)
	if err != nil && m.from >= 0 {
		// If the owner has moved after all, its next commit stores its position.
		return cluster.JoinErrors(err, c.commit(context.WithoutCancel(ctx), group, m, m.from))
	}
	return err
}

func (c *Client) storeAndAdopt(ctx context.Context, group string, m move) error {
	req := protocol.NewCommand(protocol.ReqRunningInfo, &protocol.AdoptOffsetRequest{
		RunningInfoRequest: protocol.RunningInfoRequest{Group: c.ns.Wrap(group), ClientID: m.owner.ID},
		Topic:              c.ns.Wrap(m.queue.Topic), Broker: m.queue.Broker, QueueID: int32(m.queue.ID), Offset: m.to,
	}, nil)
	for range adoptAttempts {
		if err := c.commit(ctx, group, m, m.to); err != nil {
			return err
		}
		result, err := decode[protocol.AdoptOffsetResult](c.cluster.Call(ctx, m.broker.Master, req))
		if err != nil {
			return fmt.Errorf("member %s did not confirm the move: %w", m.owner.ID, err)
		}
		if result.Moved {
			return nil
		}
	}
	return fmt.Errorf("rocketmq: member %s overwrote the offset %d times before it could move; try again", m.owner.ID, adoptAttempts)
}

func errNoExactMove(m move) error {
	return fmt.Errorf("%w: %v is owned by member %s (%s), which broker %s cannot move to an exact offset, because it lacks useServerSideResetOffset; "+
		"stop the group first, or reset the whole topic to a time", rocketmq.ErrUnsupported, m.queue, m.owner.ID, m.owner.Language, m.broker.Name)
}

// splitByTime sets apart all the moves of each broker that has one byTime, because its request moves all its queues.
func splitByTime(moves []move) (exact []move, byTime [][]move) {
	place := map[string]int{} // in byTime, by broker
	for _, m := range moves {
		if _, has := place[m.broker.Name]; m.isByTime() && !has {
			place[m.broker.Name] = len(byTime)
			byTime = append(byTime, nil)
		}
	}
	for _, m := range moves {
		if i, has := place[m.broker.Name]; has {
			byTime[i] = append(byTime[i], m)
		} else {
			exact = append(exact, m)
		}
	}
	return exact, byTime
}

// checkByTime refuses what a broker would refuse, and what its members would ignore.
func checkByTime(byTime [][]move, to rocketmq.Position) error {
	_, isOffset := to.Offset()
	for _, m := range slices.Concat(byTime...) {
		switch {
		case m.isByTime() && isOffset:
			return errNoExactMove(m)
		case m.isByTime() && m.owner.mode() == PullMode && m.owner.Language != "GO":
			return fmt.Errorf("%w: member %s (%s) is a pull consumer, and would ignore the reset; stop the group first", rocketmq.ErrUnsupported, m.owner.ID, m.owner.Language)
		case m.from < 0:
			return fmt.Errorf("%w: broker %s resets a running group only once it has an offset on %v; try again, or stop the group first",
				rocketmq.ErrUnsupported, m.broker.Name, m.queue)
		}
	}
	return nil
}

// resetByTime has one broker find the offsets for a position, and send them to the members.
func (c *Client) resetByTime(ctx context.Context, group string, moves []move, to rocketmq.Position) (before []queueOffset, _ error) {
	b := moves[0].broker
	h := &protocol.ResetOffsetRequest{Topic: c.ns.Wrap(moves[0].queue.Topic), Group: c.ns.Wrap(group), Force: true}
	if at, isTime := to.Time(); isTime {
		h.Time = max(at.UnixMilli(), 1)
		if c.cluster.KnownV4(b.Master) {
			h.Time-- // 4.x takes any of the nearest messages, and this way that is never one after the wanted one
		}
	} else if to == rocketmq.Latest() {
		h.Time = -1
	}
	moved, err := decode[protocol.OffsetTable](c.call(ctx, b, protocol.ReqResetOffset, h, nil))
	if err != nil {
		return nil, fmt.Errorf("reset the members: %w", err)
	}
	var left []error
	for _, m := range moves {
		if _, isMoved := moved.Offsets[c.ns.WrapQueue(m.queue)]; isMoved {
			before = append(before, m.undo()...)
		} else {
			left = append(left, fmt.Errorf("%w: %v is not moved, because the broker resets only the queues that take writes", rocketmq.ErrUnsupported, m.queue))
		}
	}
	return before, cluster.JoinErrors(left...)
}
