package consumer_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer"
	"github.com/rocketmq/rocketmq/internal/cluster"
	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/mockbroker"
	"github.com/rocketmq/rocketmq/rebalance"
)

func TestAStrategyGetsMembersAndQueuesInJavasOrder(t *testing.T) {
	t.Parallel()
	h := onOwnMock(t, mockbroker.Options{Brokers: 2}, 12)
	var (
		inputs  harness.Log[rebalance.Input]
		ids     []string
		queues  []rocketmq.Queue
		members []harness.Member
	)
	recording := rebalance.Strategy{Name: "AVG", Assign: func(in rebalance.Input) ([]rocketmq.Queue, error) {
		inputs.Add(in)
		return rebalance.Average().Assign(in)
	}}
	for _, instance := range []string{"c10", "c2", "😀", "\uFF21"} { // UTF-8 has the last two the other way round
		ids = append(ids, cluster.ID(instance))
		members = append(members, h.Push(consumer.PushOptions{Instance: instance, Strategy: recording}, nil))
	}
	for i := range 24 {
		queues = append(queues, rocketmq.Queue{Topic: h.Topic, Broker: h.Brokers[i/12].Name, ID: i % 12})
	}

	h.AwaitDivided(members...)
	sawEveryMember := func(in rebalance.Input) bool { return in.Topic == h.Topic && len(in.Members) == len(ids) }
	require.True(t, slices.ContainsFunc(inputs.All(), sawEveryMember), "the strategy was asked")
	for _, in := range inputs.All() {
		require.True(t, slices.IsSortedFunc(in.Members, func(x, y string) int { return slices.Index(ids, x) - slices.Index(ids, y) }), in.Members)
		if in.Topic == h.Topic {
			require.Equal(t, queues, in.Queues)
		}
	}
	for i, member := range members {
		h.Await("Java's share", func() bool { return slices.Equal(queues[6*i:6*i+6], harness.Owned(member, h.Topic)) })
	}
}
