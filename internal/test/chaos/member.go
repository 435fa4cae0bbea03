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
	"github.com/rocketmq/rocketmq/offsetstore"
)

const closePatience = 3 * time.Second

var errPlanned = errors.New("a planned failure")

type memberSpec struct {
	NameServers []string
	Brokers     []string
	Groups      []group
	Timeout     time.Duration
	Bug         bug
}

// A delivery is one message in one handler call.
type delivery struct {
	Group      group
	Member     uint8
	Queue      int8 // -1 for a retry queue
	Serial     serial
	Start, End int64 // Unix nanoseconds
	Handled    bool
}

func memberRole() child.Role[memberSpec, delivery] {
	return child.Role[memberSpec, delivery]{Name: "chaos member", Main: runMember}
}

// ServeMember runs a consumer process and exits, if this process was started as one.
func ServeMember() { memberRole().Serve() }

// A reader is one group's consumer in a member process.
type reader struct {
	memberSpec
	group group
	cfg   rocketmq.Config
	emit  func(delivery)
}

func runMember(ctx context.Context, spec memberSpec, emit func(delivery)) error {
	logger := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelDebug})).With("pid", os.Getpid())
	var readers sync.WaitGroup
	for _, g := range spec.Groups {
		r := reader{spec, g, clientConfig(spec.NameServers, spec.Timeout, logger.With("group", g)), emit}
		consume := r.push
		if g == pullAuto || g == pullManual {
			consume = r.pull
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

func (r reader) handle(ctx context.Context, msg *rocketmq.Received) error {
	d := delivery{Group: r.group, Queue: -1, Serial: serialOf(msg.Body), Start: time.Now().UnixNano()}
	if msg.Queue.Topic == r.group.topic() {
		d.Queue = int8(slices.Index(r.Brokers, msg.Queue.Broker)*queuesPerBroker + msg.Queue.ID)
	}
	var err error
	if work := d.Serial.work(); work > 0 {
		err = backoff.Sleep(ctx, work)
	}
	if d.Serial.fails(r.group, msg.Attempt) {
		err = errPlanned
	}
	d.End, d.Handled = time.Now().UnixNano(), err == nil
	r.emit(d)
	return err
}

func (r reader) handleBatch(ctx context.Context, msgs []*rocketmq.Received) error {
	for i, msg := range msgs {
		if err := r.handle(ctx, msg); err != nil {
			return &consumer.Failure{Err: err, From: i}
		}
	}
	return nil
}

func (r reader) push(ctx context.Context) (err error) {
	var c *consumer.Push
	opts := consumer.PushOptions{
		Group: r.group.String(), Broadcast: r.group.broadcasts(), Orderly: r.group.ordered(), Start: rocketmq.Earliest(),
		MaxAttempts: maxAttempts, RetryPause: 20 * time.Millisecond, DrainTimeout: closePatience,
	}
	switch r.Bug {
	case commitEarly:
		remote, err := offsetstore.NewRemoteBroker(r.cfg, opts.Group)
		if err != nil {
			return err
		}
		opts.Offsets = hastyStore{remote} // closed with the process
	case orderlyAsConcurrent:
		opts.Orderly = false
	case stayPaused:
		opts.OnError = func(error) { c.Pause() }
	}
	if c, err = consumer.NewPush(r.cfg, opts); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, closeSoon(c.Close)) }()
	s := consumer.Subscription{Topic: r.group.topic(), Handler: r.handle}
	if r.group == batched {
		s.Handler, s.BatchHandler = nil, r.handleBatch
	}
	if err := c.Subscribe(ctx, s); err != nil {
		return err
	}
	return c.Run(ctx)
}

func (r reader) pull(ctx context.Context) (err error) {
	c, err := consumer.NewPull(r.cfg, consumer.PullOptions{
		Group: r.group.String(), Start: rocketmq.Earliest(), MaxAttempts: maxAttempts, ManualCommit: r.group == pullManual,
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, closeSoon(c.Close)) }()
	if err := errors.Join(c.Subscribe(ctx, r.group.topic(), rocketmq.Filter{}), c.Start(ctx)); err != nil {
		return err
	}
	for {
		msgs, err := c.Poll(ctx, 256)
		if err != nil {
			return err
		}
		var handled []*rocketmq.Received
		for _, msg := range msgs {
			if failure := r.handle(ctx, msg); failure == nil {
				handled = append(handled, msg)
			} else if err := c.SendBack(ctx, msg, failure); err != nil {
				r.cfg.Logger.Info("SendBack failed, so the message comes again", "error", err)
			}
		}
		if r.group == pullManual {
			if err := c.Commit(ctx, handled...); err != nil {
				r.cfg.Logger.Info("Commit failed", "error", err)
			}
		}
	}
}

func closeSoon(closeClient func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(context.Background(), closePatience)
	defer cancel()
	return closeClient(ctx)
}

// hastyStore is the bug commitEarly.
type hastyStore struct{ offsetstore.Store }

func (s hastyStore) Save(ctx context.Context, offsets map[rocketmq.Queue]int64) error {
	ahead := map[rocketmq.Queue]int64{}
	for q, offset := range offsets {
		ahead[q] = offset + 1000
	}
	return s.Store.Save(ctx, ahead)
}
