package interop

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/internal/test/testenv"
	"github.com/rocketmq/rocketmq/rebalance"
)

// An allocation is one unsorted input to a strategy. Its queues are under their wire names.
type allocation struct {
	Self           string
	Members, Rooms []string
	Queues         []rocketmq.Queue
	Points         int
	namespace      protocol.Namespace
}

func randomAllocation(r *rand.Rand) allocation {
	pick := func(from ...string) string { return from[r.IntN(len(from))] }
	room := func() string { return pick("r1", "r2", "r3", "r4") }
	a := allocation{Rooms: []string{room(), room()}, Points: 1 + r.IntN(20), namespace: protocol.Namespace(pick("", "shop"))}
	for range 1 + r.IntN(12) { // some twice; U+FF5E and U+1F600 sort differently in UTF-8 and UTF-16
		a.Members = append(a.Members, fmt.Sprint(room(), pick("@", "@订", "@\uFF5E", "@\U0001F600"), r.IntN(12)))
	}
	a.Self = pick(append(a.Members, "r1@stranger")...)
	for broker := range 1 + r.IntN(4) {
		name := fmt.Sprintf(pick("%s@b%d", "%s@b%d", "%s-b%d", "%s@b%d@", "%s@b@%d", "%s@@%d"), room(), broker)
		for id := range 1 + r.IntN(13) {
			a.Queues = append(a.Queues, rocketmq.Queue{Topic: a.namespace.Wrap("T"), Broker: name, ID: id})
		}
	}
	r.Shuffle(len(a.Queues), func(i, j int) { a.Queues[i], a.Queues[j] = a.Queues[j], a.Queues[i] })
	return a
}

func (a allocation) plain(queues []rocketmq.Queue) (plain []rocketmq.Queue) {
	for _, q := range queues {
		plain = append(plain, a.namespace.StripQueue(protocol.MessageQueue(q)))
	}
	return plain
}

func TestStrategiesGiveWhatJavasClassesGive(t *testing.T) {
	t.Parallel()
	nearby := func(inner rebalance.Strategy) rebalance.Strategy {
		return rebalance.Nearby(inner, func(q rocketmq.Queue) string { return q.Broker[:2] }, func(id string) string { return id[:2] })
	}
	ForEachLine(t, func(t *testing.T, line Line) {
		r, cases := rand.New(rand.NewPCG(1, uint64(line))), make([]allocation, 1000)
		for i := range cases {
			cases[i] = randomAllocation(r)
		}
		for _, strategy := range []func(allocation) rebalance.Strategy{
			func(allocation) rebalance.Strategy { return rebalance.Average() },
			func(allocation) rebalance.Strategy { return rebalance.Circle() },
			func(a allocation) rebalance.Strategy { return rebalance.ConsistentHash(a.Points) },
			func(a allocation) rebalance.Strategy { return rebalance.MachineRoom(a.Rooms...) },
			func(allocation) rebalance.Strategy { return nearby(rebalance.Average()) },
			func(a allocation) rebalance.Strategy { return nearby(rebalance.ConsistentHash(a.Points)) },
		} {
			name := strategy(cases[0]).Name
			shares, err := Call[[][]rocketmq.Queue](testenv.Context(t), SharedJava(t, line), "Allocate", struct {
				Strategy string
				Cases    []allocation
			}{name, cases})
			require.NoError(t, err)
			require.Len(t, shares, len(cases))
			for i, a := range cases {
				got, err := strategy(a).Assign(rebalance.Input{
					Namespace: string(a.namespace), Group: "G", Topic: "T", Self: a.Self,
					Members: slices.SortedFunc(slices.Values(a.Members), protocol.CompareJava),
					Queues:  slices.SortedFunc(slices.Values(a.plain(a.Queues)), protocol.CompareQueues),
				})
				require.NoError(t, err)
				require.Equal(t, a.plain(shares[i]), a.plain(got), "%s of %+v", name, a)
			}
		}
	})
}
