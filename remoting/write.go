package remoting

import (
	"errors"
	"runtime"
)

// batchBytes is the most that is copied together to save writes. It is also the most that one write waits for, so that
// the progress of a large frame on a slow link can be seen.
const batchBytes = 128 << 10

// flush sees to it that the queue gets written, and never blocks. Unless a write is under way it makes one itself,
// since waking another goroutine costs more; what that leaves goes to a writer, which lives until the queue is empty.
// With yield, goroutines that are ready to run may add their frames first. c.mu is held, and released meanwhile.
func (c *Conn) flush(yield bool) {
	if c.out.writing || !c.hasOutput() {
		return
	}
	c.out.writing = true
	if !c.out.blocking {
		if yield {
			c.yield()
		}
		if c.hasOutput() {
			c.write(trying, batchBytes)
		}
	}
	if c.hasOutput() {
		go c.writeLoop()
	} else {
		c.stopWriting()
	}
}

func (c *Conn) writeLoop() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.callers.Load() > 1 {
		c.yield()
	}
	for c.hasOutput() {
		if c.out.blocking {
			c.write(begun, batchBytes)
		} else if all := c.write(trying, batchBytes); !all && c.hasOutput() {
			// The socket is full. Wait with one frame only, so that those behind it can still be withdrawn.
			c.write(begun, 0)
		}
	}
	c.stopWriting()
}

func (c *Conn) hasOutput() bool { return c.out.head != nil && c.err == nil }

func (c *Conn) yield() {
	c.mu.Unlock()
	runtime.Gosched()
	c.mu.Lock()
}

func (c *Conn) stopWriting() {
	c.out.writing = false
	if c.err != nil {
		c.failCalls()
	}
}

// write makes one write of the first frame, and of those after it that fit in limit, and reports whether the
// socket took it all. It blocks if state is begun. c.mu is held, and released meanwhile.
func (c *Conn) write(state frameState, limit int) (all bool) {
	first := c.out.head
	first.state = state
	p := first.buf[first.written:]
	if state == begun {
		p = p[:min(len(p), batchBytes)]
	}
	count, size := 1, len(p)
	for f := first.next; f != nil && size+len(f.buf) <= limit; f = f.next {
		f.state = state
		count, size = count+1, size+len(f.buf)
	}
	if count > 1 {
		batch := newFrame(size)
		defer batch.free()
		p = append(batch.buf, p...)
		for f := first.next; len(p) < size; f = f.next {
			p = append(p, f.buf...)
		}
	}

	c.mu.Unlock()
	var n int
	var err error
	if state == begun {
		n, err = c.link.Write(p)
	} else {
		n, err = c.link.TryWrite(p)
	}
	unsupported := state == trying && errors.Is(err, errors.ErrUnsupported)
	if err != nil && !unsupported {
		c.lost(err)
	}
	c.mu.Lock()

	c.out.blocking = c.out.blocking || unsupported
	c.settle(count, n)
	return n == size
}

// settle shares n written bytes among the first count frames.
func (c *Conn) settle(count, n int) {
	if n > 0 {
		c.lastWrite = c.age()
	}
	f := c.out.head
	for range count {
		next, took := f.next, min(n, len(f.buf)-f.written)
		f.written += took
		n -= took
		switch f.written {
		case len(f.buf):
			if k := f.call; k != nil {
				k.clock.written = c.lastWrite
				if k.oneway {
					c.finish(k, nil, nil)
				}
			}
			c.drop(f)
		case 0:
			f.state = waiting
		default:
			f.state = begun
		}
		f = next
	}
	c.out.tried.Broadcast()
	c.resume()
}
