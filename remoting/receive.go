package remoting

// receive takes the next bytes of the stream.
func (c *Conn) receive(p []byte) {
	select {
	case <-c.done:
		return
	default:
	}
	c.lastRead.Store(int64(c.age()))
	if c.decoder.isInResponse() {
		c.noteData()
	}

	served := false
	cmd, rest, err := c.decoder.next(p)
	for cmd != nil {
		if cmd.Response {
			if len(cmd.Body) >= largeBytes {
				c.noteData()
			}
			c.answer(cmd, err)
		} else {
			served = true
			c.serve(cmd)
		}
		cmd, rest, err = c.decoder.next(rest)
	}
	if c.decoder.isInResponse() {
		c.noteData()
	}

	if served {
		c.mu.Lock()
		c.in.corked = false
		c.flush(false)
		c.mu.Unlock()
	}
	if err != nil {
		c.fail(err)
	}
}

// noteData records that the last read showed data crossing the link. That is a response that is large or comes in
// pieces, or the response to a large request. Other calls may be waiting behind such data. Only the reader calls this.
func (c *Conn) noteData() { c.lastData.Store(c.lastRead.Load()) }
