package conformance

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/internal/test/testenv"
)

// RunOperations runs the cases that change a whole broker or name server, one after the other. The cluster needs one
// master and one name server, and nothing else may use it meanwhile.
func RunOperations(t *testing.T, h *harness.Harness) *Coverage {
	prepare := func(c *client) {
		route(c, "RMQ_SYS_TRANS_HALF_TOPIC") // 4.9 creates it soon after its start, and then registers all topics
		c.configureTopic(nil).ok()
		c.setPermission(6) // this also undoes what the last case did to the routes
	}
	return run(t, h, oneAtATime, prepare, map[string]cases{"operations": operationCases})
}

func (c *client) setPermission(perm int) {
	c.h.T.Helper()
	c.post(25, "brokerPermission="+text(perm)+"\n").ok()
}

// wipeWritePerm returns the name server's answer.
func (c *client) wipeWritePerm() reply {
	c.h.T.Helper()
	return c.nameServer().call(205, fields{"brokerName": "broker-a"}).ok()
}

// routedPerm returns the permission that the name server gives a topic now.
func (c *client) routedPerm(topic string) int {
	c.h.T.Helper()
	return decode[struct{ QueueDatas []struct{ Perm int } }](route(c, topic)).QueueDatas[0].Perm
}

func orderConf(c *client) fields { return fields{"namespace": "ORDER_TOPIC_CONFIG", "key": c.h.Topic} }

func (c *client) putOrderConf() {
	c.h.T.Helper()
	c.nameServer().call(100, orderConf(c).with(fields{"value": "broker-a:2"})).ok()
}

// isOrdered reports whether the broker takes the case's topic for an ordered one.
func (c *client) isOrdered() bool {
	type topics struct {
		TopicConfigTable map[string]struct{ Order bool }
	}
	return decode[topics](c.call(21, nil)).TopicConfigTable[c.h.Topic].Order
}

// registerAnotherTopic makes the broker register a new topic with the name server, and returns its name.
func (c *client) registerAnotherTopic() string {
	c.h.T.Helper()
	topic := testenv.Name("topic")
	c.configureTopic(fields{"topic": topic}).ok()
	return topic
}

// sendBackFirstOfGroup sends back a message, which creates the group's retry topic. It waits for that topic's route,
// because 4.9 registers it in the background, and a late registration would disturb the next case.
func (c *client) sendBackFirstOfGroup(m stored) {
	c.h.T.Helper()
	sendBack(c, m).ok()
	route(c, retries(c))
}

// awaitRegistration waits for a result of the broker's periodic registration, and no longer.
func (c *client) awaitRegistration(what string, done func() bool) {
	c.h.T.Helper()
	c.h.Await(what, func() bool {
		if done() {
			return true
		}
		if c.h.Mock != nil {
			c.h.Mock.Advance(10 * time.Second)
		}
		return false
	})
}

// switchedOff checks what a 5.x broker does while one of its settings is false. 4.9 must not know the request code.
func switchedOff(setting string, code int32, check func(*client)) func(*client) {
	return func(c *client) {
		if !c.h.V5 {
			c.call(code, nil).is(3)
			return
		}
		c.post(25, setting+"=false\n").ok()
		defer func() { c.post(25, setting+"=true\n").ok() }()
		check(c)
	}
}

var operationCases = cases{
	"with recall off, a send still gets a handle": switchedOff("recallMessageEnable", 370, func(c *client) {
		handle := c.send(fields{"TIMER_DELAY_SEC": "600"}).ok().Fields.Get("recallHandle")
		require.NotEmpty(c.h.T, handle)
		c.recall(handle).is(16, "recall failed, operation is forbidden")
	}),
	"with the timer off, a pop fails, and a notification does not": switchedOff("timerWheelEnable", 200050, func(c *client) {
		c.pop().is(1, "timerWheelEnable is false")
		c.do(c.notificationRequest()).tells("false")
	}),
	"a broker that may not be read refuses pops": func(c *client) {
		c.setPermission(2)
		c.pop().is(on[int32](c, 3, 16))
	},
	"wiping the write permission changes every route, and the broker still stores": func(c *client) {
		topics := decode[struct{ TopicList []string }](c.nameServer().call(206, nil)).TopicList
		c.wipeWritePerm().has(fields{"wipeTopicCount": text(len(topics))})
		require.Equal(c.h.T, 4, c.routedPerm(c.h.Topic))
		require.Equal(c.h.T, 5, c.routedPerm("TBW102"))
		c.sendBackFirstOfGroup(c.fill(nil)[0])
	},
	"adding the write permission sets every route to read and write": func(c *client) {
		c.configureTopic(fields{"perm": "0"}).ok()
		wiped := c.wipeWritePerm().Fields.Get("wipeTopicCount")
		c.nameServer().call(327, fields{"brokerName": "broker-a"}).ok().has(fields{"addTopicCount": wiped})
		require.Equal(c.h.T, 6, c.routedPerm(c.h.Topic))
		require.Equal(c.h.T, 6, c.routedPerm("TBW102"))
	},
	"a wiped permission comes back for a topic that is updated, and for no other": func(c *client) {
		other := c.registerAnotherTopic()
		c.wipeWritePerm()
		c.configureTopic(fields{"readQueueNums": "3"}).ok()
		require.Equal(c.h.T, 6, c.routedPerm(c.h.Topic))
		require.Equal(c.h.T, 4, c.routedPerm(other))
	},
	"a wiped permission comes back after an update that changes nothing on 4.9 only": func(c *client) {
		c.wipeWritePerm()
		c.configureTopic(nil).ok()
		require.Equal(c.h.T, on(c, 6, 4), c.routedPerm(c.h.Topic))
	},
	"a wiped permission comes back when a send creates another topic on 4.9 only": func(c *client) {
		c.wipeWritePerm()
		created := c.h.Topic + "-created"
		c.send(nil, fields{"b": created}).ok()
		require.Equal(c.h.T, 6, c.routedPerm(created))
		require.Equal(c.h.T, on(c, 6, 4), c.routedPerm(c.h.Topic))
	},
	"a wiped permission comes back when the broker's permission is set": func(c *client) {
		c.wipeWritePerm()
		c.setPermission(6)
		require.Equal(c.h.T, 6, c.routedPerm(c.h.Topic))
	},
	// A real broker registers every 10 s at best, so this one case checks all that a periodic registration does.
	"a periodic registration brings a wiped permission back only after the broker's topics have changed": func(c *client) {
		ns, unrouted := c.nameServer(), fields{"topic": c.registerAnotherTopic()}
		c.wipeWritePerm()
		ns.call(216, unrouted).ok()
		c.putOrderConf()

		c.awaitRegistration("the broker to hear of the ordered topic", c.isOrdered)
		require.Equal(c.h.T, 4, c.routedPerm(c.h.Topic))
		ns.call(105, unrouted).is(on[int32](c, 17, 0))

		// Marking the topic as ordered was a change.
		c.awaitRegistration("the permission to come back", func() bool { return c.routedPerm(c.h.Topic) == 6 })
		ns.call(105, unrouted).ok()
	},

	"a broker's permission shows in its settings": func(c *client) {
		c.setPermission(4)
		c.call(26, nil).ok().holds("brokerPermission=4\n")
	},
	"a broker's permission replaces a route's on 4.9, and masks it on 5.x": func(c *client) {
		c.configureTopic(fields{"perm": "2"}).ok()
		c.setPermission(4)
		require.Equal(c.h.T, on(c, 4, 0), c.routedPerm(c.h.Topic))
		require.Equal(c.h.T, 4, c.routedPerm("TBW102"))
		require.Equal(c.h.T, 4, c.routedPerm(c.registerAnotherTopic()))
		c.setPermission(6)
		require.Equal(c.h.T, 2, c.routedPerm(c.h.Topic))
		require.Equal(c.h.T, 7, c.routedPerm("TBW102"))
	},
	"a read-only broker stores a send and serves a pull, and refuses a send-back": func(c *client) {
		c.setPermission(4)
		sendBack(c, c.fill(nil)[0]).is(16, "the broker[127.0.0.1] sending message is forbidden")
	},
	"a read-only broker refuses a send to an ordered topic": func(c *client) {
		c.putOrderConf()
		c.registerAnotherTopic()
		c.send(nil).ok()
		c.setPermission(4)
		c.send(nil).is(16, "the broker[127.0.0.1] sending message is forbidden")
		sendBatch(c, batch("a"), nil).is(16)
	},
	"a write-only broker refuses a pull": func(c *client) {
		first := c.fill(nil)[0]
		c.setPermission(2)
		require.Equal(c.h.T, 2, c.routedPerm(c.h.Topic))
		c.pull().is(16, "the broker[127.0.0.1] pulling message is forbidden").has(fields{"forbiddenType": on(c, "", "1")})
		c.send(nil).ok()
		c.sendBackFirstOfGroup(first)
	},

	"a route has its order configuration only with orderMessageEnable": func(c *client) {
		ns := c.nameServer()
		c.putOrderConf()
		require.NotContains(c.h.T, string(route(c, c.h.Topic).Body), "orderTopicConf")
		ns.post(318, "orderMessageEnable=true\n").ok()
		ns.call(319, nil).ok().holds("orderMessageEnable=true\n")
		route(c, c.h.Topic).holds(`"orderTopicConf":"broker-a:2"`)
		ns.call(102, orderConf(c)).ok()
		require.NotContains(c.h.T, string(route(c, c.h.Topic).Body), "orderTopicConf")
		ns.post(318, "orderMessageEnable=false\n").ok()
		ns.call(319, nil).ok().holds("orderMessageEnable=false\n")
	},
	"a topic stays ordered without its order configuration on 5.x only": func(c *client) {
		c.putOrderConf()
		c.registerAnotherTopic()
		require.True(c.h.T, c.isOrdered())
		c.nameServer().call(102, orderConf(c)).ok()
		c.registerAnotherTopic()
		require.Equal(c.h.T, c.h.V5, c.isOrdered())
	},
}
