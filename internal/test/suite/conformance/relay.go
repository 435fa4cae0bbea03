package conformance

import (
	"fmt"

	"github.com/stretchr/testify/require"
)

func replyHeader(c *client, to string) fields {
	return c.sendHeader(fields{"REPLY_TO_CLIENT": to, "CORRELATION_ID": "7", "MSG_TYPE": "reply"}, fields{"b": "DefaultCluster_REPLY_TOPIC", "j": "0"})
}

func ofMember(c *client, changes ...fields) fields {
	return fields{"consumerGroup": c.h.Group, "clientId": "c"}.with(changes...)
}

var relayCases = cases{
	"a reply reaches the producer that it names": func(c *client) {
		requester := c.connect().produce()
		sent := c.begin(replyHeader(c, c.h.Group).request(325, "pong"))
		push := requester.next(326).holds("pong").has(fields{
			"topic": "DefaultCluster_REPLY_TOPIC", "producerGroup": c.h.Group, "bornTimestamp": text(c.born), "reconsumeTimes": "0",
			"bornHost": c.conn.LocalAddr().String(), "storeHost": c.conn.RemoteAddr().String(),
		})
		require.Contains(c.h.T, push.Fields.Get("properties"), "CORRELATION_ID\x017")
		require.Contains(c.h.T, push.Fields.Get("properties"), "PUSH_REPLY_TIME\x01")
		requester.answer(push, 0, "")
		require.Equal(c.h.T, "pong", string(viewIn(c, "DefaultCluster_REPLY_TOPIC", sent().ok().logOffset()).ok().messages()[0].Body))
	},
	"a reply that the requester refuses is a system error": func(c *client) {
		requester := c.connect().produce()
		sent := c.begin(longNames(replyHeader(c, c.h.Group)).request(324, "pong"))
		requester.answer(requester.next(326), 1, "")
		sent().is(1, "push reply message to "+c.h.Group+"fail.")
	},
	"a reply does not reach a consumer": func(c *client) {
		c.join(c.h.Group).do(replyHeader(c, c.h.Group).request(325, "pong")).is(1, "channel of <"+c.h.Group+"> not found")
	},
	"a reply must name its requester": func(c *client) {
		c.do(replyHeader(c, "").request(325, "pong")).is(1, "reply message properties[REPLY_TO_CLIENT] is null")
	},
	"running info comes from the consumer": func(c *client) {
		member := c.connect().join("c")
		asked := c.begin(ofMember(c, fields{"jstackEnable": "true"}).request(307, ""))
		member.answer(member.next(307).has(ofMember(c, fields{"jstackEnable": "true"})), 0, `{"properties":{"a":"b"}}`)
		asked().ok().holds(`{"properties":{"a":"b"}}`)
	},
	"running info of an absent consumer is a system error": func(c *client) {
		c.call(307, ofMember(c)).is(1, "The Consumer <"+c.h.Group+"> <c> not online")
	},
	"consuming directly hands the consumer the stored message": func(c *client) {
		m, member := c.fill(nil)[0], c.connect().join("c")
		asked := c.begin(ofMember(c, fields{"msgId": m.offsetID()}).request(309, ""))
		req := member.next(309).has(ofMember(c, fields{"brokerName": "broker-a"}))
		require.Equal(c.h.T, []stored{m}, req.messages())
		member.answer(req, 0, `{"consumeResult":"CR_SUCCESS"}`)
		asked().ok().holds("CR_SUCCESS")
	},
	"consuming directly by an absent consumer is a system error": func(c *client) {
		c.call(309, ofMember(c, fields{"msgId": c.fill(nil)[0].offsetID()})).is(1, "not online")
	},
	"status gathers the members' offsets": func(c *client) {
		member, names := c.connect().join("c"), fields{"topic": c.h.Topic, "group": c.h.Group}
		asked := c.begin(names.request(223, ""))
		member.answer(member.next(221).has(names), 0, fmt.Sprintf(`{"messageQueueTable":{%s:7}}`, c.mq(0)))
		asked().ok().holds(fmt.Sprintf(`"consumerTable":{"c":{%s:7}}`, c.mq(0)))
	},
	"status of an empty group is a system error": func(c *client) {
		c.call(223, fields{"topic": c.h.Topic, "group": c.h.Group}).is(1)
	},
}
