package chaos

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/backoff"
	"github.com/rocketmq/rocketmq/producer"
)

const (
	// sideTopic is a second topic of the push consumers that share their queues. It has messages only while its
	// handlers are slow, and the history does not record them.
	sideTopic = "chaos-side"
	// slowCall is how long a slow handler takes.
	slowCall = time.Second
	// sidePerSlowCall is how many messages go to sideTopic in that time. It is more than a group has workers.
	sidePerSlowCall = 200
)

// slowDir has a file for each target whose handlers are slow now. That is how the member processes learn of it.
func (r *run) slowDir() string { return filepath.Join(r.dir, "slow") }

// slowFilePrefix begins the name of each such file. Faults may overlap, so the rest is random.
func slowFilePrefix(t target) string { return t.String() + " " }

// slowDownHandlers begins the fault slowHandlers.
func (r *run) slowDownHandlers(ctx context.Context, t target) (heal func() error, err error) {
	if err := os.MkdirAll(r.slowDir(), 0o755); err != nil {
		return nil, err
	}
	file, err := os.CreateTemp(r.slowDir(), slowFilePrefix(t))
	if err != nil {
		return nil, err
	}
	if err := file.Close(); err != nil {
		return nil, err
	}
	var (
		flood    sync.WaitGroup
		floodErr error
	)
	ctx, stop := context.WithCancel(ctx)
	if t.role == topic {
		flood.Go(func() { floodErr = r.floodSideTopic(ctx) })
	}
	return func() error {
		stop()
		flood.Wait()
		return errors.Join(floodErr, os.Remove(file.Name()))
	}, nil
}

// awaitSlowCall fails unless a slow call begins, beyond the given number. A fault that no handler meets tests nothing.
func (r *run) awaitSlowCall(ctx context.Context, before int64) error {
	ctx, cancel := context.WithTimeout(ctx, startPatience)
	defer cancel()
	return r.await(ctx, "waiting for a slow call", func() bool { return r.slowCalls.Load() > before })
}

// floodSideTopic sends until ctx ends. A send may fail, because other faults go on.
func (r *run) floodSideTopic(ctx context.Context) error {
	p, err := producer.New(r.cfg, producer.Options{})
	if err != nil {
		return err
	}
	for sent := 0; ctx.Err() == nil; _ = backoff.Sleep(ctx, slowCall) {
		for range sidePerSlowCall {
			// With a key for each message, all queues get some, and a silent broker holds up only its own.
			sent++
			msg := &rocketmq.Message{Topic: sideTopic, ShardingKey: strconv.Itoa(sent), Body: []byte("side")}
			_ = p.SendAsync(ctx, msg, func(producer.Result, error) {})
		}
	}
	_ = p.Close(ctx) // which gives up what has not been sent
	return nil
}

// slowness tells a member process whose handlers are to be slow. It is safe for concurrent use.
type slowness struct {
	emit  func(event)
	files atomic.Pointer[[]os.DirEntry]
}

// follow looks at the run's folder until ctx ends.
func (s *slowness) follow(ctx context.Context, dir string) {
	for ; ctx.Err() == nil; _ = backoff.Sleep(ctx, lookGap) {
		files, _ := os.ReadDir(dir) // there is no folder before the first fault
		s.files.Store(&files)
	}
}

// hold is the first step of a handler call.
func (s *slowness) hold(ctx context.Context, t target) error {
	files := s.files.Load()
	isFor := func(file os.DirEntry) bool { return strings.HasPrefix(file.Name(), slowFilePrefix(t)) }
	if files == nil || !slices.ContainsFunc(*files, isFor) {
		return nil
	}
	s.emit(event{SlowCallBegan: true})
	return backoff.Sleep(ctx, slowCall)
}
