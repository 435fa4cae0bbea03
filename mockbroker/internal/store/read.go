package store

import (
	"slices"

	"github.com/rocketmq/rocketmq/internal/protocol"
)

// Range returns the offset of a queue's oldest record and the offset that its next will get.
func (s *Store) Range(q Queue) (first, end int64) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if l := s.queues[q]; l != nil {
		return l.min, l.max
	}
	return 0, 0
}

// Queues returns the queues of a topic that were ever written, by id.
func (s *Store) Queues(topic string) []Queue {
	s.mu.RLock()
	defer s.mu.RUnlock()
	var queues []Queue
	for q := range s.queues {
		if q.Topic == topic {
			queues = append(queues, q)
		}
	}
	slices.SortFunc(queues, func(a, b Queue) int { return a.ID - b.ID })
	return queues
}

// Newest returns the end of the log and the store time of its last record.
func (s *Store) Newest() (logEnd, storedAt int64) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.log.last().end(), s.storedAt
}

// Oldest returns the start of the log and the store time of its first record. That time is -1 if the log is empty.
func (s *Store) Oldest() (logStart, storedAt int64) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	first := s.log.segments[0]
	if first.size == 0 {
		return first.base, -1
	}
	return first.base, first.oldest
}

// A Selection says which records a Read takes.
type Selection struct {
	MaxCount, MaxBytes int                         // the first record is taken whatever its size
	MaxScan            int                         // entries to examine
	Tag                func(hash int32) bool       // nil takes all; the hash of no tag is 0
	Record             func(*protocol.Record) bool // nil takes all
}

// A Batch is the result of a Read.
type Batch struct {
	Records    []byte // back to back, as a pull returns them
	Count      int
	Next       int64 // the first offset not examined
	First, End int64 // as from Range
}

// Read returns records of a queue from an offset. Outside the queue's range it examines nothing.
func (s *Store) Read(q Queue, from int64, sel Selection) (Batch, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	l := s.queues[q]
	if l == nil {
		return Batch{Next: from}, nil
	}
	b := Batch{Next: from, First: l.min, End: l.max}
	if from < l.min || from >= l.max {
		return b, nil
	}
	var taken []entry
	size, stop := 0, min(l.max, from+int64(sel.MaxScan))
scan:
	for b.Next < stop {
		page, err := l.read(&s.pages, b.Next, int(min(stop-b.Next, 64)))
		if err != nil {
			return b, err
		}
		for i := range len(page) / entrySize {
			e := entryAt(page, i)
			if len(taken) > 0 && (len(taken) >= sel.MaxCount || size+int(e.size) > sel.MaxBytes) {
				break scan
			}
			b.Next++
			if ok, err := s.selects(sel, e); err != nil {
				return b, err
			} else if ok {
				taken = append(taken, e)
				size += int(e.size)
			}
		}
	}
	var err error
	b.Count = len(taken)
	b.Records, err = s.log.appendRecords(nil, taken...)
	return b, err
}

func (s *Store) selects(sel Selection, e entry) (bool, error) {
	if sel.Tag != nil && !sel.Tag(e.hash) {
		return false, nil
	}
	if sel.Record == nil {
		return true, nil
	}
	r, err := s.record(e)
	return err == nil && sel.Record(&r), err
}

func (s *Store) record(e entry) (protocol.Record, error) {
	raw, err := s.log.appendRecords(nil, e)
	if err != nil {
		return protocol.Record{}, err
	}
	return decode(raw)
}

func (s *Store) entry(q Queue, offset int64) (entry, error) {
	l := s.queues[q]
	if l == nil || offset < l.min || offset >= l.max {
		return entry{}, ErrNoRecord
	}
	return l.get(&s.pages, offset)
}

// Get returns the record at an offset of a queue.
func (s *Store) Get(q Queue, offset int64) (protocol.Record, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	e, err := s.entry(q, offset)
	if err != nil {
		return protocol.Record{}, err
	}
	return s.record(e)
}

// StoredAt returns the store time of the record at an offset of a queue, without reading the log.
func (s *Store) StoredAt(q Queue, offset int64) (int64, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	e, err := s.entry(q, offset)
	return e.storedAt, err
}

// At returns the record that starts at a log offset.
func (s *Store) At(logOffset int64) (protocol.Record, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	seg := s.log.holder(logOffset)
	if seg == nil {
		return protocol.Record{}, ErrNoRecord
	}
	raw, err := seg.recordAt(logOffset)
	if err != nil {
		return protocol.Record{}, err
	}
	return decode(raw)
}

// Search returns the offset of the queue's first record stored at or after a time, or else the queue's end.
func (s *Store) Search(q Queue, at int64) (int64, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	l := s.queues[q]
	if l == nil {
		return 0, nil
	}
	return l.search(&s.pages, func(e entry) bool { return e.storedAt >= at })
}
