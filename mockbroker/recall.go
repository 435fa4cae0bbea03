package mockbroker

import (
	"strconv"
	"time"

	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/mockbroker/internal/store"
	"github.com/rocketmq/rocketmq/remoting"
)

// propRecalledID makes a timer message a recall. It is never delivered, and it cancels the messages with that id
// which are due in the same step of the timer.
const propRecalledID = "TIMER_DEL_UNIQKEY"

// timerStep is the precision of RocketMQ's timer, in milliseconds.
const timerStep = 1000

// stepOf returns the start of the timer's step in which a time lies. A step includes its end, and not its start.
func stepOf(at int64) int64 { return (at - 1) / timerStep * timerStep }

// A recallKey is what a recall cancels. As on RocketMQ, the topic is no part of it.
type recallKey struct {
	step int64 // on the cluster's clock
	id   string
}

// recallDue returns when the recall of a message that is due at a time leaves the timer queue: just after that step.
func recallDue(at int64) int64 { return stepOf(at) + timerStep + 1 }

// asRecall returns what a record of the timer queue cancels, if it is a recall.
func asRecall(rec *protocol.Record) (k recallKey, isRecall bool) {
	k = recallKey{step: stepOf(rec.PreparedOffset - 1), id: store.Property(rec, propRecalledID)}
	return k, k.id != ""
}

// isDeliverable reports whether a record of the timer queue is neither a recall nor recalled.
func (s *shard) isDeliverable(rec *protocol.Record) bool {
	_, isRecall := asRecall(rec)
	return !isRecall && !s.recalled[recallKey{stepOf(rec.PreparedOffset), store.Property(rec, protocol.PropID)}]
}

// recallHandle returns the handle of a stored message, or "" if the timer does not hold it. The handle's deadline is
// on the cluster's clock, so that a recall is too late once Advance has delivered the message.
func (s *shard) recallHandle(rec *protocol.Record) string {
	if string(rec.Topic) != protocol.TimerTopic || rec.PreparedOffset == 0 {
		return ""
	}
	topic := store.Property(rec, protocol.PropRealTopic)
	if protocol.IsRetryTopic(topic) {
		return ""
	}
	return protocol.RecallHandle{Topic: topic, Broker: s.name, Deadline: stepOf(rec.PreparedOffset) + 1, ID: store.Property(rec, protocol.PropID)}.String()
}

// recall stores a recall in the timer queue. Like RocketMQ, it does not look for the message.
func (b *broker) recall(r *request, h *protocol.RecallRequest) *remoting.Command {
	handle, refusal := b.checkRecall(h)
	if refusal != nil {
		return refusal
	}
	rec := &protocol.Record{
		Topic: []byte(handle.Topic), Body: []byte("0"), BornTime: time.Now().UnixMilli(), BornHost: r.conn.RemoteAddr(),
		PreparedOffset: recallDue(handle.Deadline),
	}
	b.divert(rec, timerQueue(), protocol.PropTag, "_RECALL_TAG_", protocol.PropID, handle.ID, propRecalledID, handle.ID,
		propTimerSlot, strconv.FormatInt(stepOf(handle.Deadline), 10))
	if !b.switches[settingTimerWheel] || store.Property(rec, propRecalledID) != handle.ID || b.putScheduled(rec, rec.PreparedOffset) != nil {
		return refuse(protocol.SystemError, "recall failed, execute error")
	}
	return protocol.NewCommand(protocol.Success, &protocol.RecallResponse{ID: handle.ID, Region: region}, nil)
}

// checkRecall checks a recall in RocketMQ's order, and returns its handle.
func (b *broker) checkRecall(h *protocol.RecallRequest) (protocol.RecallHandle, *remoting.Command) {
	handle, err := protocol.ParseRecallHandle(h.Handle)
	_, hasTopic := b.topics[h.Topic]
	now := b.now()
	switch {
	case !b.switches[settingRecall]:
		return handle, refuse(protocol.NoPermission, protocol.RecallOff)
	case b.isReplica():
		return handle, refuse(protocol.SlaveNotAvailable, protocol.RecallUnavailable)
	case !hasTopic:
		return handle, refuse(protocol.TopicNotExist, "recall failed, the topic[%s] not exist", h.Topic)
	case err != nil:
		return handle, refuse(protocol.IllegalOperation, protocol.RecallBadHandle)
	case handle.Topic != h.Topic:
		return handle, refuse(protocol.IllegalOperation, protocol.RecallOtherTopic)
	case handle.Broker != b.name:
		return handle, refuse(protocol.IllegalOperation, protocol.RecallUnavailable)
	case handle.Deadline <= now || handle.Deadline >= now+maxTimerDelay.Milliseconds():
		return handle, refuse(protocol.IllegalOperation, protocol.RecallBadDeadline)
	}
	return handle, nil
}
