package admin_test

import (
	"context"
	"net"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/admin"
	"github.com/rocketmq/rocketmq/consumer"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/internal/test/suite/operating"
	"github.com/rocketmq/rocketmq/internal/test/testenv/mockenv"
	"github.com/rocketmq/rocketmq/mockbroker"
	"github.com/rocketmq/rocketmq/remoting"
)

// The relay plays a 5.x broker whose first registration is dropped, and which skips a request that changes nothing.
func TestATopicIsRoutedThoughItsRegistrationWasDropped(t *testing.T) {
	t.Parallel()
	harness.InBubble(t, mockbroker.Options{}, func(t *testing.T, h *harness.Harness) {
		var (
			mu     sync.Mutex
			stored remoting.Fields
		)
		unregistered := func(req *remoting.Command) bool {
			mu.Lock()
			defer mu.Unlock()
			before := stored
			stored = slices.Clone(req.Fields)
			return before == nil || slices.Equal(before, stored)
		}
		h.Operator.Dial = func(ctx context.Context, network, addr string) (net.Conn, error) {
			if addr != h.Brokers[0].Addr {
				return h.Dial(ctx, network, addr)
			}
			near, far := net.Pipe()
			_, err := remoting.NewConn(far, remoting.Options{Handler: func(client *remoting.Conn, req *remoting.Command) {
				resp := &remoting.Command{}
				if req.Code != protocol.ReqCreateTopic || !unregistered(req) {
					resp, _ = h.Client.Call(h.Ctx, addr, req) // the test makes one request at a time, so this may block
				}
				assert.NoError(t, client.Reply(req, resp))
			}})
			return near, err
		}

		a := h.Admin()
		require.NoError(t, a.CreateTopic(h.Ctx, "T", admin.TopicOptions{QueuesPerBroker: 3}))
		queues, err := a.Queues(h.Ctx, "T")
		require.NoError(t, err)
		assert.Len(t, queues, 3)
		mu.Lock()
		defer mu.Unlock()
		assert.Equal(t, "SINGLE_TAG", stored.Get("topicFilterType"))
	})
}

func TestOnBrokersThatAnOperatorHasChanged(t *testing.T) {
	t.Parallel()
	for _, version := range []mockbroker.Version{mockbroker.V4, mockbroker.V5} {
		t.Run(version.String(), func(t *testing.T) {
			t.Parallel()
			h := harness.OnMock(t, mockenv.Options(version))
			operating.KeptSettings(t, h)
			operating.ResetsThroughMembers(t, h)
			operating.Drain(t, h)
		})
	}
}

func TestARepeatedCreateTopicLeavesABrokerDrained(t *testing.T) {
	t.Parallel()
	for _, version := range []mockbroker.Version{mockbroker.V4, mockbroker.V5} {
		harness.InBubble(t, mockbroker.Options{Version: version}, func(t *testing.T, h *harness.Harness) {
			a, opts := h.Admin(), admin.TopicOptions{QueuesPerBroker: 2, Type: admin.FIFO}
			require.NoError(t, a.CreateTopic(h.Ctx, "T", opts))
			h.TellNameServers(protocol.NewCommand(protocol.ReqWipeWritePerm, &protocol.WritePermRequest{Broker: "broker-a"}, nil))
			requests := h.Mock.Broker(0).Inject(mockbroker.Fault{Topic: "T"})

			require.NoError(t, a.CreateTopic(h.Ctx, "T", opts))
			route, err := h.Client.Lookup(h.Ctx, "T")
			require.NoError(t, err)
			assert.Empty(t, route.Write, version)
			assert.Equal(t, map[bool]int{true: 1}[h.V5], requests.Hits(), "on 5.x one request reads the settings, and none writes")
		})
	}
}

// denyReading makes the first broker refuse later admin clients the requests that read its settings, or a topic's.
func denyReading(h *harness.Harness) {
	h.Operator.Dial = func(ctx context.Context, network, addr string) (net.Conn, error) {
		if addr != h.Brokers[0].Addr {
			return h.Dial(ctx, network, addr)
		}
		near, far := net.Pipe()
		_, err := remoting.NewConn(far, remoting.Options{Handler: func(client *remoting.Conn, req *remoting.Command) {
			resp, _ := h.Client.Call(h.Ctx, addr, req) // the broker answers at once, so this may block
			if req.Code == protocol.ReqTopicConfig || req.Code == protocol.ReqGroupConfig || req.Code == protocol.ReqBrokerConfig {
				resp = &remoting.Command{Code: protocol.NoPermission, Version: resp.Version}
			}
			assert.NoError(h.T, client.Reply(req, resp))
		}})
		return near, err
	}
}

func TestAnAccountThatMayNotReadSettings(t *testing.T) {
	t.Parallel()
	harness.InBubble(t, mockbroker.Options{}, func(t *testing.T, h *harness.Harness) {
		denyReading(h)
		a := h.Admin()
		require.NoError(t, a.CreateTopic(h.Ctx, "T", admin.TopicOptions{QueuesPerBroker: 1}), "a new topic has no settings to keep")
		require.NoError(t, a.CreateTopic(h.Ctx, "T", admin.TopicOptions{QueuesPerBroker: 1}), "nothing is to change")
		require.ErrorIs(t, a.CreateTopic(h.Ctx, "T", admin.TopicOptions{QueuesPerBroker: 2}), rocketmq.ErrDenied)

		require.NoError(t, a.CreateGroup(h.Ctx, "G", admin.GroupOptions{}))

		q := h.QueuesOf("T")[0]
		h.Send(2, q)
		operating.Consume(h, consumer.PushOptions{Group: "G"}, nil, "T").Await(2)
		_, err := a.SetOffsets(h.Ctx, "G", map[rocketmq.Queue]int64{q: 1})
		require.NoError(t, err, "by default, this release can move a running group")
	})
}
