package conformance

import (
	"fmt"
	"strings"

	"github.com/stretchr/testify/require"
)

func ofTopic(c *client) fields { return fields{"topic": c.h.Topic} }

var adminCases = cases{
	"a topic's settings are listed": func(c *client) {
		c.configureTopic(fields{"readQueueNums": "3", "writeQueueNums": "5", "perm": "4"}).ok()
		c.call(21, nil).ok().holds(`"dataVersion":{`, `"topicConfigTable":{`, fmt.Sprintf(
			`"order":false,"perm":4,"readQueueNums":3,"topicFilterType":"SINGLE_TAG","topicName":%q,"topicSysFlag":0,"writeQueueNums":5}`, c.h.Topic))
	},
	"one topic's settings can be asked for on 5.x": func(c *client) {
		c.configureTopic(fields{"attributes": "+message.type=FIFO"}).ok()
		resp := c.call(351, ofTopic(c)).is(on[int32](c, 3, 0))
		require.Equal(c.h.T, c.h.V5, strings.Contains(string(resp.Body), `"attributes":{"message.type":"FIFO"}`))
		c.call(351, fields{"topic": c.h.Group}).is(on[int32](c, 3, 17))
	},
	"an unknown attribute or message type is refused on 5.x": func(c *client) {
		c.configureTopic(fields{"attributes": "+colour=red"}).is(on[int32](c, 0, 1))
		c.configureTopic(fields{"attributes": "+message.type=ODD"}).is(on[int32](c, 0, 1))
	},
	"a topic needs a legal name": func(c *client) {
		c.configureTopic(fields{"topic": "a/b"}).is(c.invalid(), "contains illegal characters")
	},
	"a topic needs a known filter type": func(c *client) {
		c.configureTopic(fields{"topicFilterType": "ODD"}).is(1, "topicFilterType = [ODD] value invalid")
	},
	"a system topic cannot be changed or deleted": func(c *client) {
		c.configureTopic(fields{"topic": "BenchmarkTest"}).is(c.invalid(), "The topic[BenchmarkTest] is conflict with system topic.")
		c.call(215, fields{"topic": "BenchmarkTest"}).is(c.invalid(), "conflict with system topic")
	},
	"a deleted topic starts again at offset 0": func(c *client) {
		c.fill(nil, nil)
		c.call(215, ofTopic(c)).ok()
		c.pull().is(17)
		c.configureTopic(nil).ok()
		stillEmpty(c)
	},
	"a deleted topic takes its offsets along on 5.x": func(c *client) {
		consumeTwo(c)
		c.call(215, ofTopic(c)).ok()
		c.call(14, c.groupQueue()).is(on[int32](c, 0, 22)).has(fields{"offset": on(c, "2", "")})
	},
	"a group's settings are listed with defaults": func(c *client) {
		c.configureGroup(`,"retryMaxTimes":3`)
		_, entry, _ := strings.Cut(string(c.call(201, nil).ok().holds(`"subscriptionGroupTable":{`).Body), `"groupName":"`+c.h.Group+`"`)
		require.Regexp(c.h.T, `^.{0,120}"notifyConsumerIdsChangedEnable":true,"retryMaxTimes":3,"retryQueueNums":1,"whichBrokerWhenConsumeSlowly":1}`, entry)
	},
	"asking for a group creates it on 5.x": func(c *client) {
		resp := c.call(352, fields{"group": c.h.Group}).is(on[int32](c, 3, 0))
		require.Equal(c.h.T, c.h.V5, strings.Contains(string(resp.Body), `"retryMaxTimes":16`))
		c.commit(1).ok()
	},
	"a group needs a legal name on 5.x": func(c *client) {
		c.post(200, `{"groupName":"`+c.h.Group+`.x"}`).is(on[int32](c, 0, 29))
	},
	"a deleted group is no longer listed": func(c *client) {
		c.configureGroup("")
		c.call(207, fields{"groupName": c.h.Group, "cleanOffset": "true"}).ok()
		require.NotContains(c.h.T, string(c.call(201, nil).ok().Body), c.h.Group)
		c.commit(1).is(on[int32](c, 0, 26))
	},
	"a group deleted without its offsets is gone until its next use": func(c *client) {
		c.configureGroup(`,"consumeEnable":false`)
		c.call(207, fields{"groupName": c.h.Group}).ok()
		require.NotContains(c.h.T, string(c.call(201, nil).ok().Body), c.h.Group)
		c.pull().is(19)
	},
	"a deleted group keeps its offsets unless asked": func(c *client) {
		consumeTwo(c)
		group := fields{"groupName": c.h.Group}
		c.call(207, group).ok()
		c.committedIs(2)
		c.call(207, group.with(fields{on(c, "removeOffset", "cleanOffset"): "true"})).ok()
		c.committedIs(0)
	},
	"the broker's settings are a properties file": func(c *client) {
		c.call(26, nil).ok().holds("brokerName=broker-a\n", "brokerClusterName=DefaultCluster\n", "maxMessageSize=4194304\n", "messageDelayLevel=1s 3s 1s")
	},
	"runtime info names the release": func(c *client) {
		c.until(0, 28, nil).holds(`{"table":{`, on(c, `"brokerVersionDesc":"V4_9_7"`, `"brokerVersionDesc":"V5_5_1"`))
	},
}

func find(c *client, key string, changes ...fields) fields {
	return fields{"topic": c.h.Topic, "key": key, "maxNum": "64", "beginTimestamp": "0", "endTimestamp": "9000000000000"}.with(changes...)
}

// indexed stores messages, and waits until a real broker's index has the last of them.
func indexed(c *client, each ...fields) {
	c.fill(append(each, fields{"KEYS": "last", "UNIQ_KEY": "last-id"})...)
	c.until(0, 12, find(c, "last"))
}

var queryCases = cases{
	"by key finds each message that has it": func(c *client) {
		indexed(c, fields{"KEYS": "a b"}, fields{"KEYS": "b"}, fields{"KEYS": "订单 a"})
		c.call(12, find(c, "a")).yields(0, 2).hasOnly("indexLastUpdateTimestamp", "indexLastUpdatePhyoffset")
		c.call(12, find(c, "订单")).yields(2)
	},
	"by key finds the unique id": func(c *client) {
		indexed(c, fields{"UNIQ_KEY": "first-id"})
		c.call(12, find(c, "first-id", fields{"_UNIQUE_KEY_QUERY": "true"})).yields(0)
	},
	"by key finds another key with the same hash": func(c *client) {
		indexed(c, fields{"KEYS": "Aa"}, fields{"KEYS": "BB"})
		c.call(12, find(c, "Aa")).yields(0, 1)
	},
	"by key keeps the newest when there are too many": func(c *client) {
		indexed(c, fields{"KEYS": "a"}, fields{"KEYS": "a"}, fields{"KEYS": "a"})
		c.call(12, find(c, "a", fields{"maxNum": "2"})).yields(1, 2)
	},
	"by key finds nothing for another key, topic or time": func(c *client) {
		indexed(c, fields{"KEYS": "a"})
		c.call(12, find(c, "b")).is(22, "can not find message")
		c.call(12, find(c, "a", fields{"topic": c.h.Group})).is(22)
		c.call(12, find(c, "a", fields{"endTimestamp": "1000"})).is(22)
	},
	"by log offset returns the stored message": func(c *client) {
		m := c.fill(nil)[0]
		require.Equal(c.h.T, m, view(c, m.LogOffset))
	},
	"by log offset must name the message's topic on 5.x": func(c *client) {
		viewIn(c, "other", c.fill(nil)[0].LogOffset).is(on[int32](c, 0, 16), on(c, "", "The topic does not match the message"))
	},
	"by a log offset past the end is a system error": func(c *client) {
		c.call(33, fields{"offset": "1099511627776", "topic": c.h.Topic}).is(1, "can not find message by the offset")
	},
	"of topic statistics gives each queue's extent": func(c *client) {
		last := c.fill(nil, nil)[1]
		c.call(202, ofTopic(c)).ok().holds(`{"offsetTable":{{`,
			fmt.Sprintf(`%s:{"lastUpdateTimestamp":%d,"maxOffset":2,"minOffset":0}`, c.mq(0), last.StoreTime),
			c.mq(1)+`:{"lastUpdateTimestamp":0,"maxOffset":0,"minOffset":0}`)
	},
	"of an unknown topic's statistics is refused": func(c *client) { c.call(202, fields{"topic": c.h.Group}).is(17, "not exist") },
	"of a group's progress gives each queue's lag": func(c *client) {
		first := c.fill(nil, nil)[0]
		c.configureGroup("")
		c.commit(1).ok()
		c.call(208, ofGroup(c)).ok().holds(
			fmt.Sprintf(`%s:{"brokerOffset":2,"consumerOffset":1,"lastTimestamp":%d%s}`, c.mq(0), first.StoreTime, on(c, "", `,"pullOffset":1`)),
			c.mq(1)+`:{"brokerOffset":0,"consumerOffset":0,"lastTimestamp":0`)
	},
	"of a new group's progress is empty unless a topic is named": func(c *client) {
		c.call(208, ofGroup(c)).ok().holds(`"offsetTable":{}`)
		c.call(208, ofGroup(c).with(ofTopic(c))).ok().holds(c.mq(1))
	},
	"of a group's progress leaves out what its members do not read": func(c *client) {
		consumeTwo(c)
		c.heartbeat("c", "CLUSTERING", subscription("other", "TAG", "*", 1, ""))
		c.call(208, ofGroup(c)).ok().holds(`"offsetTable":{}`)
	},
	"of a topic's groups": func(c *client) {
		c.call(300, ofTopic(c)).ok().holds(`{"groupList":[]}`)
		c.join("c").call(300, ofTopic(c)).ok().holds(`{"groupList":["` + c.h.Group + `"]}`)
	},
}
