package mockbroker

import (
	"bytes"
	"cmp"
	"errors"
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
	region = "DefaultRegion"
	// firstOwnRetryLimit is the first client version whose maxReconsumeTimes overrides its group's.
	firstOwnRetryLimit = 121
	// maxBatchGrowth bounds what a batch may gain on its way to the log, where each entry repeats the header.
	maxBatchGrowth = 64 << 20
)

var errEmptyBatch = errors.New("the batch has no entries")

// set changes properties of a record, given as names and values in turn. An empty value removes the name.
func (s *shard) set(r *protocol.Record, pairs ...string) {
	text := make([]byte, 0, len(r.Properties)+32*len(pairs))
pair:
	for pair := range bytes.SplitSeq(r.Properties, []byte{2}) {
		name, value, _ := bytes.Cut(pair, []byte{1})
		for i := 0; i < len(pairs); i += 2 {
			if string(name) == pairs[i] {
				continue pair
			}
		}
		if len(name) > 0 && len(value) > 0 {
			text = append(append(text, pair...), 2)
		}
	}
	for pair := range slices.Chunk(pairs, 2) {
		text = protocol.AppendProperty(text, pair[0], pair[1])
	}
	r.Properties = pick(s.Version, bytes.TrimSuffix(text, []byte{2}), text)
}

// number reads a numeric property. It is 0 if missing or malformed.
func number(r *protocol.Record, name string) int64 {
	n, _ := strconv.ParseInt(store.Property(r, name), 10, 64)
	return n
}

// anyQueue picks one of n queues.
func anyQueue(n int) int32 { return rand.Int32N(int32(max(n, 1))) }

func offsetID(r *protocol.Record) string {
	return string(protocol.AppendOffsetID(nil, r.StoreHost, r.LogOffset))
}

func (b *broker) refuseOnReplica() *remoting.Command {
	if !b.isReplica() {
		return nil
	}
	return pick(b.Version,
		refuse(protocol.ServiceNotAvailable, "service not available now. It may be caused by one of the following reasons: "+
			"the broker's disk is full, messages are put to the slave, message store has been shut down, etc."),
		refuse(protocol.SystemBusy, "[REJECTREQUEST]system busy, start flow control for a while"))
}

func (b *broker) readOnly() *remoting.Command {
	return refuse(protocol.NoPermission, "the broker[%s] sending message is forbidden", b.server.addr.Addr())
}

func (s *shard) illegal() *remoting.Command {
	return refuse(protocol.MessageIllegal, "the message is illegal, maybe msg body or properties length not matched. "+
		"msg body length limit %dB, msg properties length limit 32KB.", s.MaxMessageBytes)
}

func (b *broker) send(r *request) *remoting.Command {
	h := protocol.SendRequest{LongNames: r.Code == protocol.ReqSendV1 || r.Code == protocol.ReqSendReplyV1}
	if err := r.decode(&h); err != nil {
		return failure(err)
	}
	if refusal := b.refuseOnReplica(); refusal != nil {
		return refusal
	}
	if b.Version == V5 && len(r.Body) == 0 {
		return refuse(protocol.SystemError, "java.lang.NullPointerException: the request has no body")
	}
	topic, refusal := b.topicForSend(r, &h)
	if refusal != nil {
		return refusal
	}
	rec := &protocol.Record{
		Topic: []byte(h.Topic), QueueID: h.QueueID, Flag: h.Flag, SysFlag: h.SysFlag, Reconsumes: h.Reconsumes,
		BornTime: h.BornTime, BornHost: r.conn.RemoteAddr(), Body: r.Body, Properties: []byte(h.Properties),
	}
	if rec.QueueID < 0 {
		rec.QueueID = anyQueue(topic.WriteQueues)
	}
	if topic.FilterType == "MULTI_TAG" {
		rec.SysFlag |= protocol.FlagMultiTag
	}

	answer := protocol.SendResponse{QueueID: rec.QueueID, Region: region, TraceOn: "true"}
	stored := []*protocol.Record{rec}
	switch {
	case r.Code == protocol.ReqSendReply || r.Code == protocol.ReqSendReplyV1:
		return b.passReply(r, &h, rec, answer)
	case h.Batch:
		stored, refusal = b.putBatch(rec)
	default:
		refusal = b.applyToSingle(&topic, rec)
		answer.QueueID = rec.QueueID
		if refusal == nil {
			refusal = b.putSingle(r, &h, rec)
		}
	}
	if refusal != nil {
		return refusal
	}
	ids := make([]byte, 0, len(stored)*(protocol.IDLength+1))
	for _, each := range stored {
		ids = append(protocol.AppendOffsetID(ids, each.StoreHost, each.LogOffset), ',')
	}
	answer.OffsetIDs, answer.QueueOffset = string(ids[:len(ids)-1]), stored[0].QueueOffset
	if b.Version == V5 {
		answer.TransactionID = store.Property(rec, protocol.PropID)
	}
	if r.Code != protocol.ReqSendBatch {
		answer.RecallHandle = b.recallHandle(rec)
	}
	if r.effect == NotDurable {
		return protocol.NewCommand(protocol.FlushDiskTimeout, &answer, nil)
	}
	return protocol.NewCommand(protocol.Success, &answer, nil)
}

// topicForSend checks a send's topic and queue, and creates the topic if it may.
func (b *broker) topicForSend(r *request, h *protocol.SendRequest) (protocol.TopicConfig, *remoting.Command) {
	topic, exists := b.topics[h.Topic]
	// A read-only broker stores every other send. It is the route that keeps producers away.
	if topic.Order && b.permission&protocol.PermWrite == 0 {
		return topic, b.readOnly()
	}
	if protocol.IsUnsendable(h.Topic) {
		return topic, refuse(protocol.NoPermission, "Sending message to topic[%s] is forbidden.", h.Topic)
	}
	if !exists {
		if refusal := b.Version.refuseName("topic", h.Topic, b.Version.topicLimit(h.Topic)); refusal != nil {
			return topic, refusal
		}
		switch template := b.topics[h.TemplateTopic]; {
		case template.Perm&protocol.PermInherit != 0:
			topic = newTopic(h.Topic, max(min(int(h.TemplateQueues), template.WriteQueues), 0), template.Perm&^protocol.PermInherit)
		case protocol.IsRetryTopic(h.Topic):
			topic = newTopic(h.Topic, 1, readWrite)
		default:
			return topic, refuse(protocol.TopicNotExist, "topic[%s] not exist, apply first please!%s", h.Topic, b.Version.faq())
		}
		if err := b.autoCreateTopic(topic); err != nil {
			return topic, failure(err)
		}
	}
	if int(h.QueueID) >= max(topic.ReadQueues, topic.WriteQueues) {
		return topic, refuse(b.Version.invalid(), "request queueId[%d] is illegal, TopicConfig [topicName=%s, readQueueNums=%d, writeQueueNums=%d] Producer: %s",
			h.QueueID, topic.Name, topic.ReadQueues, topic.WriteQueues, r.conn.RemoteAddr())
	}
	return topic, nil
}

// applyToSingle does what 5.x does for a single message, and not for the entries of a batch. It returns a refusal, or nil.
// The mock addresses a message to its lite topic, but has no lite topics to read.
func (b *broker) applyToSingle(topic *protocol.TopicConfig, rec *protocol.Record) *remoting.Command {
	if b.Version == V4 {
		return nil
	}
	if topic.IsCompacted() && strings.TrimSpace(store.Property(rec, protocol.PropKeys)) == "" {
		return refuse(protocol.MessageIllegal, "Required message key is missing")
	}
	if lite := store.Property(rec, protocol.PropLiteTopic); lite != "" {
		b.set(rec, protocol.PropMultiDispatch, "%LMQ%$"+topic.Name+"$"+lite)
	}
	text := store.Property(rec, protocol.PropPriority)
	if text == "" {
		return nil
	}
	priority, err := strconv.ParseInt(text, 10, 32)
	hasOtherType := protocol.IsTrue(store.Property(rec, protocol.PropHalf)) || asksForTimer(rec) ||
		store.Property(rec, protocol.PropDelayLevel) != "" || store.Property(rec, protocol.PropShardingKey) != ""
	switch {
	case err != nil || priority < 0:
	case hasOtherType:
		b.set(rec, protocol.PropPriority, "")
	default:
		rec.QueueID = int32(min(int(priority), max(topic.WriteQueues-1, 0)))
	}
	return nil
}

func (b *broker) putSingle(r *request, h *protocol.SendRequest, rec *protocol.Record) *remoting.Command {
	if group, isRetry := strings.CutPrefix(h.Topic, protocol.RetryPrefix); isRetry {
		if refusal := b.divertSpentRetry(r, h, group, rec); refusal != nil {
			return refusal
		}
	}
	delayed := number(rec, protocol.PropDelayLevel) > 0
	isHalf := protocol.IsTrue(store.Property(rec, protocol.PropHalf))
	switch {
	case b.Version == V5:
		id := store.Property(rec, protocol.PropID)
		if id == "" {
			id = b.cluster.ids.Next(time.Now())
		}
		b.set(rec, protocol.PropReceipt, "", protocol.PropID, id, protocol.PropRegion, region, protocol.PropTraceOn, "true", protocol.PropCluster, clusterName)
		isHalf = isHalf && (rec.Reconsumes <= 0 || !delayed)
	case delayed || isHalf:
		b.set(rec, protocol.PropCluster, clusterName)
	default:
		b.set(rec, protocol.PropCluster, clusterName, protocol.PropWait, "")
	}
	if isHalf {
		return b.putHalf(rec)
	}
	if b.Version == V5 && !b.switches[settingTimerWheel] && !delayed && asksForTimer(rec) {
		return refuse(protocol.SystemError, "accurate timer message is not enabled, timerWheelEnable is false")
	}
	return b.put(rec)
}

// put stores a message where it is addressed, or in a system topic until it is due. It returns a refusal, or nil.
func (s *shard) put(rec *protocol.Record) *remoting.Command {
	due, refusal := s.schedule(rec)
	if refusal != nil {
		return refusal
	}
	return s.putScheduled(rec, due)
}

// putScheduled is put for a message that is diverted already if it has to be. If it is not, due is 0.
func (s *shard) putScheduled(rec *protocol.Record, due int64) *remoting.Command {
	if len(rec.Body) > s.MaxMessageBytes || len(rec.Properties) > protocol.MaxPropertiesBytes || len(rec.Topic) > s.Version.topicLimit(string(rec.Topic)) {
		return s.illegal()
	}
	var err error
	if due != 0 && store.Property(rec, propRecalledID) != "" {
		err = s.store.RaiseFormat(popAndRecallFormat)
	}
	if err == nil {
		err = s.append(rec)
	}
	if err != nil {
		return refuse(protocol.ServiceNotAvailable, "service not available now: %v", err)
	}
	if due != 0 {
		s.scheduled(rec, due)
	}
	return nil
}

// putBatch stores each entry of batch's body as a message of its own.
func (b *broker) putBatch(batch *protocol.Record) ([]*protocol.Record, *remoting.Command) {
	switch {
	case b.Version == V5 && protocol.IsRetryTopic(string(batch.Topic)):
		return nil, refuse(protocol.MessageIllegal, "batch request does not support retry group %s", batch.Topic)
	case batch.SysFlag&protocol.FlagTxMask != 0 || number(batch, protocol.PropDelayLevel) > 0:
		return nil, b.illegal()
	case len(batch.Body) > b.MaxMessageBytes:
		return nil, pick(b.Version, b.illegal(), refuse(protocol.SystemError, "java.lang.RuntimeException: message body size exceeded"))
	}
	entries, err := protocol.DecodeBatch(batch.Body)
	if err != nil || len(entries) == 0 {
		return nil, refuse(protocol.SystemError, "java.nio.BufferUnderflowException: %v", cmp.Or(err, errEmptyBatch))
	}
	b.set(batch, protocol.PropCluster, clusterName)
	records, size := make([]*protocol.Record, len(entries)), 0
	for i, e := range entries {
		rec := *batch
		rec.Flag, rec.Body, rec.Properties = e.Flag, e.Body, e.Properties
		if b.Version == V4 { // the header's properties go after the entry's own, and so override them
			if len(e.Properties) > 0 && !bytes.HasSuffix(e.Properties, []byte{2}) {
				rec.Properties = append(rec.Properties, 2)
			}
			rec.Properties = append(rec.Properties, batch.Properties...)
		}
		if size += rec.Size(); len(rec.Properties) > protocol.MaxPropertiesBytes || size > b.MaxMessageBytes+maxBatchGrowth {
			return nil, b.illegal()
		}
		records[i] = &rec
	}
	if err := b.append(records...); err != nil {
		return nil, refuse(protocol.ServiceNotAvailable, "service not available now: %v", err)
	}
	return records, nil
}
