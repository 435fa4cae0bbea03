package eventloop

import (
	"net"
	"net/netip"

	"github.com/rocketmq/rocketmq/internal/acceptor"
	"github.com/rocketmq/rocketmq/remoting"
)

// A Server accepts remoting connections on one address.
type Server struct {
	acceptor *acceptor.Acceptor
}

// Listen serves connections to addr, where port 0 picks a free port. With opts.TLS it serves TLS only.
// opts.Dial and opts.Transport are not used: a server has its own loop. If accepted is not nil, it gets each connection
// before the Handler gets a request from it; like the Handler it must not block, and may run for several connections
// at once.
func Listen(addr string, opts remoting.Options, accepted func(*remoting.Conn)) (*Server, error) {
	return listen(addr, opts, accepted, false)
}

// ListenPermissive is like [Listen], but with opts.TLS it serves plain connections too, as RocketMQ does by default.
// A connection is then accepted when its first byte shows which kind it is.
func ListenPermissive(addr string, opts remoting.Options, accepted func(*remoting.Conn)) (*Server, error) {
	return listen(addr, opts, accepted, true)
}

func listen(addr string, opts remoting.Options, accepted func(*remoting.Conn), permissive bool) (*Server, error) {
	a, err := acceptor.Start(net.Listen, addr, acceptor.Options{Conn: opts, AllowPlain: permissive, Engine: New(), Accepted: accepted})
	if err != nil {
		return nil, err
	}
	return &Server{acceptor: a}, nil
}

// Addr returns the address on which s listens.
func (s *Server) Addr() netip.AddrPort { return s.acceptor.Addr() }

// Close frees the address, ends every connection and waits for running calls of the Handler, which therefore must
// not call it. It may be repeated.
func (s *Server) Close() error { return s.acceptor.Close() }
