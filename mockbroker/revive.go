package mockbroker

import (
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/mockbroker/internal/store"
)

// reviveAgainAfter is the pause before a message whose copy could not be stored is tried again.
const reviveAgainAfter = time.Minute

// popRetryTopic is where the messages of a topic return that a group has popped and not acknowledged.
func popRetryTopic(group, topic string) string { return protocol.MarkerRetryV1.Topic(group, topic) }

// hide stores a checkpoint, and sets the alarm for it.
func (s *shard) hide(c *checkpoint) error {
	if err := s.checkpoints.add(c); err != nil {
		return err
	}
	s.wakeAt(c.Due)
	return nil
}

// reviveDue copies the messages whose invisible time is over to their retry topics.
func (s *shard) reviveDue(now int64) error {
	for len(s.checkpoints.byDue) > 0 {
		c := s.checkpoints.byDue[0]
		if c.Due > now {
			s.wakeAt(c.Due)
			break
		}
		// The copies are stored first, so a crash can repeat a message but not lose it.
		var revived []int64
		for _, offset := range c.Offsets {
			err := s.revive(c, offset)
			s.report(err)
			if err == nil {
				revived = append(revived, offset)
			}
		}
		err := s.checkpoints.remove(c, revived...)
		if err == nil && len(c.Offsets) > 0 {
			err = s.checkpoints.postpone(c, now+reviveAgainAfter.Milliseconds())
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// revive stores the copy of one message. As on RocketMQ, there is none if the message or the group is gone.
func (s *shard) revive(c *checkpoint, offset int64) error {
	if _, exists := s.findGroup(c.id.group); !exists {
		return nil
	}
	rec, err := s.store.Get(c.id.Queue, offset)
	if errors.Is(err, store.ErrNoRecord) {
		return nil
	}
	if err != nil {
		return err
	}
	s.addressToRetries(&rec, c)
	if err := s.ensurePopRetryTopic(c.id.group, string(rec.Topic)); err != nil {
		return err
	}
	// A message that was sent with a delay level waits for that level again.
	if refusal := s.put(&rec); refusal != nil {
		return fmt.Errorf("retry offset %d of queue %d of %s for group %s: %s", offset, c.id.ID, c.id.Topic, c.id.group, refusal.Remark)
	}
	return nil
}

// addressToRetries turns a record that c hides into its copy for the retry topic.
func (s *shard) addressToRetries(rec *protocol.Record, c *checkpoint) {
	if !protocol.IsRetryTopic(c.id.Topic) {
		rec.Topic = []byte(popRetryTopic(c.id.group, c.id.Topic))
	}
	rec.QueueID = 0
	rec.PreparedOffset = 0
	rec.BornHost = s.master().server.addr
	if rec.Reconsumes == 0 || store.Property(rec, protocol.PropFirstPopTime) == "" {
		s.set(rec, protocol.PropFirstPopTime, strconv.FormatInt(c.id.PopTime, 10))
	}
	s.set(rec, protocol.PropOriginGroup, c.id.group)
	if !c.Suspend {
		rec.Reconsumes++
	}
}

// ensurePopRetryTopic creates a retry topic, together with the group's offset on it.
func (s *shard) ensurePopRetryTopic(group, topic string) error {
	if _, exists := s.topics[topic]; exists {
		return nil
	}
	if _, err := s.ensureTopic(topic, 1); err != nil {
		return err
	}
	return s.master().commit(groupQueue{group, store.Queue{Topic: topic}}, 0)
}

// eachHidden visits the popped messages that will return to a topic's consumers unless they are acknowledged.
// It gives each as its copy for the retry topic, and says when that will be visible.
func (s *shard) eachHidden(topic string, visit func(r *protocol.Record, due int64)) error {
	for _, c := range s.checkpoints.byDue {
		popped, _ := protocol.CutPopRetryTopic(c.id.Topic, c.id.group)
		if topic != popped && topic != popRetryTopic(c.id.group, popped) {
			continue
		}
		err := s.eachOf(c.id.Queue, c.Offsets, func(r *protocol.Record) {
			s.addressToRetries(r, c)
			due := c.Due
			if level := number(r, protocol.PropDelayLevel); level > 0 {
				due += s.delayOf(delayQueue(int(level - 1)))
			}
			visit(r, due)
		})
		if err != nil {
			return err
		}
	}
	return nil
}
