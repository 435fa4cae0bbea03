//go:build linux || darwin

package remoting_test

import (
	"context"
	"net"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/rocketmq/rocketmq/remoting"
)

// The slow links of internal/test/interop show the effect, in real time.
func TestDialLimitsWhatTheKernelHoldsUnsent(t *testing.T) {
	t.Parallel()
	socket, err := net.Dial("tcp", listen(t).Addr().String())
	require.NoError(t, err)
	dial := func(context.Context, string, string) (net.Conn, error) { return socket, nil }
	c, err := remoting.Dial(t.Context(), "broker:10911", remoting.Options{Dial: dial})
	require.NoError(t, err)
	defer c.Close()

	raw, err := socket.(*net.TCPConn).SyscallConn()
	require.NoError(t, err)
	require.NoError(t, raw.Control(func(fd uintptr) {
		limit, err := unix.GetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT)
		require.NoError(t, err)
		require.Equal(t, 128<<10, limit)
	}))
}
