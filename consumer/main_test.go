package consumer_test

import (
	"flag"
	"os"
	"testing"

	"go.uber.org/goleak"

	"github.com/rocketmq/rocketmq/internal/test/suite/consuming"
	"github.com/rocketmq/rocketmq/internal/test/testenv"
	"github.com/rocketmq/rocketmq/internal/test/testenv/mockenv"
	"github.com/rocketmq/rocketmq/mockbroker"
)

// TestMain gives broadcasting consumers a home folder of their own. The tests mostly wait, so unless -parallel is
// given, more run at once than there are cores.
func TestMain(m *testing.M) {
	home, err := os.MkdirTemp("", "consumer-home")
	check(err)
	check(os.Setenv("HOME", home))
	check(os.Setenv("USERPROFILE", home))
	check(flag.Set("test.parallel", "8"))
	// On import, gnet stops two goroutines of a dependency, which may outlive a short run.
	goleak.VerifyTestMain(m, goleak.IgnoreCurrent(), goleak.Cleanup(func(code int) {
		check(os.RemoveAll(home))
		os.Exit(code)
	}))
}

func TestOnTheMock(t *testing.T) {
	t.Parallel()
	for _, v := range []mockbroker.Version{mockbroker.V4, mockbroker.V5} {
		t.Run(v.String(), func(t *testing.T) {
			t.Parallel()
			consuming.Run(t, func(t *testing.T) testenv.Env {
				_, env := mockenv.Start(t, mockenv.Options(v))
				return env
			})
		})
	}
}

// A bench is a rig on a mock of its own, which the test may break.
type bench struct {
	*consuming.Rig
	mock *mockbroker.Cluster
}

func newBench(t testing.TB, opts mockbroker.Options, queuesPerBroker int) bench {
	mock, env := mockenv.Start(t, opts)
	return bench{consuming.NewRig(t, env, queuesPerBroker), mock}
}

// newParallelBench has one broker.
func newParallelBench(t *testing.T, queues int) bench {
	t.Parallel()
	return newBench(t, mockbroker.Options{}, queues)
}

// inject spoils the requests of one kind on the first broker.
func (b bench) inject(op mockbroker.Op, effect mockbroker.Effect) *mockbroker.Injection {
	return b.mock.Broker(0).Inject(mockbroker.Fault{Op: op, Effect: effect})
}

func (b bench) await(what string, cond func() bool) {
	b.T.Helper()
	testenv.Await(b.T, what, cond)
}
