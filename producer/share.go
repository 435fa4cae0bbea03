package producer

import (
	"slices"
	"time"
)

// Failing accumulators share half of the budget, and the other half stays free for those that work. Two steps keep it so:
//
//   - checkShare refuses a message that would go beyond that half. It does not make the caller wait, because the caller's
//     next message may be for a broker that works.
//   - takeBackRoom fails the newest messages beyond that half, once a send needs their room. They were accepted before
//     the first attempt had failed.
//
// Neither applies while every broker has failed. Nobody could use the room then, so sends wait for it as usual.

// checkShare returns an error if a is failing, and has no right to cost more bytes of the budget.
func (a *accumulator) checkShare(cost int64) error {
	a.failIfBrokersAreSilent()
	if !a.isFailing.Load() {
		return nil
	}
	p := a.producer
	now := time.Now()
	a.mu.Lock()
	defer a.mu.Unlock()
	isEmpty := a.heldBytes == 0
	if isEmpty && a.wasUnusedLocked(now) {
		a.stopFailingLocked()
		return nil
	}
	if p.budget.fitsFailingShare(cost, isEmpty) || p.everyBrokerHasFailed(now) {
		return nil
	}
	a.health.lastActive = now
	return a.health.overShareErr
}

func (p *Producer) everyBrokerHasFailed(now time.Time) bool {
	for broker := range p.cluster.BrokerNames() {
		if _, found := p.failedBrokers.find(broker, now); !found {
			return false
		}
	}
	return true
}

// takeBackRoom fails messages of the failing accumulators, if a send waits for room and they hold more than their share.
// The caller must hold no accumulator's mutex.
func (p *Producer) takeBackRoom() {
	allowed, isExceeded := p.budget.allowedForFailing()
	if !isExceeded || p.everyBrokerHasFailed(time.Now()) {
		return
	}
	failing := slices.DeleteFunc(p.accumulators.all(), func(a *accumulator) bool { return !a.isFailing.Load() })
	for _, a := range failing {
		a.giveBack(p.budget.failing.Load()-allowed, allowed/int64(len(failing)))
	}
}

// giveBack fails the newest messages until they have freed wanted bytes, or until a holds no more than keep bytes.
//
// It takes the newest, so that no message of the same sharding key follows them, and none has to be aborted.
func (a *accumulator) giveBack(wanted, keep int64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	wanted = min(wanted, a.heldBytes-keep)
	if wanted <= 0 || !a.isFailing.Load() {
		return
	}
	msgs := slices.Collect(a.unfinishedLocked)
	msgs = slices.DeleteFunc(msgs, func(m *pending) bool { return m.inFlight })
	first := len(msgs)
	for first > 0 && wanted > 0 {
		first--
		wanted -= msgs[first].reservedBytes
	}
	for _, m := range msgs[first:] {
		a.failLocked(m, a.health.overShareErr)
	}
	a.abortFollowersLocked()
	a.returnResultsLocked()
}
