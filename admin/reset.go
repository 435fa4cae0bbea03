package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/rocketmq/rocketmq"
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
	plan, err := gather(queues, func(q rocketmq.Queue) ([]queueOffset, error) {
		var start, end int64
		offset, err := c.cluster.Resolve(ctx, group, q, to)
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
// The group may be running if the brokers have useServerSideResetOffset, as they do by default from 5.2.0. Otherwise its
// members would overwrite the change, so while any are online the error is ErrUnsupported, and nothing changes.
// The same holds for a static topic on any broker.
// A group that broadcasts keeps its offsets in its members' files, and cannot be moved from here.
func (c *Client) SetOffsets(ctx context.Context, group string, offsets map[rocketmq.Queue]int64) (previous map[rocketmq.Queue]int64, err error) {
	queues := slices.SortedFunc(maps.Keys(offsets), protocol.CompareQueues)
	if err := c.checkQueues(ctx, queues...); err != nil {
		return nil, err
	}
	g, err := c.describe(ctx, group)
	if err != nil {
		return nil, err
	}
	if g.broadcasts() {
		return nil, fmt.Errorf("%w: group %q broadcasts, so each member keeps its own offsets", rocketmq.ErrUnsupported, group)
	}
	if i := slices.IndexFunc(queues, protocol.IsLogical); i >= 0 && len(g.online) > 0 {
		return nil, errStaticGroupOnline(group, queues[i].Topic)
	}
	moves, err := gather(queues, func(q rocketmq.Queue) ([]move, error) {
		m, err := c.prepare(ctx, group, q, offsets[q])
		return []move{m}, err
	})
	if err != nil {
		return nil, err
	}
	onBroker := map[string]bool{} // by address
	for _, m := range moves {
		if _, asked := onBroker[m.addr]; asked {
			continue
		}
		onBroker[m.addr], err = c.resetsOnBroker(ctx, m.addr)
		if err != nil {
			return nil, err
		}
		if len(g.online) > 0 && !onBroker[m.addr] {
			return nil, errMembersOnline(group)
		}
	}
	before, err := gather(moves, func(m move) ([]queueOffset, error) {
		if err := c.apply(ctx, group, m, onBroker[m.addr]); err != nil {
			return nil, fmt.Errorf("set offset of %v: %w", m.queue, err)
		}
		if m.from < 0 {
			return nil, nil
		}
		return []queueOffset{{m.queue, m.from}}, nil
	})
	return byQueue(before), err
}

func errMembersOnline(group string) error {
	return fmt.Errorf("%w: this broker would let the members of group %q overwrite the offsets; stop them, or use mqadmin resetOffsetByTime",
		rocketmq.ErrUnsupported, group)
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

type move struct {
	queue    rocketmq.Queue
	from, to int64
	addr     string
}

func (c *Client) prepare(ctx context.Context, group string, q rocketmq.Queue, offset int64) (move, error) {
	lag, err := c.progress(ctx, group, q)
	if err = cmp.Or(protocol.CheckOffset(q, offset), err); err != nil {
		return move{}, err
	}
	if offset > lag.End {
		return move{}, fmt.Errorf("%w: offset %d is past the end of %v, which is %d", rocketmq.ErrInvalid, offset, q, lag.End)
	}
	m := move{queue: q, from: lag.Committed, to: max(offset, lag.Start)}
	m.addr, err = c.cluster.Master(ctx, q)
	return m, err
}

// firstServerSideResetVersion is RocketMQ 5.2.0, from which useServerSideResetOffset is on by default.
const firstServerSideResetVersion = 453

// resetsOnBroker reports whether the broker at addr has useServerSideResetOffset on. If not, it must not get
// ReqResetOffset: it would refuse a group with no offsets, and send running members back to their committed ones.
func (c *Client) resetsOnBroker(ctx context.Context, addr string) (bool, error) {
	version, err := c.cluster.Connect(ctx, addr, c.cluster.Config().RequestTimeout)
	if err != nil || version < protocol.FirstV5Version {
		return false, err
	}
	resp, err := c.cluster.Call(ctx, addr, protocol.NewCommand(protocol.ReqBrokerConfig, nil, nil))
	if errors.Is(err, rocketmq.ErrDenied) || errors.Is(err, rocketmq.ErrUnsupported) {
		return version >= firstServerSideResetVersion, nil
	}
	if err != nil {
		return false, fmt.Errorf("read the broker's settings: %w", err)
	}
	return slices.Contains(strings.Fields(string(resp.Body)), "useServerSideResetOffset=true"), nil
}

func (c *Client) apply(ctx context.Context, group string, m move, resetsOnBroker bool) error {
	if !resetsOnBroker || protocol.IsLogical(m.queue) { // ReqResetOffset knows only physical queues
		return c.cluster.CommitAt(ctx, m.addr, group, m.queue, m.to)
	}
	// If useServerSideResetOffset is off after all, the broker ignores the queue and offset and goes by the time. The end,
	// without force, then leaves the committed offsets as they are.
	id := int32(m.queue.ID)
	h := &protocol.ResetOffsetRequest{Topic: c.ns.Wrap(m.queue.Topic), Group: c.ns.Wrap(group), Time: -1, QueueID: &id, Offset: &m.to}
	moved, err := decode[protocol.OffsetTable](c.cluster.Call(ctx, m.addr, protocol.NewCommand(protocol.ReqResetOffset, h, nil)))
	switch {
	case hasCode(err, protocol.ConsumerNotOnline):
		return c.cluster.CommitAt(ctx, m.addr, group, m.queue, m.to)
	case hasCode(err, protocol.GroupNotExist):
		return fmt.Errorf("%w; call CreateGroup first", err)
	case err != nil:
		return err
	}
	if got, ok := moved.Offsets[c.ns.WrapQueue(m.queue)]; !ok || got != m.to {
		return errMembersOnline(group)
	}
	return nil
}
