package consumer_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq/consumer"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/mockbroker"
	"github.com/rocketmq/rocketmq/remoting"
)

// listAs adds a member to the group that reads nothing. leave ends its connection, as a crash does.
func listAs(h *harness.Harness, id string) (leave func()) {
	conn, err := remoting.Dial(h.Ctx, h.Brokers[0].Addr, remoting.Options{Dial: h.Dial})
	require.NoError(h.T, err)
	h.T.Cleanup(func() { conn.Close() })
	heartbeat := protocol.Heartbeat{ClientID: id, Consumers: []protocol.ConsumerData{{Group: h.Group, Model: protocol.Clustering}}}
	_, err = conn.Call(h.Ctx, protocol.NewCommand(protocol.ReqHeartbeat, nil, protocol.Marshal(heartbeat)))
	require.NoError(h.T, err)
	return func() { conn.Close() }
}

// crowd lists n members whose ids sort after those of real ones. leave ends them all.
func crowd(h *harness.Harness, n int) (leave func()) {
	var leaves []func()
	for i := range n {
		leaves = append(leaves, listAs(h, fmt.Sprint("~", i)))
	}
	return func() {
		for _, leave := range leaves {
			leave()
		}
	}
}

func TestDepartedMembersAreNotUnlockedAgainForEveryHandover(t *testing.T) {
	inBubble(t, 2, func(t *testing.T, h *harness.Harness) {
		const departures, handovers = 30, 20
		h.Faults.Allow("rebalance")
		tap := h.NewTap()
		leave := crowd(h, departures)
		h.Push(consumer.PushOptions{}, nil)
		leave()
		harness.Sleep(time.Second)

		// Another member takes the second queue again and again, and needs half a second to give it back.
		q := h.Queues[1]
		unlock := protocol.LockRequest{ClientID: "~slow", Group: h.Group + ".handover", Queues: []protocol.MessageQueue{protocol.MessageQueue(q)}}
		tap.Take()
		for range handovers {
			leave := listAs(h, "~visitor")
			harness.Sleep(100 * time.Millisecond)
			squat(h, "~slow", q)
			leave()
			harness.Sleep(500 * time.Millisecond)
			h.Ask(q, protocol.NewCommand(protocol.ReqUnlock, nil, protocol.Marshal(unlock)))
			harness.Sleep(time.Second)
		}
		// Each hand-over has the member's own unlock, and one for the visitor.
		assert.LessOrEqual(t, tap.Take()[protocol.ReqUnlock].Requests, departures+2*handovers)
	})
}

func TestTheLocksOfManyCrashedMembersAreFreedWithoutHoldingUpTheLocker(t *testing.T) {
	inBubble(t, 26, func(t *testing.T, h *harness.Harness) {
		h.Faults.Allow("rebalance")
		const crashed, latency = 25, 100 * time.Millisecond
		leave := crowd(h, crashed)
		for i, q := range h.Queues[1:] {
			squat(h, fmt.Sprint("~", i), q)
		}
		other := h.NewTopic(1)
		c := h.Push(consumer.PushOptions{HandoverWait: time.Hour}, nil)
		bodies := h.Send(len(h.Queues))
		h.Mock.Broker(0).Inject(mockbroker.Fault{Group: h.Group + ".handover", Delay: latency})
		crash := time.Now()
		leave()

		harness.Sleep(time.Second)
		began := time.Now()
		h.Subscribe(c, consumer.Subscription{Topic: other})
		assert.LessOrEqual(t, time.Since(began), 2*latency, "a lock that is free")

		h.AwaitBodies(bodies)
		assert.Less(t, time.Since(crash), 5*time.Second)
	})
}
