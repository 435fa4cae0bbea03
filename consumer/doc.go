// Package consumer reads messages from RocketMQ, as a member of a group that may also hold Java clients.
//
// A [Push] calls your handlers. A [Pull] gives out messages when you poll. Either shares a topic's queues with the rest
// of its group, or reads them all with Broadcast, and either can keep each queue in order with Orderly.
// With a Subscription's OrderKey, a Push keeps only each key in order, and handles different keys in parallel.
// A [Pop] calls handlers too, but owns no queues: a 5.x broker gives each message to whichever member has a free worker.
//
//	c, err := consumer.NewPush(cfg, consumer.PushOptions{Group: "billing"})
//	...
//	err = c.Subscribe(ctx, consumer.Subscription{Topic: "orders", Handler: bill})
//	...
//	err = c.Run(ctx)
//
// # Delivery
//
// Delivery is at least once: a queue's committed offset never passes a message that is neither handled nor safely
// sent back to the broker. A crash repeats what was handled since the last commit. A graceful restart repeats
// nothing, because a member drains and commits a queue before the next owner reads its offset; that holds between
// members that use this library.
//
// # Failures
//
// A message whose handler returns an error, panics or times out goes back to the broker, and returns later with its
// Attempt raised. After MaxAttempts it goes to the group's dead-letter queue. Orderly and broadcasting consumers retry
// in place instead. A [Failure] chooses the delay, dead-letters at once, or fails only the rest of a batch.
// A [BatchFailure] gives each message of a batch its own result. [JSON] makes a handler that decodes the body.
// PushOptions.Backoff sets the delays. One of less than a second is also waited out in place.
//
// Faults in the background, such as a broker that is down, are retried for as long as it takes, and are reported to
// OnError once for each run of failures. [Push.Health] says whether the consumer is reading.
package consumer
