package consuming

import (
	"cmp"
	"context"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/internal/test/testenv"
)

const commitInterval = 20 * time.Millisecond

// NewPush returns a consumer in the rig's group that records its faults, and is closed with the test.
func (r *Rig) NewPush(opts consumer.PushOptions) *consumer.Push {
	r.T.Helper()
	opts.Group, opts.Start, opts.OnError = r.Group, r.Start, r.faults.Add
	opts.CommitInterval = cmp.Or(opts.CommitInterval, commitInterval)
	opts.RetryPause = cmp.Or(opts.RetryPause, 5*time.Millisecond)
	c, err := consumer.NewPush(r.Config, opts)
	require.NoError(r.T, err)
	r.members.Add(c)
	r.T.Cleanup(func() { r.Close(c) })
	return c
}

// Subscribe subscribes a consumer from NewPush, and records its calls. The topic and a handler that accepts are filled in.
//
// It wraps the handler and adds no interceptor, because a consumer with an interceptor dispatches by another path.
func (r *Rig) Subscribe(c *consumer.Push, sub consumer.Subscription) {
	r.T.Helper()
	member := slices.Index(r.members.All(), c)
	record := func(msgs ...*rocketmq.Received) {
		for _, m := range msgs {
			seen := *m // the handler may change it
			r.Calls.Add(Call{&seen, member})
		}
	}
	sub.Topic = cmp.Or(sub.Topic, r.Topic)
	if sub.Handler == nil && sub.BatchHandler == nil {
		sub.Handler = Accept
	}
	if handle := sub.Handler; handle != nil {
		sub.Handler = func(ctx context.Context, m *rocketmq.Received) error {
			record(m)
			return handle(ctx, m)
		}
	}
	if handle := sub.BatchHandler; handle != nil {
		sub.BatchHandler = func(ctx context.Context, msgs []*rocketmq.Received) error {
			record(msgs...)
			return handle(ctx, msgs)
		}
	}
	require.NoError(r.T, c.Subscribe(r.Ctx, sub))
}

// Push starts a consumer of the rig's topic.
func (r *Rig) Push(opts consumer.PushOptions, h Handler) *consumer.Push {
	r.T.Helper()
	return r.PushTo(opts, consumer.Subscription{Handler: h})
}

// PushTo starts a consumer with these subscriptions, as Subscribe fills them in.
func (r *Rig) PushTo(opts consumer.PushOptions, subs ...consumer.Subscription) *consumer.Push {
	r.T.Helper()
	c := r.NewPush(opts)
	for _, sub := range subs {
		r.Subscribe(c, sub)
	}
	require.NoError(r.T, c.Start(r.Ctx))
	return c
}

// Accept is a handler that does nothing.
func Accept(context.Context, *rocketmq.Received) error { return nil }

// FailFirst returns a handler that fails each message's first attempts.
func FailFirst(attempts int) Handler {
	return func(_ context.Context, m *rocketmq.Received) error {
		if m.Attempt <= attempts {
			return ErrRefused
		}
		return nil
	}
}

// NewPull is NewPush for a Pull.
func (r *Rig) NewPull(opts consumer.PullOptions) *consumer.Pull {
	r.T.Helper()
	opts.Group, opts.Start, opts.OnError = r.Group, r.Start, r.faults.Add
	opts.CommitInterval = cmp.Or(opts.CommitInterval, commitInterval)
	c, err := consumer.NewPull(r.Config, opts)
	require.NoError(r.T, err)
	r.T.Cleanup(func() { r.Close(c) })
	return c
}

// Pull starts a Pull that subscribes to the rig's topic, or is assigned these queues.
func (r *Rig) Pull(opts consumer.PullOptions, assigned ...rocketmq.Queue) *consumer.Pull {
	r.T.Helper()
	c := r.NewPull(opts)
	if len(assigned) > 0 {
		require.NoError(r.T, c.Assign(r.Ctx, rocketmq.Filter{}, assigned...))
	} else {
		require.NoError(r.T, c.Subscribe(r.Ctx, r.Topic, rocketmq.Filter{}))
	}
	require.NoError(r.T, c.Start(r.Ctx))
	return c
}

// Poll polls until it has exactly n messages. On the mock, retries fall due meanwhile.
func (r *Rig) Poll(c *consumer.Pull, n int) (calls []Call) {
	r.T.Helper()
	r.AwaitDue(r.T, 10*time.Minute, "polled messages", func() bool {
		ctx, cancel := context.WithTimeout(r.Ctx, 20*time.Millisecond)
		defer cancel()
		msgs, err := c.Poll(ctx, n-len(calls))
		if err != nil {
			require.ErrorIs(r.T, err, context.DeadlineExceeded)
		}
		for _, m := range msgs {
			calls = append(calls, Call{Received: m})
		}
		return len(calls) >= n
	})
	require.Len(r.T, calls, n)
	return calls
}

// Messages lists the messages of calls.
func Messages(calls []Call) (msgs []*rocketmq.Received) {
	for _, c := range calls {
		msgs = append(msgs, c.Received)
	}
	return msgs
}

// A Member is a Push or a Pull.
type Member interface {
	Stats() consumer.Stats
	Close(context.Context) error
}

// Close closes a consumer, which must go well even in a test that allows faults.
func (r *Rig) Close(c Member) {
	r.T.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), testenv.Patience)
	defer cancel()
	assert.NoError(r.T, c.Close(ctx))
}

// Owned returns the queues of a topic that a consumer reads.
func Owned(c Member, topic string) (queues []rocketmq.Queue) {
	for _, q := range c.Stats().Queues {
		if q.Queue.Topic == topic {
			queues = append(queues, q.Queue)
		}
	}
	return queues
}

// StatsOf returns one queue's Stats, or zero.
func StatsOf(c Member, q rocketmq.Queue) consumer.QueueStats {
	for _, s := range c.Stats().Queues {
		if s.Queue == q {
			return s
		}
	}
	return consumer.QueueStats{}
}

// IsDivided reports whether shares hold each queue once, and differ in size by at most one.
func IsDivided(queues []rocketmq.Queue, shares ...[]rocketmq.Queue) bool {
	for _, share := range shares {
		if n := len(share) * len(shares); n <= len(queues)-len(shares) || n >= len(queues)+len(shares) {
			return false
		}
	}
	return slices.Equal(queues, slices.SortedFunc(slices.Values(slices.Concat(shares...)), protocol.CompareQueues))
}

// AwaitDivided waits until these members have shared out the rig's topic.
func (r *Rig) AwaitDivided(members ...Member) {
	r.T.Helper()
	testenv.Await(r.T, "every queue to have one owner", func() bool {
		var shares [][]rocketmq.Queue
		for _, m := range members {
			shares = append(shares, Owned(m, r.Topic))
		}
		return IsDivided(r.Queues, shares...)
	})
}

// Traffic sends a message to each queue, again and again, until stop, which returns the bodies.
func (r *Rig) Traffic(every time.Duration) (stop func() []string) {
	var bodies []string
	ctx, cancel := context.WithCancel(r.Ctx)
	done := make(chan struct{})
	go func() {
		defer close(done)
		tick := time.NewTicker(every)
		defer tick.Stop()
		for ; ctx.Err() == nil; <-tick.C {
			bodies = append(bodies, r.Send(len(r.Queues))...)
		}
	}()
	stop = func() []string {
		cancel()
		<-done
		return bodies
	}
	r.T.Cleanup(func() { stop() })
	return stop
}

// A Gate blocks handlers until it is opened, at the latest when the test ends.
type Gate struct {
	Open   func()
	opened <-chan struct{}
}

// NewGate returns a closed gate.
func NewGate(t testing.TB) Gate {
	ctx, cancel := context.WithCancel(t.Context())
	return Gate{cancel, ctx.Done()}
}

// Wait blocks until the gate is open.
func (g Gate) Wait() { <-g.opened }

// Handle is a handler that waits for the gate, whatever becomes of its context.
func (g Gate) Handle(context.Context, *rocketmq.Received) error {
	g.Wait()
	return nil
}
