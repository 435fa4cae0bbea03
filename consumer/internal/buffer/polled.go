package buffer

import (
	"context"
	"fmt"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer/internal/dispatch"
	"github.com/rocketmq/rocketmq/consumer/internal/fault"
	"github.com/rocketmq/rocketmq/consumer/internal/retry"
)

// FinishPolled marks these messages as done, if the user of a Pull still has them.
func (b *Buffer) FinishPolled(msgs []*rocketmq.Received) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, msg := range msgs {
		wasPolled := b.ledger.finishPolled(msg)
		if wasPolled {
			b.opts.Meter.Handled(1)
		}
	}
	b.wakeOwnerLocked()
}

// SendBackPolled sends a polled message back to the broker, and waits for the answer. If the broker does not take
// it, the message is polled again after the retry pause.
func (b *Buffer) SendBackPolled(ctx context.Context, msg *rocketmq.Received, how dispatch.Failure) error {
	e, m := b.beginPolledSendBack(msg, how)
	if e == nil {
		return fault.Invalid("the message at offset %d of %v is already done, or was not polled", msg.Offset, msg.Queue)
	}
	b.opts.Meter.Failed(1)
	err := b.opts.Sender.Send(ctx, m)

	b.mu.Lock()
	defer b.mu.Unlock()
	defer b.wakeOwnerLocked()
	if err == nil {
		b.ledger.move(e, finished)
		return nil
	}
	e.msg = msg
	e.attempt++
	b.retryLaterLocked([]*entry{e}, b.opts.Retry.Pause)
	return fmt.Errorf("send back offset %d of %v: %w", e.offset, b.opts.Queue, err)
}

func (b *Buffer) beginPolledSendBack(msg *rocketmq.Received, how dispatch.Failure) (*entry, retry.Message) {
	b.mu.Lock()
	defer b.mu.Unlock()
	e := b.ledger.polledAt(msg.Offset)
	if e == nil {
		e = b.ledger.unfold(msg)
	}
	if e == nil {
		return nil, retry.Message{}
	}
	b.ledger.move(e, sendingBack)
	action := b.opts.Retry.AfterFailure(e.attempt, how.DeadLetter)
	return e, retryMessage(b.opts.Queue, e, action, how.Delay)
}
