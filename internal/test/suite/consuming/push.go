package consuming

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/internal/test/testenv"
)

func pushDeliversAndCommits(t *testing.T, env testenv.Env) {
	r := NewRig(t, env, 2)
	c := r.Push(consumer.PushOptions{}, nil)
	sent := rocketmq.Message{
		Topic: r.Topic, Tag: "订单", Keys: []string{"k1", "键"}, Body: []byte("一杯咖啡"), Flag: 7,
		Properties: map[string]string{"region": "华东"},
	}
	result := r.Store(&sent)[0]
	got := r.AwaitCalls(1)[0]
	assert.Equal(t, sent, got.Message)
	assert.Equal(t, result.ID, got.ID)
	assert.Equal(t, result.Queue, got.Queue)
	assert.Equal(t, result.OffsetID(), got.OffsetID())
	assert.Equal(t, 1, got.Attempt)

	bodies := append(r.Send(100), "一杯咖啡")
	r.AwaitCaughtUp()
	assert.ElementsMatch(t, bodies, Bodies(r.Calls.All()))
	assert.EqualValues(t, 101, c.Stats().Handled)
}

func backlogIsDrainedOnce(t *testing.T, env testenv.Env) {
	r := NewRig(t, env, 1)
	bodies := r.Send(2000)
	r.Push(consumer.PushOptions{}, nil)
	r.AwaitCaughtUp()
	assertEachOnce(t, bodies, r.Calls.All())
}

func assertEachOnce(t *testing.T, bodies []string, calls []Call) {
	t.Helper()
	counts := map[string]int{}
	for _, c := range calls {
		counts[string(c.Body)]++
	}
	for _, body := range bodies {
		if counts[body]--; counts[body] == 0 {
			delete(counts, body)
		}
	}
	assert.Empty(t, counts, "deliveries too many or too few, by body")
}

func batchesAscend(t *testing.T, env testenv.Env) {
	r := NewRig(t, env, 1)
	r.Send(200)
	var batches Log[[]*rocketmq.Received]
	r.PushTo(consumer.PushOptions{BatchSize: 50, BatchWait: time.Hour, PullBatchSize: 16}, consumer.Subscription{
		BatchHandler: func(_ context.Context, msgs []*rocketmq.Received) error { batches.Add(msgs); return nil },
	})
	r.AwaitCaughtUp()
	require.Len(t, batches.All(), 4)
	for _, batch := range batches.All() {
		require.Len(t, batch, 50)
		for i, m := range batch {
			assert.Equal(t, batch[0].Queue, m.Queue)
			assert.Equal(t, batch[0].Offset+int64(i), m.Offset)
		}
	}
}

func packedBodiesArrive(t *testing.T, env testenv.Env) {
	r := NewRig(t, env, 1)
	var bodies []string
	for _, codec := range []protocol.Codec{protocol.Zlib, protocol.LZ4, protocol.Zstd} {
		for i := range 5 {
			body := strings.Repeat(fmt.Sprintf("codec %d, message %d; ", codec, i), 20_000)
			packed, err := codec.Pack(nil, []byte(body))
			require.NoError(t, err)
			r.StoreRaw(r.Queues[0], codec.SysFlag(), packed)
			bodies = append(bodies, body)
		}
	}
	r.Push(consumer.PushOptions{Concurrency: 1}, nil)
	assert.True(t, slices.Equal(bodies, Bodies(r.AwaitCalls(len(bodies)))))
}

func damagedBodyIsDeadLettered(t *testing.T, env testenv.Env) {
	r := NewRig(t, env, 1)
	r.AllowFaults("decode")
	q := r.Queues[0]
	bodies := r.Send(2, q)
	r.StoreRaw(q, protocol.Zlib.SysFlag(), []byte("not zlib"))
	bodies = append(bodies, r.Send(2, q)...)
	r.Push(consumer.PushOptions{}, nil)

	fault := r.AwaitFault("decode")
	assert.Equal(t, q, fault.Queue)
	assert.EqualValues(t, 2, fault.Message.Offset)
	r.AwaitCommitted(q, 5)
	assert.Equal(t, "not zlib", string(r.AwaitDeadLetters(1)[0].Body))
	assert.ElementsMatch(t, bodies, Bodies(r.Calls.All()))
	assert.Len(t, r.Faults(), 1)
}

func tagged(q rocketmq.Queue, tag string) *rocketmq.Message {
	return &rocketmq.Message{Target: q, Tag: tag, Body: []byte("tag " + tag)}
}

func tagsAreCheckedAgain(t *testing.T, env testenv.Env) {
	r := NewRig(t, env, 1)
	q := r.Queues[0]
	require.Equal(t, protocol.JavaHash("Aa"), protocol.JavaHash("BB"))
	r.Store(tagged(q, "Aa"), tagged(q, "BB"), tagged(q, ""), tagged(q, "订单"), tagged(q, "other"), tagged(r.Queues[1], "BB"))
	r.PushTo(consumer.PushOptions{}, consumer.Subscription{Filter: rocketmq.Tags("Aa || 订单")})
	r.AwaitCaughtUp()
	assert.ElementsMatch(t, []string{"tag Aa", "tag 订单"}, Bodies(r.Calls.All()))
}

func sqlFilters(t *testing.T, env testenv.Env) {
	r := NewRig(t, env, 1)
	for age := range 10 {
		text := strconv.Itoa(age)
		r.Store(&rocketmq.Message{Target: r.Queues[age%2], Body: []byte(text), Properties: map[string]string{"age": text}})
	}
	r.PushTo(consumer.PushOptions{}, consumer.Subscription{Filter: rocketmq.SQL("age BETWEEN 3 AND 6")})
	r.AwaitCaughtUp()
	assert.ElementsMatch(t, []string{"3", "4", "5", "6"}, Bodies(r.Calls.All()))
}

func ownFilterCounts(t *testing.T, env testenv.Env) {
	r := NewRig(t, env, 1)
	r.AllowFaults("rebalance")
	first := r.PushTo(consumer.PushOptions{}, consumer.Subscription{Filter: rocketmq.Tags("old")})
	later := time.Now().Add(2 * time.Millisecond) // a filter's version is its time
	testenv.Await(t, "the clock", func() bool { return time.Now().After(later) })
	second := r.PushTo(consumer.PushOptions{}, consumer.Subscription{Filter: rocketmq.Tags("new")})
	r.AwaitDivided(first, second)
	q := Owned(first, r.Topic)[0]
	r.Store(tagged(q, "new"), tagged(q, "old"))
	r.AwaitCommitted(q, 2)
	assert.Equal(t, []string{"tag old"}, Bodies(r.Calls.All()))
	assert.ErrorContains(t, r.AwaitFault("rebalance"), `filters by "old" and another by "new"`)
}

func topicsComeAndGo(t *testing.T, env testenv.Env) {
	r := NewRig(t, env, 1)
	other, otherQueues := r.NewTopic(1)
	c := r.Push(consumer.PushOptions{CommitInterval: time.Hour}, nil)
	sub := consumer.Subscription{Topic: other, Handler: Accept}
	r.Subscribe(c, sub)
	assert.Equal(t, otherQueues, Owned(c, other))
	bodies := r.Send(4, otherQueues[0])
	r.AwaitBodies(bodies)

	require.NoError(t, c.Unsubscribe(r.Ctx, other))
	assert.Empty(t, Owned(c, other))
	assert.EqualValues(t, 4, r.Committed(otherQueues[0]))
	unread := r.Send(4, otherQueues[0])
	bodies = append(bodies, r.Send(4)...)
	r.AwaitBodies(bodies)
	assertEachOnce(t, bodies, r.Calls.All())

	r.Subscribe(c, sub)
	r.AwaitBodies(unread)
	assertEachOnce(t, append(bodies, unread...), r.Calls.All())
}

func lateTopicIsRead(t *testing.T, env testenv.Env) {
	r := NewRig(t, env, 1)
	r.AllowFaults("route")
	r.Start, r.Topic = rocketmq.Latest(), testenv.Name("late")
	r.Config.RouteRefresh = 300 * time.Millisecond // the topic may be seen while only one broker has it
	c := r.Push(consumer.PushOptions{}, nil)
	assert.ErrorIs(t, r.AwaitFault("route"), rocketmq.ErrTopicNotFound)
	r.Queues = r.Resize(r.Topic, 1)
	r.AwaitBodies(r.Send(10))
	r.AwaitDivided(c)
	assert.Len(t, r.Faults(), 1)
}
