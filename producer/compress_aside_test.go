package producer_test

import (
	"bytes"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/internal/test/suite/producing"
	"github.com/rocketmq/rocketmq/mockbroker"
	"github.com/rocketmq/rocketmq/producer"
)

// mixedBody returns a large body that compresses, a large one that does not, or a small one.
func mixedBody(n int) []byte {
	number := fmt.Appendf(nil, "%07d ", n)
	switch n % 3 {
	case 0:
		return bytes.Repeat(number, 9000)
	case 1:
		return append(number, producing.Noise(1, 20_000)...)
	default:
		return number
	}
}

func TestTheCallerMayReuseALargeBodyAtOnce(t *testing.T) {
	inBubble(t, mockbroker.Options{}, func(t *testing.T, h *harness.Harness) {
		p := newProducer(h, producer.Options{})
		var want []string
		var reused []byte
		for n := range 30 {
			want = append(want, string(mixedBody(n)))
			reused = append(reused[:0], mixedBody(n)...)
			require.NoError(t, p.SendAsync(h.Ctx, &rocketmq.Message{Topic: topic, Body: reused}, nil))
			clear(reused)
		}
		require.NoError(t, p.Flush(h.Ctx))
		assert.True(t, slices.Equal(want, slices.Sorted(slices.Values(storedBodies(h)))), "the stored bodies are those that were sent")
		assert.Zero(t, p.Stats().BufferedBytes)
	})
}

func TestASmallMessageDoesNotOvertakeALargeOneOfItsKey(t *testing.T) {
	inBubble(t, mockbroker.Options{}, func(t *testing.T, h *harness.Harness) {
		msgs := make([]*rocketmq.Message, 30)
		for n := range msgs {
			msgs[n] = &rocketmq.Message{Topic: topic, ShardingKey: "key", Body: mixedBody(n)}
		}
		for n, result := range harness.SendAll(t, newProducer(h, producer.Options{}), msgs) {
			assert.EqualValues(t, n, result.Offset)
		}
	})
}

func TestCloseFailsTheMessagesThatAreStillCompressed(t *testing.T) {
	inBubble(t, mockbroker.Options{}, func(t *testing.T, h *harness.Harness) {
		p := newProducer(h, producer.Options{})
		injectSend(h, 0, mockbroker.Fault{Effect: mockbroker.Hang})
		const count = 4
		var closed atomic.Int32
		for range count {
			err := p.SendAsync(h.Ctx, &rocketmq.Message{Topic: topic, Body: mixedBody(0)}, func(_ producer.Result, err error) {
				if assert.ErrorIs(t, err, rocketmq.ErrClosed) {
					closed.Add(1)
				}
			})
			require.NoError(t, err)
		}
		require.Error(t, p.Close(cancelled()))
		assert.EqualValues(t, count, closed.Load())
		assert.Zero(t, p.Stats().BufferedBytes)
	})
}

func TestCloseDoesNotWaitForALargeSendThatHasNoRoom(t *testing.T) {
	inBubble(t, mockbroker.Options{}, func(t *testing.T, h *harness.Harness) {
		p := newProducer(h, producer.Options{MaxBufferedBytes: 100_000})
		injectSend(h, 0, mockbroker.Fault{Effect: mockbroker.Hang})
		var senders sync.WaitGroup
		for _, send := range []sendMode{bySend, bySendAsync} {
			senders.Go(func() { _ = send(h.Ctx, p, &rocketmq.Message{Topic: topic, Body: producing.Noise(1, 60_000)}) })
			harness.Sleep(10 * time.Millisecond)
		}
		start := time.Now()
		require.Error(t, p.Close(cancelled()))
		assert.Zero(t, time.Since(start))
		senders.Wait()
	})
}
