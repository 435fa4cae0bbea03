// Package rocketmq holds the types that all clients of this module share, such as [Config], [Message] and the errors.
// The module is a client for Apache RocketMQ 4.9 and 5.x.
//
// The clients are in packages of their own:
//
//   - [github.com/rocketmq/rocketmq/producer] sends messages.
//   - [github.com/rocketmq/rocketmq/consumer] receives them.
//   - [github.com/rocketmq/rocketmq/admin] manages topics, groups, offsets and dead letters.
//   - [github.com/rocketmq/rocketmq/mockbroker] runs a cluster inside a test.
//
// All clients follow these rules:
//
//   - There is no global state. Each client has its own connections, and makes its own client id.
//   - A constructor checks its arguments and returns at once. Every call that can block takes a context.
//   - An option that you leave at zero has a default that works, or else the constructor returns an error.
//   - Methods are safe for concurrent use.
//   - You may call Close more than once. It frees everything, even if its context ends first.
//   - A client recovers a panic in one of your functions, and reports it with its stack.
//
// A message can be delivered more than once, so a handler must be safe to repeat.
package rocketmq
