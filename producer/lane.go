package producer

import (
	"context"
	"math"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/cluster"
	"github.com/rocketmq/rocketmq/internal/protocol"
)

const (
	// coalesceBytes is the most that separate sends add up to in one request.
	coalesceBytes = 256 << 10
	// eagerRequests is how many requests a free lane starts to one broker before it lets messages gather. With two,
	// the broker works on one while the answer to the other travels.
	eagerRequests = 2
	// Once sizableBytes wait, gathering more saves little, and up to busyRequests keep the broker's threads fed.
	sizableBytes = 32 << 10
	busyRequests = 4
	// maxSinglesPerBroker bounds a lane whose messages cannot be coalesced.
	maxSinglesPerBroker = 128
)

type laneKind uint8

const (
	free   laneKind = iota // any queue of the topic, several requests at once
	pinned                 // one queue, one request at a time
	direct                 // one queue, several requests at once: replies
)

type laneKey struct {
	kind  laneKind
	class class          // of a free lane
	queue rocketmq.Queue // a free lane has the topic only
}

// A lane is a line of messages that wait for a request. Each request has a goroutine, which ends when the line is
// empty; a lone synchronous sender makes the request on its own.
type lane struct {
	laneKey
	p         *Producer
	wireTopic string
	listedIn  atomic.Pointer[cluster.Route] // the last route known to have a pinned lane's queue

	mu           sync.Mutex // guards all below, and the messages; released by unlock
	line         []*pending // may also hold some that were finished while they waited
	waiting      int
	waitingBytes int
	active       []*request
	lastOfKey    map[string]*pending
	starting     bool // a goroutine is on its way to take messages
	crowded      bool // the last request had several messages, whose senders are likely to be back soon
	blockedAt    int  // the allowance under which no request could start; zero again once one ends or moves
	turn         uint
	lastErr      error // of the last attempt, to explain a timeout in line

	alarm   *time.Timer
	alarmAt time.Time // zero while it is not set

	// What has finished under the lock, for unlock to pass on.
	completed []*pending
	orphans   []*pending // each came next, with its key, after one that failed
	freed     int64
	stored    int64
}

// enqueue lines up messages that have their room.
func (l *lane) enqueue(sends ...*pending) {
	l.mu.Lock()
	defer l.unlock()
	l.push(sends)
}

// enqueueOrSend is enqueue for a caller who will wait anyway. If nothing is ahead of s, it sends s itself.
func (l *lane) enqueueOrSend(ctx context.Context, s *pending) {
	l.mu.Lock()
	if l.waiting == 0 && !l.crowded && l.blockedAt == 0 && l.p.life.Err() == nil {
		if q, ok := l.pick(eagerRequests); ok {
			r := &request{lane: l, queue: q, caller: ctx}
			r.sends = append(r.one[:0], s)
			l.chain(s)
			l.active = append(l.active, r)
			l.unlock()

			r.run(ctx)

			l.mu.Lock()
			l.remove(r, 1)
			l.dispatch()
			l.unlock()
			return
		}
	}
	l.push([]*pending{s})
	l.unlock()
}

func (l *lane) push(sends []*pending) {
	for _, s := range sends {
		l.chain(s)
		switch {
		case l.p.life.Err() != nil:
			l.finish(s, rocketmq.ErrClosed)
		case s.mode == ModeBatch && s.keyed && s.waiter.hasFailed(l, s.key):
			l.finish(s, ErrAborted)
		default:
			l.line, s.inLine = append(l.line, s), true
			l.waiting, l.waitingBytes = l.waiting+1, l.waitingBytes+s.size()
			l.wakeBy(s.deadline)
		}
	}
	l.dispatch()
}

func (l *lane) leaveLine(s *pending) {
	if s.inLine {
		s.inLine, l.waiting, l.waitingBytes = false, l.waiting-1, l.waitingBytes-s.size()
	}
}

// dispatch starts a goroutine for the waiting messages, if a request may start.
func (l *lane) dispatch() {
	if r := l.reserve(); r != nil {
		l.starting = true
		l.p.workers.Go(func() { l.work(r) })
	}
}

// reserve returns a new, empty request if there is need and room for one.
func (l *lane) reserve() *request {
	allowance := l.allowance()
	if l.waiting == 0 || l.starting || allowance <= l.blockedAt || l.p.life.Err() != nil {
		return nil
	}
	q, ok := l.pick(allowance)
	if !ok {
		l.blockedAt = allowance
		return nil
	}
	r := &request{lane: l, queue: q}
	l.active = append(l.active, r)
	return r
}

// allowance is how many requests to one broker the waiting messages are worth.
func (l *lane) allowance() int {
	switch {
	case l.waitingBytes >= coalesceBytes || l.waiting >= protocol.MaxBatchEntries:
		return math.MaxInt // waiting would not make a request any larger
	case l.waitingBytes >= sizableBytes:
		return busyRequests
	}
	return eagerRequests
}

// remove ends a request that had count messages.
func (l *lane) remove(r *request, count int) {
	i := slices.Index(l.active, r)
	l.active = slices.Delete(l.active, i, i+1)
	l.blockedAt, l.crowded = 0, count > 1
}

// work makes requests, starting with r, while messages wait. It takes them as late as it can, to get more.
func (l *lane) work(r *request) {
	l.mu.Lock()
	for ; r != nil; r = l.reserve() {
		if l.waitingBytes > l.p.maxBatchBytes/2 { // where to split may depend on the broker's line, so find it out
			l.starting = true
			l.unlock()
			_, _ = l.p.connect(l.p.life, r.queue, slowAnswer) // the attempt meets any error again
			l.mu.Lock()
		}
		if l.crowded { // let the senders that are ready to run join, or the first would go alone
			l.starting = true
			l.unlock()
			runtime.Gosched()
			l.mu.Lock()
		}
		l.starting = false
		r.sends = l.take(r.queue.Broker)
		count := len(r.sends)
		l.dispatch()
		l.unlock()

		r.run(l.p.life)

		l.mu.Lock()
		l.remove(r, count)
	}
	l.unlock()
}

// take removes from the head of the line as many messages as can share a request to broker.
func (l *lane) take(broker string) []*pending {
	var (
		taken       = make([]*pending, 0, min(l.waiting, 256))
		seen, bytes int
		extra       int
	)
	if l.waiting > 1 {
		extra = l.p.entryExtraBytes(broker)
	}
	for _, s := range l.line {
		if !s.finished {
			if len(taken) > 0 && !l.joins(s, taken, bytes, extra) {
				break
			}
			l.leaveLine(s)
			taken, bytes = append(taken, s), bytes+s.size()+extra
		}
		seen++
	}
	if len(l.line) <= 2*seen { // keep the array when that is cheap
		l.line = slices.Delete(l.line, 0, seen)
	} else {
		clear(l.line[:seen])
		l.line = l.line[seen:]
	}
	return taken
}

// joins reports whether s can be added to a request of that many bytes, in which each entry grows by extra.
func (l *lane) joins(s *pending, taken []*pending, bytes, extra int) bool {
	last, limit := taken[len(taken)-1], l.p.maxBatchBytes
	count, size := 1, s.size()
	// Another caller's messages join only if all of them fit, and the request stays small.
	if s.waiter == nil || s.waiter != last.waiter {
		if l.p.opts.DisableCoalescing {
			return false
		}
		count, size, limit = max(s.runLength, 1), max(s.runBytes, size), min(limit, coalesceBytes)
	}
	return !s.alone && s.class == last.class && len(taken)+count <= protocol.MaxBatchEntries && bytes+size+count*extra <= limit
}
