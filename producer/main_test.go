package producer_test

import (
	"context"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/test/suite/producing"
	"github.com/rocketmq/rocketmq/internal/test/testenv"
	"github.com/rocketmq/rocketmq/internal/test/testenv/mockenv"
	"github.com/rocketmq/rocketmq/mockbroker"
	"github.com/rocketmq/rocketmq/producer"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m, goleak.IgnoreCurrent()) }

func TestEveryModeOnTheMock(t *testing.T) {
	t.Parallel()
	mockenv.Each(t, func(t *testing.T, env testenv.Env) {
		producing.Suite{Env: env, Read: producing.OwnReader(env)}.Run(t)
	})
}

const topic = "orders"

// A rig is a mock cluster with the topic, two queues on each broker.
type rig struct {
	*mockbroker.Cluster
	t   *testing.T
	ctx context.Context
	cfg rocketmq.Config

	mu     sync.Mutex
	faults []error
}

func newRig(t *testing.T, opts mockbroker.Options) *rig {
	r := &rig{Cluster: mockbroker.Run(t, opts), t: t, ctx: testenv.Context(t)}
	require.NoError(t, r.CreateTopic(topic, 2))
	r.cfg = r.Config()
	r.cfg.RequestTimeout = testenv.Patience
	return r
}

// producer is closed without a flush when the test ends.
func (r *rig) producer(opts producer.Options) *producer.Producer {
	opts.OnError = func(err error) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.faults = append(r.faults, err)
	}
	p, err := producer.New(r.cfg, opts)
	require.NoError(r.t, err)
	r.t.Cleanup(func() { _ = p.Close(cancelled()) })
	return p
}

// awaitFault returns the first background fault.
func (r *rig) awaitFault() (fault error) {
	testenv.Await(r.t, "a background fault", func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		if len(r.faults) > 0 {
			fault = r.faults[0]
		}
		return fault != nil
	})
	return fault
}

func (r *rig) injectSend(broker int, f mockbroker.Fault) *mockbroker.Injection {
	f.Op = mockbroker.Send
	return r.Broker(broker).Inject(f)
}

func (r *rig) bodies() (all []string) {
	for _, m := range r.Messages(topic) {
		all = append(all, string(m.Body))
	}
	return all
}

type completion struct {
	producer.Result
	err error
}

// async sends msg, and returns where its completion will arrive.
func (r *rig) async(ctx context.Context, p *producer.Producer, msg *rocketmq.Message) <-chan completion {
	done := make(chan completion, 1)
	require.NoError(r.t, p.SendAsync(ctx, msg, func(res producer.Result, err error) { done <- completion{res, err} }))
	return done
}

func message(body string) *rocketmq.Message {
	return &rocketmq.Message{Topic: topic, Body: []byte(body)}
}

// keyed pins a message to the first queue of the first broker, whatever its key.
func keyed(key, body string) *rocketmq.Message {
	return &rocketmq.Message{Topic: topic, Body: []byte(body), ShardingKey: key, Target: rocketmq.Queue{Broker: "broker-a"}}
}

func cancelled() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}
