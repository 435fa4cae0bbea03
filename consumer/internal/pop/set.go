// Package pop reads topics by POP. The broker then hands out each message to whichever member asks, and hides it for an
// invisible time. A message that is not acknowledged by then comes again, through a retry topic.
//
// A [Set] has a [Topic] for each subscription, and a Topic has a broker for each master that holds its queues. Each of
// those has three parts:
//
//   - A popper fetches messages, when the Set's [Demand] says that they can start soon.
//   - A buffer holds them, and is their dispatch.Source.
//   - A settler makes the requests about them: it renews, acknowledges, delays and releases.
//
// The package does not know workers, apart from how many are free.
package pop

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/rocketmq/rocketmq/consumer/internal/dispatch"
	"github.com/rocketmq/rocketmq/consumer/internal/fault"
	"github.com/rocketmq/rocketmq/consumer/internal/part"
	"github.com/rocketmq/rocketmq/consumer/internal/retry"
	"github.com/rocketmq/rocketmq/consumer/internal/task"
	"github.com/rocketmq/rocketmq/internal/protocol"
)

// A Sender is a retry.Sender.
type Sender interface {
	SendLater(ctx context.Context, msgs []retry.Message, done func(sent int, err error))
}

// Options connect a Set to the other parts of its consumer.
type Options struct {
	// Dispatcher must have Demand as its dispatch.Watcher.
	Dispatcher dispatch.Dispatcher
	Demand     *Demand
	Sender     Sender
	Retry      retry.Policy

	InvisibleTime, HandlerTimeout time.Duration
	// DrainTimeout is how long running calls get when a topic is no longer read.
	DrainTimeout time.Duration
	// Grace is how long a call gets to return after it is cancelled, before its messages are released.
	Grace time.Duration
}

// A Set is all the brokers that one consumer pops from. It is safe for concurrent use.
type Set struct {
	env     *part.Env
	opts    Options
	members *memberCheck
	// changed is notified when a broker has gone.
	changed task.Event

	mu       sync.Mutex       // guards the fields below, and those of each Topic
	brokers  map[*broker]bool // those that are being given up too
	closeErr error
}

// NewSet returns a Set that pops nothing. It has no goroutine while it has no topic.
func NewSet(env *part.Env, opts Options) *Set {
	s := &Set{env: env, opts: opts, brokers: map[*broker]bool{}}
	s.members = newMemberCheck(env, s.all)
	return s
}

// all returns the brokers that the Set has now, sorted.
func (s *Set) all() []*broker {
	s.mu.Lock()
	brokers := slices.Collect(maps.Keys(s.brokers))
	s.mu.Unlock()
	slices.SortFunc(brokers, func(a, b *broker) int { return protocol.CompareQueues(a.id, b.id) })
	return brokers
}

// remove is the last step of a broker's goroutine. unsettled describes its leftovers, or is nil.
func (s *Set) remove(b *broker, unsettled error) {
	defer s.changed.Notify()
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.brokers, b)
	delete(b.topic.brokers, b)
	if b.drainTimer != nil {
		b.drainTimer.Stop()
	}
	if s.env.Life.Closing() && !s.env.Life.Ended() {
		s.closeErr = cmp.Or(s.closeErr, unsettled)
	}
	if b.isVacated.Load() {
		b.topic.vacateErr = cmp.Or(b.topic.vacateErr, unsettled)
	}
}

// MembersChanged takes a broker's notice that the group's members have changed. It does not block.
func (s *Set) MembersChanged() { s.members.wake.Notify() }

// GiveUpAll stops popping, and begins to release the messages that no handler has begun. Call it once Close has begun.
func (s *Set) GiveUpAll() {
	for _, b := range s.all() {
		b.giveUp()
	}
}

// AwaitEmpty waits until every message has been acknowledged or given back. It follows GiveUpAll.
func (s *Set) AwaitEmpty(ctx context.Context) error { return s.changed.Await(ctx, s.Empty) }

// Empty reports whether the Set has no broker, not even one that is being given up.
func (s *Set) Empty() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.brokers) == 0
}

// AwaitAllButRunning is AwaitEmpty for a handler that waits itself. It leaves out the messages that a handler has.
func (s *Set) AwaitAllButRunning(ctx context.Context) error {
	return awaitOnlyRunning(ctx, s.all())
}

func awaitOnlyRunning(ctx context.Context, brokers []*broker) error {
	for _, b := range brokers {
		if err := b.changed.Await(ctx, b.hasOnlyRunning); err != nil {
			return err
		}
	}
	return nil
}

// CloseErr returns the first failure to acknowledge handled messages during Close.
func (s *Set) CloseErr() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.closeErr
}

// Health returns the fault of the first broker whose pops or acknowledgements keep failing, or nil. It makes no request.
func (s *Set) Health() error {
	for _, b := range s.all() {
		err := s.env.Faults.KeepsFailing(b.id, fault.OpPop, fault.OpAck)
		if err != nil && !b.isGivenUp() {
			return err
		}
	}
	return nil
}
