package cluster

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/remoting"
)

func logical(id int) rocketmq.Queue {
	return rocketmq.Queue{Topic: "T", Broker: "__syslo__global__", ID: id}
}

// mapping is a broker's entry in a route of a topic with 4 logical queues. led is as in "0:0,2:1".
func mapping(broker string, epoch int, led string) string {
	return fmt.Sprintf(`%q:{"bname":%[1]q,"currIdMap":{%s},"dirty":false,"epoch":%d,"scope":"__global__","topic":"T","totalQueues":4}`,
		broker, led, epoch)
}

// storeStatic gives c a route of T over the brokers a and b, which have two physical queues each.
func storeStatic(t *testing.T, c *Client, mappings ...string) (*Route, error) {
	t.Helper()
	data, err := protocol.Unmarshal[protocol.TopicRoute]([]byte(`{
		"brokerDatas":[{"brokerAddrs":{0:"127.0.0.1:1"},"brokerName":"a"},{"brokerAddrs":{0:"127.0.0.1:2"},"brokerName":"b"}],
		"queueDatas":[{"brokerName":"a","perm":6,"readQueueNums":2,"writeQueueNums":2},{"brokerName":"b","perm":6,"readQueueNums":2,"writeQueueNums":2}],
		"topicQueueMappingByBroker":{` + strings.Join(mappings, ",") + `}}`))
	require.NoError(t, err)
	r, _, err := c.routes.store("T", &data, 0)
	return r, err
}

func mustStoreStatic(t *testing.T, c *Client, mappings ...string) *Route {
	t.Helper()
	r, err := storeStatic(t, c, mappings...)
	require.NoError(t, err)
	return r
}

// offlineClient has a table of routes, and nothing else.
func offlineClient() *Client {
	return &Client{routes: newRouteTable(time.Minute, time.Second, func() {})}
}

func leadersOf(c *Client) (names []string) {
	for id := range 4 {
		names = append(names, c.BrokerFor(logical(id)).Name)
	}
	return names
}

func TestAStaticRouteHasLogicalQueuesAndKeepsThePhysicalOnes(t *testing.T) {
	c := offlineClient()
	r := mustStoreStatic(t, c, mapping("a", 1, `0:0,2:1`), mapping("b", 1, `"1":0,"3":1`))

	all := []rocketmq.Queue{logical(0), logical(1), logical(2), logical(3)}
	assert.True(t, r.IsStatic())
	assert.Equal(t, all, r.Read)
	assert.Equal(t, all, r.Write)
	assert.Equal(t, all, r.Pinned)
	assert.Equal(t, appendQueues(appendQueues(nil, "T", "a", 2), "T", "b", 2), r.PhysicalRead())
	assert.Equal(t, []string{"a", "b", "a", "b"}, leadersOf(c))
	assert.Equal(t, []string{"127.0.0.1:1", "127.0.0.1:2"}, c.sendMasters(r))
	assert.Equal(t, protocol.QueueRequest{Topic: "T", QueueID: 3, Broker: "b"}, c.QueueRequest(logical(3)))
	assert.Equal(t, protocol.QueueRequest{Topic: "T", Broker: "a", Physical: true}, c.QueueRequest(r.PhysicalRead()[0]))

	plain := mustStoreStatic(t, c)
	assert.False(t, plain.IsStatic())
	assert.Equal(t, plain.Read, plain.PhysicalRead())
	assert.Equal(t, plain.Write, plain.Pinned, "no logical queue stays pinned")
	assert.False(t, c.QueueRequest(plain.Read[0]).Physical)
}

func TestTheHigherEpochLeadsAndAnOlderRouteDoesNotUndoAMove(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := offlineClient()
		before := []string{mapping("a", 1, `0:0,2:1`), mapping("b", 1, `1:0,3:1`)}
		first := mustStoreStatic(t, c, before...)
		assert.Same(t, first, mustStoreStatic(t, c, before...))

		assert.NotSame(t, first, mustStoreStatic(t, c, mapping("a", 1, `0:0,2:1`), mapping("b", 2, `0:2,1:0,3:1`)))
		assert.Equal(t, []string{"b", "b", "a", "b"}, leadersOf(c))
		mustStoreStatic(t, c, mapping("a", 3, `1:2,2:1`), mapping("b", 2, `0:2,1:0,3:1`))
		assert.Equal(t, []string{"b", "a", "a", "b"}, leadersOf(c))

		time.Sleep(distrustOlderFor - time.Second)
		mustStoreStatic(t, c, before...)
		assert.Equal(t, []string{"b", "a", "a", "b"}, leadersOf(c))
		time.Sleep(time.Second)
		mustStoreStatic(t, c, before...)
		assert.Equal(t, []string{"a", "b", "a", "b"}, leadersOf(c), "the topic was made again")
	})
}

func TestAQueueWithNoLeaderKeepsItsKeysAndItsReader(t *testing.T) {
	c := offlineClient()
	first := mustStoreStatic(t, c, mapping("a", 1, `0:0`), mapping("b", 1, `1:0`), mapping("gone", 1, `2:0`))
	assert.Equal(t, []string{"a", "b", "gone", logical(3).Broker}, leadersOf(c))
	assert.Equal(t, []rocketmq.Queue{logical(0), logical(1)}, first.Write)
	_, err := c.Master(t.Context(), logical(3))
	assert.ErrorContains(t, err, `static topic "T" has no leader for queue 3`)

	second := mustStoreStatic(t, c, mapping("a", 2, ``), mapping("b", 1, `1:0`))
	assert.Equal(t, []rocketmq.Queue{logical(1)}, second.Write)
	assert.Len(t, second.Pinned, 4)
	assert.Len(t, second.Read, 4)
	assert.Empty(t, second.AwaySince, "so MoveKeysAfter moves no key")
	assert.Equal(t, "a", c.BrokerFor(logical(0)).Name)
}

func TestABrokenStaticRouteIsRefusedOrReadAsFarAsItMakesSense(t *testing.T) {
	c := offlineClient()
	good := mustStoreStatic(t, c, mapping("a", 1, `0:0,-1:0,4:1,999999999:1`))
	assert.Equal(t, []rocketmq.Queue{logical(0)}, good.Write)
	assert.Len(t, c.routes.knownClaims()["T"], 1)

	_, err := storeStatic(t, c, `"a":{"totalQueues":-1}`)
	assert.ErrorContains(t, err, `broker "a" gives the static topic -1 queues`)
	_, err = storeStatic(t, c, `"a":{"totalQueues":2147483647}`)
	assert.ErrorIs(t, err, rocketmq.ErrTooLarge)
	_, err = storeStatic(t, c, `"a":{"totalQueues":1000000,"scope":"x"}`, `"b":{"totalQueues":1000000,"scope":"y"}`)
	assert.ErrorIs(t, err, rocketmq.ErrTooLarge)
	assert.Same(t, good, c.Cached("T"))

	scoped := mustStoreStatic(t, c, `"a":{"totalQueues":1,"scope":"west"}`, `"b":{"totalQueues":2,"scope":"west"}`, `"c":null`)
	assert.Equal(t, appendQueues(nil, "T", "__syslo__west", 2), scoped.Read)
}

func TestAForgottenStaticTopicComesBackWithItsBrokers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := offlineClient()
		r := mustStoreStatic(t, c, mapping("a", 1, `0:0,2:1`), mapping("b", 1, `1:0,3:1`))
		time.Sleep(forgetAfter)
		idle, _ := c.routes.forgetIdle(true)
		require.Equal(t, []string{"T"}, idle)
		assert.Equal(t, r, c.routes.restore("T"))
		assert.Equal(t, []string{"a", "b", "a", "b"}, leadersOf(c))
	})
}

func TestARequestThatTheLeaderFailedToForwardIsMadeAgain(t *testing.T) {
	notForwarded := &rocketmq.BrokerError{Code: 1, Remark: "org.apache.rocketmq.remoting.rpc.RpcException: process failed. addr: 127.0.0.1:2"}
	for name, test := range map[string]struct {
		answers []error
		want    error
	}{
		"once":          {[]error{notForwarded, nil}, nil},
		"every time":    {[]error{notForwarded, notForwarded, notForwarded}, notForwarded},
		"another error": {[]error{assert.AnError}, assert.AnError},
	} {
		requests := 0
		_, err := offlineClient().FollowMoves(t.Context(), logical(0), "127.0.0.1:1", func(string) (*remoting.Command, error) {
			requests++
			return nil, test.answers[requests-1]
		})
		assert.ErrorIs(t, err, test.want, name)
		assert.Equal(t, len(test.answers), requests, name)
	}
}
