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
	// FollowsSilence says that the queue's last pull got no answer. Through a proxy it then takes no lane from a backlog.
	FollowsSilence bool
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
	switch {
	case conn.lanes == nil:
		return conn.pullInWindow(ctx, pull)
	case pull.ExpectedBytes == 0 || pull.FollowsSilence:
		return conn.pullInLongPollLane(ctx, pull)
	default:
		return conn.pullInBacklogLane(ctx, pull)
	}
}

// pullInLongPollLane sends a pull to c's proxy at once, on another connection than c.
func (c *connection) pullInLongPollLane(ctx context.Context, pull Pull) (*remoting.Command, error) {
	taken := c.lanes.takeForLongPoll()
	defer c.lanes.giveBackLongPoll(taken)
	return c.client.callOnce(ctx, inLane(c.addr, taken), pull.Request, pull.Timeout)
}

// pullInBacklogLane sends a pull to c's proxy, once one of its broker's lanes is free.
func (c *connection) pullInBacklogLane(ctx context.Context, pull Pull) (*remoting.Command, error) {
	broker := c.client.BrokerFor(pull.Queue).Name
	claim := c.lanes.claim(pull.Queue.Topic, broker)
	defer c.lanes.release(claim)
	lastRead := func() time.Time { return c.lastReadOnLanes(broker) }
	timeLeft, err := c.awaitTurn(ctx, claim.ready, pull.Timeout, lastRead)
	if err != nil {
		return nil, err
	}
	return c.client.callOnce(ctx, inLane(c.addr, claim.lane), pull.Request, timeLeft)
}

// lastReadOnLanes returns when c's proxy last sent anything of a broker's backlog.
func (c *connection) lastReadOnLanes(broker string) (last time.Time) {
	for i := range backlogLanes {
		conn := c.client.connections.findOpen(inLane(c.addr, lane{broker: broker, number: i + 1}))
		if conn != nil && !conn.isSilentSince(last) {
			last = conn.socket.LastRead()
		}
	}
	return last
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
		timeLeft, err = c.awaitTurn(ctx, share.ready, timeLeft, c.socket.LastRead)
	}
	if err != nil {
		return nil, err
	}
	return c.roundTrip(ctx, pull.Request, timeLeft)
}

// awaitTurn waits until ready is closed. Only the time since the server last sent anything counts against limit, and
// awaitTurn returns what is left of that. So a pull that waits notices a dead server as soon as one that was sent.
func (c *connection) awaitTurn(ctx context.Context, ready <-chan struct{}, limit time.Duration, lastRead func() time.Time) (time.Duration, error) {
	start := time.Now()
	timeLeft := func() time.Duration { return limit - min(time.Since(start), time.Since(lastRead())) }
	timer := time.NewTimer(limit)
	defer timer.Stop()
	for isReady := false; ; {
		select {
		case <-ready:
			isReady = true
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
		if isReady {
			return left, nil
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
