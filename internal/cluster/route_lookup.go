package cluster

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/protocol"
)

// recallTimeout is how long a caller waits for the name servers if the client has an old answer to fall back on.
const recallTimeout = time.Second

// Cached returns the route that the client has for a topic, and makes no request. The route may be nil or a template.
// The call does not count as a use of the topic.
func (c *Client) Cached(topic string) *Route { return c.routes.route(topic) }

// Hold is like Cached, and keeps the topic from being forgotten until its TopicUse is released. If the client has no
// route, both results are nil.
func (c *Client) Hold(topic string) (*Route, *TopicUse) { return c.routes.hold(topic) }

// BrokerNames yields the name of every broker that a route has listed.
func (c *Client) BrokerNames() iter.Seq[string] { return maps.Keys(c.routes.knownBrokers()) }

// Route returns the route of a topic that exists. The first call fetches it, and the client refreshes it until the
// topic is idle.
// The client keeps the last route while the name servers are down, or have forgotten the topic.
func (c *Client) Route(ctx context.Context, topic string) (*Route, error) {
	if r := c.routes.use(topic); r != nil && !r.Template {
		return r, nil
	}
	return c.shareFetch(ctx, topic, func() (*Route, error) {
		if c.routes.isForgotten(topic) {
			return c.recall(topic), nil
		}
		return c.Refresh(c.lifetime, topic)
	})
}

// SendRoute is like Route, but for a producer. If the topic does not exist, it returns a template route. That lists the
// brokers which create a topic on its first send, with at most newQueues queues on each.
func (c *Client) SendRoute(ctx context.Context, topic string, newQueues int) (*Route, error) {
	if r := c.routes.use(topic); r != nil {
		return r, nil
	}
	return c.shareFetch(ctx, "send "+topic, func() (*Route, error) {
		if c.routes.isForgotten(topic) {
			return c.recall(topic), nil
		}
		r, err := c.Refresh(c.lifetime, topic)
		if !errors.Is(err, rocketmq.ErrTopicNotFound) {
			c.noteFirstLookup(topic, err)
			return r, err
		}
		r, templateErr := c.fetchTemplateRoute(topic, newQueues)
		if _, answered := Code(templateErr); answered {
			return nil, fmt.Errorf("%w (no broker creates topics on demand)", err)
		}
		return r, templateErr
	})
}

// recall returns the route of a forgotten topic. If the name servers give none, sends go where they went before, as they
// would if the topic had not been forgotten. The maintainer then asks again, and reports the failure.
func (c *Client) recall(topic string) *Route {
	ctx, cancel := context.WithTimeout(c.lifetime, recallTimeout)
	defer cancel()
	r, err := c.Refresh(ctx, topic)
	if err != nil {
		return c.routes.restore(topic)
	}
	return r
}

// Refresh is like Route, but always asks the name servers.
func (c *Client) Refresh(ctx context.Context, topic string) (*Route, error) {
	c.routes.use(topic)
	return c.fetchAndStoreRoute(ctx, topic)
}

// fetchAndStoreRoute is Refresh, but does not count as a use of the topic.
func (c *Client) fetchAndStoreRoute(ctx context.Context, topic string) (*Route, error) {
	data, err := c.fetchRouteWithRoles(ctx, topic)
	if err != nil {
		return nil, err
	}
	return c.storeRoute(topic, data, 0)
}

// Lookup returns the route that the name servers have now. The client does not keep it or refresh it.
func (c *Client) Lookup(ctx context.Context, topic string) (*Route, error) {
	data, err := c.fetchRoute(ctx, topic)
	if err != nil {
		return nil, err
	}
	brokers := c.routes.storeBrokers(data)
	c.logMasterChanges()
	r, err := newRoute(topic, data, brokers, nil)
	if err != nil {
		return nil, err
	}
	c.routes.storeClaims(topic, data, r)
	return r, nil
}

// Watch makes the client look for a topic's route until the topic exists. From then on the client stays connected to
// the topic's brokers, so that they know its groups. A watched topic is never idle.
//
// OnError hears once of a topic that does not exist. A retry topic is the exception, because a heartbeat creates it.
func (c *Client) Watch(topic string) {
	c.maintainer.start()
	c.routes.watch(topic, true)
}

// KeepConnected makes the client stay connected to the brokers of a topic that the caller holds. Unlike Watch, it lets
// the client forget the idle topic if other topics keep it connected to those brokers.
func (c *Client) KeepConnected(topic string) { c.routes.watch(topic, false) }

// Unwatch forgets a topic. The addresses of its brokers stay known.
func (c *Client) Unwatch(topic string) {
	c.routes.remove(topic)
	c.dropFault(opRoute, topic)
}

// Stale has a topic's route fetched again in the background. That happens at once, or after a pause if Stale is called
// often.
func (c *Client) Stale(topic string) { c.routes.refreshEarly(topic) }

// Observe takes the error of a request about topic. It calls Stale if the error suggests that the route has changed.
func (c *Client) Observe(topic string, err error) {
	if errors.Is(err, rocketmq.ErrTopicNotFound) {
		c.routes.noteMissingOnBroker(topic)
	}
	if suggestsRouteChange(err) {
		c.Stale(topic)
	}
}

func suggestsRouteChange(err error) bool {
	if err == nil || errors.Is(err, context.Canceled) {
		return false
	}
	code, answered := Code(err)
	if !answered {
		return true // the broker may be gone
	}
	switch code {
	case protocol.TopicNotExist, protocol.NoPermission, protocol.ServiceNotAvailable, protocol.SystemBusy, protocol.GoAway,
		protocol.NotLeaderForQueue:
		return true
	}
	return errors.Is(err, rocketmq.ErrInvalid) // for example, a queue id that the topic no longer has
}

// shareFetch runs fetch once for all callers that use the same key at the same time. If one caller gives up, the fetch
// goes on for the others.
func (c *Client) shareFetch(ctx context.Context, key string, fetch func() (*Route, error)) (*Route, error) {
	result := c.routeFetches.DoChan(key, func() (any, error) {
		joined := c.goroutines.join()
		if !joined {
			return nil, rocketmq.ErrClosed
		}
		defer c.goroutines.leave()
		return fetch()
	})
	select {
	case r := <-result:
		route, _ := r.Val.(*Route)
		return route, r.Err
	case <-ctx.Done():
		return nil, fmt.Errorf("waiting for a route from the name server: %w", ctx.Err())
	}
}

// fetchRoute asks the name servers for the route of a topic.
func (c *Client) fetchRoute(ctx context.Context, topic string) (*protocol.TopicRoute, error) {
	h := protocol.TopicRequest{Topic: c.Namespace().Wrap(topic)}
	resp, err := c.CallNameServer(ctx, protocol.NewCommand(protocol.ReqRoute, &h, nil))
	if err != nil {
		return nil, routeError(topic, err)
	}
	data, err := protocol.Unmarshal[protocol.TopicRoute](resp.Body)
	if err != nil {
		return nil, fmt.Errorf("route of topic %q: %w", topic, err)
	}
	return &data, nil
}

// fetchTemplateRoute fetches the route of the brokers' template topic, and stores it as the route of topic.
func (c *Client) fetchTemplateRoute(topic string, templateQueues int) (*Route, error) {
	data, err := c.fetchRouteWithRoles(c.lifetime, protocol.TemplateTopic)
	if err != nil {
		return nil, err
	}
	for i := range data.Queues {
		entry := &data.Queues[i]
		entry.WriteQueues = min(entry.WriteQueues, templateQueues)
		entry.ReadQueues = entry.WriteQueues
	}
	return c.storeRoute(topic, data, templateQueues)
}

// storeRoute keeps a route that was fetched, and calls OnChange if the route of a watched topic has changed.
func (c *Client) storeRoute(topic string, data *protocol.TopicRoute, templateQueues int) (*Route, error) {
	c.maintainer.start()
	r, notify, err := c.routes.store(topic, data, templateQueues)
	c.logMasterChanges()
	if notify {
		c.maintainer.wakeUp() // to connect to new brokers
		c.notifyChange()
	}
	return r, err
}
