package remoting

// SetReplyLimits lowers the limits for a slow reader, so that tests reach them with little data.
func (c *Conn) SetReplyLimits(congested, held, replies int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.limits.congested, c.limits.held, c.limits.replies = congested, held, replies
}

// SetOpaque makes n the number of the request before the next.
func (c *Conn) SetOpaque(n int32) { c.opaque.Store(n) }

// Load is what a connection holds.
type Load struct{ Callers, Frames, Pending, Held, ReplyBytes int }

func (c *Conn) Load() Load {
	c.mu.Lock()
	defer c.mu.Unlock()
	l := Load{Callers: int(c.callers.Load()), Pending: len(c.pending), Held: len(c.in.held), ReplyBytes: int(c.out.replyBytes)}
	for f := c.out.head; f != nil; f = f.next {
		l.Frames++
	}
	return l
}

// Blocked reports whether a write waits for the socket.
func (c *Conn) Blocked() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.out.head != nil && c.out.head.state == begun
}
