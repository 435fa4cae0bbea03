// Package producer sends messages to Apache RocketMQ: one at a time, asynchronously, one-way, in batches, in order,
// delayed, or as part of a transaction.
//
// Every mode goes through one pipeline. Messages that wait while a request is in flight leave together in the next,
// so a lone send waits for nothing and a busy producer gets the broker's batch rate. Each message keeps its own id,
// properties and result.
//
// # Errors
//
// A nil error means that the message is stored. An error that matches [rocketmq.ErrOutcomeUnknown] means that it may
// be, and any other that it is not. A retry keeps the message's id, so a consumer can tell a repeat.
//
// # Order
//
// A message is pinned to a queue by its ShardingKey, its Target, a custom [Selector], or its topic having one queue.
// Pinned messages are stored in the order in which they were accepted, and are retried in place. When one fails for
// good, those waiting behind it with the same ShardingKey fail with [ErrAborted].
package producer
