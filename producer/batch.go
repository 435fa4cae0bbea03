package producer

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/rocketmq/rocketmq"
)

// messagesPerClockRead is how many messages of a batch share one reading of the clock. There must be a limit, because
// only 65,536 different ids can be made from one reading.
const messagesPerClockRead = 64

// SendBatch stores any number of messages, of any topics. It uses as few requests as it can. A request has at most
// MaxMessageBytes and 1,024 messages. Messages with the same ShardingKey or Target keep their order.
//
// SendBatch is not atomic. It returns a Result for each message. If any message failed, the error is a *BatchError.
func (p *Producer) SendBatch(ctx context.Context, msgs []*rocketmq.Message) ([]Result, error) {
	results := make([]Result, len(msgs))
	gen, err := p.sends.enter()
	if err != nil {
		return results, &BatchError{slices.Repeat([]error{err}, len(msgs))}
	}
	defer gen.leave()

	// The waiter counts one extra until all messages are submitted, so that it does not reach zero too early.
	b := batch{producer: p, waiter: newWaiter(1), parts: map[*accumulator]*batchPart{}, results: results}
	b.send(ctx, msgs)
	if b.errs != nil {
		return results, &BatchError{b.errs}
	}
	return results, nil
}

// send returns when each of msgs has its result. If a user's function ends the goroutine, the messages before are still
// sent, and the others are not.
func (b *batch) send(ctx context.Context, msgs []*rocketmq.Message) {
	p := b.producer
	b.pendings = make([]*pending, 0, len(msgs))
	defer b.finish(ctx)
	start := time.Now()
	bornAt := start
	for i, msg := range msgs {
		if (i+1)%messagesPerClockRead == 0 {
			bornAt = time.Now()
		}
		m := p.newPending(ctx, ModeBatch, start)
		m.bornAt = bornAt
		m.waiter = b.waiter
		b.pendings = append(b.pendings, m)
		if err := b.add(ctx, m, msg); err != nil {
			p.reject(m, err)
		}
	}
}

// finish submits the last messages, and waits for the results of all.
func (b *batch) finish(ctx context.Context) {
	b.submit()
	b.waiter.done(1)
	b.waiter.wait(ctx, b.cancel)
	b.collectFrom(0)
}

// collectFrom takes the results of the messages from position i on. It goes on if an observer ends the goroutine.
func (b *batch) collectFrom(i int) {
	defer func() {
		if i < len(b.pendings) {
			b.collectFrom(i) // the observers of this message do not run again
		}
	}()
	for ; i < len(b.pendings); i++ {
		m := b.pendings[i]
		b.producer.notifyObservers(m, m.result, m.err)
		b.results[i] = m.result
		if m.err != nil {
			if b.errs == nil {
				b.errs = make([]error, len(b.results))
			}
			b.errs[i] = m.err
		}
		m.recycle()
	}
}

// A batch is the state of one call of SendBatch, and only that call's goroutine uses it. It groups the messages by
// accumulator, so that each accumulator gets its messages together and can fill its requests.
type batch struct {
	producer *Producer
	waiter   *waiter
	parts    map[*accumulator]*batchPart
	// credentials are those of the earlier messages. All have one context, so the provider is asked only once.
	credentials *rocketmq.Credentials
	noSender    bool

	pendings []*pending // in the caller's order, as are results and errs
	results  []Result
	errs     []error // nil unless a message has failed

	routeErrs    map[string]error  // by topic, so that a failing name server is asked only once
	rejectedKeys map[topicKey]bool // the keys of valid messages that failed before an accumulator had them
}

// A batchPart is the messages of a batch that go to one accumulator.
type batchPart struct {
	msgs      []*pending
	submitted int // how many of msgs the accumulator has got
}

// A topicKey is a sharding key within its topic.
type topicKey struct{ topic, shardingKey string }

// add prepares one message, and keeps it for submit.
func (b *batch) add(ctx context.Context, m *pending, msg *rocketmq.Message) error {
	m.credentials = b.credentials
	m.noSender = b.noSender
	var scratch [256]byte
	props, err := b.producer.build(ctx, m, msg, scratch[:0], nil)
	b.credentials = m.credentials
	b.noSender = m.noSender
	if err != nil {
		return err
	}
	m.copyProperties(props)
	if err := b.routeErrs[msg.Topic]; err != nil {
		return err
	}
	key := topicKey{msg.Topic, m.shardingKey}
	if m.class.hasKey && b.rejectedKeys[key] {
		return ErrAborted
	}
	if err := b.chooseAndAdmit(ctx, m, msg); err != nil {
		b.recordRejection(key, err)
		return err
	}

	part := b.parts[m.accumulator]
	if part == nil {
		part = &batchPart{msgs: make([]*pending, 0, 32)}
		b.parts[m.accumulator] = part
	}
	part.msgs = append(part.msgs, m)
	return nil
}

// chooseAndAdmit chooses the accumulator of m, reserves its room in the budget, and compresses it.
func (b *batch) chooseAndAdmit(ctx context.Context, m *pending, msg *rocketmq.Message) error {
	p := b.producer
	if err := p.chooseAccumulator(ctx, m, msg); err != nil {
		return err
	}
	// This batch's own messages may be what fills the budget. Send them before waiting, or the wait would never end.
	return p.admit(ctx, m, b.submit)
}

// recordRejection remembers what the failure of one message means for the later messages of the batch.
func (b *batch) recordRejection(key topicKey, err error) {
	if b.routeErrs == nil {
		b.routeErrs = map[string]error{}
		b.rejectedKeys = map[topicKey]bool{}
	}
	b.rejectedKeys[key] = !errors.Is(err, rocketmq.ErrInvalid) && !errors.Is(err, rocketmq.ErrTooLarge)
	if b.producer.cluster.Cached(key.topic) == nil {
		b.routeErrs[key.topic] = err
	}
}

// submit gives each accumulator the messages that it has not got yet.
func (b *batch) submit() {
	for a, part := range b.parts {
		msgs := part.msgs[part.submitted:]
		if len(msgs) == 0 {
			continue
		}
		part.submitted = len(part.msgs)

		first := msgs[0]
		first.partCount = len(msgs)
		for _, m := range msgs {
			first.partBytes += m.size()
		}
		b.waiter.add(len(msgs))
		a.add(msgs...)
	}
}

// cancel fails every message of the batch that is not finished.
func (b *batch) cancel(cause error) {
	for a, part := range b.parts {
		a.cancel(cause, part.msgs...)
	}
}
