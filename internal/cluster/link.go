package cluster

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/backoff"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/remoting"
)

const (
	// maxHeartbeatGap is well inside the two minutes after which a broker drops a member.
	maxHeartbeatGap = 30 * time.Second
	// quietLimit is how long a broker may be silent before a heartbeat tests the connection.
	quietLimit = 10 * time.Second
)

// An endpoint identifies a link. A broker counts members by connection, so exactly one to it carries heartbeats.
type endpoint struct {
	addr       string
	heartbeats bool
}

// A link is one connection, from its dialling to its end. Its goroutine is Client.runLink.
type link struct {
	endpoint
	ready chan struct{} // closed once conn or err is set
	conn  *remoting.Conn
	err   error

	version atomic.Int32       // the peer's, from its answers
	refused atomic.Bool        // the last heartbeat failed
	beating chan struct{}      // held during a heartbeat, so that an old one cannot overtake a new one
	suspect chan struct{}      // a call has timed out in silence
	retire  context.CancelFunc // the peer is going away, or is no longer needed
}

func (l *link) wait(ctx context.Context) error {
	select {
	case <-l.ready:
		return l.err
	default:
	}
	select {
	case <-l.ready:
		return l.err
	case <-ctx.Done():
		return fmt.Errorf("connect to %s: %w", l.addr, ctx.Err())
	}
}

// ended reports whether the link had a connection and lost it.
func (l *link) ended() bool {
	select {
	case <-l.ready:
		return l.err != nil || l.conn.Err() != nil
	default:
		return false
	}
}

// readyLink returns the link to a broker if it can be used now, or nil.
func (c *Client) readyLink(addr string) *link {
	c.mu.RLock()
	l := c.links[endpoint{addr, true}]
	c.mu.RUnlock()
	if l != nil {
		select {
		case <-l.ready:
			if !l.ended() {
				return l
			}
		default:
		}
	}
	return nil
}

// linkTo returns the link to an endpoint, and starts one if there is none. It may not be ready yet.
func (c *Client) linkTo(to endpoint) (*link, error) {
	c.mu.RLock()
	l := c.links[to]
	c.mu.RUnlock()
	if l != nil && !l.ended() {
		return l, nil
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	if l := c.links[to]; l != nil && !l.ended() {
		return l, nil
	}
	inUse, retire := context.WithCancel(c.life)
	l = &link{endpoint: to, ready: make(chan struct{}), beating: make(chan struct{}, 1), suspect: make(chan struct{}, 1), retire: retire}
	if !c.spawn(func() { c.runLink(inUse, l) }) {
		return nil, rocketmq.ErrClosed
	}
	c.links[to] = l
	return l, nil
}

// connect returns a link that is ready. Its error matches ErrNotSent.
func (c *Client) connect(ctx context.Context, to endpoint) (*link, error) {
	l, err := c.linkTo(to)
	if err == nil {
		err = l.wait(ctx)
	}
	if err != nil {
		return nil, notSent(c.closedOr(err))
	}
	return l, nil
}

// drop stops new calls from using l.
func (c *Client) drop(l *link) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.links[l.endpoint] == l {
		delete(c.links, l.endpoint)
	}
	l.retire()
}

func (c *Client) runLink(inUse context.Context, l *link) {
	defer c.drop(l)
	refusal, err := c.open(l)
	l.err = err
	close(l.ready)
	if err != nil {
		if l.heartbeats {
			c.brokerLost(l.addr)
		}
		return
	}
	defer l.conn.Close()
	if l.heartbeats {
		c.changed()
		c.noteHeartbeat(l, refusal)
		c.keepAlive(inUse, l)
		c.brokerLost(l.addr)
	} else {
		select {
		case <-l.suspect:
			return
		case <-l.conn.Done():
		case <-inUse.Done():
		}
	}
	if l.conn.Err() == nil { // retired: calls that the peer accepted may still be answered
		_ = backoff.Sleep(c.life, c.cfg.RequestTimeout)
	}
}

// open dials, and introduces the client to a broker before any call can use the connection. A refused heartbeat
// leaves the link usable, so that each call gets the broker's own answer.
func (c *Client) open(l *link) (refusal, err error) {
	ctx, cancel := context.WithTimeout(c.life, c.cfg.RequestTimeout)
	defer cancel()
	l.conn, err = remoting.Dial(ctx, l.addr, remoting.Options{
		Transport: c.cfg.Transport, TLS: c.cfg.TLS, MaxFrameBytes: c.cfg.MaxFrameBytes,
		Handler: func(conn *remoting.Conn, req *remoting.Command) { c.serve(&Request{req, l.addr, conn}) },
	})
	if err != nil || !l.heartbeats {
		return nil, err
	}
	err = c.beat(ctx, l)
	if code, answered := Code(err); err == nil || answered && code != protocol.GoAway {
		return err, nil
	}
	l.conn.Close()
	return nil, fmt.Errorf("first heartbeat: %w", err)
}

// keepAlive sends heartbeats until the link ends, and closes a connection on which one times out in silence.
func (c *Client) keepAlive(inUse context.Context, l *link) {
	lastBeat, failures := time.Now(), 0
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		gap := min(c.cfg.RouteRefresh, maxHeartbeatGap)
		if l.refused.Load() {
			gap = min(gap, backoff.Delay(failures, time.Second, gap))
		}
		quietUntil := func() time.Time { return l.conn.LastRead().Add(quietLimit) }
		due := lastBeat.Add(gap)
		timer.Reset(min(time.Until(due), max(time.Until(quietUntil()), time.Second)))
		select {
		case <-inUse.Done():
			return
		case <-l.conn.Done():
			return
		case <-l.suspect:
		case now := <-timer.C:
			if now.Before(due) && now.Before(quietUntil()) {
				continue
			}
		}

		lastBeat = time.Now()
		err := c.beat(inUse, l)
		if failures++; err == nil {
			failures = 0
		}
		if errors.Is(err, errNoAnswer) && l.conn.LastRead().Before(lastBeat) {
			l.conn.Close()
		}
		if inUse.Err() == nil {
			c.noteHeartbeat(l, err)
		}
	}
}

// noteHeartbeat reports the first failure of a run. The end of a run may be the moment that the client joined.
func (c *Client) noteHeartbeat(l *link, err error) {
	switch wasRefused := l.refused.Swap(err != nil); {
	case err != nil && !wasRefused:
		c.Report(&rocketmq.OpError{Op: "heartbeat", Err: err})
	case err == nil && wasRefused:
		c.changed()
	}
}

func (c *Client) beat(ctx context.Context, l *link) error {
	select {
	case l.beating <- struct{}{}:
		defer func() { <-l.beating }()
	case <-ctx.Done():
		return ctx.Err()
	}
	_, err := c.exchange(ctx, l, c.heartbeatRequest(), c.cfg.RequestTimeout)
	return err
}

func (c *Client) heartbeatRequest() *remoting.Command {
	h := c.groups()
	if len(h.Producers)+len(h.Consumers) == 0 {
		return c.probe()
	}
	return protocol.NewCommand(protocol.ReqHeartbeat, nil, protocol.Marshal(h))
}

// probe returns a request that every broker and proxy serves to every account, and that changes nothing: it leaves
// a group that nobody joins. With access control on, 5.5.1 refuses a heartbeat that names no group.
func (c *Client) probe() *remoting.Command {
	return protocol.NewCommand(protocol.ReqUnregister, &protocol.UnregisterRequest{ClientID: c.ID(), ProducerGroup: "CLIENT_PROBE"}, nil)
}

func (c *Client) groups() (h protocol.Heartbeat) {
	c.mu.RLock()
	leaving := c.leaving
	c.mu.RUnlock()
	if c.opts.Groups != nil && !leaving {
		h = c.opts.Groups()
	}
	h.ClientID = c.ID()
	return h
}

// HeartbeatTo announces the client's groups, as they are now, to one broker.
func (c *Client) HeartbeatTo(ctx context.Context, addr string) error {
	l, err := c.connect(ctx, endpoint{addr, true})
	if err != nil {
		return err
	}
	return c.beat(ctx, l)
}

// Heartbeat does so to every broker of a watched topic and every other that is connected, all at once.
// It returns how many accepted, and the errors of the rest.
func (c *Client) Heartbeat(ctx context.Context) (accepted int, err error) {
	addrs := c.watchedAddrs()
	for _, l := range c.brokerLinks() {
		addrs[l.addr] = true
	}
	var (
		calls sync.WaitGroup
		mu    sync.Mutex
	)
	for addr := range addrs {
		calls.Go(func() {
			failure := c.HeartbeatTo(ctx, addr)
			mu.Lock()
			defer mu.Unlock()
			if err = errors.Join(err, failure); failure == nil {
				accepted++
			}
		})
	}
	calls.Wait()
	return accepted, err
}

func (c *Client) brokerLinks() []*link {
	c.mu.RLock()
	defer c.mu.RUnlock()
	var links []*link
	for _, l := range c.links {
		if l.heartbeats {
			links = append(links, l)
		}
	}
	return links
}
