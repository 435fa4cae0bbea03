package main

import (
	"bufio"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/internal/test/testenv"
	"github.com/rocketmq/rocketmq/internal/test/testrun"
	"github.com/rocketmq/rocketmq/mockbroker"
	"github.com/rocketmq/rocketmq/remoting"
)

var kills = flag.Int("kills", 3, "how often to kill the command under load")

// asCommand makes the test binary act as the command.
const asCommand = "MOCKBROKER_TEST_AS_COMMAND"

func TestMain(m *testing.M) {
	if os.Getenv(asCommand) != "" {
		main()
		return
	}
	testrun.Main(m)
}

func command(t *testing.T, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), os.Args[0], append([]string{"-addr", "127.0.0.1:0"}, args...)...)
	cmd.Env = append(os.Environ(), asCommand+"=1", "GORACE=atexit_sleep_ms=0")
	return cmd
}

// start returns once the command has printed its name server's address.
func start(t *testing.T, cmd *exec.Cmd) string {
	out, err := cmd.StdoutPipe()
	require.NoError(t, err)
	cmd.Stderr = os.Stderr
	require.NoError(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // its context has killed it, if the test did not
	line, err := bufio.NewReader(out).ReadString('\n')
	require.NoError(t, err)
	addr, ok := strings.CutPrefix(strings.TrimSpace(line), "NAMESRV_ADDR=")
	require.True(t, ok, line)
	return addr
}

func dial(t *testing.T, addr string) *remoting.Conn {
	conn, err := remoting.Dial(t.Context(), addr, remoting.Options{})
	require.NoError(t, err)
	t.Cleanup(func() { conn.Close() })
	return conn
}

func route(t *testing.T, nameServer string) (protocol.TopicRoute, *remoting.Command) {
	resp, err := dial(t, nameServer).Call(t.Context(), protocol.NewCommand(protocol.ReqRoute, &protocol.TopicRequest{Topic: protocol.TemplateTopic}, nil))
	require.NoError(t, err)
	r, err := protocol.Unmarshal[protocol.TopicRoute](resp.Body)
	require.NoError(t, err)
	return r, resp
}

func TestNoAcknowledgedMessageIsLostToAKill(t *testing.T) {
	t.Parallel()
	dir, random := t.TempDir(), rand.New(rand.NewPCG(1, 1))
	var acknowledged sync.Map // the body of each place
	var sent, count atomic.Int64
	type place struct{ queue, offset int64 }

	for range *kills {
		cmd := command(t, "-dir", dir)
		r, _ := route(t, start(t, cmd))
		conn, enough := dial(t, r.Brokers[0].Addrs[0]), count.Load()+200+random.Int64N(1000)
		var senders sync.WaitGroup
		for queue := range int32(8) {
			senders.Go(func() {
				for {
					n := sent.Add(1)
					body := fmt.Sprintf("%d %*s", n, n*n%5000, "")
					resp, err := conn.Call(t.Context(), protocol.NewCommand(protocol.ReqSend, &protocol.SendRequest{
						Topic: "load", TemplateTopic: protocol.TemplateTopic, TemplateQueues: 4, QueueID: queue % 4,
					}, []byte(body)))
					var h protocol.SendResponse
					if err != nil || !assert.NoError(t, protocol.DecodeFields(resp.Fields, &h), resp.Remark) {
						return
					}
					_, reused := acknowledged.Swap(place{int64(h.QueueID), h.QueueOffset}, body)
					assert.False(t, reused, "two messages were acknowledged at one offset")
					count.Add(1)
				}
			})
		}
		testenv.Await(t, "enough sends", func() bool { return count.Load() >= enough })
		require.NoError(t, cmd.Process.Kill())
		require.Error(t, cmd.Wait())
		senders.Wait()
	}

	var found int64
	for _, m := range mockbroker.Run(t, mockbroker.Options{Dir: dir}).Messages("load") {
		if body, ok := acknowledged.Load(place{int64(m.Queue.ID), m.Offset}); ok {
			require.Equal(t, body, string(m.Body))
			found++
		}
	}
	require.Equal(t, count.Load(), found)
	t.Logf("%d kills, %d acknowledged, %d found", *kills, count.Load(), found)
}

func TestFlagsShapeTheCluster(t *testing.T) {
	t.Parallel()
	r, resp := route(t, start(t, command(t, "-version", "4", "-brokers", "2", "-replicas", "-advertise", "localhost", "-delay-levels", "1s, 2m")))
	assert.Less(t, resp.Version, protocol.FirstV5Version)
	require.Len(t, r.Brokers, 2)
	assert.Regexp(t, `^localhost:\d+$`, r.Brokers[0].Addrs[1])
	settings, err := dial(t, r.Brokers[0].Addrs[0]).Call(t.Context(), &remoting.Command{Code: protocol.ReqBrokerConfig})
	require.NoError(t, err)
	assert.Contains(t, string(settings.Body), "messageDelayLevel=1s 120s\n")
}

func TestRefusalsNameTheirCause(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	start(t, command(t, "-dir", dir))
	for cause, args := range map[string][]string{
		"held by another mock broker": {"-dir", dir},
		"want 4 or 5":                 {"-version", "6"},
		"Brokers is 27":               {"-brokers", "27"},
		"unexpected argument":         {"data"},
	} {
		out, err := command(t, args...).CombinedOutput()
		var exit *exec.ExitError
		require.ErrorAs(t, err, &exit, cause)
		assert.NotContains(t, string(out), "panic: ", "it crashed")
		assert.Contains(t, string(out), cause)
	}
}
