package harness

import (
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/test/testenv"
)

// NewTopic creates a topic with a new name, in the harness's namespace.
func (h *Harness) NewTopic(queuesPerBroker int) string {
	h.T.Helper()
	topic := testenv.Name("topic")
	h.SetQueues(topic, queuesPerBroker)
	return topic
}

// UseNewTopic creates a topic, and sets Topic and Queues to it.
func (h *Harness) UseNewTopic(queuesPerBroker int) {
	h.T.Helper()
	h.Topic = h.NewTopic(queuesPerBroker)
	h.Queues = h.QueuesOf(h.Topic)
}

// SetQueues creates or resizes a topic in the harness's namespace.
func (h *Harness) SetQueues(topic string, queuesPerBroker int) {
	h.T.Helper()
	require.NoError(h.T, h.CreateTopic(h.Client.Namespace().Wrap(topic), queuesPerBroker))
}

// QueuesOf asks a name server for a topic's readable queues.
func (h *Harness) QueuesOf(topic string) []rocketmq.Queue {
	h.T.Helper()
	ctx, cancel := patient()
	defer cancel()
	route, err := h.Client.Refresh(ctx, topic)
	require.NoError(h.T, err)
	return route.Read
}
