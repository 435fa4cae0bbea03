// Package fault reports what goes wrong in a consumer's background, and says how long to wait before trying again.
package fault

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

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
	OpPop       = "pop"
	OpAck       = "ack"
	OpChange    = "change invisible time"
)

// keepsFailingFor is how long work must go on failing before the consumer is unhealthy. A broken connection or a busy
// broker is usually over sooner.
const keepsFailingFor = 5 * time.Second

// An Output is a cluster.Client. Its methods may run the user's code.
type Output interface {
	// Report passes a fault to OnError, or else to the logger.
	Report(fault *rocketmq.OpError)
	// ReportUnlogged is Report for a fault that has a line of its own, and so goes only to OnError.
	ReportUnlogged(fault *rocketmq.OpError)
	// ReportEnd says that the work of a reported fault has succeeded again.
	ReportEnd(op string, where rocketmq.Queue)
	// LogLimited writes to the logger, and never to OnError. It turns a storm into a few lines and a count.
	LogLimited(level slog.Level, msg string, attrs ...any)
}

// A Reporter passes faults to the user, and knows which work is failing now. It reports a run of failures once, however
// many queues share in it. Its Report is for a fault that happens once, and is not part of a run.
//
// Fail, Note, Clear and the methods of Output may run the user's code, so their caller must hold no lock.
type Reporter struct {
	Output
	alive context.Context

	mu      sync.Mutex // guards the maps
	failing map[activity]failure
	runs    map[cause]int // how many activities fail for each cause
	// unended has the causes whose work was dropped while their broker did not answer, so that no end was reported.
	unended map[cause]bool
}

// A failure is the state of an activity that has not succeeded since it failed.
type failure struct {
	why         cause
	fault       *rocketmq.OpError // the last
	first, last time.Time
}

// An activity is one kind of work on one queue, topic or broker.
type activity struct {
	op    string
	where rocketmq.Queue
}

// A cause is what activities that fail together have in common.
type cause struct {
	op, broker string
	// These are set only for a refusal, because that may concern one topic alone.
	topic string
	code  int
}

// NewReporter returns a Reporter that writes to out. Once alive has ended, Fail is silent, since closing makes
// requests fail.
func NewReporter(alive context.Context, out Output) *Reporter {
	return &Reporter{Output: out, alive: alive, failing: map[activity]failure{}, runs: map[cause]int{}, unended: map[cause]bool{}}
}

// Fail notes that op failed. It reports err, unless something is failing for the same cause already.
func (r *Reporter) Fail(op string, where rocketmq.Queue, err error) {
	why := cause{op: op, broker: where.Broker}
	if code, answered := cluster.Code(err); answered || errors.Is(err, rocketmq.ErrDenied) {
		why.topic = where.Topic
		why.code = code
	}
	fault := rocketmq.OpError{Op: op, Queue: where, Err: err}
	first := r.record(why, fault)
	if first && r.alive.Err() == nil {
		r.Report(&fault)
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

// Clear notes that op has succeeded, so that a later failure begins a new run. If that ends a run, it says so.
func (r *Reporter) Clear(where rocketmq.Queue, op string) {
	r.mu.Lock()
	endsRun := r.forgetLocked(activity{op, where})
	silence := cause{op: op, broker: where.Broker}
	wasUnended := r.unended[silence]
	delete(r.unended, silence)
	r.mu.Unlock()
	if endsRun || wasUnended {
		r.ReportEnd(op, where)
	}
}

// Forget is for work that is no longer tried, and so neither fails nor succeeds. The caller may hold a lock.
//
// A broker that is down leaves the route, and its queues go. Its fault then ends with the next success at that broker.
func (r *Reporter) Forget(where rocketmq.Queue, ops ...string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, op := range ops {
		what := activity{op, where}
		why := r.failing[what].why
		endsRun := r.forgetLocked(what)
		brokerWasSilent := where.Broker != "" && why == cause{op: op, broker: where.Broker}
		if endsRun && brokerWasSilent {
			r.unended[why] = true
		}
	}
}

// Failing returns the fault of the first of these kinds of work whose last try has failed, or nil.
func (r *Reporter) Failing(where rocketmq.Queue, ops ...string) error {
	return r.find(where, ops, func(failure) bool { return true })
}

// KeepsFailing is Failing, but leaves out a fault that is new and may pass by itself.
func (r *Reporter) KeepsFailing(where rocketmq.Queue, ops ...string) error {
	return r.find(where, ops, func(f failure) bool { return f.last.Sub(f.first) >= keepsFailingFor || IsFinal(f.fault) })
}

func (r *Reporter) find(where rocketmq.Queue, ops []string, counts func(failure) bool) error {
	for _, op := range ops {
		r.mu.Lock()
		f, failing := r.failing[activity{op, where}]
		r.mu.Unlock()
		if failing && counts(f) { // with no lock, because the error may be the user's
			return f.fault
		}
	}
	return nil
}

// record reports whether this failure begins a run.
func (r *Reporter) record(why cause, fault rocketmq.OpError) (first bool) {
	what := activity{fault.Op, fault.Queue}
	now := time.Now()
	next := failure{why: why, fault: &fault, first: now, last: now}
	r.mu.Lock()
	defer r.mu.Unlock()
	if before, failing := r.failing[what]; failing {
		next.first = before.first
	}
	first = r.runs[why] == 0
	r.forgetLocked(what)
	r.failing[what] = next
	r.runs[why]++
	delete(r.unended, why)
	return first
}

func (r *Reporter) forgetLocked(what activity) (endsRun bool) {
	f, failing := r.failing[what]
	if !failing {
		return false
	}
	delete(r.failing, what)
	r.runs[f.why]--
	if r.runs[f.why] > 0 {
		return false
	}
	delete(r.runs, f.why)
	return true
}
