package cluster_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq/internal/cluster"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/mockbroker"
)

const untilForgotten = 6 * time.Minute

func TestOnlyWatchedAndHeldTopicsAreRefreshedForEver(t *testing.T) {
	t.Parallel()
	harness.InBubble(t, mockbroker.Options{}, func(t *testing.T, h *harness.Harness) {
		tap := h.NewTap()
		c, err := cluster.New(h.Config, cluster.Options{})
		require.NoError(t, err)
		h.CloseWithTest(c)
		for _, topic := range []string{"watched", "held", "used", "unwatched"} {
			h.SetQueues(topic, 1)
			_, err := c.Route(h.Ctx, topic)
			require.NoError(t, err)
		}
		c.Watch("watched")
		c.Hold("held")
		c.Watch("unwatched")
		c.Unwatch("unwatched")
		_, err = c.Refresh(h.Ctx, "unwatched") // as a refresh that was under way does
		require.NoError(t, err)

		harness.Sleep(untilForgotten)
		tap.Take()
		harness.Sleep(time.Minute)
		assert.Equal(t, 2*2, tap.Take()[protocol.ReqRoute].Requests)
		assert.NotNil(t, c.Cached("watched"))
		assert.NotNil(t, c.Cached("held"))
	})
}

func TestMasterSeesAFailoverThatCameAfterItsTopicWasForgotten(t *testing.T) {
	t.Parallel()
	harness.InBubble(t, mockbroker.Options{Replicas: true}, func(t *testing.T, h *harness.Harness) {
		c, err := cluster.New(h.Config, cluster.Options{})
		require.NoError(t, err)
		h.CloseWithTest(c)
		q := h.QueuesOf(h.NewTopic(1))[0]
		requireMaster := func() {
			addr, err := c.Master(h.Ctx, q)
			require.NoError(t, err)
			require.Equal(t, h.Mock.Broker(0).Addr(), addr)
		}
		requireMaster()
		harness.Sleep(untilForgotten)
		require.Nil(t, c.Cached(q.Topic))
		require.NoError(t, h.Mock.Failover(0))
		requireMaster()

		harness.Sleep(untilForgotten)
		h.Mock.NameServer(0).Stop()
		requireMaster()
	})
}
