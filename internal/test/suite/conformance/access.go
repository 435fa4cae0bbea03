package conformance

import (
	"fmt"
	"strings"
	"testing"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/internal/test/testenv"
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
func RunAccess(t *testing.T, env testenv.Env) *Coverage {
	rights := cases{}
	for name, r := range rightsNeeded {
		rights[name] = r.check
	}
	return run(t, env, func(s *session) { s.topic, s.group = Granted, Granted }, map[string]cases{"signature": signatureCases, "rights": rights})
}

func (s *session) as(account string) *session {
	s.signer = rocketmq.Credentials{AccessKey: account, SecretKey: Secret}
	return s
}

func (r reply) isRefusal() bool {
	return on(r.s, r.Code == 1 && strings.Contains(r.Remark, "AclException"), r.Code == 16)
}

func (r reply) refused(v4, v5 string) {
	r.s.t.Helper()
	r.s.True(r.is(on[int32](r.s, 1, 16), on(r.s, v4, v5)).isRefusal())
}

var signatureCases = cases{
	"is required": func(s *session) { s.send(nil).refused("No accessKey is configured", "username cannot be null") },
	"of an unknown account is refused": func(s *session) {
		s.as("stranger").send(nil).refused("No acl config for stranger", "User:stranger is not found")
	},
	"with the wrong secret is refused": func(s *session) {
		s.as(Publisher).signer.SecretKey = "another-secret"
		s.send(nil).refused("Check signature failed for accessKey=publisher", "check signature failed")
	},
	"covers the body": func(s *session) {
		req := protocol.Signed(s.sendHeader(nil).request(310, "body"), rocketmq.Credentials{AccessKey: Publisher, SecretKey: Secret})
		s.do(req).ok()
		req.Body = []byte("other")
		s.do(req).refused("signature failed", "signature failed")
	},
	"covers any token": func(s *session) {
		s.as(Publisher).signer.SecurityToken = "token"
		s.send(nil).ok()
	},
	"covers the unique key flag on 5.x only": func(s *session) {
		s.Equal(!s.env.V5, s.as(Admin).call(12, s.find("key", fields{"_UNIQUE_KEY_QUERY": "true"})).isRefusal())
	},
	"is not asked for by name servers": func(s *session) { s.nameServer().call(106, nil).ok() },
	"does not make up for naming no group on 5.x": func(s *session) {
		s.Equal(s.env.V5, s.as(Admin).post(34, `{"clientID":"c"}`).isRefusal())
		s.Equal(s.env.V5, s.call(35, fields{"clientID": "c"}).isRefusal())
	},
	"does not open another group's retries on 5.x": func(s *session) {
		s.Equal(s.env.V5, s.as(Admin).do(s.pullRequest(fields{"topic": s.retries(), "consumerGroup": "other"})).isRefusal())
	},
	"does not make up for a missing right": func(s *session) {
		s.as(Publisher).send(nil, fields{"b": "other"}).refused("No default permission for topic:other", "User:publisher has no permission to access Topic:other")
	},
}

// A right says who may make a request on each line, by the initials of the accounts other than Admin.
type right struct {
	v4, v5  string
	request func(*session) *remoting.Command
}

func (r right) check(s *session) {
	s.False(s.as(Admin).do(r.request(s)).isRefusal())
	allowed := ""
	for _, account := range []string{Publisher, Subscriber, Inspector} {
		if !s.as(account).do(r.request(s)).isRefusal() {
			allowed += account[:1]
		}
	}
	s.Equal(on(s, r.v4, r.v5), allowed)
}

// naming makes a request whose header names the granted topic and group in every way, with the changes.
func naming(code int32, changes ...fields) func(*session) *remoting.Command {
	return func(s *session) *remoting.Command {
		return s.groupQueue(fields{"group": s.group, "clientID": "c", "clientId": "c", "timestamp": "0", "offset": "-1"}).with(changes...).request(code, "")
	}
}

func sending(code int32, changes ...fields) func(*session) *remoting.Command {
	return func(s *session) *remoting.Command { return s.sendHeader(nil, changes...).request(code, "body") }
}

func posting(code int32, body func(*session) string) func(*session) *remoting.Command {
	return func(s *session) *remoting.Command { return fields{}.request(code, body(s)) }
}

var rightsNeeded = map[string]right{
	"send":                       {"p", "p", sending(310)},
	"send by the batch code":     {"psi", "p", sending(320)},
	"send to a retry topic":      {"s", "s", sending(310, fields{"b": "%RETRY%" + Granted})},
	"send a trace":               {"psi", "", sending(310, fields{"b": "RMQ_SYS_TRACE_TOPIC"})},
	"reply":                      {"psi", "", sending(325, fields{"b": "DefaultCluster_REPLY_TOPIC"})},
	"end a transaction":          {"psi", "p", naming(37, fields{"producerGroup": "p", "commitOrRollback": commit, "commitLogOffset": "1099511627776", "tranStateTableOffset": "0", "msgId": "ID"})},
	"pull":                       {"s", "s", func(s *session) *remoting.Command { return s.pullRequest() }},
	"pull for another group":     {"", "", func(s *session) *remoting.Command { return s.pullRequest(fields{"consumerGroup": "other"}) }},
	"pull retries":               {"s", "s", func(s *session) *remoting.Command { return s.pullRequest(fields{"topic": s.retries()}) }},
	"send back":                  {"s", "s", naming(36, fields{"delayLevel": "0", "offset": "1099511627776"})},
	"commit":                     {"s", "s", naming(15, fields{"commitOffset": "0"})},
	"query an offset":            {"psi", "si", naming(14)},
	"list all offsets":           {"psi", "", naming(43)},
	"list members":               {"s", "si", naming(38)},
	"unregister a consumer":      {"s", "s", naming(35)},
	"unregister a producer":      {"psi", "psi", naming(35, fields{"consumerGroup": "", "producerGroup": "p"})},
	"search by time":             {"psi", "si", naming(29)},
	"ask for the end":            {"psi", "si", naming(30)},
	"ask for the start":          {"psi", "i", naming(31)},
	"view a message":             {"psi", "i", naming(33)},
	"topic statistics":           {"psi", "i", naming(202)},
	"group statistics":           {"psi", "i", naming(208)},
	"list connections":           {"psi", "i", naming(203)},
	"list topic settings":        {"psi", "", naming(21)},
	"list group settings":        {"psi", "", naming(201)},
	"read the broker's settings": {"psi", "", naming(26)},
	"read runtime info":          {"psi", "", naming(28)},
	"reset offsets":              {"psi", "", naming(222, fields{"isForce": "true", "queueId": "99"})},
	"delete a topic":             {"", "", naming(215, fields{"topic": "absent"})},
	"delete a group":             {"", "", naming(207, fields{"groupName": "absent"})},
	"query by key":               {"s", "si", func(s *session) *remoting.Command { return s.find("key").request(12, "") }},
	"create a group":             {"", "", posting(200, func(*session) string { return `{"groupName":"created"}` })},
	"lock":                       {"psi", "s", posting(41, func(s *session) string { return s.lockBody("c", 0) })},
	"check a filter": {"psi", "s", posting(46, func(s *session) string {
		return fmt.Sprintf(`{"clientId":"c","group":%q,"subscriptionData":%s}`, s.group, subscription(s.topic, "TAG", "*", 1, ""))
	})},
	"lock for another group": {"psi", "", posting(41, func(s *session) string {
		return strings.Replace(s.lockBody("c", 0), Granted, "other", 1)
	})},
	"heartbeat as a producer": {"psi", "psi", posting(34, func(*session) string { return `{"clientID":"c","producerDataSet":[{"groupName":"p"}]}` })},
	"heartbeat as a consumer": {"s", "s", posting(34, func(s *session) string {
		return fmt.Sprintf(`{"clientID":"c","consumerDataSet":[{"groupName":%q,"consumeType":"CONSUME_PASSIVELY","messageModel":"CLUSTERING",`+
			`"subscriptionDataSet":[%s]}]}`, s.group, subscription(s.topic, "TAG", "*", 1, ""))
	})},
}
