// Package testenv describes a running cluster, mock or real, and has the waits and names that any test can use.
// It imports none of the library's clients. Package harness builds on it.
package testenv

import (
	"context"
	"crypto/rand"
	"net"
	"testing"
	"time"

	"github.com/rocketmq/rocketmq"
)

// Patience bounds every wait. It is long because it only matters when a test is about to fail.
const Patience = 90 * time.Second

// Env is a running cluster, which other tests may be using too. Its brokers create topics and groups on demand,
// filter by SQL92, keep traces, allow recall on 5.x, and check a transaction once it is about a second old.
// A real one waits 1 s for every delay level but level 2, which is 3 s.
type Env struct {
	NameServers []string
	Brokers     []Broker // the masters, sorted by name
	V5          bool
	// IsOld5x reports whether this is a real 5.x cluster that is older than a release, such as "5.5.0".
	IsOld5x func(before string) bool
	// Dial reaches a mock in memory. It is nil for a cluster on sockets.
	Dial func(ctx context.Context, network, addr string) (net.Conn, error)

	// CreateTopic creates or resizes a topic on every master, and returns once the name servers route it.
	CreateTopic func(name string, queuesPerBroker int) error
	// Advance moves the mock's clock. It is nil for a real cluster, and in a bubble, where waiting moves the clock.
	Advance func(time.Duration)
}

// Broker is one master of an Env.
type Broker struct{ Name, Addr string }

// Name returns a topic or group name that no other test uses.
func Name(prefix string) string { return prefix + "-" + rand.Text()[:10] }

// ClientConfig is for a client of the cluster. Its timeout lets a loaded machine cause no failure, and no repeat.
func (e Env) ClientConfig() rocketmq.Config {
	return rocketmq.Config{NameServers: e.NameServers, Dial: e.Dial, RequestTimeout: Patience / 3}
}

// AwaitDue is Await for what a broker does later: on the mock, it moves the clock by step before each look.
func (e Env) AwaitDue(t testing.TB, step time.Duration, what string, cond func() bool) {
	t.Helper()
	Await(t, what, func() bool {
		if cond() {
			return true
		}
		if e.Advance != nil {
			e.Advance(step)
		}
		return false
	})
}

// Await polls cond until it holds, and fails the test after Patience.
func Await(t testing.TB, what string, cond func() bool) {
	t.Helper()
	deadline := time.Now().Add(Patience)
	for pause := time.Millisecond; !cond(); pause = min(2*pause, 25*time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
		time.Sleep(pause)
	}
}

// Context ends after Patience or when the test's cleanups have run, so cleanups added later can still use it.
func Context(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	t.Cleanup(cancel)
	return ctx
}
