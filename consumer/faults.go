package consumer

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/backoff"
	"github.com/rocketmq/rocketmq/internal/cluster"
)

// The values of OpError.Op for faults that can persist.
const (
	opPull      = "pull"
	opLoad      = "load offset"
	opCommit    = "commit"
	opSendBack  = "send back"
	opLock      = "lock"
	opLease     = "renew lock"
	opUnlock    = "unlock"
	opRebalance = "rebalance"
	opDispatch  = "dispatch"
)

// faults reports a run of failures once, however many queues share in it.
type faults struct {
	report func(*rocketmq.OpError)

	mu      sync.Mutex
	failing map[source]cause
	runs    map[cause]int
}

// A source is one activity on a queue, topic or broker.
type source struct {
	op    string
	where rocketmq.Queue
}

// A cause is what sources that fail together have in common. A broker's refusal may concern one topic alone.
type cause struct {
	op, broker, topic string
	code              int
}

func (f *faults) fail(op string, where rocketmq.Queue, err error) {
	src, why := source{op, where}, cause{op: op, broker: where.Broker}
	if code, answered := cluster.Code(err); answered {
		why.topic, why.code = where.Topic, code
	}
	f.mu.Lock()
	before, known := f.failing[src]
	first := f.runs[why] == 0
	if !known || before != why {
		f.forget(src)
		f.failing[src] = why
		f.runs[why]++
	}
	f.mu.Unlock()
	if first {
		f.report(&rocketmq.OpError{Op: op, Queue: where, Err: err})
	}
}

// note is fail, or the end of a run if err is nil.
func (f *faults) note(op string, where rocketmq.Queue, err error) {
	if err != nil {
		f.fail(op, where, err)
	} else {
		f.clear(where, op)
	}
}

func (f *faults) clear(where rocketmq.Queue, ops ...string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, op := range ops {
		f.forget(source{op, where})
	}
}

func (f *faults) forget(src source) {
	if why, known := f.failing[src]; known {
		delete(f.failing, src)
		if f.runs[why]--; f.runs[why] == 0 {
			delete(f.runs, why)
		}
	}
}

// pauseAfter is the wait after that many failures in a row. A refusal that only an operator can lift gets a long one.
func pauseAfter(failures int, err error) time.Duration {
	if isFinal(err) {
		return backoff.Delay(failures, time.Second, 10*time.Second)
	}
	return backoff.Delay(failures, 20*time.Millisecond, 2*time.Second)
}

// isFinal reports whether trying again soon cannot help.
func isFinal(err error) bool {
	return errors.Is(err, rocketmq.ErrDenied) || errors.Is(err, rocketmq.ErrUnsupported) || errors.Is(err, rocketmq.ErrInvalid)
}

// brake spaces out the rounds of a loop that keeps failing, news or not. A request that ends its connection causes a
// new one, which is news.
func brake(ctx context.Context, failures int) {
	if failures > 1 {
		_ = backoff.Sleep(ctx, backoff.Delay(failures-1, 10*time.Millisecond, 250*time.Millisecond))
	}
}
