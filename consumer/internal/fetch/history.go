package fetch

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer/internal/fault"
	"github.com/rocketmq/rocketmq/internal/protocol"
)

// A queue's offsets are used a second time if its topic is deleted and made again, or if a master that lacks the last
// messages takes over. Going on at the same offset would then skip messages. So a Fetcher remembers a message that it
// has read, and looks for it again. If it is gone, the Fetcher goes back to what was stored since.
const (
	// checkEvery is how often a queue that has moved is checked, even though nothing has cast doubt on it.
	checkEvery = 10 * time.Second
	// maxCheckBytes is the largest message that is pulled again for such a check.
	maxCheckBytes = 64 << 10
	// maxDoubted bounds the messages that wait for a check, while a replica that is behind cannot show them.
	maxDoubted = 3
	// clockSkew is how far a broker's clock may be behind this machine's, where only this machine's time is known.
	clockSkew = time.Minute
)

// A mark is a message that has been read. The zero mark is none.
type mark struct {
	offset   int64
	storedAt time.Time
	storedBy netip.AddrPort
	bytes    int
}

func (m mark) exists() bool  { return !m.storedAt.IsZero() }
func (m mark) isSmall() bool { return m.exists() && m.bytes <= maxCheckBytes }

// A history is what a Fetcher has seen of its queue since the Buffer was placed or moved.
type history struct {
	moves    int // Demand.Moves
	began    time.Time
	accepted bool // the broker has had the offset at which the history began
	// offsetDelta tells the segments of a logical queue apart. It is zero for any other queue.
	offsetDelta int64

	last mark
	// earlier is last as it was at the previous check. A later message may already be of the queue that replaced it.
	earlier   mark
	doubted   []mark // oldest first; each is looked for before every pull, until it is found
	checkedAt time.Time
}

func newHistory(moves int) history { return history{moves: moves, began: time.Now()} }

// noteSegment forgets the messages of a logical queue's earlier segment. Their broker may be shut down by now, and a
// check that needs it would stop the queue.
func (h *history) noteSegment(offsetDelta int64) {
	if offsetDelta == h.offsetDelta {
		return
	}
	next := history{moves: h.moves, began: h.began, offsetDelta: offsetDelta}
	if h.last.exists() {
		next.began = h.last.storedAt
	}
	*h = next
}

// note takes the messages of an answer.
func (h *history) note(msgs []protocol.Pulled) {
	h.accepted = true
	if len(msgs) == 0 || msgs[len(msgs)-1].Err != nil {
		return
	}
	m := &msgs[len(msgs)-1]
	if m.StoreHost != h.last.storedBy {
		h.doubt() // a demoted master serves its successor's messages before the routes show the change
	}
	h.last = mark{offset: m.Offset, storedAt: m.StoredAt, storedBy: m.StoreHost, bytes: len(m.Body)}
	if !h.earlier.isSmall() {
		h.earlier = h.last
	}
}

// doubt has the queue checked before the next pull.
func (h *history) doubt() {
	if h.earlier.isSmall() {
		h.addDoubted(h.earlier)
	}
	h.addDoubted(h.last)
}

func (h *history) addDoubted(m mark) {
	if m.exists() && len(h.doubted) < maxDoubted && !slices.Contains(h.doubted, m) {
		h.doubted = append(h.doubted, m)
	}
}

// due returns the mark to look for now, if there is one. It leaves a queue alone while that has a backlog and is not in doubt.
func (h *history) due(atEnd bool) (mark, bool) {
	if len(h.doubted) > 0 {
		return h.doubted[0], true
	}
	hasMoved := h.earlier != h.last
	return h.earlier, atEnd && hasMoved && h.earlier.isSmall() && time.Since(h.checkedAt) >= checkEvery
}

// found notes that the mark that was due is still there.
func (h *history) found() {
	if len(h.doubted) > 0 {
		h.doubted = h.doubted[1:]
	}
	if len(h.doubted) == 0 {
		h.earlier = h.last
	}
}

// unreadSince returns a time before which no unread message was stored, even if the queue has been replaced.
func (h *history) unreadSince() time.Time {
	began := h.began.Truncate(time.Millisecond)
	switch {
	case h.last.exists():
		return h.last.storedAt
	case h.accepted:
		return began.Add(-clockSkew)
	default:
		// The offset was beyond the end from the start. It may be meant as "the end", so what was there before is skipped.
		return began.Add(time.Millisecond)
	}
}

// checkHistory comes before a pull that has no other under way. It reports whether that pull may be sent.
func (f *Fetcher) checkHistory(ctx context.Context, next *pull) bool {
	h := &f.history
	if f.Broker.TakeDoubt() {
		h.doubt()
	}
	m, isDue := h.due(next.Hold)
	if !isDue {
		return true
	}
	h.checkedAt = time.Now()
	p := &pull{Request: Request{Offset: m.offset, Count: 1, Filter: f.everything}}
	f.send(ctx, f.addr, p)
	switch {
	case p.err != nil:
	case p.resp.isReset(p.Offset):
		f.followReset(p.resp)
	case p.Offset >= p.resp.MaxOffset:
		return true // a replica is behind, or else the next pull is beyond the end too
	case !f.showsAnotherMessage(p, m):
		h.found()
		return len(h.doubted) == 0
	default:
		why := fmt.Sprintf("offset %d now holds another message than the one that was read", p.Offset)
		p.err = f.goBack(ctx, next.Offset, next.Offset, m.storedAt, why)
	}
	if p.err != nil && ctx.Err() == nil {
		f.afterFailure(ctx, p)
	}
	return false
}

// showsAnotherMessage is false if the answer has no message at that offset, because retention and compaction do that too.
func (f *Fetcher) showsAnotherMessage(p *pull, m mark) bool {
	for _, found := range decode(f.env.NS, f.Queue, p, nil).messages {
		if found.Offset == m.offset && found.Err == nil {
			return !found.StoredAt.Equal(m.storedAt)
		}
	}
	return false
}

// followMovedOffset follows a broker that does not have the offset that p asked for.
func (f *Fetcher) followMovedOffset(ctx context.Context, p *pull) error {
	resp := p.resp
	why := fmt.Sprintf("offset %d is out of range, since the queue runs from %d to %d", p.Offset, resp.MinOffset, resp.MaxOffset)
	if resp.NextOffset == p.Offset {
		return fmt.Errorf("%s on this replica", why) // a replica corrects no offset, since it may be behind
	}
	f.setEnd(resp.MaxOffset, false)
	if resp.NextOffset < p.Offset {
		return f.goBack(ctx, p.Offset, resp.NextOffset, f.history.unreadSince(), why)
	}
	f.correct(ctx, p.Offset, resp.NextOffset, why)
	return nil
}

// goBack moves from an offset to the first message that was stored at since or later, or to limit if that comes first.
func (f *Fetcher) goBack(ctx context.Context, from, limit int64, since time.Time, why string) error {
	if from != f.Buffer.Demand().Offset {
		return nil // this pull went ahead of another, which meets the same answer
	}
	to, err := f.Broker.OffsetAt(ctx, since)
	if err != nil {
		return fmt.Errorf("%s; find where to go on: %w", why, err)
	}
	f.correct(ctx, from, max(min(to, limit), 0), why)
	return nil
}

func (f *Fetcher) correct(ctx context.Context, from, to int64, why string) {
	if next, ok := f.Buffer.Correct(ctx, from, to); ok {
		err := fmt.Errorf("%s; going on from %d", why, next)
		f.env.Faults.Report(&rocketmq.OpError{Op: fault.OpPull, Queue: f.Queue, Err: err})
	}
}

// followReset counts even if its pull is of no other use, because the broker tells of a reset only once.
func (f *Fetcher) followReset(resp *Response) {
	f.setEnd(resp.MaxOffset, false)
	f.Buffer.MoveTo(resp.NextOffset)
	f.env.LogReset(f.Queue, resp.NextOffset)
}

// askForReset is for a queue that has no room for a pull. A 5.x broker tells of a reset only in the answer to one, and a
// reset is what frees a stuck queue. A failure is not reported, because the next pull for messages meets the same one.
//
// It pulls the last message again, so that the broker's count of the messages in flight stays true. If that one is
// large, it pulls at the queue's end.
func (f *Fetcher) askForReset(ctx context.Context) {
	if protocol.IsLogical(f.Queue) {
		return // a broker resets only physical queues
	}
	offset := f.end.offset
	if f.history.last.isSmall() {
		offset = f.history.last.offset
	}
	resp, err := f.Broker.Pull(ctx, f.Broker.Addr(), Request{Offset: offset, Count: 1, Filter: f.everything})
	if err == nil && resp.isReset(offset) {
		f.followReset(resp)
	}
}
