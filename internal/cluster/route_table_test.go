package cluster

import (
	"context"
	"io"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/protocol"
)

// A route that was found recently is refreshed often anyway, which hides a missing early refresh from a test with
// servers. These tests make the route old, and read the schedule. The maintainer never starts.

const regularRefresh = time.Hour

// clientWithOldRoute returns a client that has had a route for topic T, on brokers a and b, for a long time.
func clientWithOldRoute(t *testing.T) (*Client, *topicState) {
	c, err := New(rocketmq.Config{NameServers: []string{"127.0.0.1:1"}, RouteRefresh: regularRefresh}, Options{})
	require.NoError(t, err)
	storeRouteOver(t, c, "a", "b")
	state := c.routes.topics["T"]
	state.firstFound = state.firstFound.Add(-2 * regularRefresh)
	state.scheduleRegularRefresh(regularRefresh)
	require.Equal(t, regularRefresh, refreshPause(state))
	<-c.maintainer.wake
	return c, state
}

func storeRouteOver(t *testing.T, c *Client, brokers ...string) {
	var data protocol.TopicRoute
	for _, name := range brokers {
		data.Brokers = append(data.Brokers, protocol.BrokerData{Name: name, Addrs: protocol.BrokerAddrs{0: name + ":1"}})
	}
	_, _, err := c.routes.store("T", &data, 0)
	require.NoError(t, err)
}

func refreshPause(state *topicState) time.Duration { return state.nextRefresh.Sub(state.lastFetch) }

func TestOnlyErrorsThatSuggestAChangeRefreshARouteEarly(t *testing.T) {
	for name, c := range map[string]struct {
		err   error
		early bool
	}{
		"no answer":     {io.EOF, true},
		"topic is gone": {&rocketmq.BrokerError{Code: protocol.TopicNotExist}, true},
		"no permission": {&rocketmq.BrokerError{Code: protocol.NoPermission}, true},
		"busy":          {&rocketmq.BrokerError{Code: protocol.SystemBusy}, true},
		"queue is gone": {&rocketmq.BrokerError{Code: protocol.SystemError, Remark: "request queueId[9] is illegal"}, true},
		"success":       {nil, false},
		"cancelled":     {context.Canceled, false},
		"system error":  {&rocketmq.BrokerError{Code: protocol.SystemError}, false},
	} {
		client, state := clientWithOldRoute(t)
		client.Observe("T", c.err)
		assert.Equal(t, c.early, refreshPause(state) == firstEarlyPause, name)
		assert.Equal(t, c.early, len(client.maintainer.wake) == 1, name)
	}
}

func TestALostConnectionRefreshesTheRoutesOfItsBrokerEarly(t *testing.T) {
	c, state := clientWithOldRoute(t)
	c.routes.brokerLost("other:1")
	assert.Equal(t, regularRefresh, refreshPause(state))
	c.routes.brokerLost("b:1")
	assert.Equal(t, firstEarlyPause, refreshPause(state))
}

func TestARouteThatLostABrokerIsRefreshedEarlyUntilItReturns(t *testing.T) {
	c, state := clientWithOldRoute(t)
	// refresh does what the maintainer does when the refresh is due, and returns the pause before the next one.
	refresh := func(brokers ...string) time.Duration {
		state.beginRefresh(time.Now(), regularRefresh)
		storeRouteOver(t, c, brokers...)
		c.routes.recordRefresh("T", nil)
		return refreshPause(state)
	}
	for _, millis := range []time.Duration{50, 100, 200, 400, 800, 1600, 2000, 2000} {
		assert.Equal(t, millis*time.Millisecond, refresh("a"))
	}
	assert.Greater(t, refresh("a", "b"), regularRefresh/2)
}
