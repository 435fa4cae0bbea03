package consumer_test

import (
	"log/slog"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/rocketmq/rocketmq/consumer"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/internal/test/suite/consuming"
	"github.com/rocketmq/rocketmq/mockbroker"
	"github.com/rocketmq/rocketmq/remoting"
)

// rewind resets the group to the first message, as an operator does.
func rewind(b bench) {
	h := protocol.ResetOffsetRequest{Topic: b.Topic, Group: b.Group, Time: 1, Force: true}
	b.Ask(b.Queues[0], protocol.NewCommand(protocol.ReqResetOffset, &h, nil))
}

func TestAnAnswerThatWasOnItsWayDoesNotUndoAReset(t *testing.T) {
	t.Parallel()
	for name, orderly := range map[string]bool{"concurrent": false, "orderly": true} {
		t.Run(name, func(t *testing.T) {
			b, relay := newRelayedBench(t)
			b.Config.Logger = slog.New(slog.DiscardHandler)
			q, bodies := b.Queues[0], b.Send(10)
			b.Push(consumer.PushOptions{Orderly: orderly}, nil)
			b.AwaitCommitted(q, 10)

			held, release := consuming.NewGate(t), consuming.NewGate(t)
			relay.onAnswer(protocol.ReqPull, func(_, resp *remoting.Command) {
				if len(resp.Body) > 0 {
					held.Open()
					release.Wait()
				}
			})
			bodies = append(bodies, b.Send(1)...)
			held.Wait()
			rewind(b)
			release.Open()

			b.await("every message again", func() bool {
				again := consuming.Bodies(b.Calls.All()[10:])
				return !slices.ContainsFunc(bodies, func(body string) bool { return !slices.Contains(again, body) })
			})
			b.AwaitCommitted(q, 11)
			assert.LessOrEqual(t, len(b.Calls.All()), 2*len(bodies), "the queue is rewound once")
		})
	}
}

func TestAResetDuringAPauseHoldsWhenDeliveryResumes(t *testing.T) {
	t.Parallel()
	for _, v := range []mockbroker.Version{mockbroker.V4, mockbroker.V5} {
		t.Run(v.String(), func(t *testing.T) {
			t.Parallel()
			b := newBench(t, mockbroker.Options{Version: v}, 1)
			b.Config.Logger = slog.New(slog.DiscardHandler)
			bodies := b.Send(10)
			c := b.Push(consumer.PushOptions{Orderly: true}, nil)
			b.AwaitCaughtUp()

			c.Pause()
			rewind(b)
			b.AwaitCommitted(b.Queues[0], 0)
			bodies = append(bodies, b.Send(1)...) // ends a pull that the broker holds
			c.Resume()
			b.AwaitCaughtUp()
			assert.Equal(t, bodies, consuming.Bodies(b.Calls.All()[10:]))
		})
	}
}
