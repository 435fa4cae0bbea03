package consumer_test

import (
	"context"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer"
)

func TestEachCallHasItsOwnContextWhichEndsWithTheCall(t *testing.T) {
	h := inParallel(t, 1)
	var ended atomic.Int32
	h.Push(consumer.PushOptions{Concurrency: 1}, func(ctx context.Context, _ *rocketmq.Received) error {
		assert.NoError(t, ctx.Err())
		_, hasDeadline := ctx.Deadline()
		assert.False(t, hasDeadline)
		go func() {
			<-ctx.Done()
			assert.Equal(t, context.Canceled, context.Cause(ctx))
			ended.Add(1)
		}()
		return nil
	})
	h.Send(1000)
	h.Await("the context of every call to end", func() bool { return ended.Load() == 1000 })
}
