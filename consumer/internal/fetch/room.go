package fetch

import (
	"context"
	"errors"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer/internal/fault"
	"github.com/rocketmq/rocketmq/consumer/internal/task"
	"github.com/rocketmq/rocketmq/internal/cluster"
)

const (
	// A queue reads ahead of its handlers by at most this many pulls, and at most this many bytes.
	readAheadPulls = 16
	readAheadBytes = 1 << 20
	// firstGuessPerMessage is the memory of a message, until one has been seen.
	firstGuessPerMessage = 2 << 10
	// recheckStrideAfter is how many pulls keep to a stride before one asks whether the broker would give more.
	recheckStrideAfter = 256
	// endRefresh is how old the queue's end may get while the queue is not pulled.
	endRefresh = 2 * time.Second
)

// sizes is what the last answers have shown about the next.
type sizes struct {
	perMessage int // the memory of one message

	// The last answer did not fit the budget, and was thrown away. It needed neededBytes, and was a pull for
	// neededForCount messages. A pull for fewer messages needs less.
	neededBytes, neededForCount int

	// oneByOne says that a record's size field is damaged. Only a pull for one message shows where that record ends.
	oneByOne bool
}

// A stride is how far each pull gets while the queue has a backlog. While it is known, the next pulls can be sent
// before the first is answered.
type stride struct {
	messages int // zero if unknown
	pulls    int // since the last pull that went alone
	// shortened says that the pull under way asked for less than usual, and so does not show how far one can get.
	shortened bool
}

func (s *stride) isKnown() bool { return s.messages > 0 }

func (s *stride) forget() { s.messages = 0 }

// learn looks at an answer that held that many records, and after which the queue goes on at next.
func (s *stride) learn(p *pull, records int, next int64) {
	if p.done == nil {
		s.pulls = 0
	}
	s.pulls++
	noGaps := int64(records) == next-p.Offset // a filter on the broker leaves gaps
	moreToCome := p.resp.MaxOffset-next >= 2*int64(records)
	if noGaps && moreToCome && s.pulls < recheckStrideAfter && !s.shortened {
		s.messages = records
	} else {
		s.forget()
	}
	s.shortened = false
}

// queueEnd is the offset that the queue's next message will get, as far as it is known.
type queueEnd struct {
	offset int64
	seenAt time.Time
	denied bool // this client may not ask for it, so only pulls tell it
}

func (f *Fetcher) setEnd(offset int64, byPull bool) {
	f.end.offset = offset
	f.end.seenAt = time.Now()
	f.Buffer.SetEnd(max(offset, f.logicalEnd.offset), byPull)
}

// window returns the largest backlog that the queue may have, and how many messages to ask for at once.
func (f *Fetcher) window(d Demand) (maxBacklog, count int) {
	each := f.sizes.perMessage
	batch := min(d.BatchSize, max(f.Budget.Limit()/each, 1))
	maxBacklog = min(readAheadPulls*f.pullBatchSize, readAheadBytes/each)
	maxBacklog = max(maxBacklog, 2*batch)
	maxBacklog = min(maxBacklog, f.Budget.FairShare()/each)
	maxBacklog = max(maxBacklog, 1)

	count = min(f.pullBatchSize, max(maxBacklog/2, 1))
	if f.sizes.oneByOne {
		count = 1
	} else if f.stride.isKnown() {
		count = min(count, f.stride.messages)
	}
	return maxBacklog, count
}

// bytesToReserve returns what a pull must take from the budget before it is sent.
//
// It is zero if no message is known to wait. The broker may hold such a pull, and if it reserved memory, idle queues
// would use up the budget. If its answer does not fit, it is thrown away, and the next pull knows what to reserve.
func (f *Fetcher) bytesToReserve(offset int64, count int) int {
	onBroker := f.end.offset - offset
	if onBroker <= 0 || f.failures > 0 {
		return 0
	}
	bytes := f.sizes.perMessage * int(min(onBroker, int64(count)))
	if count >= f.sizes.neededForCount {
		bytes = max(bytes, f.sizes.neededBytes)
	}
	return bytes
}

// awaitRoom returns the next pull once the buffer and the budget both have room for it. It returns nil if ctx ends.
func (f *Fetcher) awaitRoom(ctx context.Context) *pull {
	wait := budgetWait{queue: f.Queue, account: f.Budget, faults: f.env.Faults}
	defer wait.end()
	defer f.Buffer.EndStall()

	lastPull := time.Now()
	for ctx.Err() == nil {
		d := f.Buffer.Demand()
		maxBacklog, count := f.window(d)
		resumeAt := -1
		switch {
		case d.Paused:
			wait.end()
			f.stopPulling()
		case d.Backlog+count > maxBacklog:
			wait.end()
			resumeAt = maxBacklog - count
		default:
			if p := f.reservePull(d, count, &wait); p != nil {
				wait.succeed()
				return p
			}
			if d.Backlog > 0 {
				resumeAt = 0 // a shorter pull may then do
			}
		}
		f.Buffer.Stall(resumeAt)
		if !d.Paused && time.Since(lastPull) >= holdTime {
			f.askForReset(ctx)
			lastPull = time.Now()
		}
		f.sleep(ctx, wait.reportIfStuck())
	}
	return nil
}

// stopPulling is for a queue that is paused. What its last pull has shown no longer holds.
func (f *Fetcher) stopPulling() {
	f.env.Faults.Forget(f.Queue, fault.OpPull)
	if f.end.denied {
		f.Buffer.SetEnd(UnknownEnd, false)
	}
}

// reservePull returns a pull for count messages or fewer, with its bytes. If it returns nil, wait has claimed them.
func (f *Fetcher) reservePull(d Demand, count int, wait *budgetWait) *pull {
	req := Request{Offset: d.Offset, Count: count, Filter: d.Filter}
	if bytes, granted := wait.collect(); granted {
		return &pull{Request: req, reserved: bytes}
	}
	bytes := f.bytesToReserve(d.Offset, count)
	if bytes == 0 {
		req.Hold = f.mayHold
		return &pull{Request: req}
	}
	if f.Budget.Take(bytes, 0) {
		return &pull{Request: req, reserved: bytes}
	}
	if d.Backlog == 0 {
		if p := f.reserveShorterPull(req); p != nil {
			return p
		}
	}
	wait.begin(bytes, f.Wake)
	return nil
}

// reserveShorterPull lets a queue that has nothing to deliver go on in the room that is left. It returns nil if that
// is too little for one message.
func (f *Fetcher) reserveShorterPull(req Request) *pull {
	req.Count = min(req.Count-1, f.Budget.Room()/f.sizes.perMessage)
	if req.Count == 0 {
		return nil
	}
	bytes := f.bytesToReserve(req.Offset, req.Count)
	if !f.Budget.Take(bytes, 0) {
		return nil
	}
	f.stride.forget()
	f.stride.shortened = true
	return &pull{Request: req, reserved: bytes}
}

// sleep waits to be woken, for no longer than limit, which may be task.Forever. It keeps the queue's end fresh
// meanwhile, so that a paused or full consumer shows its lag.
func (f *Fetcher) sleep(ctx context.Context, limit time.Duration) {
	var limitPassed <-chan time.Time
	untilRefresh := endRefresh - min(time.Since(f.end.seenAt), endRefresh)
	if f.end.denied {
		untilRefresh = endRefresh // the caller must still look again, because other queues may have freed memory
	}
	refresh := time.NewTimer(untilRefresh)
	defer refresh.Stop()
	if limit != task.Forever {
		timer := time.NewTimer(limit)
		defer timer.Stop()
		limitPassed = timer.C
	}
	select {
	case <-f.Wake:
	case <-ctx.Done():
	case <-limitPassed:
	case <-refresh.C:
		if !f.end.denied {
			f.refreshEnd(ctx)
		}
	}
}

// refreshEnd reports no failure. The next pull meets the same one, and reports it.
func (f *Fetcher) refreshEnd(ctx context.Context) {
	end, err := f.Broker.End(ctx)
	if err != nil || end < f.end.offset {
		f.history.doubt() // no pull is under way that would show a crash, or a topic that was made again
	}
	if err != nil {
		f.end.denied = errors.Is(err, rocketmq.ErrDenied)
		f.end.seenAt = time.Now()
		if !f.end.denied {
			f.Buffer.SetEnd(UnknownEnd, false)
		}
		return
	}
	f.setEnd(end, false)
}

// doubtEnd follows a pull that has failed. Messages may go on arriving, so the last end that was seen would hide the
// lag. A broker that has refused the pull may still tell the end.
func (f *Fetcher) doubtEnd(ctx context.Context, pullErr error) {
	_, refused := cluster.Code(pullErr)
	if refused && !f.end.denied && time.Since(f.end.seenAt) >= endRefresh {
		f.refreshEnd(ctx)
	}
	if !refused || f.end.denied {
		f.Buffer.SetEnd(UnknownEnd, false)
	}
}

// planAhead returns a pull to follow those under way, with its bytes reserved, or nil.
func (f *Fetcher) planAhead(ctx context.Context) *pull {
	if !f.stride.isKnown() || len(f.inFlight) == maxPullsInFlight || ctx.Err() != nil {
		return nil
	}
	first := f.inFlight[0]
	last := f.inFlight[len(f.inFlight)-1]
	d := f.Buffer.Demand()
	if d.Paused || first.Offset != d.Offset {
		return nil
	}
	maxBacklog, count := f.window(d)
	offset := last.Offset + int64(last.Count)
	if offset+int64(count) > f.end.offset {
		return nil // a broker takes a pull beyond the end for an offset out of range
	}
	underWay := int(offset - first.Offset)
	if d.Backlog+underWay+count > maxBacklog {
		return nil
	}
	bytes := count * f.sizes.perMessage
	if !f.Budget.Take(bytes, 0) {
		return nil
	}
	return &pull{Request: Request{Offset: offset, Count: count, Filter: last.Filter}, reserved: bytes}
}
