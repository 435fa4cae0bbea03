package protocol

// TopicRequest is the header of ReqRoute, ReqTopicStats, ReqTopicConfig, ReqTopicGroups, ReqDeleteTopic and
// ReqDeleteTopicRoute.
type TopicRequest struct {
	Topic        string
	Cluster      string // ReqDeleteTopicRoute only
	StandardJSON bool   // ReqRoute only
}

func (h *TopicRequest) visit(v *visitor) {
	v.text("topic", &h.Topic, required)
	v.text("clusterName", &h.Cluster, optional)
	v.flag("acceptStandardJsonOnly", &h.StandardJSON, optional)
}

// CreateTopicRequest is the header of ReqCreateTopic.
type CreateTopicRequest struct {
	Topic, TemplateTopic          string
	ReadQueues, WriteQueues, Perm int32
	FilterType                    string // "SINGLE_TAG" or "MULTI_TAG"
	SysFlag                       int32
	Order                         bool
	Attributes                    string // 5.x: "+key=value" and "-key", comma-joined
}

func (h *CreateTopicRequest) visit(v *visitor) {
	v.text("topic", &h.Topic, required)
	v.text("defaultTopic", &h.TemplateTopic, required)
	number(v, "readQueueNums", &h.ReadQueues, required)
	number(v, "writeQueueNums", &h.WriteQueues, required)
	number(v, "perm", &h.Perm, required)
	v.text("topicFilterType", &h.FilterType, required)
	number(v, "topicSysFlag", &h.SysFlag, optional)
	v.flag("order", &h.Order, required)
	v.text("attributes", &h.Attributes, optional)
}

// GroupConfigRequest is the header of ReqGroupConfig.
type GroupConfigRequest struct{ Group string }

func (h *GroupConfigRequest) visit(v *visitor) { v.text("group", &h.Group, required) }

// DeleteGroupRequest is the header of ReqDeleteGroup. 4.9 reads RemoveOffsets, and 5.x CleanOffsets.
type DeleteGroupRequest struct {
	Group                       string
	RemoveOffsets, CleanOffsets bool
}

func (h *DeleteGroupRequest) visit(v *visitor) {
	v.text("groupName", &h.Group, required)
	v.flag("removeOffset", &h.RemoveOffsets, optional)
	v.flag("cleanOffset", &h.CleanOffsets, optional)
}

// QueryMessageRequest is the header of ReqQueryMessage.
type QueryMessageRequest struct {
	Topic, Key string
	Max        int32
	From, To   int64
}

func (h *QueryMessageRequest) visit(v *visitor) {
	v.text("topic", &h.Topic, required)
	v.text("key", &h.Key, required)
	number(v, "maxNum", &h.Max, required)
	number(v, "beginTimestamp", &h.From, required)
	number(v, "endTimestamp", &h.To, required)
}

// QueryMessageResponse answers ReqQueryMessage.
type QueryMessageResponse struct{ IndexTime, IndexLogOffset int64 }

func (h *QueryMessageResponse) visit(v *visitor) {
	number(v, "indexLastUpdateTimestamp", &h.IndexTime, required)
	number(v, "indexLastUpdatePhyoffset", &h.IndexLogOffset, required)
}

// RemarkOtherTopic is how 5.5.1 and later refuse a ReqViewMessage that names another topic than the message's.
// The code, NoPermission, is also that of a missing right.
const RemarkOtherTopic = "The topic does not match the message"

// ViewMessageRequest is the header of ReqViewMessage.
type ViewMessageRequest struct {
	Topic     string
	LogOffset int64
}

func (h *ViewMessageRequest) visit(v *visitor) {
	v.text("topic", &h.Topic, optional)
	number(v, "offset", &h.LogOffset, required)
}

// ResetOffsetRequest is the header of ReqResetOffset and ReqResetClientOffset.
type ResetOffsetRequest struct {
	Topic, Group string
	Time         int64 // -1 is the end
	Force        bool
	QueueID      *int32 // 5.x
	Offset       *int64 // 5.x
}

func (h *ResetOffsetRequest) visit(v *visitor) {
	v.text("topic", &h.Topic, required)
	v.text("group", &h.Group, required)
	number(v, "timestamp", &h.Time, required)
	v.flag("isForce", &h.Force, required)
	nullable(v, "queueId", &h.QueueID)
	nullable(v, "offset", &h.Offset)
}

// ConsumerStatusRequest is the header of ReqConsumerStatus and ReqClientStatus.
type ConsumerStatusRequest struct{ Topic, Group, ClientID string }

func (h *ConsumerStatusRequest) visit(v *visitor) {
	v.text("topic", &h.Topic, required)
	v.text("group", &h.Group, required)
	v.text("clientAddr", &h.ClientID, optional)
}

// RunningInfoRequest is the header of ReqRunningInfo.
type RunningInfoRequest struct {
	Group, ClientID string
	Stacks          bool
}

func (h *RunningInfoRequest) visit(v *visitor) {
	v.text("consumerGroup", &h.Group, required)
	v.text("clientId", &h.ClientID, required)
	v.flag("jstackEnable", &h.Stacks, optional)
}

// AdoptOffsetRequest is this library's own header for ReqRunningInfo, whose fields a broker passes on unchanged. It asks
// a member to move one queue to the offset that has just been stored for it.
//
// A broker passes it on for any account that may look at the group. So the member moves only if the broker does have
// that offset, which only an account that may consume can store.
type AdoptOffsetRequest struct {
	RunningInfoRequest
	Topic, Broker string
	QueueID       int32
	Offset        int64
}

// FieldAdoptOffset tells an AdoptOffsetRequest from a RunningInfoRequest.
const FieldAdoptOffset = "goAdoptOffset"

func (h *AdoptOffsetRequest) visit(v *visitor) {
	h.RunningInfoRequest.visit(v)
	v.text("goAdoptTopic", &h.Topic, required)
	v.text("goAdoptBroker", &h.Broker, required)
	number(v, "goAdoptQueueId", &h.QueueID, required)
	number(v, FieldAdoptOffset, &h.Offset, required)
}

// AdoptOffsetResult answers an AdoptOffsetRequest.
type AdoptOffsetResult struct {
	// Moved is false if the broker has another offset, as after a commit that came in between.
	Moved bool `json:"goMoved"`
}

// ConsumeDirectlyRequest is the header of ReqConsumeDirectly.
type ConsumeDirectlyRequest struct{ Group, ClientID, OffsetID, Broker, Topic string }

func (h *ConsumeDirectlyRequest) visit(v *visitor) {
	v.text("consumerGroup", &h.Group, required)
	v.text("clientId", &h.ClientID, optional)
	v.text("msgId", &h.OffsetID, optional)
	v.text("brokerName", &h.Broker, optional)
	v.text("topic", &h.Topic, optional)
}

// OrderTopicNamespace is the namespace of the KV config that holds each ordered topic's orderTopicConf.
const OrderTopicNamespace = "ORDER_TOPIC_CONFIG"

// KVConfigRequest is the header of ReqPutKVConfig, ReqGetKVConfig and ReqDeleteKVConfig.
type KVConfigRequest struct {
	Namespace, Key string
	Value          string // ReqPutKVConfig only
}

func (h *KVConfigRequest) visit(v *visitor) {
	v.text("namespace", &h.Namespace, required)
	v.text("key", &h.Key, required)
	v.text("value", &h.Value, optional)
}

// WritePermRequest is the header of ReqWipeWritePerm and ReqAddWritePerm.
type WritePermRequest struct{ Broker string }

func (h *WritePermRequest) visit(v *visitor) {
	v.text("brokerName", &h.Broker, required)
}

// Names of a broker's counters.
const (
	StatsTopicPuts = "TOPIC_PUT_NUMS" // its key is a topic
	StatsGroupGets = "GROUP_GET_NUMS" // its key is "topic@group"
)

// BrokerStatsRequest is the header of ReqBrokerStats.
type BrokerStatsRequest struct{ Name, Key string }

func (h *BrokerStatsRequest) visit(v *visitor) {
	v.text("statsName", &h.Name, required)
	v.text("statsKey", &h.Key, required)
}

// BrokerConsumeStatsRequest is the header of ReqBrokerConsumeStats.
type BrokerConsumeStatsRequest struct{ OnlyOrdered bool }

func (h *BrokerConsumeStatsRequest) visit(v *visitor) {
	v.flag("isOrder", &h.OnlyOrdered, required)
}
