package conformance

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/stretchr/testify/require"
)

func decode[T any](r reply) (body T) {
	r.c.h.T.Helper()
	require.NoError(r.c.h.T, json.Unmarshal(r.ok().Body, &body))
	return body
}

// A runtimeTable is a broker's runtime info at one moment.
type runtimeTable struct {
	Table map[string]string
	c     *client
}

// runtimeInfo waits for an answer, since a real broker fails the request in its first second.
func runtimeInfo(c *client) runtimeTable {
	info := decode[runtimeTable](c.until(0, 28, nil))
	info.c = c
	return info
}

// figure reads an entry that must be a number.
func (info runtimeTable) figure(name string) float64 {
	info.c.h.T.Helper()
	n, err := strconv.ParseFloat(info.Table[name], 64)
	require.NoError(info.c.h.T, err, name)
	return n
}

// hasRate reports whether the first of an entry's rates is positive. A real broker leaves it empty in its first 10 s.
func (info runtimeTable) hasRate(name string) bool {
	first, _, _ := strings.Cut(info.Table[name], " ")
	rate, err := strconv.ParseFloat(first, 64)
	return err == nil && rate > 0
}

func topicPuts(topic string) fields { return fields{"statsName": "TOPIC_PUT_NUMS", "statsKey": topic} }

func groupGets(c *client) fields {
	return fields{"statsName": "GROUP_GET_NUMS", "statsKey": c.h.Topic + "@" + c.h.Group}
}

type statsItem struct{ Sum, TPS, Avgpt float64 }

// lastMinute returns a counter's figures once its sum is at least n. A real broker samples its counters every 10 s.
func lastMinute(c *client, counter fields, n float64) (item statsItem) {
	c.h.T.Helper()
	c.h.Await(fmt.Sprint("a sum of ", n, " in ", counter), func() bool {
		item = decode[struct{ StatsMinute statsItem }](c.call(315, counter)).StatsMinute
		return item.Sum >= n
	})
	return item
}

// rateIn finds a member of a body that is not standard JSON.
func rateIn(r reply, name string) float64 {
	r.c.h.T.Helper()
	_, rest, _ := strings.Cut(string(r.ok().Body), `"`+name+`":`)
	rate, err := strconv.ParseFloat(rest[:max(strings.IndexAny(rest, ",}"), 0)], 64)
	require.NoError(r.c.h.T, err, "%s in %s", name, r.Body)
	return rate
}

// progressInBroker returns the part of every group's progress that is about the case's group.
func progressInBroker(c *client, onlyOrdered bool) string {
	c.h.T.Helper()
	resp := c.call(317, fields{"isOrder": strconv.FormatBool(onlyOrdered)}).ok().holds(`"brokerAddr":"`+c.h.Brokers[0].Addr+`"`, `"totalDiff":`)
	_, rest, found := strings.Cut(string(resp.Body), `{"`+c.h.Group+`":[`)
	require.True(c.h.T, found, "the group is listed")
	progress, _, _ := strings.Cut(rest, "]")
	return progress
}

var statsCases = cases{
	// One case checks all counters, since each wait for a sample costs up to 10 s.
	"count what was stored and pulled": func(c *client) {
		c.send(nil).ok()
		sendBatch(c, batch("a", "b", "c"), nil).ok()
		c.await(c.h.Topic, 4)
		c.pull(fields{"queueOffset": "1"}).yields(1, 2, 3)
		c.pull(fields{"queueOffset": "4"}).is(19)

		puts := lastMinute(c, topicPuts(c.h.Topic), 4)
		require.Equal(c.h.T, []float64{4, 2}, []float64{puts.Sum, puts.Avgpt})
		gets := lastMinute(c, groupGets(c), 3)
		require.Equal(c.h.T, []float64{3, 3}, []float64{gets.Sum, gets.Avgpt})
		require.Positive(c.h.T, puts.TPS)
		require.Positive(c.h.T, gets.TPS)
		require.Positive(c.h.T, rateIn(c.call(208, ofGroup(c).with(ofTopic(c))), "consumeTps"))
		if c.h.V5 {
			require.Positive(c.h.T, rateIn(c.call(202, ofTopic(c)), "topicPutTps"))
		}
	},
	"do not exist before the first message": func(c *client) {
		c.pull().is(19)
		c.call(315, topicPuts(c.h.Topic)).is(1, "The stats <TOPIC_PUT_NUMS> <"+c.h.Topic+"> not exist")
		c.call(315, groupGets(c)).is(1, "not exist")
	},
	"count a delayed message under its topic once it is due": func(c *client) {
		due := time.Now().Add(3 * time.Second)
		c.send(fields{"DELAY": "2"}).ok()
		early := c.call(315, topicPuts(c.h.Topic))
		if time.Now().Before(due) {
			early.is(1)
		}
		c.until(0, 315, topicPuts(c.h.Topic))
	},
	"count a committed transaction under its topic on 5.x only": func(c *client) {
		end(c, sendHalf(c, nil), commit).ok()
		c.await(c.h.Topic, 1)
		c.call(315, topicPuts(c.h.Topic)).is(on[int32](c, 1, 0))
	},
	"go with their group or topic on 5.x": func(c *client) {
		c.fill(nil)
		c.pull().yields(0)
		c.call(207, fields{"groupName": c.h.Group}).ok()
		c.call(315, groupGets(c)).is(on[int32](c, 0, 1))
		c.call(315, topicPuts(c.h.Topic)).ok()
		c.pull().yields(0)
		c.call(215, ofTopic(c)).ok()
		c.call(315, groupGets(c)).is(on[int32](c, 0, 1))
		c.call(315, topicPuts(c.h.Topic)).is(on[int32](c, 0, 1))
	},
	"of the broker have its totals": func(c *client) {
		before := runtimeInfo(c)
		c.fill(nil, nil)
		after := runtimeInfo(c)
		for _, total := range []string{"msgPutTotalTodayNow", "msgGetTotalTodayNow"} {
			require.GreaterOrEqual(c.h.T, after.figure(total), before.figure(total)+2, total)
		}
	},
	"of the broker have its rates": func(c *client) {
		c.h.Await("a rate of messages in and out", func() bool {
			c.send(nil).ok()
			c.pull()
			info := runtimeInfo(c)
			return info.hasRate("putTps") && info.hasRate(on(c, "getTransferedTps", "getTransferredTps"))
		})
	},
	"of the broker have every column of clusterList": func(c *client) {
		info := runtimeInfo(c)
		require.Equal(c.h.T, on(c, "", "true"), info.Table["brokerActive"])
		require.InDelta(c.h.T, 0.5, info.figure("commitLogDiskRatio"), 0.5)
		names := []string{
			"sendThreadPoolQueueSize", "sendThreadPoolQueueHeadWaitTimeMills", "pullThreadPoolQueueSize", "pullThreadPoolQueueHeadWaitTimeMills",
			"pageCacheLockTimeMills", "msgPutTotalYesterdayMorning", "msgPutTotalTodayMorning", "msgGetTotalYesterdayMorning", "msgGetTotalTodayMorning",
		}
		if c.h.V5 {
			names = append(names, "ackThreadPoolQueueSize", "ackThreadPoolQueueHeadWaitTimeMills",
				"timerReadBehind", "timerOffsetBehind", "timerCongestNum", "timerEnqueueTps", "timerDequeueTps")
		}
		for _, name := range names {
			info.figure(name)
		}
	},
	"of the broker have the oldest store time, on 4.9 only in a log of twice the largest message": func(c *client) {
		stored := c.fill(nil)[0]
		info := runtimeInfo(c)
		oldest := info.figure("earliestMessageTimeStamp")
		if !c.h.V5 && info.figure("commitLogMaxOffset") < 8<<20 {
			require.EqualValues(c.h.T, -1, oldest)
			return
		}
		require.LessOrEqual(c.h.T, oldest, float64(stored.StoreTime))
		require.GreaterOrEqual(c.h.T, oldest, info.figure("bootTimestamp"))
	},
	"list the producers": func(c *client) {
		type producer struct {
			ClientID, RemoteIP, Language string
			LastUpdateTimestamp          int64
		}
		listed := func() []producer {
			return decode[struct{ Data map[string][]producer }](c.call(328, nil)).Data[c.h.Group]
		}
		require.Empty(c.h.T, listed())
		c.produce()
		require.Len(c.h.T, listed(), 1)
		got := listed()[0]
		require.Equal(c.h.T, []string{c.h.Group, "/" + c.conn.LocalAddr().String(), "GO"}, []string{got.ClientID, got.RemoteIP, got.Language})
		require.WithinRange(c.h.T, time.UnixMilli(got.LastUpdateTimestamp), time.UnixMilli(c.born), time.Now())
	},
	"of every group give each write queue's lag": func(c *client) {
		first := c.fill(nil, nil)[0]
		c.configureTopic(fields{"readQueueNums": "3"}).ok()
		c.configureGroup("")
		require.Empty(c.h.T, progressInBroker(c, false))
		c.commit(1).ok()
		progress := progressInBroker(c, false)
		require.Contains(c.h.T, progress, fmt.Sprintf(`%s:{"brokerOffset":2,"consumerOffset":1,"lastTimestamp":%d`, c.mq(0), first.StoreTime))
		require.Contains(c.h.T, progress, c.mq(1))
		require.NotContains(c.h.T, progress, c.mq(2))
	},
	"of every group can be limited to ordered topics": func(c *client) {
		consumeTwo(c)
		require.Empty(c.h.T, progressInBroker(c, true))
		c.configureTopic(fields{"order": "true"}).ok() // which 4.9 ignores
		require.Equal(c.h.T, c.h.V5, progressInBroker(c, true) != "")
	},
	"of every group leave out what the members do not read": func(c *client) {
		consumeTwo(c)
		c.heartbeat("c", "CLUSTERING", subscription("other", "TAG", "*", 1, ""))
		require.Empty(c.h.T, progressInBroker(c, false))
	},
}
