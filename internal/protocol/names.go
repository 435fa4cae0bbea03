package protocol

import (
	"fmt"
	"strings"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/deadletter"
)

// Names that RocketMQ gives meaning to.
const (
	RetryPrefix      = "%RETRY%"
	DeadLetterPrefix = deadletter.TopicPrefix
	ReplyTopicSuffix = "_REPLY_TOPIC"

	// ToolsGroup exists on every broker, for reading messages without consuming them.
	ToolsGroup = "TOOLS_CONSUMER"

	TemplateTopic      = "TBW102"
	ScheduleTopic      = "SCHEDULE_TOPIC_XXXX"
	HalfTopic          = "RMQ_SYS_TRANS_HALF_TOPIC"
	HalfOpTopic        = "RMQ_SYS_TRANS_OP_HALF_TOPIC"
	ChecksRunOutTopic  = "TRANS_CHECK_MAX_TIME_TOPIC"
	TimerTopic         = "rmq_sys_wheel_timer"
	SelfTestTopic      = "SELF_TEST_TOPIC"
	offsetMovedTopic   = "OFFSET_MOVED_EVENT"
	systemTopicPrefix  = "rmq_sys_"
	systemGroupsPrefix = "CID_RMQ_SYS_"
)

// Limits on names, namespace included. A longer group would make its retry topic too long.
const (
	MaxTopicLength = 127
	MaxGroupLength = MaxTopicLength - len(RetryPrefix)
)

// RetryTopic is where a group's failed messages return.
func RetryTopic(group string) string { return RetryPrefix + group }

// DeadLetterTopic is where they end up.
func DeadLetterTopic(group string) string { return DeadLetterPrefix + group }

// IsRetryTopic reports whether topic is some group's retry topic.
func IsRetryTopic(topic string) bool { return strings.HasPrefix(topic, RetryPrefix) }

// IsUnsendable reports whether brokers refuse every send to topic.
func IsUnsendable(topic string) bool {
	switch topic {
	case ScheduleTopic, HalfTopic, HalfOpTopic, ChecksRunOutTopic, SelfTestTopic, offsetMovedTopic:
		return true
	}
	return false
}

// IsSystemName reports whether a topic or group is RocketMQ's own, and so outside every namespace.
func IsSystemName(name string) bool {
	switch name {
	case TemplateTopic, ToolsGroup, rocketmq.DefaultTraceTopic, "BenchmarkTest", "CHECKPOINT_TOPIC":
		return true
	}
	return IsUnsendable(name) || strings.HasPrefix(name, systemTopicPrefix) || strings.HasPrefix(name, systemGroupsPrefix)
}

// CheckName refuses a name that is empty, longer than limit, or has a character that brokers forbid.
// The error calls it field.
func CheckName(field, name string, limit int) error {
	if name == "" {
		return fmt.Errorf("%w: %s is empty", rocketmq.ErrInvalid, field)
	}
	if len(name) > limit {
		return fmt.Errorf("%w: %s %.40q... is %d bytes long, and the limit is %d", rocketmq.ErrInvalid, field, name, len(name), limit)
	}
	for _, r := range name {
		switch {
		case 'a' <= r && r <= 'z', 'A' <= r && r <= 'Z', '0' <= r && r <= '9', r == '_', r == '-', r == '%', r == '|':
		default:
			return fmt.Errorf("%w: %s %q contains %q; use ASCII letters, digits and _ - %% |", rocketmq.ErrInvalid, field, name, r)
		}
	}
	return nil
}

// A Namespace renames topics and groups between the API and the wire. The empty one changes nothing.
type Namespace string

// Wrap returns the wire name of a topic or group.
func (ns Namespace) Wrap(name string) string {
	if ns == "" || name == "" || IsSystemName(name) {
		return name
	}
	kind, rest := cutKind(name)
	if _, wrapped := ns.cut(rest); wrapped {
		return name
	}
	return kind + string(ns) + "%" + rest
}

// Strip returns the API's name for a wire name. A name outside the namespace stays as it is.
func (ns Namespace) Strip(name string) string {
	kind, rest := cutKind(name)
	if plain, wrapped := ns.cut(rest); wrapped {
		return kind + plain
	}
	return name
}

// WrapQueue returns q as a JSON body names it.
func (ns Namespace) WrapQueue(q rocketmq.Queue) MessageQueue {
	q.Topic = ns.Wrap(q.Topic)
	return MessageQueue(q)
}

// StripQueue undoes WrapQueue.
func (ns Namespace) StripQueue(q MessageQueue) rocketmq.Queue {
	q.Topic = ns.Strip(q.Topic)
	return rocketmq.Queue(q)
}

// QueueRequest returns q as a header names it.
func (ns Namespace) QueueRequest(q rocketmq.Queue) QueueRequest {
	return QueueRequest{Topic: ns.Wrap(q.Topic), QueueID: int32(q.ID), Broker: q.Broker}
}

// CheckTopic refuses a topic whose wire name a broker would refuse.
func (ns Namespace) CheckTopic(field, topic string) error {
	return CheckName(field, ns.Wrap(topic), MaxTopicLength)
}

// CheckGroup refuses a group whose wire name a broker would refuse, and the two that Java keeps for itself.
func (ns Namespace) CheckGroup(field, group string) error {
	if group == "DEFAULT_PRODUCER" || group == "DEFAULT_CONSUMER" {
		return fmt.Errorf("%w: %s %q is reserved", rocketmq.ErrInvalid, field, group)
	}
	return CheckName(field, ns.Wrap(group), MaxGroupLength)
}

func (ns Namespace) cut(name string) (string, bool) {
	if rest, ok := strings.CutPrefix(name, string(ns)); ok && ns != "" {
		return strings.CutPrefix(rest, "%")
	}
	return name, false
}

// cutKind splits off the retry or dead-letter prefix, which stays in front of the namespace.
func cutKind(name string) (kind, rest string) {
	for _, prefix := range [...]string{RetryPrefix, DeadLetterPrefix} {
		if rest, ok := strings.CutPrefix(name, prefix); ok {
			return prefix, rest
		}
	}
	return "", name
}
