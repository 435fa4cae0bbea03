package mockbroker

import (
	"net"
	"net/netip"

	"github.com/rocketmq/rocketmq/internal/acceptor"
	"github.com/rocketmq/rocketmq/remoting"
	"github.com/rocketmq/rocketmq/remoting/eventloop"
)

// firstAddr returns Options.Addr with its host resolved.
func (c *Cluster) firstAddr() (*net.TCPAddr, error) {
	if !c.opts.InMemory {
		return net.ResolveTCPAddr("tcp", c.opts.Addr)
	}
	// A network in memory has no host names, and no address that stands for all others.
	addr, err := netip.ParseAddrPort(c.opts.Addr)
	if err != nil || addr.Addr().IsUnspecified() {
		return nil, &net.AddrError{Addr: c.opts.Addr, Err: "with InMemory, it must be one IP address and a port"}
	}
	return net.TCPAddrFromAddrPort(addr), nil
}

// listen starts to serve addr, in memory or on a socket.
func (c *Cluster) listen(addr string, handler remoting.Handler, accepted func(*remoting.Conn)) (*acceptor.Acceptor, error) {
	opts := acceptor.Options{
		Conn:       remoting.Options{TLS: c.opts.TLS, Handler: handler, MaxFrameBytes: max(16<<20, c.opts.MaxMessageBytes+1<<20)},
		AllowPlain: c.opts.AllowPlain,
		Accepted:   accepted,
	}
	if c.opts.InMemory {
		return acceptor.Start(c.network.Listen, addr, opts)
	}
	opts.Engine = eventloop.New()
	return acceptor.Start(net.Listen, addr, opts)
}
