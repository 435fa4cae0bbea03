package consumer_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq/consumer"
	"github.com/rocketmq/rocketmq/internal/cluster"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/mockbroker"
)

// startHolder starts the member "holder", and returns well before its first periodic renewal, which comes after 10 s.
func startHolder(h *harness.Harness, opts consumer.PushOptions) *consumer.Push {
	opts.Instance = "holder"
	c := h.Push(opts, nil)
	h.Await("the retry queue, whose arrival renews the locks", func() bool { return len(c.Stats().Queues) == 2 })
	harness.Sleep(0)
	return c
}

func lockAs(h *harness.Harness, id string, code int32, group string) {
	q := h.Queues[0]
	body := protocol.LockRequest{ClientID: id, Group: group, Queues: []protocol.MessageQueue{protocol.MessageQueue(q)}}
	h.Ask(q, protocol.NewCommand(code, nil, protocol.Marshal(body)))
}

// expectHolderSoon checks who holds the lock after the longest pause between two retries, so without a periodic renewal.
func expectHolderSoon(h *harness.Harness, group, id string) {
	h.T.Helper()
	harness.Sleep(600 * time.Millisecond)
	require.Equal(h.T, id, h.Mock.Locks(group)[h.Queues[0]])
}

func TestAMemberThatWentOnWithoutTheHandoverLockTakesItOnceItIsFree(t *testing.T) {
	inBubble(t, 1, func(t *testing.T, h *harness.Harness) {
		lockAs(h, "stranger", protocol.ReqLock, h.Group+".handover")
		startHolder(h, consumer.PushOptions{})
		h.AwaitBodies(h.Send(1))

		lockAs(h, "stranger", protocol.ReqUnlock, h.Group+".handover")
		expectHolderSoon(h, h.Group+".handover", cluster.ID("holder"))
	})
}

func TestALockRequestThatTheBrokerRunsLateIsUndone(t *testing.T) {
	t.Parallel()
	for mode, suffix := range map[string]string{"orderly": "", "concurrent": ".handover"} {
		t.Run(mode, func(t *testing.T) {
			inBubble(t, 1, func(t *testing.T, h *harness.Harness) {
				h.Faults.AllowAny()
				id, group := cluster.ID("holder"), h.Group+suffix
				h.Mock.Broker(0).Inject(mockbroker.Fault{Op: mockbroker.Lock, Times: 1, Effect: mockbroker.Disconnect})
				c := startHolder(h, consumer.PushOptions{Orderly: suffix == ""})
				expectHolderSoon(h, group, id)

				for range 3 {
					lockAs(h, id, protocol.ReqUnlock, group)
					expectHolderSoon(h, group, id)
				}
				require.NoError(t, c.Unsubscribe(h.Ctx, h.Topic))
				for range 3 {
					lockAs(h, id, protocol.ReqLock, group)
					expectHolderSoon(h, group, "")
				}
			})
		})
	}
}

func TestARequestThatAlwaysEndsItsConnectionIsSpacedOut(t *testing.T) {
	t.Parallel()
	for name, code := range map[string]int32{"lock": protocol.ReqLock, "members": protocol.ReqConsumerList} {
		t.Run(name, func(t *testing.T) {
			behindRelay(t, func(t *testing.T, h *harness.Harness, relay *relay) {
				h.Faults.AllowAny()
				h.Push(consumer.PushOptions{}, nil)

				relay.hangUpAt.Store(code)
				before := relay.count(code)
				h.Await("a first failure", func() bool { return relay.count(code) > before })
				began, before := time.Now(), relay.count(code)
				h.Await("more", func() bool { return relay.count(code) >= before+12 })
				assert.Greater(t, time.Since(began), 500*time.Millisecond)
				relay.hangUpAt.Store(0)
			})
		})
	}
}
