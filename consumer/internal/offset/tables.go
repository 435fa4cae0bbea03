package offset

import (
	"context"
	"sync"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer/internal/part"
	"github.com/rocketmq/rocketmq/consumer/internal/task"
	"github.com/rocketmq/rocketmq/internal/protocol"
)

// offsetTables finds out whether a 4.x broker that answered 0 really holds an offset. Only the broker's whole table
// of offsets shows that. The table can be large, so the queues that ask at the same time share one request.
type offsetTables struct {
	env *part.Env

	mu      sync.Mutex                            // guards readers
	readers map[string]*task.Coalescer[*question] // by the broker's name
}

type question struct {
	queue  rocketmq.Queue
	answer presence
}

func newOffsetTables(env *part.Env) *offsetTables {
	return &offsetTables{env: env, readers: map[string]*task.Coalescer[*question]{}}
}

// find returns absent if there are no queues.
func (t *offsetTables) find(ctx context.Context, queues ...rocketmq.Queue) presence {
	questions := make([]question, len(queues))
	answered := make([]<-chan struct{}, len(queues))
	for i, q := range queues {
		questions[i].queue = q
		answered[i] = t.readerFor(q).Add(&questions[i])
	}
	result := absent
	for i := range questions {
		if task.AwaitClosed(ctx, answered[i]) != nil {
			result = unknown
			continue
		}
		switch questions[i].answer {
		case present:
			return present
		case unknown:
			result = unknown
		}
	}
	return result
}

func (t *offsetTables) readerFor(q rocketmq.Queue) *task.Coalescer[*question] {
	broker := t.env.Cluster.BrokerFor(q).Name
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.readers[broker] == nil {
		t.readers[broker] = task.NewCoalescer(t.env.Life, func(questions []*question) { t.read(broker, questions) })
	}
	return t.readers[broker]
}

// read leaves the answers unknown if the request fails. The broker's 0 is then believed, which skips no message.
func (t *offsetTables) read(broker string, questions []*question) {
	req := protocol.NewCommand(protocol.ReqAllOffsets, &protocol.BrokerRequest{Broker: broker}, nil)
	resp, err := t.env.Cluster.CallMaster(t.env.Life.Open, questions[0].queue, req)
	if err != nil {
		return
	}
	table, err := protocol.Unmarshal[protocol.AllOffsets](resp.Body)
	if err != nil || table.Offsets == nil {
		return
	}
	for _, q := range questions {
		q.answer = absent
		if table.Has(t.env.WireGroup(), t.env.NS.WrapQueue(q.queue)) {
			q.answer = present
		}
	}
}
