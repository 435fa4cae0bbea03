package cluster_test

import (
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/cluster"
	"github.com/rocketmq/rocketmq/internal/test/testenv"
	"github.com/rocketmq/rocketmq/mockbroker"
)

func TestBrokerForNamesAnUnknownBrokerWithoutAsking(t *testing.T) {
	t.Parallel()
	mock := mockWithTopic(t, mockbroker.Options{})
	requests := mock.NameServer(0).Inject(mockbroker.Fault{})
	c := open(t, mock.Config(), cluster.Options{})

	assert.Equal(t, &cluster.Broker{Name: "broker-a"}, c.BrokerFor(queue))
	assert.Nil(t, c.Broker("broker-a"))
	assert.Zero(t, requests.Hits())
}

func TestBrokerForAndMasterGiveEachQueueItsOwnBroker(t *testing.T) {
	t.Parallel()
	mock := mockWithTopic(t, mockbroker.Options{Brokers: 2})
	ctx := testenv.Context(t)
	c := open(t, mock.Config(), cluster.Options{})

	for i := range 2 {
		want := mock.Broker(i)
		q := rocketmq.Queue{Topic: queue.Topic, Broker: want.Name()}
		addr, err := c.Master(ctx, q) // the first call fetches the route
		require.NoError(t, err)
		assert.Equal(t, want.Addr(), addr)
		assert.Equal(t, want.Name(), c.BrokerFor(q).Name)
		assert.Equal(t, want.Addr(), c.BrokerFor(q).Master)
	}
	_, err := c.Master(ctx, rocketmq.Queue{Topic: queue.Topic, Broker: "broker-z"})
	assert.ErrorContains(t, err, `no master for broker "broker-z"`)
}

func TestBrokerForFollowsTheRouteAndRemembersALostMaster(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		mock := mockWithTopic(t, mockbroker.Options{InMemory: true, Replicas: true})
		ctx := testenv.Context(t)
		master, replica := mock.Broker(0).Addr(), mock.Replica(0).Addr()
		c := open(t, mock.Config(), cluster.Options{})
		_, err := c.Route(ctx, queue.Topic)
		require.NoError(t, err)
		before := c.BrokerFor(queue)

		mock.Broker(0).Stop()
		testenv.Await(t, "the master to leave the route", func() bool { return c.BrokerFor(queue).Addrs[0] == "" })
		after := c.BrokerFor(queue)
		assert.Equal(t, master, after.Master)
		assert.Equal(t, []string{replica, master}, after.ReadAddrs())
		assert.Equal(t, []string{master, replica}, before.ReadAddrs(), "a Broker never changes")
	})
}

func TestReadAddrsPutAListedMasterFirstAndALostOneLast(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		broker cluster.Broker
		want   []string
	}{
		"a listed master": {cluster.Broker{Master: "m", Addrs: map[int64]string{10: "r10", 0: "m", 2: "r2"}}, []string{"m", "r2", "r10"}},
		"only a master":   {cluster.Broker{Master: "m", Addrs: map[int64]string{0: "m"}}, []string{"m"}},
		"a lost master":   {cluster.Broker{Master: "m", Addrs: map[int64]string{2: "r2", 1: "r1"}}, []string{"r1", "r2", "m"}},
		"never a master":  {cluster.Broker{Addrs: map[int64]string{1: "r1"}}, []string{"r1"}},
		"unknown":         {cluster.Broker{Name: "a"}, nil},
	} {
		assert.Equal(t, c.want, c.broker.ReadAddrs(), name)
	}
}

func TestHasBrokerGoesByTheListOfBrokers(t *testing.T) {
	t.Parallel()
	route := &cluster.Route{
		Brokers: []*cluster.Broker{{Name: "a"}, {Name: "b"}},
		Pinned:  []rocketmq.Queue{{Topic: "T", Broker: "gone"}},
	}
	assert.True(t, route.HasBroker("a"))
	assert.True(t, route.HasBroker("b"))
	assert.False(t, route.HasBroker("gone"))
	assert.False(t, route.HasBroker(""))

	var none *cluster.Route
	assert.False(t, none.HasBroker("a"))
}
