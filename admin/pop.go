package admin

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/protocol"
)

// A group that pops has a retry topic for each topic that it reads. A broker makes it when it is first needed, and the
// name servers hear of it only later.

// firstTopicOf returns the wire name of the topic that a dead letter was first sent to, or "".
//
// When a broker makes a dead letter of a message that POP has retried, it names POP's retry topic instead.
func (c *Client) firstTopicOf(letter *rocketmq.Received) string {
	topic := letter.System.Get(protocol.PropRetryTopic)
	if letter.System.Get(protocol.PropFirstPopTime) == "" {
		return topic
	}
	group := strings.TrimPrefix(c.ns.Wrap(letter.Queue.Topic), protocol.DeadLetterPrefix)
	topic, _ = protocol.CutPopRetryTopic(topic, group)
	return topic
}

// A progressTable is what the brokers list of a group's progress. The queues have wire names.
type progressTable map[protocol.MessageQueue]protocol.QueueProgress

// popRetryQueues returns the first queue of each retry topic that POP may have made for the listed topics.
func (t progressTable) popRetryQueues(wireGroup string) map[protocol.MessageQueue]bool {
	queues := map[protocol.MessageQueue]bool{}
	for q := range t {
		if protocol.IsRetryTopic(q.Topic) {
			continue
		}
		for _, m := range []protocol.Marker{protocol.MarkerRetryV1, protocol.MarkerRetryV2} {
			queues[protocol.MessageQueue{Topic: m.Topic(wireGroup, q.Topic), Broker: q.Broker}] = true
		}
	}
	return queues
}

// popRetryLag returns the lag on each queue of the retry topic whose queue 0 is first. It has none unless the group has an
// offset there. The brokers' own list cannot tell that, because it leaves out a retry topic while no member pops.
func (c *Client) popRetryLag(ctx context.Context, group string, first protocol.MessageQueue, listed progressTable) (lags []QueueLag, _ error) {
	addr := c.cluster.BrokerFor(c.ns.StripQueue(first)).Master
	if addr == "" { // with no master, the lag of the topic itself has failed
		return nil, nil
	}
	// This must wait for the version. A 4.x broker has an offset of 0 for any queue, so the loop below would never end.
	isV5, err := c.cluster.IsV5(ctx, addr)
	if err != nil {
		return nil, fmt.Errorf("broker %s: %w", first.Broker, err)
	}
	if !isV5 {
		return nil, nil
	}
	for next := first; ; next.ID++ {
		q := c.ns.StripQueue(next)
		_, found, err := c.cluster.CommittedAt(ctx, addr, group, q)
		if progress, isListed := listed[next]; isListed && errors.Is(err, rocketmq.ErrDenied) {
			// Access control takes the retry topic for a group of that name.
			lags = append(lags, QueueLag{Queue: q, Committed: progress.Committed, End: progress.End})
			continue
		}
		if errors.Is(err, rocketmq.ErrDenied) || errors.Is(err, rocketmq.ErrTopicNotFound) || err == nil && !found {
			return lags, nil
		}
		lag, err := c.lagOn(ctx, group, q)
		lags = append(lags, lag...)
		if err != nil {
			return lags, err
		}
	}
}
