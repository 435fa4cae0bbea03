package mockbroker

import (
	"slices"

	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/remoting"
)

// orderedReviveQueue marks the receipts of ordered POP.
const orderedReviveQueue = 999

func noOrderedPop() *remoting.Command {
	return refuse(protocol.NotSupported, "the mock does not serve ordered POP")
}

func (b *broker) ack(r *request, h *protocol.AckRequest) *remoting.Command {
	if refusal := b.refuseAckQueue(r, h); refusal != nil {
		return refusal
	}
	k := groupQueue{h.Group, queueOf(&h.QueueRequest)}
	if first, end := b.store.Range(k.Queue); h.Offset < first || h.Offset > end {
		return refuse(protocol.NoMessage, "offset is illegal, key:%s@%d, commit:%d, store:%d~%d", h.Topic, h.QueueID, h.Offset, first, end)
	}
	receipt, refusal := parseReceipt(h.Receipt)
	if refusal != nil {
		return refusal
	}
	b.acknowledge(receipt.Broker, checkpointID{k, receipt.StartOffset, receipt.Checkpoint}, func(offset int64) bool { return offset == h.Offset })
	return success()
}

// batchAck checks no entry, and reports nothing about any.
func (b *broker) batchAck(r *request) *remoting.Command {
	if len(r.Body) == 0 {
		return &remoting.Command{Code: protocol.NoMessage}
	}
	body, err := protocol.Unmarshal[protocol.BatchAcks](r.Body)
	if err != nil {
		return failure(err)
	}
	if len(body.Acks) == 0 {
		return &remoting.Command{Code: protocol.NoMessage}
	}
	if slices.ContainsFunc(body.Acks, func(a protocol.BatchAck) bool { return a.ReviveQueue == orderedReviveQueue }) {
		return noOrderedPop()
	}
	for _, a := range body.Acks {
		id := checkpointID{start: a.StartOffset}
		id.group, id.Topic, id.ID = a.Group, a.Marker.Topic(a.Group, a.Topic), int(a.QueueID)
		id.Checkpoint = protocol.Checkpoint{PopTime: a.PopTime, InvisibleMillis: a.InvisibleMillis, ReviveQueue: a.ReviveQueue}
		b.acknowledge(body.Broker, id, func(offset int64) bool {
			bit := offset - a.StartOffset
			return bit/8 < int64(len(a.Bits)) && a.Bits[bit/8]&(1<<(bit%8)) != 0
		})
	}
	return success()
}

// acknowledge ends the wait for some of a checkpoint's messages. Like RocketMQ, it tells the client nothing if the
// checkpoint is unknown or overdue, if this is a replica, or if the store fails. Those messages come again.
func (b *broker) acknowledge(brokerName string, id checkpointID, isAcked func(offset int64) bool) {
	c := b.checkpoints.byID[id]
	isOurs := brokerName == "" || brokerName == b.name
	if c == nil || c.Due <= b.now() || !isOurs || b.isReplica() {
		return
	}
	acked := slices.DeleteFunc(slices.Clone(c.Offsets), func(offset int64) bool { return !isAcked(offset) })
	b.report(b.checkpoints.remove(c, acked...))
}

// changeInvisible hides a message under a new checkpoint, and then acknowledges the old one. Like RocketMQ, it does not
// ask whether the old one still hides the message. So a change with a stale receipt makes one more copy.
func (b *broker) changeInvisible(r *request, h *protocol.ChangeInvisibleRequest) *remoting.Command {
	if refusal := b.refuseAckQueue(r, &h.AckRequest); refusal != nil {
		return refusal
	}
	k := groupQueue{h.Group, queueOf(&h.QueueRequest)}
	if first, end := b.store.Range(k.Queue); h.Offset < first || h.Offset >= end {
		return &remoting.Command{Code: protocol.NoMessage}
	}
	old, refusal := parseReceipt(h.Receipt)
	if refusal != nil {
		return refusal
	}
	if b.isReplica() || !b.switches[settingTimerWheel] || h.InvisibleMillis > protocol.MaxInvisibleTime.Milliseconds() {
		return &remoting.Command{Code: protocol.SystemError}
	}

	// Only the pop time tells one receipt from the next, and in a bubble no time passes between two requests.
	now := b.now()
	id := checkpointID{k, h.Offset, protocol.Checkpoint{PopTime: max(now, old.PopTime+1), InvisibleMillis: h.InvisibleMillis, ReviveQueue: old.ReviveQueue}}
	for b.checkpoints.byID[id] != nil {
		id.PopTime++
	}
	c := newCheckpoint(id, now, []int64{h.Offset})
	c.Suspend = h.Suspend
	if err := b.hide(c); err != nil {
		return failure(err)
	}
	b.acknowledge(old.Broker, checkpointID{k, old.StartOffset, old.Checkpoint}, func(offset int64) bool { return offset == h.Offset })
	return protocol.NewCommand(protocol.Success, &id.Checkpoint, nil)
}

// refuseAckQueue returns the refusal of the queue that an ack or a change names, or nil.
func (b *broker) refuseAckQueue(r *request, h *protocol.AckRequest) *remoting.Command {
	topic, exists := b.topics[h.Topic]
	if !exists {
		return b.noSuchTopic(h.Topic)
	}
	if h.QueueID < 0 || int(h.QueueID) >= topic.ReadQueues {
		return illegalQueue(protocol.MessageIllegal, r, h.QueueID, topic)
	}
	return nil
}

func parseReceipt(text string) (protocol.Receipt, *remoting.Command) {
	receipt, err := protocol.ParseReceipt(text)
	if err != nil {
		return receipt, failure(err)
	}
	if receipt.ReviveQueue == orderedReviveQueue {
		return receipt, noOrderedPop()
	}
	return receipt, nil
}
