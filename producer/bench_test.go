package producer_test

import (
	"context"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/test/suite/producing"
	"github.com/rocketmq/rocketmq/mockbroker"
	"github.com/rocketmq/rocketmq/producer"
)

// BenchmarkPipeline sends 1 KiB messages to a mock in the same process, whose work is counted too.
func BenchmarkPipeline(b *testing.B) {
	ctx := context.Background()
	msg := &rocketmq.Message{Topic: topic, Tag: "tag", Keys: []string{"key"}, Body: producing.Noise(1, 1024)}
	run := func(name string, callers, size int, send func(*producer.Producer) error) {
		b.Run(name, func(b *testing.B) {
			mock := mockbroker.Run(b, mockbroker.Options{})
			require.NoError(b, mock.CreateTopic(topic, 8))
			p, err := producer.New(mock.Config(), producer.Options{})
			require.NoError(b, err)
			b.ReportAllocs()
			b.ResetTimer()
			var all sync.WaitGroup
			for range callers {
				all.Go(func() {
					for range b.N/callers/size + 1 {
						if err := send(p); err != nil {
							b.Error(err)
							return
						}
					}
				})
			}
			all.Wait()
			require.NoError(b, p.Close(ctx))
			require.Zero(b, p.Stats().Failed)
		})
	}
	one := func(p *producer.Producer) error { _, err := p.Send(ctx, msg); return err }
	run("sync", 1, 1, one)
	run("sync-64", 64, 1, one)
	run("async", 1, 1, func(p *producer.Producer) error { return p.SendAsync(ctx, msg, nil) })
	batch := make([]*rocketmq.Message, 32)
	for i := range batch {
		batch[i] = msg
	}
	run("batch-32", 8, len(batch), func(p *producer.Producer) error { _, err := p.SendBatch(ctx, batch); return err })
}
