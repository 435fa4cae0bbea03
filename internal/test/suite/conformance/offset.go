package conformance

import (
	"time"

	"github.com/stretchr/testify/require"
)

// fillApart stores two messages with at least 10 ms between them, and returns their store times.
func fillApart(c *client) (first, second int64) {
	first = c.fill(nil)[0].StoreTime
	c.h.Await("time to pass", func() bool { return time.Now().UnixMilli() > first+10 })
	c.send(nil).ok()
	return first, c.await(c.h.Topic, 2)[1].StoreTime
}

func searchIs(c *client, offset int, at int64, changes ...fields) {
	c.h.T.Helper()
	c.call(29, c.queue(fields{"timestamp": text(at)}).with(changes...)).ok().has(fields{"offset": text(offset)})
}

func reset(c *client, changes ...fields) reply {
	return c.call(222, fields{"topic": c.h.Topic, "group": c.h.Group, "timestamp": "0", "isForce": "true"}.with(changes...))
}

var offsetCases = cases{
	"is stored for each group and queue": func(c *client) {
		c.configureGroup("")
		c.commit(3).ok()
		c.commit(4, fields{"queueId": "1"}).ok()
		c.commit(5, fields{"consumerGroup": "TOOLS_CONSUMER"}).ok()
		c.committedIs(3)
	},
	"only stored ones are in the table of all": func(c *client) {
		c.fill(nil)
		c.configureGroup("")
		c.committedIs(0)
		require.NotContains(c.h.T, string(c.call(43, nil).ok().Body), c.h.Topic+"@"+c.h.Group)
		c.commit(7).ok()
		c.commit(0, fields{"queueId": "1"}).ok()
		c.call(43, nil).ok().holds(`"offsetTable":{`, `"`+c.h.Topic+"@"+c.h.Group+`":{0:7,1:0}`)
	},
	"may move back": func(c *client) {
		c.configureGroup("")
		c.commit(9).ok()
		c.commit(2).ok()
		c.committedIs(2)
	},
	"of an unknown group is refused on 5.x": func(c *client) { c.commit(1).is(on[int32](c, 0, 26)) },
	"of an unknown topic is refused on 5.x": func(c *client) {
		c.configureGroup("")
		c.commit(1, fields{"topic": c.h.Group}).is(on[int32](c, 0, 17))
	},
	"of a new group on a young queue is 0": func(c *client) {
		c.fill(nil)
		c.committedIs(0)
	},
	"of a new group on an empty queue is missing on 5.x": func(c *client) {
		c.call(14, c.groupQueue()).is(on[int32](c, 0, 22))
	},
	"of a new group is missing on request on 5.x": func(c *client) {
		c.fill(nil)
		c.call(14, c.groupQueue(fields{"setZeroIfNotFound": "false"})).is(on[int32](c, 0, 22))
	},
	"the ends of a queue": func(c *client) {
		c.fill(nil, nil)
		c.call(31, c.queue()).ok().has(fields{"offset": "0"}).hasOnly("offset")
		c.call(30, c.queue()).ok().has(fields{"offset": "2"}).hasOnly("offset")
	},
	"the ends of an unknown topic are 0": func(c *client) {
		c.call(31, c.queue(fields{"topic": c.h.Group})).ok().has(fields{"offset": "0"})
		c.call(30, c.queue(fields{"topic": c.h.Group})).ok().has(fields{"offset": "0"})
	},
	"the earliest store time": func(c *client) {
		c.call(32, c.queue()).ok().has(fields{"timestamp": "-1"})
		first, _ := fillApart(c)
		c.call(32, c.queue()).ok().has(fields{"timestamp": text(first)})
	},
	"search of an empty queue gives 0": func(c *client) { searchIs(c, 0, c.born) },
	"search finds an exact time and the start": func(c *client) {
		first, second := fillApart(c)
		searchIs(c, 1, second)
		searchIs(c, 0, first-5000)
	},
	"search between two gives the nearer on 4.9 and the later on 5.x": func(c *client) {
		first, second := fillApart(c)
		searchIs(c, on(c, 0, 1), first+1)
		searchIs(c, 1, second-1)
	},
	"search after the last gives it on 4.9 and the end on 5.x": func(c *client) {
		_, second := fillApart(c)
		searchIs(c, on(c, 1, 2), second+5000)
	},
	"search for an upper bound gives the earlier on 5.x": func(c *client) {
		_, second := fillApart(c)
		searchIs(c, on(c, 1, 0), second-1, fields{"boundaryType": "UPPER"})
	},
	"reset of an unknown topic is refused": func(c *client) { reset(c, fields{"topic": c.h.Group}).is(on[int32](c, 1, 17)) },
	"reset of an unknown group is refused": func(c *client) { reset(c).is(on[int32](c, 1, 26)) },
	"reset of an offline group works on 5.x only": func(c *client) {
		consumeTwo(c)
		reset(c).is(on[int32](c, 206, 0))
		c.committedIs(on(c, 2, 0))
	},
	"reset reaches a member by a request on 4.9 and by a pull on 5.x": func(c *client) {
		consumeTwo(c)
		c.join("c")
		reset(c).ok().holds(`{"offsetTable":{{`, c.mq(0)+":0", c.mq(1)+":0")
		if !c.h.V5 {
			require.True(c.h.T, c.next(220).has(fields{"topic": c.h.Topic, "group": c.h.Group, "timestamp": "0"}).holds(c.mq(0)+":0").Oneway)
			c.committedIs(2)
			return
		}
		c.commit(2).is(0, "Offset has been previously reset")
		c.committedIs(0)
		c.pull(fields{"queueOffset": "2"}).is(21, "OFFSET_RESET").has(position(0, 2))
		c.pull().yields(0, 1)
	},
	"reset moves forward only by force on 4.9": func(c *client) {
		consumeTwo(c)
		c.commit(1).ok()
		c.join("c")
		reset(c, fields{"timestamp": "-1", "isForce": "false"}).ok().holds(c.mq(0) + on(c, ":1", ":2"))
	},
	"reset takes a queue and an offset on 5.x": func(c *client) {
		consumeTwo(c)
		c.join("c")
		reset(c, fields{"queueId": "0", "offset": "1"}).ok().holds(c.mq(0) + on(c, ":0", ":1"))
		reset(c, fields{"queueId": "0", "offset": "9"}).is(on[int32](c, 0, 1))
	},
}

// consumeTwo stores two messages, and commits the end of both queues.
func consumeTwo(c *client) {
	c.fill(nil, nil)
	c.configureGroup("")
	c.commit(2).ok()
	c.commit(0, fields{"queueId": "1"}).ok()
}
