package pop

import (
	"sync"
	"time"

	"github.com/rocketmq/rocketmq/consumer/internal/dispatch"
	"github.com/rocketmq/rocketmq/internal/protocol"
)

// A Demand decides how many messages each broker may pop. A popped message is hidden from the other members, so a member
// takes only what its free workers can begin, and what its quick calls will get through in a moment.
//
// It is a dispatch.Watcher, and is safe for concurrent use. It calls nothing with its lock held.
type Demand struct {
	workers   int
	byteLimit int

	mu              sync.Mutex // guards the fields below, and those of each topicDemand and grant
	running         int        // calls
	pulledCalls     int        // those of running that are on the group's retry queues
	reservedWorkers int        // workers; the sum over the topics
	bytes           int        // held or reserved
	topics          map[string]*topicDemand
	waiting         []*grant // oldest first
}

// A topicDemand is one topic's part of a Demand.
type topicDemand struct {
	of      *Demand
	handler *dispatch.Handler
	brokers int // that have opened it
	running int // calls
	// pending are the messages that wait for a call, and those that pops have asked for.
	pending int
	// reservedWorkers is how many workers the pending messages will take.
	reservedWorkers int
	pace            pace
	waitingGrants   int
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
	} else {
		d.pulledCalls++
	}
	t.afterChangeLocked(time.Now())
}

// CallEnded implements dispatch.Watcher.
func (d *Demand) CallEnded(from dispatch.Source, b *dispatch.Batch, began time.Time) {
	now := time.Now()
	d.mu.Lock()
	defer d.mu.Unlock()
	t := d.topicLocked(b.Handler)
	d.running--
	t.running--
	if _, isPopped := from.(*buffer); !isPopped {
		d.pulledCalls--
	}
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
	now := time.Now()
	t.updateReservedWorkersLocked(now)
	t.of.grantLocked(now) // free memory may help any topic
}

// freeBytes is not positive if the memory is full.
func (d *Demand) freeBytes() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.byteLimit - d.bytes
}

// hasPulledCalls reports whether a worker has a message of the group's retry topic.
func (d *Demand) hasPulledCalls() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.pulledCalls > 0
}

// afterChangeLocked follows a change of t's calls. It runs twice for each call, so it looks at the waiting grants only if
// one of them can have gained room.
func (t *topicDemand) afterChangeLocked(now time.Time) {
	d := t.of
	t.updateReservedWorkersLocked(now)
	hasFreeWorker := d.running+d.reservedWorkers < d.workers
	if hasFreeWorker || t.waitingGrants > 0 && t.roomLocked(now) > 0 {
		d.grantLocked(now)
	}
}

func (t *topicDemand) updateReservedWorkersLocked(now time.Time) {
	workers := 0
	if t.handler.Limiter == nil { // messages that wait for a Limiter keep no worker from the other topics
		beyondPace := max(t.pending-t.pace.ahead(now), 0)
		workers = (beyondPace + t.handler.BatchSize - 1) / t.handler.BatchSize
	}
	if t.handler.Concurrency > 0 {
		workers = min(workers, max(t.handler.Concurrency-t.running, 0))
	}
	t.of.reservedWorkers += workers - t.reservedWorkers
	t.reservedWorkers = workers
}

// roomLocked returns how many more messages the topic can begin soon. It is zero if they are too few to be worth a pop.
func (t *topicDemand) roomLocked(now time.Time) int {
	d := t.of
	freeWorkers := d.workers - d.running - (d.reservedWorkers - t.reservedWorkers)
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
