package protocol

// Properties that a user may set, and that a 5.x broker acts on only in a single message.
const (
	PropLiteTopic = "__LITE_TOPIC"
	PropPriority  = "_SYS_MSG_PRIORITY_"
)

// SendRequest is the header of every kind of send, and of a reply that a broker passes on.
type SendRequest struct {
	// LongNames selects the field names of ReqSendV1, ReqSendReplyV1 and ReqPushReply. Set it before decoding.
	LongNames bool

	Group, Topic   string
	TemplateTopic  string // what an unknown topic is created from
	TemplateQueues int32
	QueueID        int32
	SysFlag        int32
	BornTime       int64
	Flag           int32
	Properties     string
	Reconsumes     int32
	MaxReconsumes  *int32
	Batch          bool
	Broker         string
}

func (h *SendRequest) visit(v *visitor) {
	name := func(short, long string) string {
		if h.LongNames {
			return long
		}
		return short
	}
	v.text(name("a", "producerGroup"), &h.Group, required)
	v.text(name("b", "topic"), &h.Topic, required)
	v.text(name("c", "defaultTopic"), &h.TemplateTopic, required)
	number(v, name("d", "defaultTopicQueueNums"), &h.TemplateQueues, required)
	number(v, name("e", "queueId"), &h.QueueID, required)
	number(v, name("f", "sysFlag"), &h.SysFlag, required)
	number(v, name("g", "bornTimestamp"), &h.BornTime, required)
	number(v, name("h", "flag"), &h.Flag, required)
	v.text(name("i", "properties"), &h.Properties, optional)
	// Always written: Java unboxes it when it takes a reply.
	number(v, name("j", "reconsumeTimes"), &h.Reconsumes, presence(!v.decoding))
	nullable(v, name("l", "maxReconsumeTimes"), &h.MaxReconsumes)
	v.flag(name("m", "batch"), &h.Batch, optional)
	v.text(name("n", "bname"), &h.Broker, optional)
}

// SendResponse answers a send that was stored.
type SendResponse struct {
	OffsetIDs     string // comma-joined for a batch
	QueueID       int32
	QueueOffset   int64 // of a batch's first message
	TransactionID string
	Region        string
	TraceOn       string // "false" turns tracing off
	RecallHandle  string // set if a 5.x timer holds the message
}

func (h *SendResponse) visit(v *visitor) {
	v.text("msgId", &h.OffsetIDs, required)
	number(v, "queueId", &h.QueueID, required)
	number(v, "queueOffset", &h.QueueOffset, required)
	v.text("transactionId", &h.TransactionID, optional)
	v.text("recallHandle", &h.RecallHandle, optional)
	v.text(PropRegion, &h.Region, optional)
	v.text(PropTraceOn, &h.TraceOn, optional)
}

// PushReplyRequest is the header of ReqPushReply.
type PushReplyRequest struct {
	SendRequest
	BornHost, StoreHost string
	StoreTime           int64
}

func (h *PushReplyRequest) visit(v *visitor) {
	h.LongNames = true
	h.SendRequest.visit(v)
	v.text("bornHost", &h.BornHost, required)
	v.text("storeHost", &h.StoreHost, required)
	number(v, "storeTimestamp", &h.StoreTime, required)
}

// Half names a half message to its broker.
type Half struct {
	QueueOffset, LogOffset int64
	ID, TransactionID      string
	Topic, Broker          string
}

func (h *Half) visit(v *visitor) {
	number(v, "tranStateTableOffset", &h.QueueOffset, required)
	number(v, "commitLogOffset", &h.LogOffset, required)
	v.text("msgId", &h.ID, optional)
	v.text("transactionId", &h.TransactionID, optional)
	v.text("topic", &h.Topic, optional)
	v.text("bname", &h.Broker, optional)
}

// EndTransactionRequest is the header of ReqEndTransaction.
type EndTransactionRequest struct {
	Half
	Group     string
	Decision  int32 // FlagTxCommit, FlagTxRollback, or 0 for unknown, which is never answered
	FromCheck bool
}

func (h *EndTransactionRequest) visit(v *visitor) {
	h.Half.visit(v)
	v.text("producerGroup", &h.Group, required)
	number(v, "commitOrRollback", &h.Decision, required)
	v.flag("fromTransactionCheck", &h.FromCheck, presence(!v.decoding))
}

// CheckTransactionRequest is the header of ReqCheckTransaction.
type CheckTransactionRequest struct {
	Half
	OffsetID string
}

func (h *CheckTransactionRequest) visit(v *visitor) {
	h.Half.visit(v)
	v.text("offsetMsgId", &h.OffsetID, optional)
}
