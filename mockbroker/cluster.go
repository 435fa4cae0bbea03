package mockbroker

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/memnet"
	"github.com/rocketmq/rocketmq/internal/protocol"
)

const clusterName = "DefaultCluster"

// A Cluster is a set of name servers and brokers with one clock. It is safe for concurrent use.
type Cluster struct {
	opts        Options
	tempDir     string
	ids         *protocol.IDSource
	compressor  protocol.Compressor
	network     memnet.Network // used only with InMemory
	nameServers []*nameServer
	shards      []*shard

	skew      atomic.Int64  // how far the clock is ahead of real time, in nanoseconds
	advancing chan struct{} // holds a token during Advance; in a bubble, waiting for a mutex would stop time
	closed    atomic.Bool
	close     func() error
}

// TB is the part of [testing.TB] that [Run] needs.
type TB interface {
	Helper()
	Cleanup(func())
	Errorf(format string, args ...any)
	Fatalf(format string, args ...any)
}

// Run starts a cluster that lasts as long as the test, and fails the test if it cannot.
func Run(t TB, opts Options) *Cluster {
	t.Helper()
	c, err := Start(opts)
	if err != nil {
		t.Fatalf("start the mock cluster: %v", err)
	}
	t.Cleanup(func() {
		if err := c.Close(); err != nil {
			t.Errorf("close the mock cluster: %v", err)
		}
	})
	return c
}

// Start returns a cluster that is ready for clients. The caller closes it.
func Start(opts Options) (*Cluster, error) {
	if err := opts.validate(); err != nil {
		return nil, err
	}
	opts.setDefaults()
	c := &Cluster{opts: opts, ids: protocol.NewIDSource(netip.IPv4Unspecified()), advancing: make(chan struct{}, 1)}
	c.close = sync.OnceValue(c.shutDown)
	if err := c.start(); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

func (c *Cluster) start() error {
	listen, err := c.firstAddr()
	if err != nil {
		return fmt.Errorf("%w: mockbroker.Options.Addr: %w", rocketmq.ErrInvalid, err)
	}
	host, _, _ := net.SplitHostPort(listen.String())
	addr := func(firstPort, i int) string {
		if firstPort != 0 {
			firstPort += i
		}
		return net.JoinHostPort(host, strconv.Itoa(firstPort))
	}
	dir := c.opts.Dir
	if dir == "" {
		if dir, err = os.MkdirTemp("", "mockbroker-"); err != nil {
			return err
		}
		c.tempDir = dir
	}

	for i := range c.opts.NameServers {
		c.nameServers = append(c.nameServers, newNameServer(c, addr(listen.Port, i)))
	}
	for i := range c.opts.Brokers {
		name := "broker-" + string(rune('a'+i))
		s, err := openShard(c, name, filepath.Join(dir, name))
		if err != nil {
			return err
		}
		c.shards = append(c.shards, s)
		s.addBroker(addr(c.opts.BrokerPort, i))
		if c.opts.Replicas {
			s.addBroker(addr(c.opts.BrokerPort, c.opts.Brokers+i))
		}
		// The clock never runs backwards for a store, even one whose last cluster was advanced.
		c.skew.Store(max(c.skew.Load(), int64(time.Until(time.UnixMilli(s.newest())))))
	}
	for _, s := range c.servers() {
		if err := s.Start(); err != nil {
			return err
		}
	}
	return nil
}

// servers lists the brokers first, so that a name server that answers already has its routes.
func (c *Cluster) servers() []*Server {
	var all []*Server
	for _, s := range c.shards {
		for _, b := range s.brokers {
			all = append(all, b.server)
		}
	}
	for _, n := range c.nameServers {
		all = append(all, n.server)
	}
	return all
}

// Close stops every server and frees the stores. It may be repeated.
func (c *Cluster) Close() error { return c.close() }

func (c *Cluster) shutDown() (err error) {
	c.closed.Store(true)
	for _, s := range c.servers() {
		s.Stop()
	}
	for _, s := range c.shards {
		s.mu.Lock()
		err = errors.Join(err, s.store.Close())
		s.mu.Unlock()
	}
	if c.tempDir != "" {
		err = errors.Join(err, os.RemoveAll(c.tempDir))
	}
	return err
}

// Config returns a Config that connects a client to this cluster. It has the name servers' addresses. With
// Options.InMemory, it also has the Dial that reaches them. If you use Options.TLS or Options.Accounts, add the client's
// TLS and Credentials to it.
func (c *Cluster) Config() rocketmq.Config {
	var cfg rocketmq.Config
	if c.opts.InMemory {
		cfg.Dial = c.network.Dial
	}
	for _, n := range c.nameServers {
		cfg.NameServers = append(cfg.NameServers, n.server.Addr())
	}
	return cfg
}

// Broker returns a master, counting from 0. After [Cluster.Failover] that is another Server.
func (c *Cluster) Broker(i int) *Server {
	s := c.shards[i]
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.master().server
}

// Replica returns the replica of Broker(i), or nil without [Options.Replicas].
func (c *Cluster) Replica(i int) *Server {
	if !c.opts.Replicas {
		return nil
	}
	s := c.shards[i]
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.replica().server
}

// NameServer returns a name server, counting from 0.
func (c *Cluster) NameServer(i int) *Server { return c.nameServers[i].server }

// CreateTopic creates a topic on every master, stopped ones too, or changes its number of queues.
func (c *Cluster) CreateTopic(name string, queuesPerBroker int) error {
	if c.closed.Load() {
		return rocketmq.ErrClosed
	}
	if queuesPerBroker < 1 {
		return fmt.Errorf("%w: topic %s needs at least 1 queue, not %d", rocketmq.ErrInvalid, name, queuesPerBroker)
	}
	for _, s := range c.shards {
		if refusal := s.refuseTopicChange(name); refusal != nil {
			return fmt.Errorf("%w: %s", rocketmq.ErrInvalid, refusal.Remark)
		}
		s.mu.Lock()
		t := newTopic(name, queuesPerBroker, readWrite)
		t.Attributes = s.topics[name].Attributes
		err := s.putTopic(t)
		s.mu.Unlock()
		if err != nil {
			return err
		}
	}
	return nil
}

// Now returns the time on the cluster's clock: real time, plus all that [Cluster.Advance] has added.
// Store times are on this clock. Times that come from clients, such as Message.DeliverAt, are taken as real time.
func (c *Cluster) Now() time.Time { return c.onClock(time.Now()) }

func (c *Cluster) onClock(realTime time.Time) time.Time {
	return realTime.Add(time.Duration(c.skew.Load())).Round(0)
}

// Advance moves the cluster's clock forward by d. It returns when the running brokers have done what became due.
// Delayed messages and retries can then be consumed, popped messages whose invisible time is over come again, and
// expired segments of the commit log are deleted. If a round of transaction checks became due, it runs once, and
// Advance waits up to 2 s for the answers.
//
// Connected clients keep their locks, their membership, and their waiting pulls and pops. A negative d does nothing.
func (c *Cluster) Advance(d time.Duration) {
	d = max(d, 0)
	c.advancing <- struct{}{}
	defer func() { <-c.advancing }()
	c.awaitCheckAnswers()
	// No broker may see the new time with the old locks.
	for _, s := range c.shards {
		s.mu.Lock()
	}
	c.skew.Add(int64(d))
	for _, s := range c.shards {
		for _, b := range s.brokers {
			b.extendLocks(d)
		}
		if s.master().server.running {
			s.runDue()
		}
		s.mu.Unlock()
	}
	c.awaitCheckAnswers()
}
