package operator_test

import (
	"context"
	"fmt"
	"log/slog"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer/internal/buffer"
	"github.com/rocketmq/rocketmq/consumer/internal/fault"
	"github.com/rocketmq/rocketmq/consumer/internal/meter"
	"github.com/rocketmq/rocketmq/consumer/internal/operator"
	"github.com/rocketmq/rocketmq/consumer/internal/part"
	"github.com/rocketmq/rocketmq/consumer/internal/queue"
	"github.com/rocketmq/rocketmq/consumer/internal/task"
	"github.com/rocketmq/rocketmq/consumer/internal/test/parttest"
	"github.com/rocketmq/rocketmq/internal/cluster"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/internal/safe"
	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/internal/test/testrun"
	"github.com/rocketmq/rocketmq/mockbroker"
	"github.com/rocketmq/rocketmq/remoting"
)

func TestMain(m *testing.M) { testrun.Main(m) }

// A fakedServer is a Server with fake Queues. The test makes a broker's requests on the Server's connection.
type fakedServer struct {
	*parttest.Cluster
	env    *part.Env
	server *operator.Server
	conn   *remoting.Conn
	log    harness.Lines

	statuses harness.Log[queue.Status]
	resets   harness.Log[reset]
}

type reset struct {
	queue  rocketmq.Queue
	offset int64
}

func (r *fakedServer) Statuses() []queue.Status { return r.statuses.All() }

// Reset has every queue but the last.
func (r *fakedServer) Reset(id rocketmq.Queue, offset int64) bool {
	r.resets.Add(reset{id, offset})
	return id != r.Queues[len(r.Queues)-1]
}

// newFakedServer returns the Server of an orderly consumer, in which call handles the harness's topic.
func newFakedServer(t *testing.T, call operator.Call) *fakedServer {
	c := parttest.Start(t, mockbroker.Options{}, 3)
	r := &fakedServer{Cluster: c}
	c.Config.Logger = slog.New(slog.NewTextHandler(&r.log, nil))
	var server atomic.Pointer[operator.Server]
	r.env = c.NewEnv(cluster.Options{Serve: func(req *cluster.Request) bool { return server.Load().Serve(req) }})
	rates := new(meter.Meter)
	rates.AddTopic(c.Topic)
	r.server = operator.NewServer(r.env, operator.Options{
		Health:        func() error { return nil },
		Queues:        r,
		Subscriptions: func() []protocol.Subscription { return []protocol.Subscription{{Topic: r.env.NS.Wrap(c.Topic)}} },
		Meter:         rates,
		CallFor:       func(topic string) operator.Call { return map[string]operator.Call{c.Topic: call}[topic] },
		ConsumeType:   protocol.ConsumePush,
		Strategy:      "AVG",
		Orderly:       true,
		Concurrency:   7,
	})
	server.Store(r.server)
	_, err := r.env.Cluster.MaxOffset(c.Ctx, c.Queues[0])
	require.NoError(t, err)
	r.conn = c.LastRequest(protocol.ReqMaxOffset).Client()
	return r
}

func (r *fakedServer) ask(req *remoting.Command) *remoting.Command {
	resp, err := r.conn.Call(r.Ctx, req)
	if err != nil {
		return &remoting.Command{Code: -1, Remark: err.Error()}
	}
	return resp
}

func bodyOf[T any](t *testing.T, resp *remoting.Command) T {
	t.Helper()
	require.EqualValues(t, protocol.Success, resp.Code, resp.Remark)
	body, err := protocol.Unmarshal[T](resp.Body)
	require.NoError(t, err)
	return body
}

func assertRefused(t *testing.T, resp *remoting.Command, why string) {
	t.Helper()
	assert.EqualValues(t, protocol.SystemError, resp.Code)
	assert.Contains(t, resp.Remark, why)
}

func (r *fakedServer) resetRequest(body []byte) *remoting.Command {
	return protocol.NewCommand(protocol.ReqResetClientOffset, &protocol.ResetOffsetRequest{Group: r.env.WireGroup()}, body)
}

func (r *fakedServer) directRequest(topic string, rec protocol.Record) *remoting.Command {
	rec.Topic = []byte(r.env.NS.Wrap(topic))
	h := protocol.ConsumeDirectlyRequest{Group: r.env.WireGroup(), Broker: r.Queues[0].Broker}
	return protocol.NewCommand(protocol.ReqConsumeDirectly, &h, rec.Append(nil))
}

func TestRequestsForAnotherGroupOrPartAreRefused(t *testing.T) {
	r := newFakedServer(t, nil)
	other := r.Group // which lacks the namespace
	for code, header := range map[int32]protocol.Header{
		protocol.ReqResetClientOffset: &protocol.ResetOffsetRequest{Group: other},
		protocol.ReqClientStatus:      &protocol.ConsumerStatusRequest{Group: other},
		protocol.ReqRunningInfo:       &protocol.RunningInfoRequest{Group: other},
		protocol.ReqConsumeDirectly:   &protocol.ConsumeDirectlyRequest{Group: other},
	} {
		assertRefused(t, r.ask(protocol.NewCommand(code, header, nil)), "not in group")
	}
	assert.EqualValues(t, protocol.NotSupported, r.ask(&remoting.Command{Code: protocol.ReqMembersChanged}).Code)
}

func TestAResetSkipsNegativeOffsetsAndLogsOnlyWhatMoved(t *testing.T) {
	r := newFakedServer(t, nil)
	wrap := r.env.NS.WrapQueue
	table := protocol.OffsetTable{Offsets: protocol.QueueMap[int64]{wrap(r.Queues[0]): 0, wrap(r.Queues[1]): -1, wrap(r.Queues[2]): 8}}
	assert.EqualValues(t, protocol.Success, r.ask(r.resetRequest(protocol.Marshal(table))).Code)
	assert.ElementsMatch(t, []reset{{r.Queues[0], 0}, {r.Queues[2], 8}}, r.resets.All())

	r.env.Life.End()
	require.NoError(t, task.AwaitClosed(r.Ctx, r.env.Life.Stopped()))
	require.Len(t, r.log.All(), 1)
	assert.Contains(t, r.log.All()[0], r.Queues[0].String())
}

func TestAResetThatCannotBeReadIsReported(t *testing.T) {
	r := newFakedServer(t, nil)
	resp := r.ask(r.resetRequest([]byte("garbage")))
	assertRefused(t, resp, r.Reports.Await(t, fault.OpReset).Err.Error())
	assert.Empty(t, r.resets.All())
}

func TestTheOffsetsShownArePositionsOfOneTopicOrOfAll(t *testing.T) {
	r := newFakedServer(t, nil)
	ns := r.env.NS
	other := rocketmq.Queue{Topic: "other", Broker: "broker-a"}
	r.statuses.Add(queue.Status{Queue: r.Queues[0], Committed: 1, Status: buffer.Status{Position: 3, Next: 9}})
	r.statuses.Add(queue.Status{Queue: other, Status: buffer.Status{Position: 4}})
	show := func(topic string) protocol.QueueMap[int64] {
		h := protocol.ConsumerStatusRequest{Group: r.env.WireGroup(), Topic: topic}
		return bodyOf[protocol.ConsumerStatus](t, r.ask(protocol.NewCommand(protocol.ReqClientStatus, &h, nil))).Queues
	}
	assert.Equal(t, protocol.QueueMap[int64]{ns.WrapQueue(other): 4}, show(ns.Wrap("other")))
	assert.Equal(t, protocol.QueueMap[int64]{ns.WrapQueue(other): 4, ns.WrapQueue(r.Queues[0]): 3}, show(""))
}

func TestRunningInfoDescribesTheConsumerAsJavasToolsExpect(t *testing.T) {
	r := newFakedServer(t, nil)
	ns := r.env.NS
	at := time.UnixMilli
	busy := buffer.Status{Position: 3, Next: 9, Backlog: 4, InFlight: 1, Bytes: 5 << 20, LastFetch: at(20), LastTake: at(30)}
	idle := buffer.Status{Position: 7, Next: 7, LastFetch: at(40)}
	r.statuses.Add(queue.Status{Queue: r.Queues[0], Status: busy, LockedAt: at(10)})
	r.statuses.Add(queue.Status{Queue: r.Queues[1], Status: idle, GivenUp: true, LeaseOver: true})
	before := time.Now().UnixMilli()
	r.server.NoteStart()
	show := func(stacks bool) protocol.RunningInfo {
		h := protocol.RunningInfoRequest{Group: r.env.WireGroup(), Stacks: stacks}
		return bodyOf[protocol.RunningInfo](t, r.ask(protocol.NewCommand(protocol.ReqRunningInfo, &h, nil)))
	}

	info := show(false)
	assert.Equal(t, protocol.QueueMap[protocol.QueueState]{
		ns.WrapQueue(r.Queues[0]): {Committed: 3, Count: 5, MinOffset: 3, MaxOffset: 8, MiB: 5, Locked: true, LockedAt: 10, PulledAt: 20, ConsumedAt: 30},
		ns.WrapQueue(r.Queues[1]): {Committed: 7, Dropped: true, PulledAt: 40, ConsumedAt: 40},
	}, info.Queues)
	assert.Subset(t, info.Properties, map[string]string{
		"PROP_CONSUME_TYPE":            protocol.ConsumePush,
		"PROP_CONSUMEORDERLY":          "true",
		"PROP_THREADPOOL_CORE_SIZE":    "7",
		"consumerGroup":                r.env.WireGroup(),
		"allocateMessageQueueStrategy": "AVG",
	})
	started, err := strconv.ParseInt(info.Properties["PROP_CONSUMER_START_TIMESTAMP"], 10, 64)
	require.NoError(t, err)
	assert.GreaterOrEqual(t, started, before)
	assert.Contains(t, info.Topics, ns.Wrap(r.Topic))
	assert.Len(t, info.Subscriptions, 1)
	assert.Empty(t, info.Stacks)
	assert.Contains(t, show(true).Stacks, "goroutine ")
}

func TestADirectCallAnswersWithItsResult(t *testing.T) {
	r := newFakedServer(t, func(m *rocketmq.Received) error {
		return safe.Call("Handler", func() error {
			switch string(m.Body) {
			case "good":
				return nil
			case "fatal":
				panic("out of order")
			}
			return fmt.Errorf("cannot use %s from %s", m.Body, m.Queue.Broker)
		})
	})
	packed, err := new(protocol.Compressor).Pack(protocol.Zlib, nil, []byte("good"))
	require.NoError(t, err)
	for _, test := range []struct {
		record         protocol.Record
		result, remark string
	}{
		{protocol.Record{Body: []byte("good")}, "CR_SUCCESS", ""},
		{protocol.Record{Body: packed, SysFlag: protocol.Zlib.SysFlag()}, "CR_SUCCESS", ""},
		{protocol.Record{Body: []byte("good"), SysFlag: protocol.Zlib.SysFlag()}, "CR_LATER", ""},
		{protocol.Record{Body: []byte("bad")}, "CR_LATER", "cannot use bad from broker-a"},
		{protocol.Record{Body: []byte("fatal")}, "CR_THROW_EXCEPTION", "out of order"},
	} {
		got := bodyOf[protocol.DirectResult](t, r.ask(r.directRequest(r.Topic, test.record)))
		assert.Equal(t, test.result, got.Result)
		assert.Contains(t, got.Remark, test.remark)
		assert.True(t, got.Orderly)
		require.NoError(t, r.server.AwaitDirectCalls(r.Ctx))
	}
}

func TestADirectCallNeedsAMessageAHandlerAndAnOpenConsumer(t *testing.T) {
	r := newFakedServer(t, func(*rocketmq.Received) error { return nil })
	empty := r.directRequest(r.Topic, protocol.Record{})
	empty.Body = nil
	assertRefused(t, r.ask(empty), "no message")
	assertRefused(t, r.ask(r.directRequest("other", protocol.Record{})), `no handler for topic "other"`)
	r.env.Life.BeginClose()
	assertRefused(t, r.ask(r.directRequest(r.Topic, protocol.Record{})), rocketmq.ErrClosed.Error())
}

func TestAtMostFourDirectCallsRunAtOnce(t *testing.T) {
	gate := harness.NewGate(t)
	var begun atomic.Int32
	r := newFakedServer(t, func(*rocketmq.Received) error {
		begun.Add(1)
		gate.Wait()
		return nil
	})
	call := func() *remoting.Command { return r.ask(r.directRequest(r.Topic, protocol.Record{})) }
	var answers []func() *remoting.Command
	for range 4 {
		answers = append(answers, parttest.Go(t, call))
	}
	r.Await("four calls", func() bool { return begun.Load() == 4 })
	assertRefused(t, call(), "busy")
	assert.ErrorIs(t, r.server.AwaitDirectCalls(parttest.Ended()), context.Canceled)

	gate.Open()
	require.NoError(t, r.server.AwaitDirectCalls(r.Ctx))
	for _, answer := range append(answers, call) {
		assert.Equal(t, "CR_SUCCESS", bodyOf[protocol.DirectResult](t, answer()).Result)
	}
}
