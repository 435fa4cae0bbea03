package harness

import (
	"fmt"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/test/testenv"
)

// retryStep is how far a wait moves the mock's clock at a time, to bring the next retry.
const retryStep = 10 * time.Minute

// Await polls cond until it holds, and fails the test after [testenv.Patience].
func (h *Harness) Await(what string, cond func() bool) {
	h.T.Helper()
	testenv.Await(h.T, what, cond)
}

// AwaitCommitted waits for the group's offset on q to be exactly offset.
func (h *Harness) AwaitCommitted(q rocketmq.Queue, offset int64) {
	h.T.Helper()
	h.Await(fmt.Sprint("offset ", offset, " on ", q), func() bool { return h.Committed(q) == offset })
}

// AwaitCaughtUp waits for the group to commit the end of each of Queues.
func (h *Harness) AwaitCaughtUp() {
	h.T.Helper()
	require.NotEmpty(h.T, h.Queues, "call UseNewTopic first")
	for _, q := range h.Queues {
		h.AwaitCommitted(q, h.End(q))
	}
}

// AwaitDivided waits until these members have shared out Queues evenly.
func (h *Harness) AwaitDivided(members ...Member) {
	h.T.Helper()
	require.NotEmpty(h.T, h.Queues, "call UseNewTopic first")
	h.Await("every queue to have one owner", func() bool {
		var shares [][]rocketmq.Queue
		for _, m := range members {
			shares = append(shares, Owned(m, h.Topic))
		}
		return IsDivided(h.Queues, shares...)
	})
}
