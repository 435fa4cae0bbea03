package protocol

import (
	"context"
	"io"
	"runtime"
	"sync"

	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
	"golang.org/x/sync/semaphore"
)

// maxPackers is how many coders of each codec may exist, however many cores there are. They take about 16 MiB together.
var maxPackers = [Zlib + 1]int{LZ4: 64, Zstd: 4, Zlib: 16}

// zlibLevel takes about two thirds of the time of the default level, and makes text up to a tenth larger.
const zlibLevel = 3

// A packer is a coder that compresses.
type packer interface {
	io.WriteCloser
	Reset(io.Writer)
}

// newPacker returns a coder for LZ4, Zstd or Zlib.
func newPacker(c Codec) packer {
	// These constructors fail only on bad options, and start no goroutine at a concurrency of one.
	switch c {
	case LZ4:
		w := lz4.NewWriter(nil)
		_ = w.Apply(lz4.BlockSizeOption(lz4.Block64Kb))
		return w
	case Zstd:
		w, _ := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(1<<20))
		return w
	default:
		w, _ := zlib.NewWriterLevel(nil, zlibLevel)
		return w
	}
}

// A packerPool lends out the coders of one codec. It makes at most one for each core, because more could not work at
// once. A sync.Pool would make one for each goroutine that was preempted while it compressed. The zero value works.
type packerPool struct {
	setUp sync.Once
	turns *semaphore.Weighted // one for each coder that may exist

	mu   sync.Mutex // guards idle
	idle []packer
}

// take returns a coder, which the caller must give to put. It waits while all are in use. c is always the same.
func (p *packerPool) take(c Codec) packer {
	p.setUp.Do(func() { p.turns = semaphore.NewWeighted(int64(min(runtime.GOMAXPROCS(0), maxPackers[c]))) })
	_ = p.turns.Acquire(context.Background(), 1) // those ahead only compute, so the wait ends by itself
	if w := p.takeIdle(); w != nil {
		return w
	}
	return newPacker(c)
}

func (p *packerPool) takeIdle() packer {
	p.mu.Lock()
	defer p.mu.Unlock()
	last := len(p.idle) - 1
	if last < 0 {
		return nil
	}
	w := p.idle[last]
	p.idle[last] = nil
	p.idle = p.idle[:last]
	return w
}

func (p *packerPool) put(w packer) {
	p.mu.Lock()
	p.idle = append(p.idle, w)
	p.mu.Unlock()
	p.turns.Release(1)
}

func (p *packerPool) freeIdle() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = nil
}
