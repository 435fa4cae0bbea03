package mockbroker

import (
	"cmp"
	"strconv"

	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/mockbroker/internal/store"
	"github.com/rocketmq/rocketmq/remoting"
)

func (s *shard) noSuchGroup(group string) *remoting.Command {
	return refuse(protocol.GroupNotExist, "subscription group not exist, %s %s", group, s.Version.faq())
}

func retryLimit(r *request, g protocol.GroupConfig, requested *int32) int32 {
	if requested != nil && r.Version >= firstOwnRetryLimit {
		return *requested
	}
	return int32(g.MaxRetries)
}

// addressToDeadLetters points a record at a group's dead-letter queue.
func (s *shard) addressToDeadLetters(rec *protocol.Record, group string) error {
	rec.Topic, rec.QueueID = []byte(protocol.DeadLetterTopic(group)), 0
	_, err := s.ensureTopic(protocol.DeadLetterTopic(group), 1)
	return err
}

// sendBack copies a stored message to its group's retry topic, after a delay, or to its dead letters.
func (b *broker) sendBack(r *request, h *protocol.SendBackRequest) *remoting.Command {
	if b.isReplica() {
		return pick(b.Version, refuse(protocol.SystemError, "SERVICE_NOT_AVAILABLE"), b.refuseOnReplica())
	}
	g, ok := b.findGroup(h.Group)
	if !ok {
		return b.noSuchGroup(h.Group)
	}
	if b.permission&protocol.PermWrite == 0 {
		return b.readOnly()
	}
	if g.RetryQueues <= 0 {
		return success()
	}
	retries, err := b.ensureTopic(protocol.RetryTopic(h.Group), g.RetryQueues)
	if err != nil {
		return failure(err)
	}
	if retries.Perm&protocol.PermWrite == 0 {
		return refuse(protocol.NoPermission, "the topic[%s] sending message is forbidden", retries.Name)
	}
	rec, err := b.store.At(h.LogOffset)
	if err != nil {
		return refuse(protocol.SystemError, "look message by offset failed, %d", h.LogOffset)
	}

	firstTopic := cmp.Or(store.Property(&rec, protocol.PropRetryTopic), string(rec.Topic))
	level := cmp.Or(h.DelayLevel, 3+rec.Reconsumes)
	rec.Topic, rec.QueueID = []byte(retries.Name), anyQueue(g.RetryQueues)
	if rec.Reconsumes >= retryLimit(r, g, h.MaxReconsumes) || h.DelayLevel < 0 {
		if b.Version == V5 && h.OriginTopic == "" {
			return refuse(protocol.SystemError, `java.lang.NullPointerException: Cannot invoke "String.startsWith(String)" because "topic" is null`)
		}
		if err := b.addressToDeadLetters(&rec, h.Group); err != nil {
			return failure(err)
		}
		level = 0
	}
	b.set(&rec, protocol.PropRetryTopic, firstTopic, protocol.PropWait, "false", protocol.PropDelayLevel, strconv.Itoa(int(level)),
		protocol.PropOriginID, cmp.Or(store.Property(&rec, protocol.PropOriginID), offsetID(&rec)))
	rec.Reconsumes, rec.PreparedOffset = rec.Reconsumes+1, 0
	if refusal := b.put(&rec); refusal != nil {
		return refuse(protocol.SystemError, "%s", refusal.Remark)
	}
	if r.effect == NotDurable {
		return refuse(protocol.SystemError, "FLUSH_DISK_TIMEOUT")
	}
	return success()
}

// divertSpentRetry turns an ordinary send to a retry topic into a dead letter, if its attempts are used up.
// 5.x does the same to any such send while the group holds a queue lock.
func (b *broker) divertSpentRetry(r *request, h *protocol.SendRequest, group string, rec *protocol.Record) *remoting.Command {
	g, ok := b.findGroup(group)
	if !ok {
		return b.noSuchGroup(group)
	}
	limit := retryLimit(r, g, h.MaxReconsumes)
	if !pick(b.Version, h.Reconsumes >= limit, h.Reconsumes > limit || len(b.liveLocks(group)) > 0) {
		return nil
	}
	if b.Version == V5 {
		b.set(rec, protocol.PropDelayLevel, "-1")
	}
	if err := b.addressToDeadLetters(rec, group); err != nil {
		return failure(err)
	}
	return nil
}
