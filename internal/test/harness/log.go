package harness

import (
	"slices"
	"sync"
)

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

// All returns the items so far. The caller must not change them.
func (l *Log[T]) All() []T {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clip(l.items)
}

// Lines is a writer for a logger. It keeps each write as one item.
type Lines struct{ Log[string] }

func (l *Lines) Write(p []byte) (int, error) {
	l.Add(string(p))
	return len(p), nil
}
