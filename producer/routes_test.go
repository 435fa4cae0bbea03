package producer_test

import (
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/internal/test/testenv"
	"github.com/rocketmq/rocketmq/mockbroker"
	"github.com/rocketmq/rocketmq/producer"
	"github.com/rocketmq/rocketmq/remoting"
	"github.com/rocketmq/rocketmq/remoting/eventloop"
)

// stubServer answers every request with serve, and returns its address.
func stubServer(t *testing.T, serve func(*remoting.Command) *remoting.Command) string {
	server, err := eventloop.Listen("127.0.0.1:0", remoting.Options{Handler: func(conn *remoting.Conn, req *remoting.Command) {
		_ = conn.Reply(req, serve(req)) // the client may have gone
	}}, nil)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, server.Close()) })
	return server.Addr().String()
}

// routeBy gives later producers a name server that answers with route.
func (r *rig) routeBy(route func() []byte) {
	r.cfg.NameServers = []string{stubServer(r.t, func(*remoting.Command) *remoting.Command { return &remoting.Command{Body: route()} })}
}

// routeOver lists the masters, with two queues each, in the order given.
func routeOver(masters ...testenv.Broker) []byte {
	var route protocol.TopicRoute
	for _, m := range masters {
		route.Brokers = append(route.Brokers, protocol.BrokerData{Name: m.Name, Addrs: protocol.BrokerAddrs{0: m.Addr}})
		route.Queues = append(route.Queues, protocol.QueueData{Broker: m.Name, Perm: protocol.PermRead | protocol.PermWrite, ReadQueues: 2, WriteQueues: 2})
	}
	return protocol.Marshal(route)
}

func (r *rig) master(i int) testenv.Broker {
	return testenv.Broker{Name: r.Broker(i).Name(), Addr: r.Broker(i).Addr()}
}

func TestAKeyKeepsItsQueueWhileRoutesListBrokersInChangingOrder(t *testing.T) {
	t.Parallel()
	r := newRig(t, mockbroker.Options{Brokers: 3})
	masters := []testenv.Broker{r.master(0), r.master(1), r.master(2)}
	r.cfg.RouteRefresh = 5 * time.Millisecond
	for first := range int64(len(masters)) { // each producer meets another order first
		var queries atomic.Int64
		r.routeBy(func() []byte {
			turn := (first + queries.Add(1)) % 3
			return routeOver(slices.Concat(masters[turn:], masters[:turn])...)
		})
		p := r.producer(producer.Options{})
		for range 4 {
			for i := range 6 {
				key := string(rune('f' + i)) // hashes to 102 + i, so to the ith of six
				res, err := p.Send(r.ctx, &rocketmq.Message{Topic: topic, ShardingKey: key, Body: []byte("x")})
				require.NoError(t, err)
				require.Equal(t, rocketmq.Queue{Topic: topic, Broker: masters[i/2].Name, ID: i % 2}, res.Queue)
			}
			asked := queries.Load()
			testenv.Await(t, "a refresh", func() bool { return queries.Load() >= asked+2 })
		}
		require.NoError(t, p.Close(r.ctx))
	}
}

func TestSendsGoToTheMasterHoweverARouteWritesBrokerIDs(t *testing.T) {
	t.Parallel()
	for name, addrs := range map[string]string{"bare": `{1:%q,0:%q}`, "quoted": `{"1":%q,"0":%q}`} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, mockbroker.Options{})
			replica := stubServer(t, func(req *remoting.Command) *remoting.Command {
				assert.NotEqual(t, protocol.ReqSend, req.Code, "a send reached the replica")
				return &remoting.Command{}
			})
			r.routeBy(func() []byte {
				return fmt.Appendf(nil, `{"brokerDatas":[{"brokerAddrs":`+addrs+`,"brokerName":"broker-a","zone":null}],"new":{7:[true]},
					"queueDatas":[{"brokerName":"broker-a","perm":6,"readQueueNums":2,"writeQueueNums":2,"weight":1.5}]}`, replica, r.Broker(0).Addr())
			})
			p := r.producer(producer.Options{MaxAttempts: 1})
			queues, err := p.Queues(r.ctx, topic)
			require.NoError(t, err)
			assert.Equal(t, []rocketmq.Queue{{Topic: topic, Broker: "broker-a"}, {Topic: topic, Broker: "broker-a", ID: 1}}, queues)
			for range 10 {
				_, err := p.Send(r.ctx, message("x"))
				require.NoError(t, err)
			}
			assert.Len(t, r.Messages(topic), 10)
		})
	}
}

func TestTheFirstSendGetsPastABadNameServer(t *testing.T) {
	t.Parallel()
	for name, spoil := range map[string]func(*mockbroker.Server){
		"refusing": (*mockbroker.Server).Stop,
		"silent":   func(s *mockbroker.Server) { s.Inject(mockbroker.Fault{Effect: mockbroker.Hang}) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, mockbroker.Options{NameServers: 2})
			r.cfg.RequestTimeout = 2 * testenv.Patience // waiting for it would miss the deadline
			spoil(r.NameServer(0))
			_, err := r.producer(producer.Options{}).Send(r.ctx, message("x"))
			require.NoError(t, err)
			assert.Equal(t, []string{"x"}, r.bodies())
		})
	}
}

func TestASendThatABusyBrokerRefusedReachesTheOtherUnderTheSameID(t *testing.T) {
	t.Parallel()
	r := newRig(t, mockbroker.Options{})
	var refused atomic.Pointer[protocol.SendRequest]
	busy := testenv.Broker{Name: "busy", Addr: stubServer(t, func(req *remoting.Command) *remoting.Command {
		if req.Code != protocol.ReqSend {
			return &remoting.Command{}
		}
		var h protocol.SendRequest
		assert.NoError(t, protocol.DecodeFields(req.Fields, &h))
		refused.Store(&h)
		return &remoting.Command{Code: protocol.SystemBusy}
	})}
	r.routeBy(func() []byte { return routeOver(busy, r.master(0)) })

	p := r.producer(producer.Options{})
	var last producer.Result
	testenv.Await(t, "the busy broker's turn", func() bool {
		var err error
		last, err = p.Send(r.ctx, message("x"))
		require.NoError(t, err)
		return refused.Load() != nil
	})
	assert.Equal(t, "broker-a", last.Queue.Broker)
	assert.Equal(t, rocketmq.SystemProperties(refused.Load().Properties).Get(protocol.PropID), last.ID)
	assert.True(t, slices.ContainsFunc(r.Messages(topic), func(m *rocketmq.Received) bool { return m.ID == last.ID }))
}
