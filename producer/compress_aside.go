package producer

import (
	"context"
	"runtime"

	"golang.org/x/sync/semaphore"

	"github.com/rocketmq/rocketmq/internal/protocol"
)

// One caller of SendAsync would compress on only one core. So a large body is copied, and compressed aside: on a goroutine
// of its own. Such a message may be overtaken, so this is only for unpinned messages, which have no order.

const (
	// minAsideBytes is the smallest body whose compression takes far longer than its copy and its goroutine.
	minAsideBytes = 16 << 10
	// asidePerCore is how many messages may be aside for each core: one that is compressed, and one that is next.
	asidePerCore = 2
)

// An asideLimit bounds the messages that are aside. Beyond it, a caller compresses its own body.
type asideLimit struct {
	size   int64
	places *semaphore.Weighted
}

func newAsideLimit() asideLimit {
	size := int64(asidePerCore * runtime.GOMAXPROCS(0))
	return asideLimit{size: size, places: semaphore.NewWeighted(size)}
}

// tryEnter reports whether a message got a place. If so, leave must follow.
func (l asideLimit) tryEnter() bool { return l.places.TryAcquire(1) }

func (l asideLimit) leave() { l.places.Release(1) }

// wait returns when no message is aside. That is soon, because a message gets its place only after all its waits.
func (l asideLimit) wait() {
	_ = l.places.Acquire(context.Background(), l.size) // only the end of a context makes it fail
	l.places.Release(l.size)
}

// mayCompressAside reports whether the body of an asynchronous message is worth a goroutine.
func (m *pending) mayCompressAside() bool {
	isSlowCodec := m.class.codec == protocol.Zlib || m.class.codec == protocol.Zstd
	return isSlowCodec && len(m.Body) >= minAsideBytes && m.accumulator.kind == unpinned
}

// setAside copies the body of a message that has its room, and a place in the asideLimit. compressAndAdd must follow.
func (m *pending) setAside() {
	m.buffer = getBuffer(len(m.Body))
	m.Body = append(*m.buffer, m.Body...)
	m.bodyIsCallers = false
	m.isAside = true
}

// compressAndAdd is the goroutine of an accepted message that is aside. It only computes, so it ends by itself.
func (p *Producer) compressAndAdd(m *pending) {
	defer p.aside.leave()
	if err := p.compress(m); err != nil {
		m.accumulator.addFailed(m, err)
		return
	}
	if m.class.codec != protocol.Plain { // the body is no longer the copy
		putBuffer(m.buffer)
		m.buffer = nil
	}
	m.accumulator.add(m)
}
