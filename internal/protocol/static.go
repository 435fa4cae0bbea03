package protocol

import (
	"strings"

	"github.com/rocketmq/rocketmq"
)

// A static topic has a fixed number of logical queues. One broker leads each of them, and stores its new messages in a
// physical queue. When a logical queue moves, its new leader begins another physical queue. The logical queue is then a
// list of segments, with a gap in the offsets between each two.

const (
	// ReqCreateStaticTopic has the header of ReqCreateTopic, and a MappingDetail as its body.
	ReqCreateStaticTopic = 513
	// NotLeaderForQueue is the response code of a broker that does not lead the logical queue. It has done nothing.
	NotLeaderForQueue = 501

	// GlobalScope is the scope that mqadmin gives every static topic.
	GlobalScope = "__global__"

	logicalBrokerPrefix = "__syslo__"
)

// LogicalBroker returns the broker name of the logical queues in a scope, as the Java client spells it.
func LogicalBroker(scope string) string {
	if scope == GlobalScope || scope == "" {
		return logicalBrokerPrefix + "global__"
	}
	return logicalBrokerPrefix + scope
}

// IsLogical reports whether q is a logical queue of a static topic.
func IsLogical(q rocketmq.Queue) bool { return strings.HasPrefix(q.Broker, logicalBrokerPrefix) }

// MappingInfo is one broker's part of a static topic's route.
type MappingInfo struct {
	Scope       string `json:"scope"`
	TotalQueues int    `json:"totalQueues"`
	// Epoch grows with each change of the topic.
	Epoch int64 `json:"epoch"`
	// Led has the physical id of each logical queue that the broker leads, by logical id.
	Led map[int]int `json:"currIdMap,omitempty"`
}

// MappingDetail is all that one broker knows of a static topic.
type MappingDetail struct {
	MappingInfo
	Topic  string `json:"topic"`
	Broker string `json:"bname"`
	// Segments are those of each logical queue that the broker leads or has led, oldest first, by logical id.
	Segments map[int][]Segment `json:"hostedQueues"`
}

// A Segment is the part of a logical queue that one physical queue holds.
type Segment struct {
	Generation int    `json:"gen"`
	Broker     string `json:"bname"`
	QueueID    int    `json:"queueId"`
	// LogicalStart is the logical offset of the message at PhysicalStart. It is -1 until the move is complete.
	LogicalStart  int64 `json:"logicOffset"`
	PhysicalStart int64 `json:"startOffset"`
}

// HasOffsets reports whether the segment's messages have logical offsets yet.
func (s Segment) HasOffsets() bool { return s.LogicalStart >= 0 }

// Logical returns the logical offset of a physical one.
func (s Segment) Logical(physical int64) int64 {
	return s.LogicalStart + max(physical-s.PhysicalStart, 0)
}

// Queue returns the physical queue that holds the segment.
func (s Segment) Queue(topic string) rocketmq.Queue {
	return rocketmq.Queue{Topic: topic, Broker: s.Broker, ID: s.QueueID}
}

// MappingRequest is a header of ReqTopicConfig that also asks for the broker's MappingDetail.
type MappingRequest struct{ Topic, Broker string }

func (h *MappingRequest) visit(v *visitor) {
	withMapping := true
	v.text("topic", &h.Topic, required)
	v.text("bname", &h.Broker, optional)
	v.flag("lo", &withMapping, required)
}

// TopicMapping answers a MappingRequest. Detail is zero if the topic is not static on that broker.
type TopicMapping struct {
	Detail MappingDetail `json:"mappingDetail"`
}
