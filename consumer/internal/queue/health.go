package queue

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer/internal/fault"
	"github.com/rocketmq/rocketmq/internal/protocol"
)

// longLockWait is more than the minute for which a broker keeps the lock of a member that has died.
const longLockWait = 70 * time.Second

var errLockIsHeld = errors.New("another client has held the queue's lock for over a minute; " +
	"look for a member whose handler is stuck, or that divides the queues by another Strategy")

// reportLongLockWait follows each request that did not get the lock. The lock's policy reports a request that failed.
func (q *queue) reportLongLockWait(requestErr error) {
	state := q.snapshot()
	isWaiting := state.phase == locking && !state.givenUp
	if requestErr == nil && isWaiting && time.Since(q.since) >= longLockWait {
		q.set.env.Faults.Fail(fault.OpLock, q.id, errLockIsHeld)
	}
}

// A faultFinder is Failing or KeepsFailing of a fault.Reporter.
type faultFinder func(where rocketmq.Queue, ops ...string) error

// readingFault returns the fault that keeps the queue from being locked, pulled or committed, or nil.
func (q *queue) readingFault(find faultFinder) error {
	broker := rocketmq.Queue{Broker: q.id.Broker} // as its locker names it
	err := cmp.Or(find(q.id, fault.OpPull, fault.OpLoad, fault.OpCommit, fault.OpLock), find(broker, fault.OpLock))
	if err == nil && q.tracker.IsFailing() {
		return find(rocketmq.Queue{}, fault.OpCommit) // the fault of a file or of the user's store names no queue
	}
	return err
}

// backgroundFault is readingFault, or else a fault that holds up the messages that have been fetched.
func (q *queue) backgroundFault() error {
	faults := q.set.env.Faults
	return cmp.Or(
		q.readingFault(faults.Failing),
		faults.Failing(q.id, fault.OpSendBack),
		faults.Failing(rocketmq.Queue{Topic: q.id.Topic}, fault.OpLimit),
	)
}

// Health returns the fault of the first queue whose locks, pulls or commits keep failing, or nil. It makes no request.
func (s *Set) Health() error {
	queues := s.all()
	slices.SortFunc(queues, func(a, b *queue) int { return protocol.CompareQueues(a.id, b.id) })
	for _, q := range queues {
		if q.snapshot().givenUp {
			continue
		}
		if err := q.readingFault(s.env.Faults.KeepsFailing); err != nil {
			return err
		}
	}
	return nil
}
