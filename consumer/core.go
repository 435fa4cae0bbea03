package consumer

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer/internal/budget"
	"github.com/rocketmq/rocketmq/consumer/internal/dispatch"
	"github.com/rocketmq/rocketmq/consumer/internal/fetch"
	"github.com/rocketmq/rocketmq/consumer/internal/lock"
	"github.com/rocketmq/rocketmq/consumer/internal/membership"
	"github.com/rocketmq/rocketmq/consumer/internal/meter"
	"github.com/rocketmq/rocketmq/consumer/internal/offset"
	"github.com/rocketmq/rocketmq/consumer/internal/operator"
	"github.com/rocketmq/rocketmq/consumer/internal/part"
	"github.com/rocketmq/rocketmq/consumer/internal/pop"
	"github.com/rocketmq/rocketmq/consumer/internal/queue"
	"github.com/rocketmq/rocketmq/consumer/internal/retry"
	"github.com/rocketmq/rocketmq/consumer/internal/task"
	"github.com/rocketmq/rocketmq/internal/bodypool"
	"github.com/rocketmq/rocketmq/internal/cluster"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/internal/trace"
	"github.com/rocketmq/rocketmq/remoting"
)

// masterRefresh is how often a consumer asks whether a replicated broker has a new master.
const masterRefresh = 3 * time.Second

// A core is the parts that a Push, a Pull and a Pop share, wired together. docs/architecture.md describes them.
//
// Its fields do not change once it is built. The state is in the parts, and each part guards its own.
type core struct {
	opts   PushOptions // complete, with the defaults filled in
	env    *part.Env
	tracer *trace.Tracer
	meter  *meter.Meter
	budget *budget.Budget
	store  offset.Store
	loader *offset.Loader
	// recycler is nil without ReuseMessages.
	recycler *fetch.Recycler
	// orderlyLocks serves both of a Pull's modes. With one policy each, an unlock that one of them still repeats
	// could free a lock that the other has taken since.
	orderlyLocks lock.Policy

	// assemble sets these.
	dispatcher dispatch.Dispatcher
	queues     *queue.Set
	pops       *pop.Set // empty except in a Pop
	group      *membership.Group
	operator   *operator.Server
	modes      []*mode
	subs       *subscriptions

	launched sync.Once
	closer   closer
}

// newCore builds the parts that do not depend on the dispatcher. Call assemble next.
func newCore(cfg rocketmq.Config, opts PushOptions) (*core, error) {
	id, err := clientID(opts)
	if err != nil {
		return nil, err
	}
	c := &core{meter: new(meter.Meter), closer: closer{done: make(chan struct{})}}
	var bodies *bodypool.Pool
	if opts.ReuseMessages {
		bodies = new(bodypool.Pool)
		c.recycler = fetch.NewRecycler(bodies)
	}
	client, err := cluster.New(cfg, cluster.Options{
		ID:       id,
		Groups:   func() protocol.Heartbeat { return c.group.Heartbeat() },
		Serve:    c.serve,
		OnChange: c.clusterChanged,
		OnError:  opts.OnError,
		Bodies:   bodies,
	})
	if err != nil {
		return nil, err
	}
	c.opts, err = opts.complete(client.Namespace())
	if err != nil {
		return nil, err
	}
	c.tracer, err = trace.New(cfg, client)
	if err != nil {
		return nil, err
	}
	c.env = part.NewEnv(client, opts.Group)
	c.orderlyLocks = lock.Orderly(c.env, lock.DefaultTiming())
	c.budget = budget.New(c.opts.MaxBufferedBytes)
	c.store = offsetStore(c.env, c.opts)
	c.loader = offset.NewLoader(c.env, c.store)
	return c, nil
}

// A front is what a Push, a Pull or a Pop adds to its core.
type front struct {
	dispatcher  dispatch.Dispatcher
	consumeType string // for heartbeats and for RocketMQ's tools
	// callFor returns the call of a topic's handler, or nil if there is none.
	callFor func(topic string) operator.Call

	// Only a Pop sets these.
	demand        *pop.Demand
	invisibleTime time.Duration
}

// assemble builds the rest of the parts. Nothing runs yet.
func (c *core) assemble(f front) {
	c.dispatcher = f.dispatcher
	c.group = membership.NewGroup(c.env, membership.Options{
		Model:          messageModel(c.opts),
		ConsumeType:    f.consumeType,
		From:           consumeFrom(c.opts.Start),
		OwnsNoQueue:    func() bool { return c.queues.Empty() },
		MaxNoticeDelay: maxNoticeDelay(c.opts),
	})
	sending := retry.Options{MaxAttempts: c.opts.MaxAttempts, LocksQueues: c.opts.Orderly, OnDeadLetter: c.opts.OnDeadLetter}
	sender := retry.NewSender(c.env, c.meter, sending)
	c.queues = queue.NewSet(c.env, queue.Options{
		Dispatcher:    f.dispatcher,
		Sender:        sender,
		Budget:        c.budget,
		Meter:         c.meter,
		Loader:        c.loader,
		Committer:     offset.NewCommitter(c.env, c.store),
		PullBatchSize: c.opts.PullBatchSize,
		Recycler:      c.recycler,
		OnRebalance:   adaptOnRebalance(c.markingContext(c.opts.OnRebalance)),
		Rebalance:     c.group.Rebalance,
	})
	c.pops = pop.NewSet(c.env, pop.Options{
		Dispatcher:     f.dispatcher,
		Demand:         f.demand,
		Sender:         sender,
		Retry:          c.retryPolicy(retry.SendBack, retry.DeadLetter),
		InvisibleTime:  f.invisibleTime,
		HandlerTimeout: c.opts.HandlerTimeout,
		DrainTimeout:   c.opts.DrainTimeout,
		Grace:          cancelGrace,
	})
	c.operator = operator.NewServer(c.env, operator.Options{
		Queues:        c.queues,
		Subscriptions: c.group.Subscriptions,
		Meter:         c.meter,
		Health:        c.health,
		CallFor:       f.callFor,
		ConsumeType:   f.consumeType,
		Strategy:      c.opts.Strategy.Name,
		Orderly:       c.opts.Orderly,
		Concurrency:   c.opts.Concurrency,
	})
	c.subs = newSubscriptions(c.env, c.group, readers{c.queues, c.pops}, c.loader, c.launch)
}

// chain returns the way of a delivery through the trace and the interceptors.
func (c *core) chain() *dispatch.Chain {
	return &dispatch.Chain{
		Group: c.opts.Group, Interceptors: adaptInterceptors(c.opts.Interceptors), Tracer: c.tracer, Faults: c.env.Faults,
		FailureOf: failureOf,
	}
}

// launch opens the offset store, and starts the goroutines that run until Close. It may be repeated.
func (c *core) launch() error {
	if err := c.store.Open(); err != nil {
		return err
	}
	c.launched.Do(func() {
		life := c.env.Life
		c.operator.NoteStart()
		life.Go(c.group.Run)
		life.Go(func() { c.queues.CommitEvery(c.opts.CommitInterval) })
		life.Go(c.queues.KeepRepairing)
		life.Go(func() { task.Every(life.Alive, masterRefresh, func() { c.env.Cluster.RefreshMasters(life.Alive) }) })
		life.Go(func() { task.Every(life.Alive, meter.Period, c.meter.Rotate) })
	})
	return nil
}

// serve passes a broker's request to the part that it is for. It runs on the connection's reader.
func (c *core) serve(req *cluster.Request) bool {
	if req.Code == protocol.ReqMembersChanged {
		c.group.MembersChanged()
		c.queues.MembersChanged()
		c.pops.MembersChanged()
		req.Reply(&remoting.Command{})
		return true
	}
	return c.operator.Serve(req)
}

// clusterChanged hears of new routes and of new connections. A broker behind a new connection may have restarted,
// and so forgotten its members and its locks.
func (c *core) clusterChanged() {
	c.group.Rebalance()
	for _, m := range c.modes {
		m.queue.Locks.RenewSoon()
	}
}

// clientID names a broadcasting consumer after its host, so that its offset file survives a new IP address.
func clientID(opts PushOptions) (string, error) {
	if !opts.Broadcast {
		return cluster.ID(opts.Instance), nil
	}
	host, err := os.Hostname()
	if err != nil {
		return "", fmt.Errorf("rocketmq: a broadcasting consumer is named after its host: %w", err)
	}
	return host + "@" + cmp.Or(opts.Instance, "DEFAULT"), nil
}

func adaptOnRebalance(f func(context.Context, Change)) func(ctx context.Context, added, removed []rocketmq.Queue) {
	if f == nil {
		return nil
	}
	return func(ctx context.Context, added, removed []rocketmq.Queue) {
		f(ctx, Change{Added: added, Removed: removed})
	}
}
