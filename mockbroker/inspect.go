package mockbroker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/mockbroker/internal/store"
)

// Messages returns the messages of a topic that a consumer could read, consumed or not, by store time. Those
// with the same store time are listed broker by broker, and each broker's in the order in which it stored them.
// Bodies are decompressed, unless they are damaged.
func (c *Cluster) Messages(topic string) []*rocketmq.Received {
	return c.collect(func(s *shard) (msgs []*rocketmq.Received, err error) {
		for _, q := range s.store.Queues(topic) {
			err = s.each(q, 0, func(r *protocol.Record) { msgs = append(msgs, s.received(r)) })
			if err != nil {
				break
			}
		}
		return msgs, err
	})
}

// Scheduled returns the messages of a topic that are not yet due. Those are the messages with a DelayLevel or a
// DeliverAt, and the retries of any group. DeliverAt is when each is due, on the clock of [Cluster.Now]. Queue is where
// it will appear. Its offsets and store time will be new then.
//
// A popped message is listed until it is acknowledged, as the retry that it becomes when its invisible time is over.
// A recalled message is not listed.
func (c *Cluster) Scheduled(topic string) []*rocketmq.Received {
	return c.collect(func(s *shard) (msgs []*rocketmq.Received, err error) {
		list := func(r *protocol.Record, due int64) {
			m := s.received(r)
			m.DeliverAt = time.UnixMilli(due)
			msgs = append(msgs, m)
		}
		err = s.eachScheduled(func(r *protocol.Record, due int64) {
			restore(r)
			if isDestinedFor(r, topic) {
				list(r, due)
			}
		})
		err = errors.Join(err, s.eachHidden(topic, list))
		return msgs, err
	})
}

// Undecided returns a topic's half messages: those of transactions that are not committed, rolled back or given up.
func (c *Cluster) Undecided(topic string) []*rocketmq.Received {
	return c.collect(func(s *shard) (msgs []*rocketmq.Received, err error) {
		err = s.eachOf(halfQueue(), slices.Collect(maps.Keys(s.halves)), func(r *protocol.Record) {
			restore(r)
			if isDestinedFor(r, topic) {
				msgs = append(msgs, s.received(r))
			}
		})
		return msgs, err
	})
}

// DeadLetters returns the messages that a group has given up on, each under its original Topic.
func (c *Cluster) DeadLetters(group string) []*rocketmq.Received {
	msgs := c.Messages(protocol.DeadLetterTopic(group))
	for _, m := range msgs {
		m.Topic, _ = protocol.CutPopRetryTopic(cmp.Or(m.System.Get(protocol.PropRetryTopic), m.Topic), group)
	}
	return msgs
}

// isDestinedFor reports whether a restored record will reach a topic's consumers, directly or as a retry.
func isDestinedFor(r *protocol.Record, topic string) bool {
	to := string(r.Topic)
	if to == topic || to == popRetryTopic(store.Property(r, protocol.PropOriginGroup), topic) {
		return true
	}
	return protocol.IsRetryTopic(to) && store.Property(r, protocol.PropRetryTopic) == topic
}

// eachOf visits the records at some offsets of a queue, but for those that have expired.
func (s *shard) eachOf(q store.Queue, offsets []int64, visit func(*protocol.Record)) error {
	first, _ := s.store.Range(q)
	for _, offset := range offsets {
		if offset >= first {
			r, err := s.store.Get(q, offset)
			if err != nil {
				return err
			}
			visit(&r)
		}
	}
	return nil
}

// received returns a record as a consumer would get it. A body that cannot be decompressed stays as it is.
func (s *shard) received(r *protocol.Record) *rocketmq.Received {
	m := protocol.FromRecord(r, "", s.name)
	_ = m.Unpack(&s.cluster.compressor, max(64<<20, 4*s.MaxMessageBytes))
	return &m.Received
}

// collect returns what find gives for all shards, in the order of Messages.
func (c *Cluster) collect(find func(*shard) ([]*rocketmq.Received, error)) []*rocketmq.Received {
	var msgs []*rocketmq.Received
	c.eachShard(func(s *shard) {
		found, err := find(s)
		s.report(err)
		msgs = append(msgs, found...)
	})
	slices.SortFunc(msgs, func(a, b *rocketmq.Received) int {
		return cmp.Or(a.StoredAt.Compare(b.StoredAt), cmp.Compare(a.Queue.Broker, b.Queue.Broker), cmp.Compare(a.LogOffset, b.LogOffset))
	})
	return msgs
}

func (c *Cluster) eachShard(visit func(*shard)) {
	for _, s := range c.shards {
		s.mu.Lock()
		visit(s)
		s.mu.Unlock()
	}
}

// Committed returns the offsets that a group has stored on the masters for a topic. Each is the next to consume.
// With POP an offset moves when messages are popped, and not when they are acknowledged.
func (c *Cluster) Committed(group, topic string) map[rocketmq.Queue]int64 {
	offsets := map[rocketmq.Queue]int64{}
	c.eachShard(func(s *shard) {
		for k, offset := range s.offsets {
			if k.group == group && k.Topic == topic {
				offsets[rocketmq.Queue(s.messageQueue(k.Queue))] = offset
			}
		}
	})
	return offsets
}

// Locks returns the client id that holds each locked queue of a group on the masters.
func (c *Cluster) Locks(group string) map[rocketmq.Queue]string {
	holders := map[rocketmq.Queue]string{}
	c.eachShard(func(s *shard) { maps.Copy(holders, s.master().liveLocks(group)) })
	return holders
}

// Members returns, in order, the client ids that any master knows as consumers of a group.
func (c *Cluster) Members(group string) []string {
	var ids []string
	c.eachShard(func(s *shard) {
		if g := s.master().consumers[group]; g != nil {
			ids = append(ids, g.ids()...)
		}
	})
	slices.Sort(ids)
	return slices.Compact(ids)
}

// WaitConsumed returns once a group has committed every visible message of a topic and of its own retry topic.
// Scheduled messages do not count. If ctx ends first, the error matches the context's and names a queue that is behind.
// Broadcast consumers keep their offsets to themselves, so it cannot wait for them. If the topic does not exist, the
// error matches rocketmq.ErrTopicNotFound.
//
// With POP it also waits until every popped message is acknowledged. That includes one that has failed and waits for its
// next attempt, because a broker cannot tell it from one whose handler still runs.
//
// A consumer commits once in each CommitInterval, so the wait can take that long. In a synctest bubble it takes no real time.
func (c *Cluster) WaitConsumed(ctx context.Context, group, topic string) error {
	exists := false
	c.eachShard(func(s *shard) { exists = exists || s.topics[topic].Name != "" })
	if !exists {
		return fmt.Errorf("%w: %s", rocketmq.ErrTopicNotFound, topic)
	}
	return c.await(ctx, func(s *shard) error {
		return cmp.Or(s.unconsumed(group, topic), s.unconsumed(group, protocol.RetryTopic(group)), s.unconsumed(group, popRetryTopic(group, topic)))
	})
}

// unconsumed says what a group has yet to consume of a topic. It returns nil if there is nothing.
func (s *shard) unconsumed(group, topic string) error {
	for _, q := range s.store.Queues(topic) {
		first, end := s.store.Range(q)
		if at := s.offsets[groupQueue{group, q}]; at < end && first < end {
			return fmt.Errorf("group %s is at %d of %d on queue %d of %s on %s", group, at, end, q.ID, q.Topic, s.name)
		}
	}
	if n := s.checkpoints.hidden[groupTopic{group, topic}]; n > 0 {
		return fmt.Errorf("group %s has not acknowledged %d popped messages of %s on %s", group, n, topic, s.name)
	}
	return nil
}

// await polls until no shard has an objection.
func (c *Cluster) await(ctx context.Context, objection func(*shard) error) error {
	for pause := 100 * time.Microsecond; ; pause = min(2*pause, 10*time.Millisecond) {
		var err error
		c.eachShard(func(s *shard) { err = cmp.Or(err, objection(s)) })
		if err == nil {
			return nil
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return fmt.Errorf("%w: %w", err, ctx.Err())
		}
	}
}
