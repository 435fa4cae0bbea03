package conformance

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/remoting"
)

// The accounts that RunAccess needs. All have the secret key Secret, and rights on the topic and group Granted only.
const (
	Admin      = "administrator" // may do everything
	Publisher  = "publisher"     // Pub on the topic
	Subscriber = "subscriber"    // Sub on both
	Inspector  = "inspector"     // Get on both, which 4.9 does not have

	Secret  = "not-a-real-secret"
	Granted = "granted"
)

// RunAccess runs the cases for a broker with access control.
func RunAccess(t *testing.T, h *harness.Harness) *Coverage {
	rights := cases{}
	for name, r := range rightsNeeded {
		rights[name] = r.check
	}
	return run(t, h, manyAtOnce, func(c *client) { c.h.Topic, c.h.Group = Granted, Granted }, map[string]cases{"signature": signatureCases, "rights": rights})
}

func (c *client) as(account string) *client {
	c.signer = rocketmq.Credentials{AccessKey: account, SecretKey: Secret}
	return c
}

func (r reply) isRefusal() bool {
	return on(r.c, r.Code == 1 && strings.Contains(r.Remark, "AclException"), r.Code == 16)
}

func (r reply) refused(v4, v5 string) {
	r.c.h.T.Helper()
	require.True(r.c.h.T, r.is(on[int32](r.c, 1, 16), on(r.c, v4, v5)).isRefusal())
}

var signatureCases = cases{
	"is required": func(c *client) { c.send(nil).refused("No accessKey is configured", "username cannot be null") },
	"of an unknown account is refused": func(c *client) {
		c.as("stranger").send(nil).refused("No acl config for stranger", "User:stranger is not found")
	},
	"with the wrong secret is refused": func(c *client) {
		c.as(Publisher).signer.SecretKey = "another-secret"
		c.send(nil).refused("Check signature failed for accessKey=publisher", "check signature failed")
	},
	"covers the body": func(c *client) {
		req := protocol.Signed(c.sendHeader(nil).request(310, "body"), rocketmq.Credentials{AccessKey: Publisher, SecretKey: Secret})
		c.do(req).ok()
		req.Body = []byte("other")
		c.do(req).refused("signature failed", "signature failed")
	},
	"covers any token": func(c *client) {
		c.as(Publisher).signer.SecurityToken = "token"
		c.send(nil).ok()
	},
	"covers the unique key flag on 5.x only": func(c *client) {
		require.Equal(c.h.T, !c.h.V5, c.as(Admin).call(12, find(c, "key", fields{"_UNIQUE_KEY_QUERY": "true"})).isRefusal())
	},
	"is not asked for by name servers": func(c *client) {
		ns := c.nameServer()
		ns.call(106, nil).ok()
		ns.call(205, fields{"brokerName": "absent"}).ok()
	},
	"does not make up for naming no group on 5.x": func(c *client) {
		require.Equal(c.h.T, c.h.V5, c.as(Admin).post(34, `{"clientID":"c"}`).isRefusal())
		require.Equal(c.h.T, c.h.V5, c.call(35, fields{"clientID": "c"}).isRefusal())
	},
	"does not open another group's retries on 5.x": func(c *client) {
		require.Equal(c.h.T, c.h.V5, c.as(Admin).do(c.pullRequest(fields{"topic": retries(c), "consumerGroup": "other"})).isRefusal())
	},
	"does not make up for a missing right": func(c *client) {
		c.as(Publisher).send(nil, fields{"b": "other"}).refused("No default permission for topic:other", "User:publisher has no permission to access Topic:other")
	},
}

// A right says who may make a request on each line, by the initials of the accounts other than Admin.
type right struct {
	v4, v5  string
	request func(*client) *remoting.Command
}

func (r right) check(c *client) {
	require.False(c.h.T, c.as(Admin).do(r.request(c)).isRefusal())
	allowed := ""
	for _, account := range []string{Publisher, Subscriber, Inspector} {
		if !c.as(account).do(r.request(c)).isRefusal() {
			allowed += account[:1]
		}
	}
	require.Equal(c.h.T, on(c, r.v4, r.v5), allowed)
}

// naming makes a request whose header names the granted topic and group in every way, with the changes.
func naming(code int32, changes ...fields) func(*client) *remoting.Command {
	return func(c *client) *remoting.Command {
		return c.groupQueue(fields{"group": c.h.Group, "clientID": "c", "clientId": "c", "timestamp": "0", "offset": "-1"}).with(changes...).request(code, "")
	}
}

func sending(code int32, changes ...fields) func(*client) *remoting.Command {
	return func(c *client) *remoting.Command { return c.sendHeader(nil, changes...).request(code, "body") }
}

// acking makes an ack or a change of an offset that no queue has.
func acking(code int32, r receipt) func(*client) *remoting.Command {
	return func(c *client) *remoting.Command {
		return c.ackHeader(r).with(fields{"offset": "-1", "invisibleTime": "1000"}).request(code, "")
	}
}

func posting(code int32, body func(*client) string) func(*client) *remoting.Command {
	return func(c *client) *remoting.Command { return fields{}.request(code, body(c)) }
}

var rightsNeeded = map[string]right{
	"send":                         {"p", "p", sending(310)},
	"send by the batch code":       {"psi", "p", sending(320)},
	"send to a retry topic":        {"s", "s", sending(310, fields{"b": "%RETRY%" + Granted})},
	"send a trace":                 {"psi", "", sending(310, fields{"b": "RMQ_SYS_TRACE_TOPIC"})},
	"reply":                        {"psi", "", sending(325, fields{"b": "DefaultCluster_REPLY_TOPIC"})},
	"end a transaction":            {"psi", "p", naming(37, fields{"producerGroup": "p", "commitOrRollback": commit, "commitLogOffset": "1099511627776", "tranStateTableOffset": "0", "msgId": "ID"})},
	"pull":                         {"s", "s", func(c *client) *remoting.Command { return c.pullRequest() }},
	"pull for another group":       {"", "", func(c *client) *remoting.Command { return c.pullRequest(fields{"consumerGroup": "other"}) }},
	"pull retries":                 {"s", "s", func(c *client) *remoting.Command { return c.pullRequest(fields{"topic": retries(c)}) }},
	"send back":                    {"s", "s", naming(36, fields{"delayLevel": "0", "offset": "1099511627776"})},
	"commit":                       {"s", "s", naming(15, fields{"commitOffset": "0"})},
	"query an offset":              {"psi", "si", naming(14)},
	"list all offsets":             {"psi", "", naming(43)},
	"list members":                 {"s", "si", naming(38)},
	"unregister a consumer":        {"s", "s", naming(35)},
	"unregister a producer":        {"psi", "psi", naming(35, fields{"consumerGroup": "", "producerGroup": "p"})},
	"search by time":               {"psi", "si", naming(29)},
	"ask for the end":              {"psi", "si", naming(30)},
	"ask for the start":            {"psi", "i", naming(31)},
	"view a message":               {"psi", "i", naming(33)},
	"topic statistics":             {"psi", "i", naming(202)},
	"group statistics":             {"psi", "i", naming(208)},
	"list connections":             {"psi", "i", naming(203)},
	"list topic settings":          {"psi", "", naming(21)},
	"list group settings":          {"psi", "", naming(201)},
	"read the broker's settings":   {"psi", "", naming(26)},
	"read runtime info":            {"psi", "", naming(28)},
	"change the broker's settings": {"", "", naming(25)},
	"list producers":               {"psi", "", naming(328)},
	"read a counter":               {"psi", "", naming(315, fields{"statsName": "TOPIC_PUT_NUMS", "statsKey": Granted})},
	"read every group's progress":  {"psi", "", naming(317, fields{"isOrder": "false"})},
	"reset offsets":                {"psi", "", naming(222, fields{"isForce": "true", "queueId": "99"})},
	"delete a topic":               {"", "", naming(215, fields{"topic": "absent"})},
	"delete a group":               {"", "", naming(207, fields{"groupName": "absent"})},
	"query by key":                 {"s", "si", func(c *client) *remoting.Command { return find(c, "key").request(12, "") }},
	"create a group":               {"", "", posting(200, func(*client) string { return `{"groupName":"created"}` })},
	"lock":                         {"psi", "s", posting(41, func(c *client) string { return lockBody(c, "c", 0) })},
	"check a filter": {"psi", "s", posting(46, func(c *client) string {
		return fmt.Sprintf(`{"clientId":"c","group":%q,"subscriptionData":%s}`, c.h.Group, subscription(c.h.Topic, "TAG", "*", 1, ""))
	})},
	"pop":                      {"psi", "s", func(c *client) *remoting.Command { return c.popRequest() }},
	"pop for another group":    {"psi", "", func(c *client) *remoting.Command { return c.popRequest(fields{"consumerGroup": "other"}) }},
	"wait for a notification":  {"psi", "s", func(c *client) *remoting.Command { return c.notificationRequest() }},
	"ack":                      {"psi", "s", acking(200051, receipt{})},
	"ack a retry":              {"psi", "", acking(200051, receipt{marker: 1})},
	"change an invisible time": {"psi", "s", acking(200053, receipt{})},
	"change that of a retry":   {"psi", "", acking(200053, receipt{marker: 1})},
	"ack a retry in a batch":   {"psi", "s", posting(200151, func(c *client) string { return c.batchAckBody(receipt{marker: 1}, 1) })},
	"ask for an assignment":    {"psi", "s", posting(400, func(c *client) string { return assignmentBody(c, "c", "AVG", "CLUSTERING") })},
	"set the request mode":     {"psi", "", posting(401, func(c *client) string { return modeBody(c, "PULL", 0) })},
	"recall":                   {"psi", "p", naming(370, fields{"producerGroup": "other", "recallHandle": "?"})},
	"ack in a batch for another group": {"psi", "", posting(200151, func(c *client) string {
		return strings.Replace(c.batchAckBody(receipt{}, 1), Granted, "other", 1)
	})},
	"lock for another group": {"psi", "", posting(41, func(c *client) string {
		return strings.Replace(lockBody(c, "c", 0), Granted, "other", 1)
	})},
	"heartbeat as a producer": {"psi", "psi", posting(34, func(*client) string { return `{"clientID":"c","producerDataSet":[{"groupName":"p"}]}` })},
	"heartbeat as a consumer": {"s", "s", posting(34, func(c *client) string {
		return fmt.Sprintf(`{"clientID":"c","consumerDataSet":[{"groupName":%q,"consumeType":"CONSUME_PASSIVELY","messageModel":"CLUSTERING",`+
			`"subscriptionDataSet":[%s]}]}`, c.h.Group, subscription(c.h.Topic, "TAG", "*", 1, ""))
	})},
}
