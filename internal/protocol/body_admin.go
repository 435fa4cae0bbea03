package protocol

import "encoding/json"

// TopicConfig is a topic on one broker.
type TopicConfig struct {
	Attributes  map[string]string `json:"attributes,omitempty"`
	Order       bool              `json:"order"`
	Perm        int               `json:"perm"`
	ReadQueues  int               `json:"readQueueNums"`
	FilterType  string            `json:"topicFilterType"`
	Name        string            `json:"topicName"`
	SysFlag     int               `json:"topicSysFlag"`
	WriteQueues int               `json:"writeQueueNums"`
}

// IsCompacted reports whether the broker keeps only the newest message of each key.
func (t *TopicConfig) IsCompacted() bool { return t.Attributes["cleanup.policy"] == "COMPACTION" }

// TopicConfigTable answers ReqAllTopicConfig.
type TopicConfigTable struct {
	Topics map[string]TopicConfig `json:"topicConfigTable"`
}

// RawGroupConfig is a GroupConfig with all its fields, also those that only some releases have.
type RawGroupConfig map[string]json.RawMessage

// GroupConfigTable answers ReqAllGroupConfig.
type GroupConfigTable struct {
	Groups map[string]RawGroupConfig `json:"subscriptionGroupTable"`
}

// GroupConfig is a consumer group on one broker. Start from NewGroupConfig: the zero value forbids consuming.
type GroupConfig struct {
	BrokerID      int64  `json:"brokerId"`
	Broadcast     bool   `json:"consumeBroadcastEnable"`
	Consume       bool   `json:"consumeEnable"`
	FromMin       bool   `json:"consumeFromMinEnable"`
	Orderly       bool   `json:"consumeMessageOrderly,omitempty"`
	Name          string `json:"groupName"`
	NotifyMembers bool   `json:"notifyConsumerIdsChangedEnable"`
	MaxRetries    int    `json:"retryMaxTimes"`
	RetryQueues   int    `json:"retryQueueNums"`
	SlowBrokerID  int64  `json:"whichBrokerWhenConsumeSlowly"`
}

// NewGroupConfig returns a broker's defaults.
func NewGroupConfig(name string) GroupConfig {
	return GroupConfig{
		Name: name, Broadcast: true, Consume: true, FromMin: true, NotifyMembers: true,
		MaxRetries: 16, RetryQueues: 1, SlowBrokerID: 1,
	}
}

// TopicStats answers ReqTopicStats.
type TopicStats struct {
	Queues QueueMap[QueueStats] `json:"offsetTable"`
	Rate   *float64             `json:"topicPutTps,omitempty"` // 5.x
}

// QueueStats is the extent of a queue.
type QueueStats struct {
	LastTime  int64 `json:"lastUpdateTimestamp"`
	MaxOffset int64 `json:"maxOffset"`
	MinOffset int64 `json:"minOffset"`
}

// ConsumeStats answers ReqConsumeStats.
type ConsumeStats struct {
	Rate   float64                 `json:"consumeTps"`
	Queues QueueMap[QueueProgress] `json:"offsetTable"`
}

// BrokerConsumeStats answers ReqBrokerConsumeStats.
type BrokerConsumeStats struct {
	Addr string `json:"brokerAddr"`
	// Groups has a map for each group. Its one key is the group's name, and its value has an entry for each topic.
	Groups   []map[string][]ConsumeStats `json:"consumeStatsList"`
	Lag      int64                       `json:"totalDiff"`
	Inflight *int64                      `json:"totalInflightDiff,omitempty"` // 5.x
}

// QueueProgress is a group's progress on a queue.
type QueueProgress struct {
	End       int64 `json:"brokerOffset"`
	Committed int64 `json:"consumerOffset"`
	LastTime  int64 `json:"lastTimestamp"`
	Pulled    int64 `json:"pullOffset,omitempty"`
}

// Connections answers ReqConsumerConns and, with its first field only, ReqProducerConns.
type Connections struct {
	Connections   []Connection            `json:"connectionSet"`
	From          string                  `json:"consumeFromWhere,omitempty"`
	Type          string                  `json:"consumeType,omitempty"`
	Model         string                  `json:"messageModel,omitempty"`
	Subscriptions map[string]Subscription `json:"subscriptionTable,omitempty"`
}

// Connection is one client on a broker.
type Connection struct {
	Addr     string `json:"clientAddr"`
	ClientID string `json:"clientId"`
	Language string `json:"language"`
	Version  int    `json:"version"`
}

// ProducerTable answers ReqAllProducers.
type ProducerTable struct {
	Groups map[string][]ProducerInfo `json:"data"`
}

// ProducerInfo is one producer on a broker.
type ProducerInfo struct {
	ClientID      string `json:"clientId"`
	Language      string `json:"language"`
	LastHeartbeat int64  `json:"lastUpdateTimestamp"`
	Addr          string `json:"remoteIP"` // with a slash before it
	Version       int    `json:"version"`
}

// BrokerStats answers ReqBrokerStats with one counter's figures for the last day, hour and minute.
type BrokerStats struct {
	Day    StatsItem `json:"statsDay"`
	Hour   StatsItem `json:"statsHour"`
	Minute StatsItem `json:"statsMinute"`
}

// StatsItem is a counter's figures for one period.
type StatsItem struct {
	Average float64 `json:"avgpt"` // for each request
	Sum     int64   `json:"sum"`
	Rate    float64 `json:"tps"` // for each second
}

// ConsumerStatus answers ReqClientStatus with Queues, and ReqConsumerStatus with Clients.
type ConsumerStatus struct {
	Clients map[string]QueueMap[int64] `json:"consumerTable,omitempty"`
	Queues  QueueMap[int64]            `json:"messageQueueTable"`
}

// Table answers ReqRuntimeInfo.
type Table struct {
	Values map[string]string `json:"table"`
}

// GroupList answers ReqTopicGroups.
type GroupList struct {
	Groups []string `json:"groupList"`
}
