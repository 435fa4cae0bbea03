package protocol

import "github.com/rocketmq/rocketmq/remoting"

// QueueRequest names a queue. It is the whole header of ReqMinOffset, ReqMaxOffset and ReqEarliestStoreTime.
type QueueRequest struct {
	Topic   string
	QueueID int32
	Broker  string // the proxy needs it
	// Physical says that the id and the offsets are those of the broker's own queue, even though the topic is static.
	Physical bool
}

func (h *QueueRequest) visit(v *visitor) {
	v.text("topic", &h.Topic, required)
	number(v, "queueId", &h.QueueID, required)
	v.text("bname", &h.Broker, optional)
	v.unless("lo", &h.Physical)
}

// PullRequest is the header of ReqPull and ReqLitePull.
type PullRequest struct {
	QueueRequest
	Group          string
	Offset         int64
	MaxMessages    int32
	SysFlag        int32
	CommitOffset   int64
	SuspendMillis  int64
	SubVersion     int64
	Expression     string
	ExpressionType string
}

func (h *PullRequest) visit(v *visitor) {
	h.QueueRequest.visit(v)
	v.text("consumerGroup", &h.Group, required)
	number(v, "queueOffset", &h.Offset, required)
	number(v, "maxMsgNums", &h.MaxMessages, required)
	number(v, "sysFlag", &h.SysFlag, required)
	number(v, "commitOffset", &h.CommitOffset, required)
	number(v, "suspendTimeoutMillis", &h.SuspendMillis, required)
	number(v, "subVersion", &h.SubVersion, required)
	v.text("subscription", &h.Expression, optional)
	v.text("expressionType", &h.ExpressionType, optional)
}

// PullResponse comes with Success and the three Pull codes.
type PullResponse struct {
	NextOffset, MinOffset, MaxOffset int64
	SuggestedBroker                  int64
	OffsetDelta                      int64 // static topics: add it to each message's offset
}

// IsEmptyPull reports whether resp is one of the answers to a pull that bring no message, and yet are no failure.
// They carry a PullResponse. resp may be nil.
func IsEmptyPull(resp *remoting.Command) bool {
	return resp != nil && resp.Code >= PullNotFound && resp.Code <= PullOffsetMoved
}

func (h *PullResponse) visit(v *visitor) {
	number(v, "nextBeginOffset", &h.NextOffset, required)
	number(v, "minOffset", &h.MinOffset, required)
	number(v, "maxOffset", &h.MaxOffset, required)
	number(v, "suggestWhichBrokerId", &h.SuggestedBroker, required)
	number(v, "offsetDelta", &h.OffsetDelta, optional)
}

// QueryOffsetRequest is the header of ReqQueryOffset.
type QueryOffsetRequest struct {
	QueueRequest
	Group string
	// StoredOnly stops a 5.x broker from answering 0 for a group that never committed.
	StoredOnly bool
}

func (h *QueryOffsetRequest) visit(v *visitor) {
	h.QueueRequest.visit(v)
	v.text("consumerGroup", &h.Group, required)
	v.unless("setZeroIfNotFound", &h.StoredOnly)
}

// UpdateOffsetRequest is the header of ReqUpdateOffset.
type UpdateOffsetRequest struct {
	QueueRequest
	Group  string
	Offset int64
}

func (h *UpdateOffsetRequest) visit(v *visitor) {
	h.QueueRequest.visit(v)
	v.text("consumerGroup", &h.Group, required)
	number(v, "commitOffset", &h.Offset, required)
}

// SearchOffsetRequest is the header of ReqSearchOffset.
type SearchOffsetRequest struct {
	QueueRequest
	Time     int64
	Boundary string // 5.x: "LOWER", the default, or "UPPER"
}

func (h *SearchOffsetRequest) visit(v *visitor) {
	h.QueueRequest.visit(v)
	number(v, "timestamp", &h.Time, required)
	v.text("boundaryType", &h.Boundary, optional)
}

// OffsetResponse answers every request for an offset.
type OffsetResponse struct{ Offset int64 }

func (h *OffsetResponse) visit(v *visitor) { number(v, "offset", &h.Offset, required) }

// TimeResponse answers ReqEarliestStoreTime.
type TimeResponse struct{ Time int64 }

func (h *TimeResponse) visit(v *visitor) { number(v, "timestamp", &h.Time, required) }

// SendBackRequest is the header of ReqSendBack.
type SendBackRequest struct {
	Group                 string
	LogOffset             int64
	DelayLevel            int32 // 0 lets the broker choose; a negative one dead-letters
	OriginID, OriginTopic string
	MaxReconsumes         *int32
	Broker                string
}

func (h *SendBackRequest) visit(v *visitor) {
	v.text("group", &h.Group, required)
	number(v, "offset", &h.LogOffset, required)
	number(v, "delayLevel", &h.DelayLevel, required)
	v.text("originMsgId", &h.OriginID, optional)
	v.text("originTopic", &h.OriginTopic, optional)
	nullable(v, "maxReconsumeTimes", &h.MaxReconsumes)
	v.text("bname", &h.Broker, optional)
}

// GroupRequest is the header of ReqConsumerList, ReqMembersChanged, ReqConsumerConns and ReqConsumeStats.
type GroupRequest struct {
	Group  string
	Topic  string // ReqConsumeStats only
	Broker string
}

func (h *GroupRequest) visit(v *visitor) {
	v.text("consumerGroup", &h.Group, required)
	v.text("topic", &h.Topic, optional)
	v.text("bname", &h.Broker, optional)
}

// BrokerRequest is the header of a request that is all body, such as ReqLock.
type BrokerRequest struct{ Broker string }

func (h *BrokerRequest) visit(v *visitor) { v.text("bname", &h.Broker, optional) }

// UnregisterRequest is the header of ReqUnregister.
type UnregisterRequest struct{ ClientID, ProducerGroup, ConsumerGroup, Broker string }

func (h *UnregisterRequest) visit(v *visitor) {
	v.text("clientID", &h.ClientID, required)
	v.text("producerGroup", &h.ProducerGroup, optional)
	v.text("consumerGroup", &h.ConsumerGroup, optional)
	v.text("bname", &h.Broker, optional)
}
