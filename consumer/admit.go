package consumer

import (
	"context"
	"encoding/binary"
	"fmt"
	"strings"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/protocol"
)

const (
	// messageOverhead is about what a message takes beyond its bytes on the wire and a copy of its properties.
	messageOverhead = 512
	// propertyOverhead is the same for each entry in its map of properties.
	propertyOverhead = 128
)

// admit puts as much of an answer in the ledger as the budget allows, and leaves the rest to be pulled again.
// It reports whether the answer had anything to give.
func (f *fetcher) admit(ctx context.Context, p *pull, h *protocol.PullResponse) (progressed bool) {
	e, q := f.e, f.q
	if f.misplaced(p) {
		return true
	}
	msgs, next := f.decode(p, h)
	f.foresee(p, h, len(msgs), next)

	bytes, packed, kept := len(p.resp.Body), false, 0
	for i := range msgs {
		m := &msgs[i]
		bytes += messageOverhead + len(m.System) + propertyOverhead*len(m.Properties)
		// The broker compares only the hashes of tags, and an inner batch may begin before the offset asked for.
		if m.Offset >= p.offset && (p.filter.tags == nil || m.Err != nil || p.filter.tags[m.Tag]) {
			if packed = packed || m.Codec != protocol.Plain; kept != i {
				msgs[kept] = *m
			}
			kept++
		}
	}
	if len(msgs) > 0 {
		f.cost = bytes / len(msgs)
	}
	if msgs = msgs[:kept]; kept == 0 {
		bytes = 0
	}
	f.need, f.needFor = 0, p.count
	if !f.charge(p, bytes) {
		f.need, f.stride, next, msgs = bytes, 0, p.offset, nil
	} else if packed {
		var fit int
		if fit, bytes = f.unpack(p, msgs, bytes); fit < len(msgs) {
			f.stride, next = 0, msgs[fit].Offset
			clear(msgs[fit:])
			msgs = msgs[:fit]
		}
	}
	slots, damaged := makeSlots(msgs)
	if len(slots) == 0 {
		bytes = 0
	}

	now := time.Now()
	e.mu.Lock()
	defer e.mu.Unlock()
	q.end, q.endSeen, q.lastFetch = h.MaxOffset, now, now
	current := func() bool { return ctx.Err() == nil && !q.paused && p.offset == q.next }
	if len(damaged) > 0 && current() {
		e.mu.Unlock()
		for _, fault := range damaged {
			e.cluster.Report(fault)
		}
		e.mu.Lock()
	}
	if current() {
		q.sub.rates.pulled(len(slots), now.Sub(p.began), p.suspend)
		q.add(slots, bytes, next, now)
		p.reserved -= bytes
		e.offer(q)
	}
	e.budget.refund(p.reserved)
	p.reserved = 0
	return next > p.offset || f.need > 0
}

// misplaced reports whether p went ahead to an offset that its predecessor did not reach. Its answer then says
// nothing about the pull that comes next.
func (f *fetcher) misplaced(p *pull) bool {
	if p.done == nil {
		return false
	}
	f.e.mu.Lock()
	defer f.e.mu.Unlock()
	return p.offset != f.q.next
}

// decode returns an answer's messages, ascending, and the offset that follows them.
func (f *fetcher) decode(p *pull, h *protocol.PullResponse) (msgs []protocol.Pulled, next int64) {
	id, body := f.q.id, p.resp.Body
	if next = max(h.NextOffset, p.offset); p.resp.Code != protocol.Success {
		return nil, next
	}
	msgs, damage := protocol.DecodeMessages(body, f.e.ns, id)
	f.single = damage != nil
	switch {
	case damage == nil:
	case len(msgs) > 0:
		next = max(min(next, msgs[len(msgs)-1].Offset+h.OffsetDelta+1), p.offset)
	case p.count > 1:
		return nil, p.offset
	default:
		// The body is one record, so its length is the size that it should have had.
		if len(body) >= protocol.MinRecordBytes {
			binary.BigEndian.PutUint32(body, uint32(len(body)))
			msgs, _ = protocol.DecodeMessages(body, f.e.ns, id)
		}
		if len(msgs) != 1 || msgs[0].Offset+h.OffsetDelta != next-1 {
			msgs = []protocol.Pulled{{Received: rocketmq.Received{Offset: next - 1 - h.OffsetDelta, LogOffset: -1, Attempt: 1}}}
		}
		msgs[0].Err, f.single = damage, false
	}

	last := int64(-1)
	for i := range msgs {
		m := &msgs[i]
		if m.Queue, m.Offset = id, m.Offset+h.OffsetDelta; m.Offset > last && m.Offset < next && (m.Err == nil || m.Offset >= p.offset) {
			last = m.Offset
			continue
		}
		// Where even the offset is wrong, the log offset cannot be trusted to name this message.
		m.Err = fmt.Errorf("stored message claims offset %d in a pull from %d to %d", m.Offset, p.offset, next)
		last = max(last+1, p.offset)
		m.Offset, m.LogOffset = last, -1
	}
	return msgs, max(next, last+1)
}

// foresee notes whether the next pulls can be sent before their predecessors are answered.
func (f *fetcher) foresee(p *pull, h *protocol.PullResponse, records int, next int64) {
	if p.done == nil {
		f.strides = 0
	}
	f.stride, f.strides = 0, f.strides+1
	if f.strides < restrideAfter && int64(records) == next-p.offset && h.MaxOffset-next >= 2*int64(records) {
		f.stride = records
	}
}

// charge makes p hold at least that many bytes of the budget.
func (f *fetcher) charge(p *pull, bytes int) bool {
	if bytes <= p.reserved {
		return true
	}
	f.e.mu.Lock()
	defer f.e.mu.Unlock()
	if !f.e.budget.take(bytes-p.reserved, p.reserved) {
		return false
	}
	p.reserved = bytes
	return true
}

// unpack goes through msgs while they fit the budget and the queue's part of it. It returns how many did, and what
// they take together with the bytes that were charged before.
func (f *fetcher) unpack(p *pull, msgs []protocol.Pulled, before int) (fit, bytes int) {
	e := f.e
	e.mu.Lock()
	part := max(p.reserved, min(aheadBytes, e.opts.MaxBufferedBytes/len(e.queues)))
	e.mu.Unlock()
	e.unpacking <- struct{}{}
	defer func() { <-e.unpacking }()
	packedCost := f.cost
	for bytes = before; fit < len(msgs); fit++ {
		m := &msgs[fit]
		if m.Codec == protocol.Plain || m.Unpack(e.cluster.MaxBodyBytes()) != nil {
			continue
		}
		grown := bytes + len(m.Body)
		f.cost = packedCost + (grown-before)/(fit+1)
		if fit > 0 && grown > part || !f.charge(p, grown) {
			if fit == 0 {
				f.need = grown
			}
			break
		}
		if bytes = grown; bytes+f.cost-packedCost > part {
			return fit + 1, bytes // rather than unpack one more for nothing
		}
	}
	return fit, bytes
}

func makeSlots(msgs []protocol.Pulled) (slots []slot, damaged []*rocketmq.OpError) {
	slots = make([]slot, len(msgs))
	for i := range msgs {
		m := &msgs[i]
		slots[i] = slot{
			msg: &m.Received, topic: m.Topic, offset: m.Offset, logOffset: m.LogOffset,
			storedAt: m.StoredAt.UnixMilli(), attempt: m.Attempt, doomed: m.Err != nil,
		}
		if m.Err != nil {
			damaged = append(damaged, &rocketmq.OpError{Op: "decode", Queue: m.Queue, Message: &m.Received, Err: m.Err})
		}
	}
	return slots, damaged
}

// offsetMoved follows the broker to another offset: an operator's reset on 5.x, or the nearest one that exists.
func (f *fetcher) offsetMoved(ctx context.Context, p *pull, h *protocol.PullResponse) {
	e, q := f.e, f.q
	reset := strings.Contains(p.resp.Remark, "OFFSET_RESET") || h.MinOffset <= p.offset && p.offset <= h.MaxOffset
	f.stride = 0
	e.mu.Lock()
	// A reset is told only once, so it counts whichever pull brings it.
	if !reset && (ctx.Err() != nil || p.offset != q.next) {
		e.mu.Unlock()
		return
	}
	next := h.NextOffset
	switch q.end = h.MaxOffset; {
	case reset:
		e.moveTo(q, next)
	case next > p.offset:
		q.next = next // what was fetched before the broker deleted it is still to be handled
		e.commitLane(q).join(e, q)
	default:
		next = min(next, q.position()) // the queue has lost its tail, and unfinished messages may lie before that
		e.moveTo(q, next)
	}
	e.mu.Unlock()

	if reset {
		e.logReset(q.id, next)
		return
	}
	e.cluster.Report(&rocketmq.OpError{Op: opPull, Queue: q.id, Err: fmt.Errorf(
		"offset %d is out of range, since the queue runs from %d to %d; going on from %d", p.offset, h.MinOffset, h.MaxOffset, next)})
}

func (e *engine) logReset(id rocketmq.Queue, offset int64) {
	e.cluster.Logger().Info("rocketmq: an operator reset the offset", "group", e.opts.Group, "queue", id.String(), "offset", offset)
}
