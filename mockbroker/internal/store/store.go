// Package store keeps a mock broker's messages on disk: a segmented commit log, a consume queue for each queue,
// a key index, and a journal for everything else.
//
// The log and the journal are the truth, and a write to either has reached the operating system when its call returns.
// The queues and the index live in one scratch file, which Open rebuilds from the log.
package store

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/gofrs/flock"
)

const (
	// A store begins with the first format, and keeps it until RaiseFormat is called.
	firstFormat  = 1
	newestFormat = 2

	formatPrefix = "mockbroker store "
	fileMode     = 0o600

	// The store's own tables in the journal.
	floorTable   = "floor"   // a queue's next offset, once all its records have expired
	droppedTable = "dropped" // the log offset before which a topic's records belong to no queue
)

var (
	// ErrDamaged means that a file does not hold what was written to it.
	ErrDamaged = errors.New("damaged")
	// ErrNoRecord means that no record starts at a log offset, or that a queue has none at an offset.
	ErrNoRecord = errors.New("no record at that offset")

	errChecksum = errors.New("checksum mismatch")
)

func damaged(path string, at int64, cause error) error {
	return fmt.Errorf("%s is %w at byte %d: %w", path, ErrDamaged, at, cause)
}

// Options say when the log starts a new segment.
type Options struct {
	SegmentBytes int64         // 64 MiB; one append is never split
	SegmentSpan  time.Duration // between a segment's first and last store time; zero is no limit
}

// A Queue names one consume queue.
type Queue struct {
	Topic string
	ID    int
}

func (q Queue) key() string { return strconv.Itoa(q.ID) + " " + q.Topic }

// A Store is safe for concurrent use. Its times are Unix milliseconds.
type Store struct {
	State State

	opts Options
	lock *flock.Flock

	mu       sync.RWMutex
	format   int
	log      commitLog
	pages    pageFile
	queues   map[Queue]*list
	index    [indexBuckets]list
	storedAt int64 // of the newest record
	buf      []byte
	failure  error // of the scratch file; refuses further appends, so that memory stays bounded
}

// Open opens the store in dir, or creates it. It cuts a torn tail off the log. A store that is in use, has a newer
// format, or is damaged anywhere else is refused and left as it is.
func Open(dir string, opts Options) (*Store, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	formatPath := filepath.Join(dir, "format")
	format, err := readFormat(formatPath)
	if err != nil {
		return nil, err
	}
	opts.SegmentBytes = cmp.Or(opts.SegmentBytes, 64<<20)
	s := &Store{
		State:  State{path: filepath.Join(dir, "state")},
		opts:   opts,
		format: format,
		lock:   flock.New(filepath.Join(dir, "lock")),
		log:    commitLog{dir: dir},
		queues: map[Queue]*list{},
	}
	if locked, err := s.lock.TryLock(); err != nil {
		return nil, fmt.Errorf("lock %s: %w", s.lock.Path(), err)
	} else if !locked {
		return nil, fmt.Errorf("%s is held by another mock broker", s.lock.Path())
	}
	if err := s.recover(formatPath, format > 0); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// readFormat returns 0 if the file is missing.
func readFormat(path string) (int, error) {
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	}
	if err != nil {
		return 0, err
	}
	number, ours := strings.CutPrefix(strings.TrimSpace(string(text)), formatPrefix)
	version, err := strconv.Atoi(number)
	if !ours || err != nil || version < firstFormat {
		return 0, damaged(path, 0, errors.New("it names no store format"))
	}
	if version > newestFormat {
		return 0, fmt.Errorf("%s names store format %d, and this version reads up to %d", path, version, newestFormat)
	}
	return version, nil
}

// RaiseFormat marks the store as one of at least that format. Call it before writing what a reader of an older format
// would misread. Such a reader then refuses the store.
func (s *Store) RaiseFormat(format int) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.format >= format {
		return nil
	}
	if err := replaceFile(filepath.Join(s.log.dir, "format"), fmt.Appendf(nil, "%s%d\n", formatPrefix, format)); err != nil {
		return err
	}
	s.format = format
	return nil
}

// recover checks everything before it writes anything.
func (s *Store) recover(formatPath string, hasFormat bool) error {
	if err := errors.Join(s.log.open(), s.State.load()); err != nil {
		return err
	}
	if !hasFormat && (len(s.log.segments) > 0 || s.State.size > 0) {
		return fmt.Errorf("%s is missing from a folder that holds data", formatPath)
	}
	if err := s.log.verify(func(raw []byte) error { _, err := decode(raw); return err }); err != nil {
		return err
	}

	if !hasFormat {
		if err := s.RaiseFormat(firstFormat); err != nil {
			return err
		}
	}
	var err error
	if len(s.log.segments) == 0 {
		err = s.log.roll()
	} else {
		err = s.log.last().file.Truncate(s.log.last().size)
	}
	if err := errors.Join(err, s.State.open()); err != nil {
		return err
	}
	if s.pages.file, err = os.OpenFile(filepath.Join(s.log.dir, "queues"), os.O_RDWR|os.O_CREATE|os.O_TRUNC, fileMode); err != nil {
		return err
	}
	return s.rebuild()
}

// rebuild fills the queues and the index from the log.
func (s *Store) rebuild() error {
	dropped := map[string]int64{}
	for topic, text := range s.State.Table(droppedTable) {
		at, _ := strconv.ParseInt(text, 10, 64)
		// A log that lost its tail must not take the topic's next records for old ones.
		dropped[topic] = min(at, s.log.last().end())
		if err := s.State.Set(droppedTable, topic, strconv.FormatInt(dropped[topic], 10)); err != nil {
			return err
		}
	}
	for _, seg := range s.log.segments {
		_, err := seg.scan(func(raw []byte) error {
			r, err := decode(raw)
			if err == nil && r.LogOffset >= dropped[string(r.Topic)] {
				s.dispatch(&r, len(raw))
			}
			s.noteTime(seg, r.StoreTime)
			return err
		})
		if err := cmp.Or(err, s.failure); err != nil {
			return err
		}
	}
	for key, text := range s.State.Table(floorTable) {
		id, topic, _ := strings.Cut(key, " ")
		q := Queue{Topic: topic}
		q.ID, _ = strconv.Atoi(id)
		if s.queues[q] == nil {
			floor, _ := strconv.ParseInt(text, 10, 64)
			s.queues[q] = newList(floor)
		}
	}
	return nil
}

// Close releases the folder.
func (s *Store) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	err := errors.Join(s.log.close(), s.State.close())
	if s.pages.file != nil {
		err = errors.Join(err, s.pages.file.Close(), os.Remove(s.pages.file.Name()))
	}
	return errors.Join(err, s.lock.Unlock())
}
