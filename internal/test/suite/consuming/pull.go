package consuming

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer"
	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/internal/test/testenv"
)

func pollCommitsThePrevious(t *testing.T, h *harness.Harness) {
	h.UseNewTopic(1)
	q := h.Queues[0]
	bodies := h.Send(6, q)
	c := h.Pull(consumer.PullOptions{})
	assert.Equal(t, bodies[:2], harness.Bodies(h.Poll(c, 2)))
	assert.Equal(t, bodies[2:3], harness.Bodies(h.Poll(c, 1)))
	h.Close(c)
	assert.EqualValues(t, 2, h.Committed(q), "Close marks nothing as done")
	_, err := c.Poll(h.Ctx, 1)
	assert.ErrorIs(t, err, rocketmq.ErrClosed)

	assert.Equal(t, bodies[2:], harness.Bodies(h.Poll(h.Pull(consumer.PullOptions{}), 4)))
}

func commitMarksExactly(t *testing.T, h *harness.Harness) {
	h.UseNewTopic(1)
	q := h.Queues[0]
	h.Send(100, q)
	c := h.Pull(consumer.PullOptions{ManualCommit: true, CommitInterval: time.Hour})
	msgs := harness.Messages(h.Poll(c, 100))
	for _, step := range []struct {
		done []*rocketmq.Received
		want int64
	}{{msgs[41:], 0}, {msgs[:40], 40}, {msgs[:40], 40}, {msgs[40:41], 100}} {
		require.NoError(t, c.Commit(h.Ctx, step.done...))
		assert.Equal(t, step.want, h.Committed(q))
	}
	assert.EqualValues(t, 100, c.Stats().Handled)
}

func pullMembersShare(t *testing.T, h *harness.Harness) {
	h.UseNewTopic(2)
	bodies := h.Send(40)
	opts := consumer.PullOptions{ManualCommit: true, Orderly: true, HandoverWait: testenv.Patience}
	first := h.Pull(opts)
	calls := h.Poll(first, 40)
	second := h.Pull(opts)
	// The queues that move wait for this.
	require.NoError(t, first.Commit(h.Ctx, harness.Messages(calls)...))
	h.AwaitDivided(first, second)

	bodies = append(bodies, h.Send(40)...)
	calls = slices.Concat(calls, h.Poll(first, 20), h.Poll(second, 20))
	assertEachOnce(t, bodies, calls)
	assertInOrder(t, calls)
	assert.ErrorIs(t, first.Commit(h.Ctx, calls[79].Received), consumer.ErrNotAssigned)
}

func pullMembersBroadcast(t *testing.T, h *harness.Harness) {
	h.UseNewTopic(2)
	bodies := h.Send(20)
	for _, instance := range []string{"one", "two"} {
		opts := consumer.PullOptions{Broadcast: true, Instance: instance}
		c := h.Pull(opts)
		calls := h.Poll(c, 20)
		assertEachOnce(t, bodies, calls)
		assert.ErrorIs(t, c.SendBack(h.Ctx, calls[0].Received, harness.ErrRefused), rocketmq.ErrInvalid)
		require.NoError(t, c.Commit(h.Ctx, harness.Messages(calls)...))
		h.Close(c)
		assert.EqualValues(t, 5, harness.StatsOf(h.Pull(opts), h.Queues[0]).Committed)
	}
}

func sendBackRetries(t *testing.T, h *harness.Harness) {
	h.UseNewTopic(1)
	h.Send(1)
	c := h.Pull(consumer.PullOptions{ManualCommit: true, MaxAttempts: 2})
	for attempt := 1; attempt <= 2; attempt++ {
		m := h.Poll(c, 1)[0]
		assert.Equal(t, h.Topic, m.Topic)
		assert.Equal(t, attempt, m.Attempt)
		require.NoError(t, c.SendBack(h.Ctx, m.Received, harness.ErrRefused))
		assert.ErrorIs(t, c.SendBack(h.Ctx, m.Received, harness.ErrRefused), rocketmq.ErrInvalid)
		h.AwaitCommitted(m.Queue, 1)
	}
	assert.Len(t, h.AwaitDeadLetters(1), 1)
}

func assignAndSeek(t *testing.T, h *harness.Harness) {
	h.UseNewTopic(1)
	q, other := h.Queues[0], h.Queues[1]
	bodies, others := h.Send(6, q), h.Send(2, other)
	c := h.Pull(consumer.PullOptions{}, q)
	queues, err := c.Queues(h.Ctx, h.Topic)
	require.NoError(t, err)
	assert.Equal(t, h.Queues, queues)
	assert.Equal(t, bodies, harness.Bodies(h.Poll(c, 6)))

	require.NoError(t, c.Seek(h.Ctx, q, rocketmq.AtOffset(2)))
	assert.EqualValues(t, 2, h.Committed(q))
	assert.Equal(t, bodies[2:4], harness.Bodies(h.Poll(c, 2)))
	require.NoError(t, c.Seek(h.Ctx, q, rocketmq.Earliest()))
	calls := h.Poll(c, 1)
	assert.Equal(t, bodies[:1], harness.Bodies(calls))
	assert.ErrorIs(t, c.SendBack(h.Ctx, calls[0].Received, harness.ErrRefused), rocketmq.ErrInvalid)
	require.NoError(t, c.Seek(h.Ctx, q, rocketmq.Latest()))
	assert.Equal(t, h.Send(1, q), harness.Bodies(h.Poll(c, 1)))
	assert.ErrorIs(t, c.Seek(h.Ctx, other, rocketmq.Earliest()), consumer.ErrNotAssigned)

	require.NoError(t, c.Assign(h.Ctx, rocketmq.Filter{}, other))
	assert.Equal(t, []rocketmq.Queue{other}, harness.Owned(c, h.Topic))
	assert.Equal(t, others, harness.Bodies(h.Poll(c, 2)))
	assert.ErrorIs(t, c.Subscribe(h.Ctx, h.Topic, rocketmq.Filter{}), rocketmq.ErrInvalid)
}
