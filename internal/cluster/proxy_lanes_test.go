package cluster

import (
	"context"
	"net"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/remoting"
	"github.com/rocketmq/rocketmq/remoting/eventloop"
)

func TestBacklogsWaitForTheLanesOfTheirOwnBroker(t *testing.T) {
	var lanes proxyLanes
	claim := func(topic, broker string) *laneClaim {
		return lanes.claim(topic, broker)
	}
	var running *laneClaim
	for i := range backlogLanes {
		running = claim("busy", "a")
		require.Equal(t, lane{broker: "a", number: i + 1}, running.lane)
	}
	first, givesUp, second := claim("busy", "a"), claim("busy", "a"), claim("busy", "a")
	otherTopic := claim("other", "a")
	require.Equal(t, lane{broker: "b", number: 1}, claim("busy", "b").lane)

	lanes.release(givesUp)
	for _, next := range []*laneClaim{first, otherTopic, second} {
		require.Zero(t, next.lane)
		lanes.release(running)
		require.Equal(t, running.lane, next.lane)
		running = next
	}
}

// fakeProxy answers as a proxy does, but passes pulls and requests for an offset to hold.
func fakeProxy(hold remoting.Handler) remoting.Options {
	return remoting.Options{Handler: func(conn *remoting.Conn, req *remoting.Command) {
		if req.Code == protocol.ReqPull || req.Code == protocol.ReqMaxOffset {
			hold(conn, req)
			return
		}
		_ = conn.Reply(req, &remoting.Command{Fields: []remoting.Field{{Key: protocol.PropRegion, Value: "region"}}})
	}}
}

func TestPullsThatWaitForALaneNoticeASilentProxyAsSoonAsTheOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const addr = "127.0.0.1:8080"
		client, err := New(rocketmq.Config{NameServers: []string{addr}, Dial: func(context.Context, string, string) (net.Conn, error) {
			near, far := net.Pipe()
			_, err := remoting.NewConn(far, fakeProxy(func(*remoting.Conn, *remoting.Command) {}))
			return near, err
		}}, Options{})
		require.NoError(t, err)
		defer func() { assert.NoError(t, client.Close(t.Context())) }()

		start := time.Now()
		pull := Pull{Request: &remoting.Command{Code: protocol.ReqPull}, Queue: rocketmq.Queue{Broker: "a"}, Timeout: time.Second, ExpectedBytes: UnknownSize}
		var pulls sync.WaitGroup
		for range 5 * backlogLanes {
			pulls.Go(func() {
				_, err := client.Pull(t.Context(), addr, pull)
				assert.ErrorIs(t, err, ErrNoAnswer)
			})
		}
		pulls.Wait()
		assert.Equal(t, pull.Timeout, time.Since(start))
	})
}

func TestLongPollsShareALaneOnlyWhenAllAreTaken(t *testing.T) {
	var lanes proxyLanes
	for i := range longPollLanes + 1 {
		require.Equal(t, lane{number: i%longPollLanes + 1}, lanes.takeForLongPoll())
	}
	lanes.giveBackLongPoll(lane{number: 7})
	require.Equal(t, lane{number: 7}, lanes.takeForLongPoll())
}

func TestEachPullThroughAProxyHasAConnectionToItself(t *testing.T) {
	t.Parallel()
	type arrival struct {
		conn *remoting.Conn
		req  *remoting.Command
	}
	const pulls = backlogLanes + 3
	arrivals := make(chan arrival, 1+pulls)
	proxy, err := eventloop.Listen("127.0.0.1:0", fakeProxy(func(conn *remoting.Conn, req *remoting.Command) {
		arrivals <- arrival{conn, req}
	}), nil)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, proxy.Close()) })
	addr := proxy.Addr().String()
	client, err := New(rocketmq.Config{NameServers: []string{addr}}, Options{})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, client.Close(context.Background())) })

	var calls sync.WaitGroup
	defer calls.Wait()
	calls.Go(func() {
		_, err := client.Call(t.Context(), addr, &remoting.Command{Code: protocol.ReqMaxOffset})
		assert.NoError(t, err)
	})
	for i := range pulls {
		pull := Pull{Request: &remoting.Command{Code: protocol.ReqPull}, Queue: rocketmq.Queue{Broker: "a"}, Timeout: client.Config().RequestTimeout}
		if i < backlogLanes {
			pull.ExpectedBytes = UnknownSize
		}
		calls.Go(func() {
			_, err := client.Pull(t.Context(), addr, pull)
			assert.NoError(t, err)
		})
	}

	requests := map[*remoting.Conn]*remoting.Command{}
	for range 1 + pulls {
		a := <-arrivals
		require.NotContains(t, requests, a.conn)
		requests[a.conn] = a.req
	}
	for conn, req := range requests {
		require.NoError(t, conn.Reply(req, &remoting.Command{}))
	}
}
