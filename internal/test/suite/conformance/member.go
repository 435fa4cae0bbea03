package conformance

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/stretchr/testify/require"
)

func ofGroup(c *client) fields { return fields{"consumerGroup": c.h.Group} }

func membersAre(c *client, ids ...string) {
	c.h.T.Helper()
	var list struct{ ConsumerIDList []string }
	require.NoError(c.h.T, json.Unmarshal(c.call(38, ofGroup(c)).ok().Body, &list))
	require.ElementsMatch(c.h.T, ids, list.ConsumerIDList)
}

var memberCases = cases{
	"an empty group is a system error": func(c *client) {
		c.call(38, ofGroup(c)).is(1, "no consumer for this group, "+c.h.Group)
	},
	"a heartbeat joins the group once": func(c *client) {
		c.join("c1").join("c1")
		c.connect().join("c2")
		membersAre(c, "c1", "c2")
	},
	"one id on two connections is listed twice": func(c *client) {
		c.join("c")
		c.connect().join("c")
		membersAre(c, "c", "c")
	},
	"5.x offers short heartbeats": func(c *client) {
		c.heartbeat("c", "CLUSTERING").has(fields{"IS_SUPPORT_HEART_BEAT_V2": on(c, "", "true"), "IS_SUB_CHANGE": on(c, "", "true")})
	},
	"a short heartbeat keeps the subscriptions on 5.x": func(c *client) {
		c.join("c")
		short := fmt.Sprintf(`{"clientID":"c","heartbeatFingerprint":7,"withoutSub":true,"consumerDataSet":[{"groupName":%q,`+
			`"consumeType":"CONSUME_PASSIVELY","messageModel":"CLUSTERING","consumeFromWhere":"CONSUME_FROM_LAST_OFFSET"}]}`, c.h.Group)
		c.post(34, short).ok().has(fields{"IS_SUB_CHANGE": on(c, "", "true")})
		c.post(34, short).ok().has(fields{"IS_SUB_CHANGE": on(c, "", "false")})
		c.pull(registered(1)).is(on[int32](c, 24, 19))
	},
	"a malformed heartbeat is a system error": func(c *client) { c.post(34, `{"clientID":`).is(1) },
	"a heartbeat creates the retry topic": func(c *client) {
		c.join("c")
		route(c, "%RETRY%"+c.h.Group).holds(queueData("broker-a", 6, 1))
	},
	"a heartbeat erases the topics that it does not list": func(c *client) {
		c.join("c1")
		c.connect().heartbeat("c2", "CLUSTERING", subscription("other", "TAG", "*", 1, ""))
		c.pull(registered(1)).is(24)
	},
	"a newcomer is announced to all": func(c *client) {
		require.True(c.h.T, c.join("c1").next(40).has(ofGroup(c)).Oneway)
		c.connect().join("c2").next(40)
		c.next(40)
	},
	"unregistering leaves and is announced": func(c *client) {
		c.join("c1").next(40)
		other := c.connect().join("c2")
		c.next(40)
		other.call(35, ofGroup(c).with(fields{"clientID": "c2"})).ok()
		c.next(40)
		membersAre(c, "c1")
	},
	"a closed connection leaves and is announced": func(c *client) {
		c.join("c1").next(40)
		other := c.connect().join("c2")
		c.next(40)
		require.NoError(c.h.T, other.conn.Close())
		c.next(40)
		membersAre(c, "c1")
	},
	"unregistering goes by connection and not by id": func(c *client) {
		c.connect().join("c")
		c.call(35, ofGroup(c).with(fields{"clientID": "c"})).ok()
		membersAre(c, "c")
	},
	"consumer connections are described": func(c *client) {
		c.call(203, ofGroup(c)).is(206, "not online")
		c.join("c").call(203, ofGroup(c)).ok().holds(
			fmt.Sprintf(`"connectionSet":[{"clientAddr":"%s","clientId":"c","language":"GO","version":479}]`, c.conn.LocalAddr()),
			`"consumeFromWhere":"CONSUME_FROM_LAST_OFFSET","consumeType":"CONSUME_PASSIVELY","messageModel":"CLUSTERING"`,
			fmt.Sprintf(`"subscriptionTable":{%q:%s}`, c.h.Topic, subscription(c.h.Topic, "TAG", "*", 1, "")))
	},
	"producer connections come from heartbeats and not from sends": func(c *client) {
		group := fields{"producerGroup": c.h.Group}
		c.send(nil).ok()
		c.call(204, group).is(1, "the producer group["+c.h.Group+"] not exist")
		c.produce().call(204, group).ok().holds(`"clientId":"` + c.h.Group + `"`)
		c.call(35, group.with(fields{"clientID": c.h.Group})).ok()
		c.call(204, group).is(1)
	},
}

func lockBody(c *client, clientID string, queues ...int) string {
	var list []string
	for _, id := range queues {
		list = append(list, c.mq(id))
	}
	return fmt.Sprintf(`{"clientId":%q,"consumerGroup":%q,"mqSet":[%s]}`, clientID, c.h.Group, strings.Join(list, ","))
}

// locks reports whether a client gets the lock of queue 0.
func locks(c *client, clientID string) bool {
	return strings.Contains(string(c.post(41, lockBody(c, clientID, 0)).ok().Body), c.mq(0))
}

var lockCases = cases{
	"is granted and renewed for one client": func(c *client) {
		require.True(c.h.T, locks(c, "c1"))
		require.True(c.h.T, locks(c, "c1"))
		c.post(41, lockBody(c, "c2", 0)).ok().holds(`{"lockOKMQSet":[]}`)
	},
	"grants the free part of a request": func(c *client) {
		require.True(c.h.T, locks(c, "c1"))
		c.post(41, lockBody(c, "c2", 0, 1)).ok().holds(`{"lockOKMQSet":[` + c.mq(1) + `]}`)
	},
	"is released by its holder only": func(c *client) {
		require.True(c.h.T, locks(c, "c1"))
		c.post(42, lockBody(c, "c2", 0)).ok()
		require.False(c.h.T, locks(c, "c2"))
		c.post(42, lockBody(c, "c1", 0)).ok()
		require.True(c.h.T, locks(c, "c2"))
	},
	"outlives its connection": func(c *client) {
		holder := c.connect().join("c1")
		holder.post(41, lockBody(c, "c1", 0)).ok()
		require.NoError(c.h.T, holder.conn.Close())
		c.until(1, 38, ofGroup(c))
		require.False(c.h.T, locks(c, "c2"))
	},
	"belongs to one group": func(c *client) {
		require.True(c.h.T, locks(c, "c1"))
		c.h.Group += "-other"
		require.True(c.h.T, locks(c, "c2"))
	},
	"needs no such queue": func(c *client) { c.post(41, lockBody(c, "c", 99)).ok().holds(c.mq(99)) },
	"does not stop another client's pull": func(c *client) {
		c.fill(nil)
		require.True(c.h.T, locks(c, "c1"))
		c.connect().do(c.pullRequest()).yields(0)
	},
}
