package otelrocketmq

import (
	"context"
	"maps"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/propagation"
	semconv "go.opentelemetry.io/otel/semconv/v1.37.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/rocketmq/rocketmq/producer"
)

// Send is a producer.Interceptor. It gives each message a span, and writes that span's context into its properties.
func (t *Telemetry) Send(ctx context.Context, info *producer.SendInfo) (done func(producer.Result, error), err error) {
	start, topic, name := time.Now(), info.Message.Topic, "send "+info.Message.Topic
	if info.Mode == producer.ModeReply { // which goes to a client and not to a topic
		topic, name = "", "send"
	}
	attrs := t.about(topic, semconv.MessagingOperationName("send"), semconv.MessagingOperationTypeSend)
	ctx, span := t.tracer.Start(ctx, name, trace.WithSpanKind(trace.SpanKindProducer), trace.WithAttributes(attrs...))
	if span.IsRecording() {
		span.SetAttributes(describeSend(info)...)
	}

	// A message that is passed on still has the context that it came with.
	properties := info.Message.Properties
	for _, field := range t.propagator.Fields() {
		delete(properties, field)
	}
	carried := propagation.MapCarrier{}
	t.propagator.Inject(ctx, carried)
	maps.DeleteFunc(carried, func(_, value string) bool { return value == "" }) // which the producer would refuse
	maps.Copy(properties, carried)

	return func(res producer.Result, err error) {
		span.SetAttributes(withText(nil, semconv.MessagingMessageIDKey, res.ID)...)
		if res.Queue.Broker != "" {
			span.SetAttributes(partition(res.Queue))
		}
		outcome := finish(span, attrs, err)
		t.sent.Add(ctx, 1, outcome)
		t.sendTime.Record(ctx, time.Since(start).Seconds(), outcome)
	}, nil
}

func describeSend(info *producer.SendInfo) []attribute.KeyValue {
	m := &info.Message
	attrs := describeMessage(m)
	switch {
	case info.Mode == producer.ModeTransaction:
		return append(attrs, semconv.MessagingRocketMQMessageTypeTransaction)
	case m.DelayLevel != 0:
		return append(attrs, semconv.MessagingRocketMQMessageTypeDelay, semconv.MessagingRocketMQMessageDelayTimeLevel(m.DelayLevel))
	case !m.DeliverAt.IsZero():
		return append(attrs, semconv.MessagingRocketMQMessageTypeDelay, semconv.MessagingRocketMQMessageDeliveryTimestampKey.Int64(m.DeliverAt.UnixMilli()))
	case m.ShardingKey != "":
		return append(attrs, semconv.MessagingRocketMQMessageTypeFifo)
	}
	return append(attrs, semconv.MessagingRocketMQMessageTypeNormal)
}
