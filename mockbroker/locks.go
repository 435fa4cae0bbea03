package mockbroker

import (
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/mockbroker/internal/store"
	"github.com/rocketmq/rocketmq/remoting"
)

// A queueLock belongs to a client id, and outlives the connection that took it.
type queueLock struct {
	holder  string
	conn    *remoting.Conn
	expires time.Time
}

func lockKey(group string, q protocol.MessageQueue) groupQueue {
	return groupQueue{group, store.Queue{Topic: q.Topic, ID: q.ID}}
}

func (b *broker) lock(r *request, ask *protocol.LockRequest) *remoting.Command {
	now, granted := b.cluster.Now(), protocol.LockResponse{Queues: []protocol.MessageQueue{}}
	for _, q := range ask.Queues {
		k := lockKey(ask.Group, q)
		if l := b.locks[k]; l.holder == ask.ClientID || now.After(l.expires) {
			b.locks[k] = queueLock{ask.ClientID, r.conn, now.Add(b.LockLifetime)}
			granted.Queues = append(granted.Queues, q)
		}
	}
	return successWith(granted)
}

func (b *broker) unlock(_ *request, ask *protocol.LockRequest) *remoting.Command {
	for _, q := range ask.Queues {
		if k := lockKey(ask.Group, q); b.locks[k].holder == ask.ClientID {
			delete(b.locks, k)
		}
	}
	return success()
}

// extendLocks spares connected clients a leap of the clock, during which they had no chance to renew.
func (b *broker) extendLocks(d time.Duration) {
	members := map[string]bool{}
	for _, g := range b.consumers {
		for _, c := range g.connected() {
			members[c.ClientID] = true
		}
	}
	for k, l := range b.locks {
		if l.conn.Err() == nil || members[l.holder] {
			l.expires = l.expires.Add(d)
			b.locks[k] = l
		}
	}
}

// liveLocks returns the holder of each queue that is locked in a group.
func (b *broker) liveLocks(group string) map[rocketmq.Queue]string {
	now, holders := b.cluster.Now(), map[rocketmq.Queue]string{}
	for k, l := range b.locks {
		if k.group == group && !now.After(l.expires) {
			holders[rocketmq.Queue(b.messageQueue(k.Queue))] = l.holder
		}
	}
	return holders
}
