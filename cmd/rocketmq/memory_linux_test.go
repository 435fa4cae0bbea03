package main

import (
	"bufio"
	"bytes"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq/internal/test/suite/scripts"
)

var messages = flag.Int("messages", 60_000, "how many messages pass through send and tail")

const (
	bodyBytes = 1024
	// allowedGrowth is in MiB. A command that kept its messages would grow by twice this at the default size.
	allowedGrowth = 26
	// unreadTail is more lines than a pipe holds, so tail is still running while they are unread.
	unreadTail = 500
)

// A flatRun compares a process's peak memory after a tenth of the messages with that after all of them.
type flatRun struct {
	t           *testing.T
	cmd         *exec.Cmd
	early, late int
}

// peak returns the highest resident size so far, in MiB. The figure that wait gives would include the test's own.
func (r *flatRun) peak() int {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", r.cmd.Process.Pid))
	require.NoError(r.t, err)
	match := regexp.MustCompile(`VmHWM:\s+(\d+) kB`).FindSubmatch(status)
	require.NotNil(r.t, match, "the process has ended early")
	kib, err := strconv.Atoi(string(match[1]))
	require.NoError(r.t, err)
	return kib >> 10
}

func (r *flatRun) passed(n int) {
	switch n {
	case *messages / 10:
		r.early = r.peak()
	case *messages - unreadTail:
		r.late = r.peak()
	}
}

func (r *flatRun) finish() {
	require.NoError(r.t, r.cmd.Wait())
	r.t.Logf("%v: %d MiB after %d messages, %d MiB after %d", r.cmd.Args[1:], r.early, *messages/10, r.late, *messages)
	require.Positive(r.t, r.late)
	assert.Less(r.t, r.late-r.early, allowedGrowth, r.cmd.Args)
}

// startMock returns the setting NAMESRV_ADDR of a mock in a process of its own, where the race detector does not slow it.
func startMock(t *testing.T, executable string) string {
	cmd := exec.CommandContext(t.Context(), executable, "mock", "--addr", "127.0.0.1:0", "--brokers", "2", "--dir", t.TempDir())
	stdout, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // its context has killed it
	setting, err := bufio.NewReader(stdout).ReadString('\n')
	require.NoError(t, err)
	return strings.TrimSpace(setting)
}

func TestSendAndTailHaveFlatMemory(t *testing.T) {
	t.Parallel()
	executable := scripts.Executable(t)
	nameServer := startMock(t, executable)
	prepare := func(args ...string) *flatRun {
		cmd := exec.CommandContext(t.Context(), executable, args...)
		cmd.Env = []string{nameServer}
		cmd.Stderr = os.Stderr
		return &flatRun{t: t, cmd: cmd}
	}
	require.NoError(t, prepare("topic", "create", "T", "--queues", "4").cmd.Run())

	const keys = 100
	send := prepare("send", "T", "--json")
	stdin, err := send.cmd.StdinPipe()
	require.NoError(t, err)
	require.NoError(t, send.cmd.Start())
	input, padding := bufio.NewWriter(stdin), strings.Repeat(" ", bodyBytes-7)
	for n := range *messages {
		fmt.Fprintf(input, `{"sharding_key":"%d","body":"%07d%s"}`+"\n", n%keys, n, padding)
		send.passed(n)
	}
	require.NoError(t, input.Flush())
	require.NoError(t, stdin.Close())
	send.finish()

	for _, tail := range []*flatRun{
		prepare("tail", "T", "--raw", "--no-follow"),
		prepare("tail", "T", "--raw", "--from", "earliest", "--count", strconv.Itoa(*messages)),
	} {
		stdout, err := tail.cmd.StdoutPipe()
		require.NoError(t, err)
		require.NoError(t, tail.cmd.Start())
		var seen [keys]int
		count := 0
		for lines := bufio.NewScanner(stdout); lines.Scan(); count++ {
			n, _ := strconv.Atoi(string(bytes.TrimSpace(lines.Bytes()[:16])))
			if n/keys != seen[n%keys] {
				t.Fatalf("message %d is out of its key's order", n)
			}
			seen[n%keys]++
			tail.passed(count)
		}
		tail.finish()
		require.Equal(t, *messages, count)
	}
}
