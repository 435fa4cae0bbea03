package cluster

import (
	"context"
	"slices"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/remoting"
)

// UnknownSize is the ExpectedBytes of a pull that cannot tell how large its answer will be.
const UnknownSize = -1

// A Pull is a request whose answer carries messages.
type Pull struct {
	Request *remoting.Command
	// Timeout is the limit of CallFor.
	Timeout time.Duration
	// Queue says whose turn the pull takes when it has to wait.
	Queue rocketmq.Queue
	// ExpectedBytes is about how large the answer will be, or UnknownSize. A pull that expects nothing soon, such as a
	// long poll, has zero, and is sent at once.
	ExpectedBytes int
}

// Pull is like CallFor, but first waits until the link to addr has room for the answer. So the answers to other
// requests are not stuck behind many messages.
func (c *Client) Pull(ctx context.Context, addr string, pull Pull) (*remoting.Command, error) {
	resp, err := c.pullOnce(ctx, addr, pull)
	if isGoAway(resp) {
		return c.pullOnce(ctx, addr, pull)
	}
	return resp, err
}

func (c *Client) pullOnce(ctx context.Context, addr string, pull Pull) (*remoting.Command, error) {
	conn, timeLeft, err := c.connectWithin(ctx, withHeartbeats(addr), pull.Timeout)
	if err != nil {
		return nil, err
	}
	pull.Timeout = timeLeft
	if conn.lanes != nil {
		return conn.pullInLane(ctx, pull)
	}
	return conn.pullInWindow(ctx, pull)
}

// pullInLane sends a pull to c's proxy, on another connection than c.
func (c *connection) pullInLane(ctx context.Context, pull Pull) (resp *remoting.Command, err error) {
	to := withoutHeartbeats(c.addr)
	if pull.ExpectedBytes == 0 {
		to.lane = c.lanes.takeForLongPoll()
	} else {
		to.lane, err = c.lanes.takeForBacklog(ctx, pull.Queue)
	}
	if err != nil {
		return nil, notSent(c.wrapError(err))
	}
	defer c.lanes.giveBack(to.lane)
	return c.client.callOnce(ctx, to, pull.Request, pull.Timeout)
}

// pullInWindow sends a pull on c, once c's window has room for the answer.
func (c *connection) pullInWindow(ctx context.Context, pull Pull) (resp *remoting.Command, err error) {
	share := c.window.enter(pull.Queue.Topic, pull.ExpectedBytes)
	defer func() {
		if resp == nil {
			c.window.leave(share, 0, false)
		} else {
			c.window.leave(share, len(resp.Body), true)
		}
	}()

	timeLeft := pull.Timeout
	if share.ready != nil {
		timeLeft, err = c.awaitTurn(ctx, share.ready, timeLeft)
	}
	if err != nil {
		return nil, err
	}
	return c.roundTrip(ctx, pull.Request, timeLeft)
}

// awaitTurn waits until ready is closed. Only the time since the server last sent anything counts against limit, and
// awaitTurn returns what is left of that. So a pull that waits notices a dead server as soon as one that was sent.
func (c *connection) awaitTurn(ctx context.Context, ready <-chan struct{}, limit time.Duration) (time.Duration, error) {
	start := time.Now()
	timeLeft := func() time.Duration { return limit - min(time.Since(start), time.Since(c.socket.LastRead())) }
	timer := time.NewTimer(limit)
	defer timer.Stop()
	for {
		select {
		case <-ready:
			return timeLeft(), nil
		case <-ctx.Done():
			return 0, notSent(c.wrapError(ctx.Err()))
		case <-c.socket.Done():
			return 0, notSent(c.wrapError(c.socket.Err()))
		case <-timer.C:
		}
		left := timeLeft()
		if left <= 0 {
			return 0, notSent(c.wrapError(noAnswer(start, context.DeadlineExceeded)))
		}
		timer.Reset(left)
	}
}

// isFromProxy reports whether a proxy has answered a heartbeat or a probe. A proxy adds its region to every answer,
// and a broker only to the answer to a send.
func isFromProxy(resp *remoting.Command) bool {
	if resp == nil {
		return false
	}
	return slices.ContainsFunc(resp.Fields, func(f remoting.Field) bool { return f.Key == protocol.PropRegion })
}
