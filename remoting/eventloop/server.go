package eventloop

import (
	"bytes"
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

// A Server accepts remoting connections on one address.
type Server struct {
	listener   net.Listener
	opts       remoting.Options
	accepted   func(*remoting.Conn)
	permissive bool
	transport  Transport

	ctx      context.Context // ends on Close
	cancel   context.CancelFunc
	workers  sync.WaitGroup
	handlers sync.RWMutex // read-locked around each call of the Handler
}

// Listen serves connections to addr, where port 0 picks a free port. With opts.TLS it serves TLS only.
// opts.Transport is not used: a server has its own loop. If accepted is not nil, it gets each connection before the
// Handler gets a request from it; like the Handler it must not block, and may run for several connections at once.
func Listen(addr string, opts remoting.Options, accepted func(*remoting.Conn)) (*Server, error) {
	return listen(addr, opts, accepted, false)
}

// ListenPermissive is like [Listen], but with opts.TLS it serves plain connections too, as RocketMQ does by default.
// A connection is then accepted when its first byte shows which kind it is.
func ListenPermissive(addr string, opts remoting.Options, accepted func(*remoting.Conn)) (*Server, error) {
	return listen(addr, opts, accepted, true)
}

func listen(addr string, opts remoting.Options, accepted func(*remoting.Conn), permissive bool) (*Server, error) {
	if opts.MaxFrameBytes < 0 {
		return nil, fmt.Errorf("MaxFrameBytes is negative: %d", opts.MaxFrameBytes)
	}
	if t := opts.TLS; t != nil && len(t.Certificates) == 0 && t.GetCertificate == nil && t.GetConfigForClient == nil {
		return nil, errors.New("the TLS configuration has no certificate")
	}
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return nil, err
	}
	s := &Server{listener: listener, opts: opts, accepted: accepted, permissive: permissive}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	s.workers.Go(s.acceptLoop)
	return s, nil
}

// Addr returns the address on which s listens.
func (s *Server) Addr() netip.AddrPort {
	addr := s.listener.Addr().(*net.TCPAddr).AddrPort()
	return netip.AddrPortFrom(addr.Addr().Unmap(), addr.Port())
}

// Close frees the address, ends every connection and waits for running calls of the Handler, which therefore must
// not call it. It may be repeated.
func (s *Server) Close() error {
	s.cancel()
	s.listener.Close()
	s.workers.Wait()
	err := s.transport.Close()
	s.handlers.Lock()
	defer s.handlers.Unlock()
	return err
}

func (s *Server) acceptLoop() {
	for s.ctx.Err() == nil {
		conn, err := s.listener.Accept()
		switch {
		case err != nil:
			s.report(err)
			select {
			case <-s.ctx.Done():
			case <-time.After(acceptPause):
			}
		case s.opts.TLS == nil:
			s.open(conn, &s.transport)
		default:
			s.workers.Go(func() { s.serveTLS(conn) })
		}
	}
}

func (s *Server) report(err error) {
	if s.ctx.Err() == nil {
		slog.Warn("cannot accept a connection", "addr", s.Addr(), "error", err)
	}
}

// serveTLS owns conn until it ends, or turns out to be plain and joins the loop.
func (s *Server) serveTLS(conn net.Conn) {
	defer context.AfterFunc(s.ctx, func() { conn.Close() })()
	stream := conn
	if s.permissive {
		first := make([]byte, 1)
		if _, err := io.ReadFull(conn, first); err != nil {
			conn.Close()
			return
		}
		if first[0] != tlsHandshake {
			s.open(conn, resumedTransport{&s.transport, first})
			return
		}
		stream = resumedConn{conn, io.MultiReader(bytes.NewReader(first), conn)}
	}
	if c := s.open(tls.Server(stream, s.opts.TLS), nil); c != nil {
		<-c.Done()
	}
}

func (s *Server) open(conn net.Conn, transport remoting.Transport) *remoting.Conn {
	// The first request may arrive before NewConn returns.
	var once sync.Once
	announce := func(c *remoting.Conn) {
		if s.accepted != nil {
			once.Do(func() { s.accepted(c) })
		}
	}
	opts := s.opts
	opts.Transport = transport
	if opts.Handler != nil {
		opts.Handler = func(c *remoting.Conn, req *remoting.Command) {
			s.handlers.RLock()
			defer s.handlers.RUnlock()
			if s.ctx.Err() == nil {
				announce(c)
				s.opts.Handler(c, req)
			}
		}
	}
	c, err := remoting.NewConn(conn, opts)
	if err != nil {
		s.report(err)
		return nil
	}
	announce(c)
	return c
}

// A resumedConn gives back the bytes that were read to tell TLS from plain.
type resumedConn struct {
	net.Conn
	stream io.Reader
}

func (c resumedConn) Read(p []byte) (int, error) { return c.stream.Read(p) }

// A resumedTransport does the same for a plain connection.
type resumedTransport struct {
	remoting.Transport
	first []byte
}

func (t resumedTransport) Attach(conn net.Conn, recv func([]byte), closed func(error)) (remoting.Link, error) {
	return t.Transport.Attach(conn, func(p []byte) {
		if t.first != nil {
			recv(t.first)
			t.first = nil
		}
		recv(p)
	}, closed)
}
