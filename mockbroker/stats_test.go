package mockbroker_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/mockbroker"
	"github.com/rocketmq/rocketmq/remoting"
)

func viewStats(name, key string) *remoting.Command {
	return protocol.NewCommand(protocol.ReqBrokerStats, &protocol.BrokerStatsRequest{Name: name, Key: key}, nil)
}

// sums returns a counter's sums for the last minute, hour and day.
func (w *wire) sums(name, key string) []int64 {
	stats, err := protocol.Unmarshal[protocol.BrokerStats](w.ok(viewStats(name, key)).Body)
	require.NoError(w.t, err)
	return []int64{stats.Minute.Sum, stats.Hour.Sum, stats.Day.Sum}
}

func (w *wire) runtimeInfo() map[string]string {
	info, err := protocol.Unmarshal[protocol.Table](w.ok(&remoting.Command{Code: protocol.ReqRuntimeInfo}).Body)
	require.NoError(w.t, err)
	return info.Values
}

func TestCountersFollowTheClustersClock(t *testing.T) {
	t.Parallel()
	c, w := start(t, mockbroker.Options{})
	w.ok(send(topic, "old"))
	c.Advance(2 * time.Hour)
	w.ok(send(topic, "earlier"))
	w.ok(pull(topic, 0, false))
	c.Advance(2 * time.Minute)
	w.ok(send(topic, "new"))
	assert.Equal(t, []int64{1, 2, 3}, w.sums(protocol.StatsTopicPuts, topic))
	assert.Equal(t, []int64{0, 2, 2}, w.sums(protocol.StatsGroupGets, topic+"@"+group))

	c.Advance(24 * time.Hour)
	assert.Equal(t, []int64{0, 0, 0}, w.sums(protocol.StatsTopicPuts, topic))
}

func TestAWaitingPullIsCountedWhenItIsAnswered(t *testing.T) {
	t.Parallel()
	c, w := start(t, mockbroker.Options{})
	seen := c.Broker(0).Inject(mockbroker.Fault{Op: mockbroker.Pull})
	answered := make(chan error, 1)
	go func() {
		_, err := w.Call(t.Context(), pull(topic, 0, true))
		answered <- err
	}()
	require.NoError(t, seen.Wait(t.Context(), 1))
	w.ok(send(topic, "m"))
	require.NoError(t, <-answered)
	assert.Equal(t, []int64{1, 1, 1}, w.sums(protocol.StatsGroupGets, topic+"@"+group))
}

func TestRuntimeInfoHasTheBrokersRatesAndTotals(t *testing.T) {
	eachVersion(t, func(t *testing.T, v mockbroker.Version) {
		c, w := start(t, mockbroker.Options{Version: v, MaxMessageBytes: 100}) // 4.9 tells the oldest time only in a log of twice this size
		assert.Equal(t, "-1", w.runtimeInfo()["earliestMessageTimeStamp"])
		for range 6 {
			w.ok(send(topic, "m"))
		}
		w.ok(pull(topic, 3, false))
		c.Advance(2 * time.Minute)
		w.ok(send("RMQ_SYS_TRACE_TOPIC", "m"))

		getRates, puts := "getTransferredTps", "6"
		if v == mockbroker.V4 {
			getRates, puts = "getTransferedTps", "7" // 4.9 counts system topics too
		}
		info := w.runtimeInfo()
		assert.Equal(t, fmt.Sprint(7.0/600), strings.Fields(info["putTps"])[2])
		assert.Equal(t, "0 0 0.005", info[getRates])
		assert.Equal(t, puts, info["msgPutTotalTodayNow"])
		assert.Equal(t, "3", info["msgGetTotalTodayNow"])
		assert.Equal(t, fmt.Sprint(c.Messages(topic)[0].StoredAt.UnixMilli()), info["earliestMessageTimeStamp"])

		c.Advance(72 * time.Hour)
		assert.Equal(t, puts, w.runtimeInfo()["msgPutTotalYesterdayMorning"])
	})
}

func TestRuntimeInfoCountsTimers(t *testing.T) {
	t.Parallel()
	c, w := start(t, mockbroker.Options{})
	timers := func() []string {
		info := w.runtimeInfo()
		return []string{info["timerCongestNum"], info["timerEnqueueTps"], info["timerDequeueTps"]}
	}
	w.ok(send(topic, "1h", deliverAt(time.Hour)...))
	w.ok(send(topic, "2h", deliverAt(2*time.Hour)...))
	assert.Equal(t, []string{"2", "0.2", "0"}, timers())
	c.Advance(time.Hour)
	assert.Equal(t, []string{"1", "0", "0.1"}, timers())
}

func TestARestartedBrokerCountsFromZero(t *testing.T) {
	t.Parallel()
	c, w := start(t, mockbroker.Options{})
	w.ok(send(topic, "m"))
	w = restart(t, c.Broker(0))
	assert.Equal(t, "0", w.runtimeInfo()["msgPutTotalTodayNow"])
	assert.EqualValues(t, protocol.SystemError, w.call(viewStats(protocol.StatsTopicPuts, topic)).Code)
}

func TestV4DropsTheCountersOfDeletedTopicsOnceTheyAreEmpty(t *testing.T) {
	t.Parallel()
	c, w := start(t, mockbroker.Options{Version: mockbroker.V4})
	w.ok(send(topic, "m"))
	w.ok(deleteTopic(topic))
	w.ok(viewStats(protocol.StatsTopicPuts, topic))
	c.Advance(24 * time.Hour)
	w.ok(deleteTopic("another"))
	assert.EqualValues(t, protocol.SystemError, w.call(viewStats(protocol.StatsTopicPuts, topic)).Code)
}
