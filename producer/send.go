package producer

import (
	"context"
	"fmt"
	"time"

	"github.com/rocketmq/rocketmq"
)

// Send stores msg, and returns where it is stored. If the topic does not exist, a broker that has autoCreateTopicEnable
// creates it.
//
// After an error that matches rocketmq.ErrOutcomeUnknown, the message may be stored. After any other error, it is not.
func (p *Producer) Send(ctx context.Context, msg *rocketmq.Message) (Result, error) {
	return p.send(ctx, ModeSync, msg, nil)
}

// SendOneway returns when msg is written to the connection. It tries once, and does not learn whether msg was stored.
// On a static topic it waits for the broker's answer, because nothing else tells that a queue has moved.
func (p *Producer) SendOneway(ctx context.Context, msg *rocketmq.Message) error {
	_, err := p.send(ctx, ModeOneway, msg, nil)
	return err
}

// send takes one message through the whole pipeline, and waits for its result. modeProps are the encoded properties
// that the mode adds.
func (p *Producer) send(ctx context.Context, mode Mode, msg *rocketmq.Message, modeProps []byte) (Result, error) {
	gen, err := p.sends.enter()
	if err != nil {
		return Result{}, err
	}
	defer gen.leave()
	m := p.newPending(ctx, mode, time.Now())
	defer m.recycle()

	if err := p.prepare(ctx, m, msg, modeProps); err != nil {
		p.reject(m, err)
	} else {
		p.sendAndWait(ctx, m)
	}
	p.notifyObservers(m, m.result, m.err)
	return m.result, m.err
}

// sendAndWait sends a prepared message. When it returns, m.result and m.err are final.
func (p *Producer) sendAndWait(ctx context.Context, m *pending) {
	if err := p.admit(ctx, m, nil); err != nil {
		p.reject(m, err)
		return
	}
	m.waiter = p.waiters.get()
	defer p.waiters.put(m.waiter)
	m.waiter.add(1)
	m.accumulator.addOrSend(ctx, m)
	m.waiter.wait(ctx, func(cause error) { m.accumulator.cancel(cause, m) })
}

// reject gives its final result to a message that failed before an accumulator had it.
func (p *Producer) reject(m *pending, err error) {
	p.budget.shrink(m, 0)
	p.counters.failed.Add(1)
	m.result = Result{}
	m.err = err
}

// SendAsync returns as soon as the producer has accepted msg. It then calls done exactly once, with the result. If done
// is nil, a failure goes to OnError. If SendAsync returns an error, it does not call done. The message is copied, so
// you may change it at once.
//
// ctx limits the wait for room in MaxBufferedBytes, and for a new topic's route. Once accepted, the send keeps ctx's
// deadline but ignores its cancellation, so an HTTP handler may return.
//
// Callbacks run one at a time, on a goroutine of the producer. Those of messages with the same ShardingKey or Target
// run in order. If callbacks fall far behind, SendAsync waits for them. A callback may call any method but Flush and
// Close, which would wait for it. If it panics or calls runtime.Goexit, OnError is told, and the later callbacks still run.
func (p *Producer) SendAsync(ctx context.Context, msg *rocketmq.Message, done func(Result, error)) error {
	gen, err := p.sends.enter()
	if err != nil {
		return err
	}
	m := p.newPending(ctx, ModeAsync, time.Now())
	accepted := false
	defer func() {
		if !accepted {
			m.recycle()
			gen.leave()
		}
	}()
	if err := p.prepareAsync(ctx, m, msg); err != nil {
		p.reject(m, err)
		p.notifyObservers(m, m.result, m.err)
		return err
	}
	accepted = true
	m.callback = done
	m.generation = gen
	if m.isAside {
		go p.compressAndAdd(m)
	} else {
		m.accumulator.add(m)
	}
	return nil
}

// prepareAsync does every step of SendAsync that can refuse the message.
func (p *Producer) prepareAsync(ctx context.Context, m *pending, msg *rocketmq.Message) error {
	if err := p.callbacks.waitForBacklog(ctx, m.deadline); err != nil {
		return err
	}
	var scratch [256]byte
	props, err := p.build(ctx, m, msg, scratch[:0], nil)
	if err != nil {
		return err
	}
	if err := p.chooseAccumulator(ctx, m, msg); err != nil {
		return err
	}
	return p.admitCopy(ctx, m, props)
}

// runCallback is the last step of an asynchronous send. It runs on the goroutine of the callbackQueue.
func (p *Producer) runCallback(m *pending) {
	defer m.recycle()
	defer m.generation.leave()
	defer p.returnToAsyncCaller(m) // deferred, because an observer may end the goroutine
	p.notifyObservers(m, m.result, m.err)
}

func (p *Producer) returnToAsyncCaller(m *pending) {
	switch {
	case m.callback != nil:
		p.callSafely("SendAsync's done", m.callback, m.result, m.err)
	case m.err != nil:
		err := fmt.Errorf("message %s: %w", m.result.ID, m.err)
		m.accumulator.sendFaultIsOpen = true
		p.cluster.Report(&rocketmq.OpError{Op: "send", Queue: m.accumulator.queue, Err: err})
	case m.accumulator.sendFaultIsOpen:
		m.accumulator.sendFaultIsOpen = false
		p.cluster.ReportEnd("send", m.accumulator.queue)
	}
}
