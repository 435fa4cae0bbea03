package dispatch

import (
	"slices"
	"time"

	"github.com/rocketmq/rocketmq/consumer/internal/meter"
)

// An attachment is a dispatcher's record of one source.
type attachment struct {
	source Source
	meter  *meter.Topic

	// These belong to turns.
	topic  *topic // of its next message, as far as that is known; may be nil
	listed bool
	next   *attachment

	load // only a Pool uses it
}

// A topic is a dispatcher's record of one subscribed topic. A retry counts for the topic that it was first sent to.
type topic struct {
	handler     *Handler    // the last that a source has named; nil once that is retired
	first, last *attachment // the ready sources, in the order of their turns

	// Only a Pool uses these.
	load
	quick   bool // its last call took no longer than quickCall
	permits permits
}

func (t *topic) isReady() bool { return t.first != nil }

// moveToFront gives the next turn to the ready source that follows before.
func (t *topic) moveToFront(before *attachment) {
	a := before.next
	before.next = a.next
	if t.last == a {
		t.last = before
	}
	a.next = t.first
	t.first = a
}

// turns decides which source is served next. Topics take turns, and so do each topic's sources: the one that has
// given a batch goes to the back. Its dispatcher's lock guards it.
type turns struct {
	// allow says how many of a topic's waiting messages may start in one batch. If that is none, the dispatcher must
	// not choose the topic again until something has changed.
	allow func(t *topic, waiting int) int

	topics map[string]*topic
	ready  []*topic // those that have a ready source; the one that has waited longest is first
	// unsorted has the ready sources whose topic is not known. Their turn only finds it out.
	unsorted topic

	quota   Quota  // answerSource, made once
	serving *topic // whose turn it is, during a Take
	named   *topic // the one that the source has asked for, during a Take
}

func newTurns(allow func(t *topic, waiting int) int) *turns {
	ts := &turns{allow: allow, topics: map[string]*topic{}}
	ts.quota = ts.answerSource
	return ts
}

// add lists a source as ready, unless it is listed already.
func (ts *turns) add(a *attachment) {
	if a.listed {
		return
	}
	a.listed = true
	if a.topic == nil || a.topic.handler == nil {
		a.topic = &ts.unsorted
	}
	t := a.topic
	if t.isReady() {
		t.last.next = a
	} else {
		t.first = a
		ts.ready = append(ts.ready, t)
	}
	t.last = a
}

// removeFirst unlists the first source of a ready topic, and sends the topic to the back.
func (ts *turns) removeFirst(t *topic) *attachment {
	a := t.first
	t.first = a.next
	a.listed = false
	a.next = nil
	if len(ts.ready) == 1 && t.isReady() {
		return a // the topic is at the back already
	}

	i := slices.Index(ts.ready, t)
	ts.ready = slices.Delete(ts.ready, i, i+1)
	if t.isReady() {
		ts.ready = append(ts.ready, t)
	} else {
		t.last = nil
	}
	return a
}

// take gives a ready topic its turn. If that fills the empty batch, it returns the source, and otherwise nil.
func (ts *turns) take(t *topic, into *Batch, now time.Time) *attachment {
	ts.serving = t
	ts.named = nil
	more := t.first.source.Take(into, ts.quota, now)
	took := len(into.Messages) > 0
	if more && !took && ts.named == t {
		return nil // the topic must wait, and the source keeps its place
	}

	a := ts.removeFirst(t)
	a.topic = ts.named
	if took && isRetry(into) {
		a.topic = nil // its next message may be another topic's
	}
	if more {
		ts.add(a)
	}
	if !took {
		return nil
	}
	return a
}

// answerSource is the Quota of each Take.
func (ts *turns) answerSource(h *Handler, waiting int) int {
	if h == ts.serving.handler {
		ts.named = ts.serving
	} else {
		ts.named = ts.topicOf(h)
	}
	if ts.named != ts.serving {
		return 0
	}
	return ts.allow(ts.serving, waiting)
}

// topicOf returns h's topic, which follows h from now on.
func (ts *turns) topicOf(h *Handler) *topic {
	t := ts.topics[h.Topic]
	if t == nil {
		t = new(topic)
		ts.topics[h.Topic] = t
	}
	t.handler = h
	return t
}

// retire has a topic's sources sorted again, because their handler is gone or has been replaced.
func (ts *turns) retire(name string) {
	t := ts.topics[name]
	if t == nil {
		return
	}
	t.handler = nil
	t.permits.reset()
	for t.isReady() {
		ts.add(ts.removeFirst(t))
	}
	ts.forgetIfUnused(name)
}

// forgetIfUnused keeps a retired topic while it has calls, because they count against the limit of its next handler.
func (ts *turns) forgetIfUnused(name string) {
	if t := ts.topics[name]; t.handler == nil && t.running == 0 {
		delete(ts.topics, name)
	}
}
