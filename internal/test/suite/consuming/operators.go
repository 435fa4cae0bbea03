package consuming

import (
	"context"
	"log/slog"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer"
	"github.com/rocketmq/rocketmq/internal/cluster"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/internal/test/testenv"
)

func resetWins(t *testing.T, env testenv.Env) {
	r := NewRig(t, env, 1)
	r.Config.Logger = slog.New(slog.DiscardHandler)
	q := r.Queues[0]
	r.Send(10, q)
	var gate atomic.Pointer[Gate]
	c := r.NewPush(consumer.PushOptions{Concurrency: 50})
	// A reset by the C++ client makes a 4.x broker send its offsets in another shape.
	for round, language := range []string{"JAVA", "CPP"} {
		running, rewound := NewGate(t), NewGate(t)
		gate.Store(&running)
		if round == 0 {
			r.Subscribe(c, consumer.Subscription{Handler: func(ctx context.Context, m *rocketmq.Received) error {
				if m.Offset >= 5 || gate.Load() != &running {
					return gate.Load().Handle(ctx, m)
				}
				return nil
			}})
			require.NoError(t, c.Start(r.Ctx))
		} else {
			r.Send(1, q)
		}
		blocked := max(5-4*round, 1)
		testenv.Await(t, "calls to block", func() bool {
			s := StatsOf(c, q)
			return s.InFlight == blocked && s.Committed == r.End(q)-int64(blocked)
		})
		before := len(r.Calls.All())
		gate.Store(&rewound)

		req := protocol.NewCommand(protocol.ReqResetOffset, &protocol.ResetOffsetRequest{Topic: r.Topic, Group: r.Group, Time: 1, Force: true}, nil)
		req.Language = language
		r.Ask(q, req)
		r.Send(1, q) // a 5.x broker tells of the reset when the pull that it holds ends
		end := r.End(q)
		testenv.Await(t, "the queue to be read again", func() bool {
			again := r.Calls.All()[before:]
			return len(again) >= int(end) && slices.ContainsFunc(again, func(c Call) bool { return c.Offset == 0 })
		})

		handled := c.Stats().Handled
		running.Open()
		testenv.Await(t, "the old calls to end", func() bool { return c.Stats().Handled >= handled+int64(blocked) && StatsOf(c, q).Committed == 0 })
		assert.Zero(t, r.Committed(q))
		rewound.Open()
		r.AwaitCommitted(q, end)
	}
}

func brokerIsTold(t *testing.T, env testenv.Env) {
	r := NewRigIn(t, env, 1, rocketmq.Config{Namespace: "ns"})
	ns, q := r.Cluster.Namespace(), r.Queues[0]
	r.Send(5, q)
	gate := NewGate(t)
	c := r.Push(consumer.PushOptions{Orderly: true, Instance: "told"}, func(_ context.Context, m *rocketmq.Received) error {
		if m.Offset == 3 {
			gate.Wait()
		}
		return nil
	})
	testenv.Await(t, "a call to block", func() bool { return c.Stats().Handled == 3 && len(r.Calls.All()) == 4 })

	resp := r.Ask(q, protocol.NewCommand(protocol.ReqConsumerStatus, &protocol.ConsumerStatusRequest{Topic: ns.Wrap(r.Topic), Group: ns.Wrap(r.Group)}, nil))
	status, err := protocol.Unmarshal[protocol.ConsumerStatus](resp.Body)
	require.NoError(t, err)
	assert.Equal(t, protocol.QueueMap[int64]{ns.WrapQueue(q): 3, ns.WrapQueue(r.Queues[1]): 0}, status.Clients[cluster.ID("told")])

	info := r.RunningInfo(cluster.ID("told"), true)
	assert.Equal(t, protocol.ConsumePush, info.Properties["PROP_CONSUME_TYPE"])
	assert.Equal(t, "true", info.Properties["PROP_CONSUMEORDERLY"])
	assert.Len(t, info.Subscriptions, 2)
	assert.Contains(t, info.Stacks, "goroutine ")
	assert.Positive(t, info.Topics[ns.Wrap(r.Topic)].HandledRate)
	state := info.Queues[ns.WrapQueue(q)]
	assert.Equal(t, []int64{3, 3, 4, 2}, []int64{state.Committed, state.MinOffset, state.MaxOffset, int64(state.Count)})
	assert.True(t, state.Locked)
}

// RunningInfo asks a member for its state, by way of a broker.
func (r *Rig) RunningInfo(clientID string, stacks bool) protocol.RunningInfo {
	h := protocol.RunningInfoRequest{Group: r.Cluster.Namespace().Wrap(r.Group), ClientID: clientID, Stacks: stacks}
	info, err := protocol.Unmarshal[protocol.RunningInfo](r.Ask(r.Queues[0], protocol.NewCommand(protocol.ReqRunningInfo, &h, nil)).Body)
	require.NoError(r.T, err)
	return info
}

func directConsumption(t *testing.T, env testenv.Env) {
	r := NewRig(t, env, 1)
	q := r.Queues[0]
	sent := r.Store(&rocketmq.Message{Target: q, Body: []byte("good")}, &rocketmq.Message{Target: q, Body: []byte("bad")})
	r.Start = rocketmq.Latest()
	r.Push(consumer.PushOptions{Instance: "direct"}, func(_ context.Context, m *rocketmq.Received) error {
		if string(m.Body) == "bad" {
			return ErrRefused
		}
		return nil
	})
	for i, want := range []string{"CR_SUCCESS", "CR_LATER"} {
		h := protocol.ConsumeDirectlyRequest{Group: r.Group, ClientID: cluster.ID("direct"), OffsetID: sent[i].OffsetID(), Topic: r.Topic}
		result, err := protocol.Unmarshal[protocol.DirectResult](r.Ask(q, protocol.NewCommand(protocol.ReqConsumeDirectly, &h, nil)).Body)
		require.NoError(t, err)
		assert.Equal(t, want, result.Result)
		assert.Equal(t, q, r.Calls.All()[i].Queue)
	}
	assert.Equal(t, []string{"good", "bad"}, Bodies(r.Calls.All()))
}
