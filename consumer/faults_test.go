package consumer_test

import (
	"context"
	"io/fs"
	"runtime"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/internal/test/suite/consuming"
	"github.com/rocketmq/rocketmq/internal/test/testenv"
	"github.com/rocketmq/rocketmq/internal/test/testenv/mockenv"
	"github.com/rocketmq/rocketmq/mockbroker"
)

func TestARefusedSendBackKeepsTheMessage(t *testing.T) {
	b := newParallelBench(t, 1)
	b.AllowFaults("send back")
	q, refusals := b.Queues[0], b.inject(mockbroker.SendBack, mockbroker.Fail)
	b.Send(3)
	c := b.Push(consumer.PushOptions{MaxAttempts: 3}, func(_ context.Context, m *rocketmq.Received) error {
		if m.Offset == 1 {
			return consuming.ErrRefused
		}
		return nil
	})
	require.NoError(t, refusals.Wait(b.Ctx, 5))
	assert.ElementsMatch(t, []string{"0", "1", "1", "1", "2"}, consuming.Bodies(b.Calls.All()), "it has its attempts, and no more")
	b.AwaitCommitted(q, 1)
	require.Len(t, b.Faults(), 1, "a run of failures is reported once")
	assert.ErrorContains(t, b.AwaitFault("send back"), "offset 1 is kept")

	refusals.Clear()
	b.AwaitCommitted(q, 3)
	assert.Len(t, b.mock.DeadLetters(b.Group), 1)
	assert.EqualValues(t, 1, c.Stats().DeadLettered)
}

func ended() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}

func TestAnUnansweredSendBackLeavesTheMessageToTheNextMember(t *testing.T) {
	b := newParallelBench(t, 1)
	b.AllowFaults("send back")
	hung := b.inject(mockbroker.SendBack, mockbroker.Hang)
	b.Send(1)
	c := b.Push(consumer.PushOptions{}, consuming.FailFirst(1))
	require.NoError(t, hung.Wait(b.Ctx, 1))
	require.ErrorIs(t, c.Close(ended()), context.Canceled)

	b.Push(consumer.PushOptions{HandoverWait: -1}, nil)
	again := b.AwaitCalls(2)[1]
	assert.Equal(t, []int{1, 1}, []int{again.Member, again.Attempt})
}

func TestADamagedMessageHoldsTheOffsetUntilItIsDeadLettered(t *testing.T) {
	b := newParallelBench(t, 1)
	b.AllowFaults("decode", "send back")
	q, refusals := b.Queues[0], b.inject(mockbroker.SendBack, mockbroker.Fail)
	b.StoreRaw(q, protocol.LZ4.SysFlag(), []byte("not LZ4"))
	bodies := b.Send(2)
	c := b.Pull(consumer.PullOptions{ManualCommit: true})
	calls := b.Poll(c, 2)
	assert.Equal(t, bodies, consuming.Bodies(calls))
	require.NoError(t, c.Commit(b.Ctx, consuming.Messages(calls)...))
	assert.Zero(t, b.Committed(q))

	refusals.Clear()
	ctx, stop := context.WithCancel(b.Ctx)
	polled := make(chan error)
	go func() { _, err := c.Poll(ctx, 1); polled <- err }()
	b.AwaitCommitted(q, 3)
	stop()
	assert.ErrorIs(t, <-polled, context.Canceled)
	assert.Len(t, b.mock.DeadLetters(b.Group), 1)
}

func TestTheDefaultIsSeventeenDeliveriesFromLevelThreeUp(t *testing.T) {
	b := newParallelBench(t, 1)
	b.Send(1)
	b.Push(consumer.PushOptions{}, consuming.FailFirst(100))
	b.AwaitDue(t, time.Hour, "the dead letter", func() bool { return len(b.mock.DeadLetters(b.Group)) == 1 })
	calls := b.Calls.All()
	require.Len(t, calls, 17)
	for i, call := range calls[1:] {
		assert.Equal(t, strconv.Itoa(3+i), call.System.Get(protocol.PropDelayLevel))
	}
}

func TestAFailedOffsetQueryIsRepeatedAndNeverGuessed(t *testing.T) {
	t.Parallel()
	for name, effect := range map[string]mockbroker.Effect{"refused": mockbroker.Fail, "cut": mockbroker.Disconnect, "unanswered": mockbroker.Hang} {
		t.Run(name, func(t *testing.T) {
			b := newParallelBench(t, 1)
			b.AllowAnyFault()
			b.Send(500)
			first := b.Push(consumer.PushOptions{}, nil)
			b.AwaitCaughtUp()
			b.Close(first)
			later := b.Send(10)

			b.Config.RequestTimeout = time.Second
			failures := b.mock.Broker(0).Inject(mockbroker.Fault{Op: mockbroker.QueryOffset, Topic: b.Topic, Times: 2, Effect: effect})
			commits := b.mock.Broker(0).Inject(mockbroker.Fault{Op: mockbroker.Commit, Topic: b.Topic})
			c := b.NewPush(consumer.PushOptions{})
			c.Pause()
			b.Subscribe(c, consumer.Subscription{})
			b.await("Start", func() bool { return c.Start(b.Ctx) == nil && len(consuming.Owned(c, b.Topic)) == 1 })
			assert.Equal(t, 2, failures.Hits())
			assert.Zero(t, commits.Hits())
			c.Resume()
			b.AwaitCaughtUp()
			assert.ElementsMatch(t, later, consuming.Bodies(b.Calls.All()[500:]))
		})
	}
}

func TestAnOffsetBelowTheOldestMessageIsCorrectedAndReported(t *testing.T) {
	b := newParallelBench(t, 1)
	b.AllowFaults("pull")
	b.Close(b.Push(consumer.PushOptions{}, nil))
	b.Send(10)
	b.mock.Advance(100 * time.Hour)
	b.Push(consumer.PushOptions{}, nil)
	assert.ErrorContains(t, b.AwaitFault("pull"), "offset 0 is out of range")
	b.AwaitCommitted(b.Queues[0], 10)
}

func TestPanicsAreReportedAndRetriedAndCostNoWorker(t *testing.T) {
	t.Parallel()
	for name, orderly := range map[string]bool{"concurrent": false, "orderly": true} {
		t.Run(name, func(t *testing.T) {
			b := newParallelBench(t, 4)
			b.AllowFaults("handle")
			var (
				gate    atomic.Pointer[consuming.Gate]
				running atomic.Int32
			)
			b.Push(consumer.PushOptions{Orderly: orderly, Concurrency: 4}, func(_ context.Context, m *rocketmq.Received) error {
				switch n, _ := strconv.Atoi(string(m.Body)); {
				case gate.Load() != nil:
					running.Add(1)
					gate.Load().Wait()
				case m.Attempt > 1:
				case n%100 == 0:
					panic("a bug")
				case n%100 == 1:
					runtime.Goexit()
				case n%100 == 2:
					return (*consumer.Failure)(nil)
				case n%100 == 3:
					return (*fs.PathError)(nil)
				}
				return nil
			})
			b.Send(500)
			b.AwaitCalls(520)
			require.NoError(t, b.mock.WaitConsumed(b.Ctx, b.Group, b.Topic))
			require.Len(t, b.FaultsOf("handle"), 5)
			assert.ErrorContains(t, b.AwaitFault("handle"), "faults_test.go")

			closed := consuming.NewGate(t)
			gate.Store(&closed)
			b.Send(4)
			b.await("four calls at once", func() bool { return running.Load() == 4 })
		})
	}
}

func TestAStuckHandlerTimesOutAndItsQueueGoesOn(t *testing.T) {
	b := newParallelBench(t, 1)
	b.AllowFaults("handle")
	gate, causes := consuming.NewGate(t), make(chan error, 1)
	b.Push(consumer.PushOptions{HandlerTimeout: 50 * time.Millisecond}, func(ctx context.Context, m *rocketmq.Received) error {
		if m.Attempt == 1 {
			<-ctx.Done()
			causes <- context.Cause(ctx)
			gate.Wait()
		}
		return nil
	})
	b.Send(1)
	assert.ErrorIs(t, <-causes, context.DeadlineExceeded)
	assert.ErrorIs(t, b.AwaitFault("handle"), context.DeadlineExceeded)
	b.AwaitCommitted(b.Queues[0], 1)
	assert.Equal(t, 2, b.AwaitCalls(2)[1].Attempt)
}

func TestAnOrderlyCallThatTimesOutIsRepeatedOnlyOnceItHasReturned(t *testing.T) {
	b := newParallelBench(t, 1)
	b.AllowFaults("handle")
	gate := consuming.NewGate(t)
	b.Send(2)
	c := b.Push(consumer.PushOptions{Orderly: true, HandlerTimeout: 50 * time.Millisecond}, gate.Handle)
	_ = b.AwaitFault("handle")
	assert.Equal(t, 1, consuming.StatsOf(c, b.Queues[0]).InFlight)
	assert.Len(t, b.Calls.All(), 1)
	gate.Open()
	assert.Equal(t, []string{"0", "0"}, consuming.Bodies(b.AwaitCalls(3)[:2]), "returning nil late does not save the call")
}

func TestABrokerThatReturnsIsReadFromTheCommittedOffsets(t *testing.T) {
	t.Parallel()
	for name, orderly := range map[string]bool{"concurrent": false, "orderly": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := newBench(t, mockbroker.Options{Brokers: 2}, 2)
			b.AllowAnyFault()
			c := b.Push(consumer.PushOptions{Orderly: orderly}, nil)
			bodies := b.Send(20)
			b.AwaitCaughtUp()

			b.mock.Broker(0).Stop()
			b.await("its queues to go", func() bool { return len(consuming.Owned(c, b.Topic)) == 2 })
			bodies = append(bodies, b.Send(10, b.Queues[2:]...)...)
			b.AwaitBodies(bodies)
			require.NoError(t, b.mock.Broker(0).Start())
			b.AwaitDivided(c)
			bodies = append(bodies, b.Send(20)...)
			b.AwaitCaughtUp()
			assert.ElementsMatch(t, bodies, consuming.Bodies(b.Calls.All()))
		})
	}
}

func TestASilentBrokerHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	b := newBench(t, mockbroker.Options{Brokers: 2}, 2)
	b.AllowAnyFault()
	first := b.Push(consumer.PushOptions{HandoverWait: -1}, nil)
	silence := b.inject(mockbroker.AnyOp, mockbroker.Hang)
	b.AwaitBodies(b.Send(10, b.Queues[2:]...))
	b.AwaitCommitted(b.Queues[3], 5)

	// A new member that reaches only the other broker is still given its share.
	heartbeat := protocol.Heartbeat{ClientID: "~last", Consumers: []protocol.ConsumerData{{Group: b.Group, Model: protocol.Clustering}}}
	b.Ask(b.Queues[3], protocol.NewCommand(protocol.ReqHeartbeat, nil, protocol.Marshal(heartbeat)))
	b.await("the rebalance", func() bool { return slices.Equal(b.Queues[:2], consuming.Owned(first, b.Topic)) })
	silence.Clear()
	b.mock.Broker(0).DropConnections()
}

func TestAReplicaServesTheBacklogOfAMasterThatDied(t *testing.T) {
	t.Parallel()
	b := newBench(t, mockbroker.Options{Replicas: true, Version: mockbroker.V4}, 1)
	b.AllowAnyFault()
	bodies, gate := b.Send(1000), consuming.NewGate(t)
	c := b.Push(consumer.PushOptions{}, gate.Handle)
	b.AwaitCalls(1)
	b.mock.Broker(0).Stop()
	gate.Open()
	b.AwaitBodies(bodies)

	require.NoError(t, b.mock.Broker(0).Start())
	require.NoError(t, b.mock.WaitConsumed(b.Ctx, b.Group, b.Topic))
	b.Close(c)
	assert.Len(t, b.Calls.All(), 1000)
}

func TestCutConnectionsLoseNothingAndTheMemberReturns(t *testing.T) {
	b := newParallelBench(t, 4)
	b.AllowAnyFault()
	var handled atomic.Int32
	cutting := func(context.Context, *rocketmq.Received) error {
		if handled.Add(1)%400 == 0 {
			b.mock.Broker(0).DropConnections()
		}
		return nil
	}
	first, second := b.Push(consumer.PushOptions{}, cutting), b.Push(consumer.PushOptions{}, cutting)
	first.Pause()
	second.Pause()
	bodies := b.Send(2000)
	first.Resume()
	second.Resume()
	b.AwaitBodies(bodies)
	require.NoError(t, b.mock.WaitConsumed(b.Ctx, b.Group, b.Topic))
	b.AwaitDivided(first, second)
}

func TestStartOutlivesABrokenConnection(t *testing.T) {
	b := newParallelBench(t, 1)
	b.AllowAnyFault()
	b.mock.Broker(0).Inject(mockbroker.Fault{Op: mockbroker.Heartbeat, Times: 3, Effect: mockbroker.Disconnect})
	b.Push(consumer.PushOptions{}, nil)
	b.AwaitBodies(b.Send(1))
}

func TestAFaultThatPersistsIsReportedOncePerRun(t *testing.T) {
	b := newParallelBench(t, 16)
	b.AllowFaults("pull")
	b.Push(consumer.PushOptions{}, nil)
	for run := 1; run <= 2; run++ {
		failures := b.mock.Broker(0).Inject(mockbroker.Fault{Op: mockbroker.Pull, Topic: b.Topic, Effect: mockbroker.Busy})
		bodies := b.Send(16)
		require.NoError(t, failures.Wait(b.Ctx, 64))
		assert.Len(t, b.Faults(), run)
		failures.Clear()
		// The second round is pulled after each queue has noted its recovery.
		b.AwaitBodies(append(bodies, b.Send(16)...))
		b.AwaitBodies(b.Send(16))
	}
}

func TestAFailedCommitIsRepeatedAndCloseOwnsUpToTheLast(t *testing.T) {
	b := newParallelBench(t, 1)
	b.AllowFaults("commit")
	c := b.Push(consumer.PushOptions{}, nil)
	failures := b.inject(mockbroker.Commit, mockbroker.Fail)
	b.Send(3)
	require.NoError(t, failures.Wait(b.Ctx, 3))
	failures.Clear()
	b.AwaitCommitted(b.Queues[0], 3)
	b.await("the retry queue", func() bool { return len(c.Stats().Queues) == 2 })

	b.mock.Broker(0).Inject(mockbroker.Fault{Op: mockbroker.Commit, Topic: b.Topic, Effect: mockbroker.Fail})
	b.AwaitBodies(b.Send(1))
	assert.ErrorContains(t, c.Close(b.Ctx), "commit "+b.Queues[0].String())
	assert.Empty(t, b.mock.Locks(b.Group+".handover"))
}

func TestAWrongKeyFailsStartWithoutShowingTheSecret(t *testing.T) {
	t.Parallel()
	for _, v := range []mockbroker.Version{mockbroker.V4, mockbroker.V5} {
		mock := mockbroker.Run(t, mockbroker.Options{Version: v, Accounts: []mockbroker.Account{{AccessKey: "app", SecretKey: "right", Admin: true}}})
		require.NoError(t, mock.CreateTopic("orders", 1))
		for _, start := range []rocketmq.Position{rocketmq.Latest(), rocketmq.Earliest()} {
			cfg, ctx := mock.Config(), testenv.Context(t)
			cfg.Credentials = rocketmq.Credentials{AccessKey: "app", SecretKey: "mistyped"}
			c, err := consumer.NewPush(cfg, consumer.PushOptions{Group: "g", Start: start, OnError: func(error) {}})
			require.NoError(t, err)
			require.NoError(t, c.Subscribe(ctx, consumer.Subscription{Topic: "orders", Handler: consuming.Accept}))
			err = c.Run(ctx)
			require.ErrorIs(t, err, rocketmq.ErrDenied)
			assert.NotContains(t, err.Error(), "mistyped")
		}
	}
}

func TestTheRightToSubscribeIsEnoughOn5x(t *testing.T) {
	t.Parallel()
	all := map[string]mockbroker.Right{"*": mockbroker.Subscribe}
	_, env := mockenv.Start(t, mockbroker.Options{Accounts: []mockbroker.Account{
		{AccessKey: "admin", SecretKey: "a", Admin: true}, {AccessKey: "reader", SecretKey: "r", Topics: all, Groups: all},
	}})
	r := consuming.NewRigIn(t, env, 2, rocketmq.Config{Credentials: rocketmq.Credentials{AccessKey: "admin", SecretKey: "a"}})
	r.Send(4)
	r.Start, r.Config.Credentials = rocketmq.Latest(), rocketmq.Credentials{AccessKey: "reader", SecretKey: "r"}
	r.Push(consumer.PushOptions{}, nil)
	later := r.Send(4)
	r.AwaitCaughtUp()
	assert.ElementsMatch(t, later, consuming.Bodies(r.Calls.All()))
}

func TestADeniedStepFailsStartWhichCanBeRepeated(t *testing.T) {
	t.Parallel()
	for name, op := range map[string]mockbroker.Op{"heartbeat": mockbroker.Heartbeat, "lock": mockbroker.Lock, "offset": mockbroker.QueryOffset, "commit": mockbroker.Commit} {
		t.Run(name, func(t *testing.T) {
			b := newParallelBench(t, 2)
			b.AllowAnyFault()
			bodies, denial := b.Send(2), b.inject(op, mockbroker.Denied)
			c := b.NewPush(consumer.PushOptions{Orderly: true})
			b.Subscribe(c, consumer.Subscription{})
			require.ErrorIs(t, c.Start(b.Ctx), rocketmq.ErrDenied)
			b.await("it to leave", func() bool { return len(b.mock.Members(b.Group))+len(b.mock.Locks(b.Group)) == 0 })

			denial.Clear()
			require.NoError(t, c.Start(b.Ctx))
			b.AwaitBodies(bodies)
		})
	}
}

func TestADeniedPullIsReportedAndRetriedSlowly(t *testing.T) {
	b := newParallelBench(t, 1)
	b.AllowFaults("pull")
	denial, began := b.mock.Broker(0).Inject(mockbroker.Fault{Op: mockbroker.Pull, Topic: b.Topic, Effect: mockbroker.Denied}), time.Now()
	b.Push(consumer.PushOptions{}, nil)
	require.NoError(t, denial.Wait(b.Ctx, 2))
	assert.Greater(t, time.Since(began), 700*time.Millisecond)
	assert.ErrorIs(t, b.AwaitFault("pull"), rocketmq.ErrDenied)
	assert.Len(t, b.Faults(), 1)
}

func TestSQLThatTheBrokerRefusesFailsBeforeAnyPull(t *testing.T) {
	t.Parallel()
	b := newBench(t, mockbroker.Options{DisableSQL: true}, 1)
	pulls := b.inject(mockbroker.Pull, mockbroker.NoEffect)
	c := b.NewPush(consumer.PushOptions{})
	sub := consumer.Subscription{Topic: b.Topic, Filter: rocketmq.SQL("a > 1"), Handler: consuming.Accept}
	b.Subscribe(c, sub)
	assert.ErrorIs(t, c.Start(b.Ctx), rocketmq.ErrUnsupported)

	require.NoError(t, c.Unsubscribe(b.Ctx, b.Topic))
	require.NoError(t, c.Start(b.Ctx))
	assert.ErrorIs(t, c.Subscribe(b.Ctx, sub), rocketmq.ErrUnsupported)
	assert.Zero(t, pulls.Hits())
}
