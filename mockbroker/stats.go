package mockbroker

import (
	"maps"
	"strings"

	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/remoting"
)

// stats are what a broker has counted since it started.
type stats struct {
	startedAt int64

	puts, gets         meter
	putTotal, getTotal runningTotal
	timersFired        meter
	counters           map[counter]*meter
}

// A counter names the messages that were stored in a topic or, with a group, those that the group pulled from it.
type counter struct {
	name         string // protocol.StatsTopicPuts or protocol.StatsGroupGets
	topic, group string
}

func topicPuts(topic string) counter {
	return counter{name: protocol.StatsTopicPuts, topic: topic}
}

func groupGets(topic, group string) counter {
	return counter{name: protocol.StatsGroupGets, topic: topic, group: group}
}

func newStats(now int64) stats { return stats{startedAt: now, counters: map[counter]*meter{}} }

func (s *stats) add(c counter, now int64, messages int) {
	m := s.counters[c]
	if m == nil {
		m = &meter{}
		s.counters[c] = m
	}
	m.add(now, messages)
}

// countPut counts messages that were stored together in a topic. first is the first of them.
func (b *broker) countPut(now int64, topic string, first *protocol.Record, messages int) {
	b.stats.puts.add(now, messages)
	// 4.9 totals all that reaches its store. 5.x totals what the master took for topics that are not its own.
	if b.Version == V4 || (!b.isReplica() && !b.isSystemTopic(topic)) {
		b.stats.putTotal.add(now, messages)
	}
	// 4.9 counts a transaction under the half topic only.
	isCommit := first.SysFlag&protocol.FlagTxMask == protocol.FlagTxCommit
	if !b.isReplica() && (b.Version == V5 || !isCommit) {
		b.stats.add(topicPuts(topic), now, messages)
	}
}

// countGet counts the messages that one pull returned.
func (b *broker) countGet(topic, group string, messages int) {
	now := b.now()
	b.stats.gets.add(now, messages)
	if b.Version == V4 || !b.isSystemTopic(topic) {
		b.stats.getTotal.add(now, messages)
	}
	b.stats.add(groupGets(topic, group), now, messages)
}

// rate returns a counter's messages for each second of the last minute.
func (b *broker) rate(c counter) float64 {
	return b.stats.counters[c].over(lastMinute, b.now()).Rate
}

// removeCounters is for a topic or group that has been deleted. 5.x removes its counters. 4.9 keeps them for ever,
// so there the mock bounds its memory by removing any counter that has nothing left to show.
func (s *shard) removeCounters(isOfDeleted func(counter) bool) {
	now := s.now()
	for _, b := range s.brokers {
		maps.DeleteFunc(b.stats.counters, func(c counter, m *meter) bool {
			if s.Version == V5 {
				return isOfDeleted(c)
			}
			return m.over(lastDay, now).Sum == 0
		})
	}
}

func (b *broker) viewStats(_ *request, h *protocol.BrokerStatsRequest) *remoting.Command {
	topic, group, _ := strings.Cut(h.Key, "@")
	m := b.stats.counters[counter{name: h.Name, topic: topic, group: group}]
	if m == nil {
		return refuse(protocol.SystemError, "The stats <%s> <%s> not exist", h.Name, h.Key)
	}
	now := b.now()
	return successWith(protocol.BrokerStats{Minute: m.over(lastMinute, now), Hour: m.over(lastHour, now), Day: m.over(lastDay, now)})
}
