package retry

import (
	"context"
	"errors"
	"fmt"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer/internal/fault"
	"github.com/rocketmq/rocketmq/internal/backoff"
	"github.com/rocketmq/rocketmq/internal/cluster"
	"github.com/rocketmq/rocketmq/remoting"
)

// Send sends one message back, and waits for the answer. If it returns nil, the broker has taken the message.
//
// Once a broker has let a Send time out, Send fails at once for that broker until it answers again. The caller is
// usually a loop that serves all brokers, and it would otherwise wait a whole timeout for each of that one's messages.
func (s *Sender) Send(ctx context.Context, m Message) error {
	broker := s.env.Cluster.BrokerFor(m.Queue).Name
	if err := s.silenceOf(broker); err != nil {
		return fmt.Errorf("%w, because the broker has not answered since an earlier send-back: %w", remoting.ErrNotSent, err)
	}
	err := s.request(ctx, m)
	if timedOut(ctx, err) {
		s.beginSilence(broker, m.Queue, err)
	}
	return err
}

// timedOut reports whether a request has reached its own time limit, and not that of ctx.
func timedOut(ctx context.Context, err error) bool {
	return errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil
}

// silenceOf returns nil unless the broker is known to be silent.
func (s *Sender) silenceOf(broker string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.silent[broker]
}

func (s *Sender) beginSilence(broker string, q rocketmq.Queue, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.silent[broker] != nil {
		return
	}
	s.silent[broker] = err
	s.env.Life.Go(func() {
		s.awaitEndOfSilence(q)
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.silent, broker)
	})
}

// awaitEndOfSilence returns once q's master answers, or is down in a way that keeps no request waiting.
// It asks for the queue's end, because that changes nothing on the broker.
func (s *Sender) awaitEndOfSilence(q rocketmq.Queue) {
	ctx := s.env.Life.Open
	for failures := 1; ; failures++ {
		_, err := s.env.Cluster.MaxOffset(ctx, q)
		_, refused := cluster.Code(err)
		isDown := errors.Is(err, remoting.ErrNotSent) && !timedOut(ctx, err)
		if err == nil || refused || isDown {
			return
		}
		if backoff.Sleep(ctx, fault.PauseAfter(failures, err)) != nil {
			return
		}
	}
}
