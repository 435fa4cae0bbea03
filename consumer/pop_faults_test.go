package consumer_test

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/mockbroker"
)

// injectOnce gives the first broker's next request of one kind an effect.
func injectOnce(h *harness.Harness, op mockbroker.Op, effect mockbroker.Effect) *mockbroker.Injection {
	return h.Mock.Broker(0).Inject(mockbroker.Fault{Op: op, Effect: effect, Times: 1})
}

func TestASilentBrokerDoesNotHoldUpAPop(t *testing.T) {
	inBubbleOn(t, mockbroker.Options{Brokers: 2}, 1, func(t *testing.T, h *harness.Harness) {
		const callTime = 200 * time.Millisecond
		h.Faults.AllowAny()
		bodies := h.Send(20, h.Queues[0])
		bodies = append(bodies, h.Send(300, h.Queues[1])...)
		c := h.Pop(consumer.PopOptions{Concurrency: 1}, sleeps(callTime))
		harness.Sleep(time.Second + callTime/2)

		silence := inject(h, mockbroker.AnyOp, mockbroker.Hang)
		before := c.Stats().Handled
		harness.Sleep(40 * time.Second)
		assert.InDelta(t, int(40*time.Second/callTime), c.Stats().Handled-before, 4)
		assert.ErrorContains(t, c.Health(), "broker-a")

		silence.Clear()
		h.AwaitBodies(bodies)
		h.Await("health", func() bool { return c.Health() == nil })
	})
}

func TestADeniedPopShowsInHealthUntilItIsAllowed(t *testing.T) {
	inBubble(t, 1, func(t *testing.T, h *harness.Harness) {
		h.Faults.Allow("pop")
		denial := inject(h, mockbroker.Pop, mockbroker.Denied)
		c := h.Pop(consumer.PopOptions{}, nil)
		bodies := h.Send(1)
		harness.Sleep(time.Minute)
		require.ErrorIs(t, c.Health(), rocketmq.ErrDenied)
		require.ErrorIs(t, c.Stats().Queues[0].Err, rocketmq.ErrDenied)
		assert.Len(t, h.Faults.All(), 1)
		assert.Less(t, denial.Hits(), 15)

		denial.Clear()
		h.AwaitBodies(bodies)
		assert.NoError(t, c.Health())
	})
}

func TestPopRepeatsAnAckThatFailed(t *testing.T) {
	for _, effect := range []mockbroker.Effect{mockbroker.Busy, mockbroker.Hang, mockbroker.Disconnect} {
		t.Run("", func(t *testing.T) {
			inBubble(t, 1, func(t *testing.T, h *harness.Harness) {
				h.Faults.AllowAny()
				injectOnce(h, mockbroker.Ack, effect)
				h.Send(1)
				c := h.Pop(consumer.PopOptions{}, nil)
				harness.Sleep(3 * time.Minute)
				assert.Equal(t, []string{"0#1"}, deliveries(h))
				assert.Len(t, h.Faults.Of("ack"), 1)
				assert.NoError(t, c.Health())
			})
		})
	}
}

func TestAMessageComesAgainIfNoAckGetsThrough(t *testing.T) {
	inBubble(t, 1, func(t *testing.T, h *harness.Harness) {
		h.Faults.Allow("ack", "change invisible time")
		refusal := inject(h, mockbroker.Ack, mockbroker.Busy)
		h.Send(1)
		c := h.Pop(consumer.PopOptions{}, nil)
		harness.Sleep(90 * time.Second)
		require.ErrorContains(t, c.Health(), "ack")
		refusal.Clear()
		harness.Sleep(3 * time.Minute)
		assert.Equal(t, []string{"0#1", "0#2"}, deliveries(h))
		assert.Zero(t, held(c))
		assert.NoError(t, c.Health())
	})
}

func TestPopRepeatsARenewalOnlyIfItWasNotRun(t *testing.T) {
	for name, c := range map[string]struct {
		effect mockbroker.Effect
		want   []string
	}{
		"refused":         {mockbroker.Busy, []string{"0#1"}},
		"its answer lost": {mockbroker.LoseReply, []string{"0#1", "0#2"}}, // and not a copy for each try
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, 1, func(t *testing.T, h *harness.Harness) {
				h.Faults.Allow("change invisible time", "ack")
				h.Mock.Broker(0).Inject(mockbroker.Fault{Op: mockbroker.Ack, Topic: h.Topic, Effect: c.effect, Times: 3})
				h.Send(1)
				h.Pop(consumer.PopOptions{}, sleeps(150*time.Second))
				harness.Sleep(20 * time.Minute)
				assert.Equal(t, c.want, deliveries(h))
				assert.NotEmpty(t, h.Faults.Of("change invisible time"))
			})
		})
	}
}

// The ack must wait for the receipt that the renewal brings.
func TestAHandlerMayReturnDuringARenewal(t *testing.T) {
	inBubble(t, 1, func(t *testing.T, h *harness.Harness) {
		h.Mock.Broker(0).Inject(mockbroker.Fault{Op: mockbroker.Ack, Delay: 10 * time.Second, Times: 1})
		h.Send(1)
		h.Pop(consumer.PopOptions{}, sleeps(35*time.Second))
		harness.Sleep(5 * time.Minute)
		assert.Equal(t, []string{"0#1"}, deliveries(h))
	})
}

func TestPopDoesNotRepeatADelayWhoseAnswerWasLost(t *testing.T) {
	inBubble(t, 1, func(t *testing.T, h *harness.Harness) {
		h.Faults.Allow("change invisible time")
		injectOnce(h, mockbroker.Ack, mockbroker.LoseReply)
		h.Send(1)
		h.Pop(consumer.PopOptions{}, harness.FailFirst(1))
		harness.Sleep(5 * time.Minute)
		assert.Equal(t, []string{"0#1", "0#2"}, deliveries(h))
	})
}

func TestPopRetriesByACopyIfAChangeIsDenied(t *testing.T) {
	inBubble(t, 1, func(t *testing.T, h *harness.Harness) {
		h.Faults.Allow("change invisible time")
		injectOnce(h, mockbroker.Ack, mockbroker.Denied)
		h.Send(1)
		h.Pop(consumer.PopOptions{}, harness.FailFirst(1))
		harness.Sleep(5 * time.Minute)
		require.Equal(t, []string{"0#1", "0#2"}, deliveries(h))
		calls := h.Calls.All()
		assert.InDelta(t, 10*time.Second, calls[1].Began.Sub(calls[0].Began), float64(time.Second))
		assert.Equal(t, protocol.RetryTopic(h.Group), calls[1].Queue.Topic)
	})
}

func TestPopKeepsADeadLetterThatNoBrokerTakes(t *testing.T) {
	inBubble(t, 1, func(t *testing.T, h *harness.Harness) {
		h.Faults.Allow("send back")
		h.Send(1)
		_, endRefusals := refuseRetries(h)
		c := h.Pop(consumer.PopOptions{MaxAttempts: 1}, harness.FailFirst(100))
		harness.Sleep(20 * time.Second)
		require.Equal(t, []string{"0#1", "0#2"}, deliveries(h))
		assert.NotEmpty(t, h.Faults.Of("send back"))

		endRefusals()
		harness.Sleep(5 * time.Minute)
		assert.Equal(t, []string{"0#1", "0#2", "0#3"}, deliveries(h))
		assert.Len(t, h.Mock.DeadLetters(h.Group), 1)
		assert.Zero(t, held(c))
	})
}

func TestPopStartsAtLatestOnABrokerThatWasDown(t *testing.T) {
	inBubbleOn(t, mockbroker.Options{Brokers: 2}, 1, func(t *testing.T, h *harness.Harness) {
		h.Faults.AllowAny()
		h.Send(4)
		harness.Sleep(time.Second)
		refusal := inject(h, mockbroker.Commit, mockbroker.Busy)
		h.Start = rocketmq.Latest()
		h.Pop(consumer.PopOptions{}, nil)
		harness.Sleep(time.Second)
		later := h.Send(4)
		harness.Sleep(time.Minute)
		refusal.Clear()
		harness.Sleep(time.Minute)
		assert.ElementsMatch(t, later, harness.Bodies(h.Calls.All()))
	})
}

func TestPopGoesOnThroughARestartAndAFailover(t *testing.T) {
	for name, change := range map[string]func(*harness.Harness) error{
		"restart": func(h *harness.Harness) error {
			h.Mock.Broker(0).Stop()
			harness.Sleep(5 * time.Second)
			return h.Mock.Broker(0).Start()
		},
		"failover": func(h *harness.Harness) error { return h.Mock.Failover(0) },
	} {
		t.Run(name, func(t *testing.T) {
			inBubbleOn(t, mockbroker.Options{Replicas: true}, 2, func(t *testing.T, h *harness.Harness) {
				h.Faults.AllowAny()
				bodies := h.Send(6)
				c := h.Pop(consumer.PopOptions{Concurrency: 2}, sleeps(100*time.Second))
				harness.Sleep(28 * time.Second) // just before the first renewals
				require.NoError(t, change(h))
				harness.Sleep(20 * time.Minute)
				assert.ElementsMatch(t, bodies, harness.Bodies(h.Calls.All()))
				assert.NoError(t, c.Health())
			})
		})
	}
}

func TestPopRenewsWhatWaitsToBeDeadLettered(t *testing.T) {
	inBubble(t, 1, func(t *testing.T, h *harness.Harness) {
		h.Send(100)
		slowly := func(*rocketmq.Received, error) { time.Sleep(10 * time.Second) }
		h.Pop(consumer.PopOptions{MaxAttempts: 1, InvisibleTime: 5 * time.Second, OnDeadLetter: slowly}, harness.FailFirst(1000))
		harness.Sleep(2 * time.Minute)
		assert.Len(t, h.Mock.DeadLetters(h.Group), 100)
	})
}

func TestAFailedChangeLeavesAPopsStats(t *testing.T) {
	inBubble(t, 1, func(t *testing.T, h *harness.Harness) {
		h.Faults.AllowAny()
		h.Send(1)
		injectOnce(h, mockbroker.Ack, mockbroker.Disconnect)
		c := h.Pop(consumer.PopOptions{Concurrency: 2}, func(_ context.Context, m *rocketmq.Received) error {
			if string(m.Body) == "0" && m.Attempt == 1 {
				time.Sleep(500 * time.Millisecond)
				return harness.ErrRefused
			}
			time.Sleep(time.Second)
			return nil
		})
		h.Send(1000)
		harness.Sleep(5 * time.Minute)
		assert.NoError(t, c.Stats().Queues[0].Err, "handled %d", c.Stats().Handled)
	})
}

func TestPopHandlesARetryThatItCanNeitherRenewNorMove(t *testing.T) {
	type rights = map[string]mockbroker.Right
	accounts := []mockbroker.Account{
		{AccessKey: "root-user", SecretKey: "root-secret", Admin: true},
		{AccessKey: "member-user", SecretKey: "member-secret", Topics: rights{"tt": mockbroker.Subscribe}, Groups: rights{"gg": mockbroker.Subscribe}},
	}
	harness.InBubble(t, mockbroker.Options{Accounts: accounts}, func(t *testing.T, h *harness.Harness) {
		h = h.With(func(cfg *rocketmq.Config) {
			cfg.Credentials = rocketmq.Credentials{AccessKey: "root-user", SecretKey: "root-secret"}
		})
		h.Faults.AllowAny()
		h.Topic = "tt"
		h.Group = "gg"
		h.SetQueues("tt", 1)
		h.Queues = h.QueuesOf("tt")
		h.Send(1)
		refuseCopies(h)
		h.Config.Credentials = rocketmq.Credentials{AccessKey: "member-user", SecretKey: "member-secret"}
		h.Pop(consumer.PopOptions{}, harness.FailFirst(1))
		harness.Sleep(5 * time.Minute)
		assert.Equal(t, []string{"0#1", "0#2"}, deliveries(h))
	})
}

func TestAPopsSubscribeForgetsTheErrorOfAnOldFilter(t *testing.T) {
	inBubbleOn(t, mockbroker.Options{DisableSQL: true}, 1, func(t *testing.T, h *harness.Harness) {
		h.Faults.AllowAny()
		h.Topic = "late"
		c := h.PopTo(consumer.PopOptions{}, consumer.Subscription{Filter: rocketmq.SQL("a = 1")})
		h.SetQueues("late", 1)
		harness.Sleep(2 * time.Minute)
		require.Error(t, c.Health())
		sub := consumer.Subscription{Topic: "late", Handler: harness.Accept}
		assert.NoError(t, c.Subscribe(h.Ctx, sub))
		harness.Sleep(2 * time.Minute)
		require.NoError(t, c.Health())
		assert.NoError(t, c.Subscribe(h.Ctx, sub))
	})
}

// The default engine would take a change in the millisecond of the pop for that pop, and lose the message.
func TestPopChangesNoReceiptOfTheSameMillisecond(t *testing.T) {
	inBubble(t, 1, func(t *testing.T, h *harness.Harness) {
		h.Send(1)
		h.Pop(consumer.PopOptions{Backoff: func(int) time.Duration { return time.Minute }}, harness.FailFirst(1))
		popped := h.AwaitCalls(1)[0].Began
		harness.Sleep(time.Second)
		retries := h.Mock.Scheduled(h.Topic)
		require.Len(t, retries, 1)
		assert.Greater(t, retries[0].DeliverAt.Sub(popped), time.Minute+time.Millisecond)
	})
}

// The default engine joins a queue's id and an offset with no separator, so it would take one change for the other.
func TestPopChangesLookalikesInDifferentMilliseconds(t *testing.T) {
	inBubble(t, 12, func(t *testing.T, h *harness.Harness) {
		h.Send(10, h.Queues[1])
		h.Start = rocketmq.Latest()
		h.Pop(consumer.PopOptions{}, harness.FailFirst(1))
		h.Send(1, h.Queues[1])
		h.Send(1, h.Queues[11])
		h.Send(1, h.Queues[2])
		harness.Sleep(time.Second)

		dueAt := map[time.Time]int{}
		for _, m := range h.Mock.Scheduled(h.Topic) {
			dueAt[m.DeliverAt]++
		}
		assert.ElementsMatch(t, []int{1, 2}, slices.Collect(maps.Values(dueAt)), "only one lookalike waits")
	})
}

func TestPopMakesNoLateChangeAfterWaitingForALookalike(t *testing.T) {
	inBubble(t, 12, func(t *testing.T, h *harness.Harness) {
		h.Faults.AllowAny()
		h.Send(10, h.Queues[1])
		h.Start = rocketmq.Latest()
		injectOnce(h, mockbroker.Ack, mockbroker.Hang)
		h.Pop(consumer.PopOptions{}, harness.FailFirst(1))
		h.Send(1, h.Queues[1])
		h.Send(1, h.Queues[11])
		harness.Sleep(5 * time.Minute)
		assert.ElementsMatch(t, []string{"10#1", "10#2", "11#1", "11#2"}, deliveries(h))
	})
}

// failsAfter20s fails a message once, with a delay. One of 40 s ends when the default invisible time does.
func failsAfter20s(delay time.Duration) harness.Handler {
	return func(_ context.Context, m *rocketmq.Received) error {
		if m.Attempt > 1 {
			return nil
		}
		time.Sleep(20 * time.Second)
		return &consumer.Failure{Err: harness.ErrRefused, Delay: delay}
	}
}

// The KV engine before 5.5.1 forgets a message after a change that leaves the end of its invisible time as it was.
func TestPopRepeatsAChangeThatEndsWhenThePopDoes(t *testing.T) {
	for name, c := range map[string]struct {
		delay         time.Duration
		effect        mockbroker.Effect
		failedRepeats int
		changes       int
	}{
		"a millisecond earlier":         {delay: 40*time.Second - time.Millisecond, changes: 1},
		"the same end":                  {delay: 40 * time.Second, changes: 2},
		"the repeat gets no answer":     {delay: 40 * time.Second, effect: mockbroker.Disconnect, failedRepeats: 1, changes: 3},
		"refused beyond every deadline": {delay: 40 * time.Second, effect: mockbroker.Busy, failedRepeats: 100, changes: 102},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, 1, func(t *testing.T, h *harness.Harness) {
				h.Faults.AllowAny()
				if c.failedRepeats > 0 {
					h.Mock.Broker(0).Inject(mockbroker.Fault{Op: mockbroker.Ack, Topic: h.Topic, Effect: c.effect, Skip: 1, Times: c.failedRepeats})
				}
				h.Send(1)
				// The mock does not forget the message, so its retry comes. That one is not acknowledged during the test.
				fail := failsAfter20s(c.delay)
				h.Pop(consumer.PopOptions{Concurrency: 1}, func(ctx context.Context, m *rocketmq.Received) error {
					if m.Attempt > 1 {
						time.Sleep(3 * time.Minute)
					}
					return fail(ctx, m)
				})
				changes := h.Mock.Broker(0).Inject(mockbroker.Fault{Op: mockbroker.Ack, Topic: h.Topic})
				harness.Sleep(3 * time.Minute)
				assert.Equal(t, c.changes, changes.Hits())
				harness.Sleep(10 * time.Minute)
			})
		})
	}
}

func TestCloseNamesAChangeThatItCouldNotRepeat(t *testing.T) {
	inBubble(t, 1, func(t *testing.T, h *harness.Harness) {
		h.Faults.AllowAny()
		h.Mock.Broker(0).Inject(mockbroker.Fault{Op: mockbroker.Ack, Effect: mockbroker.Busy, Skip: 1})
		h.Send(1)
		c := h.Pop(consumer.PopOptions{}, failsAfter20s(40*time.Second))
		harness.Sleep(21 * time.Second)
		assert.ErrorContains(t, c.Close(h.Ctx), "offset 0 of queue 0")
	})
}

func TestAPossibleLossIsLoggedEvenIfCloseHasNoTime(t *testing.T) {
	inBubble(t, 1, func(t *testing.T, h *harness.Harness) {
		var log harness.Lines
		h.Config.Logger = log.Logger(slog.LevelError)
		h.Faults.AllowAny()
		h.Mock.Broker(0).Inject(mockbroker.Fault{Op: mockbroker.Ack, Effect: mockbroker.Busy, Skip: 1})
		h.Send(1)
		c := h.Pop(consumer.PopOptions{}, failsAfter20s(40*time.Second))
		harness.Sleep(21 * time.Second)
		ctx, cancel := context.WithTimeout(h.Ctx, time.Second)
		defer cancel()
		require.Error(t, c.Close(ctx))
		h.Await("the line in the log", func() bool { return len(log.With("offset 0 of queue 0")) == 1 })
	})
}

func TestPopKeepsSendingBackAMessageThatMayBeForgotten(t *testing.T) {
	inBubble(t, 1, func(t *testing.T, h *harness.Harness) {
		h.Faults.AllowAny()
		h.Send(1)
		h.Mock.Broker(0).Inject(mockbroker.Fault{Op: mockbroker.Ack, Effect: mockbroker.Denied, Skip: 1, Times: 1})
		refusals := []*mockbroker.Injection{inject(h, mockbroker.SendBack, mockbroker.Busy), inject(h, mockbroker.Send, mockbroker.Busy)}
		c := h.Pop(consumer.PopOptions{}, failsAfter20s(40*time.Second))
		harness.Sleep(50 * time.Second)
		require.Equal(t, 1, held(c))
		for _, refusal := range refusals {
			refusal.Clear()
		}
		harness.Sleep(5 * time.Minute)
		assert.Zero(t, held(c))
	})
}
