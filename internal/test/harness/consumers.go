package harness

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer"
)

// Outside a bubble, these replace the consumers' defaults, which would make the tests slow.
const (
	commitInterval = 20 * time.Millisecond
	retryPause     = 5 * time.Millisecond
)

// NewPush returns a push consumer that has not started. It begins at the harness's Start.
// Unless opts says otherwise, it is in the harness's group and its faults are recorded.
func (h *Harness) NewPush(opts consumer.PushOptions) *consumer.Push {
	h.T.Helper()
	opts.Start = h.Start
	opts.Group = cmp.Or(opts.Group, h.Group)
	opts.OnError = h.Faults.orRecord(opts.OnError)
	if !h.inBubble {
		opts.CommitInterval = cmp.Or(opts.CommitInterval, commitInterval)
		opts.RetryPause = cmp.Or(opts.RetryPause, retryPause)
	}
	c, err := consumer.NewPush(h.Config, opts)
	require.NoError(h.T, err)
	h.members.Add(c)
	h.CloseWithTest(c)
	return c
}

// A Subscriber is a push consumer or a POP consumer.
type Subscriber interface {
	Subscribe(context.Context, consumer.Subscription) error
	Start(context.Context) error
}

// NewPop is [Harness.NewPush] for a POP consumer.
func (h *Harness) NewPop(opts consumer.PopOptions) *consumer.Pop {
	h.T.Helper()
	opts.Start = h.Start
	opts.Group = cmp.Or(opts.Group, h.Group)
	opts.OnError = h.Faults.orRecord(opts.OnError)
	c, err := consumer.NewPop(h.Config, opts)
	require.NoError(h.T, err)
	h.members.Add(c)
	h.CloseWithTest(c)
	return c
}

// Pop is [Harness.Push] for a POP consumer.
func (h *Harness) Pop(opts consumer.PopOptions, handle Handler) *consumer.Pop {
	h.T.Helper()
	return h.PopTo(opts, consumer.Subscription{Handler: handle})
}

// PopTo is [Harness.PushTo] for a POP consumer.
func (h *Harness) PopTo(opts consumer.PopOptions, subs ...consumer.Subscription) *consumer.Pop {
	h.T.Helper()
	c := h.NewPop(opts)
	h.start(c, subs)
	return c
}

// Subscribe subscribes a consumer from NewPush or NewPop, and records the handler's calls in Calls.
// The default topic is the harness's, and the default handler is [Accept].
//
// It wraps the handler and adds no interceptor, because a consumer with an interceptor dispatches by another path.
func (h *Harness) Subscribe(c Subscriber, sub consumer.Subscription) {
	h.T.Helper()
	calls, member := h.Calls, slices.Index(h.members.All(), c)
	record := func(msgs ...*rocketmq.Received) {
		for _, m := range msgs {
			seen := *m // the handler may change it
			calls.Add(Call{Received: &seen, Member: member, Began: time.Now()})
		}
	}
	sub.Topic = cmp.Or(sub.Topic, h.Topic)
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
	ctx, cancel := patient()
	defer cancel()
	require.NoError(h.T, c.Subscribe(ctx, sub))
}

// Push starts a push consumer of the harness's topic. A nil handler accepts everything.
func (h *Harness) Push(opts consumer.PushOptions, handle Handler) *consumer.Push {
	h.T.Helper()
	return h.PushTo(opts, consumer.Subscription{Handler: handle})
}

// PushTo starts a push consumer with these subscriptions, which have the defaults of [Harness.Subscribe].
func (h *Harness) PushTo(opts consumer.PushOptions, subs ...consumer.Subscription) *consumer.Push {
	h.T.Helper()
	c := h.NewPush(opts)
	h.start(c, subs)
	return c
}

func (h *Harness) start(c Subscriber, subs []consumer.Subscription) {
	h.T.Helper()
	for _, sub := range subs {
		h.Subscribe(c, sub)
	}
	ctx, cancel := patient()
	defer cancel()
	require.NoError(h.T, c.Start(ctx))
}

// NewPull is [Harness.NewPush] for a pull consumer.
func (h *Harness) NewPull(opts consumer.PullOptions) *consumer.Pull {
	h.T.Helper()
	opts.Start = h.Start
	opts.Group = cmp.Or(opts.Group, h.Group)
	opts.OnError = h.Faults.orRecord(opts.OnError)
	if !h.inBubble {
		opts.CommitInterval = cmp.Or(opts.CommitInterval, commitInterval)
	}
	c, err := consumer.NewPull(h.Config, opts)
	require.NoError(h.T, err)
	h.CloseWithTest(c)
	return c
}

// Pull starts a pull consumer that is assigned these queues. With none, it subscribes to the harness's topic.
func (h *Harness) Pull(opts consumer.PullOptions, assigned ...rocketmq.Queue) *consumer.Pull {
	h.T.Helper()
	c := h.NewPull(opts)
	ctx, cancel := patient()
	defer cancel()
	if len(assigned) > 0 {
		require.NoError(h.T, c.Assign(ctx, rocketmq.Filter{}, assigned...))
	} else {
		require.NoError(h.T, c.Subscribe(ctx, h.Topic, rocketmq.Filter{}))
	}
	require.NoError(h.T, c.Start(ctx))
	return c
}

// Poll polls until it has exactly n messages. On the mock it moves the clock, so that retries fall due.
func (h *Harness) Poll(c *consumer.Pull, n int) (calls []Call) {
	h.T.Helper()
	h.AwaitDue(h.T, retryStep, "polled messages", func() bool {
		ctx, cancel := context.WithTimeout(context.Background(), 20*time.Millisecond)
		defer cancel()
		msgs, err := c.Poll(ctx, n-len(calls))
		if err != nil {
			require.ErrorIs(h.T, err, context.DeadlineExceeded)
		}
		for _, m := range msgs {
			calls = append(calls, Call{Received: m})
		}
		return len(calls) >= n
	})
	require.Len(h.T, calls, n)
	return calls
}
