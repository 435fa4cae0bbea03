// Package bodypool lets a client use the memory of a response's body for a later response.
package bodypool

import (
	"context"
	"sync"

	"github.com/rocketmq/rocketmq/internal/sizeclass"
)

// A Pool keeps buffers of up to 1 MiB until they are needed again, or until the garbage collector frees them.
// The zero value works, and is safe for concurrent use. A nil Pool keeps nothing.
type Pool struct {
	classes [sizeclass.UpTo1MiB]sync.Pool // of *[]byte
}

// Get returns an empty buffer with a capacity of at least size. Nobody has to give it back.
func (p *Pool) Get(size int) []byte {
	class, rounded := sizeclass.Of(size)
	if p == nil || class >= len(p.classes) {
		return make([]byte, 0, size)
	}
	if buf, found := p.classes[class].Get().(*[]byte); found {
		return (*buf)[:0]
	}
	return make([]byte, 0, rounded)
}

// Put keeps a buffer from Get. Nothing may use its bytes afterwards.
func (p *Pool) Put(buf []byte) {
	class, rounded := sizeclass.Of(cap(buf))
	if p != nil && class < len(p.classes) && rounded == cap(buf) {
		p.classes[class].Put(&buf)
	}
}

type contextKey struct{}

// NewContext returns a context with which remoting.Dial makes a connection that reads bodies into p's buffers.
// The Pool does not go in remoting.Options, because it would then be public.
func NewContext(ctx context.Context, p *Pool) context.Context {
	return context.WithValue(ctx, contextKey{}, p)
}

// FromContext returns the Pool of NewContext, or nil.
func FromContext(ctx context.Context) *Pool {
	p, _ := ctx.Value(contextKey{}).(*Pool)
	return p
}
