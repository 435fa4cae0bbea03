package relay

import (
	"bufio"
	"context"
	"encoding/binary"
	"io"
	"net"
	"sync"
	"time"
)

const (
	// window is how many frames may be on their way in one direction, after which the sender has to wait.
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

type frame struct {
	bytes []byte
	read  time.Time
}

func (l *link) run(client net.Conn) {
	var pumps sync.WaitGroup
	defer pumps.Wait()
	defer client.Close()
	defer l.end()

	requests, replies := make(chan frame, window), make(chan frame, window)
	pumps.Go(func() {
		l.read(client, requests)
		if fault, _ := l.state(); fault.Blackhole {
			l.abandon()
		}
		close(requests)
	})
	if _, ok := l.pass(time.Now()); !ok {
		return
	}
	server, err := new(net.Dialer).DialContext(l.life, "tcp", l.relay.target)
	if err != nil {
		return
	}
	defer server.Close()
	pumps.Go(func() { l.read(server, replies); close(replies) })
	pumps.Go(func() { l.write(server, requests, false) })
	pumps.Go(func() { l.write(client, replies, true) })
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

func (l *link) read(from net.Conn, to chan<- frame) {
	for in := bufio.NewReaderSize(from, 32<<10); ; {
		prefix, err := in.Peek(4)
		if err != nil || binary.BigEndian.Uint32(prefix) > maxFrameBytes {
			return
		}
		bytes := make([]byte, 4+binary.BigEndian.Uint32(prefix))
		if _, err := io.ReadFull(in, bytes); err != nil {
			return
		}
		select {
		case to <- frame{bytes, time.Now()}:
		case <-l.life.Done():
			return
		}
	}
}

func (l *link) write(to net.Conn, from <-chan frame, replies bool) {
	defer l.end()
	out := bufio.NewWriterSize(to, 32<<10)
	for f := range from {
		if fault, _ := l.state(); (fault.Blackhole || fault.Delay > 0) && out.Flush() != nil {
			return
		}
		fault, ok := l.pass(f.read)
		if !ok {
			return
		}
		if !replies || !fault.LoseReplies {
			_, _ = out.Write(f.bytes) // Flush repeats the error
		}
		if len(from) == 0 && out.Flush() != nil {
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
