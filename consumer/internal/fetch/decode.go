package fetch

import (
	"encoding/binary"
	"fmt"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/protocol"
)

// decoded is the content of an answer.
type decoded struct {
	messages []protocol.Pulled // ascending, and not yet decompressed
	memory   *Memory           // that the messages lie in, or nil
	next     int64             // where the next pull begins
	// needsOneByOne says that a record at next is damaged, so that the records after it could not be found.
	needsOneByOne bool
}

// decode reads the answer to p. A damaged record costs only its own message, which comes with its Err set.
// recycler may be nil.
func decode(ns protocol.Namespace, q rocketmq.Queue, p *pull, recycler *Recycler) decoded {
	resp := p.resp
	d := decoded{next: max(resp.NextOffset, p.Offset)}
	if resp.Code != protocol.Success {
		return d
	}
	slab := new(protocol.Slab)
	if recycler != nil {
		d.memory = recycler.memoryFor(resp.Body)
		slab = &d.memory.slab
	}
	msgs, damage := slab.Decode(resp.Body, ns, q)
	switch {
	case damage == nil:
		d.messages = msgs
	case len(msgs) > 0:
		afterLastWhole := msgs[len(msgs)-1].Offset + resp.OffsetDelta + 1
		d.messages = msgs
		d.next = max(min(d.next, afterLastWhole), p.Offset)
		d.needsOneByOne = true
	case p.Count > 1:
		return decoded{next: p.Offset, needsOneByOne: true}
	default:
		m := salvage(ns, q, resp.Body, d.next-1-resp.OffsetDelta)
		m.Err = damage
		d.messages = []protocol.Pulled{m}
	}
	d.checkOffsets(q, p)
	answer := &protocol.Answer{Records: resp.Body, OffsetDelta: resp.OffsetDelta}
	for i := range d.messages {
		d.messages[i].Answer = answer
	}
	return d
}

// salvage reads what it can of a damaged record, which is the whole of body and should have the given offset.
// Above all it looks for the log offset, without which the message cannot be dead-lettered.
func salvage(ns protocol.Namespace, q rocketmq.Queue, body []byte, offset int64) protocol.Pulled {
	if len(body) >= protocol.MinRecordBytes {
		binary.BigEndian.PutUint32(body, uint32(len(body))) // the size field, as it should have been
		msgs, _ := protocol.DecodeMessages(body, ns, q)
		if len(msgs) == 1 && msgs[0].Offset == offset {
			return msgs[0]
		}
	}
	return protocol.Pulled{Received: rocketmq.Received{Offset: offset, LogOffset: -1, Attempt: 1}}
}

// checkOffsets gives each message its queue and its offset in that queue, and makes sure that the offsets ascend.
func (d *decoded) checkOffsets(q rocketmq.Queue, p *pull) {
	previous := int64(-1)
	for i := range d.messages {
		m := &d.messages[i]
		m.Queue = q
		m.Offset += p.resp.OffsetDelta

		inOrder := previous < m.Offset && m.Offset < d.next
		damagedAndEarly := m.Err != nil && m.Offset < p.Offset // it would be dropped as not asked for
		if !inOrder || damagedAndEarly {
			m.Err = fmt.Errorf("stored message claims offset %d in a pull from %d to %d", m.Offset, p.Offset, d.next)
			m.Offset = max(previous+1, p.Offset)
			m.LogOffset = -1 // if the offset is wrong, this may name another message
		}
		previous = m.Offset
	}
	d.next = max(d.next, previous+1)
}
