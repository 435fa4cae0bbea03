package operator

import (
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
	if h.Stacks {
		stacks := make([]byte, maxStackBytes)
		info.Stacks = string(stacks[:runtime.Stack(stacks, true)])
	}
	req.Reply(&remoting.Command{Body: protocol.Marshal(info)})
	return nil
}

// properties has the keys that Java's tools read.
func (s *Server) properties() map[string]string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return map[string]string{
		"PROP_CONSUME_TYPE":             s.opts.ConsumeType,
		"PROP_CONSUMER_START_TIMESTAMP": strconv.FormatInt(s.startedAt.UnixMilli(), 10),
		"PROP_CONSUMEORDERLY":           strconv.FormatBool(s.opts.Orderly),
		"PROP_THREADPOOL_CORE_SIZE":     strconv.Itoa(s.opts.Concurrency),
		"PROP_NAMESERVER_ADDR":          strings.Join(s.env.Cluster.Config().NameServers, ";"),
		"PROP_CLIENT_VERSION":           "V5_3_3", // the release whose protocol this library speaks
		"consumerGroup":                 s.env.WireGroup(),
		"allocateMessageQueueStrategy":  s.opts.Strategy,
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
	}
	if q.Position < q.Next {
		state.MinOffset = q.Position
		state.MaxOffset = q.Next - 1
	}
	return state
}

// millis is 0 for the zero time.
func millis(t time.Time) int64 { return max(t.UnixMilli(), 0) }
