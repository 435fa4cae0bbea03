package offsetstore

import (
	"context"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/cluster"
)

const parallelCommits = 32

// RemoteBroker keeps a group's offsets on the masters, as Java's RemoteBrokerOffsetStore does. A consumer does the
// same without being given a Store; this one is for wrapping in a Store of your own, and for tools.
type RemoteBroker struct {
	cluster *cluster.Client
	group   string
}

// NewRemoteBroker returns a store with connections of its own. It does not join the group.
func NewRemoteBroker(cfg rocketmq.Config, group string) (*RemoteBroker, error) {
	c, err := cluster.New(cfg, cluster.Options{})
	if err != nil {
		return nil, err
	}
	if err := c.Namespace().CheckGroup("group", group); err != nil {
		return nil, err
	}
	return &RemoteBroker{c, group}, nil
}

// Load asks q's master for the group's offset. A 4.x broker can answer 0 for a group that has never committed. It does
// so while the queue's first message is recent.
func (r *RemoteBroker) Load(ctx context.Context, q rocketmq.Queue) (offset int64, found bool, err error) {
	addr, err := r.cluster.Master(ctx, q)
	if err == nil {
		offset, found, err = r.cluster.CommittedAt(ctx, addr, r.group, q)
	}
	if err != nil {
		return 0, false, fmt.Errorf("load offset of %v: %w", q, err)
	}
	return offset, found, nil
}

// Save waits for each master's answer, and tries every queue even if one fails.
// A 5.x broker refuses a group that it does not have: one that was never created and never had a member.
func (r *RemoteBroker) Save(ctx context.Context, offsets map[rocketmq.Queue]int64) error {
	if err := checkOffsets(offsets); err != nil {
		return err
	}
	var commits errgroup.Group
	commits.SetLimit(parallelCommits)
	for q, offset := range offsets {
		commits.Go(func() error {
			addr, err := r.cluster.Master(ctx, q)
			if err == nil {
				err = r.cluster.CommitAt(ctx, addr, r.group, q, offset)
			}
			if err != nil {
				return fmt.Errorf("save offset of %v: %w", q, err)
			}
			return nil
		})
	}
	return commits.Wait()
}

// Ping checks that a name server answers, and that a broker answers and accepts the credentials.
func (r *RemoteBroker) Ping(ctx context.Context) error { return r.cluster.Ping(ctx) }

// Close closes the connections. It may be repeated.
func (r *RemoteBroker) Close(ctx context.Context) error { return r.cluster.Close(ctx) }
