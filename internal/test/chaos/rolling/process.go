package rolling

import (
	"context"
	"errors"
	"os"
	"sync"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer"
	"github.com/rocketmq/rocketmq/internal/test/chaos/child"
)

// A Program is a client written in Go, whose members are child processes of this program.
type Program struct {
	Name string
	// Consume starts a consumer whose handler is handle, and returns what closes it gracefully.
	Consume     func(spec Spec, handle func(body []byte)) (stop func() error, err error)
	OrdersByKey bool // see Client
	Pops        bool
}

// A bug is planted in this library's members, to show that a run notices.
type bug uint8

const (
	noBug        bug = iota
	ignoreKeys       // each message has a key of its own
	skipCatchUp      // a member that closes only waits for its running calls
	withholdAcks     // a POP member leaves the messages that it has handled hidden for a minute
)

// Library is this library, with its default options unless a Spec has Timeouts.
func Library() Program { return library("this library", noBug) }

func library(name string, planted bug) Program {
	return Program{Name: name, OrdersByKey: true, Pops: true, Consume: func(spec Spec, handle func([]byte)) (func() error, error) {
		ctx := context.Background()
		cfg := rocketmq.Config{NameServers: spec.NameServers, RequestTimeout: spec.Timeouts}
		handler := func(_ context.Context, msg *rocketmq.Received) error { handle(msg.Body); return nil }
		s := consumer.Subscription{Topic: spec.Topic, Handler: handler}
		if spec.Pop {
			return startPop(ctx, cfg, spec.Group, s, planted)
		}
		c, err := consumer.NewPush(cfg, consumer.PushOptions{Group: spec.Group, Orderly: spec.Orderly, Start: rocketmq.Earliest(), HandoverWait: spec.Timeouts})
		if err != nil {
			return nil, err
		}
		if spec.ByKey {
			s.OrderKey = consumer.ByShardingKey
		}
		if planted == ignoreKeys {
			s.OrderKey = func(msg *rocketmq.Received) string { return msg.ID }
		}
		if err := c.Subscribe(ctx, s); err != nil {
			return nil, err
		}
		stop := func() error {
			if planted == skipCatchUp {
				c.Pause() // a paused queue begins no call
			}
			return c.Close(ctx)
		}
		return stop, c.Start(ctx)
	}}
}

func startPop(ctx context.Context, cfg rocketmq.Config, group string, s consumer.Subscription, planted bug) (stop func() error, err error) {
	opts := consumer.PopOptions{Group: group, Start: rocketmq.Earliest()}
	if planted == withholdAcks {
		opts.Backoff = func(int) time.Duration { return time.Minute }
		opts.Interceptors = []consumer.Interceptor{func(ctx context.Context, _ *consumer.Delivery, next func(context.Context) error) error {
			return errors.Join(next(ctx), errors.New("a planted failure"))
		}}
	}
	c, err := consumer.NewPop(cfg, opts)
	if err != nil {
		return nil, err
	}
	if err := c.Subscribe(ctx, s); err != nil {
		return nil, err
	}
	return func() error { return c.Close(ctx) }, c.Start(ctx)
}

// role emits the zero Delivery once it has started.
func (p Program) role() child.Role[Spec, Delivery] {
	return child.Role[Spec, Delivery]{Name: "rolling " + p.Name, Main: func(ctx context.Context, spec Spec, emit func(Delivery)) error {
		stop, err := p.Consume(spec, func(body []byte) {
			d := Delivery{Body: string(body), Start: time.Now(), Stopping: ctx.Err() != nil}
			time.Sleep(HandlerTime)
			if spec.ByKey && isSlow(d.number()) {
				time.Sleep(slowTime)
			}
			d.End = time.Now()
			emit(d)
		})
		if err != nil {
			return err
		}
		emit(Delivery{})
		<-ctx.Done()
		return stop()
	}}
}

// Serve runs a member and exits, if this process was started as one. Call it first in main or TestMain.
func (p Program) Serve() { p.role().Serve() }

// Client starts members that play the program.
func (p Program) Client() Client { return Client{p.Name, p.start, p.OrdersByKey, p.Pops} }

type process struct {
	*child.Process
	home string

	mu         sync.Mutex
	deliveries []Delivery
}

func (p Program) start(ctx context.Context, spec Spec) (Member, error) {
	home, err := os.MkdirTemp("", "rolling-")
	if err != nil {
		return nil, err
	}
	m, started := &process{home: home}, make(chan struct{})
	m.Process, err = p.role().Start(home, spec, func(d Delivery) {
		if d.End.IsZero() {
			close(started)
			return
		}
		m.mu.Lock()
		defer m.mu.Unlock()
		m.deliveries = append(m.deliveries, d)
	})
	if err == nil {
		select {
		case <-started:
			return m, nil
		case <-m.Exited():
		case <-ctx.Done():
		}
		err = errors.Join(errors.New("a member did not start"), ctx.Err(), m.Kill())
	}
	return nil, errors.Join(err, os.RemoveAll(home))
}

func (m *process) Deliveries() []Delivery {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.deliveries
}

func (m *process) Stop() error { return errors.Join(m.Process.Stop(), os.RemoveAll(m.home)) }
