package remoting

import (
	"context"
	"fmt"
	"sync"
)

// A call is a caller waiting for a response, or for a one-way request to be written. Conn.mu guards it until done.
type call struct {
	opaque int32
	oneway bool
	frame  *frame // nil once wholly written
	resp   *Command
	err    error
	done   chan struct{} // gets one value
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
	*k = call{done: k.done}
	p.spare.Put(k)
}

// Call sends req and waits for its response, which is the caller's to keep. Any response code is a nil error.
// It does not change req, and is done with it and its Body on return. Requests are written in the order in which
// they were queued; one whose context ends before its turn is not written at all.
func (c *Conn) Call(ctx context.Context, req *Command) (*Command, error) {
	return c.roundTrip(ctx, req, false)
}

// Oneway is like Call for a request that gets no response. It returns once the socket has taken all of it.
func (c *Conn) Oneway(ctx context.Context, req *Command) error {
	_, err := c.roundTrip(ctx, req, true)
	return err
}

func (c *Conn) roundTrip(ctx context.Context, req *Command, oneway bool) (*Command, error) {
	c.callers.Add(1)
	defer c.callers.Add(-1)
	k := c.calls.get()
	defer c.calls.put(k)

	k.oneway = oneway
	if err := c.send(ctx, req, k); err != nil {
		return nil, notSent(err)
	}
	select {
	case <-k.done:
	case <-ctx.Done():
		c.abandon(k, ctx.Err())
	}
	return k.resp, k.err
}

// send waits for room, queues req and starts its write.
func (c *Conn) send(ctx context.Context, req *Command, k *call) error {
	if err := c.checkSize(req.textLen()); err != nil {
		return err
	}
	// The end of the connection empties the queue, which lets every waiter through.
	room := min(int64(req.footprint()), c.limits.requests)
	if err := c.room.Acquire(ctx, room); err != nil {
		return err
	}
	cmd := *req
	cmd.Response, cmd.Oneway = false, k.oneway
	for {
		cmd.Opaque = c.opaque.Add(1)
		f, err := c.encode(&cmd)
		if err != nil {
			c.room.Release(room)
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
			c.room.Release(room)
			return err
		}
		// The numbers have wrapped around to a call that still waits.
	}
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

// answer hands resp to its caller. A response that nobody waits for is dropped.
func (c *Conn) answer(resp *Command) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if k := c.pending[resp.Opaque]; k != nil && !k.oneway && (k.frame == nil || k.frame.state != waiting) {
		c.finish(k, resp, nil)
	}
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
