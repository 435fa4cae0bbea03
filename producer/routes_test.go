package producer_test

import (
	"context"
	"fmt"
	"net"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/internal/test/testenv"
	"github.com/rocketmq/rocketmq/mockbroker"
	"github.com/rocketmq/rocketmq/producer"
	"github.com/rocketmq/rocketmq/remoting"
)

// serveAt returns an address at which later producers reach handler. It needs a mock in memory.
func serveAt(h *harness.Harness, handler remoting.Handler) string {
	stubAddr := testenv.Name("stub") + ".invalid:1"
	dialOther := h.Config.Dial
	h.Config.Dial = func(ctx context.Context, network, addr string) (net.Conn, error) {
		if addr != stubAddr {
			return dialOther(ctx, network, addr)
		}
		near, far := net.Pipe()
		_, err := remoting.NewConn(far, remoting.Options{Handler: handler})
		return near, err
	}
	return stubAddr
}

// stubServer is serveAt for a server that answers every request with serve.
func stubServer(h *harness.Harness, serve func(*remoting.Command) *remoting.Command) string {
	return serveAt(h, func(conn *remoting.Conn, req *remoting.Command) {
		_ = conn.Reply(req, serve(req)) // the client may have gone
	})
}

// routeBy gives later producers a name server that answers with route.
func routeBy(h *harness.Harness, route func() []byte) {
	h.Config.NameServers = []string{stubServer(h, func(*remoting.Command) *remoting.Command { return &remoting.Command{Body: route()} })}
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

func master(h *harness.Harness, i int) testenv.Broker {
	return testenv.Broker{Name: h.Mock.Broker(i).Name(), Addr: h.Mock.Broker(i).Addr()}
}

func TestAKeyKeepsItsQueueWhileRoutesListBrokersInChangingOrder(t *testing.T) {
	inBubble(t, mockbroker.Options{Brokers: 3}, func(t *testing.T, h *harness.Harness) {
		masters := []testenv.Broker{master(h, 0), master(h, 1), master(h, 2)}
		for first := range int64(len(masters)) { // each producer meets another order first
			var queries atomic.Int64
			routeBy(h, func() []byte {
				turn := (first + queries.Add(1)) % 3
				return routeOver(slices.Concat(masters[turn:], masters[:turn])...)
			})
			p := newProducer(h, producer.Options{})
			for range 4 {
				for i := range 6 {
					key := string(rune('f' + i)) // hashes to 102 + i, so to the ith of six
					res, err := p.Send(h.Ctx, &rocketmq.Message{Topic: topic, ShardingKey: key, Body: []byte("x")})
					require.NoError(t, err)
					require.Equal(t, rocketmq.Queue{Topic: topic, Broker: masters[i/2].Name, ID: i % 2}, res.Queue)
				}
				asked := queries.Load()
				harness.Sleep(31 * time.Second)
				require.Greater(t, queries.Load(), asked, "a refresh")
			}
			require.NoError(t, p.Close(h.Ctx))
		}
	})
}

func TestSendsGoToTheMasterHoweverARouteWritesBrokerIDs(t *testing.T) {
	t.Parallel()
	for name, addrs := range map[string]string{"bare": `{1:%q,0:%q}`, "quoted": `{"1":%q,"0":%q}`} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, mockbroker.Options{}, func(t *testing.T, h *harness.Harness) {
				replica := stubServer(h, func(req *remoting.Command) *remoting.Command {
					assert.NotEqual(t, protocol.ReqSend, req.Code, "a send reached the replica")
					return &remoting.Command{}
				})
				routeBy(h, func() []byte {
					return fmt.Appendf(nil, `{"brokerDatas":[{"brokerAddrs":`+addrs+`,"brokerName":"broker-a","zone":null}],"new":{7:[true]},
					"queueDatas":[{"brokerName":"broker-a","perm":6,"readQueueNums":2,"writeQueueNums":2,"weight":1.5}]}`, replica, h.Mock.Broker(0).Addr())
				})
				p := newProducer(h, producer.Options{MaxAttempts: 1})
				queues, err := p.Queues(h.Ctx, topic)
				require.NoError(t, err)
				assert.Equal(t, []rocketmq.Queue{{Topic: topic, Broker: "broker-a"}, {Topic: topic, Broker: "broker-a", ID: 1}}, queues)
				for range 10 {
					_, err := p.Send(h.Ctx, message("x"))
					require.NoError(t, err)
				}
				assert.Len(t, h.Mock.Messages(topic), 10)
			})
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
			inBubble(t, mockbroker.Options{NameServers: 2}, func(t *testing.T, h *harness.Harness) {
				h.Faults.Allow("route", "heartbeat")
				spoil(h.Mock.NameServer(0))
				began := time.Now()
				_, err := newProducer(h, producer.Options{}).Send(h.Ctx, message("x"))
				require.NoError(t, err)
				assert.LessOrEqual(t, time.Since(began), 250*time.Millisecond)
				assert.Equal(t, []string{"x"}, storedBodies(h))
			})
		})
	}
}

func TestASendThatABusyBrokerRefusedReachesTheOtherUnderTheSameID(t *testing.T) {
	inBubble(t, mockbroker.Options{}, func(t *testing.T, h *harness.Harness) {
		var refused atomic.Pointer[protocol.SendRequest]
		busy := testenv.Broker{Name: "busy", Addr: stubServer(h, func(req *remoting.Command) *remoting.Command {
			if req.Code != protocol.ReqSend {
				return &remoting.Command{}
			}
			var header protocol.SendRequest
			assert.NoError(t, protocol.DecodeFields(req.Fields, &header))
			refused.Store(&header)
			return &remoting.Command{Code: protocol.SystemBusy}
		})}
		routeBy(h, func() []byte { return routeOver(busy, master(h, 0)) })

		p := newProducer(h, producer.Options{})
		var last producer.Result
		testenv.Await(t, "the busy broker's turn", func() bool {
			var err error
			last, err = p.Send(h.Ctx, message("x"))
			require.NoError(t, err)
			return refused.Load() != nil
		})
		assert.Equal(t, "broker-a", last.Queue.Broker)
		assert.Equal(t, rocketmq.SystemProperties(refused.Load().Properties).Get(protocol.PropID), last.ID)
		assert.True(t, slices.ContainsFunc(h.Mock.Messages(topic), func(m *rocketmq.Received) bool { return m.ID == last.ID }))
	})
}
