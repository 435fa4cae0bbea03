// Package harness gives a test a cluster, and the means to feed it, to start clients on it and to watch them.
// A test that uses only the harness runs unchanged on the mock and on real RocketMQ.
//
//	h := harness.OnMock(t, mockbroker.Options{})
//	h.UseNewTopic(2)
//	bodies := h.Send(10)
//	h.Push(consumer.PushOptions{}, nil)
//	h.AwaitBodies(bodies)
//
// A test of timeouts and periods uses [InBubble], where it is exact and takes no real time.
//
// A method that cannot do its job fails the test, so none returns an error. When the test ends, the harness closes
// the clients that it made and checks two things: each Close returns nil, and no client reported a fault that the
// test did not allow (see [Faults]).
//
// This package imports the library's clients. A test inside one of their packages cannot import it, and uses
// [testenv] and [mockenv] alone.
package harness

import (
	"context"
	"log/slog"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/cluster"
	"github.com/rocketmq/rocketmq/internal/test/testenv"
	"github.com/rocketmq/rocketmq/internal/test/testenv/mockenv"
	"github.com/rocketmq/rocketmq/mockbroker"
	"github.com/rocketmq/rocketmq/producer"
)

// A Harness belongs to one test. The test may change its fields, but not while another goroutine uses them.
type Harness struct {
	testenv.Env
	// Mock is the cluster behind Env, for a test to inspect or break. It is nil on real RocketMQ.
	Mock *mockbroker.Cluster

	T testing.TB
	// Ctx is for the test's own calls, and ends after [testenv.Patience], or in a bubble after [BubbleLimit].
	// Each method of the harness has its own limit.
	Ctx context.Context

	// Config is for the producers and consumers that are made from now on, and Operator for the admin clients.
	Config, Operator rocketmq.Config
	// Client and Feeder make the harness's own requests and sends, with Operator as it was when they were made.
	// Their faults are not recorded.
	Client *cluster.Client
	Feeder *producer.Producer

	// Topic and Group are what the methods use when they are given no other. They start as new names, which no broker
	// knows. Queues are the topic's, once UseNewTopic has created it.
	Topic, Group string
	Queues       []rocketmq.Queue
	// Start is for the consumers that are made from now on. It is Earliest at first.
	Start rocketmq.Position

	// Calls are the handler calls of every push consumer, in the order in which they began.
	Calls *Log[Call]
	// Faults are what the producers and consumers have passed to OnError.
	Faults *Faults

	members  *Log[Subscriber] // indexed by Call.Member
	sent     *atomic.Int64    // how many bodies Send has numbered
	inBubble bool             // waiting costs nothing, so the clients keep their default periods
}

// New returns a harness on a running cluster.
func New(t testing.TB, env testenv.Env) *Harness {
	t.Helper()
	base := Harness{Env: env, Config: env.ClientConfig(), Operator: env.ClientConfig()}
	base.Config.Logger = slog.New(slog.DiscardHandler) // or the lines of handlers that fail on purpose would bury a failed test
	return base.For(t)
}

// OnMock returns a harness on a mock cluster of its own.
func OnMock(t testing.TB, opts mockbroker.Options) *Harness {
	t.Helper()
	mock, env := mockenv.Start(t, opts)
	h := New(t, env)
	h.Mock = mock
	return h
}

// A Body is a test that can run on any harness.
type Body = func(*testing.T, *Harness)

// OnEachMock runs body in a parallel subtest for each of [mockenv.SuiteVersions], on a mock cluster with [mockenv.Options].
func OnEachMock(t *testing.T, body Body) {
	for _, v := range mockenv.SuiteVersions() {
		t.Run(v.String(), func(t *testing.T) {
			t.Parallel()
			body(t, OnMock(t, mockenv.Options(v)))
		})
	}
}

// For returns a harness for a subtest. It has h's cluster and configurations, and everything else is new.
func (h *Harness) For(t testing.TB) *Harness {
	t.Helper()
	sub := &Harness{
		Env: h.Env, Mock: h.Mock, T: t, Ctx: testenv.Context(t), Config: h.Config, Operator: h.Operator,
		Topic: testenv.Name("topic"), Group: testenv.Name("group"), Start: rocketmq.Earliest(),
		Calls: new(Log[Call]), Faults: newFaults(t), members: new(Log[Subscriber]), sent: new(atomic.Int64),
	}
	if h.inBubble {
		sub.inBubble = true
		sub.Ctx = bubbleContext(t)
	}
	sub.connect()
	return sub
}

// Run runs each body as a parallel subtest of t, on a harness from [Harness.For].
func (h *Harness) Run(t *testing.T, bodies map[string]Body) {
	for name, body := range bodies {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			body(t, h.For(t))
		})
	}
}

// With returns a copy of h with a change to both configurations, which its Client and Feeder have too.
// The copy records into the same Calls and Faults.
func (h *Harness) With(change func(*rocketmq.Config)) *Harness {
	h.T.Helper()
	changed := *h
	change(&changed.Config)
	change(&changed.Operator)
	changed.connect()
	return &changed
}

// In is [Harness.With] a namespace. The empty one shows names as they are on the wire.
func (h *Harness) In(namespace string) *Harness {
	h.T.Helper()
	return h.With(func(cfg *rocketmq.Config) { cfg.Namespace = namespace })
}

// connect makes Client and Feeder. Neither dials until it is used.
func (h *Harness) connect() {
	h.T.Helper()
	ignore := func(error) {}
	var err error
	h.Client, err = cluster.New(h.Operator, cluster.Options{OnError: ignore})
	require.NoError(h.T, err)
	h.CloseWithTest(h.Client)
	h.Feeder, err = producer.New(h.Operator, producer.Options{OnError: ignore})
	require.NoError(h.T, err)
	h.CloseWithTest(h.Feeder)
}

// patient returns the context for one step of the harness.
func patient() (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.Background(), testenv.Patience)
}
