package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/cluster"
	"github.com/rocketmq/rocketmq/remoting"
)

// outages are the brokers that have not answered during one call of a Client. The call asks them no more, so a silent
// broker costs it one RequestTimeout, and not one for each request.
type outages struct {
	mu       sync.Mutex
	byBroker map[string]error
}

type outagesKey struct{}

// rememberOutages returns the context for a call that makes several requests to each broker.
func rememberOutages(ctx context.Context) context.Context {
	if ctx.Value(outagesKey{}) != nil {
		return ctx
	}
	return context.WithValue(ctx, outagesKey{}, &outages{byBroker: map[string]error{}})
}

func (o *outages) of(broker string) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.byBroker[broker]
}

// add returns the broker's first error, so that the call reports the outage once.
func (o *outages) add(broker string, err error) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.byBroker[broker] == nil {
		o.byBroker[broker] = err
	}
	return o.byBroker[broker]
}

// unlessDown runs requests to a broker, unless ctx remembers that it is down. The error names the broker.
func unlessDown(ctx context.Context, broker string, requests func() error) error {
	known, remembers := ctx.Value(outagesKey{}).(*outages)
	if remembers && known.of(broker) != nil {
		return known.of(broker)
	}
	err := requests()
	if err == nil {
		return nil
	}
	err = fmt.Errorf("broker %s: %w", broker, err)
	if remembers && (errors.Is(err, cluster.ErrNoAnswer) || errors.Is(err, remoting.ErrNotSent)) {
		return known.add(broker, err)
	}
	return err
}

// gatherQueues is gather for requests about queues. The queues of a silent broker do not hold up the others.
func gatherQueues[Out any](ctx context.Context, c *Client, queues []rocketmq.Queue, f func(rocketmq.Queue) ([]Out, error)) ([]Out, error) {
	indexes := map[string][]int{} // by broker
	for i, q := range queues {
		broker := c.cluster.BrokerFor(q).Name
		indexes[broker] = append(indexes[broker], i)
	}
	outs, errs := make([][]Out, len(queues)), make([]error, len(queues))
	var brokers sync.WaitGroup
	for broker, ofBroker := range indexes {
		brokers.Go(func() {
			_ = each(ofBroker, func(i int) error {
				errs[i] = unlessDown(ctx, broker, func() (err error) {
					outs[i], err = f(queues[i])
					return err
				})
				return nil
			})
		})
	}
	brokers.Wait()
	return slices.Concat(outs...), cluster.JoinErrors(errs...)
}
