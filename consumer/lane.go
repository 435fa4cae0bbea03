package consumer

// A lane runs one job at a time, on everything that asked for it while the one before ran. A job never begins before
// the join that asked for it. engine.mu guards a lane, and is not held during a job.
type lane[T any] struct {
	job    func(items []T)
	gather func() // if not nil, may wait for more items before each job; e.mu is held
	next   *trip[T]
	busy   bool
}

type trip[T any] struct {
	items []T
	done  chan struct{}
}

// join returns a channel that is closed once the job has run on item. If the engine has ended, that is never.
func (l *lane[T]) join(e *engine, item T) <-chan struct{} {
	if l.next == nil {
		l.next = &trip[T]{done: make(chan struct{})}
	}
	l.next.items = append(l.next.items, item)
	if !l.busy {
		l.busy = e.spawn(func() { l.run(e) })
	}
	return l.next.done
}

func (l *lane[T]) run(e *engine) {
	for {
		e.mu.Lock()
		if l.next != nil && l.gather != nil {
			l.gather()
		}
		t := l.next
		l.next, l.busy = nil, t != nil
		e.mu.Unlock()
		if t == nil {
			return
		}
		l.job(t.items)
		close(t.done)
	}
}
