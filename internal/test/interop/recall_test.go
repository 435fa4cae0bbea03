package interop

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/internal/test/suite/operating"
	"github.com/rocketmq/rocketmq/producer"
)

func TestJavaAndThisLibraryRecallEachOthersMessages(t *testing.T) {
	t.Parallel()
	Shared(t, V5).Run(t, map[string]harness.Body{
		"Plain":        recallEachOthersMessages,
		"InANamespace": func(t *testing.T, h *harness.Harness) { recallEachOthersMessages(t, h.In("shop")) },
	})
}

func recallEachOthersMessages(t *testing.T, h *harness.Harness) {
	operating.NeedsRecall(h)
	ours := h.Producer(producer.Options{})
	java := StartJavaProducer(h, JavaProducerOptions{JavaConfig: JavaConfig{Namespace: h.Config.Namespace}})
	operating.RequireRecalled(h, func(topic string, at time.Time) ([]string, error) {
		fromJava, err := java.Send(h.Ctx, Sync,
			JavaMessage{Topic: topic, Body: []byte("Java's, recalled"), DeliverAt: at},
			JavaMessage{Topic: topic, Body: []byte("kept"), DeliverAt: at})
		require.NoError(t, err)
		fromUs := harness.SendOne(t, ours, &rocketmq.Message{Topic: topic, Body: []byte("ours, recalled"), DeliverAt: at})
		_, err = java.Recall(h.Ctx, topic, fromUs.RecallHandle())
		return []string{"kept"}, errors.Join(err, ours.Recall(h.Ctx, fromJava[0].RecallHandle))
	})
}
