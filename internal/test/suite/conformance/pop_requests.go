package conformance

import (
	"encoding/base64"
	"fmt"
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq/remoting"
)

// Invisible times, in milliseconds. A case sends its acks within the short one, and then waits for it to end.
const (
	briefly = 3000
	forLong = 600_000
)

// only5x returns cases that do nothing on 4.9 but check that it refuses a request code.
func only5x(code int32, all cases) cases {
	wrapped := cases{}
	for name, check := range all {
		wrapped[name] = func(c *client) {
			if c.h.V5 {
				check(c)
				return
			}
			c.call(code, nil).is(3, fmt.Sprintf("request type %d not supported", code))
		}
	}
	return wrapped
}

func popRetries(c *client) string { return "%RETRY%" + c.h.Group + "_" + c.h.Topic }

// popRequest asks for everything in all queues, without waiting.
func (c *client) popRequest(changes ...fields) *remoting.Command {
	return c.groupQueue(fields{
		"queueId": "-1", "maxMsgNums": "32", "invisibleTime": text(forLong), "pollTime": "0", "bornTime": "0", "initMode": "0",
	}).with(changes...).request(200050, "")
}

func (c *client) pop(changes ...fields) reply {
	c.h.T.Helper()
	return c.do(c.popRequest(changes...))
}

// popSome repeats a pop until it finds a message.
func (c *client) popSome(changes ...fields) (resp reply) {
	c.h.T.Helper()
	c.h.Await("a popped message", func() bool {
		resp = c.pop(fields{"pollTime": "1000"}.with(changes...))
		return resp.Code != 210
	})
	return resp.ok()
}

// popNew sends messages to queue 0 with the keys k0, k1 and so on, and pops them.
func (c *client) popNew(count, invisibleMillis int) []receipt {
	c.h.T.Helper()
	each := make([]fields, count)
	for i := range each {
		each[i] = fields{"KEYS": "k" + text(i)}
	}
	c.fill(each...)
	receipts := c.pop(fields{"invisibleTime": text(invisibleMillis)}).receipts()
	require.Len(c.h.T, receipts, count)
	return receipts
}

// retriedAre waits for that many messages in the retry topic, and checks their keys.
func (c *client) retriedAre(keys ...string) []stored {
	c.h.T.Helper()
	copies := c.await(popRetries(c), len(keys))
	var got []string
	for _, m := range copies {
		got = append(got, m.props["KEYS"])
	}
	require.ElementsMatch(c.h.T, keys, got)
	return copies
}

// A receipt is the parts of extraInfo, but for the broker's name.
type receipt struct {
	start, popTime, invisible, reviveQueue, marker, queue, offset int64
}

func (r receipt) String() string {
	return fmt.Sprintf("%d %d %d %d %d broker-a %d %d", r.start, r.popTime, r.invisible, r.reviveQueue, r.marker, r.queue, r.offset)
}

// receipts builds the receipts of a pop's answer from its header alone.
func (r reply) receipts() (all []receipt) {
	t := r.ok().c.h.T
	t.Helper()
	starts := strings.Split(r.Fields.Get("startOffsetInfo"), ";")
	for i, entry := range strings.Split(r.Fields.Get("msgOffsetInfo"), ";") {
		each := receipt{popTime: r.number("popTime"), invisible: r.number("invisibleTime"), reviveQueue: r.number("reviveQid")}
		_, err := fmt.Sscan(starts[i], &each.marker, &each.queue, &each.start)
		require.NoError(t, err)
		for offset := range strings.SplitSeq(entry[strings.LastIndex(entry, " ")+1:], ",") {
			_, err := fmt.Sscan(offset, &each.offset)
			require.NoError(t, err)
			all = append(all, each)
		}
	}
	return all
}

func (c *client) ackHeader(r receipt) fields {
	header := c.groupQueue(fields{"queueId": text(r.queue), "offset": text(r.offset), "extraInfo": r.String()})
	if r.marker != 0 {
		header["topic"] = popRetries(c)
	}
	return header
}

func (c *client) ack(r receipt, changes ...fields) reply {
	c.h.T.Helper()
	return c.call(200051, c.ackHeader(r).with(changes...))
}

// batchAckBody has one entry, for the checkpoint of r.
func (c *client) batchAckBody(r receipt, bits ...byte) string {
	return fmt.Sprintf(`{"brokerName":"broker-a","acks":[{"c":%q,"t":%q,"r":"%d","so":%d,"q":%d,"rq":%d,"pt":%d,"it":%d,"b":%q}]}`,
		c.h.Group, c.h.Topic, r.marker, r.start, r.queue, r.reviveQueue, r.popTime, r.invisible, base64.StdEncoding.EncodeToString(bits))
}

func (c *client) tryChange(r receipt, invisibleMillis int64, changes ...fields) reply {
	c.h.T.Helper()
	return c.call(200053, c.ackHeader(r).with(fields{"invisibleTime": text(invisibleMillis)}).with(changes...))
}

// change changes the invisible time, and returns the new receipt. It first lets the broker's clock pass the old pop
// time, because a real broker takes two checkpoints of one millisecond for the same.
func (c *client) change(r receipt, invisibleMillis int64, changes ...fields) receipt {
	c.h.T.Helper()
	c.awaitTimeAfter(r.popTime)
	resp := c.tryChange(r, invisibleMillis, changes...).ok().hasOnly("popTime", "invisibleTime", "reviveQid").
		has(fields{"invisibleTime": text(invisibleMillis), "reviveQid": text(r.reviveQueue)})
	r.start, r.popTime, r.invisible = r.offset, resp.number("popTime"), invisibleMillis
	return r
}

func (c *client) awaitTimeAfter(millis int64) {
	c.h.T.Helper()
	c.h.Await("a later time", func() bool { return fromNow(0) > millis })
}
