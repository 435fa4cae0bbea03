package interop

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestJavaPopsAndRecalls(t *testing.T) {
	t.Parallel()
	NeedsRelease(t, "5.3.3", "recall")
	h := Shared(t, V5)
	h.UseNewTopic(2)
	consumer := StartJavaPop(h, JavaPushOptions{JavaConsumerOptions: JavaSubscribe(h.Group, h.Topic), InvisibleTime: 5 * time.Second})
	popped, err := consumer.Popped(h.Ctx, h.Topic)
	require.NoError(t, err)
	assert.Contains(t, popped, JavaQueue{Topic: h.Topic, Broker: "broker-a", ID: -1})
	for _, d := range consumer.Await(t, len(h.Send(10))) {
		assert.Contains(t, d.System["POP_CK"], " 5000 ", "the receipt holds the invisible time")
	}

	producer := StartJavaProducer(h, JavaProducerOptions{})
	sent, err := producer.Send(h.Ctx, Sync, JavaMessage{Topic: h.Topic, Body: []byte("later"), DeliverAt: time.Now().Add(time.Hour)})
	require.NoError(t, err)
	id, err := producer.Recall(h.Ctx, h.Topic, sent[0].RecallHandle)
	require.NoError(t, err)
	assert.Equal(t, sent[0].ID, id)
}
