package admin_test

import (
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq/admin"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/internal/test/testenv"
	"github.com/rocketmq/rocketmq/mockbroker"
	"github.com/rocketmq/rocketmq/remoting"
	"github.com/rocketmq/rocketmq/remoting/eventloop"
)

// The relay plays a 5.x broker whose first registration is dropped, and which skips a request that changes nothing.
func TestATopicIsRoutedThoughItsRegistrationWasDropped(t *testing.T) {
	t.Parallel()
	var (
		ctx    = testenv.Context(t)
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
	h := harness.OnMock(t, mockbroker.Options{Advertise: func(addr string) string {
		var forwarding sync.WaitGroup
		relay, err := eventloop.Listen("127.0.0.1:0", remoting.Options{Handler: func(client *remoting.Conn, req *remoting.Command) {
			if req.Code == protocol.ReqCreateTopic && unregistered(req) {
				assert.NoError(t, client.Reply(req, &remoting.Command{}))
				return
			}
			forwarding.Go(func() {
				if broker, err := remoting.Dial(ctx, addr, remoting.Options{}); err == nil {
					defer broker.Close()
					if resp, err := broker.Call(ctx, req); err == nil {
						_ = client.Reply(req, resp) // the client may have gone
					}
				}
			})
		}}, nil)
		require.NoError(t, err)
		t.Cleanup(func() {
			assert.NoError(t, relay.Close())
			forwarding.Wait()
		})
		return relay.Addr().String()
	}})

	a := h.Admin()
	require.NoError(t, a.CreateTopic(ctx, "T", admin.TopicOptions{QueuesPerBroker: 3}))
	queues, err := a.Queues(ctx, "T")
	require.NoError(t, err)
	assert.Len(t, queues, 3)
	mu.Lock()
	defer mu.Unlock()
	assert.Equal(t, "SINGLE_TAG", stored.Get("topicFilterType"))
}
