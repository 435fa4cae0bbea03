package fetch

import (
	"context"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer/internal/fault"
	"github.com/rocketmq/rocketmq/internal/protocol"
)

const (
	// messageOverhead is about what a message takes in memory, beyond its bytes on the wire and a copy of its properties.
	messageOverhead = 512
	// propertyOverhead is the same for each entry in its map of properties.
	propertyOverhead = 128
)

// admit puts as much of an answer in the buffer as the budget allows, and leaves the rest to be pulled again.
// It reports whether the answer had anything to give. What the buffer takes is no longer in p.reserved.
func (f *Fetcher) admit(ctx context.Context, p *pull) (progressed bool) {
	wentAhead := p.done != nil
	if wentAhead && p.Offset != f.Buffer.Demand().Offset {
		return true // the pull before it did not get this far, so this answer says nothing about the next pull
	}
	d := decode(f.env.NS, f.Queue, p, f.recycler)
	if p.resp.Code == protocol.Success {
		f.sizes.oneByOne = d.needsOneByOne
	}
	f.stride.learn(p, len(d.messages), d.next)
	f.history.noteSegment(p.resp.OffsetDelta)
	f.history.note(d.messages)

	fetched := f.fitBudget(p, d)
	took := time.Since(p.sentAt)
	f.refreshLogicalEnd(ctx, p, d.next)
	f.setEnd(p.resp.MaxOffset, true)
	f.reportDamaged(ctx, fetched)
	if f.Buffer.Add(ctx, fetched) {
		p.reserved -= fetched.Bytes
		f.Meter.Fetched(len(fetched.Messages))
		if !p.Hold {
			f.Meter.PullTook(took)
		}
	}
	return fetched.Next > p.Offset || f.sizes.neededBytes > 0
}

// fitBudget returns the wanted messages of an answer that could be charged to p, decompressed.
func (f *Fetcher) fitBudget(p *pull, d decoded) Fetched {
	bytes := memoryOf(p.resp.Body, d.messages)
	if len(d.messages) > 0 {
		f.sizes.perMessage = bytes / len(d.messages)
	}
	f.sizes.neededBytes = 0
	f.sizes.neededForCount = p.Count

	msgs, anyCompressed := keepWanted(p, d.messages)
	if len(msgs) == 0 {
		return Fetched{From: p.Offset, Next: d.next}
	}
	if !f.reserve(p, bytes) {
		f.sizes.neededBytes = bytes
		f.stride.forget()
		return Fetched{From: p.Offset, Next: p.Offset}
	}
	fetched := Fetched{From: p.Offset, Next: d.next, Messages: msgs, Bytes: bytes, Memory: d.memory}
	if anyCompressed {
		f.decompress(p, &fetched)
	}
	return fetched
}

// memoryOf is what decoded messages take, before any is decompressed. They all point into body, and keep it alive.
func memoryOf(body []byte, msgs []protocol.Pulled) int {
	bytes := cap(body)
	for i := range msgs {
		bytes += messageOverhead + len(msgs[i].System) + propertyOverhead*len(msgs[i].Properties)
	}
	return bytes
}

// keepWanted drops, in place, the messages that the broker sent but that were not asked for.
func keepWanted(p *pull, msgs []protocol.Pulled) (wanted []protocol.Pulled, anyCompressed bool) {
	kept := 0
	for i := range msgs {
		m := &msgs[i]
		if m.Offset < p.Offset {
			continue // a batch that the broker stores as one record may begin before the offset
		}
		if m.Err == nil && !p.Filter.MatchesTag(m.Tag) {
			continue
		}
		anyCompressed = anyCompressed || m.Codec != protocol.Plain
		if kept != i {
			msgs[kept] = *m
		}
		kept++
	}
	return msgs[:kept], anyCompressed
}

// reserve makes p hold at least that many bytes of the budget, if they fit.
func (f *Fetcher) reserve(p *pull, bytes int) bool {
	if bytes <= p.reserved {
		return true
	}
	if !f.Budget.Take(bytes-p.reserved, p.reserved) {
		return false
	}
	p.reserved = bytes
	return true
}

// decompress goes through the messages while they fit both the budget and this queue's part of it.
// It cuts the rest off, to be pulled again.
func (f *Fetcher) decompress(p *pull, fetched *Fetched) {
	fit := f.decompressWhileRoom(p, fetched)
	if fit == len(fetched.Messages) {
		return
	}
	f.stride.forget()
	fetched.Next = fetched.Messages[fit].Offset
	clear(fetched.Messages[fit:])
	fetched.Messages = fetched.Messages[:fit]
	if fit == 0 {
		fetched.Bytes = 0
	}
}

// decompressWhileRoom returns how many messages fit, and adds their bodies to fetched.Bytes.
func (f *Fetcher) decompressWhileRoom(p *pull, fetched *Fetched) (fit int) {
	f.decompressing <- struct{}{}
	defer func() { <-f.decompressing }()
	byteLimit := max(p.reserved, min(readAheadBytes, f.Budget.FairShare()))
	compressedBytes := fetched.Bytes
	compressedPerMessage := f.sizes.perMessage

	for i := range fetched.Messages {
		m := &fetched.Messages[i]
		if m.Codec == protocol.Plain {
			continue
		}
		if err := f.env.Cluster.Unpack(m); err != nil {
			continue // the message is now marked as damaged
		}
		bytes := fetched.Bytes + len(m.Body)
		averageBody := (bytes - compressedBytes) / (i + 1)
		f.sizes.perMessage = compressedPerMessage + averageBody

		// The first message may exceed the limit, or a large message could never be read.
		if i > 0 && bytes > byteLimit {
			return i
		}
		if !f.reserve(p, bytes) {
			if i == 0 {
				f.sizes.neededBytes = bytes
			}
			return i
		}
		fetched.Bytes = bytes
		if bytes+averageBody > byteLimit {
			return i + 1 // the next one would most likely be decompressed for nothing
		}
	}
	return len(fetched.Messages)
}

// reportDamaged reports the damaged messages that the buffer is about to take, before anything else can happen to them.
func (f *Fetcher) reportDamaged(ctx context.Context, fetched Fetched) {
	for i := range fetched.Messages {
		m := &fetched.Messages[i]
		if m.Err != nil && f.Buffer.Expects(ctx, fetched.From) {
			shown := m.Received // a copy, since the user may change it
			f.env.Faults.Report(&rocketmq.OpError{Op: fault.OpDecode, Queue: m.Queue, Message: &shown, Err: m.Err})
		}
	}
}
