package producer_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/internal/test/testenv"
	"github.com/rocketmq/rocketmq/mockbroker"
	"github.com/rocketmq/rocketmq/producer"
	"github.com/rocketmq/rocketmq/remoting"
)

// A staticStub is two brokers and a name server, on which the topic is static and has one queue.
type staticStub struct {
	// These are indexes of brokers.
	leader, routedLeader atomic.Int64
	stored               [2]harness.Log[string]
}

func useStaticStub(h *harness.Harness) *staticStub {
	s := new(staticStub)
	masters := []testenv.Broker{{Name: "a"}, {Name: "b"}}
	for i := range masters {
		masters[i].Addr = stubServer(h, func(req *remoting.Command) *remoting.Command {
			switch {
			case req.Code != protocol.ReqSend:
				return &remoting.Command{}
			case s.leader.Load() != int64(i):
				return &remoting.Command{Code: protocol.NotLeaderForQueue}
			}
			s.stored[i].Add(string(req.Body))
			return protocol.NewCommand(protocol.Success, &protocol.SendResponse{OffsetIDs: "id"}, nil)
		})
	}
	route, err := protocol.Unmarshal[protocol.TopicRoute](routeOver(masters...))
	require.NoError(h.T, err)
	routeBy(h, func() []byte {
		static := route
		i := s.routedLeader.Load()
		static.Mappings = map[string]protocol.MappingInfo{masters[i].Name: {TotalQueues: 1, Epoch: i, Led: map[int]int{0: 0}}}
		return protocol.Marshal(static)
	})
	return s
}

func TestASendWaitsForTheRouteToShowAQueuesNewLeader(t *testing.T) {
	inBubble(t, mockbroker.Options{}, func(t *testing.T, h *harness.Harness) {
		s := useStaticStub(h)
		p := newProducer(h, producer.Options{MaxAttempts: 1})
		require.NoError(t, p.SendOneway(h.Ctx, message("before")))

		s.leader.Store(1)
		time.AfterFunc(200*time.Millisecond, func() { s.routedLeader.Store(1) })
		require.NoError(t, p.SendOneway(h.Ctx, message("after")))
		assert.Equal(t, []string{"before"}, s.stored[0].All())
		assert.Equal(t, []string{"after"}, s.stored[1].All())
	})
}

func TestASendFailsAsNotStoredIfNoOtherLeaderAppears(t *testing.T) {
	inBubble(t, mockbroker.Options{}, func(t *testing.T, h *harness.Harness) {
		useStaticStub(h).leader.Store(1)
		_, err := newProducer(h, producer.Options{}).Send(h.Ctx, message("x"))
		require.ErrorContains(t, err, "the name servers list no other leader")
		assert.NotErrorIs(t, err, rocketmq.ErrOutcomeUnknown)
	})
}

func TestAStaticTopicRefusesWhatAMoveCouldLose(t *testing.T) {
	inBubble(t, mockbroker.Options{}, func(t *testing.T, h *harness.Harness) {
		s := useStaticStub(h)
		commit := func(context.Context, *rocketmq.Received) (producer.TxState, error) { return producer.TxCommit, nil }
		p := newProducer(h, producer.Options{Group: "g", Topics: []string{topic}, CheckTransaction: commit})
		for name, msg := range map[string]*rocketmq.Message{
			"a level":    {Topic: topic, Body: []byte("x"), DelayLevel: 1},
			"a time":     {Topic: topic, Body: []byte("x"), DeliverAt: time.Now().Add(time.Hour)},
			"a priority": {Topic: topic, Body: []byte("x"), Properties: map[string]string{protocol.PropPriority: "1"}},
		} {
			_, err := p.Send(h.Ctx, msg)
			assert.ErrorIs(t, err, rocketmq.ErrUnsupported, name)
			assert.ErrorContains(t, err, "is static", name)
			_, err = p.SendBatch(h.Ctx, []*rocketmq.Message{msg})
			assert.ErrorContains(t, err, "is static", name)
		}
		_, err := p.SendTransaction(h.Ctx, message("x"), func(context.Context, producer.Result) (producer.TxState, error) {
			t.Error("the local transaction ran")
			return producer.TxCommit, nil
		})
		assert.ErrorIs(t, err, rocketmq.ErrUnsupported)
		assert.Empty(t, s.stored[0].All())
	})
}
