package relay

import (
	"io"
	"net"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq/internal/test/testenv"
	"github.com/rocketmq/rocketmq/internal/test/testrun"
)

func TestMain(m *testing.M) { testrun.Main(m) }

// A relayedServer is a listener, and the relay in front of it.
type relayedServer struct {
	*Relay
	t      *testing.T
	server net.Listener
}

func newRelayedServer(t *testing.T) relayedServer {
	t.Parallel()
	server, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { server.Close() })
	r, err := Listen(server.Addr().String(), 1)
	require.NoError(t, err)
	t.Cleanup(r.Close)
	return relayedServer{r, t, server}
}

type peer struct {
	net.Conn
	t *testing.T
}

func (r relayedServer) peer(conn net.Conn, err error) peer {
	require.NoError(r.t, err)
	r.t.Cleanup(func() { conn.Close() })
	return peer{conn, r.t}
}

func (r relayedServer) connect() (client, server peer) {
	return r.peer(net.Dial("tcp", r.Addr())), r.peer(r.server.Accept())
}

func (p peer) send(b byte) {
	_, err := p.Write([]byte{0, 0, 0, 1, b})
	require.NoError(p.t, err)
}

func (p peer) receive(patience time.Duration) (byte, error) {
	require.NoError(p.t, p.SetReadDeadline(time.Now().Add(patience)))
	var frame [5]byte
	_, err := io.ReadFull(p, frame[:])
	return frame[4], err
}

func (p peer) expect(want byte) {
	got, err := p.receive(testenv.Patience)
	require.NoError(p.t, err)
	require.Equal(p.t, want, got)
}

func (p peer) expectSilence() {
	_, err := p.receive(100 * time.Millisecond)
	require.ErrorIs(p.t, err, os.ErrDeadlineExceeded)
}

func (p peer) expectClose() {
	_, err := p.receive(testenv.Patience)
	require.Error(p.t, err)
	require.NotErrorIs(p.t, err, os.ErrDeadlineExceeded)
}

func TestFramesAndThenTheCloseArrive(t *testing.T) {
	client, server := newRelayedServer(t).connect()
	server.send(1)
	client.expect(1)
	client.send(2)
	client.Close()
	server.expect(2)
	server.expectClose()
}

func TestCutClosesBothSidesOnce(t *testing.T) {
	r := newRelayedServer(t)
	client, server := r.connect()
	r.Cut(0)
	client.expectClose()
	server.expectClose()
	client, server = r.connect()
	client.send(1)
	server.expect(1)
}

func TestRefuseClosesNewConnections(t *testing.T) {
	r := newRelayedServer(t)
	r.Impair(Fault{Refuse: true})
	r.peer(net.Dial("tcp", r.Addr())).expectClose()
}

func TestPartialFaultSparesSomeConnections(t *testing.T) {
	r := newRelayedServer(t)
	servers := map[peer]peer{}
	for range 20 {
		client, server := r.connect()
		servers[client] = server
	}
	r.Cut(0.5)
	spared := 0
	for client, server := range servers {
		server.send(1)
		if _, err := client.receive(testenv.Patience); err == nil {
			spared++
		}
	}
	require.InDelta(t, 10, spared, 6)
}

func TestDelayHoldsFramesBack(t *testing.T) {
	r := newRelayedServer(t)
	client, server := r.connect()
	r.Impair(Fault{Delay: 50 * time.Millisecond})
	start := time.Now()
	client.send(1)
	server.expect(1)
	require.GreaterOrEqual(t, time.Since(start), 50*time.Millisecond)
}

func TestConnectionGoesOnAfterABlackhole(t *testing.T) {
	r := newRelayedServer(t)
	client, server := r.connect()
	heal := r.Impair(Fault{Blackhole: true})
	client.send(1)
	server.send(2)
	server.expectSilence()
	client.expectSilence()
	heal()
	server.expect(1)
	client.expect(2)
}

func TestServerLearnsOfAnAbandonedConnectionWhenTheBlackholeEnds(t *testing.T) {
	r := newRelayedServer(t)
	client, server := r.connect()
	heal := r.Impair(Fault{Blackhole: true})
	client.send(1)
	client.Close()
	testenv.Await(t, "the relay to see the close", func() (seen bool) {
		r.mu.Lock()
		defer r.mu.Unlock()
		for l := range r.links {
			seen = l.abandoned
		}
		return seen
	})
	server.expectSilence()
	heal()
	server.expectClose()
}

func TestLostRepliesLeaveRequestsAlone(t *testing.T) {
	r := newRelayedServer(t)
	client, server := r.connect()
	r.Impair(Fault{LoseReplies: true})
	client.send(1)
	server.expect(1)
	server.send(2)
	server.Close()
	client.expectClose()
}

func TestOnlyLoopbackIsRelayed(t *testing.T) {
	_, err := Listen("not an address", 1)
	require.ErrorContains(t, err, "not a loopback")
}
