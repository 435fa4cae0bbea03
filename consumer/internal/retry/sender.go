package retry

import (
	"context"
	"fmt"
	"math"
	"sync"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer/internal/fault"
	"github.com/rocketmq/rocketmq/consumer/internal/meter"
	"github.com/rocketmq/rocketmq/consumer/internal/part"
	"github.com/rocketmq/rocketmq/consumer/internal/task"
	"github.com/rocketmq/rocketmq/internal/cluster"
	"github.com/rocketmq/rocketmq/internal/protocol"
)

// requestsPerBroker bounds the send-backs that SendLater has under way on one broker.
const requestsPerBroker = 32

// A Message names a stored message that is to go to the retry topic or the dead-letter queue.
type Message struct {
	Queue  rocketmq.Queue
	Offset int64
	// LogOffset is how a send-back names the message. It is negative if the record was too damaged to tell.
	LogOffset int64
	// StoredAtMillis tells the message from a later one at the same offsets. It is not positive if it is not known.
	StoredAtMillis int64
	// Topic is the one that the message was first sent to.
	Topic string
	// Answer is the pull that the message came with. It is nil if that is no longer in memory.
	Answer *protocol.Answer
	// IsPopped says that the message came with a pop. Answer is then its one record, which no handler can have changed.
	IsPopped bool

	// Attempt is the one that has failed, or that is Unfinished.
	Attempt int
	// Unfinished says that the attempt has no result. The message is to come again at once, for the same attempt.
	Unfinished bool
	// DeadLetter chooses the dead-letter queue in place of the retry topic.
	DeadLetter bool
	// Reason is for a dead letter, and Delay for a retry.
	Reason Reason
	Delay  Delay

	// OnReset is called, with no lock held, if the broker tells the Sender that an operator has moved the queue.
	OnReset func(offset int64)
	// OnKept, if not nil, gets a new Received of the message when no broker has taken it. It is called with no lock
	// held, and only if the Sender has the message as it was received.
	OnKept func(*rocketmq.Received)
}

// Options describe the consumer that a Sender works for.
type Options struct {
	// MaxAttempts may be Unlimited.
	MaxAttempts int
	// LocksQueues says that the group's members hold the brokers' locks in the group's own name.
	LocksQueues bool
	// OnDeadLetter is the user's, and may be nil.
	OnDeadLetter func(*rocketmq.Received, error)
}

// A Sender gets failed messages to the brokers. It is safe for concurrent use.
type Sender struct {
	env           *part.Env
	meter         *meter.Meter
	maxReconsumes int32
	locksQueues   bool
	onDeadLetter  func(*rocketmq.Received, error)

	retryQueues task.Cache[server, fact]
	compacted   task.Cache[topicAt, fact]
	brokers     task.Cache[struct{}, []*cluster.Broker]

	mu       sync.Mutex         // guards the fields below, and those of each outbox
	outboxes map[string]*outbox // by the broker's name
	silent   map[server]error   // the timeout of each server that has not answered since
}

// An outbox holds the work for one broker, so that a slow broker delays only its own messages.
type outbox struct {
	waiting    []job
	goroutines int
}

// A job is the arguments of one SendLater.
type job struct {
	ctx  context.Context
	msgs []Message
	done func(sent int, err error)
}

// NewSender returns a Sender that has no goroutine yet.
func NewSender(env *part.Env, m *meter.Meter, opts Options) *Sender {
	s := &Sender{
		env: env, meter: m, maxReconsumes: math.MaxInt32, locksQueues: opts.LocksQueues, onDeadLetter: opts.OnDeadLetter,
		outboxes: map[string]*outbox{}, silent: map[server]error{},
	}
	s.retryQueues.Lifetime = settingLifetime
	s.compacted.Lifetime = settingLifetime
	s.brokers.Lifetime = settingLifetime
	if opts.MaxAttempts != Unlimited {
		s.maxReconsumes = int32(min(opts.MaxAttempts-1, math.MaxInt32))
	}
	return s
}

// SendLater sends messages of one queue back, in order, and stops at the first that fails. It returns at once.
//
// done is called on another goroutine, with no lock held. It learns how many of the messages the brokers took, and
// why they took no more. That error has been reported, unless ctx has ended. After the end of the consumer's lifetime,
// done may never be called.
func (s *Sender) SendLater(ctx context.Context, msgs []Message, done func(sent int, err error)) {
	broker := s.env.Cluster.BrokerFor(msgs[0].Queue).Name
	s.mu.Lock()
	defer s.mu.Unlock()
	box := s.outboxes[broker]
	if box == nil {
		box = new(outbox)
		s.outboxes[broker] = box
	}
	box.waiting = append(box.waiting, job{ctx, msgs, done})
	if box.goroutines < requestsPerBroker {
		box.goroutines++
		s.env.Life.Go(func() { s.work(box) })
	}
}

func (s *Sender) work(box *outbox) {
	for {
		j, ok := s.takeNext(box)
		if !ok {
			return
		}
		sent, err := s.sendInOrder(j)
		s.finish(j, sent, err)
	}
}

// takeNext returns false if no job waits. The caller's goroutine must then end.
func (s *Sender) takeNext(box *outbox) (job, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(box.waiting) == 0 {
		box.waiting = nil // lets go of the jobs that are over
		box.goroutines--
		return job{}, false
	}
	j := box.waiting[0]
	box.waiting = box.waiting[1:]
	return j, true
}

func (s *Sender) sendInOrder(j job) (sent int, err error) {
	for i, m := range j.msgs {
		if err := j.ctx.Err(); err != nil {
			return i, err
		}
		if err := s.Send(j.ctx, m); err != nil {
			return i, err
		}
	}
	return len(j.msgs), nil
}

func (s *Sender) finish(j job, sent int, err error) {
	if err != nil && j.ctx.Err() == nil {
		m := j.msgs[sent]
		s.env.Faults.Fail(fault.OpSendBack, m.Queue, fmt.Errorf("the message at offset %d is kept: %w", m.Offset, err))
		for _, untried := range j.msgs[sent+1:] {
			s.restore(untried, nil)
		}
	}
	j.done(sent, err)
}
