package conformance

import (
	"time"

	"github.com/stretchr/testify/require"
)

var popCases = only5x(200050, cases{
	"needs no heartbeat, hides what it gives, and moves the offset": func(c *client) {
		sent := c.fill(plain(3)...)
		resp := c.pop(fields{"maxMsgNums": "2"}).is(0, "FOUND").yields(0, 1).
			hasOnly("popTime", "invisibleTime", "reviveQid", "restNum", "startOffsetInfo", "msgOffsetInfo").
			has(fields{"invisibleTime": text(forLong), "restNum": "1", "startOffsetInfo": "0 0 0", "msgOffsetInfo": "0 0 0,1"})
		require.Equal(c.h.T, sent[:2], resp.messages())
		require.GreaterOrEqual(c.h.T, resp.number("popTime"), c.born)
		require.Less(c.h.T, resp.number("reviveQid"), int64(8))
		c.pop().yields(2).has(fields{"restNum": "0", "startOffsetInfo": "0 0 2"})
		c.pop().is(210, "NO_MESSAGE_IN_QUEUE").has(fields{"restNum": "0", "startOffsetInfo": ""})
		c.h.Await("the offset", func() bool { return c.call(14, c.groupQueue()).Fields.Get("offset") == "3" })
		c.call(38, fields{"consumerGroup": c.h.Group}).is(1)
	},
	"mixes the queues, unless it names one": func(c *client) {
		c.send(nil, fields{"e": "1"}).ok()
		c.fill(nil)
		require.Len(c.h.T, c.pop().receipts(), 2)
		c.pop(fields{"consumerGroup": c.h.Group + "-other", "queueId": "1"}).has(fields{"msgOffsetInfo": "0 1 0"})
	},
	"checks its parameters": func(c *client) {
		c.fill(nil)
		c.pop(fields{"maxMsgNums": "33"}).is(29, "num is greater than 32")
		c.pop(fields{"maxMsgNums": "0"}).is(210)
		c.pop(fields{"maxMsgNums": "-1"}).is(1)
		c.pop(fields{"queueId": "2"}).is(29, "queueId[2] is illegal")
		c.pop(fields{"topic": c.h.Topic + "-absent"}).is(17, "not exist")
		c.pop(fields{"consumerGroup": "no group"}).is(26, "does not exist")
		c.pop(fields{"expType": "SQL92", "exp": "a >"}).is(23)
		c.pop(fields{"bornTime": text(fromNow(-9 * time.Second)), "pollTime": "2000"}).is(210, "timeout too much")
		c.pop().yields(0)
	},
	"needs a readable topic and a group that may consume": func(c *client) {
		c.configureGroup(`,"consumeEnable":false`)
		c.pop().is(16, "subscription group no permission")
		c.configureTopic(fields{"perm": "2"}).ok()
		c.pop().is(16, "peeking message is forbidden")
	},
	"from the last message takes all of a young queue": func(c *client) {
		c.fill(plain(3)...)
		c.pop(fields{"initMode": "1"}).yields(0, 1, 2)
	},
	"stores the offset of an empty queue": func(c *client) {
		c.pop().is(210)
		c.call(14, c.groupQueue(fields{"setZeroIfNotFound": "false"})).ok().has(fields{"offset": "0"})
	},
	"obeys an offset that was stored beforehand": func(c *client) {
		c.fill(plain(3)...)
		c.configureGroup("")
		c.commit(2).ok()
		c.pop().yields(2)
	},
	"obeys a reset, once": func(c *client) {
		c.popNew(3, forLong)
		c.call(222, fields{"topic": c.h.Topic, "group": c.h.Group, "timestamp": "0", "isForce": "true", "queueId": "0", "offset": "1"}).ok()
		c.pop().yields(1, 2)
		c.pop().is(210)
	},
	"matches tags by hash, and starts where it began to read": func(c *client) {
		c.fill(fields{"TAGS": "x"}, fields{"TAGS": "BB"}, fields{"TAGS": "x"})
		c.pop(fields{"expType": "TAG", "exp": "Aa"}).yields(1).has(fields{"startOffsetInfo": "0 0 0", "msgOffsetInfo": "0 0 1"})
		c.pop().is(210)
	},
	"filters by SQL": func(c *client) {
		c.fill(fields{"n": "1"}, fields{"n": "2"})
		c.pop(fields{"expType": "SQL92", "exp": "n > 1"}).yields(1)
	},
	"waits until its time is up": func(c *client) {
		began := time.Now()
		c.pop(fields{"pollTime": "1000"}).is(210)
		require.Greater(c.h.T, time.Since(began), 900*time.Millisecond)
	},
	"with no pollTime does not wait, even if it is born in the future": func(c *client) {
		c.fill(nil)
		born := fields{"bornTime": text(int64(1) << 52)}
		c.pop(born).yields(0)
		c.pop(born).is(210)
	},
	"is woken by a message, unless its connection has closed": func(c *client) {
		gone := c.connect().join("gone")
		gone.unanswered(gone.popRequest(fields{"pollTime": "60000"}))
		gone.conn.Close()
		c.until(1, 38, fields{"consumerGroup": c.h.Group})
		answer := c.begin(c.popRequest(fields{"pollTime": "60000"}))
		c.unanswered(c.popRequest(fields{"pollTime": "60000", "queueId": "1"}))
		c.send(nil).ok()
		answer().yields(0)
	},
	"empties the highest queue of a priority topic first": func(c *client) {
		c.h.Topic += "-priority"
		c.configureTopic(fields{"readQueueNums": "4", "writeQueueNums": "4", "attributes": "+message.type=PRIORITY"}).ok()
		for _, priority := range []string{"1", "3", "2", "9", "1"} {
			c.send(fields{"_SYS_MSG_PRIORITY_": priority}).ok()
		}
		c.fill(nil)
		for _, want := range []string{"0 3 0", "0 3 1", "0 2 0", "0 1 0", "0 1 1", "0 0 0"} {
			c.pop(fields{"maxMsgNums": "1"}).has(fields{"msgOffsetInfo": want})
		}
	},
})

// reviveCases show that a message does not come again by one that does: of the same checkpoint, or of a later one.
var reviveCases = only5x(200053, cases{
	"gives a copy under the plain topic, with its receipt": func(c *client) {
		c.send(fields{"TAGS": "t", "own": "kept"}, fields{"e": "1"}).ok()
		first := c.popSome(fields{"invisibleTime": "500"})
		resp := c.popSome(fields{"queueId": "1"}).has(fields{"startOffsetInfo": "1 0 0", "msgOffsetInfo": "1 0 0"})
		m, inRetries := resp.messages()[0], c.await(popRetries(c), 1)[0]
		want := c.stamped(fields{"TAGS": "t", "own": "kept", "1ST_POP_TIME": first.Fields.Get("popTime"), "ORIGIN_GROUP": c.h.Group})
		require.Equal(c.h.T, want, inRetries.props)
		require.Equal(c.h.T, want.with(fields{"POP_CK": resp.receipts()[0].String()}), m.props)
		require.Equal(c.h.T, c.h.Topic, string(m.Topic))
		require.EqualValues(c.h.T, 0, m.QueueID)
		require.EqualValues(c.h.T, 1, m.Reconsumes)
		require.Equal(c.h.T, inRetries.LogOffset, m.LogOffset)
		require.Equal(c.h.T, m.StoreHost, m.BornHost)
		require.Equal(c.h.T, c.born, m.BornTime)
		require.GreaterOrEqual(c.h.T, m.StoreTime, first.number("popTime")+500)
		route(c, popRetries(c)).holds(queueData("broker-a", 6, 1))

		sendBack(c, m, fields{"delayLevel": "-1"}).ok()
		require.Equal(c.h.T, popRetries(c), c.await(deadLetters(c), 1)[0].props["RETRY_TOPIC"])

		c.call(215, ofTopic(c)).ok()
		c.pull(fields{"topic": popRetries(c)}).is(17)
	},
	"spares what was acknowledged, once or twice, alone or in a batch": func(c *client) {
		r := c.popNew(5, briefly)
		c.ack(r[0]).ok()
		c.ack(r[0]).ok()
		c.post(200151, c.batchAckBody(r[0], 0b01010)).ok()
		c.retriedAre("k2", "k4")
	},
	"ignores an ack with a wrong part in its receipt": func(c *client) {
		r := c.popNew(4, briefly)
		r[0].popTime--
		r[1].start++
		r[2].reviveQueue = (r[2].reviveQueue + 1) % 8
		for _, each := range r {
			c.ack(each).ok()
		}
		c.retriedAre("k0", "k1", "k2")
	},
	"needs the newest receipt after a change": func(c *client) {
		r := c.popNew(3, forLong)
		c.ack(c.change(c.change(c.change(r[0], briefly), briefly), briefly)).ok()
		c.change(r[1], briefly)
		c.ack(r[1]).ok()
		withOldStart := c.change(r[2], briefly)
		withOldStart.start = r[2].start
		c.ack(withOldStart).ok()
		c.retriedAre("k1", "k2")
	},
	"follows a change after an ack": func(c *client) {
		r := c.popNew(1, forLong)[0]
		c.ack(r).ok()
		c.change(r, 0)
		c.retriedAre("k0")
	},
	"makes two copies after two changes with one receipt": func(c *client) {
		r := c.popNew(1, forLong)[0]
		c.awaitTimeAfter(c.change(r, 500).popTime)
		c.change(r, 500)
		c.retriedAre("k0", "k0")
	},
	"costs no attempt after a change with suspend": func(c *client) {
		c.change(c.popNew(1, forLong)[0], 0, fields{"suspend": "true"})
		require.Zero(c.h.T, c.retriedAre("k0")[0].Reconsumes)
	},
	"of a retry is stopped only by an ack that names the retry topic": func(c *client) {
		c.popNew(3, 0)
		c.retriedAre("k0", "k1", "k2")
		resp := c.pop(fields{"invisibleTime": text(briefly)})
		r := resp.receipts()
		c.ack(r[0]).ok()
		c.post(200151, c.batchAckBody(r[1], 0b010)).ok()
		c.ack(r[2], ofTopic(c)).ok()
		again := c.retriedAre("k0", "k1", "k2", resp.messages()[2].props["KEYS"])
		require.EqualValues(c.h.T, 2, again[3].Reconsumes)
		require.Equal(c.h.T, again[0].props["1ST_POP_TIME"], again[3].props["1ST_POP_TIME"])
	},
	"is skipped for good by a filter that rejects it": func(c *client) {
		c.popNew(1, 0)
		c.retriedAre("k0")
		c.pop(fields{"expType": "TAG", "exp": "other"}).is(210)
		c.pop().is(210)
	},
	"waits for a delay level again": func(c *client) {
		c.send(fields{"DELAY": "1"}).ok()
		c.popSome(fields{"invisibleTime": "0"})
		require.Equal(c.h.T, popRetries(c), c.popSome().messages()[0].props["REAL_TOPIC"])
	},
})

var ackCases = only5x(200051, cases{
	"alone is checked, and so is a change": func(c *client) {
		r := c.popNew(1, forLong)[0]
		for code, changes := range map[int32]fields{
			17: {"topic": c.h.Topic + "-absent"}, 13: {"queueId": "2"}, 208: {"offset": "2"}, 1: {"extraInfo": "0 1"},
		} {
			c.ack(r, changes).is(code)
			c.tryChange(r, forLong, changes).is(code)
		}
		c.ack(r, fields{"offset": "1"}).ok()
		c.tryChange(r, forLong, fields{"offset": "1"}).is(208)
		c.tryChange(r, (73 * time.Hour).Milliseconds()).is(1)
	},
})

var batchAckCases = only5x(200151, cases{
	"needs an entry, and checks none": func(c *client) {
		c.post(200151, "").is(208)
		c.post(200151, `{"brokerName":"broker-a","acks":[]}`).is(208)
		c.h.Topic += "-absent"
		c.post(200151, c.batchAckBody(receipt{queue: 9}, 1)).ok()
	},
})
