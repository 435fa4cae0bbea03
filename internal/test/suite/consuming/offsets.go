package consuming

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer"
	"github.com/rocketmq/rocketmq/internal/test/testenv"
)

func offsetWaitsForSlowest(t *testing.T, env testenv.Env) {
	r := NewRig(t, env, 1)
	q, gate := r.Queues[0], NewGate(t)
	bodies := r.Send(10, q)
	c := r.Push(consumer.PushOptions{}, func(_ context.Context, m *rocketmq.Received) error {
		if m.Offset == 3 {
			gate.Wait()
		}
		return nil
	})
	testenv.Await(t, "all but one", func() bool { return c.Stats().Handled == 9 && StatsOf(c, q).Committed == 3 })
	assert.EqualValues(t, 3, r.Committed(q))
	stats := StatsOf(c, q)
	assert.Equal(t, []int{10, 0, 1}, []int{int(stats.End), stats.Buffered, stats.InFlight})
	assert.False(t, stats.OldestPending.IsZero() || stats.LastFetch.IsZero())

	gate.Open()
	r.AwaitCommitted(q, 10)
	r.Close(c)
	r.Push(consumer.PushOptions{}, nil)
	bodies = append(bodies, r.Send(1, q)...)
	r.AwaitCommitted(q, 11)
	assertEachOnce(t, bodies, r.Calls.All())
}

func latestSkipsYoungMessages(t *testing.T, env testenv.Env) {
	r := NewRig(t, env, 2)
	r.Send(100)
	r.Start = rocketmq.Latest()
	r.Push(consumer.PushOptions{}, nil)
	later := r.Send(8)
	r.AwaitCaughtUp()
	assertEachOnce(t, later, r.Calls.All())
}

// The stored start is 0, which a 4.x broker also says of a group that it has never seen.
func startIsStored(t *testing.T, env testenv.Env) {
	r := NewRig(t, env, 2)
	r.Start = rocketmq.Latest()
	r.Close(r.Push(consumer.PushOptions{CommitInterval: time.Hour}, nil))
	bodies := r.Send(10)
	r.Push(consumer.PushOptions{}, nil)
	r.AwaitCaughtUp()
	assertEachOnce(t, bodies, r.Calls.All())
}

func startAtTimeOrOffset(t *testing.T, env testenv.Env) {
	r := NewRig(t, env, 1)
	q := r.Queues[0]
	storedAt := func(offset int64) time.Time {
		msgs, _, err := r.Cluster.Read(r.Ctx, "reader", q, offset, 1)
		require.NoError(t, err)
		return msgs[0].StoredAt
	}
	r.Send(4, q)
	var later []string
	for later == nil || storedAt(r.End(q)-1).Equal(storedAt(r.End(q)-2)) {
		later = r.Send(1, q)
	}
	first := r.End(q) - 1
	later = append(later, r.Send(3, q)...)

	for _, r.Start = range []rocketmq.Position{rocketmq.AtTime(storedAt(first)), rocketmq.AtOffset(first)} {
		r.Group = testenv.Name("group")
		c := r.Pull(consumer.PullOptions{}, q)
		assert.Equal(t, later, Bodies(r.Poll(c, len(later))), "from %v", r.Start)
	}
}

func addedQueuesStartAtFirst(t *testing.T, env testenv.Env) {
	r := NewRig(t, env, 1)
	r.Start = rocketmq.Latest()
	grow := func(perBroker int) []string {
		q := r.Resize(r.Topic, perBroker)[perBroker-1]
		r.StoreRaw(q, 0, []byte(q.String()))
		testenv.Await(t, "the message to be visible", func() bool { return r.End(q) == 1 })
		return []string{q.String()}
	}
	r.Close(r.Push(consumer.PushOptions{}, nil))
	whileStopped := grow(2)
	r.Config.RouteRefresh = 300 * time.Millisecond
	r.Push(consumer.PushOptions{}, nil)
	r.AwaitBodies(whileStopped)
	r.AwaitBodies(grow(3))
}

// Members that do not subscribe yet, as in a deploy that adds the topic, leave their share without an owner.
func latestHoldsForLaterMembers(t *testing.T, env testenv.Env) {
	r := NewRig(t, env, 2)
	r.AllowFaults("rebalance") // the members differ for a while
	r.Send(8)
	r.Start = rocketmq.Latest()
	other, _ := r.NewTopic(1)
	old := r.PushTo(consumer.PushOptions{}, consumer.Subscription{Topic: other})
	first := r.PushTo(consumer.PushOptions{}, consumer.Subscription{Topic: other}, consumer.Subscription{})
	meanwhile := r.Send(8)
	r.Subscribe(old, consumer.Subscription{})
	r.AwaitDivided(old, first)
	r.AwaitCaughtUp()
	assertEachOnce(t, meanwhile, r.Calls.All())
}

func offsetBeyondEndIsCorrected(t *testing.T, env testenv.Env) {
	r := NewRig(t, env, 1)
	r.AllowFaults("pull")
	q := r.Queues[0]
	r.Send(5, q)
	c := r.Push(consumer.PushOptions{}, nil)
	r.AwaitCommitted(q, 5)
	r.Close(c)
	r.SetCommitted(q, 1000)

	r.Push(consumer.PushOptions{}, nil)
	fault := r.AwaitFault("pull")
	assert.Equal(t, q, fault.Queue)
	assert.ErrorContains(t, fault, "offset 1000 is out of range")
	r.AwaitCommitted(q, 5)
	r.AwaitBodies(r.Send(1, q))
}
