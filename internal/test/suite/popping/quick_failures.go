package popping

import (
	"context"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer"
	"github.com/rocketmq/rocketmq/internal/test/harness"
)

// QuickFailuresComeAgain fails that many messages, each as soon as it is popped. Their delays end at about the time at
// which the pop's invisible time ends. A broker can then take the new checkpoint for the old one, and lose the message.
//
// Only a warm broker answers quickly enough for that, so a real one needs some thousands of messages.
func QuickFailuresComeAgain(t *testing.T, h *harness.Harness, messages int) {
	h.UseNewTopic(1)
	failed := make(chan struct{}, messages)
	var (
		failures, retried atomic.Int64
		isRetried         = make([]atomic.Bool, messages)
	)
	h.Pop(consumer.PopOptions{InvisibleTime: shortTime}, func(_ context.Context, m *rocketmq.Received) error {
		if m.Attempt == 1 {
			failed <- struct{}{}
			earlierBy := time.Duration(failures.Add(1)%32) * time.Millisecond
			return &consumer.Failure{Err: harness.ErrRefused, Delay: shortTime - earlierBy}
		}
		number, err := strconv.Atoi(string(m.Body))
		if assert.NoError(t, err) && !isRetried[number].Swap(true) {
			retried.Add(1)
		}
		return nil
	})

	// One at a time, so that each message is the first of its pop.
	for i := range messages {
		h.Store(harness.Text(h.Topic, strconv.Itoa(i)))
		select {
		case <-failed:
		case <-h.Ctx.Done():
			require.FailNow(t, "a message was not delivered", "number %d", i)
		}
	}
	defer func() { t.Logf("%d of %d messages came again", retried.Load(), messages) }()
	h.Await("every message to come again", func() bool { return retried.Load() == int64(messages) })
}

// LookalikesComeAgain fails messages two at a time, such as offset 110 of queue 1 and offset 10 of queue 11. The default
// engine joins the two numbers with no separator, so it can take one checkpoint for the other.
func LookalikesComeAgain(t *testing.T, h *harness.Harness) {
	const pairs = 60
	h.UseNewTopic(12)
	queue1, queue11 := h.Queues[1], h.Queues[11]
	h.Send(110, queue1)
	h.Send(10, queue11)
	h.Start = rocketmq.Latest()

	arrived := make(chan struct{}, 2*pairs)
	mayFail := make(chan struct{}, 2*pairs)
	c := h.Pop(consumer.PopOptions{}, func(ctx context.Context, m *rocketmq.Received) error {
		if m.Attempt > 1 {
			return nil
		}
		arrived <- struct{}{}
		select {
		case <-mayFail:
		case <-ctx.Done():
		}
		return &consumer.Failure{Err: harness.ErrRefused, Delay: time.Second}
	})
	for range pairs {
		h.Send(1, queue1)
		h.Send(1, queue11)
		h.Await("both messages", func() bool { return len(arrived) == 2 })
		time.Sleep(25 * time.Millisecond) // so that neither change waits for its receipt to age, and both leave at once
		for range 2 {
			<-arrived
			mayFail <- struct{}{}
		}
	}
	defer func() { t.Logf("%d of %d messages came again", c.Stats().Handled, 2*pairs) }()
	awaitHandled(h, c, 2*pairs)
}
