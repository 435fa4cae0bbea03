package conformance

import (
	"strconv"
	"time"

	"github.com/stretchr/testify/require"
)

// diverted is the properties that a detour through a system topic leaves behind.
func diverted(topic string) fields { return fields{"REAL_TOPIC": topic, "REAL_QID": "0"} }

func fromNow(d time.Duration) int64 { return time.Now().Add(d).UnixMilli() }

// view returns the message at a log offset.
func view(c *client, logOffset int64) stored {
	c.h.T.Helper()
	return viewIn(c, c.h.Topic, logOffset).ok().messages()[0]
}

func viewIn(c *client, topic string, logOffset int64) reply {
	c.h.T.Helper()
	return c.call(33, fields{"offset": text(logOffset), "topic": topic})
}

var delayCases = cases{
	"a level waits in its queue of the schedule topic": func(c *client) {
		m := view(c, c.send(fields{"DELAY": "2"}).ok().has(fields{"queueId": "0"}).logOffset())
		require.Equal(c.h.T, "SCHEDULE_TOPIC_XXXX", string(m.Topic))
		require.EqualValues(c.h.T, 1, m.QueueID)
		require.Equal(c.h.T, c.stamped(diverted(c.h.Topic), fields{"DELAY": "2"}), m.props)
	},
	"a level delivers a copy when its time is up": func(c *client) {
		waiting := view(c, c.send(fields{"DELAY": "2", "WAIT": "true"}).ok().logOffset())
		m := c.await(c.h.Topic, 1)[0]
		require.GreaterOrEqual(c.h.T, m.StoreTime, waiting.StoreTime+3000)
		require.Equal(c.h.T, c.born, m.BornTime)
		require.Equal(c.h.T, c.stamped(diverted(c.h.Topic), fields{"DELAY": "2", "WAIT": "true"}), m.props)
	},
	"a level past the last becomes the last": func(c *client) {
		m := view(c, c.send(fields{"DELAY": "99"}).ok().logOffset())
		require.Equal(c.h.T, "18", m.props["DELAY"])
		require.EqualValues(c.h.T, 17, m.QueueID)
	},
	"level 0 is no delay": func(c *client) {
		require.Equal(c.h.T, c.h.Topic, string(view(c, c.send(fields{"DELAY": "0"}).ok().logOffset()).Topic))
	},
	"a level that is no number is a system error": func(c *client) { c.send(fields{"DELAY": "soon"}).is(1) },
	"a timer waits on 5.x only": func(c *client) {
		at := fromNow(time.Hour)/1000*1000 + 500
		m := view(c, c.send(fields{"TIMER_DELIVER_MS": text(at)}).ok().logOffset())
		require.Equal(c.h.T, on(c, c.h.Topic, "rmq_sys_wheel_timer"), string(m.Topic))
		require.Equal(c.h.T, c.stamped(fields{"TIMER_DELIVER_MS": text(at)}, on(c, nil, diverted(c.h.Topic).with(fields{"TIMER_OUT_MS": text(at - 500)}))), m.props)
	},
	"a timer is not delivered early on 5.x": func(c *client) {
		waiting := view(c, c.send(fields{"TIMER_DELAY_SEC": "2"}).ok().logOffset())
		m := c.await(c.h.Topic, 1)[0]
		require.Equal(c.h.T, c.h.V5, m.LogOffset != waiting.LogOffset)
		if c.h.V5 {
			require.GreaterOrEqual(c.h.T, m.StoreTime, c.born+2000)
			for _, name := range []string{"TIMER_ENQUEUE_MS", "TIMER_DEQUEUE_MS"} {
				_, err := strconv.ParseInt(m.props[name], 10, 64)
				require.NoError(c.h.T, err, name)
				delete(m.props, name)
			}
		}
		require.Equal(c.h.T, waiting.props, m.props)
	},
	"a timer in the past is delivered at once": func(c *client) {
		require.Equal(c.h.T, c.h.Topic, string(view(c, c.send(fields{"TIMER_DELIVER_MS": "1"}).ok().logOffset()).Topic))
	},
	"a timer over three days ahead is illegal on 5.x": func(c *client) {
		c.send(fields{"TIMER_DELIVER_MS": text(fromNow(73 * time.Hour))}).is(on[int32](c, 0, 13))
	},
	"a timer that is no number is illegal on 5.x": func(c *client) {
		c.send(fields{"TIMER_DELAY_MS": "soon"}).is(on[int32](c, 0, 13))
	},
	"a level erases a timer on 5.x": func(c *client) {
		m := view(c, c.send(fields{"DELAY": "1", "TIMER_DELAY_SEC": "600"}).ok().logOffset())
		require.Equal(c.h.T, "SCHEDULE_TOPIC_XXXX", string(m.Topic))
		require.Equal(c.h.T, on(c, "600", ""), m.props["TIMER_DELAY_SEC"])
	},
}

func retries(c *client) string     { return "%RETRY%" + c.h.Group }
func deadLetters(c *client) string { return "%DLQ%" + c.h.Group }

func sendBack(c *client, m stored, changes ...fields) reply {
	return c.call(36, fields{"group": c.h.Group, "offset": text(m.LogOffset), "delayLevel": "0", "originTopic": c.h.Topic}.with(changes...))
}

// handedBack is the properties of a copy of first.
func handedBack(c *client, first stored, level string) fields {
	return c.stamped(fields{"RETRY_TOPIC": c.h.Topic, "ORIGIN_MESSAGE_ID": first.offsetID(), "WAIT": "false", "DELAY": level})
}

// sendRetry sends to the retry topic, and returns where the message was stored.
func sendRetry(c *client, count, limit int, properties fields) stored {
	at := c.send(properties, fields{"b": retries(c), "j": text(count), "l": text(limit)}).ok().logOffset()
	seen := viewIn(c, retries(c), at)
	if seen.Code == 16 {
		seen = viewIn(c, "%DLQ%"+c.h.Group, at)
	}
	return seen.ok().messages()[0]
}

var retryCases = cases{
	"starts at level 3 and climbs": func(c *client) {
		first := c.fill(nil)[0]
		last := first
		for n := 1; n <= 2; n++ {
			sendBack(c, last).ok()
			last = c.await(retries(c), n)[n-1]
			require.EqualValues(c.h.T, n, last.Reconsumes)
			require.Equal(c.h.T, handedBack(c, first, text(2+n)).with(diverted(retries(c))), last.props)
			require.Equal(c.h.T, first.Body, last.Body)
			require.Equal(c.h.T, first.BornTime, last.BornTime)
		}
	},
	"takes the level asked for": func(c *client) {
		sendBack(c, c.fill(nil)[0], fields{"delayLevel": "1"}).ok()
		require.Equal(c.h.T, "1", c.await(retries(c), 1)[0].props["DELAY"])
	},
	"twice makes two copies": func(c *client) {
		m := c.fill(nil)[0]
		sendBack(c, m, fields{"delayLevel": "1"}).ok()
		sendBack(c, m, fields{"delayLevel": "1"}).ok()
		c.await(retries(c), 2)
	},
	"with a negative level is a dead letter": func(c *client) {
		first := c.fill(nil)[0]
		sendBack(c, first, fields{"delayLevel": "-1"}).ok()
		m := c.await(deadLetters(c), 1)[0]
		require.EqualValues(c.h.T, 1, m.Reconsumes)
		require.Equal(c.h.T, handedBack(c, first, "0"), m.props)
		route(c, deadLetters(c)).holds(queueData("broker-a", 6, 1))
	},
	"without the origin topic cannot become a dead letter on 5.x": func(c *client) {
		m := c.fill(nil)[0]
		sendBack(c, m, fields{"originTopic": ""}).ok()
		sendBack(c, m, fields{"originTopic": "", "delayLevel": "-1"}).is(on[int32](c, 0, 1))
	},
	"at the request's limit is a dead letter": func(c *client) {
		c.send(nil, fields{"j": "2"}).ok()
		m := c.await(c.h.Topic, 1)[0]
		sendBack(c, m, fields{"maxReconsumeTimes": "3", "delayLevel": "1"}).ok()
		sendBack(c, m, fields{"maxReconsumeTimes": "2"}).ok()
		c.await(retries(c), 1)
		c.await(deadLetters(c), 1)
	},
	"at the group's limit is a dead letter": func(c *client) {
		c.send(nil, fields{"j": "16"}).ok()
		sendBack(c, c.await(c.h.Topic, 1)[0]).ok()
		require.EqualValues(c.h.T, 17, c.await(deadLetters(c), 1)[0].Reconsumes)
	},
	"of an offset without a message is a system error": func(c *client) {
		m := c.fill(nil)[0]
		m.LogOffset += 1 << 40
		sendBack(c, m).is(1, "look message by offset failed")
	},
	"for a group without retry queues is dropped": func(c *client) {
		c.configureGroup(`,"retryQueueNums":0`)
		sendBack(c, c.fill(nil)[0], fields{"delayLevel": "-1"}).ok()
		c.pull(fields{"topic": deadLetters(c)}).is(17)
	},
	"to an unwritable retry topic is forbidden": func(c *client) {
		c.configureTopic(fields{"topic": retries(c), "perm": "4"}).ok()
		sendBack(c, c.fill(nil)[0]).is(16, "sending message is forbidden")
	},
	"of a committed transaction is not a half message again": func(c *client) {
		end(c, sendHalf(c, nil), commit).ok()
		sendBack(c, c.await(c.h.Topic, 1)[0], fields{"delayLevel": "1"}).ok()
		c.await(retries(c), 1)
	},
	"by plain send stays a retry below the limit": func(c *client) {
		require.Equal(c.h.T, retries(c), string(sendRetry(c, 1, 2, nil).Topic))
	},
	"by plain send at the limit is a dead letter on 4.9 only": func(c *client) {
		require.Equal(c.h.T, on(c, deadLetters(c), retries(c)), string(sendRetry(c, 2, 2, nil).Topic))
	},
	"by plain send past the limit keeps its delay on 4.9": func(c *client) {
		m := sendRetry(c, 3, 2, fields{"DELAY": "1"})
		require.Equal(c.h.T, on(c, "SCHEDULE_TOPIC_XXXX", deadLetters(c)), string(m.Topic))
		require.Equal(c.h.T, on(c, "1", "-1"), c.await(deadLetters(c), 1)[0].props["DELAY"])
	},
	"by plain send is a dead letter on 5.x while the group holds a lock": func(c *client) {
		require.True(c.h.T, locks(c, "c"))
		require.Equal(c.h.T, on(c, retries(c), deadLetters(c)), string(sendRetry(c, 0, 16, nil).Topic))
	},
}
