package producer

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// These methods decide whether an accumulator is failing. share.go says what follows from that.
//
// An accumulator begins to fail when an attempt times out, when attempts fail again and again, or when its brokers have
// become silent for another accumulator. The age of a request is no sign, because a request on a slow link may take any
// time. The accumulator stops failing when an attempt succeeds, or when it has been unused for a while.

// failingAfter is how long trouble must last. So a dropped connection, a busy moment or a short deadline costs no message.
const failingAfter = time.Second

// health is what an accumulator knows of its destination. The accumulator's mutex guards it.
type health struct {
	// These two are about the attempts since the last success, and are zero if there was none.
	firstAttempt, firstFailure time.Time

	lastActive time.Time // when an attempt last began or failed, or a message was refused
	// overShareErr is the error for the messages that get no room. It is nil unless the accumulator is failing.
	overShareErr error
}

func (h *health) addFailure(now time.Time) {
	h.lastActive = now
	if h.firstFailure.IsZero() {
		h.firstFailure = now
	}
}

// troubleHasLasted reports whether the trouble has lasted for failingAfter. err is the error of the last attempt.
func (h *health) troubleHasLasted(err error, now time.Time) bool {
	since := h.firstFailure
	if errors.Is(err, context.DeadlineExceeded) && !h.firstAttempt.IsZero() {
		since = h.firstAttempt // the wait for an answer was trouble too
	}
	return now.Sub(since) >= failingAfter
}

// noteAttemptLocked records that an attempt begins.
func (a *accumulator) noteAttemptLocked(now time.Time) {
	if a.health.firstAttempt.IsZero() || a.wasUnusedLocked(now) {
		a.health.firstAttempt = now
		a.health.firstFailure = time.Time{}
	}
	a.health.lastActive = now
}

// wasUnusedLocked reports whether the last attempts are too long ago to say anything about the destination.
func (a *accumulator) wasUnusedLocked(now time.Time) bool {
	return now.Sub(a.health.lastActive) > a.producer.failedBrokers.memory
}

// noteSuccessLocked records that an attempt on a broker has succeeded.
func (a *accumulator) noteSuccessLocked(broker string) {
	a.producer.failedBrokers.remove(broker)
	a.stopFailingLocked()
}

// noteFailure records that an attempt on a broker has ended in err, and makes room for others if that is due. It must
// follow endFailedAttempt, because a message in flight cannot give up its room.
func (a *accumulator) noteFailure(ctx context.Context, broker string, err error) {
	callerGaveUp := ctx.Err() != nil
	requesterIsGone := a.kind == forReplies && isAnswer(err)
	if callerGaveUp || requesterIsGone || !isBrokerFault(err) {
		return
	}
	p := a.producer
	becameSilent := a.recordFailure(broker, err)
	if becameSilent {
		for _, other := range p.accumulators.all() {
			other.failIfBrokersAreSilent()
		}
	}
	p.takeBackRoom()
}

// recordFailure reports whether the broker has become silent by this failure.
func (a *accumulator) recordFailure(broker string, err error) (becameSilent bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	now := time.Now()
	a.health.addFailure(now)
	hasLasted := a.health.troubleHasLasted(err, now)
	becameSilent = a.producer.failedBrokers.add(broker, brokerFailure{at: now, err: err, silent: hasLasted && !isAnswer(err)})

	hasFailed := func(broker string) bool {
		_, found := a.producer.failedBrokers.find(broker, now)
		return found
	}
	if hasLasted && a.picker.everyBroker(hasFailed) {
		a.beginFailingLocked(broker, err, now)
	}
	return becameSilent
}

// failIfBrokersAreSilent makes a fail if all its brokers are silent. Otherwise each accumulator of a silent broker could
// fill the budget once more, while it waits for an attempt of its own to fail.
func (a *accumulator) failIfBrokersAreSilent() {
	failed := &a.producer.failedBrokers
	if failed.isEmpty() || a.isFailing.Load() {
		return
	}
	now := time.Now()
	var broker string
	var failure brokerFailure
	allAreSilent := a.picker.everyBroker(func(name string) bool {
		var found bool
		broker = name
		failure, found = failed.find(name, now)
		return found && failure.silent
	})
	if !allAreSilent || failure.err == nil {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.beginFailingLocked(broker, failure.err, now)
}

func (a *accumulator) beginFailingLocked(broker string, cause error, now time.Time) {
	a.health.lastActive = now
	// cause belongs to other messages. Give only its text, so that the error does not match it.
	a.health.overShareErr = fmt.Errorf("producer: sends to broker %q are failing, and have used up their share of MaxBufferedBytes: %s", broker, cause.Error())
	wasFailing := a.isFailing.Swap(true)
	if !wasFailing {
		a.producer.budget.failing.Add(a.heldBytes)
	}
}

func (a *accumulator) stopFailingLocked() {
	a.health = health{}
	if a.isFailing.Load() {
		a.isFailing.Store(false)
		a.producer.budget.failing.Add(-a.heldBytes)
	}
}

// countHeldLocked adds to the bytes that the accumulator's messages have reserved. bytes may be negative.
func (a *accumulator) countHeldLocked(bytes int64) {
	a.heldBytes += bytes
	if a.isFailing.Load() {
		a.producer.budget.failing.Add(bytes)
	}
}
