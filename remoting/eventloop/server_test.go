package eventloop_test

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq/internal/test/testcert"
	"github.com/rocketmq/rocketmq/internal/test/testrun"
	"github.com/rocketmq/rocketmq/remoting"
	"github.com/rocketmq/rocketmq/remoting/eventloop"
)

func TestMain(m *testing.M) { testrun.Main(m) }

const (
	anyPort  = "127.0.0.1:0"
	patience = 30 * time.Second
)

func echo(c *remoting.Conn, req *remoting.Command) { _ = c.Reply(req, req) }

func serve(t testing.TB, addr string, opts remoting.Options, accepted func(*remoting.Conn)) *eventloop.Server {
	s, err := eventloop.ListenPermissive(addr, opts, accepted)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, s.Close()) })
	return s
}

func connect(t testing.TB, s *eventloop.Server, opts remoting.Options) *remoting.Conn {
	c, err := remoting.Dial(t.Context(), s.Addr().String(), opts)
	require.NoError(t, err)
	t.Cleanup(func() { c.Close() })
	return c
}

func ping(c *remoting.Conn) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	_, err := c.Call(ctx, &remoting.Command{})
	return err
}

func requireEnds(t *testing.T, c *remoting.Conn) {
	require.Eventually(t, func() bool { return c.Err() != nil }, patience, time.Millisecond)
}

func TestServerRestartsOnItsPortAtOnce(t *testing.T) {
	for _, addr := range []string{anyPort, "[::1]:0"} {
		for range 10 {
			s := serve(t, addr, remoting.Options{Handler: echo}, nil)
			addr = s.Addr().String()
			c := connect(t, s, remoting.Options{})
			require.NoError(t, ping(c))
			_, err := eventloop.Listen(addr, remoting.Options{}, nil)
			var refusal *net.OpError
			require.ErrorAs(t, err, &refusal, "the port is taken")
			require.Equal(t, "listen", refusal.Op)
			require.NoError(t, s.Close())
			requireEnds(t, c)
		}
	}
}

func TestAcceptedComesFirstAndMayCallTheClient(t *testing.T) {
	serverTLS, clientTLS := testcert.New()
	var known sync.Map
	conns := make(chan *remoting.Conn, 1)
	s := serve(t, anyPort, remoting.Options{TLS: serverTLS, Handler: func(c *remoting.Conn, req *remoting.Command) {
		_, ok := known.Load(c)
		assert.True(t, ok)
		echo(c, req)
	}}, func(c *remoting.Conn) {
		known.Store(c, true)
		conns <- c
	})
	for _, config := range []*tls.Config{nil, clientTLS, nil, clientTLS} {
		c := connect(t, s, remoting.Options{TLS: config, Handler: echo})
		require.NoError(t, ping(c))
		accepted := <-conns
		assert.Equal(t, c.LocalAddr(), accepted.RemoteAddr())
		assert.Equal(t, s.Addr(), accepted.LocalAddr())
		require.NoError(t, ping(accepted))
		c.Close()
		requireEnds(t, accepted)
	}
}

func TestMalformedFrameEndsThatConnectionOnly(t *testing.T) {
	s := serve(t, anyPort, remoting.Options{Handler: echo}, nil)
	good := connect(t, s, remoting.Options{})
	bad, err := net.Dial("tcp", s.Addr().String())
	require.NoError(t, err)
	defer bad.Close()
	require.NoError(t, bad.SetDeadline(time.Now().Add(patience)))
	_, err = bad.Write([]byte{0, 0, 0, 4, 9, 0, 0, 0})
	require.NoError(t, err)
	_, err = bad.Read(make([]byte, 1))
	assert.ErrorIs(t, err, io.EOF)
	assert.NoError(t, ping(good))
}

func TestCloseWaitsForTheHandlerButNotForSilentClients(t *testing.T) {
	serverTLS, clientTLS := testcert.New()
	for _, config := range []*tls.Config{nil, clientTLS} {
		entered, release := make(chan struct{}), make(chan struct{})
		var finished atomic.Bool
		s := serve(t, anyPort, remoting.Options{TLS: serverTLS, Handler: func(*remoting.Conn, *remoting.Command) {
			close(entered)
			<-release
			finished.Store(true)
		}}, nil)
		silent := connect(t, s, remoting.Options{})
		require.NoError(t, connect(t, s, remoting.Options{TLS: config}).Oneway(t.Context(), &remoting.Command{}))
		<-entered

		closed := make(chan bool)
		go func() { closed <- s.Close() == nil && finished.Load() }()
		requireEnds(t, silent)
		close(release)
		assert.True(t, <-closed)
	}
}

func TestListenRefusesBadOptions(t *testing.T) {
	_, err := eventloop.Listen(anyPort, remoting.Options{TLS: &tls.Config{}}, nil)
	assert.ErrorContains(t, err, "no certificate")
	_, err = eventloop.Listen(anyPort, remoting.Options{MaxFrameBytes: -1}, nil)
	assert.ErrorContains(t, err, "MaxFrameBytes")
}

func TestClosingATransportEndsItsConnectionsEvenWhileDialling(t *testing.T) {
	s := serve(t, anyPort, remoting.Options{Handler: echo}, nil)
	transport := eventloop.New()
	opts := remoting.Options{Transport: transport}
	first := connect(t, s, opts)
	var dialers sync.WaitGroup
	for range 20 {
		dialers.Go(func() {
			c, err := remoting.Dial(t.Context(), s.Addr().String(), opts)
			if err == nil {
				<-c.Done()
				err = c.Err()
			}
			assert.ErrorIs(t, err, net.ErrClosed)
		})
	}
	require.NoError(t, ping(first))
	require.NoError(t, transport.Close())
	require.NoError(t, transport.Close())
	dialers.Wait()
	assert.ErrorIs(t, ping(first), remoting.ErrNotSent)
	assert.ErrorIs(t, first.Err(), net.ErrClosed)
}

func BenchmarkListenCallClose(b *testing.B) {
	b.ReportAllocs()
	for b.Loop() {
		s, err := eventloop.Listen(anyPort, remoting.Options{Handler: echo}, nil)
		require.NoError(b, err)
		c, err := remoting.Dial(b.Context(), s.Addr().String(), remoting.Options{})
		require.NoError(b, err)
		require.NoError(b, ping(c))
		require.NoError(b, s.Close())
		c.Close()
	}
}
