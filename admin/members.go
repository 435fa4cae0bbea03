package admin

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/cluster"
	"github.com/rocketmq/rocketmq/internal/protocol"
)

// A Mode is how a member gets its messages.
type Mode string

// These modes stand for a push consumer, a pull consumer and a consumer that pops.
const (
	PushMode Mode = "push"
	PullMode Mode = "pull"
	PopMode  Mode = "pop"
)

// MemberInfo is what a member says of itself.
type MemberInfo struct {
	Member
	// Mode is how the member gets its messages.
	Mode Mode
	// Orderly says that the member is an orderly consumer.
	Orderly bool
	// Subscriptions are the member's own, sorted by topic, without the group's retry topic.
	Subscriptions []Subscription
	// Fault is the text of the error that the member's Health returns. Only members of this library tell it.
	Fault string
	// Err says why the member did not answer. Only Member is then filled in.
	Err error `json:"-"`
}

// A Subscription is a topic and its filter. Two can be compared with ==.
type Subscription struct {
	Topic  string
	Filter rocketmq.Filter
}

// A memberState is a member's answer to ReqRunningInfo, with wire names, or else the error.
type memberState struct {
	Member
	info protocol.RunningInfo
	err  error
}

// askMembers asks all members at once. A broker finds a member by its id, so of two with one id, the second has an error.
func (c *Client) askMembers(ctx context.Context, group string, g groupView) []memberState {
	members := g.members()
	states := make([]memberState, len(members))
	var calls sync.WaitGroup
	for i, m := range members {
		states[i].Member = m
		if i > 0 && members[i-1].ID == m.ID {
			states[i].err = fmt.Errorf("%w: two members have the id %s, so a broker can ask only one of them", rocketmq.ErrUnsupported, m.ID)
			continue
		}
		brokers := g.brokersOf(m.ID)
		calls.Go(func() { states[i].info, states[i].err = c.askMember(ctx, brokers[i%len(brokers)], group, m.ID) })
	}
	calls.Wait()
	return states
}

// askMember does not use call, because a member's silence is no outage of the broker.
func (c *Client) askMember(ctx context.Context, via *cluster.Broker, group, id string) (protocol.RunningInfo, error) {
	req := protocol.NewCommand(protocol.ReqRunningInfo, &protocol.RunningInfoRequest{Group: c.ns.Wrap(group), ClientID: id}, nil)
	info, err := decode[protocol.RunningInfo](c.cluster.Call(ctx, via.Master, req))
	if err != nil {
		return protocol.RunningInfo{}, fmt.Errorf("ask member %s through broker %s: %w", id, via.Name, err)
	}
	return info, nil
}

// brokersOf returns the brokers that list a member.
func (g groupView) brokersOf(id string) (brokers []*cluster.Broker) {
	for _, at := range g.online {
		if slices.ContainsFunc(at.Connections.Connections, func(c protocol.Connection) bool { return c.ClientID == id }) {
			brokers = append(brokers, at.broker)
		}
	}
	return brokers
}

func (m *memberState) mode() Mode {
	switch consumeType := m.info.Properties[protocol.InfoConsumeType]; {
	case consumeType == protocol.ConsumePop, len(m.info.PopQueues) > 0:
		return PopMode
	case consumeType == protocol.ConsumePull:
		return PullMode
	default:
		return PushMode
	}
}

func (m *memberState) subscribes(wireTopic string) bool {
	return slices.ContainsFunc(m.info.Subscriptions, func(s protocol.Subscription) bool { return s.Topic == wireTopic })
}

// pops is false for the group's retry topic, whose queues have owners in every mode.
func (m *memberState) pops(wireTopic string) bool {
	for q := range m.info.PopQueues { // a Java member has a mode for each topic
		if q.Topic == wireTopic {
			return true
		}
	}
	return m.info.Properties[protocol.InfoConsumeType] == protocol.ConsumePop && m.subscribes(wireTopic) && !protocol.IsRetryTopic(wireTopic)
}

func (m *memberState) describe(ns protocol.Namespace) MemberInfo {
	if m.err != nil {
		return MemberInfo{Member: m.Member, Err: m.err}
	}
	info := MemberInfo{
		Member:  m.Member,
		Mode:    m.mode(),
		Orderly: m.info.Properties[protocol.InfoOrderly] == "true",
		Fault:   m.info.Properties[protocol.InfoFault],
	}
	for _, s := range m.info.Subscriptions {
		if !protocol.IsRetryTopic(s.Topic) {
			info.Subscriptions = append(info.Subscriptions, Subscription{ns.Strip(s.Topic), filterOf(s)})
		}
	}
	slices.SortFunc(info.Subscriptions, func(a, b Subscription) int { return strings.Compare(a.Topic, b.Topic) })
	return info
}

func filterOf(s protocol.Subscription) rocketmq.Filter {
	switch {
	case s.Type == protocol.ExpressionSQL:
		return rocketmq.SQL(s.Expression)
	case s.Expression == "":
		return rocketmq.Filter{}
	default:
		return rocketmq.Tags(s.Expression)
	}
}
