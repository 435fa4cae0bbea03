package producing

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/internal/test/suite/operating"
	"github.com/rocketmq/rocketmq/producer"
)

// Package operating has the bodies in which a recall succeeds, because they also run with namespaces, keys and the proxy.

func onlyATimerCanBeRecalled(t *testing.T, h *harness.Harness, _ Reader) {
	topic, p := h.NewTopic(1), h.Producer(producer.Options{})
	msgs := Numbered(topic, 2)
	msgs[1].DelayLevel = 2
	if h.V5 {
		msgs = append(msgs, &rocketmq.Message{Topic: topic, Body: []byte("due"), DeliverAt: time.Now().Add(-time.Minute)})
	}
	results := sendEach(t, p, msgs)
	for i, res := range results {
		assert.Empty(t, res.RecallHandle(), "message %d", i)
	}
	if h.V5 {
		return
	}
	handle := protocol.RecallHandle{Topic: topic, Broker: h.Brokers[0].Name, Deadline: time.Now().Add(time.Hour).UnixMilli(), ID: results[0].ID}
	err := p.Recall(h.Ctx, handle.String())
	require.ErrorIs(t, err, rocketmq.ErrUnsupported)
	assert.ErrorContains(t, err, "5.x")
}

func recallNeedsItsSetting(t *testing.T, h *harness.Harness) {
	operating.NeedsRecall(h)
	h.UseNewTopic(1)
	for _, b := range h.Brokers {
		h.UpdateBrokerConfig(b.Addr, "recallMessageEnable=false")
		defer h.UpdateBrokerConfig(b.Addr, "recallMessageEnable=true")
	}
	p := h.Producer(producer.Options{})
	sent := harness.SendOne(t, p, &rocketmq.Message{Topic: h.Topic, Body: []byte("later"), DeliverAt: time.Now().Add(time.Hour)})
	err := p.Recall(h.Ctx, sent.RecallHandle())
	require.ErrorIs(t, err, rocketmq.ErrUnsupported)
	assert.ErrorContains(t, err, "recallMessageEnable=true")
	assert.NotErrorIs(t, err, rocketmq.ErrDenied)
	assert.NotErrorIs(t, err, rocketmq.ErrOutcomeUnknown)
}
