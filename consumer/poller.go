package consumer

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/rocketmq/rocketmq"
)

// A poller is the dispatcher of a Pull. engine.mu guards it.
type poller struct {
	e        *engine
	manual   bool
	arrivals sync.Cond
	polling  bool
	last     []loan // what the last Poll returned, unless manual
}

// A loan is a message that a Poll has taken.
type loan struct {
	q *queue
	ref
}

func (p *poller) accepts(q *queue) bool   { return !q.sending }
func (p *poller) wake()                   { p.arrivals.Broadcast() }
func (p *poller) interrupt(*queue, error) {}
func (p *poller) stop()                   { p.last = nil }

// moved writes off what the user holds, which can no longer be found by its offset.
func (p *poller) moved(q *queue) {
	q.inFlight -= q.lent
	q.lent = 0
}

func (p *poller) poll(ctx context.Context, limit int) ([]*rocketmq.Received, error) {
	e := p.e
	e.mu.Lock()
	defer e.mu.Unlock()
	switch {
	case e.closing():
		return nil, rocketmq.ErrClosed
	case !e.active:
		return nil, invalid("Poll needs Start first")
	case p.polling:
		return nil, invalid("a Poll is running, and another would mark its messages as done; set ManualCommit to poll from several goroutines")
	}
	p.polling = !p.manual
	defer func() { p.polling = false }()
	for _, l := range p.last {
		if p.recall(l.q, l.ref) {
			e.succeed(l.q, l.ref)
		}
	}
	clear(p.last)
	loans := p.last[:0]
	p.last = nil

	if err := ctx.Err(); err != nil {
		return nil, err
	}
	err := e.await(ctx, &p.arrivals, func() bool {
		loans = p.take(loans, limit)
		return len(loans) > 0 || e.closing()
	})
	if err != nil {
		return nil, err
	} else if len(loans) == 0 {
		return nil, rocketmq.ErrClosed
	}
	msgs := make([]*rocketmq.Received, len(loans))
	for i, l := range loans {
		msgs[i] = l.slot().message()
	}
	if e.observed() {
		if err := p.intercept(ctx, loans, msgs); err != nil {
			return nil, err
		}
	}
	for _, l := range loans {
		p.lend(l)
	}
	if !p.manual {
		p.last = loans
	}
	return msgs, nil
}

// take appends up to limit messages, from each ready queue in turn.
func (p *poller) take(loans []loan, limit int) []loan {
	e := p.e
	for len(loans) < limit {
		q := e.nextReady()
		if q == nil {
			break
		}
		for q.lastTaken = time.Now(); len(loans) < limit && q.waiting > 0 && !q.sending; {
			if r := q.take(); e.recipient(q, r.slot()) != nil {
				loans = append(loans, loan{q, r})
			} else {
				q.sending = true
				q.unchargeIfTaken(r.b)
				e.spawn(func() { e.turnAway(q, r) })
			}
		}
		e.took(q)
	}
	return loans
}

// intercept shows msgs to the interceptors, and puts them back if one fails. e.mu is released meanwhile.
func (p *poller) intercept(ctx context.Context, loans []loan, msgs []*rocketmq.Received) error {
	e := p.e
	err := func() error {
		e.mu.Unlock()
		defer e.mu.Lock()
		return e.deliver(ctx, loans[0].q.id, handlers{}, msgs)
	}()
	if err != nil {
		for _, l := range loans {
			l.q.park(l.ref)
			l.q.revive(l.ref)
			e.offer(l.q)
			signal(l.q.wake)
		}
	}
	return err
}

// lend makes a message the user's. Its memory is then the user's too, or polling without committing would stall.
func (p *poller) lend(l loan) {
	if l.b.dropped {
		p.e.finish(l.q, l.ref)
		return
	}
	l.slot().msg, l.slot().state = nil, lent
	l.q.lent++
	l.q.unchargeIfTaken(l.b)
}

// recall takes a message back from the user, if the user still has it.
func (p *poller) recall(q *queue, r ref) bool {
	if r.b.dropped || r.slot().state != lent {
		return false
	}
	r.slot().state = taken
	q.lent--
	return true
}

// recallAt is recall by offset.
func (p *poller) recallAt(q *queue, offset int64) (ref, bool) {
	r, found := q.find(offset)
	return r, found && p.recall(q, r)
}

// owner returns the queue while its offset can still be committed.
func (p *poller) owner(id rocketmq.Queue) (*queue, error) {
	if q := p.e.queues[id]; q != nil && q.established() && !q.lock.lost {
		return q, nil
	}
	if p.e.closing() {
		return nil, rocketmq.ErrClosed
	}
	return nil, notAssigned(id)
}

func (p *poller) sendBack(ctx context.Context, msg *rocketmq.Received, how Failure) error {
	e := p.e
	e.mu.Lock()
	defer e.mu.Unlock()
	if !e.canSendBack() {
		return invalid("SendBack needs a retry topic, and with Assign or Broadcast none is read")
	}
	q, err := p.owner(msg.Queue)
	if err != nil {
		return err
	}
	r, ok := p.recallAt(q, msg.Offset)
	if !ok {
		return invalid("the message at offset %d of %v is already done, or was not polled", msg.Offset, msg.Queue)
	}
	s := r.slot()
	last := e.isLast(s, how)
	e.countFailures(q, 1)
	e.mu.Unlock()
	err = e.sendBack(ctx, q, s, last, how.Delay)
	e.mu.Lock()
	if err == nil {
		e.finish(q, r)
		return nil
	}
	s.msg = msg
	s.attempt++
	e.park(q, []ref{r}, e.opts.RetryPause)
	return fmt.Errorf("send back offset %d of %v: %w", s.offset, q.id, err)
}
