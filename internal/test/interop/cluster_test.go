package interop

import (
	"io"
	"net"
	"net/netip"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq/internal/test/testenv"
)

func TestARelayedClusterKeepsItsDataAcrossACrash(t *testing.T) {
	if testing.Short() {
		t.Skip("this takes a minute, and tests only the test clusters")
	}
	ForEachLine(t, func(t *testing.T, line Line) {
		var toBroker atomic.Pointer[string]
		var relayed atomic.Bool
		relay := NewRelay(BothWays(func(dst, src net.Conn) {
			if addr := toBroker.Load(); addr != nil && dst.RemoteAddr().String() == *addr {
				relayed.Store(true)
			}
			_, _ = io.Copy(dst, src)
		}))
		t.Cleanup(relay.Close)
		h, servers := Private(t, Options{Line: line, Replica: true, SyncFlush: true, Relay: relay.Listen,
			BrokerProperties: map[string]string{"brokerRole": "SYNC_MASTER"}})
		broker, topic := servers.Brokers[0], h.NewTopic(1)
		toBroker.Store(&broker.ListenAddr)

		// A subtest closes the producer while its broker is up. Java can take minutes to leave a dead one.
		sent := 0
		require.True(t, t.Run("sending", func(t *testing.T) {
			p := StartJavaProducer(h.For(t), JavaProducerOptions{})
			testenv.Await(t, "a send that reaches the replica", func() bool {
				results, err := p.Send(testenv.Context(t), Sync, numberedForJava(topic, 1)...)
				if err != nil { // Java gives a connection 3 s, which a busy machine can miss
					t.Log(err)
					return false
				}
				sent++
				return results[0].Status == "SEND_OK"
			})
		}))
		assert.True(t, relayed.Load(), "Java follows the route through the relay")

		servers.Replica.Kill()
		for _, s := range []*Server{servers.NameServers[0], broker} {
			s.Kill()
			require.NoError(t, s.Start(t.Context()))
		}
		assert.Equal(t, "m0", string(JavaReadAll(h, topic, sent)[sent-1].Body))

		assert.Contains(t, MQAdmin(h, "topicRoute", "-t", topic), broker.Addr)

		// Another loopback address can be bound only while no listener has taken every address.
		for _, d := range []int{-2, 0, 1} {
			if probe("127.0.0.2", 0) == nil {
				assert.NoError(t, probe("127.0.0.2", int(netip.MustParseAddrPort(broker.ListenAddr).Port())+d))
			}
		}
		require.NoError(t, broker.process.stdin.Close())
		select {
		case <-broker.process.exited:
		case <-testenv.Context(t).Done():
			t.Error("the broker outlives the pipe to its parent")
		}
	})
}

func TestClientsNeedALoopbackNameServer(t *testing.T) {
	t.Parallel()
	assert.ErrorContains(t, checkLoopback(nil), "no name server")
	assert.ErrorContains(t, checkLoopback([]string{"127.0.0.1"}), "not a loopback IP and port")
	assert.NoError(t, checkLoopback([]string{"127.0.0.1:9876", "[::1]:9876"}))
}

func TestMissingJavaSaysWhatToInstall(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	_, err := Start(t.Context(), Options{Line: V4})
	assert.ErrorContains(t, err, "java is not on the PATH: install a JDK")
}

func TestAnInstallationSuppliesTheJarsOfItsLine(t *testing.T) {
	home := t.TempDir()
	t.Setenv("ROCKETMQ_HOME", home)
	_, err := jars(t.Context(), V4)
	assert.ErrorContains(t, err, "ROCKETMQ_HOME is not a RocketMQ installation")

	require.NoError(t, writeFiles(home, map[string]string{"lib/rocketmq-broker-4.9.8.jar": ""}))
	lib, err := jars(t.Context(), V4)
	require.NoError(t, err)
	assert.Contains(t, lib, home)
}
