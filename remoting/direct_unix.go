//go:build unix

package remoting

import (
	"errors"
	"io"
	"net"
	"os"
	"syscall"
)

// direct writes to a plain socket without waiting. Its fields save each write the allocation of a closure.
type direct struct {
	raw   syscall.RawConn
	write func(fd uintptr) bool
	p     []byte
	n     int
	err   error
}

func (d *direct) init(conn net.Conn) {
	tcp, ok := conn.(*net.TCPConn)
	if !ok {
		return
	}
	if raw, err := tcp.SyscallConn(); err == nil {
		d.raw = raw
		d.write = func(fd uintptr) bool {
			d.n, d.err = writeNow(int(fd), d.p)
			return true
		}
	}
}

func (d *direct) TryWrite(p []byte) (int, error) {
	if d.raw == nil {
		return 0, errors.ErrUnsupported
	}
	d.p = p
	err := d.raw.Write(d.write)
	d.p = nil
	switch {
	case err != nil:
		return 0, err
	case d.err == nil:
		return d.n, nil
	case errors.Is(d.err, syscall.EAGAIN), errors.Is(d.err, syscall.EINTR):
		return 0, nil
	}
	return 0, os.NewSyscallError("write", d.err)
}

// reader returns the quickest way to read conn.
func (d *direct) reader(conn net.Conn) io.Reader {
	if d.raw == nil {
		return conn
	}
	r := &directReader{raw: d.raw}
	r.read = func(fd uintptr) bool {
		r.n, r.err = readNow(int(fd), r.p)
		return !errors.Is(r.err, syscall.EAGAIN)
	}
	return r
}

type directReader struct {
	raw  syscall.RawConn
	read func(fd uintptr) bool
	p    []byte
	n    int
	err  error
}

// Read takes a buffer that is not empty.
func (r *directReader) Read(p []byte) (int, error) {
	r.p = p
	err := r.raw.Read(r.read)
	r.p = nil
	switch {
	case err != nil:
		return 0, err
	case errors.Is(r.err, syscall.EINTR):
		return 0, nil
	case r.err != nil:
		return 0, os.NewSyscallError("read", r.err)
	case r.n == 0:
		return 0, io.EOF
	}
	return r.n, nil
}
