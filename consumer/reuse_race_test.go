//go:build race

package consumer_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer"
	"github.com/rocketmq/rocketmq/internal/test/harness"
)

func TestAKeptMessageIsOverwrittenUnderTheRaceDetector(t *testing.T) {
	inBubble(t, 1, func(t *testing.T, h *harness.Harness) {
		h.Store(&rocketmq.Message{Body: alikeBody(0), Keys: []string{"key"}, Properties: map[string]string{"name": "value"}})
		var kept *rocketmq.Received
		var parts rocketmq.Message
		h.Push(consumer.PushOptions{ReuseMessages: true}, func(_ context.Context, m *rocketmq.Received) error {
			kept = m
			parts = m.Message
			return nil
		})
		harness.Sleep(time.Second)

		const warning = "ReuseMessages is set"
		assert.Contains(t, kept.ID, warning)
		assert.Contains(t, string(kept.Body), warning)
		assert.NotContains(t, string(parts.Body), "0")
		assert.Contains(t, parts.Keys[0], warning)
		assert.Contains(t, parts.Properties["name"], warning)
	})
}
