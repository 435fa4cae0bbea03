package task

import "sync"

// A Coalescer runs one job at a time. Each run gets all the items that were added while the run before it was busy.
// It has a goroutine only while it has items.
type Coalescer[T any] struct {
	// Linger, if not nil, is called before each run. It may wait, so that more items join that run.
	// Set it before the first Add.
	Linger func()

	life *Lifetime
	job  func(items []T)

	mu      sync.Mutex // guards the fields below
	next    *run[T]    // nil if no item waits
	running bool
}

type run[T any] struct {
	items []T
	done  chan struct{}
}

// NewCoalescer returns a Coalescer of job, whose goroutine belongs to life.
func NewCoalescer[T any](life *Lifetime, job func(items []T)) *Coalescer[T] {
	return &Coalescer[T]{life: life, job: job}
}

// Add returns a channel that is closed once the job has run on item. That run begins after this call does.
// After the end of the lifetime, the channel may never be closed.
func (c *Coalescer[T]) Add(item T) <-chan struct{} {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.next == nil {
		c.next = &run[T]{done: make(chan struct{})}
	}
	c.next.items = append(c.next.items, item)
	if !c.running {
		c.running = c.life.Go(c.work)
	}
	return c.next.done
}

func (c *Coalescer[T]) work() {
	for c.keepRunning() {
		if c.Linger != nil {
			c.Linger()
		}
		r := c.takeNext()
		c.job(r.items)
		close(r.done)
	}
}

// keepRunning reports whether items wait. If none does, the next Add starts a new goroutine.
func (c *Coalescer[T]) keepRunning() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.running = c.next != nil
	return c.running
}

func (c *Coalescer[T]) takeNext() *run[T] {
	c.mu.Lock()
	defer c.mu.Unlock()
	r := c.next
	c.next = nil
	return r
}
