package mockbroker_test

import (
	"bytes"
	"context"
	"runtime/debug"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/admin"
	"github.com/rocketmq/rocketmq/consumer"
	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/internal/test/testenv"
	"github.com/rocketmq/rocketmq/internal/test/testrun"
	"github.com/rocketmq/rocketmq/mockbroker"
	"github.com/rocketmq/rocketmq/producer"
)

// These tests run the clients with their default options, on the clock of a testing/synctest bubble.

// inBubble makes the test parallel, and runs body with a topic of one queue.
func inBubble(t *testing.T, opts mockbroker.Options, body harness.Body) {
	t.Parallel()
	harness.InBubble(t, opts, func(t *testing.T, h *harness.Harness) {
		h.UseNewTopic(1)
		body(t, h)
	})
}

// pausesBetween returns the time from each call to the next.
func pausesBetween(calls []harness.Call) (pauses []time.Duration) {
	for i := 1; i < len(calls); i++ {
		pauses = append(pauses, calls[i].Began.Sub(calls[i-1].Began))
	}
	return pauses
}

// useEveryClient sends a body with each codec, consumes it, and reads it with the admin client.
func useEveryClient(t *testing.T, h *harness.Harness) {
	h.Config.TraceTopic = rocketmq.DefaultTraceTopic
	a := h.Admin()
	require.NoError(t, a.CreateTopic(h.Ctx, h.Topic, admin.TopicOptions{}))
	h.Queues = h.QueuesOf(h.Topic)
	c := h.Push(consumer.PushOptions{}, nil)
	body := bytes.Repeat([]byte("compress me "), 1000)
	codecs := []producer.Compression{producer.Zlib, producer.Zstd, producer.LZ4, producer.Snappy}
	for _, codec := range codecs {
		p := h.Producer(producer.Options{Compression: codec})
		harness.SendOne(t, p, &rocketmq.Message{Topic: h.Topic, Target: h.Queues[0], Body: body})
	}
	for _, call := range h.AwaitCalls(len(codecs)) {
		assert.Equal(t, body, call.Body)
	}
	h.Close(c)
	read, _, err := a.Read(h.Ctx, h.Queues[0], rocketmq.Earliest(), 10)
	require.NoError(t, err)
	assert.Len(t, read, len(codecs))
	assert.Len(t, h.Mock.Messages(h.Topic), len(codecs))
}

// A channel from one bubble that is used in another, or outside, ends the process.
// This test turns off the garbage collector, so it runs alone.
func TestBubblesAndSocketsFollowEachOtherInOneProcess(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(-1)) // a collection would empty a pool that hands such a channel on
	for _, v := range []mockbroker.Version{mockbroker.V4, mockbroker.V5} {
		harness.InBubble(t, mockbroker.Options{Version: v}, useEveryClient)
	}
	useEveryClient(t, harness.OnMock(t, mockbroker.Options{}))
	useEveryClient(t, harness.OnMock(t, mockbroker.Options{InMemory: true}))
}

func TestInABubbleRetriesBackOffAndEndInTheDeadLetterQueue(t *testing.T) {
	inBubble(t, mockbroker.Options{}, func(t *testing.T, h *harness.Harness) {
		// At full size the options are the defaults, which give 17 attempts in 4 h 46 min.
		h.Push(consumer.PushOptions{MaxAttempts: testrun.Size(10, 0)}, harness.FailFirst(100))
		h.Send(1)
		pauses := []time.Duration{10 * time.Second, 30 * time.Second}
		for _, minutes := range []time.Duration{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 20, 30, 60, 120} {
			pauses = append(pauses, minutes*time.Minute)
		}
		pauses = pauses[:testrun.Size(9, 16)]
		var wholeChain time.Duration
		for _, pause := range pauses {
			wholeChain += pause
		}

		harness.Sleep(wholeChain - time.Second)
		require.Len(t, h.Calls.All(), len(pauses))
		require.Empty(t, h.Mock.DeadLetters(h.Group))
		harness.Sleep(time.Second)
		assert.Len(t, h.Mock.DeadLetters(h.Group), 1)
		assert.Equal(t, pauses, pausesBetween(h.Calls.All()))
	})
}

func TestInABubbleAnOrderlyHandlerKeepsItsLockUntilItTimesOut(t *testing.T) {
	inBubble(t, mockbroker.Options{}, func(t *testing.T, h *harness.Harness) {
		h.Faults.AllowAny() // the timeout is reported
		h.Push(consumer.PushOptions{Orderly: true}, func(ctx context.Context, m *rocketmq.Received) error {
			if m.Attempt == 1 {
				<-ctx.Done()
			}
			return ctx.Err()
		})
		h.Send(1)

		harness.Sleep(15*time.Minute - time.Second)
		require.Len(t, h.Calls.All(), 1)
		require.Empty(t, h.Faults.All())
		require.Contains(t, h.Mock.Locks(h.Group), h.Queues[0], "a lock lasts a minute unless it is renewed")

		require.NoError(t, h.Mock.WaitConsumed(h.Ctx, h.Group, h.Topic))
		assert.Equal(t, []time.Duration{15*time.Minute + time.Second}, pausesBetween(h.Calls.All()), "HandlerTimeout and RetryPause")
	})
}

func TestInABubbleAnOffsetIsCommittedAfterTheInterval(t *testing.T) {
	inBubble(t, mockbroker.Options{}, func(t *testing.T, h *harness.Harness) {
		h.Push(consumer.PushOptions{}, nil)
		h.Send(3)
		harness.Sleep(time.Second - time.Millisecond)
		assert.Len(t, h.Calls.All(), 3)
		assert.Zero(t, h.Mock.Committed(h.Group, h.Topic)[h.Queues[0]])
		harness.Sleep(time.Millisecond)
		assert.EqualValues(t, 3, h.Mock.Committed(h.Group, h.Topic)[h.Queues[0]])
	})
}

func TestInABubbleASendToASilentBrokerTimesOut(t *testing.T) {
	inBubble(t, mockbroker.Options{}, func(t *testing.T, h *harness.Harness) {
		h.Mock.Broker(0).Inject(mockbroker.Fault{Op: mockbroker.Send, Effect: mockbroker.Hang})
		p := h.Producer(producer.Options{MaxAttempts: 1})
		began := time.Now()
		_, err := p.Send(h.Ctx, harness.Text(h.Topic, "unanswered"))
		require.ErrorIs(t, err, rocketmq.ErrOutcomeUnknown)
		assert.Equal(t, 6*time.Second, time.Since(began), "RequestTimeout")
	})
}

func TestInABubbleAnUndecidedTransactionIsChecked(t *testing.T) {
	inBubble(t, mockbroker.Options{}, func(t *testing.T, h *harness.Harness) {
		check := func(context.Context, *rocketmq.Received) (producer.TxState, error) { return producer.TxCommit, nil }
		p := h.Producer(producer.Options{Group: h.Group, Topics: []string{h.Topic}, CheckTransaction: check})
		undecided := func(context.Context, producer.Result) (producer.TxState, error) { return producer.TxUnknown, nil }
		_, err := p.SendTransaction(h.Ctx, harness.Text(h.Topic, "half"), undecided)
		require.ErrorAs(t, err, new(*producer.TxError))

		harness.Sleep(29 * time.Second)
		require.Len(t, h.Mock.Undecided(h.Topic), 1)
		harness.Sleep(time.Second)
		assert.Equal(t, []string{"half"}, bodies(h.Mock.Messages(h.Topic)))
	})
}

// While a goroutine waits for a mutex, a bubble's time stands still. So no call may wait for a mutex whose holder
// waits for a silent server. If one does, this test hangs.
func TestInABubbleCallsThatWaitForEachOtherLetTimePass(t *testing.T) {
	inBubble(t, mockbroker.Options{}, func(t *testing.T, h *harness.Harness) {
		h.Faults.AllowAny()
		twiceAtOnce := func(f func()) {
			var both sync.WaitGroup
			both.Go(f)
			both.Go(f)
			both.Wait()
		}
		checks := harness.NewGate(t)
		p := h.Producer(producer.Options{Group: h.Group, Topics: []string{h.Topic}, CheckTransaction: func(context.Context, *rocketmq.Received) (producer.TxState, error) {
			checks.Wait()
			return producer.TxRollback, nil
		}})
		undecided := func(context.Context, producer.Result) (producer.TxState, error) { return producer.TxUnknown, nil }
		_, err := p.SendTransaction(h.Ctx, harness.Text(h.Topic, "half"), undecided)
		require.Error(t, err)
		twiceAtOnce(func() { h.Mock.Advance(time.Minute) })
		checks.Open()

		requester := h.Producer(producer.Options{Topics: []string{h.Topic}})
		c := h.Push(consumer.PushOptions{}, nil)
		harness.Sleep(5 * time.Second) // until it has nothing to commit
		h.Mock.NameServer(0).Inject(mockbroker.Fault{Effect: mockbroker.Hang})
		h.Mock.Broker(0).Inject(mockbroker.Fault{Effect: mockbroker.Hang})
		twiceAtOnce(func() { h.Close(p) })
		twiceAtOnce(func() {
			_, err := requester.Request(testenv.Context(t), harness.Text(h.Topic, "anybody there?"))
			assert.Error(t, err)
		})
		twiceAtOnce(func() { h.Close(c) })
	})
}

func TestScheduledSaysWhenEachMessageIsDue(t *testing.T) {
	inBubble(t, mockbroker.Options{}, func(t *testing.T, h *harness.Harness) {
		h.Mock.Advance(24 * time.Hour)
		now := h.Mock.Now()
		h.Push(consumer.PushOptions{}, harness.FailFirst(1))
		harness.SendOne(t, h.Feeder, harness.Text(h.Topic, "retry"))
		harness.SendOne(t, h.Feeder, &rocketmq.Message{Topic: h.Topic, Body: []byte("level"), DelayLevel: 5})
		harness.SendOne(t, h.Feeder, &rocketmq.Message{Topic: h.Topic, Body: []byte("timer"), DeliverAt: time.Now().Add(time.Hour)})
		harness.Sleep(time.Second)

		dueIn := map[string]time.Duration{}
		for _, m := range h.Mock.Scheduled(h.Topic) {
			dueIn[string(m.Body)] = m.DeliverAt.Sub(now)
		}
		assert.Equal(t, map[string]time.Duration{"retry": 10 * time.Second, "level": time.Minute, "timer": time.Hour}, dueIn)
		assert.Zero(t, h.Mock.Messages(h.Topic)[0].DeliverAt)
	})
}
