package mockbroker_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/internal/test/testenv"
	"github.com/rocketmq/rocketmq/mockbroker"
)

// heartbeatDelay is long enough for a test to overtake a heartbeat.
const heartbeatDelay = 200 * time.Millisecond

func awaitMembers(t *testing.T, c *mockbroker.Cluster, want ...string) {
	t.Helper()
	listed := func() bool { return slices.Equal(want, c.Members(group)) }
	require.Eventually(t, listed, testenv.Patience, time.Millisecond, "waiting for the members %q", want)
}

// sendDelayedHeartbeat returns once the broker has the heartbeat, and holds it back.
func sendDelayedHeartbeat(t *testing.T, c *mockbroker.Cluster, w *wire, clientID string) {
	t.Helper()
	delay := c.Broker(0).Inject(mockbroker.Fault{Op: mockbroker.Heartbeat, Times: 1, Delay: heartbeatDelay})
	require.NoError(t, w.Oneway(t.Context(), heartbeat(clientID)))
	require.NoError(t, delay.Wait(testenv.Context(t), 1))
}

func TestAnOvertakenHeartbeatLeavesAMemberUntilItsTimeout(t *testing.T) {
	t.Parallel()
	const memberTimeout = 500 * time.Millisecond
	for name, leave := range map[string]func(*wire){
		"by the close": func(w *wire) { w.Close() },
		"by an unregister": func(w *wire) {
			w.ok(protocol.NewCommand(protocol.ReqUnregister, &protocol.UnregisterRequest{ClientID: "ghost", ConsumerGroup: group}, nil))
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c, w := start(t, mockbroker.Options{MemberTimeout: memberTimeout})
			began := time.Now()
			sendDelayedHeartbeat(t, c, w, "ghost")
			leave(w)
			awaitMembers(t, c, "ghost")
			awaitMembers(t, c)
			assert.Greater(t, time.Since(began), heartbeatDelay+memberTimeout)
		})
	}
}

func TestWithoutAFaultAClosedConnectionLeavesNoMember(t *testing.T) {
	t.Parallel()
	c, _ := start(t, mockbroker.Options{})
	const clients = 100
	arrived := c.Broker(0).Inject(mockbroker.Fault{Op: mockbroker.Heartbeat})
	for i := range clients {
		w := connect(t, c.Broker(0))
		for range 20 {
			require.NoError(t, w.Oneway(t.Context(), heartbeat("brief")))
		}
		require.NoError(t, arrived.Wait(testenv.Context(t), i+1))
		c.Broker(0).DropConnections()
	}
	awaitMembers(t, c)
}

func TestAMemberWithoutAConnectionGetsNoCheckAndKeepsNoLock(t *testing.T) {
	t.Parallel()
	c, ghost := start(t, mockbroker.Options{})
	live := connect(t, c.Broker(0))
	live.ok(heartbeat("live"))
	live.ok(half("first"))
	live.ok(half("second"))
	ghost.ok(lock("ghost"))
	sendDelayedHeartbeat(t, c, ghost, "ghost")
	ghost.Close()
	awaitMembers(t, c, "ghost", "live")

	advanced := make(chan struct{})
	go func() {
		defer close(advanced)
		c.Advance(2 * time.Minute)
	}()
	live.awaitRequest(protocol.ReqCheckTransaction)
	live.awaitRequest(protocol.ReqCheckTransaction)
	live.Close() // or Advance would wait for the answers
	<-advanced
	assert.Empty(t, c.Locks(group))
}
