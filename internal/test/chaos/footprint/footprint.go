// Package footprint measures a producer and a consumer that have nothing to do, in a process of their own.
package footprint

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"runtime"
	"strings"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer"
	"github.com/rocketmq/rocketmq/internal/backoff"
	"github.com/rocketmq/rocketmq/internal/test/chaos/child"
	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/internal/test/testenv"
	"github.com/rocketmq/rocketmq/producer"
)

// QueuesPerTopic counts those of all brokers.
const QueuesPerTopic = 10

// Usage is what the two clients take while idle, after a message has passed through each queue.
type Usage struct {
	Bytes      int // of heap and stacks
	Goroutines int
	Log        string        // what the clients logged while they were idle, at every level
	CPU        time.Duration // of the process's whole life, so with its start and end
	Idle       time.Duration
}

type spec struct {
	NameServers, Topics []string
	Idle                time.Duration
}

// role emits the zero Usage when the idle time begins, and the real one when it ends.
func role() child.Role[spec, Usage] { return child.Role[spec, Usage]{Name: "idle client", Main: idle} }

// Serve runs the clients and exits, if this process was started for that. Call it first in main or TestMain.
func Serve() { role().Serve() }

// Measure leaves clients of new topics idle for a while.
func Measure(ctx context.Context, env testenv.Env, topics int, idle time.Duration) (u Usage, err error) {
	s := spec{NameServers: env.NameServers, Idle: idle}
	for range topics {
		topic := testenv.Name("idle")
		if err := env.CreateTopic(topic, QueuesPerTopic/len(env.Brokers)); err != nil {
			return u, err
		}
		s.Topics = append(s.Topics, topic)
	}
	home, err := os.MkdirTemp("", "idle-")
	if err != nil {
		return u, err
	}
	defer os.RemoveAll(home)
	var began time.Time
	p, err := role().Start(home, s, func(e Usage) {
		if began.IsZero() {
			began = time.Now()
		}
		u, u.Idle = e, time.Since(began)
	})
	if err != nil {
		return u, err
	}
	select {
	case <-p.Exited():
	case <-ctx.Done():
	}
	if err := p.Stop(); err != nil {
		return Usage{}, err
	}
	u.CPU = p.CPUTime()
	return u, nil
}

func idle(ctx context.Context, s spec, emit func(Usage)) (err error) {
	before := inUse()
	var log harness.Lines
	handler := slog.NewTextHandler(io.MultiWriter(os.Stderr, &log), &slog.HandlerOptions{Level: slog.LevelDebug})
	cfg := rocketmq.Config{NameServers: s.NameServers, Logger: slog.New(handler)}
	p, err := producer.New(cfg, producer.Options{Topics: s.Topics})
	if err != nil {
		return err
	}
	c, err := consumer.NewPush(cfg, consumer.PushOptions{Group: testenv.Name("idle"), Start: rocketmq.Earliest()})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, p.Close(ctx), c.Close(ctx)) }()
	if err := touchEveryQueue(ctx, p, c, s.Topics); err != nil {
		return err
	}

	linesBefore := len(log.All())
	emit(Usage{})
	if err := backoff.Sleep(ctx, s.Idle); err != nil {
		return err
	}
	after := inUse()
	emit(Usage{
		Bytes:      after.Bytes - before.Bytes,
		Goroutines: after.Goroutines - before.Goroutines,
		Log:        strings.Join(log.All()[linesBefore:], ""),
	})
	return nil
}

// touchEveryQueue returns once a message on each queue is handled and committed.
func touchEveryQueue(ctx context.Context, p *producer.Producer, c *consumer.Push, topics []string) error {
	var msgs []*rocketmq.Message
	for _, topic := range topics {
		queues, err := p.Queues(ctx, topic)
		handle := func(context.Context, *rocketmq.Received) error { return nil }
		if err := errors.Join(err, c.Subscribe(ctx, consumer.Subscription{Topic: topic, Handler: handle})); err != nil {
			return err
		}
		for _, q := range queues {
			msgs = append(msgs, &rocketmq.Message{Topic: topic, Target: q, Body: []byte("hello")})
		}
	}
	if _, err := p.SendBatch(ctx, msgs); err != nil {
		return err
	}
	if err := c.Start(ctx); err != nil {
		return err
	}
	for {
		done := 0
		for _, q := range c.Stats().Queues {
			if q.Committed > 0 {
				done++
			}
		}
		if done == len(msgs) {
			return nil
		}
		if err := backoff.Sleep(ctx, 200*time.Millisecond); err != nil {
			return fmt.Errorf("%d of %d queues are committed: %w", done, len(msgs), err)
		}
	}
}

func inUse() Usage {
	runtime.GC()
	runtime.GC() // empties the pools
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return Usage{Bytes: int(m.HeapAlloc + m.StackInuse), Goroutines: runtime.NumGoroutine()}
}
