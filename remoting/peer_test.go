package remoting_test

import (
	"context"
	"crypto/tls"
	"encoding/binary"
	"io"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq/internal/test/testcert"
	"github.com/rocketmq/rocketmq/internal/test/testrun"
	"github.com/rocketmq/rocketmq/remoting"
	"github.com/rocketmq/rocketmq/remoting/eventloop"
)

func TestMain(m *testing.M) {
	testrun.Main(m)
}

const (
	patience     = 30 * time.Second
	socketBuffer = 128 << 10
	clogging     = 2 << 20 // more than the sockets between a Conn and its peer hold
)

// A medium is a way to carry a connection. Every test runs on each.
type medium string

const (
	overNet  medium = "net"
	overLoop medium = "eventloop"
	overTLS  medium = "tls"
)

func onEach(t *testing.T, test func(*testing.T, medium)) {
	t.Parallel()
	for _, m := range []medium{overNet, overLoop, overTLS} {
		t.Run(string(m), func(t *testing.T) {
			t.Parallel()
			test(t, m)
		})
	}
}

// transport is an event loop for TLS too, which must leave it unused.
func (m medium) transport(t testing.TB) remoting.Transport {
	if m == overNet {
		return nil
	}
	loop := eventloop.New()
	t.Cleanup(func() { require.NoError(t, loop.Close()) })
	return loop
}

func listen(t testing.TB) net.Listener {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { l.Close() })
	return l
}

// sockets returns the two ends of a connection with small buffers.
func (m medium) sockets(t testing.TB) (near, far net.Conn) {
	l := listen(t)
	near, err := net.Dial("tcp", l.Addr().String())
	require.NoError(t, err)
	far, err = l.Accept()
	require.NoError(t, err)
	for _, end := range []*net.TCPConn{near.(*net.TCPConn), far.(*net.TCPConn)} {
		t.Cleanup(func() { end.Close() })
		require.NoError(t, end.SetReadBuffer(socketBuffer))
		require.NoError(t, end.SetWriteBuffer(socketBuffer))
	}
	if m != overTLS {
		return near, far
	}
	serverTLS, clientTLS := testcert.New()
	clientTLS.ServerName = "127.0.0.1"
	client, server := tls.Client(near, clientTLS), tls.Server(far, serverTLS)
	accepted := make(chan error, 1)
	go func() { accepted <- server.Handshake() }()
	require.NoError(t, client.Handshake())
	require.NoError(t, <-accepted)
	return client, server
}

func (m medium) open(t testing.TB, socket net.Conn, opts remoting.Options) *remoting.Conn {
	opts.Transport = m.transport(t)
	c, err := remoting.NewConn(socket, opts)
	require.NoError(t, err)
	t.Cleanup(func() { c.Close() })
	return c
}

// pair returns a Conn and another that serves it.
func (m medium) pair(t testing.TB, h remoting.Handler) (client, server *remoting.Conn) {
	near, far := m.sockets(t)
	return m.open(t, near, remoting.Options{}), m.open(t, far, remoting.Options{Handler: h})
}

// A peer is the far end of a Conn, which reads and writes only when the test says so.
type peer struct {
	net.Conn
	t *testing.T
}

func (m medium) withPeer(t *testing.T, opts remoting.Options) (*remoting.Conn, peer) {
	near, far := m.sockets(t)
	require.NoError(t, far.SetDeadline(time.Now().Add(patience)))
	return m.open(t, near, opts), peer{far, t}
}

func (p peer) read() *remoting.Command {
	frame := make([]byte, 4)
	_, err := io.ReadFull(p, frame)
	require.NoError(p.t, err)
	frame = append(frame, make([]byte, binary.BigEndian.Uint32(frame))...)
	_, err = io.ReadFull(p, frame[4:])
	require.NoError(p.t, err)
	var cmd remoting.Command
	require.NoError(p.t, cmd.UnmarshalBinary(frame))
	return &cmd
}

func (p peer) send(cmds ...*remoting.Command) {
	var stream []byte
	for _, cmd := range cmds {
		var err error
		stream, err = cmd.AppendBinary(stream)
		require.NoError(p.t, err)
	}
	p.write(stream)
}

func (p peer) write(b []byte) {
	_, err := p.Write(b)
	require.NoError(p.t, err)
}

func (p peer) answer(req *remoting.Command) {
	p.send(&remoting.Command{Response: true, Opaque: req.Opaque, Code: req.Code})
}

func echo(c *remoting.Conn, req *remoting.Command) { _ = c.Reply(req, req) }

type outcome struct {
	resp *remoting.Command
	err  error
}

// start makes a call in the background.
func start(ctx context.Context, c *remoting.Conn, req *remoting.Command) <-chan outcome {
	done := make(chan outcome, 1)
	go func() {
		resp, err := c.Call(ctx, req)
		done <- outcome{resp, err}
	}()
	return done
}

// queue starts a call on a clogged connection, and returns once its request is in the queue.
func queue(ctx context.Context, t *testing.T, c *remoting.Conn, req *remoting.Command) <-chan outcome {
	before := c.Load().Frames
	done := start(ctx, c, req)
	waitFor(t, func() bool { return c.Load().Frames > before })
	return done
}

// clog starts a call, with code 1, whose write cannot end until the peer reads.
func clog(ctx context.Context, t *testing.T, c *remoting.Conn) <-chan outcome {
	done := start(ctx, c, &remoting.Command{Code: 1, Body: make([]byte, clogging)})
	waitFor(t, c.Blocked)
	return done
}

func waitFor(t *testing.T, condition func() bool) {
	t.Helper()
	require.Eventually(t, condition, patience, time.Millisecond)
}

func await[T any](t *testing.T, ch <-chan T) T {
	t.Helper()
	select {
	case v := <-ch:
		return v
	case <-time.After(patience):
		require.FailNow(t, "timed out")
		panic("unreachable")
	}
}
