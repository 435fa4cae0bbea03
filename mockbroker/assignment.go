package mockbroker

import (
	"fmt"
	"slices"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/rebalance"
	"github.com/rocketmq/rocketmq/remoting"
)

func modeKey(group, topic string) string { return fmt.Sprintf("%+q %+q", group, topic) }

// setRequestMode stores the advice that queryAssignment gives. Pulls and pops work in either mode.
func (b *broker) setRequestMode(_ *request, mode *protocol.RequestMode) *remoting.Command {
	if protocol.IsRetryTopic(mode.Topic) {
		return refuse(protocol.NoPermission, "retry topic is not allowed to set mode")
	}
	if _, exists := b.topics[mode.Topic]; !exists {
		return refuse(protocol.TopicNotExist, "topic[%s] not exist", mode.Topic)
	}
	if _, exists := b.findGroup(mode.Group); !exists {
		return refuse(protocol.GroupNotExist, "subscription group does not exist")
	}
	if mode.Mode != protocol.ModePop {
		mode.Mode = protocol.ModePull
	}
	return outcome(b.store.State.Set(modeTable, modeKey(mode.Group, mode.Topic), string(protocol.Marshal(mode))))
}

func (b *broker) queryAssignment(_ *request, query *protocol.AssignmentQuery) *remoting.Command {
	mode := protocol.RequestMode{Mode: protocol.ModePull}
	if stored := b.store.State.Get(modeTable, modeKey(query.Group, query.Topic)); stored != "" {
		var err error
		mode, err = protocol.Unmarshal[protocol.RequestMode]([]byte(stored))
		if err != nil {
			return failure(err)
		}
	}
	queues, isKnown := b.assign(query, mode)
	if !isKnown {
		return successWith(protocol.Assignments{})
	}
	slices.SortFunc(queues, protocol.CompareQueues)
	list := []protocol.Assignment{}
	for _, q := range slices.Compact(queues) {
		list = append(list, protocol.Assignment{Queue: protocol.MessageQueue(q), Mode: mode.Mode})
	}
	return successWith(protocol.Assignments{List: &list})
}

// assign returns a member's share of a topic's queues on all brokers, and whether this broker can tell.
func (b *broker) assign(query *protocol.AssignmentQuery, mode protocol.RequestMode) (share []rocketmq.Queue, isKnown bool) {
	queues := b.cluster.readableQueues(query.Topic)
	if len(queues) == 0 || query.Model == protocol.Broadcasting {
		return queues, len(queues) > 0
	}
	strategies := []rebalance.Strategy{rebalance.Average(), rebalance.Circle()}
	chosen := slices.IndexFunc(strategies, func(s rebalance.Strategy) bool { return s.Name == query.Strategy })
	g := b.consumers[query.Group]
	if g == nil || chosen < 0 {
		return nil, false
	}
	members := g.ids()
	slices.SortFunc(members, protocol.CompareJava)
	self := slices.Index(members, query.ClientID)

	others := 0
	switch isPop := mode.Mode == protocol.ModePop; {
	case isPop && (mode.SharedWith <= 0 || mode.SharedWith >= len(members)-1):
		for i := range queues {
			queues[i].ID = protocol.AllQueues
		}
		return queues, true
	case self < 0:
		return nil, true
	case isPop && len(members) > len(queues):
		return []rocketmq.Queue{queues[self%len(queues)]}, true
	case isPop:
		others = mode.SharedWith
	}
	for i := range 1 + others {
		in := rebalance.Input{Group: query.Group, Topic: query.Topic, Self: members[(self+i)%len(members)], Members: members, Queues: queues}
		part, err := strategies[chosen].Assign(in)
		if err != nil {
			return nil, false
		}
		share = append(share, part...)
	}
	return share, true
}

// readableQueues returns, in order, the queues that the first running name server's route gives a topic's consumers.
func (c *Cluster) readableQueues(topic string) (queues []rocketmq.Queue) {
	for _, n := range c.nameServers {
		n.mu.Lock()
		running := n.server.running
		for broker, data := range n.topics[topic] {
			if !running || data.Perm&protocol.PermRead == 0 {
				continue
			}
			for id := range data.ReadQueues {
				queues = append(queues, rocketmq.Queue{Topic: topic, Broker: broker, ID: id})
			}
		}
		n.mu.Unlock()
		if running {
			break
		}
	}
	slices.SortFunc(queues, protocol.CompareQueues)
	return queues
}
