package interop

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/admin"
	"github.com/rocketmq/rocketmq/consumer"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/internal/test/suite/operating"
	"github.com/rocketmq/rocketmq/internal/test/testenv"
	"github.com/rocketmq/rocketmq/producer"
	"github.com/rocketmq/rocketmq/remoting"
)

func TestThroughTheProxy(t *testing.T) {
	// The broker's setting is for the last subtest, which would otherwise need a cluster of its own.
	f := Private(t, Options{Line: V5, Proxy: true, BrokerProperties: map[string]string{"useServerSideResetOffset": "false"}})
	site := operating.Open(f.Env)
	site.App.NameServers = []string{f.Cluster.Proxy.Addr}
	for name, body := range map[string]func(*testing.T, operating.Site){
		"EveryMode":                       operating.EveryMode,
		"Trace":                           operating.PlainTrace,
		"OnlyACheckSettlesATransaction":   proxyDropsTheSendersDecision,
		"WhatItDoesNotServeIsUnsupported": proxyRefusesWhatItDoesNotServe,
		"ItValidatesNoSQL":                proxyValidatesNoSQL,
		"ChecksWaitForTheFirstSend":       proxyChecksWaitForTheFirstSend,
		"AResetByTimeOnlyBrokerLosesNone": aBrokerWithoutServerSideResetSkipsNothing,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			body(t, site)
		})
	}
}

func proxyRefusesWhatItDoesNotServe(t *testing.T, s operating.Site) {
	ctx, p, topic := testenv.Context(t), s.Producer(t, producer.Options{}), s.NewTopic(t, admin.Normal)
	_, err := p.Send(ctx, &rocketmq.Message{Topic: topic, Body: []byte("x"), ShardingKey: "k"})
	require.ErrorContains(t, err, "TopicMessageType")
	require.NotErrorIs(t, err, rocketmq.ErrOutcomeUnknown)

	request := &rocketmq.Received{Queue: rocketmq.Queue{Topic: topic, Broker: "broker-a"},
		System: "CLUSTER\x01" + ClusterName + "\x02CORRELATION_ID\x011\x02REPLY_TO_CLIENT\x01c\x02TTL\x011000"}
	require.ErrorIs(t, p.Reply(ctx, request, operating.Text("", "x")), rocketmq.ErrUnsupported)

	s.Operator = s.App
	a := s.Admin(t)
	_, err = a.Topics(ctx)
	require.ErrorIs(t, err, rocketmq.ErrUnsupported)
	_, err = a.Lag(ctx, "group")
	require.ErrorIs(t, err, rocketmq.ErrUnsupported)
	_, err = a.FindByID(ctx, topic, "id")
	require.ErrorIs(t, err, rocketmq.ErrUnsupported)
}

func proxyValidatesNoSQL(t *testing.T, s operating.Site) {
	ctx, topic, broken := testenv.Context(t), s.NewTopic(t, admin.Normal), rocketmq.SQL("age >")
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
	require.NotZero(t, verdict(s.Brokers[0].Addr))
	require.Zero(t, verdict(s.App.NameServers[0]))

	c, err := consumer.NewPull(s.App, consumer.PullOptions{Group: testenv.Name("group")})
	require.NoError(t, err)
	defer c.Close(ctx)
	require.ErrorIs(t, c.Subscribe(ctx, topic, broken), rocketmq.ErrInvalid, "the library's own parser stands in")
}

func proxyDropsTheSendersDecision(t *testing.T, s operating.Site) {
	topic := s.NewTopic(t, admin.Transaction)
	var checks operating.Log[string]
	p := s.Producer(t, producer.Options{Group: testenv.Name("group"), Topics: []string{topic}, CheckAfter: 3 * time.Second,
		CheckTransaction: func(_ context.Context, m *rocketmq.Received) (producer.TxState, error) {
			checks.Add(m.ID)
			return producer.TxCommit, nil
		}})
	sent := operating.Transact(t, p, topic, producer.TxCommit)
	s.Stored(t, topic, 1)
	require.Contains(t, checks.All(), sent.ID)
}

func proxyChecksWaitForTheFirstSend(t *testing.T, s operating.Site) {
	ctx, topic, group := testenv.Context(t), s.NewTopic(t, admin.Transaction), testenv.Name("group")
	// The half message goes straight to the broker, so the proxy has not heard of the group, as after a long stop.
	direct := operating.Open(s.Env)
	dead := direct.Producer(t, producer.Options{Group: group, Topics: []string{topic}, CheckTransaction: operating.Undecided})
	operating.Transact(t, dead, topic, producer.TxUnknown)
	require.NoError(t, dead.Close(ctx))
	restarted, checks := s.Transactional(t, group, topic)
	require.NoError(t, restarted.Ping(ctx))

	// Three rounds of checks, counted by another group's.
	clock, _ := direct.Transactional(t, testenv.Name("group"), topic)
	for n := 1; n <= 3; n++ {
		operating.Transact(t, clock, topic, producer.TxUnknown)
		s.Stored(t, topic, n)
	}
	require.Empty(t, checks.All())
	operating.Transact(t, restarted, topic, producer.TxRollback)
	testenv.Await(t, "the old message's check", func() bool { return slices.Contains(operating.Bodies(checks.All()), "unknown") })
}

func aBrokerWithoutServerSideResetSkipsNothing(t *testing.T, s operating.Site) {
	s = operating.Open(s.Env)
	ctx, a, group := testenv.Context(t), s.Admin(t), testenv.Name("group")
	q := rocketmq.Queue{Topic: s.NewTopic(t, ""), Broker: "broker-a"}
	s.Fill(t, q, 0, 2)
	in := s.Consume(t, consumer.PushOptions{Group: group}, nil, q.Topic)
	in.Await(t, 2)
	s.AwaitCaughtUp(t, group)
	in.Pause()
	s.Fill(t, q, 2, 2)

	_, err := a.SetOffsets(ctx, group, map[rocketmq.Queue]int64{q: 1})
	require.ErrorIs(t, err, rocketmq.ErrUnsupported)
	require.NoError(t, in.Close(ctx))
	previous, err := a.SetOffsets(ctx, group, map[rocketmq.Queue]int64{q: 1})
	require.NoError(t, err)
	require.Equal(t, map[rocketmq.Queue]int64{q: 2}, previous)
	require.ElementsMatch(t, []string{"1", "2", "3"}, operating.Bodies(s.Consume(t, consumer.PushOptions{Group: group}, nil, q.Topic).Await(t, 3)))
}
