package interop

import (
	"context"
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer"
	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/internal/test/testenv"
)

// pythonRelease is the pinned version of PyPI's package rocketmq, which has the C++ client inside.
const pythonRelease = "0.4.4"

// installPython returns the folder that holds the package.
func installPython(t testing.TB) string {
	t.Helper()
	require.NoError(t, need("python3", "Python 3 and pip (Debian: apt-get install python3-pip)"))
	ctx, cancel := context.WithTimeout(t.Context(), bootPatience)
	defer cancel()
	dir, err := cached(ctx, "python-rocketmq-"+pythonRelease, func(dir string) error {
		return runIn(ctx, dir, "python3", "-m", "pip", "install", "--quiet", "--no-deps", "--only-binary", ":all:",
			"--target", ".", "rocketmq=="+pythonRelease)
	})
	require.NoError(t, err, "the package is built for x86-64 only")
	return dir
}

// A pythonMessage is what both clients can set and read.
type pythonMessage struct {
	Body  string `json:"body"`
	Tag   string `json:"tag"`
	Key   string `json:"key"`
	Color string `json:"color"` // a user property
}

// A pythonClient is a running testdata/python_client.py.
type pythonClient struct {
	input    io.Writer
	received harness.Log[pythonMessage]
	// stop ends the program's input, and checks that it then exits well. It may be repeated.
	stop func()
}

// startPython runs a command of the program on h's name server, group and topic.
func startPython(h *harness.Harness, command string, args ...string) *pythonClient {
	t := h.T
	t.Helper()
	// Without a name server, the client would ask a host on the internet for one.
	nameServer := h.NameServers[0]
	// The client writes its logs under HOME.
	env := append(os.Environ(), "PYTHONPATH="+installPython(t), "HOME="+t.TempDir(), "NAMESRV_ADDR="+nameServer)

	ctx, kill := context.WithTimeout(context.Background(), 2*testenv.Patience)
	t.Cleanup(kill)
	script := filepath.Join("testdata", "python_client.py")
	cmd := exec.CommandContext(ctx, "python3", append([]string{script, command, nameServer, h.Group, h.Topic}, args...)...)
	cmd.Env = env
	cmd.Stderr = t.Output()
	input, err := cmd.StdinPipe()
	require.NoError(t, err)
	output, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())

	client := &pythonClient{input: input}
	var reading sync.WaitGroup
	reading.Go(func() {
		for lines := json.NewDecoder(output); lines.More(); {
			var m pythonMessage
			if !assert.NoError(t, lines.Decode(&m)) {
				return
			}
			client.received.Add(m)
		}
	})
	client.stop = sync.OnceFunc(func() {
		assert.NoError(t, input.Close())
		reading.Wait()
		assert.NoError(t, cmd.Wait())
	})
	t.Cleanup(client.stop)
	return client
}

// onBothMocks runs body on a mock of each line, with a topic of two queues on each of two brokers.
func onBothMocks(t *testing.T, body harness.Body) {
	t.Parallel()
	ForEachLine(t, func(t *testing.T, line Line) {
		h := Mock(t, line)
		h.UseNewTopic(2)
		body(t, h)
	})
}

// pythonSamples has a body that is not ASCII, and one that is long enough for either client to compress.
func pythonSamples() []pythonMessage {
	return []pythonMessage{
		{Body: "订单", Tag: "paid", Key: "order-1", Color: "red"},
		{Body: strings.Repeat("long ", 2000), Tag: "sent", Key: "order-2", Color: "blue"},
	}
}

func TestPythonConsumesWhatWeSend(t *testing.T) {
	onBothMocks(t, func(t *testing.T, h *harness.Harness) {
		unwanted := pythonMessage{Body: "filtered out", Tag: "other", Key: "order-0", Color: "green"}
		for _, m := range append([]pythonMessage{unwanted}, pythonSamples()...) {
			h.Store(&rocketmq.Message{Body: []byte(m.Body), Tag: m.Tag, Keys: []string{m.Key}, Properties: map[string]string{"color": m.Color}})
		}
		python := startPython(h, "consume", "paid || sent")
		h.Await("Python's messages", func() bool { return len(python.received.All()) >= len(pythonSamples()) })
		python.stop()
		assert.ElementsMatch(t, pythonSamples(), python.received.All())
	})
}

func TestWeConsumeWhatPythonSends(t *testing.T) {
	onBothMocks(t, func(t *testing.T, h *harness.Harness) {
		python := startPython(h, "send")
		for _, m := range pythonSamples() {
			require.NoError(t, json.NewEncoder(python.input).Encode([]pythonMessage{m}))
		}
		python.stop()

		h.Push(consumer.PushOptions{}, nil)
		var got []pythonMessage
		for _, m := range h.AwaitCalls(len(pythonSamples())) {
			got = append(got, pythonMessage{Body: string(m.Body), Tag: m.Tag, Key: strings.Join(m.Keys, " "), Color: m.Properties["color"]})
		}
		assert.ElementsMatch(t, pythonSamples(), got)
	})
}

// The client writes "batch":"1", which RocketMQ reads as false.
func TestPythonsBatchIsGarbledAsOnRocketMQ(t *testing.T) {
	onBothMocks(t, func(t *testing.T, h *harness.Harness) {
		python := startPython(h, "send")
		batch := []pythonMessage{{Body: "first", Tag: "a", Key: "1", Color: "red"}, {Body: "second", Tag: "a", Key: "2", Color: "red"}}
		require.NoError(t, json.NewEncoder(python.input).Encode(batch))
		python.stop()

		stored := h.Stored(h.Topic, 1)
		require.Len(t, stored, 1)
		assert.Regexp(t, `(?s)first.+second`, string(stored[0].Body))
	})
}

func TestPythonSharesAGroupWithUs(t *testing.T) {
	onBothMocks(t, func(t *testing.T, h *harness.Harness) {
		ours := h.Push(consumer.PushOptions{}, nil)
		python := startPython(h, "consume", "*")
		h.Await("Python to take half of the queues", func() bool { return len(harness.Owned(ours, h.Topic)) == len(h.Queues)/2 })

		var ourBodies, theirBodies []string
		for _, q := range h.Queues {
			if slices.Contains(harness.Owned(ours, h.Topic), q) {
				ourBodies = append(ourBodies, h.Send(3, q)...)
			} else {
				theirBodies = append(theirBodies, h.Send(3, q)...)
			}
		}
		h.AwaitCaughtUp()
		python.stop()
		var got []string
		for _, m := range python.received.All() {
			got = append(got, m.Body)
		}
		assert.ElementsMatch(t, theirBodies, got)

		// We take Python's queues over at the offsets that it committed.
		h.AwaitDivided(ours)
		ourBodies = append(ourBodies, h.Send(len(h.Queues))...)
		h.AwaitBodies(ourBodies)
		assert.ElementsMatch(t, ourBodies, harness.Bodies(h.Calls.All()))
	})
}
