package consumer_test

import (
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer"
	"github.com/rocketmq/rocketmq/internal/cluster"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/internal/test/suite/consuming"
	"github.com/rocketmq/rocketmq/mockbroker"
)

func TestATakeoverResumesAtTheCommittedOffsetThroughFailedQueries(t *testing.T) {
	t.Parallel()
	for _, v := range []mockbroker.Version{mockbroker.V4, mockbroker.V5} {
		for name, standsBy := range map[string]bool{"a running member": true, "a new member": false} {
			t.Run(v.String()+" "+name, func(t *testing.T) {
				t.Parallel()
				b := newBench(t, mockbroker.Options{Version: v}, 1)
				b.AllowFaults("load offset")
				b.Start = rocketmq.Latest()
				owner := b.Push(consumer.PushOptions{Instance: "a"}, nil)
				bodies := b.Send(50)
				b.AwaitCaughtUp()
				owner.Pause()
				bodies = append(bodies, b.Send(10)...)

				heir := consumer.PushOptions{Instance: "b"}
				if standsBy {
					b.Push(heir, nil)
				}
				failures := b.mock.Broker(0).Inject(mockbroker.Fault{Op: mockbroker.QueryOffset, Topic: b.Topic, Times: 3, Effect: mockbroker.Fail})
				if b.Close(owner); !standsBy {
					b.Push(heir, nil)
				}
				b.await("the heir to commit", func() bool {
					offset := b.mock.Committed(b.Group, b.Topic)[b.Queues[0]]
					require.GreaterOrEqual(t, offset, int64(50))
					return offset == 60
				})
				assert.Equal(t, 3, failures.Hits())
				assert.ElementsMatch(t, bodies, consuming.Bodies(b.Calls.All()))
				_ = b.AwaitFault("load offset")
			})
		}
	}
}

func TestAnOrderlyMemberThatLostItsQueuesNeitherAsksForThemNorLogs(t *testing.T) {
	b, relay := newRelayedBench(t)
	var lines consuming.Log[string]
	b.Config.Logger = slog.New(slog.NewTextHandler(lineWriter{&lines}, &slog.HandlerOptions{Level: slog.LevelDebug}))
	b.Config.RouteRefresh = 10 * time.Millisecond // so it keeps rebalancing
	loser := b.Push(consumer.PushOptions{Orderly: true, Instance: "b"}, nil)
	var bodies []string
	for range 10 {
		bodies = append(bodies, b.Send(5)...)
		b.AwaitCaughtUp()
		b.await("both queues", func() bool { return len(loser.Stats().Queues) == 2 })

		// The winner is paused, so any pull or commit is the loser's.
		winner := b.NewPush(consumer.PushOptions{Orderly: true, Instance: "a"})
		winner.Pause()
		b.Subscribe(winner, consumer.Subscription{})
		require.NoError(t, winner.Start(b.Ctx))
		b.await("the queue and the retry queue to move", func() bool { return len(winner.Stats().Queues) == 2 })
		require.Empty(t, loser.Stats().Queues)

		from, beats := len(relay.requests.All()), relay.count(protocol.ReqHeartbeat)
		b.await("a few rounds", func() bool { return relay.count(protocol.ReqHeartbeat) >= beats+4 })
		for _, req := range relay.requests.All()[from:] {
			switch req.Code {
			case protocol.ReqPull, protocol.ReqUpdateOffset:
				require.NotEqual(t, b.Topic, req.Fields.Get("topic"), "request %d", req.Code)
			case protocol.ReqLock, protocol.ReqUnlock:
				require.NotContains(t, string(req.Body), cluster.ID("b"))
			}
		}
		b.Close(winner)
	}
	assert.Equal(t, bodies, consuming.Bodies(b.Calls.All()))
	assert.Empty(t, lines.All())
}
