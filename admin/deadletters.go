package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/cluster"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/remoting"
)

const (
	pageSize = 32
	// packFrom is the size from which a body is packed again, since it may have fitted the broker's limit only so.
	packFrom = 4096
)

func isDeadLetterTopic(topic string) bool { return strings.HasPrefix(topic, protocol.DeadLetterPrefix) }

// DeadLetters yields a group's dead letters from the time since on. If since is zero, it yields all of them. Each has
// its original topic and id. They come broker by broker, oldest first. After an error, it goes on with the brokers that
// it can reach.
//
// It leaves out dead letters that arrive during the loop, so a loop that redrives them ends. It removes nothing. A dead
// letter is listed until the broker deletes it for its age, even after a redrive.
func (c *Client) DeadLetters(ctx context.Context, group string, since time.Time) iter.Seq2[*rocketmq.Received, error] {
	return func(yield func(*rocketmq.Received, error) bool) {
		ends, err := c.deadLetterEnds(ctx, group)
		if err != nil && !yield(nil, err) {
			return
		}
		from := rocketmq.Earliest()
		if !since.IsZero() {
			from = rocketmq.AtTime(since)
		}
		for _, end := range ends {
			if !c.scan(ctx, end.queue, from, end.offset, yield) {
				return
			}
		}
	}
}

func (c *Client) deadLetterEnds(ctx context.Context, group string) ([]queueOffset, error) {
	if err := c.ns.CheckGroup("group", group); err != nil {
		return nil, err
	}
	topic := protocol.DeadLetterTopic(group)
	route, err := c.route(ctx, topic)
	if errors.Is(err, rocketmq.ErrTopicNotFound) { // brokers create it for the first dead letter
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	ends, err := gather(route.Read, func(q rocketmq.Queue) ([]queueOffset, error) {
		end, err := c.cluster.MaxOffset(ctx, q)
		if err != nil {
			return nil, fmt.Errorf("end of %v: %w", q, err)
		}
		return []queueOffset{{q, end}}, nil
	})
	for _, b := range route.Brokers {
		isOnBroker := func(q rocketmq.Queue) bool { return c.cluster.BrokerFor(q).Name == b.Name }
		if !slices.ContainsFunc(route.Read, isOnBroker) {
			err = errors.Join(err, fmt.Errorf("%w: %s is not readable on %s; allow it with mqadmin updateTopicPerm", rocketmq.ErrDenied, topic, b.Name))
		}
	}
	return ends, err
}

// scan yields a queue's messages below end, and reports whether the caller wants more.
func (c *Client) scan(ctx context.Context, q rocketmq.Queue, from rocketmq.Position, end int64, yield func(*rocketmq.Received, error) bool) bool {
	offset, err := c.cluster.Resolve(ctx, protocol.ToolsGroup, q, from)
	for last := int64(-1); err == nil && last < offset && offset < end; {
		var page []protocol.Pulled
		last = offset
		page, offset, err = c.cluster.Read(ctx, protocol.ToolsGroup, q, offset, int(min(pageSize, end-offset)))
		for i := range page {
			if !yield(c.open(&page[i])) {
				return false
			}
		}
	}
	return err == nil || yield(nil, fmt.Errorf("read %v: %w", q, err))
}

// Redrive delivers one of a group's dead letters again, to that group only. The message keeps its id, and starts again
// at attempt 1. Your changes to its body, tag, keys or properties go with it. It also works for a group that pops.
// After an error that matches ErrOutcomeUnknown, the message may have been redriven.
//
// On 5.x, stop the group's orderly members first. While one of them holds a lock, the broker makes the message a second
// dead letter, and the error is ErrUnsupported.
func (c *Client) Redrive(ctx context.Context, group string, msg *rocketmq.Received) error {
	req, err := c.redriveRequest(group, msg)
	if err != nil {
		return err
	}
	if err := c.checkQueues(ctx, msg.Queue); err != nil {
		return err
	}
	resp, err := c.cluster.CallMaster(ctx, msg.Queue, req)
	var short error
	switch code, _ := cluster.Code(err); {
	case code >= protocol.FlushDiskTimeout && code <= protocol.FlushSlaveTimeout:
		short = fmt.Errorf("%w: %w", rocketmq.ErrNotDurable, err)
	case err != nil && cluster.MayHaveStored(err):
		return fmt.Errorf("%w: %w", rocketmq.ErrOutcomeUnknown, err)
	case err != nil:
		return err
	}
	if resp.Version < protocol.FirstV5Version {
		return short
	}
	return cmp.Or(c.checkRedriven(ctx, group, c.cluster.BrokerFor(msg.Queue), resp), short)
}

func (c *Client) redriveRequest(group string, msg *rocketmq.Received) (*remoting.Command, error) {
	if err := c.ns.CheckGroup("group", group); err != nil {
		return nil, err
	}
	if msg == nil || c.ns.Wrap(msg.Queue.Topic) != c.ns.Wrap(protocol.DeadLetterTopic(group)) {
		return nil, fmt.Errorf("%w: the message is not a dead letter of group %q", rocketmq.ErrInvalid, group)
	}
	if msg.ID == "" || strings.ContainsAny(msg.ID, "\x01\x02") || len(msg.Body) == 0 {
		return nil, fmt.Errorf("%w: a dead letter needs its ID and a Body", rocketmq.ErrInvalid)
	}
	topic := msg.Topic
	if isDeadLetterTopic(topic) { // as a consumer of that topic gets it
		topic = c.firstTopicOf(msg)
	}
	properties, err := protocol.AppendMessageProperties(nil, &msg.Message)
	if err = cmp.Or(err, c.ns.CheckTopic("the dead letter's first topic", topic)); err != nil {
		return nil, err
	}
	properties = protocol.AppendProperty(properties, protocol.PropID, msg.ID)
	properties = protocol.AppendProperty(properties, protocol.PropRetryTopic, c.ns.Wrap(topic))
	properties = protocol.AppendProperty(properties, protocol.PropOriginID, msg.System.Get(protocol.PropOriginID))

	codec := protocol.Plain
	if len(msg.Body) >= packFrom {
		codec = protocol.Zlib
	}
	body, err := c.cluster.Pack(codec, nil, msg.Body)
	limit := int32(1) // any limit above the count of zero; without one, the group's own applies, and may be zero
	return protocol.NewCommand(protocol.ReqSend, &protocol.SendRequest{
		Group: c.ns.Wrap(group), Topic: c.ns.Wrap(protocol.RetryTopic(group)), Broker: c.cluster.BrokerFor(msg.Queue).Name,
		TemplateTopic: protocol.TemplateTopic, TemplateQueues: 1, SysFlag: codec.SysFlag(), Flag: msg.Flag,
		BornTime: msg.BornAt.UnixMilli(), Properties: string(properties), MaxReconsumes: &limit,
	}, body), err
}

// checkRedriven looks at where a 5.x broker put the message, since its answer is the same either way.
func (c *Client) checkRedriven(ctx context.Context, group string, b *cluster.Broker, resp *remoting.Command) error {
	var stored *protocol.Pulled
	_, logOffset, err := protocol.ParseOffsetID(resp.Fields.Get("msgId"))
	for _, topic := range []string{protocol.RetryTopic(group), protocol.DeadLetterTopic(group)} {
		if stored == nil && err == nil {
			stored, err = c.view(ctx, b, topic, logOffset)
		}
	}
	if stored == nil {
		// Not wrapped: a refusal to show the message must not pass for a refusal to store it.
		return fmt.Errorf("%w: the broker took it, but would not show whether as a retry or as a dead letter: %s",
			rocketmq.ErrOutcomeUnknown, cmp.Or(err, errors.New("not found")).Error())
	}
	if isDeadLetterTopic(stored.Queue.Topic) {
		return fmt.Errorf("%w: group %q holds queue locks, so the broker made a dead letter of it again; stop the orderly members and redrive",
			rocketmq.ErrUnsupported, group)
	}
	return nil
}
