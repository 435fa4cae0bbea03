package remoting

import (
	"fmt"
	"log/slog"
	"runtime/debug"
)

// A Handler gets the peer's requests, one at a time and in order, and may keep them. It answers with [Conn.Reply], at
// once or later. It usually runs on the connection's reader, so it must not block: Call and Oneway need another
// goroutine. A panic is logged through [slog], and answered with code 1.
type Handler func(c *Conn, req *Command)

const (
	codeSystemError  = 1
	codeNotSupported = 3
)

func notSupported(c *Conn, req *Command) {
	c.refuse(req, codeNotSupported, fmt.Sprintf("request type %d not supported", req.Code))
}

func (c *Conn) refuse(req *Command, code int32, remark string) {
	// A failure here has ended the connection, or means that MaxFrameBytes leaves room for no reply.
	_ = c.Reply(req, &Command{Code: code, Remark: remark, Encoding: req.Encoding})
}

// An inbox holds work that would add to the replies that a peer is slow to read.
type inbox struct {
	held      []job
	heldBytes int64
	serving   bool // a job is running, or a goroutine is about to run those held
	corked    bool // the reader will flush when it has used up what it read
}

// A job is a request for the Handler, or else a function from WhenWritable.
type job struct {
	req *Command
	run func()
}

func (j job) footprint() int64 {
	if j.req == nil {
		return 0
	}
	return int64(j.req.footprint())
}

// serve runs the Handler on req, or holds req back. The reader goes on, so that responses still get through.
func (c *Conn) serve(req *Command) {
	c.mu.Lock()
	switch {
	case c.err != nil:
	case !c.in.serving && len(c.in.held) == 0 && !c.congested():
		c.in.serving, c.in.corked = true, true
		c.mu.Unlock()
		c.run(job{req: req})
		c.mu.Lock()
		c.in.serving = false
		c.resume()
	case c.in.heldBytes > c.limits.held:
		defer c.fail(fmt.Errorf("the peer sent over %d bytes of requests while not reading the replies", c.limits.held))
	default:
		c.hold(job{req: req})
	}
	c.mu.Unlock()
}

func (c *Conn) run(j job) {
	defer func() {
		if cause := recover(); cause != nil {
			slog.Error("remoting: panic while serving a request", "peer", c.peer, "panic", cause, "stack", string(debug.Stack()))
			if j.req != nil {
				c.refuse(j.req, codeSystemError, "the handler panicked")
			}
		}
	}()
	if j.req != nil {
		c.handler(c, j.req)
	} else {
		j.run()
	}
}

func (c *Conn) congested() bool { return c.out.replyBytes > c.limits.congested }

func (c *Conn) hold(j job) {
	c.in.held = append(c.in.held, j)
	c.in.heldBytes += j.footprint()
	c.resume()
}

// resume starts on the held jobs, if there is room for their replies. c.mu is held.
func (c *Conn) resume() {
	if !c.in.serving && len(c.in.held) > 0 && !c.congested() {
		c.in.serving = true
		go c.serveHeld()
	}
}

func (c *Conn) serveHeld() {
	c.mu.Lock()
	for len(c.in.held) > 0 && !c.congested() {
		j := c.in.held[0]
		c.in.held[0], c.in.held = job{}, c.in.held[1:]
		c.in.heldBytes -= j.footprint()
		c.mu.Unlock()
		c.run(j)
		c.mu.Lock()
	}
	c.in.serving = false
	c.mu.Unlock()
}

// WhenWritable runs f on another goroutine, in turn with the Handler, once no more than 4 MiB of replies wait for the
// peer. Building a large, late reply in f keeps it out of memory until then. Like a Handler, f must not block.
// It is dropped if the connection ends first.
func (c *Conn) WhenWritable(f func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.err == nil {
		c.hold(job{run: f})
	}
}

// Reply queues resp, in its own Encoding, as the response to req; for a one-way request it does nothing.
// It never blocks, and is done with resp and its Body on return.
func (c *Conn) Reply(req, resp *Command) error {
	if req.Oneway {
		return nil
	}
	if err := c.checkSize(resp.textLen()); err != nil {
		return err
	}
	cmd := *resp
	cmd.Opaque, cmd.Response, cmd.Oneway = req.Opaque, true, false
	f, err := c.encode(&cmd)
	if err != nil {
		return err
	}

	c.mu.Lock()
	if c.err == nil && c.out.replyBytes <= c.limits.replies {
		c.out.push(f)
		if !c.in.corked || c.out.replyBytes >= batchBytes {
			c.flush(false)
		}
		c.mu.Unlock()
		return nil
	}
	c.mu.Unlock()
	f.free()
	c.fail(fmt.Errorf("the peer left over %d bytes of replies unread", c.limits.replies))
	return c.Err()
}
