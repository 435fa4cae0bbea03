package producer

import (
	"slices"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/trace"
)

// traceSend has s traced once it is stored, as Java does.
func (p *Producer) traceSend(s *pending, msg *rocketmq.Message) {
	if p.tracer == nil || s.mode == ModeOneway {
		return
	}
	record := trace.Send{
		Group: p.cluster.Namespace().Strip(p.group), Topic: msg.Topic, Tag: msg.Tag, Keys: slices.Clone(msg.Keys),
		BodyBytes: len(msg.Body), Start: s.born,
	}
	switch {
	case s.mode == ModeTransaction:
		record.Kind = trace.Half
	case msg.DelayLevel != 0 || s.timed:
		record.Kind = trace.Delayed
	}
	s.observers = append(s.observers, func(res Result, _ error) {
		if t := p.health.traitsOf(res.Queue.Broker); res.offsetID != "" && !t.traceOff {
			record.ID, record.OffsetID, record.Region = res.ID, res.offsetID, t.region
			record.BrokerAddr, record.Cost, record.Success = p.cluster.Broker(res.Queue.Broker).Master, time.Since(s.born), s.err == nil
			p.tracer.Sent(record)
		}
	})
}

func (p *Producer) traceEnd(d decision) {
	if t := p.health.traitsOf(d.Broker); !t.traceOff {
		p.tracer.Ended(trace.End{
			Group: p.cluster.Namespace().Strip(p.group), Topic: d.msg.Topic, ID: d.ID, Tag: d.msg.Tag, Keys: d.msg.Keys,
			BrokerAddr: d.addr, Region: t.region, TransactionID: d.TransactionID, Decision: d.state.wire(), FromCheck: d.fromCheck,
		})
	}
}
