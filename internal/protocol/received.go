package protocol

import (
	"cmp"
	"encoding/binary"
	"math/bits"
	"strings"
	"time"

	"github.com/rocketmq/rocketmq"
)

// A Pulled is a message as it came from a broker.
type Pulled struct {
	rocketmq.Received
	// Codec is not Plain while Body is still packed.
	Codec Codec
	// Err says why the message cannot be handed to a user. Its queue and offsets are set all the same.
	Err error
	// Answer is the pull that the message came with, if a consumer has set it. Whoever keeps the message keeps that too.
	Answer *Answer
}

// Unpack replaces a packed Body with the original, of at most limit bytes. It sets and returns Err.
func (p *Pulled) Unpack(z *Compressor, limit int) error {
	if p.Codec == Plain || p.Err != nil {
		return p.Err
	}
	body, err := z.Unpack(p.Codec, p.Body, limit)
	if err != nil {
		p.Err = err
		return err
	}
	p.Body = body
	p.Codec = Plain
	return nil
}

// DecodeMessages decodes stored messages that lie back to back. Bodies point into data and stay packed, so that the
// caller decides when to spend the memory. Text is copied, all in one piece, so that keeping an id pins no body.
//
// from gives the broker's name, and the topic for a record whose own cannot be read. A damaged record gets an Err
// and spares the others. The error is ErrBadRecordSize, and comes with the messages before that point.
func DecodeMessages(data []byte, ns Namespace, from rocketmq.Queue) ([]Pulled, error) {
	var s Slab
	return s.Decode(data, ns, from)
}

// Decode is DecodeMessages into the memory of s.
func (s *Slab) Decode(data []byte, ns Namespace, from rocketmq.Queue) ([]Pulled, error) {
	d := decoder{slab: *s, ns: ns, from: from, wireTopic: ns.Wrap(from.Topic), topic: from.Topic}
	count, textBytes := survey(data, len(d.wireTopic))
	d.slab.reset(count)
	defer func() { *s = d.slab }() // with a pointer to s in d, every Slab would be on the heap
	d.text.Grow(textBytes)
	for rec := (Record{}); len(data) > 0; {
		size, err := rec.Decode(data)
		if size == 0 {
			return d.slab.messages, err
		}
		data = data[size:]
		if err == nil && rec.SysFlag&FlagInnerBatch == FlagInnerBatch {
			if err = d.addInnerBatch(rec); err == nil {
				continue
			}
		}
		d.add(&rec, err)
	}
	return d.slab.messages, nil
}

// survey counts the records in data, and estimates the length of their properties, from two fields of each.
func survey(data []byte, topicBytes int) (count, textBytes int) {
	const sysFlagAt, bodyLenAt = 36, 84
	for be := binary.BigEndian; len(data) >= MinRecordBytes; count++ {
		size, flags := int(int32(be.Uint32(data))), be.Uint32(data[sysFlagAt:])
		wider := 12 * bits.OnesCount32(flags&(FlagBornHostV6|FlagStoreHostV6))
		if size < MinRecordBytes+wider || size > len(data) {
			break
		}
		body := int(min(be.Uint32(data[bodyLenAt+wider:]), uint32(size)))
		textBytes += max(size-MinRecordBytes-wider-body-topicBytes, 0)
		data = data[size:]
	}
	return count, textBytes
}

// FromRecord is DecodeMessages for one record that is already decoded.
func FromRecord(rec *Record, ns Namespace, broker string) *Pulled {
	d := decoder{ns: ns, from: rocketmq.Queue{Broker: broker}}
	d.add(rec, nil)
	return &d.slab.messages[0]
}

// A decoder carves the messages of one response out of a few shared allocations.
type decoder struct {
	ns               Namespace
	from             rocketmq.Queue
	slab             Slab
	text             strings.Builder
	wireTopic, topic string // of the last record
}

// addInnerBatch splits a batch that a 5.x broker stored as one record.
func (d *decoder) addInnerBatch(rec Record) error {
	entries, err := DecodeBatch(rec.Body)
	for _, e := range entries {
		rec.Flag, rec.Body, rec.Properties = e.Flag, e.Body, e.Properties
		d.add(&rec, nil)
		rec.QueueOffset++
	}
	return err
}

func (d *decoder) add(rec *Record, err error) {
	if rec.Topic != nil && string(rec.Topic) != d.wireTopic {
		d.wireTopic = string(rec.Topic)
		d.topic = d.ns.Strip(d.wireTopic)
	}
	p := d.slab.nextMessage()
	p.Codec, p.Err = CodecOf(rec.SysFlag), err
	p.Topic, p.Body, p.Flag = d.topic, rec.Body, rec.Flag
	p.Queue = rocketmq.Queue{Topic: d.topic, Broker: d.from.Broker, ID: int(rec.QueueID)}
	p.Offset, p.LogOffset, p.Attempt = rec.QueueOffset, rec.LogOffset, int(rec.Reconsumes)+1
	p.BornAt, p.StoredAt = time.UnixMilli(rec.BornTime), time.UnixMilli(rec.StoreTime)
	p.BornHost, p.StoreHost = rec.BornHost, rec.StoreHost

	start := d.text.Len()
	d.text.Write(rec.Properties)
	p.System = rocketmq.SystemProperties(d.text.String()[start:])
	d.readProperties(p)
}

func (d *decoder) readProperties(p *Pulled) {
	isPopRetry := false
	for name, value := range Properties(string(p.System)) {
		switch name {
		case PropID:
			p.ID = value
		case PropTag:
			p.Tag = value
		case PropKeys:
			p.Keys = d.slab.splitKeys(value)
		case PropShardingKey, PropGoShardingKey:
			p.ShardingKey = value
		case PropRetryTopic:
			if IsRetryTopic(p.Queue.Topic) {
				p.Topic = d.ns.Strip(value)
			}
		case PropFirstPopTime:
			isPopRetry = true
		case PropCodec:
			// With the flag set too, another client has resent the body as it found it, and packed it again.
			if value == SnappyMark && p.Codec == Plain {
				p.Codec = Snappy
			}
		default:
			if !IsReserved(name) && name != PropMultiDispatch {
				if p.Properties == nil {
					p.Properties = d.slab.nextMap()
				}
				p.Properties[name] = value
			}
		}
	}
	if isPopRetry {
		hideOriginGroup(p)
	}
	if p.ID == "" { // the official Go client gives a batch's entries none
		p.ID = cmp.Or(p.System.Get(PropOriginID), p.OffsetID())
	}
}

// hideOriginGroup is for a message that a broker has retried for POP. In any other, that property is the user's.
func hideOriginGroup(p *Pulled) {
	delete(p.Properties, PropOriginGroup)
	if len(p.Properties) == 0 {
		p.Properties = nil
	}
}
