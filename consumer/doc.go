// Package consumer reads messages from RocketMQ, as a member of a group. The group may also have Java members.
//
// There are three kinds of consumer. Begin with a Push.
//
//   - A [Push] calls your handlers.
//   - A [Pull] gives you messages when you call Poll.
//   - A [Pop] calls your handlers too, but owns no queues. A 5.x broker gives each message to a member that has a
//     free worker.
//
// A Push or a Pull shares a topic's queues with the other members of its group. With Broadcast, it reads all queues.
// With Orderly, it keeps each queue in order. With a Subscription's OrderKey, a Push keeps only each key in order, and
// handles different keys in parallel.
//
// # Delivery
//
// Delivery is at least once, so a handler must be safe to repeat. A Push or a Pull commits past a message only after it
// is handled, a broker has taken it back, or Broadcast has skipped it. After a crash, the messages since the last
// commit come again. On a Pop, the messages that were not acknowledged come again after InvisibleTime.
//
// A graceful restart repeats nothing, if all members use this library, their brokers answer, and the running handlers
// return in time. A queue's next owner waits until the old owner has committed. Without Orderly, it waits at most
// HandoverWait.
//
// # Failures
//
// If a handler returns an error, panics or times out, the consumer sends the message back to the broker. It comes again
// later, with a higher Attempt. An orderly or broadcasting Push retries in place instead: it keeps the message, and
// calls the handler again. After MaxAttempts, the message becomes a dead letter. With Broadcast, it is skipped.
//
// PushOptions.Backoff sets the delays between attempts. A [Failure] chooses the delay of one retry, or asks for a dead
// letter at once. A [BatchFailure] gives each message of a batch its own result.
//
// After a background fault, such as a broker that is down, the consumer tries again without end. It tells OnError when
// such a fault begins. [Push.Health] says whether the consumer is reading.
package consumer
