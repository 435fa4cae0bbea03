package cluster

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/remoting"
	"github.com/rocketmq/rocketmq/remoting/eventloop"
)

// A running connection also sends a heartbeat after maxSilence, which would hide a lost signal. So this test takes the
// steps of the connection's goroutine itself.
func TestACallThatTimesOutInSilenceAsksForAHeartbeat(t *testing.T) {
	t.Parallel()
	server, err := eventloop.Listen("127.0.0.1:0", remoting.Options{Handler: func(conn *remoting.Conn, req *remoting.Command) {
		if req.Code != protocol.ReqMaxOffset {
			_ = conn.Reply(req, &remoting.Command{})
		}
	}}, nil)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, server.Close()) })
	addr := server.Addr().String()
	client, err := New(rocketmq.Config{NameServers: []string{addr}, RequestTimeout: time.Minute}, Options{})
	require.NoError(t, err)
	conn := newConnection(client, withHeartbeats(addr))
	_, err = conn.open()
	require.NoError(t, err)
	t.Cleanup(func() { conn.socket.Close() })

	callerCtx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
	defer cancel()
	_, err = conn.roundTrip(callerCtx, &remoting.Command{Code: protocol.ReqMaxOffset}, time.Minute)
	require.ErrorIs(t, err, context.DeadlineExceeded)
	require.Empty(t, conn.silentTimeout, "the caller's own deadline says nothing about the server")

	_, err = conn.roundTrip(t.Context(), &remoting.Command{Code: protocol.ReqMaxOffset}, time.Millisecond)
	require.ErrorIs(t, err, context.DeadlineExceeded)
	require.Len(t, conn.silentTimeout, 1)
	ended := conn.waitForHeartbeat(time.Now().Add(time.Hour))
	assert.False(t, ended)
	assert.Empty(t, conn.silentTimeout, "the signal ended the wait")
}
