package producer_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/test/suite/producing"
	"github.com/rocketmq/rocketmq/internal/test/testenv"
	"github.com/rocketmq/rocketmq/mockbroker"
	"github.com/rocketmq/rocketmq/producer"
)

func TestSendsThatWaitLeaveAsOneRequest(t *testing.T) {
	t.Parallel()
	r := newRig(t, mockbroker.Options{})
	p, hung := r.producer(producer.Options{}), r.injectSend(0, mockbroker.Fault{Times: 1, Effect: mockbroker.Hang})
	r.async(r.ctx, p, keyed("k", "first"))
	require.NoError(t, hung.Wait(r.ctx, 1))

	ctx, cancel := context.WithCancel(r.ctx)
	gaveUp := make(chan error)
	before := p.Stats().BufferedBytes
	go func() { _, err := p.Send(ctx, keyed("other", "cancelled")); gaveUp <- err }()
	testenv.Await(t, "the synchronous send to be accepted", func() bool { return p.Stats().BufferedBytes > before })
	buffer := keyed("k", "0")
	for i := range byte(10) {
		buffer.Body[0] = '0' + i // reused at once
		r.async(r.ctx, p, buffer)
	}
	cancel()
	err := <-gaveUp
	require.ErrorIs(t, err, context.Canceled)
	require.NotErrorIs(t, err, rocketmq.ErrOutcomeUnknown)

	r.Broker(0).DropConnections()
	require.NoError(t, p.Flush(r.ctx))
	assert.Equal(t, []string{"first", "0", "1", "2", "3", "4", "5", "6", "7", "8", "9"}, r.bodies())
	assert.Equal(t, producer.Stats{Sent: 11, Failed: 1, Retries: 1, Requests: 3}, p.Stats())
}

func TestAsyncSendsOutliveTheirCallersContext(t *testing.T) {
	t.Parallel()
	r := newRig(t, mockbroker.Options{})
	r.injectSend(0, mockbroker.Fault{Delay: 200 * time.Millisecond})
	p := r.producer(producer.Options{})
	var all []<-chan completion
	for range 100 {
		ctx, cancel := context.WithCancel(r.ctx)
		all = append(all, r.async(ctx, p, message("x")))
		cancel()
	}
	for _, done := range all {
		require.NoError(t, (<-done).err)
	}
}

func TestADeadlineEndsASendInFlightOrInLineAndSparesItsNeighbours(t *testing.T) {
	t.Parallel()
	r := newRig(t, mockbroker.Options{})
	p := r.producer(producer.Options{})
	_, err := p.Send(r.ctx, keyed("k", "connect"))
	require.NoError(t, err)
	hung := r.injectSend(0, mockbroker.Fault{Times: 1, Effect: mockbroker.Hang})

	// The deadline is part of what the producer copies, so the context can be one that never fires.
	short := withDeadline{r.ctx, time.Now().Add(time.Second)}
	flying := r.async(short, p, keyed("a", "flying"))
	require.NoError(t, hung.Wait(r.ctx, 1))
	waiting, patient := r.async(short, p, keyed("b", "waiting")), r.async(r.ctx, p, keyed("c", "patient"))

	err = (<-flying).err
	assert.ErrorIs(t, err, context.DeadlineExceeded)
	assert.ErrorIs(t, err, rocketmq.ErrOutcomeUnknown)
	err = (<-waiting).err
	assert.ErrorIs(t, err, context.DeadlineExceeded)
	assert.NotErrorIs(t, err, rocketmq.ErrOutcomeUnknown)
	r.Broker(0).DropConnections()
	assert.NoError(t, (<-patient).err)
	assert.Equal(t, []string{"connect", "patient"}, r.bodies())
}

type withDeadline struct {
	context.Context
	at time.Time
}

func (c withDeadline) Deadline() (time.Time, bool) { return c.at, true }

func TestSendTimeoutBoundsASendWithNoDeadline(t *testing.T) {
	t.Parallel()
	r := newRig(t, mockbroker.Options{})
	r.injectSend(0, mockbroker.Fault{Effect: mockbroker.Hang})
	p := r.producer(producer.Options{SendTimeout: 100 * time.Millisecond})
	_, err := p.Send(context.Background(), message("x"))
	assert.ErrorIs(t, err, context.DeadlineExceeded)
	_, err = p.SendBatch(context.Background(), producing.Numbered(topic, 3))
	assert.ErrorIs(t, err, context.DeadlineExceeded)
	if err = p.SendAsync(context.Background(), message("x"), nil); err == nil {
		err = r.awaitFault() // a nil done leaves failures to OnError
	}
	assert.ErrorIs(t, err, context.DeadlineExceeded)
}

func TestEverySendCompletesOnceWhenTheBrokerStops(t *testing.T) {
	t.Parallel()
	r := newRig(t, mockbroker.Options{})
	p := r.producer(producer.Options{})
	var completions [2000]int
	for i := range completions {
		if i == 1000 {
			r.Broker(0).Stop()
		}
		require.NoError(t, p.SendAsync(r.ctx, message("x"), func(producer.Result, error) { completions[i]++ }))
	}
	require.NoError(t, p.Close(r.ctx))
	for i, n := range completions {
		require.Equal(t, 1, n, "message %d", i)
	}
	stats := p.Stats()
	assert.EqualValues(t, 2000, stats.Sent+stats.Failed)
	assert.GreaterOrEqual(t, stats.Failed, int64(1000))
}

func TestCloseFlushesAndThenRefuses(t *testing.T) {
	t.Parallel()
	r := newRig(t, mockbroker.Options{})
	r.injectSend(0, mockbroker.Fault{Delay: 20 * time.Millisecond})
	p, completed := r.producer(producer.Options{}), 0
	for range 100 {
		require.NoError(t, p.SendAsync(r.ctx, message("x"), func(_ producer.Result, err error) { assert.NoError(t, err); completed++ }))
	}
	require.NoError(t, p.Close(r.ctx))
	assert.Equal(t, 100, completed)
	assert.Len(t, r.Messages(topic), 100)

	require.NoError(t, p.Close(r.ctx))
	_, sendErr := p.Send(r.ctx, message("x"))
	_, batchErr := p.SendBatch(r.ctx, producing.Numbered(topic, 1))
	_, requestErr := p.Request(r.ctx, message("x"))
	_, queuesErr := p.Queues(r.ctx, topic)
	for _, err := range []error{sendErr, batchErr, requestErr, queuesErr, p.SendAsync(r.ctx, message("x"), nil), p.Ping(r.ctx)} {
		assert.ErrorIs(t, err, rocketmq.ErrClosed)
	}
}

func TestCloseOutOfTimeFailsWhatIsLeft(t *testing.T) {
	t.Parallel()
	r := newRig(t, mockbroker.Options{})
	p, hung := r.producer(producer.Options{}), r.injectSend(0, mockbroker.Fault{Effect: mockbroker.Hang})
	direct := make(chan error)
	go func() { _, err := p.Send(r.ctx, message("direct")); direct <- err }()
	flying := r.async(r.ctx, p, keyed("a", "flying"))
	require.NoError(t, hung.Wait(r.ctx, 2))
	waiting := r.async(r.ctx, p, keyed("b", "waiting"))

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
	r := newRig(t, mockbroker.Options{})
	p := r.producer(producer.Options{})
	var again func(producer.Result, error)
	again = func(producer.Result, error) { _ = p.SendAsync(r.ctx, message("x"), again) } // until closed
	again(producer.Result{}, nil)
	for range 20 {
		before := p.Stats().Sent
		require.NoError(t, p.Flush(r.ctx))
		require.GreaterOrEqual(t, p.Stats().Sent, max(before, 1))
	}
}

func TestACallbackMaySendWhileTheBufferIsFull(t *testing.T) {
	t.Parallel()
	r := newRig(t, mockbroker.Options{})
	p := r.producer(producer.Options{MaxBufferedBytes: 1})
	var chains sync.WaitGroup
	for range 50 {
		chains.Add(1)
		require.NoError(t, p.SendAsync(r.ctx, keyed("k", "x"), func(producer.Result, error) {
			_, err := p.Send(r.ctx, keyed("k", "x"))
			assert.NoError(t, err)
			assert.NoError(t, p.SendAsync(r.ctx, keyed("k", "x"), func(producer.Result, error) { chains.Done() }))
		}))
	}
	chains.Wait()
	assert.Len(t, r.Messages(topic), 150)
}

func TestABlockedCallbackPushesBackOnSenders(t *testing.T) {
	t.Parallel()
	r := newRig(t, mockbroker.Options{})
	p, release := r.producer(producer.Options{MaxBufferedBytes: 1 << 20}), make(chan struct{})
	var accepted, completed atomic.Int64
	send := func(ctx context.Context) error {
		err := p.SendAsync(ctx, message("x"), func(producer.Result, error) { <-release; completed.Add(1) })
		if err == nil {
			accepted.Add(1)
		}
		return err
	}
	for send(cancelled()).Error() != "producer: waiting for earlier callbacks to return: context canceled" {
		require.NoError(t, send(r.ctx))
		require.Less(t, accepted.Load(), int64(25_000), "far more than the buffer and the backlog hold")
	}
	close(release)
	require.NoError(t, p.Flush(r.ctx))
	assert.Equal(t, accepted.Load(), completed.Load())
}

func TestMoreRequestsStartOnlyWhenMuchWaits(t *testing.T) {
	t.Parallel()
	r := newRig(t, mockbroker.Options{})
	require.NoError(t, r.CreateTopic(topic, 8))
	p, hung := r.producer(producer.Options{Compression: producer.NoCompression}), r.injectSend(0, mockbroker.Fault{Effect: mockbroker.Hang})
	var all []<-chan completion
	// A message that must wait is known by its leaving together with the next, which is heavy enough to start a request.
	for i, sizes := range [][]int{{1}, {1}, {1, 32 << 10}, {1, 32 << 10}, {32 << 10, 223 << 10, 2 << 10}} {
		for _, size := range sizes {
			all = append(all, r.async(r.ctx, p, message(strings.Repeat("x", size))))
		}
		require.NoError(t, hung.Wait(r.ctx, i+1))
	}
	require.ErrorIs(t, p.Close(cancelled()), context.Canceled)
	assert.EqualValues(t, 5, p.Stats().Requests)
	for i, done := range all {
		assert.Equal(t, i < len(all)-1, errors.Is((<-done).err, rocketmq.ErrOutcomeUnknown), "whether message %d was written", i)
	}
}
