package protocol

import (
	"cmp"
	"slices"

	"github.com/rocketmq/rocketmq"
)

// MessageQueue is a queue in a JSON body. It converts to and from rocketmq.Queue.
type MessageQueue struct {
	Topic  string `json:"topic"`
	Broker string `json:"brokerName"`
	ID     int    `json:"queueId"`
}

// MarshalJSON orders the fields by name, as fastjson does.
func (q MessageQueue) MarshalJSON() ([]byte, error) {
	return jsonAPI.Marshal(struct {
		Broker string `json:"brokerName"`
		ID     int    `json:"queueId"`
		Topic  string `json:"topic"`
	}{q.Broker, q.ID, q.Topic})
}

// CompareQueues orders queues as Java does.
func CompareQueues(a, b rocketmq.Queue) int {
	return cmp.Or(CompareJava(a.Topic, b.Topic), CompareJava(a.Broker, b.Broker), cmp.Compare(a.ID, b.ID))
}

// TopicRoute answers ReqRoute.
type TopicRoute struct {
	Brokers       []BrokerData        `json:"brokerDatas"`
	FilterServers map[string][]string `json:"filterServerTable"`
	OrderConf     string              `json:"orderTopicConf,omitempty"`
	Queues        []QueueData         `json:"queueDatas"`
	// Mappings is empty unless the topic is static. Queues then counts its physical queues.
	Mappings map[string]MappingInfo `json:"topicQueueMappingByBroker,omitempty"`
}

// BrokerData is a master and its replicas.
type BrokerData struct {
	Addrs   BrokerAddrs `json:"brokerAddrs"`
	Name    string      `json:"brokerName"`
	Cluster string      `json:"cluster"`
	// EnableActingMaster says that a route lists a replica as id 0 while the master is away.
	EnableActingMaster bool `json:"enableActingMaster,omitempty"`
	// IsActing says that id 0 is such a replica. No answer has this field; the client finds it out.
	IsActing bool `json:"-"`
}

// MayBeActing reports whether the route's id 0 of b may be a replica that acts for its master.
func (r *TopicRoute) MayBeActing(b BrokerData) bool {
	isReadOnly := func(q QueueData) bool { return q.Broker == b.Name && q.Perm&PermWrite == 0 }
	return b.EnableActingMaster && b.Addrs[0] != "" && slices.ContainsFunc(r.Queues, isReadOnly)
}

// QueueData is one broker's part of a topic.
type QueueData struct {
	Broker      string `json:"brokerName"`
	Perm        int    `json:"perm"`
	ReadQueues  int    `json:"readQueueNums"`
	SysFlag     int    `json:"topicSysFlag"`
	WriteQueues int    `json:"writeQueueNums"`
}

// ClusterInfo answers ReqClusterInfo.
type ClusterInfo struct {
	Brokers  map[string]BrokerData `json:"brokerAddrTable"`
	Clusters map[string][]string   `json:"clusterAddrTable"`
}

// TopicList answers ReqTopicList and ReqTopicsByCluster.
type TopicList struct {
	Topics []string `json:"topicList"`
}
