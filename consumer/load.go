package consumer

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rocketmq/rocketmq"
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
		if start = e.opts.Start; start == rocketmq.Latest() && (late || q.excused || q.sub.promised || time.Since(q.sub.since) > staleStart) {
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
		if offset, err = e.resolve(ctx, q.id, start); err != nil {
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

// resolve returns the offset of a position. On 5.x before 5.5.1 the right to subscribe does not cover asking for
// a queue's end or for a time, but pulls tell both.
func (e *engine) resolve(ctx context.Context, id rocketmq.Queue, p rocketmq.Position) (int64, error) {
	offset, err := e.cluster.Resolve(ctx, e.opts.Group, id, p)
	if t, timed := p.Time(); timed && errors.Is(err, rocketmq.ErrDenied) {
		return e.bisect(ctx, id, t)
	}
	if p != rocketmq.Latest() || !errors.Is(err, rocketmq.ErrDenied) {
		return offset, err
	}
	resp, err := e.cluster.CallMaster(ctx, id, protocol.NewCommand(protocol.ReqPull, &protocol.PullRequest{
		QueueRequest: e.ns.QueueRequest(id), Group: e.wireGroup(), MaxMessages: 1,
		SysFlag: protocol.PullSubscription, Expression: "*", ExpressionType: protocol.ExpressionTag,
	}, nil))
	if err != nil && !isPullOutcome(resp) {
		return 0, err
	}
	var h protocol.PullResponse
	err = protocol.DecodeFields(resp.Fields, &h)
	return h.MaxOffset, err
}

// bisect returns the offset of the first message stored in t's millisecond or later, or else the queue's end.
func (e *engine) bisect(ctx context.Context, id rocketmq.Queue, t time.Time) (low int64, err error) {
	high, err := e.resolve(ctx, id, rocketmq.Latest())
	for err == nil && low < high {
		var (
			msgs []protocol.Pulled
			next int64
			mid  = low + (high-low)/2
		)
		msgs, next, err = e.cluster.Read(ctx, e.opts.Group, id, mid, 1)
		// Where there is no message, the broker has deleted it and names its oldest.
		if next > mid && (len(msgs) == 0 || msgs[0].Err == nil && msgs[0].StoredAt.UnixMilli() < t.UnixMilli()) {
			low = next
		} else {
			high = mid
		}
	}
	return low, err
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
