package pop

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer/internal/fault"
	"github.com/rocketmq/rocketmq/consumer/internal/task"
	"github.com/rocketmq/rocketmq/internal/protocol"
)

var errDrainTimeout = errors.New("rocketmq: the topic is no longer read, and DrainTimeout has passed")

// A broker is one topic on one master, from the time it is assigned until its last message is settled.
type broker struct {
	// id has the queue id protocol.AllQueues.
	id     rocketmq.Queue
	set    *Set
	topic  *Topic
	popper *popper
	buffer *buffer
	demand *topicDemand
	// changed is notified when the popper has first tried to prepare, and after each change once the broker is given up.
	changed task.Event

	// These three end in this order, or together.
	wanted   context.Context // ends when the broker is given up
	calls    context.Context // ends when its running calls have had their time
	requests context.Context // ends when no answer is awaited any more

	endWanted, endCalls, endRequests context.CancelFunc

	isPopping  atomic.Bool // the popper has not returned
	isVacated  atomic.Bool // the topic is no longer read
	drainTimer *time.Timer // calls endCalls; the Set's lock guards it
}

func newBroker(t *Topic, name string) *broker {
	life := t.set.env.Life
	b := &broker{id: rocketmq.Queue{Topic: t.name, Broker: name, ID: protocol.AllQueues}, set: t.set, topic: t}
	b.wanted, b.endWanted = context.WithCancel(life.Alive)
	b.calls, b.endCalls = context.WithCancel(life.Draining)
	b.requests, b.endRequests = context.WithCancel(life.Alive)
	b.demand = t.set.opts.Demand.open(t.subscription.Load().handler)
	link := &link{env: t.set.env, id: b.id}
	b.buffer = newBuffer(b, link)
	b.popper = newPopper(b, link)
	b.isPopping.Store(true)
	return b
}

// giveUp stops popping, and begins no more calls. It does not block, and may be repeated.
func (b *broker) giveUp() {
	b.endWanted()
	b.buffer.stop()
	b.changed.Notify()
}

func (b *broker) isGivenUp() bool { return b.wanted.Err() != nil }

// run is the broker's goroutine.
func (b *broker) run() {
	popperDone := make(chan struct{})
	started := b.set.env.Life.Go(func() {
		defer close(popperDone)
		b.popper.run()
		b.isPopping.Store(false)
		b.changed.Notify()
	})
	if !started {
		close(popperDone)
	}

	<-b.wanted.Done()
	b.buffer.stop()
	b.awaitCalls()
	b.awaitSettled()
	left := b.buffer.abandon()
	if left.mayBeLost != nil { // Close may have no time left to return this
		b.set.env.Log(slog.LevelError, "a message may be lost", "error", left.mayBeLost)
	}

	b.endCalls()
	b.endRequests()
	<-popperDone
	b.demand.close()
	b.set.env.Faults.Forget(b.id, fault.OpPop, fault.OpAck, fault.OpChange, fault.OpBuffer)
	b.set.remove(b, errors.Join(left.mayBeLost, left.unacknowledged))
}

// awaitCalls waits for the running calls. If their time ends first, it cancels them, and releases their messages.
func (b *broker) awaitCalls() {
	noneRuns := func() bool { return b.buffer.tally().running == 0 }
	if b.changed.Await(b.calls, noneRuns) == nil {
		return
	}
	cause := errDrainTimeout
	if b.set.env.Life.Closing() {
		cause = rocketmq.ErrClosed
	}
	b.buffer.feed.Interrupt(cause)
	grace, cancel := context.WithTimeout(b.requests, b.set.opts.Grace)
	defer cancel()
	_ = b.changed.Await(grace, noneRuns)
	b.buffer.releaseRunning()
}

// awaitSettled waits for the last pops, and for the requests that settle the messages. While the user waits too, it
// gives up on a master that has answered none of them for longer than a request may take.
func (b *broker) awaitSettled() {
	isSettled := func() bool { return !b.isPopping.Load() && b.buffer.tally().total() == 0 }
	for {
		before := b.buffer.tally()
		ctx, cancel := task.WithLimit(b.requests, b.set.env.RequestTimeout()+maxTick)
		err := b.changed.Await(ctx, isSettled)
		cancel()
		if err == nil || b.requests.Err() != nil {
			return
		}
		after := b.buffer.tally()
		isStuck := after.settled == before.settled && after.sendBacks == 0
		userWaits := b.set.env.Life.Closing() || b.isVacated.Load()
		if isStuck && userWaits {
			return
		}
	}
}

// hasOnlyRunning reports whether a broker that is given up has nothing left to settle but what its handlers have.
func (b *broker) hasOnlyRunning() bool {
	if b.isPopping.Load() {
		return false
	}
	n := b.buffer.tally()
	return n.total() == n.running
}
