package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/cluster"
	"github.com/rocketmq/rocketmq/internal/protocol"
)

// A moveWay is how a group gets a new offset on a queue.
type moveWay int

const (
	byCommit moveWay = iota // no member reads the queue, so it is enough to store the offset
	byBroker                // the broker has useServerSideResetOffset
	byOwner                 // the queue's owner adopts the stored offset
	byTime                  // the owner moves only when the broker resets the whole topic to a time
)

// A move is the change of a group's offset on one queue. from is -1 if the group has none.
type move struct {
	queue    rocketmq.Queue
	from, to int64
	broker   *cluster.Broker
	way      moveWay
	owner    *memberState // set for byOwner and byTime
}

func (m move) isByTime() bool { return m.way == byTime }

// undo is empty if there was no offset to go back to.
func (m move) undo() []queueOffset {
	if m.from < 0 {
		return nil
	}
	return []queueOffset{{m.queue, m.from}}
}

// planMoves checks the offsets, and chooses the way for each. It changes nothing.
func (c *Client) planMoves(ctx context.Context, group string, g groupView, offsets map[rocketmq.Queue]int64) ([]move, error) {
	queues := slices.SortedFunc(maps.Keys(offsets), protocol.CompareQueues)
	if err := c.checkQueues(ctx, queues...); err != nil {
		return nil, err
	}
	if g.broadcasts() {
		return nil, fmt.Errorf("%w: group %q broadcasts, so each member keeps its own offsets", rocketmq.ErrUnsupported, group)
	}
	if i := slices.IndexFunc(queues, protocol.IsLogical); i >= 0 && len(g.online) > 0 {
		return nil, errStaticGroupOnline(group, queues[i].Topic)
	}
	moves, err := gatherQueues(ctx, c, queues, func(q rocketmq.Queue) ([]move, error) {
		m, err := c.prepare(ctx, group, q, offsets[q])
		return []move{m}, err
	})
	if err != nil {
		return nil, err
	}
	if err := c.chooseBrokerResets(ctx, moves); err != nil {
		return nil, err
	}
	if len(g.online) == 0 || !slices.ContainsFunc(moves, func(m move) bool { return m.way == byCommit }) {
		return moves, nil
	}
	return moves, c.chooseOwners(moves, c.askMembers(ctx, group, g))
}

func (c *Client) prepare(ctx context.Context, group string, q rocketmq.Queue, offset int64) (move, error) {
	lag, err := c.progress(ctx, group, q)
	if err = cmp.Or(protocol.CheckOffset(q, offset), err); err != nil {
		return move{}, err
	}
	if offset > lag.End {
		return move{}, fmt.Errorf("%w: offset %d is past the end of %v, which is %d", rocketmq.ErrInvalid, offset, q, lag.End)
	}
	return move{queue: q, from: lag.Committed, to: max(offset, lag.Start), broker: c.cluster.BrokerFor(q)}, nil
}

// chooseBrokerResets sets byBroker where a broker can do that.
func (c *Client) chooseBrokerResets(ctx context.Context, moves []move) error {
	canReset := map[string]bool{} // by broker
	for i, m := range moves {
		if _, asked := canReset[m.broker.Name]; !asked {
			can, err := c.resetsOnBroker(ctx, m.broker)
			if err != nil {
				return err
			}
			canReset[m.broker.Name] = can
		}
		if canReset[m.broker.Name] && !protocol.IsLogical(m.queue) { // ReqResetOffset knows only physical queues
			moves[i].way = byBroker
		}
	}
	return nil
}

// firstServerSideResetVersion is RocketMQ 5.2.0, from which useServerSideResetOffset is on by default.
const firstServerSideResetVersion = 453

// resetsOnBroker reports whether b has useServerSideResetOffset on. If not, it must not get a ReqResetOffset for one
// queue: it would refuse a group with no offsets, and send running members back to their committed ones.
func (c *Client) resetsOnBroker(ctx context.Context, b *cluster.Broker) (bool, error) {
	version, err := c.cluster.Connect(ctx, b.Master, c.cluster.Config().RequestTimeout)
	if err != nil || version < protocol.FirstV5Version {
		return false, err
	}
	settings, err := c.brokerSettings(ctx, b)
	if errors.Is(err, rocketmq.ErrDenied) || errors.Is(err, rocketmq.ErrUnsupported) {
		return version >= firstServerSideResetVersion, nil
	}
	return settings["useServerSideResetOffset"] == "true", err
}

// applyMoves makes moves that are not byTime, and returns the offsets that undo those that were made.
func (c *Client) applyMoves(ctx context.Context, group string, moves []move) (map[rocketmq.Queue]int64, error) {
	before, err := gather(moves, func(m move) ([]queueOffset, error) {
		if err := c.apply(ctx, group, m); err != nil {
			return nil, fmt.Errorf("set offset of %v: %w", m.queue, err)
		}
		return m.undo(), nil
	})
	return byQueue(before), err
}

func (c *Client) apply(ctx context.Context, group string, m move) error {
	switch m.way {
	case byBroker:
		return c.resetOnBroker(ctx, group, m)
	case byOwner:
		return c.moveOwner(ctx, group, m)
	default:
		return c.commit(ctx, group, m, m.to)
	}
}

func (c *Client) commit(ctx context.Context, group string, m move, offset int64) error {
	return unlessDown(ctx, m.broker.Name, func() error { return c.cluster.CommitAt(ctx, m.broker.Master, group, m.queue, offset) })
}

func (c *Client) resetOnBroker(ctx context.Context, group string, m move) error {
	// If useServerSideResetOffset is off after all, the broker ignores the queue and offset and goes by the time. The end,
	// without force, then leaves the committed offsets as they are.
	id := int32(m.queue.ID)
	h := &protocol.ResetOffsetRequest{Topic: c.ns.Wrap(m.queue.Topic), Group: c.ns.Wrap(group), Time: -1, QueueID: &id, Offset: &m.to}
	moved, err := decode[protocol.OffsetTable](c.call(ctx, m.broker, protocol.ReqResetOffset, h, nil))
	switch {
	case hasCode(err, protocol.ConsumerNotOnline):
		return c.commit(ctx, group, m, m.to)
	case hasCode(err, protocol.GroupNotExist):
		return fmt.Errorf("%w; call CreateGroup first", err)
	case err != nil:
		return err
	}
	if got, ok := moved.Offsets[c.ns.WrapQueue(m.queue)]; !ok || got != m.to {
		return fmt.Errorf("%w: this broker would let the members of group %q overwrite the offsets; stop them, or use mqadmin resetOffsetByTime",
			rocketmq.ErrUnsupported, group)
	}
	return nil
}
