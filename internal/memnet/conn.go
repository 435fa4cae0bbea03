package memnet

import (
	"bytes"
	"io"
	"net"
	"net/netip"
	"os"
	"sync"
	"syscall"
	"time"
)

// windowBytes is how much one end may write that the other has not read. A further write waits.
const windowBytes = 256 << 10

// A conn is one end of a connection.
type conn struct {
	local, remote netip.AddrPort
	in, out       *stream
}

// connect returns the two ends of a new connection.
func connect(from, to netip.AddrPort) (near, far *conn) {
	there, back := newStream(), newStream()
	near = &conn{local: from, remote: to, in: back, out: there}
	far = &conn{local: to, remote: from, in: there, out: back}
	return near, far
}

func (c *conn) LocalAddr() net.Addr         { return net.TCPAddrFromAddrPort(c.local) }
func (c *conn) RemoteAddr() net.Addr        { return net.TCPAddrFromAddrPort(c.remote) }
func (c *conn) Read(p []byte) (int, error)  { return c.in.read(p) }
func (c *conn) Write(p []byte) (int, error) { return c.out.write(p) }

// Close lets the other end read what was written, and then gives it io.EOF.
func (c *conn) Close() error {
	c.in.close(&c.in.reader)
	c.out.close(&c.out.writer)
	return nil
}

func (c *conn) SetDeadline(t time.Time) error {
	c.in.setDeadline(&c.in.reader, t)
	c.out.setDeadline(&c.out.writer, t)
	return nil
}

func (c *conn) SetReadDeadline(t time.Time) error {
	c.in.setDeadline(&c.in.reader, t)
	return nil
}

func (c *conn) SetWriteDeadline(t time.Time) error {
	c.out.setDeadline(&c.out.writer, t)
	return nil
}

// A stream is one direction of a connection.
type stream struct {
	mu             sync.Mutex // guards the fields below
	changed        sync.Cond
	unread         bytes.Buffer
	reader, writer side
	writing        bool // a write is under way, and the bytes of the next must not mix with it
}

// A side is the reading or the writing end of a stream.
type side struct {
	closed   bool
	deadline time.Time
	alarm    *time.Timer // wakes the side at its deadline
}

// err returns why the side can do nothing more, or nil.
func (s *side) err() error {
	if s.closed {
		return net.ErrClosed
	}
	if !s.deadline.IsZero() && !time.Now().Before(s.deadline) {
		return os.ErrDeadlineExceeded
	}
	return nil
}

func (s *side) stopAlarm() {
	if s.alarm != nil {
		s.alarm.Stop()
	}
}

func newStream() *stream {
	s := new(stream)
	s.changed.L = &s.mu
	return s
}

func (s *stream) read(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for {
		if err := s.reader.err(); err != nil {
			return 0, err
		}
		if s.unread.Len() > 0 || len(p) == 0 {
			s.changed.Broadcast()
			return s.unread.Read(p)
		}
		if s.writer.closed {
			return 0, io.EOF
		}
		s.changed.Wait()
	}
}

func (s *stream) write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.writing {
		s.changed.Wait()
	}
	s.writing = true
	defer func() { s.writing = false }()
	defer s.changed.Broadcast()

	written := 0
	for {
		if err := s.writer.err(); err != nil {
			return written, err
		}
		if s.reader.closed {
			return written, syscall.EPIPE
		}
		n := min(len(p)-written, windowBytes-s.unread.Len())
		s.unread.Write(p[written : written+n])
		written += n
		if written == len(p) {
			return written, nil
		}
		s.changed.Broadcast()
		s.changed.Wait()
	}
}

func (s *stream) close(end *side) {
	s.mu.Lock()
	defer s.mu.Unlock()
	end.closed = true
	end.stopAlarm()
	s.changed.Broadcast()
}

func (s *stream) setDeadline(end *side, t time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	end.deadline = t
	end.stopAlarm()
	if !t.IsZero() && !end.closed {
		end.alarm = time.AfterFunc(time.Until(t), s.wake)
	}
}

func (s *stream) wake() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.changed.Broadcast()
}
