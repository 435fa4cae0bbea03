package conformance

import (
	"fmt"
	"maps"
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/remoting"
)

// on picks the value for the cluster's line.
func on[T any](c *client, v4, v5 T) T {
	if c.h.V5 {
		return v5
	}
	return v4
}

// invalid is the code for a bad parameter.
func (c *client) invalid() int32 { return on[int32](c, 1, 29) }

func (c *client) connect() *client {
	return dial(c.h, c.h.Brokers[0].Addr, c.coverage, c.coverage.BrokerCodes)
}

func (c *client) nameServer() *client {
	return dial(c.h, c.h.NameServers[0], c.coverage, c.coverage.NameServerCodes)
}

func (c *client) configureTopic(changes fields) reply {
	return c.call(17, fields{
		"topic": c.h.Topic, "defaultTopic": "TBW102", "readQueueNums": "2", "writeQueueNums": "2", "perm": "6",
		"topicFilterType": "SINGLE_TAG", "order": "false",
	}.with(changes))
}

// configureGroup creates the group. The settings are JSON members, each after a comma.
func (c *client) configureGroup(settings string) {
	c.post(200, fmt.Sprintf(`{"groupName":%q%s}`, c.h.Group, settings)).ok()
}

// queue is a header that names queue 0.
func (c *client) queue(changes ...fields) fields {
	return fields{"topic": c.h.Topic, "queueId": "0"}.with(changes...)
}

// groupQueue is queue with the group.
func (c *client) groupQueue(changes ...fields) fields {
	return c.queue(fields{"consumerGroup": c.h.Group}).with(changes...)
}

// mq is a queue as a body names it.
func (c *client) mq(id int) string {
	return fmt.Sprintf(`{"brokerName":"broker-a","queueId":%d,"topic":%q}`, id, c.h.Topic)
}

func (f fields) properties() string {
	var all strings.Builder
	for name, value := range f {
		all.WriteString(name + "\x01" + value + "\x02")
	}
	return all.String()
}

// sendHeader is for queue 0, and a message whose id is "ID".
func (c *client) sendHeader(properties fields, changes ...fields) fields {
	return fields{
		"a": c.h.Group, "b": c.h.Topic, "c": "TBW102", "d": "4", "e": "0", "f": "0", "g": text(c.born), "h": "0",
		"i": fields{"UNIQ_KEY": "ID"}.with(properties).properties(),
	}.with(changes...)
}

func (c *client) send(properties fields, changes ...fields) reply {
	c.h.T.Helper()
	return c.do(c.sendHeader(properties, changes...).request(310, "body"))
}

// fill sends a message for each set of properties to queue 0, and returns them as stored.
func (c *client) fill(each ...fields) []stored {
	c.h.T.Helper()
	for _, properties := range each {
		c.send(properties).ok()
	}
	return c.await(c.h.Topic, len(each))
}

func plain(n int) []fields { return make([]fields, n) }

// pullRequest asks for everything in queue 0, without waiting.
func (c *client) pullRequest(changes ...fields) *remoting.Command {
	return c.groupQueue(fields{
		"queueOffset": "0", "maxMsgNums": "32", "sysFlag": "4", "commitOffset": "0", "suspendTimeoutMillis": "0",
		"subVersion": "0", "subscription": "*", "expressionType": "TAG",
	}).with(changes...).request(11, "")
}

func (c *client) pull(changes ...fields) reply {
	c.h.T.Helper()
	return c.do(c.pullRequest(changes...))
}

// await returns the messages in queue 0 of a topic, once there are n, and checks that there are no more.
func (c *client) await(topic string, n int) (all []stored) {
	c.h.T.Helper()
	c.h.Await(fmt.Sprint(n, " messages in ", topic), func() bool {
		if resp := c.pull(fields{"topic": topic, "queueOffset": text(len(all)), "consumerGroup": "TOOLS_CONSUMER"}); resp.Code == 0 {
			all = append(all, resp.messages()...)
		}
		return len(all) >= n
	})
	require.Len(c.h.T, all, n)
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
		require.NoError(r.c.h.T, err)
		require.Equal(r.c.h.T, protocol.BodyCRC(m.Body), m.BodyCRC)
		m.props = maps.Collect(protocol.Properties(string(m.Properties)))
		all, data = append(all, m), data[size:]
	}
	return all
}

// yields checks the queue offsets of the messages in the body.
func (r reply) yields(offsets ...int64) reply {
	r.c.h.T.Helper()
	var got []int64
	for _, m := range r.ok().messages() {
		got = append(got, m.QueueOffset)
	}
	require.Equal(r.c.h.T, offsets, got)
	return r
}

// stamped is the properties of a message from send, with what the broker adds to every one.
func (c *client) stamped(changes ...fields) fields {
	return fields{"UNIQ_KEY": "ID", "CLUSTER": "DefaultCluster"}.
		with(on(c, nil, fields{"MSG_REGION": "DefaultRegion", "TRACE_ON": "true"})).with(changes...)
}

func (m stored) offsetID() string {
	return fmt.Sprintf("%X%08X%016X", m.StoreHost.Addr().AsSlice(), m.StoreHost.Port(), m.LogOffset)
}

// subscription is a heartbeat's entry for a topic.
func subscription(topic, kind, expression string, version int, codes string) string {
	return fmt.Sprintf(`{"classFilterMode":false,"codeSet":[%s],"expressionType":%q,"subString":%q,"subVersion":%d,"tagsSet":[],"topic":%q}`,
		codes, kind, expression, version, topic)
}

func (c *client) heartbeat(clientID, model string, subscriptions ...string) reply {
	c.h.T.Helper()
	return c.post(34, fmt.Sprintf(`{"clientID":%q,"producerDataSet":[],"consumerDataSet":[{"groupName":%q,"consumeType":"CONSUME_PASSIVELY",`+
		`"messageModel":%q,"consumeFromWhere":"CONSUME_FROM_LAST_OFFSET","unitMode":false,"subscriptionDataSet":[%s]}]}`,
		clientID, c.h.Group, model, strings.Join(subscriptions, ","))).ok()
}

// join makes c a consumer of all of the case's topic.
func (c *client) join(clientID string) *client {
	c.h.T.Helper()
	c.heartbeat(clientID, "CLUSTERING", subscription(c.h.Topic, "TAG", "*", 1, ""))
	return c
}

// produce makes c a producer of the case's group, whose name is also its client id.
func (c *client) produce() *client {
	c.h.T.Helper()
	c.post(34, fmt.Sprintf(`{"clientID":%q,"producerDataSet":[{"groupName":%[1]q}],"consumerDataSet":[]}`, c.h.Group)).ok()
	return c
}

func (c *client) commit(offset int, changes ...fields) reply {
	return c.call(15, c.groupQueue(fields{"commitOffset": text(offset)}).with(changes...))
}

func (c *client) committedIs(offset int) {
	c.h.T.Helper()
	c.call(14, c.groupQueue()).ok().has(fields{"offset": text(offset)})
}
