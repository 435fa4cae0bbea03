package mockbroker

import (
	"cmp"
	"container/heap"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/mockbroker/internal/store"
	"github.com/rocketmq/rocketmq/remoting"
)

const (
	maxTimerDelay = 72 * time.Hour
	propTimerSlot = "TIMER_OUT_MS"
	timersKey     = "timers" // in the progress table: the last timer delivered
)

func timerQueue() store.Queue          { return store.Queue{Topic: protocol.TimerTopic} }
func delayQueue(index int) store.Queue { return store.Queue{Topic: protocol.ScheduleTopic, ID: index} }

// A timer is a message waiting in the timer queue. Its record keeps the due time in PreparedOffset, which it has no
// other use for. Timers are delivered in order and are never born overdue, so the last one marks all progress.
type timer struct{ due, offset int64 }

func (t timer) before(u timer) bool {
	return cmp.Or(cmp.Compare(t.due, u.due), cmp.Compare(t.offset, u.offset)) < 0
}

type timerHeap []timer

func (h timerHeap) Len() int           { return len(h) }
func (h timerHeap) Less(i, j int) bool { return h[i].before(h[j]) }
func (h timerHeap) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *timerHeap) Push(t any)        { *h = append(*h, t.(timer)) }
func (h *timerHeap) Pop() any          { *h = (*h)[:len(*h)-1]; return nil }

func (s *shard) loadSchedule() error {
	// A store may hold more levels than are configured now.
	levels := len(s.DelayLevels)
	for _, q := range s.store.Queues(protocol.ScheduleTopic) {
		levels = max(levels, q.ID+1)
	}
	s.delays = make([]int64, levels)
	for i := range s.delays {
		next, _ := strconv.ParseInt(s.store.State.Get(progressTable, strconv.Itoa(i+1)), 10, 64)
		_, end := s.store.Range(delayQueue(i))
		s.delays[i] = min(next, end)
	}
	last := &s.lastTimer
	if _, err := fmt.Sscan(cmp.Or(s.store.State.Get(progressTable, timersKey), "0 0"), &last.due, &last.offset); err != nil {
		return fmt.Errorf("progress of timers: %w", err)
	}
	s.recalled = map[recallKey]bool{}
	return s.each(timerQueue(), 0, func(r *protocol.Record) {
		if t := (timer{r.PreparedOffset, r.QueueOffset}); t.due > 0 && last.before(t) {
			s.addTimer(r)
		}
	})
}

// addTimer takes note of a record of the timer queue.
func (s *shard) addTimer(rec *protocol.Record) {
	heap.Push(&s.timers, timer{rec.PreparedOffset, rec.QueueOffset})
	if k, isRecall := asRecall(rec); isRecall {
		s.recalled[k] = true
	}
}

// divert points a record at a system queue, and notes where it was going.
func (s *shard) divert(rec *protocol.Record, to store.Queue, more ...string) {
	s.set(rec, append(more, protocol.PropRealTopic, string(rec.Topic), protocol.PropRealQueue, strconv.Itoa(int(rec.QueueID)))...)
	rec.Topic, rec.QueueID = []byte(to.Topic), int32(to.ID)
}

// restore undoes divert, but leaves the notes.
func restore(rec *protocol.Record) {
	rec.Topic, rec.QueueID = []byte(store.Property(rec, protocol.PropRealTopic)), int32(number(rec, protocol.PropRealQueue))
}

// schedule diverts a message that asks for a delay, and returns when it is due. Otherwise it returns 0.
func (s *shard) schedule(rec *protocol.Record) (due int64, refusal *remoting.Command) {
	if text := store.Property(rec, protocol.PropDelayLevel); text != "" {
		level, err := strconv.ParseInt(text, 10, 32)
		if err != nil {
			return 0, refuse(protocol.SystemError, "java.lang.NumberFormatException: For input string: %q", text)
		}
		if level = min(level, int64(len(s.DelayLevels))); level > 0 {
			if s.Version == V5 {
				s.set(rec, protocol.PropDeliverAt, "", protocol.PropDelaySecs, "", protocol.PropDelayMillis, "")
			}
			s.divert(rec, delayQueue(int(level-1)), protocol.PropDelayLevel, strconv.FormatInt(level, 10))
			return s.now() + s.DelayLevels[level-1].Milliseconds(), nil
		}
	}
	if s.Version == V4 || store.Property(rec, propTimerSlot) != "" {
		return 0, nil
	}
	realNow := time.Now().UnixMilli()
	at, err := deliveryTime(rec, realNow)
	if err == nil && at <= realNow {
		return 0, nil
	}
	if err != nil || at-realNow > maxTimerDelay.Milliseconds() {
		return 0, refuse(protocol.MessageIllegal, "timer message illegal, the delay time should not be bigger than the max delay %dms; "+
			"or if set del msg, the delay time should be bigger than the current time", maxTimerDelay.Milliseconds())
	}
	rec.PreparedOffset = s.cluster.onClock(time.UnixMilli(at)).UnixMilli()
	if _, isRecall := asRecall(rec); isRecall {
		rec.PreparedOffset = recallDue(rec.PreparedOffset)
	}
	s.divert(rec, timerQueue(), propTimerSlot, strconv.FormatInt(stepOf(at), 10))
	return rec.PreparedOffset, nil
}

// asksForTimer reports whether a 5.x message names a time, even one that has passed.
func asksForTimer(rec *protocol.Record) bool {
	at, err := deliveryTime(rec, time.Now().UnixMilli())
	return at != 0 || err != nil
}

// deliveryTime returns the real time that a 5.x message asks for, or 0.
func deliveryTime(rec *protocol.Record, now int64) (int64, error) {
	for _, p := range []struct {
		name       string
		from, unit int64
	}{{protocol.PropDelaySecs, now, 1000}, {protocol.PropDelayMillis, now, 1}, {protocol.PropDeliverAt, 0, 1}} {
		if text := store.Property(rec, p.name); text != "" {
			n, err := strconv.ParseInt(text, 10, 64)
			return p.from + n*p.unit, err
		}
	}
	return 0, nil
}

// scheduled takes note of a diverted message, now that it is stored.
func (s *shard) scheduled(rec *protocol.Record, due int64) {
	if string(rec.Topic) == protocol.TimerTopic {
		s.addTimer(rec)
	}
	s.wakeAt(due)
}

// deliver appends a copy of a waiting message to its real queue. Progress is saved after that, so a crash can repeat
// a delivery but not lose it.
func (s *shard) deliver(q store.Queue, offset int64, more ...string) error {
	rec, err := s.store.Get(q, offset)
	if errors.Is(err, store.ErrNoRecord) { // it expired while it waited
		return nil
	}
	if err != nil {
		return err
	}
	if q == timerQueue() && !s.isDeliverable(&rec) {
		if k, isRecall := asRecall(&rec); isRecall {
			delete(s.recalled, k)
		}
		return nil
	}
	restore(&rec)
	if string(rec.Topic) == protocol.HalfTopic { // RocketMQ discards a delayed half message
		return nil
	}
	rec.PreparedOffset = 0
	s.set(&rec, more...)
	if len(rec.Properties) > protocol.MaxPropertiesBytes { // and one that has outgrown the limit
		return nil
	}
	return s.append(&rec)
}

// delayOf returns how long the messages in a delay queue wait. A queue beyond the configured levels has the longest delay.
func (s *shard) delayOf(q store.Queue) (millis int64) {
	return s.DelayLevels[min(q.ID, len(s.DelayLevels)-1)].Milliseconds()
}

// eachScheduled visits the diverted records that wait for their time, and says when each is due.
func (s *shard) eachScheduled(visit func(r *protocol.Record, due int64)) error {
	for i, next := range s.delays {
		q := delayQueue(i)
		err := s.each(q, next, func(r *protocol.Record) { visit(r, r.StoreTime+s.delayOf(q)) })
		if err != nil {
			return err
		}
	}
	offsets := make([]int64, len(s.timers))
	for i, t := range s.timers {
		offsets[i] = t.offset
	}
	return s.eachOf(timerQueue(), offsets, func(r *protocol.Record) {
		if s.isDeliverable(r) {
			visit(r, r.PreparedOffset)
		}
	})
}

func (s *shard) deliverDelayed(now int64) error {
	for i := range s.delays {
		q := delayQueue(i)
		first, end := s.store.Range(q)
		for s.delays[i] = max(s.delays[i], first); s.delays[i] < end; {
			if due := s.storeTime(q, s.delays[i], 0) + s.delayOf(q); due > now {
				s.wakeAt(due)
				break
			}
			if err := s.deliver(q, s.delays[i]); err != nil {
				return err
			}
			s.delays[i]++
			if err := s.store.State.Set(progressTable, strconv.Itoa(i+1), strconv.FormatInt(s.delays[i], 10)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *shard) deliverTimers(now int64) error {
	for len(s.timers) > 0 {
		t := s.timers[0]
		if t.due > now {
			s.wakeAt(t.due)
			break
		}
		enqueued := strconv.FormatInt(s.storeTime(timerQueue(), t.offset, now), 10)
		if err := s.deliver(timerQueue(), t.offset, "TIMER_ENQUEUE_MS", enqueued, "TIMER_DEQUEUE_MS", strconv.FormatInt(now, 10)); err != nil {
			return err
		}
		heap.Pop(&s.timers)
		s.lastTimer = t
		if err := s.store.State.Set(progressTable, timersKey, fmt.Sprint(t.due, t.offset)); err != nil {
			return err
		}
	}
	return nil
}
