package producer

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/protocol"
)

// maxPropertiesBytes is below the broker's limit. A broker adds properties of its own, and the message must still fit
// when a consumer sends it back for a retry.
const maxPropertiesBytes = protocol.MaxPropertiesBytes - 1024

// prepare fills in m from msg, and chooses its accumulator. It runs on the caller's goroutine. modeProps are the encoded
// properties that the mode adds.
func (p *Producer) prepare(ctx context.Context, m *pending, msg *rocketmq.Message, modeProps []byte) error {
	if err := p.build(ctx, m, msg, modeProps); err != nil {
		return err
	}
	return p.chooseAccumulator(ctx, m, msg)
}

// build validates msg, runs the interceptors, and encodes the result into m.
func (p *Producer) build(ctx context.Context, m *pending, msg *rocketmq.Message, modeProps []byte) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if err := p.validate(msg, m.mode); err != nil {
		return err
	}
	// Encoding the properties also validates them, so it comes first: interceptors see only valid messages.
	var scratch [256]byte
	props, err := protocol.AppendMessageProperties(scratch[:0], msg)
	if err != nil {
		return err
	}
	if len(p.opts.Interceptors) > 0 {
		msg, err = p.intercept(ctx, m, msg)
		if err != nil {
			return err
		}
		props, err = protocol.AppendMessageProperties(scratch[:0], msg)
		if err != nil {
			return err
		}
	}
	props = append(props, modeProps...)
	if err := p.encodeMessage(m, msg, props); err != nil {
		return err
	}
	p.traceSend(m, msg)
	return nil
}

// encodeMessage gives m its id, its class and its bytes. props are the properties so far. It does not keep that slice.
func (p *Producer) encodeMessage(m *pending, msg *rocketmq.Message, props []byte) error {
	m.result.ID = p.ids.Next(m.bornAt)
	m.Flag = msg.Flag
	m.shardingKey = msg.ShardingKey
	m.hasDeliverAt = !msg.DeliverAt.IsZero()
	m.class = class{hasKey: msg.ShardingKey != "", noWaitStore: msg.NoWaitStore, alone: p.mustGoAlone(msg, m.mode)}
	if err := p.encodeBody(m, msg.Body); err != nil {
		return err
	}

	props = protocol.AppendProperty(props, protocol.PropID, m.result.ID)
	if msg.DelayLevel != 0 {
		props = protocol.AppendProperty(props, protocol.PropDelayLevel, strconv.Itoa(msg.DelayLevel))
	}
	if m.hasDeliverAt {
		unixMilli := max(msg.DeliverAt.UnixMilli(), 1)
		props = protocol.AppendProperty(props, protocol.PropDeliverAt, strconv.FormatInt(unixMilli, 10))
	}
	if m.class.codec == protocol.Snappy {
		props = protocol.AppendProperty(props, protocol.PropCodec, protocol.SnappyMark)
	}
	if len(props) > maxPropertiesBytes {
		return fmt.Errorf("%w: Tag, Keys and Properties take %d bytes, and the limit is %d", rocketmq.ErrTooLarge, len(props), maxPropertiesBytes)
	}

	if m.mode == ModeAsync && m.bodyIsCallers { // the caller of SendAsync may reuse its body at once
		m.copyPropertiesAndBody(props)
	} else {
		m.copyProperties(props)
	}
	return nil
}

// mustGoAlone reports whether a message needs a request of its own.
func (p *Producer) mustGoAlone(msg *rocketmq.Message, mode Mode) bool {
	// A broker refuses these messages in a batch, or treats them differently there.
	if isDelayed(msg) || protocol.IsRetryTopic(msg.Topic) || msg.Properties[protocol.PropMultiDispatch] != "" {
		return true
	}
	switch mode {
	case ModeBatch:
		return false
	case ModeSync, ModeAsync:
		return p.opts.DisableCoalescing
	default:
		return true
	}
}

// encodeBody sets the body of m. It compresses a large body, unless that does not make it smaller.
func (p *Producer) encodeBody(m *pending, body []byte) error {
	m.Body = body
	m.bodyIsCallers = true
	codec := codecs[p.opts.Compression]
	if codec == protocol.Plain || len(body) < p.opts.CompressFrom {
		return nil
	}

	buf := getBuffer(len(body))
	defer putBuffer(buf)
	compressed, err := p.cluster.Pack(codec, *buf, body)
	if err != nil {
		return fmt.Errorf("producer: compress Body: %w", err)
	}
	if len(compressed) < len(body) {
		m.Body = slices.Clone(compressed)
		m.bodyIsCallers = false
		m.class.codec = codec
	}
	return nil
}

// copyProperties sets the properties of m to a copy of props.
func (m *pending) copyProperties(props []byte) {
	if m.smallProps == nil {
		m.smallProps = new([128]byte)
	}
	m.Properties = append(m.smallProps[:0], props...)
}

// copyPropertiesAndBody copies props and the body of m into one buffer, which m then owns.
func (m *pending) copyPropertiesAndBody(props []byte) {
	m.buffer = getBuffer(len(props) + len(m.Body))
	both := append(*m.buffer, props...)
	both = append(both, m.Body...)
	m.Properties = both[:len(props)]
	m.Body = both[len(props):]
	m.bodyIsCallers = false
}
