package otelrocketmq_test

import (
	"context"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/baggage"
	"go.opentelemetry.io/otel/codes"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"
	"go.uber.org/goleak"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer"
	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/internal/test/suite/operating"
	"github.com/rocketmq/rocketmq/mockbroker"
	"github.com/rocketmq/rocketmq/otelrocketmq"
	"github.com/rocketmq/rocketmq/producer"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m, goleak.IgnoreCurrent()) }

// A recorder is a Telemetry whose spans and metrics stay in memory.
type recorder struct {
	*otelrocketmq.Telemetry
	t        *testing.T
	tracer   trace.Tracer
	exporter *tracetest.InMemoryExporter
	reader   *sdkmetric.ManualReader
}

func newRecorder(t *testing.T) *recorder {
	r := &recorder{t: t, exporter: tracetest.NewInMemoryExporter(), reader: sdkmetric.NewManualReader()}
	traces := sdktrace.NewTracerProvider(sdktrace.WithSyncer(r.exporter))
	r.tracer = traces.Tracer("test")
	var err error
	r.Telemetry, err = otelrocketmq.New(otelrocketmq.Options{TracerProvider: traces, MeterProvider: sdkmetric.NewMeterProvider(sdkmetric.WithReader(r.reader))})
	require.NoError(t, err)
	return r
}

// start makes the test parallel. It returns a mock that has the topic T, and a producer whose sends are recorded.
func start(t *testing.T) (*harness.Harness, *recorder, *producer.Producer) {
	t.Parallel()
	h, r := harness.OnMock(t, mockbroker.Options{}), newRecorder(t)
	h.SetQueues("T", 1)
	return h, r, h.Producer(producer.Options{Interceptors: []producer.Interceptor{r.Send}})
}

func (r *recorder) spans(name string) tracetest.SpanStubs {
	return slices.DeleteFunc(r.exporter.GetSpans(), func(s tracetest.SpanStub) bool { return s.Name != name })
}

// totals adds up a metric's points, or a histogram's counts, by the value of one attribute.
func (r *recorder) totals(name string, by attribute.Key) map[string]float64 {
	var all metricdata.ResourceMetrics
	require.NoError(r.t, r.reader.Collect(context.Background(), &all))
	totals := map[string]float64{}
	add := func(attrs attribute.Set, n float64) { value, _ := attrs.Value(by); totals[value.AsString()] += n }
	for _, m := range all.ScopeMetrics[0].Metrics {
		if m.Name != name {
			continue
		}
		var points []metricdata.DataPoint[int64]
		switch data := m.Data.(type) {
		case metricdata.Sum[int64]:
			points = data.DataPoints
		case metricdata.Gauge[int64]:
			points = data.DataPoints
		case metricdata.Gauge[float64]:
			for _, p := range data.DataPoints {
				add(p.Attributes, p.Value)
			}
		case metricdata.Histogram[float64]:
			for _, p := range data.DataPoints {
				add(p.Attributes, float64(p.Count))
			}
		}
		for _, p := range points {
			add(p.Attributes, float64(p.Value))
		}
	}
	return totals
}

func TestOneTraceRunsFromTheSendThroughAFailureToTheRetry(t *testing.T) {
	h, r, p := start(t)
	bag, err := baggage.Parse("tenant=acme")
	require.NoError(t, err)
	ctx, root := r.tracer.Start(baggage.ContextWithBaggage(h.Ctx, bag), "checkout")
	msg := &rocketmq.Message{Topic: "T", Tag: "paid", Keys: []string{"k"}, Body: []byte("x")}
	sent, err := p.Send(ctx, msg)
	require.NoError(t, err)
	require.Empty(t, msg.Properties)

	var inHandler harness.Log[trace.SpanContext]
	in := operating.Consume(h, consumer.PushOptions{Group: "G", Interceptors: []consumer.Interceptor{r.Process}}, func(ctx context.Context, m *rocketmq.Received) error {
		assert.Equal(t, "acme", baggage.FromContext(ctx).Member("tenant").Value())
		inHandler.Add(trace.SpanContextFromContext(ctx))
		return harness.FailFirst(1)(ctx, m)
	}, "T")
	in.Await(2)
	require.NoError(t, in.Close(ctx))

	send, attempts := r.spans("send T")[0], r.spans("process T")
	common := []attribute.KeyValue{
		attribute.String("messaging.system", "rocketmq"), attribute.String("messaging.destination.name", "T"),
		attribute.String("messaging.message.id", sent.ID), attribute.String("messaging.rocketmq.message.tag", "paid"),
		attribute.String("messaging.destination.partition.id", "broker-a/0"),
	}
	require.Equal(t, root.SpanContext(), send.Parent)
	require.Equal(t, trace.SpanKindProducer, send.SpanKind)
	require.Subset(t, send.Attributes, common)
	require.Len(t, attempts, 2)
	for i, span := range attempts {
		require.Equal(t, root.SpanContext().TraceID(), span.SpanContext.TraceID())
		require.Equal(t, send.SpanContext.SpanID(), span.Parent.SpanID())
		require.Equal(t, inHandler.All()[i], span.SpanContext)
		require.Equal(t, trace.SpanKindConsumer, span.SpanKind)
		require.Equal(t, []codes.Code{codes.Error, codes.Unset}[i], span.Status.Code)
		require.Subset(t, span.Attributes, append(common,
			attribute.String("messaging.consumer.group.name", "G"), attribute.Int("messaging.rocketmq.message.delivery_attempt", i+1)))
	}
	require.Equal(t, map[string]float64{"T": 1}, r.totals("messaging.client.sent.messages", "messaging.destination.name"))
	require.Equal(t, map[string]float64{"T": 2}, r.totals("messaging.client.consumed.messages", "messaging.destination.name"))
	require.Equal(t, map[string]float64{"": 1, "_OTHER": 1}, r.totals("messaging.process.duration", "error.type"))
}

func TestABatchFailureIsAnErrorOnlyIfItHoldsOne(t *testing.T) {
	h, r, p := start(t)
	harness.SendOne(t, p, harness.Text("T", "x"))
	errs := []error{rocketmq.ErrDenied, nil}
	handle := func(_ context.Context, msgs []*rocketmq.Received) error {
		return &consumer.BatchFailure{Errs: []error{errs[msgs[0].Attempt-1]}}
	}
	c := h.PushTo(consumer.PushOptions{Interceptors: []consumer.Interceptor{r.Process}}, consumer.Subscription{Topic: "T", BatchHandler: handle})
	h.AwaitCalls(2)
	h.Close(c)
	require.Equal(t, map[string]float64{"": 1, "denied": 1}, r.totals("messaging.process.duration", "error.type"))
}

func TestFailedSendsAndRetriesAreCounted(t *testing.T) {
	h, r, p := start(t)
	_, err := r.ObserveProducer(p.Stats)
	require.NoError(t, err)
	h.Mock.Broker(0).Inject(mockbroker.Fault{Op: mockbroker.Send, Times: 1, Effect: mockbroker.Busy})
	harness.SendOne(t, p, harness.Text("T", "x"))
	h.Mock.Broker(0).Inject(mockbroker.Fault{Op: mockbroker.Send, Effect: mockbroker.Denied})
	_, err = p.Send(h.Ctx, harness.Text("T", "x"))
	require.ErrorIs(t, err, rocketmq.ErrDenied)

	require.Equal(t, codes.Error, r.spans("send T")[1].Status.Code)
	require.Equal(t, map[string]float64{"": 1, "denied": 1}, r.totals("messaging.client.operation.duration", "error.type"))
	require.Equal(t, map[string]float64{"": 1}, r.totals("messaging.rocketmq.producer.retries", ""))
	require.Contains(t, r.totals("messaging.rocketmq.producer.buffer.usage", "messaging.system"), "rocketmq")
}

func TestAPollLinksToEachSendAndAForwardedMessageDropsItsOldContext(t *testing.T) {
	h, r, p := start(t)
	ctx := h.Ctx
	forwarded := &rocketmq.Message{Topic: "T", Body: []byte("x"), Properties: map[string]string{"baggage": "old=1", "mine": "kept"}}
	_, err := p.SendBatch(ctx, []*rocketmq.Message{forwarded, forwarded})
	require.NoError(t, err)
	harness.SendOne(t, h.Producer(producer.Options{}), harness.Text("T", "untraced"))

	c := h.NewPull(consumer.PullOptions{Group: "G", Interceptors: []consumer.Interceptor{r.Receive}})
	require.NoError(t, c.Subscribe(ctx, "T", rocketmq.Filter{}))
	require.NoError(t, c.Start(ctx))
	ctx, loop := r.tracer.Start(ctx, "loop")
	msgs, err := c.Poll(ctx, 10)
	require.NoError(t, err)
	require.Len(t, msgs, 3)

	poll := r.spans("poll T")[0]
	require.Equal(t, loop.SpanContext(), poll.Parent)
	require.Contains(t, poll.Attributes, attribute.Int("messaging.batch.message_count", 3))
	require.Len(t, poll.Links, 2)
	require.Len(t, r.spans("send T"), 2)
	for i, send := range r.spans("send T") {
		require.Equal(t, send.SpanContext.SpanID(), poll.Links[i].SpanContext.SpanID())
		require.Equal(t, send.SpanContext.SpanID(), trace.SpanContextFromContext(r.Extract(ctx, msgs[i])).SpanID())
		require.NotContains(t, msgs[i].Properties, "baggage")
		require.Equal(t, "kept", msgs[i].Properties["mine"])
	}
}

func TestLagIsAGauge(t *testing.T) {
	h, r, p := start(t)
	release := make(chan struct{})
	in := operating.Consume(h, consumer.PushOptions{Group: "G", MaxAttempts: 1}, func(ctx context.Context, m *rocketmq.Received) error {
		<-release
		return harness.FailFirst(1)(ctx, m)
	}, "T")
	gauges, err := r.ObserveConsumer("G", in.Stats)
	require.NoError(t, err)
	for range 5 {
		harness.SendOne(t, p, harness.Text("T", "x"))
	}
	of := func(name string) map[string]float64 {
		return r.totals("messaging.rocketmq.consumer."+name, "messaging.destination.name")
	}
	h.Await("a lag of 5", func() bool { return of("lag")["T"] == 5 && of("oldest_pending.age")["T"] > 0 })
	close(release)
	h.Await("no lag", func() bool {
		return of("lag")["T"] == 0 && of("oldest_pending.age")["T"] == 0 && of("dead_letters")[""] == 5
	})
	require.NoError(t, gauges.Unregister())
	require.Empty(t, of("lag"))
}

func TestAPopHasSpansAndALag(t *testing.T) {
	h, r, p := start(t)
	h.Topic = "T"
	bodies := []string{"0", "1", "2"}
	for _, body := range bodies {
		harness.SendOne(t, p, harness.Text(h.Topic, body))
	}
	gate := harness.NewGate(t)
	c := h.Pop(consumer.PopOptions{Concurrency: 1, Interceptors: []consumer.Interceptor{r.Process}}, gate.Handle)
	_, err := r.ObserveConsumer(h.Group, c.Stats)
	require.NoError(t, err)
	h.AwaitBodies([]string{"0"}) // AwaitCalls would move the clock past the invisible time
	require.InDelta(t, 2, r.totals("messaging.rocketmq.consumer.lag", "messaging.destination.name")[h.Topic], 0)

	gate.Open()
	h.AwaitBodies(bodies)
	h.Close(c)
	sends, calls := r.spans("send T"), r.spans("process T")
	require.Len(t, calls, 3)
	for i, span := range calls {
		require.Equal(t, sends[i].SpanContext.SpanID(), span.Parent.SpanID())
	}
}

func TestAnUnknownLagHasNoValue(t *testing.T) {
	r := newRecorder(t)
	_, err := r.ObserveConsumer("G", func() consumer.Stats {
		return consumer.Stats{Queues: []consumer.QueueStats{
			{Queue: rocketmq.Queue{Topic: "known"}, Committed: 3, End: 3},
			{Queue: rocketmq.Queue{Topic: "unknown"}, Committed: 3, End: -1},
		}}
	})
	require.NoError(t, err)
	assert.Equal(t, map[string]float64{"known": 0}, r.totals("messaging.rocketmq.consumer.lag", "messaging.destination.name"))
}

func TestTheHealthGaugeFollowsEachClient(t *testing.T) {
	h, r, _ := start(t)
	c := h.NewPush(consumer.PushOptions{})
	h.Subscribe(c, consumer.Subscription{Topic: "T"})
	_, err := r.ObserveHealth("billing", c.Health)
	require.NoError(t, err)
	_, err = r.ObserveHealth("other", func() error { return nil })
	require.NoError(t, err)
	healthy := func() map[string]float64 {
		return r.totals("messaging.rocketmq.client.healthy", "messaging.rocketmq.client.name")
	}
	assert.Equal(t, map[string]float64{"billing": 0, "other": 1}, healthy())
	require.NoError(t, c.Start(h.Ctx))
	assert.Equal(t, map[string]float64{"billing": 1, "other": 1}, healthy())
}

func TestTheLibraryDoesNotDependOnOpenTelemetry(t *testing.T) {
	module, err := os.ReadFile("../go.mod")
	require.NoError(t, err)
	require.NotContains(t, string(module), "opentelemetry")
}
