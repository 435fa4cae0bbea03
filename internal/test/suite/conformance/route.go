package conformance

import (
	"fmt"
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq/remoting"
)

var frameCases = cases{
	"a broker does not support an unknown code": func(c *client) {
		c.call(9999, nil).is(3, "request type 9999 not supported")
	},
	"a name server ignores an unknown code on 4.9": func(c *client) {
		if ns := c.nameServer(); c.h.V5 {
			ns.call(9999, nil).is(3, "request type 9999 not supported")
		} else {
			ns.unanswered(fields{}.request(9999, ""))
		}
	},
	"answers carry the release and language": func(c *client) {
		for _, resp := range []reply{c.call(30, c.queue()), c.nameServer().call(206, nil)} {
			require.Equal(c.h.T, on(c, 407, 515), resp.Version)
			require.Equal(c.h.T, "JAVA", resp.Language)
		}
	},
	"only 4.9 answers a binary header in kind": func(c *client) {
		require.Equal(c.h.T, on(c, remoting.Binary, remoting.JSON), c.call(30, c.queue()).Encoding)
	},
	"a JSON header is answered in JSON": func(c *client) {
		req := c.queue().request(30, "")
		req.Encoding = remoting.JSON
		require.Equal(c.h.T, remoting.JSON, c.do(req).ok().Encoding)
	},
	"a malformed number is a system error": func(c *client) {
		c.call(30, c.queue(fields{"queueId": "first"})).is(1)
	},
	"a one-way send is stored": func(c *client) {
		require.NoError(c.h.T, c.conn.Oneway(c.h.Ctx, c.sendHeader(nil).request(310, "body")))
		c.await(c.h.Topic, 1)
	},
}

// route waits for the route of a topic.
func route(c *client, topic string) reply {
	return c.nameServer().until(0, 105, fields{"topic": topic})
}

func queueData(broker string, perm, queues int) string {
	return fmt.Sprintf(`{"brokerName":%q,"perm":%d,"readQueueNums":%d,"topicSysFlag":0,"writeQueueNums":%[3]d}`, broker, perm, queues)
}

var routeCases = cases{
	"an unknown topic has none": func(c *client) {
		c.nameServer().call(105, fields{"topic": c.h.Group}).is(17, "No topic route info in name server for the topic: "+c.h.Group)
	},
	"lists every broker with its queues": func(c *client) {
		route(c, c.h.NewTopic(3)).holds(queueData("broker-a", 6, 3), queueData("broker-b", 6, 3),
			fmt.Sprintf(`{"brokerAddrs":{"0":%q},"brokerName":"broker-b","cluster":"DefaultCluster"`, c.h.Brokers[1].Addr))
	},
	"leaves out brokers without the topic": func(c *client) {
		require.NotContains(c.h.T, string(route(c, c.h.Topic).holds(queueData("broker-a", 6, 2)).Body), "broker-b")
	},
	"has bare broker ids for an old client": func(c *client) {
		req := fields{"topic": "TBW102"}.request(105, "")
		req.Version = 317
		c.nameServer().do(req).ok().holds(`"brokerAddrs":{0:"`)
	},
	"is standard JSON for an old client that asks": func(c *client) {
		req := fields{"topic": "TBW102", "acceptStandardJsonOnly": "true"}.request(105, "")
		req.Version = 317
		c.nameServer().do(req).ok().holds(`"brokerAddrs":{"0":"`)
	},
	"the template topic can be inherited from": func(c *client) {
		route(c, "TBW102").holds(queueData("broker-a", 7, 8))
	},
	"the trace and reply topics have one queue": func(c *client) {
		route(c, "RMQ_SYS_TRACE_TOPIC").holds(queueData("broker-a", 6, 1))
		route(c, "DefaultCluster_REPLY_TOPIC").holds(queueData("broker-a", 6, 1))
	},
	"follows a resize": func(c *client) {
		topic, ns := c.h.NewTopic(1), c.nameServer()
		require.NoError(c.h.T, c.h.CreateTopic(topic, 5))
		ns.call(105, fields{"topic": topic}).ok().holds(queueData("broker-a", 6, 5))
	},
	"cluster info has bare broker ids": func(c *client) {
		c.nameServer().call(106, nil).ok().holds(`"clusterAddrTable":{"DefaultCluster":["broker-`,
			fmt.Sprintf(`"broker-a":{"brokerAddrs":{0:%q},"brokerName":"broker-a"`, c.h.Brokers[0].Addr))
	},
	"the topic list includes system topics": func(c *client) {
		route(c, c.h.Topic)
		c.nameServer().call(206, nil).ok().holds(`"topicList":[`, `"`+c.h.Topic+`"`, `"TBW102"`, `"SCHEDULE_TOPIC_XXXX"`)
	},
	"topics are listed by cluster": func(c *client) {
		route(c, c.h.Topic)
		ns := c.nameServer()
		ns.call(224, fields{"cluster": "DefaultCluster"}).ok().holds(`"` + c.h.Topic + `"`)
		ns.call(224, fields{"cluster": "Other"}).ok().holds(`"topicList":[]`)
	},
	"outlives its topic until it is deleted too": func(c *client) {
		route(c, c.h.Topic)
		ns, topic := c.nameServer(), fields{"topic": c.h.Topic}
		c.call(215, topic).ok()
		ns.call(105, topic).ok()
		// A registration that was under way may bring it back once.
		c.h.Await("the route to go", func() bool {
			ns.call(216, topic).ok()
			return strings.HasPrefix(ns.call(105, topic).Remark, "No topic route info")
		})
	},
}
