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

// errNoAnswer is a call that used up its own time, rather than its caller's.
var errNoAnswer = errors.New("no answer")

// Code returns the response code in err, if a server's refusal is what it holds.
func Code(err error) (code int, answered bool) {
	var refusal *rocketmq.BrokerError
	if errors.As(err, &refusal) {
		return refusal.Code, true
	}
	return 0, false
}

// Call makes one attempt, of at most RequestTimeout, at a request to the broker at addr. A response with a code other
// than Success comes together with a *rocketmq.BrokerError. With no response, the error matches remoting.ErrNotSent
// if the broker cannot have run the request.
func (c *Client) Call(ctx context.Context, addr string, req *remoting.Command) (*remoting.Command, error) {
	return c.CallFor(ctx, addr, req, c.cfg.RequestTimeout)
}

// CallFor is Call with another time limit, such as that of a long poll.
func (c *Client) CallFor(ctx context.Context, addr string, req *remoting.Command, limit time.Duration) (*remoting.Command, error) {
	return c.call(ctx, endpoint{addr, true}, req, limit)
}

// CallMaster is Call to the master of q's broker. An error that hints at a stale route has q's topic fetched again.
func (c *Client) CallMaster(ctx context.Context, q rocketmq.Queue, req *remoting.Command) (*remoting.Command, error) {
	addr, err := c.Master(ctx, q)
	if err != nil {
		return nil, notSent(err)
	}
	resp, err := c.Call(ctx, addr, req)
	c.Observe(q.Topic, err)
	return resp, err
}

// Oneway sends a request that gets no response, and returns once it is written.
func (c *Client) Oneway(ctx context.Context, addr string, req *remoting.Command) error {
	ctx, cancel := context.WithTimeout(ctx, c.cfg.RequestTimeout)
	defer cancel()
	l, err := c.connect(ctx, endpoint{addr, true})
	if err != nil {
		return err
	}
	if req, err = c.sign(ctx, req); err != nil {
		return notSent(err)
	}
	if err = l.conn.Oneway(ctx, req); err != nil {
		return c.explain(l, err)
	}
	return nil
}

// Connect waits up to limit for a connection to the broker or proxy at addr, and returns its version number.
// Connecting goes on after the limit.
func (c *Client) Connect(ctx context.Context, addr string, limit time.Duration) (version int, err error) {
	l := c.readyLink(addr)
	if l == nil {
		ctx, cancel := context.WithTimeout(ctx, limit)
		defer cancel()
		if l, err = c.connect(ctx, endpoint{addr, true}); err != nil {
			return 0, err
		}
	}
	return int(l.version.Load()), nil
}

// IsV5 reports whether the broker or proxy at addr is of the 5.x line. It connects if need be.
func (c *Client) IsV5(ctx context.Context, addr string) (bool, error) {
	version, err := c.Connect(ctx, addr, c.cfg.RequestTimeout)
	return version >= protocol.FirstV5Version, err
}

// KnownV4 reports whether there is a connection to addr, and it leads to a 4.x broker.
func (c *Client) KnownV4(addr string) bool {
	l := c.readyLink(addr)
	return l != nil && l.version.Load() < protocol.FirstV5Version
}

func (c *Client) call(ctx context.Context, to endpoint, req *remoting.Command, limit time.Duration) (*remoting.Command, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, limit, errNoAnswer)
	defer cancel()
	for again := true; ; again = false {
		l, err := c.connect(ctx, to)
		if err != nil {
			return nil, err
		}
		resp, err := c.roundTrip(ctx, l, req)
		// A server that is going away has not run the request, and a balancer may lead a new connection elsewhere.
		if !again || resp == nil || resp.Code != protocol.GoAway {
			return resp, err
		}
	}
}

// exchange is one round trip on a given link.
func (c *Client) exchange(ctx context.Context, l *link, req *remoting.Command, limit time.Duration) (*remoting.Command, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, limit, errNoAnswer)
	defer cancel()
	return c.roundTrip(ctx, l, req)
}

func (c *Client) roundTrip(ctx context.Context, l *link, req *remoting.Command) (*remoting.Command, error) {
	req, err := c.sign(ctx, req)
	if err != nil {
		return nil, notSent(err)
	}
	start := time.Now()
	resp, err := l.conn.Call(ctx, req)
	if err != nil {
		if errors.Is(context.Cause(ctx), errNoAnswer) {
			err = fmt.Errorf("%w in %v: %w", errNoAnswer, time.Since(start).Round(time.Millisecond), err)
			if l.conn.LastRead().Before(start) {
				signal(l.suspect)
			}
		}
		return nil, c.explain(l, err)
	}
	if resp.Version != 0 {
		l.version.Store(int32(resp.Version))
	}
	if resp.Code == protocol.Success {
		return resp, nil
	}
	if resp.Code == protocol.GoAway {
		c.drop(l)
	}
	return resp, &rocketmq.BrokerError{Code: int(resp.Code), Remark: resp.Remark, Addr: l.addr}
}

// explain puts a connection's error in this library's terms.
func (c *Client) explain(l *link, err error) error {
	if errors.Is(err, remoting.ErrFrameTooLarge) {
		err = fmt.Errorf("%w for Config.MaxFrameBytes: %w", rocketmq.ErrTooLarge, err)
	}
	return fmt.Errorf("%s: %w", l.addr, c.closedOr(err))
}

// closedOr marks an error that Close may have caused.
func (c *Client) closedOr(err error) error {
	if c.life.Err() != nil && !errors.Is(err, rocketmq.ErrClosed) {
		return fmt.Errorf("%w: %w", rocketmq.ErrClosed, err)
	}
	return err
}

func (c *Client) sign(ctx context.Context, req *remoting.Command) (*remoting.Command, error) {
	if c.cfg.Credentials == nil {
		return req, nil
	}
	var keys rocketmq.Credentials
	err := safe.Call("Credentials.Retrieve", func() (err error) {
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

func notSent(err error) error {
	if errors.Is(err, remoting.ErrNotSent) {
		return err
	}
	return fmt.Errorf("%w: %w", remoting.ErrNotSent, err)
}

// signal leaves a token in a channel with room for one.
func signal(ch chan<- struct{}) {
	select {
	case ch <- struct{}{}:
	default:
	}
}
