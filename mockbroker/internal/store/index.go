package store

import (
	"slices"
	"strings"

	"github.com/rocketmq/rocketmq/internal/protocol"
)

// The key index is this many lists, each of the keys whose hashes leave the same remainder.
const indexBuckets = 256

func (s *Store) bucket(hash int32) *list { return &s.index[uint32(hash)%indexBuckets] }

// keyHash is RocketMQ's, so that a search meets the same collisions.
func keyHash(topic, key string) int32 { return protocol.JavaHash(topic + "#" + key) }

func keysOf(r *protocol.Record) []string {
	keys := append(strings.Split(Property(r, protocol.PropKeys), " "), Property(r, protocol.PropID))
	return slices.DeleteFunc(keys, func(key string) bool { return key == "" })
}

// Find returns, back to back and oldest first, the newest records of a topic that have a key or unique id and were
// stored between two times, both included. As on RocketMQ, a key with the same hash matches too.
func (s *Store) Find(topic, key string, from, to int64, limit int) ([]byte, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	hash := keyHash(topic, key)
	l := s.bucket(hash)
	next, err := l.search(&s.pages, func(e entry) bool { return e.storedAt >= from })
	if err != nil {
		return nil, err
	}
	var found []entry
	for next < l.max {
		page, err := l.read(&s.pages, next, pageEntries)
		if err != nil {
			return nil, err
		}
		for i := range len(page) / entrySize {
			if e := entryAt(page, i); e.hash == hash && e.storedAt <= to {
				found = append(found, e)
			}
			next++
		}
		found = found[max(len(found)-max(limit, 0), 0):]
	}
	return s.log.appendRecords(nil, found...)
}
