package eventloop_test

import (
	"os"
	"os/exec"
	"testing"

	"github.com/panjf2000/ants/v2"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq/internal/test/antshost"
	"github.com/rocketmq/rocketmq/internal/test/testenv"
)

// childVariable marks a test binary that another one has started.
const childVariable = "ANTS_TEST_CHILD"

// The state under test is that of a program which has just started, so each case runs in a new process.
func TestTheDefaultPoolOfAntsStaysUsable(t *testing.T) {
	if os.Getenv(childVariable) != "" {
		ran := make(chan struct{})
		require.NoError(t, ants.Submit(func() { close(ran) }))
		<-ran
		require.NoError(t, ants.ReleaseTimeout(testenv.Patience)) // the idle worker would count as a leak
		return
	}
	t.Parallel()
	for name, env := range map[string]string{
		"in a plain program":              antshost.TaskVariable + "=",
		"on one thread":                   "GOMAXPROCS=1",
		"after a task in the host's init": antshost.TaskVariable + "=100ms",
	} {
		t.Run(name, func(t *testing.T) { runChild(t, "^TestTheDefaultPoolOfAntsStaysUsable$", env) })
	}
}

func TestAnEndlessTaskInTheHostsInitDoesNotBlockTheStart(t *testing.T) {
	t.Parallel()
	runChild(t, "^$", antshost.TaskVariable+"=1000h")
}

// runChild runs the matching tests of this binary in a new process, with one more environment variable.
func runChild(t *testing.T, tests, env string) {
	child := exec.CommandContext(testenv.Context(t), os.Args[0], "-test.run", tests)
	child.Env = append(os.Environ(), env, childVariable+"=1", "GORACE=atexit_sleep_ms=0")
	out, err := child.CombinedOutput()
	require.NoError(t, err, "%s", out)
}
