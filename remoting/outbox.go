package remoting

import (
	"fmt"
	"sync"

	"github.com/rocketmq/rocketmq/internal/sizeclass"
)

// A frame is an encoded command on its way to the socket.
type frame struct {
	buf        []byte
	written    int
	state      frameState
	call       *call // nil for a reply, and once the caller has left
	room       int64 // a request's share of the room for requests; zero for a reply
	prev, next *frame
}

type frameState uint8

const (
	waiting frameState = iota // none of it is written, so it can be withdrawn
	trying                    // in a write that does not block
	begun                     // it must be completed, or the stream would be corrupt
)

var framePools [sizeclass.UpTo16MiB]sync.Pool

func newFrame(size int) *frame {
	class, rounded := sizeclass.Of(size)
	if class >= len(framePools) {
		return &frame{buf: make([]byte, 0, size)}
	}
	if f, ok := framePools[class].Get().(*frame); ok {
		return f
	}
	return &frame{buf: make([]byte, 0, rounded)}
}

// footprint is roughly the memory that f has in use.
func (f *frame) footprint() int64 { return int64(len(f.buf)) + 256 }

func (f *frame) free() {
	// A buffer that a header outgrew may be of no class.
	if class, rounded := sizeclass.Of(cap(f.buf)); class < len(framePools) && rounded == cap(f.buf) {
		*f = frame{buf: f.buf[:0]}
		framePools[class].Put(f)
	}
}

func (c *Conn) encode(cmd *Command) (*frame, error) {
	f := newFrame(cmd.footprint())
	var err error
	if f.buf, err = cmd.AppendBinary(f.buf); err == nil {
		err = c.checkSize(len(f.buf))
	}
	if err != nil {
		f.free()
		return nil, err
	}
	return f, nil
}

func (c *Conn) checkSize(size int) error {
	if size > c.maxFrame {
		return fmt.Errorf("%w: at least %d bytes, and MaxFrameBytes is %d", ErrFrameTooLarge, size, c.maxFrame)
	}
	return nil
}

// An outbox is the queue of frames that are not yet wholly written.
type outbox struct {
	head, tail *frame
	replyBytes int64     // the memory of the replies among them
	writing    bool      // some goroutine has the job of emptying the queue
	blocking   bool      // the link has no TryWrite
	tried      sync.Cond // frames have left the state trying
}

func (o *outbox) push(f *frame) {
	f.prev = o.tail
	if f.prev == nil {
		o.head = f
	} else {
		f.prev.next = f
	}
	o.tail = f
	if f.room == 0 {
		o.replyBytes += f.footprint()
	}
}

// drop takes f off the queue and frees it. c.mu is held.
func (c *Conn) drop(f *frame) {
	if f.prev == nil {
		c.out.head = f.next
	} else {
		f.prev.next = f.next
	}
	if f.next == nil {
		c.out.tail = f.prev
	} else {
		f.next.prev = f.prev
	}
	if f.room == 0 {
		c.out.replyBytes -= f.footprint()
	} else {
		c.roomFor(f.room).Release(f.room)
	}
	if f.call != nil {
		f.call.frame = nil
	}
	f.free()
}
