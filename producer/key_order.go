package producer

// A keyOrder links the unfinished messages of a pinned accumulator that have the same sharding key, oldest first. When
// one fails, the links lead to its followers, which must be aborted. The accumulator's mutex guards it.
type keyOrder struct {
	newest         map[string]*pending // by sharding key
	firstFollowers []*pending          // each was next after a message that has failed
}

// isOrderedByKey reports whether m must be stored after the earlier messages with its sharding key.
func (m *pending) isOrderedByKey() bool { return m.class.hasKey && m.accumulator.kind == pinned }

// add links m after the newest message with its key. It ignores a message that is not ordered by key.
func (k *keyOrder) add(m *pending) {
	if !m.isOrderedByKey() {
		return
	}
	if k.newest == nil {
		k.newest = map[string]*pending{}
	}
	if prev := k.newest[m.shardingKey]; prev != nil {
		prev.nextOfKey = m
		m.prevOfKey = prev
	}
	k.newest[m.shardingKey] = m
}

// remove takes m out, and links its neighbours to each other.
func (k *keyOrder) remove(m *pending) {
	if !m.isOrderedByKey() {
		return
	}
	prev, next := m.prevOfKey, m.nextOfKey
	m.prevOfKey, m.nextOfKey = nil, nil
	if prev != nil {
		prev.nextOfKey = next
	}
	switch {
	case next != nil:
		next.prevOfKey = prev
	case prev != nil:
		k.newest[m.shardingKey] = prev
	default:
		delete(k.newest, m.shardingKey)
	}
}

// markFollowers remembers the message after failed, if there is one. Call it before failed is removed.
func (k *keyOrder) markFollowers(failed *pending) {
	if failed.nextOfKey != nil {
		k.firstFollowers = append(k.firstFollowers, failed.nextOfKey)
	}
}

// takeFirstFollowers returns the messages that markFollowers has remembered, and forgets them.
func (k *keyOrder) takeFirstFollowers() []*pending {
	first := k.firstFollowers
	k.firstFollowers = nil
	return first
}
