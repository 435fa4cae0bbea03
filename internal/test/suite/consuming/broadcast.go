package consuming

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/internal/test/harness"
)

func callsOf(calls []harness.Call, members ...int) []harness.Call {
	return slices.DeleteFunc(slices.Clone(calls), func(c harness.Call) bool { return !slices.Contains(members, c.Member) })
}

func broadcastResumes(t *testing.T, h *harness.Harness, orderly bool) {
	h.UseNewTopic(2)
	start := func(instance string) *consumer.Push {
		return h.Push(consumer.PushOptions{Broadcast: true, Orderly: orderly, Instance: instance, CommitInterval: time.Hour}, nil)
	}
	first, second := start(""), start("second")
	assert.True(t, canLock(h, h.Group, h.Queues[0]) && canLock(h, h.Group+".handover", h.Queues[0]), "no lock is taken")
	bodies := h.Send(40)
	h.AwaitCalls(80)
	assert.Len(t, first.Stats().Queues, len(h.Queues), "no retry queue is read")

	h.Close(first)
	home, err := os.UserHomeDir()
	require.NoError(t, err)
	host, err := os.Hostname()
	require.NoError(t, err)
	assert.FileExists(t, filepath.Join(home, ".rocketmq_offsets", host+"@DEFAULT", h.Group, "offsets.json"))
	bodies = append(bodies, h.Send(8)...)
	third := start("")
	h.AwaitCalls(96)
	h.Close(second)
	h.Close(third)
	for _, calls := range [][]harness.Call{callsOf(h.Calls.All(), 0, 2), callsOf(h.Calls.All(), 1)} {
		assertEachOnce(t, bodies, calls)
		if orderly {
			assertInOrder(t, calls)
		}
	}
	assert.LessOrEqual(t, h.Committed(h.Queues[0]), int64(0), "nothing is committed on the broker")
}

func broadcastSkips(t *testing.T, h *harness.Harness) {
	h.UseNewTopic(1)
	h.Faults.Allow("handle", "decode")
	q := h.Queues[0]
	h.Send(1, q)
	h.StoreRaw(q, protocol.Zstd.SysFlag(), []byte("not zstd"))
	c := h.Push(consumer.PushOptions{Broadcast: true, MaxAttempts: 3}, harness.FailFirst(100))
	h.Await("both to be skipped", func() bool { return harness.StatsOf(c, q).Committed == 2 })

	assert.Equal(t, []string{"0", "0", "0"}, harness.Bodies(h.Calls.All()))
	skipped := h.Faults.Await("handle")
	assert.ErrorIs(t, skipped, harness.ErrRefused)
	assert.Equal(t, "0", string(skipped.Message.Body))
	assert.EqualValues(t, 1, h.Faults.Await("decode").Message.Offset)
	assert.Len(t, h.Faults.All(), 2)
	assert.Zero(t, c.Stats().DeadLettered)
}

func broadcastIsReady(t *testing.T, h *harness.Harness) {
	h.UseNewTopic(2)
	h.Send(8)
	h.Start = rocketmq.Latest()
	h.Push(consumer.PushOptions{Broadcast: true}, nil)
	bodies := h.Send(4)
	h.AwaitBodies(bodies)
	assertEachOnce(t, bodies, h.Calls.All())
}
