package offset

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer/internal/part"
	"github.com/rocketmq/rocketmq/consumer/internal/task"
)

// ErrNoPosition is what a Position returns while its queue has nothing to commit. That is no failure.
var ErrNoPosition = errors.New("the queue has no position")

// A Position returns the offset that may be committed now. Any error but ErrNoPosition fails the commit.
// It is called just before each write, with no lock of this package held.
type Position func() (int64, error)

// A Committer is the only writer of an owned queue's offset; pulls carry no commit. Each destination has one write
// under way at most, so an older offset never overtakes a newer one.
type Committer struct {
	env   *part.Env
	store Store

	mu      sync.Mutex                           // guards writers, and each Tracker
	writers map[string]*task.Coalescer[*Tracker] // by the store's destination
}

// NewCommitter returns a Committer to store.
func NewCommitter(env *part.Env, store Store) *Committer {
	return &Committer{env: env, store: store, writers: map[string]*task.Coalescer[*Tracker]{}}
}

// A Tracker knows what has been committed for one owned queue. Its methods do not block.
type Tracker struct {
	committer *Committer
	queue     rocketmq.Queue
	position  Position

	committed int64 // -1 until the store is known to hold an offset
	uncertain bool  // the store may hold something else, so the next commit writes even an equal offset
	lastErr   error // of the last commit
	closed    bool
}

// Track begins to track a queue. The queue's previous Tracker must write no more.
func (c *Committer) Track(q rocketmq.Queue, position Position) *Tracker {
	return &Tracker{committer: c, queue: q, position: position, committed: -1}
}

// Committed returns the offset that was last stored, or -1.
func (t *Tracker) Committed() int64 {
	t.committer.mu.Lock()
	defer t.committer.mu.Unlock()
	return t.committed
}

// Found notes the offset that the store held when the queue was loaded.
func (t *Tracker) Found(offset int64) {
	t.committer.mu.Lock()
	defer t.committer.mu.Unlock()
	t.committed = offset
}

// BrokerMayHaveCrashed has the next commit write again, because such a broker forgets its last few seconds of commits.
func (t *Tracker) BrokerMayHaveCrashed() {
	t.committer.mu.Lock()
	defer t.committer.mu.Unlock()
	if t.committer.store.lostWithBroker() {
		t.uncertain = true
	}
}

// Overwrite begins a commit that writes even if the position looks stored. It follows a reset or a seek.
func (t *Tracker) Overwrite() {
	t.committer.mu.Lock()
	defer t.committer.mu.Unlock()
	if !t.closed {
		t.uncertain = true
		t.beginLocked()
	}
}

// CommitIfChanged begins a commit if the position is not the one that is stored.
func (t *Tracker) CommitIfChanged() {
	offset, err := t.position()
	t.committer.mu.Lock()
	defer t.committer.mu.Unlock()
	if err == nil && !t.closed && t.needsWriteLocked(offset) {
		t.beginLocked()
	}
}

// Commit begins a commit of the position as it is now, or later. It must not be called after CommitLast.
//
// It goes through the writer even if the position looks stored, because a write of another offset may be under way.
func (t *Tracker) Commit() Pending {
	t.committer.mu.Lock()
	defer t.committer.mu.Unlock()
	return t.beginLocked()
}

// CommitLast is Commit, and turns Overwrite and CommitIfChanged off. It may be repeated after a failure.
// Once it is over, nothing more is written for the queue.
func (t *Tracker) CommitLast() Pending {
	t.committer.mu.Lock()
	defer t.committer.mu.Unlock()
	t.closed = true
	return t.beginLocked()
}

func (t *Tracker) needsWriteLocked(offset int64) bool { return t.uncertain || offset != t.committed }

func (t *Tracker) beginLocked() Pending {
	c := t.committer
	destination := c.store.destination(t.queue)
	if c.writers[destination] == nil {
		c.writers[destination] = task.NewCoalescer(c.env.Life, c.write)
	}
	return Pending{tracker: t, done: c.writers[destination].Add(t)}
}

// Pending is a commit that has begun.
type Pending struct {
	tracker *Tracker
	done    <-chan struct{}
}

// Wait returns the result of the commit, or of a later commit of the same queue.
func (p Pending) Wait(ctx context.Context) error {
	c := p.tracker.committer
	select {
	case <-p.done:
	case <-ctx.Done():
		return ctx.Err()
	case <-c.env.Life.Alive.Done():
		return rocketmq.ErrClosed
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := p.tracker.lastErr; err != nil {
		return fmt.Errorf("commit %v: %w", p.tracker.queue, err)
	}
	return nil
}

// write is the job of a writer. No lock is held.
func (c *Committer) write(requested []*Tracker) {
	var (
		trackers []*Tracker
		commits  []commit
	)
	for t := range part.SetOf(requested) {
		if offset, needed := t.beforeWrite(); needed {
			trackers = append(trackers, t)
			commits = append(commits, commit{queue: t.queue, offset: offset})
		}
	}
	if len(commits) == 0 {
		return
	}
	c.store.write(c.env.Life.Alive, commits)
	c.store.report(commits)
	for i, t := range trackers {
		t.afterWrite(commits[i])
	}
}

// beforeWrite returns the offset to write. If none is needed, the commit is over, and it notes the result.
func (t *Tracker) beforeWrite() (offset int64, needed bool) {
	offset, err := t.position()
	t.committer.mu.Lock()
	defer t.committer.mu.Unlock()
	if err == nil && t.needsWriteLocked(offset) {
		t.uncertain = false
		return offset, true
	}
	if errors.Is(err, ErrNoPosition) {
		err = nil
	}
	t.lastErr = err
	return 0, false
}

func (t *Tracker) afterWrite(c commit) {
	t.committer.mu.Lock()
	defer t.committer.mu.Unlock()
	t.lastErr = c.err
	if c.err == nil {
		t.committed = c.offset
	}
	if c.err != nil || c.onReplica {
		t.uncertain = true
	}
}
