package consumer_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer"
	"github.com/rocketmq/rocketmq/internal/cluster"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/internal/test/suite/consuming"
	"github.com/rocketmq/rocketmq/internal/test/testenv"
	"github.com/rocketmq/rocketmq/mockbroker"
	"github.com/rocketmq/rocketmq/rebalance"
)

func TestMembersWithDefaultOptionsSplitTheQueues(t *testing.T) {
	b := newParallelBench(t, 12)
	first, second := b.Push(consumer.PushOptions{}, nil), b.Push(consumer.PushOptions{}, nil)
	b.AwaitDivided(first, second)
	assert.Len(t, slices.Compact(b.mock.Members(b.Group)), 2)
	assert.Empty(t, b.mock.Locks(b.Group), "concurrent members never lock under the group's own name")
}

func TestMembersThatShareAnInstanceAreReported(t *testing.T) {
	b := newParallelBench(t, 2)
	b.AllowFaults("rebalance")
	b.Push(consumer.PushOptions{Instance: "same"}, nil)
	b.Push(consumer.PushOptions{Instance: "same"}, nil)
	assert.ErrorContains(t, b.AwaitFault("rebalance"), "its own Instance")
}

func TestAFullConsumerGivesUpQueuesAndStartsNoCallOnThem(t *testing.T) {
	b := newParallelBench(t, 4)
	bodies, gate := b.Send(2000), consuming.NewGate(t)
	opts := consumer.PushOptions{Instance: "a", MaxBufferedBytes: 64 << 10, HandoverWait: testenv.Patience}
	first := b.Push(opts, gate.Handle)
	b.AwaitCalls(20)

	opts.Instance = "b"
	second := b.Push(opts, nil)
	b.await("the first to let go", func() bool {
		return consuming.StatsOf(first, b.Queues[2]).Buffered+consuming.StatsOf(first, b.Queues[3]).Buffered == 0 &&
			!slices.ContainsFunc(b.Queues[2:], func(q rocketmq.Queue) bool {
				state, owned := b.RunningInfo(cluster.ID("a"), false).Queues[protocol.MessageQueue(q)]
				return owned && !state.Dropped
			})
	})
	before := len(b.Calls.All())
	gate.Open()
	b.AwaitDivided(first, second)
	b.AwaitCaughtUp()
	assert.Len(t, b.Calls.All(), len(bodies))
	for _, call := range b.Calls.All()[before:] {
		require.Equal(t, call.Queue.ID/2, call.Member)
	}
}

// squat makes a client that only holds a queue's hand-over lock, as a member that was killed does.
func squat(b bench, id string, q rocketmq.Queue) {
	body := protocol.LockRequest{ClientID: id, Group: b.Group + ".handover", Queues: []protocol.MessageQueue{protocol.MessageQueue(q)}}
	b.Ask(q, protocol.NewCommand(protocol.ReqLock, nil, protocol.Marshal(body)))
}

func TestHandoverWaitsForAnUnknownHolderOnlySoLong(t *testing.T) {
	b := newParallelBench(t, 1)
	squat(b, "stranger", b.Queues[0])
	bodies, began := b.Send(1), time.Now()
	b.Push(consumer.PushOptions{HandoverWait: 400 * time.Millisecond}, nil)
	b.AwaitBodies(bodies)
	assert.GreaterOrEqual(t, time.Since(began), 400*time.Millisecond)
}

func TestHandoverDoesNotWaitForAHolderThatHasLeftTheGroup(t *testing.T) {
	b := newParallelBench(t, 2)
	q := b.Queues[1]
	heartbeat := protocol.Heartbeat{ClientID: "~killed", Consumers: []protocol.ConsumerData{{Group: b.Group, Model: protocol.Clustering}}}
	b.Ask(q, protocol.NewCommand(protocol.ReqHeartbeat, nil, protocol.Marshal(heartbeat)))
	squat(b, "~killed", q)
	c := b.Push(consumer.PushOptions{HandoverWait: time.Hour}, nil)
	require.Equal(t, b.Queues[:1], consuming.Owned(c, b.Topic))

	b.Ask(q, protocol.NewCommand(protocol.ReqUnregister, &protocol.UnregisterRequest{ClientID: "~killed", ConsumerGroup: b.Group}, nil))
	b.AwaitBodies(b.Send(1, q))
}

func TestHandoverIsSkippedWhenItsLockIsDeniedOrItIsOff(t *testing.T) {
	b := newParallelBench(t, 2)
	denial := b.mock.Broker(0).Inject(mockbroker.Fault{Op: mockbroker.Lock, Effect: mockbroker.Denied})
	off := b.Push(consumer.PushOptions{HandoverWait: -1}, nil)
	b.Close(off)
	assert.Zero(t, denial.Hits())
	b.Push(consumer.PushOptions{HandoverWait: time.Hour}, nil)
	b.AwaitBodies(b.Send(2))
}

func TestDrainTimeoutCancelsACallWithoutUsingAnAttempt(t *testing.T) {
	b := newParallelBench(t, 1)
	b.Send(1)
	sendBacks := b.mock.Broker(0).Inject(mockbroker.Fault{Op: mockbroker.SendBack})
	first := b.Push(consumer.PushOptions{Instance: "b", DrainTimeout: 20 * time.Millisecond}, func(ctx context.Context, _ *rocketmq.Received) error {
		<-ctx.Done()
		return ctx.Err()
	})
	b.AwaitCalls(1)
	b.Push(consumer.PushOptions{Instance: "a", HandoverWait: time.Hour}, nil)
	again := b.AwaitCalls(2)[1]
	assert.Equal(t, []int{1, 1}, []int{again.Member, again.Attempt})
	assert.Zero(t, sendBacks.Hits())
	assert.Zero(t, first.Stats().Failed)
}

func TestAnOrderlyQueueStaysLockedWhileItsCallRuns(t *testing.T) {
	b := newParallelBench(t, 1)
	b.Send(2)
	gate, cancelled := consuming.NewGate(t), make(chan struct{})
	b.Push(consumer.PushOptions{Orderly: true, Instance: "b", DrainTimeout: time.Millisecond}, func(ctx context.Context, _ *rocketmq.Received) error {
		<-ctx.Done()
		close(cancelled)
		gate.Wait()
		return nil
	})
	b.AwaitCalls(1)
	b.Push(consumer.PushOptions{Orderly: true, Instance: "a"}, nil)
	<-cancelled
	require.NoError(t, b.mock.Broker(0).Inject(mockbroker.Fault{Op: mockbroker.Lock}).Wait(b.Ctx, 5))
	assert.Equal(t, cluster.ID("b"), b.mock.Locks(b.Group)[b.Queues[0]])
	assert.Len(t, b.Calls.All(), 1)

	gate.Open()
	b.AwaitCaughtUp()
	assert.Equal(t, []string{"0", "1"}, consuming.Bodies(b.Calls.All()))
}

func startOrderly(b bench, renew, lease, ttl time.Duration, h consuming.Handler) {
	c := b.NewPush(consumer.PushOptions{Orderly: true, Instance: "holder"})
	c.SetLockTiming(renew, lease, ttl)
	b.Subscribe(c, consumer.Subscription{Handler: h})
	require.NoError(b.T, c.Start(b.Ctx))
}

func TestLocksAreRenewedInOneRequestForEachBroker(t *testing.T) {
	b := newParallelBench(t, 50)
	began := time.Now()
	startOrderly(b, 100*time.Millisecond, time.Hour, time.Hour, consuming.Accept)
	renewals := b.mock.Broker(0).Inject(mockbroker.Fault{Op: mockbroker.Lock})
	require.NoError(t, renewals.Wait(b.Ctx, 10))
	assert.Greater(t, time.Since(began), 500*time.Millisecond)
}

func TestFailedRenewalsCancelTheHandlerBeforeTheLockLapses(t *testing.T) {
	b := newParallelBench(t, 1)
	b.AllowFaults("lock", "renew lock", "unlock")
	holders := make(chan string, 1)
	startOrderly(b, 50*time.Millisecond, 1500*time.Millisecond, time.Minute, func(ctx context.Context, _ *rocketmq.Received) error {
		if len(b.Calls.All()) > 1 {
			return nil
		}
		<-ctx.Done()
		assert.ErrorContains(t, context.Cause(ctx), "could not be renewed")
		holders <- b.mock.Locks(b.Group)[b.Queues[0]]
		return ctx.Err()
	})
	b.Send(3)
	b.AwaitCalls(1)
	failures := b.inject(mockbroker.Lock, mockbroker.Fail)
	assert.Equal(t, cluster.ID("holder"), <-holders)
	require.NoError(t, failures.Wait(b.Ctx, failures.Hits()+3))
	assert.Len(t, b.Calls.All(), 1, "no call starts without the lock")
	assert.Len(t, b.FaultsOf("lock"), 1)
	_ = b.AwaitFault("renew lock")

	failures.Clear()
	b.AwaitCaughtUp()
	assert.Equal(t, []string{"0", "0", "1", "2"}, consuming.Bodies(b.Calls.All()))
	assert.Equal(t, 1, b.Calls.All()[1].Attempt)
}

func TestAQueueWhoseLockWentToAnotherIsNotCommitted(t *testing.T) {
	b := newParallelBench(t, 1)
	b.AllowFaults("renew lock")
	q := b.Queues[0]
	startOrderly(b, 20*time.Millisecond, time.Hour, time.Hour, func(ctx context.Context, _ *rocketmq.Received) error {
		<-ctx.Done()
		return nil
	})
	b.Send(1)
	b.AwaitCalls(1)
	b.await("a rival to take the lock", func() bool {
		for code, id := range []string{cluster.ID("holder"), "rival"} {
			body := protocol.LockRequest{ClientID: id, Group: b.Group, Queues: []protocol.MessageQueue{protocol.MessageQueue(q)}}
			b.Ask(q, protocol.NewCommand(protocol.ReqUnlock-int32(code), nil, protocol.Marshal(body)))
		}
		return b.mock.Locks(b.Group)[q] == "rival"
	})
	assert.ErrorContains(t, b.AwaitFault("renew lock"), "another client")
	require.NoError(t, b.mock.Broker(0).Inject(mockbroker.Fault{Op: mockbroker.Lock}).Wait(b.Ctx, 10))
	assert.Zero(t, b.Committed(q))
}

func TestAnUnlockThatFailsIsRepeated(t *testing.T) {
	b := newParallelBench(t, 1)
	b.AllowAnyFault()
	c := b.Push(consumer.PushOptions{Orderly: true}, nil)
	outage := b.inject(mockbroker.AnyOp, mockbroker.Busy)
	require.NoError(t, c.Unsubscribe(b.Ctx, b.Topic))
	assert.NotEmpty(t, b.mock.Locks(b.Group))
	outage.Clear()
	b.await("the unlock", func() bool { return len(b.mock.Locks(b.Group)) == 0 })
}

func TestOnRebalanceComesBeforeDeliveriesAndBeforeTheUnlock(t *testing.T) {
	b := newParallelBench(t, 1)
	b.AllowFaults("rebalance")
	q := b.Queues[0]
	b.Send(3)
	var events consuming.Log[string]
	c := b.Push(consumer.PushOptions{Orderly: true, OnRebalance: func(_ context.Context, change consumer.Change) {
		if slices.Contains(change.Added, q) {
			events.Add(fmt.Sprint("added after ", len(b.Calls.All())))
		}
		if slices.Contains(change.Removed, q) {
			events.Add(fmt.Sprint("removed after ", len(b.Calls.All()), ", locked ", b.mock.Locks(b.Group)[q] != ""))
			panic("a bug")
		}
	}}, nil)
	b.AwaitCalls(3)
	b.Close(c)
	assert.Equal(t, []string{"added after 0", "removed after 3, locked true"}, events.All())
	assert.ErrorContains(t, b.AwaitFault("rebalance"), "panic in OnRebalance")
	assert.Empty(t, b.mock.Locks(b.Group))
}

func TestAStrategyThatFailsLeavesTheQueuesAsTheyAre(t *testing.T) {
	b := newParallelBench(t, 4)
	b.AllowFaults("rebalance")
	first := b.Push(consumer.PushOptions{Strategy: rebalance.Strategy{Name: "SOLO", Assign: func(in rebalance.Input) ([]rocketmq.Queue, error) {
		if len(in.Members) > 1 {
			panic("a crowd")
		}
		return append(in.Queues[:1], rocketmq.Queue{Topic: in.Topic, Broker: "nowhere"}), nil
	}}}, nil)
	second := b.Push(consumer.PushOptions{Strategy: rebalance.Fixed(b.Queues[1:]...)}, nil)
	assert.ErrorContains(t, b.AwaitFault("rebalance"), "a crowd")
	assert.Equal(t, b.Queues[:1], consuming.Owned(first, b.Topic))
	assert.Equal(t, b.Queues[1:], consuming.Owned(second, b.Topic))
}

func TestAConsumerWithNoSubscriptionLeftTakesNoShare(t *testing.T) {
	b := newParallelBench(t, 4)
	b.AllowFaults("rebalance") // the members differ for a moment
	first, second := b.Push(consumer.PushOptions{}, nil), b.Push(consumer.PushOptions{}, nil)
	require.NoError(t, second.Unsubscribe(b.Ctx, b.Topic))
	b.Pull(consumer.PullOptions{}, b.Queues[0])
	b.AwaitDivided(first)
	assert.Len(t, b.mock.Members(b.Group), 1)
}

func TestAQueueWonJustAfterStartSkipsNothingSentSince(t *testing.T) {
	b := newParallelBench(t, 2)
	q := b.Queues[1]
	heartbeat := protocol.Heartbeat{ClientID: "~killed", Consumers: []protocol.ConsumerData{{Group: b.Group, Model: protocol.Clustering}}}
	b.Ask(q, protocol.NewCommand(protocol.ReqHeartbeat, nil, protocol.Marshal(heartbeat)))
	b.mock.Broker(0).Inject(mockbroker.Fault{Op: mockbroker.Commit, Effect: mockbroker.Busy, Times: len(b.Queues)})
	b.Start = rocketmq.Latest()
	b.Push(consumer.PushOptions{}, nil)
	require.EqualValues(t, -1, b.Committed(q), "the group's start could not be stored")

	bodies := b.Send(1, q)
	b.Ask(q, protocol.NewCommand(protocol.ReqUnregister, &protocol.UnregisterRequest{ClientID: "~killed", ConsumerGroup: b.Group}, nil))
	b.AwaitCommitted(q, 1)
	assert.Equal(t, bodies, consuming.Bodies(b.Calls.All()))
}
