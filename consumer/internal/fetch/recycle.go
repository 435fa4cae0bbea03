package fetch

import (
	"sync"

	"github.com/rocketmq/rocketmq/internal/bodypool"
	"github.com/rocketmq/rocketmq/internal/protocol"
)

// reusedText is what a message holds after it was recycled in a build with the race detector.
const reusedText = "rocketmq: this message was kept after its handler returned, but ReuseMessages is set. "

// A Recycler gives the memory of finished pulls to later ones. It is safe for concurrent use.
type Recycler struct {
	bodies *bodypool.Pool
	spare  sync.Pool // of *Memory
}

// NewRecycler returns a Recycler that gives the bodies of answers back to bodies.
func NewRecycler(bodies *bodypool.Pool) *Recycler { return &Recycler{bodies: bodies} }

// A Memory is what the messages of one pull lie in. Their strings are not part of it, because Go's strings never change.
// Nor are the bodies that were decompressed.
type Memory struct {
	recycler *Recycler
	body     []byte // of the answer
	slab     protocol.Slab
}

// memoryFor returns the Memory of an answer that has this body.
func (r *Recycler) memoryFor(body []byte) *Memory {
	m, found := r.spare.Get().(*Memory)
	if !found {
		m = &Memory{recycler: r}
	}
	m.body = body
	return m
}

// Recycle lets a later pull overwrite the messages. It does not block. Without it, the garbage collector frees them.
func (m *Memory) Recycle() {
	if overwritesRecycled {
		m.slab.Overwrite(reusedText)
		for rest := m.body; len(rest) > 0; {
			rest = rest[copy(rest, reusedText):]
		}
	}
	m.recycler.bodies.Put(m.body)
	m.body = nil
	m.recycler.spare.Put(m)
}
