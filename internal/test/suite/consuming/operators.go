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
	"github.com/rocketmq/rocketmq/internal/test/harness"
)

func resetWins(t *testing.T, h *harness.Harness) {
	h.UseNewTopic(1)
	h.Config.Logger = slog.New(slog.DiscardHandler)
	q := h.Queues[0]
	h.Send(10, q)
	var gate atomic.Pointer[harness.Gate]
	c := h.NewPush(consumer.PushOptions{Concurrency: 50})
	// A reset by the C++ client makes a 4.x broker send its offsets in another shape.
	for round, language := range []string{"JAVA", "CPP"} {
		running, rewound := harness.NewGate(t), harness.NewGate(t)
		gate.Store(&running)
		if round == 0 {
			h.Subscribe(c, consumer.Subscription{Handler: func(ctx context.Context, m *rocketmq.Received) error {
				if m.Offset >= 5 || gate.Load() != &running {
					return gate.Load().Handle(ctx, m)
				}
				return nil
			}})
			require.NoError(t, c.Start(h.Ctx))
		} else {
			h.Send(1, q)
		}
		blocked := max(5-4*round, 1)
		h.Await("calls to block", func() bool {
			s := harness.StatsOf(c, q)
			return s.InFlight == blocked && s.Committed == h.End(q)-int64(blocked)
		})
		before := len(h.Calls.All())
		gate.Store(&rewound)

		req := protocol.NewCommand(protocol.ReqResetOffset, &protocol.ResetOffsetRequest{Topic: h.Topic, Group: h.Group, Time: 1, Force: true}, nil)
		req.Language = language
		h.Ask(q, req)
		h.Send(1, q) // a 5.x broker tells of the reset when the pull that it holds ends
		end := h.End(q)
		h.Await("the queue to be read again", func() bool {
			again := h.Calls.All()[before:]
			return len(again) >= int(end) && slices.ContainsFunc(again, func(c harness.Call) bool { return c.Offset == 0 })
		})

		handled := c.Stats().Handled
		running.Open()
		h.Await("the old calls to end", func() bool {
			return c.Stats().Handled >= handled+int64(blocked) && harness.StatsOf(c, q).Committed == 0
		})
		assert.Zero(t, h.Committed(q))
		rewound.Open()
		h.AwaitCommitted(q, end)
	}
}

func brokerIsTold(t *testing.T, h *harness.Harness) {
	h = h.In("ns")
	h.UseNewTopic(1)
	ns, q := h.Client.Namespace(), h.Queues[0]
	h.Send(5, q)
	gate := harness.NewGate(t)
	c := h.Push(consumer.PushOptions{Orderly: true, Instance: "told"}, func(_ context.Context, m *rocketmq.Received) error {
		if m.Offset == 3 {
			gate.Wait()
		}
		return nil
	})
	h.Await("a call to block", func() bool { return c.Stats().Handled == 3 && len(h.Calls.All()) == 4 })

	resp := h.Ask(q, protocol.NewCommand(protocol.ReqConsumerStatus, &protocol.ConsumerStatusRequest{Topic: ns.Wrap(h.Topic), Group: ns.Wrap(h.Group)}, nil))
	status, err := protocol.Unmarshal[protocol.ConsumerStatus](resp.Body)
	require.NoError(t, err)
	assert.Equal(t, protocol.QueueMap[int64]{ns.WrapQueue(q): 3, ns.WrapQueue(h.Queues[1]): 0}, status.Clients[cluster.ID("told")])

	info := h.RunningInfo(cluster.ID("told"), true)
	assert.Equal(t, protocol.ConsumePush, info.Properties["PROP_CONSUME_TYPE"])
	assert.Equal(t, "true", info.Properties["PROP_CONSUMEORDERLY"])
	assert.Len(t, info.Subscriptions, 2)
	assert.Contains(t, info.Stacks, "goroutine ")
	assert.Positive(t, info.Topics[ns.Wrap(h.Topic)].HandledRate)
	state := info.Queues[ns.WrapQueue(q)]
	assert.Equal(t, []int64{3, 3, 4, 2}, []int64{state.Committed, state.MinOffset, state.MaxOffset, int64(state.Count)})
	assert.True(t, state.Locked)
}

func directConsumption(t *testing.T, h *harness.Harness) {
	h.UseNewTopic(1)
	q := h.Queues[0]
	sent := h.Store(&rocketmq.Message{Target: q, Body: []byte("good")}, &rocketmq.Message{Target: q, Body: []byte("bad")})
	h.Start = rocketmq.Latest()
	h.Push(consumer.PushOptions{Instance: "direct"}, func(_ context.Context, m *rocketmq.Received) error {
		if string(m.Body) == "bad" {
			return harness.ErrRefused
		}
		return nil
	})
	for i, want := range []string{"CR_SUCCESS", "CR_LATER"} {
		header := protocol.ConsumeDirectlyRequest{Group: h.Group, ClientID: cluster.ID("direct"), OffsetID: sent[i].OffsetID(), Topic: h.Topic}
		result, err := protocol.Unmarshal[protocol.DirectResult](h.Ask(q, protocol.NewCommand(protocol.ReqConsumeDirectly, &header, nil)).Body)
		require.NoError(t, err)
		assert.Equal(t, want, result.Result)
		assert.Equal(t, q, h.Calls.All()[i].Queue)
	}
	assert.Equal(t, []string{"good", "bad"}, harness.Bodies(h.Calls.All()))
}
