package protocol

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"net/netip"
)

// The magic numbers of a stored message. The second form has two bytes for the topic's length.
const (
	MagicV1 = 0xDAA320A7
	MagicV2 = 0xDAA320AB
)

// MinRecordBytes is the size of a record with IPv4 hosts and no body, topic or properties.
const MinRecordBytes = 91

// ErrBadRecordSize is a size field that does not fit the data, so that the next record cannot be found either.
var ErrBadRecordSize = errors.New("stored message has an impossible size")

// A Record is a message as a broker stores and serves it.
type Record struct {
	BodyCRC                uint32 // Append computes its own
	QueueID, Flag          int32
	QueueOffset, LogOffset int64
	SysFlag                int32 // Append sets the two IPv6 bits from the hosts
	BornTime, StoreTime    int64
	BornHost, StoreHost    netip.AddrPort
	Reconsumes             int32
	PreparedOffset         int64

	Body, Topic, Properties []byte
}

// BodyCRC is the checksum of a body as it is stored.
func BodyCRC(body []byte) uint32 { return crc32.ChecksumIEEE(body) & math.MaxInt32 }

// Size returns the number of bytes that Append adds.
func (r *Record) Size() int {
	size := MinRecordBytes + len(r.Body) + len(r.Topic) + len(r.Properties)
	if r.BornHost.Addr().Is6() {
		size += 12
	}
	if r.StoreHost.Addr().Is6() {
		size += 12
	}
	if len(r.Topic) > MaxTopicLength {
		size++
	}
	return size
}

// Append encodes r, whose properties must fit MaxPropertiesBytes.
func (r *Record) Append(dst []byte) []byte {
	magic, sysFlag := uint32(MagicV1), r.SysFlag&^(FlagBornHostV6|FlagStoreHostV6)
	if len(r.Topic) > MaxTopicLength {
		magic = MagicV2
	}
	if r.BornHost.Addr().Is6() {
		sysFlag |= FlagBornHostV6
	}
	if r.StoreHost.Addr().Is6() {
		sysFlag |= FlagStoreHostV6
	}
	be := binary.BigEndian
	dst = be.AppendUint32(dst, uint32(r.Size()))
	dst = be.AppendUint32(dst, magic)
	dst = be.AppendUint32(dst, BodyCRC(r.Body))
	dst = be.AppendUint32(dst, uint32(r.QueueID))
	dst = be.AppendUint32(dst, uint32(r.Flag))
	dst = be.AppendUint64(dst, uint64(r.QueueOffset))
	dst = be.AppendUint64(dst, uint64(r.LogOffset))
	dst = be.AppendUint32(dst, uint32(sysFlag))
	dst = appendHost(be.AppendUint64(dst, uint64(r.BornTime)), r.BornHost)
	dst = appendHost(be.AppendUint64(dst, uint64(r.StoreTime)), r.StoreHost)
	dst = be.AppendUint32(dst, uint32(r.Reconsumes))
	dst = be.AppendUint64(dst, uint64(r.PreparedOffset))
	dst = append(be.AppendUint32(dst, uint32(len(r.Body))), r.Body...)
	if magic == MagicV2 {
		dst = append(dst, byte(len(r.Topic)>>8))
	}
	dst = append(append(dst, byte(len(r.Topic))), r.Topic...)
	return append(be.AppendUint16(dst, uint16(len(r.Properties))), r.Properties...)
}

func appendHost(dst []byte, host netip.AddrPort) []byte {
	addr := host.Addr()
	if !addr.IsValid() {
		addr = netip.IPv4Unspecified()
	}
	ip := addr.As16()
	return binary.BigEndian.AppendUint32(append(dst, ip[16-addr.BitLen()/8:]...), uint32(host.Port()))
}

// Decode reads the record at the start of data into r, whose slices then point into data, and returns its size.
// After any error but ErrBadRecordSize the size still leads to the next record, and r holds both offsets.
func (r *Record) Decode(data []byte) (size int, err error) {
	in := reader{data: data}
	size = int(in.int32())
	if size < MinRecordBytes || size > len(data) {
		return 0, fmt.Errorf("%w: %d, with %d bytes left", ErrBadRecordSize, size, len(data))
	}
	in.data = data[4:size]
	magic := uint32(in.int32())
	r.BodyCRC = uint32(in.int32())
	r.QueueID, r.Flag = in.int32(), in.int32()
	r.QueueOffset, r.LogOffset = in.int64(), in.int64()
	r.SysFlag = in.int32()
	r.BornTime, r.BornHost = in.int64(), in.host(r.SysFlag&FlagBornHostV6 != 0)
	r.StoreTime, r.StoreHost = in.int64(), in.host(r.SysFlag&FlagStoreHostV6 != 0)
	r.Reconsumes, r.PreparedOffset = in.int32(), in.int64()
	r.Body = in.bytes(int(in.int32()))
	if magic == MagicV2 {
		r.Topic = in.bytes(in.uint16())
	} else {
		r.Topic = in.bytes(int(in.fixed(1)[0]))
	}
	r.Properties = in.bytes(in.uint16())

	switch {
	case magic != MagicV1 && magic != MagicV2:
		err = fmt.Errorf("stored message has the unknown magic number %#x", magic)
	case in.short || len(in.data) > 0:
		err = fmt.Errorf("stored message's parts do not add up to its size of %d bytes", size)
	}
	if err != nil {
		r.Body, r.Topic, r.Properties = nil, nil, nil
	}
	return size, err
}

// A reader takes big-endian values off data. Past the end it yields zeros and sets short.
type reader struct {
	data  []byte
	short bool
}

var zeros [16]byte

func (r *reader) bytes(n int) []byte {
	if n < 0 || n > len(r.data) {
		r.data, r.short = nil, true
		return nil
	}
	b := r.data[:n:n] // capped, so that appending to a body cannot reach its neighbour
	r.data = r.data[n:]
	return b
}

func (r *reader) fixed(n int) []byte {
	if b := r.bytes(n); b != nil {
		return b
	}
	return zeros[:n]
}

func (r *reader) uint16() int  { return int(binary.BigEndian.Uint16(r.fixed(2))) }
func (r *reader) int32() int32 { return int32(binary.BigEndian.Uint32(r.fixed(4))) }
func (r *reader) int64() int64 { return int64(binary.BigEndian.Uint64(r.fixed(8))) }

func (r *reader) host(v6 bool) netip.AddrPort {
	var addr netip.Addr
	if v6 {
		addr = netip.AddrFrom16([16]byte(r.fixed(16)))
	} else {
		addr = netip.AddrFrom4([4]byte(r.fixed(4)))
	}
	return netip.AddrPortFrom(addr, uint16(r.int32()))
}
