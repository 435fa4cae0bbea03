package interop

import (
	"flag"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq/consumer"
	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/internal/test/suite/scripts"
)

var timeLag = flag.Bool("command.time", false, "time \"group lag\" beside mqadmin consumerProgress")

// A shownLag is the JSON of "group lag".
type shownLag []struct {
	Waiting int
	Queues  []struct {
		Topic, Broker                  string
		Queue, Committed, End, Waiting int
	}
}

// fallBehind leaves h's group stopped, with some messages read and some waiting in each queue.
func fallBehind(h *harness.Harness, queuesPerBroker int) (waiting int) {
	h.UseNewTopic(queuesPerBroker)
	h.Send(len(h.Queues))
	c := h.Push(consumer.PushOptions{}, nil)
	h.AwaitCaughtUp()
	h.Close(c)
	return len(h.Send(2*len(h.Queues) + 1))
}

func TestCommandShowsTheLagThatMQAdminShows(t *testing.T) {
	t.Parallel()
	executable := scripts.Executable(t)
	OnBothLines(t, func(t *testing.T, h *harness.Harness) {
		waiting := fallBehind(h, 2)
		ours := answerOf[shownLag](commandLine{h, executable}, "group", "lag", h.Group)[0]
		theirs := MQAdmin(h, "consumerProgress", "-g", h.Group)
		require.Equal(t, waiting, ours.Waiting)
		require.Regexp(t, fmt.Sprintf(`Diff Total: %d\s`, ours.Waiting), theirs)
		for _, q := range ours.Queues {
			if q.Topic == h.Topic {
				require.Regexp(t, fmt.Sprintf(`%s +%s +%d +%d +%d +%d `, q.Topic, q.Broker, q.Queue, q.End, q.Committed, q.Waiting), theirs)
			}
		}
	})
}

// 4.9 can move a Java member only by time, and 5.x to the offsets of the plan.
func TestCommandResetsARunningJavaGroup(t *testing.T) {
	t.Parallel()
	executable := scripts.Executable(t)
	OnBothLines(t, func(t *testing.T, h *harness.Harness) {
		c := commandLine{h, executable}
		h.UseNewTopic(1)
		sent := len(h.Send(4))
		java := StartJavaPush(h, JavaPushOptions{JavaConsumerOptions: JavaSubscribe(h.Group, h.Topic)})
		java.Await(t, sent)
		h.AwaitCaughtUp()
		require.Regexp(t, h.Topic+` +broker-b/0 +2 +2 +0 +- +`+java.ClientID, c.run("group", "describe", h.Group))

		require.Contains(t, c.run("group", "reset", h.Group, h.Topic, "--to", "earliest", "--yes", "--json"), `"repeated": 4`)
		h.Send(len(h.Queues)) // on 5.x, this ends the pulls that the brokers are holding
		h.Await("each message again", func() bool {
			times := map[string]int{}
			for _, d := range java.Deliveries() {
				times[string(d.Body)]++
			}
			return min(times["0"], times["1"], times["2"], times["3"]) >= 2
		})
	})
}

// It times whole processes in turn, and asserts no time. Run it alone, with -v.
func TestCommandLagBesideMQAdminsTime(t *testing.T) {
	if !*timeLag {
		t.Skip("it needs -command.time")
	}
	const rounds = 7
	executable := scripts.Executable(t)
	for _, line := range Lines() {
		for _, queuesPerBroker := range []int{8, 500} {
			h := Shared(t, line)
			waiting := fallBehind(h, queuesPerBroker)
			var ours, theirs []time.Duration
			for range rounds {
				began := time.Now()
				shown := commandLine{h, executable}.run("group", "lag", h.Group)
				ours = append(ours, time.Since(began))
				require.Regexp(t, fmt.Sprintf(`total .* %d `, waiting), shown)

				began = time.Now()
				shown = MQAdmin(h, "consumerProgress", "-g", h.Group)
				theirs = append(theirs, time.Since(began))
				require.Regexp(t, fmt.Sprintf(`Diff Total: %d\s`, waiting), shown)
			}
			slices.Sort(ours)
			slices.Sort(theirs)
			t.Logf("%v, %d queues: group lag %v, mqadmin %v, ratio %.1f (medians of %d)", line, len(h.Queues),
				ours[rounds/2].Round(time.Millisecond/10), theirs[rounds/2].Round(time.Millisecond), float64(theirs[rounds/2])/float64(ours[rounds/2]), rounds)
		}
	}
}
