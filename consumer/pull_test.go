package consumer_test

import (
	"context"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/internal/test/suite/consuming"
	"github.com/rocketmq/rocketmq/mockbroker"
)

func TestPollRefusesToRunBesideAnotherAndEndsWithClose(t *testing.T) {
	b := newParallelBench(t, 1)
	c := b.Pull(consumer.PullOptions{})
	polled := make(chan error, 2)
	for range 2 {
		go func() { _, err := c.Poll(b.Ctx, 1); polled <- err }()
	}
	assert.ErrorContains(t, <-polled, "ManualCommit")
	b.Close(c)
	assert.ErrorIs(t, <-polled, rocketmq.ErrClosed)
}

func TestManyPollersWithManualCommitGetEachMessageOnce(t *testing.T) {
	b := newParallelBench(t, 4)
	bodies := b.Send(2000)
	c := b.Pull(consumer.PullOptions{ManualCommit: true})
	ctx, stop := context.WithCancel(b.Ctx)
	var pollers sync.WaitGroup
	for range 4 {
		pollers.Go(func() {
			for msgs, err := c.Poll(ctx, 50); err == nil; msgs, err = c.Poll(ctx, 50) {
				for _, m := range msgs {
					b.Calls.Add(consuming.Call{Received: m})
				}
				assert.NoError(t, c.Commit(b.Ctx, msgs...))
			}
		})
	}
	b.AwaitCaughtUp()
	stop()
	pollers.Wait()
	b.AwaitBodies(bodies)
	assert.Len(t, b.Calls.All(), len(bodies))
}

func TestPolledMessagesDoNotCountAgainstTheBudget(t *testing.T) {
	b := newParallelBench(t, 2)
	b.Send(1000)
	c := b.Pull(consumer.PullOptions{ManualCommit: true, MaxBufferedBytes: 64 << 10})
	for got := 0; got < 1000; {
		msgs, err := c.Poll(b.Ctx, 7)
		require.NoError(t, err)
		got += len(msgs)
	}
	assert.Equal(t, 500, consuming.StatsOf(c, b.Queues[0]).InFlight)
	assert.Zero(t, b.Committed(b.Queues[0]))
}

func TestAFailedSendBackIsPolledAgain(t *testing.T) {
	b := newParallelBench(t, 1)
	b.AllowFaults("send back")
	b.Send(1)
	c := b.Pull(consumer.PullOptions{})
	b.inject(mockbroker.SendBack, mockbroker.Fail)
	assert.Error(t, c.SendBack(b.Ctx, b.Poll(c, 1)[0].Received, consuming.ErrRefused))
	again := b.Poll(c, 1)[0]
	assert.Equal(t, b.Queues[0], again.Queue)
	assert.Equal(t, 2, again.Attempt)
	assert.Zero(t, b.Committed(b.Queues[0]))
}

func TestAnInterceptorThatFailsAPollLosesNothing(t *testing.T) {
	b := newParallelBench(t, 1)
	bodies, calls := b.Send(3), 0
	c := b.Pull(consumer.PullOptions{Interceptors: []consumer.Interceptor{func(ctx context.Context, d *consumer.Delivery, next func(context.Context) error) error {
		if calls++; calls == 1 {
			return consuming.ErrRefused
		}
		assert.Equal(t, b.Group, d.Group)
		return next(ctx)
	}}})
	_, err := c.Poll(b.Ctx, 2)
	require.ErrorIs(t, err, consuming.ErrRefused)
	assert.Equal(t, bodies, consuming.Bodies(b.Poll(c, 3)))
}

func TestOnRebalanceCanSeekAndCommit(t *testing.T) {
	b := newParallelBench(t, 1)
	q, bodies := b.Queues[0], b.Send(5)
	var (
		c    *consumer.Pull
		held []*rocketmq.Received
	)
	c = b.NewPull(consumer.PullOptions{ManualCommit: true, OnRebalance: func(ctx context.Context, change consumer.Change) {
		if slices.Contains(change.Added, q) {
			assert.NoError(t, c.Seek(ctx, q, rocketmq.AtOffset(3)))
		}
		if slices.Contains(change.Removed, q) {
			assert.NoError(t, c.Commit(ctx, held...))
		}
	}})
	require.NoError(t, c.Subscribe(b.Ctx, b.Topic, rocketmq.Filter{}))
	require.NoError(t, c.Start(b.Ctx))
	calls := b.Poll(c, 2)
	assert.Equal(t, bodies[3:], consuming.Bodies(calls))
	held = consuming.Messages(calls)
	b.Close(c)
	assert.EqualValues(t, 5, b.Committed(q))
}

func TestAssignRefusesAQueueThatDoesNotExist(t *testing.T) {
	b := newParallelBench(t, 1)
	c, q := b.Pull(consumer.PullOptions{}, b.Queues[0]), b.Queues[0]
	q.ID = 7
	assert.ErrorIs(t, c.Assign(b.Ctx, rocketmq.Filter{}, q), rocketmq.ErrInvalid)
	assert.Equal(t, b.Queues, consuming.Owned(c, b.Topic))
}

func TestPausingBetweenPollsDoesNotUseUpTheBudget(t *testing.T) {
	b := newParallelBench(t, 1)
	bodies := b.Send(100)
	c := b.Pull(consumer.PullOptions{ManualCommit: true, MaxBufferedBytes: 64 << 10})
	for _, body := range bodies[:20] {
		require.Equal(t, body, string(b.Poll(c, 1)[0].Body))
		c.Pause()
		c.Resume()
	}
}

func TestADamagedMessageAfterPolledOnesDoesNotUseUpTheBudget(t *testing.T) {
	b := newParallelBench(t, 1)
	b.AllowFaults("decode")
	for range 20 {
		b.Send(1)
		b.StoreRaw(b.Queues[0], protocol.LZ4.SysFlag(), make([]byte, 8<<10))
	}
	c := b.Pull(consumer.PullOptions{ManualCommit: true, MaxBufferedBytes: 64 << 10, PullBatchSize: 2}, b.Queues[0])
	for range 20 {
		b.Poll(c, 1)
	}
}
