// Package operating holds the test bodies for running in production: administration, namespaces, access control,
// TLS and the message trace. Each runs on the mock and on real RocketMQ.
//
// The bodies act as an application does, with the harness's Config, and as its operator does, through package admin.
// So they do not take the harness's short cuts to create a topic or to read an offset.
package operating

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/admin"
	"github.com/rocketmq/rocketmq/consumer"
	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/internal/test/testenv"
	"github.com/rocketmq/rocketmq/producer"
)

// CreateTopic has the operator create a topic with two queues on each broker.
func CreateTopic(h *harness.Harness, kind admin.MessageType) string {
	h.T.Helper()
	topic := testenv.Name("topic")
	require.NoError(h.T, h.Admin().CreateTopic(testenv.Context(h.T), topic, admin.TopicOptions{QueuesPerBroker: 2, Type: kind}))
	return topic
}

// Fill has the application send n messages to one queue, one at a time and numbered from first.
// It returns once the operator can read them.
func Fill(h *harness.Harness, q rocketmq.Queue, first, n int) {
	h.T.Helper()
	ctx, p, a := testenv.Context(h.T), h.Producer(producer.Options{}), h.Admin()
	var last producer.Result
	for i := range n {
		last = harness.SendOne(h.T, p, &rocketmq.Message{Topic: q.Topic, Target: q, Body: fmt.Append(nil, first+i)})
	}
	h.Await("the last message to show", func() bool {
		msgs, _, err := a.Read(ctx, q, rocketmq.AtOffset(last.Offset), 1)
		require.NoError(h.T, err)
		return len(msgs) == 1
	})
}

// AwaitNoLag waits until the operator sees that a group has committed all that is visible.
func AwaitNoLag(h *harness.Harness, group string) {
	h.T.Helper()
	ctx, a := testenv.Context(h.T), h.Admin()
	h.Await(group+" to catch up", func() bool {
		lags, err := a.Lag(ctx, group)
		require.NoError(h.T, err)
		return len(lags) > 0 && !slices.ContainsFunc(lags, func(l admin.QueueLag) bool { return l.Waiting() > 0 })
	})
}

// An Inbox is a running push consumer, and the messages of its handler calls that have returned.
type Inbox struct {
	*consumer.Push
	harness.Log[*rocketmq.Received]
	h *harness.Harness
}

// Consume starts a consumer of the topics. The group is a new one by default, and handle may be nil.
func Consume(h *harness.Harness, opts consumer.PushOptions, handle harness.Handler, topics ...string) *Inbox {
	h.T.Helper()
	opts.Group = cmp.Or(opts.Group, testenv.Name("group"))
	if handle == nil {
		handle = harness.Accept
	}
	in := &Inbox{h: h}
	var subs []consumer.Subscription
	for _, topic := range topics {
		subs = append(subs, consumer.Subscription{Topic: topic, Handler: func(ctx context.Context, m *rocketmq.Received) error {
			seen := *m
			defer in.Add(&seen)
			assert.Equal(h.T, topic, m.Topic, "a handler was given a message of another topic")
			return handle(ctx, m)
		}})
	}
	in.Push = h.PushTo(opts, subs...)
	return in
}

// Await returns the messages once there are at least n. On the mock it moves the clock, so that retries fall due.
func (in *Inbox) Await(n int) []*rocketmq.Received {
	in.h.T.Helper()
	in.h.AwaitDue(in.h.T, 5*time.Second, fmt.Sprintf("%d deliveries", n), func() bool { return len(in.All()) >= n })
	return in.All()
}
