package producer_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/internal/test/testenv"
	"github.com/rocketmq/rocketmq/mockbroker"
	"github.com/rocketmq/rocketmq/producer"
)

func TestErrorsTellWhetherAMessageMayBeStored(t *testing.T) {
	t.Parallel()
	type effects = []mockbroker.Effect
	const busy, fail, cut = mockbroker.Busy, mockbroker.Fail, mockbroker.Disconnect
	for name, c := range map[string]struct {
		effects effects // one for each attempt that should be made
		is      error
		unknown bool
		stored  int
	}{
		"busy":                  {effects: effects{busy, busy, busy}},
		"an unexplained error":  {effects: effects{fail, fail, fail}, unknown: true},
		"doubt sticks":          {effects: effects{cut, busy, busy}, unknown: true},
		"denied is not retried": {effects: effects{mockbroker.Denied}, is: rocketmq.ErrDenied},
		"denied after doubt":    {effects: effects{cut, mockbroker.Denied}, is: rocketmq.ErrDenied, unknown: true},
		"not durable":           {effects: effects{mockbroker.NotDurable}, is: rocketmq.ErrNotDurable, unknown: true, stored: 1},
	} {
		for _, version := range []mockbroker.Version{mockbroker.V4, mockbroker.V5} {
			for _, async := range []bool{false, true} {
				t.Run(name, func(t *testing.T) {
					inBubble(t, mockbroker.Options{Version: version}, func(t *testing.T, h *harness.Harness) {
						h.Faults.Allow("route", "heartbeat")
						for i, effect := range c.effects {
							injectSend(h, 0, mockbroker.Fault{Skip: i, Times: 1, Effect: effect})
						}
						var got completion
						p := newProducer(h, producer.Options{})
						if async {
							got = <-sendAsync(h, h.Ctx, p, message("x"))
						} else {
							got.Result, got.err = p.Send(h.Ctx, message("x"))
						}
						require.Error(t, got.err)
						if c.is != nil {
							assert.ErrorIs(t, got.err, c.is)
						}
						assert.Equal(t, c.unknown, errors.Is(got.err, rocketmq.ErrOutcomeUnknown), got.err)
						attempts := int64(len(c.effects))
						assert.Equal(t, producer.Stats{Failed: 1, Requests: attempts, Retries: attempts - 1}, p.Stats())
						require.Len(t, h.Mock.Messages(topic), c.stored)
						if c.stored > 0 {
							assert.Equal(t, h.Mock.Messages(topic)[0].OffsetID(), got.OffsetID())
						}
					})
				})
			}
		}
	}
}

func TestARetryKeepsTheID(t *testing.T) {
	t.Parallel()
	h := onOwnMock(t, mockbroker.Options{})
	h.Faults.Allow("route", "heartbeat")
	lost := injectSend(h, 0, mockbroker.Fault{Times: 1, Effect: mockbroker.LoseReply})
	done := sendAsync(h, h.Ctx, newProducer(h, producer.Options{}), message("x"))
	require.NoError(t, lost.Wait(h.Ctx, 1))
	testenv.Await(t, "the first copy", func() bool { return len(h.Mock.Messages(topic)) == 1 })
	h.Mock.Broker(0).DropConnections()

	got := <-done
	require.NoError(t, got.err)
	require.Len(t, h.Mock.Messages(topic), 2)
	for _, m := range h.Mock.Messages(topic) {
		assert.Equal(t, got.ID, m.ID)
	}
}

func TestFreeMessagesLeaveAFailingBrokerAndKeyedOnesStay(t *testing.T) {
	t.Parallel()
	for name, spoil := range map[string]func(*harness.Harness) (heal func()){
		"busy": func(h *harness.Harness) func() {
			return injectSend(h, 0, mockbroker.Fault{Effect: mockbroker.Busy}).Clear
		},
		"stopped": func(h *harness.Harness) func() {
			h.Mock.Broker(0).Stop()
			return func() { require.NoError(h.T, h.Mock.Broker(0).Start()) }
		},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, mockbroker.Options{Brokers: 2}, func(t *testing.T, h *harness.Harness) {
				h.Faults.Allow("route", "heartbeat")
				p := newProducer(h, producer.Options{})
				onA := &rocketmq.Message{Topic: topic, Body: []byte("x"), ShardingKey: "d"} // hashes to 100, so the first of four
				first, err := p.Send(h.Ctx, onA)
				require.NoError(t, err)
				require.Equal(t, "broker-a", first.Queue.Broker)

				heal := spoil(h)
				for range 20 {
					res, err := p.Send(h.Ctx, message("free"))
					require.NoError(t, err)
					require.Equal(t, "broker-b", res.Queue.Broker)
				}
				queues, err := p.Queues(h.Ctx, topic)
				require.NoError(t, err)
				assert.Len(t, queues, 4, "keys do not move")
				_, err = p.Send(h.Ctx, onA)
				require.Error(t, err)

				heal()
				again, err := p.Send(h.Ctx, onA)
				require.NoError(t, err)
				assert.Equal(t, first.Queue, again.Queue)
				testenv.Await(t, "free messages to return", func() bool {
					res, err := p.Send(h.Ctx, message("free"))
					return err == nil && res.Queue.Broker == "broker-a"
				})
			})
		})
	}
}

func TestASlowBrokerIsAvoided(t *testing.T) {
	inBubble(t, mockbroker.Options{Brokers: 2}, func(t *testing.T, h *harness.Harness) {
		p, slow := newProducer(h, producer.Options{}), injectSend(h, 0, mockbroker.Fault{Delay: time.Second})
		for range 12 {
			_, err := p.Send(h.Ctx, message("x"))
			require.NoError(t, err)
		}
		assert.Less(t, slow.Hits(), 4, "in turn it would get 6")
	})
}

func TestASilentBrokerLeavesTimeForAnother(t *testing.T) {
	inBubble(t, mockbroker.Options{Brokers: 2}, func(t *testing.T, h *harness.Harness) {
		p, hung := newProducer(h, producer.Options{}), injectSend(h, 0, mockbroker.Fault{Effect: mockbroker.Hang})
		for hung.Hits() == 0 {
			ctx, cancel := context.WithTimeout(h.Ctx, 4*time.Second) // far less than RequestTimeout
			res, err := p.Send(ctx, message("x"))
			cancel()
			require.NoError(t, err)
			require.Equal(t, "broker-b", res.Queue.Broker)
		}
	})
}

func TestAHungBrokerDoesNotHoldUpTheOther(t *testing.T) {
	t.Parallel()
	h := onOwnMock(t, mockbroker.Options{Brokers: 2})
	p, hung := newProducer(h, producer.Options{}), injectSend(h, 0, mockbroker.Fault{Effect: mockbroker.Hang})
	testenv.Await(t, "every request that the hung broker can get", func() bool {
		require.NoError(t, p.SendAsync(h.Ctx, message("x"), func(producer.Result, error) {}))
		return hung.Hits() == 2
	})
	res, err := p.Send(h.Ctx, message("x"))
	require.NoError(t, err)
	assert.Equal(t, "broker-b", res.Queue.Broker)
	assert.Zero(t, p.Stats().Retries, "the send did not have to wait until a hung request timed out")
}

func TestOnewayIsTriedOnce(t *testing.T) {
	t.Parallel()
	h := onOwnMock(t, mockbroker.Options{})
	h.Faults.Allow("route", "heartbeat")
	p := newProducer(h, producer.Options{})
	_, err := p.Queues(h.Ctx, topic)
	require.NoError(t, err)
	h.Mock.Broker(0).Stop()
	err = p.SendOneway(h.Ctx, message("x"))
	require.Error(t, err)
	assert.NotErrorIs(t, err, rocketmq.ErrOutcomeUnknown)
	assert.Equal(t, producer.Stats{Failed: 1}, p.Stats())
}
