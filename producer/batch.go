package producer

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/rocketmq/rocketmq"
)

// clockEvery is how many messages of a batch share a reading of the clock. Ids have only 65,536 values for each.
const clockEvery = 64

// SendBatch stores any number of messages, of any topics, in as few requests as MaxMessageBytes and a limit of 1,024
// messages each allow. It is not atomic: there is a Result for each message, and if any failed the error is a
// *BatchError. Pinned messages keep their order.
func (p *Producer) SendBatch(ctx context.Context, msgs []*rocketmq.Message) ([]Result, error) {
	results := make([]Result, len(msgs))
	gen, err := p.sends.enter()
	if err != nil {
		return results, &BatchError{slices.Repeat([]error{err}, len(msgs))}
	}
	defer gen.leave()

	b := batch{Producer: p, waiter: newWaiter(1), lanes: map[*lane]*run{}}
	sends := make([]*pending, len(msgs))
	start := time.Now()
	born := start
	for i, msg := range msgs {
		if i%clockEvery == clockEvery-1 {
			born = time.Now()
		}
		s := p.newPending(ctx, ModeBatch, start)
		sends[i], s.waiter, s.born = s, b.waiter, born
		if err := b.add(ctx, s, msg); err != nil {
			p.failed.Add(1)
			s.res, s.err = Result{}, err
		}
	}
	b.submit()
	b.waiter.add(-1)
	b.waiter.wait(ctx, func(cause error) {
		for l, r := range b.lanes {
			l.cancel(cause, r.sends...)
		}
	})

	var errs []error
	for i, s := range sends {
		if results[i], err = p.conclude(s, s.res, s.err); err != nil {
			if errs == nil {
				errs = make([]error, len(msgs))
			}
			errs[i] = err
		}
		s.recycle()
	}
	if errs != nil {
		return results, &BatchError{errs}
	}
	return results, nil
}

// A batch gathers messages by lane, so that each lane sees its part at once and can fill its requests.
type batch struct {
	*Producer
	waiter   *waiter
	lanes    map[*lane]*run
	noRoute  map[string]error   // by topic, so that a failing name server is asked once
	unqueued map[[2]string]bool // topic and key of valid messages that never reached a lane
}

// A run is a batch's messages for one lane.
type run struct {
	sends     []*pending
	submitted int
}

func (b *batch) add(ctx context.Context, s *pending, msg *rocketmq.Message) error {
	if err := b.build(ctx, s, msg, nil); err != nil {
		return err
	}
	key := [2]string{msg.Topic, s.key}
	err := b.noRoute[msg.Topic]
	if err == nil && s.keyed && b.unqueued[key] {
		return ErrAborted
	}
	if err == nil {
		s.lane, err = b.chooseLane(ctx, s, msg)
	}
	if err == nil && !b.room.tryTake(s) {
		b.submit() // what the batch itself holds may be what it would wait for
		err = b.room.take(ctx, s)
	}
	if err != nil {
		if b.noRoute == nil {
			b.noRoute, b.unqueued = map[string]error{}, map[[2]string]bool{}
		}
		if b.unqueued[key] = !errors.Is(err, rocketmq.ErrInvalid); b.cluster.Cached(msg.Topic) == nil {
			b.noRoute[msg.Topic] = err
		}
		return err
	}
	r := b.lanes[s.lane]
	if r == nil {
		r = &run{sends: make([]*pending, 0, 32)}
		b.lanes[s.lane] = r
	}
	r.sends = append(r.sends, s)
	return nil
}

func (b *batch) submit() {
	for l, r := range b.lanes {
		fresh := r.sends[r.submitted:]
		if len(fresh) == 0 {
			continue
		}
		r.submitted, fresh[0].runLength = len(r.sends), len(fresh)
		for _, s := range fresh {
			fresh[0].runBytes += s.size()
		}
		b.waiter.add(len(fresh))
		l.enqueue(fresh...)
	}
}
