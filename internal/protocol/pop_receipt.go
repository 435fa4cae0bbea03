package protocol

import (
	"fmt"
	"strconv"
	"strings"
)

// A Receipt names one delivery of a popped message. It is needed to acknowledge the message, or to change its invisible time.
type Receipt struct {
	Checkpoint
	// StartOffset is where the checkpoint begins in the queue. It need not be the offset of a message.
	StartOffset int64
	Marker      Marker
	Broker      string
	QueueID     int32
	Offset      int64
}

// String returns the form that requests and PropReceipt carry.
func (r Receipt) String() string {
	return fmt.Sprintf("%d %d %d %d %d %s %d %d",
		r.StartOffset, r.PopTime, r.InvisibleMillis, r.ReviveQueue, r.Marker, r.Broker, r.QueueID, r.Offset)
}

// ParseReceipt undoes String.
func ParseReceipt(text string) (Receipt, error) {
	in := wordReader{rest: text}
	var r Receipt
	r.StartOffset = in.int64()
	r.PopTime = in.int64()
	r.InvisibleMillis = in.int64()
	r.ReviveQueue = in.int32()
	r.Marker = in.marker()
	r.Broker = in.word()
	r.QueueID = in.int32()
	r.Offset = in.int64()
	if in.isMalformed {
		return Receipt{}, fmt.Errorf("the receipt %.120q is malformed", text)
	}
	return r, nil
}

// Changed returns the receipt that replaces r, after a change of the invisible time was answered with c.
func (r Receipt) Changed(c Checkpoint) Receipt {
	r.Checkpoint = c
	r.StartOffset = r.Offset
	return r
}

// StartOffset finds a queue in StartOffsets.
func (h *PopResponse) StartOffset(m Marker, queueID int32) (int64, error) {
	for entry := range strings.SplitSeq(h.StartOffsets, ";") {
		in := wordReader{rest: entry}
		entryMarker := in.marker()
		entryQueue := in.int32()
		offset := in.int64()
		if !in.isMalformed && entryMarker == m && entryQueue == queueID {
			return offset, nil
		}
	}
	return 0, fmt.Errorf("startOffsetInfo %.120q has no entry for queue %d with marker %d", h.StartOffsets, queueID, m)
}

// A wordReader takes words off a text. After a word that is missing or wrong, isMalformed stays set.
type wordReader struct {
	rest        string
	isMalformed bool
}

func (r *wordReader) word() string {
	var word string
	word, r.rest, _ = strings.Cut(r.rest, " ")
	if word == "" {
		r.isMalformed = true
	}
	return word
}

func (r *wordReader) number(bits int) int64 {
	n, err := strconv.ParseInt(r.word(), 10, bits)
	if err != nil {
		r.isMalformed = true
	}
	return n
}

func (r *wordReader) int64() int64 { return r.number(64) }
func (r *wordReader) int32() int32 { return int32(r.number(32)) }

func (r *wordReader) marker() Marker {
	m := Marker(r.int32())
	if m < MarkerPlain || m > MarkerRetryV2 {
		r.isMalformed = true
	}
	return m
}
