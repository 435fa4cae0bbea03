package remoting

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"

	"github.com/rocketmq/rocketmq/internal/bodypool"
)

// Dial connects to addr, a host and port. The context bounds the connecting and the TLS handshake only.
func Dial(ctx context.Context, addr string, opts Options) (*Conn, error) {
	bodies := bodypool.FromContext(ctx)
	if opts.TLS == nil {
		conn, err := opts.dialPlain(ctx, addr)
		if err != nil {
			return nil, err
		}
		return open(conn, opts, addr, bodies)
	}
	conn, err := opts.dialTLS(ctx, addr)
	if err != nil {
		return nil, fmt.Errorf("TLS connection to %s: %w", addr, err)
	}
	return open(conn, opts, addr, bodies)
}

func (o *Options) dialPlain(ctx context.Context, addr string) (net.Conn, error) {
	conn, err := o.connect(ctx, addr)
	if err != nil {
		return nil, err
	}
	limitUnsent(conn)
	return conn, nil
}

func (o *Options) connect(ctx context.Context, addr string) (net.Conn, error) {
	if o.Dial == nil {
		return new(net.Dialer).DialContext(ctx, "tcp", addr)
	}
	conn, err := o.Dial(ctx, "tcp", addr)
	if err != nil {
		return nil, fmt.Errorf("dial %s: %w", addr, err)
	}
	if conn == nil {
		return nil, fmt.Errorf("dial %s: Dial returned neither a connection nor an error", addr)
	}
	return conn, nil
}

func (o *Options) dialTLS(ctx context.Context, addr string) (net.Conn, error) {
	config := o.TLS
	if config.ServerName == "" {
		host, _, err := net.SplitHostPort(addr)
		if err != nil {
			return nil, err
		}
		config = config.Clone()
		config.ServerName = host
	}
	plain, err := o.dialPlain(ctx, addr)
	if err != nil {
		return nil, err
	}
	secure := tls.Client(plain, config)
	if err := secure.HandshakeContext(ctx); err != nil {
		plain.Close()
		return nil, err
	}
	return secure, nil
}
