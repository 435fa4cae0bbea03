package rolling

import (
	"fmt"
	"slices"
	"time"

	"github.com/rocketmq/rocketmq"
)

// A Result is what a run did to the messages that were sent during its restarts.
type Result struct {
	Messages    int
	Duplicates  int           // successful handler calls beyond each message's first
	Misses      int           // messages that were still unhandled when the run lost patience
	Standstill  time.Duration // the longest that a queue with a message waiting finished no new one
	LongestWait time.Duration // from a message's acknowledgement by the broker to the end of its first call
	Keys        *KeyResult    // nil unless the run was by key
}

func (r Result) String() string {
	text := fmt.Sprintf("%d messages, %d duplicates, %d misses, longest standstill %v, longest wait %v",
		r.Messages, r.Duplicates, r.Misses, r.Standstill.Round(time.Millisecond), r.LongestWait.Round(time.Millisecond))
	if r.Keys != nil {
		text += "; " + r.Keys.String()
	}
	return text
}

// Err holds the result against what this library promises.
func (r Result) Err() error {
	if r.Duplicates > 0 || r.Misses > 0 || r.Standstill > StandstillLimit {
		return fmt.Errorf("%v; a deploy may repeat and miss nothing, and hold up no queue for over %v", r, StandstillLimit)
	}
	if r.Keys != nil {
		return r.Keys.Err()
	}
	return nil
}

func judge(sent []message, from time.Time, members []Member) (r Result) {
	ends := map[string][]time.Time{}
	for _, m := range members {
		for _, d := range m.Deliveries() {
			ends[d.Body] = append(ends[d.Body], d.End)
		}
	}
	type wait struct{ from, to time.Time }
	waits, now := map[rocketmq.Queue][]wait{}, time.Now()
	for _, m := range sent {
		if m.at.Before(from) {
			continue
		}
		r.Messages++
		w := wait{m.at, now}
		if calls := ends[m.body]; len(calls) == 0 {
			r.Misses++
		} else {
			r.Duplicates, w.to = r.Duplicates+len(calls)-1, slices.MinFunc(calls, time.Time.Compare)
		}
		r.LongestWait = max(r.LongestWait, w.to.Sub(w.from))
		waits[m.queue] = append(waits[m.queue], w)
	}
	for _, queue := range waits {
		slices.SortStableFunc(queue, func(a, b wait) int { return a.to.Compare(b.to) })
		var moved time.Time
		for _, w := range queue {
			r.Standstill, moved = max(r.Standstill, min(w.to.Sub(w.from), w.to.Sub(moved))), w.to
		}
	}
	return r
}
