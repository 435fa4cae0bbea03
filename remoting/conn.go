package remoting

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/rocketmq/rocketmq/internal/bodypool"
)

var (
	// ErrNotSent is matched, together with the cause, when the peer cannot have got the whole request.
	// After any other error it may have got it, or may yet.
	ErrNotSent = errors.New("request not sent")

	// ErrFrameTooLarge is matched when a frame exceeds MaxFrameBytes. An outgoing one fails alone;
	// an incoming one closes the connection, but see [Options.SkipLargeResponses].
	ErrFrameTooLarge = errors.New("frame too large")
)

// Options configure a connection. The zero value works.
type Options struct {
	// Dial makes the connection for the function [Dial]. TLS runs over the connection that it returns. The default is a
	// [net.Dialer].
	Dial func(ctx context.Context, network, addr string) (net.Conn, error)
	// Transport reads and writes the connection. The default is a goroutine that reads the net.Conn. A TLS connection
	// always uses that default.
	Transport Transport
	// TLS turns on TLS, which is off by default. If its ServerName is empty, Dial uses the host of the address.
	TLS *tls.Config
	// MaxFrameBytes limits a frame in each direction, with its length prefix. The default is 16 MiB, as in RocketMQ.
	MaxFrameBytes int
	// SkipLargeResponses makes a response over MaxFrameBytes fail only its own call. Its body is read and thrown away.
	// A frame that is more than 64 MiB over the limit still closes the connection. By default, any frame over the limit
	// closes it.
	SkipLargeResponses bool
	// Handler serves the requests of the other end. By default, each gets the code 3, "not supported".
	Handler Handler
}

// limits bound what a connection holds for a slow peer, in bytes.
type limits struct {
	smallRequests int64 // queued requests below largeBytes; callers wait for room
	largeRequests int64 // the other queued requests; one that is larger than this goes alone
	congested     int64 // queued replies above which the peer's requests are held back
	held          int64 // held requests above which the connection is closed
	replies       int64 // queued replies above which the connection is closed
}

const (
	defaultMaxFrameBytes = 16 << 20
	nothingRead          = -1
)

// A Conn carries any number of calls at once, in both directions. It is safe for concurrent use.
type Conn struct {
	local, remote netip.AddrPort
	peer          string // what errors call the other end
	handler       Handler
	maxFrame      int
	limits        limits
	plainClient   bool
	opened        time.Time
	done          chan struct{}

	smallRoom, largeRoom *semaphore.Weighted // of limits.smallRequests and limits.largeRequests

	calls    callPool
	opaque   atomic.Int32
	callers  atomic.Int32 // goroutines in Call or Oneway
	lastRead atomic.Int64 // nanoseconds after opened; nothingRead before the first byte
	lastData atomic.Int64 // nanoseconds after opened, of the last sign that data is crossing the link; see noteData
	decoder  decoder      // the reader's alone

	mu      sync.Mutex // guards the rest
	link    Link       // fixed before anything else takes mu
	err     error
	pending map[int32]*call
	out     outbox
	in      inbox

	lastWrite      time.Duration // after opened, when the socket last took bytes
	newestAnswered int32         // the opaque of the newest request that has its response
}

// NewConn takes over an established connection, such as one from a listener, and closes it on failure.
// It does not use opts.Dial or opts.TLS: for TLS, pass a *tls.Conn.
func NewConn(conn net.Conn, opts Options) (*Conn, error) { return open(conn, opts, "", nil) }

// open takes over conn. dialled is the address that was given to Dial, and is empty for NewConn. bodies may be nil.
func open(conn net.Conn, opts Options, dialled string, bodies *bodypool.Pool) (*Conn, error) {
	if opts.MaxFrameBytes < 0 {
		conn.Close()
		return nil, fmt.Errorf("MaxFrameBytes is negative: %d", opts.MaxFrameBytes)
	}
	maxFrame := cmp.Or(opts.MaxFrameBytes, defaultMaxFrameBytes)
	c := &Conn{
		local:       addrPort(conn.LocalAddr()),
		remote:      addrPort(conn.RemoteAddr()),
		handler:     opts.Handler,
		maxFrame:    maxFrame,
		limits:      limits{smallRequests: 4 << 20, largeRequests: 512 << 10, congested: 4 << 20, held: 64 << 20, replies: 1 << 30},
		plainClient: dialled != "" && opts.TLS == nil,
		opened:      time.Now(),
		done:        make(chan struct{}),
		decoder:     decoder{limit: maxFrame, skipsResponses: opts.SkipLargeResponses, bodies: bodies},
		pending:     make(map[int32]*call),
	}
	c.peer = c.remote.String()
	if dialled != "" && opts.Dial != nil {
		c.peer = dialled // the far end of a tunnel would tell the user nothing
	}
	if c.handler == nil {
		c.handler = notSupported
	}
	c.lastRead.Store(nothingRead)
	c.smallRoom = semaphore.NewWeighted(c.limits.smallRequests)
	c.largeRoom = semaphore.NewWeighted(c.limits.largeRequests)
	c.out.tried.L = &c.mu

	c.mu.Lock()
	defer c.mu.Unlock()
	link := &netLink{Conn: conn, socket: conn}
	if secure, ok := conn.(*tls.Conn); ok {
		link.socket = secure.NetConn()
	} else if opts.Transport != nil {
		var err error
		if c.link, err = opts.Transport.Attach(conn, c.receive, c.lost); err != nil {
			return nil, fmt.Errorf("connection to %s: %w", c.peer, err)
		}
		return c, nil
	}
	link.init(conn)
	c.link = link
	go c.readLoop(link.reader(conn))
	return c, nil
}

func addrPort(addr net.Addr) netip.AddrPort {
	tcp, _ := addr.(*net.TCPAddr)
	ap := tcp.AddrPort()
	return netip.AddrPortFrom(ap.Addr().Unmap(), ap.Port())
}

// LocalAddr returns the address of this end. Like RemoteAddr, it is the zero value unless the connection is TCP.
func (c *Conn) LocalAddr() netip.AddrPort { return c.local }

// RemoteAddr returns the address of the peer.
func (c *Conn) RemoteAddr() netip.AddrPort { return c.remote }

// LastRead returns when bytes last arrived or, before any have, when the connection was made.
// It tells a dead peer from a slow call.
func (c *Conn) LastRead() time.Time { return c.opened.Add(time.Duration(max(c.lastRead.Load(), 0))) }

// Done is closed when the connection ends, before any call fails for that reason.
func (c *Conn) Done() <-chan struct{} { return c.done }

// Err returns why the connection ended, or nil while it lives. After Close it matches [net.ErrClosed].
func (c *Conn) Err() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.err
}

// Close ends the connection and fails its calls. Replies that the socket does not take at once are dropped.
// It waits for nothing, so a Handler may call it, and it may be repeated.
func (c *Conn) Close() error {
	c.mu.Lock()
	if c.out.replyBytes > 0 {
		c.flush(false)
	}
	c.mu.Unlock()
	c.fail(net.ErrClosed)
	return nil
}

// lost ends the connection after a failed read or write.
func (c *Conn) lost(err error) {
	if errors.Is(err, io.EOF) {
		err = fmt.Errorf("closed by the peer: %w", err)
	}
	if c.plainClient && c.lastRead.Load() == nothingRead && !errors.Is(err, net.ErrClosed) {
		err = fmt.Errorf("%w (it sent nothing: the server may require TLS)", err)
	}
	c.fail(err)
}

// fail ends the connection. The first cause is kept.
func (c *Conn) fail(cause error) {
	c.mu.Lock()
	if c.err != nil {
		c.mu.Unlock()
		return
	}
	c.err = fmt.Errorf("connection to %s: %w", c.peer, cause)
	close(c.done)
	c.in.held, c.in.heldBytes = nil, 0
	if !c.out.writing {
		c.failCalls() // otherwise the writer does, once it knows how far it got
	}
	c.mu.Unlock()
	c.link.Close()
}
