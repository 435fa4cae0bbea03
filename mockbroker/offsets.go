package mockbroker

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/mockbroker/internal/store"
	"github.com/rocketmq/rocketmq/remoting"
)

// A groupQueue is a queue as one group consumes it.
type groupQueue struct {
	group string
	store.Queue
}

const groupQueueFormat = "%+q %+q %d"

func (k groupQueue) key() string { return fmt.Sprintf(groupQueueFormat, k.group, k.Topic, k.ID) }

func queueOf(h *protocol.QueueRequest) store.Queue {
	return store.Queue{Topic: h.Topic, ID: int(h.QueueID)}
}

func (s *shard) messageQueue(q store.Queue) protocol.MessageQueue {
	return protocol.MessageQueue{Topic: q.Topic, Broker: s.name, ID: q.ID}
}

func (s *shard) loadOffsets() error {
	s.offsets = map[groupQueue]int64{}
	for key, value := range s.store.State.Table(offsetTable) {
		var k groupQueue
		var offset int64
		if _, err := fmt.Sscanf(key+" "+value, "%q %q %d %d", &k.group, &k.Topic, &k.ID, &offset); err != nil {
			return fmt.Errorf("offset of %s: %w", key, err)
		}
		s.offsets[k] = offset
	}
	s.copiedOffsets = maps.Clone(s.offsets)
	return nil
}

// storeOffset sets one of the master's offsets, in the journal first.
func (s *shard) storeOffset(k groupQueue, offset int64) error {
	if old, ok := s.offsets[k]; ok && old == offset {
		return nil
	}
	if err := s.store.State.Set(offsetTable, k.key(), strconv.FormatInt(offset, 10)); err != nil {
		return err
	}
	s.offsets[k] = offset
	return nil
}

// deleteOffset removes one of the master's offsets, from the journal first.
func (s *shard) deleteOffset(k groupQueue) error {
	if err := s.store.State.Set(offsetTable, k.key(), ""); err != nil {
		return err
	}
	delete(s.offsets, k)
	return nil
}

// commit stores an offset, whether or not it is lower than the last or within the queue.
func (b *broker) commit(k groupQueue, offset int64) error {
	b.copyOffsetsIfDue()
	if b.isReplica() {
		b.ownOffsets[k] = offset
		return nil
	}
	if replica := b.replica(); replica != nil {
		delete(replica.ownOffsets, k)
	}
	return b.storeOffset(k, offset)
}

// committed returns a group's offset, or a negative number if it has none.
func (b *broker) committed(k groupQueue) int64 {
	b.copyOffsetsIfDue()
	for _, offsets := range []map[groupQueue]int64{b.resets, b.ownOffsets, b.offsets} {
		if offset, ok := offsets[k]; ok {
			return offset
		}
	}
	return -1
}

func (s *shard) removeOffsets(match func(groupQueue) bool) error {
	s.copyOffsetsIfDue()
	matches := func(k groupQueue, _ int64) bool { return match(k) }
	maps.DeleteFunc(s.copiedOffsets, matches)
	for _, b := range s.brokers {
		for _, offsets := range []map[groupQueue]int64{b.resets, b.ownOffsets, b.pulled, b.poppedOnReplica} {
			maps.DeleteFunc(offsets, matches)
		}
	}
	for k := range s.offsets {
		if !match(k) {
			continue
		}
		if err := s.deleteOffset(k); err != nil {
			return err
		}
	}
	return nil
}

func offsetIs(offset int64) *remoting.Command {
	return protocol.NewCommand(protocol.Success, &protocol.OffsetResponse{Offset: offset}, nil)
}

func (b *broker) queryOffset(_ *request, h *protocol.QueryOffsetRequest) *remoting.Command {
	q := queueOf(&h.QueueRequest)
	if offset := b.committed(groupQueue{h.Group, q}); offset >= 0 {
		return offsetIs(offset)
	}
	if b.Version == V5 && h.StoredOnly {
		return refuse(protocol.QueryNotFound, "Not found, do not set to zero, maybe this group boot first")
	}
	// A young queue is read from its start. 5.x wants a first message for that.
	if first, end := b.store.Range(q); first == 0 && (end > 0 || b.Version == V4) {
		return offsetIs(0)
	}
	return refuse(protocol.QueryNotFound, "Not found, V3_0_6_SNAPSHOT maybe this group consumer boot first")
}

func (b *broker) updateOffset(_ *request, h *protocol.UpdateOffsetRequest) *remoting.Command {
	k := groupQueue{h.Group, queueOf(&h.QueueRequest)}
	if b.Version == V5 {
		if _, ok := b.groups[h.Group]; !ok {
			return refuse(protocol.GroupNotExist, "Group %s not exist!", h.Group)
		}
		if _, ok := b.topics[h.Topic]; !ok {
			return refuse(protocol.TopicNotExist, "Topic %s not exist!", h.Topic)
		}
		if _, ok := b.resets[k]; ok {
			return refuse(protocol.Success, "Offset has been previously reset")
		}
	}
	return outcome(b.commit(k, h.Offset))
}

// allOffsets is written by hand, since the queue ids are bare keys.
func (b *broker) allOffsets(*request) *remoting.Command {
	b.copyOffsetsIfDue()
	offsets, rows := maps.Clone(b.offsets), map[string][]string{}
	maps.Copy(offsets, b.ownOffsets)
	for k, offset := range offsets {
		name := string(protocol.Marshal(k.Topic + "@" + k.group))
		rows[name] = append(rows[name], fmt.Sprintf("%d:%d", k.ID, offset))
	}
	var table []string
	for _, name := range sortedKeys(rows) {
		slices.Sort(rows[name])
		table = append(table, name+":{"+strings.Join(rows[name], ",")+"}")
	}
	return &remoting.Command{Body: []byte(`{"offsetTable":{` + strings.Join(table, ",") + "}}")}
}

func (b *broker) minOffset(_ *request, h *protocol.QueueRequest) *remoting.Command {
	first, _ := b.store.Range(queueOf(h))
	return offsetIs(first)
}

func (b *broker) maxOffset(_ *request, h *protocol.QueueRequest) *remoting.Command {
	_, end := b.store.Range(queueOf(h))
	return offsetIs(end)
}

// storeTime returns when a message was stored, or otherwise if there is none.
func (s *shard) storeTime(q store.Queue, offset, otherwise int64) int64 {
	at, err := s.store.StoredAt(q, offset)
	if err != nil {
		return otherwise
	}
	return at
}

func (b *broker) earliestStoreTime(_ *request, h *protocol.QueueRequest) *remoting.Command {
	first, _ := b.store.Range(queueOf(h))
	return protocol.NewCommand(protocol.Success, &protocol.TimeResponse{Time: b.storeTime(queueOf(h), first, -1)}, nil)
}

func (b *broker) searchOffset(_ *request, h *protocol.SearchOffsetRequest) *remoting.Command {
	q := queueOf(&h.QueueRequest)
	offset, err := b.offsetAt(q, h.Time)
	if b.Version == V5 && h.Boundary == "UPPER" { // the last message up to that time
		offset, err = b.store.Search(q, max(h.Time, h.Time+1))
		offset = max(offset-1, 0)
	}
	if err != nil {
		return failure(err)
	}
	return offsetIs(offset)
}

// offsetAt finds the first message at or after a time on 5.x, and the nearest on 4.9.
func (s *shard) offsetAt(q store.Queue, at int64) (int64, error) {
	offset, err := s.store.Search(q, at)
	first, end := s.store.Range(q)
	if s.Version == V4 && offset > first && (offset == end || at-s.storeTime(q, offset-1, 0) <= s.storeTime(q, offset, 0)-at) {
		offset--
	}
	return offset, err
}
