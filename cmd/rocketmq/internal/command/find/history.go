package find

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/admin"
	"github.com/rocketmq/rocketmq/cmd/rocketmq/internal/cli"
	"github.com/rocketmq/rocketmq/cmd/rocketmq/internal/message"
)

// A state is how far one group has got with one message.
type state string

const (
	stateWaiting      state = "waiting"
	statePassed       state = "passed"
	statePopped       state = "popped"        // handed to a POP member, which may not have acknowledged it
	stateDeadLettered state = "dead-lettered" // it may have been redriven since
	stateNoOffset     state = "no offset"     // the group has committed nothing on that queue
	stateBroadcast    state = "broadcast"     // only the members know their offsets
	stateUnknown      state = "unknown"       // a broker did not answer
)

type groupState struct {
	Group string `json:"group"`
	State state  `json:"state"`
}

type traceEvent struct {
	At         time.Time       `json:"at"`
	Event      admin.TraceKind `json:"event"`
	Group      string          `json:"group"`
	Host       string          `json:"host"`
	Attempt    int             `json:"attempt,omitempty"`
	TookMillis int64           `json:"took_ms"`
	Outcome    string          `json:"outcome"`
}

// withHistory adds to each message what the groups and the trace say of it. After an error it adds what it can.
func withHistory(ctx context.Context, client *admin.Client, topic string, msgs []*rocketmq.Received) ([]found, error) {
	names, groupsErr := client.Groups(ctx, topic)
	states, statesErr := cli.Each(names, func(group string) ([]state, error) { return statesIn(ctx, client, group, msgs) })
	traces, traceErr := cli.Each(msgs, func(m *rocketmq.Received) ([]traceEvent, error) { return traceOf(ctx, client, topic, m.ID) })
	all := make([]found, len(msgs))
	for i, m := range msgs {
		all[i] = found{Message: message.NewRecord(m), Groups: []groupState{}, Trace: traces[i], received: m}
		for g, name := range names {
			all[i].Groups = append(all[i].Groups, groupState{name, states[g][i]})
		}
	}
	return all, errors.Join(groupsErr, statesErr, traceErr)
}

// statesIn returns the state of each message in one group.
func statesIn(ctx context.Context, client *admin.Client, group string, msgs []*rocketmq.Received) ([]state, error) {
	info, err := client.DescribeGroup(ctx, group)
	states := make([]state, len(msgs))
	for i, m := range msgs {
		states[i] = stateByOffset(info, m, err == nil)
	}
	for i, m := range msgs {
		letters, findErr := client.FindByID(ctx, "%DLQ%"+group, m.ID)
		if len(letters) > 0 {
			states[i] = stateDeadLettered
		}
		if errors.Is(findErr, rocketmq.ErrTopicNotFound) { // the group has never given up on a message
			break
		}
		if findErr != nil {
			return states, errors.Join(err, findErr)
		}
	}
	return states, err
}

func stateByOffset(info admin.GroupInfo, m *rocketmq.Received, isComplete bool) state {
	i := slices.IndexFunc(info.Queues, func(q admin.GroupQueue) bool { return q.Queue == m.Queue })
	switch {
	case info.Broadcast:
		return stateBroadcast
	case i < 0 && !isComplete:
		return stateUnknown
	case i < 0 || info.Queues[i].Committed < 0:
		return stateNoOffset
	case info.Queues[i].Committed <= m.Offset:
		return stateWaiting
	case info.Queues[i].Popped:
		return statePopped
	}
	return statePassed
}

func traceOf(ctx context.Context, client *admin.Client, topic, id string) ([]traceEvent, error) {
	recorded, err := client.Trace(ctx, topic, id)
	events := make([]traceEvent, len(recorded))
	for i, e := range recorded {
		events[i] = traceEvent{At: e.At, Event: e.Kind, Group: e.Group, Attempt: e.Attempt, TookMillis: e.Took.Milliseconds(), Outcome: e.Outcome}
		if e.Host.IsValid() {
			events[i].Host = e.Host.String()
		}
	}
	return events, err
}
