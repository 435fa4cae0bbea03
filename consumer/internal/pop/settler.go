package pop

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer/internal/fault"
	"github.com/rocketmq/rocketmq/consumer/internal/part"
	"github.com/rocketmq/rocketmq/internal/protocol"
)

const (
	// maxRequests bounds the requests about single messages that are under way at one broker, for one topic.
	maxRequests = 64
	// maxFailedSendBacks is how often a send-back is tried, before the message is left to POP's own retry.
	maxFailedSendBacks = 3
)

// A settler makes the requests about a buffer's messages. The buffer's lock guards it.
//
// Its goroutines exist only while there is work. A request that fails is made again at the next tick, if that is safe.
// Whatever fails for good, the message is not lost: it comes again at its deadline.
type settler struct {
	buffer *buffer
	broker *broker
	env    *part.Env
	link   *link

	lookalikes lookalikes // has a lock of its own

	toAck     []*entry // they gather here while a batch is under way
	isAcking  bool
	toRequest []*entry // those that need a request of their own
	requests  int      // the goroutines that serve toRequest
	sendBacks int      // under way
	succeeded int      // requests so far
	tickTimer *time.Timer

	succeededAtTick int // what succeeded was at the last tick
	lapsed          int // the deadlines that have passed since then

	unacknowledged int // the handled messages that were dropped since the buffer stopped
	lastAckErr     error
	mayBeLost      []string // where the dropped messages are stored that the broker may have forgotten
}

func newSettler(b *buffer, l *link) *settler {
	return &settler{buffer: b, broker: b.broker, env: b.broker.set.env, link: l}
}

// proceedLocked begins the next request for a message that is settling. If one is under way, its end calls this again.
func (s *settler) proceedLocked(e *entry) {
	if e.lease.isBusy || e.isSendingBack {
		return
	}
	comesAgain := e.outcome.way != byAck && e.outcome.deadLetter == nil
	switch {
	case comesAgain && e.lease.isLapsed:
		s.dropLocked(e)
	case e.outcome.way == bySendBack:
		s.sendBackLocked(e)
	case e.outcome.way == byAck && e.lease.receipt.FitsBatchAck():
		s.ackLocked(e)
	default:
		s.requestLocked(e)
	}
}

// dropLocked forgets a message that the broker has not confirmed.
func (s *settler) dropLocked(e *entry) {
	if s.buffer.isStopped && e.outcome.isFinished {
		s.unacknowledged++
	}
	if e.lease.mayBeForgotten && !e.outcome.isFinished {
		s.mayBeLost = append(s.mayBeLost, fmt.Sprintf("offset %d of queue %d of %s", e.lease.receipt.Offset, e.queue.ID, e.queue.Topic))
	}
	s.buffer.removeLocked(e)
}

// endLocked follows the last message.
func (s *settler) endLocked() leftovers {
	if s.tickTimer != nil {
		s.tickTimer.Stop()
	}
	return leftovers{mayBeLost: s.lossErrorLocked(), unacknowledged: s.ackErrorLocked()}
}

// leftovers describe the messages that a buffer could not settle. Each error is nil if there is no such message.
type leftovers struct {
	mayBeLost      error // the broker may have forgotten them
	unacknowledged error // they were handled, and were dropped since the buffer stopped
}

func (s *settler) lossErrorLocked() error {
	if len(s.mayBeLost) == 0 {
		return nil
	}
	err := fmt.Errorf("the broker has not confirmed the retry of %s; its KV engine may not deliver that again, if it is older than 5.5.1",
		strings.Join(s.mayBeLost, ", "))
	return &rocketmq.OpError{Op: fault.OpChange, Queue: s.broker.id, Err: err}
}

func (s *settler) ackErrorLocked() error {
	if s.unacknowledged == 0 {
		return nil
	}
	cause := s.lastAckErr
	if cause == nil {
		cause = errors.New("the broker has not answered")
	}
	err := fmt.Errorf("%d finished messages may come again, because they were not acknowledged: %w", s.unacknowledged, cause)
	return &rocketmq.OpError{Op: fault.OpAck, Queue: s.broker.id, Err: err}
}

// ackLocked needs no timer: a message goes at once, or with the others that are finished while one batch is under way.
func (s *settler) ackLocked(e *entry) {
	e.lease.isBusy = true
	s.toAck = append(s.toAck, e)
	if !s.isAcking {
		s.isAcking = s.env.Life.Go(s.keepAcking)
	}
}

func (s *settler) keepAcking() {
	for {
		batch, receipts := s.takeAcks()
		if len(batch) == 0 {
			return
		}
		s.endAcks(batch, s.link.ackAll(s.broker.requests, receipts))
	}
}

// takeAcks returns nothing if no message waits. The caller's goroutine must then end.
func (s *settler) takeAcks() (batch []*entry, receipts []protocol.Receipt) {
	s.buffer.mu.Lock()
	defer s.buffer.mu.Unlock()
	size := min(len(s.toAck), maxSettling)
	batch = s.toAck[:size]
	s.toAck = append([]*entry(nil), s.toAck[size:]...)
	s.isAcking = size > 0
	receipts = make([]protocol.Receipt, size)
	for i, e := range batch {
		receipts[i] = e.lease.receipt
	}
	return batch, receipts
}

func (s *settler) endAcks(batch []*entry, err error) {
	s.note(fault.OpAck, err)
	now := time.Now()
	s.buffer.mu.Lock()
	defer s.buffer.mu.Unlock()
	s.lastAckErr = err
	if err == nil {
		s.succeeded++
	}
	for _, e := range batch {
		e.lease.isBusy = false
		s.checkDeadlineLocked(e, now)
		switch {
		case e.state == absent:
		case err == nil:
			s.buffer.removeLocked(e)
		case now.After(e.lease.deadline):
			s.dropLocked(e)
		}
	}
}

// checkDeadlineLocked counts a message whose deadline has passed, once.
func (s *settler) checkDeadlineLocked(e *entry, now time.Time) {
	if !e.lease.isLapsed && !e.lease.mayBeForgotten && !now.Before(e.lease.deadline) {
		e.lease.isLapsed = true
		s.lapsed++
	}
}

// note may run the user's code, so no lock is held.
func (s *settler) note(op string, err error) {
	if s.broker.requests.Err() == nil {
		s.env.Faults.Note(op, s.broker.id, err)
	}
}

// requestLocked has a request made for one message: that of its outcome if it has one by then, or else a renewal.
func (s *settler) requestLocked(e *entry) {
	e.lease.isBusy = true
	s.toRequest = append(s.toRequest, e)
	if s.requests < maxRequests {
		s.requests++
		s.env.Life.Go(s.keepRequesting)
	}
}

// A request is a copy of what is needed to ask the broker about one message, with no lock held.
type request struct {
	entry      *entry
	receipt    protocol.Receipt
	receivedAt time.Time
	deadline   time.Time
	isAck      bool
	isRenewal  bool
	change     change
}

func (s *settler) keepRequesting() {
	for {
		r, ok := s.takeRequest()
		switch {
		case !ok:
			return
		case r.isAck:
			s.endAcks([]*entry{r.entry}, s.link.ack(s.broker.requests, r.receipt))
		default:
			s.makeChange(r)
		}
	}
}

// takeRequest returns false if no message waits. The caller's goroutine must then end.
func (s *settler) takeRequest() (request, bool) {
	s.buffer.mu.Lock()
	defer s.buffer.mu.Unlock()
	for len(s.toRequest) > 0 {
		e := s.toRequest[0]
		s.toRequest = s.toRequest[1:]
		if r, isNeeded := s.requestForLocked(e); isNeeded {
			return r, true
		}
	}
	s.toRequest = nil
	s.requests--
	return request{}, false
}

// requestForLocked looks at the message again, because it may have changed while it waited for its turn.
func (s *settler) requestForLocked(e *entry) (r request, isNeeded bool) {
	r = request{entry: e, receipt: e.lease.receipt, receivedAt: e.lease.receivedAt, deadline: e.lease.deadline}
	if e.state == absent {
		return r, false
	}
	s.checkDeadlineLocked(e, time.Now())
	isInTime := !e.lease.isLapsed
	switch {
	case e.needsRenewals():
		r.isRenewal = true
		r.change = change{after: s.broker.set.opts.InvisibleTime}
		isNeeded = isInTime
	case e.outcome.way == byChange:
		r.change = e.outcome.change
		isNeeded = isInTime
	case e.outcome.way == byAck:
		r.isAck = true
		isNeeded = !e.lease.receipt.FitsBatchAck()
	}
	if isNeeded {
		return r, true
	}
	s.skipRequestLocked(e)
	return r, false
}

// skipRequestLocked ends a request that is not needed after all.
func (s *settler) skipRequestLocked(e *entry) {
	e.lease.isBusy = false
	if e.state == settling {
		s.proceedLocked(e)
	}
}

// chooseAgainLocked follows a request that has failed. If access control has denied a change, the message is sent back.
// If no broker takes that either, it is changed after all, or else it waits out its time.
func (s *settler) chooseAgainLocked(e *entry) {
	o := &e.outcome
	maySendBack := o.failedSendBacks < maxFailedSendBacks
	switch {
	case o.way == byAck, o.way == byChange && e.lease.mayChange, o.way == bySendBack && maySendBack:
	case maySendBack:
		o.way = bySendBack
	default:
		o.way = byChange
		o.deadLetter = nil
		o.change.after = min(o.change.after, longestChange)
		e.lease.isLapsed = e.lease.isLapsed || !e.lease.mayChange
	}
}
