package consumer

import (
	"context"
	"math"
	"slices"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer/internal/dispatch"
	"github.com/rocketmq/rocketmq/consumer/internal/fault"
	"github.com/rocketmq/rocketmq/consumer/internal/operator"
	"github.com/rocketmq/rocketmq/consumer/internal/queue"
	"github.com/rocketmq/rocketmq/internal/protocol"
)

// ErrNotAssigned says that a queue does not belong to this consumer, or no longer does. The queue's owner gets the
// messages that were not committed.
var ErrNotAssigned = queue.ErrNotAssigned

// A Pull fetches in the background and gives out messages when asked. It is safe for concurrent use.
type Pull struct {
	core                      *core
	poller                    *dispatch.Poller
	subscribeMode, assignMode *mode
}

// NewPull validates its arguments, and connects to nothing yet.
func NewPull(cfg rocketmq.Config, opts PullOptions) (*Pull, error) {
	core, err := newCore(cfg, opts.asPush())
	if err != nil {
		return nil, err
	}
	c := &Pull{core: core, poller: dispatch.NewPoller(core.env.Life, core.chain(), !opts.ManualCommit)}
	noHandler := func(string) operator.Call { return nil }
	core.assemble(front{dispatcher: c.poller, consumeType: protocol.ConsumePull, callFor: noHandler})
	c.subscribeMode = core.pullSubscribeMode(opts.ManualCommit)
	c.assignMode = core.pullAssignMode(opts.ManualCommit)
	core.modes = []*mode{c.subscribeMode, c.assignMode}
	return c, nil
}

func (c *Pull) newRequest(topic string, f rocketmq.Filter) (request, error) {
	return c.core.subs.newRequest(topic, f, dispatch.Handler{BatchSize: math.MaxInt})
}

// Subscribe adds a topic, or replaces its filter. The group's members share the topic's queues. Poll also returns the
// retries of its messages. On a running consumer, Subscribe returns once no later message of the topic can be missed.
func (c *Pull) Subscribe(ctx context.Context, topic string, f rocketmq.Filter) error {
	r, err := c.newRequest(topic, f)
	if err != nil {
		return err
	}
	return c.core.subs.subscribe(ctx, c.subscribeMode, r)
}

// Assign reads exactly these queues, in place of those that were assigned before. The consumer uses the group's
// offsets, but does not become a member. A consumer cannot have assigned queues and subscriptions at the same time.
func (c *Pull) Assign(ctx context.Context, f rocketmq.Filter, queues ...rocketmq.Queue) error {
	byTopic := map[string][]rocketmq.Queue{}
	for _, q := range queues {
		if err := protocol.CheckOffset(q, 0); err != nil {
			return err
		}
		q.Topic = c.core.env.NS.Strip(q.Topic)
		byTopic[q.Topic] = append(byTopic[q.Topic], q)
	}
	var requests []request
	for topic, assigned := range byTopic {
		r, err := c.newRequest(topic, f)
		if err != nil {
			return err
		}
		r.assigned = assigned
		requests = append(requests, r)
	}
	return c.core.subs.subscribe(ctx, c.assignMode, requests...)
}

// Unsubscribe gives up a topic's queues, and waits until they are committed. It does not wait for polled messages that
// are unfinished. With the context of OnRebalance, it waits for no queue.
func (c *Pull) Unsubscribe(ctx context.Context, topic string) error {
	reader, err := c.core.subs.unsubscribe(ctx, topic)
	if err != nil || c.core.isInOnRebalance(ctx) {
		return err
	}
	return reader.AwaitVacated(ctx)
}

// Start joins the group, and returns once its queues have offsets. It does not wait for a queue whose broker is down,
// or whose lock another member holds. With Assign, it joins no group. ctx limits only this call.
//
// After an error, the consumer reads nothing. Call Start again, or Close.
func (c *Pull) Start(ctx context.Context) error { return c.core.subs.start(ctx) }

// Poll waits for messages, and returns at most max of them. It returns either some messages or an error. If ctx ends
// first, that is the context's error. The messages of each queue are in order, and the topics take turns.
//
// Without ManualCommit, Poll first marks the messages of the Poll before it as finished. Only one Poll may then run at
// a time.
func (c *Pull) Poll(ctx context.Context, max int) ([]*rocketmq.Received, error) {
	if max < 1 {
		return nil, fault.Invalid("Poll needs a max of at least 1, not %d", max)
	}
	if c.core.env.Life.Closing() {
		return nil, rocketmq.ErrClosed
	}
	if !c.core.group.Active() {
		return nil, fault.Invalid("Poll needs Start first")
	}
	return c.poller.Poll(ctx, max)
}

// Commit marks exactly these messages as finished. It then commits each queue up to its oldest unfinished message. It
// waits only for the queues of these messages. If you give no message, it waits for all queues.
//
// If the queues of some messages have gone to another member, it commits the other messages, and returns
// ErrNotAssigned.
func (c *Pull) Commit(ctx context.Context, msgs ...*rocketmq.Received) error {
	if slices.Contains(msgs, nil) {
		return fault.Invalid("Commit was given a nil message")
	}
	return c.core.queues.Commit(ctx, msgs)
}

// SendBack gives a polled message back to a broker, which delivers it again later. After MaxAttempts, the message
// becomes a dead letter instead. SendBack marks the message as finished. It does not work with Assign or Broadcast.
//
// reason is why the message failed, and its text becomes a dead letter's DeadLetterReason. If it is a *Failure, it also
// says how to retry. From a *BatchFailure, pass only this message's entry.
//
// msg must still have the Queue, Offset, LogOffset, StoredAt, Topic and Attempt that Poll gave it. Changes to its other
// fields do not reach the retry.
//
// If no broker takes the message, SendBack returns the error, and the consumer goes on trying. If the retry is due
// before a broker takes it, Poll returns the message again. After a broker has timed out once, SendBack does not wait
// for that broker until it answers again.
func (c *Pull) SendBack(ctx context.Context, msg *rocketmq.Received, reason error) error {
	if msg == nil {
		return fault.Invalid("SendBack was given a nil message")
	}
	if !c.subscribeMode.readsRetries || c.core.subs.mode.Load() == c.assignMode {
		return fault.Invalid("SendBack needs a retry topic, and with Assign or Broadcast none is read")
	}
	how := failureOf(reason, 1)
	if how.Each != nil {
		how = how.Each[0]
	}
	return c.core.queues.SendBack(ctx, msg, how)
}

// Seek moves one of this consumer's queues to a position, and commits that. The consumer drops the messages that it had
// fetched from that queue.
func (c *Pull) Seek(ctx context.Context, id rocketmq.Queue, to rocketmq.Position) error {
	return c.core.queues.Seek(ctx, id, to)
}

// Queues returns all of a topic's readable queues, whoever owns them.
func (c *Pull) Queues(ctx context.Context, topic string) ([]rocketmq.Queue, error) {
	if err := c.core.env.NS.CheckTopic("topic", topic); err != nil {
		return nil, err
	}
	route, err := c.core.env.Cluster.Lookup(ctx, c.core.env.NS.Strip(topic))
	if err != nil {
		return nil, err
	}
	return route.Read, nil
}

// Pause keeps Poll from returning messages of these queues, until Resume. The consumer stays in its group, keeps its
// locks, and goes on committing. A queue stays paused if it moves to another member and comes back.
//
// Warning: if you give no queue, Pause pauses all queues. So check that a list which you have computed is not empty.
func (c *Pull) Pause(queues ...rocketmq.Queue) { c.core.queues.SetPaused(true, queues) }

// Resume undoes Pause for these queues. If you give no queue, it resumes all queues.
func (c *Pull) Resume(queues ...rocketmq.Queue) { c.core.queues.SetPaused(false, queues) }

// Stats returns the consumer's counts and queues. It makes no request.
func (c *Pull) Stats() Stats { return c.core.stats() }

// Ping checks that a name server answers, and that a broker answers and accepts the credentials. Use it at start-up,
// and use Health for a readiness probe.
func (c *Pull) Ping(ctx context.Context) error { return c.core.env.Cluster.Ping(ctx) }

// Close commits the finished messages, unlocks the queues and leaves the group. It marks no message as finished, so
// first Commit the messages of the last Poll. You may call Close more than once.
//
// If ctx ends first, Close tries once more to commit, frees everything, and returns the context's error.
func (c *Pull) Close(ctx context.Context) error { return c.core.close(ctx) }
