package cluster_test

import (
	"context"
	"errors"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/cluster"
	"github.com/rocketmq/rocketmq/internal/test/testcert"
	"github.com/rocketmq/rocketmq/internal/test/testenv"
	"github.com/rocketmq/rocketmq/mockbroker"
	"github.com/rocketmq/rocketmq/remoting"
	"github.com/rocketmq/rocketmq/remoting/eventloop"
)

// The test's certificate is for 127.0.0.1 and example.com. No name is ever looked up, because Dial replaces it.
func TestDialReplacesAnAdvertisedAddressAndTLSChecksTheOriginal(t *testing.T) {
	t.Parallel()
	server, trusting := testcert.New()
	loop := eventloop.New()
	t.Cleanup(func() { assert.NoError(t, loop.Close()) })
	for name, c := range map[string]struct {
		advertised string
		secure     bool
		transport  remoting.Transport
		refusal    string
	}{
		"plain":                {advertised: "container.invalid:10911"},
		"on the event loop":    {advertised: "container.invalid:10911", transport: loop},
		"TLS":                  {advertised: "example.com:10911", secure: true},
		"TLS for another name": {advertised: "container.invalid:10911", secure: true, refusal: "not container.invalid"},
	} {
		t.Run(name, func(t *testing.T) {
			mock := mockWithTopic(t, mockbroker.Options{TLS: server, AllowPlain: true, Advertise: func(string) string { return c.advertised }})
			cfg := mock.Config()
			cfg.Transport = c.transport
			if c.secure {
				cfg.TLS = trusting
			}
			cfg.Dial = func(ctx context.Context, network, addr string) (net.Conn, error) {
				if addr == c.advertised {
					addr = mock.Broker(0).Addr()
				}
				return new(net.Dialer).DialContext(ctx, network, addr)
			}
			_, err := open(t, cfg, cluster.Options{}).MaxOffset(testenv.Context(t), queue)
			if c.refusal == "" {
				assert.NoError(t, err)
			} else {
				assert.ErrorContains(t, err, c.refusal)
			}
			assert.Empty(t, trusting.ServerName, "the user's configuration is not changed")
		})
	}
}

func TestADialThatFailsIsNamedWithItsAddress(t *testing.T) {
	t.Parallel()
	errNoTunnel := errors.New("the tunnel is down")
	for cause, dial := range map[string]func(context.Context) (net.Conn, error){
		errNoTunnel.Error():                 func(context.Context) (net.Conn, error) { return nil, errNoTunnel },
		"panic in Config.Dial: a bug":       func(context.Context) (net.Conn, error) { panic("a bug") },
		"neither a connection nor an error": func(context.Context) (net.Conn, error) { return nil, nil },
		"context deadline exceeded": func(ctx context.Context) (net.Conn, error) {
			<-ctx.Done()
			return nil, ctx.Err()
		},
		"connection to tunnel.invalid:9876": func(context.Context) (net.Conn, error) {
			near, far := net.Pipe()
			return near, far.Close()
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			cfg := rocketmq.Config{NameServers: []string{"tunnel.invalid:9876"}}
			cfg.Dial = func(ctx context.Context, _, _ string) (net.Conn, error) { return dial(ctx) }
			began := time.Now()
			err := open(t, cfg, cluster.Options{}).Ping(t.Context())
			require.ErrorContains(t, err, cause)
			assert.ErrorContains(t, err, "tunnel.invalid:9876")
			assert.LessOrEqual(t, time.Since(began), 6*time.Second, "RequestTimeout")
		})
	}
}

func TestTheEventLoopSaysThatItCannotCarryATunnel(t *testing.T) {
	t.Parallel()
	loop := eventloop.New()
	t.Cleanup(func() { assert.NoError(t, loop.Close()) })
	cfg := mockbroker.Run(t, mockbroker.Options{InMemory: true}).Config()
	cfg.Transport = loop
	assert.ErrorContains(t, open(t, cfg, cluster.Options{}).Ping(testenv.Context(t)), "needs a *net.TCPConn")
}
