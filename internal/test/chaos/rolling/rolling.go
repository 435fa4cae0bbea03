// Package rolling restarts a consumer group under traffic, one process at a time as a deploy does, and counts what is
// repeated, missed and held up. It can drive any client.
package rolling

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rocketmq/rocketmq/internal/backoff"
	"github.com/rocketmq/rocketmq/internal/test/testenv"
)

const (
	// HandlerTime is how long each handler call takes, but for the slow ones of a run by key.
	HandlerTime = 20 * time.Millisecond
	// StandstillLimit is the longest that this library may let a queue wait.
	StandstillLimit = 2 * time.Second

	groupSize = 3
	queues    = 8
	lookGap   = 100 * time.Millisecond
)

// A Spec tells a member what to consume. A new group starts at the first message.
type Spec struct {
	NameServers  []string
	Group, Topic string
	Orderly      bool
	ByKey        bool // with Orderly
	Pop          bool
	Timeouts     time.Duration // see Case
}

// A Delivery is a handler call that succeeded.
type Delivery struct {
	Body string
	End  time.Time

	// Only a Program's members record these.
	Start    time.Time
	Stopping bool // the call began after the member was asked to stop
}

// A Member is one consumer process.
type Member interface {
	// Deliveries returns the calls so far, also after Stop.
	Deliveries() []Delivery
	// Stop ends the process gracefully.
	Stop() error
}

// A Client is a RocketMQ library. Start returns once its consumer has started.
type Client struct {
	Name        string
	Start       func(context.Context, Spec) (Member, error)
	OrdersByKey bool // it follows Spec.ByKey
	Pops        bool // it follows Spec.Pop
}

// A Case is one run.
type Case struct {
	Client   Client
	Orderly  bool
	ByKey    bool // with Orderly
	Pop      bool // it needs 5.x, and a mock of its own, whose clock it moves
	Rate     int  // messages a second
	Restarts int
	Pause    time.Duration // after each stop and each start
	Patience time.Duration // for the group to form, and for its last messages
	// Timeouts, unless zero, is this library's RequestTimeout and HandoverWait. Past either, it may repeat messages.
	Timeouts time.Duration
}

// Cases returns the concurrent and the orderly run at full size, and the run by key if the client has that mode.
func Cases(client Client) []Case {
	// Another client's orderly group may wait over a minute for locks to lapse, and then as long again to catch up.
	c := Case{Client: client, Rate: 1000, Restarts: 6, Pause: 2 * time.Second, Patience: 5 * time.Minute}
	orderly := c
	orderly.Orderly, orderly.Rate = true, 200
	if !client.OrdersByKey {
		return []Case{c, orderly}
	}
	byKey := c
	byKey.Orderly, byKey.ByKey, byKey.Rate = true, true, byKeyRate
	return []Case{c, orderly, byKey}
}

// PopCase returns the concurrent run at full size, with members that pop.
func PopCase(client Client) Case {
	c := Cases(client)[0]
	c.Pop = true
	return c
}

// Mode is "concurrent", "orderly", "by key" or "pop".
func (c Case) Mode() string {
	switch {
	case c.Pop:
		return "pop"
	case c.ByKey:
		return "by key"
	case c.Orderly:
		return "orderly"
	}
	return "concurrent"
}

// Run forms the group, restarts its members, and judges the messages that were sent from then on.
func (c Case) Run(ctx context.Context, env testenv.Env) (_ Result, err error) {
	spec := Spec{env.NameServers, testenv.Name("rolling"), testenv.Name("rolling"), c.Orderly, c.ByKey, c.Pop, c.Timeouts}
	if err := env.CreateTopic(spec.Topic, queues/len(env.Brokers)); err != nil {
		return Result{}, err
	}
	var running, all []Member
	stopAll := func() (err error) {
		for _, m := range running {
			err = errors.Join(err, m.Stop())
		}
		running = nil
		return err
	}
	defer func() { err = errors.Join(err, stopAll()) }()
	start := func() error {
		m, err := c.Client.Start(ctx, spec)
		if err == nil {
			running, all = append(running, m), append(all, m)
		}
		return err
	}
	for range groupSize {
		if err := start(); err != nil {
			return Result{}, err
		}
	}
	load, err := startLoad(ctx, spec, c.Rate)
	if err != nil {
		return Result{}, err
	}
	defer func() { err = errors.Join(err, load.stop()) }()
	idle := func(m Member) bool { return len(m.Deliveries()) == 0 }
	if !c.await(ctx, func() bool { return !slices.ContainsFunc(running, idle) && load.caughtUp(all) }) {
		return Result{}, fmt.Errorf("the group did not form and catch up in %v", c.Patience)
	}

	from := time.Now()
	for range c.Restarts {
		oldest := running[0]
		running = running[1:]
		if err := errors.Join(oldest.Stop(), backoff.Sleep(ctx, c.Pause), start(), backoff.Sleep(ctx, c.Pause)); err != nil {
			return Result{}, err
		}
	}
	if err := load.stop(); err != nil {
		return Result{}, err
	}
	c.await(ctx, func() bool { return judge(load.sent, from, all).Misses == 0 })
	if c.Pop {
		// A message whose acknowledgement is missing comes again only after its invisible time. The members stop
		// first, so that none is still acknowledging when the mock's clock leaps.
		if err := errors.Join(stopAll(), start(), c.outlastInvisibleTime(ctx, env)); err != nil {
			return Result{}, err
		}
	}
	result := judge(load.sent, from, all)
	if c.ByKey {
		result.Keys = judgeKeys(all)
	}
	return result, ctx.Err()
}

// outlastInvisibleTime returns once every message that is hidden has had the time to come again.
func (c Case) outlastInvisibleTime(ctx context.Context, env testenv.Env) error {
	const hiddenFor = time.Minute + 15*time.Second // every client's default, and more than a real broker is late
	if env.Advance == nil {
		return backoff.Sleep(ctx, hiddenFor)
	}
	env.Advance(hiddenFor)
	return backoff.Sleep(ctx, time.Second)
}

func (c Case) await(ctx context.Context, done func() bool) bool {
	ctx, cancel := context.WithTimeout(ctx, c.Patience)
	defer cancel()
	for pause := lookGap; !done(); pause = min(2*pause, time.Second) {
		if backoff.Sleep(ctx, pause) != nil {
			return false
		}
	}
	return true
}
