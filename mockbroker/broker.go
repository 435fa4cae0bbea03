package mockbroker

import (
	"net/netip"

	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/mockbroker/internal/store"
	"github.com/rocketmq/rocketmq/remoting"
)

// A broker is a master or replica. What it holds itself is lost when it stops, but for its settings.
type broker struct {
	*shard
	server     *Server
	id         int64 // masterID or replicaID; a failover changes it
	advertised string
	permission int // the setting brokerPermission
	switches   switches

	stats stats

	consumers           map[string]*consumerGroup
	producers           map[string]*producerGroup
	fingerprints        map[string]int32 // of each group's last heartbeat
	locks               map[groupQueue]queueLock
	held                map[store.Queue]map[*pull]bool
	heldBytes           map[*remoting.Conn]int
	pops, notifications *heldPops
	resets              map[groupQueue]int64 // 5.x: offsets that the next pull will be told of
	pulled              map[groupQueue]int64
	ownOffsets          map[groupQueue]int64 // committed to a replica, and never seen by its master

	// poppedOnReplica is how far pops have read while this broker was a replica. No failover keeps it.
	poppedOnReplica map[groupQueue]int64
}

const (
	reqAllOffsets = 43
)

var brokerHandlers = map[int32]handler[*broker]{
	protocol.ReqSendV1:         (*broker).send,
	protocol.ReqSend:           (*broker).send,
	protocol.ReqSendBatch:      (*broker).send,
	protocol.ReqSendReplyV1:    (*broker).send,
	protocol.ReqSendReply:      (*broker).send,
	protocol.ReqSendBack:       withHeader((*broker).sendBack),
	protocol.ReqEndTransaction: withHeader((*broker).endTransaction),

	protocol.ReqPull:              withHeader((*broker).pull),
	protocol.ReqQueryOffset:       withHeader((*broker).queryOffset),
	protocol.ReqUpdateOffset:      withHeader((*broker).updateOffset),
	reqAllOffsets:                 (*broker).allOffsets,
	protocol.ReqSearchOffset:      withHeader((*broker).searchOffset),
	protocol.ReqMinOffset:         withHeader((*broker).minOffset),
	protocol.ReqMaxOffset:         withHeader((*broker).maxOffset),
	protocol.ReqEarliestStoreTime: withHeader((*broker).earliestStoreTime),

	protocol.ReqHeartbeat:         withBody((*broker).heartbeat),
	protocol.ReqUnregister:        withHeader((*broker).unregister),
	protocol.ReqConsumerList:      withHeader((*broker).consumerList),
	protocol.ReqCheckClientConfig: withBody((*broker).checkClientConfig),
	protocol.ReqLock:              withBody((*broker).lock),
	protocol.ReqUnlock:            withBody((*broker).unlock),

	protocol.ReqCreateTopic:    onMaster(withHeader((*broker).createTopic)),
	protocol.ReqDeleteTopic:    withHeader((*broker).deleteTopic),
	protocol.ReqCreateGroup:    onMaster((*broker).createGroup),
	protocol.ReqDeleteGroup:    onMaster(withHeader((*broker).deleteGroup)),
	protocol.ReqAllTopicConfig: (*broker).allTopics,
	protocol.ReqAllGroupConfig: (*broker).allGroups,
	protocol.ReqTopicStats:     withHeader((*broker).topicStats),
	protocol.ReqConsumeStats:   withHeader((*broker).consumeStats),
	protocol.ReqConsumerConns:  withHeader((*broker).consumerConnections),
	protocol.ReqProducerConns:  (*broker).producerConnections,
	protocol.ReqTopicGroups:    withHeader((*broker).groupsOfTopic),
	protocol.ReqQueryMessage:   withHeader((*broker).queryMessage),
	protocol.ReqViewMessage:    withHeader((*broker).viewMessage),

	protocol.ReqBrokerConfig:       (*broker).getSettings,
	protocol.ReqUpdateBrokerConfig: (*broker).updateSettings,
	protocol.ReqRuntimeInfo:        (*broker).runtimeInfo,
	protocol.ReqBrokerStats:        withHeader((*broker).viewStats),
	protocol.ReqBrokerConsumeStats: withHeader((*broker).brokerConsumeStats),
	protocol.ReqAllProducers:       (*broker).allProducers,

	protocol.ReqResetOffset:     withHeader((*broker).resetOffset),
	protocol.ReqConsumerStatus:  withHeader((*broker).consumerStatus),
	protocol.ReqRunningInfo:     withHeader((*broker).runningInfo),
	protocol.ReqConsumeDirectly: withHeader((*broker).consumeDirectly),
}

var v5BrokerHandlers = map[int32]handler[*broker]{
	protocol.ReqLitePull:    withHeader((*broker).pull),
	protocol.ReqTopicConfig: withHeader((*broker).topicConfig),
	protocol.ReqGroupConfig: (*broker).groupConfig,
	protocol.ReqForbidTopic: (*broker).forbidTopic,
	protocol.ReqRecall:      withHeader((*broker).recall),

	protocol.ReqNotification:    withHeader((*broker).notification),
	protocol.ReqPop:             withHeader((*broker).pop),
	protocol.ReqAck:             withHeader((*broker).ack),
	protocol.ReqBatchAck:        (*broker).batchAck,
	protocol.ReqChangeInvisible: withHeader((*broker).changeInvisible),
	protocol.ReqQueryAssignment: withBody((*broker).queryAssignment),
	protocol.ReqSetRequestMode:  withBody((*broker).setRequestMode),
}

func notOnReplica() *remoting.Command {
	return refuse(protocol.SystemError, "Can't modify topic or subscription group from slave broker, please execute it from master broker.")
}

func onMaster(serve handler[*broker]) handler[*broker] {
	return func(b *broker, r *request) *remoting.Command {
		if b.isReplica() {
			return notOnReplica()
		}
		return serve(b, r)
	}
}

func (s *shard) addBroker(bind string) {
	b := &broker{shard: s, id: int64(len(s.brokers)), permission: readWrite, switches: newBrokerSwitches(s.Version)}
	b.server = &Server{cluster: s.cluster, name: s.name, role: b, bind: bind, mu: &s.mu}
	b.pops = newHeldPops(b)
	b.notifications = newHeldNotifications(b)
	b.forget()
	s.brokers = append(s.brokers, b)
}

func (b *broker) isReplica() bool { return b.id != masterID }

func (b *broker) starting(addr netip.AddrPort) {
	switch {
	case b.advertised != "":
	case b.Advertise != nil:
		b.advertised = b.Advertise(addr.String())
	default:
		b.advertised = javaAddr(addr)
	}
}

func (b *broker) started() {
	b.stats = newStats(b.now())
	b.registerAll()
	b.server.spawn(b.expireClients)
	b.scheduleCopies()
	if !b.isReplica() {
		b.startChores()
	}
}

func (b *broker) stopped() {
	for _, n := range b.cluster.nameServers {
		n.unregister(b)
	}
	b.scheduleCopies()
	b.dropPulls(func(*pull) bool { return true })
	b.pops.dropAll()
	b.notifications.dropAll()
	b.forget()
}

func (b *broker) forget() {
	b.consumers, b.producers, b.fingerprints = map[string]*consumerGroup{}, map[string]*producerGroup{}, map[string]int32{}
	b.locks = map[groupQueue]queueLock{}
	b.held, b.heldBytes = map[store.Queue]map[*pull]bool{}, map[*remoting.Conn]int{}
	b.resets, b.pulled, b.ownOffsets = map[groupQueue]int64{}, map[groupQueue]int64{}, map[groupQueue]int64{}
	b.poppedOnReplica = map[groupQueue]int64{}
}

func (b *broker) disconnected(conn *remoting.Conn) {
	b.dropPulls(func(p *pull) bool { return p.req.conn == conn })
	b.pops.drop(conn)
	b.notifications.drop(conn)
	for group := range b.consumers {
		b.removeConsumer(group, conn)
	}
	for group := range b.producers {
		b.removeProducer(group, conn)
	}
}

func (b *broker) serve(r *request) *remoting.Command {
	if refusal := b.authorize(r); refusal != nil {
		return refusal
	}
	serve := brokerHandlers[r.Code]
	if serve == nil && b.Version == V5 {
		serve = v5BrokerHandlers[r.Code]
	}
	if serve == nil {
		return notSupported(r)
	}
	return serve(b, r)
}
