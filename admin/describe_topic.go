package admin

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/cluster"
	"github.com/rocketmq/rocketmq/internal/protocol"
)

// TopicInfo describes a topic.
type TopicInfo struct {
	// Type is empty if the topic has none, as on 4.x. If its brokers differ, it is that of the first.
	Type MessageType
	// Static says that the queues are the logical ones of a static topic.
	Static bool
	// Queues are sorted by broker and id. Those of a broker that does not answer are left out.
	Queues []QueueInfo
}

// QueueInfo describes one queue of a topic.
type QueueInfo struct {
	Queue rocketmq.Queue
	// Readable and Writable are as the name servers tell clients, so they include the broker's own permission.
	Readable, Writable bool
	// The broker holds the offsets from Start up to, but not including, End. On a static topic they may have gaps.
	Start, End int64
	// LastStoredAt is when the newest message was stored, and zero if the queue holds none.
	LastStoredAt time.Time
}

// DescribeTopic returns a topic's type and all its queues, also those that cannot be read.
// A topic that does not exist gives ErrTopicNotFound.
func (c *Client) DescribeTopic(ctx context.Context, topic string) (TopicInfo, error) {
	ctx = rememberOutages(ctx)
	route, err := c.route(ctx, topic)
	if err != nil {
		return TopicInfo{}, err
	}
	info := TopicInfo{Static: route.IsStatic()}
	if info.Static {
		info.Queues, err = c.logicalQueues(ctx, route)
	} else {
		info.Queues, err = c.plainQueues(ctx, topic, route)
	}
	types, typeErr := gather(route.Brokers, func(b *cluster.Broker) ([]MessageType, error) {
		isV5, err := c.isV5(ctx, b)
		if !isV5 {
			return nil, err
		}
		config, err := c.topicConfig(ctx, b, topic, isV5)
		return []MessageType{MessageType(config.Attributes[typeAttribute])}, err
	})
	info.Type = cmp.Or(types...)
	return info, cluster.JoinErrors(err, typeErr)
}

// An extentTable is what the brokers list of a topic's queues. The queues have wire names.
type extentTable map[protocol.MessageQueue]protocol.QueueStats

// listExtents makes one request to each broker. It lists nothing of a static topic.
func (c *Client) listExtents(ctx context.Context, topic string, route *cluster.Route) (extentTable, error) {
	if route.IsStatic() {
		return nil, nil
	}
	answers, err := gather(route.Brokers, func(b *cluster.Broker) ([]protocol.TopicStats, error) {
		stats, err := decode[protocol.TopicStats](c.call(ctx, b, protocol.ReqTopicStats, &protocol.TopicRequest{Topic: c.ns.Wrap(topic)}, nil))
		return []protocol.TopicStats{stats}, err
	})
	extents := extentTable{}
	for _, stats := range answers {
		maps.Copy(extents, stats.Queues)
	}
	return extents, err
}

func (c *Client) plainQueues(ctx context.Context, topic string, route *cluster.Route) ([]QueueInfo, error) {
	extents, listErr := c.listExtents(ctx, topic, route)
	infos := map[rocketmq.Queue]QueueInfo{}
	answered := map[string]bool{} // by broker
	for wireQueue, extent := range extents {
		info := QueueInfo{Queue: rocketmq.Queue{Topic: topic, Broker: wireQueue.Broker, ID: wireQueue.ID}, Start: extent.MinOffset, End: extent.MaxOffset}
		if extent.LastTime > 0 && info.Start < info.End {
			info.LastStoredAt = time.UnixMilli(extent.LastTime)
		}
		infos[info.Queue] = info
		answered[wireQueue.Broker] = true
	}
	// 4.x lists only the queues that take writes, and a topic that is being made smaller has more.
	unlisted := slices.DeleteFunc(slices.Clone(route.Read), func(q rocketmq.Queue) bool {
		_, isListed := infos[q]
		return isListed || !answered[q.Broker]
	})
	queues, err := c.inspectQueues(ctx, unlisted)
	return withPermissions(slices.AppendSeq(queues, maps.Values(infos)), route), cluster.JoinErrors(listErr, err)
}

func (c *Client) logicalQueues(ctx context.Context, route *cluster.Route) ([]QueueInfo, error) {
	all := slices.Concat(route.Read, route.Write)
	slices.SortFunc(all, protocol.CompareQueues)
	queues, err := c.inspectQueues(ctx, slices.Compact(all))
	return withPermissions(queues, route), err
}

// inspectQueues asks about each queue by itself.
func (c *Client) inspectQueues(ctx context.Context, queues []rocketmq.Queue) ([]QueueInfo, error) {
	return gatherQueues(ctx, c, queues, func(q rocketmq.Queue) ([]QueueInfo, error) {
		held, err := c.heldRanges(ctx, q)
		if err != nil {
			return nil, fmt.Errorf("offsets of %v: %w", q, err)
		}
		info := QueueInfo{Queue: q, Start: held[0].start, End: held[len(held)-1].end}
		held = slices.DeleteFunc(held, func(r offsetRange) bool { return r.start >= r.end })
		if len(held) == 0 {
			return []QueueInfo{info}, nil
		}
		newest, _, err := c.cluster.Read(ctx, protocol.ToolsGroup, q, held[len(held)-1].end-1, 1)
		if len(newest) > 0 {
			info.LastStoredAt = newest[0].StoredAt
		}
		return []QueueInfo{info}, err
	})
}

// withPermissions fills in Readable and Writable, and sorts the queues.
func withPermissions(queues []QueueInfo, route *cluster.Route) []QueueInfo {
	readable, writable := setOf(route.Read), setOf(route.Write)
	for i, q := range queues {
		queues[i].Readable = readable[q.Queue]
		queues[i].Writable = writable[q.Queue]
	}
	slices.SortFunc(queues, func(a, b QueueInfo) int { return protocol.CompareQueues(a.Queue, b.Queue) })
	return queues
}

func setOf[T comparable](items []T) map[T]bool {
	set := make(map[T]bool, len(items))
	for _, item := range items {
		set[item] = true
	}
	return set
}
