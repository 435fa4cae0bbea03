package interop

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestJavaPopsFromTheMockAndRetries(t *testing.T) {
	t.Parallel()
	const (
		messages     = 40
		invisible    = 5 * time.Minute
		firstBackoff = 10 * time.Second
		lastBackoff  = 30 * time.Second
	)
	h := Mock(t, V5)
	h.UseNewTopic(2)
	consumer := StartJavaPop(h, JavaPushOptions{
		JavaConsumerOptions: JavaSubscribe(h.Group, h.Topic), InvisibleTime: invisible, Failures: map[string]int{"m7": 2},
	})
	sendFromJava(t, h, Sync, numberedForJava(h.Topic, messages))

	// Java reports a failure by making the invisible time as short as its back-off.
	for attempt, backoff := range []time.Duration{firstBackoff, lastBackoff} {
		consumer.Await(t, messages+attempt)
		h.Await("the failure, and the acks of the rest", func() bool {
			waiting := h.Mock.Scheduled(h.Topic)
			return len(waiting) == 1 && waiting[0].DeliverAt.Sub(h.Mock.Now()) <= backoff
		})
		h.Mock.Advance(backoff)
	}
	deliveries := consumer.Await(t, messages+2)
	require.NoError(t, h.Mock.WaitConsumed(h.Ctx, h.Group, h.Topic))

	require.Len(t, deliveries, messages+2)
	for i, retry := range deliveries[messages:] {
		assert.Equal(t, "m7", string(retry.Body))
		assert.Equal(t, h.Topic, retry.Topic)
		assert.EqualValues(t, i+1, retry.ReconsumeTimes)
	}
}
