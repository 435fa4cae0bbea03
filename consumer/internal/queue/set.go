package queue

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer/internal/budget"
	"github.com/rocketmq/rocketmq/consumer/internal/buffer"
	"github.com/rocketmq/rocketmq/consumer/internal/dispatch"
	"github.com/rocketmq/rocketmq/consumer/internal/fetch"
	"github.com/rocketmq/rocketmq/consumer/internal/meter"
	"github.com/rocketmq/rocketmq/consumer/internal/offset"
	"github.com/rocketmq/rocketmq/consumer/internal/part"
	"github.com/rocketmq/rocketmq/consumer/internal/task"
)

// repairInterval does not follow CommitInterval, which a user may make long.
const repairInterval = time.Second

// ErrNotAssigned is consumer.ErrNotAssigned.
var ErrNotAssigned = errors.New("rocketmq: the queue is not assigned to this consumer")

func notAssigned(id rocketmq.Queue) error { return fmt.Errorf("%w: %v", ErrNotAssigned, id) }

// Options connect a Set to the other parts of its consumer.
type Options struct {
	Dispatcher dispatch.Dispatcher
	Sender     buffer.Sender
	Budget     *budget.Budget
	Meter      *meter.Meter
	Loader     *offset.Loader
	Committer  *offset.Committer

	PullBatchSize int
	// Recycler is nil unless messages are reused.
	Recycler *fetch.Recycler
	// OnRebalance is the user's, and may be nil.
	OnRebalance func(ctx context.Context, added, removed []rocketmq.Queue)
	// Rebalance asks for the queues to be divided again. It must not block.
	Rebalance func()
}

// A Set is all the queues that one consumer owns. It is safe for concurrent use.
type Set struct {
	env       *part.Env
	opts      Options
	fetchers  *fetch.Shared
	announcer *announcer
	handlers  handlerTable
	changed   task.Event // of queues, or of any queue's state

	mu       sync.Mutex                // guards the fields below, and those of each Topic
	queues   map[rocketmq.Queue]*queue // those that are being given up too
	assigned map[rocketmq.Queue]*Topic // the queues that this member should own
	pauses   pauses
	closeErr error
}

// NewSet returns a Set that owns no queue.
func NewSet(env *part.Env, opts Options) *Set {
	s := &Set{
		env:      env,
		opts:     opts,
		fetchers: fetch.NewShared(env, opts.PullBatchSize, opts.Recycler),
		queues:   map[rocketmq.Queue]*queue{},
		assigned: map[rocketmq.Queue]*Topic{},
	}
	s.announcer = newAnnouncer(s)
	return s
}

// acquireLocked begins to own a queue, unless the consumer is closing.
func (s *Set) acquireLocked(t *Topic, id rocketmq.Queue) {
	if s.env.Life.Closing() {
		return
	}
	q := &queue{id: id, set: s, topic: t, since: time.Now(), wake: task.NewSignal()}
	q.owned, q.disown = context.WithCancel(s.env.Life.Alive)
	q.lock = t.mode.Locks.NewLock(id, q)
	q.tracker = s.opts.Committer.Track(id, t.mode.Sharing, q.position)
	q.budget = s.opts.Budget.Open(budget.Group{Topic: id.Topic, Broker: s.env.Cluster.BrokerFor(id).Name})
	q.buffer = buffer.New(buffer.Options{
		Queue:          id,
		Subscription:   t.subscription,
		Order:          t.mode.Order,
		MaxAhead:       t.mode.MaxAhead,
		Retry:          t.mode.Retry,
		ManualCommit:   t.mode.ManualCommit,
		Dispatcher:     s.opts.Dispatcher,
		Sender:         s.opts.Sender,
		Budget:         q.budget,
		Meter:          t.meter,
		Faults:         s.env.Faults,
		Go:             s.env.Life.Go,
		AllowsDelivery: q.lock.AllowsDelivery,
		OnMove:         q.tracker.Overwrite,
		Wake:           q.wake,
	})
	q.buffer.SetPaused(s.pauses.has(id))

	s.queues[id] = q
	t.queues[id] = q
	s.env.Life.Go(q.run)
}

// remove is the last step of a queue's goroutine. A queue that was assigned again while it drained is acquired now.
func (s *Set) remove(q *queue) {
	defer s.changed.Notify()
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.queues, q.id)
	delete(q.topic.queues, q.id)
	q.budget.Close()
	if t := s.assigned[q.id]; t != nil {
		s.acquireLocked(t, q.id)
	}
	if len(s.queues) == 0 {
		s.opts.Rebalance() // a member with no subscription waits for this before it leaves the group
	}
}

// all returns the queues that the Set has now.
func (s *Set) all() []*queue {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Values(s.queues))
}

// find returns nil if the Set does not have the queue.
func (s *Set) find(id rocketmq.Queue) *queue {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.queues[id]
}

// every reports whether each queue's state passes the test.
func (s *Set) every(test func(state) bool) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, q := range s.queues {
		if !test(q.snapshot()) {
			return false
		}
	}
	return true
}

// Empty reports whether the Set has no queue, not even one that is being given up.
func (s *Set) Empty() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.queues) == 0
}

// CommitEvery commits the positions that have changed, at that interval, until the consumer's lifetime ends.
func (s *Set) CommitEvery(interval time.Duration) {
	s.eachTracker(interval, (*offset.Tracker).CommitIfChanged)
}

// KeepRepairing stores again the offsets that the store has lost, until the consumer's lifetime ends.
func (s *Set) KeepRepairing() { s.eachTracker(repairInterval, (*offset.Tracker).Repair) }

// eachTracker calls f at that interval, for each queue that may commit.
func (s *Set) eachTracker(interval time.Duration, f func(*offset.Tracker)) {
	task.Every(s.env.Life.Alive, interval, func() {
		for _, q := range s.all() {
			if q.snapshot().hasOffset() {
				f(q.tracker)
			}
		}
	})
}

// Reset moves a queue to the offset that an operator chose. It reports whether the Set has the queue.
func (s *Set) Reset(id rocketmq.Queue, offset int64) bool {
	q := s.find(id)
	if q != nil {
		q.buffer.MoveTo(offset)
	}
	return q != nil
}

// GiveUpAll begins to drain every queue. Call it once Close has begun, so that no queue is acquired after it.
//
// Catching up gets at most three quarters of the time that ctx has left, and its retries half. A call that outlasted ctx
// would make Close fail, and keep an orderly queue's lock from the next owner.
func (s *Set) GiveUpAll(ctx context.Context) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, q := range s.queues {
		drain := q.topic.mode.Drain
		if deadline, ok := ctx.Deadline(); ok {
			drain.CatchUp.Retries = min(drain.CatchUp.Retries, time.Until(deadline)/2)
			drain.CatchUp.Limit = min(drain.CatchUp.Limit, time.Until(deadline)/4*3)
		}
		q.giveUpWithin(drain.OnClose, drain.CatchUp)
	}
}

// AwaitEmpty waits until every queue has been committed and unlocked.
func (s *Set) AwaitEmpty(ctx context.Context) error { return s.changed.Await(ctx, s.Empty) }

// lastCommitFailed keeps an error for Close to return. At other times, the report of the fault is enough.
func (s *Set) lastCommitFailed(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.env.Life.Closing() && !s.env.Life.Ended() {
		s.closeErr = cmp.Or(s.closeErr, err)
	}
}

// CloseErr returns the first failure to commit a queue's finished work during Close.
func (s *Set) CloseErr() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.closeErr
}
