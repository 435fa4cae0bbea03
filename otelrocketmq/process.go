package otelrocketmq

import (
	"context"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	semconv "go.opentelemetry.io/otel/semconv/v1.37.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer"
)

// attemptKey is this package's own: the conventions have no attribute for it.
const attemptKey = attribute.Key("messaging.rocketmq.message.delivery_attempt")

// Process is a consumer.Interceptor for a Push or a Pop. Each call of a handler gets a span that links to its messages'
// sends. With one message the span is also a child of the send, and the handler's context has the sender's baggage.
func (t *Telemetry) Process(ctx context.Context, d *consumer.Delivery, next func(context.Context) error) error {
	if len(d.Messages) == 1 {
		ctx = t.Extract(ctx, d.Messages[0])
	}
	start := time.Now()
	ctx, span, attrs := t.deliver(ctx, d, "process", semconv.MessagingOperationTypeProcess, trace.SpanKindConsumer)
	err := next(ctx)
	t.processTime.Record(ctx, time.Since(start).Seconds(), finish(span, attrs, err))
	return err
}

// Receive is a consumer.Interceptor for a Pull. Each result of Poll gets a span in the caller's trace that links to its
// messages' sends. To continue a message's own trace after Poll, use [Telemetry.Extract].
func (t *Telemetry) Receive(ctx context.Context, d *consumer.Delivery, next func(context.Context) error) error {
	ctx, span, attrs := t.deliver(ctx, d, "poll", semconv.MessagingOperationTypeReceive, trace.SpanKindClient)
	err := next(ctx)
	finish(span, attrs, err)
	return err
}

// deliver counts the messages, and starts their span.
func (t *Telemetry) deliver(ctx context.Context, d *consumer.Delivery, operation string, operationType attribute.KeyValue, kind trace.SpanKind) (context.Context, trace.Span, []attribute.KeyValue) {
	about := func(topic string) []attribute.KeyValue {
		return t.about(topic, semconv.MessagingOperationName(operation), operationType, semconv.MessagingConsumerGroupName(d.Group))
	}
	var links []trace.Link
	counts := map[string]int64{}
	for _, m := range d.Messages {
		counts[m.Topic]++
		if sent := trace.SpanContextFromContext(t.Extract(trace.ContextWithSpan(ctx, nil), m)); sent.IsValid() {
			links = append(links, trace.Link{SpanContext: sent, Attributes: []attribute.KeyValue{semconv.MessagingMessageID(m.ID)}})
		}
	}
	var only string // a poll may mix topics
	for topic, n := range counts {
		t.consumed.Add(ctx, n, metric.WithAttributes(about(topic)...))
		if len(counts) == 1 {
			only = topic
		}
	}
	attrs := about(only)
	ctx, span := t.tracer.Start(ctx, strings.TrimSpace(operation+" "+only),
		trace.WithSpanKind(kind), trace.WithAttributes(attrs...), trace.WithLinks(links...))
	if span.IsRecording() {
		span.SetAttributes(describeDelivery(d.Messages)...)
	}
	return ctx, span, attrs
}

func describeDelivery(msgs []*rocketmq.Received) []attribute.KeyValue {
	if len(msgs) != 1 {
		return []attribute.KeyValue{semconv.MessagingBatchMessageCount(len(msgs))}
	}
	m := msgs[0]
	return append(describeMessage(&m.Message), semconv.MessagingMessageID(m.ID), partition(m.Queue), attemptKey.Int(m.Attempt))
}
