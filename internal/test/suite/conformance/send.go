package conformance

import (
	"strings"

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
	"is answered with its place": func(s *session) {
		resp := s.send(nil).ok().has(fields{"queueId": "0", "queueOffset": "0", "MSG_REGION": "DefaultRegion", "TRACE_ON": "true"})
		resp.hasOnly(append(on(s, nil, []string{"transactionId"}), "msgId", "queueId", "queueOffset", "MSG_REGION", "TRACE_ON")...)
		resp.has(fields{"transactionId": on(s, "", "ID"), "msgId": s.await(s.topic, 1)[0].offsetID()})
	},
	"counts offsets for each queue": func(s *session) {
		s.send(nil).has(fields{"queueOffset": "0"})
		s.send(nil).has(fields{"queueOffset": "1"})
		s.send(nil, fields{"e": "1"}).has(fields{"queueId": "1", "queueOffset": "0"})
	},
	"stores the header's values and both hosts": func(s *session) {
		s.send(nil, fields{"f": "769", "h": "-7", "j": "3"}).ok()
		m := s.await(s.topic, 1)[0]
		s.Equal(protocol.Record{
			BodyCRC: m.BodyCRC, Flag: -7, SysFlag: 769, Reconsumes: 3, LogOffset: m.LogOffset, BornTime: s.born, StoreTime: m.StoreTime,
			BornHost: s.conn.LocalAddr(), StoreHost: s.conn.RemoteAddr(), Body: []byte("body"), Topic: []byte(s.topic), Properties: m.Properties,
		}, m.Record)
		s.GreaterOrEqual(m.StoreTime, s.born)
	},
	"keeps properties and adds the broker's": func(s *session) {
		own := fields{"TAGS": "标签", "KEYS": "a b", "city": "杭州"}
		s.Equal(s.stamped(own), s.fill(own)[0].props)
	},
	"ends its properties with a separator on 5.x only": func(s *session) {
		s.Equal(s.env.V5, strings.HasSuffix(string(s.fill(nil)[0].Properties), "\x02"))
	},
	"loses WAIT on 4.9": func(s *session) {
		s.Equal(on(s, "", "true"), s.fill(fields{"WAIT": "true"})[0].props["WAIT"])
	},
	"loses POP_CK on 5.x": func(s *session) {
		s.Equal(on(s, "x", ""), s.fill(fields{"POP_CK": "x"})[0].props["POP_CK"])
	},
	"gains a missing id on 5.x": func(s *session) {
		s.Equal(s.env.V5, s.fill(fields{"UNIQ_KEY": ""})[0].props["UNIQ_KEY"] != "")
	},
	"drops a property without a value": func(s *session) {
		s.send(nil, fields{"i": "UNIQ_KEY\x01ID\x02empty\x01\x02"}).ok()
		s.NotContains(string(s.await(s.topic, 1)[0].Properties), "empty")
	},
	"is not deduplicated by id": func(s *session) { s.fill(nil, nil) },
	"works with the long field names": func(s *session) {
		s.do(longNames(s.sendHeader(nil)).request(10, "body")).ok()
		s.Equal(s.stamped(), s.await(s.topic, 1)[0].props)
	},
	"with a negative queue lets the broker choose": func(s *session) {
		s.Contains([]int64{0, 1}, s.send(nil, fields{"e": "-1"}).ok().number("queueId"))
	},
	"to a queue that does not exist is refused": func(s *session) {
		s.send(nil, fields{"e": "2"}).is(s.invalid(), "request queueId[2] is illegal")
	},
	"ignores the topic's write permission": func(s *session) {
		s.configureTopic(fields{"perm": "4"}).ok()
		s.fill(nil)
	},
	"to a multi-tag topic is flagged": func(s *session) {
		s.configureTopic(fields{"topicFilterType": "MULTI_TAG"}).ok()
		s.EqualValues(2, s.fill(nil)[0].SysFlag)
	},
	"creates its topic with the queues asked for": func(s *session) {
		topic := testenv.Name("new")
		s.send(nil, fields{"b": topic, "d": "3"}).ok()
		s.route(topic).holds(queueData("broker-a", 6, 3))
	},
	"creates no more queues than the template has": func(s *session) {
		topic := testenv.Name("new")
		s.send(nil, fields{"b": topic, "d": "100"}).ok()
		s.route(topic).holds(queueData("broker-a", 6, 8))
	},
	"creates nothing from a template without the inherit bit": func(s *session) {
		s.send(nil, fields{"b": s.group, "c": s.topic}).is(17, "topic["+s.group+"] not exist, apply first please!")
	},
	"to a topic with illegal characters is refused": func(s *session) {
		s.send(nil, fields{"b": "../up"}).is(s.invalid(), "contains illegal characters, allowing only ^[%|a-zA-Z0-9_-]+$")
	},
	"to a topic of 128 characters is refused": func(s *session) {
		s.send(nil, fields{"b": strings.Repeat("t", 128)}).is(s.invalid(), "longer than topic max length")
	},
	"to a topic of 127 characters is stored": func(s *session) {
		topic := s.topic + strings.Repeat("|", 127-len(s.topic))
		s.send(nil, fields{"b": topic}).ok()
		s.Equal(topic, string(s.await(topic, 1)[0].Topic))
	},
	"to the schedule topic is forbidden": func(s *session) {
		s.send(nil, fields{"b": "SCHEDULE_TOPIC_XXXX"}).is(16, "Sending message to topic[SCHEDULE_TOPIC_XXXX] is forbidden.")
	},
	"may have a body of 4 MiB and no more": func(s *session) {
		s.do(s.sendHeader(nil).request(310, strings.Repeat("x", maxBody))).ok()
		s.do(s.sendHeader(nil).request(310, strings.Repeat("x", maxBody+1))).is(13, "msg body length limit 4194304B")
	},
	"with over 32767 bytes of properties is illegal": func(s *session) {
		s.send(fields{"big": strings.Repeat("x", 32767)}).is(13, "msg properties length limit 32KB")
	},
	"without a body fails on 5.x": func(s *session) {
		s.do(s.sendHeader(nil).request(310, "")).is(on[int32](s, 0, 1))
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

func (s *session) sendBatch(body string, properties fields, changes ...fields) reply {
	s.t.Helper()
	return s.do(s.sendHeader(nil, fields{"m": "true", "i": properties.properties()}).with(changes...).request(310, body))
}

var batchCases = cases{
	"is stored at consecutive offsets": func(s *session) {
		s.send(nil).ok()
		resp := s.sendBatch(batch("a", "b", "c"), nil).ok().has(fields{"queueOffset": "1"})
		var ids []string
		all := s.await(s.topic, 4)
		for i, m := range all[1:] {
			s.Equal("abc"[i:i+1], string(m.Body))
			s.EqualValues(i, m.Flag)
			ids = append(ids, m.offsetID())
		}
		resp.has(fields{"msgId": strings.Join(ids, ",")})
		s.Equal(all[1].LogOffset+int64(all[1].Size()), all[2].LogOffset)
	},
	"works with its own request code": func(s *session) {
		s.do(s.sendHeader(nil, fields{"m": "true"}).request(320, batch("a", "b"))).ok()
		s.await(s.topic, 2)
	},
	"without the batch field is one message": func(s *session) {
		s.do(s.sendHeader(nil).request(320, batch("a", "b"))).ok()
		s.Equal(batch("a", "b"), string(s.await(s.topic, 1)[0].Body))
	},
	"gives its entries the header's properties on 4.9 only": func(s *session) {
		s.sendBatch(batch("a"), fields{"WAIT": "true", "outer": "x"}).ok()
		want := on(s, fields{"UNIQ_KEY": "a", "WAIT": "true", "outer": "x", "CLUSTER": "DefaultCluster"}, fields{"UNIQ_KEY": "a"})
		s.Equal(want, s.await(s.topic, 1)[0].props)
	},
	"has its ids overwritten by the header's on 4.9": func(s *session) {
		s.sendBatch(batch("a"), fields{"UNIQ_KEY": "outer"}).ok()
		s.Equal(on(s, "outer", "a"), s.await(s.topic, 1)[0].props["UNIQ_KEY"])
	},
	"gives every entry the header's system flag": func(s *session) {
		s.sendBatch(batch("a", "b"), nil, fields{"f": "769"}).ok()
		s.EqualValues(769, s.await(s.topic, 2)[1].SysFlag)
	},
	"cannot be delayed":       func(s *session) { s.sendBatch(batch("a"), fields{"DELAY": "1"}).is(13) },
	"cannot be transactional": func(s *session) { s.sendBatch(batch("a"), nil, fields{"f": "4"}).is(13) },
	"to a retry topic is illegal on 5.x": func(s *session) {
		s.sendBatch(batch("a"), nil, fields{"b": "%RETRY%" + s.group}).is(on[int32](s, 0, 13))
	},
	"over 4 MiB is refused": func(s *session) {
		half := strings.Repeat("x", maxBody/2)
		s.sendBatch(batch(half, half), nil).is(on[int32](s, 13, 1))
	},
	"that is cut short fails whole": func(s *session) {
		body := batch("a", "b")
		s.sendBatch(body[:len(body)-20], nil).is(1)
		s.send(nil).has(fields{"queueOffset": "0"})
	},
}
