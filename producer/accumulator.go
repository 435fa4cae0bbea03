package producer

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/cluster"
)

// An accumulator collects messages that can share a request, and starts the requests that send them. It never waits
// for more messages to come: a message waits only while too many requests are in flight.
//
// Each request runs on a worker goroutine, which starts the next request if messages still wait. A caller who waits
// for its result anyway runs the request itself, if no other message is ahead.
//
// This file has the methods that take messages in and start requests. accumulator_attempt.go has those that a request
// calls for each attempt, and accumulator_finish.go has those that finish messages. accumulator_health.go and share.go
// have those that keep a failing accumulator from filling the budget.
type accumulator struct {
	accumulatorID
	producer  *Producer
	wireTopic string // the topic with its namespace
	// checkedRoute is the last route that was seen to list the queue of a pinned accumulator.
	checkedRoute atomic.Pointer[cluster.Route]
	// isFailing changes only under mu. See accumulator_health.go.
	isFailing atomic.Bool
	// sendFaultIsOpen says that the last asynchronous send with no callback has failed. Only the goroutine of the
	// callbackQueue uses it.
	sendFaultIsOpen bool

	// mu guards the fields below, the messages until they are finished, and the destination and messages of each
	// request. It is never held during I/O, or while the user's code runs.
	mu       sync.Mutex
	waiting  waitList   // the messages that no request has taken yet
	requests []*request // those that have started and not ended, oldest first
	finished finishedList
	keys     keyOrder
	picker   queuePicker
	timer    deadlineTimer
	health   health

	// heldBytes is what the messages have reserved in the budget.
	heldBytes int64
	// filling says that a request has started but has not taken its messages. No other request starts until it has.
	filling bool
	// lastWasShared says that the last request had several messages. Their callers will probably send again soon.
	lastWasShared bool
	// blockedAtLimit is the limit on requests per broker at which the picker last found no queue. There is no use in
	// asking again until the limit is higher. It is zero again when a request ends or changes its queue.
	blockedAtLimit int
	// lastErr is the error of the last attempt. It explains why a message timed out in the waitList.
	lastErr error
}

func newAccumulator(p *Producer, id accumulatorID) *accumulator {
	a := &accumulator{accumulatorID: id, producer: p, picker: newQueuePicker(id, p.cluster, &p.avoidList)}
	a.timer.onExpiry = a.expire
	a.wireTopic = id.queue.Topic
	if id.kind != forReplies { // the reply topic belongs to the broker, and has no namespace
		a.wireTopic = p.cluster.Namespace().Wrap(id.queue.Topic)
	}
	return a
}

// add takes messages that have reserved their bytes in the budget. It does not wait for them to be sent.
func (a *accumulator) add(msgs ...*pending) {
	a.mu.Lock()
	for _, m := range msgs {
		a.addLocked(m)
	}
	a.startWorkerLocked()
	a.returnResultsLocked()
	a.mu.Unlock()
	a.keepWithinShare()
}

// addFailed gives err to the caller of a message that was accepted, and that cannot be sent.
func (a *accumulator) addFailed(m *pending, err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.takeOverLocked(m)
	a.finishLocked(m, err)
	a.returnResultsLocked()
}

// keepWithinShare follows the adding of messages. checkShare does not count those that others have not added yet.
func (a *accumulator) keepWithinShare() {
	if a.isFailing.Load() {
		a.producer.takeBackRoom()
	}
}

// addOrSend is like add, for a caller who will wait for the result of m. If m can be sent at once, addOrSend runs the
// request on the caller's goroutine, which saves two switches between goroutines.
func (a *accumulator) addOrSend(ctx context.Context, m *pending) {
	a.mu.Lock()
	r := a.newCallerRequestLocked(m)
	if r == nil {
		a.addLocked(m)
		a.startWorkerLocked()
		a.returnResultsLocked()
		a.mu.Unlock()
		a.keepWithinShare()
		return
	}
	a.mu.Unlock()
	a.keepWithinShare()

	r.run(ctx)

	a.mu.Lock()
	defer a.mu.Unlock()
	a.endRequestLocked(r, 1)
	a.startWorkerLocked()
}

// addLocked puts m in the waitList, or finishes it if it must not be sent.
func (a *accumulator) addLocked(m *pending) {
	a.takeOverLocked(m)
	switch {
	case a.producer.isStopped():
		a.finishLocked(m, rocketmq.ErrClosed)
	case m.mode == ModeBatch && m.class.hasKey && m.waiter.keyHasFailed(m):
		a.finishLocked(m, ErrAborted)
	default:
		a.waiting.add(m)
		a.timer.fireBy(m.deadline)
	}
}

// takeOverLocked makes m one of the accumulator's messages.
func (a *accumulator) takeOverLocked(m *pending) {
	a.keys.add(m)
	a.countHeldLocked(m.reservedBytes)
}

// newCallerRequestLocked starts a request with only m, for its caller to run. It returns nil if m must wait, or if
// other messages will probably come to share a request with it.
func (a *accumulator) newCallerRequestLocked(m *pending) *request {
	isBusy := a.waiting.count > 0 || a.lastWasShared || a.blockedAtLimit > 0
	if isBusy || a.producer.isStopped() {
		return nil
	}
	to, ok := a.picker.pick(a.requests, minRequestsPerBroker)
	if !ok {
		return nil
	}
	r := &request{accumulator: a, to: to, callerMsg: [1]*pending{m}}
	r.msgs = r.callerMsg[:]
	a.takeOverLocked(m)
	a.beginRequestLocked(r)
	return r
}

// newRequestLocked starts a request that has no messages yet. It returns nil if no message waits, or if no request may
// start now.
func (a *accumulator) newRequestLocked() *request {
	if a.waiting.count == 0 || a.filling {
		return nil
	}
	limit := requestsPerBroker(a.waiting.count, a.waiting.bytes)
	if limit <= a.blockedAtLimit || a.producer.isStopped() {
		return nil
	}
	to, ok := a.picker.pick(a.requests, limit)
	if !ok {
		a.blockedAtLimit = limit
		return nil
	}
	r := &request{accumulator: a, to: to}
	a.beginRequestLocked(r)
	a.filling = true
	return r
}

// beginRequestLocked records a request that starts. It holds the topic, because it may outlast its messages.
func (a *accumulator) beginRequestLocked(r *request) {
	a.requests = append(a.requests, r)
	a.topicUse.Hold()
}

// endRequestLocked forgets a request that has ended. msgCount is how many messages it had.
func (a *accumulator) endRequestLocked(r *request, msgCount int) {
	i := slices.Index(a.requests, r)
	a.requests = slices.Delete(a.requests, i, i+1)
	a.topicUse.Release()
	a.blockedAtLimit = 0
	a.lastWasShared = msgCount > 1
}

// startWorkerLocked starts a worker goroutine if messages wait and a request may start.
func (a *accumulator) startWorkerLocked() {
	r := a.newRequestLocked()
	if r != nil {
		a.producer.workers.Go(func() { a.work(r) })
	}
}

// work is a worker goroutine. It runs r, and then more requests, until none can start.
func (a *accumulator) work(r *request) {
	a.mu.Lock()
	for r != nil {
		a.fillLocked(r)
		msgCount := len(r.msgs)
		a.startWorkerLocked() // for the messages that did not fit
		a.mu.Unlock()

		r.run(a.producer.lifetime)

		a.mu.Lock()
		a.endRequestLocked(r, msgCount)
		r = a.newRequestLocked()
	}
	a.mu.Unlock()
}

// fillLocked moves waiting messages into the new request r. It may first release the mutex for a while, and it holds
// the mutex again when it returns.
func (a *accumulator) fillLocked(r *request) {
	p := a.producer
	if a.waiting.bytes > p.maxBatchBytes/2 {
		// Not all messages may fit, and how many do depends on the broker's version. Connect, to learn that version.
		// If this fails, the first attempt gets the same error.
		a.mu.Unlock()
		_, _ = p.connect(p.lifetime, r.to, slowAnswer)
		a.mu.Lock()
	}
	if a.lastWasShared {
		// The callers of the last request are ready to send again. Let them run, or the first of them would go alone.
		a.mu.Unlock()
		runtime.Gosched()
		a.mu.Lock()
	}

	limits := requestLimits{maxBytes: p.maxBatchBytes, coalesce: !p.opts.DisableCoalescing, keepOrder: a.kind != unpinned}
	if a.waiting.count > 1 {
		limits.extraPerMessage = p.extraBytesPerMessage(r.to.broker.Name)
	}
	r.msgs = a.waiting.take(limits)
	a.filling = false
}
