package producer

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/protocol"
)

// A class is what the messages of one request have in common, since its header speaks for all of them.
type class struct {
	codec  protocol.Codec
	keyed  bool
	noWait bool
	alone  bool // never part of a batch
}

// A pending is a message on its way through the pipeline. Once it is in a lane, the lane's mutex guards it until it
// is finished.
type pending struct {
	protocol.Entry
	class
	mode     Mode
	timed    bool // needs a 5.x broker
	borrowed bool // Body is the caller's, and must not be read once the send is finished
	written  bool // part of an attempt that is under way
	unknown  bool // an earlier attempt may have stored it
	inLine   bool
	orphaned bool // one before it with its key has failed
	finished bool
	released bool // it is finished, and neither its lane nor its request still points to it

	buffer   *[]byte    // holds an asynchronous message's bytes until a batch has them
	short    *[128]byte // holds another's properties if they fit, and is recycled with it
	key      string
	ctx      context.Context // for its values only
	born     time.Time
	deadline time.Time
	cost     int64
	lane     *lane

	prevOfKey, nextOfKey *pending // unfinished, in a pinned lane

	// The first of the messages that SendBatch put in a lane together has their count and size.
	runLength, runBytes int

	res Result
	err error // until it is finished, that of the last attempt

	observers []func(Result, error)
	waiter    *waiter // nil for an asynchronous send, which has the next two
	done      func(Result, error)
	gen       *generation
}

var sparePendings = sync.Pool{New: func() any { return new(pending) }}

// recycle ends the use of s by whoever got its result.
func (s *pending) recycle() {
	if s.released {
		*s = pending{short: s.short}
		sparePendings.Put(s)
	}
}

// size is that of its batch entry.
func (s *pending) size() int { return protocol.EntryOverhead + len(s.Body) + len(s.Properties) }

// endedBy returns the error for s if cause ends it now.
func (s *pending) endedBy(cause error) error {
	if s.err != nil && !errors.Is(cause, s.err) {
		cause = fmt.Errorf("%w; the last attempt: %w", cause, s.err)
	}
	if s.unknown || s.written {
		return fmt.Errorf("%w: %w", rocketmq.ErrOutcomeUnknown, cause)
	}
	return cause
}

// A waiter is a caller that waits for its sends.
type waiter struct {
	mu         sync.Mutex
	open       int
	idle       chan struct{} // gets a token when open falls to zero
	failedKeys map[keyInLane]bool
}

type keyInLane struct {
	lane *lane
	key  string
}

func newWaiter(open int) *waiter { return &waiter{open: open, idle: make(chan struct{}, 1)} }

// loneWaiters serve one message at a time.
var loneWaiters = sync.Pool{New: func() any { return newWaiter(0) }}

func (w *waiter) add(n int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.open += n; w.open == 0 {
		w.idle <- struct{}{}
	}
}

// fail notes a key whose later messages, which a long batch may not have queued yet, must be aborted.
func (w *waiter) fail(l *lane, key string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.failedKeys == nil {
		w.failedKeys = map[keyInLane]bool{}
	}
	w.failedKeys[keyInLane{l, key}] = true
}

func (w *waiter) hasFailed(l *lane, key string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.failedKeys[keyInLane{l, key}]
}

// wait returns once the sends are finished. If ctx ends first, cancel must finish them.
func (w *waiter) wait(ctx context.Context, cancel func(cause error)) {
	select {
	case <-w.idle:
	case <-ctx.Done():
		cancel(ctx.Err())
		<-w.idle
	}
}
