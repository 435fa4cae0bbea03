package main

import (
	"context"
	"errors"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/rocketmq/rocketmq/mockbroker"
)

const (
	topic    = "orders"
	group    = "billing"
	patience = time.Minute // only a failing test waits this long
)

func TestMain(m *testing.M) {
	goleak.VerifyTestMain(m, goleak.IgnoreCurrent())
}

// A fixture is the service, running on a mock cluster of its own.
type fixture struct {
	ctx     context.Context
	cluster *mockbroker.Cluster
	url     string
	stop    func()        // as SIGTERM does
	stopped chan struct{} // closed once serve has returned
}

func start(t *testing.T, charge func(context.Context, string) error) *fixture {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	cluster := mockbroker.Run(t, mockbroker.Options{})
	require.NoError(t, cluster.CreateTopic(topic, 2))
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)

	serving, stop := context.WithCancel(ctx)
	f := &fixture{ctx: ctx, cluster: cluster, url: "http://" + ln.Addr().String(), stop: stop, stopped: make(chan struct{})}
	go func() {
		defer close(f.stopped)
		s := &service{topic: topic, group: group, charge: charge}
		assert.NoError(t, s.serve(serving, cluster.Config(), ln))
	}()
	t.Cleanup(func() { <-f.stopped }) // t.Context has ended by then
	return f
}

func (f *fixture) order(t *testing.T, id string) int {
	status, err := put(f.ctx, f.url+"/orders/"+id)
	assert.NoError(t, err)
	return status
}

func succeed(context.Context, string) error { return nil }

func TestAFailedChargeIsRetriedAfterTheBackOff(t *testing.T) {
	var calls atomic.Int32
	f := start(t, func(context.Context, string) error {
		if calls.Add(1) == 1 {
			return errors.New("the bank is down")
		}
		return nil
	})
	require.Equal(t, http.StatusAccepted, f.order(t, "order-1"))
	require.NoError(t, f.cluster.WaitConsumed(f.ctx, group, topic)) // handed back for a retry, and committed

	f.cluster.Advance(10 * time.Second)
	require.NoError(t, f.cluster.WaitConsumed(f.ctx, group, topic))
	assert.EqualValues(t, 2, calls.Load())
	assert.Empty(t, f.cluster.Scheduled(topic))
}

func TestABusyBrokerIsTriedAgain(t *testing.T) {
	f := start(t, succeed)
	busy := f.cluster.Broker(0).Inject(mockbroker.Fault{Op: mockbroker.Send, Effect: mockbroker.Busy, Times: 2})
	assert.Equal(t, http.StatusAccepted, f.order(t, "order-1"))
	assert.Equal(t, 2, busy.Hits())
	assert.Len(t, f.cluster.Messages(topic), 1)
}

func TestTheStatusSaysWhetherTheOrderMayBeStored(t *testing.T) {
	f := start(t, succeed)
	assert.Equal(t, http.StatusBadRequest, f.order(t, "no%20spaces"))

	busy := f.cluster.Broker(0).Inject(mockbroker.Fault{Op: mockbroker.Send, Effect: mockbroker.Busy})
	assert.Equal(t, http.StatusServiceUnavailable, f.order(t, "order-1"))
	assert.Empty(t, f.cluster.Messages(topic))
	busy.Clear()

	f.cluster.Broker(0).Inject(mockbroker.Fault{Op: mockbroker.Send, Effect: mockbroker.NotDurable})
	assert.Equal(t, http.StatusGatewayTimeout, f.order(t, "order-2"))
	assert.NotEmpty(t, f.cluster.Messages(topic))
}

func TestShutdownFinishesARequestThatIsWaitingForTheBroker(t *testing.T) {
	f := start(t, succeed)
	slow := f.cluster.Broker(0).Inject(mockbroker.Fault{Op: mockbroker.Send, Delay: 300 * time.Millisecond})
	var status int
	var ordering sync.WaitGroup
	defer ordering.Wait()
	ordering.Go(func() { status = f.order(t, "order-1") })
	require.NoError(t, slow.Wait(f.ctx, 1))

	f.stop()
	ordering.Wait()
	assert.Equal(t, http.StatusAccepted, status)
	assert.Len(t, f.cluster.Messages(topic), 1)
}

func TestShutdownFinishesAChargeAndCommitsIt(t *testing.T) {
	begun, finish := make(chan struct{}), make(chan struct{})
	f := start(t, func(ctx context.Context, _ string) error {
		close(begun)
		<-finish
		return ctx.Err()
	})
	require.Equal(t, http.StatusAccepted, f.order(t, "order-1"))
	<-begun

	f.stop()
	require.Eventually(t, func() bool {
		_, err := put(f.ctx, f.url)
		return err != nil
	}, patience, 10*time.Millisecond, "the port closes")
	close(finish)
	<-f.stopped

	require.NoError(t, f.cluster.WaitConsumed(f.ctx, group, topic))
	assert.Empty(t, f.cluster.Scheduled(topic), "no retry")
	assert.Empty(t, f.cluster.Members(group))
}

func TestReadinessFollowsTheBroker(t *testing.T) {
	f := start(t, succeed)
	ready := func() int {
		resp, err := http.Get(f.url + "/ready")
		require.NoError(t, err)
		require.NoError(t, resp.Body.Close())
		return resp.StatusCode
	}
	assert.Equal(t, http.StatusOK, ready())
	f.cluster.Broker(0).Stop()
	assert.Equal(t, http.StatusServiceUnavailable, ready())
	require.NoError(t, f.cluster.Broker(0).Start())
	assert.Equal(t, http.StatusOK, ready())
}
