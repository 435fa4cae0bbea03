package cluster_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq/internal/cluster"
	"github.com/rocketmq/rocketmq/mockbroker"
)

func TestABrokerThatWasDownAtTheStartIsFoundBeforeTheRegularRefresh(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		mock := mockWithTopic(t, mockbroker.Options{InMemory: true, Brokers: 2})
		mock.Broker(1).Stop()
		c := open(t, mock.Config(), cluster.Options{})
		route, err := c.Route(t.Context(), queue.Topic)
		require.NoError(t, err)
		require.Len(t, route.Read, 1)

		require.NoError(t, mock.Broker(1).Start())
		time.Sleep(2 * time.Second)
		require.Len(t, c.Cached(queue.Topic).Read, 2)
	})
}
