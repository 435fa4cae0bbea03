package consumer_test

import (
	"errors"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer"
	"github.com/rocketmq/rocketmq/mockbroker"
)

func openSockets(t *testing.T) (sockets []string) {
	descriptors, err := filepath.Glob("/proc/self/fd/*")
	require.NoError(t, err)
	for _, path := range descriptors {
		if target, err := os.Readlink(path); err == nil && strings.HasPrefix(target, "socket:") {
			sockets = append(sockets, target)
		}
	}
	return sockets
}

// It lists the sockets of the process, so it runs alone.
func TestClosedConsumersLeaveNoSocketOpen(t *testing.T) {
	h := onOwnMock(t, mockbroker.Options{Brokers: 2}, 1)
	busy := h.NewTopic(1)
	busyQueues := h.QueuesOf(busy)
	h.Send(200, busyQueues...)
	require.NoError(t, errors.Join(h.Feeder.Close(h.Ctx), h.Client.Close(h.Ctx)))
	before := openSockets(t)
	require.NotEmpty(t, before, "the mock listens")

	defer debug.SetGCPercent(debug.SetGCPercent(-1)) // a finalizer would close what was leaked
	for _, traceTopic := range []string{"", rocketmq.DefaultTraceTopic} {
		h.Config.TraceTopic = traceTopic
		for _, topic := range []string{h.Topic, busy} {
			h.Group += "x"
			calls := len(h.Calls.All())
			c := h.PushTo(consumer.PushOptions{}, consumer.Subscription{Topic: topic})
			h.Await("work on the busy topic", func() bool { return topic != busy || len(h.Calls.All()) > calls })
			h.Close(c)
		}
	}
	h.Await("the sockets to close", func() bool {
		return !slices.ContainsFunc(openSockets(t), func(socket string) bool { return !slices.Contains(before, socket) })
	})
}
