package producer

import (
	"slices"

	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/remoting"
)

const (
	// lastHeaderCopyingVersion is RocketMQ 5.3.3. Up to that version, a broker copies the properties in the header of a
	// batch to each of its messages, in place of the message's own values.
	lastHeaderCopyingVersion = 479
	// propertiesLengthBytes is the size of the length field between the body and the properties of a message in a batch.
	propertiesLengthBytes = 2
)

// encodeLocked returns the command that sends msgs. The accumulator's mutex must be held.
func (r *request) encodeLocked(msgs []*pending, to master) *remoting.Command {
	p := r.accumulator.producer
	first := msgs[0]
	h := protocol.SendRequest{
		Group:          p.group,
		Topic:          r.accumulator.wireTopic,
		Broker:         r.to.broker.Name,
		QueueID:        int32(r.to.queue.ID),
		TemplateTopic:  protocol.TemplateTopic,
		TemplateQueues: int32(p.opts.NewTopicQueues),
		SysFlag:        first.class.codec.SysFlag(),
		BornTime:       first.bornAt.UnixMilli(),
		Batch:          len(msgs) > 1,
	}

	var scratch [256]byte
	headerProps := scratch[:0]
	var body []byte
	if h.Batch {
		body = r.encodeBatchLocked(msgs, to)
		if keyGoesInHeader(msgs, to) {
			headerProps = protocol.AppendProperty(headerProps, protocol.PropShardingKey, first.shardingKey)
		}
	} else {
		if first.bodyIsCallers && !r.isRunByCaller() {
			// The caller may give up and reuse its body while the worker still writes it.
			first.Body = slices.Clone(first.Body)
			first.bodyIsCallers = false
		}
		body = first.Body
		h.Flag = first.Flag
		headerProps = append(headerProps, first.Properties...)
	}
	if first.class.noWaitStore {
		headerProps = protocol.AppendProperty(headerProps, protocol.PropWait, "false")
	}
	h.Properties = string(headerProps)

	// A batch also uses ReqSend, because RocketMQ 4.9 does not check the topic's permissions on ReqSendBatch.
	code := int32(protocol.ReqSend)
	switch first.mode {
	case ModeTransaction:
		h.SysFlag |= protocol.FlagTxPrepared
	case ModeReply:
		code = protocol.ReqSendReply
	}
	return protocol.NewCommand(code, &h, body)
}

// keyGoesInHeader reports whether the header of a batch must have the sharding key of its first message. A 5.x proxy
// reads the header to learn whether the messages are ordered.
func keyGoesInHeader(msgs []*pending, to master) bool {
	if !to.isV5() {
		return false
	}
	if to.version > lastHeaderCopyingVersion {
		return true
	}
	// An older broker would give the first key to all messages, so a batch with different keys has none in its header.
	// An older proxy refuses such a batch, and the request then sends each message by itself.
	hasOtherKey := func(m *pending) bool { return m.shardingKey != msgs[0].shardingKey }
	return !slices.ContainsFunc(msgs, hasOtherKey)
}

// encodeBatchLocked returns the body of a batch request. The accumulator's mutex must be held.
//
// Each message then points to its bytes inside that body, and gives up its own buffer. So a request in flight holds
// only one copy of each message.
func (r *request) encodeBatchLocked(msgs []*pending, to master) []byte {
	var scratch [128]byte
	var extraProps []byte
	if to.isV5() {
		extraProps = r.accumulator.producer.appendBrokerProperties(scratch[:0], r.to.broker.Name)
	}
	size := 0
	for _, m := range msgs {
		size += m.size() + len(extraProps)
	}

	buffer := getBuffer(size)
	body := *buffer
	for _, m := range msgs {
		body = m.Append(body, extraProps)
		// The body now ends with m.Body, the length of the properties, m.Properties and extraProps.
		propsEnd := len(body) - len(extraProps)
		propsStart := propsEnd - len(m.Properties)
		bodyEnd := propsStart - propertiesLengthBytes
		bodyStart := bodyEnd - len(m.Body)
		m.Properties = body[propsStart:propsEnd]
		m.Body = body[bodyStart:bodyEnd]
		m.bodyIsCallers = false
		putBuffer(m.buffer)
		m.buffer = nil
	}
	putBuffer(r.buffer) // from the attempt before this one
	r.buffer = buffer
	return body
}

// appendBrokerProperties appends the properties that a 5.x broker adds to a single message, but not to the messages of
// a batch. The Java client needs them to reply to a message and to trace it.
func (p *Producer) appendBrokerProperties(dst []byte, broker string) []byte {
	b := p.cluster.Broker(broker)
	if b == nil {
		return dst
	}
	settings := p.traceSettings.of(broker)
	dst = protocol.AppendProperty(dst, protocol.PropCluster, b.Cluster)
	dst = protocol.AppendProperty(dst, protocol.PropRegion, settings.region)
	if settings.traceOff {
		dst = protocol.AppendProperty(dst, protocol.PropTraceOn, "false")
	}
	return dst
}

// extraBytesPerMessage returns how many bytes appendBrokerProperties adds to each message in a batch for that broker.
// Until the broker's version is known, it assumes 5.x.
func (p *Producer) extraBytesPerMessage(broker string) int {
	if b := p.cluster.Broker(broker); b != nil && p.cluster.KnownV4(b.Master) {
		return 0
	}
	var scratch [128]byte
	return len(p.appendBrokerProperties(scratch[:0], broker))
}
