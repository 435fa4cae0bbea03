package cluster

import (
	"context"
	"sync"
)

// A goroutineGroup counts the goroutines that Close waits for. It accepts no new one after stop.
type goroutineGroup struct {
	ctx    context.Context // ends at stop
	cancel context.CancelFunc

	mu      sync.Mutex // guards additions to running, so that none comes after cancel
	running sync.WaitGroup
}

func newGoroutineGroup() *goroutineGroup {
	ctx, cancel := context.WithCancel(context.Background())
	return &goroutineGroup{ctx: ctx, cancel: cancel}
}

// start runs f on a new goroutine. After stop, it returns false and does not run f.
func (g *goroutineGroup) start(f func()) bool {
	joined := g.join()
	if joined {
		go func() {
			defer g.leave()
			f()
		}()
	}
	return joined
}

// join counts one more goroutine, which must call leave later. After stop, it returns false and counts nothing.
func (g *goroutineGroup) join() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.ctx.Err() != nil {
		return false
	}
	g.running.Add(1)
	return true
}

func (g *goroutineGroup) leave() { g.running.Done() }

// stop ends the group's context, which tells the goroutines to return.
func (g *goroutineGroup) stop() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.cancel()
}

// wait returns when all goroutines have ended, or when ctx ends. The user's OnError can delay a goroutine for any time.
func (g *goroutineGroup) wait(ctx context.Context) error {
	ended := make(chan struct{})
	go func() {
		g.running.Wait()
		close(ended)
	}()
	select {
	case <-ended:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// signal puts a token in a channel that has room for one. It does nothing if a token is there already.
func signal(ch chan<- struct{}) {
	select {
	case ch <- struct{}{}:
	default:
	}
}
