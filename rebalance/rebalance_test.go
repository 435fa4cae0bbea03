package rebalance_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/rebalance"
)

// queues reads "a:4 b:2" as that many queues of topic T on each broker.
func queues(t *testing.T, layout string) (list []rocketmq.Queue) {
	for part := range strings.FieldsSeq(layout) {
		var broker string
		var n int
		_, err := fmt.Sscan(strings.Replace(part, ":", " ", 1), &broker, &n)
		require.NoError(t, err)
		for id := range n {
			list = append(list, rocketmq.Queue{Topic: "T", Broker: broker, ID: id})
		}
	}
	return list
}

// short names each queue by its broker's last letter and its id.
func short(list []rocketmq.Queue) string {
	var names []string
	for _, q := range list {
		names = append(names, fmt.Sprintf("%s%d", q.Broker[len(q.Broker)-1:], q.ID))
	}
	return strings.Join(names, " ")
}

func prefix(name string) string { room, _, _ := strings.Cut(name, "-"); return room }

func nearby() rebalance.Strategy {
	return rebalance.Nearby(rebalance.Strategy{}, func(q rocketmq.Queue) string { return prefix(q.Broker) }, prefix)
}

func TestSharesAreJavas(t *testing.T) {
	for _, c := range []struct {
		strategy              rebalance.Strategy
		name, layout, members string
		shares                []string
	}{
		{rebalance.Average(), "AVG", "a:4 b:4", "c1 c2 c3", []string{"a0 a1 a2", "a3 b0 b1", "b2 b3"}},
		{rebalance.Average(), "AVG", "a:2", "c1 c2 c3", []string{"a0", "a1", ""}},
		{rebalance.Average(), "AVG", "a:5", "c10 c2", []string{"a0 a1 a2", "a3 a4"}},
		{rebalance.Average(), "AVG", "a:4 b:4", "c1 c1 c2", []string{"a0 a1 a2", "a0 a1 a2", "b2 b3"}},
		{rebalance.Circle(), "AVG_BY_CIRCLE", "a:4 b:4", "c1 c2 c3", []string{"a0 a3 b2", "a1 b0 b3", "a2 b1"}},
		{rebalance.Circle(), "AVG_BY_CIRCLE", "a:5", "c10 c2", []string{"a0 a2 a4", "a1 a3"}},
		{rebalance.MachineRoom("r1"), "MACHINE_ROOM", "r1@a:5 r2@b:2", "c1 c2", []string{"a0 a1 a4", "a2 a3"}},
		{rebalance.MachineRoom("r1", "r2"), "MACHINE_ROOM", "r1@a:2 r2@b:2 x:2", "c1 c2 c3", []string{"a0 b1", "a1", "b0"}},
		{nearby(), "MACHINE_ROOM_NEARBY-AVG", "r1-a:4 r2-b:2 r3-c:3", "r1-x r1-y r2-z", []string{"a0 a1 c0", "a2 a3 c1", "b0 b1 c2"}},
		{nearby(), "MACHINE_ROOM_NEARBY-AVG", "r1-a:2", "r1-x r2-z", []string{"a0 a1", ""}},
		{rebalance.ConsistentHash(0), "CONSISTENT_HASH", "a:4 b:4", "c1 c2 c3", []string{"a3 b2", "a0 b0 b3", "a1 a2 b1"}},
		{rebalance.ConsistentHash(0), "CONSISTENT_HASH", "a:4 b:4", "c1 c2", []string{"a1 a2 a3 b1 b2", "a0 b0 b3"}},
		{rebalance.ConsistentHash(3), "CONSISTENT_HASH", "a:4", "c1 c2", []string{"a0 a1 a2", "a3"}},
	} {
		t.Run(c.name+" "+c.layout+" "+c.members, func(t *testing.T) {
			require.Equal(t, c.name, c.strategy.Name)
			in := rebalance.Input{Group: "G", Topic: "T", Members: strings.Fields(c.members), Queues: queues(t, c.layout)}
			for i, want := range append(c.shares, "") {
				in.Self = append(slices.Clone(in.Members), "r1-stranger")[i]
				share, err := c.strategy.Assign(in)
				require.NoError(t, err)
				require.Equal(t, want, short(share), in.Self)
				clear(share)
				require.Equal(t, queues(t, c.layout), in.Queues, "a share must not alias the input")
			}
		})
	}
}

func TestTheListingsOfAMemberLeaveNoQueueUnowned(t *testing.T) {
	for layout, strategies := range map[string][]rebalance.Strategy{
		"r1-a:7 r2-b:2 r3-c:5": {rebalance.Average(), rebalance.Circle(), rebalance.ConsistentHash(0), nearby()},
		"r1@a:9":               {rebalance.MachineRoom("r1")},
	} {
		for _, strategy := range strategies {
			in := rebalance.Input{Topic: "T", Members: strings.Fields("r1-x r1-y r1-y r1-y r2-z"), Queues: queues(t, layout)}
			owners := map[rocketmq.Queue]string{}
			for i, self := range in.Members {
				in.Self, in.Listing = self, i-slices.Index(in.Members, self)
				share, err := strategy.Assign(in)
				require.NoError(t, err)
				for _, q := range share {
					require.Contains(t, []string{"", self}, owners[q], "%s: %v", strategy.Name, q)
					owners[q] = self
				}
			}
			require.Len(t, owners, len(in.Queues), strategy.Name)
		}
	}
}

func TestFixedTakesItsOwnQueuesAndSharesOtherTopics(t *testing.T) {
	all := queues(t, "a:4")
	fixed := rebalance.Fixed(all[3], all[1], rocketmq.Queue{Topic: "T", Broker: "gone"})
	in := rebalance.Input{Topic: "T", Self: "c1", Members: []string{"c1", "c2"}, Queues: all}
	share, err := fixed.Assign(in)
	require.NoError(t, err)
	require.Equal(t, "a1 a3", short(share))

	in.Topic = "%RETRY%G"
	in.Queues = []rocketmq.Queue{{Topic: in.Topic, Broker: "a"}, {Topic: in.Topic, Broker: "b"}}
	share, err = fixed.Assign(in)
	require.NoError(t, err)
	require.Equal(t, "a0", short(share))
}

func TestBadArgumentsAreNamed(t *testing.T) {
	for cause, strategy := range map[string]rebalance.Strategy{
		"ConsistentHash(-1)":      rebalance.ConsistentHash(-1),
		"ConsistentHash(1000000)": rebalance.ConsistentHash(1_000_000),
		"MachineRoom has no room": rebalance.MachineRoom(),
		"both of its functions":   rebalance.Nearby(rebalance.Circle(), nil, prefix),
		"no room for T/a/0":       rebalance.Nearby(rebalance.Circle(), func(rocketmq.Queue) string { return "" }, prefix),
	} {
		_, err := strategy.Assign(rebalance.Input{Topic: "T", Self: "c", Members: []string{"c"}, Queues: queues(t, "a:1")})
		require.ErrorIs(t, err, rocketmq.ErrInvalid)
		require.ErrorContains(t, err, cause)
	}
}
