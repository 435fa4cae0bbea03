package protocol

import (
	"encoding/binary"
	"fmt"
)

// EntryOverhead is what a batch entry takes beyond its body and properties.
const EntryOverhead = 22

// MaxBatchEntries is the most that a client puts in one request. 5.x miscounts offsets in far larger batches.
const MaxBatchEntries = 1024

// An Entry is one message in the body of a batch.
type Entry struct {
	Flag             int32
	Body, Properties []byte
}

// Append encodes e. The extra properties go after e's own, which must end in a separator.
func (e Entry) Append(dst, extra []byte) []byte {
	be, properties := binary.BigEndian, len(e.Properties)+len(extra)
	dst = be.AppendUint32(dst, uint32(EntryOverhead+len(e.Body)+properties))
	dst = be.AppendUint64(dst, 0) // magic and checksum, which the broker fills in
	dst = be.AppendUint32(dst, uint32(e.Flag))
	dst = append(be.AppendUint32(dst, uint32(len(e.Body))), e.Body...)
	return append(append(be.AppendUint16(dst, uint16(properties)), e.Properties...), extra...)
}

// DecodeBatch returns the entries of a batch body. They point into it.
func DecodeBatch(body []byte) ([]Entry, error) {
	var entries []Entry
	for in := (reader{data: body}); len(in.data) > 0; {
		in.bytes(12) // brokers go by the inner lengths, not by the entry's size
		e := Entry{Flag: in.int32()}
		e.Body = in.bytes(int(in.int32()))
		e.Properties = in.bytes(in.uint16())
		if in.short {
			return nil, fmt.Errorf("batch entry %d runs past the end of the body", len(entries))
		}
		entries = append(entries, e)
	}
	return entries, nil
}
