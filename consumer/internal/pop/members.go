package pop

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer/internal/fault"
	"github.com/rocketmq/rocketmq/consumer/internal/part"
	"github.com/rocketmq/rocketmq/consumer/internal/task"
	"github.com/rocketmq/rocketmq/internal/backoff"
	"github.com/rocketmq/rocketmq/internal/protocol"
)

const (
	// checkMembersEvery is the time between two checks while the members stay the same. A Java member can change its mode.
	checkMembersEvery = 30 * time.Second
	// rebalanceTime lets a new member take its queues before it is asked for them.
	rebalanceTime = 2 * time.Second
)

// A memberCheck reports a member of the group that pulls a topic which this one pops. Both move the same offsets, so
// messages are handled twice.
//
// Only a member itself can tell how it reads, and a broker passes the question on. Each Pop asks only the members that
// follow it in the sorted list, up to the next Pop. So each member is asked once, however large the group is.
type memberCheck struct {
	env     *part.Env
	brokers func() []*broker
	wake    task.Signal
	started sync.Once

	reported string // the member that was last found to pull; only run uses it
}

func newMemberCheck(env *part.Env, brokers func() []*broker) *memberCheck {
	return &memberCheck{env: env, brokers: brokers, wake: task.NewSignal()}
}

// start may be repeated. The goroutine ends when Close begins.
func (c *memberCheck) start() {
	c.started.Do(func() { c.env.Life.Go(c.run) })
}

func (c *memberCheck) run() {
	ctx := c.env.Life.Open
	for backoff.Sleep(ctx, rebalanceTime) == nil {
		c.check(ctx)
		timer := time.NewTimer(checkMembersEvery)
		select {
		case <-c.wake:
		case <-timer.C:
		case <-ctx.Done():
		}
		timer.Stop()
	}
}

// check says nothing if no broker tells. Access control asks for the right Get on the group.
func (c *memberCheck) check(ctx context.Context) {
	brokers := slices.DeleteFunc(c.brokers(), (*broker).isGivenUp)
	topics := map[string]bool{}
	for _, b := range brokers {
		topics[c.env.NS.Wrap(b.id.Topic)] = true
	}
	answering := slices.IndexFunc(brokers, func(b *broker) bool { return c.env.Faults.Failing(b.id, fault.OpPop) == nil })
	if answering < 0 {
		return
	}
	member, topic := c.findPuller(ctx, brokers[answering].popper.link, topics)
	isNew := member != "" && member != c.reported
	c.reported = member
	if isNew {
		err := fmt.Errorf("member %q of group %q pulls this topic while this one pops it, so messages are handled twice; "+
			"make all members pop, which in Java needs setClientRebalance(false) and mqadmin setConsumeMode", member, c.env.Group)
		c.env.Faults.Report(&rocketmq.OpError{Op: fault.OpRebalance, Queue: rocketmq.Queue{Topic: c.env.NS.Strip(topic)}, Err: err})
	}
}

func (c *memberCheck) findPuller(ctx context.Context, l *link, topics map[string]bool) (member, topic string) {
	for _, member := range c.followers(ctx, l) {
		h := protocol.RunningInfoRequest{Group: c.env.WireGroup(), ClientID: member}
		info, err := ask[protocol.RunningInfo](ctx, l, protocol.ReqRunningInfo, &h)
		if fault.IsFinal(err) || info.Properties[protocol.InfoConsumeType] == protocol.ConsumePop {
			break
		}
		for q, state := range info.Queues {
			if topics[q.Topic] && !state.Dropped {
				return member, q.Topic
			}
		}
	}
	return "", ""
}

// followers returns the other members, in the order of their ids, from this member's on and then round.
func (c *memberCheck) followers(ctx context.Context, l *link) []string {
	h := protocol.GroupRequest{Group: c.env.WireGroup(), Broker: l.id.Broker}
	list, _ := ask[protocol.ConsumerList](ctx, l, protocol.ReqConsumerList, &h) // rebalancing reports a failure
	self := c.env.Cluster.ID()
	others := slices.DeleteFunc(list.IDs, func(id string) bool { return id == self })
	slices.Sort(others)
	next, _ := slices.BinarySearch(others, self)
	return slices.Concat(others[next:], others[:next])
}

func ask[Body any](ctx context.Context, l *link, code int32, h protocol.Header) (body Body, err error) {
	addr, err := l.master(ctx)
	if err != nil {
		return body, err
	}
	resp, err := l.env.Cluster.Call(ctx, addr, protocol.NewCommand(code, h, nil))
	if err != nil {
		return body, err
	}
	return protocol.Unmarshal[Body](resp.Body)
}
