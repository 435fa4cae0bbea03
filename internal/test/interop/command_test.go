package interop

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/internal/test/suite/scripts"
	"github.com/rocketmq/rocketmq/internal/test/testenv"
)

// TestASecuredCluster runs the same scripts with access control.
func TestCommandScripts(t *testing.T) {
	t.Parallel()
	OnBothLines(t, func(t *testing.T, h *harness.Harness) { scripts.Run(t, scripts.Shared(h, nil)) })
}

// A commandLine runs the rocketmq command on a harness's cluster, in its namespace.
type commandLine struct {
	h          *harness.Harness
	executable string
}

// run returns the output of a command that must succeed.
func (c commandLine) run(args ...string) string {
	c.h.T.Helper()
	cmd := exec.CommandContext(testenv.Context(c.h.T), c.executable, args...)
	cmd.Env = append(os.Environ(), "ROCKETMQ_URL=rocketmq://"+strings.Join(c.h.NameServers, ";")+"/"+c.h.Config.Namespace)
	home := c.h.T.TempDir() // a reset saves a file there
	cmd.Env = append(cmd.Env, "HOME="+home, "USERPROFILE="+home)
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	require.NoError(c.h.T, err, stderr.String())
	return string(out)
}

func answerOf[T any](c commandLine, args ...string) (answer T) {
	c.h.T.Helper()
	require.NoError(c.h.T, json.Unmarshal([]byte(c.run(append(args, "--json")...)), &answer))
	return answer
}

var besideMQAdmin = flag.Bool("command.mqadmin", false, "compare the command's queues, matches and brokers with mqadmin's")

// It drains a broker of the shared cluster, so it is not parallel.
func TestCommandBesideMQAdmin(t *testing.T) {
	if !*besideMQAdmin {
		t.Skip("it needs -command.mqadmin")
	}
	executable := scripts.Executable(t)
	OnBothLines(t, func(t *testing.T, h *harness.Harness) {
		c := commandLine{h, executable}
		h.UseNewTopic(2)
		h.Send(5, h.Queues[:3]...)
		requireSameQueues(t, c)
		requireSameMatches(t, c)
		requireSameBrokers(t, c)

		resume := func() { c.run("cluster", "resume", brokerA) }
		t.Cleanup(resume)
		c.run("cluster", "drain", brokerA, "--yes")
		require.Regexp(t, `broker-a .* drained\n.*broker-b .* writable\n`, c.run("cluster"))
		require.Regexp(t, `broker-a +0 +read-only`, c.run("topic", "describe", h.Topic))
		require.Contains(t, c.run("send", h.Topic, "x", "--sharding-key", "0"), "at broker-b/")
		resume()
		require.NotContains(t, c.run("cluster"), "drained")
	})
}

func requireSameQueues(t *testing.T, c commandLine) {
	ours := answerOf[struct {
		Queues []struct {
			Broker            string
			Queue, Start, End int
			LastStoredAt      time.Time `json:"last_stored_at"`
		}
	}](c, "topic", "describe", c.h.Topic)
	theirs := MQAdmin(c.h, "topicStatus", "-t", c.h.Topic)
	require.Len(t, ours.Queues, strings.Count(theirs, "broker-"), theirs)
	for _, q := range ours.Queues {
		stored := "\n"
		if !q.LastStoredAt.IsZero() { // the hour depends on the JVM's zone
			stored = `\S+ \d\d:\d\d` + q.LastStoredAt.Format(":05,000")
		}
		require.Regexp(t, fmt.Sprintf(`%s +%d +%d +%d +%s`, q.Broker, q.Queue, q.Start, q.End, stored), theirs)
	}
}

func requireSameMatches(t *testing.T, c commandLine) {
	for _, q := range c.h.Queues[1:3] { // one on each broker
		c.h.Store(&rocketmq.Message{Target: q, Keys: []string{"k"}, Body: []byte("x")})
	}
	ours := answerOf[[]struct {
		Message struct {
			ID            string
			Queue, Offset int
		}
	}](c, "find", c.h.Topic, "--key", "k")
	theirs := MQAdmin(c.h, "queryMsgByKey", "-t", c.h.Topic, "-k", "k")
	require.Len(t, ours, 2)
	for _, found := range ours {
		require.Regexp(t, fmt.Sprintf(`%s +%d +%d\s`, found.Message.ID, found.Message.Queue, found.Message.Offset), theirs)
	}
}

func requireSameBrokers(t *testing.T, c commandLine) {
	ours := answerOf[[]struct {
		Cluster, Broker, Address, Version string
		ID                                int
		DiskUsed                          float64 `json:"disk_used"`
	}](c, "cluster")
	theirs := MQAdmin(c.h, "clusterList")
	require.Len(t, ours, strings.Count(theirs, "broker-"), theirs)
	for _, b := range ours {
		row := fmt.Sprintf(`%s +%s +%d +%s +V%s .* (0\.\d{4})\b`, b.Cluster, b.Broker, b.ID, b.Address, strings.ReplaceAll(b.Version, ".", "_"))
		match := regexp.MustCompile(row).FindStringSubmatch(theirs)
		require.NotNil(t, match, "%s\n%s", row, theirs)
		diskUsed, err := strconv.ParseFloat(match[1], 64)
		require.NoError(t, err)
		require.InDelta(t, diskUsed, b.DiskUsed, 0.03)
	}
}

func TestCommandReadsAStaticTopicAcrossAGap(t *testing.T) {
	h := onStatic(t)
	c := commandLine{h, scripts.Executable(t)}
	static := useStaticTopic(h, 1)
	send := func(bodies ...string) {
		for _, body := range bodies {
			h.Store(&rocketmq.Message{Keys: []string{body}, Body: []byte(body)})
		}
	}
	send("a", "b")
	static.move(brokerB)
	send("c")

	require.Equal(t, "a\nb\nc\n", c.run("tail", h.Topic, "--raw", "--no-follow"))
	require.Equal(t, "a\nb\nc\n", c.run("tail", h.Topic, "--raw", "--from", "earliest", "--count", "3"))
	require.Equal(t, "b\nc\n", c.run("tail", h.Topic, "--raw", "--no-follow", "--last", "2"))
	require.Regexp(t, `Static +yes\nHolds +at most `, c.run("topic", "describe", h.Topic))
	require.Regexp(t, `Place +\S+/0@10000\n`, c.run("find", h.Topic, "--key", "c"))
}
