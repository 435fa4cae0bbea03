package cluster

import (
	"errors"
	"maps"
	"math"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/backoff"
)

const (
	// The pause between two dials of one broker doubles from firstDialPause to maxDialPause.
	firstDialPause = 50 * time.Millisecond
	maxDialPause   = 2 * time.Second
	// maxParallelFetches is how many routes the maintainer fetches at once.
	maxParallelFetches = 16
)

// opRoute is the rocketmq.OpError.Op of a refresh.
const opRoute = "route"

// The maintainer is the client's background goroutine. It refreshes routes and name servers, forgets idle topics, keeps a
// connection to each broker of a watched topic, and retires the connections to brokers that are gone. Its methods need no lock.
type maintainer struct {
	client    *Client
	startOnce sync.Once
	wake      chan struct{}
	dials     map[string]dialHistory // by address; only the goroutine uses it
	probed    map[string]bool        // the topics of addrsToProbe; only the goroutine uses it
	// refreshedAt is when the last refresh ended. Only the goroutine uses it.
	refreshedAt time.Time
}

// A dialHistory records the maintainer's recent dials of one broker.
type dialHistory struct {
	last  time.Time
	count int
}

func newMaintainer(client *Client) *maintainer {
	return &maintainer{client: client, wake: make(chan struct{}, 1), dials: map[string]dialHistory{}, probed: map[string]bool{}}
}

// start starts the goroutine, unless it has been started before or the client is closed.
func (m *maintainer) start() {
	m.startOnce.Do(func() { m.client.goroutines.start(m.run) })
}

// wakeUp makes the goroutine look for work now. It never blocks.
func (m *maintainer) wakeUp() { signal(m.wake) }

func (m *maintainer) run() {
	m.refreshedAt = time.Now()
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		select {
		case <-m.client.lifetime.Done():
			return
		case <-m.wake:
		case <-timer.C:
		}
		m.forgetIdleTopics()
		m.refreshDueRoutes()
		m.retireUnusedConnections()
		untilNextDial := m.dialMissingBrokers() // last, because the new routes may list new brokers
		timer.Reset(min(untilNextDial, m.client.routes.untilNextRefresh(), m.untilNextDiscovery()))
	}
}

// untilNextDiscovery returns the time until Config.Discover is due, even if no route is. An admin client keeps no routes.
func (m *maintainer) untilNextDiscovery() time.Duration {
	cfg := &m.client.cfg
	if cfg.Discover == nil {
		return math.MaxInt64
	}
	return cfg.RouteRefresh - time.Since(m.refreshedAt)
}

// forgetIdleTopics runs between the refreshes, so that none of them can bring a topic back.
func (m *maintainer) forgetIdleTopics() {
	opts := &m.client.opts
	topics, uses := m.client.routes.forgetIdle(opts.KeepPinned)
	for _, topic := range topics {
		m.client.dropFault(opRoute, topic)
	}
	if len(uses) > 0 && opts.OnForget != nil {
		opts.OnForget(uses)
	}
}

// refreshDueRoutes asks Config.Discover, fetches every route whose time has come, and waits for the answers. It goes on
// dialling meanwhile, because the name servers may be slow.
func (m *maintainer) refreshDueRoutes() {
	topics := m.client.routes.takeDue()
	if len(topics) == 0 && m.untilNextDiscovery() > 0 {
		return
	}
	refreshed := make(chan struct{})
	go func() {
		defer close(refreshed)
		m.refreshRoutes(topics)
	}()
	timer := time.NewTimer(m.dialMissingBrokers())
	defer timer.Stop()
	for {
		select {
		case <-refreshed:
			m.refreshedAt = time.Now()
			return
		case <-m.wake:
		case <-timer.C:
		}
		timer.Reset(m.dialMissingBrokers())
	}
}

func (m *maintainer) refreshRoutes(topics []string) {
	m.refreshNameServers()
	var fetches errgroup.Group
	fetches.SetLimit(maxParallelFetches)
	for _, topic := range topics {
		fetches.Go(func() error {
			m.refreshRoute(topic)
			return nil
		})
	}
	_ = fetches.Wait()
}

// refreshNameServers asks Config.Discover again, if there is one.
func (m *maintainer) refreshNameServers() {
	c := m.client
	if c.cfg.Discover == nil {
		return
	}
	_, err := c.discover(c.lifetime)
	switch {
	case err == nil:
		c.endFault("discover", "", rocketmq.Queue{})
	case c.lifetime.Err() == nil:
		c.beginFault("", &rocketmq.OpError{Op: "discover", Err: err})
	}
}

func (m *maintainer) refreshRoute(topic string) {
	c := m.client
	_, err := c.fetchAndStoreRoute(c.lifetime, topic)
	outcome, templateQueues := c.routes.recordRefresh(topic, err)

	if templateQueues > 0 && errors.Is(err, rocketmq.ErrTopicNotFound) {
		// The topic still does not exist, so refresh its template. If that fails, the old one stays in use.
		_, _ = c.fetchTemplateRoute(topic, templateQueues)
	}
	if c.opts.KeepSendHealth {
		c.noteRefreshForHealth(topic, err)
	}
	where := rocketmq.Queue{Topic: topic}
	switch {
	case outcome == refreshWorked:
		c.endFault(opRoute, topic, where)
	case outcome == refreshBeganToFail && c.lifetime.Err() == nil:
		c.beginFault(topic, &rocketmq.OpError{Op: opRoute, Queue: where, Err: WithoutTopicName(err)})
	}
}

// dialMissingBrokers dials each watched or probed broker that has no connection, unless its last dial was too recent.
// It returns the time until the next dial is due. It does not wait for a dial: a connection that fails or ends wakes
// the maintainer.
func (m *maintainer) dialMissingBrokers() time.Duration {
	c := m.client
	wanted := c.watchedAddrs()
	maps.Copy(wanted, m.addrsToProbe())
	maps.DeleteFunc(m.dials, func(addr string, _ dialHistory) bool { return !wanted[addr] })

	untilNextDial := c.cfg.RouteRefresh
	for addr := range wanted {
		if c.connections.find(withHeartbeats(addr)) != nil {
			continue
		}
		history := m.dials[addr]
		sinceLast := time.Since(history.last)
		pause := backoff.Delay(history.count, firstDialPause, maxDialPause)
		if sinceLast < pause {
			untilNextDial = min(untilNextDial, pause-sinceLast)
			continue
		}
		if sinceLast > 2*maxDialPause { // the last dial is long ago, so this is a new outage
			history.count = 0
		}
		m.dials[addr] = dialHistory{last: time.Now(), count: history.count + 1}
		_, _ = c.connections.findOrDial(withHeartbeats(addr)) // fails only if the client is closed
	}
	return untilNextDial
}

// retireUnusedConnections retires the connections to addresses that have left a route and belong to no broker now.
func (m *maintainer) retireUnusedConnections() {
	c := m.client
	for _, conn := range c.connections.toBrokers() {
		if c.BrokerAt(conn.addr) == "" && c.routes.hasLeftARoute(conn.addr) {
			c.connections.retire(conn)
		}
	}
}
