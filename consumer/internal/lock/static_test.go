package lock_test

import (
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer/internal/lock"
	"github.com/rocketmq/rocketmq/consumer/internal/test/parttest"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/mockbroker"
	"github.com/rocketmq/rocketmq/remoting"
	"github.com/rocketmq/rocketmq/remoting/eventloop"
)

// A staticCluster has two brokers, and a name server that calls the topic static. The mock locks any queue it is asked to.
type staticCluster struct {
	*parttest.Cluster
	queue rocketmq.Queue // the only one
	moves atomic.Int64   // broker 0 leads the queue at first, and each move gives it to the other broker
}

func startStatic(t *testing.T) *staticCluster {
	c := &staticCluster{Cluster: parttest.Start(t, mockbroker.Options{Brokers: 2}, 1)}
	c.queue = rocketmq.Queue{Topic: c.Topic, Broker: protocol.LogicalBroker(protocol.GlobalScope)}
	resp, err := c.Client.CallNameServer(c.Ctx, protocol.NewCommand(protocol.ReqRoute, &protocol.TopicRequest{Topic: c.Client.Namespace().Wrap(c.Topic)}, nil))
	require.NoError(t, err)
	plain, err := protocol.Unmarshal[protocol.TopicRoute](resp.Body)
	require.NoError(t, err)

	server, err := eventloop.Listen("127.0.0.1:0", remoting.Options{Handler: func(conn *remoting.Conn, req *remoting.Command) {
		route := plain
		moves := c.moves.Load()
		leader := c.Mock.Broker(int(moves % 2)).Name()
		route.Mappings = map[string]protocol.MappingInfo{leader: {TotalQueues: 1, Epoch: moves, Led: map[int]int{0: 0}}}
		_ = conn.Reply(req, &remoting.Command{Body: protocol.Marshal(route)}) // the client may have gone
	}}, nil)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, server.Close()) })
	c.Config.NameServers = []string{server.Addr().String()}
	return c
}

// answerAt has one broker's lock requests answered by f.
func (c *staticCluster) answerAt(broker int, f parttest.Interceptor) {
	c.Intercept(protocol.ReqLock, func(r parttest.Request) *remoting.Command {
		if r.To == c.Mock.Broker(broker).Addr() {
			return f(r)
		}
		return r.Forward()
	})
}

func TestALogicalQueueHasOneOwnerAlsoAfterAMove(t *testing.T) {
	c := startStatic(t)
	first := orderly(c.Cluster, patientTiming())
	held := first.acquire(c.queue)

	c.moves.Add(1)
	second := orderly(c.Cluster, patientTiming())
	wanted := second.beginAcquire(c.queue)
	require.NoError(t, second.first(&wanted.delays))
	assert.Zero(t, wanted.GrantedAt())

	held.Release() // with a route that still names the old leader
	require.NoError(t, wanted.acquired())
	assert.Empty(t, held.losses.All())
}

// A Java member, or one that has not heard of the new broker, holds the lock only on the old leader.
func TestAnotherBrokersRefusalDelaysALockButDoesNotEndIt(t *testing.T) {
	c := startStatic(t)
	refuse := parttest.Answer(protocol.LockResponse{})
	c.answerAt(1, refuse)
	m := orderly(c.Cluster, patientTiming())
	h := m.beginAcquire(c.queue)
	require.NoError(t, m.first(&h.delays))
	assert.Zero(t, h.GrantedAt())

	c.answerAt(1, parttest.Request.Forward)
	require.NoError(t, h.acquired())
	c.answerAt(1, refuse)
	m.renew(h)

	c.answerAt(0, refuse)
	m.policy.RenewSoon()
	assert.ErrorIs(t, m.first(&h.losses), lock.ErrLost)
}

func TestABrokerThatIsDownAndDoesNotLeadHoldsUpNoLock(t *testing.T) {
	c := startStatic(t)
	c.Mock.Broker(1).Stop()
	for range 2 { // the second member gets the lock only if the first has returned it
		h := orderly(c.Cluster, patientTiming()).acquire(c.queue)
		assert.NotZero(t, h.GrantedAt())
		h.Release()
	}
}
