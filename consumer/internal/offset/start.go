package offset

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer/internal/fault"
	"github.com/rocketmq/rocketmq/consumer/internal/part"
	"github.com/rocketmq/rocketmq/internal/backoff"
	"github.com/rocketmq/rocketmq/remoting"
)

// latestValidFor is how long after subscribing Latest still means a queue's end at this moment.
const latestValidFor = 10 * time.Second

// A StartRule says when the Start option applies to a topic's queues. A queue to which it does not apply, and which
// has no committed offset, begins at its first message: it was added after the group began to read.
type StartRule uint8

const (
	// IfGroupIsNew applies it if the group has no offset on any of the queues. The start of every queue is stored at
	// once, whoever is to own it, so that the other members find it. With offsets of its own, a member is its own group.
	IfGroupIsNew StartRule = iota
	// Always applies it to each queue that has no offset.
	Always
)

// A Start knows where each queue of one subscribed topic begins. It is safe for concurrent use.
type Start struct {
	loader   *Loader
	topic    string
	position rocketmq.Position
	rule     StartRule

	mu        sync.Mutex              // guards the fields below
	decidedAt time.Time               // zero until Decide has succeeded
	appliesTo map[rocketmq.Queue]bool // the queues that begin at position, and have not been loaded yet
	promised  bool
}

// NewStart returns the Start of a topic. Until Decide is called, every queue begins at its first message.
func (l *Loader) NewStart(topic string, position rocketmq.Position, rule StartRule) *Start {
	return &Start{loader: l, topic: topic, position: position, rule: rule}
}

// Decide applies the rule to the topic's queues. Only its first success counts. Calls must not overlap.
// It must come before this client joins the group, because from then on it commits offsets itself.
func (s *Start) Decide(ctx context.Context, queues []rocketmq.Queue) error {
	s.mu.Lock()
	decided := !s.decidedAt.IsZero()
	s.mu.Unlock()
	if decided {
		return nil
	}
	now := time.Now()
	applies, err := s.applies(ctx, queues)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.decidedAt = now
	if applies {
		s.appliesTo = part.SetOf(queues)
	}
	return nil
}

// Promise says that the user's Start or Subscribe has returned. No message that is sent from now on may be missed.
func (s *Start) Promise() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.promised = true
}

// Load returns where q goes on. late says that the queue could not be loaded at once.
func (s *Start) Load(ctx context.Context, q rocketmq.Queue, late bool) (Loaded, error) {
	loaded, err := s.loader.load(ctx, q, s.positionOf(q, late))
	if err != nil {
		return Loaded{}, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.appliesTo, q) // if a broker ever loses the offset, the queue is read again and not skipped
	return loaded, nil
}

// Prepare is Load for a queue that is popped. The broker then keeps the offset itself, and begins at the first message
// if there is none. So Prepare only stores a start that is elsewhere, and that Decide could not store.
func (s *Start) Prepare(ctx context.Context, q rocketmq.Queue, late bool) error {
	position := s.positionOf(q, late)
	if position == rocketmq.Earliest() {
		return nil
	}
	loaded, err := s.loader.load(ctx, q, position)
	if err != nil {
		return err
	}
	if !loaded.Stored {
		first := []commit{{queue: q, offset: loaded.Offset}}
		s.loader.store.write(ctx, first)
		if first[0].err != nil {
			return first[0].err
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.appliesTo, q)
	return nil
}

func (s *Start) positionOf(q rocketmq.Queue, late bool) rocketmq.Position {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.appliesTo[q] {
		return rocketmq.Earliest()
	}
	// The user meant the end at the time of subscribing. Messages may have come since.
	endHasMoved := late || s.promised || time.Since(s.decidedAt) > latestValidFor
	if s.position == rocketmq.Latest() && endHasMoved {
		return rocketmq.AtTime(s.decidedAt)
	}
	return s.position
}

// applies reports whether the queues begin at s.position. No lock is held, here and below.
func (s *Start) applies(ctx context.Context, queues []rocketmq.Queue) (bool, error) {
	if s.rule == Always || s.position == rocketmq.Earliest() || len(queues) == 0 {
		return true, nil
	}
	offsets, err := s.surveyWithRetries(ctx, queues)
	if err != nil {
		return false, err
	}
	if offsets == absent {
		s.storeForGroup(ctx, queues)
	}
	return offsets != present, nil
}

func (s *Start) surveyWithRetries(ctx context.Context, queues []rocketmq.Queue) (presence, error) {
	faults := s.loader.env.Faults
	where := rocketmq.Queue{Topic: s.topic}
	defer faults.Forget(where, fault.OpLoad)
	for failures := 1; ; failures++ {
		offsets, err := s.loader.survey(ctx, queues)
		if err == nil || offsets == present {
			faults.Clear(where, fault.OpLoad)
			return offsets, nil
		}
		if fault.IsFinal(err) || errors.Is(err, remoting.ErrNotSent) {
			return unknown, fmt.Errorf("offsets of topic %q: %w", s.topic, err)
		}
		faults.Fail(fault.OpLoad, where, err)
		if ctxErr := backoff.Sleep(ctx, fault.PauseAfter(failures, err)); ctxErr != nil {
			return unknown, fault.WhileRetrying(ctxErr, fmt.Errorf("offsets of topic %q: %w", s.topic, err))
		}
	}
}
