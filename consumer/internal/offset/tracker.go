package offset

import (
	"errors"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer/internal/task"
)

// none stands for an offset that is not known.
const none = -1

// trustFor is how long after reading or writing a Shared offset its owner may write it unread. After a longer gap the
// owner may have been frozen or cut off, and another member may have stopped waiting for its hand-over lock.
const trustFor = 3 * time.Second

// newOwnerAfter is how soon after a queue was given up another member may have made progress on it.
const newOwnerAfter = time.Second

// A Tracker knows what has been committed for one owned queue. Its methods do not block.
//
// A Shared offset that is stored beyond the position is usually another member's progress, and the Tracker leaves it
// alone. But it may be from before a reset, and then it would make the next owner skip messages. So the Tracker
// overwrites it if it has seen a reset or a seek, or if a new master has brought it, unless the queue has a new owner.
type Tracker struct {
	committer *Committer
	queue     rocketmq.Queue
	sharing   Sharing
	position  Position

	// The Committer's mutex guards the rest.
	writer *task.Coalescer[*Tracker] // nil until the first commit

	committed int64     // the store holds this offset, or another member's higher one
	othersAt  int64     // the offset that the last read found, if it may be another member's progress
	server    string    // that kept the offset when the Tracker last looked
	readAt    time.Time // when the offset was last read
	trustedAt time.Time // when it was last read or written; zero if server has changed since
	givenUpAt time.Time // zero while the queue is in this member's share
	lastErr   error     // of the last commit

	wanted    bool // a commit of the position has been asked for, and not only a repair
	uncertain bool // the store may hold something else, so the next commit writes even an equal offset
	moved     bool // a reset or a seek is not stored yet
	contested bool // another member may be writing too, so each write follows a read
	failing   bool // the last write failed, and the store has not been seen to hold the position since
	everMoved bool
	newServer bool // server has not taken a write yet
	closed    bool
}

// Committed returns the offset that was last stored, or -1.
func (t *Tracker) Committed() int64 {
	t.committer.mu.Lock()
	defer t.committer.mu.Unlock()
	return t.committed
}

// IsFailing reports whether the last write failed, and the position may therefore not be stored.
func (t *Tracker) IsFailing() bool {
	t.committer.mu.Lock()
	defer t.committer.mu.Unlock()
	return t.failing
}

// Begin notes what was loaded from the store just now.
func (t *Tracker) Begin(loaded Loaded) {
	t.committer.mu.Lock()
	defer t.committer.mu.Unlock()
	t.server = t.committer.store.server(t.queue)
	t.readAt = time.Now()
	t.trustedAt = t.readAt
	if loaded.Stored {
		t.committed = loaded.Offset
	}
}

// Contest says that the queue was taken without a lock, so its last owner may still be at work.
func (t *Tracker) Contest() {
	t.committer.mu.Lock()
	defer t.committer.mu.Unlock()
	t.contested = true
}

// GiveUp says that another member may take the queue at any moment from now on.
func (t *Tracker) GiveUp() {
	t.committer.mu.Lock()
	defer t.committer.mu.Unlock()
	t.giveUpLocked()
}

func (t *Tracker) giveUpLocked() {
	t.contested = true
	if t.givenUpAt.IsZero() {
		t.givenUpAt = time.Now()
	}
}

func (t *Tracker) mayHaveNewOwnerLocked() bool {
	return !t.givenUpAt.IsZero() && time.Since(t.givenUpAt) >= newOwnerAfter
}

// BrokerMayHaveCrashed has the offset written again, because such a broker forgets its last few seconds of commits.
func (t *Tracker) BrokerMayHaveCrashed() {
	t.committer.mu.Lock()
	defer t.committer.mu.Unlock()
	if t.committer.store.traits().lostWithBroker {
		t.uncertain = true
	}
}

// Overwrite begins a commit that writes whatever the store holds. It follows a reset or a seek.
func (t *Tracker) Overwrite() {
	t.committer.mu.Lock()
	defer t.committer.mu.Unlock()
	if !t.closed {
		t.moved = true
		t.everMoved = true
		t.commitLocked()
	}
}

// CommitIfChanged begins a commit if the position is not the one that is stored.
func (t *Tracker) CommitIfChanged() {
	offset, err := t.position()
	t.committer.mu.Lock()
	defer t.committer.mu.Unlock()
	if err == nil && !t.closed && (offset != t.committed || t.isInDoubtLocked()) {
		t.commitLocked()
	}
}

// Repair stores the position if the store has lost the last commit: the master has changed or crashed, or a former
// owner has written late. To find the last of these, it reads a Shared offset from time to time.
func (t *Tracker) Repair() {
	t.committer.mu.Lock()
	defer t.committer.mu.Unlock()
	if !t.closed && (t.isInDoubtLocked() || t.isCheckDueLocked()) {
		t.committer.beginLocked(t)
	}
}

// Commit begins a commit of the position as it is now, or later. It must not be called after CommitLast.
//
// It goes through the writer even if the position looks stored, because a write of another offset may be under way.
func (t *Tracker) Commit() Pending {
	t.committer.mu.Lock()
	defer t.committer.mu.Unlock()
	return t.commitLocked()
}

// CommitLast is Commit, and turns the other commits off. It may be repeated after a failure.
// Once it is over, nothing more is written for the queue.
func (t *Tracker) CommitLast() Pending {
	t.committer.mu.Lock()
	defer t.committer.mu.Unlock()
	t.closed = true
	t.giveUpLocked()
	if t.sharing == Shared && t.committer.store.isReplicated(t.queue) {
		t.uncertain = true // the replicas get this commit, but did not get the one before
	}
	return t.commitLocked()
}

func (t *Tracker) commitLocked() Pending {
	t.wanted = true
	return t.committer.beginLocked(t)
}

// isInDoubtLocked reports whether the offset must be written even if the position has not changed.
func (t *Tracker) isInDoubtLocked() bool {
	return t.uncertain || t.moved || t.server != t.committer.store.server(t.queue)
}

func (t *Tracker) isCheckDueLocked() bool {
	return t.sharing == Shared && t.givenUpAt.IsZero() && time.Since(t.readAt) >= t.committer.store.traits().checkEvery
}

// beforeRead begins the writer's work on the Tracker. It reports whether the stored offset must be read.
func (t *Tracker) beforeRead() bool {
	_, err := t.position()
	t.committer.mu.Lock()
	defer t.committer.mu.Unlock()
	store := t.committer.store
	if server := store.server(t.queue); server != t.server {
		t.server = server
		t.newServer = true
		t.uncertain = true
		t.trustedAt = time.Time{}
	}
	if err != nil || t.sharing == Private || t.moved {
		return false
	}
	return t.contested || t.isCheckDueLocked() || time.Since(t.trustedAt) >= trustFor
}

func (t *Tracker) afterRead(stored lookup) {
	t.committer.mu.Lock()
	defer t.committer.mu.Unlock()
	t.readAt = time.Now()
	t.trustedAt = t.readAt
	t.othersAt = none
	mayBeFromBeforeReset := t.everMoved || t.newServer
	if stored.isCertain() && stored.offset > t.committed && (!mayBeFromBeforeReset || t.mayHaveNewOwnerLocked()) {
		t.othersAt = stored.offset
		t.contested = true
	}
	if !stored.found || stored.offset != t.committed {
		t.uncertain = true
	}
}

// beforeWrite returns the commit to write. If none is needed, the commit is over, and it notes the result.
func (t *Tracker) beforeWrite() (next commit, needed bool) {
	wanted, moved := t.takeRequests() // first, so that the position is no older than they are
	offset, err := t.position()
	t.committer.mu.Lock()
	defer t.committer.mu.Unlock()
	t.lastErr = nil
	if err != nil {
		t.moved = t.moved || moved
		if !errors.Is(err, ErrNoPosition) {
			t.lastErr = err
		}
		return commit{}, false
	}
	if moved {
		t.othersAt = none
	}
	needed = moved || t.uncertain || wanted && offset != t.committed
	t.uncertain = false
	if offset <= t.othersAt {
		t.committed = offset
		return commit{}, false
	}
	return commit{queue: t.queue, offset: offset, moved: moved, last: t.closed}, needed
}

// takeRecovery reports whether a write has failed, and a read has since shown that no other is needed. That happens
// when the store takes a write after the Tracker has stopped waiting for it.
func (t *Tracker) takeRecovery() bool {
	t.committer.mu.Lock()
	defer t.committer.mu.Unlock()
	if !t.failing || t.uncertain || t.lastErr != nil {
		return false
	}
	t.failing = false
	return true
}

func (t *Tracker) takeRequests() (wanted, moved bool) {
	t.committer.mu.Lock()
	defer t.committer.mu.Unlock()
	wanted, moved = t.wanted, t.moved
	t.wanted = false
	t.moved = false
	return wanted, moved
}

func (t *Tracker) afterWrite(c commit) {
	t.committer.mu.Lock()
	defer t.committer.mu.Unlock()
	t.lastErr = c.err
	t.failing = c.err != nil
	if c.err == nil {
		t.committed = c.offset
		t.trustedAt = time.Now()
		t.newServer = t.newServer && c.onReplica
	}
	if c.err != nil || c.onReplica {
		t.uncertain = true
		t.moved = t.moved || c.moved
	}
}
