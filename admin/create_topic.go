package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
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

	typeAttribute = "message.type"
	// These are the filter types of a topic.
	singleTag = "SINGLE_TAG"
	multiTag  = "MULTI_TAG"
)

// CreateTopic creates a topic on every master of a cluster. It returns when a name server has the topic's route.
//
// For a topic that exists, it changes only what opts name. It can add queues, which moves sharding keys. It refuses to
// remove queues, because nobody would read their messages. It does not change a static topic. Any change undoes mqadmin
// wipeWritePerm for that topic.
func (c *Client) CreateTopic(ctx context.Context, topic string, opts TopicOptions) error {
	if err := cmp.Or(c.ns.CheckTopic("topic", topic), opts.check()); err != nil {
		return err
	}
	brokers, err := c.brokersOf(ctx, opts.Cluster)
	if err != nil {
		return err
	}
	routed, isStatic, err := c.placement(ctx, topic)
	switch {
	case err != nil:
		return err
	case isStatic && (opts.QueuesPerBroker != 0 || opts.Type != ""):
		return fmt.Errorf("%w: topic %q is static; change it with mqadmin updateStaticTopic", rocketmq.ErrUnsupported, topic)
	case isStatic:
		return nil
	}
	changes, planErr := gather(brokers, func(b *cluster.Broker) ([]topicChange, error) {
		return c.planTopic(ctx, b, topic, routed[b.Name], opts)
	})
	if errors.Is(planErr, rocketmq.ErrInvalid) {
		return planErr
	}
	return errors.Join(planErr, each(changes, func(change topicChange) error { return c.place(ctx, topic, change) }))
}

// A topicChange is the request that gives one broker the wanted topic.
type topicChange struct {
	broker  *cluster.Broker
	request protocol.CreateTopicRequest
}

// planTopic returns the change that a broker needs, or none. routed is its part of the topic's route, and may be zero.
//
// A request replaces all of a topic's settings, so the others are read from the broker. A route lacks most of them, and
// its permission is masked while the broker is drained.
func (c *Client) planTopic(ctx context.Context, b *cluster.Broker, topic string, routed protocol.QueueData, opts TopicOptions) ([]topicChange, error) {
	n := opts.QueuesPerBroker
	isRouted := routed.Broker != ""
	routeHasQueues := isRouted && (n == 0 || routed.ReadQueues == n && routed.WriteQueues == n)
	if routeHasQueues && opts.Type == "" {
		return nil, nil
	}

	isV5, err := c.isV5(ctx, b)
	if err != nil {
		return nil, err
	}
	config, err := c.topicConfig(ctx, b, topic, isV5)
	// An account may have the right to create a topic, and none to read its settings.
	isNew := errors.Is(err, rocketmq.ErrTopicNotFound) || errors.Is(err, rocketmq.ErrDenied) && !isRouted
	switch {
	case isNew:
		config = protocol.TopicConfig{Perm: protocol.PermRead | protocol.PermWrite, FilterType: singleTag}
		n = cmp.Or(n, defaultQueues)
	case err != nil:
		return nil, fmt.Errorf("read the settings of topic %q: %w", topic, err)
	case n != 0 && n < config.ReadQueues:
		return nil, fmt.Errorf("%w: topic %q has %d queues on %s, and QueuesPerBroker %d would strand their messages",
			rocketmq.ErrInvalid, topic, config.ReadQueues, b.Name, n)
	case routeHasQueues && (!isV5 || config.Attributes[typeAttribute] == string(opts.Type)):
		return nil, nil
	}

	request := protocol.CreateTopicRequest{
		Topic: c.ns.Wrap(topic), TemplateTopic: protocol.TemplateTopic,
		ReadQueues: int32(cmp.Or(n, config.ReadQueues)), WriteQueues: int32(cmp.Or(n, config.WriteQueues)),
		Perm: int32(config.Perm), FilterType: config.FilterType, SysFlag: int32(config.SysFlag), Order: config.Order,
	}
	if opts.Type != "" {
		request.Attributes = "+" + typeAttribute + "=" + string(opts.Type) // a broker keeps the attributes that are not named
	}
	return []topicChange{{b, request}}, nil
}

// topicConfig returns a broker's own settings for a topic, or an error that matches rocketmq.ErrTopicNotFound.
func (c *Client) topicConfig(ctx context.Context, b *cluster.Broker, topic string, isV5 bool) (protocol.TopicConfig, error) {
	name := c.ns.Wrap(topic)
	if isV5 {
		return decode[protocol.TopicConfig](c.call(ctx, b, protocol.ReqTopicConfig, &protocol.TopicRequest{Topic: name}, nil))
	}
	table, err := decode[protocol.TopicConfigTable](c.call(ctx, b, protocol.ReqAllTopicConfig, nil, nil))
	config, found := table.Topics[name]
	if err == nil && !found {
		err = rocketmq.ErrTopicNotFound
	}
	return config, err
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
func (c *Client) placement(ctx context.Context, topic string) (parts map[string]protocol.QueueData, isStatic bool, err error) {
	req := protocol.NewCommand(protocol.ReqRoute, &protocol.TopicRequest{Topic: c.ns.Wrap(topic)}, nil)
	route, err := decode[protocol.TopicRoute](c.cluster.CallNameServer(ctx, req))
	if err != nil && !errors.Is(err, rocketmq.ErrTopicNotFound) {
		return nil, false, err
	}
	parts = map[string]protocol.QueueData{}
	for _, part := range route.Queues {
		parts[part.Broker] = part
	}
	return parts, len(route.Mappings) > 0, nil
}

// place makes a change, and waits until a name server routes its queues.
func (c *Client) place(ctx context.Context, topic string, change topicChange) error {
	b, want := change.broker, change.request
	if _, err := c.call(ctx, b, protocol.ReqCreateTopic, &want, nil); err != nil {
		return err
	}
	start := time.Now()
	told := start
	for looks := 1; time.Since(start) < routeWait; looks++ {
		if time.Since(told) > repeatAfter {
			if err := c.registerAgain(ctx, change); err != nil {
				return err
			}
			told = time.Now()
		}
		routed, _, err := c.placement(ctx, topic)
		if err != nil {
			return err
		}
		got, isRouted := routed[b.Name]
		if isRouted && got.ReadQueues >= int(want.ReadQueues) && got.WriteQueues >= int(want.WriteQueues) {
			return nil
		}
		if err := backoff.Sleep(ctx, backoff.Delay(looks, 10*time.Millisecond, time.Second)); err != nil {
			return fmt.Errorf("broker %s has topic %q, but no name server routes it yet: %w", b.Name, topic, err)
		}
	}
	return fmt.Errorf("rocketmq: broker %s has topic %q, but no name server routes it after %v", b.Name, topic, routeWait)
}

// registerAgain has a broker register a topic once more. A 5.x broker registers nothing for a request that changes
// nothing. The filter type is free to change and change back, since no filter depends on it.
func (c *Client) registerAgain(ctx context.Context, change topicChange) error {
	toggled := change.request
	toggled.FilterType = multiTag
	if change.request.FilterType == multiTag {
		toggled.FilterType = singleTag
	}
	_, toggleErr := c.call(ctx, change.broker, protocol.ReqCreateTopic, &toggled, nil)
	// The first request may have taken effect even if it failed, or if ctx has ended since.
	_, restoreErr := c.call(context.WithoutCancel(ctx), change.broker, protocol.ReqCreateTopic, &change.request, nil)
	return cmp.Or(toggleErr, restoreErr)
}
