package admin

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/cluster"
	"github.com/rocketmq/rocketmq/internal/protocol"
)

// QueueLag is how far a group is behind on one queue.
type QueueLag struct {
	Queue rocketmq.Queue
	// The broker holds the offsets from Start up to, but not including, End. Committed is the group's offset, or -1 if
	// it has committed none. For such a group, a 4.x broker says 0 while the queue's first message is recent.
	Start, Committed, End int64
	// OldestAt is when the oldest waiting message was stored. It is zero if no message waits, or if the account may not
	// read the queue. From 5.5.1 on, access control lets only a group itself read its retry topic.
	OldestAt time.Time

	gaps int64 // the waiting offsets that have no message
}

// Waiting returns the number of messages that the group has not yet committed. That includes those that its filter will
// skip. On a static topic, it does not count the gaps in the offsets.
func (l QueueLag) Waiting() int64 { return max(l.End-max(l.Start, l.Committed)-l.gaps, 0) }

// Lag returns how far a group is behind on each queue. It covers the topics that the group has offsets for or
// subscribes to, and its retry topic. The group may be stopped. The result is empty for a group that the brokers do not
// know, and for one that broadcasts.
//
// For a group that pops, it also covers POP's retry topics, which come last. Such a group's offset moves when a message
// is popped. So the lag does not count a message that a member has, or one that waits for its next attempt.
func (c *Client) Lag(ctx context.Context, group string) ([]QueueLag, error) {
	ctx = rememberOutages(ctx)
	g, membersErr := c.describe(ctx, group)
	lags, err := c.lagOf(ctx, group, g)
	return lags, cluster.JoinErrors(membersErr, err)
}

func (c *Client) lagOf(ctx context.Context, group string, g groupView) ([]QueueLag, error) {
	if g.brokers == nil || g.broadcasts() {
		return nil, nil
	}
	listed, topicsErr := c.listProgress(ctx, group, g)
	popRetries := listed.popRetryQueues(c.ns.Wrap(group))
	lags, err := gather(c.topicsOf(group, g, listed, popRetries), func(topic string) ([]QueueLag, error) {
		return c.topicLag(ctx, group, topic, listed)
	})
	firstQueues := slices.SortedFunc(maps.Keys(popRetries), func(a, b protocol.MessageQueue) int {
		return protocol.CompareQueues(rocketmq.Queue(a), rocketmq.Queue(b))
	})
	popLags, popErr := gather(firstQueues, func(q protocol.MessageQueue) ([]QueueLag, error) { return c.popRetryLag(ctx, group, q, listed) })
	return append(lags, popLags...), cluster.JoinErrors(topicsErr, err, popErr)
}

// topicLag takes what it can from the brokers' lists, and asks about single queues for the rest.
func (c *Client) topicLag(ctx context.Context, group, topic string, listed progressTable) ([]QueueLag, error) {
	route, err := c.route(ctx, topic)
	if errors.Is(err, rocketmq.ErrTopicNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	// The ends are read after the committed offsets, so that they are never behind those. The lists have no logical queue.
	extents, _ := c.listExtents(ctx, topic, route) // where this fails, the requests for single queues say why
	lags, err := gatherQueues(ctx, c, route.Read, func(q rocketmq.Queue) ([]QueueLag, error) {
		progress, hasProgress := listed[c.ns.WrapQueue(q)]
		extent, hasExtent := extents[c.ns.WrapQueue(q)]
		if !hasProgress || !hasExtent {
			return c.lagOn(ctx, group, q)
		}
		lag := QueueLag{Queue: q, Start: extent.MinOffset, Committed: progress.Committed, End: extent.MaxOffset}
		var err error
		if lag.Committed == 0 { // the list says 0 for a queue that has no offset, too
			lag.Committed, err = c.committed(ctx, group, q)
			lag.End = max(lag.End, lag.Committed)
		}
		if err != nil {
			return nil, fmt.Errorf("offsets of %v: %w", q, err)
		}
		lag.OldestAt, err = c.oldest(ctx, lag)
		return []QueueLag{lag}, err
	})
	return append(lags, unreadableLags(topic, route, listed, extents)...), err
}

// unreadableLags covers the brokers on which the topic may not be read. Their messages wait all the same.
func unreadableLags(topic string, route *cluster.Route, listed progressTable, extents extentTable) (lags []QueueLag) {
	readable := map[string]bool{} // by broker
	for _, q := range route.Read {
		readable[q.Broker] = true
	}
	for wireQueue, extent := range extents {
		if progress, isListed := listed[wireQueue]; isListed && !readable[wireQueue.Broker] {
			q := rocketmq.Queue{Topic: topic, Broker: wireQueue.Broker, ID: wireQueue.ID}
			lags = append(lags, QueueLag{Queue: q, Start: extent.MinOffset, Committed: progress.Committed, End: extent.MaxOffset})
		}
	}
	slices.SortFunc(lags, func(a, b QueueLag) int { return protocol.CompareQueues(a.Queue, b.Queue) })
	return lags
}

// lagOn returns no lag if it cannot read the offsets, and otherwise one.
func (c *Client) lagOn(ctx context.Context, group string, q rocketmq.Queue) ([]QueueLag, error) {
	lag, err := c.progress(ctx, group, q)
	if err != nil {
		return nil, err
	}
	lag.OldestAt, err = c.oldest(ctx, lag)
	return []QueueLag{lag}, err
}

func (c *Client) listProgress(ctx context.Context, group string, g groupView) (progressTable, error) {
	answers, err := gather(g.brokers, func(b *cluster.Broker) ([]protocol.ConsumeStats, error) {
		h := &protocol.GroupRequest{Group: c.ns.Wrap(group), Broker: b.Name}
		stats, err := decode[protocol.ConsumeStats](c.call(ctx, b, protocol.ReqConsumeStats, h, nil))
		return []protocol.ConsumeStats{stats}, err
	})
	listed := progressTable{}
	for _, stats := range answers {
		maps.Copy(listed, stats.Queues)
	}
	return listed, err
}

// topicsOf returns the topics that the group reads, apart from the retry topics of POP.
func (c *Client) topicsOf(group string, g groupView, listed progressTable, popRetries map[protocol.MessageQueue]bool) (topics []string) {
	for q := range listed {
		if !popRetries[protocol.MessageQueue{Topic: q.Topic, Broker: q.Broker}] {
			topics = append(topics, c.ns.Strip(q.Topic))
		}
	}
	for _, broker := range g.online {
		for topic := range broker.Subscriptions {
			topics = append(topics, c.ns.Strip(topic))
		}
	}
	if len(topics) > 0 { // a group that broadcasts has a retry topic too, and nothing else
		topics = append(topics, protocol.RetryTopic(group))
	}
	slices.Sort(topics)
	return slices.Compact(topics)
}

// progress reads the end last, so that it is never behind the committed offset.
func (c *Client) progress(ctx context.Context, group string, q rocketmq.Queue) (QueueLag, error) {
	committed, err := c.committed(ctx, group, q)
	lag := QueueLag{Queue: q, Committed: committed}
	var held []offsetRange
	if err == nil {
		held, err = c.heldRanges(ctx, q)
	}
	if err != nil {
		return lag, fmt.Errorf("offsets of %v: %w", q, err)
	}
	lag.Start = held[0].start
	lag.End = held[len(held)-1].end
	lag.gaps = gapsFrom(lag.Committed, held)
	return lag, nil
}

// committed returns -1 if the group has no offset on q.
func (c *Client) committed(ctx context.Context, group string, q rocketmq.Queue) (int64, error) {
	addr, err := c.cluster.Master(ctx, q)
	if err != nil {
		return -1, err
	}
	offset, found, err := c.cluster.CommittedAt(ctx, addr, group, q)
	if !found {
		return -1, err
	}
	return offset, nil
}

func (c *Client) extent(ctx context.Context, q rocketmq.Queue) (start, end int64, err error) {
	held, err := c.heldRanges(ctx, q)
	if err != nil {
		return 0, 0, err
	}
	return held[0].start, held[len(held)-1].end, nil
}

func (c *Client) oldest(ctx context.Context, lag QueueLag) (time.Time, error) {
	if lag.Waiting() == 0 {
		return time.Time{}, nil
	}
	msgs, _, err := c.cluster.Read(ctx, protocol.ToolsGroup, lag.Queue, max(lag.Start, lag.Committed), 1)
	if errors.Is(err, rocketmq.ErrDenied) && protocol.IsRetryTopic(lag.Queue.Topic) {
		return time.Time{}, nil // no right helps here
	}
	if err != nil {
		return time.Time{}, fmt.Errorf("oldest message of %v: %w", lag.Queue, err)
	}
	if len(msgs) == 0 {
		return time.Time{}, nil
	}
	return msgs[0].StoredAt, nil
}
