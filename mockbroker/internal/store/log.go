package store

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sort"
	"strconv"
	"strings"

	"github.com/rocketmq/rocketmq/internal/protocol"
)

const segmentSuffix = ".log"

// A segment is one file of the log, named after the log offset of its first byte.
type segment struct {
	file           *os.File
	base, size     int64
	oldest, newest int64 // store times
}

func (s *segment) end() int64 { return s.base + s.size }

// A commitLog is the sequence of all records. Its segments have no gaps, and the last one takes the writes.
type commitLog struct {
	dir      string
	segments []*segment
}

// open opens the segments that exist, and changes nothing.
func (l *commitLog) open() error {
	files, err := os.ReadDir(l.dir)
	if err != nil {
		return err
	}
	for _, f := range files {
		digits, isLog := strings.CutSuffix(f.Name(), segmentSuffix)
		base, err := strconv.ParseUint(digits, 10, 62)
		if !isLog || len(digits) != 20 || err != nil {
			continue
		}
		file, err := os.OpenFile(filepath.Join(l.dir, f.Name()), os.O_RDWR, 0)
		if err != nil {
			return err
		}
		s := &segment{file: file, base: int64(base)}
		l.segments = append(l.segments, s)
		if s.size, err = file.Seek(0, io.SeekEnd); err != nil {
			return err
		}
	}
	return nil
}

func (l *commitLog) last() *segment { return l.segments[len(l.segments)-1] }

// verify reads every record and leaves a torn tail out of the last segment's size. It changes no file.
func (l *commitLog) verify(check func(record []byte) error) error {
	for i, s := range l.segments {
		if i > 0 && l.segments[i-1].end() != s.base {
			before := l.segments[i-1]
			return damaged(before.file.Name(), before.size, fmt.Errorf("the next segment, %s, does not start there", filepath.Base(s.file.Name())))
		}
		sound, err := s.scan(check)
		if err != nil {
			return err
		}
		if sound == s.size {
			continue
		}
		followed, err := s.hasRecordAfter(sound)
		if err != nil {
			return err
		}
		if followed || s != l.last() {
			return damaged(s.file.Name(), sound, errChecksum)
		}
		s.size = sound
	}
	return nil
}

// scan visits the records up to the first that is not whole, and returns where that one starts.
func (s *segment) scan(visit func(record []byte) error) (int64, error) {
	r := bufio.NewReaderSize(io.NewSectionReader(s.file, 0, s.size), int(min(s.size, 1<<20)))
	var record []byte
	var at int64
	for s.size-at >= protocol.MinRecordBytes {
		head, err := r.Peek(headSize)
		if err != nil {
			return at, err
		}
		size := claimedSize(head, s.base+at)
		if size == 0 || int64(size) > s.size-at {
			break
		}
		record = slices.Grow(record[:0], size)[:size]
		if _, err := io.ReadFull(r, record); err != nil {
			return at, err
		}
		if !unseal(record, s.base+at) {
			break
		}
		if err := visit(record); err != nil {
			return at, damaged(s.file.Name(), at, err)
		}
		at += int64(size)
	}
	return at, nil
}

// hasRecordAfter tells damage from a torn write: nothing whole can follow the latter.
func (s *segment) hasRecordAfter(bad int64) (bool, error) {
	r := bufio.NewReader(io.NewSectionReader(s.file, bad+1, s.size-bad-1))
	for at := bad + 1; s.size-at >= protocol.MinRecordBytes; at++ {
		head, err := r.Peek(headSize)
		if err != nil {
			return false, err
		}
		if claimedSize(head, s.base+at) != 0 {
			if _, err := s.recordAt(s.base + at); !errors.Is(err, ErrNoRecord) {
				return err == nil, err
			}
		}
		_, _ = r.Discard(1) // just peeked
	}
	return false, nil
}

// recordAt reads the record at an offset that may be anything.
func (s *segment) recordAt(logOffset int64) ([]byte, error) {
	room := s.end() - logOffset
	if room < protocol.MinRecordBytes {
		return nil, ErrNoRecord
	}
	var head [headSize]byte
	if _, err := s.file.ReadAt(head[:], logOffset-s.base); err != nil {
		return nil, err
	}
	size := claimedSize(head[:], logOffset)
	if size == 0 || int64(size) > room {
		return nil, ErrNoRecord
	}
	record := make([]byte, size)
	if _, err := s.file.ReadAt(record, logOffset-s.base); err != nil {
		return nil, err
	}
	if !unseal(record, logOffset) {
		return nil, ErrNoRecord
	}
	return record, nil
}

// holder returns the segment that logOffset falls in or after, or nil if it is before the log's start.
func (l *commitLog) holder(logOffset int64) *segment {
	i := sort.Search(len(l.segments), func(i int) bool { return l.segments[i].base > logOffset })
	if i == 0 {
		return nil
	}
	return l.segments[i-1]
}

// appendRecords adds the records of entries to dst, with one read for each run of neighbours.
func (l *commitLog) appendRecords(dst []byte, entries ...entry) ([]byte, error) {
	total := 0
	for _, e := range entries {
		total += int(e.size)
	}
	dst = slices.Grow(dst, total)
	for len(entries) > 0 {
		start := entries[0].logOffset
		s := l.holder(start)
		n, end := 0, start
		for ; n < len(entries) && entries[n].logOffset == end && end < s.end(); n++ {
			end += int64(entries[n].size)
		}
		if _, err := s.file.ReadAt(dst[len(dst):len(dst)+int(end-start)], start-s.base); err != nil {
			return nil, fmt.Errorf("read %s: %w", s.file.Name(), err)
		}
		for _, e := range entries[:n] {
			dst = dst[:len(dst)+int(e.size)]
			if !unseal(dst[len(dst)-int(e.size):], e.logOffset) {
				return nil, damaged(s.file.Name(), e.logOffset-s.base, errChecksum)
			}
		}
		entries = entries[n:]
	}
	return dst, nil
}

// write adds sealed records to the last segment, all or none.
func (l *commitLog) write(records []byte) error {
	s := l.last()
	if _, err := s.file.WriteAt(records, s.size); err != nil {
		return errors.Join(err, s.file.Truncate(s.size))
	}
	s.size += int64(len(records))
	return nil
}

// roll starts a new segment at the log's end.
func (l *commitLog) roll() error {
	var base int64
	if len(l.segments) > 0 {
		base = l.last().end()
	}
	file, err := os.OpenFile(filepath.Join(l.dir, fmt.Sprintf("%020d%s", base, segmentSuffix)), os.O_RDWR|os.O_CREATE|os.O_EXCL, fileMode)
	if err != nil {
		return err
	}
	l.segments = append(l.segments, &segment{file: file, base: base})
	return nil
}

// removeFirst deletes the oldest segment.
func (l *commitLog) removeFirst() error {
	file := l.segments[0].file
	l.segments = l.segments[1:]
	return errors.Join(file.Close(), os.Remove(file.Name()))
}

func (l *commitLog) close() (err error) {
	for _, s := range l.segments {
		err = errors.Join(err, s.file.Close())
	}
	return err
}
