package harness

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/internal/test/testenv"
	"github.com/rocketmq/rocketmq/producer"
)

// Send stores n messages and returns their bodies, which count up through the test from "0".
// The messages go to these queues in turn, or else to all of Queues. Send returns once they are visible.
func (h *Harness) Send(n int, queues ...rocketmq.Queue) []string {
	h.T.Helper()
	if len(queues) == 0 {
		queues = h.Queues
	}
	bodies, msgs := make([]string, n), make([]*rocketmq.Message, n)
	for i := range msgs {
		seq := int(h.sent.Add(1) - 1)
		bodies[i] = strconv.Itoa(seq)
		q := queues[seq%len(queues)]
		msgs[i] = &rocketmq.Message{Topic: q.Topic, Target: q, Body: []byte(bodies[i])}
	}
	h.Store(msgs...)
	return bodies
}

// Store sends messages, and returns once they are visible. It sets an empty Topic to the harness's.
func (h *Harness) Store(msgs ...*rocketmq.Message) []producer.Result {
	h.T.Helper()
	for _, m := range msgs {
		m.Topic = cmp.Or(m.Topic, h.Topic)
	}
	results := SendAll(h.T, h.Feeder, msgs)
	ends := map[rocketmq.Queue]int64{}
	for _, res := range results {
		ends[res.Queue] = max(ends[res.Queue], res.Offset+1)
	}
	for q, end := range ends {
		h.Await("the messages to be visible", func() bool {
			ctx, cancel := patient()
			defer cancel()
			visible, err := h.Client.MaxOffset(ctx, q)
			return err == nil && visible >= end // just after a change of master, the route may have none for a moment
		})
	}
	return results
}

// StoreRaw sends a body as it is, under a system flag.
func (h *Harness) StoreRaw(q rocketmq.Queue, sysFlag int32, body []byte) {
	h.T.Helper()
	header := protocol.SendRequest{
		Group: "raw", Topic: h.Client.Namespace().Wrap(q.Topic), TemplateTopic: protocol.TemplateTopic, TemplateQueues: 1,
		QueueID: int32(q.ID), SysFlag: sysFlag, BornTime: time.Now().UnixMilli(), Broker: q.Broker,
		Properties: string(protocol.AppendProperty(nil, protocol.PropID, testenv.Name("raw"))),
	}
	h.Ask(q, protocol.NewCommand(protocol.ReqSend, &header, body))
}

// Traffic sends a message to each of Queues, again and again. stop ends that and returns the bodies.
func (h *Harness) Traffic(every time.Duration) (stop func() []string) {
	var bodies []string
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		tick := time.NewTicker(every)
		defer tick.Stop()
		for ; ctx.Err() == nil; <-tick.C {
			bodies = append(bodies, h.Send(len(h.Queues))...)
		}
	}()
	stop = func() []string {
		cancel()
		<-done
		return bodies
	}
	h.T.Cleanup(func() { stop() })
	return stop
}

// Text returns a message with a body.
func Text(topic, body string) *rocketmq.Message {
	return &rocketmq.Message{Topic: topic, Body: []byte(body)}
}

// SendOne sends a message with p.Send, which must succeed.
func SendOne(t testing.TB, p *producer.Producer, msg *rocketmq.Message) producer.Result {
	t.Helper()
	ctx, cancel := patient()
	defer cancel()
	res, err := p.Send(ctx, msg)
	require.NoError(t, err)
	return res
}

// SendAll sends messages with p.SendAsync, and flushes. All of them must succeed.
func SendAll(t testing.TB, p *producer.Producer, msgs []*rocketmq.Message) []producer.Result {
	t.Helper()
	ctx, cancel := patient()
	defer cancel()
	results, errs := make([]producer.Result, len(msgs)), make([]error, len(msgs))
	for i, msg := range msgs {
		require.NoError(t, p.SendAsync(ctx, msg, func(res producer.Result, err error) { results[i], errs[i] = res, err }))
	}
	require.NoError(t, p.Flush(ctx))
	require.NoError(t, errors.Join(errs...))
	return results
}
