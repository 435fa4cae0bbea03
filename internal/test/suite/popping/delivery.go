package popping

import (
	"bytes"
	"context"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/internal/test/testenv"
	"github.com/rocketmq/rocketmq/producer"
)

func backlogIsDrainedOnce(t *testing.T, h *harness.Harness) {
	h.UseNewTopic(4)
	bodies := h.Send(600)
	full := &rocketmq.Message{Tag: "t", Keys: []string{"k1", "k2"}, Flag: 7, Properties: map[string]string{"p": "v"}, Body: []byte("full")}
	sent := h.Store(full)[0]
	c := h.Pop(consumer.PopOptions{InvisibleTime: shortTime}, withSentinel(shortTime, harness.Accept))
	awaitHandled(h, c, len(bodies)+1)
	require.NoError(t, c.Health())

	calls := finalCalls(h)
	require.ElementsMatch(t, append(bodies, "full"), harness.Bodies(calls))
	got := calls[slices.IndexFunc(calls, func(c harness.Call) bool { return c.ID == sent.ID })]
	assert.Equal(t, *full, got.Message)
	assert.Equal(t, sent.Queue, got.Queue)
	assert.Equal(t, sent.Offset, got.Offset)
	assert.Equal(t, 1, got.Attempt)
	h.AwaitCaughtUp()
}

// The stream is thin, so that one member could take all of it.
func fiveMembersShareOneQueue(t *testing.T, h *harness.Harness) {
	const members, leastShare = 5, 5
	h.UseNewTopic(1)
	h.Queues = h.Queues[:1]
	for range members {
		h.Pop(consumer.PopOptions{}, nil)
	}
	stop := h.Traffic(20 * time.Millisecond)
	h.AwaitCalls(150)
	bodies := stop()
	h.AwaitBodies(bodies)
	calls := h.Calls.All()
	assert.ElementsMatch(t, bodies, harness.Bodies(calls))
	if h.IsOld5x("5.3.0") {
		return // such a broker wakes the members in the opposite order, so they do not take turns
	}
	for member := range members {
		assert.GreaterOrEqual(t, count(calls, func(c harness.Call) bool { return c.Member == member }), leastShare, "member %d", member)
	}
}

func longHandlerIsCalledOnce(t *testing.T, h *harness.Harness) {
	const invisibleTime = 5 * time.Second
	h.UseNewTopic(1)
	h.Send(1)
	c := h.Pop(consumer.PopOptions{InvisibleTime: invisibleTime}, withSentinel(invisibleTime, takes(16*time.Second)))
	awaitHandled(h, c, 1)
	assert.Equal(t, []string{"0#1"}, attemptsOf(finalCalls(h)))
}

func hungMemberHoldsUpOnlyItsOwn(t *testing.T, h *harness.Harness) {
	if h.IsOld5x("5.5.0") {
		t.Skip("before 5.5.0, a released message goes to the group's retry topic, which the hung member may own")
	}
	h.UseNewTopic(1)
	bodies := h.Send(100)
	gate := harness.NewGate(t)
	defer gate.Open()
	hung := h.Pop(consumer.PopOptions{Concurrency: 3}, gate.Handle)
	h.AwaitCalls(3)
	h.Pop(consumer.PopOptions{}, nil)
	h.AwaitBodies(bodies)
	assert.ElementsMatch(t, bodies, harness.Bodies(h.Calls.All()))
	assert.Equal(t, 3, count(h.Calls.All(), func(c harness.Call) bool { return c.Member == 0 }))
	assert.Zero(t, hung.Stats().Handled)
}

func startIsExact(t *testing.T, h *harness.Harness) {
	h.UseNewTopic(2)
	h.Send(8)
	var lastStored time.Time
	for _, m := range h.Stored(h.Topic, 8) {
		lastStored = slices.MaxFunc([]time.Time{lastStored, m.StoredAt}, time.Time.Compare)
	}
	between := lastStored.Add(time.Millisecond)
	h.Await("the next millisecond", func() bool { return time.Now().After(between) })
	middle := h.Send(4)

	h.Start = rocketmq.Latest()
	h.Pop(consumer.PopOptions{}, nil)
	h.Start = rocketmq.AtTime(between)
	h.Pop(consumer.PopOptions{Group: testenv.Name("group")}, nil)
	late := h.Send(4) // one for each queue, so all before them have come by then
	calls := h.AwaitCalls(len(middle) + 2*len(late))

	of := func(member int) []string {
		return harness.Bodies(slices.DeleteFunc(slices.Clone(calls), func(c harness.Call) bool { return c.Member != member }))
	}
	assert.ElementsMatch(t, late, of(0))
	assert.ElementsMatch(t, append(middle, late...), of(1))
}

func filtersWork(t *testing.T, h *harness.Harness) {
	h.UseNewTopic(1)
	for _, tag := range []string{"other", "BB", "Aa", "BB", "other"} { // Aa and BB have the same hash
		h.Store(&rocketmq.Message{Target: h.Queues[0], Tag: tag, Body: []byte(tag), Properties: map[string]string{"kind": tag}})
	}
	handle := withSentinel(shortTime, harness.Accept)
	c := h.PopTo(consumer.PopOptions{InvisibleTime: shortTime}, consumer.Subscription{Filter: rocketmq.Tags("Aa", sentinel), Handler: handle})
	h.PopTo(consumer.PopOptions{Group: testenv.Name("group")}, consumer.Subscription{Filter: rocketmq.SQL("kind = 'BB'")})
	awaitHandled(h, c, 1)
	h.AwaitCalls(3)
	assert.ElementsMatch(t, []string{"Aa#1", "BB#1", "BB#1"}, attemptsOf(finalCalls(h)))
	assert.EqualValues(t, len(h.Queues), c.Stats().Failed, "only the sentinels")
}

func highestPriorityComesFirst(t *testing.T, h *harness.Harness) {
	const priorities, each = 4, 100
	CreateOn(h, h.Brokers[0], h.Topic, priorities, "+message.type=PRIORITY") // priorities hold within a broker
	var msgs []*rocketmq.Message
	for i := range priorities * each {
		priority := strconv.Itoa(i % priorities)
		msgs = append(msgs, &rocketmq.Message{Body: []byte(priority), Properties: map[string]string{protocol.PropPriority: priority}})
	}
	h.Store(msgs...)
	h.Stored(h.Topic, len(msgs))

	h.Pop(consumer.PopOptions{Concurrency: 1}, nil)
	got := harness.Bodies(h.AwaitCalls(len(msgs)))
	slices.Reverse(got)
	assert.True(t, slices.IsSorted(got), "last to first: %v", got)
}

func packedBodiesArrive(t *testing.T, h *harness.Harness) {
	h.UseNewTopic(1)
	h.Faults.Allow("decode")
	large := bytes.Repeat([]byte("packed "), 5000)
	harness.SendOne(t, h.Producer(producer.Options{}), &rocketmq.Message{Topic: h.Topic, Body: large})
	h.StoreRaw(h.Queues[0], protocol.Zlib.SysFlag(), []byte("no zlib"))
	c := h.Pop(consumer.PopOptions{InvisibleTime: shortTime}, withSentinel(shortTime, harness.Accept))

	assert.Equal(t, "no zlib", string(h.AwaitDeadLetters(1)[0].Body))
	awaitHandled(h, c, 1)
	assert.Equal(t, []string{string(large)}, harness.Bodies(finalCalls(h)))
	assert.Len(t, h.Faults.Of("decode"), 1)
}

// Quick calls make the member pop ahead, and then its one worker blocks.
func releaseCostsNoAttempt(t *testing.T, h *harness.Harness) {
	h.UseNewTopic(1)
	bodies := h.Send(300)
	gate := harness.NewGate(t)
	defer gate.Open()
	first := h.NewPop(consumer.PopOptions{Concurrency: 1, InvisibleTime: time.Hour})
	isBlocked := make(chan struct{})
	h.Subscribe(first, consumer.Subscription{Handler: func(context.Context, *rocketmq.Received) error {
		if buffered(first) >= 3 {
			close(isBlocked)
			gate.Wait()
		}
		return nil
	}})
	require.NoError(t, first.Start(h.Ctx))
	select {
	case <-isBlocked:
	case <-h.Ctx.Done():
		t.Fatal("the member never popped ahead")
	}
	closed := make(chan error, 1)
	go func() { closed <- first.Close(h.Ctx) }()
	h.Await("Close to begin", func() bool { return first.Health() != nil && buffered(first) == 0 })

	h.Pop(consumer.PopOptions{}, nil)
	if h.IsOld5x("5.5.0") {
		gate.Open() // the messages went to the group's retry topic, which the first member may own until it has left
	}
	h.AwaitBodies(bodies) // while the first member's handler still runs
	gate.Open()
	require.NoError(t, <-closed)

	calls := h.Calls.All()
	assert.ElementsMatch(t, bodies, harness.Bodies(calls))
	assert.Zero(t, count(calls, func(c harness.Call) bool { return c.Attempt != 1 }))
	assert.GreaterOrEqual(t, count(calls, func(c harness.Call) bool { return c.Queue.Topic != h.Topic }), 3, "released")
}

func buffered(c *consumer.Pop) (messages int) {
	for _, q := range c.Stats().Queues {
		messages += q.Buffered
	}
	return messages
}

func pullingMemberIsReported(t *testing.T, h *harness.Harness) {
	h.UseNewTopic(2)
	h.Faults.Allow("rebalance")
	h.Pop(consumer.PopOptions{}, nil)
	h.Pop(consumer.PopOptions{}, nil)
	h.Push(consumer.PushOptions{Instance: "puller"}, nil)
	fault := h.Faults.Await("rebalance")
	assert.Regexp(t, `member ".*@puller" of group ".*" pulls this topic`, fault.Error())
	assert.Equal(t, h.Topic, fault.Queue.Topic)
}

func resetIsObeyed(t *testing.T, h *harness.Harness) {
	if h.IsOld5x("5.2.0") {
		t.Skip("before 5.2.0, useServerSideResetOffset is off by default")
	}
	h.UseNewTopic(1)
	bodies := h.Send(10)
	c := h.Pop(consumer.PopOptions{}, nil)
	awaitHandled(h, c, len(bodies))
	h.AwaitCaughtUp()

	operator := h.Admin()
	plan, err := operator.PlanReset(h.Ctx, h.Group, h.Topic, rocketmq.Earliest())
	require.NoError(t, err)
	_, err = operator.SetOffsets(h.Ctx, h.Group, plan)
	require.NoError(t, err)
	assert.ElementsMatch(t, append(bodies, bodies...), harness.Bodies(h.AwaitCalls(2*len(bodies))))
}

func statsFollowTheBacklog(t *testing.T, h *harness.Harness) {
	h.UseNewTopic(1)
	h.Send(3, h.Queues[0])
	gate := harness.NewGate(t)
	defer gate.Open()
	c := h.Pop(consumer.PopOptions{Concurrency: 1}, gate.Handle)
	h.AwaitCalls(1)
	h.Send(4, h.Queues[0])
	h.Await("the new backlog", func() bool { return c.Stats().Queues[0].End >= 6 })
	assert.LessOrEqual(t, c.Stats().Queues[0].End, int64(7), "the KV engine also counts the message of the last pop")
	assert.Equal(t, 1, c.Stats().Queues[0].InFlight)
	assert.Zero(t, buffered(c))
}

// These are the steps that the manual gives. Without the reset, the KV engine would pop from where the Push last pulled.
func groupMovesOverFromAPush(t *testing.T, h *harness.Harness) {
	h.UseNewTopic(1)
	handled := h.Send(2, h.Queues[0])
	push := h.Push(consumer.PushOptions{}, nil)
	h.AwaitBodies(handled)
	h.Close(push)
	fetched := h.Send(5, h.Queues[0])
	_, _, err := h.Client.Read(h.Ctx, h.Group, h.Queues[0], 2, 32) // as a member does that closes before it handles them
	require.NoError(t, err)

	operator := h.Admin()
	lags, err := operator.Lag(h.Ctx, h.Group)
	require.NoError(t, err)
	committed := map[rocketmq.Queue]int64{}
	for _, lag := range lags {
		if lag.Queue.Topic == h.Topic {
			committed[lag.Queue] = lag.Committed
		}
	}
	_, err = operator.SetOffsets(h.Ctx, h.Group, committed)
	require.NoError(t, err)

	h.Pop(consumer.PopOptions{Concurrency: 1}, nil)
	last := h.Send(1, h.Queues[0])
	h.AwaitBodies(last)
	assert.Equal(t, slices.Concat(handled, fetched, last), harness.Bodies(h.Calls.All()))
}
