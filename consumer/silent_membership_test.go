package consumer_test

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/internal/test/testenv"
	"github.com/rocketmq/rocketmq/mockbroker"
	"github.com/rocketmq/rocketmq/remoting"
)

// These tests silence the first of two brokers, because members ask that one first.
const silentBroker, healthyBroker = 0, 1

func besideASilentBroker(t *testing.T, body func(t *testing.T, h *harness.Harness, silence func())) {
	inBubbleOn(t, mockbroker.Options{Brokers: 2}, 2, func(t *testing.T, h *harness.Harness) {
		h.Faults.AllowAny()
		body(t, h, func() {
			hang := h.Mock.Broker(silentBroker).Inject(mockbroker.Fault{Effect: mockbroker.Hang})
			t.Cleanup(hang.Clear)
		})
	})
}

// newTopicOnlyOn creates a topic that has two queues, both on one broker.
func newTopicOnlyOn(h *harness.Harness, broker int) string {
	name := testenv.Name("topic")
	header := protocol.CreateTopicRequest{Topic: name, TemplateTopic: protocol.TemplateTopic, ReadQueues: 2, WriteQueues: 2, Perm: protocol.PermRead | protocol.PermWrite, FilterType: "SINGLE_TAG"}
	h.Ask(rocketmq.Queue{Topic: h.Topic, Broker: h.Brokers[broker].Name}, protocol.NewCommand(protocol.ReqCreateTopic, &header, nil))
	require.Len(h.T, h.QueuesOf(name), 2)
	return name
}

func TestASilentBrokerDelaysNoSubscribeToAnotherBrokersTopic(t *testing.T) {
	besideASilentBroker(t, func(t *testing.T, h *harness.Harness, silence func()) {
		h.Start = rocketmq.Latest()
		stuck, healthy := newTopicOnlyOn(h, silentBroker), newTopicOnlyOn(h, healthyBroker)
		c := h.PushTo(consumer.PushOptions{}, consumer.Subscription{}, consumer.Subscription{Topic: newTopicOnlyOn(h, silentBroker)})
		silence()

		ctx, cancel := context.WithCancel(h.Ctx)
		var other sync.WaitGroup
		defer other.Wait()
		defer cancel()
		other.Go(func() { _ = c.Subscribe(ctx, consumer.Subscription{Topic: stuck, Handler: harness.Accept}) })

		// These go on while the connection is thought to be good, while it is tested, and while it is dialled again.
		for range 15 {
			harness.Sleep(2 * time.Second)
			began := time.Now()
			h.Subscribe(c, consumer.Subscription{Topic: healthy})
			require.Len(t, harness.Owned(c, healthy), 2)
			require.NoError(t, c.Unsubscribe(h.Ctx, healthy))
			require.Zero(t, time.Since(began))
		}
	})
}

func TestASilentBrokerDelaysNoHandoverOnAnotherBroker(t *testing.T) {
	t.Parallel()
	for name, orderly := range map[string]bool{"concurrent": false, "orderly": true} {
		t.Run(name, func(t *testing.T) {
			besideASilentBroker(t, func(t *testing.T, h *harness.Harness, silence func()) {
				// The topic of the silent broker alone cannot be divided any more.
				subs := []consumer.Subscription{{}, {Topic: newTopicOnlyOn(h, silentBroker)}}
				for _, instance := range []string{"a", "b", "c"} {
					h.PushTo(consumer.PushOptions{Instance: instance, Orderly: orderly}, subs...)
				}
				harness.Sleep(time.Second)
				healthy := h.Queues[2:]
				silence()

				// A fourth member comes and goes. That moves one healthy queue from the second member to the third, and back.
				moving := healthy[0]
				fourth := protocol.Heartbeat{ClientID: "~fourth", Consumers: []protocol.ConsumerData{{Group: h.Group, Model: protocol.Clustering}}}
				changeOwner := func(req *remoting.Command, owner int, within time.Duration) {
					h.Ask(moving, req)
					harness.Sleep(within)
					h.Send(1, moving)
					harness.Sleep(within)
					calls := h.Calls.All()
					require.Len(t, calls, int(h.End(moving)))
					require.Equal(t, owner, calls[len(calls)-1].Member)
				}
				within := 600 * time.Millisecond // the first time, the members give the silent broker 500 ms
				for range 10 {
					changeOwner(protocol.NewCommand(protocol.ReqHeartbeat, nil, protocol.Marshal(fourth)), 2, within)
					within = 50 * time.Millisecond
					leave := protocol.UnregisterRequest{ClientID: fourth.ClientID, ConsumerGroup: h.Group}
					changeOwner(protocol.NewCommand(protocol.ReqUnregister, &leave, nil), 1, within)
					harness.Sleep(3 * time.Second)
				}

				// Heartbeats and renewals go on for longer than a member or a lock lasts without them.
				harness.Sleep(3 * time.Minute)
				assert.Len(t, h.Mock.Members(h.Group), 3)
				lockGroup := h.Group + ".handover"
				if orderly {
					lockGroup = h.Group
				}
				for _, q := range healthy {
					assert.Contains(t, h.Mock.Locks(lockGroup), q)
				}
			})
		})
	}
}
