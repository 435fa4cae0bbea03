package consumer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/backoff"
	"github.com/rocketmq/rocketmq/internal/cluster"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/internal/safe"
	"github.com/rocketmq/rocketmq/remoting"
)

// lastCommitTries lets a queue's last commit outlive a broken connection, but not hold up its next owner for long.
const lastCommitTries = 4

// storeTimeout leaves time to try a replica after the master.
func (e *engine) storeTimeout() time.Duration { return 2 * e.requestTimeout() }

// commitLane returns the one path by which q's offset is written. Pulls carry no commit. e.mu is held.
func (e *engine) commitLane(q *queue) *lane[*queue] {
	key := ""
	if e.store == nil {
		key = q.id.Broker
	}
	if e.commits[key] == nil {
		e.commits[key] = &lane[*queue]{job: e.save}
	}
	return e.commits[key]
}

func (q *queue) unsaved() bool {
	return q.phase != locking && q.placed && !q.lock.lost && (q.resave || q.position() != q.saved)
}

func (e *engine) commitChanged() {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, q := range e.queues {
		if q.phase > loading && q.phase != sealed && q.unsaved() {
			e.commitLane(q).join(e, q)
		}
	}
}

// commit stores the queues' positions, as they are now or later.
func (e *engine) commit(ctx context.Context, queues ...*queue) error {
	e.mu.Lock()
	var trips []<-chan struct{}
	for _, q := range queues {
		if q.phase == sealed {
			e.mu.Unlock()
			return notAssigned(q.id)
		}
		trips = append(trips, e.commitLane(q).join(e, q))
	}
	e.mu.Unlock()
	return e.awaitSaved(ctx, queues, trips)
}

func (e *engine) awaitSaved(ctx context.Context, queues []*queue, trips []<-chan struct{}) error {
	for _, done := range trips {
		select {
		case <-done:
		case <-ctx.Done():
			return ctx.Err()
		case <-e.life.Done():
			return rocketmq.ErrClosed
		}
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, q := range queues {
		if q.saveErr != nil {
			return fmt.Errorf("commit %v: %w", q.id, q.saveErr)
		}
	}
	return nil
}

// commitLast leaves the store silent about q: it joins the lane last, and waits for it.
func (e *engine) commitLast(q *queue) {
	began := time.Now()
	for try := 1; ; try++ {
		e.mu.Lock()
		q.phase = sealed
		trip := e.commitLane(q).join(e, q)
		e.mu.Unlock()
		err := e.awaitSaved(e.life, []*queue{q}, []<-chan struct{}{trip})
		if err == nil || errors.Is(err, errLockLost) {
			return
		}
		if try == lastCommitTries || isFinal(err) || time.Since(began) > e.requestTimeout() || backoff.Sleep(e.patient, pauseAfter(try, err)) != nil {
			e.mu.Lock()
			defer e.mu.Unlock()
			if e.closing() && e.life.Err() == nil && q.position() != q.saved {
				e.closeErr = cmp.Or(e.closeErr, err)
			}
			return
		}
	}
}

// A saving is one queue's part in a commit.
type saving struct {
	id        rocketmq.Queue
	q         *queue // nil for a seed
	offset    int64
	onReplica bool
	err       error
}

// save is the job of a commit lane.
func (e *engine) save(queues []*queue) {
	var savings []saving
	e.mu.Lock()
	for q := range setOf(queues) {
		if e.checkLease(q); q.unsaved() {
			q.resave, savings = false, append(savings, saving{id: q.id, q: q, offset: q.position()})
		} else if q.saveErr = nil; q.lock.lost {
			q.saveErr = fmt.Errorf("%w: %w", ErrNotAssigned, errLockLost)
		}
	}
	e.mu.Unlock()
	if len(savings) == 0 {
		return
	}

	ctx, cancel := context.WithTimeout(e.life, e.storeTimeout())
	defer cancel()
	if e.write(ctx, savings); e.store != nil {
		e.faults.note(opCommit, rocketmq.Queue{}, savings[0].err)
	} else {
		for _, s := range savings {
			e.faults.note(opCommit, s.id, s.err)
		}
	}

	e.mu.Lock()
	defer e.mu.Unlock()
	for _, s := range savings {
		s.q.resave = s.q.resave || s.err != nil || s.onReplica
		if s.q.saveErr = s.err; s.err == nil {
			s.q.saved = s.offset
		}
	}
}

func eachAtOnce(savings []saving, f func(int, *saving)) {
	var calls errgroup.Group
	calls.SetLimit(parallelOffsets)
	for i := range savings {
		calls.Go(func() error { f(i, &savings[i]); return nil })
	}
	_ = calls.Wait()
}

// write stores offsets, and leaves each one's outcome in it.
func (e *engine) write(ctx context.Context, savings []saving) {
	if e.store == nil || len(savings) == 0 {
		eachAtOnce(savings, func(_ int, s *saving) { e.saveToBroker(ctx, s) })
		return
	}
	offsets := make(map[rocketmq.Queue]int64, len(savings))
	for _, s := range savings {
		offsets[s.id] = s.offset
	}
	err := safe.Call("Offsets.Save", func() error { return e.store.Save(ctx, offsets) })
	for i := range savings {
		savings[i].err = err
	}
}

func (e *engine) saveToBroker(ctx context.Context, s *saving) {
	id, group := s.id, e.opts.Group
	addr, err := e.cluster.Master(ctx, id)
	if err != nil {
		s.err = fmt.Errorf("%w: %w", remoting.ErrNotSent, err)
	} else {
		s.err = e.cluster.CommitAt(ctx, addr, group, id, s.offset)
	}
	if code, _ := cluster.Code(s.err); code == protocol.GroupNotExist {
		// A group that only assigns by hand sends no heartbeat, and it takes a pull to create it.
		if _, _, err := e.cluster.Read(ctx, group, id, s.offset, 1); err == nil {
			s.err = e.cluster.CommitAt(ctx, addr, group, id, s.offset)
		}
	}
	if errors.Is(s.err, remoting.ErrNotSent) {
		for _, addr := range e.replicas(id) {
			if e.cluster.CommitAt(ctx, addr, group, id, s.offset) == nil {
				s.err, s.onReplica = nil, true
				return
			}
		}
	}
}
