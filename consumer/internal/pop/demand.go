package pop

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/rocketmq/rocketmq/consumer/internal/dispatch"
	"github.com/rocketmq/rocketmq/internal/protocol"
)

// lateAfter is how long a pop keeps workers and memory reserved. After that, other brokers may fill them.
const lateAfter = 250 * time.Millisecond

// A Demand decides how many messages each broker may pop. A popped message is hidden from the other members, so a member
// takes only what its free workers can begin, and what its quick calls will get through in a moment.
//
// It is a dispatch.Watcher, and is safe for concurrent use. It calls nothing with its lock held.
type Demand struct {
	workers   int
	byteLimit int

	mu        sync.Mutex // guards the fields below, and those of each topicDemand and grant
	running   int        // calls, those on the group's retry queues among them
	spokenFor int        // workers; the sum over the topics
	bytes     int        // held or reserved
	topics    map[string]*topicDemand
	line      []*grant // those that wait, oldest first
}

// A topicDemand is one topic's part of a Demand.
type topicDemand struct {
	of      *Demand
	handler *dispatch.Handler
	brokers int // that have opened it
	running int // calls
	// pending are the messages that wait for a call, and those that pops have asked for.
	pending int
	// spokenFor is how many workers the pending messages will take.
	spokenFor int
	pace      pace
}

// NewDemand returns the Demand of a consumer that has that many workers, and may hold that many bytes.
func NewDemand(workers, byteLimit int) *Demand {
	return &Demand{workers: workers, byteLimit: byteLimit, topics: map[string]*topicDemand{}}
}

// open returns the demand of h's topic. The caller closes it.
func (d *Demand) open(h *dispatch.Handler) *topicDemand {
	d.mu.Lock()
	defer d.mu.Unlock()
	t := d.topicLocked(h)
	t.handler = h
	t.brokers++
	return t
}

func (t *topicDemand) close() {
	t.of.mu.Lock()
	defer t.of.mu.Unlock()
	t.brokers--
	t.forgetIfUnusedLocked()
}

func (d *Demand) topicLocked(h *dispatch.Handler) *topicDemand {
	t := d.topics[h.Topic]
	if t == nil {
		t = &topicDemand{of: d, handler: h}
		d.topics[h.Topic] = t
	}
	return t
}

func (t *topicDemand) forgetIfUnusedLocked() {
	if t.brokers == 0 && t.running == 0 {
		delete(t.of.topics, t.handler.Topic)
	}
}

// setHandler has h's topic follow h's limits.
func (d *Demand) setHandler(h *dispatch.Handler) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if t := d.topics[h.Topic]; t != nil {
		t.handler = h
		t.afterChangeLocked(time.Now())
	}
}

// CallBegan implements dispatch.Watcher. Messages are pending until here, so no worker seems free in between.
func (d *Demand) CallBegan(from dispatch.Source, b *dispatch.Batch) {
	d.mu.Lock()
	defer d.mu.Unlock()
	t := d.topicLocked(b.Handler)
	d.running++
	t.running++
	if _, isPopped := from.(*buffer); isPopped {
		t.pending -= len(b.Messages)
	}
	t.afterChangeLocked(time.Now())
}

// CallEnded implements dispatch.Watcher.
func (d *Demand) CallEnded(b *dispatch.Batch, began time.Time) {
	now := time.Now()
	d.mu.Lock()
	defer d.mu.Unlock()
	t := d.topicLocked(b.Handler)
	d.running--
	t.running--
	t.pace.noteCall(len(b.Messages), began, now)
	t.afterChangeLocked(now)
	t.forgetIfUnusedLocked()
}

// adjust adds to the messages that wait for a call, and to the bytes that are held. Either may be negative.
func (t *topicDemand) adjust(messages, bytes int) {
	t.of.mu.Lock()
	defer t.of.mu.Unlock()
	t.pending += messages
	t.of.bytes += bytes
	t.afterChangeLocked(time.Now())
}

// freeBytes is not positive if the memory is full.
func (d *Demand) freeBytes() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.byteLimit - d.bytes
}

func (t *topicDemand) afterChangeLocked(now time.Time) {
	t.updateSpokenForLocked(now)
	t.of.grantLocked(now)
}

func (t *topicDemand) updateSpokenForLocked(now time.Time) {
	workers := 0
	if t.handler.Limiter == nil { // messages that wait for a Limiter keep no worker from the other topics
		beyondPace := max(t.pending-t.pace.ahead(now), 0)
		workers = (beyondPace + t.handler.BatchSize - 1) / t.handler.BatchSize
	}
	t.of.spokenFor += workers - t.spokenFor
	t.spokenFor = workers
}

// roomLocked returns how many more messages the topic can begin soon. It is zero if they are too few to be worth a pop.
func (t *topicDemand) roomLocked(now time.Time) int {
	d := t.of
	freeWorkers := d.workers - d.running - (d.spokenFor - t.spokenFor)
	if t.handler.Concurrency > 0 {
		freeWorkers = min(freeWorkers, t.handler.Concurrency-t.running)
	}
	if t.handler.Limiter != nil {
		freeWorkers = min(freeWorkers, 1)
	}
	forWorkers := min(max(freeWorkers, 0)*min(t.handler.BatchSize, maxPending), maxPending)
	room := forWorkers + t.pace.ahead(now) - t.pending
	if room < min(t.pending, protocol.MaxPopMessages) {
		return 0
	}
	return room
}

// maxPending bounds what a topic has popped ahead for its free workers, however many those are.
const maxPending = 1024

// A grant lets one pop ask for some messages.
type grant struct {
	topic      *topicDemand
	most       int
	perMessage int
	given      chan struct{} // closed once count is set

	count      int
	isReserved bool // count and its bytes are in the Demand's sums
}

// await waits until the topic has room, and grants at most that many messages of about perMessage bytes.
// The caller must end the grant.
func (t *topicDemand) await(ctx context.Context, most, perMessage int) (*grant, error) {
	d := t.of
	g := &grant{topic: t, most: most, perMessage: perMessage, given: make(chan struct{})}
	d.mu.Lock()
	d.line = append(d.line, g)
	d.grantLocked(time.Now())
	d.mu.Unlock()

	select {
	case <-g.given:
	case <-ctx.Done():
	}
	if err := ctx.Err(); err != nil {
		g.end()
		return nil, err
	}
	return g, nil
}

// end gives back what the grant has reserved. It may be repeated.
func (g *grant) end() {
	d := g.topic.of
	d.mu.Lock()
	defer d.mu.Unlock()
	d.leaveLineLocked(g)
	if !g.isReserved {
		return
	}
	g.isReserved = false
	g.topic.pending -= g.count
	d.bytes -= g.count * g.perMessage
	g.topic.afterChangeLocked(time.Now())
}

func (d *Demand) leaveLineLocked(g *grant) {
	d.line = slices.DeleteFunc(d.line, func(other *grant) bool { return other == g })
}

// grantLocked gives out all the room there is. The last grant may exceed the memory by one message.
func (d *Demand) grantLocked(now time.Time) {
	for d.bytes < d.byteLimit {
		g, room := d.nextLocked(now)
		if g == nil {
			return
		}
		fitMemory := max((d.byteLimit-d.bytes)/g.perMessage, 1)
		g.count = min(room, g.most, fitMemory)
		g.isReserved = true
		g.topic.pending += g.count
		d.bytes += g.count * g.perMessage
		g.topic.updateSpokenForLocked(now)
		d.leaveLineLocked(g)
		close(g.given)
	}
}

// nextLocked returns the waiting grant whose topic has room and has the fewest workers, or nil. Of equals, it is the oldest.
func (d *Demand) nextLocked(now time.Time) (next *grant, room int) {
	for _, g := range d.line {
		if next != nil && g.topic.workersLocked() >= next.topic.workersLocked() {
			continue
		}
		if n := g.topic.roomLocked(now); n > 0 {
			next = g
			room = n
		}
	}
	return next, room
}

func (t *topicDemand) workersLocked() int { return t.running + t.spokenFor }
