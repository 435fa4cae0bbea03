package conformance

import (
	"context"
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/internal/test/testenv"
	"github.com/rocketmq/rocketmq/remoting"
)

// A session is one case's connection to broker-a, with a topic and a group of its own.
type session struct {
	*require.Assertions
	*peer
	t        *testing.T
	ctx      context.Context
	env      testenv.Env
	coverage *Coverage

	group string
	topic string // with two queues, on broker-a
	born  int64
}

func newSession(t *testing.T, env testenv.Env, coverage *Coverage) *session {
	s := &session{
		Assertions: require.New(t), t: t, ctx: testenv.Context(t), env: env, coverage: coverage,
		group: testenv.Name("group"), topic: testenv.Name("topic"), born: time.Now().UnixMilli(),
	}
	s.peer = s.connect()
	return s
}

// on picks the value for the cluster's line.
func on[T any](s *session, v4, v5 T) T {
	if s.env.V5 {
		return v5
	}
	return v4
}

// invalid is the code for a bad parameter.
func (s *session) invalid() int32 { return on[int32](s, 1, 29) }

func (s *session) connect() *peer { return s.dial(s.env.Brokers[0].Addr, s.coverage.BrokerCodes) }

func (s *session) nameServer() *peer {
	return s.dial(s.env.NameServers[0], s.coverage.NameServerCodes)
}

func (s *session) configureTopic(changes fields) reply {
	return s.call(17, fields{
		"topic": s.topic, "defaultTopic": "TBW102", "readQueueNums": "2", "writeQueueNums": "2", "perm": "6",
		"topicFilterType": "SINGLE_TAG", "order": "false",
	}.with(changes))
}

// configureGroup creates the group. The settings are JSON members, each after a comma.
func (s *session) configureGroup(settings string) {
	s.post(200, fmt.Sprintf(`{"groupName":%q%s}`, s.group, settings)).ok()
}

// queue is a header that names queue 0.
func (s *session) queue(changes ...fields) fields {
	return fields{"topic": s.topic, "queueId": "0"}.with(changes...)
}

// groupQueue is queue with the group.
func (s *session) groupQueue(changes ...fields) fields {
	return s.queue(fields{"consumerGroup": s.group}).with(changes...)
}

// mq is a queue as a body names it.
func (s *session) mq(id int) string {
	return fmt.Sprintf(`{"brokerName":"broker-a","queueId":%d,"topic":%q}`, id, s.topic)
}

func (f fields) properties() string {
	var all strings.Builder
	for name, value := range f {
		all.WriteString(name + "\x01" + value + "\x02")
	}
	return all.String()
}

// sendHeader is for queue 0, and a message whose id is "ID".
func (s *session) sendHeader(properties fields, changes ...fields) fields {
	return fields{
		"a": s.group, "b": s.topic, "c": "TBW102", "d": "4", "e": "0", "f": "0", "g": text(s.born), "h": "0",
		"i": fields{"UNIQ_KEY": "ID"}.with(properties).properties(),
	}.with(changes...)
}

func (s *session) send(properties fields, changes ...fields) reply {
	s.t.Helper()
	return s.do(s.sendHeader(properties, changes...).request(310, "body"))
}

// fill sends a message for each set of properties to queue 0, and returns them as stored.
func (s *session) fill(each ...fields) []stored {
	s.t.Helper()
	for _, properties := range each {
		s.send(properties).ok()
	}
	return s.await(s.topic, len(each))
}

func plain(n int) []fields { return make([]fields, n) }

// pullRequest asks for everything in queue 0, without waiting.
func (s *session) pullRequest(changes ...fields) *remoting.Command {
	return s.groupQueue(fields{
		"queueOffset": "0", "maxMsgNums": "32", "sysFlag": "4", "commitOffset": "0", "suspendTimeoutMillis": "0",
		"subVersion": "0", "subscription": "*", "expressionType": "TAG",
	}).with(changes...).request(11, "")
}

func (s *session) pull(changes ...fields) reply {
	s.t.Helper()
	return s.do(s.pullRequest(changes...))
}

// await returns the messages in queue 0 of a topic, once there are n, and checks that there are no more.
func (s *session) await(topic string, n int) (all []stored) {
	s.t.Helper()
	testenv.Await(s.t, fmt.Sprint(n, " messages in ", topic), func() bool {
		if resp := s.pull(fields{"topic": topic, "queueOffset": text(len(all)), "consumerGroup": "TOOLS_CONSUMER"}); resp.Code == 0 {
			all = append(all, resp.messages()...)
		}
		return len(all) >= n
	})
	s.Len(all, n)
	return all
}

// stored is a message as a broker serves it.
type stored struct {
	protocol.Record
	props fields
}

func (r reply) messages() (all []stored) {
	for data := r.Body; len(data) > 0; {
		var m stored
		size, err := m.Decode(data)
		r.s.NoError(err)
		r.s.Equal(protocol.BodyCRC(m.Body), m.BodyCRC)
		m.props = maps.Collect(protocol.Properties(string(m.Properties)))
		all, data = append(all, m), data[size:]
	}
	return all
}

// yields checks the queue offsets of the messages in the body.
func (r reply) yields(offsets ...int64) reply {
	r.s.t.Helper()
	var got []int64
	for _, m := range r.ok().messages() {
		got = append(got, m.QueueOffset)
	}
	r.s.Equal(offsets, got)
	return r
}

// stamped is the properties of a message from send, with what the broker adds to every one.
func (s *session) stamped(changes ...fields) fields {
	return fields{"UNIQ_KEY": "ID", "CLUSTER": "DefaultCluster"}.
		with(on(s, nil, fields{"MSG_REGION": "DefaultRegion", "TRACE_ON": "true"})).with(changes...)
}

func (m stored) offsetID() string {
	return fmt.Sprintf("%X%08X%016X", m.StoreHost.Addr().AsSlice(), m.StoreHost.Port(), m.LogOffset)
}

// subscription is a heartbeat's entry for a topic.
func subscription(topic, kind, expression string, version int, codes string) string {
	return fmt.Sprintf(`{"classFilterMode":false,"codeSet":[%s],"expressionType":%q,"subString":%q,"subVersion":%d,"tagsSet":[],"topic":%q}`,
		codes, kind, expression, version, topic)
}

func (p *peer) heartbeat(clientID, model string, subscriptions ...string) reply {
	p.s.t.Helper()
	return p.post(34, fmt.Sprintf(`{"clientID":%q,"producerDataSet":[],"consumerDataSet":[{"groupName":%q,"consumeType":"CONSUME_PASSIVELY",`+
		`"messageModel":%q,"consumeFromWhere":"CONSUME_FROM_LAST_OFFSET","unitMode":false,"subscriptionDataSet":[%s]}]}`,
		clientID, p.s.group, model, strings.Join(subscriptions, ","))).ok()
}

// join makes p a consumer of all of the session's topic.
func (p *peer) join(clientID string) *peer {
	p.s.t.Helper()
	p.heartbeat(clientID, "CLUSTERING", subscription(p.s.topic, "TAG", "*", 1, ""))
	return p
}

// produce makes p a producer of the session's group, whose name is also its client id.
func (p *peer) produce() *peer {
	p.s.t.Helper()
	p.post(34, fmt.Sprintf(`{"clientID":%q,"producerDataSet":[{"groupName":%[1]q}],"consumerDataSet":[]}`, p.s.group)).ok()
	return p
}

func (s *session) commit(offset int, changes ...fields) reply {
	return s.call(15, s.groupQueue(fields{"commitOffset": text(offset)}).with(changes...))
}

func (s *session) committedIs(offset int) {
	s.t.Helper()
	s.call(14, s.groupQueue()).ok().has(fields{"offset": text(offset)})
}
