package producing

import (
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/producer"
)

// RunOperated runs, one after another, the bodies that change a broker's settings for a while. The cluster needs two
// brokers, and no other test may use it meanwhile.
func RunOperated(t *testing.T, h *harness.Harness) {
	t.Run("unpinned messages leave a read-only broker", func(t *testing.T) { unpinnedMessagesLeaveAReadOnlyBroker(t, h.For(t)) })
	if h.V5 {
		t.Run("DeliverAt needs the timer wheel", func(t *testing.T) { deliverAtNeedsTheTimerWheel(t, h.For(t)) })
		t.Run("recall needs its setting", func(t *testing.T) { recallNeedsItsSetting(t, h.For(t)) })
	}
}

// sendTogether calls Send for all of msgs at once, so that they can be coalesced.
func sendTogether(h *harness.Harness, p *producer.Producer, msgs []*rocketmq.Message) ([]producer.Result, []error) {
	results, errs := make([]producer.Result, len(msgs)), make([]error, len(msgs))
	var sends sync.WaitGroup
	for i, msg := range msgs {
		sends.Go(func() { results[i], errs[i] = p.Send(h.Ctx, msg) })
	}
	sends.Wait()
	return results, errs
}

// createTopic creates a topic with four queues on each broker, and with the settings that change makes.
func createTopic(h *harness.Harness, change func(*protocol.CreateTopicRequest)) {
	header := protocol.CreateTopicRequest{
		Topic: h.Topic, TemplateTopic: protocol.TemplateTopic, FilterType: "SINGLE_TAG",
		ReadQueues: 4, WriteQueues: 4, Perm: protocol.PermRead | protocol.PermWrite,
	}
	change(&header)
	for _, b := range h.Brokers {
		h.AskAt(b.Addr, protocol.NewCommand(protocol.ReqCreateTopic, &header, nil))
	}
	awaitWritable(h)
}

// awaitWritable waits until all queues of a topic from createTopic can be sent to.
func awaitWritable(h *harness.Harness) {
	h.Await("the topic's route", func() bool {
		route, err := h.Client.Lookup(h.Ctx, h.Topic)
		return err == nil && len(route.Write) == 4*len(h.Brokers)
	})
}

func unpinnedMessagesLeaveAReadOnlyBroker(t *testing.T, h *harness.Harness) {
	// A 4.9 broker takes the order flag only from the name server.
	order := &protocol.KVConfigRequest{Namespace: protocol.OrderTopicNamespace, Key: h.Topic, Value: h.Brokers[0].Name + ":4"}
	h.TellNameServers(protocol.NewCommand(protocol.ReqPutKVConfig, order, nil))
	createTopic(h, func(topic *protocol.CreateTopicRequest) { topic.Order = true })
	p := h.Producer(producer.Options{})
	_, err := p.Queues(h.Ctx, h.Topic)
	require.NoError(t, err)

	readOnly, writable := h.Brokers[0], h.Brokers[1]
	h.UpdateBrokerConfig(readOnly.Addr, "brokerPermission=4")
	defer func() {
		h.UpdateBrokerConfig(readOnly.Addr, "brokerPermission=6")
		awaitWritable(h)
	}()
	h.Await("the broker to refuse the topic", func() bool {
		header := protocol.SendRequest{Group: "probe", Topic: h.Topic, TemplateTopic: protocol.TemplateTopic, TemplateQueues: 1}
		resp, _ := h.Client.Call(h.Ctx, readOnly.Addr, protocol.NewCommand(protocol.ReqSend, &header, []byte("probe")))
		return resp != nil && resp.Code == protocol.NoPermission
	})

	// The producer still has the old route. Eight requests in turn would reach all of its eight queues.
	for range 8 {
		results, errs := sendTogether(h, p, Numbered(h.Topic, 25))
		require.NoError(t, errors.Join(errs...))
		for _, res := range results {
			require.Equal(t, writable.Name, res.Queue.Broker)
		}
	}
}

func deliverAtNeedsTheTimerWheel(t *testing.T, h *harness.Harness) {
	h.UseNewTopic(1)
	for _, b := range h.Brokers {
		h.UpdateBrokerConfig(b.Addr, "timerWheelEnable=false")
		defer h.UpdateBrokerConfig(b.Addr, "timerWheelEnable=true")
	}
	p := h.Producer(producer.Options{})
	msg := harness.Text(h.Topic, "later")
	msg.DeliverAt = time.Now().Add(time.Minute)
	_, err := p.Send(h.Ctx, msg)
	require.ErrorIs(t, err, rocketmq.ErrUnsupported)
	assert.NotErrorIs(t, err, rocketmq.ErrOutcomeUnknown)
	assert.ErrorContains(t, err, "timerWheelEnable")
	assert.Zero(t, p.Stats().Retries)
}
