package producer_test

import (
	"context"
	"strconv"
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
	"github.com/rocketmq/rocketmq/remoting/eventloop"
)

func TestAMissingTopicFollowsTheBrokersThatCouldCreateIt(t *testing.T) {
	inBubble(t, mockbroker.Options{Brokers: 2}, func(t *testing.T, h *harness.Harness) {
		h.Faults.Allow("route", "heartbeat")
		p, msg := newProducer(h, producer.Options{MaxAttempts: 1}), &rocketmq.Message{Topic: "new", Body: []byte("x")}
		h.Mock.Broker(1).Stop()
		injectSend(h, 0, mockbroker.Fault{Effect: mockbroker.Busy})
		_, err := p.Send(h.Ctx, msg)
		require.Error(t, err)

		h.Mock.Broker(0).Stop()
		require.NoError(t, h.Mock.Broker(1).Start())
		testenv.Await(t, "a send to the other broker", func() bool { _, err := p.Send(h.Ctx, msg); return err == nil })
	})
}

func TestAFailingNameServerNeitherReordersABatchNorCondemnsATarget(t *testing.T) {
	t.Parallel()
	h := onOwnMock(t, mockbroker.Options{})
	h.Faults.Allow("route", "heartbeat")
	p := newProducer(h, producer.Options{})
	h.Mock.NameServer(0).Inject(mockbroker.Fault{Op: mockbroker.Route, Topic: topic, Times: 1, Effect: mockbroker.Fail})
	_, err := p.SendBatch(h.Ctx, []*rocketmq.Message{keyed("k", "1"), {Topic: "other", Body: []byte("x")}, keyed("k", "2")})
	require.ErrorContains(t, err, "2 of 3 messages failed")
	require.Empty(t, h.Mock.Messages(topic))

	_, err = p.Queues(h.Ctx, topic)
	require.NoError(t, err)
	h.Mock.NameServer(0).Stop()
	added := keyed("k", "3")
	added.Target.ID = 2
	_, err = p.SendBatch(h.Ctx, []*rocketmq.Message{added, keyed("k", "4")})
	assert.NotErrorIs(t, err, rocketmq.ErrInvalid)
	assert.ErrorIs(t, err, producer.ErrAborted)
	assert.Empty(t, h.Mock.Messages(topic))
}

func TestAnExpiredMessageHoldsItsRoomWhileARequestHoldsItsBytes(t *testing.T) {
	inBubble(t, mockbroker.Options{}, func(t *testing.T, h *harness.Harness) {
		h.Faults.Allow("route", "heartbeat")
		p := newProducer(h, producer.Options{})
		_, err := p.Send(h.Ctx, message("connect"))
		require.NoError(t, err)
		injectSend(h, 0, mockbroker.Fault{Effect: mockbroker.Hang})
		got := <-sendAsync(h, withDeadline{h.Ctx, time.Now().Add(time.Second)}, p, message("x"))
		require.ErrorIs(t, got.err, rocketmq.ErrOutcomeUnknown)
		assert.Positive(t, p.Stats().BufferedBytes)
		h.Mock.Broker(0).DropConnections()
		testenv.Await(t, "the room", func() bool { return p.Stats().BufferedBytes == 0 })
	})
}

func TestCallbacksThatAreFarBehindCanStillSend(t *testing.T) {
	t.Parallel()
	const n = 20_000
	h := onOwnMock(t, mockbroker.Options{})
	h.Faults.Allow("route", "heartbeat")
	p, hung := newProducer(h, producer.Options{MaxAttempts: 1}), injectSend(h, 0, mockbroker.Fault{Times: 1, Effect: mockbroker.Hang})
	var heldBack atomic.Int64
	for range n {
		require.NoError(t, p.SendAsync(h.Ctx, keyed("k", "x"), func(producer.Result, error) {
			// An ended context shows whether the send would have had to wait.
			if err := p.SendAsync(cancelled(), message("x"), nil); err.Error() != context.Canceled.Error() {
				heldBack.Add(1)
			}
		}))
	}
	require.NoError(t, hung.Wait(h.Ctx, 1))
	h.Mock.Broker(0).DropConnections() // fails them all at once
	require.NoError(t, p.Flush(h.Ctx))
	assert.EqualValues(t, 2*n, p.Stats().Failed)
	assert.Zero(t, heldBack.Load())
}

// Up to 5.3.3 a broker copies the properties of a batch's header over those of each entry.
func TestABatchHeaderCarriesAKeyOnlyWhereThatCannotOverwriteAnother(t *testing.T) {
	t.Parallel()
	for version, want := range map[int][2]string{409: {"", ""}, 479: {"", "a"}, 511: {"a", "a"}} {
		headers, addr := make(chan string, 1), new(atomic.Value)
		server, err := eventloop.Listen("127.0.0.1:0", remoting.Options{Handler: func(c *remoting.Conn, req *remoting.Command) {
			resp := protocol.NewCommand(protocol.Success, &protocol.SendResponse{OffsetIDs: "1,2"}, protocol.Marshal(protocol.TopicRoute{
				Brokers: []protocol.BrokerData{{Name: "broker-a", Addrs: protocol.BrokerAddrs{0: addr.Load().(string)}}},
				Queues:  []protocol.QueueData{{Broker: "broker-a", Perm: protocol.PermWrite, WriteQueues: 1}},
			}))
			if resp.Version = version; req.Code == protocol.ReqSend {
				headers <- rocketmq.SystemProperties(req.Fields.Get("i")).Get(protocol.PropShardingKey)
			}
			_ = c.Reply(req, resp)
		}}, nil)
		require.NoError(t, err)
		t.Cleanup(func() { assert.NoError(t, server.Close()) })
		addr.Store(server.Addr().String())

		p := harness.New(t, testenv.Env{NameServers: []string{server.Addr().String()}}).Producer(producer.Options{})
		for i, second := range []string{"b", "a"} {
			_, err = p.SendBatch(testenv.Context(t), []*rocketmq.Message{keyed("a", "x"), keyed(second, "x")})
			require.NoError(t, err)
			assert.Equal(t, want[i], <-headers, "version "+strconv.Itoa(version))
		}
	}
}
