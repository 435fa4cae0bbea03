package protocol

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/rocketmq/rocketmq"
)

// Values of a heartbeat's enums.
const (
	ConsumePush = "CONSUME_PASSIVELY"
	ConsumePull = "CONSUME_ACTIVELY"
	ConsumePop  = "CONSUME_POP"

	Clustering   = "CLUSTERING"
	Broadcasting = "BROADCASTING"

	FromLastOffset  = "CONSUME_FROM_LAST_OFFSET"
	FromFirstOffset = "CONSUME_FROM_FIRST_OFFSET"
	FromTimestamp   = "CONSUME_FROM_TIMESTAMP"

	ExpressionTag = "TAG"
	ExpressionSQL = "SQL92"
)

// Heartbeat is the body of ReqHeartbeat. A broker cannot take null for a list, so nil ones are left out.
type Heartbeat struct {
	ClientID  string         `json:"clientID"`
	Consumers []ConsumerData `json:"consumerDataSet,omitempty"`
	Producers []ProducerData `json:"producerDataSet,omitempty"`
}

// ProducerData is a producer group in a heartbeat.
type ProducerData struct {
	Group string `json:"groupName"`
}

// ConsumerData is a consumer group in a heartbeat.
type ConsumerData struct {
	From          string         `json:"consumeFromWhere"`
	Type          string         `json:"consumeType"`
	Group         string         `json:"groupName"`
	Model         string         `json:"messageModel"`
	Subscriptions []Subscription `json:"subscriptionDataSet,omitempty"`
	UnitMode      bool           `json:"unitMode"`
}

// Subscription is a topic and its filter.
type Subscription struct {
	ClassFilter bool      `json:"classFilterMode"`
	Codes       []TagCode `json:"codeSet"`
	Type        string    `json:"expressionType"`
	Expression  string    `json:"subString"`
	Version     int64     `json:"subVersion"`
	Tags        []string  `json:"tagsSet"` // empty for "*" and for SQL
	Topic       string    `json:"topic"`
}

// NewSubscription checks f, and returns it as a broker wants it. The version is a time in milliseconds.
func NewSubscription(topic string, f rocketmq.Filter, version int64) (Subscription, error) {
	s := Subscription{
		Topic: topic, Type: f.Type(), Expression: f.Expression(), Version: version,
		Codes: []TagCode{}, Tags: []string{},
	}
	switch {
	case s.Expression == "" && s.Type == ExpressionSQL:
		return s, fmt.Errorf("%w: Filter has an empty SQL expression", rocketmq.ErrInvalid)
	case s.Expression == "":
		return s, fmt.Errorf(`%w: Filter has no tag; use Tags("*") or the zero Filter to match all`, rocketmq.ErrInvalid)
	case !utf8.ValidString(s.Expression):
		return s, fmt.Errorf("%w: Filter is not UTF-8", rocketmq.ErrInvalid)
	case s.Type == ExpressionSQL || s.Expression == "*":
		return s, nil
	}
	for _, tag := range SplitTags(s.Expression) {
		s.Tags, s.Codes = append(s.Tags, tag), append(s.Codes, TagCode(JavaHash(tag)))
	}
	return s, checkText("Filter", s.Expression)
}

// SplitTags reads a tag expression as a broker does.
func SplitTags(expr string) []string {
	var tags []string
	for tag := range strings.SplitSeq(expr, "||") {
		if tag = strings.TrimFunc(tag, func(r rune) bool { return r <= ' ' }); tag != "" {
			tags = append(tags, tag)
		}
	}
	return tags
}

// CheckClientConfig is the body of ReqCheckClientConfig.
type CheckClientConfig struct {
	ClientID     string       `json:"clientId"`
	Group        string       `json:"group"`
	Subscription Subscription `json:"subscriptionData"`
}

// ConsumerList answers ReqConsumerList.
type ConsumerList struct {
	IDs []string `json:"consumerIdList"`
}

// LockRequest is the body of ReqLock and ReqUnlock.
type LockRequest struct {
	ClientID string         `json:"clientId"`
	Group    string         `json:"consumerGroup"`
	Queues   []MessageQueue `json:"mqSet"`
}

// LockResponse lists the locks that were granted.
type LockResponse struct {
	Queues []MessageQueue `json:"lockOKMQSet"`
}

// OffsetTable is the body of ReqResetClientOffset, the answer to ReqResetOffset, and Java's offset file.
type OffsetTable struct {
	Offsets QueueMap[int64] `json:"offsetTable"`
}
