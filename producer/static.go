package producer

import (
	"context"
	"fmt"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/protocol"
)

// checkForStaticTopic refuses a message that a static topic can lose. A broker puts such a message into a physical queue
// later, or into one of its own choice. If the logical queue has left that one, consumers have gone past its end.
func checkForStaticTopic(msg *rocketmq.Message, mode Mode) error {
	var kind string
	switch {
	case mode == ModeTransaction:
		kind = "a transaction"
	case isDelayed(msg):
		kind = "a delayed message"
	case msg.Properties[protocol.PropPriority] != "":
		kind = "a message with a priority"
	default:
		return nil
	}
	return fmt.Errorf("%w: topic %q is static, and RocketMQ can lose %s when a queue of such a topic moves; use a plain topic",
		rocketmq.ErrUnsupported, msg.Topic, kind)
}

// awaitNewLeader reports whether an attempt failed only because its queue has moved, and the new leader is now known.
func (r *request) awaitNewLeader(ctx context.Context, result attemptResult) bool {
	ctx, cancel := context.WithDeadline(ctx, latestDeadline(result.msgs))
	defer cancel()
	return r.accumulator.producer.cluster.AwaitNewLeader(ctx, r.to.queue, result.addr, result.err)
}
