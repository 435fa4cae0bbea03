package cluster

import "slices"

// turns is a queue in which the topics take turns. The items of one topic keep their order. Its zero value is empty.
// It has no lock.
type turns[T comparable] struct {
	topics  []string // those that have items; the first is next
	byTopic map[string][]T
}

func (t *turns[T]) isEmpty() bool { return len(t.topics) == 0 }

func (t *turns[T]) push(topic string, item T) {
	if t.byTopic == nil {
		t.byTopic = map[string][]T{}
	}
	if len(t.byTopic[topic]) == 0 {
		t.topics = append(t.topics, topic)
	}
	t.byTopic[topic] = append(t.byTopic[topic], item)
}

// pop removes and returns the next item, and gives the turn to the next topic. There must be an item.
func (t *turns[T]) pop() T {
	topic := t.topics[0]
	t.topics = t.topics[1:]
	items := t.byTopic[topic]
	if len(items) == 1 {
		delete(t.byTopic, topic)
	} else {
		t.byTopic[topic] = items[1:]
		t.topics = append(t.topics, topic)
	}
	return items[0]
}

// remove takes out an item that was pushed for this topic, and not yet popped.
func (t *turns[T]) remove(topic string, item T) {
	items := slices.DeleteFunc(t.byTopic[topic], func(other T) bool { return other == item })
	if len(items) > 0 {
		t.byTopic[topic] = items
		return
	}
	delete(t.byTopic, topic)
	t.topics = slices.DeleteFunc(t.topics, func(other string) bool { return other == topic })
}
