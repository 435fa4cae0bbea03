package consumer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/backoff"
	"github.com/rocketmq/rocketmq/internal/cluster"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/remoting"
)

const (
	// hold is how long a broker may keep a pull that finds nothing. It is short because a 5.x broker tells of a reset
	// only when a pull ends. The broker looks for pulls whose time is up once in a sweep.
	hold  = 5 * time.Second
	sweep = 5 * time.Second
	// avoidFor is how long a replica that works is kept to, after its master has failed.
	avoidFor = 10 * time.Second

	// A queue reads ahead of its handlers by at most this many pulls, and this many bytes.
	aheadPulls = 8
	aheadBytes = 1 << 20
	// maxFlights is how many pulls of one queue may be under way.
	maxFlights = 4
	// restrideAfter is how many pulls keep to a stride before one asks whether the broker would give more.
	restrideAfter = 256
	// firstCost is the guess at a message's memory until one has been seen.
	firstCost = 2 << 10
)

// A pull is one request and its answer.
type pull struct {
	offset   int64
	count    int
	reserved int // bytes of the budget that it holds
	suspend  bool
	filter   *filter

	began time.Time
	resp  *remoting.Command
	err   error
	done  chan struct{} // for one that runs beside others
}

// A fetcher is the owner's state while it pulls. Only the owner's goroutine uses it.
type fetcher struct {
	e       *engine
	q       *queue
	request protocol.PullRequest // the fields that never change

	flights []*pull // by offset
	cost    int     // of a message in memory, lately
	need    int     // what the answer that was last thrown away needed
	needFor int     // the count that it was asked for; a pull for fewer needs less
	single  bool    // a record's size is damaged, so go one by one
	// stride is how far each pull gets while there is a backlog, or 0 if that cannot be foreseen.
	stride, strides int

	answered  bool // the last pull was, so the next may be held
	endDenied bool // so End moves only with pulls
	failures  int
	fruitless int
	suggested int64  // the broker id to read from
	avoid     string // the address that last failed
	failedAt  time.Time
	addr      string
}

func newFetcher(e *engine, q *queue) *fetcher {
	return &fetcher{e: e, q: q, cost: firstCost, request: protocol.PullRequest{QueueRequest: e.ns.QueueRequest(q.id), Group: e.wireGroup()}}
}

func (f *fetcher) run() {
	for f.q.owned.Err() == nil {
		ctx, cancel := context.WithCancel(f.q.owned)
		f.e.mu.Lock()
		f.q.refetch = cancel
		f.e.mu.Unlock()
		f.answered, f.stride = false, 0
		for ctx.Err() == nil || len(f.flights) > 0 {
			f.step(ctx)
		}
	}
}

// step takes in one answer, and keeps further pulls under way where their offsets can be foreseen.
func (f *fetcher) step(ctx context.Context) {
	if len(f.flights) == 0 {
		p := f.awaitRoom(ctx)
		if p == nil {
			return
		}
		if f.chooseAddr(); f.stride == 0 {
			f.send(ctx, p, f.addr)
			f.receive(ctx, p)
			return
		}
		f.launch(ctx, p)
	}
	for p := f.planAhead(ctx); p != nil; p = f.planAhead(ctx) {
		f.launch(ctx, p)
	}
	p := f.flights[0]
	f.flights = slices.Delete(f.flights, 0, 1)
	<-p.done
	f.receive(ctx, p)
}

func (f *fetcher) launch(ctx context.Context, p *pull) {
	p.done, f.flights = make(chan struct{}), append(f.flights, p)
	addr := f.addr
	go func() {
		f.send(ctx, p, addr)
		close(p.done)
	}()
}

// window returns how many messages the queue may have waiting, and how many to ask for at once. e.mu is held.
func (f *fetcher) window() (ahead, count int) {
	o, batch := &f.e.opts, 1
	if f.q.sub.handlers.many != nil {
		batch = min(o.BatchSize, o.MaxBufferedBytes/f.cost)
	}
	ahead = max(min(aheadPulls*o.PullBatchSize, aheadBytes/f.cost), 2*batch)
	ahead = max(min(ahead, o.MaxBufferedBytes/len(f.e.queues)/f.cost), 1)
	switch count = min(o.PullBatchSize, max(ahead/2, 1)); {
	case f.single:
		count = 1
	case f.stride > 0:
		count = min(count, f.stride)
	}
	return ahead, count
}

// awaitRoom returns the next pull once the queue and the budget have room for it, or nil when ctx ends.
//
// A pull for a known backlog reserves its bytes first. One that may be held cannot, or idle queues would use up the
// budget; if its answer does not fit, that is thrown away and has become a known backlog.
func (f *fetcher) awaitRoom(ctx context.Context) *pull {
	e, q := f.e, f.q
	var waitingFor *claim
	e.mu.Lock()
	defer e.mu.Unlock()
	defer func() {
		if q.stalled = false; waitingFor != nil {
			e.budget.withdraw(waitingFor)
		}
	}()
	for ctx.Err() == nil {
		ahead, count := f.window()
		q.rewound, q.resumeAt = false, -1
		switch {
		case q.paused || q.backlog() > ahead-count:
			if q.resumeAt = ahead - count; waitingFor != nil {
				e.budget.withdraw(waitingFor)
				waitingFor = nil
			}
		case waitingFor == nil:
			bytes := 0
			if known := q.end - q.next; known > 0 && f.failures == 0 {
				if bytes = f.cost * int(min(known, int64(count))); count >= f.needFor {
					bytes = max(bytes, f.need)
				}
			}
			if bytes == 0 || e.budget.take(bytes, 0) {
				return &pull{offset: q.next, count: count, reserved: bytes, suspend: f.answered && bytes == 0, filter: q.sub.filter}
			}
			waitingFor = &claim{bytes: bytes, wake: q.wake}
			e.budget.enqueue(waitingFor)
		case waitingFor.granted:
			p := &pull{offset: q.next, count: count, reserved: waitingFor.bytes, filter: q.sub.filter}
			waitingFor = nil
			return p
		}
		q.stalled = true
		e.offer(q) // a batch that waits to fill waits in vain
		f.idle(ctx)
	}
	return nil
}

// idle waits for news, with e.mu released meanwhile. It asks for the queue's end when the housekeeper says so.
func (f *fetcher) idle(ctx context.Context) {
	e, q := f.e, f.q
	wantEnd := q.wantEnd && !f.endDenied
	e.mu.Unlock()
	end := int64(-1)
	if wantEnd {
		n, err := e.cluster.MaxOffset(ctx, q.id)
		if f.endDenied = errors.Is(err, rocketmq.ErrDenied); err == nil { // the next pull reports any other fault
			end = n
		}
	} else {
		select {
		case <-q.wake:
		case <-ctx.Done():
		}
	}
	e.mu.Lock()
	if wantEnd {
		if q.wantEnd, q.endSeen = false, time.Now(); end >= 0 {
			q.end = end
		}
	}
}

// planAhead returns a pull to follow those under way, or nil. It stays within the known end, since a broker takes
// a pull beyond that for an offset gone wrong.
func (f *fetcher) planAhead(ctx context.Context) *pull {
	if f.stride == 0 || len(f.flights) == maxFlights || ctx.Err() != nil {
		return nil
	}
	e, q, last := f.e, f.q, f.flights[len(f.flights)-1]
	offset := last.offset + int64(last.count)
	e.mu.Lock()
	defer e.mu.Unlock()
	ahead, count := f.window()
	asked := int(offset - f.flights[0].offset)
	if q.paused || f.flights[0].offset != q.next || offset+int64(count) > q.end || q.backlog()+asked+count > ahead || !e.budget.take(count*f.cost, 0) {
		return nil
	}
	return &pull{offset: offset, count: count, reserved: count * f.cost, filter: last.filter}
}

// chooseAddr prefers the master, or the replica that it suggests, and takes another after a failure.
func (f *fetcher) chooseAddr() {
	if f.avoid != "" && f.failures == 0 && time.Since(f.failedAt) > avoidFor {
		f.avoid = ""
	}
	b := f.e.cluster.Broker(f.q.id.Broker)
	if b != nil && f.avoid == "" && b.Addrs[f.suggested] != "" {
		f.addr = b.Addrs[f.suggested]
	} else if addrs := readable(b); len(addrs) > 0 {
		f.addr = addrs[(slices.Index(addrs, f.avoid)+1)%len(addrs)]
	}
}

// send fills in p's answer. It reads nothing of f that changes.
func (f *fetcher) send(ctx context.Context, p *pull, addr string) {
	e, h := f.e, f.request
	p.began = time.Now()
	if p.err = e.checkSQL(ctx, p.filter, h.Broker, addr); p.err != nil {
		return
	}
	// The filter goes with every pull, because the one that the broker keeps is whichever member's came last.
	h.Offset, h.MaxMessages, h.SysFlag = p.offset, int32(p.count), protocol.PullSubscription
	h.SubVersion, h.Expression, h.ExpressionType = p.filter.Version, p.filter.Expression, p.filter.Type
	limit := e.requestTimeout()
	if p.suspend {
		h.SysFlag, h.SuspendMillis, limit = h.SysFlag|protocol.PullSuspend, hold.Milliseconds(), limit+hold+sweep
	}
	p.resp, p.err = e.cluster.CallFor(ctx, addr, protocol.NewCommand(protocol.ReqPull, &h, nil), limit)
	if isPullOutcome(p.resp) {
		p.err = nil
	}
}

// isPullOutcome reports whether resp is one of the answers that bring no message and yet are no failure.
func isPullOutcome(resp *remoting.Command) bool {
	return resp != nil && resp.Code >= protocol.PullNotFound && resp.Code <= protocol.PullOffsetMoved
}

func (f *fetcher) receive(ctx context.Context, p *pull) {
	e, q := f.e, f.q
	var h protocol.PullResponse
	err, progressed := p.err, false
	if err == nil {
		if err = protocol.DecodeFields(p.resp.Fields, &h); err == nil && h.NextOffset < 0 {
			err = fmt.Errorf("the broker's next offset is %d", h.NextOffset)
		}
	}
	switch {
	case err != nil:
	case p.resp.Code == protocol.PullOffsetMoved:
		f.offsetMoved(ctx, p, &h)
	default:
		progressed = f.admit(ctx, p, &h)
	}
	if p.resp = nil; p.reserved > 0 {
		e.mu.Lock()
		e.budget.refund(p.reserved)
		e.mu.Unlock()
	}
	if ctx.Err() != nil {
		return
	}
	if err != nil {
		f.failed(ctx, err)
		return
	}

	if f.failures > 0 {
		e.faults.clear(q.id, opPull)
	}
	// A broker that answers at once with nothing, again and again, must not set the owner spinning.
	if f.fruitless++; progressed || time.Since(p.began) > hold/10 {
		f.fruitless = 0
	}
	f.answered, f.failures, f.suggested = true, 0, h.SuggestedBroker
	if f.fruitless > maxFlights {
		_ = backoff.Sleep(ctx, backoff.Delay(f.fruitless-maxFlights, 5*time.Millisecond, hold/10))
	}
}

func (f *fetcher) failed(ctx context.Context, err error) {
	e, q := f.e, f.q
	if f.stride = 0; len(f.flights) > 0 {
		return // the pull that is made again in its place will tell
	}
	f.answered, f.avoid, f.failedAt = false, f.addr, time.Now()
	f.failures++
	e.cluster.Observe(q.id.Topic, err)
	e.faults.fail(opPull, q.id, err)
	switch code, answered := cluster.Code(err); {
	case code == protocol.SubscriptionNotExist, code == protocol.SubscriptionNotLatest,
		code == protocol.FilterDataNotExist, code == protocol.FilterDataNotLatest:
		_ = e.cluster.HeartbeatTo(ctx, f.addr) // the next pull shows whether it helped
	case !answered:
		e.mu.Lock()
		q.resave = q.resave || e.store == nil // a broker that has crashed forgets the last few seconds of commits
		e.mu.Unlock()
	}
	_ = backoff.Sleep(ctx, pauseAfter(f.failures, err))
}
