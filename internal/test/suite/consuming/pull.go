package consuming

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer"
	"github.com/rocketmq/rocketmq/internal/test/testenv"
)

func pollCommitsThePrevious(t *testing.T, env testenv.Env) {
	r := NewRig(t, env, 1)
	q := r.Queues[0]
	bodies := r.Send(6, q)
	c := r.Pull(consumer.PullOptions{})
	assert.Equal(t, bodies[:2], Bodies(r.Poll(c, 2)))
	assert.Equal(t, bodies[2:3], Bodies(r.Poll(c, 1)))
	r.Close(c)
	assert.EqualValues(t, 2, r.Committed(q), "Close marks nothing as done")
	_, err := c.Poll(r.Ctx, 1)
	assert.ErrorIs(t, err, rocketmq.ErrClosed)

	assert.Equal(t, bodies[2:], Bodies(r.Poll(r.Pull(consumer.PullOptions{}), 4)))
}

func commitMarksExactly(t *testing.T, env testenv.Env) {
	r := NewRig(t, env, 1)
	q := r.Queues[0]
	r.Send(100, q)
	c := r.Pull(consumer.PullOptions{ManualCommit: true, CommitInterval: time.Hour})
	msgs := Messages(r.Poll(c, 100))
	for _, step := range []struct {
		done []*rocketmq.Received
		want int64
	}{{msgs[41:], 0}, {msgs[:40], 40}, {msgs[:40], 40}, {msgs[40:41], 100}} {
		require.NoError(t, c.Commit(r.Ctx, step.done...))
		assert.Equal(t, step.want, r.Committed(q))
	}
	assert.EqualValues(t, 100, c.Stats().Handled)
}

func pullMembersShare(t *testing.T, env testenv.Env) {
	r := NewRig(t, env, 2)
	bodies := r.Send(40)
	opts := consumer.PullOptions{ManualCommit: true, Orderly: true, HandoverWait: testenv.Patience}
	first := r.Pull(opts)
	calls := r.Poll(first, 40)
	second := r.Pull(opts)
	// The queues that move wait for this.
	require.NoError(t, first.Commit(r.Ctx, Messages(calls)...))
	r.AwaitDivided(first, second)

	bodies = append(bodies, r.Send(40)...)
	calls = slices.Concat(calls, r.Poll(first, 20), r.Poll(second, 20))
	assertEachOnce(t, bodies, calls)
	assertInOrder(t, calls)
	assert.ErrorIs(t, first.Commit(r.Ctx, calls[79].Received), consumer.ErrNotAssigned)
}

func pullMembersBroadcast(t *testing.T, env testenv.Env) {
	r := NewRig(t, env, 2)
	bodies := r.Send(20)
	for _, instance := range []string{"one", "two"} {
		opts := consumer.PullOptions{Broadcast: true, Instance: instance}
		c := r.Pull(opts)
		calls := r.Poll(c, 20)
		assertEachOnce(t, bodies, calls)
		assert.ErrorIs(t, c.SendBack(r.Ctx, calls[0].Received, ErrRefused), rocketmq.ErrInvalid)
		require.NoError(t, c.Commit(r.Ctx, Messages(calls)...))
		r.Close(c)
		assert.EqualValues(t, 5, StatsOf(r.Pull(opts), r.Queues[0]).Committed)
	}
}

func sendBackRetries(t *testing.T, env testenv.Env) {
	r := NewRig(t, env, 1)
	r.Send(1)
	c := r.Pull(consumer.PullOptions{ManualCommit: true, MaxAttempts: 2})
	for attempt := 1; attempt <= 2; attempt++ {
		m := r.Poll(c, 1)[0]
		assert.Equal(t, r.Topic, m.Topic)
		assert.Equal(t, attempt, m.Attempt)
		require.NoError(t, c.SendBack(r.Ctx, m.Received, ErrRefused))
		assert.ErrorIs(t, c.SendBack(r.Ctx, m.Received, ErrRefused), rocketmq.ErrInvalid)
		r.AwaitCommitted(m.Queue, 1)
	}
	assert.Len(t, r.AwaitDeadLetters(1), 1)
}

func assignAndSeek(t *testing.T, env testenv.Env) {
	r := NewRig(t, env, 1)
	q, other := r.Queues[0], r.Queues[1]
	bodies, others := r.Send(6, q), r.Send(2, other)
	c := r.Pull(consumer.PullOptions{}, q)
	queues, err := c.Queues(r.Ctx, r.Topic)
	require.NoError(t, err)
	assert.Equal(t, r.Queues, queues)
	assert.Equal(t, bodies, Bodies(r.Poll(c, 6)))

	require.NoError(t, c.Seek(r.Ctx, q, rocketmq.AtOffset(2)))
	assert.EqualValues(t, 2, r.Committed(q))
	assert.Equal(t, bodies[2:4], Bodies(r.Poll(c, 2)))
	require.NoError(t, c.Seek(r.Ctx, q, rocketmq.Earliest()))
	calls := r.Poll(c, 1)
	assert.Equal(t, bodies[:1], Bodies(calls))
	assert.ErrorIs(t, c.SendBack(r.Ctx, calls[0].Received, ErrRefused), rocketmq.ErrInvalid)
	require.NoError(t, c.Seek(r.Ctx, q, rocketmq.Latest()))
	assert.Equal(t, r.Send(1, q), Bodies(r.Poll(c, 1)))
	assert.ErrorIs(t, c.Seek(r.Ctx, other, rocketmq.Earliest()), consumer.ErrNotAssigned)

	require.NoError(t, c.Assign(r.Ctx, rocketmq.Filter{}, other))
	assert.Equal(t, []rocketmq.Queue{other}, Owned(c, r.Topic))
	assert.Equal(t, others, Bodies(r.Poll(c, 2)))
	assert.ErrorIs(t, c.Subscribe(r.Ctx, r.Topic, rocketmq.Filter{}), rocketmq.ErrInvalid)
}
