package cluster

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/backoff"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/remoting"
)

const (
	// newLeaderWait is how long AwaitNewLeader keeps asking. A new leader tells the name servers before the old one
	// refuses anything, so the first answer usually shows it.
	newLeaderWait    = time.Second
	firstLeaderPause = 20 * time.Millisecond
	// maxMovesFollowed bounds how often one request is repeated at a new leader.
	maxMovesFollowed = 3
	// maxForwardRetries bounds how often a request is repeated that the leader failed to forward.
	maxForwardRetries = 2
)

// IsNotLeader reports whether err is a broker's answer that it does not lead a static topic's queue.
func IsNotLeader(err error) bool {
	if err == nil {
		return false
	}
	code, _ := Code(err)
	return code == protocol.NotLeaderForQueue
}

// AwaitNewLeader takes the error of a request about q to the server at addr. If that server no longer leads q, it
// fetches the route until another broker does, for a short time. It reports whether the request should be repeated there.
func (c *Client) AwaitNewLeader(ctx context.Context, q rocketmq.Queue, addr string, err error) bool {
	if !IsNotLeader(err) || !protocol.IsLogical(q) {
		return false
	}
	hasMoved := func() bool {
		master := c.BrokerFor(q).Master
		return master != "" && master != addr
	}
	ctx, cancel := context.WithTimeout(ctx, newLeaderWait)
	defer cancel()
	for fetches := 0; !hasMoved(); fetches++ {
		if fetches > 0 && backoff.Sleep(ctx, backoff.Delay(fetches, firstLeaderPause, newLeaderWait)) != nil {
			return hasMoved()
		}
		// If the name servers fail, the maintainer's own refresh reports that.
		_, _ = c.shareFetch(ctx, "leaders of "+q.Topic, func() (*Route, error) { return c.Refresh(c.lifetime, q.Topic) })
	}
	return true
}

// FollowMoves makes a request about q at addr. If q has moved to another broker, it makes the request again there.
func (c *Client) FollowMoves(ctx context.Context, q rocketmq.Queue, addr string, request func(addr string) (*remoting.Command, error)) (*remoting.Command, error) {
	resp, err := request(addr)
	for moves := 0; moves < maxMovesFollowed && c.AwaitNewLeader(ctx, q, addr, err); moves++ {
		addr = c.BrokerFor(q).Master
		resp, err = request(addr)
	}
	for retries := 0; retries < maxForwardRetries && isForwardFailure(err); retries++ {
		resp, err = request(addr)
	}
	return resp, ExplainNotLeader(q, err)
}

// isForwardFailure reports whether a leader could not pass a request on to the broker of an old segment. That happens now
// and then between healthy brokers. A leader forwards only pulls and requests about offsets, which are safe to repeat.
func isForwardFailure(err error) bool {
	if err == nil {
		return false
	}
	var refusal *rocketmq.BrokerError
	return errors.As(err, &refusal) && strings.Contains(refusal.Remark, "RpcException")
}

// ExplainNotLeader adds the likely cause to an error of IsNotLeader that has lasted. It returns any other error as it is.
func ExplainNotLeader(q rocketmq.Queue, err error) error {
	switch {
	case !IsNotLeader(err):
		return err
	case protocol.IsLogical(q):
		return fmt.Errorf("%w; the name servers list no other leader for this queue of a static topic", err)
	default:
		return fmt.Errorf("%w; the topic is static, but its route does not say so; a proxy cannot serve static topics", err)
	}
}

// callAbout is Call for a request about q. It follows a queue that has moved, and passes the error to Observe.
func (c *Client) callAbout(ctx context.Context, q rocketmq.Queue, to endpoint, req *remoting.Command) (*remoting.Command, error) {
	resp, err := c.FollowMoves(ctx, q, to.addr, func(addr string) (*remoting.Command, error) {
		to.addr = addr
		return c.call(ctx, to, req, c.cfg.RequestTimeout)
	})
	c.Observe(q.Topic, err)
	return resp, err
}
