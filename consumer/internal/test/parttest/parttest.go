// Package parttest lets a test run one part of a consumer alone: on a mock cluster, or with no network at all.
// Only tests import it. It imports the harness, and so the consumer, so those tests are in a package ending in _test.
package parttest

import (
	"context"
	"errors"
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer/internal/part"
	"github.com/rocketmq/rocketmq/consumer/internal/task"
	"github.com/rocketmq/rocketmq/internal/cluster"
	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/internal/test/testenv"
	"github.com/rocketmq/rocketmq/mockbroker"
	"github.com/rocketmq/rocketmq/remoting"
)

// A Cluster is a harness on a mock of its own, whose brokers are reached through a Tap.
// It uses a namespace, so that a name which goes on the wire without one is noticed.
type Cluster struct {
	*harness.Harness
	*Tap
	// Reports are the faults of every Env from NewEnv.
	Reports *Reports
}

// Start makes the test parallel, and returns a Cluster whose topic and group exist.
func Start(t *testing.T, opts mockbroker.Options, queuesPerBroker int) *Cluster {
	t.Helper()
	t.Parallel()
	tap := newTap(t)
	opts.Advertise = tap.listen
	c := &Cluster{Harness: harness.OnMock(t, opts).In("ns"), Tap: tap, Reports: new(Reports)}
	c.Config.Logger = slog.New(slog.DiscardHandler)
	c.UseNewTopic(queuesPerBroker)
	for _, q := range c.Queues {
		_, _, err := c.Client.Read(c.Ctx, c.Group, q, 0, 1) // a pull creates its group
		require.NoError(t, err)
	}
	return c
}

// NewEnv returns the Env of a new client in the group, which knows the topic's route. It ends with the test.
func (c *Cluster) NewEnv(opts cluster.Options) *part.Env {
	c.T.Helper()
	opts.OnError = c.Reports.add
	env := newEnv(c.T, c.Config, opts, c.Group)
	_, err := env.Cluster.Route(c.Ctx, c.Topic)
	require.NoError(c.T, err)
	return env
}

// StopMaster stops the first master, and waits until env's requests to it fail without being sent.
func (c *Cluster) StopMaster(env *part.Env) {
	c.T.Helper()
	c.Mock.Broker(0).Stop()
	c.Await("the master to be known as down", func() bool {
		_, err := env.Cluster.MaxOffset(c.Ctx, c.Queues[0])
		return errors.Is(err, remoting.ErrNotSent)
	})
}

// Offline returns an Env that has no name server, and so opens no socket. It works inside testing/synctest.
func Offline(t testing.TB) (*part.Env, *Reports) {
	t.Helper()
	cfg := rocketmq.Config{
		Discover: func(context.Context) ([]string, error) { return nil, errors.New("the test has no name server") },
		Logger:   slog.New(slog.DiscardHandler),
	}
	reports := new(Reports)
	return newEnv(t, cfg, cluster.Options{OnError: reports.add}, "group"), reports
}

func newEnv(t testing.TB, cfg rocketmq.Config, opts cluster.Options, group string) *part.Env {
	t.Helper()
	client, err := cluster.New(cfg, opts)
	require.NoError(t, err)
	env := part.NewEnv(client, group)
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), testenv.Patience)
		defer cancel()
		env.Life.End()
		assert.NoError(t, client.Close(ctx))
		assert.NoError(t, task.AwaitClosed(ctx, env.Life.Stopped()), "the part's goroutines")
	})
	return env
}

// Reports records what is passed to OnError.
type Reports struct{ log harness.Log[error] }

func (r *Reports) add(err error) { r.log.Add(err) }

// Of returns the faults so far that have this Op.
func (r *Reports) Of(op string) (faults []*rocketmq.OpError) {
	for _, err := range r.log.All() {
		var fault *rocketmq.OpError
		if errors.As(err, &fault) && fault.Op == op {
			faults = append(faults, fault)
		}
	}
	return faults
}

// Await returns the first fault that has this Op, once there is one.
func (r *Reports) Await(t testing.TB, op string) *rocketmq.OpError {
	t.Helper()
	testenv.Await(t, "a report about "+op, func() bool { return len(r.Of(op)) > 0 })
	return r.Of(op)[0]
}

// Go runs f on a new goroutine. The function that it returns waits for f's result.
func Go[T any](t testing.TB, f func() T) (await func() T) {
	result := make(chan T, 1)
	go func() { result <- f() }()
	return func() (r T) {
		t.Helper()
		select {
		case r = <-result:
		case <-time.After(testenv.Patience):
			t.Fatal("gave up waiting for a call to return")
		}
		return r
	}
}

// Ended returns a context that has ended. A wait that gets it returns its error, unless there is nothing to wait for.
func Ended() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}
