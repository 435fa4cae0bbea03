package otelrocketmq_test

import (
	"context"
	"fmt"
	"log"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer"
	"github.com/rocketmq/rocketmq/mockbroker"
	"github.com/rocketmq/rocketmq/otelrocketmq"
	"github.com/rocketmq/rocketmq/producer"
)

// One trace covers a message's send and its handler.
func Example() {
	ctx, stop := context.WithCancel(context.Background()) // in a service, use signal.NotifyContext
	defer stop()
	cluster, err := mockbroker.Start(mockbroker.Options{}) // for a real cluster, use a rocketmq.Config
	if err != nil {
		log.Fatal(err)
	}
	defer cluster.Close()

	spans := tracetest.NewSpanRecorder() // in a service, use an exporter
	telemetry, err := otelrocketmq.New(otelrocketmq.Options{TracerProvider: sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))})
	if err != nil {
		log.Fatal(err)
	}

	p, err := producer.New(cluster.Config(), producer.Options{Interceptors: []producer.Interceptor{telemetry.Send}})
	if err != nil {
		log.Fatal(err)
	}
	defer p.Close(context.WithoutCancel(ctx))
	if _, err := p.Send(ctx, &rocketmq.Message{Topic: "orders", Body: []byte("one coffee")}); err != nil {
		log.Fatal(err)
	}

	c, err := consumer.NewPush(cluster.Config(), consumer.PushOptions{
		Group: "billing", Start: rocketmq.Earliest(), Interceptors: []consumer.Interceptor{telemetry.Process},
	})
	if err != nil {
		log.Fatal(err)
	}
	gauges, err := telemetry.ObserveConsumer("billing", c.Stats)
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = gauges.Unregister() }()
	bill := func(context.Context, *rocketmq.Received) error {
		stop()
		return nil
	}
	if err := c.Subscribe(ctx, consumer.Subscription{Topic: "orders", Handler: bill}); err != nil {
		log.Fatal(err)
	}
	if err := c.Run(ctx); err != nil {
		log.Fatal(err)
	}

	send, process := spans.Ended()[0], spans.Ended()[1]
	fmt.Printf("%q is the parent of %q: %t\n", send.Name(), process.Name(), process.Parent().SpanID() == send.SpanContext().SpanID())
	// Output: "send orders" is the parent of "process orders": true
}
