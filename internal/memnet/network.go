// Package memnet is a network in memory, whose connections behave as TCP's do. Every wait is on a channel or a
// sync.Cond, so that inside a testing/synctest bubble, time moves on while the network is idle.
//
// net.Pipe would not do, because it has no buffer. Two ends that write at once, as in a TLS handshake that fails,
// would wait for each other.
package memnet

import (
	"context"
	"net"
	"net/netip"
	"sync"
	"syscall"
)

const (
	// backlog is how many connections may wait for Accept. Further ones are refused.
	backlog = 4096
	// The ports of the dialling ends are from firstDialPort on, as on most systems.
	firstDialPort = 49152
	dialPorts     = 1<<16 - firstDialPort
)

// A Network connects those who dial it to its listeners. Its addresses are an IP address and a port, and have nothing
// to do with the host's. The zero value works, and is safe for concurrent use.
type Network struct {
	mu         sync.Mutex // guards the fields below
	listeners  map[netip.AddrPort]*listener
	listenPort uint16 // the last one that Listen has picked
	dials      int
}

// Listen is like [net.Listen]. For port 0, it counts up from 1. No real server is likely to have such a port, so a
// client that dials the host by mistake is refused.
func (n *Network) Listen(network, addr string) (net.Listener, error) {
	at, err := netip.ParseAddrPort(addr)
	if err != nil {
		return nil, &net.OpError{Op: "listen", Net: network, Err: err}
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if at.Port() == 0 {
		at = n.freeAddrLocked(at.Addr())
	}
	if n.listeners[at] != nil {
		return nil, &net.OpError{Op: "listen", Net: network, Addr: net.TCPAddrFromAddrPort(at), Err: syscall.EADDRINUSE}
	}
	if n.listeners == nil {
		n.listeners = map[netip.AddrPort]*listener{}
	}
	l := &listener{network: n, addr: at, waiting: make(chan *conn, backlog)}
	n.listeners[at] = l
	return l, nil
}

// freeAddrLocked never picks a port twice, so a server that has stopped can have its port again.
func (n *Network) freeAddrLocked(ip netip.Addr) netip.AddrPort {
	for {
		n.listenPort++
		at := netip.AddrPortFrom(ip, n.listenPort)
		if n.listeners[at] == nil {
			return at
		}
	}
}

// Dial is like [net.Dialer.DialContext]. It never waits: an address with no listener is refused.
func (n *Network) Dial(ctx context.Context, network, addr string) (net.Conn, error) {
	if err := ctx.Err(); err != nil {
		return nil, &net.OpError{Op: "dial", Net: network, Err: err}
	}
	to, err := netip.ParseAddrPort(addr)
	if err != nil {
		return nil, &net.OpError{Op: "dial", Net: network, Err: err}
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	l := n.listeners[to]
	if l == nil || len(l.waiting) == backlog {
		return nil, &net.OpError{Op: "dial", Net: network, Addr: net.TCPAddrFromAddrPort(to), Err: syscall.ECONNREFUSED}
	}
	from := netip.AddrPortFrom(to.Addr(), uint16(firstDialPort+n.dials%dialPorts))
	n.dials++
	near, far := connect(from, to)
	l.waiting <- far
	return near, nil
}

type listener struct {
	network *Network
	addr    netip.AddrPort
	waiting chan *conn // sends and the close are under network.mu
}

func (l *listener) Addr() net.Addr { return net.TCPAddrFromAddrPort(l.addr) }

func (l *listener) Accept() (net.Conn, error) {
	c, open := <-l.waiting
	if !open {
		return nil, net.ErrClosed
	}
	return c, nil
}

// Close frees the address, and closes the connections that were not accepted.
func (l *listener) Close() error {
	n := l.network
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.listeners[l.addr] != l {
		return net.ErrClosed
	}
	delete(n.listeners, l.addr)
	close(l.waiting)
	for c := range l.waiting {
		c.Close()
	}
	return nil
}
