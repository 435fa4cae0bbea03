// Package cluster is one client's view of a RocketMQ cluster: name servers, routes, connections, heartbeats and
// signing. Every producer, consumer and admin client owns a Client, and nothing is shared between two.
//
// Topics, groups and queues are passed without their namespace. Commands are passed as they go on the wire.
package cluster

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/internal/safe"
	"github.com/rocketmq/rocketmq/remoting"
)

// leaveTimeout is short because closing the connection ends a membership too, only not before Close returns.
const leaveTimeout = time.Second

// Options connect a Client to its owner. The functions may be nil, and apart from OnError must not block.
type Options struct {
	// ID is the client id. Empty makes a unique one.
	ID string
	// Groups returns what a heartbeat announces, under wire names. Its ClientID is ignored.
	Groups func() protocol.Heartbeat
	// Serve gets a broker's request, and reports whether it has answered or will. It runs on the connection's reader.
	Serve func(*Request) bool
	// OnChange is called when the route of a watched topic has changed, and when a broker has been connected to,
	// which may mean that it has forgotten its members and locks.
	OnChange func()
	// OnError is the user's, and takes the place of the logger.
	OnError func(error)
}

// A Client is safe for concurrent use. It starts no goroutine before its first request.
type Client struct {
	cfg  rocketmq.Config
	opts Options

	life     context.Context // ends with Close
	stop     context.CancelFunc
	workers  sync.WaitGroup
	fetches  singleflight.Group
	keeper   sync.Once
	wake     chan struct{} // to the keeper
	leaveAll sync.Once

	mu          sync.RWMutex // guards all below
	leaving     bool
	nameServers []string // the one that last answered comes first
	links       map[endpoint]*link
	topics      map[string]*topicState
	brokers     map[string]*Broker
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
	c := &Client{
		cfg: cfg, opts: opts, nameServers: cfg.NameServers, wake: make(chan struct{}, 1),
		links: map[endpoint]*link{}, topics: map[string]*topicState{}, brokers: map[string]*Broker{},
	}
	c.life, c.stop = context.WithCancel(context.Background())
	return c, nil
}

// Config returns the configuration with its defaults filled in, apart from Logger. It must not be changed.
func (c *Client) Config() *rocketmq.Config { return &c.cfg }

// Logger returns the client's logger.
func (c *Client) Logger() *slog.Logger { return cmp.Or(c.cfg.Logger, slog.Default()) }

// ID returns the client id.
func (c *Client) ID() string { return c.opts.ID }

// Namespace converts names to and from the wire.
func (c *Client) Namespace() protocol.Namespace { return protocol.Namespace(c.cfg.Namespace) }

// MaxBodyBytes is the most that a body may unpack to.
func (c *Client) MaxBodyBytes() int { return 4 * c.cfg.MaxFrameBytes }

// Report passes a background fault to OnError, or else to the logger.
func (c *Client) Report(fault *rocketmq.OpError) {
	if c.opts.OnError == nil {
		c.Logger().Warn("rocketmq: "+fault.Op+" failed", "client", c.ID(), "error", fault)
		return
	}
	if err := safe.Call("OnError", func() error { c.opts.OnError(fault); return nil }); err != nil {
		c.Logger().Error("rocketmq: OnError panicked", "client", c.ID(), "error", err, "reporting", fault)
	}
}

// Ping checks that a name server answers, and that a broker does and accepts the credentials.
func (c *Client) Ping(ctx context.Context) error {
	var masters []string
	brokers, err := c.AllBrokers(ctx)
	var refusal *rocketmq.BrokerError
	if errors.Is(err, rocketmq.ErrUnsupported) && errors.As(err, &refusal) {
		masters, err = []string{refusal.Addr}, nil // a proxy, which stands in for the brokers
	}
	if err != nil {
		return err
	}
	for _, b := range brokers {
		if b.Master != "" {
			masters = append(masters, b.Master)
		}
	}
	if len(masters) == 0 {
		return errors.New("rocketmq: the name server knows no master broker")
	}
	// A connection of its own joins no group on a broker that the client does not use.
	_, _, err = c.firstAnswer(ctx, masters, c.probe())
	return err
}

// Close leaves the client's groups, closes its connections, and waits for its goroutines while ctx lasts.
// Calls under way fail with ErrClosed.
func (c *Client) Close(ctx context.Context) error {
	c.leaveAll.Do(func() {
		c.leave(ctx)
		c.mu.Lock() // no goroutine starts after this
		c.stop()
		c.mu.Unlock()
	})
	stopped := make(chan struct{})
	go func() { c.workers.Wait(); close(stopped) }() // ends once a running OnError has returned
	select {
	case <-stopped:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (c *Client) leave(ctx context.Context) {
	groups := c.groups()
	c.mu.Lock()
	c.leaving = true
	c.mu.Unlock()

	ctx, cancel := context.WithTimeout(ctx, leaveTimeout)
	defer cancel()
	var calls sync.WaitGroup
	for _, l := range c.brokerLinks() {
		unregister := func(h protocol.UnregisterRequest) {
			h.ClientID = c.ID()
			calls.Go(func() {
				if l.wait(ctx) == nil {
					_, _ = c.exchange(ctx, l, protocol.NewCommand(protocol.ReqUnregister, &h, nil), leaveTimeout)
				}
			})
		}
		for _, p := range groups.Producers {
			unregister(protocol.UnregisterRequest{ProducerGroup: p.Group})
		}
		for _, g := range groups.Consumers {
			unregister(protocol.UnregisterRequest{ConsumerGroup: g.Group})
		}
	}
	calls.Wait()
}

// spawn runs f on a goroutine that Close waits for, unless the client is closed. c.mu is held.
func (c *Client) spawn(f func()) bool {
	if c.life.Err() != nil {
		return false
	}
	c.workers.Go(f)
	return true
}

func (c *Client) changed() {
	if c.opts.OnChange != nil {
		c.opts.OnChange()
	}
}

// A Request is one that a broker made of this client.
type Request struct {
	*remoting.Command
	Addr string // the broker's
	conn *remoting.Conn
}

// Reply answers the request, unless it is one-way. It never blocks. If the connection has ended, nobody is waiting.
func (r *Request) Reply(resp *remoting.Command) {
	if err := r.conn.Reply(r.Command, resp); errors.Is(err, remoting.ErrFrameTooLarge) {
		_ = r.conn.Reply(r.Command, &remoting.Command{Code: protocol.SystemError, Remark: err.Error()})
	}
}

func (c *Client) serve(req *Request) {
	if c.opts.Serve == nil || !c.opts.Serve(req) {
		req.Reply(&remoting.Command{Code: protocol.NotSupported, Remark: "this client does not serve the request"})
	}
}
