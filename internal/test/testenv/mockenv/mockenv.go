// Package mockenv runs test bodies on the mock broker.
package mockenv

import (
	"testing"
	"time"

	"github.com/rocketmq/rocketmq/internal/test/testenv"
	"github.com/rocketmq/rocketmq/mockbroker"
)

// Options describe a cluster of two brokers that is set up as [testenv.Env] says. Its delay levels are RocketMQ's own.
// It never gives up on a transaction, because a test that waits moves the clock quickly.
func Options(v mockbroker.Version) mockbroker.Options {
	return mockbroker.Options{Brokers: 2, Version: v, CheckAfter: time.Second, CheckInterval: time.Second, MaxChecks: 1 << 30}
}

// Start runs a cluster for the length of a test, and returns it with its Env.
func Start(t testing.TB, opts mockbroker.Options) (*mockbroker.Cluster, testenv.Env) {
	t.Helper()
	c := mockbroker.Run(t, opts)
	env := testenv.Env{NameServers: c.Config().NameServers, V5: opts.Version == mockbroker.V5, CreateTopic: c.CreateTopic, Advance: c.Advance}
	for i := range max(opts.Brokers, 1) {
		env.Brokers = append(env.Brokers, testenv.Broker{Name: c.Broker(i).Name(), Addr: c.Broker(i).Addr()})
	}
	return c, env
}

// Each runs body in the parallel subtests V4 and V5, each on a new cluster with [Options].
func Each(t *testing.T, body func(*testing.T, testenv.Env)) {
	EachCluster(t, func(t *testing.T, _ *mockbroker.Cluster, env testenv.Env) { body(t, env) })
}

// EachCluster is [Each] for a body that also inspects or breaks its cluster.
func EachCluster(t *testing.T, body func(*testing.T, *mockbroker.Cluster, testenv.Env)) {
	for name, v := range map[string]mockbroker.Version{"V4": mockbroker.V4, "V5": mockbroker.V5} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c, env := Start(t, Options(v))
			body(t, c, env)
		})
	}
}
