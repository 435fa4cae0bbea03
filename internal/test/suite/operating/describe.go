package operating

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/admin"
	"github.com/rocketmq/rocketmq/consumer"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/internal/test/testenv"
	"github.com/rocketmq/rocketmq/offsetstore"
	"github.com/rocketmq/rocketmq/producer"
	"github.com/rocketmq/rocketmq/remoting"
)

func brokersAreListedAndCalled(t *testing.T, h *harness.Harness) {
	a := h.Admin()
	brokers, err := a.Brokers(h.Ctx)
	require.NoError(t, err)
	require.Len(t, brokers, len(h.Brokers))
	for i, b := range brokers {
		require.Equal(t, h.Brokers[i], testenv.Broker{Name: b.Name, Addr: b.Addr})
		require.Equal(t, "DefaultCluster", b.Cluster)
		require.Regexp(t, map[bool]string{false: `^4\.9\.\d+$`, true: `^5\.\d+\.\d+$`}[h.V5], b.Version)
		require.True(t, b.Writable)
		require.InDelta(t, 0.5, b.DiskUsed, 0.5)
	}

	resp, err := a.Call(h.Ctx, h.NameServers[0], &remoting.Command{Code: protocol.ReqClusterInfo})
	require.NoError(t, err)
	require.Contains(t, string(resp.Body), h.Brokers[0].Name)
	resp, err = a.Call(h.Ctx, h.Brokers[0].Addr, protocol.NewCommand(protocol.ReqTopicStats, &protocol.TopicRequest{Topic: h.Topic}, nil))
	require.ErrorIs(t, err, rocketmq.ErrTopicNotFound)
	require.EqualValues(t, protocol.TopicNotExist, resp.Code)
	_, err = a.Call(h.Ctx, h.NameServers[0], &remoting.Command{Code: protocol.ReqClusterInfo, Oneway: true})
	require.ErrorIs(t, err, rocketmq.ErrInvalid)
}

// Drain takes a broker's write permission for a while, so no other test may use the cluster.
func Drain(t *testing.T, h *harness.Harness) {
	a, q := h.Admin(), lastBrokersQueue(h, CreateTopic(h, ""), 0)
	for _, writable := range []bool{false, true} {
		require.NoError(t, a.SetWritable(h.Ctx, q.Broker, writable))
		brokers, err := a.Brokers(h.Ctx)
		require.NoError(t, err)
		for _, b := range brokers {
			require.Equal(t, writable || b.Name != q.Broker, b.Writable, b.Name)
		}
		info, err := a.DescribeTopic(h.Ctx, q.Topic)
		require.NoError(t, err)
		require.Contains(t, info.Queues, admin.QueueInfo{Queue: q, Readable: true, Writable: writable})
	}
	require.ErrorIs(t, a.SetWritable(h.Ctx, "nowhere", false), rocketmq.ErrInvalid)
}

func aTopicIsDescribed(t *testing.T, h *harness.Harness) {
	h = h.In(testenv.Name("ns"))
	a, q := h.Admin(), lastBrokersQueue(h, CreateTopic(h, admin.Normal), 1)
	Fill(h, q, 0, 3)
	info, err := a.DescribeTopic(h.Ctx, q.Topic)
	require.NoError(t, err)
	require.Equal(t, map[bool]admin.MessageType{true: admin.Normal}[h.V5], info.Type)
	require.Len(t, info.Queues, 2*len(h.Brokers))
	require.Equal(t, []admin.QueueInfo{
		{Queue: lastBrokersQueue(h, q.Topic, 0), Readable: true, Writable: true},
		{Queue: q, Readable: true, Writable: true, End: 3, LastStoredAt: h.Stored(q.Topic, 3)[2].StoredAt},
	}, info.Queues[len(info.Queues)-2:])
	_, err = a.DescribeTopic(h.Ctx, "absent")
	require.ErrorIs(t, err, rocketmq.ErrTopicNotFound)
}

// AwaitGroup returns the description of a group once it meets cond.
func AwaitGroup(h *harness.Harness, group string, cond func(admin.GroupInfo) bool) (info admin.GroupInfo) {
	h.T.Helper()
	a := h.Admin()
	h.Await("the state of "+group, func() bool {
		var err error
		info, err = a.DescribeGroup(h.Ctx, group)
		require.NoError(h.T, err)
		return cond(info)
	})
	return info
}

func queueIn(info admin.GroupInfo, q rocketmq.Queue) admin.GroupQueue {
	for _, each := range info.Queues {
		if each.Queue == q {
			return each
		}
	}
	return admin.GroupQueue{}
}

// QueueOf describes one of a group's queues, once that has an owner.
func QueueOf(h *harness.Harness, group string, q rocketmq.Queue) admin.GroupQueue {
	h.T.Helper()
	return queueIn(AwaitGroup(h, group, func(info admin.GroupInfo) bool { return len(queueIn(info, q).Owners) > 0 }), q)
}

func aGroupIsDescribed(t *testing.T, h *harness.Harness) {
	h = h.In(testenv.Name("ns"))
	h.Faults.Allow("rebalance") // the members differ on purpose
	a, topic, unread := h.Admin(), CreateTopic(h, ""), CreateTopic(h, "")
	require.NoError(t, a.CreateGroup(h.Ctx, h.Group, admin.GroupOptions{RetryQueues: 2}))
	filters := []rocketmq.Filter{rocketmq.Tags("b", "a"), rocketmq.SQL("n > 1")}
	var members []harness.Member
	for i, instance := range []string{"a", "b"} {
		opts := consumer.PushOptions{Group: h.Group, Instance: instance}
		members = append(members, h.PushTo(opts, consumer.Subscription{Topic: topic, Filter: filters[i], Handler: harness.Accept}))
	}
	owned := map[string][]rocketmq.Queue{}
	info := AwaitGroup(h, h.Group, func(info admin.GroupInfo) bool {
		clear(owned)
		for _, q := range info.Queues {
			if q.Queue.Topic == topic && len(q.Owners) == 1 {
				_, instance, _ := strings.Cut(q.Owners[0].ID, "@")
				owned[instance] = append(owned[instance], q.Queue)
			}
		}
		return len(owned["a"]) == len(h.Brokers) && len(owned["b"]) == len(h.Brokers)
	})
	require.Equal(t, harness.Owned(members[1], topic), owned["b"])
	require.Len(t, info.Settings, len(h.Brokers))
	require.Equal(t, admin.GroupSettings{Broker: h.Brokers[0].Name, CanConsume: true, CanBroadcast: true, RetryQueues: 2, MaxRetries: 16}, info.Settings[0])
	require.Len(t, info.Members, 2)
	for i, m := range info.Members {
		require.Equal(t, admin.MemberInfo{Member: m.Member, Mode: admin.PushMode, Subscriptions: []admin.Subscription{{Topic: topic, Filter: filters[i]}}}, m)
	}

	for of, want := range map[string][]string{"": {h.Group}, topic: {h.Group}, unread: nil} {
		groups, err := a.Groups(h.Ctx, of)
		require.NoError(t, err)
		require.Equal(t, want, groups, of)
	}
	all, err := h.In("").Admin().Groups(h.Ctx, "")
	require.NoError(t, err)
	for _, name := range all {
		require.NotRegexp(t, `^(CID_|TOOLS_|SELF_TEST|FILTERSRV)`, name)
	}
}

func aBroadcastAndAPopAreDescribed(t *testing.T, h *harness.Harness) {
	q := lastBrokersQueue(h, CreateTopic(h, ""), 0)
	for _, instance := range []string{"a", "b"} {
		Consume(h, consumer.PushOptions{Group: h.Group, Instance: instance, Broadcast: true, Offsets: offsetstore.NewMemory()}, nil, q.Topic)
	}
	info := AwaitGroup(h, h.Group, func(info admin.GroupInfo) bool { return len(queueIn(info, q).Owners) == 2 })
	require.True(t, info.Broadcast)
	if !h.V5 {
		return
	}
	group := testenv.Name("group")
	h.PopTo(consumer.PopOptions{Group: group}, consumer.Subscription{Topic: q.Topic, Handler: harness.Accept})
	info = AwaitGroup(h, group, func(info admin.GroupInfo) bool { return queueIn(info, q).Popped })
	require.Empty(t, queueIn(info, q).Owners)
	require.Equal(t, admin.PopMode, info.Members[0].Mode)
}

func aStuckMessageIsShownAndSkipped(t *testing.T, h *harness.Harness) {
	q := lastBrokersQueue(h, CreateTopic(h, ""), 0)
	Fill(h, q, 0, 3)
	in := Consume(h, consumer.PushOptions{Group: h.Group, Orderly: true}, func(_ context.Context, m *rocketmq.Received) error {
		if m.Offset == 1 {
			return errors.New("no such account")
		}
		return nil
	}, q.Topic)
	var owner admin.Owner
	info := AwaitGroup(h, h.Group, func(info admin.GroupInfo) bool {
		if owners := queueIn(info, q).Owners; len(owners) > 0 {
			owner = owners[0]
		}
		return owner.Stuck != ""
	})
	require.True(t, info.Members[0].Orderly)
	require.Contains(t, owner.Stuck, "no such account")
	require.EqualValues(t, 1, owner.Offset)
	require.Positive(t, owner.Attempt)

	_, err := h.Admin().SetOffsets(h.Ctx, h.Group, offsets{q: 2})
	require.NoError(t, err)
	Fill(h, q, 3, 1) // ends the pull that the broker is holding
	h.AwaitCommitted(q, 4)
	require.Subset(t, harness.Bodies(in.All()), []string{"2", "3"})
	require.Empty(t, QueueOf(h, h.Group, q).Owners[0].Stuck)
}

func lookingAtAMistypedGroupDoesNotCreateIt(t *testing.T, h *harness.Harness) {
	a, q := h.Admin(), lastBrokersQueue(h, CreateTopic(h, ""), 0)
	Fill(h, q, 0, 1)
	_, err := a.PlanReset(h.Ctx, h.Group, q.Topic, rocketmq.AtTime(time.Now()))
	require.NoError(t, err)
	lags, err := a.Lag(h.Ctx, h.Group)
	require.NoError(t, err)
	require.Empty(t, lags)
	_, err = a.Reset(h.Ctx, h.Group, q.Topic, rocketmq.AtTime(time.Now()))
	require.ErrorIs(t, err, admin.ErrGroupNotFound)
	_, err = a.DescribeGroup(h.Ctx, h.Group)
	require.ErrorIs(t, err, admin.ErrGroupNotFound)
	groups, err := a.Groups(h.Ctx, "")
	require.NoError(t, err)
	require.NotContains(t, groups, h.Group)
}

func theTraceIsRead(t *testing.T, h *harness.Harness) {
	traceTopic := CreateTopic(h.In(""), "")
	h = h.In(testenv.Name("ns"))
	h.Config.TraceTopic, h.Operator.TraceTopic = traceTopic, traceTopic
	a, topic, start := h.Admin(), CreateTopic(h, ""), time.Now().Truncate(time.Millisecond)
	p := h.Producer(producer.Options{Group: "senders"})
	sent := harness.SendOne(t, p, harness.Text(topic, "traced"))
	harness.SendOne(t, p, &rocketmq.Message{Topic: topic, Keys: []string{sent.ID}, Body: []byte("another")})
	Consume(h, consumer.PushOptions{Group: h.Group}, harness.FailFirst(1), topic).Await(4)

	var events []admin.TraceEvent
	h.Await("the trace", func() bool {
		var err error
		events, err = a.Trace(h.Ctx, topic, sent.ID)
		require.NoError(t, err)
		isPartial := func(e admin.TraceEvent) bool {
			return e.Outcome == "unfinished" || e.Kind == admin.TraceDelivery && e.Attempt == 0
		}
		return len(events) >= 3 && !slices.ContainsFunc(events, isPartial)
	})
	for i, e := range events {
		require.WithinRange(t, e.At, start, time.Now())
		require.True(t, e.Host.IsValid())
		events[i] = admin.TraceEvent{Kind: e.Kind, Group: e.Group, Attempt: e.Attempt, Outcome: e.Outcome}
	}
	require.Equal(t, []admin.TraceEvent{
		{Kind: admin.TraceSend, Group: "senders", Outcome: "ok"},
		{Kind: admin.TraceDelivery, Group: h.Group, Attempt: 1, Outcome: "failed"},
		{Kind: admin.TraceDelivery, Group: h.Group, Attempt: 2, Outcome: "ok"},
	}, events)
}

func lookingNeedsRights(t *testing.T, h *harness.Harness) {
	q := lastBrokersQueue(h, CreateTopic(h, ""), 0)
	Fill(h, q, 0, 1)
	require.Len(t, Tail(h, q.Topic, rocketmq.Earliest(), rocketmq.Filter{}).Take(1), 1)
	_, err := h.Admin().Call(h.Ctx, h.Brokers[0].Addr, &remoting.Command{Code: protocol.ReqBrokerConfig})
	require.NoError(t, err)

	// Only its own group may read a retry queue, and that must not fail the lag.
	h.Close(Consume(h, consumer.PushOptions{Group: h.Group}, nil, q.Topic))
	retries := rocketmq.Queue{Topic: protocol.RetryTopic(h.Group), Broker: q.Broker}
	h.StoreRaw(retries, 0, []byte("waiting"))
	AwaitGroup(h, h.Group, func(info admin.GroupInfo) bool { return queueIn(info, retries).Waiting() == 1 })
	if h.Mock == nil && h.V5 && !h.IsOld5x("5.5.1") {
		_, _, err = h.Admin().Read(h.Ctx, retries, rocketmq.Earliest(), 1)
		require.ErrorIs(t, err, rocketmq.ErrDenied)
	}

	narrow := h.With(func(cfg *rocketmq.Config) { cfg.Credentials = Narrow })
	if !h.IsOld5x("5.5.1") { // an older 5.x broker lets any account change its settings
		requireDenied(t, narrow.Admin().SetWritable(h.Ctx, q.Broker, true), "(?i)permission")
	}
	refused := Tail(narrow, q.Topic, rocketmq.Earliest(), rocketmq.Filter{})
	_, _, err = refused.Next()
	requireDenied(t, err, "(?i)permission")
	_, goesOn, _ := refused.Next()
	require.False(t, goesOn)
	if h.V5 { // 4.9 lets every account look
		_, err = narrow.Admin().DescribeGroup(h.Ctx, h.Group)
		requireDenied(t, err, "(?i)permission")
		require.NotErrorIs(t, err, admin.ErrGroupNotFound)
	}
}
