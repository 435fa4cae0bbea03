package operator

import (
	"fmt"
	"runtime"
	"strconv"
	"strings"
	"time"

	"github.com/rocketmq/rocketmq/consumer/internal/queue"
	"github.com/rocketmq/rocketmq/internal/cluster"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/remoting"
)

const maxStackBytes = 1 << 20

func (s *Server) showOffsets(req *cluster.Request) error {
	var h protocol.ConsumerStatusRequest
	if err := s.decodeHeader(req, &h, &h.Group); err != nil {
		return err
	}
	offsets := protocol.QueueMap[int64]{}
	for _, q := range s.opts.Queues.Statuses() {
		wireQueue := s.env.NS.WrapQueue(q.Queue)
		if h.Topic == "" || h.Topic == wireQueue.Topic {
			offsets[wireQueue] = q.Position
		}
	}
	req.Reply(&remoting.Command{Body: protocol.Marshal(protocol.ConsumerStatus{Queues: offsets})})
	return nil
}

func (s *Server) showRunningInfo(req *cluster.Request) error {
	var h protocol.RunningInfoRequest
	if err := s.decodeHeader(req, &h, &h.Group); err != nil {
		return err
	}
	s.answerAside(req, func() *remoting.Command { return &remoting.Command{Body: protocol.Marshal(s.runningInfo(h.Stacks))} })
	return nil
}

// runningInfo runs the user's code, because it takes the text of a handler's error.
func (s *Server) runningInfo(withStacks bool) protocol.RunningInfo {
	info := protocol.RunningInfo{
		Properties:    s.properties(),
		Subscriptions: s.opts.Subscriptions(),
		Topics:        map[string]protocol.ConsumeStatus{},
		Queues:        protocol.QueueMap[protocol.QueueState]{},
	}
	for topic, rates := range s.opts.Meter.Rates() {
		info.Topics[s.env.NS.Wrap(topic)] = rates
	}
	for _, q := range s.opts.Queues.Statuses() {
		info.Queues[s.env.NS.WrapQueue(q.Queue)] = s.queueState(q)
	}
	if err := s.opts.Health(); err != nil {
		info.Properties[protocol.InfoFault] = shortText(err)
	}
	if withStacks {
		stacks := make([]byte, maxStackBytes)
		info.Stacks = string(stacks[:runtime.Stack(stacks, true)])
	}
	return info
}

// shortText survives an Error method that panics.
func shortText(err error) string { return strings.ToValidUTF8(fmt.Sprintf("%.1024v", err), "\ufffd") }

// properties has the keys that Java's tools and package admin read.
func (s *Server) properties() map[string]string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return map[string]string{
		protocol.InfoConsumeType:        s.opts.ConsumeType,
		"PROP_CONSUMER_START_TIMESTAMP": strconv.FormatInt(s.startedAt.UnixMilli(), 10),
		protocol.InfoOrderly:            strconv.FormatBool(s.opts.Orderly),
		"PROP_THREADPOOL_CORE_SIZE":     strconv.Itoa(s.opts.Concurrency),
		"PROP_NAMESERVER_ADDR":          strings.Join(s.env.Cluster.Config().NameServers, ";"),
		"PROP_CLIENT_VERSION":           "V5_3_3", // the release whose protocol this library speaks
		"consumerGroup":                 s.env.WireGroup(),
		"allocateMessageQueueStrategy":  s.opts.Strategy,
		protocol.InfoAdoptsOffset:       "true",
	}
}

func (s *Server) queueState(q queue.Status) protocol.QueueState {
	state := protocol.QueueState{
		Committed: q.Position,
		Count:     q.Backlog + q.InFlight,
		MiB:       q.Bytes >> 20,
		Dropped:   q.GivenUp,
		// The tools take an orderly queue that is not locked for stuck, even in broadcast, which takes no lock.
		Locked:   s.opts.Orderly && !q.LeaseOver,
		LockedAt: millis(q.LockedAt),
		PulledAt: millis(q.LastFetch),
		// They also take a queue for stuck if it has consumed nothing for long, but an idle queue is not.
		ConsumedAt: max(millis(q.LastTake), millis(q.LastFetch)),
		Attempt:    q.Attempt,
	}
	if q.Err != nil {
		state.Stuck = shortText(q.Err)
	}
	if q.Position < q.Next {
		state.MinOffset = q.Position
		state.MaxOffset = q.Next - 1
	}
	return state
}

// millis is 0 for the zero time.
func millis(t time.Time) int64 { return max(t.UnixMilli(), 0) }
