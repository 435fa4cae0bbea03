package buffer

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer/internal/dispatch"
	"github.com/rocketmq/rocketmq/consumer/internal/fault"
	"github.com/rocketmq/rocketmq/consumer/internal/retry"
	"github.com/rocketmq/rocketmq/internal/backoff"
)

// maxSendBacks is how many failed calls of one queue may have messages on their way back to the broker. At that
// number the queue begins no new call. Otherwise handlers that fail quickly would leave more than a drain has time for.
const maxSendBacks = 16

// failures is the work that a Buffer has under way for its failed messages.
type failures struct {
	timers map[*time.Timer]bool // of the messages in retryWait

	sendBacks       int                // the calls of Sender.SendLater that are not done
	refusals        int                // those that have failed in a row
	sendBackContext context.Context    // nil until one is needed
	cancelSendBacks context.CancelFunc // ends it
}

func (f *failures) context() context.Context {
	if f.sendBackContext == nil {
		f.sendBackContext, f.cancelSendBacks = context.WithCancel(context.Background())
	}
	return f.sendBackContext
}

// cancelAll is for messages that have been discarded.
func (f *failures) cancelAll() {
	for t := range f.timers {
		t.Stop()
	}
	clear(f.timers)
	if f.sendBackContext != nil {
		f.cancelSendBacks()
		f.sendBackContext = nil
	}
}

// A sendBack is messages that go back to the broker together.
type sendBack struct {
	entries  []*entry
	messages []retry.Message
	// pause is how long they wait here if the broker does not take them.
	pause time.Duration
	// attempted says that a handler has failed on them, so that they have used an attempt.
	attempted bool
}

func (s *sendBack) add(q rocketmq.Queue, e *entry, action retry.Action, delay time.Duration) {
	s.entries = append(s.entries, e)
	s.messages = append(s.messages, retryMessage(q, e, action, delay))
}

func retryMessage(q rocketmq.Queue, e *entry, action retry.Action, delay time.Duration) retry.Message {
	return retry.Message{Queue: q, Offset: e.offset, LogOffset: e.logOffset, Topic: e.topic, DeadLetter: action == retry.DeadLetter, Delay: delay}
}

// Fail implements dispatch.Source. It returns without waiting for the broker.
func (b *Buffer) Fail(msgs []dispatch.Message, how dispatch.Failure) (more bool) {
	b.opts.Meter.Failed(len(msgs))
	toSkip := b.startRetries(msgs, how)

	// A skipped message is reported before it is finished, so that no commit can pass it unreported.
	for _, e := range toSkip {
		err := fmt.Errorf("skipped after attempt %d: %w", e.attempt, how.Err)
		b.opts.Faults.Report(&rocketmq.OpError{Op: fault.OpHandle, Queue: b.opts.Queue, Message: e.forUser(), Err: err})
	}

	b.mu.Lock()
	defer b.mu.Unlock()
	for _, e := range toSkip {
		b.ledger.move(e, finished)
	}
	return b.afterChangeLocked()
}

// startRetries applies the retry policy. The entries that it returns are still running, and so belong to the caller.
func (b *Buffer) startRetries(msgs []dispatch.Message, how dispatch.Failure) (toSkip []*entry) {
	b.mu.Lock()
	defer b.mu.Unlock()
	pause := b.opts.Retry.PauseFor(how.Delay)
	toSend := sendBack{pause: pause, attempted: true}
	var toRetry []*entry
	for _, m := range msgs {
		e := b.ledger.byTicket(m.Ticket)
		if e.chunk.discarded {
			b.ledger.move(e, finished)
			continue
		}
		switch action := b.opts.Retry.AfterFailure(e.attempt, how.DeadLetter); action {
		case retry.RetryInPlace:
			e.attempt++
			toRetry = append(toRetry, e)
		case retry.SendBack, retry.DeadLetter:
			toSend.add(b.opts.Queue, e, action, how.Delay)
		case retry.Skip:
			toSkip = append(toSkip, e)
		}
	}
	b.retryLaterLocked(toRetry, pause)
	b.sendBackLocked(toSend)
	return toSkip
}

// settleUndeliverableLocked deals with a waiting message that no handler is to get: it is undeliverable,
// or it is a retry of a topic that this consumer does not subscribe to.
func (b *Buffer) settleUndeliverableLocked(e *entry) {
	action := b.opts.Retry.WithoutHandler(e.attempt, e.undeliverable)
	if action == retry.Skip {
		b.ledger.move(e, finished) // it is damaged, and was reported when it was fetched
		return
	}
	if e.undeliverable {
		b.ledger.dropMessage(e) // the broker may refuse it for good, and then its pull must not stay charged
	}
	toSend := sendBack{pause: b.opts.Retry.Pause}
	toSend.add(b.opts.Queue, e, action, 0)
	b.sendBackLocked(toSend)
}

func (b *Buffer) sendBackLocked(s sendBack) {
	if len(s.entries) == 0 {
		return
	}
	for _, e := range s.entries {
		b.ledger.move(e, sendingBack)
	}
	b.failures.sendBacks++
	notSubscribed := !s.attempted && !s.entries[0].undeliverable
	b.opts.Sender.SendLater(b.failures.context(), s.messages, func(sent int, err error) {
		if notSubscribed && !errors.Is(err, context.Canceled) {
			err := fmt.Errorf("retries of topic %q are sent back, since it is not subscribed to here", s.messages[0].Topic)
			b.opts.Faults.Fail(fault.OpDispatch, b.opts.Queue, err)
		}
		b.endSendBack(s, sent)
		b.offer()
	})
}

// endSendBack finishes the messages that the broker has taken. The rest stay here, and are tried again after a pause.
func (b *Buffer) endSendBack(s sendBack, sent int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.failures.sendBacks--
	for _, e := range s.entries[:sent] {
		b.ledger.move(e, finished)
	}
	if sent > 0 {
		b.failures.refusals = 0
	}
	if sent == len(s.entries) {
		return
	}

	for i := sent; i < len(s.entries); i++ {
		if s.messages[i].DeadLetter {
			s.entries[i].undeliverable = true
		} else if s.attempted {
			s.entries[i].attempt++
		}
	}
	b.failures.refusals++
	pause := max(s.pause, backoff.Delay(b.failures.refusals, 20*time.Millisecond, 5*time.Second))
	b.retryLaterLocked(s.entries[sent:], pause)
}

// retryLaterLocked keeps started messages unfinished, and has them wait for their turn again after pause.
// It keeps the slice.
func (b *Buffer) retryLaterLocked(entries []*entry, pause time.Duration) {
	anyWaits := false
	for _, e := range entries {
		b.ledger.move(e, retryWait)
		anyWaits = anyWaits || e.state == retryWait // a discarded one has finished instead
	}
	if !anyWaits || b.stopped {
		return // a stopped queue leaves them to its next owner
	}
	var timer *time.Timer
	timer = time.AfterFunc(pause, func() {
		b.mu.Lock()
		delete(b.failures.timers, timer)
		for _, e := range entries {
			if e.state == retryWait {
				b.ledger.move(e, waiting)
			}
		}
		b.mu.Unlock()
		b.offer()
	})
	if b.failures.timers == nil {
		b.failures.timers = map[*time.Timer]bool{}
	}
	b.failures.timers[timer] = true
}
