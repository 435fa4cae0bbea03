package producer

import (
	"context"
	"hash/fnv"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/protocol"
)

// A Selector pins a message to one of queues, which are in Java's order and never empty. The zero Queue leaves the
// message free to go to any healthy broker. A Selector must change neither msg nor queues.
type Selector func(ctx context.Context, msg *rocketmq.Message, queues []rocketmq.Queue) (rocketmq.Queue, error)

// HashJava pins a message that has a ShardingKey to the queue that Java's SelectMessageQueueByHash picks for that
// string.
func HashJava(_ context.Context, msg *rocketmq.Message, queues []rocketmq.Queue) (rocketmq.Queue, error) {
	if msg.ShardingKey == "" || len(queues) == 0 {
		return rocketmq.Queue{}, nil
	}
	i := int(protocol.JavaHash(msg.ShardingKey)) % len(queues)
	return queues[max(i, -i)], nil
}

// HashFNV pins a message that has a ShardingKey to the queue that the official Go client's hash selector picks on a
// 64-bit machine.
func HashFNV(_ context.Context, msg *rocketmq.Message, queues []rocketmq.Queue) (rocketmq.Queue, error) {
	if msg.ShardingKey == "" || len(queues) == 0 {
		return rocketmq.Queue{}, nil
	}
	h := fnv.New32a()
	h.Write([]byte(msg.ShardingKey))
	return queues[h.Sum32()%uint32(len(queues))], nil
}
