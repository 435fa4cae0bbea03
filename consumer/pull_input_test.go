package consumer_test

import (
	"cmp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/internal/test/suite/consuming"
	"github.com/rocketmq/rocketmq/rebalance"
)

func TestBadPullOptionsAndFiltersAreRefusedByName(t *testing.T) {
	b := newParallelBench(t, 1)
	refused := func(name string, err error) {
		t.Helper()
		assert.ErrorIs(t, err, rocketmq.ErrInvalid, name)
		assert.ErrorContains(t, err, name)
	}
	for name, opts := range map[string]consumer.PullOptions{
		"Group":            {Group: "..", Broadcast: true},
		"Instance":         {Instance: `..\..`, Broadcast: true},
		"Start":            {Start: rocketmq.AtOffset(-1)},
		"Strategy":         {Strategy: rebalance.Strategy{Name: "X"}},
		"CommitInterval":   {CommitInterval: -1},
		"PullBatchSize":    {PullBatchSize: -1},
		"MaxBufferedBytes": {MaxBufferedBytes: -1},
		"MaxAttempts":      {MaxAttempts: -2},
		"Interceptors[0]":  {Interceptors: []consumer.Interceptor{nil}},
	} {
		opts.Group = cmp.Or(opts.Group, b.Group)
		_, err := consumer.NewPull(b.Config, opts)
		refused(name, err)
	}

	c := b.NewPull(consumer.PullOptions{})
	for name, filter := range map[string]rocketmq.Filter{"no tag": rocketmq.Tags(), "SQL92": rocketmq.SQL("a >")} {
		refused(name, c.Subscribe(b.Ctx, b.Topic, filter))
		refused(name, c.Assign(b.Ctx, filter, b.Queues...))
	}
}

func TestADamagedMessageOnAnAssignedQueueIsReportedAndSkipped(t *testing.T) {
	b := newParallelBench(t, 1)
	b.AllowFaults("decode")
	q, bodies := b.Queues[0], b.Send(2)
	b.StoreRaw(q, protocol.Zlib.SysFlag(), []byte("not zlib"))
	bodies = append(bodies, b.Send(2)...)

	c := b.Pull(consumer.PullOptions{ManualCommit: true}, q)
	calls := b.Poll(c, 4)
	assert.Equal(t, bodies, consuming.Bodies(calls))
	require.NoError(t, c.Commit(b.Ctx, consuming.Messages(calls)...))
	b.AwaitCommitted(q, 5)

	fault := b.AwaitFault("decode")
	assert.Equal(t, q, fault.Queue)
	assert.EqualValues(t, 2, fault.Message.Offset)
	assert.Len(t, b.Faults(), 1)
	assert.Empty(t, b.mock.DeadLetters(b.Group))
}
