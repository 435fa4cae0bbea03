package operating

import (
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/cluster"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/internal/test/testenv"
	"github.com/rocketmq/rocketmq/remoting"
)

// JoinSilently adds a member to the harness's group that answers no request.
func JoinSilently(h *harness.Harness, topic string) {
	joinAsStranger(h, topic, rocketmq.Filter{}, false)
}

// JoinWithFilter adds a member of another library to the harness's group. Its filter need not be valid.
func JoinWithFilter(h *harness.Harness, topic string, filter rocketmq.Filter) {
	joinAsStranger(h, topic, filter, true)
}

// joinAsStranger adds a member of another library to the harness's group. If it answers, it says that it owns all the
// topic's queues. The result has the offsets of each reset that it is told of.
func joinAsStranger(h *harness.Harness, topic string, filter rocketmq.Filter, answers bool) *harness.Log[protocol.QueueMap[int64]] {
	resets := &harness.Log[protocol.QueueMap[int64]]{}
	sub, err := protocol.NewSubscription(topic, filter, 1)
	require.NoError(h.T, err)
	info := protocol.RunningInfo{Subscriptions: []protocol.Subscription{sub}, Queues: protocol.QueueMap[protocol.QueueState]{}}
	for _, q := range h.QueuesOf(topic) {
		info.Queues[protocol.MessageQueue(q)] = protocol.QueueState{}
	}
	data := protocol.ConsumerData{Group: h.Group, Type: protocol.ConsumePush, Model: protocol.Clustering, From: protocol.FromLastOffset, Subscriptions: info.Subscriptions}
	member, err := cluster.New(h.Config, cluster.Options{
		ID:     testenv.Name("stranger"),
		Groups: func() protocol.Heartbeat { return protocol.Heartbeat{Consumers: []protocol.ConsumerData{data}} },
		Serve: func(req *cluster.Request) bool {
			if table, err := protocol.DecodeResetOffsets(req.Body); req.Code == protocol.ReqResetClientOffset && err == nil {
				resets.Add(table)
			}
			if answers {
				req.Reply(&remoting.Command{Body: protocol.Marshal(info)})
			}
			return true
		},
	})
	require.NoError(h.T, err)
	h.CloseWithTest(member)
	for _, b := range h.Brokers {
		require.NoError(h.T, member.HeartbeatTo(h.Ctx, b.Addr))
	}
	return resets
}
