package mockbroker_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/internal/test/testenv"
	"github.com/rocketmq/rocketmq/mockbroker"
	"github.com/rocketmq/rocketmq/remoting"
)

func TestEffectsThatAnswer(t *testing.T) {
	eachVersion(t, func(t *testing.T, v mockbroker.Version) {
		denied := map[mockbroker.Version]int32{mockbroker.V4: protocol.SystemError, mockbroker.V5: protocol.NoPermission}[v]
		for effect, want := range map[mockbroker.Effect]struct {
			code   int32
			stored int
		}{
			mockbroker.NoEffect:   {protocol.Success, 1},
			mockbroker.Busy:       {protocol.SystemBusy, 0},
			mockbroker.Denied:     {denied, 0},
			mockbroker.Fail:       {protocol.SystemError, 0},
			mockbroker.NotDurable: {protocol.FlushDiskTimeout, 1},
		} {
			c, w := start(t, mockbroker.Options{Version: v})
			c.Broker(0).Inject(mockbroker.Fault{Effect: effect})
			resp := w.call(send(topic, "x"))
			assert.Equal(t, want.code, resp.Code)
			assert.Len(t, c.Messages(topic), want.stored)
			assert.Equal(t, want.stored == 1, resp.Fields.Get("msgId") != "")
			if resp.Code != protocol.Success {
				assert.Equal(t, effect == mockbroker.Denied, (&rocketmq.BrokerError{Code: int(resp.Code), Remark: resp.Remark}).Is(rocketmq.ErrDenied))
			}
		}
	})
}

func TestEffectsThatDoNotAnswer(t *testing.T) {
	t.Parallel()
	for effect, stored := range map[mockbroker.Effect][]string{mockbroker.Hang: {"next"}, mockbroker.LoseReply: {"hit", "next"}} {
		c, w := start(t, mockbroker.Options{})
		fault := c.Broker(0).Inject(mockbroker.Fault{Effect: effect, Times: 1})
		ctx, cancel := context.WithCancel(t.Context())
		failed := make(chan error)
		go func() {
			_, err := w.Call(ctx, send(topic, "hit"))
			failed <- err
		}()
		require.NoError(t, fault.Wait(testenv.Context(t), 1))
		w.ok(send(topic, "next")) // an answer to the first would have come before this one
		cancel()
		assert.ErrorIs(t, <-failed, context.Canceled)
		assert.Equal(t, stored, bodies(c.Messages(topic)))
	}
}

func TestDisconnectClosesWithoutServing(t *testing.T) {
	t.Parallel()
	c, w := start(t, mockbroker.Options{})
	c.Broker(0).Inject(mockbroker.Fault{Effect: mockbroker.Disconnect})
	_, err := w.Call(testenv.Context(t), send(topic, "x"))
	assert.Error(t, err)
	assert.Error(t, w.Err())
	assert.Empty(t, c.Messages(topic))
}

func TestSkipTimesAndClearChooseTheRequests(t *testing.T) {
	t.Parallel()
	c, w := start(t, mockbroker.Options{})
	codes := func(n int) (all []int32) {
		for range n {
			all = append(all, w.call(send(topic, "x")).Code)
		}
		return all
	}
	limited := c.Broker(0).Inject(mockbroker.Fault{Skip: 1, Times: 2, Effect: mockbroker.Busy})
	assert.Equal(t, []int32{0, 2, 2, 0}, codes(4))
	assert.Equal(t, 2, limited.Hits())

	endless := c.Broker(0).Inject(mockbroker.Fault{Effect: mockbroker.Fail})
	assert.Equal(t, []int32{1, 1}, codes(2))
	endless.Clear()
	assert.Equal(t, []int32{0}, codes(1))

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	assert.NoError(t, endless.Wait(ctx, 2))
	assert.ErrorIs(t, endless.Wait(ctx, 3), context.Canceled)
}

func TestEachOpMatchesItsRequestByTopicAndGroup(t *testing.T) {
	t.Parallel()
	c, w := start(t, mockbroker.Options{})
	end := protocol.EndTransactionRequest{Half: protocol.Half{Topic: topic}, Group: group, Decision: protocol.FlagTxCommit}
	requests := map[mockbroker.Op]*remoting.Command{
		mockbroker.Send: send(topic, "x"), mockbroker.Pull: pull(topic, 0, false), mockbroker.SendBack: sendBack(&rocketmq.Received{}),
		mockbroker.Commit: commit(topic, 1), mockbroker.QueryOffset: queryOffset(), mockbroker.Heartbeat: heartbeat("c"), mockbroker.Lock: lock("c"),
		mockbroker.EndTransaction: protocol.NewCommand(protocol.ReqEndTransaction, &end, nil),
	}
	want := map[*mockbroker.Injection]int{c.Broker(0).Inject(mockbroker.Fault{}): len(requests)}
	for op := range requests {
		want[c.Broker(0).Inject(mockbroker.Fault{Op: op, Topic: topic, Group: group})] = 1
		want[c.Broker(0).Inject(mockbroker.Fault{Op: op, Topic: "other"})] = 0
		want[c.Broker(0).Inject(mockbroker.Fault{Op: op, Group: "other"})] = 0
	}
	want[c.NameServer(0).Inject(mockbroker.Fault{Op: mockbroker.Route, Topic: topic})] = 1

	for _, req := range requests {
		w.call(req)
	}
	ns := connect(t, c.NameServer(0))
	ns.call(routeOf(topic))
	ns.call(routeOf("other"))

	for injection, hits := range want {
		assert.Equal(t, hits, injection.Hits())
	}
}

func TestADelayHoldsUpItsRequestOnlyAndNotClose(t *testing.T) {
	t.Parallel()
	c, w := start(t, mockbroker.Options{})
	c.Broker(0).Inject(mockbroker.Fault{Times: 1, Delay: time.Hour})
	c.Broker(0).Inject(mockbroker.Fault{Skip: 1, Delay: 20 * time.Millisecond})
	require.NoError(t, w.Oneway(t.Context(), send(topic, "slow")))
	began := time.Now()
	w.ok(send(topic, "quick"))
	assert.GreaterOrEqual(t, time.Since(began), 20*time.Millisecond)
	assert.Equal(t, []string{"quick"}, bodies(c.Messages(topic)))
}
