package memnet

import (
	"bytes"
	"context"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq/internal/test/testrun"
)

func TestMain(m *testing.M) { testrun.Main(m) }

// connected runs body in a synctest bubble, with the two ends of a connection.
func connected(t *testing.T, body func(t *testing.T, client, server net.Conn)) {
	synctest.Test(t, func(t *testing.T) {
		var network Network
		listener, err := network.Listen("tcp", "127.0.0.1:0")
		require.NoError(t, err)
		defer listener.Close()
		client, err := network.Dial(t.Context(), "tcp", listener.Addr().String())
		require.NoError(t, err)
		defer client.Close()
		server, err := listener.Accept()
		require.NoError(t, err)
		defer server.Close()
		assert.Equal(t, client.LocalAddr(), server.RemoteAddr())
		assert.Equal(t, listener.Addr(), client.RemoteAddr())
		body(t, client, server)
	})
}

func TestWhatWasWrittenBeforeACloseIsStillRead(t *testing.T) {
	connected(t, func(t *testing.T, client, server net.Conn) {
		_, err := client.Write([]byte("last words"))
		require.NoError(t, err)
		require.NoError(t, client.Close())
		got, err := io.ReadAll(server)
		require.NoError(t, err)
		assert.Equal(t, "last words", string(got))

		_, err = server.Write([]byte("x"))
		assert.ErrorIs(t, err, syscall.EPIPE)
		_, err = client.Read(make([]byte, 1))
		assert.ErrorIs(t, err, net.ErrClosed)
	})
}

func TestWritesWaitForTheReaderAndDoNotMix(t *testing.T) {
	connected(t, func(t *testing.T, client, server net.Conn) {
		const size = 3 * windowBytes
		var writers sync.WaitGroup
		var written atomic.Int32
		for _, b := range []byte("ab") {
			writers.Go(func() {
				_, err := client.Write(bytes.Repeat([]byte{b}, size))
				assert.NoError(t, err)
				written.Add(1)
			})
		}
		synctest.Wait()
		assert.Zero(t, written.Load())

		for range 2 {
			got := make([]byte, size)
			_, err := io.ReadFull(server, got)
			require.NoError(t, err)
			assert.Equal(t, size, bytes.Count(got, got[:1]))
		}
		writers.Wait()
	})
}

func TestADeadlineOrACloseEndsAWait(t *testing.T) {
	connected(t, func(t *testing.T, client, _ net.Conn) {
		deadline := time.Now().Add(time.Minute)
		require.NoError(t, client.SetDeadline(deadline))
		n, err := client.Write(make([]byte, windowBytes+1))
		assert.Equal(t, windowBytes, n)
		assert.ErrorIs(t, err, os.ErrDeadlineExceeded)
		assert.Equal(t, deadline, time.Now())

		time.AfterFunc(time.Minute, func() { assert.NoError(t, client.SetReadDeadline(time.Now())) })
		require.NoError(t, client.SetReadDeadline(time.Time{}))
		_, err = client.Read(make([]byte, 1))
		assert.ErrorIs(t, err, os.ErrDeadlineExceeded)
		assert.Equal(t, deadline.Add(time.Minute), time.Now())

		require.NoError(t, client.SetWriteDeadline(time.Time{}))
		time.AfterFunc(time.Minute, func() { client.Close() })
		_, err = client.Write([]byte("x"))
		assert.ErrorIs(t, err, net.ErrClosed)
	})
}

func TestAnAddressServesOneListenerAtATime(t *testing.T) {
	var network Network
	first, err := network.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	addr := first.Addr().String()
	_, err = network.Listen("tcp", addr)
	require.ErrorIs(t, err, syscall.EADDRINUSE)
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = network.Dial(ended, "tcp", addr)
	require.ErrorIs(t, err, context.Canceled)

	notAccepted, err := network.Dial(t.Context(), "tcp", addr)
	require.NoError(t, err)
	require.NoError(t, first.Close())
	_, err = notAccepted.Read(make([]byte, 1))
	assert.ErrorIs(t, err, io.EOF)
	_, err = first.Accept()
	assert.ErrorIs(t, err, net.ErrClosed)
	_, err = network.Dial(t.Context(), "tcp", addr)
	assert.ErrorIs(t, err, syscall.ECONNREFUSED)

	other, err := network.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	assert.NotEqual(t, addr, other.Addr().String())
	_, err = network.Listen("tcp", addr)
	assert.NoError(t, err)
}
