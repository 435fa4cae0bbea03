package conformance

import (
	"encoding/base64"
	"strings"
	"time"

	"github.com/stretchr/testify/require"
)

func handle(words ...string) string {
	return base64.URLEncoding.EncodeToString([]byte(strings.Join(words, " ")))
}

func (c *client) recall(handle string, changes ...fields) reply {
	c.h.T.Helper()
	return c.call(370, fields{"topic": c.h.Topic, "recallHandle": handle}.with(changes...))
}

var recallCases = only5x(370, cases{
	"has a handle that names the second in which the message is due": func(c *client) {
		second := fromNow(time.Hour) / 1000 * 1000
		for at, deadline := range map[int64]int64{second + 878: second + 1, second: second - 999} {
			c.send(fields{"TIMER_DELIVER_MS": text(at)}).ok().has(fields{"recallHandle": handle("v1", c.h.Topic, "broker-a", text(deadline), "ID")})
		}
	},
	"has no handle unless the timer holds the message for a plain topic": func(c *client) {
		none := fields{"recallHandle": ""}
		c.send(fields{"DELAY": "1"}).ok().has(none)
		c.send(fields{"TIMER_DELIVER_MS": "1"}).ok().has(none)
		c.send(fields{"TIMER_DELAY_SEC": "600"}, fields{"b": retries(c)}).ok().has(none)
	},
	"cancels every copy with that id in that second, and nothing else": func(c *client) {
		second := fromNow(4*time.Second) / 1000 * 1000
		// A recall ignores the topic, so no other case may have this id.
		send := func(id string, at int64) string {
			return c.send(fields{"UNIQ_KEY": c.h.Topic + id, "TIMER_DELIVER_MS": text(at)}).ok().Fields.Get("recallHandle")
		}
		recalled := send("-recalled", second+100)
		send("-recalled", second+200)
		send("-kept", second+300)
		send("-recalled", second+1100)
		c.recall(recalled).ok().hasOnly("msgId", "MSG_REGION").has(fields{"msgId": c.h.Topic + "-recalled"})
		c.recall(strings.TrimRight(recalled, "=")).ok()

		delivered := c.await(c.h.Topic, 2)
		require.Equal(c.h.T, text(second+300), delivered[0].props["TIMER_DELIVER_MS"])
		require.Equal(c.h.T, text(second+1100), delivered[1].props["TIMER_DELIVER_MS"])
		c.recall(recalled).is(604, "timestamp invalid")
	},
	"checks the handle, and looks for no message": func(c *client) {
		soon := text(fromNow(time.Hour))
		c.recall(handle("v1", c.h.Topic, "broker-a", soon, "MADE-UP")).ok()
		c.recall("?").is(604, "recall handle is invalid")
		c.recall(handle("v2", c.h.Topic, "broker-a", soon, "ID")).is(604, "recall handle is invalid")
		c.recall(handle("v1", "other", "broker-a", soon, "ID")).is(604, "topic not match")
		c.recall(handle("v1", c.h.Topic, "broker-b", soon, "ID")).is(604, "broker service not available")
		c.recall(handle("v1", c.h.Topic, "broker-a", text(fromNow(73*time.Hour)), "ID")).is(604, "timestamp invalid")
		c.recall("?", fields{"topic": c.h.Topic + "-absent"}).is(17, "not exist")
	},
})
