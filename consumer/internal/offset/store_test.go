package offset_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer/internal/fault"
	"github.com/rocketmq/rocketmq/consumer/internal/offset"
	"github.com/rocketmq/rocketmq/consumer/internal/part"
	"github.com/rocketmq/rocketmq/consumer/internal/test/parttest"
	"github.com/rocketmq/rocketmq/internal/cluster"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/mockbroker"
	"github.com/rocketmq/rocketmq/remoting"
)

func onBrokers(t *testing.T, opts mockbroker.Options) (*parttest.Cluster, *part.Env, *offset.Committer) {
	c := parttest.Start(t, opts, 1)
	env := c.NewEnv(cluster.Options{})
	return c, env, offset.NewCommitter(env, offset.OnBrokers(env))
}

func TestAnOffsetIsWrittenAgainAfterItsBrokerMayHaveCrashed(t *testing.T) {
	c, _, committer := onBrokers(t, mockbroker.Options{})
	q := c.Queues[0]
	tr := track(committer, q, 5)
	require.NoError(t, tr.Commit().Wait(c.Ctx))
	c.SetCommitted(q, 2) // as the broker had it on disk

	tr.BrokerMayHaveCrashed()
	tr.CommitIfChanged()
	c.AwaitCommitted(q, 5)
}

func TestTheMasterLaterGetsWhatOnlyAReplicaTook(t *testing.T) {
	c, env, committer := onBrokers(t, mockbroker.Options{Replicas: true})
	tr := track(committer, c.Queues[0], 5)
	c.StopMaster(env)
	require.NoError(t, tr.Commit().Wait(c.Ctx))
	assert.Equal(t, c.Mock.Replica(0).Addr(), c.LastRequest(protocol.ReqUpdateOffset).To)

	require.NoError(t, c.Mock.Broker(0).Start())
	c.Await("a write to the master", func() bool {
		tr.CommitIfChanged()
		return c.LastRequest(protocol.ReqUpdateOffset).To == c.Mock.Broker(0).Addr()
	})
}

func TestAReplicaIsBelievedOnlyIfItShowsProgress(t *testing.T) {
	c, env, committer := onBrokers(t, mockbroker.Options{Replicas: true})
	q := c.Queues[0]
	start := offset.NewLoader(env, offset.OnBrokers(env)).NewStart(c.Topic, rocketmq.Earliest(), offset.Always)
	c.StopMaster(env)

	tr := track(committer, q, 0)
	require.NoError(t, tr.Commit().Wait(c.Ctx))
	_, err := start.Load(c.Ctx, q, false)
	assert.ErrorIs(t, err, remoting.ErrNotSent)

	tr.position.Store(5)
	require.NoError(t, tr.Commit().Wait(c.Ctx))
	assert.Equal(t, offset.Loaded{Offset: 5, Stored: true}, load(c, start, q))
}

func TestASlowBrokerHoldsUpNoOthersCommits(t *testing.T) {
	c, _, committer := onBrokers(t, mockbroker.Options{Brokers: 2})
	arrived, release := c.Hold(protocol.ReqUpdateOffset)
	slow := track(committer, c.Queues[0], 1).Commit()
	arrived()
	require.NoError(t, track(committer, c.Queues[1], 2).Commit().Wait(c.Ctx))
	assert.ErrorIs(t, slow.Wait(parttest.Ended()), context.Canceled)
	release()
	assert.NoError(t, slow.Wait(c.Ctx))
}

func TestACommitCreatesAGroupThatNoHeartbeatHas(t *testing.T) {
	c := parttest.Start(t, mockbroker.Options{}, 1)
	c.Group = "unheard-of"
	env := c.NewEnv(cluster.Options{})
	tr := track(offset.NewCommitter(env, offset.OnBrokers(env)), c.Queues[0], 0)
	require.NoError(t, tr.Commit().Wait(c.Ctx))
	assert.Equal(t, map[int]int64{0: 0}, stored(c))
}

// A brokenStore loads a negative offset, and panics in Save.
type brokenStore struct{}

func (brokenStore) Load(context.Context, rocketmq.Queue) (int64, bool, error) { return -1, true, nil }
func (brokenStore) Save(context.Context, map[rocketmq.Queue]int64) error      { panic("disk on fire") }

func TestAUsersBrokenStoreOnlyCausesErrors(t *testing.T) {
	env, reports := parttest.Offline(t)
	store := offset.InStore(env, brokenStore{})
	start := offset.NewLoader(env, store).NewStart(someQueue.Topic, rocketmq.Earliest(), offset.Always)
	_, err := start.Load(t.Context(), someQueue, false)
	assert.ErrorIs(t, err, rocketmq.ErrInvalid)

	err = track(offset.NewCommitter(env, store), someQueue, 1).Commit().Wait(t.Context())
	assert.ErrorContains(t, err, "disk on fire")
	assert.Len(t, reports.Of(fault.OpCommit), 1)
}

func TestTheOffsetFileOutlivesItsStoreWhichStaysClosed(t *testing.T) {
	home := t.TempDir()
	t.Setenv("HOME", home)
	t.Setenv("USERPROFILE", home)
	env, _ := parttest.Offline(t)
	first := offset.InFile(env)
	require.NoError(t, first.Open())
	require.NoError(t, first.Open())
	require.NoError(t, track(offset.NewCommitter(env, first), someQueue, 5).Commit().Wait(t.Context()))
	require.NoError(t, first.Close())
	assert.ErrorIs(t, first.Open(), rocketmq.ErrClosed)

	second := offset.InFile(env)
	require.NoError(t, second.Open())
	start := offset.NewLoader(env, second).NewStart(someQueue.Topic, rocketmq.Earliest(), offset.Always)
	loaded, err := start.Load(t.Context(), someQueue, false)
	assert.NoError(t, err)
	assert.Equal(t, offset.Loaded{Offset: 5, Stored: true}, loaded)
	assert.NoError(t, second.Close())
}
