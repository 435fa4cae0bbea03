package cluster

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/backoff"
	"github.com/rocketmq/rocketmq/internal/bodypool"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/remoting"
)

const (
	// maxHeartbeatInterval is far below the two minutes after which a broker drops a member.
	maxHeartbeatInterval = 30 * time.Second
	// maxSilence is how long a broker may send nothing before a heartbeat tests the connection.
	maxSilence = 10 * time.Second
)

// A connection is one connection to a server, from its dial to its end. It is never dialled a second time. Its
// goroutine is run. Its methods need no lock.
type connection struct {
	endpoint
	client *Client

	inUse  context.Context // ends when the connection is retired, or the client is closed
	endUse context.CancelFunc

	openDone chan struct{} // closed when opening has ended; the next four do not change after that
	socket   *remoting.Conn
	window   *pullWindow // nil unless the connection carries heartbeats to a broker
	lanes    *proxyLanes // nil unless it carries heartbeats to a proxy
	openErr  error

	version         atomic.Int32  // the server's version number, from its first answer that has one
	heartbeatFailed atomic.Bool   // the last heartbeat failed
	heartbeatTurn   chan struct{} // holds a token during a heartbeat, so that an old one cannot arrive after a new one
	listings        listings
	silentTimeout   chan struct{} // gets a token when a call timed out, and nothing at all arrived while it waited
}

func newConnection(client *Client, to endpoint) *connection {
	inUse, endUse := context.WithCancel(client.lifetime)
	return &connection{
		endpoint:      to,
		client:        client,
		inUse:         inUse,
		endUse:        endUse,
		openDone:      make(chan struct{}),
		heartbeatTurn: make(chan struct{}, 1),
		silentTimeout: make(chan struct{}, 1),
	}
}

func (c *connection) isOpening() bool {
	select {
	case <-c.openDone:
		return false
	default:
		return true
	}
}

// hasEnded reports whether the connection could not be opened, or was open and is now lost.
func (c *connection) hasEnded() bool {
	if c.isOpening() {
		return false
	}
	return c.openErr != nil || c.socket.Err() != nil
}

// waitOpen waits until opening has ended, and returns its error. If it has ended already, ctx does not matter.
func (c *connection) waitOpen(ctx context.Context) error {
	if !c.isOpening() {
		return c.openErr
	}
	select {
	case <-c.openDone:
		return c.openErr
	case <-ctx.Done():
		return fmt.Errorf("connect to %s: %w", c.addr, ctx.Err())
	}
}

func (c *connection) serverVersion() int { return int(c.version.Load()) }

// run opens the connection, looks after it while it is in use, and closes it.
func (c *connection) run() {
	client := c.client
	defer client.connections.retire(c)

	refusal, err := c.open()
	c.openErr = err
	c.recordOpening()
	close(c.openDone)
	if err != nil {
		if c.heartbeats {
			client.routes.brokerLost(c.addr)
		}
		return
	}
	defer c.socket.Close()

	if c.heartbeats {
		client.notifyChange()
		c.recordHeartbeat(refusal)
		c.keepAlive()
		client.reach.markEnded(c.addr)
		client.routes.brokerLost(c.addr)
	} else {
		select {
		case <-c.silentTimeout:
			return // no heartbeat can test this connection, so close it at once
		case <-c.socket.Done():
		case <-c.inUse.Done():
		}
	}
	if c.socket.Err() == nil {
		// The connection is retired, but the server may still answer the calls that it has accepted.
		_ = backoff.Sleep(client.lifetime, client.cfg.RequestTimeout)
	}
}

// recordOpening must come before the calls go on, so that SendHealth agrees with what they return.
func (c *connection) recordOpening() {
	switch {
	case !c.heartbeats:
	case c.openErr != nil:
		c.client.reach.markFailed(c.addr, c.openErr)
	default:
		c.client.reach.markConnected(c.addr)
	}
}

// open dials the server. To a broker it also sends the first heartbeat, before any call can use the connection.
//
// If the broker refuses that heartbeat, open returns the refusal and no error. The connection stays usable, so that
// each call gets the broker's own answer.
func (c *connection) open() (refusal, err error) {
	cfg := c.client.Config()
	ctx, cancel := context.WithTimeout(c.client.lifetime, cfg.RequestTimeout)
	defer cancel()
	c.socket, err = remoting.Dial(bodypool.NewContext(ctx, c.client.opts.Bodies), c.addr, remoting.Options{
		Dial:               guardDial(cfg.Dial),
		Transport:          cfg.Transport,
		TLS:                cfg.TLS,
		MaxFrameBytes:      cfg.MaxFrameBytes,
		SkipLargeResponses: true,
		Handler: func(socket *remoting.Conn, req *remoting.Command) {
			c.client.serve(&Request{Command: req, Addr: c.addr, conn: socket})
		},
	})
	if err != nil {
		return nil, err
	}
	c.client.reach.markReached(c.addr)
	if !c.heartbeats {
		return nil, nil
	}

	start := time.Now()
	c.heartbeatTurn <- struct{}{}
	resp, err := c.roundTrip(ctx, c.heartbeatRequest(), cfg.RequestTimeout)
	<-c.heartbeatTurn
	if isFromProxy(resp) {
		c.lanes = new(proxyLanes)
	} else {
		c.window = newPullWindow(c.socket.LastRead, time.Since(start))
	}
	if err == nil {
		return nil, nil
	}
	if code, answered := Code(err); answered && code != protocol.GoAway {
		return err, nil
	}
	c.socket.Close()
	return nil, fmt.Errorf("first heartbeat: %w", err)
}

// keepAlive sends heartbeats until the connection is retired or lost. It closes the connection if a heartbeat times
// out and nothing at all arrived in that time.
func (c *connection) keepAlive() {
	lastHeartbeat := time.Now()
	failures := 0
	for {
		due := lastHeartbeat.Add(c.heartbeatInterval(failures))
		ended := c.waitForHeartbeat(due)
		if ended {
			return
		}

		lastHeartbeat = time.Now()
		err := c.sendHeartbeat(c.inUse)
		if err == nil {
			failures = 0
		} else {
			failures++
		}
		if errors.Is(err, ErrNoAnswer) && c.isSilentSince(lastHeartbeat) {
			c.socket.Close()
		}
		if c.inUse.Err() == nil {
			c.recordHeartbeat(err)
		}
	}
}

// heartbeatInterval is the time between two heartbeats. It is shorter after a failure.
func (c *connection) heartbeatInterval(failures int) time.Duration {
	interval := min(c.client.cfg.RouteRefresh, maxHeartbeatInterval)
	if c.heartbeatFailed.Load() {
		return backoff.Delay(failures, time.Second, interval)
	}
	return interval
}

// waitForHeartbeat waits until due. It returns earlier if the broker is silent, so that a heartbeat tests the
// connection. It reports whether the connection was retired or lost while it waited.
func (c *connection) waitForHeartbeat(due time.Time) (ended bool) {
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		untilTooSilent := max(time.Until(c.socket.LastRead().Add(maxSilence)), time.Second)
		timer.Reset(min(time.Until(due), untilTooSilent))
		select {
		case <-c.inUse.Done():
			return true
		case <-c.socket.Done():
			return true
		case <-c.silentTimeout:
			return false
		case now := <-timer.C:
			tooSilent := now.Sub(c.socket.LastRead()) >= maxSilence
			if tooSilent || !now.Before(due) {
				return false
			}
		}
	}
}

// isSilentSince reports whether nothing has arrived after t.
func (c *connection) isSilentSince(t time.Time) bool { return !c.socket.LastRead().After(t) }

// recordHeartbeat takes the result of a heartbeat. Of several failures in a row, only the first goes to OnError. The
// first success after them goes to OnChange, because the client may have joined its groups only now.
func (c *connection) recordHeartbeat(err error) {
	broker := rocketmq.Queue{Broker: c.client.BrokerAt(c.addr)}
	failed := err != nil
	failedBefore := c.heartbeatFailed.Swap(failed)
	switch {
	case failed && !failedBefore:
		c.client.beginFault(c.addr, &rocketmq.OpError{Op: "heartbeat", Queue: broker, Err: err})
	case !failed && failedBefore:
		c.client.notifyChange()
	}
	if !failed {
		c.client.endFault("heartbeat", c.addr, broker)
	}
}

// sendHeartbeat waits for its turn, and then announces the groups that the client has at that moment.
func (c *connection) sendHeartbeat(ctx context.Context) error {
	return c.inHeartbeatTurn(ctx, func() error {
		_, err := c.roundTrip(c.client.lifetime, c.heartbeatRequest(), c.client.cfg.RequestTimeout)
		return err
	})
}

// inHeartbeatTurn runs a request that changes the client's groups, while no other is under way. If ctx ends, the request
// goes on and keeps the turn, because the broker will run it all the same.
func (c *connection) inHeartbeatTurn(ctx context.Context, request func() error) error {
	select {
	case c.heartbeatTurn <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	result := make(chan error, 1)
	started := c.client.goroutines.start(func() {
		result <- request()
		<-c.heartbeatTurn
	})
	if !started {
		<-c.heartbeatTurn
		return notSent(rocketmq.ErrClosed)
	}
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// roundTrip signs req, sends it, and waits up to limit for the response. Its errors are those of Client.Call.
func (c *connection) roundTrip(ctx context.Context, req *remoting.Command, limit time.Duration) (*remoting.Command, error) {
	req, err := c.client.sign(ctx, req, limit)
	if err != nil {
		return nil, notSent(err)
	}
	start := time.Now()
	resp, err := c.socket.CallWithin(ctx, req, limit)
	if err != nil {
		if reachedOwnLimit(ctx, err) {
			err = noAnswer(start, err)
			if c.isSilentSince(start) {
				signal(c.silentTimeout)
			}
		}
		return nil, c.wrapError(err)
	}
	// A later answer may be a consumer's, which a broker passes on with that consumer's version.
	c.version.CompareAndSwap(0, int32(resp.Version))
	if resp.Code == protocol.Success {
		return resp, nil
	}
	if resp.Code == protocol.GoAway {
		c.client.connections.retire(c)
	}
	return resp, &rocketmq.BrokerError{Code: int(resp.Code), Remark: resp.Remark, Addr: c.addr}
}

// reachedOwnLimit reports whether a call failed with err at its own time limit, and not because its caller gave up.
func reachedOwnLimit(ctx context.Context, err error) bool {
	if ctx.Err() != nil {
		return errors.Is(context.Cause(ctx), ErrNoAnswer)
	}
	return errors.Is(err, context.DeadlineExceeded)
}

// oneway signs req and writes it. It waits up to limit for a socket that takes nothing.
func (c *connection) oneway(ctx context.Context, req *remoting.Command, limit time.Duration) error {
	signed, err := c.client.sign(ctx, req, limit)
	if err != nil {
		return notSent(err)
	}
	oneway := *signed
	oneway.Oneway = true
	if _, err := c.socket.CallWithin(ctx, &oneway, limit); err != nil {
		return c.wrapError(err)
	}
	return nil
}

// wrapError adds the server's address to an error from the socket, and makes it match the errors of package rocketmq.
func (c *connection) wrapError(err error) error {
	if errors.Is(err, remoting.ErrFrameTooLarge) {
		err = fmt.Errorf("%w for Config.MaxFrameBytes: %w", rocketmq.ErrTooLarge, err)
	}
	return fmt.Errorf("%s: %w", c.addr, c.client.markIfClosed(err))
}
