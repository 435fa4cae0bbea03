package producer

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/cluster"
)

// An accumulatorKind says which messages an accumulator takes, and so how it may send them.
type accumulatorKind uint8

const (
	// unpinned messages may go to any queue of their topic. Several requests are in flight at once.
	unpinned accumulatorKind = iota
	// pinned messages go to one queue, in order. Only one request is in flight.
	pinned
	// forReplies takes the messages of Reply. They go to one queue in any order, so several requests are in flight.
	forReplies
)

// An accumulatorID identifies an accumulator.
type accumulatorID struct {
	kind  accumulatorKind
	class class          // only for the unpinned kind
	queue rocketmq.Queue // for the unpinned kind, only Topic is set
	// topicUse is nil for replies, whose topic has no route. Each message and each request holds it, so the topic is
	// forgotten only while its accumulators have nothing to do.
	topicUse *cluster.TopicUse
}

// An accumulatorTable holds a producer's accumulators. It removes one only when its topic is forgotten.
type accumulatorTable struct {
	producer     *Producer
	lastUnpinned atomic.Pointer[accumulator] // most sends want the same one again, and find it here without the mutex

	mu   sync.RWMutex // guards byID
	byID map[accumulatorID]*accumulator
}

// find returns the accumulator with that id, or nil.
func (t *accumulatorTable) find(id accumulatorID) *accumulator {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.byID[id]
}

func (t *accumulatorTable) findOrAdd(id accumulatorID) *accumulator {
	if a := t.find(id); a != nil {
		return a
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.byID == nil {
		t.byID = map[accumulatorID]*accumulator{}
	}
	if t.byID[id] == nil {
		t.byID[id] = newAccumulator(t.producer, id)
	}
	return t.byID[id]
}

// forUnpinned returns the accumulator for the unpinned messages of a topic that have the class of m.
func (t *accumulatorTable) forUnpinned(topic string, m *pending) *accumulator {
	a := t.lastUnpinned.Load()
	if a != nil && a.topicUse == m.topicUse && a.class == m.class {
		return a
	}
	a = t.findOrAdd(accumulatorID{kind: unpinned, class: m.class, queue: rocketmq.Queue{Topic: topic}, topicUse: m.topicUse})
	t.lastUnpinned.Store(a)
	return a
}

// forget drops the accumulators of topics that the cluster client has forgotten.
func (t *accumulatorTable) forget(topics map[*cluster.TopicUse]bool) {
	for _, a := range t.remove(topics) {
		t.lastUnpinned.CompareAndSwap(a, nil)
		a.close()
	}
}

func (t *accumulatorTable) remove(topics map[*cluster.TopicUse]bool) (removed []*accumulator) {
	t.mu.Lock()
	defer t.mu.Unlock()
	kept := map[accumulatorID]*accumulator{} // a new map, because a map never shrinks
	for id, a := range t.byID {
		if topics[id.topicUse] {
			removed = append(removed, a)
		} else {
			kept[id] = a
		}
	}
	t.byID = kept
	return removed
}

func (t *accumulatorTable) all() []*accumulator {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return slices.Collect(maps.Values(t.byID))
}
