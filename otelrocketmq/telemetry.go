// Package otelrocketmq reports a program's RocketMQ clients to OpenTelemetry, by its conventions for messaging.
//
// Give [Telemetry.Send] to a producer as an interceptor, [Telemetry.Process] to a Push or a Pop, and
// [Telemetry.Receive] to a Pull. Give their Stats methods to [Telemetry.ObserveProducer] and
// [Telemetry.ObserveConsumer]. The trace context travels in a message's properties, so one trace runs from the send
// through every attempt at handling it. The span of a batch or a poll only links to the sends.
//
// It is a module of its own, so that the library does not depend on OpenTelemetry.
package otelrocketmq

import (
	"context"
	"errors"
	"slices"
	"strconv"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/propagation"
	semconv "go.opentelemetry.io/otel/semconv/v1.37.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/rocketmq/rocketmq"
)

const scope = "github.com/rocketmq/rocketmq/otelrocketmq"

// Options configure a Telemetry. The zero value works.
type Options struct {
	// TracerProvider makes the spans. The default is OpenTelemetry's global one.
	TracerProvider trace.TracerProvider
	// MeterProvider makes the metrics. The default is OpenTelemetry's global one.
	MeterProvider metric.MeterProvider
	// Propagator writes the trace context into a message's properties, and reads it. The default is W3C trace context
	// and baggage.
	Propagator propagation.TextMapPropagator
	// Namespace is the value of the attribute messaging.rocketmq.namespace. Set it to the clients' Config.Namespace.
	// By default, that attribute is left out.
	Namespace string
}

// A Telemetry makes the spans and the metrics of producers and consumers. It may serve any number of clients.
type Telemetry struct {
	tracer     trace.Tracer
	meter      metric.Meter
	propagator propagation.TextMapPropagator
	common     []attribute.KeyValue

	sent, consumed        metric.Int64Counter
	sendTime, processTime metric.Float64Histogram
}

// New returns a Telemetry. It fails if the MeterProvider cannot create one of the instruments.
func New(opts Options) (*Telemetry, error) {
	if opts.TracerProvider == nil {
		opts.TracerProvider = otel.GetTracerProvider()
	}
	if opts.MeterProvider == nil {
		opts.MeterProvider = otel.GetMeterProvider()
	}
	if opts.Propagator == nil {
		opts.Propagator = propagation.NewCompositeTextMapPropagator(propagation.TraceContext{}, propagation.Baggage{})
	}
	t := &Telemetry{
		tracer:     opts.TracerProvider.Tracer(scope, trace.WithSchemaURL(semconv.SchemaURL)),
		meter:      opts.MeterProvider.Meter(scope, metric.WithSchemaURL(semconv.SchemaURL)),
		propagator: opts.Propagator,
		common:     withText([]attribute.KeyValue{semconv.MessagingSystemRocketMQ}, semconv.MessagingRocketMQNamespaceKey, opts.Namespace),
	}
	var failed error
	counter := func(name, description string) metric.Int64Counter {
		c, err := t.meter.Int64Counter(name, metric.WithUnit("{message}"), metric.WithDescription(description))
		failed = errors.Join(failed, err)
		return c
	}
	timer := func(name, description string) metric.Float64Histogram {
		h, err := t.meter.Float64Histogram(name, metric.WithUnit("s"), metric.WithDescription(description),
			metric.WithExplicitBucketBoundaries(0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.25, 0.5, 0.75, 1, 2.5, 5, 7.5, 10))
		failed = errors.Join(failed, err)
		return h
	}
	t.sent = counter("messaging.client.sent.messages", "Messages that a producer tried to send.")
	t.consumed = counter("messaging.client.consumed.messages", "Messages delivered to the application.")
	t.sendTime = timer("messaging.client.operation.duration", "Time from a send's start to its outcome.")
	t.processTime = timer("messaging.process.duration", "Time spent in a handler.")
	if failed != nil {
		return nil, failed
	}
	return t, nil
}

// Extract returns ctx with the trace context and baggage that a message carries. Use it to continue a trace after Poll,
// or for each message of a batch. With [Telemetry.Process], the context of a handler that gets one message has them
// already.
func (t *Telemetry) Extract(ctx context.Context, msg *rocketmq.Received) context.Context {
	return t.propagator.Extract(ctx, propagation.MapCarrier(msg.Properties))
}

// about returns the common attributes, a topic's and more, in a slice that appending does not change.
func (t *Telemetry) about(topic string, more ...attribute.KeyValue) []attribute.KeyValue {
	return slices.Clip(withText(slices.Concat(t.common, more), semconv.MessagingDestinationNameKey, topic))
}

func withText(attrs []attribute.KeyValue, key attribute.Key, value string) []attribute.KeyValue {
	if value == "" {
		return attrs
	}
	return append(attrs, key.String(value))
}

func describeMessage(m *rocketmq.Message) []attribute.KeyValue {
	attrs := []attribute.KeyValue{semconv.MessagingMessageBodySize(len(m.Body))}
	attrs = withText(attrs, semconv.MessagingRocketMQMessageTagKey, m.Tag)
	attrs = withText(attrs, semconv.MessagingRocketMQMessageGroupKey, m.ShardingKey)
	if len(m.Keys) > 0 {
		attrs = append(attrs, semconv.MessagingRocketMQMessageKeys(m.Keys...))
	}
	return attrs
}

// partition names a queue within its topic.
func partition(q rocketmq.Queue) attribute.KeyValue {
	return semconv.MessagingDestinationPartitionID(q.Broker + "/" + strconv.Itoa(q.ID))
}

// finish ends a span, and returns the attributes for the operation's metrics.
func finish(span trace.Span, attrs []attribute.KeyValue, err error) metric.MeasurementOption {
	if err != nil {
		kind := semconv.ErrorTypeKey.String(errorType(err))
		attrs = append(attrs, kind)
		span.SetAttributes(kind)
		span.SetStatus(codes.Error, err.Error())
	}
	span.End()
	return metric.WithAttributes(attrs...)
}

// errorType is one of a few values, so that it can label a metric.
func errorType(err error) string {
	for _, known := range []struct {
		err  error
		name string
	}{
		{rocketmq.ErrNotDurable, "not_durable"}, {rocketmq.ErrOutcomeUnknown, "outcome_unknown"}, {rocketmq.ErrDenied, "denied"},
		{rocketmq.ErrTopicNotFound, "topic_not_found"}, {rocketmq.ErrTooLarge, "too_large"}, {rocketmq.ErrInvalid, "invalid"},
		{rocketmq.ErrUnsupported, "unsupported"}, {rocketmq.ErrClosed, "closed"},
		{context.DeadlineExceeded, "timeout"}, {context.Canceled, "canceled"},
	} {
		if errors.Is(err, known.err) {
			return known.name
		}
	}
	return "_OTHER"
}
