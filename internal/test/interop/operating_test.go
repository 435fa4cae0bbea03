package interop

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer"
	"github.com/rocketmq/rocketmq/internal/test/suite/operating"
	"github.com/rocketmq/rocketmq/internal/test/testenv"
	"github.com/rocketmq/rocketmq/producer"
)

func onBothSites(t *testing.T, body func(*testing.T, operating.Site)) {
	t.Parallel()
	OnBothLines(t, func(t *testing.T, f Fixture) { body(t, operating.Open(f.Env)) })
}

func TestAdministration(t *testing.T)      { onBothSites(t, operating.Admin) }
func TestNamespaces(t *testing.T)          { onBothSites(t, operating.Namespaced) }
func TestNameServerAddresses(t *testing.T) { onBothSites(t, operating.Addresses) }

func TestRequestReplyWithJavaOnEitherSide(t *testing.T) {
	t.Parallel()
	OnBothLines(t, func(t *testing.T, f Fixture) {
		ctx, site, java := testenv.Context(t), operating.Open(f.Env), SharedJava(t, f.Line)
		toGo, toJava, peer := site.NewTopic(t, ""), site.NewTopic(t, ""), f.JavaProducer(t, JavaProducerOptions{})
		type call struct {
			JavaClient
			JavaConfig
			Topic, Body string
		}
		site.Respond(t, toGo)
		_, err := Call[struct{}](ctx, java, "RequestReply.Respond", call{peer.JavaClient, JavaConfig{NameServers: f.NameServers}, toJava, ""})
		require.NoError(t, err)

		p := site.Producer(t, producer.Options{})
		for _, body := range []string{"ping 订单", strings.Repeat("packed ", 2000)} {
			answer, err := Call[string](ctx, java, "RequestReply.Request", call{JavaClient: peer.JavaClient, Topic: toGo, Body: body})
			require.NoError(t, err)
			require.Equal(t, "re: "+body, answer)

			reply, err := p.Request(ctx, operating.Text(toJava, body))
			require.NoError(t, err)
			require.Equal(t, "re: "+body, string(reply.Body))
		}
	})
}

func TestJavaSharesANamespaceAndTakesARedrivenDeadLetter(t *testing.T) {
	t.Parallel()
	OnBothLines(t, func(t *testing.T, f Fixture) {
		ctx, site, group := testenv.Context(t), operating.Open(f.Env).In("shop"), testenv.Name("group")
		topic := site.NewTopic(t, "")
		sent, err := f.JavaProducer(t, JavaProducerOptions{JavaConfig: JavaConfig{Namespace: "shop"}}).
			Send(ctx, Sync, JavaMessage{Topic: topic, Body: []byte("x")})
		require.NoError(t, err)
		ours := site.Consume(t, consumer.PushOptions{Group: group, MaxAttempts: 1}, operating.FailOnce, topic)
		letter := site.AwaitDeadLetters(t, group, time.Time{}, 1)[0]
		site.AwaitCaughtUp(t, group)
		require.NoError(t, ours.Close(ctx))
		require.NoError(t, site.Admin(t).Redrive(ctx, group, letter))

		opts := JavaPushOptions{JavaConsumerOptions: JavaSubscribe(group, topic)}
		opts.Namespace = "shop"
		got := f.JavaPush(t, opts).Await(t, 1)[0]
		require.Equal(t, []string{topic, sent[0].ID, "x"}, []string{got.Topic, got.ID, string(got.Body)})
		require.Equal(t, letter.Queue.Broker, rocketmq.Queue(got.Queue).Broker)
	})
}
