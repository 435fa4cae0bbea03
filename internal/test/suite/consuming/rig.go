// Package consuming holds the consumer's test bodies, which run on the mock and on real RocketMQ alike.
package consuming

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer"
	"github.com/rocketmq/rocketmq/internal/cluster"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/internal/test/testenv"
	"github.com/rocketmq/rocketmq/producer"
	"github.com/rocketmq/rocketmq/remoting"
)

// ErrRefused is what the tests' handlers fail with.
var ErrRefused = errors.New("the handler refuses")

// A Handler is a Subscription's. Nil accepts everything.
type Handler = func(context.Context, *rocketmq.Received) error

// A Rig is one test's topic and group, with the means to feed and watch them.
type Rig struct {
	testenv.Env
	T            testing.TB
	Ctx          context.Context
	Config       rocketmq.Config // for the consumers made from now on
	Topic, Group string
	Queues       []rocketmq.Queue
	Start        rocketmq.Position // Earliest at first
	Producer     *producer.Producer
	Cluster      *cluster.Client
	// Calls are those of every Push, in the order in which they began.
	Calls Log[Call]

	faults     Log[error]
	allowedOps Log[string]
	anyFault   atomic.Bool
	sent       atomic.Int64
	members    Log[*consumer.Push]
}

// NewRig creates a topic. A background fault fails the test, unless the test allows it.
func NewRig(t testing.TB, env testenv.Env, queuesPerBroker int) *Rig {
	return NewRigIn(t, env, queuesPerBroker, rocketmq.Config{})
}

// NewRigIn is NewRig with a namespace or other settings.
func NewRigIn(t testing.TB, env testenv.Env, queuesPerBroker int, cfg rocketmq.Config) *Rig {
	t.Helper()
	cfg.NameServers, cfg.RequestTimeout = env.NameServers, env.Config().RequestTimeout
	r := &Rig{Env: env, T: t, Ctx: testenv.Context(t), Config: cfg, Group: testenv.Name("group"), Start: rocketmq.Earliest()}
	var err error
	r.Cluster, err = cluster.New(cfg, cluster.Options{OnError: func(error) {}})
	require.NoError(t, err)
	r.Producer, err = producer.New(cfg, producer.Options{OnError: func(error) {}})
	require.NoError(t, err)
	t.Cleanup(func() {
		assert.NoError(t, errors.Join(r.Producer.Close(r.Ctx), r.Cluster.Close(r.Ctx)))
		assert.Empty(t, r.unexpectedFaults(), "background faults")
	})
	r.Topic, r.Queues = r.NewTopic(queuesPerBroker)
	return r
}

// NewTopic creates another topic in the rig's namespace.
func (r *Rig) NewTopic(queuesPerBroker int) (string, []rocketmq.Queue) {
	topic := testenv.Name("topic")
	return topic, r.Resize(topic, queuesPerBroker)
}

// Resize creates or resizes a topic, and returns its queues.
func (r *Rig) Resize(topic string, queuesPerBroker int) []rocketmq.Queue {
	require.NoError(r.T, r.CreateTopic(r.Cluster.Namespace().Wrap(topic), queuesPerBroker))
	route, err := r.Cluster.Refresh(r.Ctx, topic)
	require.NoError(r.T, err)
	return route.Read
}

// A Log is a list that is safe for concurrent use.
type Log[T any] struct {
	mu    sync.Mutex
	items []T
}

// Add appends an item.
func (l *Log[T]) Add(item T) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.items = append(l.items, item)
}

// All returns the items so far, which must not be changed.
func (l *Log[T]) All() []T {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clip(l.items)
}

// A Call is a message as it was given to a handler.
type Call struct {
	*rocketmq.Received
	Member int // counts the rig's consumers from 0
}

// AllowFaults lets the consumers report faults of these kinds of work. Any other fault still fails the test.
func (r *Rig) AllowFaults(ops ...string) {
	for _, op := range ops {
		r.allowedOps.Add(op)
	}
}

// AllowAnyFault is for a test that breaks a whole broker or connection, so that any work in progress may fail.
func (r *Rig) AllowAnyFault() { r.anyFault.Store(true) }

func (r *Rig) unexpectedFaults() []error {
	if r.anyFault.Load() {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(r.Faults()), func(err error) bool {
		var fault *rocketmq.OpError
		return errors.As(err, &fault) && slices.Contains(r.allowedOps.All(), fault.Op)
	})
}

// Faults returns what the consumers have reported.
func (r *Rig) Faults() []error { return r.faults.All() }

// FaultsOf returns the faults of one kind of work.
func (r *Rig) FaultsOf(op string) (faults []*rocketmq.OpError) {
	for _, err := range r.Faults() {
		var fault *rocketmq.OpError
		if require.ErrorAs(r.T, err, &fault); fault.Op == op {
			faults = append(faults, fault)
		}
	}
	return faults
}

// AwaitFault returns the first fault of one kind of work.
func (r *Rig) AwaitFault(op string) *rocketmq.OpError {
	r.T.Helper()
	testenv.Await(r.T, "a report about "+op, func() bool { return len(r.FaultsOf(op)) > 0 })
	return r.FaultsOf(op)[0]
}

// Send stores n messages, over the queues in turn or else over all the topic's, and returns their bodies.
// These count up through the test from "0". It returns once they are visible.
func (r *Rig) Send(n int, queues ...rocketmq.Queue) []string {
	r.T.Helper()
	if len(queues) == 0 {
		queues = r.Queues
	}
	bodies, msgs := make([]string, n), make([]*rocketmq.Message, n)
	for i := range msgs {
		seq := int(r.sent.Add(1) - 1)
		bodies[i] = strconv.Itoa(seq)
		q := queues[seq%len(queues)]
		msgs[i] = &rocketmq.Message{Topic: q.Topic, Target: q, Body: []byte(bodies[i])}
	}
	r.Store(msgs...)
	return bodies
}

// Store sends messages, to the rig's topic unless they name another, and returns once they are visible.
func (r *Rig) Store(msgs ...*rocketmq.Message) []producer.Result {
	r.T.Helper()
	results, errs := make([]producer.Result, len(msgs)), make([]error, len(msgs))
	var sends sync.WaitGroup
	for i, m := range msgs {
		m.Topic = cmp.Or(m.Topic, r.Topic)
		sends.Add(1)
		require.NoError(r.T, r.Producer.SendAsync(r.Ctx, m, func(res producer.Result, err error) {
			results[i], errs[i] = res, err
			sends.Done()
		}))
	}
	sends.Wait()
	require.NoError(r.T, errors.Join(errs...))
	ends := map[rocketmq.Queue]int64{}
	for _, res := range results {
		ends[res.Queue] = max(ends[res.Queue], res.Offset+1)
	}
	for q, end := range ends {
		testenv.Await(r.T, "the messages to be visible", func() bool { return r.End(q) >= end })
	}
	return results
}

// StoreRaw sends a body as it is, under a system flag.
func (r *Rig) StoreRaw(q rocketmq.Queue, sysFlag int32, body []byte) {
	h := protocol.SendRequest{
		Group: "raw", Topic: r.Cluster.Namespace().Wrap(q.Topic), TemplateTopic: protocol.TemplateTopic, TemplateQueues: 1,
		QueueID: int32(q.ID), SysFlag: sysFlag, BornTime: time.Now().UnixMilli(), Broker: q.Broker,
		Properties: string(protocol.AppendProperty(nil, protocol.PropID, testenv.Name("raw"))),
	}
	r.Ask(q, protocol.NewCommand(protocol.ReqSend, &h, body))
}

// Ask makes a request of q's master, which must succeed.
func (r *Rig) Ask(q rocketmq.Queue, req *remoting.Command) *remoting.Command {
	r.T.Helper()
	resp, err := r.Cluster.CallMaster(r.Ctx, q, req)
	require.NoError(r.T, err)
	return resp
}

// End returns the offset of q's next message.
func (r *Rig) End(q rocketmq.Queue) int64 {
	end, err := r.Cluster.MaxOffset(r.Ctx, q)
	require.NoError(r.T, err)
	return end
}

// Committed returns the group's offset on the broker, or -1.
func (r *Rig) Committed(q rocketmq.Queue) int64 {
	addr, err := r.Cluster.Master(r.Ctx, q)
	require.NoError(r.T, err)
	offset, found, err := r.Cluster.CommittedAt(r.Ctx, addr, r.Group, q)
	if require.NoError(r.T, err); !found {
		return -1
	}
	return offset
}

// SetCommitted stores the group's offset on the broker, which must know the group.
func (r *Rig) SetCommitted(q rocketmq.Queue, offset int64) {
	addr, err := r.Cluster.Master(r.Ctx, q)
	require.NoError(r.T, err)
	require.NoError(r.T, r.Cluster.CommitAt(r.Ctx, addr, r.Group, q, offset))
}

// AwaitCommitted waits for the group's offset on q to be exactly that.
func (r *Rig) AwaitCommitted(q rocketmq.Queue, offset int64) {
	r.T.Helper()
	testenv.Await(r.T, "offset "+strconv.FormatInt(offset, 10)+" on "+q.String(), func() bool { return r.Committed(q) == offset })
}

// AwaitCaughtUp waits for the group to commit the end of each of the topic's queues.
func (r *Rig) AwaitCaughtUp() {
	r.T.Helper()
	for _, q := range r.Queues {
		r.AwaitCommitted(q, r.End(q))
	}
}

// AwaitCalls returns the calls once there are at least n. On the mock, retries fall due meanwhile.
func (r *Rig) AwaitCalls(n int) []Call {
	r.T.Helper()
	r.AwaitDue(r.T, 10*time.Minute, strconv.Itoa(n)+" deliveries", func() bool { return len(r.Calls.All()) >= n })
	return r.Calls.All()
}

// AwaitBodies waits until each of these has been delivered.
func (r *Rig) AwaitBodies(bodies []string) {
	r.T.Helper()
	missing, read := map[string]bool{}, 0
	for _, body := range bodies {
		missing[body] = true
	}
	testenv.Await(r.T, "every message", func() bool {
		for _, c := range r.Calls.All()[read:] {
			delete(missing, string(c.Body))
			read++
		}
		return len(missing) == 0
	})
}

// Bodies lists the bodies of calls.
func Bodies(calls []Call) []string {
	bodies := make([]string, len(calls))
	for i, c := range calls {
		bodies[i] = string(c.Body)
	}
	return bodies
}

// AwaitDeadLetters returns the group's dead letters once there are at least n, packed as they were stored.
func (r *Rig) AwaitDeadLetters(n int) (letters []protocol.Pulled) {
	r.T.Helper()
	r.AwaitDue(r.T, 10*time.Minute, "dead letters", func() bool {
		route, err := r.Cluster.Refresh(r.Ctx, protocol.DeadLetterTopic(r.Group))
		if letters = nil; err != nil {
			return false
		}
		for _, q := range route.Read {
			msgs, _, err := r.Cluster.Read(r.Ctx, "reader", q, 0, 32)
			require.NoError(r.T, err)
			letters = append(letters, msgs...)
		}
		return len(letters) >= n
	})
	return letters
}
