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

// ErrGroupNotFound says that no broker has settings, members or offsets for a group. DescribeGroup and Reset return it,
// but only if every broker has answered.
var ErrGroupNotFound = errors.New("rocketmq: group not found")

// GroupInfo describes a consumer group.
type GroupInfo struct {
	// Settings has an entry for each master that has the group.
	Settings []GroupSettings
	// Broadcast says that each member reads every queue, and keeps its own offsets. It is known only while members are online.
	Broadcast bool
	// Members are those of [Client.Members].
	Members []MemberInfo
	// Queues are those of [Client.Lag]. For a group that broadcasts they are the queues that its members read, with a
	// Committed of -1 and no other figure.
	Queues []GroupQueue
}

// GroupSettings are a group's settings on one broker.
type GroupSettings struct {
	// Broker is the name of the broker.
	Broker string
	// CanConsume and CanBroadcast are RocketMQ's consumeEnable and consumeBroadcastEnable.
	CanConsume, CanBroadcast bool
	// RetryQueues is the number of the group's retry queues on this broker.
	RetryQueues int
	// MaxRetries is retryMaxTimes. It counts only for a member that names no limit of its own.
	MaxRetries int
}

// A GroupQueue is one queue that a group reads.
type GroupQueue struct {
	QueueLag
	// Owners are the members that say that they read the queue. Normally there is one, and in broadcast there are all.
	// During a rebalance there is none for a moment. A member that did not answer may be an owner too.
	Owners []Owner
	// Popped says that members pop the queue's topic. Such a queue needs no owner.
	Popped bool
}

// An Owner is a member's own view of one of its queues.
type Owner struct {
	// ID is the client id of the member.
	ID string
	// Offset is what the member would commit now. That is the offset of its oldest unfinished message, if it has one.
	Offset int64
	// Attempt is the attempt at the oldest unfinished message. Stuck says why the queue is not moving, and is empty
	// while it moves. Both come from the member's consumer.QueueStats, so only members of this library tell them.
	Attempt int
	Stuck   string
}

// Groups returns the sorted names of the groups in the client's namespace, without RocketMQ's own. If topic is not
// empty, they are those that subscribe to it now or have an offset on it.
func (c *Client) Groups(ctx context.Context, topic string) ([]string, error) {
	wireNames, err := c.wireGroups(ctx, topic)
	var groups []string
	for _, name := range wireNames {
		if !isBuiltInGroup(name) && c.ns.Wrap(name) == name {
			groups = append(groups, c.ns.Strip(name))
		}
	}
	slices.Sort(groups)
	return slices.Compact(groups), err
}

func (c *Client) wireGroups(ctx context.Context, topic string) ([]string, error) {
	if topic == "" {
		brokers, err := c.cluster.AllBrokers(ctx)
		if err != nil {
			return nil, err
		}
		return gather(brokers, func(b *cluster.Broker) ([]string, error) {
			table, err := c.groupTable(ctx, b)
			return slices.Collect(maps.Keys(table.Groups)), err
		})
	}
	route, err := c.route(ctx, topic)
	if err != nil {
		return nil, err
	}
	return gather(route.Brokers, func(b *cluster.Broker) ([]string, error) { return c.groupsOfTopic(ctx, b, c.ns.Wrap(topic)) })
}

// groupsOfTopic asks one broker. 5.3.3 lists the topic's own name among its groups, so that name counts only if the
// broker has such a group, or does not tell.
func (c *Client) groupsOfTopic(ctx context.Context, b *cluster.Broker, wireTopic string) ([]string, error) {
	list, err := decode[protocol.GroupList](c.call(ctx, b, protocol.ReqTopicGroups, &protocol.TopicRequest{Topic: wireTopic}, nil))
	i := slices.Index(list.Groups, wireTopic)
	if i < 0 {
		return list.Groups, err
	}
	table, tableErr := c.groupTable(ctx, b)
	if tableErr == nil && table.Groups[wireTopic] == nil {
		return slices.Delete(list.Groups, i, i+1), nil
	}
	return list.Groups, nil
}

func isBuiltInGroup(name string) bool {
	switch name {
	case protocol.ToolsGroup, "FILTERSRV_CONSUMER", "SELF_TEST_C_GROUP", "CID_ONS-HTTP-PROXY", "CID_ONSAPI_OWNER",
		"CID_ONSAPI_PERMISSION", "CID_ONSAPI_PULL", "CID_DefaultHeartBeatSyncerTopic":
		return true
	}
	return strings.HasPrefix(name, "CID_RMQ_SYS_")
}

// DescribeGroup returns a group's settings, members and queues. It changes nothing, and does not create the group.
//
// It asks all members at once, through the brokers. A member that does not answer within RequestTimeout has an Err.
// That is not an error of the call.
func (c *Client) DescribeGroup(ctx context.Context, group string) (GroupInfo, error) {
	ctx = rememberOutages(ctx)
	g, membersErr := c.describe(ctx, group)
	if membersErr != nil && g.brokers == nil {
		return GroupInfo{}, membersErr
	}
	settings, settingsErr := c.findGroup(ctx, group, g)
	if errors.Is(settingsErr, ErrGroupNotFound) {
		return GroupInfo{}, cmp.Or(membersErr, settingsErr)
	}
	lags, lagErr := c.lagOf(ctx, group, g)
	// The members come last, because each that is silent blocks one of a broker's few threads for such requests.
	members := c.askMembers(ctx, group, g)

	info := GroupInfo{Settings: settings, Broadcast: g.broadcasts()}
	if info.Broadcast {
		lags = c.broadcastQueues(members)
	}
	for _, m := range members {
		info.Members = append(info.Members, m.describe(c.ns))
	}
	for _, lag := range lags {
		info.Queues = append(info.Queues, c.withOwners(group, lag, members))
	}
	return info, cluster.JoinErrors(membersErr, settingsErr, lagErr)
}

// findGroup returns a group's settings, or ErrGroupNotFound. It reads those of all groups, because the request for one
// group's settings creates that group.
func (c *Client) findGroup(ctx context.Context, group string, g groupView) ([]GroupSettings, error) {
	settings, err := gather(g.brokers, func(b *cluster.Broker) ([]GroupSettings, error) {
		table, err := c.groupTable(ctx, b)
		raw, has := table.Groups[c.ns.Wrap(group)]
		if !has {
			return nil, err
		}
		config, err := protocol.Unmarshal[protocol.GroupConfig](protocol.Marshal(raw))
		if err != nil {
			return nil, fmt.Errorf("broker %s: %w", b.Name, err)
		}
		return []GroupSettings{{b.Name, config.Consume, config.Broadcast, config.RetryQueues, config.MaxRetries}}, nil
	})
	if err != nil || len(settings) > 0 || len(g.online) > 0 {
		return settings, err
	}
	progress, err := c.listProgress(ctx, group, g) // a 4.x broker stores offsets for a group that it does not have
	if err != nil || len(progress) > 0 {
		return nil, err
	}
	return nil, fmt.Errorf("%w: no broker knows %q; check its name and Config.Namespace", ErrGroupNotFound, group)
}

func (c *Client) broadcastQueues(members []memberState) (lags []QueueLag) {
	queues := map[rocketmq.Queue]bool{}
	for _, m := range members {
		for q := range m.info.Queues {
			queues[c.ns.StripQueue(q)] = true
		}
	}
	for _, q := range slices.SortedFunc(maps.Keys(queues), protocol.CompareQueues) {
		lags = append(lags, QueueLag{Queue: q, Committed: -1})
	}
	return lags
}

func (c *Client) withOwners(group string, lag QueueLag, members []memberState) GroupQueue {
	q := GroupQueue{QueueLag: lag}
	wireQueue := c.ns.WrapQueue(lag.Queue)
	firstTopic, _ := protocol.CutPopRetryTopic(wireQueue.Topic, c.ns.Wrap(group))
	for _, m := range members {
		if state, has := m.info.Queues[wireQueue]; has && !state.Dropped {
			q.Owners = append(q.Owners, Owner{ID: m.ID, Offset: state.Committed, Attempt: state.Attempt, Stuck: state.Stuck})
		}
		q.Popped = q.Popped || m.pops(firstTopic)
	}
	return q
}
