package producer_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/internal/test/suite/producing"
	"github.com/rocketmq/rocketmq/internal/test/testenv"
	"github.com/rocketmq/rocketmq/mockbroker"
	"github.com/rocketmq/rocketmq/producer"
)

func TestSendsThatWaitLeaveAsOneRequest(t *testing.T) {
	t.Parallel()
	h := onOwnMock(t, mockbroker.Options{})
	h.Faults.Allow("route", "heartbeat")
	p, hung := newProducer(h, producer.Options{}), injectSend(h, 0, mockbroker.Fault{Times: 1, Effect: mockbroker.Hang})
	sendAsync(h, h.Ctx, p, keyed("k", "first"))
	require.NoError(t, hung.Wait(h.Ctx, 1))

	ctx, cancel := context.WithCancel(h.Ctx)
	gaveUp := make(chan error)
	before := p.Stats().BufferedBytes
	go func() { _, err := p.Send(ctx, keyed("other", "cancelled")); gaveUp <- err }()
	testenv.Await(t, "the synchronous send to be accepted", func() bool { return p.Stats().BufferedBytes > before })
	buffer := keyed("k", "0")
	for i := range byte(10) {
		buffer.Body[0] = '0' + i // reused at once
		sendAsync(h, h.Ctx, p, buffer)
	}
	cancel()
	err := <-gaveUp
	require.ErrorIs(t, err, context.Canceled)
	require.NotErrorIs(t, err, rocketmq.ErrOutcomeUnknown)

	h.Mock.Broker(0).DropConnections()
	require.NoError(t, p.Flush(h.Ctx))
	assert.Equal(t, []string{"first", "0", "1", "2", "3", "4", "5", "6", "7", "8", "9"}, storedBodies(h))
	assert.Equal(t, producer.Stats{Sent: 11, Failed: 1, Retries: 1, Requests: 3}, p.Stats())
}

func TestAsyncSendsOutliveTheirCallersContext(t *testing.T) {
	inBubble(t, mockbroker.Options{}, func(t *testing.T, h *harness.Harness) {
		injectSend(h, 0, mockbroker.Fault{Delay: 200 * time.Millisecond})
		p := newProducer(h, producer.Options{})
		var all []<-chan completion
		for range 100 {
			ctx, cancel := context.WithCancel(h.Ctx)
			all = append(all, sendAsync(h, ctx, p, message("x")))
			cancel()
		}
		for _, done := range all {
			require.NoError(t, (<-done).err)
		}
	})
}

func TestADeadlineEndsASendInFlightOrInLineAndSparesItsNeighbours(t *testing.T) {
	inBubble(t, mockbroker.Options{}, func(t *testing.T, h *harness.Harness) {
		h.Faults.Allow("route", "heartbeat")
		p := newProducer(h, producer.Options{})
		_, err := p.Send(h.Ctx, keyed("k", "connect"))
		require.NoError(t, err)
		hung := injectSend(h, 0, mockbroker.Fault{Times: 1, Effect: mockbroker.Hang})

		// The deadline is part of what the producer copies, so the context can be one that never fires.
		short := withDeadline{h.Ctx, time.Now().Add(time.Second)}
		flying := sendAsync(h, short, p, keyed("a", "flying"))
		require.NoError(t, hung.Wait(h.Ctx, 1))
		waiting, patient := sendAsync(h, short, p, keyed("b", "waiting")), sendAsync(h, h.Ctx, p, keyed("c", "patient"))

		err = (<-flying).err
		assert.ErrorIs(t, err, context.DeadlineExceeded)
		assert.ErrorIs(t, err, rocketmq.ErrOutcomeUnknown)
		err = (<-waiting).err
		assert.ErrorIs(t, err, context.DeadlineExceeded)
		assert.NotErrorIs(t, err, rocketmq.ErrOutcomeUnknown)
		assert.Equal(t, short.at, time.Now())
		h.Mock.Broker(0).DropConnections()
		assert.NoError(t, (<-patient).err)
		assert.Equal(t, []string{"connect", "patient"}, storedBodies(h))
	})
}

type withDeadline struct {
	context.Context
	at time.Time
}

func (c withDeadline) Deadline() (time.Time, bool) { return c.at, true }

func TestSendTimeoutBoundsASendWithNoDeadline(t *testing.T) {
	t.Parallel()
	noDeadline := context.Background()
	for mode, send := range map[string]func(*harness.Harness, *producer.Producer) error{
		"sync": func(_ *harness.Harness, p *producer.Producer) error {
			_, err := p.Send(noDeadline, message("x"))
			return err
		},
		"batch": func(_ *harness.Harness, p *producer.Producer) error {
			_, err := p.SendBatch(noDeadline, producing.Numbered(topic, 3))
			return err
		},
		"request": func(_ *harness.Harness, p *producer.Producer) error {
			_, err := p.Request(noDeadline, message("x"))
			return err
		},
		"async": func(h *harness.Harness, p *producer.Producer) error {
			if err := p.SendAsync(noDeadline, message("x"), nil); err != nil {
				return err
			}
			require.NoError(h.T, p.Flush(h.Ctx))
			faults := h.Faults.Of("send") // a nil done leaves failures to OnError
			require.Len(h.T, faults, 1)
			return faults[0]
		},
	} {
		for _, c := range []struct{ option, want time.Duration }{{0, 30 * time.Second}, {time.Minute, time.Minute}} {
			t.Run(mode+" "+c.want.String(), func(t *testing.T) {
				inBubble(t, mockbroker.Options{}, func(t *testing.T, h *harness.Harness) {
					h.Faults.Allow("send")
					injectSend(h, 0, mockbroker.Fault{Effect: mockbroker.Hang})
					p := newProducer(h, producer.Options{SendTimeout: c.option, MaxAttempts: 100})
					began := time.Now()
					assert.ErrorIs(t, send(h, p), context.DeadlineExceeded)
					assert.Equal(t, c.want, time.Since(began))
				})
			})
		}
	}
}

func TestTheContextsDeadlineTakesThePlaceOfSendTimeout(t *testing.T) {
	t.Parallel()
	h := onOwnMock(t, mockbroker.Options{})
	_, err := newProducer(h, producer.Options{SendTimeout: time.Nanosecond}).Send(h.Ctx, message("x"))
	assert.NoError(t, err)
}

func TestEverySendCompletesOnceWhenTheBrokerStops(t *testing.T) {
	inBubble(t, mockbroker.Options{}, func(t *testing.T, h *harness.Harness) {
		h.Faults.Allow("route", "heartbeat")
		p := newProducer(h, producer.Options{})
		var completions [2000]int
		for i := range completions {
			if i == 1000 {
				h.Mock.Broker(0).Stop()
			}
			require.NoError(t, p.SendAsync(h.Ctx, message("x"), func(producer.Result, error) { completions[i]++ }))
		}
		require.NoError(t, p.Close(h.Ctx))
		for i, n := range completions {
			require.Equal(t, 1, n, "message %d", i)
		}
		stats := p.Stats()
		assert.EqualValues(t, 2000, stats.Sent+stats.Failed)
		assert.GreaterOrEqual(t, stats.Failed, int64(1000))
	})
}

func TestCloseFlushesAndThenRefuses(t *testing.T) {
	inBubble(t, mockbroker.Options{}, func(t *testing.T, h *harness.Harness) {
		injectSend(h, 0, mockbroker.Fault{Delay: 20 * time.Millisecond})
		p, completed := newProducer(h, producer.Options{}), 0
		for range 100 {
			require.NoError(t, p.SendAsync(h.Ctx, message("x"), func(_ producer.Result, err error) { assert.NoError(t, err); completed++ }))
		}
		require.NoError(t, p.Close(h.Ctx))
		assert.Equal(t, 100, completed)
		assert.Len(t, h.Mock.Messages(topic), 100)

		require.NoError(t, p.Close(h.Ctx))
		_, sendErr := p.Send(h.Ctx, message("x"))
		_, batchErr := p.SendBatch(h.Ctx, producing.Numbered(topic, 1))
		_, requestErr := p.Request(h.Ctx, message("x"))
		_, queuesErr := p.Queues(h.Ctx, topic)
		for _, err := range []error{sendErr, batchErr, requestErr, queuesErr, p.SendAsync(h.Ctx, message("x"), nil), p.Ping(h.Ctx)} {
			assert.ErrorIs(t, err, rocketmq.ErrClosed)
		}
	})
}

func TestCloseOutOfTimeFailsWhatIsLeft(t *testing.T) {
	t.Parallel()
	h := onOwnMock(t, mockbroker.Options{})
	p, hung := newProducer(h, producer.Options{}), injectSend(h, 0, mockbroker.Fault{Effect: mockbroker.Hang})
	direct := make(chan error)
	go func() { _, err := p.Send(h.Ctx, message("direct")); direct <- err }()
	flying := sendAsync(h, h.Ctx, p, keyed("a", "flying"))
	require.NoError(t, hung.Wait(h.Ctx, 2))
	waiting := sendAsync(h, h.Ctx, p, keyed("b", "waiting"))

	require.ErrorIs(t, p.Close(cancelled()), context.Canceled)
	for _, err := range []error{<-direct, (<-flying).err} {
		assert.ErrorIs(t, err, rocketmq.ErrClosed)
		assert.ErrorIs(t, err, rocketmq.ErrOutcomeUnknown)
	}
	err := (<-waiting).err
	assert.ErrorIs(t, err, rocketmq.ErrClosed)
	assert.NotErrorIs(t, err, rocketmq.ErrOutcomeUnknown)
	assert.Zero(t, p.Stats().BufferedBytes)
}

func TestFlushDoesNotWaitForLaterSends(t *testing.T) {
	t.Parallel()
	h := onOwnMock(t, mockbroker.Options{})
	p := newProducer(h, producer.Options{})
	var again func(producer.Result, error)
	again = func(producer.Result, error) { _ = p.SendAsync(h.Ctx, message("x"), again) } // until closed
	again(producer.Result{}, nil)
	for range 20 {
		before := p.Stats().Sent
		require.NoError(t, p.Flush(h.Ctx))
		require.GreaterOrEqual(t, p.Stats().Sent, max(before, 1))
	}
}

func TestACallbackMaySendWhileTheBufferIsFull(t *testing.T) {
	t.Parallel()
	h := onOwnMock(t, mockbroker.Options{})
	p := newProducer(h, producer.Options{MaxBufferedBytes: 1})
	var chains sync.WaitGroup
	for range 50 {
		chains.Add(1)
		require.NoError(t, p.SendAsync(h.Ctx, keyed("k", "x"), func(producer.Result, error) {
			_, err := p.Send(h.Ctx, keyed("k", "x"))
			assert.NoError(t, err)
			assert.NoError(t, p.SendAsync(h.Ctx, keyed("k", "x"), func(producer.Result, error) { chains.Done() }))
		}))
	}
	chains.Wait()
	assert.Len(t, h.Mock.Messages(topic), 150)
}

func TestABlockedCallbackPushesBackOnSenders(t *testing.T) {
	t.Parallel()
	h := onOwnMock(t, mockbroker.Options{})
	p, release := newProducer(h, producer.Options{MaxBufferedBytes: 1 << 20}), make(chan struct{})
	var accepted, completed atomic.Int64
	send := func(ctx context.Context) error {
		err := p.SendAsync(ctx, message("x"), func(producer.Result, error) { <-release; completed.Add(1) })
		if err == nil {
			accepted.Add(1)
		}
		return err
	}
	for send(cancelled()).Error() != "producer: waiting for earlier callbacks to return: context canceled" {
		require.NoError(t, send(h.Ctx))
		require.Less(t, accepted.Load(), int64(25_000), "far more than the buffer and the backlog hold")
	}
	close(release)
	require.NoError(t, p.Flush(h.Ctx))
	assert.Equal(t, accepted.Load(), completed.Load())
}

func TestMoreRequestsStartOnlyWhenMuchWaits(t *testing.T) {
	t.Parallel()
	h := onOwnMock(t, mockbroker.Options{})
	h.SetQueues(topic, 16)
	p, hung := newProducer(h, producer.Options{Compression: producer.NoCompression}), injectSend(h, 0, mockbroker.Fault{Effect: mockbroker.Hang})
	var all []<-chan completion
	// A message that must wait is known by its leaving together with the next, which is heavy enough to start a request.
	// Each step starts one request: two for any message, up to eight for 32 KiB, and more only for a full request.
	steps := slices.Concat(
		slices.Repeat([][]int{{1}}, 2),
		slices.Repeat([][]int{{1, 32 << 10}}, 6),
		[][]int{{32 << 10, 223 << 10, 2 << 10}},
	)
	for i, sizes := range steps {
		for _, size := range sizes {
			all = append(all, sendAsync(h, h.Ctx, p, message(strings.Repeat("x", size))))
		}
		require.NoError(t, hung.Wait(h.Ctx, i+1))
	}
	require.ErrorIs(t, p.Close(cancelled()), context.Canceled)
	assert.EqualValues(t, len(steps), p.Stats().Requests)
	for i, done := range all {
		assert.Equal(t, i < len(all)-1, errors.Is((<-done).err, rocketmq.ErrOutcomeUnknown), "whether message %d was written", i)
	}
}
