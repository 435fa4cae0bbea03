// Package producer sends messages to Apache RocketMQ. Make one [Producer] for your program, and share it.
//
// A message can be sent synchronously, asynchronously, one-way, in a batch, in order, with a delay, or as part of a
// transaction. On RocketMQ 5.x, you can also recall a message that is not yet due.
//
// The producer has only a few requests under way at a time. Meanwhile, further messages of Send and SendAsync wait, and
// they then leave together in one request. That makes a busy producer fast. A single send waits for nothing. Each
// message keeps its own id, properties and result.
//
// # Errors
//
// A result with a nil error means that the message is stored. An error that matches [rocketmq.ErrOutcomeUnknown] means
// that it may be stored. Any other error means that it is not. A retry keeps the message's id, so a consumer can
// recognise a repeat.
//
// SendOneway is different. Its nil error means only that the message was written to the connection.
//
// # Order
//
// Messages with the same ShardingKey go to the same queue. Such a message is pinned to its queue. A message is also
// pinned if it has a Target, if your own [Selector] chooses its queue, or if its topic has only one queue.
//
// Pinned messages are stored in the order in which the producer accepted them, and a retry goes to the same queue. A
// broker may reorder one-way sends, and the message of a transaction enters its queue only when it is committed. If the
// send of a message ends in an error, the waiting messages with the same ShardingKey fail with [ErrAborted].
// [rocketmq.ErrNotDurable] does not cause that.
//
// While a broker has no master, the sends of its keys fail; see [Options.MoveKeysAfter]. But a producer that first uses
// a topic during that time spreads the keys over the other brokers, and they move when the master returns. Keys also
// move when the number of queues changes, or when a broker loses its write permission.
package producer
