package retry

import (
	"context"
	"fmt"

	"github.com/rocketmq/rocketmq/internal/protocol"
)

// tryWaysOfPopped is tryEachWay for a popped message. It never reads the message again, because a pull in the group's
// name moves the place from which the broker's KV engine pops.
//
// Without that reading, nothing shows that a send-back would find the same message. So it sends a copy.
// A send-back serves only for a dead letter that no copy can carry, such as a damaged one.
func (s *Sender) tryWaysOfPopped(ctx context.Context, m Message) (broker string, stored *protocol.Stored, err error) {
	stored = m.inMemory()
	copyErr := errDamaged
	if stored != nil {
		broker, copyErr = s.sendCopy(ctx, m, stored, nil)
	}
	if copyErr == nil {
		return broker, stored, nil
	}
	if !m.DeadLetter || stored != nil && copyMayWorkLater(copyErr) {
		return "", nil, copyErr
	}

	master := server{broker: s.env.Cluster.BrokerFor(m.Queue).Name}
	master.addr, err = s.env.Cluster.Master(ctx, m.Queue)
	if err == nil {
		err = s.sendBackInstead(ctx, master, m, false)
	}
	if err != nil {
		return "", nil, fmt.Errorf("%w; and no copy could be sent: %w", err, copyErr)
	}
	return master.broker, stored, nil
}
