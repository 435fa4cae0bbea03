package consuming

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer"
	"github.com/rocketmq/rocketmq/internal/cluster"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/internal/test/testenv"
	"github.com/rocketmq/rocketmq/rebalance"
	"github.com/rocketmq/rocketmq/remoting"
)

// A broker lists a member once for each connection, and may go on listing one that the member has given up.
func staleListingIsCovered(t *testing.T, h *harness.Harness) {
	for _, strategy := range []rebalance.Strategy{rebalance.Average(), rebalance.Circle(), rebalance.ConsistentHash(0)} {
		h := h.For(t)
		h.UseNewTopic(8)
		h.Faults.Allow("rebalance")
		listed := protocol.ConsumerData{Group: h.Group, Type: protocol.ConsumePush, Model: protocol.Clustering, From: protocol.FromFirstOffset}
		beat := protocol.Marshal(protocol.Heartbeat{ClientID: cluster.ID("b"), Consumers: []protocol.ConsumerData{listed}})
		for _, broker := range slices.Repeat(h.Brokers, 2) {
			stale, err := remoting.Dial(h.Ctx, broker.Addr, remoting.Options{})
			require.NoError(t, err)
			t.Cleanup(func() { stale.Close() })
			resp, err := stale.Call(h.Ctx, protocol.NewCommand(protocol.ReqHeartbeat, nil, beat))
			require.NoError(t, err)
			require.EqualValues(t, protocol.Success, resp.Code, resp.Remark)
		}

		members := map[string]*consumer.Push{}
		in := rebalance.Input{Group: h.Group, Topic: h.Topic, Queues: h.Queues}
		for _, name := range []string{"a", "b", "b", "b", "c"} {
			in.Members = append(in.Members, cluster.ID(name))
			if members[name] == nil {
				members[name] = h.Push(consumer.PushOptions{Instance: name, Strategy: strategy, HandoverWait: testenv.Patience}, nil)
			}
		}
		h.Await(strategy.Name+" to give every queue one owner, and the others what Java would", func() bool {
			owned := harness.Owned(members["b"], h.Topic)
			for _, name := range []string{"a", "c"} {
				in.Self = cluster.ID(name)
				share, err := strategy.Assign(in)
				require.NoError(t, err)
				if !slices.Equal(share, harness.Owned(members[name], h.Topic)) {
					return false
				}
				owned = append(owned, share...)
			}
			return harness.IsDivided(h.Queues, owned)
		})
		bodies := h.Send(len(h.Queues))
		h.AwaitBodies(bodies)
		assert.Len(t, h.Calls.All(), len(bodies))
	}
}

// A member with many topics puts off the heartbeat that names a new one. The brokers must serve its queues meanwhile.
func oneMoreTopicIsRead(t *testing.T, h *harness.Harness) {
	h.Faults.Allow("route")
	subs := []consumer.Subscription{{Topic: h.NewTopic(1)}}
	for range 20 {
		subs = append(subs, consumer.Subscription{Topic: testenv.Name("missing")})
	}
	c := h.PushTo(consumer.PushOptions{}, subs...)
	h.UseNewTopic(1)
	h.Store(&rocketmq.Message{Tag: "other", Body: []byte("unwanted")}, &rocketmq.Message{Tag: "wanted", Body: []byte("wanted")})

	h.Subscribe(c, consumer.Subscription{Filter: rocketmq.SQL("TAGS = 'wanted'")})
	h.AwaitCaughtUp()
	assert.Equal(t, []string{"wanted"}, harness.Bodies(h.Calls.All()))
	for _, q := range h.Queues {
		h.Await("the broker to hear of the topic", func() bool {
			resp := h.Ask(q, protocol.NewCommand(protocol.ReqConsumerConns, &protocol.GroupRequest{Group: h.Group}, nil))
			group, err := protocol.Unmarshal[protocol.Connections](resp.Body)
			require.NoError(t, err)
			_, heard := group.Subscriptions[h.Topic]
			return heard
		})
	}
}
