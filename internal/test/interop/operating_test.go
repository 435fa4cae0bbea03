package interop

import (
	"flag"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/admin"
	"github.com/rocketmq/rocketmq/consumer"
	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/internal/test/suite/operating"
	"github.com/rocketmq/rocketmq/internal/test/testenv"
	"github.com/rocketmq/rocketmq/producer"
)

func inParallelOnBothLines(t *testing.T, body harness.Body) {
	t.Parallel()
	OnBothLines(t, body)
}

func TestAdministration(t *testing.T)      { inParallelOnBothLines(t, operating.Admin) }
func TestNamespaces(t *testing.T)          { inParallelOnBothLines(t, operating.Namespaced) }
func TestNameServerAddresses(t *testing.T) { inParallelOnBothLines(t, operating.Addresses) }

// Not parallel: these change settings of the shared brokers, and put them back before the parallel tests go on.
func TestAdminKeepsOtherSettings(t *testing.T) { OnBothLines(t, operating.KeptSettings) }
func TestResetsThroughMembers(t *testing.T)    { OnBothLines(t, operating.ResetsThroughMembers) }
func TestDrainingABroker(t *testing.T)         { OnBothLines(t, operating.Drain) }

func TestRequestReplyWithJavaOnEitherSide(t *testing.T) {
	t.Parallel()
	OnBothLines(t, func(t *testing.T, h *harness.Harness) {
		ctx, java := testenv.Context(t), SharedJava(t, lineOf(h))
		toGo, toJava, peer := operating.CreateTopic(h, ""), operating.CreateTopic(h, ""), StartJavaProducer(h, JavaProducerOptions{})
		type call struct {
			JavaClient
			JavaConfig
			Topic, Body string
		}
		operating.Respond(h, toGo)
		_, err := Call[struct{}](ctx, java, "RequestReply.Respond", call{peer.JavaClient, JavaConfig{NameServers: h.NameServers}, toJava, ""})
		require.NoError(t, err)

		p := h.Producer(producer.Options{})
		for _, body := range []string{"ping 订单", strings.Repeat("packed ", 2000)} {
			answer, err := Call[string](ctx, java, "RequestReply.Request", call{JavaClient: peer.JavaClient, Topic: toGo, Body: body})
			require.NoError(t, err)
			require.Equal(t, "re: "+body, answer)

			reply, err := p.Request(ctx, harness.Text(toJava, body))
			require.NoError(t, err)
			require.Equal(t, "re: "+body, string(reply.Body))
		}
	})
}

func TestJavaSharesANamespaceAndTakesARedrivenDeadLetter(t *testing.T) {
	t.Parallel()
	OnBothLines(t, func(t *testing.T, h *harness.Harness) {
		h = h.In("shop")
		ctx, group := testenv.Context(t), testenv.Name("group")
		topic := operating.CreateTopic(h, "")
		sent, err := StartJavaProducer(h, JavaProducerOptions{JavaConfig: JavaConfig{Namespace: "shop"}}).
			Send(ctx, Sync, JavaMessage{Topic: topic, Body: []byte("x")})
		require.NoError(t, err)
		ours := operating.Consume(h, consumer.PushOptions{Group: group, MaxAttempts: 1}, harness.FailFirst(1), topic)
		letter := operating.AwaitDeadLetters(h, group, time.Time{}, 1)[0]
		operating.AwaitNoLag(h, group)
		require.NoError(t, ours.Close(ctx))
		require.NoError(t, h.Admin().Redrive(ctx, group, letter))

		opts := JavaPushOptions{JavaConsumerOptions: JavaSubscribe(group, topic)}
		opts.Namespace = "shop"
		got := StartJavaPush(h, opts).Await(t, 1)[0]
		require.Equal(t, []string{topic, sent[0].ID, "x"}, []string{got.Topic, got.ID, string(got.Body)})
		require.Equal(t, letter.Queue.Broker, rocketmq.Queue(got.Queue).Broker)
	})
}

var resetJava = flag.Bool("admin.java", false, "also reset a running Java member, which takes Java about 30 s")

func TestAJavaMemberIsDescribedAndReset(t *testing.T) {
	inParallelOnBothLines(t, func(t *testing.T, h *harness.Harness) {
		h.UseNewTopic(1)
		a, q := h.Admin(), h.Queues[0]
		operating.Fill(h, q, 0, 2)
		java := StartJavaPush(h, JavaPushOptions{JavaConsumerOptions: JavaSubscribe(h.Group, h.Topic)})
		java.Await(t, 2)
		h.Await("Java's offset", func() bool { return operating.QueueOf(h, h.Group, q).Owners[0].Offset == 2 })
		info := operating.AwaitGroup(h, h.Group, func(info admin.GroupInfo) bool {
			return !slices.ContainsFunc(info.Queues, func(q admin.GroupQueue) bool { return q.Queue.Topic == h.Topic && len(q.Owners) != 1 })
		})
		member := info.Members[0]
		require.Equal(t, "JAVA", member.Language)
		require.Equal(t, admin.MemberInfo{Member: member.Member, Mode: admin.PushMode, Subscriptions: []admin.Subscription{{Topic: h.Topic}}}, member)
		require.Equal(t, []admin.Owner{{ID: member.ID, Offset: 2}}, operating.QueueOf(h, h.Group, q).Owners)
		if !*resetJava {
			return
		}

		h.AwaitCommitted(q, 2)
		previous, err := a.Reset(h.Ctx, h.Group, h.Topic, rocketmq.Earliest())
		require.NoError(t, err)
		require.EqualValues(t, 2, previous[q])
		operating.Fill(h, q, 2, 1) // on 5.x, ends the pull that the broker is holding
		h.Await("the first message again", func() bool {
			require.NoError(t, java.Rebalance(h.Ctx)) // Java would wait for up to 20 s to take its queues back
			return slices.ContainsFunc(java.Deliveries()[2:], func(d JavaDelivery) bool { return string(d.Body) == "0" })
		})
	})
}

func TestAJavaMemberThatPopsIsDescribed(t *testing.T) {
	inParallelOnBothLines(t, func(t *testing.T, h *harness.Harness) {
		if !h.V5 {
			t.Skip("4.x has no POP")
		}
		h.UseNewTopic(1)
		StartJavaPop(h, JavaPushOptions{JavaConsumerOptions: JavaSubscribe(h.Group, h.Topic)})
		info, err := h.Admin().DescribeGroup(h.Ctx, h.Group)
		require.NoError(t, err)
		require.NoError(t, info.Members[0].Err)
		require.Equal(t, admin.PopMode, info.Members[0].Mode)
		for _, q := range info.Queues {
			require.Equal(t, q.Queue.Topic == h.Topic, q.Popped, q.Queue)
		}
	})
}
