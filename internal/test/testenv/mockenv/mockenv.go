// Package mockenv starts a mock cluster and describes it as a [testenv.Env].
package mockenv

import (
	"testing"
	"time"

	"github.com/rocketmq/rocketmq/internal/test/testenv"
	"github.com/rocketmq/rocketmq/internal/test/testrun"
	"github.com/rocketmq/rocketmq/mockbroker"
)

// Options describe a cluster of two brokers that is set up as [testenv.Env] says. Its delay levels are RocketMQ's own.
// It never gives up on a transaction, because a test that waits moves the clock quickly.
func Options(v mockbroker.Version) mockbroker.Options {
	return mockbroker.Options{Brokers: 2, Version: v, CheckAfter: time.Second, CheckInterval: time.Second, MaxChecks: 1 << 30}
}

// SuiteVersions returns the versions on which a whole suite runs: the default one, and at full size both.
// A test of something in which the versions differ names both itself.
func SuiteVersions() []mockbroker.Version {
	return testrun.Size([]mockbroker.Version{mockbroker.V5}, []mockbroker.Version{mockbroker.V4, mockbroker.V5})
}

// Start runs a cluster for the length of a test, and returns it with its Env.
func Start(t testing.TB, opts mockbroker.Options) (*mockbroker.Cluster, testenv.Env) {
	t.Helper()
	c := mockbroker.Run(t, opts)
	env := testenv.Env{NameServers: c.Config().NameServers, V5: opts.Version == mockbroker.V5, CreateTopic: c.CreateTopic, Advance: c.Advance}
	env.IsOld5x = func(string) bool { return false }
	env.Dial = c.Config().Dial
	for i := range max(opts.Brokers, 1) {
		env.Brokers = append(env.Brokers, testenv.Broker{Name: c.Broker(i).Name(), Addr: c.Broker(i).Addr()})
	}
	return c, env
}
