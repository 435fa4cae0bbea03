package admin

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/protocol"
)

// A MessageType is what a 5.x proxy lets producers send to a topic. Brokers themselves take any type in any topic.
type MessageType string

// These are the message types that CreateTopic can give to a topic.
const (
	Normal      MessageType = "NORMAL"
	FIFO        MessageType = "FIFO" // messages with a ShardingKey
	Delay       MessageType = "DELAY"
	Transaction MessageType = "TRANSACTION"
	Mixed       MessageType = "MIXED"
)

// TopicOptions describe a topic.
type TopicOptions struct {
	// Cluster names the cluster. The default is the only cluster that the name servers know. If they know several, you
	// must name one.
	Cluster string
	// QueuesPerBroker is the number of queues on each broker. The default is 8, or what the topic has already.
	QueuesPerBroker int
	// Type is the type of message that a proxy accepts for the topic. By default it is not changed. A 4.x broker
	// ignores it.
	Type MessageType
}

// Topics returns the sorted names of the topics in the client's namespace, without RocketMQ's own and without retry
// and dead-letter topics.
func (c *Client) Topics(ctx context.Context) ([]string, error) {
	list, err := decode[protocol.TopicList](c.cluster.CallNameServer(ctx, protocol.NewCommand(protocol.ReqTopicList, nil, nil)))
	if err != nil {
		return nil, err
	}
	brokers, err := c.cluster.AllBrokers(ctx)
	if err != nil {
		return nil, err
	}
	builtIn := map[string]bool{}
	for _, b := range brokers {
		builtIn[b.Name], builtIn[b.Cluster], builtIn[b.Cluster+protocol.ReplyTopicSuffix] = true, true, true
	}
	var topics []string
	for _, name := range list.Topics {
		system := builtIn[name] || protocol.IsSystemName(name) || strings.HasPrefix(name, "RMQ_SYS_")
		if !system && !protocol.IsRetryTopic(name) && !isDeadLetterTopic(name) && c.ns.Wrap(name) == name {
			topics = append(topics, c.ns.Strip(name))
		}
	}
	slices.Sort(topics)
	return topics, nil
}

// Queues returns the queues that consumers read, sorted by broker and id.
func (c *Client) Queues(ctx context.Context, topic string) ([]rocketmq.Queue, error) {
	route, err := c.route(ctx, topic)
	if err != nil {
		return nil, err
	}
	return route.Read, nil
}

// DeleteTopic removes a topic and its messages from its brokers, and then from the name servers.
func (c *Client) DeleteTopic(ctx context.Context, topic string) error {
	if protocol.IsSystemName(topic) {
		return fmt.Errorf("%w: topic %q is RocketMQ's own", rocketmq.ErrInvalid, topic)
	}
	route, err := c.route(ctx, topic)
	if err != nil {
		return err
	}
	h := &protocol.TopicRequest{Topic: c.ns.Wrap(topic)}
	if err := c.tell(ctx, route.Brokers, protocol.ReqDeleteTopic, h, nil); err != nil {
		return err // the route stays, so that another call can find what is left
	}
	return c.cluster.CallEveryNameServer(ctx, protocol.NewCommand(protocol.ReqDeleteTopicRoute, h, nil))
}
