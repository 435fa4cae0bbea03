package mockbroker

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/mockbroker/internal/store"
)

// The tables that a shard keeps in its store's journal.
const (
	topicTable      = "topic"
	groupTable      = "group"
	forbiddenTable  = "forbidden" // the topics that groups may not read
	offsetTable     = "offset"
	progressTable   = "progress" // of each delay level, and of the timers
	checkpointTable = "checkpoint"
	modeTable       = "mode" // whether a group is told to pull or to pop a topic
)

// popAndRecallFormat is the first store format that may hold checkpoints and recalls. A release that does not know them
// would lose popped messages and deliver recalled ones.
const popAndRecallFormat = 2

const (
	choreInterval = time.Second // the longest that the master goes without looking for due work
	// segmentsPerRetention splits the log by age, so that even a small one expires in steps.
	segmentsPerRetention = 72
)

// A shard is the data behind one broker name, which its master and replica share and which outlives their restarts.
type shard struct {
	*Options
	cluster *Cluster
	name    string
	store   *store.Store
	brokers []*broker // in a fixed order, whatever their roles

	// mu guards all below, and the brokers and their servers. It is held while a request is served.
	mu      sync.Mutex
	topics  map[string]protocol.TopicConfig
	groups  map[string]protocol.GroupConfig
	offsets map[groupQueue]int64
	delays  []int64 // the next offset of each level
	timers  timerHeap
	halves  map[int64]*half // the undecided, by offset in the half queue

	lastTimer timer              // the last one that has fired
	recalled  map[recallKey]bool // by the recalls among the timers

	checkpoints     *checkpoints
	nextReviveQueue int32

	// dataVersion grows with each change to topics. Name servers tell by it whether a registration brings news.
	dataVersion int64

	// copiedOffsets is the replica's last copy of offsets. Only a failover uses it: asked for an offset, a replica
	// answers with its master's.
	copiedOffsets map[groupQueue]int64
	nextCopy      int64 // 0 unless both servers run

	stopChores                  context.CancelFunc
	alarm                       *time.Timer
	alarmAt                     int64
	nextCheck, nextRegistration int64
}

func openShard(c *Cluster, name, dir string) (*shard, error) {
	st, err := store.Open(dir, store.Options{SegmentSpan: max(c.opts.Retention/segmentsPerRetention, time.Second)})
	if err != nil {
		return nil, err
	}
	s := &shard{Options: &c.opts, cluster: c, name: name, store: st, alarm: time.NewTimer(0)}
	s.checkpoints, err = loadCheckpoints(st)
	err = errors.Join(err, s.loadTopics(), s.loadGroups(), s.loadOffsets(), s.loadSchedule(), s.loadHalves())
	if err == nil {
		err = s.checkpoints.removeUnpopped(s.offsets)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("load %s: %w", dir, err), st.Close())
	}
	return s, nil
}

// master returns the broker that is the master now, whether or not it runs. s.mu is held.
func (s *shard) master() *broker { return s.withID(masterID) }

// replica returns the other broker, or nil without Options.Replicas. s.mu is held.
func (s *shard) replica() *broker { return s.withID(replicaID) }

func (s *shard) withID(id int64) *broker {
	for _, b := range s.brokers {
		if b.id == id {
			return b
		}
	}
	return nil
}

// now is the cluster's time in milliseconds, the unit of every time in a shard.
func (s *shard) now() int64 { return s.cluster.Now().UnixMilli() }

// newest returns the latest time on the cluster's clock of which the store has a trace.
func (s *shard) newest() int64 {
	_, stored := s.store.Newest()
	return max(stored, s.lastTimer.due, s.checkpoints.newest())
}

// append stores records of one queue as they are, and wakes the pulls and pops that wait for them.
func (s *shard) append(records ...*protocol.Record) error {
	for _, r := range records {
		r.StoreHost = s.master().server.addr
	}
	now := s.now()
	if err := s.store.Append(now, records...); err != nil {
		return err
	}
	q := store.QueueOf(records[0])
	for _, b := range s.brokers {
		if b.server.running {
			b.countPut(now, q.Topic, records[0], len(records))
			b.wakePulls(q)
			b.pops.wakeFor(q)
			for range records { // unlike a pop, a notification does not wake the next one
				b.notifications.wakeFor(q)
			}
		}
	}
	return nil
}

// each visits a queue's records from an offset to its end.
func (s *shard) each(q store.Queue, from int64, visit func(*protocol.Record)) error {
	first, end := s.store.Range(q)
	for from = max(from, first); from < end; {
		batch, err := s.store.Read(q, from, store.Selection{MaxCount: 256, MaxScan: 256, MaxBytes: 1 << 20})
		for data := batch.Records; err == nil && len(data) > 0; {
			var r protocol.Record
			var size int
			if size, err = r.Decode(data); err == nil {
				visit(&r)
			}
			data = data[size:]
		}
		if err != nil {
			return err
		}
		from = batch.Next
	}
	return nil
}

// startChores begins a master's background work, which lasts until the master stops or stopChores is called.
func (b *broker) startChores() {
	b.nextCheck = b.now() + b.CheckInterval.Milliseconds()
	ctx, cancel := context.WithCancel(b.server.ctx)
	b.stopChores = cancel
	b.server.spawn(func(context.Context) { b.doChores(ctx) })
}

// doChores works for whichever broker is the master. Just after a failover, the old master's goroutine may still take
// an alarm that was meant for the new one's, and that alarm must not be lost.
func (s *shard) doChores(ctx context.Context) {
	for {
		s.mu.Lock()
		if s.master().server.running {
			s.runDue()
		}
		s.mu.Unlock()
		select {
		case <-ctx.Done():
			return
		case <-s.alarm.C:
		}
	}
}

// runDue does what has fallen due, and sets the alarm for what comes next. Expiry is last, so that a leap of the
// clock delivers a message before it could delete it.
func (s *shard) runDue() {
	now := s.now()
	s.alarmAt = now + choreInterval.Milliseconds()
	s.alarm.Reset(choreInterval)
	if now >= s.nextRegistration {
		s.registerAll()
	}
	s.report(errors.Join(s.reviveDue(now), s.deliverDelayed(now), s.fireTimers(now), s.checkHalves(now), s.store.Expire(now-s.Retention.Milliseconds())))
}

// fireTimers delivers the timed messages that are due, and counts them.
func (s *shard) fireTimers(now int64) error {
	waiting := len(s.timers)
	err := s.deliverTimers(now)
	if fired := waiting - len(s.timers); fired > 0 {
		s.master().stats.timersFired.add(now, fired)
	}
	return err
}

// wakeAt makes sure that runDue runs by a time.
func (s *shard) wakeAt(at int64) {
	if at < s.alarmAt {
		s.alarmAt = at
		s.alarm.Reset(time.Duration(at-s.now()) * time.Millisecond)
	}
}

func (s *shard) report(err error) {
	if err != nil {
		s.Logger.Error("mock broker cannot use its store", "broker", s.name, "error", err)
	}
}
