package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/cluster"
	"github.com/rocketmq/rocketmq/internal/protocol"
)

// A TraceKind is what a client did with a message.
type TraceKind string

// These are the kinds of event in a message trace.
const (
	TraceSend     TraceKind = "send"
	TraceDecision TraceKind = "decision" // of a transaction
	TraceRecall   TraceKind = "recall"
	TraceDelivery TraceKind = "delivery"
)

// A TraceEvent is one step in the life of a message.
type TraceEvent struct {
	Kind TraceKind
	// At is when the step began, by the client's clock.
	At time.Time
	// Group is the producer's or the consumer's, and Host is where the client's record came from.
	Group string
	Host  netip.Addr
	// Attempt is that of a delivery, from 1 on. It is 0 for the other kinds, and if the record of the start is lost.
	Attempt int
	// Took is how long a send or a delivery lasted.
	Took time.Duration
	// Outcome is "ok" or "failed". A delivery can also be "timed out", or "unfinished" while its end has no record.
	// A decision is "commit", "rollback" or "unknown".
	Outcome string
}

// Trace returns the message trace of one message, oldest event first. id is the message's ID. It reads
// Config.TraceTopic, or else DefaultTraceTopic. If that default topic does not exist, there are no events and no error.
//
// A missing event proves nothing. A client records events only if its trace is on, and it may drop some. This library
// does not record a one-way send. Each broker gives only its newest 64 trace messages for the id. If it gives that
// many, Trace returns their events with an error that matches ErrTooLarge. Over TLS, a 4.x broker gives ErrUnsupported.
func (c *Client) Trace(ctx context.Context, topic, id string) ([]TraceEvent, error) {
	id = strings.TrimSpace(id)
	if id == "" {
		return nil, fmt.Errorf("%w: id is empty", rocketmq.ErrInvalid)
	}
	if err := c.ns.CheckTopic("topic", topic); err != nil {
		return nil, err
	}
	// The trace topic is outside the namespace, so this makes its own requests.
	traceTopic := cmp.Or(c.cluster.Config().TraceTopic, rocketmq.DefaultTraceTopic)
	req := protocol.NewCommand(protocol.ReqRoute, &protocol.TopicRequest{Topic: traceTopic}, nil)
	route, err := decode[protocol.TopicRoute](c.cluster.CallNameServer(ctx, req))
	if errors.Is(err, rocketmq.ErrTopicNotFound) && c.cluster.Config().TraceTopic == "" {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("route of trace topic %q: %w", traceTopic, err)
	}
	all, err := c.cluster.AllBrokers(ctx) // the route's own IPv6 addresses cannot be dialled as they are
	if err != nil {
		return nil, err
	}
	brokers := slices.DeleteFunc(slices.Clone(all), func(b *cluster.Broker) bool {
		return !slices.ContainsFunc(route.Brokers, func(routed protocol.BrokerData) bool { return routed.Name == b.Name })
	})
	batches, err := gather(brokers, func(b *cluster.Broker) ([]*rocketmq.Received, error) { return c.traceBatches(ctx, b, traceTopic, id) })
	reader := traceReader{ns: c.ns, topic: c.ns.Strip(topic), id: id}
	for _, batch := range batches {
		reader.read(batch)
	}
	return reader.events(), err
}

// traceBatches returns the trace messages on one broker that have id as a key.
func (c *Client) traceBatches(ctx context.Context, b *cluster.Broker, traceTopic, id string) ([]*rocketmq.Received, error) {
	h := &protocol.QueryMessageRequest{Topic: traceTopic, Key: id, Max: maxHits, To: math.MaxInt64}
	resp, err := c.lookUp(ctx, b, protocol.ReqQueryMessage, h)
	if hasCode(err, protocol.QueryNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	pulled, decodeErr := protocol.DecodeMessages(resp.Body, "", rocketmq.Queue{Topic: traceTopic, Broker: b.Name})
	batches, openErr := c.openAll(pulled)
	if len(pulled) >= maxHits {
		err = fmt.Errorf("%w: broker %s gives only its newest %d trace messages, so early events may be missing", rocketmq.ErrTooLarge, b.Name, maxHits)
	}
	return batches, cluster.JoinErrors(decodeErr, openErr, err)
}

// A traceReader collects one message's events from trace messages, which hold the records of many.
type traceReader struct {
	ns        protocol.Namespace
	topic, id string

	seen       map[string]bool // the records, because a trace message can be stored or found twice
	list       []*TraceEvent
	deliveries map[string]*TraceEvent // by the id of the handler's call
}

// A traceRecord is the fields of a record. Their number depends on the client's release.
type traceRecord []string

func (r traceRecord) text(i int) string {
	if i >= len(r) || r[i] == "null" {
		return ""
	}
	return r[i]
}

func (r traceRecord) number(i int) int64 {
	n, _ := strconv.ParseInt(r.text(i), 10, 64) // a field that is missing counts as 0
	return n
}

func (r traceRecord) millis(i int) time.Duration {
	return time.Duration(r.number(i)) * time.Millisecond
}

func (r traceRecord) outcome(i int) string {
	if r.text(i) == "false" {
		return "failed"
	}
	return "ok"
}

func (t *traceReader) read(batch *rocketmq.Received) {
	if t.seen == nil {
		t.seen, t.deliveries = map[string]bool{}, map[string]*TraceEvent{}
	}
	for text := range strings.SplitSeq(string(batch.Body), "\x02") {
		if strings.Contains(text, t.id) && !t.seen[text] {
			t.seen[text] = true
			t.add(strings.Split(text, "\x01"), batch)
		}
	}
}

func (t *traceReader) add(r traceRecord, batch *rocketmq.Received) {
	host := batch.BornHost.Addr()
	if r[0] == "SubAfter" {
		if r.text(2) == t.id {
			t.endDelivery(r, batch)
		}
		return
	}
	if r.text(5) != t.id {
		return
	}
	event := &TraceEvent{At: time.UnixMilli(r.number(1)), Group: t.ns.Strip(r.text(3)), Host: host}
	switch r[0] {
	case "SubBefore":
		d := t.delivery(r.text(4), host)
		d.At, d.Group, d.Attempt = event.At, event.Group, int(r.number(6))+1
		return
	case "Pub":
		event.Kind, event.Took, event.Outcome = TraceSend, r.millis(10), r.outcome(13)
	case "EndTransaction":
		decisions := map[string]string{"COMMIT_MESSAGE": "commit", "ROLLBACK_MESSAGE": "rollback"}
		event.Kind, event.Outcome = TraceDecision, cmp.Or(decisions[r.text(11)], "unknown")
	case "Recall":
		event.Kind, event.Outcome = TraceRecall, r.outcome(6)
	default:
		return
	}
	if t.ns.Strip(r.text(4)) == t.topic {
		t.list = append(t.list, event)
	}
}

// delivery returns the event of a handler's call, whose two records may come in either order.
func (t *traceReader) delivery(call string, host netip.Addr) *TraceEvent {
	if t.deliveries[call] == nil {
		t.deliveries[call] = &TraceEvent{Kind: TraceDelivery, Host: host, Outcome: "unfinished"}
		t.list = append(t.list, t.deliveries[call])
	}
	return t.deliveries[call]
}

func (t *traceReader) endDelivery(r traceRecord, batch *rocketmq.Received) {
	const timedOut = 1 // in Java's ConsumeReturnType
	d := t.delivery(r.text(1), batch.BornHost.Addr())
	d.Took, d.Outcome = r.millis(3), r.outcome(4)
	if r.number(6) == timedOut && d.Outcome != "ok" {
		d.Outcome = "timed out"
	}
	if d.Attempt == 0 { // these stand until the record of the start is read
		d.At = time.UnixMilli(cmp.Or(r.number(7), batch.BornAt.UnixMilli())).Add(-d.Took)
		d.Group = t.ns.Strip(r.text(8))
	}
}

func (t *traceReader) events() (events []TraceEvent) {
	for _, e := range t.list {
		events = append(events, *e)
	}
	kinds := []TraceKind{TraceSend, TraceDecision, TraceRecall, TraceDelivery}
	slices.SortStableFunc(events, func(a, b TraceEvent) int {
		return cmp.Or(a.At.Compare(b.At), slices.Index(kinds, a.Kind)-slices.Index(kinds, b.Kind), a.Attempt-b.Attempt)
	})
	return events
}
