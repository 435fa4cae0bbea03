package group

import (
	"time"
)

const (
	// rateWindow is how far back rates look. It covers several commits of a Java member, which are 5 s apart.
	rateWindow = 30 * time.Second
	// steadyShare is how much the two rates may differ, as a part of the larger, for a lag that is steady.
	steadyShare = 0.02
	// longestCatchUp is the longest estimate that is shown. A longer one means as much as never.
	longestCatchUp = 365 * 24 * time.Hour
)

// A trend is where a lag is going. It is empty at the first look.
type trend string

const (
	caughtUp trend = "caught up"
	falling  trend = "falling"
	steady   trend = "steady"
	rising   trend = "rising"
	stuck    trend = "stuck" // messages wait, and none has been read for the whole of rateWindow
)

// A watchedTopic is one group's lag on one topic, and how it changes.
type watchedTopic struct {
	Group string `json:"group"`
	Topic string `json:"topic"`
	backlog
	// InRate and OutRate are the messages stored and read in a second. They are nil at the first look.
	InRate  *float64 `json:"in_rate"`
	OutRate *float64 `json:"out_rate"`
	Trend   trend    `json:"trend,omitempty"`
	// CatchUpSeconds is nil unless the lag is falling.
	CatchUpSeconds *float64 `json:"catch_up_seconds"`
}

// A history keeps the looks of the last rateWindow, and the one before them.
type history struct{ looks []look }

type look struct {
	at     time.Time
	queues map[groupQueue]queueLag
}

type groupQueue struct {
	group string
	queue queueName
}

// add takes a new look, and compares it with the oldest that is kept.
func (h *history) add(groups []groupLag, now time.Time) (topics []watchedTopic) {
	for len(h.looks) > 1 && now.Sub(h.looks[1].at) >= rateWindow {
		h.looks = h.looks[1:]
	}
	var oldest look
	if len(h.looks) > 0 {
		oldest = h.looks[0]
	}
	newest := look{at: now, queues: map[groupQueue]queueLag{}}
	for _, g := range groups {
		for _, q := range g.Queues {
			newest.queues[groupQueue{g.Group, q.queueName}] = q
		}
		for _, queues := range g.byTopic() {
			topics = append(topics, oldest.compare(g.Group, queues, now))
		}
	}
	h.looks = append(h.looks, newest)
	return topics
}

// compare counts only the queues that both looks have, so a broker that goes or returns is not taken for traffic.
func (l look) compare(group string, queues []queueLag, now time.Time) watchedTopic {
	t := watchedTopic{Group: group, Topic: queues[0].Topic, backlog: sum(queues)}
	var stored, read int64
	isComparable := false
	for _, q := range queues {
		before, found := l.queues[groupQueue{group, q.queueName}]
		if found {
			isComparable = true
			grown := max(q.End-before.End, 0)
			stored += grown
			read += max(before.Waiting+grown-q.Waiting, 0) // it is negative after a reset
		}
	}
	if !isComparable {
		return t
	}

	elapsed := now.Sub(l.at)
	inRate := float64(stored) / elapsed.Seconds()
	outRate := float64(read) / elapsed.Seconds()
	t.InRate = &inRate
	t.OutRate = &outRate
	t.Trend = trendOf(t.Waiting, inRate, outRate, elapsed)
	if t.Trend == falling {
		seconds := float64(t.Waiting) / (outRate - inRate)
		if seconds < longestCatchUp.Seconds() {
			t.CatchUpSeconds = &seconds
		}
	}
	return t
}

func trendOf(waiting int64, inRate, outRate float64, elapsed time.Duration) trend {
	margin := steadyShare * max(inRate, outRate)
	switch {
	case waiting == 0:
		return caughtUp
	case outRate == 0 && elapsed >= rateWindow:
		return stuck
	case outRate > inRate+margin:
		return falling
	case inRate > outRate+margin:
		return rising
	default:
		return steady
	}
}
