package otelrocketmq

import (
	"context"
	"errors"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	semconv "go.opentelemetry.io/otel/semconv/v1.37.0"

	"github.com/rocketmq/rocketmq/consumer"
	"github.com/rocketmq/rocketmq/producer"
)

// ObserveConsumer reports the lag of each queue that a consumer owns, the age of its oldest unfinished message, and the
// consumer's dead letters. It reports no lag for a queue whose end is unknown. A Pop has one lag for each topic and
// broker. group is the consumer's group, and stats is its Stats method. Unregister the result when the consumer closes.
func (t *Telemetry) ObserveConsumer(group string, stats func() consumer.Stats) (metric.Registration, error) {
	lag, lagErr := t.meter.Int64ObservableGauge("messaging.rocketmq.consumer.lag",
		metric.WithUnit("{message}"), metric.WithDescription("Messages in a queue past the committed offset."))
	age, ageErr := t.meter.Float64ObservableGauge("messaging.rocketmq.consumer.oldest_pending.age",
		metric.WithUnit("s"), metric.WithDescription("Time since the oldest message that is fetched but unfinished was stored."))
	dead, deadErr := t.meter.Int64ObservableCounter("messaging.rocketmq.consumer.dead_letters",
		metric.WithUnit("{message}"), metric.WithDescription("Messages sent to the dead-letter queue."))
	if err := errors.Join(lagErr, ageErr, deadErr); err != nil {
		return nil, err
	}
	ofGroup := semconv.MessagingConsumerGroupName(group)
	return t.meter.RegisterCallback(func(_ context.Context, o metric.Observer) error {
		s := stats()
		o.ObserveInt64(dead, s.DeadLettered, metric.WithAttributes(t.about("", ofGroup)...))
		for _, q := range s.Queues {
			var waited time.Duration
			if !q.OldestPending.IsZero() {
				waited = max(time.Since(q.OldestPending), 0)
			}
			ofQueue := metric.WithAttributes(t.about(q.Queue.Topic, ofGroup, partition(q.Queue))...)
			if q.End >= 0 {
				o.ObserveInt64(lag, q.End-q.Committed, ofQueue)
			}
			o.ObserveFloat64(age, waited.Seconds(), ofQueue)
		}
		return nil
	}, lag, age, dead)
}

// ObserveProducer reports a producer's buffered bytes and retries. The figures of several producers are added up. stats
// is the producer's Stats method. Unregister the result when the producer closes.
func (t *Telemetry) ObserveProducer(stats func() producer.Stats) (metric.Registration, error) {
	buffered, bufferedErr := t.meter.Int64ObservableUpDownCounter("messaging.rocketmq.producer.buffer.usage",
		metric.WithUnit("By"), metric.WithDescription("Bytes accepted and not yet sent."))
	retries, retriesErr := t.meter.Int64ObservableCounter("messaging.rocketmq.producer.retries",
		metric.WithUnit("{attempt}"), metric.WithDescription("Attempts beyond a message's first."))
	if err := errors.Join(bufferedErr, retriesErr); err != nil {
		return nil, err
	}
	attrs := metric.WithAttributes(t.common...)
	return t.meter.RegisterCallback(func(_ context.Context, o metric.Observer) error {
		s := stats()
		o.ObserveInt64(buffered, s.BufferedBytes, attrs)
		o.ObserveInt64(retries, s.Retries, attrs)
		return nil
	}, buffered, retries)
}

// ObserveHealth reports 1 while a producer or a consumer is healthy, and otherwise 0. health is its Health method, and
// name tells it from the other clients of the process. Unregister the result when the client closes.
func (t *Telemetry) ObserveHealth(name string, health func() error) (metric.Registration, error) {
	healthy, err := t.meter.Int64ObservableGauge("messaging.rocketmq.client.healthy",
		metric.WithDescription("1 if the client's Health returns nil, and otherwise 0."))
	if err != nil {
		return nil, err
	}
	ofClient := metric.WithAttributes(t.about("", attribute.String("messaging.rocketmq.client.name", name))...)
	return t.meter.RegisterCallback(func(_ context.Context, o metric.Observer) error {
		var value int64
		if health() == nil {
			value = 1
		}
		o.ObserveInt64(healthy, value, ofClient)
		return nil
	}, healthy)
}
