package mockbroker

import (
	"strings"

	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/mockbroker/internal/store"
	"github.com/rocketmq/rocketmq/remoting"
)

// topicsWithOffsets returns, for each group, the set of topics on which it has committed an offset.
func (s *shard) topicsWithOffsets() map[string]map[string]bool {
	topics := map[string]map[string]bool{}
	for k := range s.offsets {
		if topics[k.group] == nil {
			topics[k.group] = map[string]bool{}
		}
		topics[k.group][k.Topic] = true
	}
	return topics
}

// isUnsubscribed reports whether a group has members that subscribe to some topics, but not to this one.
func (b *broker) isUnsubscribed(group, topic string) bool {
	g := b.consumers[group]
	return g != nil && len(g.subscriptions) > 0 && g.subscriptions[topic] == nil
}

// progress leaves out the pull offset.
func (b *broker) progress(k groupQueue) protocol.QueueProgress {
	committed := max(b.committed(k), 0)
	_, end := b.store.Range(k.Queue)
	return protocol.QueueProgress{Committed: committed, End: end, LastTime: b.storeTime(k.Queue, committed-1, 0)}
}

// consumeStats gives one group's progress on the read queues of some topics.
func (b *broker) consumeStats(r *request, h *protocol.GroupRequest) *remoting.Command {
	stats := protocol.ConsumeStats{Queues: protocol.QueueMap[protocol.QueueProgress]{}}
	for topic := range b.topicsToReport(r, h) {
		for id := range b.topics[topic].ReadQueues {
			k := groupQueue{h.Group, store.Queue{Topic: topic, ID: id}}
			p := b.progress(k)
			if b.Version == V5 {
				p.Pulled = max(p.Committed, b.pulled[k])
			}
			stats.Queues[b.messageQueue(k.Queue)] = p
		}
		stats.Rate += b.rate(groupGets(topic, h.Group))
	}
	return successWith(stats)
}

// topicsToReport returns the set that a 5.x request lists. Without a list it returns the topic asked for, or else those
// with offsets, but none to which the members no longer subscribe.
func (b *broker) topicsToReport(r *request, h *protocol.GroupRequest) map[string]bool {
	topics := map[string]bool{}
	if list := r.Fields.Get("topicList"); list != "" && b.Version == V5 {
		for topic := range strings.SplitSeq(list, ";") {
			topics[topic] = true
		}
		return topics
	}
	candidates := map[string]bool{h.Topic: true}
	if h.Topic == "" {
		candidates = b.topicsWithOffsets()[h.Group]
	}
	for topic := range candidates {
		if !b.isUnsubscribed(h.Group, topic) {
			topics[topic] = true
		}
	}
	return topics
}

// brokerConsumeStats gives every group's progress on the write queues of the topics for which it has offsets.
func (b *broker) brokerConsumeStats(_ *request, h *protocol.BrokerConsumeStatsRequest) *remoting.Command {
	all := protocol.BrokerConsumeStats{Addr: b.advertised, Groups: []map[string][]protocol.ConsumeStats{}}
	var inflight int64
	topicsOf := b.topicsWithOffsets()
	for _, group := range sortedKeys(b.groups) {
		ofGroup := []protocol.ConsumeStats{}
		for _, name := range sortedKeys(topicsOf[group]) {
			topic, exists := b.topics[name]
			if !exists || (h.OnlyOrdered && !topic.Order) || b.isUnsubscribed(group, name) {
				continue
			}
			stats := protocol.ConsumeStats{Rate: b.rate(groupGets(name, group)), Queues: protocol.QueueMap[protocol.QueueProgress]{}}
			for id := range topic.WriteQueues {
				q := store.Queue{Topic: name, ID: id}
				p := b.progress(groupQueue{group, q})
				stats.Queues[b.messageQueue(q)] = p
				all.Lag += p.End - p.Committed
				inflight += p.Pulled - p.Committed // negative, as on 5.x, which fills in no pull offset here
			}
			ofGroup = append(ofGroup, stats)
		}
		all.Groups = append(all.Groups, map[string][]protocol.ConsumeStats{group: ofGroup})
	}
	if b.Version == V5 {
		all.Inflight = &inflight
	}
	return successWith(all)
}
