package mockbroker

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/remoting"
)

// runtimeInfo gives the figures that "mqadmin clusterList" and "brokerStatus" print.
func (b *broker) runtimeInfo(*request) *remoting.Command {
	now := b.now()
	logStart, oldest := b.store.Oldest()
	logEnd, _ := b.store.Newest()
	if b.Version == V4 && logEnd-logStart < 2*int64(b.MaxMessageBytes) {
		oldest = -1 // 4.9 finds the time by reading this many bytes, and fails on a shorter log
	}
	info := map[string]string{
		"brokerVersion":            fmt.Sprint(b.Version.number()),
		"brokerVersionDesc":        pick(b.Version, "V4_9_7", "V5_5_1"),
		"bootTimestamp":            fmt.Sprint(b.stats.startedAt),
		"commitLogMinOffset":       fmt.Sprint(logStart),
		"commitLogMaxOffset":       fmt.Sprint(logEnd),
		"commitLogDiskRatio":       decimal(b.store.DiskRatio()),
		"earliestMessageTimeStamp": fmt.Sprint(oldest),
		"putTps":                   rates(&b.stats.puts, now),
	}
	info[pick(b.Version, "getTransferedTps", "getTransferredTps")] = rates(&b.stats.gets, now)

	for prefix, total := range map[string]*runningTotal{"msgPutTotal": &b.stats.putTotal, "msgGetTotal": &b.stats.getTotal} {
		total.passMidnights(now)
		info[prefix+"YesterdayMorning"] = fmt.Sprint(total.yesterdayMorning)
		info[prefix+"TodayMorning"] = fmt.Sprint(total.thisMorning)
		info[prefix+"TodayNow"] = fmt.Sprint(total.current)
	}

	// The mock has no thread pools for a request to wait in, and no send is under way while it serves this request.
	info["pageCacheLockTimeMills"] = "0"
	for _, pool := range pick(b.Version, []string{"send", "pull"}, []string{"send", "pull", "ack"}) {
		info[pool+"ThreadPoolQueueSize"] = "0"
		info[pool+"ThreadPoolQueueHeadWaitTimeMills"] = "0"
	}

	if b.Version == V5 {
		info["brokerActive"] = fmt.Sprint(!b.isReplica())
		info["timerCongestNum"] = fmt.Sprint(len(b.timers))
		info["timerEnqueueTps"] = decimal(b.stats.counters[topicPuts(protocol.TimerTopic)].over(last10Seconds, now).Rate)
		info["timerDequeueTps"] = decimal(b.stats.timersFired.over(last10Seconds, now).Rate)
		// A timer is set as its message is stored, and fires at its millisecond, so neither step falls behind.
		info["timerOffsetBehind"] = "0"
		info["timerReadBehind"] = "0"
	}
	return successWith(protocol.Table{Values: info})
}

// rates lists a meter's rates over the last 10 s, 1 min and 10 min.
func rates(m *meter, now int64) string {
	var list []string
	for _, p := range []period{last10Seconds, lastMinute, last10Minutes} {
		list = append(list, decimal(m.over(p, now).Rate))
	}
	return strings.Join(list, " ")
}

func decimal(n float64) string { return strconv.FormatFloat(n, 'f', -1, 64) }
