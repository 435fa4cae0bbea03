package rebalance

import (
	"cmp"
	"crypto/md5"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/protocol"
)

const maxPoints = 10_000

// ConsistentHash moves few queues when a member comes or goes, at the price of uneven shares. points is how many points
// each member has on the ring, and may be at most 10,000. Zero means 10, which is Java's default.
func ConsistentHash(points int) Strategy {
	points = cmp.Or(points, 10)
	return forMembers("CONSISTENT_HASH", func(in Input, _ int) ([]rocketmq.Queue, error) {
		if points < 0 || points > maxPoints {
			return nil, fmt.Errorf("%w: ConsistentHash(%d) is not between 0 and %d", rocketmq.ErrInvalid, points, maxPoints)
		}
		owners := ring(in.Members, points)
		places := slices.Sorted(maps.Keys(owners))
		return keep(in.Queues, func(q rocketmq.Queue) bool {
			topic := protocol.Namespace(in.Namespace).Wrap(q.Topic)
			i, _ := slices.BinarySearch(places, place("MessageQueue [topic=%s, brokerName=%s, queueId=%d]", topic, q.Broker, q.ID))
			return owners[places[i%len(places)]] == in.Self
		}), nil
	})
}

// ring maps places to members. A member that is listed twice numbers its points on from those that it still holds.
func ring(members []string, points int) map[uint32]string {
	owners, held := map[uint32]string{}, map[string]int{}
	for _, member := range members {
		first := held[member]
		for k := first; k < first+points; k++ {
			p := place("%s-%d", member, k)
			if loser, taken := owners[p]; taken {
				held[loser]--
			}
			owners[p] = member
			held[member]++
		}
	}
	return owners
}

func place(format string, args ...any) uint32 {
	sum := md5.Sum(fmt.Appendf(nil, format, args...))
	return binary.BigEndian.Uint32(sum[:])
}
