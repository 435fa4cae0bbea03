package producer_test

import (
	"context"
	"encoding/hex"
	"runtime"
	"slices"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/internal/test/suite/producing"
	"github.com/rocketmq/rocketmq/internal/test/testenv"
	"github.com/rocketmq/rocketmq/internal/test/testrun"
	"github.com/rocketmq/rocketmq/mockbroker"
	"github.com/rocketmq/rocketmq/producer"
)

// A sendMode sends one message in some mode.
type sendMode func(context.Context, *producer.Producer, *rocketmq.Message) error

func bySend(ctx context.Context, p *producer.Producer, msg *rocketmq.Message) error {
	_, err := p.Send(ctx, msg)
	return err
}

func bySendAsync(ctx context.Context, p *producer.Producer, msg *rocketmq.Message) error {
	return p.SendAsync(ctx, msg, func(producer.Result, error) {})
}

func bySendBatch(ctx context.Context, p *producer.Producer, msg *rocketmq.Message) error {
	_, err := p.SendBatch(ctx, []*rocketmq.Message{msg})
	return err
}

// This test measures the heap, so it is not parallel.
func TestManyLargeSendsAtOnceStayNearTheBudget(t *testing.T) {
	const senders = 150
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(2)) // each core may have a coder
	limit := testrun.SizeWithoutRace(512<<10, 32<<20)
	// Hexadecimal digits shrink to a half with zlib and zstd. The zeros give the other codecs something to remove.
	body := hex.AppendEncode(nil, producing.Noise(1, limit/32*3/8))
	body = slices.Concat(body, make([]byte, len(body)/3))
	for name, c := range map[string]struct {
		codec producer.Compression
		send  sendMode
	}{
		"zlib":         {producer.Zlib, bySend},
		"zstd":         {producer.Zstd, bySend},
		"lz4":          {producer.LZ4, bySend},
		"snappy":       {producer.Snappy, bySend},
		"lz4, batch":   {producer.LZ4, bySendBatch},
		"zlib, async":  {producer.Zlib, bySendAsync},
		"lz4, async":   {producer.LZ4, bySendAsync},
		"plain, async": {producer.NoCompression, bySendAsync},
	} {
		t.Run(name, func(t *testing.T) {
			harness.InBubble(t, mockbroker.Options{}, func(t *testing.T, h *harness.Harness) {
				h.SetQueues(topic, 2)
				p := newProducer(h, producer.Options{Compression: c.codec, MaxBufferedBytes: limit})
				harness.SendOne(t, p, &rocketmq.Message{Topic: topic, Body: body}) // makes the first coder
				injectSend(h, 0, mockbroker.Fault{Effect: mockbroker.Hang})

				var all sync.WaitGroup
				start := testenv.LiveHeap()
				for range senders {
					all.Go(func() { _ = c.send(h.Ctx, p, &rocketmq.Message{Topic: topic, Body: body}) })
				}
				synctest.Wait()
				grown := testenv.LiveHeap() - start
				t.Logf("the heap grew by %.1f MiB", float64(grown)/(1<<20))
				assert.Greater(t, p.Stats().BufferedBytes, int64(limit*9/10), "the buffer is full")
				assert.Less(t, grown, limit*3/2+secondCoderBytes[c.codec]+senders*4096)
				require.ErrorIs(t, p.Close(cancelled()), context.Canceled)
				all.Wait()
				assert.Zero(t, p.Stats().BufferedBytes)
			})
		})
	}
}

var secondCoderBytes = map[producer.Compression]int{producer.Zlib: 1 << 20, producer.Zstd: 4 << 20}
