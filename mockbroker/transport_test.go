package mockbroker_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/internal/test/testenv"
	"github.com/rocketmq/rocketmq/mockbroker"
	"github.com/rocketmq/rocketmq/remoting"
)

func dialRaw(t *testing.T, s *mockbroker.Server) net.Conn {
	conn, err := net.Dial("tcp", s.Addr())
	require.NoError(t, err)
	t.Cleanup(func() { conn.Close() })
	require.NoError(t, conn.SetDeadline(time.Now().Add(testenv.Patience)))
	return conn
}

func TestAMalformedFrameClosesItsConnectionOnly(t *testing.T) {
	t.Parallel()
	c, w := start(t, mockbroker.Options{})
	raw := dialRaw(t, c.Broker(0))
	_, err := raw.Write([]byte("\x00\x00\x00\x08\x00\x00\x00\x04oops"))
	require.NoError(t, err)
	_, err = raw.Read(make([]byte, 1))
	assert.ErrorIs(t, err, io.EOF)
	w.ok(send(topic, "x"))
}

// Not parallel, because it measures the heap.
func TestAClientThatStopsReadingCostsBoundedMemory(t *testing.T) {
	const pulls = 500 // of 1 MiB each
	c, w := start(t, mockbroker.Options{})
	arrived, before := c.Broker(0).Inject(mockbroker.Fault{Op: mockbroker.Pull}), testenv.LiveHeap()
	frame, err := pull(topic, 0, true).AppendBinary(nil)
	require.NoError(t, err)
	raw := dialRaw(t, c.Broker(0))
	ask := func() {
		_, err := io.WriteString(raw, strings.Repeat(string(frame), pulls))
		require.NoError(t, err)
	}

	ask() // these wait, and are all woken at once
	require.NoError(t, arrived.Wait(testenv.Context(t), pulls))
	w.ok(send(topic, strings.Repeat("x", 1<<20)))
	ask()
	for range 20 { // turns for the broker, in which it could answer them
		w.ok(pull(topic, 0, false))
	}

	assert.Less(t, testenv.LiveHeap(), before+64<<20)
}

func TestWaitingPullsAreLimitedForEachConnection(t *testing.T) {
	t.Parallel()
	_, w := start(t, mockbroker.Options{})
	heavy := pull(topic, 0, true)
	heavy.Body = make([]byte, 12<<20)
	for range 2 {
		require.NoError(t, w.Oneway(t.Context(), heavy))
	}
	assert.EqualValues(t, protocol.PullNotFound, w.call(heavy).Code)
}

func TestTLS(t *testing.T) {
	t.Parallel()
	public, private, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	require.NoError(t, err)
	leaf, err := x509.ParseCertificate(der)
	require.NoError(t, err)
	pool, certs := x509.NewCertPool(), []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: private}}
	pool.AddCert(leaf)
	clients := []*tls.Config{nil, {RootCAs: pool}, {RootCAs: pool, Certificates: certs}}

	for name, c := range map[string]struct {
		opts   mockbroker.Options
		served []bool // for each of the clients
	}{
		"only":                {mockbroker.Options{TLS: &tls.Config{Certificates: certs}}, []bool{false, true, true}},
		"or plain":            {mockbroker.Options{TLS: &tls.Config{Certificates: certs}, AllowPlain: true}, []bool{true, true, true}},
		"client certificates": {mockbroker.Options{TLS: &tls.Config{Certificates: certs, ClientCAs: pool, ClientAuth: tls.RequireAndVerifyClientCert}}, []bool{false, false, true}},
	} {
		cluster := mockbroker.Run(t, c.opts)
		for _, server := range []*mockbroker.Server{cluster.NameServer(0), cluster.Broker(0)} {
			for i, client := range clients {
				conn, err := remoting.Dial(testenv.Context(t), server.Addr(), remoting.Options{TLS: client})
				if err == nil {
					_, err = conn.Call(testenv.Context(t), routeOf(topic))
					conn.Close()
				}
				assert.Equal(t, c.served[i], err == nil, "%s, client %d: %v", name, i, err)
			}
		}
	}
}
