// Package slowlink puts a link with a low rate between a client and its servers. It passes bytes on a few at a time,
// and knows nothing of frames. As on a real network, what it has not yet carried waits in the sender's socket.
package slowlink

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rocketmq/rocketmq/internal/memnet"
)

const (
	// Mbit is a rate of one megabit a second, in bytes a second.
	Mbit = 1_000_000 / 8
	// pieceBytes is how much the link carries at once.
	pieceBytes = 16 << 10
	// catchUp is how much of a late wake-up is made good by the next pieces.
	catchUp = 10 * time.Millisecond
)

// A DialFunc is what rocketmq.Config.Dial takes.
type DialFunc = func(ctx context.Context, network, addr string) (net.Conn, error)

// A Link has one rate in each direction, which all its connections share.
type Link struct {
	// Up carries bytes to the servers, and Down to the client.
	Up, Down Direction

	dialServer DialFunc
	listener   net.Listener
	dialSelf   DialFunc
	dialTurn   chan struct{} // holds a token from dialSelf to Accept, so that the two ends belong together

	lifetime context.Context
	pumps    sync.WaitGroup
}

// New returns a link that ends with the test. With an inMemory dialer, such as that of a mock in a bubble, it uses no
// sockets. With nil, the client gets a real TCP connection on loopback.
func New(t testing.TB, bytesPerSecond int, inMemory DialFunc) *Link {
	t.Helper()
	l := &Link{dialTurn: make(chan struct{}, 1)}
	l.Up.SetRate(bytesPerSecond)
	l.Down.SetRate(bytesPerSecond)

	listen := net.Listen
	l.dialSelf = new(net.Dialer).DialContext
	l.dialServer = l.dialSelf
	if inMemory != nil {
		network := new(memnet.Network)
		listen, l.dialSelf, l.dialServer = network.Listen, network.Dial, inMemory
	}
	listener, err := listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	l.listener = listener

	lifetime, end := context.WithCancel(context.Background())
	l.lifetime = lifetime
	t.Cleanup(func() {
		end()
		listener.Close()
		l.pumps.Wait()
	})
	return l
}

// Dial connects to addr over the link.
func (l *Link) Dial(ctx context.Context, network, addr string) (net.Conn, error) {
	server, err := l.dialServer(ctx, network, addr)
	if err != nil {
		return nil, err
	}
	near, far, err := l.newPair()
	if err != nil {
		server.Close()
		return nil, err
	}
	connected, disconnect := context.WithCancel(l.lifetime)
	l.pumps.Go(func() {
		defer disconnect()
		l.Up.pump(server, far)
	})
	l.pumps.Go(func() {
		defer disconnect()
		l.Down.pump(far, server)
	})
	l.pumps.Go(func() {
		<-connected.Done()
		server.Close()
		far.Close()
	})
	return near, nil
}

func (l *Link) newPair() (near, far net.Conn, err error) {
	l.dialTurn <- struct{}{}
	defer func() { <-l.dialTurn }()
	near, err = l.dialSelf(l.lifetime, "tcp", l.listener.Addr().String())
	if err != nil {
		return nil, nil, err
	}
	far, err = l.listener.Accept()
	if err != nil {
		near.Close()
		return nil, nil, err
	}
	return near, far, nil
}

// A Direction is one half of a Link.
type Direction struct {
	bytesPerSecond atomic.Int64
	carried        atomic.Int64

	mu     sync.Mutex // guards freeAt
	freeAt time.Time  // when the pieces so far have been carried
}

// SetRate changes the rate from the next piece on. At zero, the direction is dead: it throws away what it gets.
func (d *Direction) SetRate(bytesPerSecond int) { d.bytesPerSecond.Store(int64(bytesPerSecond)) }

// Carried returns how many bytes have crossed.
func (d *Direction) Carried() int { return int(d.carried.Load()) }

func (d *Direction) pump(to, from net.Conn) {
	piece := make([]byte, pieceBytes)
	for {
		n, err := from.Read(piece)
		if err != nil {
			return
		}
		rate := d.bytesPerSecond.Load()
		if rate == 0 {
			continue
		}
		time.Sleep(time.Until(d.book(time.Duration(n) * time.Second / time.Duration(rate))))
		d.carried.Add(int64(n))
		if _, err := to.Write(piece[:n]); err != nil {
			return
		}
	}
}

// book reserves the direction for that long, and returns when that time ends.
func (d *Direction) book(span time.Duration) time.Time {
	d.mu.Lock()
	defer d.mu.Unlock()
	if earliest := time.Now().Add(-catchUp); d.freeAt.Before(earliest) {
		d.freeAt = earliest
	}
	d.freeAt = d.freeAt.Add(span)
	return d.freeAt
}
