package fetch

import (
	"context"
	"time"

	"github.com/rocketmq/rocketmq/internal/protocol"
)

// A logicalEnd is the end of a static topic's queue, as its leader last told it. A pull in an old segment tells only
// where the last segment begins, which would hide that segment's messages from the lag.
type logicalEnd struct {
	offset  int64 // zero while the queue has no backlog, and for a plain queue
	askedAt time.Time
}

// refreshLogicalEnd follows a pull after which the queue goes on at next. It reports no failure: the pulls' end then stands.
func (f *Fetcher) refreshLogicalEnd(ctx context.Context, p *pull, next int64) {
	if !protocol.IsLogical(f.Queue) {
		return
	}
	hasBacklog := next < p.resp.MaxOffset
	if !hasBacklog {
		f.logicalEnd.offset = 0
		return
	}
	if f.end.denied || time.Since(f.logicalEnd.askedAt) < endRefresh {
		return
	}
	end, err := f.Broker.End(ctx)
	f.logicalEnd = logicalEnd{askedAt: time.Now()}
	if err == nil {
		f.logicalEnd.offset = end
	}
}
