package mockbroker

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/mockbroker/internal/store"
	"github.com/rocketmq/rocketmq/remoting"
)

const (
	reviveQueues = 8
	// maxPopLateness is how long after the end of its poll a pop may arrive and still be read.
	maxPopLateness = 500 * time.Millisecond
	// retriesFirstOneIn says how often a pop reads the retry topic before the topic, so that a backlog cannot starve it.
	retriesFirstOneIn = 5
)

// A take is what one pop has read from one queue.
type take struct {
	groupQueue
	start, next int64
	records     []protocol.Record
}

func (t *take) offsets() []int64 {
	offsets := make([]int64, len(t.records))
	for i := range t.records {
		offsets[i] = t.records[i].QueueOffset
	}
	return offsets
}

func (b *broker) pop(r *request, h *protocol.PopRequest) *remoting.Command {
	if h.Orderly {
		return noOrderedPop()
	}
	wait := pollWait(h.BornTime, h.PollMillis)
	if wait < -maxPopLateness {
		return refuse(protocol.PollingTimeout, "the broker[%s] pop message is timeout too much", b.server.addr.Addr())
	}
	resp := b.popNow(r, h)
	if resp.Code != protocol.PollingTimeout || wait <= 0 || !b.server.conns[r.conn] {
		return resp
	}
	if b.pops.hold(r, h, wait) {
		return nil
	}
	resp.Code = protocol.PollingFull
	return resp
}

// popNow answers a pop with what there is now.
func (b *broker) popNow(r *request, h *protocol.PopRequest) *remoting.Command {
	sel, refusal := b.popSelection(r, h)
	if refusal != nil {
		return refusal
	}
	var answer protocol.PopResponse
	var takes []take
	for _, q := range b.queuesToPop(h) {
		t, err := b.takeFrom(groupQueue{h.Group, q}, h.InitMode, sel)
		if err != nil {
			return failure(err)
		}
		_, end := b.store.Range(q)
		answer.Rest += end - t.next
		sel.MaxCount -= len(t.records)
		takes = append(takes, t)
	}
	answer.Checkpoint = b.unusedCheckpoint(takes, h.InvisibleMillis)

	var body []byte
	var starts, offsets []string
	for _, t := range takes {
		if err := b.handOut(&t, answer.Checkpoint); err != nil {
			return failure(err)
		}
		if len(t.records) == 0 {
			continue
		}
		b.countGet(t.Topic, t.group, len(t.records))
		body = b.appendPopped(body, &t, h.Topic, answer.Checkpoint)
		starts = append(starts, t.info(t.start))
		offsets = append(offsets, t.info(t.offsets()...))
	}
	if body == nil {
		resp := protocol.NewCommand(protocol.PollingTimeout, &answer, nil)
		resp.Remark = "NO_MESSAGE_IN_QUEUE"
		return resp
	}
	if answer.Rest > 0 {
		b.pops.wakeNext(lineOf(h))
	}
	answer.StartOffsets = strings.Join(starts, ";")
	answer.MessageOffsets = strings.Join(offsets, ";")
	resp := protocol.NewCommand(protocol.Success, &answer, body)
	resp.Remark = "FOUND"
	return resp
}

// popSelection checks a pop or a notification, in RocketMQ's order, and returns what it selects.
func (b *broker) popSelection(r *request, h *protocol.PopRequest) (sel store.Selection, refusal *remoting.Command) {
	host := b.server.addr.Addr()
	topic, hasTopic := b.topics[h.Topic]
	switch {
	case b.permission&protocol.PermRead == 0:
		return sel, refuse(protocol.NoPermission, "the broker[%s] pop message is forbidden", host)
	case h.MaxMessages > protocol.MaxPopMessages:
		return sel, refuse(protocol.InvalidParameter, "the broker[%s] pop message's num is greater than %d", host, protocol.MaxPopMessages)
	case !b.switches[settingTimerWheel] && r.Code == protocol.ReqPop:
		return sel, refuse(protocol.SystemError, "the broker[%s] pop message is forbidden because timerWheelEnable is false", host)
	case !hasTopic:
		return sel, b.noSuchTopic(h.Topic)
	case topic.Perm&protocol.PermRead == 0:
		return sel, refuse(protocol.NoPermission, "the topic[%s] peeking message is forbidden", h.Topic)
	case int(h.QueueID) >= topic.ReadQueues:
		return sel, illegalQueue(protocol.InvalidParameter, r, h.QueueID, topic)
	}
	g, hasGroup := b.findGroup(h.Group)
	switch {
	case !hasGroup:
		return sel, refuse(protocol.GroupNotExist, "subscription group [%s] does not exist, %s", h.Group, b.Version.faq())
	case !g.Consume:
		return sel, refuse(protocol.NoPermission, "subscription group no permission, %s", h.Group)
	}
	sel = store.Selection{MaxCount: int(h.MaxMessages), MaxBytes: maxPullBytes, MaxScan: maxPullScan}
	if h.Expression != "" {
		sub, refusal := b.carriedSubscription(h.ExpressionType, h.Expression)
		if refusal != nil || !isTagType(sub.Type) && sub.sql == nil {
			return sel, unparsedSubscription()
		}
		sub.filter(&sel)
	}
	if h.MaxMessages < 0 {
		return sel, refuse(protocol.SystemError, "java.lang.IllegalArgumentException: Illegal Capacity: %d", h.MaxMessages)
	}
	return sel, nil
}

// queuesToPop returns the queues that a pop reads, in order. As on RocketMQ it begins at a random one, unless the topic
// has priorities.
func (b *broker) queuesToPop(h *protocol.PopRequest) []store.Queue {
	hasPriorities := b.topics[h.Topic].Attributes["message.type"] == "PRIORITY"
	all := func(topic string) []store.Queue {
		n := b.topics[topic].ReadQueues
		shift := int(anyQueue(n))
		if hasPriorities {
			shift = 0
		}
		var queues []store.Queue
		for i := range n {
			queues = append(queues, store.Queue{Topic: topic, ID: (n - 1 - i + shift) % n})
		}
		return queues
	}
	queues := []store.Queue{queueOf(&h.QueueRequest)}
	if h.QueueID < 0 {
		queues = all(h.Topic)
	}
	retries := all(popRetryTopic(h.Group, h.Topic))
	if !hasPriorities && rand.IntN(retriesFirstOneIn) == 0 {
		return append(retries, queues...)
	}
	return append(queues, retries...)
}

// takeFrom reads a queue from the group's position, until it finds a message or the end.
func (b *broker) takeFrom(k groupQueue, initMode int32, sel store.Selection) (take, error) {
	position := b.popPosition(k, initMode)
	t := take{groupQueue: k, start: position, next: position}
	_, end := b.store.Range(k.Queue)
	for sel.MaxCount > 0 && len(t.records) == 0 && t.next < end {
		batch, err := b.store.Read(k.Queue, t.next, sel)
		if err != nil {
			return t, err
		}
		t.start, t.next = t.next, batch.Next
		t.records = make([]protocol.Record, batch.Count)
		for i := range t.records {
			size, err := t.records[i].Decode(batch.Records)
			if err != nil {
				return t, err
			}
			batch.Records = batch.Records[size:]
		}
	}
	return t, nil
}

// popPosition returns the offset in a queue from which the group's next pop reads.
func (b *broker) popPosition(k groupQueue, initMode int32) int64 {
	first, end := b.store.Range(k.Queue)
	offset := b.committed(k)
	if popped, ok := b.poppedOnReplica[k]; ok {
		offset = max(offset, popped)
	}
	// Even PopFromLast takes all of a young queue, and the last message of an older one.
	if offset < 0 && initMode != protocol.PopFromFirst && !protocol.IsRetryTopic(k.Topic) && first > 0 {
		offset = end - 1
	}
	return min(max(offset, first), end)
}

// unusedCheckpoint returns the checkpoint for a pop that happens now. Its time is later if another one has the same id.
func (s *shard) unusedCheckpoint(takes []take, invisibleMillis int64) protocol.Checkpoint {
	c := protocol.Checkpoint{PopTime: s.now(), InvisibleMillis: invisibleMillis, ReviveQueue: s.nextReviveQueue}
	s.nextReviveQueue = (s.nextReviveQueue + 1) % reviveQueues
	isInUse := func(t take) bool { return s.checkpoints.byID[checkpointID{t.groupQueue, t.start, c}] != nil }
	for slices.ContainsFunc(takes, isInUse) {
		c.PopTime++
	}
	return c
}

// handOut hides the messages of a take, and then moves the group's offset past all that was read.
// A replica can store no checkpoint, so it must not move an offset that a failover would keep.
func (b *broker) handOut(t *take, c protocol.Checkpoint) error {
	if b.isReplica() {
		b.poppedOnReplica[t.groupQueue] = t.next
		return nil
	}
	if len(t.records) > 0 {
		// This changes nothing unless the queue has no offset yet, or a wrong one. removeUnpopped needs it after a kill.
		if err := b.commit(t.groupQueue, t.start); err != nil {
			return err
		}
		if err := b.hide(newCheckpoint(checkpointID{t.groupQueue, t.start, c}, b.now(), t.offsets())); err != nil {
			return err
		}
	}
	delete(b.resets, t.groupQueue)
	return b.commit(t.groupQueue, t.next)
}

// appendPopped encodes the messages of a take. A retried one gets the topic that was asked for, and its receipt.
func (s *shard) appendPopped(body []byte, t *take, askedFor string, c protocol.Checkpoint) []byte {
	for _, rec := range t.records {
		if t.Topic != askedFor {
			receipt := protocol.Receipt{Checkpoint: c, StartOffset: t.start, Marker: t.marker(), Broker: s.name, QueueID: rec.QueueID, Offset: rec.QueueOffset}
			renamed := rec
			renamed.Topic = []byte(askedFor)
			if store.Property(&rec, protocol.PropReceipt) == "" {
				s.set(&renamed, protocol.PropReceipt, receipt.String())
			}
			// With no room for the receipt, the retry topic's name tells a client how to build it.
			if len(renamed.Properties) <= protocol.MaxPropertiesBytes {
				rec = renamed
			}
		}
		body = rec.Append(body)
	}
	return body
}

func (t *take) marker() protocol.Marker {
	if protocol.IsRetryTopic(t.Topic) {
		return protocol.MarkerRetryV1
	}
	return protocol.MarkerPlain
}

// info returns the take's entry in startOffsetInfo or msgOffsetInfo.
func (t *take) info(offsets ...int64) string {
	texts := make([]string, len(offsets))
	for i, offset := range offsets {
		texts[i] = strconv.FormatInt(offset, 10)
	}
	return fmt.Sprintf("%d %d %s", t.marker(), t.ID, strings.Join(texts, ","))
}
