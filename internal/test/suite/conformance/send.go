package conformance

import (
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/internal/test/testenv"
)

const maxBody = 4 << 20

// longNames returns a send header as requests 10 and 324 spell it.
func longNames(h fields) fields {
	return fields{
		"producerGroup": h["a"], "topic": h["b"], "defaultTopic": h["c"], "defaultTopicQueueNums": h["d"], "queueId": h["e"],
		"sysFlag": h["f"], "bornTimestamp": h["g"], "flag": h["h"], "properties": h["i"], "reconsumeTimes": "0",
	}
}

var sendCases = cases{
	"is answered with its place": func(c *client) {
		resp := c.send(nil).ok().has(fields{"queueId": "0", "queueOffset": "0", "MSG_REGION": "DefaultRegion", "TRACE_ON": "true"})
		resp.hasOnly(append(on(c, nil, []string{"transactionId"}), "msgId", "queueId", "queueOffset", "MSG_REGION", "TRACE_ON")...)
		resp.has(fields{"transactionId": on(c, "", "ID"), "msgId": c.await(c.h.Topic, 1)[0].offsetID()})
	},
	"counts offsets for each queue": func(c *client) {
		c.send(nil).has(fields{"queueOffset": "0"})
		c.send(nil).has(fields{"queueOffset": "1"})
		c.send(nil, fields{"e": "1"}).has(fields{"queueId": "1", "queueOffset": "0"})
	},
	"stores the header's values and both hosts": func(c *client) {
		c.send(nil, fields{"f": "769", "h": "-7", "j": "3"}).ok()
		m := c.await(c.h.Topic, 1)[0]
		require.Equal(c.h.T, protocol.Record{
			BodyCRC: m.BodyCRC, Flag: -7, SysFlag: 769, Reconsumes: 3, LogOffset: m.LogOffset, BornTime: c.born, StoreTime: m.StoreTime,
			BornHost: c.conn.LocalAddr(), StoreHost: c.conn.RemoteAddr(), Body: []byte("body"), Topic: []byte(c.h.Topic), Properties: m.Properties,
		}, m.Record)
		require.GreaterOrEqual(c.h.T, m.StoreTime, c.born)
	},
	"keeps properties and adds the broker's": func(c *client) {
		own := fields{"TAGS": "标签", "KEYS": "a b", "city": "杭州"}
		require.Equal(c.h.T, c.stamped(own), c.fill(own)[0].props)
	},
	"ends its properties with a separator on 5.x only": func(c *client) {
		require.Equal(c.h.T, c.h.V5, strings.HasSuffix(string(c.fill(nil)[0].Properties), "\x02"))
	},
	"loses WAIT on 4.9": func(c *client) {
		require.Equal(c.h.T, on(c, "", "true"), c.fill(fields{"WAIT": "true"})[0].props["WAIT"])
	},
	"loses POP_CK on 5.x": func(c *client) {
		require.Equal(c.h.T, on(c, "x", ""), c.fill(fields{"POP_CK": "x"})[0].props["POP_CK"])
	},
	"gains a missing id on 5.x": func(c *client) {
		require.Equal(c.h.T, c.h.V5, c.fill(fields{"UNIQ_KEY": ""})[0].props["UNIQ_KEY"] != "")
	},
	"drops a property without a value": func(c *client) {
		c.send(nil, fields{"i": "UNIQ_KEY\x01ID\x02empty\x01\x02"}).ok()
		require.NotContains(c.h.T, string(c.await(c.h.Topic, 1)[0].Properties), "empty")
	},
	"is not deduplicated by id": func(c *client) { c.fill(nil, nil) },
	"works with the long field names": func(c *client) {
		c.do(longNames(c.sendHeader(nil)).request(10, "body")).ok()
		require.Equal(c.h.T, c.stamped(), c.await(c.h.Topic, 1)[0].props)
	},
	"with a negative queue lets the broker choose": func(c *client) {
		require.Contains(c.h.T, []int64{0, 1}, c.send(nil, fields{"e": "-1"}).ok().number("queueId"))
	},
	"to a queue that does not exist is refused": func(c *client) {
		c.send(nil, fields{"e": "2"}).is(c.invalid(), "request queueId[2] is illegal")
	},
	"ignores the topic's write permission": func(c *client) {
		c.configureTopic(fields{"perm": "4"}).ok()
		c.fill(nil)
	},
	"to a multi-tag topic is flagged": func(c *client) {
		c.configureTopic(fields{"topicFilterType": "MULTI_TAG"}).ok()
		require.EqualValues(c.h.T, 2, c.fill(nil)[0].SysFlag)
	},
	"creates its topic with the queues asked for": func(c *client) {
		topic := testenv.Name("new")
		c.send(nil, fields{"b": topic, "d": "3"}).ok()
		route(c, topic).holds(queueData("broker-a", 6, 3))
	},
	"creates no more queues than the template has": func(c *client) {
		topic := testenv.Name("new")
		c.send(nil, fields{"b": topic, "d": "100"}).ok()
		route(c, topic).holds(queueData("broker-a", 6, 8))
	},
	"creates nothing from a template without the inherit bit": func(c *client) {
		c.send(nil, fields{"b": c.h.Group, "c": c.h.Topic}).is(17, "topic["+c.h.Group+"] not exist, apply first please!")
	},
	"to a topic with illegal characters is refused": func(c *client) {
		c.send(nil, fields{"b": "../up"}).is(c.invalid(), "contains illegal characters, allowing only ^[%|a-zA-Z0-9_-]+$")
	},
	"to a topic of 128 characters is refused": func(c *client) {
		c.send(nil, fields{"b": strings.Repeat("t", 128)}).is(c.invalid(), "longer than topic max length")
	},
	"to a topic of 127 characters is stored": func(c *client) {
		topic := c.h.Topic + strings.Repeat("|", 127-len(c.h.Topic))
		c.send(nil, fields{"b": topic}).ok()
		require.Equal(c.h.T, topic, string(c.await(topic, 1)[0].Topic))
	},
	"to the schedule topic is forbidden": func(c *client) {
		c.send(nil, fields{"b": "SCHEDULE_TOPIC_XXXX"}).is(16, "Sending message to topic[SCHEDULE_TOPIC_XXXX] is forbidden.")
	},
	"may have a body of 4 MiB and no more": func(c *client) {
		c.do(c.sendHeader(nil).request(310, strings.Repeat("x", maxBody))).ok()
		c.do(c.sendHeader(nil).request(310, strings.Repeat("x", maxBody+1))).is(13, "msg body length limit 4194304B")
	},
	"with over 32767 bytes of properties is illegal": func(c *client) {
		c.send(fields{"big": strings.Repeat("x", 32767)}).is(13, "msg properties length limit 32KB")
	},
	"without a body fails on 5.x": func(c *client) {
		c.do(c.sendHeader(nil).request(310, "")).is(on[int32](c, 0, 1))
	},
}

// batch encodes an entry for each body, with the body as its id and its position as its flag.
func batch(bodies ...string) string {
	var all []byte
	for i, body := range bodies {
		id := fields{"UNIQ_KEY": body[:min(len(body), 8)]}.properties()
		all = protocol.Entry{Flag: int32(i), Body: []byte(body), Properties: []byte(id)}.Append(all, nil)
	}
	return string(all)
}

func sendBatch(c *client, body string, properties fields, changes ...fields) reply {
	c.h.T.Helper()
	return c.do(c.sendHeader(nil, fields{"m": "true", "i": properties.properties()}).with(changes...).request(310, body))
}

var batchCases = cases{
	"is stored at consecutive offsets": func(c *client) {
		c.send(nil).ok()
		resp := sendBatch(c, batch("a", "b", "c"), nil).ok().has(fields{"queueOffset": "1"})
		var ids []string
		all := c.await(c.h.Topic, 4)
		for i, m := range all[1:] {
			require.Equal(c.h.T, "abc"[i:i+1], string(m.Body))
			require.EqualValues(c.h.T, i, m.Flag)
			ids = append(ids, m.offsetID())
		}
		resp.has(fields{"msgId": strings.Join(ids, ",")})
		require.Equal(c.h.T, all[1].LogOffset+int64(all[1].Size()), all[2].LogOffset)
	},
	"works with its own request code": func(c *client) {
		c.do(c.sendHeader(nil, fields{"m": "true"}).request(320, batch("a", "b"))).ok()
		c.await(c.h.Topic, 2)
	},
	"without the batch field is one message": func(c *client) {
		c.do(c.sendHeader(nil).request(320, batch("a", "b"))).ok()
		require.Equal(c.h.T, batch("a", "b"), string(c.await(c.h.Topic, 1)[0].Body))
	},
	"gives its entries the header's properties on 4.9 only": func(c *client) {
		sendBatch(c, batch("a"), fields{"WAIT": "true", "outer": "x"}).ok()
		want := on(c, fields{"UNIQ_KEY": "a", "WAIT": "true", "outer": "x", "CLUSTER": "DefaultCluster"}, fields{"UNIQ_KEY": "a"})
		require.Equal(c.h.T, want, c.await(c.h.Topic, 1)[0].props)
	},
	"has its ids overwritten by the header's on 4.9": func(c *client) {
		sendBatch(c, batch("a"), fields{"UNIQ_KEY": "outer"}).ok()
		require.Equal(c.h.T, on(c, "outer", "a"), c.await(c.h.Topic, 1)[0].props["UNIQ_KEY"])
	},
	"gives every entry the header's system flag": func(c *client) {
		sendBatch(c, batch("a", "b"), nil, fields{"f": "769"}).ok()
		require.EqualValues(c.h.T, 769, c.await(c.h.Topic, 2)[1].SysFlag)
	},
	"cannot be delayed":       func(c *client) { sendBatch(c, batch("a"), fields{"DELAY": "1"}).is(13) },
	"cannot be transactional": func(c *client) { sendBatch(c, batch("a"), nil, fields{"f": "4"}).is(13) },
	"to a retry topic is illegal on 5.x": func(c *client) {
		sendBatch(c, batch("a"), nil, fields{"b": "%RETRY%" + c.h.Group}).is(on[int32](c, 0, 13))
	},
	"over 4 MiB is refused": func(c *client) {
		half := strings.Repeat("x", maxBody/2)
		sendBatch(c, batch(half, half), nil).is(on[int32](c, 13, 1))
	},
	"that is cut short fails whole": func(c *client) {
		body := batch("a", "b")
		sendBatch(c, body[:len(body)-20], nil).is(1)
		c.send(nil).has(fields{"queueOffset": "0"})
	},
}
