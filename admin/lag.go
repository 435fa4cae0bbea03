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
	// The broker holds the offsets from Start up to, but not including, End. Committed is -1 if the group has stored
	// none; a 4.x broker says 0 instead while the queue's first message is recent.
	Start, Committed, End int64
	// OldestAt is when the first waiting message was stored, and zero if none waits.
	OldestAt time.Time

	gaps int64 // the waiting offsets that have no message
}

// Waiting is the number of messages that the group has yet to commit, those that its filter will skip included.
// It leaves out the gap in the offsets that each move of a static topic's queue makes.
func (l QueueLag) Waiting() int64 { return max(l.End-max(l.Start, l.Committed)-l.gaps, 0) }

// Lag covers every queue of the topics that a group has offsets for or subscribes to, and of its retry topic.
// The group need not be online. One that the brokers know nothing of has no queues, and nor has one that broadcasts.
//
// For a group that pops, it also covers POP's retry topics, which come last. Such a group's offset moves when a message is
// handed out. So a message does not count while a member has it, or while it waits for the time of its next attempt.
func (c *Client) Lag(ctx context.Context, group string) ([]QueueLag, error) {
	g, membersErr := c.describe(ctx, group)
	if g.brokers == nil || g.broadcasts() {
		return nil, membersErr
	}
	listed, topicsErr := c.listProgress(ctx, group, g)
	popRetries := listed.popRetryQueues(c.ns.Wrap(group))
	queues, routesErr := gather(c.topicsOf(group, g, listed, popRetries), func(topic string) ([]rocketmq.Queue, error) {
		queues, err := c.Queues(ctx, topic)
		if errors.Is(err, rocketmq.ErrTopicNotFound) {
			return nil, nil
		}
		return queues, err
	})
	lags, err := gather(queues, func(q rocketmq.Queue) ([]QueueLag, error) { return c.lagOn(ctx, group, q) })
	firstQueues := slices.SortedFunc(maps.Keys(popRetries), func(a, b protocol.MessageQueue) int {
		return protocol.CompareQueues(rocketmq.Queue(a), rocketmq.Queue(b))
	})
	popLags, popErr := gather(firstQueues, func(q protocol.MessageQueue) ([]QueueLag, error) { return c.popRetryLag(ctx, group, q, listed) })
	return append(lags, popLags...), errors.Join(membersErr, topicsErr, routesErr, err, popErr)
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
	lag, found := QueueLag{Queue: q}, false
	addr, err := c.cluster.Master(ctx, q)
	if err == nil {
		lag.Committed, found, err = c.cluster.CommittedAt(ctx, addr, group, q)
	}
	var held []offsetRange
	if err == nil {
		held, err = c.heldRanges(ctx, q)
	}
	if err != nil {
		return lag, fmt.Errorf("offsets of %v: %w", q, err)
	}
	if !found {
		lag.Committed = -1
	}
	lag.Start = held[0].start
	lag.End = held[len(held)-1].end
	lag.gaps = gapsFrom(lag.Committed, held)
	return lag, nil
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
	if err != nil {
		return time.Time{}, fmt.Errorf("oldest message of %v: %w", lag.Queue, err)
	}
	if len(msgs) == 0 {
		return time.Time{}, nil
	}
	return msgs[0].StoredAt, nil
}
