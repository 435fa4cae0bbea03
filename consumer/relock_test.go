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

// startUnrenewed starts the member "holder", whose locks no periodic renewal puts right.
func startUnrenewed(h *harness.Harness, opts consumer.PushOptions) *consumer.Push {
	opts.Instance = "holder"
	c := h.NewPush(opts)
	c.SetLockTiming(time.Hour, time.Hour, time.Hour)
	h.Subscribe(c, consumer.Subscription{})
	require.NoError(h.T, c.Start(h.Ctx))
	h.Await("the retry queue, whose arrival renews the locks", func() bool { return len(c.Stats().Queues) == 2 })
	return c
}

func lockAs(h *harness.Harness, id string, code int32, group string) {
	q := h.Queues[0]
	body := protocol.LockRequest{ClientID: id, Group: group, Queues: []protocol.MessageQueue{protocol.MessageQueue(q)}}
	h.Ask(q, protocol.NewCommand(code, nil, protocol.Marshal(body)))
}

func awaitHolder(h *harness.Harness, group, id string) {
	h.T.Helper()
	h.Await("the lock's holder to be "+id, func() bool { return h.Mock.Locks(group)[h.Queues[0]] == id })
}

func TestAMemberThatWentOnWithoutTheHandoverLockTakesItOnceItIsFree(t *testing.T) {
	h := inParallel(t, 1)
	lockAs(h, "stranger", protocol.ReqLock, h.Group+".handover")
	startUnrenewed(h, consumer.PushOptions{HandoverWait: time.Millisecond})
	h.AwaitBodies(h.Send(1))

	lockAs(h, "stranger", protocol.ReqUnlock, h.Group+".handover")
	awaitHolder(h, h.Group+".handover", cluster.ID("holder"))
}

func TestALockRequestThatTheBrokerRunsLateIsUndone(t *testing.T) {
	t.Parallel()
	for mode, suffix := range map[string]string{"orderly": "", "concurrent": ".handover"} {
		t.Run(mode, func(t *testing.T) {
			h := inParallel(t, 1)
			h.Faults.AllowAny()
			id, group := cluster.ID("holder"), h.Group+suffix
			h.Mock.Broker(0).Inject(mockbroker.Fault{Op: mockbroker.Lock, Times: 1, Effect: mockbroker.Disconnect})
			c := startUnrenewed(h, consumer.PushOptions{Orderly: suffix == ""})
			awaitHolder(h, group, id)

			for range 3 {
				lockAs(h, id, protocol.ReqUnlock, group)
				awaitHolder(h, group, id)
			}
			require.NoError(t, c.Unsubscribe(h.Ctx, h.Topic))
			for range 3 {
				lockAs(h, id, protocol.ReqLock, group)
				awaitHolder(h, group, "")
			}
		})
	}
}

func TestARequestThatAlwaysEndsItsConnectionIsSpacedOut(t *testing.T) {
	t.Parallel()
	for name, code := range map[string]int32{"lock": protocol.ReqLock, "members": protocol.ReqConsumerList} {
		t.Run(name, func(t *testing.T) {
			h, relay := behindRelay(t)
			h.Faults.AllowAny()
			h.Config.RouteRefresh = time.Second // the first rebalance and renewal come soon
			c := h.NewPush(consumer.PushOptions{})
			c.SetLockTiming(time.Second, time.Hour, time.Hour)
			h.Subscribe(c, consumer.Subscription{})
			require.NoError(t, c.Start(h.Ctx))

			relay.hangUpAt.Store(code)
			before := relay.count(code)
			h.Await("a first failure", func() bool { return relay.count(code) > before })
			began, before := time.Now(), relay.count(code)
			h.Await("more", func() bool { return relay.count(code) >= before+12 })
			assert.Greater(t, time.Since(began), 500*time.Millisecond)
			relay.hangUpAt.Store(0)
		})
	}
}
