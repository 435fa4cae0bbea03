package cluster_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq/internal/cluster"
	"github.com/rocketmq/rocketmq/internal/test/testenv"
	"github.com/rocketmq/rocketmq/mockbroker"
)

func TestABrokerThatWasDownAtTheStartIsFoundBeforeTheRegularRefresh(t *testing.T) {
	t.Parallel()
	mock := mockWithTopic(t, mockbroker.Options{Brokers: 2})
	cfg := mock.Config()
	cfg.RouteRefresh = time.Hour
	mock.Broker(1).Stop()
	c := open(t, cfg, cluster.Options{})
	route, err := c.Route(testenv.Context(t), queue.Topic)
	require.NoError(t, err)
	require.Len(t, route.Read, 1)

	require.NoError(t, mock.Broker(1).Start())
	testenv.Await(t, "the second broker", func() bool { return len(c.Cached(queue.Topic).Read) == 2 })
}
