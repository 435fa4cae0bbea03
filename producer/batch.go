package producer

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/rocketmq/rocketmq"
)

// SendBatch stores any number of messages, of any topics, in as few requests as MaxMessageBytes and a limit of 1,024
// messages each allow. It is not atomic: there is a Result for each message, and if any failed the error is a
// *BatchError. Pinned messages keep their order.
func (p *Producer) SendBatch(ctx context.Context, msgs []*rocketmq.Message) ([]Result, error) {
	results, errs := make([]Result, len(msgs)), make([]error, len(msgs))
	gen, err := p.sends.enter()
	if err != nil {
		for i := range errs {
			errs[i] = err
		}
		return results, &BatchError{errs}
	}
	defer gen.leave()

	b := batch{waiter: newWaiter(1), runs: map[*lane][]*pending{}}
	sends := make([]pending, len(msgs))
	template := p.newPending(ctx, ModeBatch, time.Now())
	template.waiter = b.waiter
	var noRoute error // of the message before, so that a batch does not ask a failing name server once for each
	for i, msg := range msgs {
		s := &sends[i]
		*s = *template
		s.born = time.Now()
		if noRoute != nil && msg != nil && msg.Topic == msgs[i-1].Topic {
			err = noRoute
		} else if err, noRoute = p.prepare(ctx, s, msg, nil), nil; err == nil && !p.room.tryTake(s) {
			b.submit() // what the batch itself holds may be what it would wait for
			err = p.room.take(ctx, s)
		} else if err != nil && s.Properties != nil && p.cluster.Cached(msg.Topic) == nil {
			noRoute = err
		}
		if err != nil {
			p.failed.Add(1)
			s.res, s.err = Result{}, err
			continue
		}
		b.runs[s.lane] = append(b.runs[s.lane], s)
	}
	b.submit()
	b.waiter.add(-1)
	b.waiter.wait(ctx, slices.Collect(maps.Keys(b.runs))...)

	for i := range sends {
		s := &sends[i]
		results[i], errs[i] = p.conclude(s, s.res, s.err)
	}
	if slices.ContainsFunc(errs, func(err error) bool { return err != nil }) {
		return results, &BatchError{errs}
	}
	return results, nil
}

// A batch gathers messages by lane, so that each lane sees its part at once and can fill its requests.
type batch struct {
	waiter *waiter
	runs   map[*lane][]*pending // has every lane used so far
}

func (b *batch) submit() {
	for l, run := range b.runs {
		if len(run) == 0 {
			continue
		}
		run[0].runLength = len(run)
		for _, s := range run {
			run[0].runBytes += s.size()
		}
		b.waiter.add(len(run))
		l.enqueue(run...)
		b.runs[l] = run[:0]
	}
}
