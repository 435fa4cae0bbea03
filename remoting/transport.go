package remoting

import (
	"io"
	"net"
)

// A Transport moves the bytes of established connections, in place of a reading goroutine for each.
type Transport interface {
	// Attach takes over conn, which it closes on failure. It passes what arrives to recv, one call at a time and
	// valid for that call only, and reports the end of the stream to closed. It must not wait for either call.
	Attach(conn net.Conn, recv func([]byte), closed func(error)) (Link, error)
}

// A Link is the sending side of a connection. It gets one write at a time. Write returns once the socket has taken
// all of the bytes, and on failure says how many it took. Close interrupts Write, and may be called from recv or closed.
type Link interface {
	io.WriteCloser
	// TryWrite writes as much as the socket takes without waiting, which may be nothing.
	// A Link that cannot write in this way returns [errors.ErrUnsupported].
	TryWrite(p []byte) (int, error)
}

// A netLink sends through a net.Conn.
type netLink struct {
	net.Conn
	socket net.Conn // what lies under TLS
	direct
}

// Close skips TLS's closing alert, which would wait for a peer that does not read.
func (l *netLink) Close() error { return l.socket.Close() }

const readBufferLen = 64 << 10

// readLoop feeds c from r until either fails.
func (c *Conn) readLoop(r io.Reader) {
	buf := make([]byte, readBufferLen)
	for {
		var n int
		var err error
		if c.decoder.missing() >= len(buf)/2 {
			if n, err = r.Read(c.decoder.space()); n > 0 {
				c.decoder.filled(n)
				c.receive(nil)
			}
		} else if n, err = r.Read(buf); n > 0 {
			c.receive(buf[:n])
		}
		if err != nil {
			c.lost(err)
			return
		}
	}
}
