package interop

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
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
