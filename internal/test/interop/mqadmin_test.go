package interop

import (
	"fmt"
	"regexp"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer"
	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/internal/test/suite/operating"
	"github.com/rocketmq/rocketmq/internal/test/testenv"
	"github.com/rocketmq/rocketmq/producer"
)

func TestMQAdminShowsAndSteersOurClients(t *testing.T) {
	OnBothLines(t, func(t *testing.T, h *harness.Harness) {
		group := testenv.Name("group")
		h.Config.TraceTopic = rocketmq.DefaultTraceTopic
		topic, key := operating.CreateTopic(h, ""), testenv.Name("key")
		q := rocketmq.Queue{Topic: topic, Broker: "broker-a", ID: 1}
		p := h.Producer(producer.Options{Group: "senders"})
		bare := harness.SendOne(t, p, &rocketmq.Message{Topic: topic, Target: q, Body: []byte("0")})
		keyed := harness.SendOne(t, p, &rocketmq.Message{Topic: topic, Target: q, Body: []byte("1"), Keys: []string{key}})
		in := operating.Consume(h, consumer.PushOptions{Group: group, Instance: "ours"}, nil, topic)
		in.Await(2)
		operating.AwaitNoLag(h, group)
		operating.TraceOf(h, bare.ID, 3)

		shows := func(args []string, patterns ...string) {
			t.Helper()
			out := MQAdmin(h, args...)
			require.NotContains(t, out, "Exception")
			for _, pattern := range patterns {
				require.Regexp(t, pattern, out)
			}
		}
		row := regexp.QuoteMeta(topic) + `\s+broker-a\s+1\s+`
		shows([]string{"consumerConnection", "-g", group}, `@ours\s+127\.0\.0\.1:\d+\s+GO\s+V5_`, topic+`\s+\*`, "CONSUME_PASSIVELY", "CLUSTERING")
		shows([]string{"consumerProgress", "-g", group, "-s", "true"}, row+`2\s+2\s+[\w.:]+\s+0\s`, `Diff Total: 0`)
		stuck := operating.Consume(h, consumer.PushOptions{Group: h.Group, Orderly: true}, harness.FailFirst(1000), topic)
		h.Await("a stuck queue, whose state has fields that Java does not know", func() bool { return harness.StatsOf(stuck, q).Err != nil })
		members, err := h.Admin().Members(testenv.Context(t), h.Group)
		require.NoError(t, err)
		shows([]string{"consumerStatus", "-g", h.Group, "-i", members[0].ID}, `PROP_CONSUME_TYPE\s+: CONSUME_PASSIVELY`, row+`0\s`)
		h.Close(stuck)
		shows([]string{"consumerStatus", "-g", group}, "Same subscription", "Rebalance OK")
		shows([]string{"queryMsgByKey", "-t", topic, "-k", key}, keyed.ID+`\s+1\s+1\s`)
		shows([]string{"queryMsgTraceById", "-i", bare.ID}, `Pub\s+senders\s.*success`, fmt.Sprintf(`Sub\s+%s\s.*success`, group))

		shows([]string{"resetOffsetByTime", "-g", group, "-t", topic, "-s", "1"}, `broker-a\s+1\s+0\s`)
		operating.Fill(h, q, 2, 1) // on 5.x, ends the pull that the broker is holding
		testenv.Await(t, "both messages again", func() bool {
			again := harness.Bodies(in.All()[2:])
			return slices.Contains(again, "0") && slices.Contains(again, "1")
		})
	})
}
