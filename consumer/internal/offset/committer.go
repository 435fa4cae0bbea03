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

// A Sharing says who else writes a queue's offset.
type Sharing uint8

const (
	// Private is for an offset that no other member writes, or for which the user answers. It is written unread.
	Private Sharing = iota
	// Shared is for a queue that moves between members. A member can be late to learn that the queue has moved on,
	// so in doubt it reads the offset before it writes. The owner also reads it from time to time, and repairs it.
	Shared
)

// A Committer is this member's only writer of an owned queue's offset; pulls carry no commit. Each destination has one
// write under way at most, so an older offset never overtakes a newer one.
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

// Track begins to track a queue. The queue's previous Tracker must write no more.
func (c *Committer) Track(q rocketmq.Queue, sharing Sharing, position Position) *Tracker {
	return &Tracker{committer: c, queue: q, sharing: sharing, position: position, committed: none, othersAt: none}
}

// beginLocked gives t to the writer of its destination. A queue that moves to another broker keeps its writer, so that
// it never has two writes under way.
func (c *Committer) beginLocked(t *Tracker) Pending {
	if t.writer == nil {
		t.writer = c.writerLocked(c.store.destination(t.queue))
	}
	return Pending{tracker: t, done: t.writer.Add(t)}
}

func (c *Committer) writerLocked(destination string) *task.Coalescer[*Tracker] {
	if c.writers[destination] == nil {
		c.writers[destination] = task.NewCoalescer(c.env.Life, c.commit)
	}
	return c.writers[destination]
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

// commit is the job of a writer. No lock is held.
func (c *Committer) commit(requested []*Tracker) {
	all := part.SetOf(requested)
	readErrs := c.readStored(all)

	var (
		written, unread commits
		recovered       []commit
	)
	for t := range all {
		next, needed := t.beforeWrite()
		switch {
		case !needed:
			if t.takeRecovery() {
				recovered = append(recovered, commit{queue: t.queue})
			}
		case readErrs[t] != nil:
			next.err = readErrs[t] // a write could set back another member's offset
			unread.add(t, next)
		default:
			written.add(t, next)
		}
	}
	if len(recovered) > 0 {
		c.store.report(recovered)
	}
	if len(written.list) > 0 {
		c.store.write(c.env.Life.Alive, written.list)
	}
	c.finish(written)
	c.finish(unread)
}

// readStored reads the offsets that their Trackers no longer trust, and returns the failures.
func (c *Committer) readStored(all map[*Tracker]bool) map[*Tracker]error {
	var (
		trackers []*Tracker
		queues   []rocketmq.Queue
	)
	for t := range all {
		if t.beforeRead() {
			trackers = append(trackers, t)
			queues = append(queues, t.queue)
		}
	}
	errs := askEach(queues, c.store.destination, func(i int) error {
		stored, err := c.store.lookUp(c.env.Life.Alive, queues[i])
		if err != nil && !errors.Is(err, errNoneOnReplica) { // then the master is down, and a replica is to take the commit
			return err
		}
		trackers[i].afterRead(stored)
		return nil
	})
	failures := map[*Tracker]error{}
	for i, err := range errs {
		if err != nil {
			failures[trackers[i]] = fmt.Errorf("read the stored offset first: %w", err)
		}
	}
	return failures
}

func (c *Committer) finish(done commits) {
	if len(done.list) == 0 {
		return
	}
	for i, t := range done.trackers {
		t.afterWrite(done.list[i])
	}
	c.store.report(done.list) // last, so that OnError sees the fault in Stats
}

// commits pairs each commit with its Tracker.
type commits struct {
	trackers []*Tracker
	list     []commit
}

func (c *commits) add(t *Tracker, next commit) {
	c.trackers = append(c.trackers, t)
	c.list = append(c.list, next)
}
