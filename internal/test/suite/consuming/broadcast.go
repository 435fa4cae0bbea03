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
	"github.com/rocketmq/rocketmq/internal/test/testenv"
)

func callsOf(calls []Call, members ...int) []Call {
	return slices.DeleteFunc(slices.Clone(calls), func(c Call) bool { return !slices.Contains(members, c.Member) })
}

func broadcastResumes(t *testing.T, env testenv.Env, orderly bool) {
	r := NewRig(t, env, 2)
	start := func(instance string) *consumer.Push {
		return r.Push(consumer.PushOptions{Broadcast: true, Orderly: orderly, Instance: instance, CommitInterval: time.Hour}, nil)
	}
	first, second := start(""), start("second")
	assert.True(t, r.TryLock(r.Group, r.Queues[0]) && r.TryLock(r.Group+".handover", r.Queues[0]), "no lock is taken")
	bodies := r.Send(40)
	r.AwaitCalls(80)
	assert.Len(t, first.Stats().Queues, len(r.Queues), "no retry queue is read")

	r.Close(first)
	home, err := os.UserHomeDir()
	require.NoError(t, err)
	host, err := os.Hostname()
	require.NoError(t, err)
	assert.FileExists(t, filepath.Join(home, ".rocketmq_offsets", host+"@DEFAULT", r.Group, "offsets.json"))
	bodies = append(bodies, r.Send(8)...)
	third := start("")
	r.AwaitCalls(96)
	r.Close(second)
	r.Close(third)
	for _, calls := range [][]Call{callsOf(r.Calls.All(), 0, 2), callsOf(r.Calls.All(), 1)} {
		if assertEachOnce(t, bodies, calls); orderly {
			assertInOrder(t, calls)
		}
	}
	assert.LessOrEqual(t, r.Committed(r.Queues[0]), int64(0), "nothing is committed on the broker")
}

func broadcastSkips(t *testing.T, env testenv.Env) {
	r := NewRig(t, env, 1)
	r.AllowFaults("handle", "decode")
	q := r.Queues[0]
	r.Send(1, q)
	r.StoreRaw(q, protocol.Zstd.SysFlag(), []byte("not zstd"))
	c := r.Push(consumer.PushOptions{Broadcast: true, MaxAttempts: 3}, FailFirst(100))
	testenv.Await(t, "both to be skipped", func() bool { return StatsOf(c, q).Committed == 2 })

	assert.Equal(t, []string{"0", "0", "0"}, Bodies(r.Calls.All()))
	skipped := r.AwaitFault("handle")
	assert.ErrorIs(t, skipped, ErrRefused)
	assert.Equal(t, "0", string(skipped.Message.Body))
	assert.EqualValues(t, 1, r.AwaitFault("decode").Message.Offset)
	assert.Len(t, r.Faults(), 2)
	assert.Zero(t, c.Stats().DeadLettered)
}

func broadcastIsReady(t *testing.T, env testenv.Env) {
	r := NewRig(t, env, 2)
	r.Send(8)
	r.Start = rocketmq.Latest()
	r.Push(consumer.PushOptions{Broadcast: true}, nil)
	bodies := r.Send(4)
	r.AwaitBodies(bodies)
	assertEachOnce(t, bodies, r.Calls.All())
}
