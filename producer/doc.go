// Package producer sends messages to Apache RocketMQ: one at a time, asynchronously, one-way, in batches, in order,
// delayed, or as part of a transaction. On RocketMQ 5.x, it can also recall a message that is not yet due.
//
// Every mode goes through one pipeline. Messages that wait while a request is in flight leave together in the next
// request. So a single send waits for nothing, and a busy producer is as fast as one that sends batches. Each message
// keeps its own id, properties and result.
//
// # Errors
//
// A nil error means that the message is stored. An error that matches [rocketmq.ErrOutcomeUnknown] means that it may
// be stored. Any other error means that it is not. A retry keeps the message's id, so a consumer can recognise a
// duplicate.
//
// # Order
//
// A message is pinned to a queue by its ShardingKey, by its Target, by a custom [Selector], or because its topic has
// only one queue. Pinned messages are stored in the order in which they were accepted, and a retry goes to the same
// queue. When a pinned message finally fails, the messages that wait behind it with the same ShardingKey fail with
// [ErrAborted]. While a broker's master is away, its keys stay with it and their sends fail; see [Options.MoveKeysAfter].
package producer
