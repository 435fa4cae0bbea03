package operating

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/admin"
	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/internal/test/testenv"
	"github.com/rocketmq/rocketmq/producer"
)

// Admin tests the admin client, and the RemoteBroker offset store beside it.
func Admin(t *testing.T, h *harness.Harness) {
	h.Run(t, map[string]harness.Body{
		"TopicsAreCreatedGrownListedAndDeleted":  topicsAreCreatedGrownListedAndDeleted,
		"ReadPagesThroughAQueue":                 readPagesThroughAQueue,
		"MessagesAreFoundByKey":                  messagesAreFoundByKey,
		"MessagesAreFoundByEitherID":             messagesAreFoundByEitherID,
		"AnOfflineGroupIsMovedAndMeasured":       anOfflineGroupIsMovedAndMeasured,
		"AGroupWithNoOffsetsIsMoved":             aGroupWithNoOffsetsIsMoved,
		"ARunningGroupIsListedAndReset":          aRunningGroupIsListedAndReset,
		"ADeadLetterIsRedrivenToItsGroupOnly":    aDeadLetterIsRedrivenToItsGroupOnly,
		"RedriveToAnOrderlyGroup":                redriveToAnOrderlyGroup,
		"AGroupIsResetRunningOrStopped":          aGroupIsResetRunningOrStopped,
		"AStuckMessageIsShownAndSkipped":         aStuckMessageIsShownAndSkipped,
		"BrokersAreListedAndCalled":              brokersAreListedAndCalled,
		"ATopicIsDescribed":                      aTopicIsDescribed,
		"AGroupIsDescribed":                      aGroupIsDescribed,
		"ABroadcastAndAPopAreDescribed":          aBroadcastAndAPopAreDescribed,
		"LookingAtAMistypedGroupDoesNotCreateIt": lookingAtAMistypedGroupDoesNotCreateIt,
		"TailFollowsEveryQueue":                  tailFollowsEveryQueue,
		"TailFilters":                            tailFilters,
		"TheTraceIsRead":                         theTraceIsRead,
	})
}

func lastBrokersQueue(h *harness.Harness, topic string, id int) rocketmq.Queue {
	return rocketmq.Queue{Topic: topic, Broker: h.Brokers[len(h.Brokers)-1].Name, ID: id}
}

func topicsAreCreatedGrownListedAndDeleted(t *testing.T, h *harness.Harness) {
	ctx, a, topic := testenv.Context(t), h.Admin(), CreateTopic(h, "")
	require.NoError(t, a.Ping(ctx))
	for _, step := range []struct{ ask, get int }{{0, 2}, {2, 2}, {3, 3}} {
		require.NoError(t, a.CreateTopic(ctx, topic, admin.TopicOptions{QueuesPerBroker: step.ask}))
		queues, err := a.Queues(ctx, topic)
		require.NoError(t, err)
		require.Len(t, queues, step.get*len(h.Brokers))
		require.Equal(t, lastBrokersQueue(h, topic, step.get-1), queues[len(queues)-1])
	}
	require.ErrorContains(t, a.CreateTopic(ctx, topic, admin.TopicOptions{QueuesPerBroker: 1}), "strand")
	require.ErrorContains(t, a.CreateTopic(ctx, topic, admin.TopicOptions{Cluster: "nowhere"}), "DefaultCluster")

	topics, err := a.Topics(ctx)
	require.NoError(t, err)
	require.Contains(t, topics, topic)
	for _, name := range topics {
		require.NotRegexp(t, `^(%RETRY%|%DLQ%|(?i:rmq_sys_)|TBW102|DefaultCluster|broker-.$|SCHEDULE_)`, name)
	}
	topics, err = h.In(testenv.Name("other")).Admin().Topics(ctx)
	require.NoError(t, err)
	require.Empty(t, topics)

	// A registration that was under way can bring the route back, so delete until it is gone.
	require.NoError(t, a.DeleteTopic(ctx, topic))
	h.Await("the topic to go", func() bool { return errors.Is(a.DeleteTopic(ctx, topic), rocketmq.ErrTopicNotFound) })
}

// tick returns a whole millisecond that is later than m's store time, and no later than the next message's.
func tick(h *harness.Harness, m *rocketmq.Received) time.Time {
	after := m.StoredAt.Add(time.Millisecond)
	if h.Advance != nil {
		h.Advance(time.Millisecond)
	} else {
		h.Await("the clock", func() bool { return time.Now().After(after) })
	}
	return after
}

func readPagesThroughAQueue(t *testing.T, h *harness.Harness) {
	ctx, a, q := testenv.Context(t), h.Admin(), lastBrokersQueue(h, CreateTopic(h, ""), 1)
	read := func(from rocketmq.Position, limit int) ([]*rocketmq.Received, rocketmq.Position) {
		msgs, next, err := a.Read(ctx, q, from, limit)
		require.NoError(t, err)
		return msgs, next
	}
	Fill(h, q, 0, 40)
	first, next := read(rocketmq.Earliest(), 35) // more than one pull holds
	rest, end := read(next, 35)
	require.Len(t, first, 35)
	require.Equal(t, []string{"35", "36", "37", "38", "39"}, harness.Bodies(rest))
	require.Equal(t, q, rest[0].Queue)
	for _, from := range []rocketmq.Position{end, rocketmq.Latest(), rocketmq.AtOffset(1000)} {
		none, next := read(from, 1)
		require.Empty(t, none)
		require.Equal(t, rocketmq.AtOffset(40), next)
	}

	since := tick(h, rest[4])
	Fill(h, q, 40, 2)
	later, _ := read(rocketmq.AtTime(since), 10)
	require.Equal(t, []string{"40", "41"}, harness.Bodies(later))

	_, _, err := a.Read(ctx, lastBrokersQueue(h, q.Topic, 2), rocketmq.Earliest(), 1)
	require.ErrorIs(t, err, rocketmq.ErrInvalid)
}

func messagesAreFoundByKey(t *testing.T, h *harness.Harness) {
	ctx, a, p, topic := testenv.Context(t), h.Admin(), h.Producer(producer.Options{}), CreateTopic(h, "")
	send := func(body string, keys ...string) {
		harness.SendOne(t, p, &rocketmq.Message{Topic: topic, Keys: keys, Body: []byte(body)})
	}
	find := func(key string, from, to time.Time, want int) (msgs []*rocketmq.Received, truncated bool) {
		h.Await("the index", func() bool {
			var err error
			msgs, truncated, err = a.FindByKey(ctx, topic, key, from, to)
			require.NoError(t, err)
			return len(msgs) >= want
		})
		return msgs, truncated
	}
	var open time.Time
	large := strings.Repeat("packed ", 1000)
	send("same hash", "BB")
	send(large, "Aa", "订单", "Aa")
	found, _ := find("订单", open, open, 1)
	between := tick(h, found[0])
	send("second", "Aa")

	found, truncated := find("Aa", open, open, 2)
	require.Equal(t, []string{large, "second"}, harness.Bodies(found))
	require.False(t, truncated)
	found, _ = find("Aa", between, open, 1)
	require.Equal(t, []string{"second"}, harness.Bodies(found))
	found, _ = find("Aa", open, between.Add(-time.Millisecond), 1)
	require.Equal(t, []string{large}, harness.Bodies(found))
	found, _ = find("absent", open, open, 0)
	require.Empty(t, found)

	var many []*rocketmq.Message
	for i := range 70 {
		many = append(many, &rocketmq.Message{Topic: topic, Target: lastBrokersQueue(h, topic, 0), Keys: []string{"many"}, Body: fmt.Append(nil, i)})
	}
	_, err := p.SendBatch(ctx, many)
	require.NoError(t, err)
	_, truncated = find("many", open, open, 64)
	require.True(t, truncated)
}

func messagesAreFoundByEitherID(t *testing.T, h *harness.Harness) {
	ctx, a, p := testenv.Context(t), h.Admin(), h.Producer(producer.Options{})
	topic, other := CreateTopic(h, ""), CreateTopic(h, "")
	find := func(topic, id string) []*rocketmq.Received {
		msgs, err := a.FindByID(ctx, topic, id)
		require.NoError(t, err)
		return msgs
	}
	plain := harness.SendOne(t, p, harness.Text(topic, "plain"))
	delayed := harness.SendOne(t, p, &rocketmq.Message{Topic: topic, Body: []byte("delayed"), DelayLevel: 1})
	for _, sent := range []producer.Result{plain, delayed} {
		for _, id := range []string{sent.ID, sent.OffsetID(), " " + strings.ToLower(sent.OffsetID()) + "\n"} {
			h.AwaitDue(t, time.Second, id, func() bool { return len(find(topic, id)) > 0 })
			msgs := find(topic, id)
			require.Len(t, msgs, 1)
			require.Equal(t, sent.ID, msgs[0].ID)
			require.Equal(t, sent.Queue, msgs[0].Queue)
			require.Empty(t, find(other, id))
		}
	}
	host := plain.OffsetID()[:len(plain.OffsetID())-16]
	for _, id := range []string{"no-such-id", host + "7FFFFFFFFFFFFFFF", host + "FFFFFFFFFFFFFFFF"} {
		require.Empty(t, find(topic, id))
	}
}
