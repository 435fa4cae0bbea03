package protocol

import (
	"crypto/rand"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"net/netip"
	"os"
	"sync/atomic"
	"time"

	"github.com/rocketmq/rocketmq"
)

// IDLength is the length of the ids that an IDSource makes.
const IDLength = 32

// An IDSource makes message ids in Java's layout, whose time part RocketMQ's tools use to narrow a search.
// It is safe for concurrent use.
type IDSource struct {
	prefix  [10]byte // address, process id, random
	counter atomic.Uint32
	latest  atomic.Int64 // in Unix milliseconds
	month   atomic.Pointer[month]
}

// month is a span of Unix milliseconds.
type month struct{ start, end int64 }

// NewIDSource returns a source whose ids differ from those of any other, even on the same host and process id.
func NewIDSource(host netip.Addr) *IDSource {
	s := new(IDSource)
	ip := host.As16()
	copy(s.prefix[:], ip[12:])
	binary.BigEndian.PutUint16(s.prefix[4:], uint16(os.Getpid()))
	_, _ = rand.Read(s.prefix[6:]) // never fails
	s.month.Store(new(month))
	return s
}

// Next returns a new id. now may be stale: it is replaced if a later time was seen, since the counter may have
// wrapped around meanwhile.
func (s *IDSource) Next(now time.Time) string {
	latest := s.latest.Load()
	if now.UnixMilli() < latest {
		now = time.Now()
	}
	ms, m := now.UnixMilli(), s.month.Load()
	if ms != latest {
		s.latest.CompareAndSwap(latest, ms)
	}
	if ms < m.start || ms >= m.end {
		first := time.Date(now.Year(), now.Month(), 1, 0, 0, 0, 0, now.Location())
		m = &month{first.UnixMilli(), first.AddDate(0, 1, 0).UnixMilli()}
		s.month.Store(m)
	}
	var raw [IDLength / 2]byte
	copy(raw[:], s.prefix[:])
	binary.BigEndian.PutUint32(raw[10:], uint32(ms-m.start))
	binary.BigEndian.PutUint16(raw[14:], uint16(s.counter.Add(1)))
	var id [IDLength]byte
	return string(appendUpperHex(id[:0], raw[:]))
}

// AppendOffsetID appends the broker's id for a stored message.
func AppendOffsetID(dst []byte, store netip.AddrPort, logOffset int64) []byte {
	var raw [28]byte
	return appendUpperHex(dst, binary.BigEndian.AppendUint64(appendHost(raw[:0], store), uint64(logOffset)))
}

// ParseOffsetID undoes AppendOffsetID. A producer's id has the same shape, and may parse too.
func ParseOffsetID(id string) (store netip.AddrPort, logOffset int64, err error) {
	raw, err := hex.DecodeString(id)
	if err != nil || len(raw) != 16 && len(raw) != 28 {
		return store, 0, fmt.Errorf("%w: offset id %.60q is not 32 or 56 hex digits", rocketmq.ErrInvalid, id)
	}
	in := reader{data: raw}
	return in.host(len(raw) == 28), in.int64(), nil
}

func appendUpperHex(dst, raw []byte) []byte {
	const digits = "0123456789ABCDEF"
	for _, b := range raw {
		dst = append(dst, digits[b>>4], digits[b&0xF])
	}
	return dst
}
