package producer_test

import (
	"context"
	"net"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/internal/test/suite/producing"
	"github.com/rocketmq/rocketmq/internal/test/testenv"
	"github.com/rocketmq/rocketmq/internal/test/testrun"
	"github.com/rocketmq/rocketmq/mockbroker"
	"github.com/rocketmq/rocketmq/producer"
	"github.com/rocketmq/rocketmq/remoting"
)

// These tests measure the heap, so they are not parallel.

func TestMemoryStaysBoundedWhileTheBrokerHangs(t *testing.T) {
	eachBodySize(t, func(t *testing.T, body []byte) {
		h := onOwnMock(t, mockbroker.Options{})
		p, hung := boundedProducer(h), injectSend(h, 0, mockbroker.Fault{Effect: mockbroker.Hang})
		fill(h, p, body, func() {
			// The mock shares this heap, so let it be done with what it is reading.
			require.NoError(t, hung.Wait(h.Ctx, int(p.Stats().Requests)))
		})
	})
}

// Here requests also wait as frames for the socket.
func TestMemoryStaysBoundedWhileTheBrokerReadsNothing(t *testing.T) {
	eachBodySize(t, func(t *testing.T, body []byte) {
		front, stopped := deafBroker(t)
		h := onOwnMock(t, mockbroker.Options{Advertise: func(string) string { return front }})
		h.Faults.Allow("route", "heartbeat")
		fill(h, boundedProducer(h), body, func() { testenv.Await(t, "the first send to arrive", stopped.Load) })
	})
}

// deafBroker starts a server that takes one connection, and stops reading at its first send.
func deafBroker(t *testing.T) (addr string, stopped *atomic.Bool) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	stopped = new(atomic.Bool)
	var serving sync.WaitGroup
	t.Cleanup(func() { listener.Close(); serving.Wait() })
	serving.Go(func() {
		socket, err := listener.Accept()
		if !assert.NoError(t, err) {
			return
		}
		conn, err := remoting.NewConn(socket, remoting.Options{Handler: func(c *remoting.Conn, req *remoting.Command) {
			if req.Code == protocol.ReqSend {
				stopped.Store(true)
				<-c.Done()
			}
			_ = c.Reply(req, &remoting.Command{})
		}})
		if assert.NoError(t, err) {
			<-t.Context().Done()
			conn.Close()
		}
	})
	return listener.Addr().String(), stopped
}

func bufferLimit() int { return testrun.Size(2<<20, 8<<20) }

func eachBodySize(t *testing.T, test func(t *testing.T, body []byte)) {
	for _, size := range []int{10, 1 << 10, bufferLimit() / 8} {
		t.Run(strconv.Itoa(size), func(t *testing.T) { test(t, producing.Noise(1, size)) })
	}
}

func boundedProducer(h *harness.Harness) *producer.Producer {
	h.SetQueues(topic, 64)
	return newProducer(h, producer.Options{MaxBufferedBytes: bufferLimit(), Compression: producer.NoCompression})
}

// fill sends until a send has to wait, calls settle, and checks by how much the heap has grown.
func fill(h *harness.Harness, p *producer.Producer, body []byte, settle func()) {
	t, start := h.T, testenv.LiveHeap()
	var err error
	for err == nil {
		ctx, cancel := context.WithCancel(h.Ctx)
		if int(p.Stats().BufferedBytes)+len(body)+1000 > bufferLimit() { // the next may have to wait
			time.AfterFunc(50*time.Millisecond, cancel)
		}
		err = p.SendAsync(ctx, &rocketmq.Message{Topic: topic, Body: body}, func(producer.Result, error) {})
		cancel()
	}
	require.ErrorIs(t, err, context.Canceled)
	assert.LessOrEqual(t, p.Stats().BufferedBytes, int64(bufferLimit()))
	settle()
	grown := testenv.LiveHeap() - start
	t.Logf("the heap grew by %.2f times the limit", float64(grown)/float64(bufferLimit()))
	assert.Less(t, grown, 2*bufferLimit())
	assert.Greater(t, grown, bufferLimit()/2, "the buffer was full")
	require.ErrorIs(t, p.Close(cancelled()), context.Canceled)
}
