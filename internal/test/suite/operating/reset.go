package operating

import (
	"bytes"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/admin"
	"github.com/rocketmq/rocketmq/consumer"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/remoting"
)

// resetsOnBroker reports whether the cluster has useServerSideResetOffset on, as it is by default from 5.2.0.
func resetsOnBroker(h *harness.Harness) bool {
	settings := h.AskAt(h.Brokers[0].Addr, &remoting.Command{Code: protocol.ReqBrokerConfig}).Body
	return bytes.Contains(settings, []byte("useServerSideResetOffset=true"))
}

// ResetsThroughMembers tests SetOffsets and Reset on brokers that can reset a group only through its members, as 4.9 and 5.1 do.
// It turns useServerSideResetOffset off for a while if it is on, so no other test may use the cluster.
func ResetsThroughMembers(t *testing.T, h *harness.Harness) {
	if resetsOnBroker(h) {
		for _, b := range h.Brokers {
			h.UpdateBrokerConfig(b.Addr, "useServerSideResetOffset=false")
			defer h.UpdateBrokerConfig(b.Addr, "useServerSideResetOffset=true")
		}
	}
	for name, body := range map[string]harness.Body{
		"AGroupWithNoOffsetsIsMoved":             aGroupWithNoOffsetsIsMoved,
		"ASingleQueueIsMovedAndNoOther":          aSingleQueueIsMovedAndNoOther,
		"AMemberAdoptsOnlyAStoredOffset":         aMemberAdoptsOnlyAStoredOffset,
		"AnotherLibrarysMemberIsMovedOnlyByTime": anotherLibrarysMemberIsMovedOnlyByTime,
		"AGroupIsResetRunningOrStopped":          aGroupIsResetRunningOrStopped,
		"AStuckMessageIsShownAndSkipped":         aStuckMessageIsShownAndSkipped,
	} {
		t.Run(name, func(t *testing.T) { body(t, h.For(t)) })
	}
}

func aGroupWithNoOffsetsIsMoved(t *testing.T, h *harness.Harness) {
	a, q := h.Admin(), lastBrokersQueue(h, CreateTopic(h, ""), 1)
	Fill(h, q, 0, 3)
	require.NoError(t, a.CreateGroup(h.Ctx, h.Group, admin.GroupOptions{}))
	_, err := a.SetOffsets(h.Ctx, h.Group, offsets{q: 2})
	require.NoError(t, err)
	require.EqualValues(t, 2, h.Committed(q))
}

func aSingleQueueIsMovedAndNoOther(t *testing.T, h *harness.Harness) {
	topic := CreateTopic(h, "")
	q, other := lastBrokersQueue(h, topic, 0), lastBrokersQueue(h, topic, 1)
	Fill(h, q, 0, 3)
	Fill(h, other, 10, 2)
	// The member has handled more than it has committed, so a push of the committed offsets would take it back.
	in := Consume(h, consumer.PushOptions{Group: h.Group, CommitInterval: time.Hour, Concurrency: 1}, nil, topic)
	in.Await(5)

	_, err := h.Admin().SetOffsets(h.Ctx, h.Group, offsets{q: 1})
	require.NoError(t, err)
	require.Equal(t, []string{"1", "2"}, harness.Bodies(in.Await(7)[5:]))
	Fill(h, other, 12, 1)
	require.Equal(t, []string{"12"}, harness.Bodies(in.Await(8)[7:]))
}

// A broker passes the request on for an account that may only look at the group.
func aMemberAdoptsOnlyAStoredOffset(t *testing.T, h *harness.Harness) {
	a, q := h.Admin(), lastBrokersQueue(h, CreateTopic(h, ""), 0)
	Fill(h, q, 0, 3)
	Consume(h, consumer.PushOptions{Group: h.Group}, nil, q.Topic).Await(3)
	h.AwaitCommitted(q, 3)
	members, err := a.Members(h.Ctx, h.Group)
	require.NoError(t, err)

	resp := h.Ask(q, protocol.NewCommand(protocol.ReqRunningInfo, &protocol.AdoptOffsetRequest{
		RunningInfoRequest: protocol.RunningInfoRequest{Group: h.Group, ClientID: members[0].ID}, Topic: q.Topic, Broker: q.Broker, Offset: 100,
	}, nil))
	require.JSONEq(t, `{"goMoved":false}`, string(resp.Body))
	require.EqualValues(t, 3, QueueOf(h, h.Group, q).Owners[0].Offset)
}

func anotherLibrarysMemberIsMovedOnlyByTime(t *testing.T, h *harness.Harness) {
	a, q := h.Admin(), lastBrokersQueue(h, CreateTopic(h, ""), 0)
	Fill(h, q, 0, 3)
	since := tick(h, h.Stored(q.Topic, 3)[2])
	Fill(h, q, 3, 2)
	member := joinAsStranger(h, q.Topic, rocketmq.Filter{}, true)
	_, err := a.Reset(h.Ctx, h.Group, q.Topic, rocketmq.Latest())
	if h.V5 { // 4.x makes up the missing offsets for us, and then refuses the reset
		require.ErrorIs(t, err, rocketmq.ErrUnsupported)
	}
	require.Error(t, err)
	for _, each := range h.QueuesOf(q.Topic) {
		h.SetCommitted(each, 0)
	}
	h.SetCommitted(q, 1)

	_, err = a.SetOffsets(h.Ctx, h.Group, offsets{q: 2})
	require.ErrorIs(t, err, rocketmq.ErrUnsupported)
	require.ErrorContains(t, err, "stop the group first")
	_, err = a.Reset(h.Ctx, h.Group, q.Topic, rocketmq.AtOffset(2))
	require.ErrorIs(t, err, rocketmq.ErrUnsupported)
	require.EqualValues(t, 1, h.Committed(q))
	require.Empty(t, member.All())

	for i, step := range []struct {
		to          rocketmq.Position
		least, most int64
	}{{rocketmq.Latest(), 5, 5}, {rocketmq.Earliest(), 0, 0}, {rocketmq.AtTime(since), 0, 3}} {
		previous, err := a.Reset(h.Ctx, h.Group, q.Topic, step.to)
		require.NoError(t, err)
		require.EqualValues(t, 1, previous[q])
		var told []int64
		h.Await("the member to hear of it", func() bool {
			told = nil
			for _, table := range member.All() {
				if offset, has := table[protocol.MessageQueue(q)]; has {
					told = append(told, offset)
				}
			}
			return len(told) > i
		})
		require.GreaterOrEqual(t, told[i], step.least, step.to)
		require.LessOrEqual(t, told[i], step.most, step.to)
	}
}

func aGroupIsResetRunningOrStopped(t *testing.T, h *harness.Harness) {
	a, q := h.Admin(), lastBrokersQueue(h, CreateTopic(h, ""), 0)
	Fill(h, q, 0, 3)
	since := tick(h, h.Stored(q.Topic, 3)[2])
	Fill(h, q, 3, 2)
	in := Consume(h, consumer.PushOptions{Group: h.Group}, nil, q.Topic)
	in.Await(5)
	h.AwaitCommitted(q, 5)

	previous, err := a.Reset(h.Ctx, h.Group, q.Topic, rocketmq.AtTime(since))
	require.NoError(t, err)
	require.EqualValues(t, 5, previous[q])
	Fill(h, q, 5, 1) // ends the pull that the broker is holding
	require.ElementsMatch(t, []string{"3", "4", "5"}, harness.Bodies(in.Await(8)[5:]))
	h.AwaitCommitted(q, 6)
	h.Close(in)

	previous, err = a.Reset(h.Ctx, h.Group, q.Topic, rocketmq.Earliest())
	require.NoError(t, err)
	require.EqualValues(t, 6, previous[q])
	require.Zero(t, h.Committed(q))
	_, err = a.SetOffsets(h.Ctx, h.Group, previous)
	require.NoError(t, err)
	require.EqualValues(t, 6, h.Committed(q))
}
