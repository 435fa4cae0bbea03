package dispatch

import (
	"context"
	"sync"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer/internal/fault"
	"github.com/rocketmq/rocketmq/consumer/internal/meter"
	"github.com/rocketmq/rocketmq/consumer/internal/task"
)

// A Poller gives messages to the goroutines that call Poll. It has no goroutine of its own.
//
// The user may also finish a polled message directly at its source. So a source must ignore Finish for a message
// that the user no longer holds.
type Poller struct {
	life       *task.Lifetime
	chain      *Chain
	autoFinish bool
	arrival    task.Event

	mu       sync.Mutex // guards the fields below
	turns    *turns
	scratch  Batch
	room     int        // in the result that is being filled
	polling  bool       // with autoFinish: a Poll is running
	previous pollResult // with autoFinish: what the last Poll returned
}

// A pollResult is the messages of one Poll, in parts that each came from one source.
type pollResult struct {
	first    rocketmq.Queue // of the first message
	handler  *Handler       // of the first message
	messages []Message
	parts    []pollPart
}

type pollPart struct {
	from       *attachment
	start, end int // in messages
}

// NewPoller returns a Poller. With autoFinish, each Poll first finishes what the Poll before it returned.
func NewPoller(life *task.Lifetime, chain *Chain, autoFinish bool) *Poller {
	p := &Poller{life: life, chain: chain, autoFinish: autoFinish}
	p.turns = newTurns(func(*topic, int) int { return p.room })
	return p
}

// Attach implements Dispatcher. The time between two polls is not measured.
func (p *Poller) Attach(source Source, _ *meter.Topic) Feed {
	return pollerFeed{p, &attachment{source: source}}
}

type pollerFeed struct {
	poller *Poller
	from   *attachment
}

func (f pollerFeed) Ready() { f.poller.ready(f.from) }

// Interrupt does nothing, because a polled message has no context.
func (pollerFeed) Interrupt(error) {}

// Retire implements Dispatcher.
func (p *Poller) Retire(topic string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.turns.retire(topic)
}

// InterruptAll does nothing, because a polled message has no context.
func (p *Poller) InterruptAll(error) {}

// Stop forgets the last result without finishing it.
func (p *Poller) Stop() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.previous = pollResult{}
}

func (p *Poller) ready(a *attachment) {
	p.mu.Lock()
	p.turns.add(a)
	p.mu.Unlock()
	p.arrival.Notify()
}

// Poll waits for messages, and returns at most limit of them. If an interceptor fails, it releases them.
func (p *Poller) Poll(ctx context.Context, limit int) ([]*rocketmq.Received, error) {
	var result pollResult
	if p.autoFinish {
		if err := p.finishPrevious(&result); err != nil {
			return nil, err
		}
		defer p.keepForNextPoll(&result)
	}
	if err := p.awaitMessages(ctx, &result, limit); err != nil {
		return nil, err
	}
	msgs := receivedOf(result.messages)
	if p.chain.isObserved() {
		if err := p.intercept(ctx, &result, msgs); err != nil {
			return nil, err
		}
	}
	p.tellSources(&result, Source.MarkPolled)
	return msgs, nil
}

// intercept releases the messages and empties result, unless the interceptors return nil.
func (p *Poller) intercept(ctx context.Context, result *pollResult, msgs []*rocketmq.Received) error {
	passed := false
	defer func() { // also runs if an interceptor calls runtime.Goexit
		if !passed {
			p.tellSources(result, Source.Release)
			result.reset()
		}
	}()
	err := p.chain.callObserved(ctx, result.first, result.handler, msgs)
	passed = err == nil
	return err
}

// finishPrevious begins a Poll with autoFinish. It leaves the last result's slices in reuse, emptied.
func (p *Poller) finishPrevious(reuse *pollResult) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.polling {
		return fault.Invalid("a Poll is running, and another would mark its messages as done; set ManualCommit to poll from several goroutines")
	}
	p.polling = true
	for _, part := range p.previous.parts {
		more := part.from.source.Finish(p.previous.messages[part.start:part.end])
		if more {
			p.turns.add(part.from)
		}
	}
	*reuse = p.previous
	reuse.reset()
	p.previous = pollResult{}
	return nil
}

// keepForNextPoll ends a Poll with autoFinish.
func (p *Poller) keepForNextPoll(result *pollResult) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.polling = false
	p.previous = *result
}

// awaitMessages leaves at least one message in result, or returns an error.
func (p *Poller) awaitMessages(ctx context.Context, result *pollResult, limit int) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if p.take(result, limit) {
		return nil
	}
	waiting, cancel := p.life.WhileOpen(ctx)
	defer cancel()
	err := p.arrival.Await(waiting, func() bool { return p.take(result, limit) })
	if err != nil && p.life.Closing() {
		return rocketmq.ErrClosed
	}
	return err
}

// take fills result from the ready topics in turn, and reports whether it got any message.
func (p *Poller) take(result *pollResult, limit int) bool {
	now := time.Now()
	p.mu.Lock()
	defer p.mu.Unlock()
	for len(result.messages) < limit && len(p.turns.ready) > 0 {
		p.room = limit - len(result.messages)
		if from := p.turns.take(p.turns.ready[0], &p.scratch, now); from != nil {
			result.add(from, &p.scratch)
			p.scratch.reset()
		}
	}
	return len(result.messages) > 0
}

// tellSources calls a method of each source with its part of the messages. No lock is held.
func (p *Poller) tellSources(result *pollResult, tell func(Source, []Message) (more bool)) {
	for _, part := range result.parts {
		more := tell(part.from.source, result.messages[part.start:part.end])
		if more {
			p.ready(part.from)
		}
	}
}

func (r *pollResult) add(from *attachment, b *Batch) {
	start := len(r.messages)
	if start == 0 {
		r.first = b.Queue
		r.handler = b.Handler
	}
	r.messages = append(r.messages, b.Messages...)
	r.parts = append(r.parts, pollPart{from: from, start: start, end: len(r.messages)})
}

func (r *pollResult) reset() {
	clear(r.messages)
	clear(r.parts)
	r.messages = r.messages[:0]
	r.parts = r.parts[:0]
}
