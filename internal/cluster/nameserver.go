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

// askNextAfter is how long one server may take before the next one is asked too.
const askNextAfter = 250 * time.Millisecond

// NameServers returns the addresses of the name servers. If there are none yet, it asks Config.Discover.
func (c *Client) NameServers(ctx context.Context) ([]string, error) {
	if addrs := c.nameServers.get(); len(addrs) > 0 {
		return addrs, nil
	}
	c.maintainer.start() // it asks again from time to time
	return c.discover(ctx)
}

// discover asks Config.Discover for the name servers. The client uses them from then on.
func (c *Client) discover(ctx context.Context) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, c.cfg.RequestTimeout)
	defer cancel()
	var entries []string
	err := safe.Isolate("Config.Discover", func() (err error) {
		entries, err = c.cfg.Discover(ctx)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("discover name servers: %w", err)
	}
	addrs, err := parseAddrs("Config.Discover", entries)
	if err != nil {
		return nil, err
	}
	if len(addrs) == 0 {
		return nil, errors.New("rocketmq: Config.Discover returned no name server")
	}
	return c.nameServers.replace(addrs), nil
}

// CallNameServer returns the first Success from any name server. Name servers share no state, so when one refuses,
// the next is still asked.
func (c *Client) CallNameServer(ctx context.Context, req *remoting.Command) (*remoting.Command, error) {
	addrs, err := c.NameServers(ctx)
	if err != nil {
		return nil, err
	}
	result := c.askInTurn(ctx, addrs, req)
	if result.addr != "" && result.addr != addrs[0] {
		c.nameServers.prefer(result.addr)
	}
	if errors.Is(result.err, rocketmq.ErrUnsupported) {
		return nil, c.explainUnsupported(ctx, req, result)
	}
	if result.err != nil {
		return nil, fmt.Errorf("name server: %w", result.err)
	}
	return result.resp, nil
}

// CallEveryNameServer sends req to all name servers at once. Use it for a request that changes a name server's state.
func (c *Client) CallEveryNameServer(ctx context.Context, req *remoting.Command) error {
	addrs, err := c.NameServers(ctx)
	if err != nil {
		return err
	}
	errs := make([]error, len(addrs))
	var calls sync.WaitGroup
	for i, addr := range addrs {
		calls.Go(func() { errs[i] = c.ask(ctx, addr, req).err })
	}
	calls.Wait()
	return JoinErrors(errs...)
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
	c.reach.setListed(brokers)
	return brokers, nil
}

// A callResult is how a call to the server at addr ended. A refusal has both resp and err.
type callResult struct {
	addr string
	resp *remoting.Command
	err  error
}

// ask calls one server, on a connection that carries no heartbeats.
func (c *Client) ask(ctx context.Context, addr string, req *remoting.Command) callResult {
	resp, err := c.call(ctx, withoutHeartbeats(addr), req, c.cfg.RequestTimeout)
	return callResult{addr: addr, resp: resp, err: err}
}

// askInTurn asks the servers one after another, and returns the first Success. It goes on to the next server when one
// fails, refuses or is slow.
//
// If no server says Success, it returns the first refusal. It does not delay that refusal for a server that stays
// silent. If no server answers at all, the result has all their errors and no address.
func (c *Client) askInTurn(ctx context.Context, addrs []string, req *remoting.Command) callResult {
	var calls sync.WaitGroup
	defer calls.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	tooSlow := time.NewTimer(askNextAfter)
	defer tooSlow.Stop()

	var (
		results  = make(chan callResult, len(addrs))
		notAsked = addrs
		running  int
		refusal  callResult
		failures []error
	)
	for len(notAsked) > 0 || running > 0 {
		if len(notAsked) > 0 {
			addr := notAsked[0]
			notAsked = notAsked[1:]
			running++
			calls.Go(func() { results <- c.ask(ctx, addr, req) })
		}
		tooSlow.Reset(askNextAfter)
		select {
		case result := <-results:
			running--
			switch {
			case result.err == nil:
				return result
			case result.resp == nil:
				failures = append(failures, result.err)
			case refusal.err == nil:
				refusal = result
			}
		case <-tooSlow.C:
			if len(notAsked) == 0 && refusal.err != nil {
				return refusal
			}
		}
	}
	if refusal.err != nil {
		return refusal
	}
	return callResult{err: JoinErrors(failures...)}
}
