// Package acceptor turns the connections that a listener accepts into remoting connections, with or without TLS.
// It is the server of package eventloop, and of a mock cluster in memory.
package acceptor

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/rocketmq/rocketmq/remoting"
)

const (
	tlsHandshake = 0x16                  // the first byte of a TLS connection
	acceptPause  = 50 * time.Millisecond // after an error such as running out of descriptors
)

// An Engine reads plain connections. Closing it ends them.
type Engine interface {
	remoting.Transport
	io.Closer
}

// Options say how connections are served.
type Options struct {
	// Conn is for each connection. With its TLS, only TLS is served. Its Transport is not used.
	Conn remoting.Options
	// AllowPlain serves plain connections beside those with TLS.
	AllowPlain bool
	// Engine, if not nil, reads the plain connections, and is closed with the Acceptor. Otherwise goroutines read them.
	Engine Engine
	// Accepted, if not nil, gets each connection before the Handler gets a request from it. It must not block.
	Accepted func(*remoting.Conn)
}

// An Acceptor serves one listener. It is safe for concurrent use.
type Acceptor struct {
	listener net.Listener
	opts     Options

	ctx      context.Context // ends on Close
	cancel   context.CancelFunc
	workers  sync.WaitGroup
	handlers sync.RWMutex // read-locked around each call of the Handler
}

// Start checks opts, and serves the listener that listen returns for addr. That listener's address is a *net.TCPAddr.
func Start(listen func(network, addr string) (net.Listener, error), addr string, opts Options) (*Acceptor, error) {
	if opts.Conn.MaxFrameBytes < 0 {
		return nil, fmt.Errorf("MaxFrameBytes is negative: %d", opts.Conn.MaxFrameBytes)
	}
	if t := opts.Conn.TLS; t != nil && len(t.Certificates) == 0 && t.GetCertificate == nil && t.GetConfigForClient == nil {
		return nil, errors.New("the TLS configuration has no certificate")
	}
	listener, err := listen("tcp", addr)
	if err != nil {
		return nil, err
	}
	a := &Acceptor{listener: listener, opts: opts}
	a.ctx, a.cancel = context.WithCancel(context.Background())
	a.workers.Go(a.acceptLoop)
	return a, nil
}

// Addr returns the listener's address.
func (a *Acceptor) Addr() netip.AddrPort {
	addr := a.listener.Addr().(*net.TCPAddr).AddrPort()
	return netip.AddrPortFrom(addr.Addr().Unmap(), addr.Port())
}

// Close frees the address, ends every connection and waits for running calls of the Handler, which therefore must
// not call it. It may be repeated.
func (a *Acceptor) Close() error {
	a.cancel()
	a.listener.Close()
	a.workers.Wait()
	var err error
	if a.opts.Engine != nil {
		err = a.opts.Engine.Close()
	}
	a.handlers.Lock()
	defer a.handlers.Unlock()
	return err
}

func (a *Acceptor) acceptLoop() {
	for a.ctx.Err() == nil {
		conn, err := a.listener.Accept()
		switch {
		case err != nil:
			a.report(err)
			select {
			case <-a.ctx.Done():
			case <-time.After(acceptPause):
			}
		case a.opts.Conn.TLS == nil && a.opts.Engine != nil:
			a.open(conn, a.opts.Engine)
		default:
			a.workers.Go(func() { a.own(conn) })
		}
	}
}

func (a *Acceptor) report(err error) {
	if a.ctx.Err() == nil {
		slog.Warn("cannot accept a connection", "addr", a.Addr(), "error", err)
	}
}

// own serves conn until it ends, or until it turns out to be plain and the engine takes it.
func (a *Acceptor) own(conn net.Conn) {
	stop := context.AfterFunc(a.ctx, func() { conn.Close() })
	defer stop()

	stream := conn
	isTLS := a.opts.Conn.TLS != nil
	if isTLS && a.opts.AllowPlain {
		first := make([]byte, 1)
		if _, err := io.ReadFull(conn, first); err != nil {
			conn.Close()
			return
		}
		isTLS = first[0] == tlsHandshake
		if !isTLS && a.opts.Engine != nil {
			a.open(conn, resumedTransport{a.opts.Engine, first})
			return
		}
		stream = resumeConn(conn, first)
	}
	if isTLS {
		stream = tls.Server(stream, a.opts.Conn.TLS)
	}
	c := a.open(stream, nil)
	if c != nil {
		<-c.Done()
	}
}

// open makes a remoting connection of conn. If that fails, it reports the error and returns nil.
func (a *Acceptor) open(conn net.Conn, transport remoting.Transport) *remoting.Conn {
	// The first request may arrive before NewConn returns.
	var once sync.Once
	announce := func(c *remoting.Conn) {
		if a.opts.Accepted != nil {
			once.Do(func() { a.opts.Accepted(c) })
		}
	}
	opts := a.opts.Conn
	opts.Transport = transport
	if opts.Handler != nil {
		opts.Handler = func(c *remoting.Conn, req *remoting.Command) {
			a.handlers.RLock()
			defer a.handlers.RUnlock()
			if a.ctx.Err() == nil {
				announce(c)
				a.opts.Conn.Handler(c, req)
			}
		}
	}
	c, err := remoting.NewConn(conn, opts)
	if err != nil {
		a.report(err)
		return nil
	}
	announce(c)
	return c
}
