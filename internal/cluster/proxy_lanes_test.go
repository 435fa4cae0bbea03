package cluster

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/remoting"
	"github.com/rocketmq/rocketmq/remoting/eventloop"
)

// askForLane starts to wait for a lane. The channel gets it, or is closed if ctx ends first.
func askForLane(ctx context.Context, lanes *proxyLanes, topic, broker string) <-chan lane {
	got := make(chan lane, 1)
	go func() {
		defer close(got)
		taken, err := lanes.takeForBacklog(ctx, rocketmq.Queue{Topic: topic, Broker: broker})
		if err == nil {
			got <- taken
		}
	}()
	synctest.Wait()
	return got
}

func TestBacklogsWaitForTheLanesOfTheirOwnBroker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var lanes proxyLanes
		var last lane
		for i := range backlogLanes {
			last = <-askForLane(t.Context(), &lanes, "busy", "a")
			require.Equal(t, lane{broker: "a", number: i + 1}, last)
		}
		leaving, leave := context.WithCancel(t.Context())
		first := askForLane(t.Context(), &lanes, "busy", "a")
		givesUp := askForLane(leaving, &lanes, "busy", "a")
		second := askForLane(t.Context(), &lanes, "busy", "a")
		otherTopic := askForLane(t.Context(), &lanes, "other", "a")
		require.Equal(t, lane{broker: "b", number: 1}, <-askForLane(t.Context(), &lanes, "busy", "b"))

		leave()
		require.Zero(t, <-givesUp)
		for _, next := range []<-chan lane{first, otherTopic, second} {
			synctest.Wait()
			require.Empty(t, next)
			lanes.giveBack(last)
			require.Equal(t, last, <-next)
		}
	})
}

func TestLongPollsShareALaneOnlyWhenAllAreTaken(t *testing.T) {
	var lanes proxyLanes
	for i := range longPollLanes + 1 {
		require.Equal(t, lane{number: i%longPollLanes + 1}, lanes.takeForLongPoll())
	}
	lanes.giveBack(lane{number: 7})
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
	proxy, err := eventloop.Listen("127.0.0.1:0", remoting.Options{Handler: func(conn *remoting.Conn, req *remoting.Command) {
		if req.Code == protocol.ReqPull || req.Code == protocol.ReqMaxOffset {
			arrivals <- arrival{conn, req}
			return
		}
		_ = conn.Reply(req, &remoting.Command{Fields: []remoting.Field{{Key: protocol.PropRegion, Value: "region"}}})
	}}, nil)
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
