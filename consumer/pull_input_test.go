package consumer_test

import (
	"cmp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/rebalance"
)

func TestBadPullOptionsAndFiltersAreRefusedByName(t *testing.T) {
	h := inParallel(t, 1)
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
		opts.Group = cmp.Or(opts.Group, h.Group)
		_, err := consumer.NewPull(h.Config, opts)
		refused(name, err)
	}

	c := h.NewPull(consumer.PullOptions{})
	for name, filter := range map[string]rocketmq.Filter{"no tag": rocketmq.Tags(), "SQL92": rocketmq.SQL("a >")} {
		refused(name, c.Subscribe(h.Ctx, h.Topic, filter))
		refused(name, c.Assign(h.Ctx, filter, h.Queues...))
	}
}

func TestADamagedMessageOnAnAssignedQueueIsReportedAndSkipped(t *testing.T) {
	h := inParallel(t, 1)
	h.Faults.Allow("decode")
	q, bodies := h.Queues[0], h.Send(2)
	h.StoreRaw(q, protocol.Zlib.SysFlag(), []byte("not zlib"))
	bodies = append(bodies, h.Send(2)...)

	c := h.Pull(consumer.PullOptions{ManualCommit: true}, q)
	calls := h.Poll(c, 4)
	assert.Equal(t, bodies, harness.Bodies(calls))
	require.NoError(t, c.Commit(h.Ctx, harness.Messages(calls)...))
	h.AwaitCommitted(q, 5)

	fault := h.Faults.Await("decode")
	assert.Equal(t, q, fault.Queue)
	assert.EqualValues(t, 2, fault.Message.Offset)
	assert.Len(t, h.Faults.All(), 1)
	assert.Empty(t, h.Mock.DeadLetters(h.Group))
}
