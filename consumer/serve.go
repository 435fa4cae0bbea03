package consumer

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strconv"
	"strings"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/cluster"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/internal/safe"
	"github.com/rocketmq/rocketmq/remoting"
)

const (
	// maxDirectCalls bounds the handler calls that brokers can ask for at once.
	maxDirectCalls = 4
	maxStackBytes  = 1 << 20
)

// serve answers a broker's request. It runs on the connection's reader.
func (e *engine) serve(req *cluster.Request) bool {
	var err error
	switch req.Code {
	case protocol.ReqMembersChanged:
		signal(e.kick)
		req.Reply(&remoting.Command{})
	case protocol.ReqResetClientOffset:
		err = e.serveReset(req)
	case protocol.ReqClientStatus:
		err = e.serveOffsets(req)
	case protocol.ReqRunningInfo:
		err = e.serveRunningInfo(req)
	case protocol.ReqConsumeDirectly:
		err = e.serveDirectly(req)
	default:
		return false
	}
	if err != nil {
		req.Reply(&remoting.Command{Code: protocol.SystemError, Remark: err.Error()})
	}
	return true
}

// addressed decodes a request's header, and refuses one for another group.
func (e *engine) addressed(req *cluster.Request, h protocol.Header, group *string) error {
	if err := protocol.DecodeFields(req.Fields, h); err != nil && !errors.Is(err, protocol.ErrMissingField) {
		return err
	}
	if *group != e.wireGroup() {
		return fmt.Errorf("this client is not in group %.200q", *group)
	}
	return nil
}

func (e *engine) serveReset(req *cluster.Request) error {
	var h protocol.ResetOffsetRequest
	if err := e.addressed(req, &h, &h.Group); err != nil {
		return err
	}
	offsets, err := protocol.DecodeResetOffsets(req.Body)
	e.mu.Lock()
	defer e.mu.Unlock()
	if err != nil {
		e.spawn(func() { e.cluster.Report(&rocketmq.OpError{Op: "reset offset", Err: err}) }) // the broker awaits no answer
		return err
	}
	moved := map[rocketmq.Queue]int64{}
	for wire, offset := range offsets {
		if q := e.queues[e.ns.StripQueue(wire)]; q != nil && offset >= 0 {
			e.moveTo(q, offset)
			moved[q.id] = offset
		}
	}
	e.spawn(func() {
		for id, offset := range moved {
			e.logReset(id, offset)
		}
	})
	req.Reply(&remoting.Command{})
	return nil
}

func (e *engine) serveOffsets(req *cluster.Request) error {
	var h protocol.ConsumerStatusRequest
	if err := e.addressed(req, &h, &h.Group); err != nil {
		return err
	}
	status := protocol.ConsumerStatus{Queues: protocol.QueueMap[int64]{}}
	e.mu.Lock()
	for _, q := range e.queues {
		if wire := e.ns.WrapQueue(q.id); q.established() && (h.Topic == "" || h.Topic == wire.Topic) {
			status.Queues[wire] = q.position()
		}
	}
	e.mu.Unlock()
	req.Reply(&remoting.Command{Body: protocol.Marshal(status)})
	return nil
}

func (e *engine) serveRunningInfo(req *cluster.Request) error {
	var h protocol.RunningInfoRequest
	if err := e.addressed(req, &h, &h.Group); err != nil {
		return err
	}
	info := protocol.RunningInfo{Queues: protocol.QueueMap[protocol.QueueState]{}, Topics: map[string]protocol.ConsumeStatus{}}
	e.mu.Lock()
	info.Subscriptions = e.wireSubscriptions()
	info.Properties = map[string]string{
		"PROP_CONSUME_TYPE":             e.consumeType(),
		"PROP_CONSUMER_START_TIMESTAMP": strconv.FormatInt(e.startedAt.UnixMilli(), 10),
		"PROP_CONSUMEORDERLY":           strconv.FormatBool(e.opts.Orderly),
		"PROP_THREADPOOL_CORE_SIZE":     strconv.Itoa(e.opts.Concurrency),
		"PROP_NAMESERVER_ADDR":          strings.Join(e.cluster.Config().NameServers, ";"),
		"PROP_CLIENT_VERSION":           "V5_3_3", // the release whose protocol this library speaks
		"consumerGroup":                 e.wireGroup(),
		"allocateMessageQueueStrategy":  e.opts.Strategy.Name,
	}
	for _, sub := range e.subs {
		info.Topics[sub.filter.Topic] = sub.rates.status()
	}
	for _, q := range e.queues {
		if q.established() {
			info.Queues[e.ns.WrapQueue(q.id)] = e.queueState(q)
		}
	}
	e.mu.Unlock()
	if h.Stacks {
		stacks := make([]byte, maxStackBytes)
		info.Stacks = string(stacks[:runtime.Stack(stacks, true)])
	}
	req.Reply(&remoting.Command{Body: protocol.Marshal(info)})
	return nil
}

func (e *engine) queueState(q *queue) protocol.QueueState {
	millis := func(t time.Time) int64 { return max(t.UnixMilli(), 0) }
	state := protocol.QueueState{
		Committed: q.position(), Count: q.backlog() + q.inFlight, Dropped: q.leaving,
		Locked:   e.opts.Orderly && !q.lock.lapsed, // the tools take an unlocked orderly queue for stuck, broadcast or not
		LockedAt: millis(q.lock.grantedAt), PulledAt: millis(q.lastFetch),
		ConsumedAt: max(millis(q.lastTaken), millis(q.lastFetch)), // quick calls go untimed, but follow a fetch closely
	}
	if oldest := q.oldest(); oldest != nil {
		state.MinOffset, state.MaxOffset = oldest.offset, q.next-1
	}
	bytes := 0
	for _, b := range q.batches {
		bytes += b.bytes
	}
	state.MiB = bytes >> 20
	return state
}

// serveDirectly runs a handler on a message that an operator chose. It is apart from the queues: nothing is retried
// or committed.
func (e *engine) serveDirectly(req *cluster.Request) error {
	var h protocol.ConsumeDirectlyRequest
	if err := e.addressed(req, &h, &h.Group); err != nil {
		return err
	}
	msgs, err := protocol.DecodeMessages(req.Body, e.ns, rocketmq.Queue{Broker: h.Broker})
	if err != nil || len(msgs) == 0 {
		return errors.Join(errors.New("the request holds no message"), err)
	}
	m := &msgs[0]
	e.mu.Lock()
	defer e.mu.Unlock()
	sub := e.subs[m.Topic]
	switch {
	case e.closing():
		return rocketmq.ErrClosed
	case e.polled || sub == nil || sub.retry:
		return fmt.Errorf("this client has no handler for topic %.200q", m.Topic)
	case e.direct == maxDirectCalls:
		return errors.New("this client is busy with other such requests")
	}
	handlers := sub.handlers
	e.direct++
	e.spawn(func() {
		defer func() {
			e.mu.Lock()
			defer e.mu.Unlock()
			e.direct--
			e.changed.Broadcast()
		}()
		req.Reply(&remoting.Command{Body: protocol.Marshal(e.consumeDirectly(handlers, m))})
	})
	return nil
}

func (e *engine) consumeDirectly(h handlers, m *protocol.Pulled) protocol.DirectResult {
	ctx, cancel := context.WithTimeout(e.patient, e.opts.HandlerTimeout)
	defer cancel()
	began := time.Now()
	err := m.Unpack(e.cluster.MaxBodyBytes())
	if err == nil {
		err = e.deliver(ctx, m.Queue, h, []*rocketmq.Received{&m.Received})
	}
	result := protocol.DirectResult{AutoCommit: true, Orderly: e.opts.Orderly, Result: "CR_SUCCESS", Millis: time.Since(began).Milliseconds()}
	if err != nil {
		result.Result, result.Remark = "CR_LATER", fmt.Sprint(err)
		if errors.As(err, new(*safe.Panic)) {
			result.Result = "CR_THROW_EXCEPTION"
		}
	}
	return result
}
