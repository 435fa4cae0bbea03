// Package relay forwards TCP connections on loopback, and breaks them on request the way that networks do.
package relay

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"sync"
	"time"
)

// A Fault impairs connections until it is healed. Faults add up.
type Fault struct {
	// Share is the part of the connections that suffer, old and new alike. Zero is all of them.
	Share float64
	// Delay holds back everything, in both directions.
	Delay time.Duration
	// BytesPerSecond limits each direction. The connections that suffer share that rate, as they would share a slow link.
	// A large frame arrives bit by bit, and a sender that is too far ahead has to wait. Zero is no limit.
	// Of several limits, the lowest counts.
	BytesPerSecond int
	// Blackhole lets nothing through, not even a close. Afterwards a connection goes on where it was, unless the client
	// has given it up. Then what it had written is lost, and the server's side is closed.
	Blackhole bool
	// LoseReplies drops each whole frame that the server sends, and leaves the connection open.
	LoseReplies bool
	// Refuse closes connections, and new ones as they come.
	Refuse bool
}

// A Relay stands in front of one server of length-prefixed frames. It is safe for concurrent use.
type Relay struct {
	target   string
	listener net.Listener
	life     context.Context
	stop     context.CancelFunc
	workers  sync.WaitGroup

	mu        sync.Mutex
	random    *rand.Rand
	faults    map[*Fault]bool
	links     map[*link]bool
	changed   chan struct{} // closed and replaced when faults changes
	busyUntil [2]time.Time  // by direction: when the bytes that have had their turn on a slow link are through
}

// Listen starts a relay on a free loopback port. seed decides which connections a partial fault hits.
func Listen(target string, seed uint64) (*Relay, error) {
	if addr, err := netip.ParseAddrPort(target); err != nil || !addr.Addr().IsLoopback() {
		return nil, fmt.Errorf("relay: target %q is not a loopback IP and port", target)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, fmt.Errorf("relay: %w", err)
	}
	r := &Relay{
		target: target, listener: listener, random: rand.New(rand.NewPCG(seed, 0)),
		faults: map[*Fault]bool{}, links: map[*link]bool{}, changed: make(chan struct{}),
	}
	r.life, r.stop = context.WithCancel(context.Background())
	r.workers.Go(r.accept)
	return r, nil
}

// Addr is what clients dial.
func (r *Relay) Addr() string { return r.listener.Addr().String() }

// Close ends every connection, and waits for the relay's goroutines.
func (r *Relay) Close() {
	r.stop()
	r.listener.Close()
	r.workers.Wait()
}

// Impair starts a fault, and returns the function that ends it.
func (r *Relay) Impair(f Fault) (heal func()) {
	r.change(func() { r.faults[&f] = true })
	return func() { r.change(func() { delete(r.faults, &f) }) }
}

// Cut closes a share of the connections once. Zero is all of them.
func (r *Relay) Cut(share float64) { r.Impair(Fault{Share: share, Refuse: true})() }

func (r *Relay) change(edit func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	edit()
	for l := range r.links {
		if r.sum(l).Refuse {
			l.end()
		}
	}
	clear(r.busyUntil[:]) // those who wait take a new turn, at the new rate
	close(r.changed)
	r.changed = make(chan struct{})
}

// sum adds up the faults that hit l. r.mu is held.
func (r *Relay) sum(l *link) (all Fault) {
	for f := range r.faults {
		if f.Share == 0 || l.lot < f.Share {
			all.Delay += f.Delay
			if f.BytesPerSecond > 0 && (all.BytesPerSecond == 0 || f.BytesPerSecond < all.BytesPerSecond) {
				all.BytesPerSecond = f.BytesPerSecond
			}
			all.Blackhole = all.Blackhole || f.Blackhole
			all.LoseReplies = all.LoseReplies || f.LoseReplies
			all.Refuse = all.Refuse || f.Refuse
		}
	}
	return all
}

func (r *Relay) accept() {
	for {
		client, err := r.listener.Accept()
		if err != nil {
			return
		}
		l := &link{relay: r}
		l.life, l.end = context.WithCancel(r.life)
		r.mu.Lock()
		l.lot, r.links[l] = r.random.Float64(), true
		if r.sum(l).Refuse {
			l.end()
		}
		r.mu.Unlock()
		r.workers.Go(func() {
			l.run(client)
			r.mu.Lock()
			defer r.mu.Unlock()
			delete(r.links, l)
		})
	}
}
