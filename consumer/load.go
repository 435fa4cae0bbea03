package consumer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/backoff"
	"github.com/rocketmq/rocketmq/internal/cluster"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/internal/safe"
	"github.com/rocketmq/rocketmq/remoting"
)

const (
	// parallelOffsets bounds the offset requests that one job has under way.
	parallelOffsets = 32
	// staleStart is the time after subscribing from which Latest means the end as it was then.
	staleStart = 10 * time.Second
)

// A stored is a store's answer for one queue.
type stored struct {
	offset int64
	found  bool
	// doubtful is a 0 from a 4.x broker, which says so too of a young queue for which it holds nothing.
	doubtful bool
}

// load gives q its position, unless it has one. If late, the moment at which Latest was meant has passed.
func (e *engine) load(ctx context.Context, q *queue, late bool) error {
	e.mu.Lock()
	placed, start := q.placed, rocketmq.Earliest()
	if q.sub.unstarted[q.id] {
		if start = e.opts.Start; start == rocketmq.Latest() && (late || q.excused || time.Since(q.sub.since) > staleStart) {
			start = rocketmq.AtTime(q.sub.since)
		}
	}
	e.mu.Unlock()
	if placed {
		return nil
	}

	have, err := e.lookUp(ctx, q.id)
	if err != nil {
		return err
	}
	offset := have.offset
	if !have.found || have.doubtful && start != rocketmq.Earliest() {
		if offset, err = e.cluster.Resolve(ctx, e.opts.Group, q.id, start); err != nil {
			return fmt.Errorf("find the start at %v: %w", start, err)
		}
		if have.doubtful && offset > 0 && e.inquire(ctx, q.id) != absent {
			offset = 0
		}
	}

	e.mu.Lock()
	defer e.mu.Unlock()
	delete(q.sub.unstarted, q.id) // should a broker lose the offset, the queue is read again rather than skipped
	if !q.placed {
		q.placed, q.next = true, offset
		if have.found && !have.doubtful {
			q.saved = offset
		}
	}
	return ctx.Err()
}

// lookUp never takes a failure for "not found".
func (e *engine) lookUp(ctx context.Context, id rocketmq.Queue) (have stored, err error) {
	if e.store != nil {
		ctx, cancel := context.WithTimeout(ctx, e.storeTimeout())
		defer cancel()
		err = safe.Call("Offsets.Load", func() (err error) {
			have.offset, have.found, err = e.store.Load(ctx, id)
			return err
		})
		if err == nil && have.found {
			err = protocol.CheckOffset(id, have.offset)
		}
		return have, err
	}

	addr, err := e.cluster.Master(ctx, id)
	if err != nil {
		err = fmt.Errorf("%w: %w", remoting.ErrNotSent, err)
	} else if have.offset, have.found, err = e.cluster.CommittedAt(ctx, addr, e.opts.Group, id); err == nil && have.found && have.offset == 0 {
		var v5 bool
		v5, err = e.cluster.IsV5(ctx, addr)
		have.doubtful = !v5
	}
	if errors.Is(err, remoting.ErrNotSent) {
		// A replica lags, so only its word that the group has made progress counts.
		for _, addr := range e.replicas(id) {
			if offset, _, err := e.cluster.CommittedAt(ctx, addr, e.opts.Group, id); err == nil && offset > 0 {
				return stored{offset: offset, found: true}, nil
			}
		}
	}
	return have, err
}

func (e *engine) replicas(id rocketmq.Queue) []string {
	if b := e.cluster.Broker(id.Broker); b != nil {
		return b.Replicas()
	}
	return nil
}

// findUnstarted returns the queues that begin at the Start option: all, if the group has no offset for any.
func (e *engine) findUnstarted(ctx context.Context, sub *subscription, route *cluster.Route) (map[rocketmq.Queue]bool, error) {
	if sub.assigned != nil || e.opts.Start == rocketmq.Earliest() || len(route.Read) == 0 {
		return setOf(route.Read), nil
	}
	for failures := 1; ; failures++ {
		known, err := e.hasProgress(ctx, route.Read)
		switch {
		case known:
			return nil, nil
		case err == nil:
			e.seed(ctx, route.Read)
			return setOf(route.Read), nil
		case isFinal(err) || errors.Is(err, remoting.ErrNotSent):
			return nil, fmt.Errorf("offsets of topic %q: %w", sub.topic, err)
		}
		e.faults.fail(opLoad, rocketmq.Queue{Topic: sub.topic}, err)
		late := backoff.Sleep(ctx, pauseAfter(failures, err))
		if failures == 1 {
			defer e.faults.clear(rocketmq.Queue{Topic: sub.topic}, opLoad)
		}
		if late != nil {
			return nil, fmt.Errorf("%w, while retrying: offsets of topic %q: %w", late, sub.topic, err)
		}
	}
}

// seed stores a new group's start for all of a topic's queues, whoever is to own them. Otherwise the next member to
// subscribe would take those without an offset for queues added later. Whatever fails is left to the queue's owner.
//
// The offsets are found before the last look at the store, so they skip nothing that was sent after another member's
// Start had returned.
func (e *engine) seed(ctx context.Context, queues []rocketmq.Queue) {
	if e.opts.Broadcast {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, e.storeTimeout())
	defer cancel()
	savings := make([]saving, len(queues))
	eachAtOnce(savings, func(i int, s *saving) {
		s.id = queues[i]
		s.offset, s.err = e.cluster.Resolve(ctx, e.opts.Group, s.id, e.opts.Start)
	})
	if known, err := e.hasProgress(ctx, queues); !known && err == nil {
		e.write(ctx, slices.DeleteFunc(savings, func(s saving) bool { return s.err != nil }))
	}
}

// hasProgress reports whether the group has an offset for any of the queues. It goes without those on a broker that
// is down, if another answers.
func (e *engine) hasProgress(ctx context.Context, queues []rocketmq.Queue) (known bool, err error) {
	ctx, enough := context.WithCancel(ctx)
	defer enough()
	var (
		calls       errgroup.Group
		mu          sync.Mutex
		doubtful    []rocketmq.Queue
		answered    bool
		unreachable error
	)
	calls.SetLimit(parallelOffsets)
	for _, id := range queues {
		calls.Go(func() error {
			if ctx.Err() != nil {
				return ctx.Err()
			}
			have, err := e.lookUp(ctx, id)
			mu.Lock()
			defer mu.Unlock()
			switch {
			case errors.Is(err, remoting.ErrNotSent) && ctx.Err() == nil:
				unreachable = err
				return nil
			case err != nil:
				return err
			case have.doubtful:
				doubtful = append(doubtful, id)
			case have.found:
				known = true
				enough()
			}
			answered = true
			return nil
		})
	}
	if err := calls.Wait(); known || err != nil {
		return known, err
	}
	if !answered {
		return false, unreachable
	}
	return len(doubtful) > 0 && e.inquire(ctx, doubtful...) == present, ctx.Err()
}

type verdict uint8

const (
	untold verdict = iota
	absent
	present
)

// An inquiry asks a 4.x broker whether it really holds an offset for a queue.
type inquiry struct {
	id      rocketmq.Queue
	verdict verdict
}

// inquire returns present if any of the queues has an offset, and absent if the brokers say that none has.
func (e *engine) inquire(ctx context.Context, queues ...rocketmq.Queue) verdict {
	inquiries, answers := make([]inquiry, len(queues)), make([]<-chan struct{}, len(queues))
	e.mu.Lock()
	for i, id := range queues {
		if e.inquiries[id.Broker] == nil {
			e.inquiries[id.Broker] = &lane[*inquiry]{job: e.readOffsetTable}
		}
		inquiries[i].id = id
		answers[i] = e.inquiries[id.Broker].join(e, &inquiries[i])
	}
	e.mu.Unlock()
	all := absent
	for i := range inquiries {
		if waitFor(ctx, answers[i]) != nil || inquiries[i].verdict == untold {
			all = untold
		} else if inquiries[i].verdict == present {
			return present
		}
	}
	return all
}

// readOffsetTable uses the one request that shows what is stored. If it fails, the broker's 0 stands.
func (e *engine) readOffsetTable(inquiries []*inquiry) {
	first := inquiries[0].id
	resp, err := e.cluster.CallMaster(e.open, first, protocol.NewCommand(protocol.ReqAllOffsets, &protocol.BrokerRequest{Broker: first.Broker}, nil))
	if err != nil {
		return
	}
	table, err := protocol.Unmarshal[protocol.AllOffsets](resp.Body)
	if err != nil || table.Offsets == nil {
		return
	}
	for _, in := range inquiries {
		if in.verdict = absent; table.Has(e.wireGroup(), e.ns.WrapQueue(in.id)) {
			in.verdict = present
		}
	}
}
