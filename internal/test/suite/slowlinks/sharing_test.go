package slowlinks

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer"
	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/internal/test/slowlink"
	"github.com/rocketmq/rocketmq/mockbroker"
	"github.com/rocketmq/rocketmq/producer"
)

// These tests assert exact times, so they run only in bubbles.

const (
	rate           = 10 * slowlink.Mbit
	requestTimeout = 6 * time.Second
)

func inBubble(t *testing.T, body harness.Body) {
	t.Parallel()
	harness.InBubble(t, mockbroker.Options{}, body)
}

// storeBacklog stores 8 MiB in 32 queues of h's topic. The link needs 7 s for that, and one pull of each queue takes all of it.
func storeBacklog(h *harness.Harness) {
	h.UseNewTopic(32)
	h.Store(Noise(h.Queues, 32*8, 32<<10)...)
}

func TestACommitIsNotStuckBehindPulls(t *testing.T) {
	inBubble(t, func(t *testing.T, h *harness.Harness) {
		storeBacklog(h)
		Behind(h, rate)
		c := h.Pull(consumer.PullOptions{ManualCommit: true})
		for range 3 {
			polled := harness.Messages(h.Poll(c, 32))
			start := time.Now()
			require.NoError(t, c.Commit(h.Ctx, polled...))
			require.Less(t, time.Since(start), 2*time.Second)
		}
	})
}

func TestACommitIsNotStuckBehindPullsAfterALostConnection(t *testing.T) {
	inBubble(t, func(t *testing.T, h *harness.Harness) {
		storeBacklog(h)
		Behind(h, rate)
		h.Faults.AllowAny()
		c := h.Pull(consumer.PullOptions{ManualCommit: true})
		polled := harness.Messages(h.Poll(c, 1))
		h.Mock.Broker(0).DropConnections()
		harness.Sleep(2 * time.Second)

		start := time.Now()
		require.NoError(t, c.Commit(h.Ctx, polled...))
		require.Less(t, time.Since(start), 2*time.Second)
	})
}

func TestAnOrderlyLockOutlastsAMessageThatTakesLongerThanItsLease(t *testing.T) {
	inBubble(t, func(t *testing.T, h *harness.Harness) {
		h.UseNewTopic(1)
		h.Store(Noise(h.Queues, 1, 3<<20)...)
		Behind(h, slowlink.Mbit/2) // 50 s for the message
		h.Push(consumer.PushOptions{Orderly: true}, nil)
		h.AwaitCalls(1)
	})
}

func TestASmallSendIsNotStuckBehindLargeOnes(t *testing.T) {
	inBubble(t, func(t *testing.T, h *harness.Harness) {
		h.UseNewTopic(32)
		other := h.NewTopic(1)
		Behind(h, rate)
		p := h.Producer(producer.Options{})
		harness.SendOne(t, p, harness.Text(other, "first"))
		for _, msg := range Noise(h.Queues, 32, 200<<10) {
			require.NoError(t, p.SendAsync(h.Ctx, msg, func(_ producer.Result, err error) { require.NoError(t, err) }))
		}

		harness.Sleep(time.Second)
		start := time.Now()
		harness.SendOne(t, p, harness.Text(other, "small"))
		require.Less(t, time.Since(start), time.Second)
	})
}

func TestTopicsTakeTurnsOnTheLink(t *testing.T) {
	inBubble(t, func(t *testing.T, h *harness.Harness) {
		h.UseNewTopic(64)
		h.Store(Noise(h.Queues, 64, 256<<10)...) // 13 s for the link
		small := h.NewTopic(1)
		h.Store(Noise(h.QueuesOf(small), 1, 1)...)
		Behind(h, rate)
		c := h.Push(consumer.PushOptions{}, nil)

		start := time.Now()
		var handledAt harness.Log[time.Time]
		h.Subscribe(c, consumer.Subscription{Topic: small, Handler: func(context.Context, *rocketmq.Received) error {
			handledAt.Add(time.Now())
			return nil
		}})
		h.Await("the small topic's message", func() bool { return len(handledAt.All()) > 0 })
		// Subscribing takes several round trips, and each waits half a second behind the backlog.
		require.Less(t, handledAt.All()[0].Sub(start), 7*time.Second)
	})
}

func TestPullsThatTheBrokerDelaysHoldUpNoOtherTopic(t *testing.T) {
	inBubble(t, func(t *testing.T, h *harness.Harness) {
		const count = 2000
		late := h.NewTopic(16)
		h.Store(Noise(h.QueuesOf(late), 64, 32<<10)...)
		h.Mock.Broker(0).Inject(mockbroker.Fault{Op: mockbroker.Pull, Topic: late, Delay: 5 * time.Second})
		h.UseNewTopic(1)
		h.Send(count)

		start := time.Now()
		h.PushTo(consumer.PushOptions{}, consumer.Subscription{Topic: late}, consumer.Subscription{})
		calls := h.AwaitCalls(count)
		// A new connection has room for two of the late pulls, and each pair counts for 250 ms at most.
		require.LessOrEqual(t, calls[count-1].Began.Sub(start), 2*time.Second)
	})
}

func TestASendNoticesALinkThatDiesHalfway(t *testing.T) {
	inBubble(t, func(t *testing.T, h *harness.Harness) {
		h.UseNewTopic(1)
		link := Behind(h, 4*slowlink.Mbit)
		p := h.Producer(producer.Options{MaxAttempts: 1})
		h.Faults.AllowAny()
		const diesAfter = 7 * time.Second
		time.AfterFunc(diesAfter, func() { link.Up.SetRate(0) })

		start := time.Now()
		_, err := p.Send(context.Background(), Noise(h.Queues, 1, 4<<20)[0])
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.InDelta(t, (diesAfter + requestTimeout).Seconds(), time.Since(start).Seconds(), 0.1)
		link.Up.SetRate(rate)
	})
}

func TestASendOnASlowLinkKeepsToItsSendTimeout(t *testing.T) {
	inBubble(t, func(t *testing.T, h *harness.Harness) {
		h.UseNewTopic(1)
		Behind(h, 4*slowlink.Mbit)
		p := h.Producer(producer.Options{SendTimeout: 7 * time.Second})

		start := time.Now()
		_, err := p.Send(context.Background(), Noise(h.Queues, 1, 4<<20)[0])
		require.ErrorIs(t, err, rocketmq.ErrOutcomeUnknown)
		require.Equal(t, 7*time.Second, time.Since(start))
	})
}

func TestEveryQueueNoticesALinkThatDiesHalfway(t *testing.T) {
	inBubble(t, func(t *testing.T, h *harness.Harness) {
		storeBacklog(h)
		link := Behind(h, rate)
		h.Faults.AllowAny()
		h.Push(consumer.PushOptions{}, nil)
		h.AwaitCalls(8)
		link.Down.SetRate(0)

		harness.Sleep(requestTimeout - 100*time.Millisecond)
		require.Empty(t, h.Faults.Of("pull"))
		harness.Sleep(200 * time.Millisecond)
		require.NotEmpty(t, h.Faults.Of("pull"))

		link.Down.SetRate(rate)
		h.AwaitCaughtUp()
	})
}
