package conformance

import (
	"time"

	"github.com/stretchr/testify/require"
)

// The decisions on a transaction.
const (
	unknown  = "0"
	commit   = "8"
	rollback = "12"
)

func halfProperties(c *client) fields { return fields{"TRAN_MSG": "true", "PGROUP": c.h.Group} }

// sendHalf returns the fields that name the half message.
func sendHalf(c *client, properties fields) fields {
	resp := c.send(halfProperties(c).with(properties), fields{"f": "4"}).ok()
	return fields{"tranStateTableOffset": resp.Fields.Get("queueOffset"), "commitLogOffset": text(resp.logOffset())}
}

func endHeader(c *client, half fields, decision string) fields {
	return fields{"producerGroup": c.h.Group, "commitOrRollback": decision, "msgId": "ID", "fromTransactionCheck": "false"}.with(half)
}

func end(c *client, half fields, decision string) reply {
	c.h.T.Helper()
	return c.call(37, endHeader(c, half, decision))
}

// checked returns the fields with which to answer a check.
func checked(check reply) fields {
	return fields{
		"tranStateTableOffset": check.Fields.Get("tranStateTableOffset"), "commitLogOffset": check.Fields.Get("commitLogOffset"),
		"fromTransactionCheck": "true",
	}
}

// stillEmpty checks that a plain message becomes the first in the queue.
func stillEmpty(c *client) {
	c.h.T.Helper()
	c.send(nil).ok().has(fields{"queueOffset": "0"})
}

func storedHalf(c *client) fields {
	return c.stamped(halfProperties(c), diverted(c.h.Topic), on(c, nil, fields{"__transactionId__": "ID"}))
}

var transactionCases = cases{
	"a half message waits in the half topic": func(c *client) {
		resp := c.send(halfProperties(c), fields{"f": "4"}).ok()
		m := view(c, resp.logOffset())
		require.Equal(c.h.T, "RMQ_SYS_TRANS_HALF_TOPIC", string(m.Topic))
		require.Equal(c.h.T, resp.number("queueOffset"), m.QueueOffset)
		require.Zero(c.h.T, m.SysFlag)
		require.Equal(c.h.T, storedHalf(c), m.props)
		stillEmpty(c)
	},
	"a commit delivers a copy": func(c *client) {
		half := sendHalf(c, nil)
		end(c, half, commit).ok()
		m := c.await(c.h.Topic, 1)[0]
		require.EqualValues(c.h.T, 8, m.SysFlag)
		require.Equal(c.h.T, half["commitLogOffset"], text(m.PreparedOffset))
		require.Equal(c.h.T, storedHalf(c).with(on(c, nil, fields{"REAL_TOPIC": "", "REAL_QID": ""})), m.props)
	},
	"a rollback delivers nothing": func(c *client) {
		end(c, sendHalf(c, nil), rollback).ok()
		stillEmpty(c)
	},
	"two commits deliver twice": func(c *client) {
		half := sendHalf(c, nil)
		end(c, half, commit).ok()
		end(c, half, commit).ok()
		c.await(c.h.Topic, 2)
	},
	"a commit after a rollback delivers": func(c *client) {
		half := sendHalf(c, nil)
		end(c, half, rollback).ok()
		end(c, half, commit).ok()
		c.await(c.h.Topic, 1)
	},
	"an unknown decision is never answered": func(c *client) {
		c.unanswered(endHeader(c, sendHalf(c, nil), unknown).request(37, ""))
	},
	"another group cannot end it": func(c *client) {
		end(c, sendHalf(c, nil).with(fields{"producerGroup": "other"}), commit).is(1, "The producer group wrong")
	},
	"a wrong queue offset cannot end it": func(c *client) {
		end(c, sendHalf(c, nil).with(fields{"tranStateTableOffset": "-5"}), commit).is(1, "The transaction state table offset wrong")
	},
	"a wrong log offset cannot end it": func(c *client) {
		end(c, sendHalf(c, nil).with(fields{"commitLogOffset": "1099511627776"}), commit).is(1, "Find prepared transaction message failed")
	},
	"a check names a new copy and its answer counts": func(c *client) {
		half := sendHalf(c, nil)
		check := c.produce().next(39).has(fields{"msgId": "ID", "transactionId": "ID", "topic": on(c, "", "RMQ_SYS_TRANS_HALF_TOPIC")})
		require.True(c.h.T, check.Oneway)
		require.NotEqual(c.h.T, half["commitLogOffset"], check.Fields.Get("commitLogOffset"))
		m := check.messages()[0]
		require.Equal(c.h.T, c.h.Topic, string(m.Topic))
		require.NotEmpty(c.h.T, m.props["TRANSACTION_CHECK_TIMES"])
		require.Equal(c.h.T, storedHalf(c).with(fields{"WAIT": "false"}), m.props.with(fields{"TRANSACTION_CHECK_TIMES": ""}))
		end(c, checked(check), commit).ok()
		c.await(c.h.Topic, 1)
	},
	"checks go on and are counted while the answer is unknown": func(c *client) {
		c.produce()
		sendHalf(c, nil)
		for _, count := range []string{"1", "2"} {
			check := c.next(39)
			require.Equal(c.h.T, count, check.messages()[0].props["TRANSACTION_CHECK_TIMES"])
			require.NoError(c.h.T, c.conn.Oneway(c.h.Ctx, endHeader(c, checked(check), unknown).request(37, "")))
		}
	},
	"immunity puts off the first check": func(c *client) {
		c.produce()
		sendHalf(c, fields{"CHECK_IMMUNITY_TIME_IN_SECONDS": "3"})
		c.next(39)
		require.GreaterOrEqual(c.h.T, fromNow(0), c.born+3000)
	},
	"a decision after the immunity is refused on 5.x": func(c *client) {
		half := sendHalf(c, fields{"CHECK_IMMUNITY_TIME_IN_SECONDS": "1"})
		late := time.Now().Add(1100 * time.Millisecond)
		c.h.Await("the immunity to end", func() bool { return time.Now().After(late) })
		end(c, half, commit).is(on[int32](c, 0, 604))
	},
}
