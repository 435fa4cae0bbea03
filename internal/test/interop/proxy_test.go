package interop

import (
	"context"
	"net"
	"os/exec"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/admin"
	"github.com/rocketmq/rocketmq/consumer"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/internal/test/suite/consuming"
	"github.com/rocketmq/rocketmq/internal/test/suite/mistakes"
	"github.com/rocketmq/rocketmq/internal/test/suite/operating"
	"github.com/rocketmq/rocketmq/internal/test/suite/popping"
	"github.com/rocketmq/rocketmq/internal/test/suite/scripts"
	"github.com/rocketmq/rocketmq/internal/test/suite/slowlinks"
	"github.com/rocketmq/rocketmq/internal/test/testenv"
	"github.com/rocketmq/rocketmq/producer"
	"github.com/rocketmq/rocketmq/remoting"
)

func TestThroughTheProxy(t *testing.T) {
	NeedsRelease(t, firstProxyRelease, "a proxy on Maven")
	// The broker's setting is for the last subtest, which would otherwise need a cluster of its own.
	h, servers := Private(t, Options{Line: V5, Proxy: true, BrokerProperties: map[string]string{"useServerSideResetOffset": "false"}})
	h.Config.NameServers = []string{servers.Proxy.Addr}
	h.Run(t, map[string]harness.Body{
		"ItsGRPCPortIsPointedOut": func(t *testing.T, h *harness.Harness) {
			mistakes.GRPCAsTheNameServer(t, h, net.JoinHostPort(loopback, strconv.Itoa(servers.Proxy.port+1)))
		},
		"TheDoctorPointsItOut": func(t *testing.T, h *harness.Harness) {
			out, err := exec.CommandContext(h.Ctx, scripts.Executable(t), "doctor", "-n", servers.Proxy.Addr).Output()
			require.EqualError(t, err, "exit status 4")
			require.Regexp(t, "^problem +name server .*if this is a proxy", string(out))
		},
		"PopIsUnsupported": func(t *testing.T, h *harness.Harness) {
			popping.IsUnsupported(t, h, "proxy does not pass on")
		},
		"EveryMode":                       operating.EveryMode,
		"NoAnswerToAPullIsDropped":        proxyDropsNoAnswer,
		"NoAnswerToALongPollIsDropped":    proxyDropsNoLongPoll,
		"ATimedRetry":                     proxyPassesATimedRetry,
		"ADeadLettersReason":              proxyPassesADeadLettersReason,
		"Trace":                           operating.PlainTrace,
		"OnlyACheckSettlesATransaction":   proxyDropsTheSendersDecision,
		"WhatItDoesNotServeIsUnsupported": proxyRefusesWhatItDoesNotServe,
		"ItValidatesNoSQL":                proxyValidatesNoSQL,
		"ChecksWaitForTheFirstSend":       proxyChecksWaitForTheFirstSend,
		"AResetByTimeOnlyBrokerLosesNone": aBrokerWithoutServerSideResetSkipsNothing,
	})
}

// The harness fails this test if a request times out. Run it alone with -v to compare the times.
func proxyDropsNoAnswer(t *testing.T, h *harness.Harness) {
	const backlogBytes = 24 << 20
	direct := harness.New(t, h.Env)
	for _, size := range []int{4800, 1 << 10, 200 << 10} {
		count := backlogBytes / size
		direct.UseNewTopic(32)
		direct.Store(slowlinks.Noise(direct.Queues, count, size)...)
		drain := func(by *harness.Harness) time.Duration {
			start := time.Now()
			c := by.PushTo(consumer.PushOptions{Group: testenv.Name("group")}, consumer.Subscription{Topic: direct.Topic})
			by.Await("every message", func() bool { return c.Stats().Handled == int64(count) })
			took := time.Since(start)
			by.Close(c)
			return took
		}
		t.Logf("messages of %d bytes: %v direct, %v through the proxy", size, drain(direct), drain(h))
	}
}

// Each queue waits in a long poll, and then all of them get a large message at once.
func proxyDropsNoLongPoll(t *testing.T, h *harness.Harness) {
	direct := harness.New(t, h.Env)
	direct.UseNewTopic(24)
	c := h.PushTo(consumer.PushOptions{}, consumer.Subscription{Topic: direct.Topic})
	for burst := range 5 {
		direct.Store(slowlinks.Noise(direct.Queues, len(direct.Queues), 200<<10)...)
		h.Await("every message", func() bool { return c.Stats().Handled == int64((burst+1)*len(direct.Queues)) })
	}
}

func proxyPassesATimedRetry(t *testing.T, h *harness.Harness) {
	h.Topic = operating.CreateTopic(h, admin.Normal)
	consuming.BackoffUsesATimerOrALevel(t, h, 2*time.Second, true)
}

func proxyPassesADeadLettersReason(t *testing.T, h *harness.Harness) {
	h.Topic = operating.CreateTopic(h, admin.Normal)
	consuming.DeadLetterSaysWhy(t, h, consumer.PushOptions{MaxAttempts: 1})
}

func proxyRefusesWhatItDoesNotServe(t *testing.T, h *harness.Harness) {
	ctx, p, topic := testenv.Context(t), h.Producer(producer.Options{}), operating.CreateTopic(h, admin.Normal)
	_, err := p.Send(ctx, &rocketmq.Message{Topic: topic, Body: []byte("x"), ShardingKey: "k"})
	require.ErrorContains(t, err, "TopicMessageType")
	require.NotErrorIs(t, err, rocketmq.ErrOutcomeUnknown)

	request := &rocketmq.Received{Queue: rocketmq.Queue{Topic: topic, Broker: "broker-a"},
		System: "CLUSTER\x01" + ClusterName + "\x02CORRELATION_ID\x011\x02REPLY_TO_CLIENT\x01c\x02TTL\x011000"}
	require.ErrorIs(t, p.Reply(ctx, request, harness.Text("", "x")), rocketmq.ErrUnsupported)

	// So a producer cannot learn that a topic is compacted.
	_, err = h.Client.Call(ctx, h.Config.NameServers[0], protocol.NewCommand(protocol.ReqTopicConfig, &protocol.TopicRequest{Topic: topic}, nil))
	require.ErrorIs(t, err, rocketmq.ErrUnsupported)

	h.Operator = h.Config
	a := h.Admin()
	require.NoError(t, a.Ping(ctx))
	_, err = a.Topics(ctx)
	require.ErrorIs(t, err, rocketmq.ErrUnsupported)
	require.ErrorContains(t, err, "if this is a proxy")
	_, err = a.Lag(ctx, "group")
	require.ErrorIs(t, err, rocketmq.ErrUnsupported)
	_, err = a.FindByID(ctx, topic, "id")
	require.ErrorIs(t, err, rocketmq.ErrUnsupported)
}

func proxyValidatesNoSQL(t *testing.T, h *harness.Harness) {
	ctx, topic, broken := testenv.Context(t), operating.CreateTopic(h, admin.Normal), rocketmq.SQL("age >")
	sub, err := protocol.NewSubscription(topic, broken, 1)
	require.NoError(t, err)
	verdict := func(addr string) int32 {
		conn, err := remoting.Dial(ctx, addr, remoting.Options{})
		require.NoError(t, err)
		defer conn.Close()
		resp, err := conn.Call(ctx, protocol.NewCommand(protocol.ReqCheckClientConfig, &protocol.BrokerRequest{Broker: "broker-a"},
			protocol.Marshal(protocol.CheckClientConfig{ClientID: "c", Group: "g", Subscription: sub})))
		require.NoError(t, err)
		return resp.Code
	}
	require.NotZero(t, verdict(h.Brokers[0].Addr))
	require.Zero(t, verdict(h.Config.NameServers[0]))

	c, err := consumer.NewPull(h.Config, consumer.PullOptions{Group: testenv.Name("group")})
	require.NoError(t, err)
	defer c.Close(ctx)
	require.ErrorIs(t, c.Subscribe(ctx, topic, broken), rocketmq.ErrInvalid, "the library's own parser stands in")
}

func proxyDropsTheSendersDecision(t *testing.T, h *harness.Harness) {
	topic := operating.CreateTopic(h, admin.Transaction)
	var checks harness.Log[*rocketmq.Received]
	p := h.Producer(producer.Options{Group: testenv.Name("group"), Topics: []string{topic}, CheckAfter: 3 * time.Second,
		CheckTransaction: func(_ context.Context, m *rocketmq.Received) (producer.TxState, error) {
			checks.Add(m)
			return producer.TxCommit, nil
		}})
	began := time.Now().Truncate(time.Millisecond)
	sent := operating.Transact(t, p, topic, producer.TxCommit)
	returned := time.Now()
	h.Stored(topic, 1)
	require.NotEmpty(t, checks.All())
	require.Equal(t, sent.ID, checks.All()[0].ID)
	require.WithinRange(t, checks.All()[0].BornAt, began, returned, "sqltx compares this time with that of its records")
}

func proxyChecksWaitForTheFirstSend(t *testing.T, h *harness.Harness) {
	ctx, topic, group := testenv.Context(t), operating.CreateTopic(h, admin.Transaction), testenv.Name("group")
	// The half message goes straight to the broker, so the proxy has not heard of the group, as after a long stop.
	direct := harness.New(t, h.Env)
	dead := direct.Producer(producer.Options{Group: group, Topics: []string{topic}, CheckTransaction: operating.Undecided})
	operating.Transact(t, dead, topic, producer.TxUnknown)
	require.NoError(t, dead.Close(ctx))
	restarted, checks := operating.Transactional(h, group, topic)
	require.NoError(t, restarted.Ping(ctx))

	// Three rounds of checks, counted by another group's.
	clock, _ := operating.Transactional(direct, testenv.Name("group"), topic)
	for n := 1; n <= 3; n++ {
		operating.Transact(t, clock, topic, producer.TxUnknown)
		h.Stored(topic, n)
	}
	require.Empty(t, checks.All())
	operating.Transact(t, restarted, topic, producer.TxRollback)
	testenv.Await(t, "the old message's check", func() bool { return slices.Contains(harness.Bodies(checks.All()), "unknown") })
}

func aBrokerWithoutServerSideResetSkipsNothing(t *testing.T, h *harness.Harness) {
	h.Config.NameServers = h.NameServers // not through the proxy
	ctx, a, group := testenv.Context(t), h.Admin(), testenv.Name("group")
	q := rocketmq.Queue{Topic: operating.CreateTopic(h, ""), Broker: "broker-a"}
	operating.Fill(h, q, 0, 2)
	in := operating.Consume(h, consumer.PushOptions{Group: group}, nil, q.Topic)
	in.Await(2)
	operating.AwaitNoLag(h, group)
	in.Pause()
	operating.Fill(h, q, 2, 2)

	previous, err := a.SetOffsets(ctx, group, map[rocketmq.Queue]int64{q: 1})
	require.NoError(t, err)
	require.NoError(t, in.Close(ctx))
	require.Equal(t, map[rocketmq.Queue]int64{q: 2}, previous)
	require.ElementsMatch(t, []string{"1", "2", "3"}, harness.Bodies(operating.Consume(h, consumer.PushOptions{Group: group}, nil, q.Topic).Await(3)))
}
