package mockbroker

import (
	"container/list"
	"time"

	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/mockbroker/internal/store"
	"github.com/rocketmq/rocketmq/remoting"
)

// maxLineLength is how many pops may wait for one topic, group and queue id, as on RocketMQ.
const maxLineLength = 1025

// lineOf names the line in which a pop waits. Its queue id is negative for all queues.
func lineOf(h *protocol.PopRequest) groupQueue { return groupQueue{h.Group, queueOf(&h.QueueRequest)} }

// A heldPop is a pop that has found nothing so far.
type heldPop struct {
	*protocol.PopRequest
	req     *request
	place   *list.Element // in its line; nil from being woken until it has read again
	expires *time.Timer
	endsAt  time.Time
	isLast  bool // its time is up, so its next read is answered whatever it finds
}

// heldPops are the waiting pops of one broker. They wait in lines. A new message wakes the oldest pop of each line that
// could read it, and a pop that leaves messages behind wakes the next. So the members of a group take turns.
// The server's mutex guards all of it.
type heldPops struct {
	server *Server
	// These three differ for notifications.
	read         func(*request, *protocol.PopRequest) *remoting.Command
	keepsWaiting func(answer *remoting.Command) bool
	next         func(line *list.List) *heldPop

	lines   map[groupQueue]*list.List
	readers map[string]map[groupQueue]bool // the lines that read a topic, or read it as their retry topic
	byConn  map[*remoting.Conn]map[*heldPop]bool
	bytes   map[*remoting.Conn]int
}

func newHeldPops(b *broker) *heldPops {
	return &heldPops{
		server: b.server, read: b.popNow, keepsWaiting: isEmptyPop, next: oldest,
		lines: map[groupQueue]*list.List{}, readers: map[string]map[groupQueue]bool{},
		byConn: map[*remoting.Conn]map[*heldPop]bool{}, bytes: map[*remoting.Conn]int{},
	}
}

func isEmptyPop(answer *remoting.Command) bool { return answer.Code == protocol.PollingTimeout }

func oldest(line *list.List) *heldPop { return line.Front().Value.(*heldPop) }

// hold keeps a pop until it finds a message or its time is up, which is real time. It reports whether there was room.
func (ps *heldPops) hold(r *request, h *protocol.PopRequest, wait time.Duration) bool {
	line := ps.lines[lineOf(h)]
	if line != nil && line.Len() >= maxLineLength || ps.bytes[r.conn]+r.footprint() > maxHeldBytes {
		return false
	}
	p := &heldPop{PopRequest: h, req: r, endsAt: time.Now().Add(wait)}
	addTo(ps.byConn, r.conn, p)
	ps.bytes[r.conn] += r.footprint()
	p.place = ps.line(lineOf(h)).PushBack(p)
	p.expires = time.AfterFunc(wait, func() {
		ps.server.locked(func() {
			p.isLast = true
			ps.wake(p)
		})
	})
	return true
}

// wakeFor is called when a queue has grown.
func (ps *heldPops) wakeFor(q store.Queue) {
	for k := range ps.readers[q.Topic] {
		if k.ID < 0 || k.ID == q.ID || k.Topic != q.Topic {
			ps.wakeNext(k)
		}
	}
}

// wakeNext wakes the pop of a line whose turn it is, if there is one.
func (ps *heldPops) wakeNext(k groupQueue) {
	if line := ps.lines[k]; line != nil {
		ps.wake(ps.next(line))
	}
}

// wake has a pop read again, once its client has room for the answer.
func (ps *heldPops) wake(p *heldPop) {
	if p.place == nil {
		return
	}
	ps.leaveLine(p)
	p.req.conn.WhenWritable(func() {
		ps.server.locked(func() { ps.readAgain(p) })
	})
}

func (ps *heldPops) readAgain(p *heldPop) {
	// If the connection has ended, drop passes the turn on.
	if !ps.byConn[p.req.conn][p] || p.req.conn.Err() != nil {
		return
	}
	resp := ps.read(p.req, p.PopRequest)
	if ps.keepsWaiting(resp) && !p.isLast {
		p.place = ps.line(lineOf(p.PopRequest)).PushFront(p)
		return
	}
	ps.forget(p)
	p.req.reply(resp)
}

// drop forgets the pops of a connection that has ended. One that was woken passes its turn on.
func (ps *heldPops) drop(conn *remoting.Conn) {
	var turns []groupQueue
	for p := range ps.byConn[conn] {
		if p.place == nil {
			turns = append(turns, lineOf(p.PopRequest))
		}
		ps.forget(p)
	}
	for _, k := range turns {
		ps.wakeNext(k)
	}
}

// dropAll forgets every pop, and answers none.
func (ps *heldPops) dropAll() {
	for _, pops := range ps.byConn {
		for p := range pops {
			ps.forget(p)
		}
	}
}

func (ps *heldPops) forget(p *heldPop) {
	p.expires.Stop()
	if p.place != nil {
		ps.leaveLine(p)
	}
	conn := p.req.conn
	removeFrom(ps.byConn, conn, p)
	ps.bytes[conn] -= p.req.footprint()
	if ps.bytes[conn] == 0 {
		delete(ps.bytes, conn)
	}
}

// line returns a line for a pop to join.
func (ps *heldPops) line(k groupQueue) *list.List {
	if ps.lines[k] == nil {
		ps.lines[k] = list.New()
		addTo(ps.readers, k.Topic, k)
		addTo(ps.readers, popRetryTopic(k.group, k.Topic), k)
	}
	return ps.lines[k]
}

func (ps *heldPops) leaveLine(p *heldPop) {
	k := lineOf(p.PopRequest)
	ps.lines[k].Remove(p.place)
	p.place = nil
	if ps.lines[k].Len() == 0 {
		delete(ps.lines, k)
		removeFrom(ps.readers, k.Topic, k)
		removeFrom(ps.readers, popRetryTopic(k.group, k.Topic), k)
	}
}

// addTo puts a value in the set that a key has.
func addTo[K, V comparable](sets map[K]map[V]bool, key K, value V) {
	if sets[key] == nil {
		sets[key] = map[V]bool{}
	}
	sets[key][value] = true
}

// removeFrom undoes addTo, and keeps no empty set.
func removeFrom[K, V comparable](sets map[K]map[V]bool, key K, value V) {
	delete(sets[key], value)
	if len(sets[key]) == 0 {
		delete(sets, key)
	}
}
