package operating

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/admin"
	"github.com/rocketmq/rocketmq/consumer"
	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/internal/test/testenv"
	"github.com/rocketmq/rocketmq/offsetstore"
	"github.com/rocketmq/rocketmq/producer"
)

type offsets = map[rocketmq.Queue]int64

func anOfflineGroupIsMovedAndMeasured(t *testing.T, h *harness.Harness) {
	ctx, a, group := testenv.Context(t), h.Admin(), testenv.Name("group")
	q := lastBrokersQueue(h, CreateTopic(h, ""), 1)
	Fill(h, q, 0, 3)
	since := tick(h, h.Stored(q.Topic, 3)[2])
	Fill(h, q, 3, 2)
	require.NoError(t, a.CreateGroup(ctx, group, admin.GroupOptions{}))

	store, err := offsetstore.NewRemoteBroker(h.Operator, group)
	require.NoError(t, err)
	h.CloseWithTest(store)
	require.NoError(t, store.Ping(ctx))
	_, found, err := store.Load(ctx, q)
	require.NoError(t, err)
	require.Equal(t, !h.V5, found, "only 4.x makes up an offset for a young queue")
	require.NoError(t, store.Save(ctx, offsets{q: 1}))

	for to, want := range map[rocketmq.Position]int64{
		rocketmq.Earliest(): 0, rocketmq.Latest(): 5, rocketmq.AtTime(since): 3, rocketmq.AtOffset(2): 2, rocketmq.AtOffset(99): 5,
	} {
		plan, err := a.PlanReset(ctx, group, q.Topic, to)
		require.NoError(t, err)
		require.Len(t, plan, 2*len(h.Brokers))
		require.Equal(t, want, plan[q], to)
		require.Zero(t, plan[lastBrokersQueue(h, q.Topic, 0)])
	}
	for _, bad := range []offsets{{q: 6}, {q: -1}, {q: 2, lastBrokersQueue(h, q.Topic, 7): 0}, {q: 2, lastBrokersQueue(h, q.Topic, 0): 1}} {
		_, err = a.SetOffsets(ctx, group, bad)
		require.ErrorIs(t, err, rocketmq.ErrInvalid)
	}
	previous, err := a.SetOffsets(ctx, group, offsets{q: 3})
	require.NoError(t, err)
	require.Equal(t, offsets{q: 1}, previous)
	now, _, err := store.Load(ctx, q)
	require.NoError(t, err)
	require.EqualValues(t, 3, now)

	lags, err := a.Lag(ctx, group)
	require.NoError(t, err)
	require.Len(t, lags, 2*len(h.Brokers))
	behind := slices.DeleteFunc(lags, func(l admin.QueueLag) bool { return l.Waiting() == 0 && l.OldestAt.IsZero() })
	require.Equal(t, []admin.QueueLag{{Queue: q, Committed: 3, End: 5, OldestAt: h.Stored(q.Topic, 5)[3].StoredAt}}, behind)

	in := Consume(h, consumer.PushOptions{Group: group}, nil, q.Topic)
	require.ElementsMatch(t, []string{"3", "4"}, harness.Bodies(in.Await(2)))
	require.ErrorContains(t, a.DeleteGroup(ctx, group), "members online")
	require.NoError(t, in.Close(ctx))
	require.NoError(t, a.DeleteGroup(ctx, group))
	lags, err = a.Lag(ctx, group)
	require.NoError(t, err)
	require.Empty(t, lags)
}

func aRunningGroupIsListedAndReset(t *testing.T, h *harness.Harness) {
	ctx, a, group := testenv.Context(t), h.Admin(), testenv.Name("group")
	q := lastBrokersQueue(h, CreateTopic(h, ""), 0)
	members, err := a.Members(ctx, group)
	require.NoError(t, err)
	require.Empty(t, members)

	Fill(h, q, 0, 3)
	in := Consume(h, consumer.PushOptions{Group: group, Instance: "first"}, nil, q.Topic)
	in.Await(3)
	AwaitNoLag(h, group)
	members, err = a.Members(ctx, group)
	require.NoError(t, err)
	require.Len(t, members, 1)
	require.True(t, strings.HasSuffix(members[0].ID, "@first"), members[0].ID)
	require.Equal(t, "GO", members[0].Language)
	h.Await("a retry queue in the lag", func() bool {
		lags, err := a.Lag(ctx, group)
		require.NoError(t, err)
		return slices.ContainsFunc(lags, func(l admin.QueueLag) bool { return l.Queue.Topic == "%RETRY%"+group })
	})

	previous, err := a.SetOffsets(ctx, group, offsets{q: 1})
	require.NoError(t, err)
	require.Equal(t, offsets{q: 3}, previous)
	Fill(h, q, 3, 1) // ends the pull that the broker is holding
	require.ElementsMatch(t, []string{"1", "2", "3"}, harness.Bodies(in.Await(6)[3:]))
}

// AwaitDeadLetters returns a group's dead letters once there are at least n.
func AwaitDeadLetters(h *harness.Harness, group string, since time.Time, n int) (letters []*rocketmq.Received) {
	t := h.T
	t.Helper()
	ctx, a := testenv.Context(t), h.Admin()
	h.AwaitDue(t, 5*time.Second, "dead letters", func() bool {
		letters = nil
		for m, err := range a.DeadLetters(ctx, group, since) {
			require.NoError(t, err)
			letters = append(letters, m)
		}
		return len(letters) >= n
	})
	return letters
}

// failing returns a handler that dead-letters every message until it is mended.
func failing() (handle harness.Handler, mend func()) {
	var mended atomic.Bool
	return func(context.Context, *rocketmq.Received) error {
		if mended.Load() {
			return nil
		}
		return &consumer.Failure{Err: errors.New("broken"), DeadLetter: true}
	}, func() { mended.Store(true) }
}

func aDeadLetterIsRedrivenToItsGroupOnly(t *testing.T, h *harness.Harness) {
	ctx, a, p := testenv.Context(t), h.Admin(), h.Producer(producer.Options{})
	topic, group, other := CreateTopic(h, ""), testenv.Name("group"), testenv.Name("group")
	require.Empty(t, AwaitDeadLetters(h, group, time.Time{}, 0))
	handle, mend := failing()
	in := Consume(h, consumer.PushOptions{Group: group}, handle, topic)
	bystander := Consume(h, consumer.PushOptions{Group: other}, nil, topic)

	msg := rocketmq.Message{
		Topic: topic, Tag: "paid", Keys: []string{"k1", "k2"}, Properties: map[string]string{"p": "v"}, Flag: 7,
		Body: []byte(strings.Repeat("packed ", 1000)),
	}
	delayed := msg
	delayed.DelayLevel = 1
	sent := harness.SendOne(t, p, &delayed)
	letter := AwaitDeadLetters(h, group, time.Time{}, 1)[0]
	require.Equal(t, msg, letter.Message)
	require.Equal(t, sent.ID, letter.ID)

	since := tick(h, letter)
	harness.SendOne(t, p, harness.Text(topic, "later"))
	AwaitDeadLetters(h, group, time.Time{}, 2)
	require.Equal(t, []string{"later"}, harness.Bodies(AwaitDeadLetters(h, group, since, 1)))

	mend()
	require.ErrorIs(t, a.Redrive(ctx, other, letter), rocketmq.ErrInvalid)
	require.NoError(t, a.Redrive(ctx, group, letter))
	again := in.Await(3)[2]
	require.Equal(t, msg, again.Message)
	require.Equal(t, sent.ID, again.ID)
	require.Equal(t, 1, again.Attempt)

	AwaitNoLag(h, other)
	require.Len(t, bystander.All(), 2)
	require.Len(t, h.Stored(topic, 2), 2)
	require.Len(t, AwaitDeadLetters(h, group, time.Time{}, 2), 2)
}

func redriveToAnOrderlyGroup(t *testing.T, h *harness.Harness) {
	ctx, a, topic := testenv.Context(t), h.Admin(), CreateTopic(h, "")
	opts := consumer.PushOptions{Group: testenv.Name("group"), Orderly: true}
	handle, _ := failing()
	in := Consume(h, opts, handle, topic)
	sent := harness.SendOne(t, h.Producer(producer.Options{}), harness.Text(topic, "x"))
	letter := AwaitDeadLetters(h, opts.Group, time.Time{}, 1)[0]
	if h.V5 {
		require.ErrorIs(t, a.Redrive(ctx, opts.Group, letter), rocketmq.ErrUnsupported)
		AwaitDeadLetters(h, opts.Group, time.Time{}, 2)
	}
	require.NoError(t, in.Close(ctx))
	require.NoError(t, a.Redrive(ctx, opts.Group, letter))
	require.Equal(t, sent.ID, Consume(h, opts, nil, topic).Await(1)[0].ID)
}
