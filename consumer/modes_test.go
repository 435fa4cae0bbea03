package consumer_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer"
	"github.com/rocketmq/rocketmq/internal/cluster"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/mockbroker"
	"github.com/rocketmq/rocketmq/remoting"
)

func TestAnOrderlyPullLocksTheQueuesThatItAssigns(t *testing.T) {
	h := inParallel(t, 1)
	h.Pull(consumer.PullOptions{Orderly: true, Instance: "holder"}, h.Queues...)
	assert.Equal(t, cluster.ID("holder"), h.Mock.Locks(h.Group)[h.Queues[0]])
}

func TestAnUnlockLeftFromSubscribeDoesNotFreeAnAssignedQueue(t *testing.T) {
	behindRelay(t, func(t *testing.T, h *harness.Harness, relay *relay) {
		h.Faults.Allow("unlock")
		c := h.Pull(consumer.PullOptions{Orderly: true})
		h.Await("the retry queue", func() bool { return len(c.Stats().Queues) == 2 })
		relay.onAnswer(protocol.ReqUnlock, func(_, resp *remoting.Command) { resp.Code = protocol.SystemBusy })
		defer relay.rewrite.Store(nil)
		require.NoError(t, c.Unsubscribe(h.Ctx, h.Topic))
		require.NoError(t, c.Assign(h.Ctx, rocketmq.Filter{}, h.Queues...))

		from := len(relay.requests.All())
		unlocks := relay.count(protocol.ReqUnlock)
		h.Await("the retry queue's unlock to be repeated", func() bool { return relay.count(protocol.ReqUnlock) > unlocks })
		for _, req := range relay.requests.All()[from:] {
			if req.Code == protocol.ReqUnlock {
				assert.NotContains(t, string(req.Body), h.Topic)
			}
		}
	})
}

func TestLocksAreRenewedOnANewConnection(t *testing.T) {
	inBubble(t, 1, func(t *testing.T, h *harness.Harness) {
		h.Faults.AllowAny()
		startHolder(h, consumer.PushOptions{Orderly: true})
		lockAs(h, cluster.ID("holder"), protocol.ReqUnlock, h.Group) // as a restart of the broker does
		expectHolderSoon(h, h.Group, "")
		h.Mock.Broker(0).DropConnections()
		expectHolderSoon(h, h.Group, cluster.ID("holder"))
	})
}

func TestABroadcastCallThatTimesOutFailsOnlyOnceItHasReturned(t *testing.T) {
	inBubble(t, 1, func(t *testing.T, h *harness.Harness) {
		h.Faults.Allow("handle")
		gate := harness.NewGate(t)
		c := h.Push(consumer.PushOptions{Broadcast: true}, gate.Handle)
		h.Send(1)
		harness.Sleep(time.Minute)
		h.Send(1)
		harness.Sleep(16 * time.Minute)
		require.Len(t, h.Faults.Of("handle"), 2)
		assert.Zero(t, c.Stats().Failed)
		gate.Open()
		h.Await("both failures", func() bool { return c.Stats().Failed == 2 })
	})
}

func TestUnsubscribeLetsARunningCallFinish(t *testing.T) {
	h := inParallel(t, 1)
	gate := harness.NewGate(t)
	c := h.Push(consumer.PushOptions{Instance: "leaving"}, func(ctx context.Context, _ *rocketmq.Received) error {
		gate.Wait()
		return ctx.Err()
	})
	h.Send(1)
	h.AwaitCalls(1)
	returned := make(chan error, 1)
	go func() { returned <- c.Unsubscribe(h.Ctx, h.Topic) }()
	h.Await("the drain to begin", func() bool {
		return h.RunningInfo(cluster.ID("leaving"), false).Queues[protocol.MessageQueue(h.Queues[0])].Dropped
	})
	gate.Open()
	require.NoError(t, <-returned)
	assert.EqualValues(t, 1, h.Committed(h.Queues[0]))
}

func TestAssignWaitsForTheQueuesThatItGivesUp(t *testing.T) {
	inBubble(t, 1, func(t *testing.T, h *harness.Harness) {
		gate := harness.NewGate(t)
		c := h.Pull(consumer.PullOptions{OnRebalance: func(_ context.Context, change consumer.Change) {
			if len(change.Removed) > 0 {
				gate.Wait()
			}
		}}, h.Queues...)
		ctx, cancel := context.WithTimeout(h.Ctx, 200*time.Millisecond)
		defer cancel()
		assert.ErrorIs(t, c.Assign(ctx, rocketmq.Filter{}), context.DeadlineExceeded)
	})
}

func TestEachReplacedFilterHasAHigherVersion(t *testing.T) {
	const replacements = 50 // all in one millisecond
	inBubble(t, 1, func(t *testing.T, h *harness.Harness) {
		c := h.NewPush(consumer.PushOptions{Instance: "replacing"})
		first := time.Now().UnixMilli()
		for range 1 + replacements {
			h.Subscribe(c, consumer.Subscription{})
		}
		require.NoError(t, c.Start(h.Ctx))
		subs := h.RunningInfo(cluster.ID("replacing"), false).Subscriptions
		i := slices.IndexFunc(subs, func(s protocol.Subscription) bool { return s.Topic == h.Topic })
		require.NotEqual(t, -1, i)
		assert.GreaterOrEqual(t, subs[i].Version, first+replacements)
	})
}

func TestASubscribeThatFailsAddsNoTopic(t *testing.T) {
	h := inParallel(t, 1)
	h.Faults.Allow("commit")
	c := h.Push(consumer.PushOptions{}, nil)
	denied := h.NewTopic(1)
	h.Mock.Broker(0).Inject(mockbroker.Fault{Op: mockbroker.Commit, Topic: denied, Effect: mockbroker.Denied})
	require.ErrorIs(t, c.Subscribe(h.Ctx, consumer.Subscription{Topic: denied, Handler: harness.Accept}), rocketmq.ErrDenied)
	assert.ErrorContains(t, c.Unsubscribe(h.Ctx, denied), "not subscribed")

	h.Await("its queue to be given up", func() bool {
		_, locked := h.Mock.Locks(h.Group + ".handover")[h.QueuesOf(denied)[0]]
		return !locked
	})
	h.AwaitBodies(h.Send(1))
}

func TestCloseWaitsForACallThatAnOperatorAskedFor(t *testing.T) {
	h := inParallel(t, 1)
	stored := h.Store(&rocketmq.Message{Body: []byte("chosen")})[0]
	h.Start = rocketmq.Latest()
	gate := harness.NewGate(t)
	c := h.Push(consumer.PushOptions{Instance: "direct"}, func(ctx context.Context, _ *rocketmq.Received) error {
		gate.Wait()
		return ctx.Err()
	})
	answered := make(chan *remoting.Command, 1)
	go func() {
		header := protocol.ConsumeDirectlyRequest{Group: h.Group, ClientID: cluster.ID("direct"), OffsetID: stored.OffsetID(), Topic: h.Topic}
		resp, _ := h.Client.CallMaster(h.Ctx, h.Queues[0], protocol.NewCommand(protocol.ReqConsumeDirectly, &header, nil))
		answered <- resp
	}()
	h.AwaitCalls(1)
	closed := make(chan error, 1)
	go func() { closed <- c.Close(h.Ctx) }()
	h.Await("the queues to be unlocked", func() bool { return len(h.Mock.Locks(h.Group+".handover")) == 0 })
	for range 3 {
		assert.Empty(t, h.RunningInfo(cluster.ID("direct"), false).Queues, "it is still connected")
	}

	gate.Open()
	require.NoError(t, <-closed)
	resp := <-answered
	require.NotNil(t, resp)
	assert.Contains(t, string(resp.Body), "CR_SUCCESS")
}
