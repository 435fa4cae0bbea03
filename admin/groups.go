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
	"github.com/rocketmq/rocketmq/internal/cluster"
	"github.com/rocketmq/rocketmq/internal/protocol"
)

// GroupOptions describe a consumer group.
type GroupOptions struct {
	// Cluster names the cluster. The default is the only cluster that the name servers know. If they know several, you
	// must name one.
	Cluster string
	// RetryQueues is the number of retry queues on each broker. The default is 1, or what the group has already.
	RetryQueues int
}

// A Member is a consumer that is online.
type Member struct {
	ID       string // its client id
	Addr     string // where one of the brokers sees it connect from
	Language string // such as "GO" or "JAVA"
}

// CreateGroup creates a group on every master of a cluster. You need it only for brokers that do not create groups on
// demand.
//
// For a group that exists, it changes only what opts name, and keeps the offsets. That needs the right to read the
// group's settings. Without that right, the other settings go back to their defaults.
func (c *Client) CreateGroup(ctx context.Context, group string, opts GroupOptions) error {
	if err := c.ns.CheckGroup("group", group); err != nil {
		return err
	}
	if opts.RetryQueues < 0 || opts.RetryQueues > maxQueues {
		return fmt.Errorf("%w: GroupOptions.RetryQueues %d is not between 0 and %d", rocketmq.ErrInvalid, opts.RetryQueues, maxQueues)
	}
	brokers, err := c.brokersOf(ctx, opts.Cluster)
	if err != nil {
		return err
	}
	return each(brokers, func(b *cluster.Broker) error { return c.putGroup(ctx, b, c.ns.Wrap(group), opts) })
}

// putGroup creates or changes a group on one broker. A request replaces all of a group's settings, so it carries those
// that the broker has.
func (c *Client) putGroup(ctx context.Context, b *cluster.Broker, wireGroup string, opts GroupOptions) error {
	existing, err := c.groupConfig(ctx, b, wireGroup)
	if err != nil && !errors.Is(err, rocketmq.ErrDenied) {
		return fmt.Errorf("read the settings of group %q: %w", c.ns.Strip(wireGroup), err)
	}
	var body []byte
	switch {
	case existing == nil:
		config := protocol.NewGroupConfig(wireGroup)
		config.RetryQueues = cmp.Or(opts.RetryQueues, config.RetryQueues)
		body = protocol.Marshal(config)
	case opts.RetryQueues == 0:
		return nil
	default:
		existing["retryQueueNums"] = protocol.Marshal(opts.RetryQueues)
		delete(existing, "attributes") // a request lists changes to them, and the broker keeps the others
		body = protocol.Marshal(existing)
	}
	_, err = c.call(ctx, b, protocol.ReqCreateGroup, nil, body)
	return err
}

// groupTable returns the settings of all of a broker's groups. It creates no group.
func (c *Client) groupTable(ctx context.Context, b *cluster.Broker) (protocol.GroupConfigTable, error) {
	return decode[protocol.GroupConfigTable](c.call(ctx, b, protocol.ReqAllGroupConfig, nil, nil))
}

// groupConfig returns a broker's settings for a group, or nil if it has no such group. A 5.x broker that creates groups
// on demand creates this one.
func (c *Client) groupConfig(ctx context.Context, b *cluster.Broker, wireGroup string) (protocol.RawGroupConfig, error) {
	isV5, err := c.isV5(ctx, b)
	if err != nil {
		return nil, err
	}
	if !isV5 {
		table, err := c.groupTable(ctx, b)
		return table.Groups[wireGroup], err
	}
	config, err := decode[protocol.RawGroupConfig](c.call(ctx, b, protocol.ReqGroupConfig, &protocol.GroupConfigRequest{Group: wireGroup}, nil))
	// Up to 5.1, a missing group gets a system error with this remark.
	if hasCode(err, protocol.GroupNotExist) || hasCode(err, protocol.SystemError) && strings.Contains(err.Error(), "No group in this broker") {
		return nil, nil
	}
	return config, err
}

// DeleteGroup removes a group with its offsets, and its retry topic "%RETRY%" + group. It refuses while members are
// online. Dead letters stay, in the topic "%DLQ%" + group. POP's retry topics stay too, because another group can have
// one of the same name. A new group of this name would pop their messages again.
func (c *Client) DeleteGroup(ctx context.Context, group string) error {
	g, err := c.describe(ctx, group)
	if err != nil {
		return err
	}
	if members := g.members(); len(members) > 0 {
		return fmt.Errorf("%w: group %q has members online, such as %s; stop them first", rocketmq.ErrInvalid, group, members[0].ID)
	}
	h := &protocol.DeleteGroupRequest{Group: c.ns.Wrap(group), RemoveOffsets: true, CleanOffsets: true}
	if err := c.tell(ctx, g.brokers, protocol.ReqDeleteGroup, h, nil); err != nil {
		return err
	}
	if err := c.DeleteTopic(ctx, protocol.RetryTopic(group)); !errors.Is(err, rocketmq.ErrTopicNotFound) {
		return err
	}
	return nil
}

// Members returns a group's members, sorted by id. If an id is listed twice, two consumers use it. Some queues may then
// have no owner.
func (c *Client) Members(ctx context.Context, group string) ([]Member, error) {
	g, err := c.describe(ctx, group)
	return g.members(), err
}

// A groupView is all brokers, and what those that have members of one group say of it.
type groupView struct {
	brokers []*cluster.Broker
	online  []onlineAt
}

// An onlineAt is what one broker says of a group that has members there.
type onlineAt struct {
	protocol.Connections
	broker *cluster.Broker
}

func (c *Client) describe(ctx context.Context, group string) (g groupView, err error) {
	if err := c.ns.CheckGroup("group", group); err != nil {
		return g, err
	}
	if g.brokers, err = c.cluster.AllBrokers(ctx); err != nil {
		return g, err
	}
	g.online, err = gather(g.brokers, func(b *cluster.Broker) ([]onlineAt, error) {
		h := &protocol.GroupRequest{Group: c.ns.Wrap(group), Broker: b.Name}
		switch conns, err := decode[protocol.Connections](c.call(ctx, b, protocol.ReqConsumerConns, h, nil)); {
		case hasCode(err, protocol.ConsumerNotOnline), err == nil && len(conns.Connections) == 0:
			return nil, nil
		case err != nil:
			return nil, err
		default:
			return []onlineAt{{conns, b}}, nil
		}
	})
	return g, err
}

// members lists each id as often as any one broker does.
func (g groupView) members() (members []Member) {
	byID := map[string][]Member{}
	for _, broker := range g.online {
		seen := map[string]int{}
		for _, conn := range broker.Connections.Connections {
			if seen[conn.ClientID]++; seen[conn.ClientID] > len(byID[conn.ClientID]) {
				byID[conn.ClientID] = append(byID[conn.ClientID], Member{conn.ClientID, conn.Addr, conn.Language})
			}
		}
	}
	for _, id := range slices.SortedFunc(maps.Keys(byID), protocol.CompareJava) {
		members = append(members, byID[id]...)
	}
	return members
}

func (g groupView) broadcasts() bool {
	return slices.ContainsFunc(g.online, func(c onlineAt) bool { return c.Model == protocol.Broadcasting })
}
