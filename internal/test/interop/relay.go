package interop

import (
	"context"
	"errors"
	"net"
	"sync"
)

// A Relay stands between clients and servers. Its Listen method fits Options.Relay.
type Relay struct {
	serve   func(client, server net.Conn)
	ctx     context.Context
	cancel  context.CancelFunc
	workers sync.WaitGroup
}

// NewRelay returns a relay that hands each pair of connections to serve, and closes both when it returns.
func NewRelay(serve func(client, server net.Conn)) *Relay {
	r := &Relay{serve: serve}
	r.ctx, r.cancel = context.WithCancel(context.Background())
	return r
}

// BothWays makes a relay's serve function out of one that copies a direction. The first to end closes the other.
func BothWays(pipe func(dst, src net.Conn)) func(client, server net.Conn) {
	return func(client, server net.Conn) {
		var ways sync.WaitGroup
		for dst, src := range map[net.Conn]net.Conn{client: server, server: client} {
			ways.Go(func() {
				pipe(dst, src)
				dst.Close()
			})
		}
		ways.Wait()
	}
}

// Listen returns a new address, on the host of target, that leads to target.
func (r *Relay) Listen(target string) (string, error) {
	if err := checkLoopback([]string{target}); err != nil {
		return "", err
	}
	host, _, _ := net.SplitHostPort(target)
	l, err := net.Listen("tcp", hostPort(host, 0))
	if err != nil {
		return "", err
	}
	context.AfterFunc(r.ctx, func() { l.Close() })
	r.workers.Go(func() {
		for {
			client, err := l.Accept()
			if errors.Is(err, net.ErrClosed) {
				return
			}
			if err == nil {
				r.workers.Go(func() { r.forward(client, target) })
			}
		}
	})
	return l.Addr().String(), nil
}

func (r *Relay) forward(client net.Conn, target string) {
	defer client.Close()
	server, err := new(net.Dialer).DialContext(r.ctx, "tcp", target)
	if err != nil {
		return
	}
	defer server.Close()
	defer context.AfterFunc(r.ctx, func() {
		client.Close()
		server.Close()
	})()
	r.serve(client, server)
}

// Close ends every connection.
func (r *Relay) Close() {
	r.cancel()
	r.workers.Wait()
}
