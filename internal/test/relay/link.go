package relay

import (
	"bufio"
	"context"
	"encoding/binary"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// maxPieceBytes is the most of one frame that travels together.
	maxPieceBytes = 32 << 10
	// window is how many pieces may be on their way in one direction, after which the sender has to wait.
	window = 4096
	// maxFrameBytes is above what any RocketMQ peer accepts.
	maxFrameBytes = 32 << 20
)

// A link is a client's connection, and the one to the server that goes with it.
type link struct {
	relay *Relay
	lot   float64 // a fault hits the link if this is below its share
	life  context.Context
	end   context.CancelFunc

	abandoned bool // the client closed it in a blackhole; guarded by the relay's mutex
}

// A piece is a frame, or a part of a large one.
type piece struct {
	bytes []byte
	first bool // of its frame
	read  time.Time
}

type direction uint8

const (
	toServer direction = iota
	toClient
)

// A stream holds what is on its way in one direction of a link.
type stream struct {
	direction direction
	pieces    chan piece
	bytes     atomic.Int64  // in pieces, and in the one that is being written
	written   chan struct{} // gets a token after each piece
}

func newStream(d direction) *stream {
	return &stream{direction: d, pieces: make(chan piece, window), written: make(chan struct{}, 1)}
}

func (l *link) run(client net.Conn) {
	var pumps sync.WaitGroup
	defer pumps.Wait()
	defer client.Close()
	defer l.end()

	requests, replies := newStream(toServer), newStream(toClient)
	pumps.Go(func() {
		l.read(client, requests)
		if fault, _ := l.state(); fault.Blackhole {
			l.abandon()
		}
		close(requests.pieces)
	})
	if _, ok := l.pass(time.Now()); !ok {
		return
	}
	server, err := new(net.Dialer).DialContext(l.life, "tcp", l.relay.target)
	if err != nil {
		return
	}
	defer server.Close()
	pumps.Go(func() { l.read(server, replies); close(replies.pieces) })
	pumps.Go(func() { l.write(server, requests) })
	pumps.Go(func() { l.write(client, replies) })
	<-l.life.Done()
}

// abandon ends the link once the blackhole is over.
func (l *link) abandon() {
	l.relay.mu.Lock()
	l.abandoned = true
	l.relay.mu.Unlock()
	l.pass(time.Now())
	l.end()
}

func (l *link) read(from net.Conn, to *stream) {
	in := bufio.NewReaderSize(from, maxPieceBytes)
	for left := 0; l.awaitRoom(to); {
		p := piece{first: left == 0}
		if p.first {
			prefix, err := in.Peek(4)
			if err != nil || binary.BigEndian.Uint32(prefix) > maxFrameBytes {
				return
			}
			left = 4 + int(binary.BigEndian.Uint32(prefix))
		}
		p.bytes = make([]byte, min(left, maxPieceBytes))
		if _, err := io.ReadFull(in, p.bytes); err != nil {
			return
		}
		p.read = time.Now()
		left -= len(p.bytes)
		to.bytes.Add(int64(len(p.bytes)))
		select {
		case to.pieces <- p:
		case <-l.life.Done():
			return
		}
	}
}

func (l *link) write(to net.Conn, from *stream) {
	defer l.end()
	out := bufio.NewWriterSize(to, maxPieceBytes)
	frameIsLost := false
	for p := range from.pieces {
		if fault, _ := l.state(); (fault.Blackhole || fault.Delay > 0) && out.Flush() != nil {
			return
		}
		fault, ok := l.pass(p.read)
		if !ok {
			return
		}
		if p.first {
			frameIsLost = from.direction == toClient && fault.LoseReplies
		}
		if !frameIsLost && !l.transmit(out, p.bytes, from.direction) {
			return
		}
		from.noteWritten(p)
		if len(from.pieces) == 0 && out.Flush() != nil {
			return
		}
	}
	l.pass(time.Now()) // a close travels like anything else
}

// state returns the faults that hit the link now, and a channel that is closed when they may have changed.
func (l *link) state() (Fault, <-chan struct{}) {
	l.relay.mu.Lock()
	defer l.relay.mu.Unlock()
	fault := l.relay.sum(l)
	if l.abandoned && !fault.Blackhole {
		l.end()
	}
	return fault, l.relay.changed
}

// pass waits until what was sent at a given time may arrive. ok is false if the link has ended.
func (l *link) pass(sent time.Time) (fault Fault, ok bool) {
	for {
		fault, changed := l.state()
		var due <-chan time.Time
		if !fault.Blackhole {
			wait := time.Until(sent.Add(fault.Delay))
			if wait <= 0 {
				return fault, l.life.Err() == nil
			}
			due = time.After(wait)
		}
		select {
		case <-due:
		case <-changed:
		case <-l.life.Done():
			return fault, false
		}
	}
}
