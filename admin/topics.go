package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/backoff"
	"github.com/rocketmq/rocketmq/internal/cluster"
	"github.com/rocketmq/rocketmq/internal/protocol"
)

const (
	defaultQueues = 8
	maxQueues     = 1 << 16
	// routeWait outlasts the 30 s after which a broker registers all its topics again.
	routeWait = 40 * time.Second
	// repeatAfter is how soon a broker is told again: a name server can drop one of two concurrent registrations.
	repeatAfter = 2 * time.Second
)

// A MessageType is what a 5.x proxy lets producers send to a topic. Brokers themselves take any type in any topic.
type MessageType string

// The types.
const (
	Normal      MessageType = "NORMAL"
	FIFO        MessageType = "FIFO" // messages with a ShardingKey
	Delay       MessageType = "DELAY"
	Transaction MessageType = "TRANSACTION"
	Mixed       MessageType = "MIXED"
)

// TopicOptions describe a topic.
type TopicOptions struct {
	// Cluster may be empty if the name servers know only one.
	Cluster string
	// QueuesPerBroker is 8 by default; on a broker that has the topic already, what it has.
	QueuesPerBroker int
	// Type is left as it is if empty. A 4.x broker ignores it.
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

// CreateTopic puts a topic on every master of a cluster, and returns once a name server routes it. It may be repeated,
// and can add queues, which moves sharding keys. It refuses to remove any, since their messages would go unread.
func (c *Client) CreateTopic(ctx context.Context, topic string, opts TopicOptions) error {
	if err := cmp.Or(c.ns.CheckTopic("topic", topic), opts.check()); err != nil {
		return err
	}
	brokers, err := c.brokersOf(ctx, opts.Cluster)
	if err != nil {
		return err
	}
	present, err := c.placement(ctx, topic)
	if err != nil {
		return err
	}
	for _, b := range brokers {
		if has := present[b.Name].ReadQueues; opts.QueuesPerBroker != 0 && opts.QueuesPerBroker < has {
			return fmt.Errorf("%w: topic %q has %d queues on %s, and QueuesPerBroker %d would strand their messages",
				rocketmq.ErrInvalid, topic, has, b.Name, opts.QueuesPerBroker)
		}
	}
	return each(brokers, func(b *cluster.Broker) error {
		want, exists := present[b.Name]
		if !exists {
			want = protocol.QueueData{Broker: b.Name, Perm: protocol.PermRead | protocol.PermWrite, ReadQueues: defaultQueues, WriteQueues: defaultQueues}
		}
		if n := opts.QueuesPerBroker; n != 0 {
			want.ReadQueues, want.WriteQueues = n, n
		}
		if want == present[b.Name] && opts.Type == "" {
			return nil
		}
		return c.place(ctx, b, topic, want, opts.Type)
	})
}

func (o TopicOptions) check() error {
	if o.QueuesPerBroker < 0 || o.QueuesPerBroker > maxQueues {
		return fmt.Errorf("%w: TopicOptions.QueuesPerBroker %d is not between 0 and %d", rocketmq.ErrInvalid, o.QueuesPerBroker, maxQueues)
	}
	if types := []MessageType{Normal, FIFO, Delay, Transaction, Mixed}; o.Type != "" && !slices.Contains(types, o.Type) {
		return fmt.Errorf("%w: TopicOptions.Type %q is not one of %q", rocketmq.ErrInvalid, o.Type, types)
	}
	return nil
}

// placement returns each broker's part of a topic, which need not exist.
func (c *Client) placement(ctx context.Context, topic string) (map[string]protocol.QueueData, error) {
	req := protocol.NewCommand(protocol.ReqRoute, &protocol.TopicRequest{Topic: c.ns.Wrap(topic)}, nil)
	route, err := decode[protocol.TopicRoute](c.cluster.CallNameServer(ctx, req))
	if err != nil && !errors.Is(err, rocketmq.ErrTopicNotFound) {
		return nil, err
	}
	parts := map[string]protocol.QueueData{}
	for _, part := range route.Queues {
		parts[part.Broker] = part
	}
	return parts, nil
}

func (c *Client) place(ctx context.Context, b *cluster.Broker, topic string, want protocol.QueueData, kind MessageType) error {
	h := protocol.CreateTopicRequest{
		Topic: c.ns.Wrap(topic), TemplateTopic: protocol.TemplateTopic, FilterType: "SINGLE_TAG",
		ReadQueues: int32(want.ReadQueues), WriteQueues: int32(want.WriteQueues), Perm: int32(want.Perm), SysFlag: int32(want.SysFlag),
	}
	if kind != "" {
		h.Attributes = "+message.type=" + string(kind)
	}
	var told time.Time
	for start, looks := time.Now(), 1; time.Since(start) < routeWait; looks++ {
		if time.Since(told) > repeatAfter {
			requests := []protocol.CreateTopicRequest{h}
			if !told.IsZero() {
				// A 5.x broker registers nothing for a request that changes nothing. The filter type is free to change
				// and change back, since no filter depends on it.
				requests = append(requests, h)
				requests[0].FilterType = "MULTI_TAG"
			}
			for _, request := range requests {
				if _, err := c.call(ctx, b, protocol.ReqCreateTopic, &request, nil); err != nil {
					return err
				}
			}
			told = time.Now()
		}
		present, err := c.placement(ctx, topic)
		if got := present[b.Name]; err != nil || got.ReadQueues >= want.ReadQueues && got.Broker != "" && got.WriteQueues >= want.WriteQueues {
			return err
		}
		if err := backoff.Sleep(ctx, backoff.Delay(looks, 10*time.Millisecond, time.Second)); err != nil {
			return fmt.Errorf("broker %s has topic %q, but no name server routes it yet: %w", b.Name, topic, err)
		}
	}
	return fmt.Errorf("rocketmq: broker %s has topic %q, but no name server routes it after %v", b.Name, topic, routeWait)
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
