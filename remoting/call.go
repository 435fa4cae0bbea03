package remoting

import (
	"context"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
)

// A call is a caller waiting for a response, or for a one-way request to be written. Conn.mu guards it until done.
type call struct {
	opaque int32
	oneway bool
	large  bool   // the request has at least largeBytes
	frame  *frame // nil once wholly written
	resp   *Command
	err    error
	done   chan struct{} // gets one value

	clock callClock
	timer *time.Timer // nil until a call with a timeout needs it
}

// A callPool holds spare calls. Each connection has its own, because a channel that was made inside a
// testing/synctest bubble must not be used outside it.
type callPool struct{ spare sync.Pool }

func (p *callPool) get() *call {
	if k, ok := p.spare.Get().(*call); ok {
		return k
	}
	return &call{done: make(chan struct{}, 1)}
}

func (p *callPool) put(k *call) {
	*k = call{done: k.done, timer: k.timer}
	p.spare.Put(k)
}

// Call sends req and waits for its response, which is the caller's to keep. Any response code is a nil error.
// It does not change req, and is done with it and its Body on return. Requests are written in the order in which
// they were queued; one whose context ends before its turn is not written at all.
func (c *Conn) Call(ctx context.Context, req *Command) (*Command, error) {
	return c.roundTrip(ctx, req, false, 0)
}

// CallWithin is like Call, but gives up on a peer that takes longer than timeout. Its error then matches
// [context.DeadlineExceeded]. If timeout is not positive, it sends nothing and fails at once. If req.Oneway is set, it
// is like Oneway, and returns no response.
//
// A slow link does not cause a timeout. The time for the response starts when the request is written. Before the
// request is written, the call gives up if no data moves for that long. Other data can be ahead of the request or the
// response. The call goes on waiting while such data moves. Only ctx bounds the whole call.
func (c *Conn) CallWithin(ctx context.Context, req *Command, timeout time.Duration) (*Command, error) {
	if timeout <= 0 {
		return nil, notSent(context.DeadlineExceeded)
	}
	return c.roundTrip(ctx, req, req.Oneway, timeout)
}

// Oneway is like Call for a request that gets no response. It returns once the socket has taken all of it.
func (c *Conn) Oneway(ctx context.Context, req *Command) error {
	_, err := c.roundTrip(ctx, req, true, 0)
	return err
}

func (c *Conn) roundTrip(ctx context.Context, req *Command, oneway bool, timeout time.Duration) (*Command, error) {
	c.callers.Add(1)
	defer c.callers.Add(-1)
	k := c.calls.get()
	defer c.calls.put(k)

	k.oneway = oneway
	k.clock = callClock{timeout: timeout, began: c.age()}
	if err := c.send(ctx, req, k); err != nil {
		return nil, notSent(err)
	}
	c.awaitAnswer(ctx, k)
	return k.resp, k.err
}

// send waits for room, queues req and starts its write.
func (c *Conn) send(ctx context.Context, req *Command, k *call) error {
	if err := c.checkSize(req.textLen()); err != nil {
		return err
	}
	// The end of the connection empties the queue, which lets every waiter through.
	room := min(int64(req.footprint()), c.limits.largeRequests)
	k.large = room >= largeBytes
	if err := c.awaitRoom(ctx, c.roomFor(room), room, k.clock); err != nil {
		return err
	}
	cmd := *req
	cmd.Response, cmd.Oneway = false, k.oneway
	for {
		cmd.Opaque = c.opaque.Add(1)
		f, err := c.encode(&cmd)
		if err != nil {
			c.roomFor(room).Release(room)
			return err
		}
		c.mu.Lock()
		if err = c.err; err == nil && c.pending[cmd.Opaque] == nil {
			k.opaque, k.frame, f.call, f.room = cmd.Opaque, f, k, room
			c.pending[k.opaque] = k
			c.out.push(f)
			c.flush(c.callers.Load() > 1)
			c.mu.Unlock()
			return nil
		}
		c.mu.Unlock()
		f.free()
		if err != nil {
			c.roomFor(room).Release(room)
			return err
		}
		// The numbers have wrapped around to a call that still waits.
	}
}

// roomFor returns where a request of that size waits. Large requests have little room of their own, so that on a slow
// link a small request waits behind few of them.
func (c *Conn) roomFor(bytes int64) *semaphore.Weighted {
	if bytes >= largeBytes {
		return c.largeRoom
	}
	return c.smallRoom
}

// abandon ends k with err, unless it has just ended.
func (c *Conn) abandon(k *call, err error) {
	c.mu.Lock()
	for k.frame != nil && k.frame.state == trying {
		c.out.tried.Wait()
	}
	if c.pending[k.opaque] == k {
		if f := k.frame; f != nil && f.state == waiting {
			c.drop(f)
			err = notSent(err)
		}
		c.finish(k, nil, err)
	}
	c.mu.Unlock()
	<-k.done
}

// answer hands resp to its caller, or else err if that is not nil. A response that nobody waits for is dropped.
func (c *Conn) answer(resp *Command, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	k := c.pending[resp.Opaque]
	if k == nil || k.oneway || (k.frame != nil && k.frame.state == waiting) {
		return
	}
	if k.large {
		c.noteData()
	}
	if isAfter(k.opaque, c.newestAnswered) {
		c.newestAnswered = k.opaque
	}
	if err != nil {
		resp = nil
	}
	c.finish(k, resp, err)
}

// finish wakes k's caller. c.mu is held.
func (c *Conn) finish(k *call, resp *Command, err error) {
	delete(c.pending, k.opaque)
	if k.frame != nil {
		k.frame.call, k.frame = nil, nil
	}
	k.resp, k.err = resp, err
	k.done <- struct{}{}
}

// failCalls empties a connection that has ended. c.mu is held, and no write is under way.
func (c *Conn) failCalls() {
	unsent := notSent(c.err)
	for _, k := range c.pending {
		if k.frame != nil {
			c.finish(k, nil, unsent)
		} else {
			c.finish(k, nil, c.err)
		}
	}
	for c.out.head != nil {
		c.drop(c.out.head)
	}
}

func notSent(cause error) error { return fmt.Errorf("%w: %w", ErrNotSent, cause) }
