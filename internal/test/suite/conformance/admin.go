package conformance

import (
	"fmt"
	"strings"
)

func (s *session) ofTopic() fields { return fields{"topic": s.topic} }

var adminCases = cases{
	"a topic's settings are listed": func(s *session) {
		s.configureTopic(fields{"readQueueNums": "3", "writeQueueNums": "5", "perm": "4"}).ok()
		s.call(21, nil).ok().holds(`"dataVersion":{`, `"topicConfigTable":{`, fmt.Sprintf(
			`"order":false,"perm":4,"readQueueNums":3,"topicFilterType":"SINGLE_TAG","topicName":%q,"topicSysFlag":0,"writeQueueNums":5}`, s.topic))
	},
	"one topic's settings can be asked for on 5.x": func(s *session) {
		s.configureTopic(fields{"attributes": "+message.type=FIFO"}).ok()
		resp := s.call(351, s.ofTopic()).is(on[int32](s, 3, 0))
		s.Equal(s.env.V5, strings.Contains(string(resp.Body), `"attributes":{"message.type":"FIFO"}`))
		s.call(351, fields{"topic": s.group}).is(on[int32](s, 3, 17))
	},
	"an unknown attribute or message type is refused on 5.x": func(s *session) {
		s.configureTopic(fields{"attributes": "+colour=red"}).is(on[int32](s, 0, 1))
		s.configureTopic(fields{"attributes": "+message.type=ODD"}).is(on[int32](s, 0, 1))
	},
	"a topic needs a legal name": func(s *session) {
		s.configureTopic(fields{"topic": "a/b"}).is(s.invalid(), "contains illegal characters")
	},
	"a topic needs a known filter type": func(s *session) {
		s.configureTopic(fields{"topicFilterType": "ODD"}).is(1, "topicFilterType = [ODD] value invalid")
	},
	"a system topic cannot be changed or deleted": func(s *session) {
		s.configureTopic(fields{"topic": "BenchmarkTest"}).is(s.invalid(), "The topic[BenchmarkTest] is conflict with system topic.")
		s.call(215, fields{"topic": "BenchmarkTest"}).is(s.invalid(), "conflict with system topic")
	},
	"a deleted topic starts again at offset 0": func(s *session) {
		s.fill(nil, nil)
		s.call(215, s.ofTopic()).ok()
		s.pull().is(17)
		s.configureTopic(nil).ok()
		s.stillEmpty()
	},
	"a deleted topic takes its offsets along on 5.x": func(s *session) {
		s.consumeTwo()
		s.call(215, s.ofTopic()).ok()
		s.call(14, s.groupQueue()).is(on[int32](s, 0, 22)).has(fields{"offset": on(s, "2", "")})
	},
	"a group's settings are listed with defaults": func(s *session) {
		s.configureGroup(`,"retryMaxTimes":3`)
		_, entry, _ := strings.Cut(string(s.call(201, nil).ok().holds(`"subscriptionGroupTable":{`).Body), `"groupName":"`+s.group+`"`)
		s.Regexp(`^.{0,120}"notifyConsumerIdsChangedEnable":true,"retryMaxTimes":3,"retryQueueNums":1,"whichBrokerWhenConsumeSlowly":1}`, entry)
	},
	"asking for a group creates it on 5.x": func(s *session) {
		resp := s.call(352, fields{"group": s.group}).is(on[int32](s, 3, 0))
		s.Equal(s.env.V5, strings.Contains(string(resp.Body), `"retryMaxTimes":16`))
		s.commit(1).ok()
	},
	"a group needs a legal name on 5.x": func(s *session) {
		s.post(200, `{"groupName":"`+s.group+`.x"}`).is(on[int32](s, 0, 29))
	},
	"a deleted group is no longer listed": func(s *session) {
		s.configureGroup("")
		s.call(207, fields{"groupName": s.group, "cleanOffset": "true"}).ok()
		s.NotContains(string(s.call(201, nil).ok().Body), s.group)
		s.commit(1).is(on[int32](s, 0, 26))
	},
	"a group deleted without its offsets is gone until its next use": func(s *session) {
		s.configureGroup(`,"consumeEnable":false`)
		s.call(207, fields{"groupName": s.group}).ok()
		s.NotContains(string(s.call(201, nil).ok().Body), s.group)
		s.pull().is(19)
	},
	"a deleted group keeps its offsets unless asked": func(s *session) {
		s.consumeTwo()
		group := fields{"groupName": s.group}
		s.call(207, group).ok()
		s.committedIs(2)
		s.call(207, group.with(fields{on(s, "removeOffset", "cleanOffset"): "true"})).ok()
		s.committedIs(0)
	},
	"the broker's settings are a properties file": func(s *session) {
		s.call(26, nil).ok().holds("brokerName=broker-a\n", "brokerClusterName=DefaultCluster\n", "maxMessageSize=4194304\n", "messageDelayLevel=1s 3s 1s")
	},
	"runtime info names the release": func(s *session) {
		s.call(28, nil).ok().holds(`{"table":{`, on(s, `"brokerVersionDesc":"V4_9_7"`, `"brokerVersionDesc":"V5_5_1"`))
	},
}

func (s *session) find(key string, changes ...fields) fields {
	return fields{"topic": s.topic, "key": key, "maxNum": "64", "beginTimestamp": "0", "endTimestamp": "9000000000000"}.with(changes...)
}

// indexed stores messages, and waits until a real broker's index has the last of them.
func (s *session) indexed(each ...fields) {
	s.fill(append(each, fields{"KEYS": "last", "UNIQ_KEY": "last-id"})...)
	s.until(0, 12, s.find("last"))
}

var queryCases = cases{
	"by key finds each message that has it": func(s *session) {
		s.indexed(fields{"KEYS": "a b"}, fields{"KEYS": "b"}, fields{"KEYS": "订单 a"})
		s.call(12, s.find("a")).yields(0, 2).hasOnly("indexLastUpdateTimestamp", "indexLastUpdatePhyoffset")
		s.call(12, s.find("订单")).yields(2)
	},
	"by key finds the unique id": func(s *session) {
		s.indexed(fields{"UNIQ_KEY": "first-id"})
		s.call(12, s.find("first-id", fields{"_UNIQUE_KEY_QUERY": "true"})).yields(0)
	},
	"by key finds another key with the same hash": func(s *session) {
		s.indexed(fields{"KEYS": "Aa"}, fields{"KEYS": "BB"})
		s.call(12, s.find("Aa")).yields(0, 1)
	},
	"by key keeps the newest when there are too many": func(s *session) {
		s.indexed(fields{"KEYS": "a"}, fields{"KEYS": "a"}, fields{"KEYS": "a"})
		s.call(12, s.find("a", fields{"maxNum": "2"})).yields(1, 2)
	},
	"by key finds nothing for another key, topic or time": func(s *session) {
		s.indexed(fields{"KEYS": "a"})
		s.call(12, s.find("b")).is(22, "can not find message")
		s.call(12, s.find("a", fields{"topic": s.group})).is(22)
		s.call(12, s.find("a", fields{"endTimestamp": "1000"})).is(22)
	},
	"by log offset returns the stored message": func(s *session) {
		m := s.fill(nil)[0]
		s.Equal(m, s.view(m.LogOffset))
	},
	"by log offset must name the message's topic on 5.x": func(s *session) {
		s.viewIn("other", s.fill(nil)[0].LogOffset).is(on[int32](s, 0, 16), on(s, "", "The topic does not match the message"))
	},
	"by a log offset past the end is a system error": func(s *session) {
		s.call(33, fields{"offset": "1099511627776", "topic": s.topic}).is(1, "can not find message by the offset")
	},
	"of topic statistics gives each queue's extent": func(s *session) {
		last := s.fill(nil, nil)[1]
		s.call(202, s.ofTopic()).ok().holds(`{"offsetTable":{{`,
			fmt.Sprintf(`%s:{"lastUpdateTimestamp":%d,"maxOffset":2,"minOffset":0}`, s.mq(0), last.StoreTime),
			s.mq(1)+`:{"lastUpdateTimestamp":0,"maxOffset":0,"minOffset":0}`)
	},
	"of an unknown topic's statistics is refused": func(s *session) { s.call(202, fields{"topic": s.group}).is(17, "not exist") },
	"of a group's progress gives each queue's lag": func(s *session) {
		first := s.fill(nil, nil)[0]
		s.configureGroup("")
		s.commit(1).ok()
		s.call(208, s.ofGroup()).ok().holds(
			fmt.Sprintf(`%s:{"brokerOffset":2,"consumerOffset":1,"lastTimestamp":%d%s}`, s.mq(0), first.StoreTime, on(s, "", `,"pullOffset":1`)),
			s.mq(1)+`:{"brokerOffset":0,"consumerOffset":0,"lastTimestamp":0`)
	},
	"of a new group's progress is empty unless a topic is named": func(s *session) {
		s.call(208, s.ofGroup()).ok().holds(`"offsetTable":{}`)
		s.call(208, s.ofGroup().with(s.ofTopic())).ok().holds(s.mq(1))
	},
	"of a group's progress leaves out what its members do not read": func(s *session) {
		s.consumeTwo()
		s.heartbeat("c", "CLUSTERING", subscription("other", "TAG", "*", 1, ""))
		s.call(208, s.ofGroup()).ok().holds(`"offsetTable":{}`)
	},
	"of a topic's groups": func(s *session) {
		s.call(300, s.ofTopic()).ok().holds(`{"groupList":[]}`)
		s.join("c").call(300, s.ofTopic()).ok().holds(`{"groupList":["` + s.group + `"]}`)
	},
}
