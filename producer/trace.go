package producer

import (
	"slices"
	"sync"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/internal/trace"
)

// traceSettings are what a broker says about message tracing in its answer to a send.
type traceSettings struct {
	region   string
	traceOff bool
}

// A traceSettingsTable holds the latest traceSettings of each broker.
type traceSettingsTable struct {
	byBroker sync.Map // from the broker's name to its traceSettings
}

// of returns the settings of a broker. Until that broker has answered a send, they are RocketMQ's defaults.
func (t *traceSettingsTable) of(broker string) traceSettings {
	if settings, ok := t.byBroker.Load(broker); ok {
		return settings.(traceSettings)
	}
	return traceSettings{region: "DefaultRegion"}
}

// update takes the settings from a broker's answer, if it has any.
func (t *traceSettingsTable) update(broker string, resp *protocol.SendResponse) {
	settings := traceSettings{region: resp.Region, traceOff: resp.TraceOn == "false"}
	if settings.region != "" && settings != t.of(broker) {
		t.byBroker.Store(broker, settings)
	}
}

// traceSend adds an observer to m that writes its trace record. Like the Java client, it traces only stored messages.
func (p *Producer) traceSend(m *pending, msg *rocketmq.Message) {
	if p.tracer == nil || m.mode == ModeOneway {
		return
	}
	record := trace.Send{
		Group:     p.cluster.Namespace().Strip(p.group),
		Topic:     msg.Topic,
		Tag:       msg.Tag,
		Keys:      slices.Clone(msg.Keys),
		BodyBytes: len(msg.Body),
		Start:     m.bornAt,
	}
	switch {
	case m.mode == ModeTransaction:
		record.Kind = trace.Half
	case isDelayed(msg):
		record.Kind = trace.Delayed
	}
	m.observers = append(m.observers, func(res Result, _ error) {
		if !res.isStored() {
			return
		}
		broker := p.cluster.BrokerFor(res.Queue)
		settings := p.traceSettings.of(broker.Name)
		if settings.traceOff {
			return
		}
		record.ID = res.ID
		record.OffsetID = res.OffsetID()
		record.Region = settings.region
		record.BrokerAddr = broker.Master
		record.Cost = time.Since(m.bornAt)
		record.Success = m.err == nil // not the observer's error, which may be about a transaction or a reply
		p.tracer.Sent(record)
	})
}

// traceRecall writes the trace record for a recall that a broker has answered.
func (p *Producer) traceRecall(r *recall, success bool) {
	if p.traceSettings.of(r.queue.Broker).traceOff {
		return
	}
	p.tracer.Recalled(trace.Recall{
		Group:   p.cluster.Namespace().Strip(p.group),
		Topic:   r.queue.Topic,
		ID:      r.id,
		Region:  r.answer.Fields.Get(protocol.PropRegion),
		Success: success,
	})
}

// traceDecision writes the trace record for the end of a transaction.
func (p *Producer) traceDecision(d decision) {
	settings := p.traceSettings.of(d.half.Broker)
	if settings.traceOff {
		return
	}
	p.tracer.Ended(trace.End{
		Group:         p.cluster.Namespace().Strip(p.group),
		Topic:         d.msg.Topic,
		ID:            d.half.ID,
		Tag:           d.msg.Tag,
		Keys:          d.msg.Keys,
		BrokerAddr:    d.brokerAddr,
		Region:        settings.region,
		TransactionID: d.half.TransactionID,
		Decision:      d.state.sysFlag(),
		FromCheck:     d.fromCheck,
	})
}
