package doctor

import (
	"context"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/internal/test/suite/operating"
	"github.com/rocketmq/rocketmq/mockbroker"
	"github.com/rocketmq/rocketmq/offsetstore"
	"github.com/rocketmq/rocketmq/rebalance"
	"github.com/rocketmq/rocketmq/remoting"
)

// These are the mistakes of docs/troubleshooting.md that can be seen from outside a program.

var serverMistakes = map[string]mistake{
	"a name server is down": {
		opts:  mockbroker.Options{NameServers: 2},
		setUp: func(h *harness.Harness) { h.Mock.NameServer(0).Stop() },
		want:  []string{"^problem name-server .*check the address"},
	},
	"a name server is silent": {
		setUp: func(h *harness.Harness) { h.Mock.NameServer(0).Inject(mockbroker.Fault{Effect: mockbroker.Hang}) },
		want:  []string{"^problem name-server .*no answer.*agree on TLS"},
	},
	"a broker is the name server": {
		setUp: func(h *harness.Harness) { h.Operator.NameServers = []string{h.Brokers[0].Addr} },
		want:  []string{"^problem name-server .*is a broker, and not a name server"},
	},
	"no broker has registered": {
		setUp: func(h *harness.Harness) { h.Mock.Broker(0).Stop(); h.Mock.Broker(1).Stop() },
		want:  []string{"^problem name-server .*no broker has registered.*namesrvAddr"},
	},
	"name servers differ on a topic": {
		opts: mockbroker.Options{NameServers: 2}, only: scope{topic: "orders"},
		setUp: func(h *harness.Harness) {
			_, err := h.Admin().Call(h.Ctx, h.NameServers[0], protocol.NewCommand(protocol.ReqDeleteTopicRoute, &protocol.TopicRequest{Topic: h.Topic}, nil))
			require.NoError(h.T, err)
		},
		want: []string{"^problem name-servers-agree .*lacks queues .*orders/broker-a/0"},
	},
	"name servers differ on a broker": {
		opts: mockbroker.Options{NameServers: 2},
		setUp: func(h *harness.Harness) {
			_, err := h.Admin().Call(h.Ctx, h.NameServers[1], protocol.NewCommand(protocol.ReqWipeWritePerm, &protocol.WritePermRequest{Broker: "broker-b"}, nil))
			require.NoError(h.T, err)
		},
		want: []string{"^problem name-servers-agree .*the write permission of broker-b"},
	},
	"a broker's address refuses": {
		setUp: func(h *harness.Harness) { h.Push(consumer.PushOptions{}, nil); blockAddr(h, h.Brokers[0].Addr, false) },
		want:  []string{"^problem broker-address broker broker-a .*the address that the name server gave.*brokerIP1"},
	},
	"a master is away": {
		opts:  mockbroker.Options{Replicas: true},
		only:  scope{topic: "orders"},
		setUp: func(h *harness.Harness) { h.Mock.Broker(0).Stop() },
		want:  []string{"^problem master replica of broker-a .*MoveKeysAfter", "^unchecked group .*no master", "^unchecked topic .*no master"},
	},
	"the secret is wrong": {
		opts: mockbroker.Options{Accounts: keys},
		setUp: func(h *harness.Harness) {
			h.Operator.Credentials = rocketmq.Credentials{AccessKey: "root", SecretKey: "wrong"}
		},
		want: []string{"^problem credentials broker broker-a .*signature", "^problem credentials broker broker-b"},
	},
	"the account may not look": {
		opts: mockbroker.Options{Accounts: keys}, only: scope{topic: "orders", group: "billing"},
		setUp: func(h *harness.Harness) {
			h.Operator.Credentials = rocketmq.Credentials{AccessKey: "app", SecretKey: "hidden"}
		},
		want: []string{"^unchecked broker .*accepts the credentials.*Super", "^unchecked broker ", "^unchecked topic ", "^unchecked group "},
	},
	"one broker is drained": {
		setUp: func(h *harness.Harness) { require.NoError(h.T, h.Admin().SetWritable(h.Ctx, "broker-b", false)) },
		want:  []string{"^warning broker-permission .*cluster resume broker-b"},
	},
	"no broker may be read or written": {
		setUp: func(h *harness.Harness) {
			h.UpdateBrokerConfig(h.Brokers[0].Addr, "brokerPermission=0")
			h.Mock.Broker(1).Stop()
		},
		want: []string{"^problem broker-permission .*nobody can consume", "^problem broker-permission .*no other broker", "no readable queue", "no writable queue"},
	},
	"features are off": {
		opts: mockbroker.Options{DisableSQL: true, DisableTopicCreation: true},
		setUp: func(h *harness.Harness) {
			h.UpdateBrokerConfig(h.Brokers[1].Addr, "rejectPullConsumerEnable=true\nrecallMessageEnable=false")
		},
		want: []string{
			"^note sql broker-a, broker-b: .*enablePropertyFilter=true", "^note topic-creation ",
			"^note pull broker-b: .*rejectPullConsumerEnable", "^note recall broker-b: .*recallMessageEnable=true",
		},
	},
	"the brokers are old": {
		opts: mockbroker.Options{Version: mockbroker.V4}, setUp: func(*harness.Harness) {},
		want: []string{"^note timer .*DeliverAt", "^note pop .*5.1.4"},
	},
}

var topicMistakes = map[string]mistake{
	"the topic is mistyped": {
		only: scope{topic: "ordrs"}, setUp: func(*harness.Harness) {},
		want: []string{`^problem topic-exists topic ordrs: .*did you mean "orders"`},
	},
	"the topic is in a namespace": {
		only: scope{topic: "carts"}, setUp: func(h *harness.Harness) { h.SetQueues("shop%carts", 1) },
		want: []string{`^problem topic-exists .*in the namespace "shop"`},
	},
	"the topic is outside the namespace": {
		only: scope{topic: "orders"}, setUp: func(h *harness.Harness) { h.Operator.Namespace = "shop" },
		want: []string{"^problem topic-exists .*with no namespace"},
	},
	"the topic is read-only":  {setUp: func(h *harness.Harness) { setPerm(h, 2, 2, 4, 0, 1) }, want: []string{"^problem topic-permission .*no writable queue"}},
	"the topic is write-only": {setUp: func(h *harness.Harness) { setPerm(h, 2, 2, 2, 0, 1) }, want: []string{"^problem topic-permission .*no readable queue"}},
	"the topic has more write queues": {
		setUp: func(h *harness.Harness) { setPerm(h, 2, 3, 6, 1) },
		want:  []string{"^problem topic-permission .*nobody can read: orders/broker-b/2;"},
	},
}

var groupMistakes = map[string]mistake{
	"nothing is wrong": {setUp: func(h *harness.Harness) {
		h.Send(8, h.Queues...)
		for _, instance := range []string{"a", "b"} {
			h.Push(consumer.PushOptions{Instance: instance, Orderly: true}, nil)
			h.Pull(consumer.PullOptions{Group: "pulling", Instance: instance})
			h.Pop(consumer.PopOptions{Group: "popping", Instance: instance}, nil)
			h.Push(consumer.PushOptions{Group: "broadcasting", Broadcast: true, Offsets: offsetstore.NewMemory()}, nil)
		}
	}},
	"the group is mistyped": {
		only: scope{group: "biling"}, setUp: func(h *harness.Harness) { h.Push(consumer.PushOptions{}, nil) },
		want: []string{`^problem group-exists .*did you mean "billing"`},
	},
	"the group cannot be created": {
		opts: mockbroker.Options{DisableGroupCreation: true}, only: billing, setUp: func(*harness.Harness) {},
		want: []string{"^note group-creation ", "^problem group-exists .*autoCreateSubscriptionGroup=false"},
	},
	"the group is on one broker, and may not consume or retry": {
		opts: mockbroker.Options{DisableGroupCreation: true}, only: billing,
		setUp: func(h *harness.Harness) {
			putGroup(h, 0, func(g *protocol.GroupConfig) { g.Consume, g.RetryQueues = false, 0 })
			h.SetCommitted(h.Queues[0], 0)
		},
		want: []string{
			"^note group-creation ", "^problem group-permission .*consumeEnable=false on broker-a", "^problem retry-queues .*retryQueueNums=0",
			"^problem group-exists .*on broker-b", "^problem members .*no member",
		},
	},
	"the filters differ": {
		setUp: func(h *harness.Harness) {
			push(h, consumer.PushOptions{Instance: "a"}, rocketmq.Tags("paid"))
			push(h, consumer.PushOptions{Instance: "b"}, rocketmq.Filter{})
		},
		want: []string{`^problem subscriptions .*@a has orders \(paid\), and .*@b has orders \(\*\)`},
	},
	"the topics differ": {
		setUp: func(h *harness.Harness) {
			push(h, consumer.PushOptions{Instance: "a"}, rocketmq.Filter{})
			h.PushTo(consumer.PushOptions{Instance: "b"}, consumer.Subscription{Topic: h.NewTopic(1), Handler: harness.Accept})
		},
		want: []string{"^problem subscriptions ", "^problem unowned-queue "},
	},
	"the strategies differ": {
		setUp: func(h *harness.Harness) {
			push(h, consumer.PushOptions{Instance: "a"}, rocketmq.Filter{})
			push(h, consumer.PushOptions{Instance: "b", Strategy: rebalance.Circle()}, rocketmq.Filter{})
		},
		want: []string{"^problem unowned-queue .*orders/broker-b/0;.*Strategy", "^problem shared-queue .*orders/broker-a/1"},
	},
	"two members have one id": {
		setUp: func(h *harness.Harness) {
			push(h, consumer.PushOptions{Instance: "a"}, rocketmq.Filter{})
			push(h, consumer.PushOptions{Instance: "a"}, rocketmq.Filter{})
		},
		want: []string{"^problem client-id .*own Instance"},
	},
	"a member's host has vanished": {
		setUp: func(h *harness.Harness) { operating.JoinSilently(h, h.Topic) },
		want:  []string{"^problem member .*does not answer.*two minutes"},
	},
	"another library's member has a filter that brokers cut short": {
		opts:  mockbroker.Options{DisableSQL: true},
		setUp: func(h *harness.Harness) { operating.JoinWithFilter(h, h.Topic, rocketmq.SQL("city LIKE 'os%'")) },
		want:  []string{"^note sql ", "^problem filter .*RocketMQ has no LIKE", "^problem sql .*enablePropertyFilter=true"},
	},
	"the group reads another topic": {
		only:  scope{topic: "carts", group: "billing"},
		setUp: func(h *harness.Harness) { h.SetQueues("carts", 1); h.Push(consumer.PushOptions{}, nil) },
		want:  []string{"^problem subscriptions .*no member subscribes to the topic carts"},
	},
	"a member subscribes to a topic that does not exist": {
		only: billing,
		setUp: func(h *harness.Harness) {
			h.PushTo(consumer.PushOptions{}, consumer.Subscription{Topic: "ordrs", Handler: harness.Accept}, consumer.Subscription{Topic: h.Topic, Handler: harness.Accept})
		},
		want: []string{`^problem topic-exists topic ordrs: .*"orders"`, "^problem member .*unhealthy.*topic not found"},
	},
	"one member pops and one pulls": {
		setUp: func(h *harness.Harness) { h.Push(consumer.PushOptions{}, nil); h.Pop(consumer.PopOptions{}, nil) },
		want:  []string{"^problem pop-and-pull "},
	},
	"a killed member holds a lock": {
		setUp: func(h *harness.Harness) {
			lock := protocol.LockRequest{ClientID: "killed", Group: h.Group, Queues: []protocol.MessageQueue{protocol.MessageQueue(h.Queues[0])}}
			h.Ask(h.Queues[0], &remoting.Command{Code: protocol.ReqLock, Body: protocol.Marshal(lock)})
			h.Push(consumer.PushOptions{Orderly: true}, nil)
		},
		want: []string{"^problem unowned-queue .*orders/broker-a/0;.*locks"},
	},
	"an orderly message keeps failing": {
		setUp: func(h *harness.Harness) {
			h.Send(1, h.Queues[1])
			h.Push(consumer.PushOptions{Orderly: true}, harness.FailFirst(1000))
		},
		want: []string{`^problem stuck-queue .*orders/broker-a/1 is stuck at offset 0 .*the handler refuses.*\(attempt \d+\).*group skip`},
	},
	"pulls fail": {
		setUp: func(h *harness.Harness) {
			h.Mock.Broker(0).Inject(mockbroker.Fault{Op: mockbroker.Pull, Topic: h.Topic, Effect: mockbroker.Fail})
			h.Push(consumer.PushOptions{}, nil)
		},
		want: []string{"^problem member .*unhealthy", "^problem stuck-queue .*broker-a/0 .*: pull ", "^problem stuck-queue .*broker-a/1 .*: pull "},
	},
	"a handler does not return": {
		setUp: func(h *harness.Harness) {
			h.Send(1, h.Queues[1])
			testEnds := h.T.Context().Done()
			h.Push(consumer.PushOptions{}, func(context.Context, *rocketmq.Received) error { <-testEnds; return nil })
			harness.Sleep(slowAfter)
		},
		want: []string{"^warning slow-queue .*orders/broker-a/1 .*HandlerTimeout"},
	},
	"messages are dead letters": {
		setUp: func(h *harness.Harness) {
			h.Send(2, h.Queues[1])
			h.Push(consumer.PushOptions{MaxAttempts: 1}, harness.FailFirst(1))
		},
		want: []string{"^note dead-letters .*2 dead letters.*dlq list billing"},
	},
	"offsets are out of range": {
		setUp: func(h *harness.Harness) {
			putGroup(h, 0, func(*protocol.GroupConfig) {})
			h.Send(2, h.Queues[1])
			h.SetCommitted(h.Queues[1], 1)
			h.SetCommitted(h.Queues[0], 7)
			h.Mock.Advance(100 * time.Hour)
			h.Send(1, h.Queues[1])
		},
		want: []string{"^warning members .*1 message waiting", "^problem offset .*past the end of orders/broker-a/0", "^warning offset .*expired.*orders/broker-a/1"},
	},
}
