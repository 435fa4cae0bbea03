package retry

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer/internal/fault"
	"github.com/rocketmq/rocketmq/consumer/internal/meter"
	"github.com/rocketmq/rocketmq/consumer/internal/part"
	"github.com/rocketmq/rocketmq/internal/protocol"
)

// requestsPerBroker bounds the send-backs that SendLater has under way on one broker.
const requestsPerBroker = 32

var errNoLogOffset = errors.New("it is too damaged to be named to the broker; reset the offset past it")

// A Message names a stored message that the broker is to copy.
type Message struct {
	Queue  rocketmq.Queue
	Offset int64
	// LogOffset is how the broker finds the message. It is negative if the record was too damaged to tell.
	LogOffset int64
	// Topic is the one that the message was first sent to.
	Topic string
	// DeadLetter chooses the dead-letter queue in place of the retry topic.
	DeadLetter bool
	// Delay is the time until the retry. Zero leaves it to the broker.
	Delay time.Duration
}

// A Sender sends messages back to their brokers. It is safe for concurrent use.
type Sender struct {
	env           *part.Env
	meter         *meter.Meter
	maxReconsumes int32

	mu       sync.Mutex         // guards the fields below, and those of each outbox
	outboxes map[string]*outbox // by the broker's name
	silent   map[string]error   // the timeout of each broker that has not answered since, by its name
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

// NewSender returns a Sender for a consumer that makes maxAttempts attempts, which may be Unlimited.
func NewSender(env *part.Env, m *meter.Meter, maxAttempts int) *Sender {
	s := &Sender{env: env, meter: m, maxReconsumes: math.MaxInt32, outboxes: map[string]*outbox{}, silent: map[string]error{}}
	if maxAttempts != Unlimited {
		s.maxReconsumes = int32(min(maxAttempts-1, math.MaxInt32))
	}
	return s
}

// request sends one message back. If it returns nil, the broker has taken the message.
func (s *Sender) request(ctx context.Context, m Message) error {
	if m.LogOffset < 0 {
		return errNoLogOffset
	}
	broker := s.env.Cluster.BrokerFor(m.Queue).Name
	h := protocol.SendBackRequest{
		Group:         s.env.WireGroup(),
		Broker:        broker,
		LogOffset:     m.LogOffset,
		OriginTopic:   s.env.NS.Wrap(m.Topic), // 5.5 cannot dead-letter without it
		DelayLevel:    int32(rocketmq.DelayLevelFor(m.Delay)),
		MaxReconsumes: &s.maxReconsumes,
	}
	if m.DeadLetter {
		h.DelayLevel = -1
	}
	if _, err := s.env.Cluster.CallMaster(ctx, m.Queue, protocol.NewCommand(protocol.ReqSendBack, &h, nil)); err != nil {
		return err
	}
	s.env.Faults.Clear(m.Queue, fault.OpSendBack)

	retryTopic := s.env.RetryTopic()
	if m.DeadLetter {
		s.meter.DeadLettered()
	} else if !s.env.Cluster.Cached(retryTopic).HasBroker(broker) {
		s.env.Cluster.Stale(retryTopic) // the broker has a retry queue now, and somebody must read it
	}
	return nil
}

// SendLater sends messages of one queue back, in order, and stops at the first that fails. It returns at once.
//
// done is called on another goroutine, with no lock held. It learns how many of the messages the broker took, and
// why it took no more. That error has been reported, unless ctx has ended. After the end of the consumer's lifetime,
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
		// Each job that waits would need a whole timeout to learn the same, and their queues cannot drain meanwhile.
		if timedOut(j.ctx, err) {
			for _, waiting := range s.takeAll(box) {
				s.finish(waiting, 0, err)
			}
		}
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

func (s *Sender) takeAll(box *outbox) []job {
	s.mu.Lock()
	defer s.mu.Unlock()
	jobs := box.waiting
	box.waiting = nil
	return jobs
}

func (s *Sender) sendInOrder(j job) (sent int, err error) {
	for i, m := range j.msgs {
		if err := j.ctx.Err(); err != nil {
			return i, err
		}
		if err := s.request(j.ctx, m); err != nil {
			return i, err
		}
	}
	return len(j.msgs), nil
}

func (s *Sender) finish(j job, sent int, err error) {
	if err != nil && j.ctx.Err() == nil {
		m := j.msgs[sent]
		s.env.Faults.Fail(fault.OpSendBack, m.Queue, fmt.Errorf("the message at offset %d is kept: %w", m.Offset, err))
	}
	j.done(sent, err)
}
