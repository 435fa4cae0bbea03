package producer

import (
	"context"
	"hash/fnv"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/protocol"
)

// A Selector chooses the queue of a message, from queues. That list is never empty, and has the same order as in the
// Java client. If the Selector returns the zero Queue, the producer chooses a queue itself, and ignores the ShardingKey
// when it does.
//
// A Selector must not change msg or queues. It runs on the caller's goroutine. It must not call Flush or Close, which
// would wait for it.
type Selector func(ctx context.Context, msg *rocketmq.Message, queues []rocketmq.Queue) (rocketmq.Queue, error)

// HashJava pins a message that has a ShardingKey to the queue that Java's SelectMessageQueueByHash picks for that
// string. For a message with no ShardingKey, it returns the zero Queue.
func HashJava(_ context.Context, msg *rocketmq.Message, queues []rocketmq.Queue) (rocketmq.Queue, error) {
	if msg.ShardingKey == "" || len(queues) == 0 {
		return rocketmq.Queue{}, nil
	}
	i := int(protocol.JavaHash(msg.ShardingKey)) % len(queues)
	return queues[max(i, -i)], nil // Java's hash can be negative
}

// HashFNV pins a message that has a ShardingKey to the queue that the official Go client's hash selector picks on a
// 64-bit machine. For a message with no ShardingKey, it returns the zero Queue.
func HashFNV(_ context.Context, msg *rocketmq.Message, queues []rocketmq.Queue) (rocketmq.Queue, error) {
	if msg.ShardingKey == "" || len(queues) == 0 {
		return rocketmq.Queue{}, nil
	}
	h := fnv.New32a()
	h.Write([]byte(msg.ShardingKey))
	return queues[h.Sum32()%uint32(len(queues))], nil
}
