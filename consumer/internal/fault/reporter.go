// Package fault reports what goes wrong in a consumer's background, and says how long to wait before trying again.
package fault

import (
	"context"
	"sync"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/cluster"
)

// The values of rocketmq.OpError.Op. Users' programs compare them, so they never change.
const (
	OpPull      = "pull"
	OpBuffer    = "buffer"
	OpDecode    = "decode"
	OpLoad      = "load offset"
	OpCommit    = "commit"
	OpReset     = "reset offset"
	OpSendBack  = "send back"
	OpLock      = "lock"
	OpRenewLock = "renew lock"
	OpUnlock    = "unlock"
	OpRebalance = "rebalance"
	OpDispatch  = "dispatch"
	OpLimit     = "limit"
	OpHandle    = "handle"
)

// A Reporter passes faults to the user. It reports a run of failures once, however many queues share in it.
//
// Report, Fail and Note may run the user's OnError, so their caller must hold no lock.
type Reporter struct {
	alive  context.Context
	report func(*rocketmq.OpError)

	mu      sync.Mutex // guards the maps
	failing map[activity]cause
	runs    map[cause]int // how many activities fail for each cause
}

// An activity is one kind of work on one queue, topic or broker.
type activity struct {
	op    string
	where rocketmq.Queue
}

// A cause is what activities that fail together have in common.
type cause struct {
	op, broker string
	// These are set only if the broker answered, because a refusal may concern one topic alone.
	topic string
	code  int
}

// NewReporter returns a Reporter that calls report. Once alive has ended, Fail is silent, since closing makes
// requests fail.
func NewReporter(alive context.Context, report func(*rocketmq.OpError)) *Reporter {
	return &Reporter{alive: alive, report: report, failing: map[activity]cause{}, runs: map[cause]int{}}
}

// Report passes on a fault that happens once, and is not part of a run.
func (r *Reporter) Report(fault *rocketmq.OpError) { r.report(fault) }

// Fail notes that op failed. It reports err, unless something is failing for the same cause already.
func (r *Reporter) Fail(op string, where rocketmq.Queue, err error) {
	why := cause{op: op, broker: where.Broker}
	if code, answered := cluster.Code(err); answered {
		why.topic = where.Topic
		why.code = code
	}
	first := r.record(activity{op, where}, why)
	if first && r.alive.Err() == nil {
		r.report(&rocketmq.OpError{Op: op, Queue: where, Err: err})
	}
}

// Note is Fail, or Clear if err is nil.
func (r *Reporter) Note(op string, where rocketmq.Queue, err error) {
	if err != nil {
		r.Fail(op, where, err)
	} else {
		r.Clear(where, op)
	}
}

// Clear notes that these kinds of work no longer fail, so that a later failure begins a new run.
func (r *Reporter) Clear(where rocketmq.Queue, ops ...string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, op := range ops {
		r.forgetLocked(activity{op, where})
	}
}

// record reports whether this failure begins a run.
func (r *Reporter) record(what activity, why cause) (first bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	first = r.runs[why] == 0
	r.forgetLocked(what)
	r.failing[what] = why
	r.runs[why]++
	return first
}

func (r *Reporter) forgetLocked(what activity) {
	why, failing := r.failing[what]
	if !failing {
		return
	}
	delete(r.failing, what)
	r.runs[why]--
	if r.runs[why] == 0 {
		delete(r.runs, why)
	}
}
