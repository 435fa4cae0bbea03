// Package operating holds the test bodies for running in production: administration, namespaces, access control,
// TLS and the message trace. Each runs on the mock and on real RocketMQ.
package operating

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/admin"
	"github.com/rocketmq/rocketmq/consumer"
	"github.com/rocketmq/rocketmq/internal/test/testenv"
	"github.com/rocketmq/rocketmq/producer"
)

// A Site is a cluster, and how an application and its operator reach it.
type Site struct {
	testenv.Env
	App, Operator rocketmq.Config
}

// Open returns the site of a cluster that anyone may use.
func Open(env testenv.Env) Site {
	cfg := env.Config()
	return Site{env, cfg, cfg}
}

// In returns the site as seen from within a namespace.
func (s Site) In(namespace string) Site {
	s.App.Namespace, s.Operator.Namespace = namespace, namespace
	return s
}

// With returns the site with a change to the application's configuration.
func (s Site) With(change func(*rocketmq.Config)) Site {
	change(&s.App)
	return s
}

func (s Site) runAll(t *testing.T, bodies map[string]func(*testing.T, Site)) {
	for name, body := range bodies {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			body(t, s)
		})
	}
}

func closeWithTest(t testing.TB, client interface{ Close(context.Context) error }) {
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), testenv.Patience)
		defer cancel()
		require.NoError(t, client.Close(ctx))
	})
}

// Admin returns the operator's client.
func (s Site) Admin(t testing.TB) *admin.Client {
	t.Helper()
	a, err := admin.New(s.Operator)
	require.NoError(t, err)
	closeWithTest(t, a)
	return a
}

// Producer returns a producer of the application's.
func (s Site) Producer(t testing.TB, opts producer.Options) *producer.Producer {
	t.Helper()
	p, err := producer.New(s.App, opts)
	require.NoError(t, err)
	closeWithTest(t, p)
	return p
}

// NewTopic creates a topic with two queues on each broker.
func (s Site) NewTopic(t testing.TB, kind admin.MessageType) string {
	t.Helper()
	topic := testenv.Name("topic")
	require.NoError(t, s.Admin(t).CreateTopic(testenv.Context(t), topic, admin.TopicOptions{QueuesPerBroker: 2, Type: kind}))
	return topic
}

// Text returns a message with a body.
func Text(topic, body string) *rocketmq.Message {
	return &rocketmq.Message{Topic: topic, Body: []byte(body)}
}

// Bodies returns the messages' bodies.
func Bodies(msgs []*rocketmq.Received) (bodies []string) {
	for _, m := range msgs {
		bodies = append(bodies, string(m.Body))
	}
	return bodies
}

// Send stores one message.
func Send(t testing.TB, p *producer.Producer, msg *rocketmq.Message) producer.Result {
	t.Helper()
	res, err := p.Send(testenv.Context(t), msg)
	require.NoError(t, err)
	return res
}

// Fill stores n messages in one queue, numbered from first, and waits until they can be read.
func (s Site) Fill(t testing.TB, q rocketmq.Queue, first, n int) (results []producer.Result) {
	t.Helper()
	p, a := s.Producer(t, producer.Options{}), s.Admin(t)
	for i := range n {
		results = append(results, Send(t, p, &rocketmq.Message{Topic: q.Topic, Target: q, Body: fmt.Append(nil, first+i)}))
	}
	testenv.Await(t, "the last message to show", func() bool {
		msgs, _, err := a.Read(testenv.Context(t), q, rocketmq.AtOffset(results[n-1].Offset), 1)
		require.NoError(t, err)
		return len(msgs) == 1
	})
	return results
}

// reader returns a function that reads all that a topic holds.
func (s Site) reader(t testing.TB, topic string) func() []*rocketmq.Received {
	ctx, a := testenv.Context(t), s.Admin(t)
	return func() (all []*rocketmq.Received) {
		queues, err := a.Queues(ctx, topic)
		require.NoError(t, err)
		for _, q := range queues {
			msgs, _, err := a.Read(ctx, q, rocketmq.Earliest(), 1<<20)
			require.NoError(t, err)
			all = append(all, msgs...)
		}
		return all
	}
}

// Stored returns all that a topic holds, once that is at least n messages.
func (s Site) Stored(t testing.TB, topic string, n int) (all []*rocketmq.Received) {
	t.Helper()
	read := s.reader(t, topic)
	testenv.Await(t, fmt.Sprintf("%d messages in %s", n, topic), func() bool { all = read(); return len(all) >= n })
	return all
}

// A Log collects values from several goroutines.
type Log[T any] struct {
	mu    sync.Mutex
	items []T
}

// Add appends a value.
func (l *Log[T]) Add(item T) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.items = append(l.items, item)
}

// All returns the values so far.
func (l *Log[T]) All() []T {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.items)
}

// A Handler is what a Subscription takes.
type Handler = func(context.Context, *rocketmq.Received) error

// FailOnce fails each message's first attempt.
func FailOnce(_ context.Context, m *rocketmq.Received) error {
	if m.Attempt == 1 {
		return errors.New("not yet")
	}
	return nil
}

// An Inbox is a running push consumer, and the messages that its handler has been given.
type Inbox struct {
	*consumer.Push
	Log[*rocketmq.Received]
	env testenv.Env
}

// Consume starts a consumer at the beginning of the topics. The group is a new one by default, and handle may be nil.
func (s Site) Consume(t testing.TB, opts consumer.PushOptions, handle Handler, topics ...string) *Inbox {
	t.Helper()
	if opts.Start = rocketmq.Earliest(); opts.Group == "" {
		opts.Group = testenv.Name("group")
	}
	opts.CommitInterval = 50 * time.Millisecond
	c, err := consumer.NewPush(s.App, opts)
	require.NoError(t, err)
	closeWithTest(t, c)
	in, ctx := &Inbox{Push: c, env: s.Env}, testenv.Context(t)
	for _, topic := range topics {
		require.NoError(t, c.Subscribe(ctx, consumer.Subscription{Topic: topic, Handler: func(ctx context.Context, m *rocketmq.Received) error {
			seen := *m
			defer in.Add(&seen)
			if m.Topic != topic {
				t.Errorf("the handler of %s was given a message of %s", topic, m.Topic)
			}
			if handle == nil {
				return nil
			}
			return handle(ctx, m)
		}}))
	}
	require.NoError(t, c.Start(ctx))
	return in
}

// Await returns the deliveries once there are at least n.
func (in *Inbox) Await(t testing.TB, n int) []*rocketmq.Received {
	t.Helper()
	in.env.AwaitDue(t, 5*time.Second, fmt.Sprintf("%d deliveries", n), func() bool { return len(in.All()) >= n })
	return in.All()
}

// AwaitCaughtUp waits until a group has committed all that is visible.
func (s Site) AwaitCaughtUp(t testing.TB, group string) {
	t.Helper()
	ctx, a := testenv.Context(t), s.Admin(t)
	testenv.Await(t, group+" to catch up", func() bool {
		lags, err := a.Lag(ctx, group)
		require.NoError(t, err)
		return len(lags) > 0 && !slices.ContainsFunc(lags, func(l admin.QueueLag) bool { return l.Waiting() > 0 })
	})
}
