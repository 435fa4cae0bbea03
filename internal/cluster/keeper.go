package cluster

import (
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/backoff"
	"github.com/rocketmq/rocketmq/internal/protocol"
)

const (
	// The pause between early refreshes of a route, and between dials of a broker, runs from first to max.
	firstPause = 50 * time.Millisecond
	maxPause   = 2 * time.Second
	// expectReturnFor is how long a route that lost a broker is refreshed early, in order to see it come back.
	expectReturnFor = 10 * time.Minute
	parallelFetches = 16
)

// A redial is the keeper's record of a broker that it must stay connected to.
type redial struct {
	last     time.Time
	attempts int
}

// keep refreshes routes, and keeps a link to each broker of a watched topic and to no broker that has gone.
func (c *Client) keep() {
	redials := map[string]redial{}
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		select {
		case <-c.life.Done():
			return
		case <-c.wake:
		case <-timer.C:
		}
		c.reconnect(redials) // first, since the name servers may be slow
		c.refreshDue()
		c.retireUnused()
		timer.Reset(min(c.reconnect(redials), c.untilNextRefresh()))
	}
}

// hurry brings the next refresh forward, and reports whether that changed anything.
func (t *topicState) hurry() bool {
	pause := maxPause
	if t.hurried < 6 {
		pause = firstPause << t.hurried
	}
	due := t.fetched.Add(pause)
	if !due.Before(t.due) {
		return false
	}
	t.due = due
	t.hurried++
	return true
}

// nextRefresh comes sooner for a young route. It may lack a broker that was down when the client first asked, and
// nothing else would tell of that broker's return.
func (c *Client) nextRefresh(t *topicState) time.Time {
	return t.fetched.Add(min(max(t.fetched.Sub(t.found), time.Second), c.cfg.RouteRefresh))
}

func (c *Client) refreshDue() {
	now := time.Now()
	var due []string
	c.mu.Lock()
	for topic, t := range c.topics {
		if !t.due.After(now) {
			if t.due.Sub(t.fetched) > maxPause {
				t.hurried = 0
			}
			due, t.fetched = append(due, topic), now
			t.due = c.nextRefresh(t)
		}
	}
	c.mu.Unlock()
	if len(due) == 0 {
		return
	}

	c.rediscover()
	var fetches errgroup.Group
	fetches.SetLimit(parallelFetches)
	for _, topic := range due {
		fetches.Go(func() error { c.refreshOne(topic); return nil })
	}
	_ = fetches.Wait()
}

func (c *Client) refreshOne(topic string) {
	_, err := c.Refresh(c.life, topic)
	missing := errors.Is(err, rocketmq.ErrTopicNotFound)

	c.mu.Lock()
	t := c.topics[topic]
	if t == nil {
		c.mu.Unlock()
		return
	}
	// A template's topic exists once it is sent to, and a retry topic once the group has joined.
	expected := missing && (t.route != nil && t.route.Template || protocol.IsRetryTopic(topic))
	report := err != nil && !expected && !t.failing
	t.failing = err != nil && !expected
	newQueues := t.newQueues
	if t.route == nil || len(t.absent) > 0 || err != nil && !missing && !errors.Is(err, rocketmq.ErrDenied) {
		t.fetched = time.Now()
		t.hurry()
	}
	c.mu.Unlock()

	if missing && newQueues > 0 {
		_, _ = c.borrow(topic, newQueues) // the old one stays in use
	}
	if report && c.life.Err() == nil {
		c.Report(&rocketmq.OpError{Op: "route", Queue: rocketmq.Queue{Topic: topic}, Err: err})
	}
}

func (c *Client) untilNextRefresh() time.Duration {
	c.mu.RLock()
	defer c.mu.RUnlock()
	wait := c.cfg.RouteRefresh
	for _, t := range c.topics {
		wait = min(wait, time.Until(t.due))
	}
	return wait
}

// watchedAddrs returns the brokers that must know the client's groups. Replicas matter to consumers only.
func (c *Client) watchedAddrs() map[string]bool {
	consumes := len(c.groups().Consumers) > 0
	c.mu.RLock()
	defer c.mu.RUnlock()
	addrs := map[string]bool{}
	for _, t := range c.topics {
		if !t.watched || t.route == nil {
			continue
		}
		for _, b := range t.route.Brokers {
			for id, addr := range b.Addrs {
				if id == 0 || consumes {
					addrs[addr] = true
				}
			}
		}
	}
	return addrs
}

// reconnect starts the links that are missing and due, and returns how soon another is. A link that fails or ends
// wakes the keeper.
func (c *Client) reconnect(redials map[string]redial) time.Duration {
	wait, wanted := c.cfg.RouteRefresh, c.watchedAddrs()
	for addr := range redials {
		if !wanted[addr] {
			delete(redials, addr)
		}
	}
	for addr := range wanted {
		c.mu.RLock()
		l := c.links[endpoint{addr, true}]
		c.mu.RUnlock()
		if l != nil && !l.ended() {
			continue
		}
		r := redials[addr]
		since := time.Since(r.last)
		if pause := backoff.Delay(r.attempts, firstPause, maxPause); since < pause {
			wait = min(wait, pause-since)
			continue
		}
		if since > 2*maxPause {
			r.attempts = 0
		}
		redials[addr] = redial{time.Now(), r.attempts + 1}
		_, _ = c.linkTo(endpoint{addr, true}) // fails only once closed
	}
	return wait
}

// brokerLost is told of a link to a broker that could not be made, or has ended.
func (c *Client) brokerLost(addr string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, t := range c.topics {
		if t.route != nil && slices.Contains(t.route.addrs(), addr) {
			t.hurry()
		}
	}
	signal(c.wake)
}

// retireUnused ends the links to addresses that have left a route and are no broker's any more.
func (c *Client) retireUnused() {
	for _, l := range c.brokerLinks() {
		if c.BrokerAt(l.addr) == "" && c.wasReplaced(l.addr) {
			c.drop(l)
		}
	}
}

func (c *Client) wasReplaced(addr string) bool {
	c.mu.RLock()
	defer c.mu.RUnlock()
	for _, t := range c.topics {
		if _, left := t.absent[addr]; left {
			return true
		}
	}
	return false
}
