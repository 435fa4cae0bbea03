package consumer_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq/consumer"
	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/internal/test/slowlink"
	"github.com/rocketmq/rocketmq/internal/test/suite/slowlinks"
)

func TestAMessageOverMaxFrameBytesIsAskedForRarely(t *testing.T) {
	inBubble(t, 1, func(t *testing.T, h *harness.Harness) {
		const size = 128 << 10
		h.Store(slowlinks.Noise(h.Queues, 1, size)...)
		link := slowlinks.Behind(h, 100*slowlink.Mbit)
		h.Config.MaxFrameBytes = size
		h.Faults.Allow("pull")
		h.Push(consumer.PushOptions{}, nil)

		harness.Sleep(time.Minute)
		before := link.Down.Carried()
		harness.Sleep(time.Minute)
		require.InDelta(t, 3, (link.Down.Carried()-before)/size, 1)
	})
}

func TestMessagesOverMaxFrameBytesLeaveASlowLinkToTheOtherQueues(t *testing.T) {
	inBubble(t, 4, func(t *testing.T, h *harness.Harness) {
		const rate, tooLarge = slowlink.Mbit / 2, 512 << 10
		h.Store(slowlinks.Noise(h.Queues, len(h.Queues), tooLarge)...)
		link := slowlinks.Behind(h, rate)
		h.Config.MaxFrameBytes = tooLarge
		h.Faults.Allow("pull")
		h.Push(consumer.PushOptions{}, nil)

		harness.Sleep(2 * time.Minute) // each queue has tried a whole pull, and then one message
		before := link.Down.Carried()
		harness.Sleep(5 * time.Minute)
		require.Less(t, link.Down.Carried()-before, rate*5*60/4)
	})
}
