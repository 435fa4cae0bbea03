package consumer_test

import (
	"log/slog"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/rocketmq/rocketmq/consumer"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/mockbroker"
	"github.com/rocketmq/rocketmq/remoting"
)

// rewind resets the group to the first message, as an operator does.
func rewind(h *harness.Harness) {
	header := protocol.ResetOffsetRequest{Topic: h.Topic, Group: h.Group, Time: 1, Force: true}
	h.Ask(h.Queues[0], protocol.NewCommand(protocol.ReqResetOffset, &header, nil))
}

func TestAnAnswerThatWasOnItsWayDoesNotUndoAReset(t *testing.T) {
	t.Parallel()
	for name, orderly := range map[string]bool{"concurrent": false, "orderly": true} {
		t.Run(name, func(t *testing.T) {
			behindRelay(t, func(t *testing.T, h *harness.Harness, relay *relay) {
				h.Config.Logger = slog.New(slog.DiscardHandler)
				q, bodies := h.Queues[0], h.Send(10)
				h.Push(consumer.PushOptions{Orderly: orderly}, nil)
				h.AwaitCommitted(q, 10)

				held, release := harness.NewGate(t), harness.NewGate(t)
				relay.onAnswer(protocol.ReqPull, func(_, resp *remoting.Command) {
					if len(resp.Body) > 0 {
						held.Open()
						release.Wait()
					}
				})
				bodies = append(bodies, h.Send(1)...)
				held.Wait()
				rewind(h)
				release.Open()

				h.Await("every message again", func() bool {
					again := harness.Bodies(h.Calls.All()[10:])
					return !slices.ContainsFunc(bodies, func(body string) bool { return !slices.Contains(again, body) })
				})
				h.AwaitCommitted(q, 11)
				assert.LessOrEqual(t, len(h.Calls.All()), 2*len(bodies), "the queue is rewound once")
			})
		})
	}
}

func TestAResetDuringAPauseHoldsWhenDeliveryResumes(t *testing.T) {
	t.Parallel()
	for _, v := range []mockbroker.Version{mockbroker.V4, mockbroker.V5} {
		t.Run(v.String(), func(t *testing.T) {
			t.Parallel()
			h := onOwnMock(t, mockbroker.Options{Version: v}, 1)
			h.Config.Logger = slog.New(slog.DiscardHandler)
			bodies := h.Send(10)
			c := h.Push(consumer.PushOptions{Orderly: true}, nil)
			h.AwaitCaughtUp()

			c.Pause()
			rewind(h)
			h.AwaitCommitted(h.Queues[0], 0)
			bodies = append(bodies, h.Send(1)...) // ends a pull that the broker holds
			c.Resume()
			h.AwaitCaughtUp()
			assert.Equal(t, bodies, harness.Bodies(h.Calls.All()[10:]))
		})
	}
}
