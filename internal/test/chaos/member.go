package chaos

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer"
	"github.com/rocketmq/rocketmq/internal/backoff"
	"github.com/rocketmq/rocketmq/internal/test/chaos/child"
)

const closePatience = 3 * time.Second

var errPlanned = errors.New("a planned failure")

type memberSpec struct {
	NameServers []string
	Brokers     []string
	Groups      []group
	Timeout     time.Duration
	Bug         bug
	SlowDir     string
}

// A delivery is one message in one handler call.
type delivery struct {
	Group      group
	Member     uint8
	Queue      int8 // -1 for a retry queue
	Serial     serial
	Start, End int64 // Unix nanoseconds
	Handled    bool

	// Only the groups with an OrderKey record these.
	Offset  int64
	Attempt int
	Tenure  int64 // when the consumer got the queue, in Unix nanoseconds
	Closing bool  // the call began after the process was asked to stop
}

// An event is what a member process tells the run: that a slow call has begun, that a consumer with an OrderKey has
// run out of time to catch up and close, or else a delivery.
type event struct {
	SlowCallBegan bool
	CloseRanOut   bool
	Delivery      delivery
}

func memberRole() child.Role[memberSpec, event] {
	return child.Role[memberSpec, event]{Name: "chaos member", Main: runMember}
}

// ServeMember runs a consumer process and exits, if this process was started as one.
func ServeMember() { memberRole().Serve() }

// A reader is one group's consumer in a member process.
type reader struct {
	memberSpec
	group    group
	cfg      rocketmq.Config
	emit     func(event)
	slowness *slowness
}

func runMember(ctx context.Context, spec memberSpec, emit func(event)) error {
	logger := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelDebug})).With("pid", os.Getpid())
	var readers sync.WaitGroup
	slow := &slowness{emit: emit}
	readers.Go(func() { slow.follow(ctx, spec.SlowDir) })
	for _, g := range spec.Groups {
		r := reader{spec, g, clientConfig(spec.NameServers, spec.Timeout, logger.With("group", g)), emit, slow}
		consume := r.push
		if g.polls() {
			consume = r.pull
		}
		if g.pops() {
			consume = r.pop
		}
		readers.Go(func() {
			// A start may fail while servers are down. A supervisor would try again.
			for ctx.Err() == nil {
				r.cfg.Logger.Info("the consumer ended", "error", consume(ctx))
				_ = backoff.Sleep(ctx, 200*time.Millisecond)
			}
		})
	}
	readers.Wait()
	return nil
}

// numberOf numbers the queues of the group's topic. It returns -1 for a retry queue.
func (r reader) numberOf(q rocketmq.Queue) int8 {
	if q.Topic != r.group.topic() {
		return -1
	}
	return int8(slices.Index(r.Brokers, q.Broker)*queuesPerBroker + q.ID)
}

// handleOne is a push consumer's Handler.
func (r reader) handleOne(ctx context.Context, msg *rocketmq.Received) error {
	start := time.Now()
	if err := r.slowness.hold(ctx, target{queue, int(r.numberOf(msg.Queue))}); err != nil {
		return err
	}
	return r.handle(ctx, msg, start)
}

func (r reader) handleSide(ctx context.Context, _ *rocketmq.Received) error {
	return r.slowness.hold(ctx, target{role: topic})
}

// handle records one delivery, whose call began at start.
func (r reader) handle(ctx context.Context, msg *rocketmq.Received, start time.Time) error {
	d := delivery{Group: r.group, Queue: r.numberOf(msg.Queue), Serial: serialOf(msg.Body), Start: start.UnixNano()}
	err := d.Serial.process(ctx, r.group, msg.Attempt)
	d.End, d.Handled = time.Now().UnixNano(), err == nil
	r.emit(event{Delivery: d})
	return err
}

func (r reader) handleBatch(ctx context.Context, msgs []*rocketmq.Received) error {
	start := time.Now()
	if err := r.slowness.hold(ctx, target{queue, int(r.numberOf(msgs[0].Queue))}); err != nil {
		return err
	}
	for i, msg := range msgs {
		if err := r.handle(ctx, msg, start); err != nil {
			return &consumer.Failure{Err: err, From: i}
		}
		start = time.Now()
	}
	return nil
}

// subscription returns that of the group's own topic, and adds to opts what it needs. The consumer closes when ctx ends.
func (r reader) subscription(ctx context.Context, opts *consumer.PushOptions) consumer.Subscription {
	if !r.group.hasOrderKey() {
		return r.plainSubscription()
	}
	k := &keyReader{reader: r, closing: ctx.Done()}
	opts.OnRebalance = k.beginTenures
	return k.subscription()
}

// plainSubscription is subscription for a group that has no OrderKey.
func (r reader) plainSubscription() consumer.Subscription {
	if r.group == batched || r.group == popBatched {
		return consumer.Subscription{Topic: r.group.topic(), BatchHandler: r.handleBatch}
	}
	return consumer.Subscription{Topic: r.group.topic(), Handler: r.handleOne}
}

// otherSubscriptions returns those of the topics whose messages the history does not record.
func (r reader) otherSubscriptions() []consumer.Subscription {
	if r.group.broadcasts() {
		return nil
	}
	ignore := func(context.Context, *rocketmq.Received) error { return nil }
	return []consumer.Subscription{{Topic: sideTopic, Handler: r.handleSide}, {Topic: quietTopic, Handler: ignore}}
}

func (r reader) push(ctx context.Context) (err error) {
	var c *consumer.Push
	opts := consumer.PushOptions{
		Group: r.group.String(), Broadcast: r.group.broadcasts(), Orderly: r.group.ordered(), Start: rocketmq.Earliest(),
		MaxAttempts: maxAttempts, RetryPause: 20 * time.Millisecond, DrainTimeout: closePatience,
		ReuseMessages: r.group == batched || r.group.hasOrderKey(),
	}
	s := r.subscription(ctx, &opts)
	if err := r.plantBug(&opts, &s, func() { c.Pause() }); err != nil {
		return err
	}
	if c, err = consumer.NewPush(r.cfg, opts); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, closeSoon(c.Close)) }()
	for _, s := range append([]consumer.Subscription{s}, r.otherSubscriptions()...) {
		if err := c.Subscribe(ctx, s); err != nil {
			return err
		}
	}
	err = c.Run(ctx)
	if r.group.hasOrderKey() && errors.Is(err, context.DeadlineExceeded) && ctx.Err() != nil {
		r.emit(event{CloseRanOut: true})
	}
	return err
}

func (r reader) pull(ctx context.Context) (err error) {
	c, err := consumer.NewPull(r.cfg, consumer.PullOptions{
		Group: r.group.String(), Start: rocketmq.Earliest(), MaxAttempts: maxAttempts, ManualCommit: r.group == pullManual,
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, closeSoon(c.Close)) }()
	var all rocketmq.Filter
	if err := errors.Join(c.Subscribe(ctx, r.group.topic(), all), c.Subscribe(ctx, quietTopic, all), c.Start(ctx)); err != nil {
		return err
	}
	var settling sync.WaitGroup
	defer settling.Wait()
	for {
		msgs, err := c.Poll(ctx, 256)
		if err != nil {
			return err
		}
		byBroker := map[string][]result{}
		for _, msg := range msgs {
			res := result{msg: msg}
			if msg.Queue.Topic != quietTopic {
				res.failure = r.handle(ctx, msg, time.Now())
			}
			byBroker[msg.Queue.Broker] = append(byBroker[msg.Queue.Broker], res)
		}
		for _, results := range byBroker {
			if r.group == pullManual {
				settling.Go(func() { r.settle(ctx, c, results) }) // so that the loop waits for no broker
			} else {
				r.settle(ctx, c, results) // before the next Poll marks the messages as done
			}
		}
	}
}

// A result is how the handling of a polled message ended.
type result struct {
	msg     *rocketmq.Received
	failure error
}

// settle sends back the messages that failed. With ManualCommit, it also commits the others.
func (r reader) settle(ctx context.Context, c *consumer.Pull, results []result) {
	var handled []*rocketmq.Received
	for _, res := range results {
		if res.failure == nil {
			handled = append(handled, res.msg)
		} else if err := c.SendBack(ctx, res.msg, res.failure); err != nil {
			r.cfg.Logger.Info("SendBack failed, so the message comes again", "error", err)
		}
	}
	if r.group == pullManual && len(handled) > 0 {
		if err := c.Commit(ctx, handled...); err != nil {
			r.cfg.Logger.Info("Commit failed", "error", err)
		}
	}
}

func closeSoon(closeClient func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(context.Background(), closePatience)
	defer cancel()
	return closeClient(ctx)
}
