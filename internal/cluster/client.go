// Package cluster is one client's view of a RocketMQ cluster: name servers, routes, connections, heartbeats and
// signing. Every producer, consumer and admin client owns a Client. Two Clients share nothing.
//
// Topics, groups and queues are passed without their namespace. Commands are passed as they go on the wire.
//
// A Client has no mutex of its own. Its state is in small parts, each with a mutex that only the part's own methods
// take. A method whose name ends in Locked needs its caller to hold that mutex. No other method needs a lock. No
// mutex is held during I/O, or while a function from Options or Config runs.
package cluster

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/bodypool"
	"github.com/rocketmq/rocketmq/internal/protocol"
)

// Options connect a Client to its owner. The functions may be nil. Only OnError may block.
type Options struct {
	// ID is the client id. If it is empty, New makes a unique one.
	ID string
	// Groups returns the groups that a heartbeat announces, with their namespace. Its ClientID is ignored.
	Groups func() protocol.Heartbeat
	// Serve gets a request from a broker, and reports whether it has answered or will answer. It runs on the goroutine
	// that reads the connection.
	Serve func(*Request) bool
	// OnChange is called when the route of a watched topic has changed. It is also called after each new connection to
	// a broker, because that broker may have forgotten its members and locks.
	OnChange func()
	// OnForget gets the TopicUse of each idle topic that the client has just forgotten. Nobody holds one of them again.
	OnForget func(map[*TopicUse]bool)
	// KeepPinned makes the client remember Route.Pinned of a forgotten topic, so that its sharding keys do not move.
	// For the same reason, the client then tells an acting master from a broker that is retired.
	KeepPinned bool
	// MoveKeysAfter is how long a broker whose master is away stays in Route.Pinned. Zero is for ever.
	MoveKeysAfter time.Duration
	// KeepSendHealth makes the client keep SendHealth up to date while nothing is sent.
	KeepSendHealth bool
	// OnError is the user's function for background faults. If it is nil, they go to the logger.
	OnError func(error)
	// Bodies, if not nil, gives the memory for the bodies of responses.
	Bodies *bodypool.Pool
}

// A Client is safe for concurrent use. It starts no goroutine before its first request.
type Client struct {
	cfg  rocketmq.Config
	opts Options

	lifetime   context.Context // ends when Close has left the groups
	goroutines *goroutineGroup
	leaving    atomic.Bool // Close has begun, so heartbeats announce no group any more
	isConsumer atomic.Bool // the last heartbeat that was made named a consumer group

	nameServers  nameServerList
	connections  *connectionTable
	routes       *routeTable
	routeFetches singleflight.Group
	maintainer   *maintainer
	compressor   protocol.Compressor
	reach        *reachTable
	lineCounts   lineCounts
	openFaults   sync.Map // a set of faultKey
}

// New validates cfg and fills in its defaults.
func New(cfg rocketmq.Config, opts Options) (*Client, error) {
	cfg, err := complete(cfg)
	if err != nil {
		return nil, err
	}
	if opts.ID == "" {
		opts.ID = ID("")
	}
	c := &Client{cfg: cfg, opts: opts}
	c.goroutines = newGoroutineGroup()
	c.lifetime = c.goroutines.ctx
	c.nameServers.replace(cfg.NameServers)
	c.connections = newConnectionTable(c)
	c.reach = newReachTable()
	c.maintainer = newMaintainer(c)
	c.routes = newRouteTable(cfg.RouteRefresh, opts.MoveKeysAfter, c.maintainer.wakeUp)
	return c, nil
}

// Config returns the configuration with its defaults filled in, apart from Logger. The caller must not change it.
func (c *Client) Config() *rocketmq.Config { return &c.cfg }

// ID returns the client id.
func (c *Client) ID() string { return c.opts.ID }

// Namespace returns the namespace, which converts names to and from their form on the wire.
func (c *Client) Namespace() protocol.Namespace { return protocol.Namespace(c.cfg.Namespace) }

// Pack appends body, compressed with codec, to dst.
func (c *Client) Pack(codec protocol.Codec, dst, body []byte) ([]byte, error) {
	return c.compressor.Pack(codec, dst, body)
}

// Unpack decompresses the body of m, to at most four times MaxFrameBytes. It sets and returns m.Err.
func (c *Client) Unpack(m *protocol.Pulled) error {
	return m.Unpack(&c.compressor, 4*c.cfg.MaxFrameBytes)
}

func (c *Client) notifyChange() {
	if c.opts.OnChange != nil {
		c.opts.OnChange()
	}
}

// Ping checks that a name server answers, and that a broker answers and accepts the credentials.
func (c *Client) Ping(ctx context.Context) error {
	masters, err := c.allMasters(ctx)
	if err != nil {
		return err
	}
	if len(masters) == 0 {
		return errors.New("rocketmq: the name server knows no master broker")
	}
	// These connections carry no heartbeats, so the client joins no group on a broker that it does not use.
	return c.askInTurn(ctx, masters, c.probeRequest()).err
}

// allMasters returns the address of every master. A proxy does not list the brokers, so its own address takes their
// place.
func (c *Client) allMasters(ctx context.Context) ([]string, error) {
	brokers, err := c.AllBrokers(ctx)
	var refusal *rocketmq.BrokerError
	if errors.Is(err, rocketmq.ErrUnsupported) && !errors.Is(err, errIsBroker) && errors.As(err, &refusal) {
		return []string{refusal.Addr}, nil
	}
	if err != nil {
		return nil, err
	}
	var masters []string
	for _, b := range brokers {
		if b.Master != "" {
			masters = append(masters, b.Master)
		}
	}
	return masters, nil
}

// Close leaves the client's groups, closes its connections, and waits for its goroutines until ctx ends.
// Calls that are in progress fail with ErrClosed.
func (c *Client) Close(ctx context.Context) error {
	isFirst := c.leaving.CompareAndSwap(false, true)
	if isFirst {
		c.leaveGroups(ctx)
		c.goroutines.stop()
	}
	return c.goroutines.wait(ctx)
}
