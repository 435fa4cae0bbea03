package consuming

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer"
	"github.com/rocketmq/rocketmq/internal/backoff"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/internal/test/testenv"
	"github.com/rocketmq/rocketmq/internal/test/testrun"
)

// canLock reports whether another client would be granted q under a lock group, and leaves it as it was.
func canLock(h *harness.Harness, group string, q rocketmq.Queue) bool {
	ns := h.Client.Namespace()
	body := protocol.Marshal(protocol.LockRequest{ClientID: "rival", Group: ns.Wrap(group), Queues: []protocol.MessageQueue{ns.WrapQueue(q)}})
	header := &protocol.BrokerRequest{Broker: q.Broker}
	granted, err := protocol.Unmarshal[protocol.LockResponse](h.Ask(q, protocol.NewCommand(protocol.ReqLock, header, body)).Body)
	require.NoError(h.T, err)
	h.Ask(q, protocol.NewCommand(protocol.ReqUnlock, header, body))
	return len(granted.Queues) > 0
}

func orderlyRetriesInPlace(t *testing.T, h *harness.Harness) {
	h.UseNewTopic(1)
	q := h.Queues[0]
	h.Send(5, q)
	h.Push(consumer.PushOptions{Orderly: true}, func(_ context.Context, m *rocketmq.Received) error {
		if m.Offset != 1 || m.Attempt > 3 {
			return nil
		}
		h.AwaitCommitted(q, 1)
		m.Topic, m.Attempt = "forwarded", 99 // the message is the handler's to change
		return harness.ErrRefused
	})
	h.AwaitCommitted(q, 5)
	calls := h.Calls.All()
	require.Equal(t, []string{"0", "1", "1", "1", "1", "2", "3", "4"}, harness.Bodies(calls))
	assert.Equal(t, 4, calls[4].Attempt)
	assert.Equal(t, h.Topic, calls[4].Topic)
}

func orderlyDeadLetters(t *testing.T, h *harness.Harness) {
	h.UseNewTopic(1)
	q := h.Queues[0]
	h.Send(3, q)
	h.Push(consumer.PushOptions{Orderly: true, MaxAttempts: 2}, func(_ context.Context, m *rocketmq.Received) error {
		if m.Offset == 1 {
			return harness.ErrRefused
		}
		return nil
	})
	h.AwaitCommitted(q, 3)
	assert.Equal(t, []string{"0", "1", "1", "2"}, harness.Bodies(h.Calls.All()))
	assert.Equal(t, "1", string(h.AwaitDeadLetters(1)[0].Body))
}

func orderlyLocksUntilClose(t *testing.T, h *harness.Harness) { LockIsKept(t, h, 100*time.Millisecond) }

// LockIsKept has a rival ask for an orderly consumer's queues throughout a span of time, and again after Close.
func LockIsKept(t *testing.T, h *harness.Harness, span time.Duration) {
	h.UseNewTopic(1)
	c := h.Push(consumer.PushOptions{Orderly: true}, nil)
	tick := time.NewTicker(span / 10)
	defer tick.Stop()
	for range 10 {
		<-tick.C
		for _, q := range h.Queues {
			require.False(t, canLock(h, h.Group, q))
		}
	}
	h.AwaitBodies(h.Send(2))
	h.Close(c)
	for _, q := range h.Queues {
		assert.True(t, canLock(h, h.Group, q))
	}
}

func rollingRestart(t *testing.T, h *harness.Harness, orderly bool) {
	h.UseNewTopic(4)
	var busy sync.Map
	start := func() *consumer.Push {
		// Only the last commit of each queue can then prevent a repeat.
		opts := consumer.PushOptions{Orderly: orderly, CommitInterval: time.Hour, HandoverWait: testenv.Patience}
		return h.Push(opts, func(ctx context.Context, m *rocketmq.Received) error {
			if orderly {
				_, overlap := busy.LoadOrStore(m.Queue, true)
				assert.False(t, overlap, "two calls at once on %v", m.Queue)
				defer busy.Delete(m.Queue)
			}
			return backoff.Sleep(ctx, 10*time.Millisecond)
		})
	}
	members := []*consumer.Push{start(), start(), start()}
	stop := h.Traffic(15 * time.Millisecond)
	for i := range testrun.Size(4, 10) {
		h.Close(members[i%3])
		members[i%3] = start()
		if i%2 == 0 { // the others follow at once
			h.AwaitDivided(members[0], members[1], members[2])
		}
	}
	h.AwaitDivided(members[0], members[1], members[2])
	bodies := stop()
	h.AwaitBodies(bodies)
	for _, m := range members {
		h.Close(m)
	}
	assertEachOnce(t, bodies, h.Calls.All())
	if orderly {
		assertInOrder(t, h.Calls.All())
	}
}

func assertInOrder(t *testing.T, calls []harness.Call) {
	t.Helper()
	next := map[rocketmq.Queue]int64{}
	for _, c := range calls {
		require.Equal(t, next[c.Queue], c.Offset, "on %v", c.Queue)
		next[c.Queue]++
	}
}
