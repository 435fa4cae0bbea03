package cluster

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/internal/safe"
	"github.com/rocketmq/rocketmq/remoting"
)

// hedgeAfter is how long one server may take before the next is asked as well.
const hedgeAfter = 250 * time.Millisecond

// NameServers returns the addresses in use, asking Discover if there are none yet.
func (c *Client) NameServers(ctx context.Context) ([]string, error) {
	c.mu.RLock()
	addrs := c.nameServers
	c.mu.RUnlock()
	if len(addrs) > 0 {
		return addrs, nil
	}
	return c.discover(ctx)
}

func (c *Client) discover(ctx context.Context) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, c.cfg.RequestTimeout)
	defer cancel()
	var addrs []string
	err := safe.Call("Config.Discover", func() (err error) {
		addrs, err = c.cfg.Discover(ctx)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("discover name servers: %w", err)
	}
	if addrs, err = parseAddrs("Config.Discover", addrs); err != nil {
		return nil, err
	}
	if len(addrs) == 0 {
		return nil, errors.New("rocketmq: Config.Discover returned no name server")
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.nameServers) > 0 {
		addrs = withFirst(addrs, c.nameServers[0])
	}
	c.nameServers = addrs
	return addrs, nil
}

// CallNameServer returns the first Success from any name server. They share no state, so one's refusal is not final.
func (c *Client) CallNameServer(ctx context.Context, req *remoting.Command) (*remoting.Command, error) {
	addrs, err := c.NameServers(ctx)
	if err != nil {
		return nil, err
	}
	resp, addr, err := c.firstAnswer(ctx, addrs, req)
	if addr != "" && addr != addrs[0] {
		c.mu.Lock()
		c.nameServers = withFirst(c.nameServers, addr)
		c.mu.Unlock()
	}
	if errors.Is(err, rocketmq.ErrUnsupported) {
		return nil, fmt.Errorf("name server: %w; check that the address is a name server's, and not a broker's or a proxy's", err)
	}
	if err != nil {
		return nil, fmt.Errorf("name server: %w", err)
	}
	return resp, nil
}

// CallEveryNameServer is for a request that changes a name server.
func (c *Client) CallEveryNameServer(ctx context.Context, req *remoting.Command) error {
	addrs, err := c.NameServers(ctx)
	if err != nil {
		return err
	}
	errs := make([]error, len(addrs))
	var calls sync.WaitGroup
	for i, addr := range addrs {
		calls.Go(func() { _, errs[i] = c.call(ctx, endpoint{addr: addr}, req, c.cfg.RequestTimeout) })
	}
	calls.Wait()
	return errors.Join(errs...)
}

// AllBrokers returns the brokers of every cluster that the name servers know, sorted by name.
func (c *Client) AllBrokers(ctx context.Context) ([]*Broker, error) {
	resp, err := c.CallNameServer(ctx, protocol.NewCommand(protocol.ReqClusterInfo, nil, nil))
	if err != nil {
		return nil, err
	}
	info, err := protocol.Unmarshal[protocol.ClusterInfo](resp.Body)
	if err != nil {
		return nil, fmt.Errorf("name server's list of brokers: %w", err)
	}
	var brokers []*Broker
	for _, name := range slices.SortedFunc(maps.Keys(info.Brokers), protocol.CompareJava) {
		brokers = append(brokers, newBroker(info.Brokers[name], nil))
	}
	return brokers, nil
}

// firstAnswer asks the servers in turn, going on to the next when one fails or is slow, until one says Success.
// Otherwise a refusal is preferred to a failure, and is not kept waiting for a silent server. addr is who answered.
func (c *Client) firstAnswer(ctx context.Context, addrs []string, req *remoting.Command) (resp *remoting.Command, addr string, err error) {
	type answer struct {
		resp *remoting.Command
		addr string
		err  error
	}
	var (
		calls    sync.WaitGroup
		answers  = make(chan answer, len(addrs))
		refusal  answer
		failures []error
	)
	ctx, cancel := context.WithCancel(ctx)
	defer calls.Wait()
	defer cancel()
	hedge := time.NewTimer(hedgeAfter)
	defer hedge.Stop()

	for asked, open := 0, 0; asked < len(addrs) || open > 0; {
		if asked < len(addrs) {
			to := addrs[asked]
			asked, open = asked+1, open+1
			calls.Go(func() {
				resp, err := c.call(ctx, endpoint{addr: to}, req, c.cfg.RequestTimeout)
				answers <- answer{resp, to, err}
			})
		}
		hedge.Reset(hedgeAfter)
		select {
		case a := <-answers:
			switch open--; {
			case a.err == nil:
				return a.resp, a.addr, nil
			case a.resp == nil:
				failures = append(failures, a.err)
			case refusal.err == nil:
				refusal = a
			}
		case <-hedge.C:
			if asked == len(addrs) && refusal.err != nil {
				open = 0
			}
		}
	}
	if refusal.err != nil {
		return nil, refusal.addr, refusal.err
	}
	return nil, "", errors.Join(failures...)
}

// withFirst returns a copy of addrs that starts with first, if that is among them.
func withFirst(addrs []string, first string) []string {
	i := max(slices.Index(addrs, first), 0)
	return slices.Concat(addrs[i:], addrs[:i])
}

func (c *Client) rediscover() {
	if c.cfg.Discover == nil {
		return
	}
	if _, err := c.discover(c.life); err != nil && c.life.Err() == nil {
		c.Report(&rocketmq.OpError{Op: "discover", Err: err})
	}
}
