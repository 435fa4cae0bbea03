//go:build darwin || dragonfly || freebsd || linux || netbsd || openbsd

package eventloop

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"strings"
	"sync"

	"github.com/panjf2000/gnet/v2"
	"golang.org/x/sys/unix"

	"github.com/rocketmq/rocketmq/remoting"
	_ "github.com/rocketmq/rocketmq/remoting/eventloop/internal/antspool" // undoes gnet's closing of the host's pool
)

// A loop is a running gnet engine. The net package dials and listens for it, since gnet's own calls have no
// deadline, do not report a chosen port and are slow to stop.
type loop struct {
	gnet.BuiltinEventEngine
	client *gnet.Client
}

func startLoop() (*loop, error) {
	l := new(loop)
	var err error
	if l.client, err = gnet.NewClient(l, gnet.WithLogger(logger{})); err == nil {
		err = l.client.Start()
	}
	if err != nil {
		return nil, fmt.Errorf("start the event loop: %w", err)
	}
	return l, nil
}

// stop must run only once: a second time, gnet would close descriptors that are no longer its own.
func (l *loop) stop() error { return l.client.Stop() }

func (l *loop) attach(conn *net.TCPConn, recv func([]byte), closed func(error)) (remoting.Link, error) {
	// gnet recycles the memory of an address's zone, which the net package shares among connections.
	for _, addr := range []net.Addr{conn.LocalAddr(), conn.RemoteAddr()} {
		if tcp, ok := addr.(*net.TCPAddr); ok && tcp.Zone != "" {
			tcp.Zone = strings.Clone(tcp.Zone)
		}
	}
	k := &link{recv: recv, closed: closed}
	if _, err := l.client.EnrollContext(conn, k); err != nil {
		return nil, fmt.Errorf("join the event loop: %w", err)
	}
	if k.conn == nil {
		return nil, errors.New("the event loop could not watch the connection")
	}
	return k, nil
}

func (*loop) OnOpen(c gnet.Conn) ([]byte, gnet.Action) {
	k := c.Context().(*link)
	k.conn, k.fd = c, c.Fd()
	return nil, gnet.None
}

// OnTraffic takes all that has arrived, so that gnet never buffers a part of a frame.
func (*loop) OnTraffic(c gnet.Conn) gnet.Action {
	if p, _ := c.Next(-1); len(p) > 0 {
		c.Context().(*link).recv(p)
	}
	return gnet.None
}

func (*loop) OnClose(c gnet.Conn, err error) gnet.Action {
	k := c.Context().(*link)
	k.closed(cmp.Or(err, errTransportClosed))
	k.mu.Lock()
	defer k.mu.Unlock()
	k.end()
	return gnet.None
}

// A link writes to a descriptor that the loop owns. gnet's own writes would buffer without bound, and do not say how
// much the socket took.
type link struct {
	recv   func([]byte)
	closed func(error)
	conn   gnet.Conn
	fd     int

	mu      sync.Mutex // held while using fd or conn, which keeps OnClose from giving them up
	ended   bool
	blocked *os.File // the copy of fd on which a Write waits
}

func (k *link) TryWrite(p []byte) (int, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.ended {
		return 0, net.ErrClosed
	}
	n, err := unix.Write(k.fd, p)
	if errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EINTR) {
		err = nil
	}
	return max(n, 0), os.NewSyscallError("write", err)
}

// Write waits in Go's poller, on a copy of the descriptor: gnet has no event for a socket that has room again.
func (k *link) Write(p []byte) (int, error) {
	f, err := k.dup()
	if err != nil {
		return 0, err
	}
	defer f.Close()
	return f.Write(p)
}

func (k *link) dup() (*os.File, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.ended {
		return nil, net.ErrClosed
	}
	fd, err := unix.FcntlInt(uintptr(k.fd), unix.F_DUPFD_CLOEXEC, 3)
	if err != nil {
		return nil, os.NewSyscallError("fcntl", err)
	}
	k.blocked = os.NewFile(uintptr(fd), "socket")
	return k.blocked, nil
}

func (k *link) Close() error {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.ended {
		return nil
	}
	k.end()
	return k.conn.Close()
}

func (k *link) end() {
	k.ended = true
	if k.blocked != nil {
		k.blocked.Close()
	}
}

// logger keeps gnet off standard output. It has no state, because gnet shares it across the process.
type logger struct{}

func (logger) Debugf(string, ...any)               {}
func (logger) Infof(string, ...any)                {}
func (logger) Warnf(format string, args ...any)    { slog.Debug("gnet: " + fmt.Sprintf(format, args...)) }
func (logger) Errorf(format string, args ...any)   { slog.Error("gnet: " + fmt.Sprintf(format, args...)) }
func (l logger) Fatalf(format string, args ...any) { l.Errorf(format, args...) }
