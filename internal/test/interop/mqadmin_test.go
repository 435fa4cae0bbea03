package interop

import (
	"fmt"
	"regexp"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer"
	"github.com/rocketmq/rocketmq/internal/test/suite/operating"
	"github.com/rocketmq/rocketmq/internal/test/testenv"
	"github.com/rocketmq/rocketmq/producer"
)

func TestMQAdminShowsAndSteersOurClients(t *testing.T) {
	OnBothLines(t, func(t *testing.T, f Fixture) {
		site, group := operating.Open(f.Env), testenv.Name("group")
		site.App.TraceTopic = rocketmq.DefaultTraceTopic
		topic, key := site.NewTopic(t, ""), testenv.Name("key")
		q := rocketmq.Queue{Topic: topic, Broker: "broker-a", ID: 1}
		p := site.Producer(t, producer.Options{Group: "senders"})
		bare := operating.Send(t, p, &rocketmq.Message{Topic: topic, Target: q, Body: []byte("0")})
		keyed := operating.Send(t, p, &rocketmq.Message{Topic: topic, Target: q, Body: []byte("1"), Keys: []string{key}})
		in := site.Consume(t, consumer.PushOptions{Group: group, Instance: "ours"}, nil, topic)
		in.Await(t, 2)
		site.AwaitCaughtUp(t, group)
		site.TraceOf(t, bare.ID, 3)

		shows := func(args []string, patterns ...string) {
			t.Helper()
			out := f.MQAdmin(t, args...)
			require.NotContains(t, out, "Exception")
			for _, pattern := range patterns {
				require.Regexp(t, pattern, out)
			}
		}
		row := regexp.QuoteMeta(topic) + `\s+broker-a\s+1\s+`
		shows([]string{"consumerConnection", "-g", group}, `@ours\s+127\.0\.0\.1:\d+\s+GO\s+V5_`, topic+`\s+\*`, "CONSUME_PASSIVELY", "CLUSTERING")
		shows([]string{"consumerProgress", "-g", group, "-s", "true"}, row+`2\s+2\s+[\w.:]+\s+0\s`, `Diff Total: 0`)
		members, err := site.Admin(t).Members(testenv.Context(t), group)
		require.NoError(t, err)
		shows([]string{"consumerStatus", "-g", group, "-i", members[0].ID}, `PROP_CONSUME_TYPE\s+: CONSUME_PASSIVELY`, row+`2\s`)
		shows([]string{"consumerStatus", "-g", group}, "Same subscription", "Rebalance OK")
		shows([]string{"queryMsgByKey", "-t", topic, "-k", key}, keyed.ID+`\s+1\s+1\s`)
		shows([]string{"queryMsgTraceById", "-i", bare.ID}, `Pub\s+senders\s.*success`, fmt.Sprintf(`Sub\s+%s\s.*success`, group))

		shows([]string{"resetOffsetByTime", "-g", group, "-t", topic, "-s", "1"}, `broker-a\s+1\s+0\s`)
		site.Fill(t, q, 2, 1) // on 5.x, ends the pull that the broker is holding
		testenv.Await(t, "both messages again", func() bool {
			again := operating.Bodies(in.All()[2:])
			return slices.Contains(again, "0") && slices.Contains(again, "1")
		})
	})
}
