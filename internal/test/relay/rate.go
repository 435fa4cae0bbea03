package relay

import (
	"bufio"
	"time"
)

const (
	// turnLength is how long one connection may use a slow link while others wait.
	turnLength = 10 * time.Millisecond
	// catchUp is how much idle time a slow link may make up for. Without it, timers that fire late would lower the rate.
	catchUp = 20 * time.Millisecond
	// slowLinkBuffer is how many bytes of one connection may wait for a slow link, beyond those that a delay holds back.
	slowLinkBuffer = 64 << 10
)

func (f Fault) bytesIn(d time.Duration) int { return int(d.Seconds() * float64(f.BytesPerSecond)) }

// transmit writes bytes, no faster than the link allows. It reports false if the link has ended.
func (l *link) transmit(out *bufio.Writer, bytes []byte, d direction) bool {
	for len(bytes) > 0 {
		fault, changed := l.state()
		if fault.BytesPerSecond == 0 {
			_, err := out.Write(bytes)
			return err == nil
		}
		n := min(len(bytes), max(fault.bytesIn(turnLength), 1))
		select {
		case <-time.After(time.Until(l.relay.takeTurn(d, n, fault.BytesPerSecond))):
		case <-changed:
			continue
		case <-l.life.Done():
			return false
		}
		if _, ok := l.pass(time.Time{}); !ok { // a blackhole may have begun in the middle of the piece
			return false
		}
		_, _ = out.Write(bytes[:n]) // Flush repeats the error
		if out.Flush() != nil {
			return false
		}
		bytes = bytes[n:]
	}
	return true
}

// takeTurn returns when some bytes are through the slow link, behind those that have taken their turn before.
func (r *Relay) takeTurn(d direction, bytes, bytesPerSecond int) time.Time {
	r.mu.Lock()
	defer r.mu.Unlock()
	begin := time.Now().Add(-catchUp)
	if r.busyUntil[d].After(begin) {
		begin = r.busyUntil[d]
	}
	r.busyUntil[d] = begin.Add(time.Duration(bytes) * time.Second / time.Duration(bytesPerSecond))
	return r.busyUntil[d]
}

// awaitRoom holds up the reading of a stream that is too far ahead of a slow link. It reports false if the link has ended.
func (l *link) awaitRoom(s *stream) bool {
	for {
		fault, changed := l.state()
		if fault.BytesPerSecond == 0 || s.bytes.Load() < int64(slowLinkBuffer+fault.bytesIn(fault.Delay)) {
			return true
		}
		select {
		case <-s.written:
		case <-changed:
		case <-l.life.Done():
			return false
		}
	}
}

func (s *stream) noteWritten(p piece) {
	s.bytes.Add(-int64(len(p.bytes)))
	select {
	case s.written <- struct{}{}:
	default:
	}
}
