package mockbroker

import (
	"cmp"
	"crypto/hmac"
	"fmt"
	"slices"
	"strings"

	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/remoting"
)

// An Account is a key pair and its rights. A security token is signed along with the rest but not checked, as on RocketMQ.
type Account struct {
	// AccessKey names the account, and SecretKey signs its requests. Both are required.
	AccessKey, SecretKey string
	// Admin lets the account do everything, including what no Right allows, such as creating a topic. It is off by
	// default.
	Admin bool
	// Topics and Groups give the rights on each name. If there is a namespace, include it in the name. The entry "*"
	// covers names that are not listed. A retry topic counts as its group. So the retry topic of POP counts as a group
	// named "group_topic". By default, the account has no rights.
	Topics, Groups map[string]Right
}

// Right is a set of things that an account may do. Zero is nothing.
type Right uint8

// The rights, which combine with |.
const (
	Publish   Right = 1 << iota
	Subscribe       // a consumer needs it on its topics and its group
	Inspect         // 5.x's "Get": ask for a queue's start, statistics and settings, which 4.9 allows every account
)

const fieldUniqueKeyQuery = "_UNIQUE_KEY_QUERY"

// denied is access control's refusal.
func (v Version) denied(format string, args ...any) *remoting.Command {
	if v == V5 {
		return refuse(protocol.NoPermission, format, args...)
	}
	return refuse(protocol.SystemError, "org.apache.rocketmq.acl.common.AclException: "+format, args...)
}

// authorize returns the refusal of a request, or nil.
func (o *Options) authorize(r *request) *remoting.Command {
	if len(o.Accounts) == 0 {
		return nil
	}
	v, key := o.Version, r.Fields.Get(protocol.FieldAccessKey)
	if key == "" {
		return v.denied("%s", pick(v, "No accessKey is configured", "username cannot be null."))
	}
	i := slices.IndexFunc(o.Accounts, func(a Account) bool { return a.AccessKey == key })
	if i < 0 {
		return v.denied(pick(v, "No acl config for %s", "User:%s is not found."), key)
	}
	account, signed := &o.Accounts[i], slices.Clone(r.Fields)
	if v == V4 || r.Version <= 399 {
		signed = slices.DeleteFunc(signed, func(f remoting.Field) bool { return f.Key == fieldUniqueKeyQuery })
	}
	for i := range signed {
		if r.Encoding == remoting.Binary { // Java reads an empty value as null, and signs that word
			signed[i].Value = cmp.Or(signed[i].Value, "null")
		}
	}
	if !hmac.Equal([]byte(protocol.Signature(signed, r.Body, account.SecretKey)), []byte(r.Fields.Get(protocol.FieldSignature))) {
		return v.denied("%s", pick(v, "Check signature failed for accessKey="+key, "check signature failed."))
	}
	if v == V5 {
		if reason := unjudgeable(r.Command); reason != "" {
			return v.denied("%s", reason)
		}
	}
	if account.Admin {
		return nil
	}

	needs, adminOnly := pick(v, needsOfV4, needsOfV5)(r.Command)
	noAccess := func(resource string) *remoting.Command {
		return v.denied("User:%s has no permission to access %s from %s, no matched policies.", key, resource, r.conn.RemoteAddr().Addr())
	}
	if adminOnly {
		return pick(v, v.denied("Need admin permission for request code=%d, but accessKey=%s is not", r.Code, key), noAccess("Cluster:"+clusterName))
	}
	for _, n := range needs {
		if n.name != "" && !account.has(n) {
			return pick(v, v.denied("No default permission for %s", strings.ToLower(n.kind)+":"+n.name), noAccess(fmt.Sprint(n.kind, ":", n.name)))
		}
	}
	return nil
}

// unjudgeable returns why 5.x refuses a request to every account, if it does.
func unjudgeable(cmd *remoting.Command) string {
	switch cmd.Code {
	case protocol.ReqHeartbeat, protocol.ReqUnregister:
		if _, groups := namesIn(cmd); cmp.Or(groups...) == "" {
			return "authorization context is empty."
		}
	case protocol.ReqPull, protocol.ReqLitePull:
		if group, ok := strings.CutPrefix(cmd.Fields.Get("topic"), protocol.RetryPrefix); ok && group != cmd.Fields.Get("consumerGroup") {
			return "retry topic does not match consumer group."
		}
	}
	return ""
}

// A need is met by any one of its rights.
type need struct {
	kind, name string
	rights     Right
}

func onGroup(name string, rights Right) need { return need{"Group", name, rights} }

func onTopic(name string, rights Right) need {
	if group, ok := strings.CutPrefix(name, protocol.RetryPrefix); ok {
		return onGroup(group, rights)
	}
	return need{"Topic", name, rights}
}

func (a *Account) has(n need) bool {
	table := a.Topics
	if n.kind == "Group" {
		table = a.Groups
	}
	rights, listed := table[n.name]
	if !listed {
		rights = table["*"]
	}
	return rights&n.rights != 0
}

// needsOnNames asks for the same rights on every topic and consumer group in a request.
func needsOnNames(cmd *remoting.Command, rights Right) []need {
	var needs []need
	topics, groups := namesIn(cmd)
	switch cmd.Code {
	case protocol.ReqHeartbeat:
		beat, _ := protocol.Unmarshal[protocol.Heartbeat](cmd.Body)
		groups = groups[len(beat.Producers):]
	case protocol.ReqUnregister:
		topics, groups = nil, []string{cmd.Fields.Get("consumerGroup")}
	case protocol.ReqSendBack:
		topics = nil
	}
	for _, topic := range topics {
		needs = append(needs, onTopic(topic, rights))
	}
	for _, group := range groups {
		needs = append(needs, onGroup(group, rights))
	}
	return needs
}

// needsOfSend takes a send to a retry topic for a consumer's, whose group is in groupField.
func needsOfSend(cmd *remoting.Command, topicField, groupField string) []need {
	topic := cmd.Fields.Get(topicField)
	if group, ok := strings.CutPrefix(topic, protocol.RetryPrefix); ok {
		return []need{onGroup(cmp.Or(cmd.Fields.Get(groupField), group), Subscribe)}
	}
	return []need{onTopic(topic, Publish)}
}

func needsOfV4(cmd *remoting.Command) (needs []need, adminOnly bool) {
	switch cmd.Code {
	case protocol.ReqCreateTopic, protocol.ReqDeleteTopic, protocol.ReqCreateGroup, protocol.ReqDeleteGroup, protocol.ReqUpdateBrokerConfig:
		return nil, true
	case protocol.ReqSendV1:
		return needsOfSend(cmd, "topic", "group"), false
	case protocol.ReqSend: // but not ReqSendBatch, which 4.9 overlooks
		if cmd.Fields.Get("b") == "RMQ_SYS_TRACE_TOPIC" {
			return nil, false
		}
		return needsOfSend(cmd, "b", "a"), false
	case protocol.ReqSendBack, protocol.ReqPull, protocol.ReqQueryMessage, protocol.ReqHeartbeat, protocol.ReqUnregister,
		protocol.ReqConsumerList, protocol.ReqUpdateOffset:
		return needsOnNames(cmd, Subscribe), false
	}
	return nil, false
}

func needsOfV5(cmd *remoting.Command) (needs []need, adminOnly bool) {
	switch cmd.Code {
	case protocol.ReqCreateTopic, protocol.ReqDeleteTopic, protocol.ReqDeleteGroup, protocol.ReqResetOffset,
		protocol.ReqProducerConns, protocol.ReqCreateGroup, protocol.ReqAllTopicConfig, protocol.ReqAllGroupConfig,
		protocol.ReqAllOffsets, protocol.ReqBrokerConfig, protocol.ReqUpdateBrokerConfig, protocol.ReqRuntimeInfo,
		protocol.ReqBrokerStats, protocol.ReqBrokerConsumeStats, protocol.ReqAllProducers, protocol.ReqSetRequestMode:
		return nil, true
	case protocol.ReqSendV1:
		return needsOfSend(cmd, "topic", "group"), false
	case protocol.ReqSend, protocol.ReqSendBatch:
		return needsOfSend(cmd, "b", "a"), false
	case protocol.ReqSendReply:
		return []need{onTopic(cmd.Fields.Get("b"), Publish)}, false
	case protocol.ReqEndTransaction, protocol.ReqSendReplyV1, protocol.ReqRecall:
		return []need{onTopic(cmd.Fields.Get("topic"), Publish)}, false
	case protocol.ReqSendBack, protocol.ReqPull, protocol.ReqLitePull, protocol.ReqHeartbeat, protocol.ReqUnregister,
		protocol.ReqUpdateOffset, protocol.ReqLock, protocol.ReqUnlock, protocol.ReqConsumeDirectly, protocol.ReqCheckClientConfig,
		protocol.ReqQueryAssignment, protocol.ReqNotification,
		protocol.ReqPop, protocol.ReqAck, protocol.ReqBatchAck, protocol.ReqChangeInvisible:
		return needsOnNames(cmd, Subscribe), false
	case protocol.ReqQueryMessage, protocol.ReqConsumerList, protocol.ReqQueryOffset, protocol.ReqMaxOffset, protocol.ReqSearchOffset:
		return needsOnNames(cmd, Subscribe|Inspect), false
	case protocol.ReqMinOffset, protocol.ReqEarliestStoreTime,
		protocol.ReqViewMessage, protocol.ReqTopicStats, protocol.ReqConsumeStats, protocol.ReqConsumerConns,
		protocol.ReqTopicConfig, protocol.ReqGroupConfig, protocol.ReqConsumerStatus, protocol.ReqRunningInfo, protocol.ReqTopicGroups:
		return needsOnNames(cmd, Inspect), false
	}
	return nil, false
}
