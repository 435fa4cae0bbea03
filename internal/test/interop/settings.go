package interop

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// testBrokerProperties give what testenv.Env promises, on small files and few threads.
// A line ignores the names that it does not know.
func testBrokerProperties() map[string]string {
	p := map[string]string{
		"enablePropertyFilter":     "true",
		"traceTopicEnable":         "true",
		"recallMessageEnable":      "true",
		"messageDelayLevel":        "1s 3s" + strings.Repeat(" 1s", 16),
		"transactionTimeOut":       "1000",
		"transactionCheckInterval": "1000",
		"transactionCheckMax":      "120",
		"registerNameServerPeriod": "10000", // the least that a broker accepts

		// 5.x notes a decision only this much later. If that is after transactionTimeOut, it checks decided messages
		// again and again, and delivers them again each time. RocketMQ's own values are 3 s and 6 s.
		"transactionOpBatchInterval": "200",

		"mappedFileSizeCommitLog":    "67108864",
		"mappedFileSizeConsumeQueue": "600000",
		"mappedFileSizeTimerLog":     "10485760",
		"maxHashSlotNum":             "100000",
		"maxIndexNum":                "1000000",

		// On a loaded machine a broker would turn requests away as busy.
		"brokerFastFailureEnable":     "false",
		"waitTimeMillsInSendQueue":    "60000",
		"osPageCacheBusyTimeOutMills": "60000",

		// Each flush compares the whole timer wheel byte by byte, which would take half a core of an idle broker.
		"timerFlushIntervalMs": "600000",

		// Creating a topic holds one of these until the name server has it. Parallel tests must leave some for locks and members.
		"adminBrokerThreadPoolNums": "16",
		"heartbeatThreadPoolNums":   "16",

		"reviveQueueNum":           "1",
		"timerGetMessageThreadNum": "1",
		"timerPutMessageThreadNum": "1",
		"serverSelectorThreads":    "1",
		"serverWorkerThreads":      "2",
	}
	for _, pool := range []string{"pullMessage", "litePullMessage", "queryMessage", "clientManage", "consumerManage",
		"endTransaction", "processReplyMessage"} {
		p[pool+"ThreadPoolNums"] = "4"
	}
	return p
}

// merged overlays the maps, the last one winning.
func merged(layers ...map[string]string) map[string]string {
	all := map[string]string{}
	for _, layer := range layers {
		maps.Copy(all, layer)
	}
	return all
}

func propertiesText(p map[string]string) string {
	var text strings.Builder
	for _, name := range slices.Sorted(maps.Keys(p)) {
		fmt.Fprintf(&text, "%s=%s\n", name, strings.ReplaceAll(p[name], `\`, `\\`))
	}
	return text.String()
}
