package producer

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/protocol"
)

const (
	maxDelayLevel = 18
	// maxPropertiesBytes leaves room for what a broker adds, so that a stored message can also be retried.
	maxPropertiesBytes = protocol.MaxPropertiesBytes - 1024
)

// newPending starts a send that begins now.
func (p *Producer) newPending(ctx context.Context, mode Mode, now time.Time) *pending {
	deadline, ok := ctx.Deadline()
	if !ok {
		deadline = now.Add(p.opts.SendTimeout)
	}
	s := sparePendings.Get().(*pending)
	s.mode, s.ctx, s.born, s.deadline = mode, ctx, now, deadline
	return s
}

// prepare takes msg through the first half of the pipeline: validate, intercept, encode, and choose a lane.
// system holds properties that the mode adds, encoded.
func (p *Producer) prepare(ctx context.Context, s *pending, msg *rocketmq.Message, system []byte) (err error) {
	if err = p.build(ctx, s, msg, system); err == nil {
		s.lane, err = p.chooseLane(ctx, s, msg)
	}
	return err
}

// build is prepare up to the choice of a lane.
func (p *Producer) build(ctx context.Context, s *pending, msg *rocketmq.Message, system []byte) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if err := p.validate(msg, s.mode); err != nil {
		return err
	}
	var scratch [256]byte
	props, err := protocol.AppendMessageProperties(scratch[:0], msg)
	if err == nil && len(p.opts.Interceptors) > 0 {
		if msg, err = p.intercept(ctx, s, msg); err == nil {
			props, err = protocol.AppendMessageProperties(scratch[:0], msg)
		}
	}
	if err != nil {
		return err
	}
	if err := p.encode(s, msg, append(props, system...)); err != nil {
		return err
	}
	p.traceSend(s, msg)
	return nil
}

func (p *Producer) validate(msg *rocketmq.Message, mode Mode) error {
	if msg == nil {
		return invalid("the message is nil")
	}
	if err := p.validateTopic(msg.Topic, mode); err != nil {
		return err
	}
	delayed := msg.DelayLevel != 0 || !msg.DeliverAt.IsZero()
	switch {
	case len(msg.Body) == 0:
		return invalid("Body is empty")
	case len(msg.Body) > p.opts.MaxMessageBytes:
		return fmt.Errorf("%w: Body is %d bytes, and MaxMessageBytes is %d", rocketmq.ErrTooLarge, len(msg.Body), p.opts.MaxMessageBytes)
	case msg.DelayLevel < 0 || msg.DelayLevel > maxDelayLevel:
		return invalid(fmt.Sprintf("DelayLevel is %d, and must be from 0 to %d", msg.DelayLevel, maxDelayLevel))
	case msg.DelayLevel != 0 && !msg.DeliverAt.IsZero():
		return invalid("DelayLevel and DeliverAt are both set")
	case delayed && msg.ShardingKey != "":
		return invalid("ShardingKey is set together with DelayLevel or DeliverAt, and a delay does not keep order")
	case delayed && (mode == ModeTransaction || mode == ModeReply):
		return invalid("DelayLevel and DeliverAt cannot be used in a " + mode.String())
	case msg.Target.Topic != "" && msg.Target.Topic != msg.Topic:
		return invalid(fmt.Sprintf("Target is a queue of %q, and Topic is %q", msg.Target.Topic, msg.Topic))
	}
	return nil
}

func (p *Producer) validateTopic(topic string, mode Mode) error {
	switch {
	case protocol.IsUnsendable(topic):
		return invalid(fmt.Sprintf("Topic %q is one of the broker's own", topic))
	case mode == ModeReply:
		return nil // not the user's choice
	}
	return p.cluster.Namespace().CheckTopic("Topic", topic)
}

// encode fills in s's id, class and entry. props holds all properties so far, and is not kept.
func (p *Producer) encode(s *pending, msg *rocketmq.Message, props []byte) error {
	s.res.ID, s.key, s.Flag = p.ids.Next(s.born), msg.ShardingKey, msg.Flag
	props = protocol.AppendProperty(props, protocol.PropID, s.res.ID)
	if msg.DelayLevel != 0 {
		props = protocol.AppendProperty(props, protocol.PropDelayLevel, strconv.Itoa(msg.DelayLevel))
	}
	if s.timed = !msg.DeliverAt.IsZero(); s.timed {
		props = protocol.AppendProperty(props, protocol.PropDeliverAt, strconv.FormatInt(max(msg.DeliverAt.UnixMilli(), 1), 10))
	}

	s.keyed, s.noWait = msg.ShardingKey != "", msg.NoWaitStore
	s.alone = s.mode != ModeBatch && (p.opts.DisableCoalescing || s.mode != ModeSync && s.mode != ModeAsync) ||
		msg.DelayLevel != 0 || s.timed || protocol.IsRetryTopic(msg.Topic) || msg.Properties[protocol.PropMultiDispatch] != ""

	s.Body, s.borrowed = msg.Body, true
	if codec := codecs[p.opts.Compression]; codec != protocol.Plain && len(msg.Body) >= p.opts.CompressFrom {
		packed, err := pack(codec, msg.Body)
		if err != nil {
			return fmt.Errorf("producer: compress Body: %w", err)
		}
		if packed != nil {
			s.Body, s.borrowed, s.codec = packed, false, codec
		}
		if s.codec == protocol.Snappy {
			props = protocol.AppendProperty(props, protocol.PropCodec, protocol.SnappyMark)
		}
	}
	if len(props) > maxPropertiesBytes {
		return fmt.Errorf("%w: Tag, Keys and Properties take %d bytes, and the limit is %d", rocketmq.ErrTooLarge, len(props), maxPropertiesBytes)
	}

	if s.mode == ModeAsync && s.borrowed { // so that the caller may reuse its buffer at once
		s.buffer = getBuffer(len(props) + len(s.Body))
		both := append(append(*s.buffer, props...), s.Body...)
		s.Properties, s.Body, s.borrowed = both[:len(props)], both[len(props):], false
	} else {
		if s.short == nil {
			s.short = new([128]byte)
		}
		s.Properties = append(s.short[:0], props...)
	}
	return nil
}

// pack returns body compressed, or nil if that is no smaller.
func pack(codec protocol.Codec, body []byte) ([]byte, error) {
	buf := getBuffer(len(body))
	defer putBuffer(buf)
	packed, err := codec.Pack(*buf, body)
	if err != nil || len(packed) >= len(body) {
		return nil, err
	}
	return slices.Clone(packed), nil
}
