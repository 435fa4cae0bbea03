package mockbroker

import (
	"maps"
	"net/netip"
	"slices"
	"sync"

	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/remoting"
)

// A nameServer knows only what brokers have registered with it. They register by a call, not over the wire.
type nameServer struct {
	server  *Server
	cluster *Cluster

	mu      sync.Mutex                               // taken after a shard's, never before
	brokers map[string]protocol.BrokerAddrs          // by name
	topics  map[string]map[string]protocol.QueueData // by topic, then broker name
}

var nameServerHandlers = map[int32]handler[*nameServer]{
	protocol.ReqRoute:            withHeader((*nameServer).route),
	protocol.ReqClusterInfo:      (*nameServer).clusterInfo,
	protocol.ReqTopicList:        (*nameServer).topicList,
	protocol.ReqTopicsByCluster:  (*nameServer).topicsByCluster,
	protocol.ReqDeleteTopicRoute: withHeader((*nameServer).deleteTopic),
}

func newNameServer(c *Cluster, bind string) *nameServer {
	n := &nameServer{cluster: c}
	n.server = &Server{cluster: c, name: "name server", role: n, bind: bind, mu: &n.mu}
	n.stopped()
	return n
}

// starting spares a new name server the wait for the brokers' next registration.
func (n *nameServer) starting(netip.AddrPort) {
	for _, s := range n.cluster.shards {
		s.mu.Lock()
		for _, b := range s.brokers {
			n.register(b, slices.Collect(maps.Values(s.topics)))
		}
		s.mu.Unlock()
	}
}

func (n *nameServer) started()                    {}
func (n *nameServer) disconnected(*remoting.Conn) {}

func (n *nameServer) stopped() {
	n.brokers, n.topics = map[string]protocol.BrokerAddrs{}, map[string]map[string]protocol.QueueData{}
}

// register records a running broker and some of its topics. The broker's lock is held.
func (n *nameServer) register(b *broker, topics []protocol.TopicConfig) {
	if !b.server.running {
		return
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.brokers[b.name] == nil {
		n.brokers[b.name] = protocol.BrokerAddrs{}
	}
	n.brokers[b.name][b.id] = b.advertised
	if b.isReplica() {
		return
	}
	for _, t := range topics {
		if n.topics[t.Name] == nil {
			n.topics[t.Name] = map[string]protocol.QueueData{}
		}
		n.topics[t.Name][b.name] = protocol.QueueData{
			Broker: b.name, Perm: t.Perm, ReadQueues: t.ReadQueues, WriteQueues: t.WriteQueues, SysFlag: t.SysFlag,
		}
	}
}

// unregister forgets a broker. Its queues stay while another of its name is left.
func (n *nameServer) unregister(b *broker) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if delete(n.brokers[b.name], b.id); len(n.brokers[b.name]) > 0 {
		return
	}
	delete(n.brokers, b.name)
	for topic, queues := range n.topics {
		if delete(queues, b.name); len(queues) == 0 {
			delete(n.topics, topic)
		}
	}
}

func (n *nameServer) serve(r *request) *remoting.Command {
	if serve := nameServerHandlers[r.Code]; serve != nil {
		return serve(n, r)
	}
	return pick(n.cluster.opts.Version, nil, notSupported(r))
}

func (n *nameServer) brokerData(name string) protocol.BrokerData {
	return protocol.BrokerData{Name: name, Cluster: clusterName, Addrs: n.brokers[name]}
}

func (n *nameServer) route(r *request, h *protocol.TopicRequest) *remoting.Command {
	if n.topics[h.Topic] == nil {
		return refuse(protocol.TopicNotExist, "No topic route info in name server for the topic: %s%s", h.Topic, n.cluster.opts.Version.faq())
	}
	route := protocol.TopicRoute{FilterServers: map[string][]string{}}
	for name, queues := range n.topics[h.Topic] { // in no fixed order, which a client must not rely on
		route.Queues, route.Brokers = append(route.Queues, queues), append(route.Brokers, n.brokerData(name))
	}
	const firstStandardJSON = 401
	if h.StandardJSON || r.Version >= firstStandardJSON {
		return &remoting.Command{Body: protocol.MarshalStandard(route)}
	}
	return successWith(route)
}

func (n *nameServer) clusterInfo(*request) *remoting.Command {
	info := protocol.ClusterInfo{Brokers: map[string]protocol.BrokerData{}, Clusters: map[string][]string{}}
	for _, name := range sortedKeys(n.brokers) {
		info.Brokers[name] = n.brokerData(name)
		info.Clusters[clusterName] = append(info.Clusters[clusterName], name)
	}
	return successWith(info)
}

func (n *nameServer) topicList(*request) *remoting.Command {
	return successWith(protocol.TopicList{Topics: sortedKeys(n.topics)})
}

func (n *nameServer) topicsByCluster(r *request) *remoting.Command {
	if r.Fields.Get("cluster") != clusterName {
		return successWith(protocol.TopicList{Topics: []string{}})
	}
	return n.topicList(r)
}

func (n *nameServer) deleteTopic(_ *request, h *protocol.TopicRequest) *remoting.Command {
	if h.Cluster == "" || h.Cluster == clusterName {
		delete(n.topics, h.Topic)
	}
	return success()
}

// sortedKeys never returns nil, which JSON would write as null.
func sortedKeys[V any](m map[string]V) []string {
	keys := slices.AppendSeq(make([]string, 0, len(m)), maps.Keys(m))
	slices.Sort(keys)
	return keys
}
