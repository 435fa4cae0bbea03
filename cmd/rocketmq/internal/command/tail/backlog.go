package tail

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/admin"
)

const (
	// A page has as many messages as fit in pageBytes, if none is larger than the largest so far.
	pageBytes          = 8 << 20
	firstPage, maxPage = 8, 1024

	// clockSlack allows for brokers whose clocks differ, and which were asked for their ends at different moments.
	clockSlack = 5 * time.Second
)

// A backlog is the messages that a topic held at one moment.
type backlog struct {
	client *admin.Client
	queues []admin.QueueInfo
	err    error    // why queues may lack some
	tags   []string // none for all messages

	largestBody int
}

func (b *backlog) pageSize() int {
	if b.largestBody == 0 {
		return firstPage
	}
	return min(max(pageBytes/b.largestBody, 1), maxPage)
}

// A page is the outcome of one read.
type page struct {
	msgs   []*rocketmq.Received // those that are wanted
	next   int64
	err    error
	failed bool // err is more than some damaged messages, so the queue cannot be read on
}

// read returns up to n messages from a position on, of those below the offset end.
func (b *backlog) read(ctx context.Context, q rocketmq.Queue, from rocketmq.Position, n int, end int64) page {
	msgs, next, err := b.client.Read(ctx, q, from, n)
	p := page{failed: !onlyDamage(err)}
	p.next, _ = next.Offset()
	if err != nil {
		p.err = &rocketmq.OpError{Op: "read", Queue: q, Err: err}
	}
	if len(msgs) < n && !p.failed {
		p.next = max(p.next, end)
	}
	for _, m := range msgs {
		b.largestBody = max(b.largestBody, len(m.Body))
		if m.Offset < end && (len(b.tags) == 0 || slices.Contains(b.tags, m.Tag)) {
			p.msgs = append(p.msgs, m)
		}
	}
	return p
}

// onlyDamage reports whether every error in err is about one message, which the read has passed.
func onlyDamage(err error) bool {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		return !slices.ContainsFunc(joined.Unwrap(), func(err error) bool { return !onlyDamage(err) })
	}
	var fault *rocketmq.OpError
	return err == nil || errors.As(err, &fault) && fault.Message != nil
}

// unread returns the gaps that are known before reading, and the queues that are worth reading.
func (b *backlog) unread() (gaps []error, queues []admin.QueueInfo) {
	if b.err != nil {
		gaps = append(gaps, &rocketmq.OpError{Op: "list the queues", Err: b.err})
	}
	for _, q := range b.queues {
		switch {
		case q.Start >= q.End:
		case q.Readable:
			queues = append(queues, q)
		default:
			gaps = append(gaps, &rocketmq.OpError{Op: "read", Queue: q.Queue, Err: fmt.Errorf("%w: the queue is not readable", rocketmq.ErrDenied)})
		}
	}
	return gaps, queues
}

// from yields the messages from a position on, queue by queue.
func (b *backlog) from(ctx context.Context, start rocketmq.Position) messages {
	return func(yield func(*rocketmq.Received, error) bool) {
		gaps, queues := b.unread()
		if !yieldAll(yield, nil, gaps...) {
			return
		}
		for _, q := range queues {
			for from, more := start, true; more; {
				p := b.read(ctx, q.Queue, from, b.pageSize(), q.End)
				if !yieldAll(yield, p.msgs, p.err) {
					return
				}
				from = rocketmq.AtOffset(p.next)
				more = !p.failed && p.next < q.End
			}
		}
	}
}

// newest yields the n newest messages, oldest first.
func (b *backlog) newest(ctx context.Context, n int) messages {
	return func(yield func(*rocketmq.Received, error) bool) {
		gaps, queues := b.unread()
		slices.SortFunc(queues, func(a, b admin.QueueInfo) int { return b.LastStoredAt.Compare(a.LastStoredAt) })
		kept := newestOf{limit: n}
		for _, q := range queues {
			gaps = append(gaps, b.readBackwards(ctx, q, &kept))
		}
		yieldAll(yield, kept.msgs, gaps...)
	}
}

// readBackwards gives kept a queue's messages from the end on, until older ones can no longer be among the newest.
func (b *backlog) readBackwards(ctx context.Context, q admin.QueueInfo, kept *newestOf) error {
	var errs []error
	var found []*rocketmq.Received
	isSparse := false
	for end, reached := q.End, q.LastStoredAt; end > q.Start && len(found) < kept.limit && kept.couldTake(reached); {
		size := b.pageSize()
		if !isSparse {
			size = min(size, kept.limit-len(found))
		}
		start := max(q.Start, end-int64(size))
		p := b.read(ctx, q.Queue, rocketmq.AtOffset(start), int(end-start), end)
		errs = append(errs, p.err)
		if p.failed {
			break
		}
		if len(p.msgs) > 0 {
			reached = p.msgs[0].StoredAt
		}
		found = append(found, p.msgs...)
		isSparse = isSparse || len(p.msgs) < size // because of the tags, or of a gap in a static topic's offsets
		end = start
	}
	kept.add(found)
	return errors.Join(errs...)
}

// later yields the messages that come after the backlog, and waits for more.
//
// Tail takes one position for all queues. So it begins a little early, and what belongs to the backlog is left out.
func (b *backlog) later(ctx context.Context, topic string, filter rocketmq.Filter) messages {
	from, ends := rocketmq.Earliest(), map[rocketmq.Queue]int64{}
	var newest time.Time
	for _, q := range b.queues {
		ends[q.Queue] = q.End
		if q.LastStoredAt.After(newest) {
			newest = q.LastStoredAt
			from = rocketmq.AtTime(newest.Add(-clockSlack))
		}
	}
	return func(yield func(*rocketmq.Received, error) bool) {
		for m, err := range b.client.Tail(ctx, topic, from, filter) {
			isNew := err != nil || m.Offset >= ends[m.Queue]
			if isNew && !yield(m, err) {
				return
			}
		}
	}
}

// yieldAll yields the errors that are not nil, and then the messages. It reports whether the loop goes on.
func yieldAll(yield func(*rocketmq.Received, error) bool, msgs []*rocketmq.Received, errs ...error) bool {
	for _, err := range errs {
		if err != nil && !yield(nil, err) {
			return false
		}
	}
	for _, m := range msgs {
		if !yield(m, nil) {
			return false
		}
	}
	return true
}

// A newestOf keeps the newest of the messages that it is given, oldest first.
type newestOf struct {
	limit int
	msgs  []*rocketmq.Received
}

func (n *newestOf) add(msgs []*rocketmq.Received) {
	n.msgs = append(n.msgs, msgs...)
	slices.SortFunc(n.msgs, func(a, b *rocketmq.Received) int {
		return cmp.Or(a.StoredAt.Compare(b.StoredAt), a.StoreHost.Compare(b.StoreHost), cmp.Compare(a.LogOffset, b.LogOffset))
	})
	n.msgs = slices.Delete(n.msgs, 0, max(len(n.msgs)-n.limit, 0))
}

// couldTake reports whether a message that was stored at t might be kept. The zero time is unknown.
func (n *newestOf) couldTake(t time.Time) bool {
	return len(n.msgs) < n.limit || t.IsZero() || !t.Before(n.msgs[0].StoredAt)
}
