package mockbroker

import (
	"slices"
	"time"

	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/mockbroker/internal/store"
	"github.com/rocketmq/rocketmq/remoting"
)

// The limits of one answer, as on RocketMQ.
const (
	maxPullCount = 32
	maxPullBytes = 256 << 10
	maxPullScan  = 800
)

// maxHeldBytes bounds the memory of one connection's waiting pulls, and that of its waiting pops. Past it they are
// answered at once.
const maxHeldBytes = 32 << 20

// maxWait is the longest that a pull or a pop is held.
const maxWait = 24 * time.Hour

// A pull is a request that may be waiting for a message.
type pull struct {
	*protocol.PullRequest
	req     *request
	size    int
	expires *time.Timer
}

func (b *broker) pull(r *request, h *protocol.PullRequest) *remoting.Command {
	resp, served := b.read(r, h)
	if served && h.SysFlag&protocol.PullCommit != 0 && (b.Version == V5 || !b.isReplica()) {
		if err := b.commit(groupQueue{h.Group, queueOf(&h.QueueRequest)}, h.CommitOffset); err != nil {
			return failure(err)
		}
	}
	if resp.Code == protocol.PullNotFound && h.SysFlag&protocol.PullSuspend != 0 && b.hold(&pull{PullRequest: h, req: r}) {
		return nil
	}
	return resp
}

// hold keeps a pull until its queue grows or its time is up, which is real time.
func (b *broker) hold(p *pull) bool {
	p.size = p.req.footprint()
	if b.heldBytes[p.req.conn]+p.size > maxHeldBytes || !b.server.conns[p.req.conn] {
		return false
	}
	q := queueOf(&p.QueueRequest)
	addTo(b.held, q, p)
	b.heldBytes[p.req.conn] += p.size
	wait := time.Duration(min(p.SuspendMillis, maxWait.Milliseconds())) * time.Millisecond
	p.expires = time.AfterFunc(wait, func() { b.server.locked(func() { b.wake(p) }) })
	return true
}

// release stops holding a pull, and reports whether it was held.
func (b *broker) release(p *pull) bool {
	q := queueOf(&p.QueueRequest)
	if !b.held[q][p] {
		return false
	}
	p.expires.Stop()
	removeFrom(b.held, q, p)
	if b.heldBytes[p.req.conn] -= p.size; b.heldBytes[p.req.conn] == 0 {
		delete(b.heldBytes, p.req.conn)
	}
	return true
}

// wake runs a held pull again, once its client has room for the answer.
func (b *broker) wake(p *pull) {
	if b.release(p) {
		p.req.conn.WhenWritable(func() {
			b.server.locked(func() {
				resp, _ := b.read(p.req, p.PullRequest)
				p.req.reply(resp)
			})
		})
	}
}

func (b *broker) wakePulls(q store.Queue) {
	for p := range b.held[q] {
		b.wake(p)
	}
}

func (b *broker) dropPulls(match func(*pull) bool) {
	for _, pulls := range b.held {
		for p := range pulls {
			if match(p) {
				b.release(p)
			}
		}
	}
}

// read answers a pull with what there is now, and reports whether it got past the checks.
func (b *broker) read(r *request, h *protocol.PullRequest) (resp *remoting.Command, served bool) {
	sel, refusal := b.selection(r, h)
	if refusal != nil {
		return refusal, false
	}
	k := groupQueue{h.Group, queueOf(&h.QueueRequest)}
	batch, err := b.store.Read(k.Queue, h.Offset, sel)
	if err != nil {
		return failure(err), false
	}
	var code int32
	var status string
	target, isReset := b.resets[k]
	switch {
	case isReset:
		delete(b.resets, k)
		code, status, batch.Next, batch.Records = protocol.PullOffsetMoved, "OFFSET_RESET", target, nil
	case batch.End == 0 && h.Offset == 0:
		code, status = protocol.PullNotFound, "NO_MESSAGE_IN_QUEUE"
	case batch.End == 0:
		code, status, batch.Next = protocol.PullOffsetMoved, "NO_MESSAGE_IN_QUEUE", 0
	case h.Offset < batch.First:
		code, status, batch.Next = protocol.PullOffsetMoved, "OFFSET_TOO_SMALL", batch.First
	case h.Offset == batch.End:
		code, status = protocol.PullNotFound, "OFFSET_OVERFLOW_ONE"
	case h.Offset > batch.End:
		code, status, batch.Next = protocol.PullOffsetMoved, "OFFSET_OVERFLOW_BADLY", batch.End
	case batch.Count == 0:
		code, status = protocol.PullRetryImmediately, "NO_MATCHED_MESSAGE"
	default:
		code, status = protocol.Success, "FOUND"
		b.countGet(h.Topic, h.Group, batch.Count)
		if b.topics[h.Topic].Attributes["cleanup.policy"] == "COMPACTION" {
			batch.Records = asInCompactionLog(batch.Records)
		}
	}
	if b.isReplica() && code == protocol.PullOffsetMoved { // it corrects no offset
		code, batch.Next = protocol.PullRetryImmediately, h.Offset
	}
	resp = protocol.NewCommand(code, &protocol.PullResponse{NextOffset: batch.Next, MinOffset: batch.First, MaxOffset: batch.End}, batch.Records)
	resp.Remark = status
	if b.Version == V5 {
		b.pulled[k] = batch.Next
		resp.Fields = append(resp.Fields, remoting.Field{Key: "topicSysFlag", Value: "0"}, remoting.Field{Key: "groupSysFlag", Value: "0"})
	}
	return resp, true
}

// asInCompactionLog gives records the log offsets that they would have in a log of their queue's own, if all were of one
// size. A compacted topic is served from such a log, so a send-back with that offset names another message, or none.
func asInCompactionLog(records []byte) (changed []byte) {
	for len(records) > 0 {
		var rec protocol.Record
		size, err := rec.Decode(records)
		if err != nil {
			return append(changed, records...)
		}
		rec.LogOffset = rec.QueueOffset * int64(size)
		changed = rec.Append(changed)
		records = records[size:]
	}
	return changed
}

// forbidden refuses a pull. The reason is 5.x's number for it.
func (v Version) forbidden(reason, format, name string) *remoting.Command {
	resp := refuse(protocol.NoPermission, format, name)
	if v == V5 {
		resp.Fields = remoting.Fields{{Key: "forbiddenType", Value: reason}}
	}
	return resp
}

// selection checks a pull, in RocketMQ's order, and returns what it selects.
func (b *broker) selection(r *request, h *protocol.PullRequest) (sel store.Selection, refusal *remoting.Command) {
	if b.permission&protocol.PermRead == 0 {
		return sel, b.Version.forbidden("1", "the broker[%s] pulling message is forbidden", b.server.addr.Addr().String())
	}
	g, hasGroup := b.findGroup(h.Group)
	topic, hasTopic := b.topics[h.Topic]
	switch v := b.Version; {
	case !hasGroup:
		return sel, refuse(protocol.GroupNotExist, "subscription group [%s] does not exist, %s", h.Group, v.faq())
	case !g.Consume:
		return sel, v.forbidden("2", "subscription group no permission, %s", h.Group)
	case !hasTopic:
		return sel, b.noSuchTopic(h.Topic)
	case topic.Perm&protocol.PermRead == 0:
		return sel, v.forbidden("3", "the topic[%s] pulling message is forbidden", h.Topic)
	case h.QueueID < 0 || int(h.QueueID) >= topic.ReadQueues:
		return sel, illegalQueue(v.invalid(), r, h.QueueID, topic)
	}
	var sub *subscription
	if h.SysFlag&protocol.PullSubscription != 0 {
		sub, refusal = b.carriedSubscription(h.ExpressionType, h.Expression)
	} else {
		sub, refusal = b.registeredSubscription(h, g)
	}
	if refusal != nil {
		return sel, refusal
	}
	if !isTagType(sub.Type) && b.DisableSQL {
		return sel, sqlDisabled(sub.Type)
	}
	if b.rejectsPull(r, h.Group) {
		return sel, refuse(protocol.SubscriptionNotExist, "the consumer's group info not exist, or the pull consumer is rejected by server.%s", b.Version.faq())
	}
	sel = store.Selection{MaxCount: min(int(h.MaxMessages), maxPullCount), MaxBytes: maxPullBytes, MaxScan: max(int(h.MaxMessages), maxPullScan)}
	sub.filter(&sel)
	return sel, nil
}

func (s *shard) noSuchTopic(topic string) *remoting.Command {
	return refuse(protocol.TopicNotExist, "topic[%s] not exist, apply first please! %s", topic, s.Version.faq())
}

func illegalQueue(code int32, r *request, id int32, topic protocol.TopicConfig) *remoting.Command {
	return refuse(code, "queueId[%d] is illegal, topic:[%s] topicConfig.readQueueNums:[%d] consumer:[/%s]",
		id, topic.Name, topic.ReadQueues, r.conn.RemoteAddr())
}

// rejectsPull applies rejectPullConsumerEnable, under which only groups of push consumers may pull, and RocketMQ's tools.
func (b *broker) rejectsPull(r *request, group string) bool {
	if !b.switches[settingRejectPull] || protocol.IsSystemName(group) {
		return false
	}
	g := b.consumers[group]
	isMember := func(c client) bool { return c.conn == r.conn }
	return g == nil || g.last.Type == protocol.ConsumePull && !slices.ContainsFunc(g.clients, isMember)
}
