package harness

import (
	"fmt"

	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/protocol"
)

// Stored returns all that is visible in a topic, by queue and then by offset, once the topic exists and holds at
// least n messages.
func (h *Harness) Stored(topic string, n int) (all []*rocketmq.Received) {
	h.T.Helper()
	h.Await(fmt.Sprint(n, " messages in ", topic), func() bool {
		stored, routed := h.read(topic)
		all = nil
		for i := range stored {
			require.NoError(h.T, h.Client.Unpack(&stored[i]))
			all = append(all, &stored[i].Received)
		}
		return routed && len(all) >= n
	})
	return all
}

// AwaitDeadLetters returns the group's dead letters once there are at least n. It does not decompress their bodies.
// On the mock it moves the clock, so that retries fall due.
func (h *Harness) AwaitDeadLetters(n int) (letters []protocol.Pulled) {
	h.T.Helper()
	h.AwaitDue(h.T, retryStep, "dead letters", func() bool {
		var routed bool
		letters, routed = h.read(protocol.DeadLetterTopic(h.Group))
		return routed && len(letters) >= n
	})
	return letters
}

// read pulls every queue of a topic to its end. routed is false if the topic's route cannot be had.
func (h *Harness) read(topic string) (all []protocol.Pulled, routed bool) {
	h.T.Helper()
	ctx, cancel := patient()
	defer cancel()
	route, err := h.Client.Refresh(ctx, topic)
	if err != nil {
		return nil, false
	}
	for _, q := range route.Read {
		for offset := int64(0); ; {
			msgs, next, err := h.Client.Read(ctx, "reader", q, offset, 32)
			require.NoError(h.T, err)
			if next == offset {
				break
			}
			all = append(all, msgs...)
			offset = next
		}
	}
	return all, true
}
