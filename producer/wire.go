package producer

import (
	"context"
	"slices"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/remoting"
)

// headerRoom is more than the header of a batch takes, signed and with the longest names.
const headerRoom = 4096

// A destination is a master to which there is a connection.
type destination struct {
	addr    string
	version int
}

func (d destination) v5() bool { return d.version >= protocol.FirstV5Version }

// lastCopyingVersion is 5.3.3, the last whose store copies the properties of a batch's header over each entry's own.
const lastCopyingVersion = 479

func (p *Producer) connect(ctx context.Context, q rocketmq.Queue, limit time.Duration) (to destination, err error) {
	if q.Broker == "" {
		return to, errNoQueue(q.Topic)
	}
	if to.addr, err = p.cluster.Master(ctx, q); err == nil {
		to.version, err = p.cluster.Connect(ctx, to.addr, limit)
	}
	return to, err
}

func (p *Producer) oneway(ctx context.Context, addr string, cmd *remoting.Command, limit time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	return p.cluster.Oneway(ctx, addr, cmd)
}

// appendBrokerProperties appends what a 5.x broker adds to a single message but not to the entries of a batch.
// Java's reply and trace code depend on it.
func (p *Producer) appendBrokerProperties(dst []byte, broker string) []byte {
	b := p.cluster.Broker(broker)
	if b == nil {
		return dst
	}
	t := p.health.traitsOf(broker)
	dst = protocol.AppendProperty(dst, protocol.PropCluster, b.Cluster)
	dst = protocol.AppendProperty(dst, protocol.PropRegion, t.region)
	if t.traceOff {
		dst = protocol.AppendProperty(dst, protocol.PropTraceOn, "false")
	}
	return dst
}

// entryExtraBytes is how much each entry of a batch to broker will grow by. Until the broker's line is known, it is
// taken for 5.x.
func (p *Producer) entryExtraBytes(broker string) int {
	if b := p.cluster.Broker(broker); b != nil && p.cluster.KnownV4(b.Master) {
		return 0
	}
	var scratch [128]byte
	return len(p.appendBrokerProperties(scratch[:0], broker))
}

// encode returns the command that stores sends, and marks them as written. The lane's mutex is held, so no caller can
// take a borrowed body back meanwhile.
func (r *request) encode(sends []*pending, to destination) *remoting.Command {
	l, p, first := r.lane, r.lane.p, sends[0]
	h := protocol.SendRequest{
		Group: p.group, Topic: l.wireTopic, Broker: r.queue.Broker, QueueID: int32(r.queue.ID),
		TemplateTopic: protocol.TemplateTopic, TemplateQueues: int32(p.opts.NewTopicQueues),
		SysFlag: first.codec.SysFlag(), BornTime: first.born.UnixMilli(), Batch: len(sends) > 1,
	}
	var (
		scratch [256]byte
		props   = scratch[:0]
		body    []byte
	)
	if h.Batch {
		var extra []byte
		if to.v5() {
			extra = p.appendBrokerProperties(scratch[128:128], h.Broker)
		}
		body = r.encodeBatch(sends, extra)
		// The proxy reads a request's message type from its header. An old one refuses a batch of mixed keys for
		// the lack of it, and those are then sent singly.
		otherKey := func(s *pending) bool { return s.key != first.key }
		if to.version > lastCopyingVersion || to.v5() && !slices.ContainsFunc(sends, otherKey) {
			props = protocol.AppendProperty(props, protocol.PropShardingKey, first.key)
		}
	} else {
		if first.borrowed && r.caller == nil {
			first.Body, first.borrowed = slices.Clone(first.Body), false
		}
		h.Flag, props, body = first.Flag, append(props, first.Properties...), first.Body
	}
	if first.noWait {
		props = protocol.AppendProperty(props, protocol.PropWait, "false")
	}
	h.Properties = string(props)
	for _, s := range sends {
		s.written = true
	}

	code := int32(protocol.ReqSend) // also for a batch: 4.9 does not check topic rights on ReqSendBatch
	switch first.mode {
	case ModeTransaction:
		h.SysFlag |= protocol.FlagTxPrepared
	case ModeReply:
		code = protocol.ReqSendReply
	}
	return protocol.NewCommand(code, &h, body)
}

// encodeBatch points each message at its copy in the body, so that a request in flight does not hold it twice.
func (r *request) encodeBatch(sends []*pending, extra []byte) []byte {
	size := 0
	for _, s := range sends {
		size += s.size() + len(extra)
	}
	buffer := getBuffer(size)
	body := *buffer
	for _, s := range sends {
		body = s.Append(body, extra)
		propsAt := len(body) - len(extra) - len(s.Properties)
		s.Properties = body[propsAt : propsAt+len(s.Properties)]
		s.Body, s.borrowed = body[propsAt-2-len(s.Body):propsAt-2], false
		putBuffer(s.buffer)
		s.buffer = nil
	}
	putBuffer(r.buffer)
	r.buffer = buffer
	return body
}
