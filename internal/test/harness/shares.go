package harness

import (
	"slices"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer"
	"github.com/rocketmq/rocketmq/internal/protocol"
)

// A Member is a push consumer or a pull consumer.
type Member interface {
	Stats() consumer.Stats
}

// Owned returns the queues of a topic that a consumer reads.
func Owned(c Member, topic string) (queues []rocketmq.Queue) {
	for _, q := range c.Stats().Queues {
		if q.Queue.Topic == topic {
			queues = append(queues, q.Queue)
		}
	}
	return queues
}

// StatsOf returns one queue's Stats, or zero.
func StatsOf(c Member, q rocketmq.Queue) consumer.QueueStats {
	for _, s := range c.Stats().Queues {
		if s.Queue == q {
			return s
		}
	}
	return consumer.QueueStats{}
}

// IsDivided reports whether shares hold each queue once, and differ in size by at most one.
func IsDivided(queues []rocketmq.Queue, shares ...[]rocketmq.Queue) bool {
	for _, share := range shares {
		if n := len(share) * len(shares); n <= len(queues)-len(shares) || n >= len(queues)+len(shares) {
			return false
		}
	}
	return slices.Equal(queues, slices.SortedFunc(slices.Values(slices.Concat(shares...)), protocol.CompareQueues))
}
