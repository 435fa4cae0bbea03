package membership

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/rocketmq/rocketmq/consumer/internal/fault"
	"github.com/rocketmq/rocketmq/consumer/internal/part"
	"github.com/rocketmq/rocketmq/internal/cluster"
	"github.com/rocketmq/rocketmq/internal/protocol"
)

// askNextAfter is how long one broker may take to list the members before the next broker is asked as well.
const askNextAfter = 500 * time.Millisecond

var errNotListed = errors.New("the broker does not list this client in the group")

// A memberFinder lists the group's members for one rebalance, and asks no broker twice. One goroutine uses it.
type memberFinder struct {
	env     *part.Env
	ctx     context.Context
	cancel  context.CancelFunc
	calls   sync.WaitGroup
	answers chan memberList
	lists   map[string]*memberList // by address; nil while the answer is awaited
}

// A brokerAddr is one master or replica.
type brokerAddr struct{ name, addr string }

// A memberList is one broker's answer.
type memberList struct {
	from    brokerAddr
	members []string // sorted as Java sorts them; this client is among them
	err     error
}

func newMemberFinder(env *part.Env) *memberFinder {
	f := &memberFinder{env: env, answers: make(chan memberList), lists: map[string]*memberList{}}
	f.ctx, f.cancel = context.WithCancel(env.Life.Open)
	return f
}

// close ends the requests that are still under way.
func (f *memberFinder) close() {
	f.cancel()
	f.calls.Wait()
}

// membersFor asks the route's brokers. All members try them in the same order, so they tend to see the same list.
func (f *memberFinder) membersFor(route *cluster.Route) ([]string, error) {
	var brokers []brokerAddr
	for _, b := range route.Brokers {
		for _, addr := range b.ReadAddrs() {
			brokers = append(brokers, brokerAddr{b.Name, addr})
		}
	}
	for waitedLong := false; ; {
		p := f.progressOf(brokers)
		switch {
		case p.members != nil:
			return p.members, nil
		case p.unasked != nil && (waitedLong || !p.awaited):
			f.ask(*p.unasked)
		case !p.awaited:
			err := cmp.Or(p.failures, errors.New("the route has no broker"))
			return nil, fmt.Errorf("list the members of group %q: %w", f.env.Group, err)
		}
		select {
		case list := <-f.answers:
			f.lists[list.from.addr] = &list
			waitedLong = false
		case <-time.After(askNextAfter):
			waitedLong = true
		case <-f.ctx.Done():
			return nil, f.ctx.Err()
		}
	}
}

// progress is how far asking some brokers has come.
type progress struct {
	members  []string    // from the first broker that has listed them
	unasked  *brokerAddr // the first that has not been asked
	awaited  bool        // an answer has yet to come
	failures error
}

func (f *memberFinder) progressOf(brokers []brokerAddr) (p progress) {
	for i, b := range brokers {
		list, asked := f.lists[b.addr]
		switch {
		case !asked:
			p.unasked = cmp.Or(p.unasked, &brokers[i])
		case list == nil:
			p.awaited = true
		case list.err != nil:
			p.failures = errors.Join(p.failures, list.err)
		default:
			return progress{members: list.members}
		}
	}
	return p
}

func (f *memberFinder) ask(b brokerAddr) {
	f.lists[b.addr] = nil
	f.calls.Go(func() {
		members, err := f.listOrRejoin(b)
		select {
		case f.answers <- memberList{from: b, members: members, err: err}:
		case <-f.ctx.Done():
		}
	})
}

// listOrRejoin sends a heartbeat to a broker that has forgotten this member, after a restart or an expiry.
func (f *memberFinder) listOrRejoin(b brokerAddr) ([]string, error) {
	members, err := f.list(b)
	code, _ := cluster.Code(err)
	groupIsUnknown := code == protocol.SystemError && !fault.IsFinal(err)
	if !groupIsUnknown && !errors.Is(err, errNotListed) {
		return members, err
	}
	if err := f.env.Cluster.HeartbeatTo(f.ctx, b.addr); err != nil {
		return nil, err
	}
	return f.list(b)
}

func (f *memberFinder) list(b brokerAddr) ([]string, error) {
	h := protocol.GroupRequest{Group: f.env.WireGroup(), Broker: b.name}
	resp, err := f.env.Cluster.Call(f.ctx, b.addr, protocol.NewCommand(protocol.ReqConsumerList, &h, nil))
	if err != nil {
		return nil, err
	}
	list, err := protocol.Unmarshal[protocol.ConsumerList](resp.Body)
	if err != nil {
		return nil, err
	}
	if !slices.Contains(list.IDs, f.env.Cluster.ID()) {
		return nil, errNotListed
	}
	slices.SortFunc(list.IDs, protocol.CompareJava)
	return list.IDs, nil
}

// longestList returns the longest list that any broker has given.
func (f *memberFinder) longestList() (longest memberList, ok bool) {
	for _, list := range f.lists {
		if list != nil && len(list.members) > len(longest.members) {
			longest = *list
		}
	}
	return longest, longest.members != nil
}
