package conformance

import (
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/remoting"
)

// notificationRequest asks whether any queue has a message, without waiting.
func (c *client) notificationRequest(changes ...fields) *remoting.Command {
	return c.groupQueue(fields{"queueId": "-1", "pollTime": "0", "bornTime": "0"}).with(changes...).request(200054, "")
}

func (r reply) tells(hasMessage string) {
	r.c.h.T.Helper()
	r.ok().hasOnly("hasMsg", "pollingFull").has(fields{"hasMsg": hasMessage, "pollingFull": "false"})
}

var notificationCases = only5x(200054, cases{
	"tells whether a pop would find a message, and takes none": func(c *client) {
		c.do(c.notificationRequest(fields{"pollTime": "300"})).tells("false")
		c.fill(nil)
		c.do(c.notificationRequest()).tells("true")
		c.do(c.notificationRequest(fields{"queueId": "1"})).tells("false")
		c.pop().yields(0)
		c.do(c.notificationRequest()).tells("false")
	},
	"checks the topic, the queue and the group": func(c *client) {
		c.do(c.notificationRequest(fields{"topic": c.h.Topic + "-absent"})).is(17)
		c.do(c.notificationRequest(fields{"queueId": "2"})).is(29)
		c.do(c.notificationRequest(fields{"consumerGroup": "no group"})).is(26)
	},
	"that would end last is the one that a message wakes": func(c *client) {
		last := c.begin(c.notificationRequest(fields{"pollTime": "600000"}))
		c.unanswered(c.notificationRequest(fields{"pollTime": "300000"}))
		c.send(nil).ok()
		last().tells("true")
	},
	"is woken for each message of a batch": func(c *client) {
		entry := protocol.Entry{Body: []byte("body")}
		first := c.begin(c.notificationRequest(fields{"pollTime": "600000"}))
		second := c.begin(c.notificationRequest(fields{"pollTime": "600000"}))
		c.do(c.notificationRequest(fields{"pollTime": "500"})).tells("false") // by now the others wait too
		c.do(c.sendHeader(nil, fields{"m": "true"}).request(310, string(entry.Append(entry.Append(nil, nil), nil)))).ok()
		first().tells("true")
		second().tells("true")
	},
	"is woken by a retry": func(c *client) {
		c.popNew(1, 1000)
		c.do(c.notificationRequest(fields{"pollTime": "600000"})).tells("true")
	},
})
