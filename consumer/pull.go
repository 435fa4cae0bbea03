package consumer

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/protocol"
)

// ErrNotAssigned is a queue that is not this consumer's, or is no longer. Its owner gets what was not committed.
var ErrNotAssigned = errors.New("rocketmq: the queue is not assigned to this consumer")

func notAssigned(q rocketmq.Queue) error { return fmt.Errorf("%w: %v", ErrNotAssigned, q) }

// A Pull fetches in the background and gives out messages when asked. It is safe for concurrent use.
type Pull struct {
	e *engine
	p *poller
}

// NewPull validates its arguments, and connects to nothing yet.
func NewPull(cfg rocketmq.Config, opts PullOptions) (*Pull, error) {
	e, err := newEngine(cfg, opts.asPush(), true)
	if err != nil {
		return nil, err
	}
	p := &poller{e: e, manual: opts.ManualCommit}
	p.arrivals.L, e.dispatch = &e.mu, p
	return &Pull{e, p}, nil
}

// Subscribe adds a topic, or replaces its filter, as on a Push: the group shares its queues, and retries come too.
func (c *Pull) Subscribe(ctx context.Context, topic string, f rocketmq.Filter) error {
	sub, err := c.e.newSubscription(topic, f, handlers{})
	if err != nil {
		return err
	}
	return c.e.subscribe(ctx, false, sub)
}

// Assign reads exactly these queues, in place of those assigned before. The consumer uses the group's offsets without
// becoming a member. It cannot be mixed with Subscribe.
func (c *Pull) Assign(ctx context.Context, f rocketmq.Filter, queues ...rocketmq.Queue) error {
	byTopic := map[string]*subscription{}
	for _, q := range queues {
		if err := protocol.CheckOffset(q, 0); err != nil {
			return err
		}
		if q.Topic = c.e.ns.Strip(q.Topic); byTopic[q.Topic] == nil {
			sub, err := c.e.newSubscription(q.Topic, f, handlers{})
			if err != nil {
				return err
			}
			byTopic[q.Topic] = sub
		}
		byTopic[q.Topic].assigned = append(byTopic[q.Topic].assigned, q)
	}
	return c.e.subscribe(ctx, true, slices.Collect(maps.Values(byTopic))...)
}

// Unsubscribe gives up a topic's queues, and waits until they are committed. Messages not yet done are not waited for.
func (c *Pull) Unsubscribe(ctx context.Context, topic string) error {
	return c.e.unsubscribe(ctx, topic)
}

// Start is as on a Push.
func (c *Pull) Start(ctx context.Context) error { return c.e.start(ctx) }

// Poll waits for messages and returns at most max of them, each queue's in order. It returns either some messages or
// an error, which is the context's when that ends first.
//
// Unless ManualCommit is set, it first marks what the Poll before it returned as done, and refuses to run beside another.
func (c *Pull) Poll(ctx context.Context, max int) ([]*rocketmq.Received, error) {
	if max < 1 {
		return nil, invalid("Poll needs a max of at least 1, not %d", max)
	}
	return c.p.poll(ctx, max)
}

// Commit marks exactly these messages as done, and then stores each queue's lowest offset that is not.
// If some are of queues that have moved away, it commits the others and returns ErrNotAssigned.
func (c *Pull) Commit(ctx context.Context, msgs ...*rocketmq.Received) error {
	if slices.Contains(msgs, nil) {
		return invalid("Commit was given a nil message")
	}
	e := c.e
	var (
		lost   error
		queues []*queue
		trips  []<-chan struct{}
	)
	e.mu.Lock()
	for _, m := range msgs {
		if q, err := c.p.owner(m.Queue); err != nil {
			lost = err
		} else if r, ok := c.p.recallAt(q, m.Offset); ok {
			e.succeed(q, r)
		}
	}
	for _, q := range e.queues {
		// One that looks saved may have a commit of another offset under way, so each goes through its lane.
		if q.established() {
			queues, trips = append(queues, q), append(trips, e.commitLane(q).join(e, q))
		}
	}
	if len(queues) == 0 && e.closing() {
		lost = rocketmq.ErrClosed
	}
	e.mu.Unlock()
	if err := e.awaitSaved(ctx, queues, trips); err != nil {
		return err
	}
	return lost
}

// SendBack has the broker deliver a polled message again later, or dead-letter it after MaxAttempts, and marks it as
// done. A reason that is a *Failure says how. It is refused with Assign or Broadcast.
//
// If the broker does not take it, the error is returned, and a later Poll returns the message again.
func (c *Pull) SendBack(ctx context.Context, msg *rocketmq.Received, reason error) error {
	if msg == nil {
		return invalid("SendBack was given a nil message")
	}
	return c.p.sendBack(ctx, msg, failureOf(reason))
}

// Seek moves a queue of this consumer's to a position, and commits that. What was fetched from it is forgotten.
func (c *Pull) Seek(ctx context.Context, id rocketmq.Queue, to rocketmq.Position) error {
	e := c.e
	var q *queue
	e.mu.Lock()
	err := e.await(ctx, &e.changed, func() bool {
		q = e.queues[id]
		return q == nil || q.leaving || q.phase >= fixed
	})
	if err == nil {
		_, err = c.p.owner(id)
	}
	e.mu.Unlock()
	if err != nil {
		return err
	}
	offset, err := e.resolve(ctx, id, to)
	if err != nil {
		return fmt.Errorf("seek %v to %v: %w", id, to, err)
	}
	e.mu.Lock()
	if q.leaving {
		e.mu.Unlock()
		return notAssigned(id)
	}
	e.moveTo(q, offset)
	e.mu.Unlock()
	return e.commit(ctx, q)
}

// Queues returns all of a topic's readable queues, whoever owns them.
func (c *Pull) Queues(ctx context.Context, topic string) ([]rocketmq.Queue, error) {
	if err := c.e.ns.CheckTopic("topic", topic); err != nil {
		return nil, err
	}
	route, err := c.e.cluster.Lookup(ctx, c.e.ns.Strip(topic))
	if err != nil {
		return nil, err
	}
	return route.Read, nil
}

// Pause keeps Poll from returning messages of these queues, or of any if none is given. It is otherwise as on a Push.
func (c *Pull) Pause(queues ...rocketmq.Queue) { c.e.setPaused(true, queues) }

// Resume undoes Pause for these queues, or for all if none is given.
func (c *Pull) Resume(queues ...rocketmq.Queue) { c.e.setPaused(false, queues) }

// Stats returns the consumer's counts and queues. It makes no request.
func (c *Pull) Stats() Stats { return c.e.stats() }

// Ping checks that a name server answers, and that a broker does and accepts the credentials.
func (c *Pull) Ping(ctx context.Context) error { return c.e.cluster.Ping(ctx) }

// Close commits what is done, unlocks and leaves the group. It marks nothing as done, so Commit the last Poll's
// messages first. It may be repeated, and treats ctx as a Push does.
func (c *Pull) Close(ctx context.Context) error { return c.e.close(ctx) }
