package consuming

import (
	"context"
	"net"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer"
	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/internal/test/suite/slowlinks"
)

func tooLargeMessageStopsOnlyItsQueue(t *testing.T, h *harness.Harness) {
	const maxFrame, small = 64 << 10, 40
	h.UseNewTopic(2)
	stuck, others := h.Queues[0], h.Queues[1:]
	// Each of the first messages fits a frame, but one full pull of them does not.
	h.Store(slowlinks.Noise(h.Queues[:1], small, 4<<10)...)
	h.Store(slowlinks.Noise(h.Queues[:1], 1, maxFrame)...)
	h.Send(1, stuck)

	var dialled harness.Log[string]
	h.Config.Dial = func(ctx context.Context, network, addr string) (net.Conn, error) {
		dialled.Add(addr)
		return new(net.Dialer).DialContext(ctx, network, addr)
	}
	h.Config.MaxFrameBytes = maxFrame
	h.Faults.Allow("pull")
	c := h.Push(consumer.PushOptions{}, nil)
	fault := h.Faults.Await("pull")
	require.ErrorIs(t, fault, rocketmq.ErrTooLarge)
	require.Equal(t, stuck, fault.Queue)

	bodies := h.Send(300, others...)
	h.AwaitBodies(bodies)
	h.AwaitCommitted(stuck, small)
	h.Close(c)
	require.Len(t, h.Calls.All(), small+len(bodies))
	require.Len(t, h.Faults.All(), 1)
	addrs := dialled.All()
	require.ElementsMatch(t, addrs, slices.Compact(slices.Sorted(slices.Values(addrs))), "no connection was lost")
}
