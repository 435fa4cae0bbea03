package store

import (
	"cmp"
	"encoding/binary"
	"math"
	"strconv"

	"github.com/rocketmq/rocketmq/internal/protocol"
)

// Append stores one or more records of one queue, all or none, and fills in their offsets and store time.
// That time is now, unless an earlier record is newer.
func (s *Store) Append(now int64, records ...*protocol.Record) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.failure != nil {
		return s.failure
	}
	now = max(now, s.storedAt)
	var next int64
	if l := s.queues[QueueOf(records[0])]; l != nil {
		next = l.max
	}
	seg, buf := s.log.last(), s.buf[:0]
	for i, r := range records {
		start := len(buf)
		r.QueueOffset, r.LogOffset, r.StoreTime = next+int64(i), seg.end()+int64(start), now
		buf = r.Append(buf)
		seal(buf[start:])
	}
	if cap(buf) <= 1<<20 {
		s.buf = buf
	}
	full := seg.size+int64(len(buf)) > s.opts.SegmentBytes
	old := s.opts.SegmentSpan > 0 && now-seg.oldest > s.opts.SegmentSpan.Milliseconds()
	if seg.size > 0 && (full || old) {
		if err := s.log.roll(); err != nil {
			return err
		}
	}
	if err := s.log.write(buf); err != nil {
		return err
	}
	s.noteTime(s.log.last(), now)
	for _, r := range records {
		size := int(binary.BigEndian.Uint32(buf))
		s.dispatch(r, size)
		buf = buf[size:]
	}
	return nil
}

func (s *Store) noteTime(seg *segment, storedAt int64) {
	seg.oldest, seg.newest, s.storedAt = cmp.Or(seg.oldest, storedAt), storedAt, storedAt
}

// dispatch enters a record of the log in its queue and in the index.
func (s *Store) dispatch(r *protocol.Record, size int) {
	q := QueueOf(r)
	l := s.queues[q]
	if l == nil {
		l = newList(r.QueueOffset)
		s.queues[q] = l
	}
	e := entry{logOffset: r.LogOffset, size: int32(size), storedAt: r.StoreTime}
	e.hash = protocol.JavaHash(Property(r, protocol.PropTag))
	s.failure = cmp.Or(s.failure, l.add(&s.pages, e))
	for _, key := range keysOf(r) {
		e.hash = keyHash(q.Topic, key)
		s.failure = cmp.Or(s.failure, s.bucket(e.hash).add(&s.pages, e))
	}
}

// DropTopic removes a topic's queues, so that its offsets start again at 0. Its records stay in the log until they expire.
func (s *Store) DropTopic(topic string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.State.Set(droppedTable, topic, strconv.FormatInt(s.log.last().end(), 10)); err != nil {
		return err
	}
	for q, l := range s.queues {
		if q.Topic != topic {
			continue
		}
		l.trim(&s.pages, math.MaxInt64)
		delete(s.queues, q)
		if err := s.State.Set(floorTable, q.key(), ""); err != nil {
			return err
		}
	}
	return nil
}

// Expire deletes the segments whose records were all stored before a time.
func (s *Store) Expire(before int64) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for {
		seg := s.log.segments[0]
		if seg.size == 0 || seg.newest >= before {
			return nil
		}
		if seg == s.log.last() {
			if err := s.log.roll(); err != nil {
				return err
			}
		}
		if err := s.trimLists(seg.end()); err != nil {
			return err
		}
		if err := s.log.removeFirst(); err != nil {
			return err
		}
	}
}

// trimLists forgets the entries that point before a log offset.
func (s *Store) trimLists(logOffset int64) error {
	trim := func(l *list) error {
		first, err := l.search(&s.pages, func(e entry) bool { return e.logOffset >= logOffset })
		if err == nil {
			l.trim(&s.pages, first)
		}
		return err
	}
	for q, l := range s.queues {
		if err := trim(l); err != nil {
			return err
		}
		if l.min == l.max {
			if err := s.State.Set(floorTable, q.key(), strconv.FormatInt(l.max, 10)); err != nil {
				return err
			}
		}
	}
	for i := range s.index {
		if err := trim(&s.index[i]); err != nil {
			return err
		}
	}
	return nil
}
