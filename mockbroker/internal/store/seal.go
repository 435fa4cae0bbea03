package store

import (
	"encoding/binary"
	"hash/crc32"

	"github.com/rocketmq/rocketmq/internal/protocol"
)

// Positions in RocketMQ's record layout that are the same for every record.
const (
	logOffsetAt   = 28
	headSize      = logOffsetAt + 8
	maxRecordSize = 1 << 30
)

// checksum uses another polynomial than the body's own CRC, so that the two cannot cancel out.
func checksum(b []byte) uint32 { return crc32.Checksum(b, crc32.MakeTable(crc32.Castagnoli)) }

// seal prepares a record for the disk. RocketMQ's CRC covers only the body, so a checksum of the whole record
// replaces the upper half of its log offset, which the record's position gives anyway.
func seal(record []byte) {
	binary.BigEndian.PutUint32(record[logOffsetAt:], checksum(record))
}

// unseal undoes seal, and reports whether the record is the one that was written at logOffset.
func unseal(record []byte, logOffset int64) bool {
	sum := binary.BigEndian.Uint32(record[logOffsetAt:])
	binary.BigEndian.PutUint32(record[logOffsetAt:], uint32(logOffset>>32))
	return checksum(record) == sum
}

// claimedSize returns the size of the record that starts with head, or 0 if no record written at logOffset starts so.
func claimedSize(head []byte, logOffset int64) int {
	size := binary.BigEndian.Uint32(head)
	if size < protocol.MinRecordBytes || size > maxRecordSize || binary.BigEndian.Uint32(head[logOffsetAt+4:]) != uint32(logOffset) {
		return 0
	}
	return int(size)
}
