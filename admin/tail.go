package admin

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/backoff"
	"github.com/rocketmq/rocketmq/internal/cluster"
	"github.com/rocketmq/rocketmq/internal/filtercheck"
	"github.com/rocketmq/rocketmq/internal/protocol"
)

const (
	// tailRouteEvery is how often Tail looks for new queues.
	tailRouteEvery = 3 * time.Second
	// tailBacklogPulls is how many queues of a broker may read their backlog at once. It bounds the memory.
	tailBacklogPulls = 8
)

// Tail yields the messages of all queues of a topic from a position on, and then waits for new ones. The messages of
// each queue are in order. Tail joins no group, and commits nothing. Its memory does not grow with the backlog, and all
// its work ends with the loop.
//
// AtOffset applies to each queue. Tail finds a new queue or broker within a few seconds. With Latest, it reads that
// queue from the time at which the loop began.
//
// After a *rocketmq.OpError, the loop goes on. That error says that a message is damaged or has expired, or that a
// server is down. When the server is back, Tail goes on where it was. Any other error ends the loop. That may be bad
// input, a topic or a right that is missing from the start, a message over Config.MaxFrameBytes, ErrClosed, or the
// error of ctx.
func (c *Client) Tail(ctx context.Context, topic string, from rocketmq.Position, filter rocketmq.Filter) iter.Seq2[*rocketmq.Received, error] {
	return func(yield func(*rocketmq.Received, error) bool) {
		t, route, err := c.newTail(ctx, topic, from, filter)
		if err != nil {
			yield(nil, err)
			return
		}
		defer t.goroutines.Wait()
		ctx, stop := context.WithCancel(ctx)
		defer stop()
		t.goroutines.Go(func() { t.watchRoute(ctx, route) })
		for {
			select {
			case batch := <-t.batches:
				if !t.hand(ctx, batch, yield) {
					return
				}
			case <-ctx.Done():
				yield(nil, ctx.Err())
				return
			}
		}
	}
}

// A tail is one loop over Tail. It has a goroutine for the route, and one for each queue.
type tail struct {
	client *Client
	topic  string
	filter protocol.Subscription
	tags   map[string]bool // empty unless the filter names tags
	// from is for a queue that is found at once, and fromLater for the others.
	from, fromLater rocketmq.Position

	goroutines sync.WaitGroup
	batches    chan tailBatch
	readable   atomic.Pointer[map[rocketmq.Queue]bool]
	failing    failingQueues
}

// A tailBatch is the messages of one pull, still compressed, or else an error.
type tailBatch struct {
	pulled []protocol.Pulled
	err    error
}

func (c *Client) newTail(ctx context.Context, topic string, from rocketmq.Position, filter rocketmq.Filter) (*tail, *cluster.Route, error) {
	now := time.Now()
	if offset, isOffset := from.Offset(); isOffset && offset < 0 {
		return nil, nil, fmt.Errorf("%w: AtOffset(%d) is negative", rocketmq.ErrInvalid, offset)
	}
	wireFilter, err := protocol.NewSubscription(c.ns.Wrap(topic), filter, now.UnixMilli())
	if err != nil {
		return nil, nil, err
	}
	if err := filtercheck.Text(wireFilter); err != nil {
		return nil, nil, err
	}
	route, err := c.route(ctx, topic)
	if err != nil {
		return nil, nil, err
	}
	if len(route.Read) == 0 {
		return nil, nil, fmt.Errorf("%w: topic %q has no readable queue; set its perm or brokerPermission to 6", rocketmq.ErrDenied, topic)
	}
	t := &tail{
		client: c, topic: topic, filter: wireFilter, tags: setOf(wireFilter.Tags), from: from, fromLater: from,
		batches: make(chan tailBatch),
	}
	if from == rocketmq.Latest() {
		t.fromLater = rocketmq.AtTime(now)
	}
	return t, route, nil
}

// hand yields a batch, and reports whether the loop goes on.
func (t *tail) hand(ctx context.Context, batch tailBatch, yield func(*rocketmq.Received, error) bool) bool {
	if batch.err != nil {
		var fault *rocketmq.OpError
		return yield(nil, batch.err) && errors.As(batch.err, &fault)
	}
	for i := range batch.pulled {
		if ctx.Err() != nil {
			yield(nil, ctx.Err())
			return false
		}
		p := &batch.pulled[i]
		isWanted := len(t.tags) == 0 || t.tags[p.Tag] || p.Err != nil // a broker compares only the hashes of tags
		if isWanted && !yield(t.client.open(p)) {
			return false
		}
	}
	return true
}

// send waits until the loop takes the batch, or has ended.
func (t *tail) send(ctx context.Context, batch tailBatch) {
	if ctx.Err() != nil { // the error of a request that was cut short is no fault
		return
	}
	select {
	case t.batches <- batch:
	case <-ctx.Done():
	}
}

// watchRoute starts a follower for each queue that the topic has or gets.
func (t *tail) watchRoute(ctx context.Context, route *cluster.Route) {
	followed := map[rocketmq.Queue]bool{}
	turns := map[string]chan struct{}{} // by broker, so that a silent one holds up no other
	for from := t.from; route != nil; from = t.fromLater {
		readable := setOf(route.Read)
		t.readable.Store(&readable)
		for _, q := range route.Read {
			if followed[q] {
				continue
			}
			followed[q] = true
			broker := t.client.cluster.BrokerFor(q).Name
			if turns[broker] == nil {
				turns[broker] = make(chan struct{}, tailBacklogPulls)
			}
			f := &follower{tail: t, queue: q, from: from, backlogTurns: turns[broker]}
			t.goroutines.Go(func() { f.run(ctx) })
		}
		route = t.nextRoute(ctx)
	}
}

// nextRoute waits, and then asks until it has a route. It returns nil once the loop ends.
func (t *tail) nextRoute(ctx context.Context) *cluster.Route {
	for isFirst := true; backoff.Sleep(ctx, tailRouteEvery) == nil; isFirst = false {
		route, err := t.client.route(ctx, t.topic)
		switch {
		case err == nil:
			return route
		case errors.Is(err, rocketmq.ErrClosed):
			t.send(ctx, tailBatch{err: err})
			return nil
		case isFirst:
			t.send(ctx, tailBatch{err: &rocketmq.OpError{Op: "route", Queue: rocketmq.Queue{Topic: t.topic}, Err: cluster.WithoutTopicName(err)}})
		}
	}
	return nil
}

// failingQueues lets a tail report the outage of a broker once, and not for each queue.
type failingQueues struct {
	mu       sync.Mutex
	byBroker map[string]int
}

// add reports whether this is the only failing queue of its broker.
func (f *failingQueues) add(broker string) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.byBroker == nil {
		f.byBroker = map[string]int{}
	}
	f.byBroker[broker]++
	return f.byBroker[broker] == 1
}

func (f *failingQueues) remove(broker string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.byBroker[broker]--
}
