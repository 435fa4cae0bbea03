package protocol

import "iter"

// MaxAckSpan bounds the bits of a BatchAck. A broker reads far fewer offsets for one pop.
const MaxAckSpan = 1 << 16

// FitsBatchAck is false if the message lies before its start offset, or far past it. That happens when the group's
// offset was outside the queue. Such a message needs ReqAck.
func (r Receipt) FitsBatchAck() bool {
	span := r.Offset - r.StartOffset
	return 0 <= span && span < MaxAckSpan
}

// BatchAcks is the body of ReqBatchAck.
type BatchAcks struct {
	Acks   []BatchAck `json:"acks"`
	Broker string     `json:"brokerName"`
}

// A BatchAck acknowledges messages of one queue that share a checkpoint.
type BatchAck struct {
	// Bits has bit k set, counted from the low bit of its first byte, to acknowledge the offset StartOffset + k.
	Bits            []byte `json:"b"`
	Group           string `json:"c"`
	InvisibleMillis int64  `json:"it"`
	PopTime         int64  `json:"pt"`
	QueueID         int32  `json:"q"`
	Marker          Marker `json:"r,string"`
	ReviveQueue     int32  `json:"rq"`
	StartOffset     int64  `json:"so"`
	// Topic is the topic that was popped, also for a retried message.
	Topic string `json:"t"`
}

// NewBatchAcks acknowledges what group has popped from topic on one broker. FitsBatchAck must hold for each receipt.
func NewBatchAcks(broker, group, topic string, receipts iter.Seq[Receipt]) BatchAcks {
	body := BatchAcks{Broker: broker}
	entryOf := make(map[Receipt]int) // the key is a receipt with no offset
	for r := range receipts {
		bit := r.Offset - r.StartOffset
		r.Offset = 0
		i, found := entryOf[r]
		if !found {
			i = len(body.Acks)
			entryOf[r] = i
			body.Acks = append(body.Acks, BatchAck{
				Group: group, Topic: topic, Marker: r.Marker, QueueID: r.QueueID, StartOffset: r.StartOffset,
				PopTime: r.PopTime, InvisibleMillis: r.InvisibleMillis, ReviveQueue: r.ReviveQueue,
			})
		}
		body.Acks[i].set(bit)
	}
	return body
}

func (a *BatchAck) set(bit int64) {
	missing := int(bit/8) + 1 - len(a.Bits)
	if missing > 0 {
		a.Bits = append(a.Bits, make([]byte, missing)...)
	}
	a.Bits[bit/8] |= 1 << (bit % 8)
}

// Receipts yields a receipt for each message that a acknowledges.
func (a BatchAck) Receipts(broker string) iter.Seq[Receipt] {
	return func(yield func(Receipt) bool) {
		r := Receipt{
			Checkpoint:  Checkpoint{PopTime: a.PopTime, InvisibleMillis: a.InvisibleMillis, ReviveQueue: a.ReviveQueue},
			StartOffset: a.StartOffset, Marker: a.Marker, Broker: broker, QueueID: a.QueueID,
		}
		for bit := range 8 * len(a.Bits) {
			if a.Bits[bit/8]&(1<<(bit%8)) == 0 {
				continue
			}
			r.Offset = a.StartOffset + int64(bit)
			if !yield(r) {
				return
			}
		}
	}
}
