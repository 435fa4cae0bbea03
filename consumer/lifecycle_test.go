package consumer_test

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer"
	"github.com/rocketmq/rocketmq/internal/cluster"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/internal/test/suite/consuming"
	"github.com/rocketmq/rocketmq/internal/test/testenv"
	"github.com/rocketmq/rocketmq/mockbroker"
	"github.com/rocketmq/rocketmq/offsetstore"
	"github.com/rocketmq/rocketmq/producer"
	"github.com/rocketmq/rocketmq/rebalance"
)

func TestCloseWaitsForHandlersAndCommits(t *testing.T) {
	b := newParallelBench(t, 1)
	b.Send(100)
	gate := consuming.NewGate(t)
	c := b.Push(consumer.PushOptions{Instance: "closing", Concurrency: 5, CommitInterval: time.Hour, DrainTimeout: time.Nanosecond}, func(ctx context.Context, _ *rocketmq.Received) error {
		gate.Wait()
		return ctx.Err()
	})
	b.AwaitCalls(5)
	closed := make(chan error)
	go func() { closed <- c.Close(b.Ctx) }()
	b.await("Close to begin", func() bool {
		return b.RunningInfo(cluster.ID("closing"), false).Queues[protocol.MessageQueue(b.Queues[0])].Dropped
	})
	gate.Open()
	require.NoError(t, <-closed)
	assert.EqualValues(t, 5, b.Committed(b.Queues[0]))
	assert.Len(t, b.Calls.All(), 5)
	assert.Empty(t, b.mock.Members(b.Group))
	assert.Empty(t, b.mock.Locks(b.Group+".handover"))

	assert.NoError(t, c.Close(b.Ctx))
	assert.ErrorIs(t, c.Start(b.Ctx), rocketmq.ErrClosed)
	assert.ErrorIs(t, c.Unsubscribe(b.Ctx, b.Topic), rocketmq.ErrClosed)
}

func TestCloseEndsAtItsDeadlineAndCommitsOnlyFinishedWork(t *testing.T) {
	t.Parallel()
	for name, orderly := range map[string]bool{"concurrent": false, "orderly": true} {
		t.Run(name, func(t *testing.T) {
			b := newParallelBench(t, 1)
			q, gate, causes := b.Queues[0], consuming.NewGate(t), make(chan error, 1)
			b.Send(3)
			c := b.Push(consumer.PushOptions{Orderly: orderly, CommitInterval: time.Hour}, func(ctx context.Context, m *rocketmq.Received) error {
				if m.Offset == 2 {
					<-ctx.Done()
					causes <- context.Cause(ctx)
					gate.Wait()
				}
				return nil
			})
			b.await("the last to be stuck", func() bool { return c.Stats().Handled == 2 && len(b.Calls.All()) == 3 })
			ctx, cancel := context.WithTimeout(b.Ctx, 50*time.Millisecond)
			defer cancel()
			assert.Equal(t, context.DeadlineExceeded, c.Close(ctx))
			assert.ErrorIs(t, <-causes, rocketmq.ErrClosed)
			b.AwaitCommitted(q, 2)
			assert.Equal(t, orderly, b.mock.Locks(b.Group)[q] != "", "a queue is not unlocked under a running call")
			b.await("it to leave", func() bool { return len(b.mock.Members(b.Group)) == 0 })
		})
	}
}

func TestRunStopsCleanlyWithItsContextOrWithClose(t *testing.T) {
	b := newParallelBench(t, 1)
	for _, byClose := range []bool{false, true} {
		c := b.NewPush(consumer.PushOptions{CommitInterval: time.Hour})
		b.Subscribe(c, consumer.Subscription{})
		require.NoError(t, c.Start(b.Ctx))
		ctx, stop := context.WithCancel(b.Ctx)
		ran := make(chan error)
		go func() { ran <- c.Run(ctx) }()
		if b.AwaitBodies(b.Send(3)); byClose {
			b.Close(c)
		}
		stop()
		assert.NoError(t, <-ran)
		assert.Equal(t, b.End(b.Queues[0]), b.Committed(b.Queues[0]))
	}
}

func TestClosingOneClientLeavesTheOthersAlone(t *testing.T) {
	b := newParallelBench(t, 2)
	groups := []string{b.Group + "-0", b.Group + "-1"}
	members := make([]*consumer.Push, len(groups))
	start := func(i int) {
		b.Group = groups[i]
		members[i] = b.Push(consumer.PushOptions{Instance: "fixed"}, nil)
	}
	start(0)
	start(1)
	for round := range 3 {
		if round < len(groups) {
			b.Close(members[round])
			start(round)
		} else {
			require.NoError(t, b.Producer.Close(b.Ctx))
			var err error
			b.Producer, err = producer.New(b.Config, producer.Options{})
			require.NoError(t, err)
		}
		b.Send(4)
		for _, group := range groups {
			require.NoError(t, b.mock.WaitConsumed(b.Ctx, group, b.Topic))
		}
		assert.Len(t, b.Calls.All(), 8*(round+1))
	}
}

// It counts the goroutines of the process, so it runs alone. Each connection has one at either end.
func TestStartingAndClosingLeavesNothingBehind(t *testing.T) {
	b := newBench(t, mockbroker.Options{}, 2)
	busy, busyQueues := b.NewTopic(2)
	b.Send(2000, busyQueues...)
	before := goleak.IgnoreCurrent()
	for i := range 100 {
		b.Group, b.Config.TraceTopic = testenv.Name("group"), []string{"", rocketmq.DefaultTraceTopic}[i%2]
		c := b.PushTo(consumer.PushOptions{Orderly: i%5 == 0, Broadcast: i%25 == 0}, consumer.Subscription{Topic: []string{b.Topic, busy}[i/2%2]})
		b.Close(c)
		assert.Zero(t, c.BufferedBytes())
	}
	b.await("the goroutines to end", func() bool { return goleak.Find(before) == nil })
}

func TestPauseStopsDeliveriesButNotTheRest(t *testing.T) {
	b := newParallelBench(t, 2)
	b.Config.RouteRefresh = 200 * time.Millisecond
	gate := consuming.NewGate(t)
	bodies := b.Send(100)
	c := b.Push(consumer.PushOptions{Orderly: true}, gate.Handle)
	b.AwaitCalls(2)
	c.Pause()
	gate.Open()
	bodies = append(bodies, b.Send(20)...)
	for _, q := range b.Queues {
		b.await("a fresh End", func() bool { s := consuming.StatsOf(c, q); return s.End == 60 && s.Committed == 1 })
		assert.NotEmpty(t, b.mock.Locks(b.Group)[q])
	}
	assert.Len(t, b.Calls.All(), 2)
	assert.Zero(t, c.BufferedBytes(), "a paused queue holds no memory")

	c.Resume(b.Queues[1])
	b.AwaitCommitted(b.Queues[1], 60)
	assert.Len(t, b.Calls.All(), 61)
	c.Resume()
	b.AwaitCaughtUp()
	assert.ElementsMatch(t, bodies, consuming.Bodies(b.Calls.All()))
}

func TestSubscribingAgainReplacesTheFilterAndHandler(t *testing.T) {
	b := newParallelBench(t, 1)
	c := b.PushTo(consumer.PushOptions{}, consumer.Subscription{Filter: rocketmq.Tags("old"), Handler: consuming.FailFirst(1)})
	b.Subscribe(c, consumer.Subscription{Filter: rocketmq.Tags("new")})
	b.Store(&rocketmq.Message{Tag: "old", Body: []byte("old")}, &rocketmq.Message{Tag: "new", Body: []byte("new")})
	b.AwaitCaughtUp()
	assert.Equal(t, []string{"new"}, consuming.Bodies(b.Calls.All()))
	assert.Zero(t, c.Stats().Failed)
}

type mapStore struct {
	offsetstore.Memory
	loads   atomic.Int32
	failing atomic.Bool
}

func (s *mapStore) Load(ctx context.Context, q rocketmq.Queue) (int64, bool, error) {
	if s.loads.Add(1) == 1 {
		panic("not ready")
	}
	return s.Memory.Load(ctx, q)
}

func (s *mapStore) Save(ctx context.Context, offsets map[rocketmq.Queue]int64) error {
	if s.failing.Load() {
		return errors.New("the disk is full")
	}
	return s.Memory.Save(ctx, offsets)
}

func TestTheUsersStoreTakesTheBrokersPlace(t *testing.T) {
	b := newParallelBench(t, 1)
	b.AllowFaults("load offset", "commit")
	q, store := b.Queues[0], new(mapStore)
	require.NoError(t, store.Save(b.Ctx, map[rocketmq.Queue]int64{q: 3}))
	bodies := b.Send(5)
	c := b.Push(consumer.PushOptions{Offsets: store}, nil)
	assert.ErrorContains(t, b.AwaitFault("load offset"), "not ready")
	store.failing.Store(true)
	bodies = append(bodies, b.Send(1)...)
	assert.ErrorContains(t, b.AwaitFault("commit"), "the disk is full")
	store.failing.Store(false)
	b.AwaitBodies(bodies[3:])
	require.NoError(t, c.Close(b.Ctx))

	assert.Len(t, b.Calls.All(), 3)
	offset, _, err := store.Load(b.Ctx, q)
	require.NoError(t, err)
	assert.EqualValues(t, 6, offset)
	assert.Empty(t, b.mock.Committed(b.Group, b.Topic))
}

func TestOnlyChangedOffsetsAreCommitted(t *testing.T) {
	b := newParallelBench(t, 8)
	b.Push(consumer.PushOptions{CommitInterval: time.Millisecond}, nil)
	commits := b.mock.Broker(0).Inject(mockbroker.Fault{Op: mockbroker.Commit, Topic: b.Topic})
	for n := range int64(3) {
		b.Send(1, b.Queues[0])
		b.AwaitCommitted(b.Queues[0], n+1)
	}
	assert.Equal(t, 3, commits.Hits())
}

func TestASecondBroadcastMemberOnOneFileIsToldToSetInstance(t *testing.T) {
	b := newParallelBench(t, 1)
	b.Push(consumer.PushOptions{Broadcast: true}, nil)
	assert.ErrorContains(t, b.NewPush(consumer.PushOptions{Broadcast: true}).Start(b.Ctx), "Instance")
}

func TestBroadcastMembersAnswerTheBrokerWhileTheyWork(t *testing.T) {
	b := newParallelBench(t, 2)
	b.Send(1000)
	for i := range 5 {
		b.Push(consumer.PushOptions{Broadcast: true, Instance: strconv.Itoa(i), Offsets: offsetstore.NewMemory()}, nil)
	}
	stop := b.Traffic(5 * time.Millisecond)
	for range 10 {
		for _, id := range b.mock.Members(b.Group) {
			info := b.RunningInfo(id, false)
			require.Len(t, info.Queues, 2)
			require.Len(t, info.Subscriptions, 1)
		}
	}
	b.AwaitCalls(5 * (1000 + len(stop())))
}

func TestEachClientLogsOnlyItsOwnFaults(t *testing.T) {
	b := newParallelBench(t, 2)
	logs := make([]consuming.Log[string], 2)
	for i, topic := range []string{b.Topic, "missing"} {
		cfg := b.Config
		cfg.Logger, cfg.RouteRefresh = slog.New(slog.NewTextHandler(lineWriter{&logs[i]}, &slog.HandlerOptions{Level: slog.LevelDebug})), 20*time.Millisecond
		c, err := consumer.NewPush(cfg, consumer.PushOptions{Group: testenv.Name("group")})
		require.NoError(t, err)
		defer b.Close(c)
		require.NoError(t, c.Subscribe(b.Ctx, consumer.Subscription{Topic: topic, Handler: consuming.Accept}))
		require.NoError(t, c.Start(b.Ctx))
	}
	require.NoError(t, b.mock.Broker(0).Inject(mockbroker.Fault{Op: mockbroker.Heartbeat}).Wait(b.Ctx, 10))
	b.await("the report", func() bool { return len(logs[1].All()) > 0 })
	assert.Empty(t, logs[0].All())
	require.Len(t, logs[1].All(), 1)
	assert.Contains(t, logs[1].All()[0], "missing")
}

type lineWriter struct{ lines *consuming.Log[string] }

func (w lineWriter) Write(p []byte) (int, error) {
	w.lines.Add(string(p))
	return len(p), nil
}

func TestBadInputIsRefusedByName(t *testing.T) {
	t.Parallel()
	cfg, ctx := rocketmq.Config{NameServers: []string{"127.0.0.1:1"}}, testenv.Context(t) // never dialled
	refused := func(name string, err error) {
		t.Helper()
		assert.ErrorIs(t, err, rocketmq.ErrInvalid, name)
		assert.ErrorContains(t, err, name)
	}
	for name, opts := range map[string]consumer.PushOptions{
		"Group":            {Group: "a b"},
		"Instance":         {Instance: "../../etc"},
		"Start":            {Start: rocketmq.AtOffset(-1)},
		"Strategy":         {Strategy: rebalance.Strategy{Name: "X"}},
		"CommitInterval":   {CommitInterval: -1},
		"PullBatchSize":    {PullBatchSize: 5000},
		"MaxBufferedBytes": {MaxBufferedBytes: -1},
		"MaxAttempts":      {MaxAttempts: -2},
		"Interceptors[0]":  {Interceptors: []consumer.Interceptor{nil}},
		"Concurrency":      {Concurrency: -1},
		"BatchWait":        {BatchWait: -1},
		"HandlerTimeout":   {HandlerTimeout: -1},
	} {
		opts.Group = cmp.Or(opts.Group, "g")
		_, err := consumer.NewPush(cfg, opts)
		refused(name, err)
	}

	push, err := consumer.NewPush(cfg, consumer.PushOptions{Group: "g"})
	require.NoError(t, err)
	for name, sub := range map[string]consumer.Subscription{
		"Topic":       {Handler: consuming.Accept},
		"retry topic": {Topic: "%RETRY%g", Handler: consuming.Accept},
		"Handler":     {Topic: "t"},
		"no tag":      {Topic: "t", Filter: rocketmq.Tags(" || "), Handler: consuming.Accept},
		"SQL92":       {Topic: "t", Filter: rocketmq.SQL("a >"), Handler: consuming.Accept},
	} {
		refused(name, push.Subscribe(ctx, sub))
	}
	refused("not subscribed", push.Unsubscribe(ctx, "t"))
	assert.NoError(t, push.Close(ctx))

	pull, err := consumer.NewPull(cfg, consumer.PullOptions{Group: "g"})
	require.NoError(t, err)
	_, err = pull.Poll(ctx, 0)
	refused("max", err)
	_, err = pull.Poll(ctx, 1)
	refused("Start", err)
	refused("nil", pull.Commit(ctx, nil))
	refused("broker", pull.Assign(ctx, rocketmq.Filter{}, rocketmq.Queue{Topic: "t"}))
	assert.NoError(t, pull.Close(ctx))
}

func TestASecondCloseEndsAtItsOwnDeadline(t *testing.T) {
	b := newParallelBench(t, 1)
	b.Send(1)
	cancelled := make(chan error, 1)
	c := b.Push(consumer.PushOptions{Instance: "closing"}, func(ctx context.Context, _ *rocketmq.Received) error {
		<-ctx.Done()
		cancelled <- context.Cause(ctx)
		return ctx.Err()
	})
	b.AwaitCalls(1)
	first := make(chan error, 1)
	go func() { first <- c.Close(b.Ctx) }()
	b.await("Close to begin", func() bool {
		return b.RunningInfo(cluster.ID("closing"), false).Queues[protocol.MessageQueue(b.Queues[0])].Dropped
	})

	ctx, cancel := context.WithTimeout(b.Ctx, time.Millisecond)
	defer cancel()
	assert.Equal(t, context.DeadlineExceeded, c.Close(ctx))
	assert.Equal(t, context.Canceled, <-first)
	assert.ErrorIs(t, <-cancelled, rocketmq.ErrClosed)
}
