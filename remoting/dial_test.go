package remoting_test

import (
	"context"
	"crypto/tls"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq/internal/test/testcert"
	"github.com/rocketmq/rocketmq/remoting"
	"github.com/rocketmq/rocketmq/remoting/eventloop"
)

// serve starts an echoing server, and returns its address and a client's options.
func (m medium) serve(t testing.TB) (string, remoting.Options) {
	server, client := remoting.Options{Handler: echo}, remoting.Options{Transport: m.transport(t)}
	if m == overTLS {
		server.TLS, client.TLS = testcert.New()
	}
	s, err := eventloop.Listen("127.0.0.1:0", server, nil)
	require.NoError(t, err)
	t.Cleanup(func() { s.Close() })
	return s.Addr().String(), client
}

func dial(t testing.TB, addr string, opts remoting.Options) *remoting.Conn {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	c, err := remoting.Dial(ctx, addr, opts)
	require.NoError(t, err)
	t.Cleanup(func() { c.Close() })
	return c
}

func TestConnectionOutlivesTheContextOfDial(t *testing.T) {
	onEach(t, func(t *testing.T, m medium) {
		addr, opts := m.serve(t)
		c := dial(t, addr, opts)
		_, err := c.Call(t.Context(), &remoting.Command{})
		assert.NoError(t, err)
		assert.Equal(t, addr, c.RemoteAddr().String())
		assert.Equal(t, "127.0.0.1", c.LocalAddr().Addr().String())
		assert.NotEqual(t, c.RemoteAddr(), c.LocalAddr())

		opts.MaxFrameBytes = -1
		_, err = remoting.Dial(t.Context(), addr, opts)
		assert.ErrorContains(t, err, "MaxFrameBytes")
	})
}

func TestTLSIsVerifiedByDefault(t *testing.T) {
	t.Parallel()
	addr, opts := overTLS.serve(t)
	for _, config := range []*tls.Config{{}, {RootCAs: opts.TLS.RootCAs, ServerName: "other.invalid"}} {
		_, err := remoting.Dial(t.Context(), addr, remoting.Options{TLS: config})
		assert.ErrorAs(t, err, new(*tls.CertificateVerificationError))
	}
}

func TestDeadlineCoversTheTLSHandshake(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	_, err := remoting.Dial(ctx, listen(t).Addr().String(), remoting.Options{TLS: &tls.Config{}})
	assert.ErrorIs(t, err, context.DeadlineExceeded)
}

func TestPlainClientOfATLSServerGetsAHint(t *testing.T) {
	onEach(t, func(t *testing.T, m medium) {
		addr, _ := overTLS.serve(t)
		_, err := dial(t, addr, remoting.Options{Transport: m.transport(t)}).Call(t.Context(), &remoting.Command{})
		assert.ErrorContains(t, err, "may require TLS")

		l := listen(t)
		c := dial(t, l.Addr().String(), remoting.Options{Transport: m.transport(t)})
		far, err := l.Accept()
		require.NoError(t, err)
		peer{far, t}.write([]byte{0})
		far.Close()
		await(t, c.Done())
		assert.NotContains(t, c.Err().Error(), "TLS", "this server has sent something")
	})
}
