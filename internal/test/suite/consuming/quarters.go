package consuming

import (
	"context"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer"
	"github.com/rocketmq/rocketmq/internal/backoff"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/internal/test/testenv"
)

const (
	queuesPerMember = 2
	// busyFor is how long a handler takes. It is also the time between two messages of a queue, so each queue has a
	// running call when it changes owner, and the next owner has to wait for it.
	busyFor = 400 * time.Millisecond
	// changeGap lies between two stops or two starts, so that the members see them one by one.
	changeGap = 20 * time.Millisecond

	// The most requests that one member may make for one change of the group, on average. A change costs it a list of
	// the members and a look at their subscriptions. It may also cost a hand-over of each of its queues.
	requestsPerChange = 8
	unlocksPerChange  = 1
)

// RestartByQuarters restarts a busy concurrent group, a quarter of its members at a time. No message may come twice, and
// the requests must stay in proportion to members times changes. It returns the longest that a message waited.
func RestartByQuarters(t *testing.T, h *harness.Harness, size int, opts consumer.PushOptions) (longestWait time.Duration) {
	h.UseNewTopic(size * queuesPerMember / len(h.Brokers))
	tap := h.NewTap()
	members := make([]*consumer.Push, size)
	startAll(h, members, opts)
	awaitDivided(h, members)

	// A broker makes a queue's files for its first message, which can take seconds. That is no wait of the restart's.
	first := h.Send(len(h.Queues))
	h.AwaitBodies(first)

	tap.Take()
	stop := keepBusy(h)
	h.AwaitCalls(len(first) + len(h.Queues))
	for i := range 4 {
		quarter := members[i*size/4 : (i+1)*size/4]
		inQuickSuccession(quarter, func(c *consumer.Push) { h.Close(c) })
		startAll(h, quarter, opts)
		awaitDivided(h, members)
	}
	work := tap.Take()
	bodies := slices.Concat(first, stop())
	h.AwaitBodies(bodies)
	h.AwaitCaughtUp()
	inQuickSuccession(members, func(c *consumer.Push) { h.Close(c) })

	for _, call := range h.Calls.All()[len(first):] {
		longestWait = max(longestWait, call.Began.Sub(call.StoredAt))
	}
	// Each message costs a pull and a commit, whatever the group does.
	requests := harness.Total(work).Requests - work[protocol.ReqPull].Requests - work[protocol.ReqUpdateOffset].Requests
	unlocks := work[protocol.ReqUnlock].Requests
	changes := 2 * size
	t.Logf("%d members, %d changes: %d messages, %d calls, longest wait %v; %d requests apart from pulls and commits, %d of them unlocks",
		size, changes, len(bodies), len(h.Calls.All()), longestWait.Round(time.Millisecond), requests, unlocks)
	assertEachOnce(t, bodies, h.Calls.All())
	assert.LessOrEqual(t, requests, requestsPerChange*size*changes, "requests")
	assert.LessOrEqual(t, unlocks, unlocksPerChange*size*changes, "unlocks")
	return longestWait
}

// keepBusy sends a message to each queue whenever its handler is about to be free. Unlike Harness.Traffic, it does not
// wait to see each one, so the rate holds for any number of queues. stop returns the bodies.
func keepBusy(h *harness.Harness) (stop func() []string) {
	var (
		bodies []string
		sender sync.WaitGroup
	)
	ctx, cancel := context.WithCancel(context.Background())
	sender.Go(func() {
		for backoff.Sleep(ctx, busyFor) == nil {
			var msgs []*rocketmq.Message
			for _, q := range h.Queues {
				body := "busy " + strconv.Itoa(len(bodies))
				bodies = append(bodies, body)
				msgs = append(msgs, &rocketmq.Message{Topic: q.Topic, Target: q, Body: []byte(body)})
			}
			harness.SendAll(h.T, h.Feeder, msgs)
		}
	})
	stop = func() []string {
		cancel()
		sender.Wait()
		return bodies
	}
	h.T.Cleanup(func() { stop() })
	return stop
}

// startAll fills members with new consumers.
func startAll(h *harness.Harness, members []*consumer.Push, opts consumer.PushOptions) {
	for i := range members {
		members[i] = h.NewPush(opts)
		h.Subscribe(members[i], consumer.Subscription{Handler: func(ctx context.Context, _ *rocketmq.Received) error {
			return backoff.Sleep(ctx, busyFor)
		}})
	}
	inQuickSuccession(members, func(c *consumer.Push) {
		ctx, cancel := context.WithTimeout(context.Background(), testenv.Patience)
		defer cancel()
		assert.NoError(h.T, c.Start(ctx))
	})
}

// inQuickSuccession begins f for each member without waiting for the one before, and then waits for all.
func inQuickSuccession(members []*consumer.Push, f func(*consumer.Push)) {
	var all sync.WaitGroup
	for i, c := range members {
		all.Go(func() {
			time.Sleep(time.Duration(i) * changeGap)
			f(c)
		})
	}
	all.Wait()
}

func awaitDivided(h *harness.Harness, members []*consumer.Push) {
	all := make([]harness.Member, len(members))
	for i, c := range members {
		all[i] = c
	}
	h.AwaitDivided(all...)
}
