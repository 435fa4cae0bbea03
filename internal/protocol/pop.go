package protocol

import (
	"strings"
	"time"
)

// Request codes of POP, which only 5.x brokers serve.
const (
	ReqPop             = 200050
	ReqAck             = 200051
	ReqChangeInvisible = 200053
	ReqNotification    = 200054
	ReqBatchAck        = 200151
)

// Response codes of POP.
const (
	NoMessage      = 208 // an ack or a change names an offset that is not in the queue
	PollingFull    = 209 // too many pops are waiting already
	PollingTimeout = 210 // a pop found nothing
)

// Properties that a broker adds to a message that it retries for POP.
const (
	PropReceipt      = "POP_CK"
	PropFirstPopTime = "1ST_POP_TIME"
	PropOriginGroup  = "ORIGIN_GROUP"
)

// Values of PopRequest.InitMode. They say where a queue starts if the group has no offset for it.
const (
	PopFromFirst = 0
	PopFromLast  = 1 // at the last stored message, or at the first one of a young queue
)

const (
	// AllQueues is the queue id that pops from every queue of one broker.
	AllQueues = -1
	// MaxPopMessages is the most that one pop may ask for.
	MaxPopMessages = 32
	// MaxInvisibleTime is the reach of a broker's timer, which keeps the deadlines.
	MaxInvisibleTime = 3 * 24 * time.Hour
)

// A Marker says which topic a popped message is stored in.
type Marker int32

// The markers.
const (
	MarkerPlain   Marker = 0 // the topic that was asked for
	MarkerRetryV1 Marker = 1 // %RETRY%group_topic
	MarkerRetryV2 Marker = 2 // %RETRY%group+topic, on a broker with enableRetryTopicV2
)

// Topic returns the name of the topic that m stands for, when group pops topic. All three are wire names.
func (m Marker) Topic(group, topic string) string {
	switch m {
	case MarkerRetryV1:
		return RetryPrefix + group + "_" + topic
	case MarkerRetryV2:
		return RetryPrefix + group + "+" + topic
	default:
		return topic
	}
}

// CutPopRetryTopic undoes Marker.Topic for a group's retry topics. For any other name, it returns that name and MarkerPlain.
//
// Names of the first version are ambiguous: %RETRY%a_b may also be the retry topic of the pulling group a_b.
func CutPopRetryTopic(name, group string) (topic string, m Marker) {
	rest, isRetry := strings.CutPrefix(name, RetryPrefix)
	rest, isOfGroup := strings.CutPrefix(rest, group)
	if !isRetry || !isOfGroup || len(rest) < 2 {
		return name, MarkerPlain
	}
	switch rest[0] {
	case '_':
		return rest[1:], MarkerRetryV1
	case '+':
		return rest[1:], MarkerRetryV2
	default:
		return name, MarkerPlain
	}
}

// PopRequest is the header of ReqPop. Its QueueID may be AllQueues.
type PopRequest struct {
	QueueRequest
	Group           string
	MaxMessages     int32
	InvisibleMillis int64
	PollMillis      int64
	BornTime        int64 // zero lets the broker use its own clock
	InitMode        int32
	Expression      string
	ExpressionType  string
	Orderly         bool
}

func (h *PopRequest) visit(v *visitor) {
	h.QueueRequest.visit(v)
	v.text("consumerGroup", &h.Group, required)
	number(v, "maxMsgNums", &h.MaxMessages, required)
	number(v, "invisibleTime", &h.InvisibleMillis, required)
	number(v, "pollTime", &h.PollMillis, required)
	number(v, "bornTime", &h.BornTime, required)
	number(v, "initMode", &h.InitMode, required)
	v.text("exp", &h.Expression, optional)
	v.text("expType", &h.ExpressionType, optional)
	v.flag("order", &h.Orderly, optional)
}

// NotificationRequest is the header of ReqNotification. That is a long poll which takes no message: it is answered when a
// pop would find one. Its QueueID may be AllQueues.
//
// A new message wakes one waiting request of each group, and that is the one whose time ends last.
type NotificationRequest struct {
	QueueRequest
	Group      string
	PollMillis int64
	BornTime   int64 // zero lets the broker use its own clock
}

func (h *NotificationRequest) visit(v *visitor) {
	h.QueueRequest.visit(v)
	v.text("consumerGroup", &h.Group, required)
	number(v, "pollTime", &h.PollMillis, required)
	number(v, "bornTime", &h.BornTime, required)
}

// NotificationResponse answers ReqNotification.
type NotificationResponse struct {
	HasMessage bool
	// IsFull says that the request did not wait, because too many are waiting already.
	IsFull bool
}

func (h *NotificationResponse) visit(v *visitor) {
	v.flag("hasMsg", &h.HasMessage, required)
	v.flag("pollingFull", &h.IsFull, optional)
}

// A Checkpoint is a broker's note that it has hidden messages. It is the whole header of the answer to ReqChangeInvisible.
type Checkpoint struct {
	PopTime         int64 // in milliseconds, on the broker's clock
	InvisibleMillis int64
	ReviveQueue     int32
}

// EndMillis is when the invisible time ends, on the broker's clock.
func (c Checkpoint) EndMillis() int64 { return c.PopTime + c.InvisibleMillis }

func (h *Checkpoint) visit(v *visitor) {
	number(v, "popTime", &h.PopTime, required)
	number(v, "invisibleTime", &h.InvisibleMillis, required)
	number(v, "reviveQid", &h.ReviveQueue, required)
}

// PopResponse answers ReqPop.
type PopResponse struct {
	Checkpoint
	// Rest is about how many messages the broker has left for the group.
	Rest int64
	// StartOffsets and MessageOffsets have an entry "marker queue value" for each queue, joined by semicolons.
	// The value is the offset where the broker began to read, or the offsets of the messages, joined by commas.
	StartOffsets, MessageOffsets string
}

func (h *PopResponse) visit(v *visitor) {
	h.Checkpoint.visit(v)
	number(v, "restNum", &h.Rest, required)
	v.text("startOffsetInfo", &h.StartOffsets, optional)
	v.text("msgOffsetInfo", &h.MessageOffsets, optional)
}

// AckRequest is the header of ReqAck. For a retried message, its Topic is the retry topic.
type AckRequest struct {
	QueueRequest
	Group   string
	Offset  int64
	Receipt string
}

func (h *AckRequest) visit(v *visitor) {
	h.QueueRequest.visit(v)
	v.text("consumerGroup", &h.Group, required)
	number(v, "offset", &h.Offset, required)
	v.text("extraInfo", &h.Receipt, required)
}

// ChangeInvisibleRequest is the header of ReqChangeInvisible.
type ChangeInvisibleRequest struct {
	AckRequest
	InvisibleMillis int64 // counted from now
	// Suspend has the message come back with its count of attempts unchanged. Brokers before 5.5.0 ignore it.
	Suspend bool
}

func (h *ChangeInvisibleRequest) visit(v *visitor) {
	h.AckRequest.visit(v)
	number(v, "invisibleTime", &h.InvisibleMillis, required)
	v.flag("suspend", &h.Suspend, optional)
}
