package interop

import (
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/internal/test/testenv"
)

const (
	brokerA = "broker-a"
	brokerB = "broker-b"
	// segmentBlock is what mqadmin rounds the start of a new segment up to.
	segmentBlock = 10_000
)

// A staticTopic makes the requests of mqadmin updateStaticTopic and remappingStaticTopic, one step at a time.
type staticTopic struct {
	h        *harness.Harness
	segments [][]protocol.Segment // by logical id
	physical map[string]int       // how many queues each broker has
	epoch    int64
}

// useStaticTopic creates a static topic, and sets h.Topic and h.Queues to it. Its queues are on broker-a and broker-b in turn.
func useStaticTopic(h *harness.Harness, queues int) *staticTopic {
	h.T.Helper()
	h.Topic = testenv.Name("static")
	s := &staticTopic{h: h, physical: map[string]int{}, epoch: time.Now().UnixMilli()}
	for id := range queues {
		broker := h.Brokers[id%2].Name
		s.segments = append(s.segments, []protocol.Segment{{Broker: broker, QueueID: s.physical[broker]}})
		s.physical[broker]++
	}
	s.tell(brokerA)
	s.tell(brokerB)
	h.Queues = h.QueuesOf(h.Topic)
	require.Len(h.T, h.Queues, queues)
	return s
}

// move moves every queue that is not there yet to a broker.
func (s *staticTopic) move(to string) {
	s.h.T.Helper()
	finish := s.beginMove(to)
	finish()
}

// beginMove leaves the queues with their new leader, which takes sends but has no offsets for them until finish is called.
func (s *staticTopic) beginMove(to string) (finish func()) {
	s.h.T.Helper()
	from := brokerA
	if to == brokerA {
		from = brokerB
	}
	var moved []int
	for id, segments := range s.segments {
		if segments[len(segments)-1].Broker == from {
			moved = append(moved, id)
			s.segments[id] = append(segments, protocol.Segment{Generation: len(segments), Broker: to, QueueID: s.physical[to], LogicalStart: -1})
			s.physical[to]++
		}
	}
	s.awaitForwarding(to, from)
	s.epoch += 1000
	s.tell(to)
	s.tell(from)
	return func() {
		for _, id := range moved {
			segments := s.segments[id]
			old := segments[len(segments)-2]
			end := old.Logical(s.h.End(old.Queue(s.h.Topic)))
			segments[len(segments)-1].LogicalStart = (end + segmentBlock*3/2) / segmentBlock * segmentBlock
		}
		s.tell(to)
	}
}

// tell gives a broker the segments of each queue that it has a part of, and waits until the route shows that.
func (s *staticTopic) tell(broker string) {
	h := s.h
	h.T.Helper()
	topic := h.Client.Namespace().Wrap(h.Topic)
	detail := protocol.MappingDetail{Topic: topic, Broker: broker, Segments: map[int][]protocol.Segment{}}
	detail.MappingInfo = protocol.MappingInfo{Scope: protocol.GlobalScope, TotalQueues: len(s.segments), Epoch: s.epoch}
	for id, segments := range s.segments {
		if slices.ContainsFunc(segments, func(s protocol.Segment) bool { return s.Broker == broker }) {
			detail.Segments[id] = segments
		}
	}
	count := int32(s.physical[broker])
	header := protocol.CreateTopicRequest{
		Topic: topic, TemplateTopic: protocol.TemplateTopic, ReadQueues: count, WriteQueues: count,
		Perm: protocol.PermRead | protocol.PermWrite, FilterType: "SINGLE_TAG",
	}
	// A name server drops a registration that has the same data version as a concurrent one, so the request is repeated.
	h.Await("the route to show the mapping", func() bool {
		h.AskAt(s.addrOf(broker), protocol.NewCommand(protocol.ReqCreateStaticTopic, &header, protocol.Marshal(detail)))
		resp, err := h.Client.CallNameServer(h.Ctx, protocol.NewCommand(protocol.ReqRoute, &protocol.TopicRequest{Topic: topic}, nil))
		if err != nil {
			return false
		}
		route, err := protocol.Unmarshal[protocol.TopicRoute](resp.Body)
		require.NoError(h.T, err)
		hasQueues := slices.ContainsFunc(route.Queues, func(q protocol.QueueData) bool { return q.Broker == broker && q.ReadQueues == int(count) })
		return hasQueues && route.Mappings[broker].Epoch == s.epoch
	})
}

// forwarding has each pair of addresses for which awaitForwarding has returned.
var forwarding sync.Map

// awaitForwarding waits until one broker can pass requests on to another. It learns the addresses 10 s after it starts.
func (s *staticTopic) awaitForwarding(from, to string) {
	h := s.h
	h.T.Helper()
	pair := [2]string{s.addrOf(from), s.addrOf(to)}
	if _, known := forwarding.Load(pair); known {
		return
	}
	topic := testenv.Name("forwarding")
	detail := protocol.MappingDetail{Topic: topic, Broker: from, MappingInfo: protocol.MappingInfo{Scope: protocol.GlobalScope, TotalQueues: 1}}
	detail.Segments = map[int][]protocol.Segment{0: {{Broker: to}, {Generation: 1, Broker: from, LogicalStart: segmentBlock}}}
	header := protocol.CreateTopicRequest{Topic: topic, TemplateTopic: protocol.TemplateTopic, ReadQueues: 1, WriteQueues: 1, FilterType: "SINGLE_TAG"}
	h.AskAt(s.addrOf(from), protocol.NewCommand(protocol.ReqCreateStaticTopic, &header, protocol.Marshal(detail)))
	h.Await("the brokers to know each other", func() bool {
		_, err := h.Client.Call(h.Ctx, s.addrOf(from), protocol.NewCommand(protocol.ReqMinOffset, &protocol.QueueRequest{Topic: topic}, nil))
		return err == nil
	})
	forwarding.Store(pair, true)
}

func (s *staticTopic) addrOf(broker string) string {
	i := slices.IndexFunc(s.h.Brokers, func(b testenv.Broker) bool { return b.Name == broker })
	return s.h.Brokers[i].Addr
}

// onStatic returns a harness on the shared 5.x cluster, in a namespace, and makes the test parallel.
func onStatic(t *testing.T) *harness.Harness {
	t.Parallel()
	return Shared(t, V5).In("ns")
}

func offsetsOf(msgs []*rocketmq.Received) (offsets []int64) {
	for _, m := range msgs {
		offsets = append(offsets, m.Offset)
	}
	return offsets
}
