package interop

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/admin"
	"github.com/rocketmq/rocketmq/consumer"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/internal/test/suite/operating"
	"github.com/rocketmq/rocketmq/producer"
	"github.com/rocketmq/rocketmq/remoting"
)

// storeApart stores n messages in q, each in a millisecond of its own. A message's body is also its key.
func storeApart(h *harness.Harness, q rocketmq.Queue, n int) {
	for range n {
		body := strconv.FormatInt(h.End(q), 10)
		h.Store(&rocketmq.Message{Target: q, Keys: []string{body}, Body: []byte(body)})
		stored := time.Now().UnixMilli()
		h.Await("the clock to move", func() bool { return time.Now().UnixMilli() > stored+1 })
	}
}

// threeSegments are the offsets of the messages that useThreeSegments stores.
var threeSegments = []int64{0, 1, 2, 10000, 10001, 10002, 20000, 20001, 20002}

// useThreeSegments returns a logical queue that has gone from broker-b to broker-a and back. Its physical ids are 0, 1
// and 1, so they differ from each other and from its logical id 1.
func useThreeSegments(h *harness.Harness) rocketmq.Queue {
	s := useStaticTopic(h, 2)
	q := h.Queues[1]
	storeApart(h, q, 3)
	s.move(brokerA)
	storeApart(h, q, 3)
	s.move(brokerB)
	storeApart(h, q, 3)
	return q
}

func lagOf(h *harness.Harness, a *admin.Client, q rocketmq.Queue) admin.QueueLag {
	h.T.Helper()
	lags, err := a.Lag(h.Ctx, h.Group)
	require.NoError(h.T, err)
	for _, lag := range lags {
		if lag.Queue == q {
			return lag
		}
	}
	require.Fail(h.T, "the queue has no lag", "%v is not in %v", q, lags)
	return admin.QueueLag{}
}

func TestStaticAdminReadsFindsAndResetsAcrossGaps(t *testing.T) {
	h := onStatic(t)
	q := useThreeSegments(h)
	a := h.Admin()
	require.NoError(t, a.CreateGroup(h.Ctx, h.Group, admin.GroupOptions{}))

	queues, err := a.Queues(h.Ctx, h.Topic)
	require.NoError(t, err)
	assert.Equal(t, []rocketmq.Queue{{Topic: h.Topic, Broker: "__syslo__global__"}, q}, queues)
	assert.NoError(t, a.CreateTopic(h.Ctx, h.Topic, admin.TopicOptions{}))
	assert.ErrorIs(t, a.CreateTopic(h.Ctx, h.Topic, admin.TopicOptions{QueuesPerBroker: 8}), rocketmq.ErrUnsupported)

	all, next, err := a.Read(h.Ctx, q, rocketmq.Earliest(), 100)
	require.NoError(t, err)
	require.Equal(t, threeSegments, offsetsOf(all))
	assert.Equal(t, rocketmq.AtOffset(20003), next)

	info, err := a.DescribeTopic(h.Ctx, h.Topic)
	require.NoError(t, err)
	assert.True(t, info.Static)
	assert.Equal(t, admin.QueueInfo{Queue: q, Readable: true, Writable: true, End: 20003, LastStoredAt: all[8].StoredAt}, info.Queues[1])
	tailed := operating.Tail(h, h.Topic, rocketmq.Earliest(), rocketmq.Filter{}).Take(len(all))
	assert.Equal(t, threeSegments, offsetsOf(tailed))
	assert.Equal(t, q, tailed[0].Queue)

	for i := len(all) - 1; i >= 0; i-- { // so that the group goes back over each gap
		m := all[i]
		assert.Equal(t, q, m.Queue)
		plan, err := a.PlanReset(h.Ctx, h.Group, h.Topic, rocketmq.AtTime(m.StoredAt))
		require.NoError(t, err)
		require.Equal(t, m.Offset, plan[q])
		_, err = a.SetOffsets(h.Ctx, h.Group, plan)
		require.NoError(t, err)
		lag := lagOf(h, a, q)
		assert.Equal(t, [3]int64{0, m.Offset, 20003}, [3]int64{lag.Start, lag.Committed, lag.End})
		assert.EqualValues(t, len(all)-i, lag.Waiting())
		assert.Equal(t, m.StoredAt, lag.OldestAt)

		var found []*rocketmq.Received
		h.Await("the index", func() bool {
			found, _, err = a.FindByKey(h.Ctx, h.Topic, string(m.Body), time.Time{}, time.Time{})
			require.NoError(t, err)
			return len(found) > 0
		})
		for _, id := range []string{m.ID, m.OffsetID()} {
			byID, err := a.FindByID(h.Ctx, h.Topic, id)
			require.NoError(t, err)
			found = append(found, byID...)
		}
		require.Len(t, found, 3)
		for _, f := range found {
			assert.Equal(t, q, f.Queue)
			assert.Equal(t, m.Offset, f.Offset)
		}
	}

	_, err = a.SetOffsets(h.Ctx, h.Group, map[rocketmq.Queue]int64{q: 3})
	require.NoError(t, err)
	assert.Equal(t, all[3].StoredAt, lagOf(h, a, q).OldestAt, "the oldest message lies beyond the gap")
	c := h.Push(consumer.PushOptions{}, nil)
	assert.ElementsMatch(t, threeSegments[3:], offsetsOf(harness.Messages(h.AwaitCalls(6))))
	assert.Len(t, operating.QueueOf(h, h.Group, q).Owners, 1)
	_, err = a.SetOffsets(h.Ctx, h.Group, map[rocketmq.Queue]int64{q: 0})
	assert.ErrorIs(t, err, rocketmq.ErrUnsupported)
	h.Close(c)
	assert.Zero(t, lagOf(h, a, q).Waiting())
}

func TestStaticPullSeeksAndCommitsAcrossGaps(t *testing.T) {
	h := onStatic(t)
	q := useThreeSegments(h)
	c := h.Pull(consumer.PullOptions{ManualCommit: true}, q) // it sends no heartbeat, so no broker knows its group
	all := harness.Messages(h.Poll(c, 9))
	require.Equal(t, threeSegments, offsetsOf(all))
	require.NoError(t, c.Commit(h.Ctx, all...))
	assert.EqualValues(t, 20003, h.Committed(q))

	require.NoError(t, c.Seek(h.Ctx, q, rocketmq.AtTime(all[1].StoredAt)))
	h.AwaitCommitted(q, 1)
	assert.Equal(t, threeSegments[1:], offsetsOf(harness.Messages(h.Poll(c, 8))))
	require.NoError(t, c.Seek(h.Ctx, q, rocketmq.AtOffset(15000)))
	assert.Equal(t, threeSegments[6:], offsetsOf(harness.Messages(h.Poll(c, 3))))
	require.NoError(t, c.Seek(h.Ctx, q, rocketmq.Latest()))
	h.AwaitCommitted(q, 20003)
}

func TestStaticOffsetPastTheEndIsCorrected(t *testing.T) {
	h := onStatic(t)
	h.Faults.Allow("pull")
	useStaticTopic(h, 1)
	q := h.Queues[0]
	h.Send(2)
	c := h.Pull(consumer.PullOptions{}, q)
	h.Poll(c, 2)
	require.NoError(t, c.Seek(h.Ctx, q, rocketmq.AtOffset(500)))
	assert.ErrorContains(t, h.Faults.Await("pull"), "offset 500 is out of range")
	sent := h.Send(1)
	assert.Equal(t, sent, harness.Bodies(h.Poll(c, 1)))
}

// An operator's mqadmin can stop between its steps, and leave the topic so for a long time.
func TestStaticTopicWorksInTheMiddleOfAMove(t *testing.T) {
	h := onStatic(t)
	s := useStaticTopic(h, 2)
	q := h.Queues[0]
	p := h.Producer(producer.Options{MaxAttempts: 1})
	oneway := h.Producer(producer.Options{})
	to := func(body string) *rocketmq.Message {
		return &rocketmq.Message{Topic: h.Topic, Target: q, Body: []byte(body)}
	}
	harness.SendOne(t, p, to("a"))
	harness.SendOne(t, oneway, to("b"))
	h.Await("the messages to be visible", func() bool { return h.End(q) == 2 })

	finish := s.beginMove(brokerB)
	results, err := p.SendBatch(h.Ctx, []*rocketmq.Message{to("c"), to("d")})
	require.NoError(t, err, "a move costs no attempt")
	for _, res := range results {
		assert.Equal(t, q, res.Queue)
		assert.EqualValues(t, -1, res.Offset)
	}
	require.NoError(t, oneway.SendOneway(h.Ctx, to("e")))

	h.Start = rocketmq.Latest()
	h.Push(consumer.PushOptions{Concurrency: 1}, nil)
	assert.EqualValues(t, 2, h.Committed(q))
	lag := lagOf(h, h.Admin(), q)
	assert.EqualValues(t, 2, lag.End)

	finish()
	calls := h.AwaitCalls(3)
	assert.Equal(t, []string{"c", "d", "e"}, harness.Bodies(calls))
	assert.Equal(t, []int64{10000, 10001, 10002}, offsetsOf(harness.Messages(calls)))
	results, err = p.SendBatch(h.Ctx, []*rocketmq.Message{to("f"), to("g")})
	require.NoError(t, err)
	assert.EqualValues(t, 10004, results[1].Offset)
}

// A send-back names a message by its offset in the leader's own log, where another broker's message is not.
func TestStaticRetriesAndDeadLettersOfMessagesOnTheOldBroker(t *testing.T) {
	h := onStatic(t)
	s := useStaticTopic(h, 1)
	bodies := h.Send(2)
	s.move(brokerB)
	bodies = append(bodies, h.Send(2)...)

	var sentBack harness.Log[int64]
	h.NewTap().OnRequest(func(req *remoting.Command) {
		var header protocol.SendBackRequest
		if req.Code == protocol.ReqSendBack && assert.NoError(t, protocol.DecodeFields(req.Fields, &header)) {
			sentBack.Add(header.LogOffset)
		}
	})
	c := h.Push(consumer.PushOptions{MaxAttempts: 2}, harness.FailFirst(2))
	h.AwaitDeadLetters(len(bodies))
	h.Close(c)
	assert.ElementsMatch(t, append(bodies, bodies...), harness.Bodies(h.Calls.All()))

	a := h.Admin()
	onLeader, _, err := a.Read(h.Ctx, h.Queues[0], rocketmq.AtOffset(segmentBlock), 2)
	require.NoError(t, err)
	assert.Subset(t, []int64{onLeader[0].LogOffset, onLeader[1].LogOffset}, sentBack.All())

	for m, err := range a.DeadLetters(h.Ctx, h.Group, time.Time{}) {
		require.NoError(t, err)
		assert.Equal(t, h.Topic, m.Topic)
		require.NoError(t, a.Redrive(h.Ctx, h.Group, m))
	}
	h.Push(consumer.PushOptions{}, nil)
	assert.ElementsMatch(t, bodies, harness.Bodies(h.AwaitCalls(3 * len(bodies))[2*len(bodies):]))
}

// This is why the producer refuses a delayed message on a static topic. A transaction's commit takes the same way.
func TestStaticBrokerDeliversADelayedMessageWhereNobodyReads(t *testing.T) {
	h := onStatic(t)
	s := useStaticTopic(h, 1)
	q := h.Queues[0]
	s.awaitForwarding(brokerB, brokerA)
	header := protocol.SendRequest{
		Group: "raw", Topic: h.Client.Namespace().Wrap(h.Topic), TemplateTopic: protocol.TemplateTopic, TemplateQueues: 1,
		Properties: string(protocol.AppendProperty(nil, protocol.PropDelayLevel, "2")),
	}
	h.Ask(q, protocol.NewCommand(protocol.ReqSend, &header, []byte("late")))
	s.move(brokerB)

	oldSegment := rocketmq.Queue{Topic: h.Topic, Broker: brokerA}
	h.Await("the message to be in the old segment", func() bool { return h.End(oldSegment) == 1 })
	assert.EqualValues(t, segmentBlock, h.End(q), "a group that is at the end of the queue has gone past it")

	_, err := h.Producer(producer.Options{}).Send(h.Ctx, &rocketmq.Message{Topic: h.Topic, DelayLevel: 1, Body: []byte("x")})
	assert.ErrorIs(t, err, rocketmq.ErrUnsupported)
}
