package consumer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/rocketmq/rocketmq/internal/cluster"
	"github.com/rocketmq/rocketmq/internal/protocol"
)

// hedgeAfter is how long one broker may take over the list of members before the next is asked as well.
const hedgeAfter = 500 * time.Millisecond

// A roster finds the group's members for one rebalance, and asks no broker twice.
type roster struct {
	e       *engine
	ctx     context.Context
	cancel  context.CancelFunc
	calls   sync.WaitGroup
	answers chan memberList
	lists   map[string]*memberList // by address; nil while the answer is awaited
}

type memberList struct {
	addr, broker string
	members      []string // as Java sorts them, and with this client among them
	err          error
}

func newRoster(e *engine) *roster {
	r := &roster{e: e, answers: make(chan memberList), lists: map[string]*memberList{}}
	r.ctx, r.cancel = context.WithCancel(e.open)
	return r
}

func (r *roster) close() {
	r.cancel()
	r.calls.Wait()
}

// members tries the route's brokers in an order that every member shares, so that they tend to see the same list.
func (r *roster) members(route *cluster.Route) ([]string, error) {
	var targets []memberList
	for _, b := range route.Brokers {
		for _, addr := range readable(b) {
			targets = append(targets, memberList{addr: addr, broker: b.Name})
		}
	}
	for slow := false; ; {
		var (
			unasked *memberList
			awaited bool
			failure error
		)
		for i, t := range targets {
			switch list, asked := r.lists[t.addr]; {
			case !asked && unasked == nil:
				unasked = &targets[i]
			case !asked:
			case list == nil:
				awaited = true
			case list.err == nil:
				return list.members, nil
			default:
				failure = errors.Join(failure, list.err)
			}
		}
		if unasked != nil && (slow || !awaited) {
			r.ask(*unasked)
		} else if !awaited {
			if failure == nil {
				failure = errors.New("the route has no broker")
			}
			return nil, fmt.Errorf("list the members of group %q: %w", r.e.opts.Group, failure)
		}
		select {
		case list := <-r.answers:
			r.lists[list.addr], slow = &list, false
		case <-time.After(hedgeAfter):
			slow = true
		case <-r.ctx.Done():
			return nil, r.ctx.Err()
		}
	}
}

func (r *roster) ask(list memberList) {
	r.lists[list.addr] = nil
	r.calls.Go(func() {
		list.members, list.err = r.fetch(list)
		// A broker that has restarted or expired this member knows it again after a heartbeat.
		if code, _ := cluster.Code(list.err); errors.Is(list.err, errNotListed) || code == protocol.SystemError && !isFinal(list.err) {
			if list.err = r.e.cluster.HeartbeatTo(r.ctx, list.addr); list.err == nil {
				list.members, list.err = r.fetch(list)
			}
		}
		select {
		case r.answers <- list:
		case <-r.ctx.Done():
		}
	})
}

var errNotListed = errors.New("the broker does not list this client in the group")

func (r *roster) fetch(from memberList) ([]string, error) {
	h := protocol.GroupRequest{Group: r.e.wireGroup(), Broker: from.broker}
	resp, err := r.e.cluster.Call(r.ctx, from.addr, protocol.NewCommand(protocol.ReqConsumerList, &h, nil))
	if err != nil {
		return nil, err
	}
	list, err := protocol.Unmarshal[protocol.ConsumerList](resp.Body)
	if err != nil {
		return nil, err
	}
	if !slices.Contains(list.IDs, r.e.cluster.ID()) {
		return nil, errNotListed
	}
	slices.SortFunc(list.IDs, protocol.CompareJava)
	return list.IDs, nil
}

// whole returns the longest list that a broker gave.
func (r *roster) whole() (longest memberList, ok bool) {
	for _, list := range r.lists {
		if list != nil && len(list.members) > len(longest.members) {
			longest, ok = *list, true
		}
	}
	return longest, ok
}
