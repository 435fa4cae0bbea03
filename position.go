package rocketmq

import (
	"strconv"
	"time"
)

// A Position is a place in a queue. Positions can be compared with ==, and the zero value is Latest().
type Position struct {
	kind  positionKind
	value int64
}

type positionKind uint8

const (
	latest positionKind = iota
	earliest
	atTime
	atOffset
)

// Latest is the end of a queue. A reader that starts there gets only new messages.
func Latest() Position { return Position{} }

// Earliest is the oldest message that the broker still holds.
func Earliest() Position { return Position{kind: earliest} }

// AtTime is the first message stored at or after t, to the millisecond.
func AtTime(t time.Time) Position { return Position{atTime, t.UnixMilli()} }

// AtOffset is the message with offset n.
func AtOffset(n int64) Position { return Position{atOffset, n} }

// Time returns the time of a position made by AtTime. For any other position, it returns false.
func (p Position) Time() (time.Time, bool) {
	if p.kind != atTime {
		return time.Time{}, false
	}
	return time.UnixMilli(p.value), true
}

// Offset returns the offset of a position made by AtOffset. For any other position, it returns false.
func (p Position) Offset() (int64, bool) {
	if p.kind != atOffset {
		return 0, false
	}
	return p.value, true
}

// String describes p for people.
func (p Position) String() string {
	switch p.kind {
	case earliest:
		return "earliest"
	case atTime:
		return time.UnixMilli(p.value).UTC().Format(time.RFC3339Nano)
	case atOffset:
		return "offset " + strconv.FormatInt(p.value, 10)
	default:
		return "latest"
	}
}
