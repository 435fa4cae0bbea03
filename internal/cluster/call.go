package cluster

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/internal/safe"
	"github.com/rocketmq/rocketmq/remoting"
)

// ErrNoAnswer marks a call that reached its own time limit, and not the deadline of its caller. A context that ends
// with this cause counts as the call's own limit too.
var ErrNoAnswer = errors.New("no answer")

// noAnswer makes err match ErrNoAnswer, for a call that began at start.
func noAnswer(start time.Time, err error) error {
	return fmt.Errorf("%w in %v: %w", ErrNoAnswer, time.Since(start).Round(time.Millisecond), err)
}

// Code returns the response code in err. answered is false if err does not hold a server's refusal.
func Code(err error) (code int, answered bool) {
	var refusal *rocketmq.BrokerError
	if errors.As(err, &refusal) {
		return refusal.Code, true
	}
	return 0, false
}

// Call sends req to the broker at addr, and waits up to RequestTimeout for the response. It does not retry.
// The time in which a slow link is busy with data does not count; see [remoting.Conn.CallWithin].
//
// A response with a code other than Success comes together with a *rocketmq.BrokerError. If there is no response and
// the broker cannot have run the request, the error matches remoting.ErrNotSent.
func (c *Client) Call(ctx context.Context, addr string, req *remoting.Command) (*remoting.Command, error) {
	return c.CallFor(ctx, addr, req, c.cfg.RequestTimeout)
}

// CallFor is like Call, but waits up to limit. A long poll, for example, needs more than RequestTimeout.
func (c *Client) CallFor(ctx context.Context, addr string, req *remoting.Command, limit time.Duration) (*remoting.Command, error) {
	return c.call(ctx, withHeartbeats(addr), req, limit)
}

// CallAside is like Call, on a connection that carries no heartbeats. So the server may be a name server.
func (c *Client) CallAside(ctx context.Context, addr string, req *remoting.Command) (*remoting.Command, error) {
	return c.call(ctx, withoutHeartbeats(addr), req, c.cfg.RequestTimeout)
}

// CallMaster is like Call, to the master that serves q. If the error suggests that the route of q's topic has changed,
// the route is fetched again in the background. If q has moved, the request is made again at its new leader.
func (c *Client) CallMaster(ctx context.Context, q rocketmq.Queue, req *remoting.Command) (*remoting.Command, error) {
	return c.callMaster(ctx, q, req, withHeartbeats)
}

// CallMasterAside is like CallMaster, on a connection that carries no messages. On a slow link, even one answer to a
// pull can take longer than a lock's lease.
func (c *Client) CallMasterAside(ctx context.Context, q rocketmq.Queue, req *remoting.Command) (*remoting.Command, error) {
	return c.callMaster(ctx, q, req, withoutHeartbeats)
}

func (c *Client) callMaster(ctx context.Context, q rocketmq.Queue, req *remoting.Command, at func(addr string) endpoint) (*remoting.Command, error) {
	addr, err := c.Master(ctx, q)
	if err != nil {
		return nil, notSent(err)
	}
	return c.callAbout(ctx, q, at(addr), req)
}

// Oneway sends a request that gets no response. It returns when the request is written.
func (c *Client) Oneway(ctx context.Context, addr string, req *remoting.Command) error {
	return c.OnewayFor(ctx, addr, req, c.cfg.RequestTimeout)
}

// OnewayFor is like Oneway, but waits up to limit for a socket that takes nothing.
func (c *Client) OnewayFor(ctx context.Context, addr string, req *remoting.Command, limit time.Duration) error {
	conn, timeLeft, err := c.connectWithin(ctx, withHeartbeats(addr), limit)
	if err != nil {
		return err
	}
	return conn.oneway(ctx, req, timeLeft)
}

// Connect waits up to limit for a connection to the broker or proxy at addr, and returns that server's version number.
// After the limit, the client goes on connecting in the background.
func (c *Client) Connect(ctx context.Context, addr string, limit time.Duration) (version int, err error) {
	conn, _, err := c.connectWithin(ctx, withHeartbeats(addr), limit)
	if err != nil {
		return 0, err
	}
	return conn.serverVersion(), nil
}

// IsV5 reports whether the broker or proxy at addr runs RocketMQ 5.x. It connects if there is no connection yet.
func (c *Client) IsV5(ctx context.Context, addr string) (bool, error) {
	version, err := c.Connect(ctx, addr, c.cfg.RequestTimeout)
	return version >= protocol.FirstV5Version, err
}

// KnownV4 reports whether there is an open connection to addr, and the broker there runs RocketMQ 4.x.
func (c *Client) KnownV4(addr string) bool {
	conn := c.connections.findOpen(withHeartbeats(addr))
	return conn != nil && conn.serverVersion() < protocol.FirstV5Version
}

// call sends req to an endpoint. The connection and the response share limit. After a GoAway, the limit begins again.
func (c *Client) call(ctx context.Context, to endpoint, req *remoting.Command, limit time.Duration) (*remoting.Command, error) {
	resp, err := c.callOnce(ctx, to, req, limit)
	if isGoAway(resp) {
		return c.callOnce(ctx, to, req, limit)
	}
	return resp, err
}

// isGoAway reports whether the server is shutting down, and has not run the request. The request is worth repeating at
// once, because a load balancer may lead a new connection to another server.
func isGoAway(resp *remoting.Command) bool { return resp != nil && resp.Code == protocol.GoAway }

func (c *Client) callOnce(ctx context.Context, to endpoint, req *remoting.Command, limit time.Duration) (*remoting.Command, error) {
	conn, timeLeft, err := c.connectWithin(ctx, to, limit)
	if err != nil {
		return nil, err
	}
	return conn.roundTrip(ctx, req, timeLeft)
}

// connectWithin is like connect, but waits only up to limit. It returns how much of limit is left.
func (c *Client) connectWithin(ctx context.Context, to endpoint, limit time.Duration) (*connection, time.Duration, error) {
	if conn := c.connections.findOpen(to); conn != nil {
		return conn, limit, nil
	}
	deadline := time.Now().Add(limit)
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	conn, err := c.connect(ctx, to)
	return conn, time.Until(deadline), err
}

// connect returns an open connection to an endpoint. Its error matches remoting.ErrNotSent.
func (c *Client) connect(ctx context.Context, to endpoint) (*connection, error) {
	conn, err := c.connections.findOrDial(to)
	if err != nil {
		return nil, notSent(err)
	}
	if err := conn.waitOpen(ctx); err != nil {
		return nil, notSent(c.markIfClosed(c.explainUnreachable(to.addr, err)))
	}
	return conn, nil
}

// sign returns a signed copy of req, or req itself if the client has no credentials. It waits up to limit for them.
func (c *Client) sign(ctx context.Context, req *remoting.Command, limit time.Duration) (*remoting.Command, error) {
	if c.cfg.Credentials == nil {
		return req, nil
	}
	if keys, isFixed := c.cfg.Credentials.(rocketmq.Credentials); isFixed { // New has checked them
		return protocol.Signed(req, keys), nil
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	var keys rocketmq.Credentials
	err := safe.Isolate("Credentials.Retrieve", func() (err error) {
		keys, err = c.cfg.Credentials.Retrieve(ctx)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("retrieve credentials: %w", err)
	}
	if err := checkCredentials(keys); err != nil {
		return nil, err
	}
	return protocol.Signed(req, keys), nil
}

// markIfClosed makes err match rocketmq.ErrClosed if the client is closed, because Close may have caused it.
func (c *Client) markIfClosed(err error) error {
	if c.lifetime.Err() != nil && !errors.Is(err, rocketmq.ErrClosed) {
		return fmt.Errorf("%w: %w", rocketmq.ErrClosed, err)
	}
	return err
}

// notSent makes err match remoting.ErrNotSent.
func notSent(err error) error {
	if errors.Is(err, remoting.ErrNotSent) {
		return err
	}
	return fmt.Errorf("%w: %w", remoting.ErrNotSent, err)
}
