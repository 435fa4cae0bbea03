package queue

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer/internal/dispatch"
	"github.com/rocketmq/rocketmq/consumer/internal/offset"
)

// Commit is Pull.Commit: it marks polled messages as done, and then begins to store the position of every queue.
// It waits only for the queues of msgs, because another queue's broker may be silent. With no message it waits for all.
func (s *Set) Commit(ctx context.Context, msgs []*rocketmq.Received) error {
	done := map[rocketmq.Queue][]*rocketmq.Received{}
	for _, m := range msgs {
		done[m.Queue] = append(done[m.Queue], m)
	}
	var commits []offset.Pending
	for _, q := range s.all() {
		commit, ok := q.finishAndCommit(done[q.id])
		if ok && (len(msgs) == 0 || len(done[q.id]) > 0) {
			commits = append(commits, commit)
			delete(done, q.id)
		}
	}
	if len(commits) == 0 && s.env.Life.Closing() {
		return rocketmq.ErrClosed
	}
	for _, commit := range commits {
		if err := commit.Wait(ctx); err != nil {
			return err
		}
	}
	for _, m := range msgs {
		if _, left := done[m.Queue]; left {
			return s.notOwned(m.Queue)
		}
	}
	return nil
}

// finishAndCommit holds the queue's lock throughout, so that the queue's last commit cannot begin between the steps.
func (q *queue) finishAndCommit(msgs []*rocketmq.Received) (offset.Pending, bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if !q.mayCommitLocked() {
		return offset.Pending{}, false
	}
	q.buffer.FinishPolled(msgs)
	return q.tracker.Commit(), true
}

// SendBack is Pull.SendBack.
func (s *Set) SendBack(ctx context.Context, msg *rocketmq.Received, how dispatch.Failure) error {
	q := s.find(msg.Queue)
	if q == nil || !q.mayCommit() {
		return s.notOwned(msg.Queue)
	}
	err := q.buffer.SendBackPolled(ctx, msg, how)
	if errors.Is(err, rocketmq.ErrInvalid) && !q.mayCommit() {
		return s.notOwned(msg.Queue) // the buffer has forgotten the message, because the queue ended just now
	}
	return err
}

// Seek is Pull.Seek. It waits for a queue that is still being acquired.
func (s *Set) Seek(ctx context.Context, id rocketmq.Queue, to rocketmq.Position) error {
	var q *queue
	err := s.changed.Await(ctx, func() bool {
		q = s.find(id)
		return q == nil || !q.snapshot().isBeingAcquired()
	})
	if err != nil {
		return err
	}
	if q == nil || !q.mayCommit() {
		return s.notOwned(id)
	}
	target, err := s.opts.Loader.Resolve(ctx, id, to)
	if err != nil {
		return fmt.Errorf("seek %v to %v: %w", id, to, err)
	}
	commit, ok := q.moveAndCommit(target)
	if !ok {
		return notAssigned(id)
	}
	return commit.Wait(ctx)
}

// moveAndCommit holds the queue's lock throughout, as finishAndCommit does.
func (q *queue) moveAndCommit(to int64) (offset.Pending, bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.state.givenUp {
		return offset.Pending{}, false
	}
	q.buffer.MoveTo(to)
	return q.tracker.Commit(), true
}

func (q *queue) mayCommit() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.mayCommitLocked()
}

// mayCommitLocked is also true of a queue that is draining.
func (q *queue) mayCommitLocked() bool { return q.state.hasOffset() && q.lock.AllowsCommit(time.Now()) }

// notOwned is the error for a queue that can no longer commit.
func (s *Set) notOwned(id rocketmq.Queue) error {
	if s.env.Life.Closing() {
		return rocketmq.ErrClosed
	}
	return notAssigned(id)
}
