package producer

import (
	"context"
	"fmt"
	"time"

	"github.com/rocketmq/rocketmq"
)

// Send stores msg and returns where. If its topic does not exist, a broker that is allowed to creates it.
func (p *Producer) Send(ctx context.Context, msg *rocketmq.Message) (Result, error) {
	return p.send(ctx, ModeSync, msg, nil)
}

// SendOneway returns once msg is written to the connection. It is tried once, and nothing says whether it was stored.
func (p *Producer) SendOneway(ctx context.Context, msg *rocketmq.Message) error {
	_, err := p.send(ctx, ModeOneway, msg, nil)
	return err
}

func (p *Producer) send(ctx context.Context, mode Mode, msg *rocketmq.Message, system []byte) (Result, error) {
	gen, err := p.sends.enter()
	if err != nil {
		return Result{}, err
	}
	defer gen.leave()
	s := p.newPending(ctx, mode, time.Now())
	defer s.recycle()
	res, err := p.await(ctx, s, p.prepare(ctx, s, msg, system))
	return p.conclude(s, res, err)
}

// await takes s through the second half of the pipeline, unless preparing it has failed.
func (p *Producer) await(ctx context.Context, s *pending, err error) (Result, error) {
	if err == nil {
		err = p.room.take(ctx, s)
	}
	if err != nil {
		p.failed.Add(1)
		return Result{}, err
	}
	s.waiter = loneWaiters.Get().(*waiter)
	defer loneWaiters.Put(s.waiter)
	s.waiter.add(1)
	s.lane.enqueueOrSend(ctx, s)
	s.waiter.wait(ctx, func(cause error) { s.lane.cancel(cause, s) })
	return s.res, s.err
}

// SendAsync accepts msg and returns, or else returns an error. For an accepted message it calls done exactly once; if
// done is nil, a failure goes to OnError. The message is copied, and may be reused at once.
//
// ctx bounds the wait for room in MaxBufferedBytes, and for a new topic's route. Once accepted, the send keeps ctx's
// deadline but ignores its cancellation, so an HTTP handler may return.
//
// Callbacks run one at a time, in order for each queue, on a goroutine of the producer's. They may send. If they fall
// far behind, SendAsync waits for them.
func (p *Producer) SendAsync(ctx context.Context, msg *rocketmq.Message, done func(Result, error)) error {
	gen, err := p.sends.enter()
	if err != nil {
		return err
	}
	s := p.newPending(ctx, ModeAsync, time.Now())
	if err = p.callbacks.admit(ctx, s.deadline); err == nil {
		if err = p.prepare(ctx, s, msg, nil); err == nil {
			err = p.room.take(ctx, s)
		}
	}
	if err != nil {
		defer gen.leave()
		p.failed.Add(1)
		_, err = p.conclude(s, Result{}, err)
		return err
	}
	s.done, s.gen = done, gen
	s.lane.enqueue(s)
	return nil
}

func (p *Producer) callBack(s *pending) {
	defer s.recycle()
	defer s.gen.leave()
	res, err := p.conclude(s, s.res, s.err)
	if s.done != nil {
		p.tell("SendAsync's done", s.done, res, err)
	} else if err != nil {
		p.cluster.Report(&rocketmq.OpError{Op: "send", Queue: s.lane.queue, Err: fmt.Errorf("message %s: %w", res.ID, err)})
	}
}
