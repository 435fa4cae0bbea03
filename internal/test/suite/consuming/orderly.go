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
	"github.com/rocketmq/rocketmq/internal/test/testenv"
)

// TryLock reports whether another client would be granted q under a lock group, and leaves it as it was.
func (r *Rig) TryLock(group string, q rocketmq.Queue) bool {
	ns := r.Cluster.Namespace()
	body := protocol.Marshal(protocol.LockRequest{ClientID: "rival", Group: ns.Wrap(group), Queues: []protocol.MessageQueue{ns.WrapQueue(q)}})
	h := &protocol.BrokerRequest{Broker: q.Broker}
	granted, err := protocol.Unmarshal[protocol.LockResponse](r.Ask(q, protocol.NewCommand(protocol.ReqLock, h, body)).Body)
	require.NoError(r.T, err)
	r.Ask(q, protocol.NewCommand(protocol.ReqUnlock, h, body))
	return len(granted.Queues) > 0
}

func orderlyRetriesInPlace(t *testing.T, env testenv.Env) {
	r := NewRig(t, env, 1)
	q := r.Queues[0]
	r.Send(5, q)
	r.Push(consumer.PushOptions{Orderly: true}, func(_ context.Context, m *rocketmq.Received) error {
		if m.Offset != 1 || m.Attempt > 3 {
			return nil
		}
		r.AwaitCommitted(q, 1)
		m.Topic, m.Attempt = "forwarded", 99 // the message is the handler's to change
		return ErrRefused
	})
	r.AwaitCommitted(q, 5)
	calls := r.Calls.All()
	require.Equal(t, []string{"0", "1", "1", "1", "1", "2", "3", "4"}, Bodies(calls))
	assert.Equal(t, 4, calls[4].Attempt)
	assert.Equal(t, r.Topic, calls[4].Topic)
}

func orderlyDeadLetters(t *testing.T, env testenv.Env) {
	r := NewRig(t, env, 1)
	q := r.Queues[0]
	r.Send(3, q)
	r.Push(consumer.PushOptions{Orderly: true, MaxAttempts: 2}, func(_ context.Context, m *rocketmq.Received) error {
		if m.Offset == 1 {
			return ErrRefused
		}
		return nil
	})
	r.AwaitCommitted(q, 3)
	assert.Equal(t, []string{"0", "1", "1", "2"}, Bodies(r.Calls.All()))
	assert.Equal(t, "1", string(r.AwaitDeadLetters(1)[0].Body))
}

func orderlyLocksUntilClose(t *testing.T, env testenv.Env) { LockIsKept(t, env, 100*time.Millisecond) }

// LockIsKept has a rival ask for an orderly consumer's queues throughout a span of time, and again after Close.
func LockIsKept(t *testing.T, env testenv.Env, span time.Duration) {
	r := NewRig(t, env, 1)
	r.Ctx = context.WithoutCancel(r.Ctx) // the span may outlast it, and each request has its own limit
	c := r.Push(consumer.PushOptions{Orderly: true}, nil)
	tick := time.NewTicker(span / 10)
	defer tick.Stop()
	for range 10 {
		<-tick.C
		for _, q := range r.Queues {
			require.False(t, r.TryLock(r.Group, q))
		}
	}
	r.AwaitBodies(r.Send(2))
	r.Close(c)
	for _, q := range r.Queues {
		assert.True(t, r.TryLock(r.Group, q))
	}
}

func rollingRestart(t *testing.T, env testenv.Env, orderly bool) {
	r := NewRig(t, env, 4)
	var busy sync.Map
	start := func() *consumer.Push {
		// Only the last commit of each queue can then prevent a repeat.
		opts := consumer.PushOptions{Orderly: orderly, CommitInterval: time.Hour, HandoverWait: testenv.Patience}
		return r.Push(opts, func(ctx context.Context, m *rocketmq.Received) error {
			if orderly {
				_, overlap := busy.LoadOrStore(m.Queue, true)
				assert.False(t, overlap, "two calls at once on %v", m.Queue)
				defer busy.Delete(m.Queue)
			}
			return backoff.Sleep(ctx, 10*time.Millisecond)
		})
	}
	members := []*consumer.Push{start(), start(), start()}
	stop := r.Traffic(15 * time.Millisecond)
	for i := range 10 {
		r.Close(members[i%3])
		members[i%3] = start()
		if i%2 == 0 { // the others follow at once
			r.AwaitDivided(members[0], members[1], members[2])
		}
	}
	r.AwaitDivided(members[0], members[1], members[2])
	bodies := stop()
	r.AwaitBodies(bodies)
	for _, m := range members {
		r.Close(m)
	}
	if assertEachOnce(t, bodies, r.Calls.All()); orderly {
		assertInOrder(t, r.Calls.All())
	}
}

func assertInOrder(t *testing.T, calls []Call) {
	t.Helper()
	next := map[rocketmq.Queue]int64{}
	for _, c := range calls {
		require.Equal(t, next[c.Queue], c.Offset, "on %v", c.Queue)
		next[c.Queue]++
	}
}
