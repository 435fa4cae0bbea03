package pop

import (
	"context"
	"errors"
	"math"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer/internal/fault"
	"github.com/rocketmq/rocketmq/consumer/internal/part"
	"github.com/rocketmq/rocketmq/internal/backoff"
	"github.com/rocketmq/rocketmq/internal/protocol"
)

const (
	// maxParallelPops is the most pops that are under way at one broker, for one topic.
	maxParallelPops = 4
	// lateAfter is how long a pop keeps workers and memory reserved. After that, other brokers may fill them.
	lateAfter = 250 * time.Millisecond
	// stockMessageLimit is a broker's default maxMessageSize, with room for the properties.
	stockMessageLimit = 4<<20 + 64<<10
	// unknownSize is what a message is taken to need in memory before one has been seen.
	unknownSize = 64 << 10
	// checkWhileFullEvery is how often a popper that has no room looks at the broker's backlog, and at the memory.
	checkWhileFullEvery = 10 * time.Second
)

// A popper fetches one broker's messages into its buffer.
//
// It waits for messages with a notification, and not with a pop. A waiting pop cannot be cancelled, so it would take
// messages after the workers have become busy, and after Close.
type popper struct {
	broker *broker
	env    *part.Env
	link   *link
	reader *answerReader

	// prepared is the outcome of the last try to prepare. It is nil until the first has ended.
	prepared atomic.Pointer[preparation]
	// largest is the size on the wire that each message of the next answer is allowed for, so that the answer fits a frame.
	// It follows a larger message at once, and halves with each answer that has only smaller ones.
	largest    atomic.Int64
	perMessage atomic.Int64 // the bytes that each message of the last answer took in memory
	rest       atomic.Int64 // the broker's estimate of its backlog, or UnknownRest
	lastAnswer atomic.Pointer[time.Time]
	progress   atomic.Int64 // counts the pops that brought messages, or that shortened the backlog

	// Only run uses these.
	hasStart bool // the broker has the group's start
	// emptyRounds counts how often in a row a notification said that there were messages, and no pop then found any.
	emptyRounds int
	// idleRounds counts the notifications in a row that ended with no message.
	idleRounds int
}

func newPopper(b *broker, l *link) *popper {
	p := &popper{broker: b, env: b.set.env, link: l, reader: newAnswerReader(b, l)}
	p.perMessage.Store(unknownSize)
	p.largest.Store(stockMessageLimit)
	p.rest.Store(UnknownRest)
	return p
}

// run returns once the broker is given up, and the answers to its pops are in the buffer.
func (p *popper) run() {
	ctx := p.broker.wanted
	failures := 0
	for {
		err := p.round(ctx)
		if ctx.Err() != nil {
			return
		}
		if err == nil {
			failures = 0
			continue
		}
		failures++
		p.env.Faults.Fail(fault.OpPop, p.broker.id, err)
		_ = backoff.Sleep(ctx, fault.PauseAfter(failures, err))
	}
}

// round pops what the broker has, and then waits until it may have more.
func (p *popper) round(ctx context.Context) error {
	subscribed := p.broker.topic.subscription.Load()
	err := p.prepare(ctx, subscribed.filter)
	before := p.prepared.Swap(&preparation{of: subscribed, err: err})
	if before == nil {
		p.broker.changed.Notify()
	}
	if err != nil {
		return err
	}

	progress := p.progress.Load()
	if err := p.popIfAny(ctx); err != nil {
		return err
	}
	if p.progress.Load() != progress {
		p.emptyRounds = 0
		p.idleRounds = 0
	}
	if p.emptyRounds > 0 { // the broker has messages that it will not give out now
		_ = backoff.Sleep(ctx, backoff.Delay(p.emptyRounds, time.Millisecond, 100*time.Millisecond))
	}
	return p.awaitMessages(ctx)
}

// awaitMessages first waits for room, because a new message wakes only one member. That should be one that can take it.
func (p *popper) awaitMessages(ctx context.Context) error {
	g, err := p.awaitRoom(ctx, 1)
	if err != nil {
		return err
	}
	g.end()
	answer, err := p.link.awaitMessages(ctx, notificationWait(time.Now()))
	if answer.HasMessage || answer.IsFull {
		p.emptyRounds++
		p.idleRounds = 0
	} else {
		p.emptyRounds = 0
		p.idleRounds++
	}
	return err
}

// notificationWait is how long a notification that is sent now may wait.
//
// A broker wakes the request whose time ends last. With equal waits that is the newest one, so the member that has just had
// a message would get the next one too. Here the later a request is sent in a period of the clock, the sooner it ends.
// So the broker wakes the member that has waited longest, and the members take turns.
func notificationWait(now time.Time) time.Duration {
	const period, least = 2500 * time.Millisecond, 250 * time.Millisecond
	restOfPeriod := now.Truncate(period).Add(period).Sub(now)
	return least + 2*restOfPeriod
}

// popIfAny spares an idle topic the pop, which would reserve workers that other topics need. It only looks at the backlog.
// One pop still follows a topic's last messages, because only the next pop makes the KV engine commit them.
func (p *popper) popIfAny(ctx context.Context) error {
	if p.idleRounds > 1 {
		err := p.refreshRest(ctx)
		if err != nil || p.rest.Load() == 0 {
			return err
		}
	}
	return p.popBacklog(ctx)
}

// popBacklog pops until the broker has nothing left. While pops are as large as they can be, it makes several at once.
func (p *popper) popBacklog(ctx context.Context) error {
	pops, ctx := errgroup.WithContext(ctx)
	pops.SetLimit(maxParallelPops)
	var keepPopping func(isExtra bool) error
	keepPopping = func(isExtra bool) error {
		for {
			result, err := p.popOnce(ctx)
			if err != nil || !result.hasMore || isExtra && !result.isWorthAnother {
				return err
			}
			if result.isWorthAnother {
				pops.TryGo(func() error { return keepPopping(true) })
			}
		}
	}
	pops.Go(func() error { return keepPopping(false) })
	return pops.Wait()
}

// A popResult says what should follow a pop.
type popResult struct {
	hasMore bool
	// isWorthAnother says that one more pop at the same time would help.
	isWorthAnother bool
}

func (p *popper) popOnce(ctx context.Context) (popResult, error) {
	g, err := p.awaitRoom(ctx, protocol.MaxPopMessages)
	if err != nil {
		return popResult{}, err
	}
	defer g.end()
	late := time.AfterFunc(lateAfter, g.end)
	defer late.Stop()

	sentAt := time.Now()
	subscribed := p.broker.topic.subscription.Load().filter
	// The broker's requests outlive ctx, so that the messages of a last pop can be released.
	header, records, err := p.link.pop(p.broker.requests, popRequest{
		count: g.count, expectedBytes: g.count * g.perMessage / 2, invisibleTime: p.broker.set.opts.InvisibleTime, filter: subscribed.Wire,
	})
	if errors.Is(err, rocketmq.ErrTooLarge) {
		p.largest.Store(int64(p.env.Cluster.Config().MaxFrameBytes)) // so the next pop asks for one message
	}
	if err != nil {
		return popResult{}, err
	}
	p.noteAnswer(header, len(records) > 0, sentAt)

	a, err := p.reader.read(rawAnswer{
		header: header, records: records, sentAt: sentAt, receivedAt: time.Now(), filter: subscribed, reservedBytes: g.count * g.perMessage,
	})
	if len(a.entries) == 0 && err != nil {
		return popResult{}, err
	}
	p.env.Faults.Note(fault.OpPop, p.broker.id, err)
	if len(a.entries) == 0 {
		return popResult{}, nil
	}
	p.perMessage.Store(int64(a.perMessage))
	p.largest.Store(max(int64(a.largest), p.largest.Load()/2, 1))
	p.broker.buffer.add(a)

	hasMore := header.Rest > 0
	// A broker skips a queue that another pop is reading, so pops at the same time would not keep to the priorities.
	return popResult{hasMore: hasMore, isWorthAnother: hasMore && g.count == protocol.MaxPopMessages && !a.hasPriority}, nil
}

func (p *popper) noteAnswer(header protocol.PopResponse, hasMessages bool, sentAt time.Time) {
	now := time.Now()
	p.lastAnswer.Store(&now)
	p.broker.topic.meter.PullTook(now.Sub(sentAt))
	rest := max(header.Rest, 0)
	restBefore := p.rest.Swap(rest)
	if hasMessages || rest < restBefore { // a filter may have passed over messages
		p.progress.Add(1)
	}
}

// awaitRoom waits until the broker keeps up with the acknowledgements, and more messages can start soon.
func (p *popper) awaitRoom(ctx context.Context, most int) (*grant, error) {
	if err := p.broker.buffer.awaitFewSettling(ctx); err != nil {
		return nil, err
	}
	perMessage := int(min(p.perMessage.Load(), math.MaxInt32/protocol.MaxPopMessages))
	fitFrame := max(int(int64(p.env.Cluster.Config().MaxFrameBytes)/p.largest.Load()), 1)
	w := wish{messages: min(most, fitFrame), perMessage: perMessage, since: time.Now()}
	for {
		waiting, cancel := context.WithTimeout(ctx, checkWhileFullEvery)
		g, err := p.broker.demand.await(waiting, w)
		cancel()
		if err == nil {
			p.env.Faults.Clear(p.broker.id, fault.OpBuffer)
		}
		if err == nil || ctx.Err() != nil {
			return g, err
		}
		if p.broker.set.opts.Demand.freeBytes() <= 0 {
			p.env.Faults.Fail(fault.OpBuffer, p.broker.id, errMemoryFull)
		}
		if err := p.refreshRest(ctx); err != nil {
			return nil, err
		}
	}
}

// refreshRest pops no message. It keeps Stats and Health up to date, and needs no free worker.
func (p *popper) refreshRest(ctx context.Context) error {
	subscribed := p.broker.topic.subscription.Load().filter
	sentAt := time.Now()
	header, _, err := p.link.pop(ctx, popRequest{invisibleTime: p.broker.set.opts.InvisibleTime, filter: subscribed.Wire})
	if err != nil {
		return err
	}
	p.noteAnswer(header, false, sentAt)
	p.env.Faults.Clear(p.broker.id, fault.OpPop)
	return nil
}

var errMemoryFull = errors.New("unfinished messages fill MaxBufferedBytes, so no more are popped")
