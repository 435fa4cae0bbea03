package mockbroker

import (
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/mockbroker/internal/store"
	"github.com/rocketmq/rocketmq/remoting"
)

// The most messages that a search by key returns, and by unique id.
const (
	maxKeyHits = 64
	maxIDHits  = 32
)

func (b *broker) queryMessage(r *request, h *protocol.QueryMessageRequest) *remoting.Command {
	limit := min(int(h.Max), maxKeyHits)
	if r.Fields.Get(fieldUniqueKeyQuery) == "true" {
		limit = maxIDHits
	}
	records, err := b.store.Find(h.Topic, h.Key, h.From, h.To, limit)
	if err != nil {
		return failure(err)
	}
	var index protocol.QueryMessageResponse
	index.IndexLogOffset, index.IndexTime = b.store.Newest()
	resp := protocol.NewCommand(protocol.Success, &index, records)
	if len(records) == 0 {
		resp.Code, resp.Remark = protocol.QueryNotFound, "can not find message, maybe time range not correct"
	}
	return resp
}

func (b *broker) viewMessage(_ *request, h *protocol.ViewMessageRequest) *remoting.Command {
	rec, err := b.store.At(h.LogOffset)
	if err != nil {
		return refuse(protocol.SystemError, "can not find message by the offset, %d", h.LogOffset)
	}
	if b.Version == V5 && h.Topic != "" && h.Topic != destination(&rec) {
		return refuse(protocol.NoPermission, protocol.RemarkOtherTopic)
	}
	return &remoting.Command{Body: rec.Append(nil)}
}

// destination is a record's topic or, while it is delayed or undecided, the one that it is bound for.
func destination(rec *protocol.Record) string {
	switch topic := string(rec.Topic); topic {
	case protocol.ScheduleTopic, protocol.TimerTopic, protocol.HalfTopic, protocol.ChecksRunOutTopic:
		return store.Property(rec, protocol.PropRealTopic)
	default:
		return topic
	}
}

func (b *broker) topicStats(_ *request, h *protocol.TopicRequest) *remoting.Command {
	topic, ok := b.topics[h.Topic]
	if !ok {
		return refuse(protocol.TopicNotExist, "topic[%s] not exist", h.Topic)
	}
	stats := protocol.TopicStats{Queues: protocol.QueueMap[protocol.QueueStats]{}}
	for id := range pick(b.Version, topic.WriteQueues, max(topic.ReadQueues, topic.WriteQueues)) {
		q := store.Queue{Topic: h.Topic, ID: id}
		first, end := b.store.Range(q)
		stats.Queues[b.messageQueue(q)] = protocol.QueueStats{MinOffset: first, MaxOffset: end, LastTime: b.storeTime(q, end-1, 0)}
	}
	if b.Version == V5 {
		rate := b.rate(topicPuts(h.Topic))
		stats.Rate = &rate
	}
	return successWith(stats)
}

func (b *broker) groupsOfTopic(_ *request, h *protocol.TopicRequest) *remoting.Command {
	groups := map[string]bool{}
	for k := range b.offsets {
		if k.Topic == h.Topic {
			groups[k.group] = true
		}
	}
	for name, g := range b.consumers {
		if g.subscriptions[h.Topic] != nil {
			groups[name] = true
		}
	}
	return successWith(map[string][]string{"groupList": sortedKeys(groups)})
}

func (b *broker) consumerConnections(_ *request, h *protocol.GroupRequest) *remoting.Command {
	g := b.consumers[h.Group]
	if g == nil {
		return refuse(protocol.ConsumerNotOnline, "the consumer group[%s] not online", h.Group)
	}
	list := protocol.Connections{
		Connections: g.connections(), From: g.last.From, Type: g.last.Type, Model: g.last.Model,
		Subscriptions: map[string]protocol.Subscription{},
	}
	for topic, sub := range g.subscriptions {
		list.Subscriptions[topic] = sub.Subscription
	}
	return successWith(list)
}

func (b *broker) producerConnections(r *request) *remoting.Command {
	name := r.Fields.Get("producerGroup")
	g := b.producers[name]
	if g == nil {
		return refuse(protocol.SystemError, "the producer group[%s] not exist", name)
	}
	return successWith(protocol.Connections{Connections: g.connections()})
}

func (b *broker) allProducers(*request) *remoting.Command {
	table := protocol.ProducerTable{Groups: map[string][]protocol.ProducerInfo{}}
	for name, g := range b.producers {
		for _, c := range g.clients {
			table.Groups[name] = append(table.Groups[name], protocol.ProducerInfo{
				ClientID: c.ClientID, Addr: "/" + c.Addr, Language: c.Language, Version: c.Version, LastHeartbeat: c.heard.UnixMilli(),
			})
		}
	}
	return successWith(table)
}
