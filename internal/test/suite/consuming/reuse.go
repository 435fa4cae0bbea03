package consuming

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer"
	"github.com/rocketmq/rocketmq/internal/test/harness"
)

// unlikeTheOthers returns message n of a series whose sizes, keys and properties all vary. Some are compressed.
func unlikeTheOthers(topic string, n int) *rocketmq.Message {
	random := rand.New(rand.NewPCG(1, uint64(n)))
	number := strconv.Itoa(n)
	m := &rocketmq.Message{Topic: topic, Flag: int32(n), Body: []byte(strings.Repeat(number+" ", 1+random.IntN(1000)))}
	for i := range random.IntN(3) {
		m.Keys = append(m.Keys, fmt.Sprintf("key-%d-%d", n, i))
	}
	if random.IntN(2) == 0 {
		m.Tag = "tag-" + number
		m.Properties = map[string]string{"name-" + number: number}
	}
	return m
}

func reusedMessagesStayApart(t *testing.T, h *harness.Harness) {
	const count = 1500
	h.UseNewTopic(1)
	msgs := make([]*rocketmq.Message, count)
	for n := range msgs {
		msgs[n] = unlikeTheOthers(h.Topic, n)
	}
	var sentIDs []string
	for _, result := range h.Store(msgs...) {
		sentIDs = append(sentIDs, result.ID)
	}

	var keptIDs harness.Log[string]
	h.Push(consumer.PushOptions{ReuseMessages: true, PullBatchSize: 8}, func(_ context.Context, m *rocketmq.Received) error {
		assert.Equal(t, *unlikeTheOthers(h.Topic, int(m.Flag)), m.Message)
		keptIDs.Add(m.ID)
		m.Properties = map[string]string{"left by": "a handler"}
		return nil
	})
	h.AwaitCaughtUp()
	assert.ElementsMatch(t, sentIDs, keptIDs.All(), "strings stay valid")
}
