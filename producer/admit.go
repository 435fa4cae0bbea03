package producer

import (
	"context"
	"fmt"

	"github.com/rocketmq/rocketmq/internal/protocol"
)

// A message reserves its room in the budget before its body is compressed or copied. So a send that waits for room holds
// no memory but the caller's own.

// admit reserves room for a prepared message, and compresses its body. The message is then ready for its accumulator.
//
// If beforeWait is not nil, admit calls it before it waits for room. After an error, reject refunds the room.
func (p *Producer) admit(ctx context.Context, m *pending, beforeWait func()) error {
	if m.class.codec == protocol.Plain {
		return p.reserve(ctx, m, m.size(), beforeWait)
	}
	if err := p.reserveUncompressed(ctx, m, beforeWait); err != nil {
		return err
	}
	return p.compress(m)
}

// reserveUncompressed waits for m's turn to be compressed, and for its room. If it succeeds, compress must follow.
func (p *Producer) reserveUncompressed(ctx context.Context, m *pending, beforeWait func()) error {
	if err := p.budget.beginCompressing(ctx, m, beforeWait); err != nil {
		return err
	}
	err := p.reserve(ctx, m, m.size(), beforeWait)
	if err != nil {
		p.budget.endCompressing(p.budget.turnOf(m))
	}
	return err
}

// admitCopy is admit for SendAsync, whose caller may reuse its body at once. props are the properties from build.
func (p *Producer) admitCopy(ctx context.Context, m *pending, props []byte) error {
	if m.class.codec == protocol.Plain {
		if err := p.reserve(ctx, m, m.size()+len(props), nil); err != nil {
			return err
		}
		m.copyPropertiesAndBody(props)
		return nil
	}

	m.copyProperties(props)
	if err := p.reserveUncompressed(ctx, m, nil); err != nil {
		return err
	}
	if m.mayCompressAside() && p.aside.tryEnter() {
		m.setAside()
		return nil
	}
	if err := p.compress(m); err != nil {
		return err
	}
	if m.bodyIsCallers {
		m.copyPropertiesAndBody(m.Properties)
	}
	return nil
}

// reserve reserves room for m, which takes size bytes in a request.
func (p *Producer) reserve(ctx context.Context, m *pending, size int, beforeWait func()) error {
	cost := p.budget.costOf(size)
	if err := m.accumulator.checkShare(cost); err != nil {
		return err
	}
	reserved := p.budget.tryReserve(m, cost)
	if reserved {
		return nil
	}
	if beforeWait != nil {
		beforeWait()
	}
	if err := p.budget.reserve(ctx, m, cost, p.takeBackRoom); err != nil {
		return err
	}
	return m.accumulator.checkShare(cost) // it may have begun to fail during the wait
}

// compress compresses the body of m with the codec of its class, and refunds the room that this frees. If the body does
// not become smaller, m goes as it is. It ends the turn of reserveUncompressed.
func (p *Producer) compress(m *pending) error {
	turn := p.budget.turnOf(m)
	defer p.budget.endCompressing(turn)
	compressed, err := p.compressor.Shrink(m.class.codec, m.Body)
	if err != nil {
		return fmt.Errorf("producer: compress Body: %w", err)
	}
	if compressed == nil {
		m.class.codec = protocol.Plain
		if m.accumulator.kind != unpinned {
			return nil
		}
		m.accumulator = p.accumulators.forUnpinned(m.accumulator.queue.Topic, m)
		return m.accumulator.checkShare(m.reservedBytes)
	}

	m.Body = compressed
	m.bodyIsCallers = false
	if m.class.codec == protocol.Snappy {
		m.Properties = protocol.AppendProperty(m.Properties, protocol.PropCodec, protocol.SnappyMark)
	}
	p.budget.shrink(m, p.budget.costOf(m.size()))
	return checkPropertiesSize(m.Properties)
}
