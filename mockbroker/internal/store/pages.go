package store

import (
	"encoding/binary"
	"fmt"
	"os"
	"sort"
)

const (
	entrySize   = 24
	pageEntries = 256
	pageSize    = entrySize * pageEntries
)

// An entry points at one record of the log.
type entry struct {
	logOffset int64
	size      int32
	hash      int32 // of the tag in a queue, of the key in the index
	storedAt  int64
}

func (e entry) append(b []byte) []byte {
	b = binary.BigEndian.AppendUint64(b, uint64(e.logOffset))
	b = binary.BigEndian.AppendUint32(b, uint32(e.size))
	b = binary.BigEndian.AppendUint32(b, uint32(e.hash))
	return binary.BigEndian.AppendUint64(b, uint64(e.storedAt))
}

func entryAt(b []byte, i int) entry {
	b = b[i*entrySize:]
	return entry{
		logOffset: int64(binary.BigEndian.Uint64(b)),
		size:      int32(binary.BigEndian.Uint32(b[8:])),
		hash:      int32(binary.BigEndian.Uint32(b[12:])),
		storedAt:  int64(binary.BigEndian.Uint64(b[16:])),
	}
}

// A pageFile holds the full pages of every list, so that any number of queues costs one descriptor and no
// name ever becomes a path.
type pageFile struct {
	file *os.File
	end  int64
	free []int64
}

func (f *pageFile) write(page []byte) (int64, error) {
	at := f.end
	if len(f.free) > 0 {
		at = f.free[len(f.free)-1]
	}
	if _, err := f.file.WriteAt(page, at); err != nil {
		return 0, err
	}
	if at == f.end {
		f.end += pageSize
	} else {
		f.free = f.free[:len(f.free)-1]
	}
	return at, nil
}

// A list is a sequence of entries in log order, numbered from min up to max. Only its unfinished last page is in memory.
type list struct {
	min, max int64
	base     int64   // the number of the first entry of pages[0]
	pages    []int64 // positions in the page file
	tail     []byte
}

func newList(first int64) *list { return &list{min: first, max: first, base: first} }

// add always takes the entry. An error means that a full page stays in memory until a later add can write it.
func (l *list) add(f *pageFile, e entry) error {
	l.tail = e.append(l.tail)
	l.max++
	for len(l.tail) >= pageSize {
		at, err := f.write(l.tail[:pageSize])
		if err != nil {
			return err
		}
		l.pages = append(l.pages, at)
		l.tail = l.tail[:copy(l.tail, l.tail[pageSize:])]
	}
	return nil
}

// read returns encoded entries from number i: at least one, at most n, and never past the end of a page.
func (l *list) read(f *pageFile, i int64, n int) ([]byte, error) {
	rel := i - l.base
	if page := rel / pageEntries; page < int64(len(l.pages)) {
		within := int(rel % pageEntries)
		b := make([]byte, min(n, pageEntries-within)*entrySize)
		if _, err := f.file.ReadAt(b, l.pages[page]+int64(within*entrySize)); err != nil {
			return nil, fmt.Errorf("read %s: %w", f.file.Name(), err)
		}
		return b, nil
	}
	b := l.tail[int(rel-int64(len(l.pages))*pageEntries)*entrySize:]
	return b[:min(len(b)/entrySize, n)*entrySize], nil
}

func (l *list) get(f *pageFile, i int64) (entry, error) {
	b, err := l.read(f, i, 1)
	if err != nil {
		return entry{}, err
	}
	return entryAt(b, 0), nil
}

// search returns the number of the first entry for which reached holds, or max.
func (l *list) search(f *pageFile, reached func(entry) bool) (int64, error) {
	var failure error
	n := sort.Search(int(l.max-l.min), func(i int) bool {
		e, err := l.get(f, l.min+int64(i))
		if err != nil {
			failure = err
		}
		return reached(e)
	})
	return l.min + int64(n), failure
}

// trim forgets the entries before number first.
func (l *list) trim(f *pageFile, first int64) {
	l.min = first
	for len(l.pages) > 0 && l.base+pageEntries <= first {
		f.free = append(f.free, l.pages[0])
		l.pages = l.pages[1:]
		l.base += pageEntries
	}
}
