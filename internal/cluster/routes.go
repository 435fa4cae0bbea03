package cluster

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/protocol"
)

// topicState is a topic that the keeper refreshes. Client.mu guards it.
type topicState struct {
	route     *Route // nil until found
	watched   bool
	newQueues int // while route is a template

	found        time.Time // zero if the first route was a template
	due, fetched time.Time
	hurried      int                  // early refreshes in a row, which slow each other down
	failing      bool                 // the last refresh failed, and that was reported
	absent       map[string]time.Time // addresses that left the route, and when
}

// Cached returns the route that the client holds, which may be nil or a template.
func (c *Client) Cached(topic string) *Route {
	c.mu.RLock()
	defer c.mu.RUnlock()
	if t := c.topics[topic]; t != nil {
		return t.route
	}
	return nil
}

// Route returns the route of a topic that exists, fetching it the first time and keeping it fresh from then on.
// A route once found is kept while the name servers are down or have forgotten it.
func (c *Client) Route(ctx context.Context, topic string) (*Route, error) {
	if r := c.Cached(topic); r != nil && !r.Template {
		return r, nil
	}
	return c.shared(ctx, topic, func() (*Route, error) { return c.Refresh(c.life, topic) })
}

// SendRoute is Route for a producer. For a topic that does not exist, it borrows the route of the brokers that create
// topics on demand, with at most newQueues queues on each.
func (c *Client) SendRoute(ctx context.Context, topic string, newQueues int) (*Route, error) {
	if r := c.Cached(topic); r != nil {
		return r, nil
	}
	return c.shared(ctx, "send "+topic, func() (*Route, error) {
		r, err := c.Refresh(c.life, topic)
		if !errors.Is(err, rocketmq.ErrTopicNotFound) {
			return r, err
		}
		r, templateErr := c.borrow(topic, newQueues)
		if _, answered := Code(templateErr); answered {
			return nil, fmt.Errorf("%w; create the topic, since no broker does so on demand", err)
		}
		return r, templateErr
	})
}

func (c *Client) borrow(topic string, newQueues int) (*Route, error) {
	data, err := c.fetch(c.life, protocol.TemplateTopic)
	if err != nil {
		return nil, err
	}
	for i, qd := range data.Queues {
		n := min(newQueues, qd.WriteQueues)
		data.Queues[i].ReadQueues, data.Queues[i].WriteQueues = n, n
	}
	return c.adopt(topic, data, newQueues)
}

// shared runs one fetch for all who want it. A caller that gives up does not cancel it for the others.
func (c *Client) shared(ctx context.Context, key string, fetch func() (*Route, error)) (*Route, error) {
	result := c.fetches.DoChan(key, func() (any, error) {
		c.mu.RLock()
		if c.life.Err() != nil {
			c.mu.RUnlock()
			return nil, rocketmq.ErrClosed
		}
		c.workers.Add(1)
		c.mu.RUnlock()
		defer c.workers.Done()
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

// Refresh is Route, but asks the name servers now.
func (c *Client) Refresh(ctx context.Context, topic string) (*Route, error) {
	data, err := c.fetch(ctx, topic)
	if err != nil {
		return nil, err
	}
	return c.adopt(topic, data, 0)
}

// Lookup returns the route as the name servers have it now, and does not go on refreshing it.
func (c *Client) Lookup(ctx context.Context, topic string) (*Route, error) {
	data, err := c.fetch(ctx, topic)
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return newRoute(topic, data, c.adoptBrokers(data), nil)
}

func (c *Client) fetch(ctx context.Context, topic string) (*protocol.TopicRoute, error) {
	resp, err := c.CallNameServer(ctx, protocol.NewCommand(protocol.ReqRoute, &protocol.TopicRequest{Topic: c.Namespace().Wrap(topic)}, nil))
	if err != nil {
		return nil, fmt.Errorf("route of topic %q: %w", topic, err)
	}
	data, err := protocol.Unmarshal[protocol.TopicRoute](resp.Body)
	if err != nil {
		return nil, fmt.Errorf("route of topic %q: %w", topic, err)
	}
	return &data, nil
}

// adoptBrokers notes the addresses in a route, and returns its brokers by name. c.mu is held.
func (c *Client) adoptBrokers(data *protocol.TopicRoute) []*Broker {
	brokers := make([]*Broker, len(data.Brokers))
	for i, bd := range data.Brokers {
		brokers[i] = newBroker(bd, c.brokers[bd.Name])
		c.brokers[bd.Name] = brokers[i]
	}
	slices.SortFunc(brokers, func(a, b *Broker) int { return protocol.CompareJava(a.Name, b.Name) })
	return brokers
}

// adopt takes in a route, which is a template if newQueues is not zero.
func (c *Client) adopt(topic string, data *protocol.TopicRoute, newQueues int) (*Route, error) {
	c.mu.Lock()
	t := c.track(topic)
	before, template := t.route, newQueues > 0
	if template && before != nil && !before.Template {
		c.mu.Unlock()
		return before, nil
	}
	r, err := newRoute(topic, data, c.adoptBrokers(data), before)
	if err != nil {
		c.mu.Unlock()
		return nil, fmt.Errorf("route of topic %q: %w", topic, err)
	}
	r.Template, t.newQueues = template, newQueues
	if r.equal(before) {
		r = before
	}
	t.update(r, time.Now())
	if before == nil {
		if !template {
			t.found = t.fetched
		}
		t.hurried, t.due = 0, c.nextRefresh(t)
	}
	notify := r != before && t.watched
	c.mu.Unlock()

	if notify {
		signal(c.wake) // to connect to new brokers
		c.changed()
	}
	return r, nil
}

func (t *topicState) update(r *Route, now time.Time) {
	if t.route != nil && t.route != r && !t.route.Template {
		for _, addr := range t.route.addrs() {
			t.absent[addr] = now
		}
		for _, addr := range r.addrs() {
			delete(t.absent, addr)
		}
	}
	maps.DeleteFunc(t.absent, func(_ string, since time.Time) bool { return now.Sub(since) > expectReturnFor })
	t.route, t.fetched, t.failing = r, now, false
}

// track has the keeper look after a topic. c.mu is held.
func (c *Client) track(topic string) *topicState {
	t := c.topics[topic]
	if t == nil {
		t = &topicState{absent: map[string]time.Time{}}
		c.topics[topic] = t
		c.keeper.Do(func() { c.spawn(c.keep) })
		signal(c.wake)
	}
	return t
}

// Watch looks for a topic's route until it exists, and from then on stays connected to its brokers, so that they
// know the client's groups. A missing topic is reported once, unless it is a retry topic, which a heartbeat creates.
func (c *Client) Watch(topic string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if t := c.track(topic); !t.watched {
		t.watched = true
		signal(c.wake)
	}
}

// Unwatch forgets a topic. Its brokers' addresses stay known.
func (c *Client) Unwatch(topic string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.topics, topic)
}

// Broker returns what is known of a broker, or nil.
func (c *Client) Broker(name string) *Broker {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.brokers[name]
}

// BrokerAt returns the name of the broker at addr, or "". Behind a proxy several have the same one.
func (c *Client) BrokerAt(addr string) string {
	c.mu.RLock()
	defer c.mu.RUnlock()
	for name, b := range c.brokers {
		if b.Master == addr || slices.Contains(b.Replicas(), addr) {
			return name
		}
	}
	return ""
}

// BrokerFor returns the broker that serves q now. It is the one place that decides this, so no other code may take
// q.Broker for a broker's name. It makes no request. A broker that no route has listed yet has a name and no address.
func (c *Client) BrokerFor(q rocketmq.Queue) *Broker {
	if b := c.Broker(q.Broker); b != nil {
		return b
	}
	return &Broker{Name: q.Broker}
}

// Master returns the address of the master that serves q. It fetches the topic's route if the broker is unknown.
func (c *Client) Master(ctx context.Context, q rocketmq.Queue) (string, error) {
	b := c.BrokerFor(q)
	if b.Addrs == nil {
		if _, err := c.Route(ctx, q.Topic); err != nil {
			return "", err
		}
		b = c.BrokerFor(q)
	}
	if b.Master == "" {
		c.Stale(q.Topic)
		return "", fmt.Errorf("rocketmq: the route of topic %q has no master for broker %q", q.Topic, q.Broker)
	}
	return b.Master, nil
}

// Observe calls Stale if err, from a request about topic, hints that its route has changed.
func (c *Client) Observe(topic string, err error) {
	if err == nil || errors.Is(err, context.Canceled) {
		return
	}
	switch code, answered := Code(err); {
	case !answered, errors.Is(err, rocketmq.ErrInvalid), code == protocol.TopicNotExist, code == protocol.NoPermission,
		code == protocol.ServiceNotAvailable, code == protocol.SystemBusy, code == protocol.GoAway:
		c.Stale(topic)
	}
}

// Stale has a topic's route fetched again in the background: at once, or after a pause if that keeps happening.
func (c *Client) Stale(topic string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if t := c.topics[topic]; t != nil && t.hurry() {
		signal(c.wake)
	}
}
