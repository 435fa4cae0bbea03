package consumer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/backoff"
	"github.com/rocketmq/rocketmq/internal/cluster"
	"github.com/rocketmq/rocketmq/remoting"
)

// findUnstarted returns the queues that begin at the Start option: all, if the group has no offset for any.
func (e *engine) findUnstarted(ctx context.Context, sub *subscription, route *cluster.Route) (map[rocketmq.Queue]bool, error) {
	if sub.assigned != nil || e.opts.Start == rocketmq.Earliest() || len(route.Read) == 0 {
		return setOf(route.Read), nil
	}
	for failures := 1; ; failures++ {
		progress, err := e.survey(ctx, route.Read)
		switch {
		case progress == present:
			return nil, nil
		case err == nil:
			if progress == absent {
				e.seed(ctx, route.Read)
			}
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
		s.offset, s.err = e.resolve(ctx, s.id, e.opts.Start)
	})
	if progress, _ := e.survey(ctx, queues); progress == absent {
		e.write(ctx, slices.DeleteFunc(savings, func(s saving) bool { return s.err != nil }))
	}
}

// survey tells whether the group has an offset for any of the queues. It says absent only if every one of them surely
// has none. A broker that is down is no error while another answers.
func (e *engine) survey(ctx context.Context, queues []rocketmq.Queue) (verdict, error) {
	ctx, enough := context.WithCancel(ctx)
	defer enough()
	var (
		calls           errgroup.Group
		mu              sync.Mutex
		doubtful        []rocketmq.Queue
		known, answered bool
		unreachable     error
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
	switch err := calls.Wait(); {
	case known:
		return present, nil
	case err != nil:
		return untold, err
	case !answered:
		return untold, unreachable
	}
	progress := e.inquire(ctx, doubtful...)
	if progress == absent && unreachable != nil {
		progress = untold
	}
	return progress, ctx.Err()
}
