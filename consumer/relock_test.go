package consumer_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq/consumer"
	"github.com/rocketmq/rocketmq/internal/cluster"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/mockbroker"
)

// startUnrenewed starts the member "holder", whose locks no periodic renewal puts right.
func startUnrenewed(b bench, opts consumer.PushOptions) *consumer.Push {
	opts.Instance = "holder"
	c := b.NewPush(opts)
	c.SetLockTiming(time.Hour, time.Hour, time.Hour)
	b.Subscribe(c, consumer.Subscription{})
	require.NoError(b.T, c.Start(b.Ctx))
	b.await("the retry queue, whose arrival renews the locks", func() bool { return len(c.Stats().Queues) == 2 })
	return c
}

func (b bench) lockAs(id string, code int32, group string) {
	q := b.Queues[0]
	body := protocol.LockRequest{ClientID: id, Group: group, Queues: []protocol.MessageQueue{protocol.MessageQueue(q)}}
	b.Ask(q, protocol.NewCommand(code, nil, protocol.Marshal(body)))
}

func (b bench) awaitHolder(group, id string) {
	b.T.Helper()
	b.await("the lock's holder to be "+id, func() bool { return b.mock.Locks(group)[b.Queues[0]] == id })
}

func TestAMemberThatWentOnWithoutTheHandoverLockTakesItOnceItIsFree(t *testing.T) {
	b := newParallelBench(t, 1)
	b.lockAs("stranger", protocol.ReqLock, b.Group+".handover")
	startUnrenewed(b, consumer.PushOptions{HandoverWait: time.Millisecond})
	b.AwaitBodies(b.Send(1))

	b.lockAs("stranger", protocol.ReqUnlock, b.Group+".handover")
	b.awaitHolder(b.Group+".handover", cluster.ID("holder"))
}

func TestALockRequestThatTheBrokerRunsLateIsUndone(t *testing.T) {
	t.Parallel()
	for mode, suffix := range map[string]string{"orderly": "", "concurrent": ".handover"} {
		t.Run(mode, func(t *testing.T) {
			b := newParallelBench(t, 1)
			b.AllowAnyFault()
			id, group := cluster.ID("holder"), b.Group+suffix
			b.mock.Broker(0).Inject(mockbroker.Fault{Op: mockbroker.Lock, Times: 1, Effect: mockbroker.Disconnect})
			c := startUnrenewed(b, consumer.PushOptions{Orderly: suffix == ""})
			b.awaitHolder(group, id)

			for range 3 {
				b.lockAs(id, protocol.ReqUnlock, group)
				b.awaitHolder(group, id)
			}
			require.NoError(t, c.Unsubscribe(b.Ctx, b.Topic))
			for range 3 {
				b.lockAs(id, protocol.ReqLock, group)
				b.awaitHolder(group, "")
			}
		})
	}
}

func TestARequestThatAlwaysEndsItsConnectionIsSpacedOut(t *testing.T) {
	t.Parallel()
	for name, code := range map[string]int32{"lock": protocol.ReqLock, "members": protocol.ReqConsumerList} {
		t.Run(name, func(t *testing.T) {
			b, relay := newRelayedBench(t)
			b.AllowAnyFault()
			b.Config.RouteRefresh = time.Second // the first rebalance and renewal come soon
			c := b.NewPush(consumer.PushOptions{})
			c.SetLockTiming(time.Second, time.Hour, time.Hour)
			b.Subscribe(c, consumer.Subscription{})
			require.NoError(t, c.Start(b.Ctx))

			relay.hangUpAt.Store(code)
			before := relay.count(code)
			b.await("a first failure", func() bool { return relay.count(code) > before })
			began, before := time.Now(), relay.count(code)
			b.await("more", func() bool { return relay.count(code) >= before+12 })
			assert.Greater(t, time.Since(began), 500*time.Millisecond)
			relay.hangUpAt.Store(0)
		})
	}
}
