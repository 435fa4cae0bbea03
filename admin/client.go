// Package admin manages brokers, topics, groups, offsets and dead letters. It also reads messages without consuming
// them.
//
// Give the client the addresses of name servers, and not that of a proxy. A proxy answers most of these requests with
// ErrUnsupported.
//
// The client learns from the name servers which brokers there are. It cannot notice a broker that they no longer list.
// If some brokers fail, a call that only reads returns what the others gave, and its error names each broker that
// failed.
//
// The client reads messages as the group TOOLS_CONSUMER, as RocketMQ's own tools do. So access rules must allow that
// group.
package admin

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/cluster"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/remoting"
)

const parallelCalls = 16

// A Client makes the requests of an operator. It is safe for concurrent use.
type Client struct {
	cluster *cluster.Client
	ns      protocol.Namespace
}

// New checks cfg and returns a client. The client connects when it is first used.
func New(cfg rocketmq.Config) (*Client, error) {
	c, err := cluster.New(cfg, cluster.Options{})
	if err != nil {
		return nil, err
	}
	return &Client{c, c.Namespace()}, nil
}

// Ping checks that a name server answers, and that a broker answers and accepts the credentials.
func (c *Client) Ping(ctx context.Context) error { return c.cluster.Ping(ctx) }

// Close closes the connections. Calls that are under way fail with ErrClosed. You may call Close more than once.
func (c *Client) Close(ctx context.Context) error { return c.cluster.Close(ctx) }

// Call sends any request to the broker or name server at addr. Use it for a request that this package lacks. It waits
// up to RequestTimeout. It repeats the request once if the server answers that it is shutting down, and does not retry
// otherwise. It signs the request, but adds no namespace, and does not change req. If the code of the answer is not 0,
// Call returns the answer together with a *rocketmq.BrokerError. It refuses a one-way request.
func (c *Client) Call(ctx context.Context, addr string, req *remoting.Command) (*remoting.Command, error) {
	if req == nil {
		return nil, fmt.Errorf("%w: the request is nil", rocketmq.ErrInvalid)
	}
	if req.Oneway {
		return nil, fmt.Errorf("%w: the request is one-way, and Call needs an answer", rocketmq.ErrInvalid)
	}
	if _, _, err := net.SplitHostPort(addr); err != nil {
		return nil, fmt.Errorf("%w: address %q is not host:port", rocketmq.ErrInvalid, addr)
	}
	return c.cluster.CallAside(ctx, addr, req)
}

func (c *Client) route(ctx context.Context, topic string) (*cluster.Route, error) {
	if err := c.ns.CheckTopic("topic", topic); err != nil {
		return nil, err
	}
	return c.cluster.Lookup(ctx, topic)
}

// brokersOf returns the brokers of the named cluster, or of the only one.
func (c *Client) brokersOf(ctx context.Context, name string) ([]*cluster.Broker, error) {
	all, err := c.cluster.AllBrokers(ctx)
	if err != nil {
		return nil, err
	}
	clusters := map[string][]*cluster.Broker{}
	for _, b := range all {
		clusters[b.Cluster] = append(clusters[b.Cluster], b)
	}
	switch {
	case len(all) == 0:
		return nil, errors.New("rocketmq: the name server knows no broker")
	case name == "" && len(clusters) == 1:
		return all, nil
	case clusters[name] == nil:
		return nil, fmt.Errorf("%w: Cluster is %q, and must be one of %q", rocketmq.ErrInvalid, name, slices.Sorted(maps.Keys(clusters)))
	}
	return clusters[name], nil
}

func (c *Client) call(ctx context.Context, b *cluster.Broker, code int32, h protocol.Header, body []byte) (*remoting.Command, error) {
	if b.Master == "" {
		return nil, errNoMaster(b)
	}
	var resp *remoting.Command
	err := unlessDown(ctx, b.Name, func() (err error) {
		resp, err = c.cluster.Call(ctx, b.Master, protocol.NewCommand(code, h, body))
		return err
	})
	if err != nil {
		return nil, err
	}
	return resp, nil
}

func errNoMaster(b *cluster.Broker) error {
	return fmt.Errorf("rocketmq: broker %s has no master", b.Name)
}

// isV5 reports whether a broker's master runs RocketMQ 5.x.
func (c *Client) isV5(ctx context.Context, b *cluster.Broker) (bool, error) {
	if b.Master == "" {
		return false, errNoMaster(b)
	}
	var isV5 bool
	err := unlessDown(ctx, b.Name, func() (err error) {
		isV5, err = c.cluster.IsV5(ctx, b.Master)
		return err
	})
	return isV5, err
}

// tell makes the same change on each master.
func (c *Client) tell(ctx context.Context, brokers []*cluster.Broker, code int32, h protocol.Header, body []byte) error {
	return each(brokers, func(b *cluster.Broker) error {
		_, err := c.call(ctx, b, code, h, body)
		return err
	})
}

func decode[Body any](resp *remoting.Command, err error) (body Body, _ error) {
	if err != nil {
		return body, err
	}
	return protocol.Unmarshal[Body](resp.Body)
}

func hasCode(err error, code int) bool {
	got, answered := cluster.Code(err)
	return answered && got == code
}

// gather runs f on several items at a time. It returns all that they gave, in the items' order, and all their errors.
func gather[In, Out any](items []In, f func(In) ([]Out, error)) ([]Out, error) {
	outs, errs := make([][]Out, len(items)), make([]error, len(items))
	var calls errgroup.Group
	calls.SetLimit(parallelCalls)
	for i, item := range items {
		calls.Go(func() error { outs[i], errs[i] = f(item); return nil })
	}
	_ = calls.Wait()
	return slices.Concat(outs...), cluster.JoinErrors(errs...)
}

func each[In any](items []In, f func(In) error) error {
	_, err := gather(items, func(item In) ([]struct{}, error) { return nil, f(item) })
	return err
}
