package operating

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/admin"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/internal/test/testenv"
	"github.com/rocketmq/rocketmq/producer"
)

// NeedsRecall skips a test if the cluster's release has no recall.
func NeedsRecall(h *harness.Harness) {
	const version533 = 479 // no earlier release that is tested has it
	version, err := h.Client.Connect(h.Ctx, h.Brokers[0].Addr, testenv.Patience)
	require.NoError(h.T, err)
	if version < version533 {
		h.T.Skip("this release of RocketMQ has no recall")
	}
}

// brokerTime returns the time of the brokers' clock.
func brokerTime(h *harness.Harness) time.Time {
	if h.Mock != nil {
		return h.Mock.Now()
	}
	return time.Now()
}

// RequireRecalled calls sendAndRecall with a new topic and a time to deliver at. That function returns the bodies that
// it has not recalled, and RequireRecalled checks that exactly those are delivered.
//
// A busy machine can be too slow for a short delay, and other tests move the mock's clock. So if sendAndRecall fails
// after that time has come, it is called again with a longer delay.
func RequireRecalled(h *harness.Harness, sendAndRecall func(topic string, at time.Time) (kept []string, err error)) {
	h.T.Helper()
	for delay := 4 * time.Second; ; delay *= 2 {
		topic := CreateTopic(h, admin.Delay)
		at := brokerTime(h).Add(delay)
		kept, err := sendAndRecall(topic, at)
		isDue := brokerTime(h).After(at.Add(-time.Second))
		if err != nil && isDue && delay < time.Hour {
			continue
		}
		require.NoError(h.T, err)

		// A timer finishes one second before it begins the next. So once these show, a recalled message would too.
		for _, q := range h.QueuesOf(topic) {
			harness.SendOne(h.T, h.Feeder, &rocketmq.Message{Topic: topic, Target: q, Body: []byte("last"), DeliverAt: at.Add(time.Second)})
			kept = append(kept, "last")
		}
		h.AwaitDue(h.T, delay/4, "the messages that were not recalled", func() bool { return len(h.Stored(topic, 0)) >= len(kept) })
		require.ElementsMatch(h.T, kept, harness.Bodies(h.Stored(topic, 0)))
		return
	}
}

// A timerSend is one way of sending. It returns a result for each message.
type timerSend func(*harness.Harness, *producer.Producer, []*rocketmq.Message) []producer.Result

var timerSends = map[string]timerSend{
	"Send": func(h *harness.Harness, p *producer.Producer, msgs []*rocketmq.Message) (results []producer.Result) {
		for _, msg := range msgs {
			results = append(results, harness.SendOne(h.T, p, msg))
		}
		return results
	},
	"SendAsync": func(h *harness.Harness, p *producer.Producer, msgs []*rocketmq.Message) []producer.Result {
		return harness.SendAll(h.T, p, msgs)
	},
	"SendBatch": func(h *harness.Harness, p *producer.Producer, msgs []*rocketmq.Message) []producer.Result {
		results, err := p.SendBatch(h.Ctx, msgs)
		require.NoError(h.T, err)
		return results
	},
}

func timersAreRecalledUntilTheyAreDue(t *testing.T, h *harness.Harness) {
	NeedsRecall(h)
	sender := h.Producer(producer.Options{})
	var keptHandle string
	RequireRecalled(h, func(topic string, at time.Time) (kept []string, err error) {
		other := h.Producer(producer.Options{}) // it has sent nothing
		for name, send := range timerSends {
			results := send(h, sender, []*rocketmq.Message{
				{Topic: topic, DeliverAt: at, Body: []byte(name + " kept")},
				{Topic: topic, DeliverAt: at, Body: []byte(name + " recalled")},
				{Topic: topic, DeliverAt: at, Body: []byte(name + " to a queue"), Target: lastBrokersQueue(h, topic, 1)},
			})
			kept = append(kept, name+" kept")
			keptHandle = results[0].RecallHandle()
			asStored := " " + strings.TrimRight(results[2].RecallHandle(), "=") + "\r\n"
			for _, handle := range []string{results[1].RecallHandle(), results[1].RecallHandle(), asStored} {
				err = errors.Join(err, other.Recall(h.Ctx, handle))
			}
			_, _, idErr := protocol.ParseOffsetID(results[1].OffsetID())
			require.NoError(t, idErr)
		}
		return kept, err
	})

	err := sender.Recall(h.Ctx, keptHandle)
	require.ErrorIs(t, err, producer.ErrTooLate)
	assert.NotErrorIs(t, err, rocketmq.ErrOutcomeUnknown)
}

// sendTimer sends a message that is not due during the test.
func sendTimer(h *harness.Harness, p *producer.Producer, topic string) producer.Result {
	return harness.SendOne(h.T, p, &rocketmq.Message{Topic: topic, Body: []byte("later"), DeliverAt: brokerTime(h).Add(48 * time.Hour)})
}

func aRecallIsTraced(t *testing.T, h *harness.Harness) {
	NeedsRecall(h)
	h.Config.TraceTopic = CreateTopic(h.In(""), "")
	topic, group := CreateTopic(h, admin.Delay), testenv.Name("senders")
	p := h.Producer(producer.Options{Group: group})
	sent := sendTimer(h, p, topic)
	require.NoError(t, p.Recall(h.Ctx, sent.RecallHandle()))
	overdue, err := protocol.ParseRecallHandle(sent.RecallHandle())
	require.NoError(t, err)
	overdue.Deadline = 1
	require.ErrorIs(t, p.Recall(h.Ctx, overdue.String()), producer.ErrTooLate)

	var got []string
	for _, fields := range TraceOf(h, sent.ID, 3) {
		if fields[0] == "Recall" {
			got = append(got, strings.Join(fields[2:], " "))
		}
	}
	slices.Sort(got)
	record := fmt.Sprint("DefaultRegion ", group, " ", topic, " ", sent.ID)
	require.Equal(t, []string{record + " false", record + " true"}, got)
}

func aRecallHasTheKeysOfItsContext(t *testing.T, h *harness.Harness) {
	NeedsRecall(h)
	p := withKeys(h, keysByContext{}).Producer(producer.Options{})
	handle := sendTimer(h, p, CreateTopic(h, admin.Delay)).RecallHandle()
	requireDenied(t, p.Recall(context.WithValue(h.Ctx, asNarrow{}, true), handle), lacksRight)
	require.NoError(t, p.Recall(h.Ctx, handle))
}
