package mockbroker_test

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/internal/test/testrun"
	"github.com/rocketmq/rocketmq/mockbroker"
	"github.com/rocketmq/rocketmq/remoting"
)

// The conformance suite has what a real broker shows too. These tests are about the mock's clock, faults and inspection.

func TestAPoppedMessageWakesAWaitingPopWhenItsInvisibleTimeEnds(t *testing.T) {
	wireInBubble(t, func(t *testing.T, _ *mockbroker.Cluster, dial func() *wire) {
		w, began := dial(), time.Now()
		w.sendAll("x")
		first := w.change(w.pop()[0], 1500*time.Millisecond)
		assert.Empty(t, w.poppedIn(w.call(pop(time.Second))))
		assert.Equal(t, time.Second, time.Since(began))

		again := w.poppedIn(w.call(pop(time.Minute)))
		assert.Equal(t, 1500*time.Millisecond, time.Since(began))
		require.Len(t, again, 1)
		assert.Equal(t, first.reconsumes+1, again[0].reconsumes)
	})
}

func TestEveryReceiptIsDifferentWhileTimeStandsStill(t *testing.T) {
	wireInBubble(t, func(t *testing.T, c *mockbroker.Cluster, dial func() *wire) {
		w := dial()
		w.sendAll("x")
		first := w.pop()[0]
		second := w.change(first, invisible)
		third := w.change(second, invisible)
		w.ok(ack(first))
		w.ok(ack(second))
		assert.Len(t, c.Scheduled(topic), 1, "a stale receipt did something")
		twin := w.change(second, invisible)
		assert.Len(t, c.Scheduled(topic), 2)
		w.ok(batchAck(third, twin))
		assert.Empty(t, c.Scheduled(topic))

		for range 9 { // more pops than there are revive queues
			w.ok(commit(topic, 0))
			w.pop()
		}
		c.Advance(invisible)
		assert.Len(t, w.pop(), 9)
	})
}

func TestWaitingPopsTakeTurns(t *testing.T) {
	wireInBubble(t, func(t *testing.T, _ *mockbroker.Cluster, dial func() *wire) {
		w := dial()
		var answers []<-chan *remoting.Command
		for range 5 {
			answers = append(answers, dial().begin(pop(time.Minute)))
			synctest.Wait()
		}
		began := time.Now()
		for _, answer := range answers[:2] {
			w.sendAll("one")
			assert.Len(t, w.poppedIn(<-answer), 1)
		}
		w.ok(sendBatch(70))
		for i, want := range []int{32, 32, 6} {
			assert.Len(t, w.poppedIn(<-answers[2+i]), want)
		}
		assert.Zero(t, time.Since(began))
	})
}

func TestAPopWhoseConnectionEndsAsItIsWokenPassesItsTurnOn(t *testing.T) {
	wireInBubble(t, func(t *testing.T, c *mockbroker.Cluster, dial func() *wire) {
		gone, stays := dial(), dial()
		gone.begin(pop(time.Minute))
		synctest.Wait()
		answer := stays.begin(pop(time.Minute))
		synctest.Wait()
		began := time.Now()
		require.NoError(t, c.AppendAndDisconnect(popHeader(0), "x"))
		assert.Equal(t, []string{"x"}, poppedBodies(stays.poppedIn(<-answer)))
		assert.Zero(t, time.Since(began))
	})
}

func TestTooManyWaitingPopsAreRefused(t *testing.T) {
	wireInBubble(t, func(t *testing.T, _ *mockbroker.Cluster, dial func() *wire) {
		w := dial()
		for range 1024 {
			require.NoError(t, w.Oneway(t.Context(), pop(time.Minute)))
		}
		last := w.begin(pop(time.Second))
		synctest.Wait()
		assert.EqualValues(t, protocol.PollingFull, w.call(pop(time.Second)).Code)
		assert.EqualValues(t, protocol.PollingTimeout, (<-last).Code)
		assert.EqualValues(t, protocol.PollingTimeout, w.call(pop(time.Second)).Code)
	})
}

func TestFaultsMatchPopsAndEveryKindOfAck(t *testing.T) {
	wireInBubble(t, func(t *testing.T, c *mockbroker.Cluster, dial func() *wire) {
		w := dial()
		w.sendAll("x")
		lost := c.Broker(0).Inject(mockbroker.Fault{Op: mockbroker.Pop, Topic: topic, Group: group, Times: 1, Effect: mockbroker.LoseReply})
		w.begin(pop(0))
		require.NoError(t, lost.Wait(t.Context(), 1))
		assert.Empty(t, w.pop(), "the lost answer had the message")
		c.Advance(invisible)
		w.sendAll("y")
		msgs := w.pop()
		require.ElementsMatch(t, []string{"x", "y"}, poppedBodies(msgs))

		all := c.Broker(0).Inject(mockbroker.Fault{Op: mockbroker.Ack, Group: group, Effect: mockbroker.Busy})
		ofRetries := c.Broker(0).Inject(mockbroker.Fault{Op: mockbroker.Ack, Topic: popRetries})
		for _, m := range msgs {
			for _, req := range []*remoting.Command{ack(m), batchAck(m), change(m, 0, true)} {
				assert.EqualValues(t, protocol.SystemBusy, w.call(req).Code)
			}
		}
		assert.Empty(t, w.pop())
		assert.Equal(t, 6, all.Hits())
		assert.Equal(t, 2, ofRetries.Hits())
		assert.Len(t, c.Scheduled(topic), 2)
	})
}

func TestInspectionFollowsAPoppedMessage(t *testing.T) {
	wireInBubble(t, func(t *testing.T, c *mockbroker.Cluster, dial func() *wire) {
		w := dial()
		ended, cancel := context.WithCancel(t.Context())
		cancel()
		w.sendAll("acked", "failed")
		msgs := w.pop()
		assert.Equal(t, committedAt(2), c.Committed(group, topic))
		assert.ErrorContains(t, c.WaitConsumed(ended, group, topic), "has not acknowledged 2 popped messages of orders")

		w.ok(ack(msgs[0]))
		w.change(msgs[1], time.Minute)
		waiting := c.Scheduled(topic)
		require.Equal(t, []string{"failed"}, bodies(waiting))
		assert.Equal(t, time.Minute, waiting[0].DeliverAt.Sub(c.Now()))
		assert.Equal(t, popRetries, waiting[0].Queue.Topic)

		c.Advance(time.Minute)
		assert.Empty(t, c.Scheduled(topic))
		assert.ErrorContains(t, c.WaitConsumed(ended, group, topic), "at 0 of 1 on queue 0 of "+popRetries)
		retry := w.pop()[0]
		assert.Len(t, c.Scheduled(topic), 1)
		assert.ErrorContains(t, c.WaitConsumed(ended, group, topic), "1 popped messages of "+popRetries)

		w.ok(protocol.NewCommand(protocol.ReqSendBack,
			&protocol.SendBackRequest{Group: group, LogOffset: c.Messages(popRetries)[0].LogOffset, DelayLevel: -1, OriginTopic: topic}, nil))
		w.ok(ack(retry))
		assert.NoError(t, c.WaitConsumed(ended, group, topic))
		assert.Equal(t, topic, c.DeadLetters(group)[0].Topic)
	})
}

func TestScheduledCountsTheDelayLevelThatARetryWaitsAgain(t *testing.T) {
	wireInBubble(t, func(t *testing.T, c *mockbroker.Cluster, dial func() *wire) {
		w := dial()
		w.ok(send(topic, "x", protocol.PropDelayLevel, "5"))
		c.Advance(time.Minute)
		w.pop()
		due := c.Now().Add(invisible + time.Minute)
		for _, step := range []time.Duration{invisible, time.Minute} {
			assert.Empty(t, w.pop())
			assert.WithinDuration(t, due, c.Scheduled(topic)[0].DeliverAt, 0)
			c.Advance(step)
		}
		assert.Len(t, w.pop(), 1)
	})
}

func TestADeletedTopicsPoppedMessagesDoNotReturn(t *testing.T) {
	t.Parallel()
	c, w := start(t, mockbroker.Options{})
	w.sendAll("old")
	w.pop()
	w.ok(protocol.NewCommand(protocol.ReqDeleteTopic, &protocol.TopicRequest{Topic: topic}, nil))
	w.sendAll("new")
	c.Advance(invisible)
	assert.Equal(t, []string{"new"}, poppedBodies(w.pop()))
}

func TestAMessageWithLongPropertiesIsNotLostInARetry(t *testing.T) {
	t.Parallel()
	var logged strings.Builder
	c, w := start(t, mockbroker.Options{Logger: slog.New(slog.NewTextHandler(&logged, nil))})
	w.ok(send(topic, "no room for a receipt", "own", strings.Repeat("x", protocol.MaxPropertiesBytes-170)))
	w.ok(send(topic, "no room for a copy", "own", strings.Repeat("x", protocol.MaxPropertiesBytes-120)))
	require.Len(t, w.pop(), 2)
	c.Advance(invisible)

	retries := w.pop()
	require.Equal(t, []string{"no room for a receipt"}, poppedBodies(retries))
	w.ok(ack(retries[0]))
	assert.Equal(t, []string{"no room for a copy"}, bodies(c.Scheduled(topic)))
	require.NoError(t, c.Close())
	assert.Contains(t, logged.String(), "retry offset 1 of queue 0 of orders for group billing")
}

func TestWhatPopLacksIsRefused(t *testing.T) {
	t.Parallel()
	_, w := start(t, mockbroker.Options{})
	w.sendAll("x")
	ordered := popHeader(0)
	ordered.Orderly = true
	m := w.pop()[0]
	m.ReviveQueue = 999
	for _, req := range []*remoting.Command{protocol.NewCommand(protocol.ReqPop, ordered, nil), ack(m), batchAck(m), change(m, 0, false)} {
		resp := w.call(req)
		assert.EqualValues(t, protocol.NotSupported, resp.Code)
		assert.Contains(t, resp.Remark, "ordered POP")
	}
	const peek = 200052
	assert.Contains(t, w.call(&remoting.Command{Code: peek}).Remark, "not supported")
}

func TestANewGroupThatPopsFromTheLastMessageOfAnOldQueueGetsThatOne(t *testing.T) {
	t.Parallel()
	c, w := start(t, mockbroker.Options{Retention: time.Hour})
	w.sendAll("expired")
	c.Advance(2 * time.Hour)
	w.sendAll("older", "last")
	h := popHeader(0)
	h.InitMode = protocol.PopFromLast
	assert.Equal(t, []string{"last"}, poppedBodies(w.poppedIn(w.call(protocol.NewCommand(protocol.ReqPop, h, nil)))))
}

func TestAFailoverLosesNoPoppedMessage(t *testing.T) {
	t.Parallel()
	c, old := startPair(t, mockbroker.Options{})
	promoted := connect(t, c.Replica(0))
	old.sendAll("acked before", "acked after", "acked on the old master", "never acked")
	msgs := old.pop()
	old.ok(ack(msgs[0]))
	c.Advance(copyInterval)
	old.sendAll("popped from the replica")
	require.Len(t, promoted.pop(), 1)
	require.Empty(t, promoted.pop())

	require.NoError(t, c.Failover(0))
	afterFailover := promoted.pop()
	require.Equal(t, []string{"popped from the replica"}, poppedBodies(afterFailover))
	promoted.ok(batchAck(msgs[1], afterFailover[0]))
	old.ok(ack(msgs[2]))
	c.Advance(invisible)
	assert.ElementsMatch(t, []string{"acked on the old master", "never acked"}, poppedBodies(promoted.pop()))
}

// sendBatch sends that many messages in one request.
func sendBatch(count int) *remoting.Command {
	var body []byte
	for i := range count {
		body = protocol.Entry{Body: fmt.Append(nil, i)}.Append(body, nil)
	}
	return protocol.NewCommand(protocol.ReqSend, &protocol.SendRequest{Topic: topic, Batch: true}, body)
}

// popAndRevive has that many messages in flight at once. It acknowledges a third, changes a third, and lets the rest expire.
func popAndRevive(t testing.TB, count int) {
	c, w := start(t, mockbroker.Options{})
	for range count / 300 {
		w.ok(sendBatch(300))
	}
	popAll := func() (all []popped) {
		for more := w.pop(); len(more) > 0; more = w.pop() {
			all = append(all, more...)
		}
		return all
	}
	inFlight := popAll()
	require.Len(t, inFlight, count)
	for i := 0; i < count; i += 3 {
		w.ok(ack(inFlight[i]))
		w.change(inFlight[i+1], invisible/2)
	}
	c.Advance(invisible)
	retries := popAll()
	require.Len(t, retries, count/3*2)
	w.ok(batchAck(retries...))
	require.Empty(t, c.Scheduled(topic))
}

func TestManyMessagesCanBeInFlight(t *testing.T) {
	t.Parallel()
	popAndRevive(t, testrun.SizeWithoutRace(3000, 102_000))
}

func BenchmarkMessagesInFlight(b *testing.B) {
	for _, count := range []int{30_000, 300_000} {
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			for b.Loop() {
				popAndRevive(b, count)
			}
			b.ReportMetric(float64(b.Elapsed().Microseconds())/float64(b.N*count), "µs/message")
		})
	}
}
