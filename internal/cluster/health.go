package cluster

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/protocol"
)

// SendHealth returns an error if a topic in use has no broker to send to. It makes no request, and needs
// Options.KeepSendHealth. A broker counts as reachable until a connection to it fails to open.
func (c *Client) SendHealth() error {
	lost := c.reach.lostBrokers()
	topics := c.routes.inUse()
	for _, topic := range slices.Sorted(maps.Keys(topics)) {
		if err := c.sendHealthOf(topic, topics[topic], lost); err != nil {
			return err
		}
	}
	return nil
}

func (c *Client) sendHealthOf(topic string, known routeOrError, lost map[string]error) error {
	if known.route == nil || known.err != nil {
		return known.err
	}
	masters := c.sendMasters(known.route)
	if len(masters) == 0 {
		return NoWritableQueueError(topic)
	}
	var causes []error
	for _, addr := range masters {
		if lost[addr] == nil {
			return nil
		}
		causes = append(causes, c.explainUnreachable(addr, lost[addr]))
	}
	return fmt.Errorf("producer: topic %q has no reachable broker: %w", topic, JoinErrors(causes...))
}

// NoWritableQueueError is the error for a topic whose route has no queue to send to.
func NoWritableQueueError(topic string) error {
	return fmt.Errorf("producer: topic %q has no writable queue: its masters are down, or it lacks the write permission", topic)
}

// sendMasters returns the addresses that sends with this route go to. If the name servers list no master, those are the
// last ones that they listed. An acting master takes no sends. r may be nil.
func (c *Client) sendMasters(r *Route) []string {
	if r == nil {
		return nil
	}
	queues := r.Write
	if len(queues) == 0 {
		queues = r.Pinned
	}
	var addrs []string
	for _, q := range queues {
		if q.ID != 0 && !r.IsStatic() { // one queue of each broker is enough
			continue
		}
		b := c.BrokerFor(q)
		if b.Master != "" && !r.acting[b.Name] && !slices.Contains(addrs, b.Master) {
			addrs = append(addrs, b.Master)
		}
	}
	return addrs
}

// addrsToProbe returns the masters of each topic that has lost one since it came into use. The maintainer stays connected
// to them, so that SendHealth sees them fail and return while nothing is sent.
func (m *maintainer) addrsToProbe() map[string]bool {
	c := m.client
	lost := c.reach.lostBrokers()
	isLost := func(addr string) bool {
		_, found := lost[addr]
		return found
	}
	if len(lost) > 0 && c.opts.KeepSendHealth {
		for topic, known := range c.routes.inUse() {
			if !m.probed[topic] && slices.ContainsFunc(c.sendMasters(known.route), isLost) {
				m.probed[topic] = true
			}
		}
	}

	addrs := map[string]bool{}
	for topic := range m.probed {
		route := c.Cached(topic)
		if route == nil {
			delete(m.probed, topic)
		}
		for _, addr := range c.sendMasters(route) {
			addrs[addr] = true
		}
	}
	maps.DeleteFunc(lost, func(addr string, _ error) bool { return addrs[addr] })
	c.reach.forgetLost(lost) // nothing would tell when one of these returns
	return addrs
}

// noteFirstLookup takes the result of looking up a topic for a send. If the client has no route at all, the maintainer
// goes on looking. SendHealth then fails until the cluster is reached, and needs no other send to recover.
func (c *Client) noteFirstLookup(topic string, err error) {
	if _, answered := Code(err); err == nil || answered || !c.opts.KeepSendHealth {
		return
	}
	added := c.routes.addIfEmpty(topic, err)
	if added {
		c.maintainer.start()
	}
}

// noteRefreshForHealth takes the result of the maintainer's refresh of a topic.
func (c *Client) noteRefreshForHealth(topic string, err error) {
	switch {
	case c.Cached(topic) == nil:
		c.routes.setWhyNoRoute(topic, c.whyNoRoute(err))
	case errors.Is(err, rocketmq.ErrTopicNotFound):
		c.routes.noteMissingOnNameServer(topic, err)
	}
}

// whyNoRoute takes the error of a refresh of a topic that has no route yet. It returns nil if a send would create the topic.
func (c *Client) whyNoRoute(err error) error {
	if !errors.Is(err, rocketmq.ErrTopicNotFound) {
		return err
	}
	_, templateErr := c.fetchRoute(c.lifetime, protocol.TemplateTopic)
	if templateErr == nil {
		return nil
	}
	return err
}

// A routeOrError is a topic's route. err may say why there is none yet, or that the topic has been deleted.
type routeOrError struct {
	route *Route
	err   error
}

// inUse returns the topics that are not forgotten.
func (rt *routeTable) inUse() map[string]routeOrError {
	rt.mu.RLock()
	defer rt.mu.RUnlock()
	topics := make(map[string]routeOrError, len(rt.topics))
	for topic, t := range rt.topics {
		topics[topic] = routeOrError{route: t.route, err: t.whyNoRoute}
	}
	return topics
}

func (rt *routeTable) setWhyNoRoute(topic string, err error) {
	rt.mu.Lock()
	defer rt.mu.Unlock()
	t := rt.topics[topic]
	if t == nil || t.route != nil {
		return
	}
	if _, answered := Code(err); answered && !t.permanent {
		err = nil // the cluster is there, and one send to a wrong topic says nothing of the others
	}
	t.whyNoRoute = err
}

func (rt *routeTable) addIfEmpty(topic string, whyNoRoute error) (added bool) {
	rt.mu.Lock()
	defer rt.mu.Unlock()
	if len(rt.topics) > 0 || len(rt.forgotten) > 0 {
		return false
	}
	rt.findOrAddLocked(topic).whyNoRoute = whyNoRoute
	return true
}

func (rt *routeTable) noteMissingOnBroker(topic string) {
	rt.mu.Lock()
	defer rt.mu.Unlock()
	if t := rt.topics[topic]; t != nil {
		t.missingOnBroker = true
	}
}

// noteMissingOnNameServer counts a topic as deleted only if a broker agrees, because a name server that has just
// restarted knows no topic. The topic must also be permanent: a program may well delete one that it has sent to.
func (rt *routeTable) noteMissingOnNameServer(topic string, err error) {
	rt.mu.Lock()
	defer rt.mu.Unlock()
	if t := rt.topics[topic]; t != nil && t.permanent && t.missingOnBroker {
		t.whyNoRoute = err
	}
}
